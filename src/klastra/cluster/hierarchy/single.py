"""Single linkage: the edges of the minimum spanning tree, lightest first (Gower and Ross 1969)."""

import numpy as np
from scipy import sparse
from sklearn.neighbors import VALID_METRICS

from klastra.cluster.hierarchy.dendrogram import Dendrogram, orient
from klastra.compute.rows import Rows, sparse_rows
from klastra.neighbors.choice import index_for
from klastra.neighbors.metric import Metric
from klastra.neighbors.spanning import find_spanning_tree
from klastra.neighbors.whole import WholeIndex, suits_whole


def single_linkage(X: Rows, metric: Metric) -> Dendrogram:
    index = WholeIndex(X, metric) if suits_whole(X, metric) else index_for(X, metric)
    tree = find_spanning_tree(index)
    # The order of two children decides the clusters' numbers. scikit-learn's depends on the metric.
    if metric.name not in VALID_METRICS["ball_tree"]:
        return Dendrogram.of_edges(tree.ends, tree.weights, index.order).lower_child_first()
    orient(tree.ends, int(index.order.argmin()))
    return Dendrogram.of_edges(tree.ends, tree.weights, index.order)


def single_linkage_along(edges: np.ndarray, lengths: np.ndarray, size: int) -> Dendrogram:
    """Single linkage that may use only the edges of a connected graph."""
    both_ways = np.concatenate([edges, edges[:, ::-1]])
    graph = sparse.csr_array((np.tile(lengths, 2), both_ways.T), shape=(size, size))
    index = index_for(sparse_rows(graph), Metric("precomputed"))
    tree = find_spanning_tree(index)
    return Dendrogram.of_edges(np.sort(tree.ends, axis=1), tree.weights, index.order)
