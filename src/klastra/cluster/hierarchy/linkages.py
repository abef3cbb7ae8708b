"""The tree of merges for any linkage, metric and weights."""

import math
from typing import Any

import numpy as np
from scipy.spatial.distance import squareform

from klastra.cluster.hierarchy.chain import merge_by_chain, merge_by_matrix
from klastra.cluster.hierarchy.connectivity import edge_lengths
from klastra.cluster.hierarchy.constrained import merge_along
from klastra.cluster.hierarchy.dendrogram import Dendrogram
from klastra.cluster.hierarchy.lines import MatrixLines, TileLines
from klastra.cluster.hierarchy.merging import AVERAGE, COMPLETE, MEAN_SQUARE, WARD, Clusters
from klastra.cluster.hierarchy.nearest_cluster import Points
from klastra.cluster.hierarchy.rounds import merge_in_rounds
from klastra.cluster.hierarchy.single import single_linkage, single_linkage_along
from klastra.compute.inputs import (
    check_rows,
    check_weights,
    refuse_dask,
    require_choice,
    require_memory,
)
from klastra.compute.pairs import EUCLIDEAN
from klastra.compute.points import middle_of
from klastra.compute.ranges import diameter_of
from klastra.compute.rows import Rows, SparseRows
from klastra.compute.threads import thread_limit
from klastra.neighbors.choice import index_for, matrix_index_for, subset, suits_tree
from klastra.neighbors.metric import Metric, choose_metric, dense
from klastra.neighbors.nearest import nearest_row
from klastra.neighbors.symmetry import from_upper_triangle
from klastra.neighbors.whole import suits_whole, whole_matrix

LINKAGES = ("ward", "average", "complete", "single")
_KINDS = {"ward": WARD, "average": AVERAGE, "complete": COMPLETE}


def linkage(
    y: Any,
    method: str = "single",
    metric: Any = "euclidean",
    *,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> np.ndarray:
    """The tree of merges, as `scipy.cluster.hierarchy.linkage` gives it.

    Parameters
    ----------
    y : array or sparse matrix of shape (n_samples, n_features), or a condensed distance matrix
    method : {"single", "ward", "average", "complete"}
    metric : str or function of two rows
        Any that scikit-learn accepts, "precomputed" included. Further keywords are its options.
    sample_weight : array of shape (n_samples,), optional
        A row of weight 3 counts as three equal rows.
    n_jobs : int, optional
        The number of threads. By default every core.

    Returns
    -------
    ndarray of shape (n_samples - 1, 4)
        For each merge: its two nodes, its height, and the number of rows below it.
    """
    require_choice("method", method, LINKAGES)
    refuse_dask(y, "y")
    if np.ndim(y) == 1:
        require_memory(16 * len(y), "The square form of the condensed distances")
        y, metric = squareform(np.asarray(y, np.float64), checks=False), "precomputed"
    if metric != "precomputed":
        require_euclidean(method, metric)
    with thread_limit(n_jobs):
        X = check_rows(y)
        weights, chosen = (
            check_weights(sample_weight, X.shape[0]),
            choose_metric(X, metric, options),
        )
        X = from_upper_triangle(X) if metric == "precomputed" else X
        return build_dendrogram(X, method, chosen, weights).as_matrix()


def require_euclidean(method: str, metric: Any) -> None:
    if method == "ward" and metric not in ("euclidean", "l2"):
        raise ValueError(
            f"{metric} was provided as metric. Ward can only work with euclidean distances."
        )


def build_dendrogram(X: Rows, method: str, metric: Metric, weights: np.ndarray) -> Dendrogram:
    if not weights.all():
        return _with_weightless_rows(X, method, metric, weights)
    if method == "single":
        return single_linkage(X, metric)
    if metric.name == "precomputed" and isinstance(X, SparseRows):
        raise ValueError(f"The {method} linkage needs all distances, which a sparse matrix lacks.")
    if not weights.size and suits_whole(X, metric):
        return _from_whole_matrix(X, _KINDS[method], metric)
    kind, (weights, unit) = _KINDS[method], _normalised(weights, X.shape[0])
    points = _as_points(X, kind, metric, weights)
    if points and kind == AVERAGE and points.tile == EUCLIDEAN and not points.is_rooted:
        kind = MEAN_SQUARE
    clusters = Clusters.of_rows(kind, weights, points and points.rows)
    if points:
        merge_in_rounds(clusters, points)
        merge_by_chain(clusters, TileLines(clusters, points))
    else:
        index = matrix_index_for(X, metric)
        merge_by_chain(clusters, MatrixLines(clusters, weights, index))
        metric = index.metric
    is_reduced = not points.is_rooted if points else metric.form != "squared"
    ends, heights = clusters.lowest_first()
    if kind == WARD:
        heights = np.sqrt(heights) * math.sqrt(unit)
    elif is_reduced:
        heights = metric.expand(heights)
    return _in_order(ends, heights)


def build_dendrogram_along(
    X: Rows, method: str, metric: Metric, weights: np.ndarray, edges: np.ndarray
) -> Dendrogram:
    """As `build_dendrogram`, merging only clusters that an edge of a connected graph joins."""
    if not weights.all():
        raise ValueError("With connectivity, sample_weight must be above 0 for every row.")
    lengths = np.empty(len(edges)) if method == "ward" else edge_lengths(X, edges, metric)
    if not (method == "ward" or np.isfinite(lengths).all()):
        raise ValueError("The distances between some connected rows are missing, NaN or infinite.")
    if method == "single":
        return single_linkage_along(edges, lengths, X.shape[0])
    weights, unit = _normalised(weights, X.shape[0])
    clusters = Clusters.of_rows(_KINDS[method], weights, _centred(X) if method == "ward" else None)
    if X.shape[0] > 1:
        merge_along(clusters, edges, lengths)
    heights = np.sqrt(clusters.values) * math.sqrt(unit) if method == "ward" else clusters.values
    return _in_order(clusters.ends, heights)


def _from_whole_matrix(X: Rows, kind: int, metric: Metric) -> Dendrogram:
    clusters, reduced = Clusters.of_rows(kind, np.ones(X.shape[0]), None), whole_matrix(X, metric)
    merge_by_matrix(clusters, metric.expand(reduced) if kind == AVERAGE else reduced)
    ends, values = clusters.lowest_first()
    return _in_order(ends, values if kind == AVERAGE else metric.expand(values))


def _normalised(weights: np.ndarray, size: int) -> tuple[np.ndarray, float]:
    """Weights below 2, so that no product overflows; and their unit."""
    if not weights.size:
        return np.ones(size), 1.0
    unit = 2.0 ** (math.frexp(weights.max())[1] - 1)
    return np.maximum(weights / unit, 1e-100), unit


def _as_points(X: Rows, kind: int, metric: Metric, weights: np.ndarray) -> Points | None:
    """The rows as points for a tile, if the linkage can be had from its distances."""
    if metric.tile is None or not suits_tree(X, metric):
        return None
    if kind == AVERAGE and metric.form == "angle":
        return None
    rows, is_void = metric.prepare(X)
    is_rooted = kind == AVERAGE and metric.tile == EUCLIDEAN and metric.form == "squared"
    return None if is_void.size else Points(_centred(rows), weights, metric.tile, is_rooted)


def _centred(X: Rows) -> np.ndarray:
    """Far from the origin, centroids would lose their digits."""
    require_memory(16 * X.shape[0] * X.shape[1], "The rows and centroids in float64")
    rows = dense(X)
    diameter_of(rows)
    middle = middle_of(rows).astype(np.float64)
    is_exact = (rows - middle + middle == rows).all(axis=0)  # Else the rows would lose theirs.
    return rows - middle * is_exact


def _in_order(ends: np.ndarray, heights: np.ndarray) -> Dendrogram:
    return Dendrogram.of_edges(ends, heights, np.arange(len(ends) + 1)).lower_child_first()


def _with_weightless_rows(X: Rows, method: str, metric: Metric, weights: np.ndarray) -> Dendrogram:
    """Each row of weight 0 first joins its nearest row that has weight, at height 0."""
    present, absent = np.flatnonzero(weights), np.flatnonzero(weights == 0)
    own, asked = (subset(X, rows, present, metric.name) for rows in (present, absent))
    index = index_for(own, metric)
    hosts = present[nearest_row(index, index.arrange(asked))[1]]
    inner = build_dendrogram(own, method, metric, weights[present])
    ends = np.concatenate(
        [np.column_stack([absent, hosts]), present[inner.edges()]], dtype=np.int32
    )
    return _in_order(ends, np.concatenate([np.zeros(len(absent)), inner.heights]))
