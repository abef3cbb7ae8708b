"""The exact silhouettes of rows in Dask's partitions.

Where centroids give the mean distances, each partition needs only those. Else it meets every
partition in turn, on the workers, and keeps a sum for each of its rows and each cluster.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances

from klastra.compute.blocks import Blocks, map_blocks
from klastra.compute.exchange import Graph, Stage
from klastra.compute.inputs import require_memory
from klastra.compute.pairs import EUCLIDEAN, tuned_metric
from klastra.compute.points import distance_matrix
from klastra.compute.rows import as_rows, take_points
from klastra.metrics.centroid_scores import Centroids
from klastra.metrics.partition import Labelled
from klastra.metrics.parts import LabelledParts, Piece, require_fixed_metric
from klastra.metrics.silhouette_means import (
    LINEAR,
    as_points,
    own_and_nearest,
    to_centroids,
    widths,
)

_ROWS, _OTHERS = 256, 2048  # Their distances stay in the processor's cache.


def mean_of_parts(parts: LabelledParts, options: dict[str, Any]) -> float:
    graph = Graph()
    sums = graph.each(np.sum, _for_pieces(graph, parts, options))
    return float(sum(graph.compute(sums)) / parts.sizes.sum())


def silhouettes_of_parts(parts: LabelledParts, options: dict[str, Any]) -> Any:
    graph = Graph()
    return parts.by_row(graph, _for_pieces(graph, parts, options))


def _for_pieces(graph: Graph, parts: LabelledParts, options: dict[str, Any]) -> Stage:
    options = {name: value for name, value in options.items() if name != "working_memory"}
    metric, sizes, pieces = parts.metric, parts.sizes, parts.pieces(graph)
    if metric in LINEAR and not options:
        zeros = parts.add_up(_count_zeros, len(sizes)) if metric == "cosine" else 0 * sizes
        return graph.each(_from_centroids, metric, Centroids.of(parts), zeros, pieces)
    require_fixed_metric(metric, options)
    sums: Stage = [None] * len(pieces)
    for turn in range(len(pieces)):  # Round a ring, so that not all ask for the same one at once.
        others = pieces[turn:] + pieces[:turn]
        sums = graph.each(_add, metric, options, len(sizes), pieces, others, sums)
    return graph.each(_from_sums, sizes, pieces, sums)


def _count_zeros(labelled: Labelled, numbers: np.ndarray, clusters: int) -> np.ndarray:
    is_zero = as_points(labelled.X, "cosine")[1]
    return np.bincount(numbers[labelled.partition.labels[is_zero]], minlength=clusters)


def _from_centroids(
    metric: str, centroids: Centroids, zeros: np.ndarray, piece: Piece
) -> np.ndarray:
    (X, is_zero), labels = as_points(as_rows(piece[0]), metric), piece[1]
    centroids = centroids._replace(points=centroids.points.copy())  # It may have come read-only.
    return widths(*to_centroids(X, labels, is_zero, centroids, zeros), centroids.sizes[labels])


def _add(
    metric: Any, options: dict[str, Any], clusters: int, piece: Piece, other: Piece, before: Any
) -> np.ndarray:
    """Add the distances from each row of `piece` to the rows of `other`, by their clusters."""
    X, (others, labels) = piece[0], other
    require_memory(16.0 * X.shape[0] * clusters, "The sums for a partition's rows and all clusters")
    sums = np.zeros((X.shape[0], clusters)) if before is None else before.copy()
    members = sparse.eye_array(clusters, format="csc")[:, labels]
    cuts = [slice(first, first + _OTHERS) for first in range(0, len(labels), _OTHERS)]
    runs = [(others[cut], members[:, cut]) for cut in cuts]

    def add_block(start: int, stop: int) -> None:
        for rows, by_cluster in runs:
            sums[start:stop] += (by_cluster @ _distances(rows, X[start:stop], metric, options)).T

    map_blocks(add_block, Blocks(X.shape[0], _ROWS))
    if not np.isfinite(sums).all():
        raise ValueError(f"The metric {metric!r} gives NaN or infinity for some rows of X.")
    return sums


def _distances(one: Any, other: Any, metric: Any, options: dict[str, Any]) -> np.ndarray:
    if tuned_metric(metric, options) != EUCLIDEAN:
        return pairwise_distances(one, other, metric, **options)
    points = take_points(as_rows(other), np.arange(other.shape[0]))
    return distance_matrix(as_rows(one), points, False, np.float64)


def _from_sums(sizes: np.ndarray, piece: Piece, sums: np.ndarray) -> np.ndarray:
    own, nearest = own_and_nearest(sums / sizes, piece[1], sizes)
    return widths(own, nearest, sizes[piece[1]])
