"""Agglomerative clustering under scikit-learn's contract."""

from typing import Any, Self

import numpy as np

from klastra.cluster.base import require_enough_rows
from klastra.cluster.hierarchy.connectivity import connected_edges
from klastra.cluster.hierarchy.dendrogram import Dendrogram
from klastra.cluster.hierarchy.estimator_base import HierarchicalClusterer
from klastra.cluster.hierarchy.linkages import (
    LINKAGES,
    build_dendrogram,
    build_dendrogram_along,
    require_euclidean,
)
from klastra.compute.inputs import (
    check_rows,
    check_weights,
    require_choice,
    require_integer,
    require_number,
)
from klastra.compute.rows import Rows, as_matrix
from klastra.neighbors.kept import KeptRows
from klastra.neighbors.metric import Metric, choose_metric
from klastra.neighbors.symmetry import from_upper_triangle


class AgglomerativeClustering(HierarchicalClusterer):
    """Clusters made by merging the two nearest, again and again.

    Parameters
    ----------
    n_clusters : int or None, default=2
        None if `distance_threshold` is given.
    metric : str or function, default="euclidean"
        Any that scikit-learn accepts. With "precomputed", the upper triangle of `X` holds the
        distances. A function takes `X` and returns that matrix; with `connectivity`, two rows.
    memory, compute_full_tree
        Accepted as in scikit-learn, and without effect: the whole tree is always built.
    connectivity : array, sparse matrix, or function of `X` that returns one, optional
        Which rows are neighbours. Only neighbouring clusters are merged.
    linkage : {"ward", "average", "complete", "single"}, default="ward"
        How near two clusters are: by the rise in the sum of squares if they merged, or by the
        mean, the greatest or the least distance between their rows.
    distance_threshold : float, optional
        Clusters at least this far apart are not merged.
    compute_distances : bool, default=False
        Keep `distances_` also without a threshold.
    n_jobs : int, optional
        The number of threads. By default every core.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
    n_clusters_, n_leaves_, n_connected_components_ : int
    children_ : ndarray of shape (n_samples - 1, 2)
        Merge i joins these two nodes into node `n_samples + i`. The rows are the first nodes.
    distances_ : ndarray of shape (n_samples - 1,)
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4)
    n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Any = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: bool | str = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Build the tree of merges for `X`, and cut it. A row of weight 3 counts as three."""
        with self._fitting():
            rows = check_rows(X, self)
            self._cluster(rows, check_weights(sample_weight, rows.shape[0]))
        return self

    def _cluster(self, rows: Rows, weights: np.ndarray) -> None:
        require_enough_rows(int(np.count_nonzero(weights)) or rows.shape[0], self.n_clusters or 1)
        rows, metric = self._measure(rows)
        dendrogram, self.n_connected_components_ = self._merge(rows, metric, weights)
        self.__dict__.pop("distances_", None)
        if self.compute_distances or self.n_clusters is None:
            self.distances_ = dendrogram.heights
        count = self.n_clusters or 1 + np.sum(self.distances_ >= self.distance_threshold)
        self._keep(dendrogram, int(count), self._rows_to_keep(rows, metric, weights))

    def _rows_to_keep(self, X: Rows, metric: Metric, weights: np.ndarray) -> KeptRows:
        return KeptRows.copy_of(X, metric, weights)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_integer("n_clusters", self.n_clusters, 1, (None,))
        require_number("distance_threshold", self.distance_threshold, alternative=None)
        require_choice("linkage", self.linkage, LINKAGES)
        require_euclidean(self.linkage, self.metric)
        require_choice("compute_full_tree", self.compute_full_tree, ("auto", True, False))
        require_choice("compute_distances", self.compute_distances, (True, False))
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError(
                "Exactly one of n_clusters and distance_threshold has to be set, and the other "
                "needs to be None."
            )

    def _can_predict(self) -> bool:
        if callable(self.metric) and self.connectivity is None:
            raise AttributeError("predict is not available if the metric returns a whole matrix.")
        return super()._can_predict()

    def _measure(self, X: Rows) -> tuple[Rows, Metric]:
        if callable(self.metric) and self.connectivity is None:
            X = check_rows(self.metric(as_matrix(X)))
        elif self.metric != "precomputed":
            return X, choose_metric(X, self.metric, {})
        metric = choose_metric(X, "precomputed", {})
        return from_upper_triangle(X), metric

    def _merge(self, X: Rows, metric: Metric, weights: np.ndarray) -> tuple[Dendrogram, int]:
        if (graph := self.connectivity) is None:
            return build_dendrogram(X, self.linkage, metric, weights), 1
        edges, count = connected_edges(X, graph(as_matrix(X)) if callable(graph) else graph, metric)
        return build_dendrogram_along(X, self.linkage, metric, weights, edges), count
