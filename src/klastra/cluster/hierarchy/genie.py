"""Genie (Gagolewski, Bartoszuk and Cena 2016): single linkage that keeps cluster sizes even.

While the Gini index of the sizes is at most the threshold, the lightest unused edge of the spanning
tree is merged. Above it, the lightest that touches a smallest cluster is. Edges of equal weight are
taken in the tree's order. The merges take O(n log n) time.
"""

from typing import Any, Self

import numpy as np

from klastra.cluster.base import require_enough_rows
from klastra.cluster.hierarchy.dendrogram import Dendrogram
from klastra.cluster.hierarchy.estimator_base import HierarchicalClusterer
from klastra.compute import simd
from klastra.compute.compilation import helper, kernel
from klastra.compute.inputs import check_rows, require, require_integer, require_number
from klastra.neighbors.choice import spanning_index
from klastra.neighbors.kept import KeptRows
from klastra.neighbors.metric import choose_metric
from klastra.neighbors.spanning import find_spanning_tree
from klastra.neighbors.union_find import find


class Genie(HierarchicalClusterer):
    """Clusters of any shape, when their number is known and outliers must not use it up.

    Parameters
    ----------
    n_clusters : int, default=2
    gini_threshold : float from 0 to 1, default=0.3
        How unequal the cluster sizes may become. 1 gives single linkage.
    metric : str or function, default="euclidean"
        Any that scikit-learn accepts. With "precomputed", `X` holds the distances.
    metric_params : dict, optional
        The metric's options.
    n_jobs : int, optional
        The number of threads. By default every core.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
    n_clusters_, n_leaves_ : int
    children_ : ndarray of shape (n_samples - 1, 2)
        The merges, as in `AgglomerativeClustering`.
    distances_ : ndarray of shape (n_samples - 1,)
        The length of each merge's edge. These need not rise; in `linkage_matrix_` each is lowered
        to the least that follows it, so that they do.
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4)
    n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        gini_threshold: float = 0.3,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.gini_threshold = gini_threshold
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters of `X`."""
        with self._fitting():
            rows = check_rows(X, self)
            require_enough_rows(rows.shape[0], self.n_clusters)
            index = spanning_index(rows, choose_metric(rows, self.metric, self.metric_params or {}))
            tree = find_spanning_tree(index)
            order = merge_order(tree.ends, self.gini_threshold)
            self.distances_ = tree.weights.take(order)
            heights = np.minimum.accumulate(self.distances_[::-1])[::-1].copy()
            merges = Dendrogram.of_edges(tree.ends.take(order, axis=0), heights, index.order)
            self._keep(merges, int(self.n_clusters), KeptRows.copy_of(rows, index.metric))
        return self

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_integer("n_clusters", self.n_clusters, 1)
        require_number("gini_threshold", self.gini_threshold)
        require(self.gini_threshold <= 1, "gini_threshold", self.gini_threshold, "at most 1")


def merge_order(ends: np.ndarray, threshold: float) -> np.ndarray:
    """The order in which to merge a spanning tree's edges, which are given lightest first."""
    rows = len(ends) + 1
    order, sets = np.empty(rows - 1, np.int32), np.arange(rows, dtype=np.int32)
    tallies = np.zeros((rows + 1, 3), np.int32)
    _order_merges(ends, float(threshold), sets, np.ones_like(sets), sets.copy(), tallies, order)
    return order


@kernel
def _order_merges(
    ends: np.ndarray,
    threshold: float,
    sets: np.ndarray,
    sizes: np.ndarray,
    unused: np.ndarray,
    tallies: np.ndarray,
    order: np.ndarray,
) -> None:
    """`find(unused, edge)` is the first unused edge from that one on."""
    rows, smallest, largest, resume = sets.size, 1, 1, 0
    gaps = _tally(tallies, 1, rows, 0, 0)  # The sum of all differences between two sizes.
    for merge in range(rows - 1):
        clusters = rows - merge
        if gaps > threshold * ((clusters - 1) * rows):
            while not tallies[smallest, _EXACT]:
                smallest, resume = smallest + 1, 0
            # Clusters only grow, so an edge that was passed over stays so for this size.
            edge = find(unused, resume)
            while _smaller_side(ends, edge, sets, sizes) > smallest:
                edge = find(unused, edge + 1)
            resume = edge
        else:
            edge = find(unused, 0)
        order[merge], unused[edge] = edge, edge + 1
        one, other = find(sets, ends[edge, 0]), find(sets, ends[edge, 1])
        size, rest = sizes[one] + sizes[other], rows - sizes[one] - sizes[other]
        largest = max(largest, size)
        used = tallies[: largest + 1]
        gaps += _tally(used, sizes[one], -1, clusters, rows)
        gaps += _tally(used, sizes[other], -1, clusters - 1, rows - sizes[one])
        gaps += _tally(used, size, 1, clusters - 2, rest)
        sets[max(one, other)], sizes[min(one, other)] = min(one, other), size


@helper
def _smaller_side(ends: np.ndarray, edge: int, sets: np.ndarray, sizes: np.ndarray) -> int:
    for side in range(2):
        simd.prefetch(sets, ends[min(edge + 8, len(ends) - 1), side])
    return min(sizes[find(sets, ends[edge, 0])], sizes[find(sets, ends[edge, 1])])


_EXACT, _COUNT, _SUM = range(3)


@helper
def _tally(tallies: np.ndarray, size: int, change: int, clusters: int, rows: int) -> int:
    """Add or remove clusters of a size, where `clusters` hold `rows`. Return the change in gaps.

    By size, `tallies` counts the clusters, and is a Fenwick tree of the number and the sum of the
    sizes from there up.
    """
    larger = total = 0
    at = np.int64(size)
    while at < len(tallies):
        larger, total = larger + tallies[at, _COUNT], total + tallies[at, _SUM]
        at += at & -at
    tallies[size, _EXACT] += change
    at = np.int64(size)
    while at:
        tallies[at, _COUNT] += change
        tallies[at, _SUM] += change * size
        at &= at - 1
    return change * (total - larger * size + (clusters - larger) * size - (rows - total))
