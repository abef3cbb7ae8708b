"""A graph that says which rows may be merged directly."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances
from sklearn.utils import check_array

from klastra.compute.inputs import refuse_dask
from klastra.compute.pairs import CHEBYSHEV, CHUNK_VALUES, MANHATTAN, require_finite_values
from klastra.compute.rows import Rows, SparseRows, as_matrix, take_points
from klastra.neighbors.choice import index_for, subset
from klastra.neighbors.metric import Metric
from klastra.neighbors.nearest import nearest_rows
from klastra.neighbors.union_find import components


def connected_edges(X: Rows, connectivity: Any, metric: Metric) -> tuple[np.ndarray, int]:
    """Each linked pair once, lower row first; and how many components the graph has.

    As in scikit-learn, every two components get a link between their nearest rows.
    """
    refuse_dask(connectivity, "connectivity")
    size = X.shape[0]
    graph = sparse.csr_array(
        check_array(connectivity, accept_sparse=True, input_name="connectivity")
    )
    if graph.shape != (size, size):
        raise ValueError(f"Wrong shape for connectivity matrix: {graph.shape} when X is {X.shape}.")
    require_finite_values(X, metric.name)
    edges = np.column_stack(sparse.triu(abs(graph) + abs(graph.T), 1).nonzero()).astype(np.int32)
    labels, count = components(size, edges)
    if count > 1:
        warnings.warn(
            f"the number of connected components of the connectivity matrix is {count} > 1. "
            "Completing it to avoid stopping the tree early: every two get their shortest link.",
            stacklevel=4,
        )
        bridges = [_bridges(X, labels, component, metric) for component in range(1, count)]
        edges = np.concatenate([edges, *bridges], dtype=np.int32)
    return edges, count


def _bridges(X: Rows, labels: np.ndarray, component: int, metric: Metric) -> np.ndarray:
    """The shortest link from each earlier component to this one."""
    inside, earlier = np.flatnonzero(labels == component), np.flatnonzero(labels < component)
    index = index_for(subset(X, inside, inside, metric.name), metric)
    distances, nearest = nearest_rows(
        index, 1, index.arrange(subset(X, earlier, inside, metric.name))
    )
    order = distances[:, 0].argsort(kind="stable")
    best = order[np.unique(labels[earlier[order]], return_index=True)[1]]
    return np.sort(np.column_stack([earlier[best], inside[nearest[best, 0]]]), axis=1)


def edge_lengths(X: Rows, edges: np.ndarray, metric: Metric) -> np.ndarray:
    """The distance between the ends of each edge."""
    if metric.name == "precomputed":
        lengths = as_matrix(X)[*edges.T].astype(np.float64)
        if isinstance(X, SparseRows):
            lengths[as_matrix(X._replace(data=np.ones(X.data.size)))[*edges.T] == 0] = np.inf
        return lengths
    lengths = np.empty(len(edges))
    if metric.tile is None:
        matrix, order = as_matrix(X), edges[:, 0].argsort()
        for run in np.split(order, np.flatnonzero(np.diff(edges[order, 0])) + 1):
            ends = matrix[edges[run[:1], 0]], matrix[edges[run, 1]]
            lengths[run] = pairwise_distances(*ends, metric.name, **metric.options)[0]
        return lengths
    rows, is_void = metric.prepare(X)
    power = {MANHATTAN: 1, CHEBYSHEV: np.inf}.get(metric.tile)
    for start in range(0, len(edges), step := CHUNK_VALUES // rows.shape[1] + 1):
        one, other = (take_points(rows, ends) for ends in edges[start : start + step].T)
        gaps = one - other
        lengths[start : start + step] = (
            np.linalg.norm(gaps, power, axis=1) if power else np.einsum("ij,ij->i", gaps, gaps)
        )
    if is_void.size:
        lengths[is_void[edges].any(axis=1)] = 2
    return metric.expand(lengths)
