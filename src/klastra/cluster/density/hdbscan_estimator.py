"""HDBSCAN under scikit-learn's contract."""

from typing import Any, Self

import numpy as np

from klastra.cluster.density.centres import centroids, medoids
from klastra.cluster.density.extraction import Rule
from klastra.cluster.density.hdbscan import NOISE, Hierarchy, find_unusable
from klastra.cluster.searching import SearchingClusterer, if_rows_are_known
from klastra.compute.inputs import (
    check_rows,
    check_weights,
    require_choice,
    require_integer,
    require_number,
)
from klastra.compute.lazy import lazy_on_dask
from klastra.compute.rows import Rows, take
from klastra.compute.threads import thread_limit
from klastra.neighbors.kept import KeptRows


class HDBSCAN(SearchingClusterer):
    """Clusters of any shape and of differing densities; the rest is noise.

    Parameters
    ----------
    min_cluster_size : int, default=5
        A cluster has at least this many rows, or this much weight.
    min_samples : int, optional
        A row's core distance is the least within which the rows, itself included, are this many
        or weigh this much. By default `min_cluster_size`.
    cluster_selection_epsilon : float, default=0.0
        Clusters that split apart below this distance stay together.
    max_cluster_size : int, optional
        "eom" chooses no cluster that is larger.
    metric : str or function, default="euclidean"
        Any that scikit-learn accepts. With "precomputed", `X` holds the distances.
    metric_params : dict, optional
        The metric's options. For sparse precomputed distances, `max_distance` is the core
        distance of rows that have too few.
    alpha : float, default=1.0
        Distances between rows are divided by this; core distances are not.
    algorithm, leaf_size, copy
        Accepted as in scikit-learn, and without effect: the search is chosen from the data, and
        `X` is never changed. As there, a tree is refused for sparse rows and for some metrics.
    n_jobs : int, optional
        The number of threads. By default every core.
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        Choose the most stable clusters, or the finest.
    allow_single_cluster : bool, default=False
    store_centers : {"centroid", "medoid", "both"}, optional

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster, 0 being the largest; -1 for noise, -2 for a row with infinity, -3 for
        one with NaN.
    probabilities_ : ndarray of shape (n_samples,)
        How firmly each row is in its cluster, from 0 to 1.
    outlier_scores_ : ndarray of shape (n_samples,)
        GLOSH: from 0 in the densest part of the nearest cluster, to 1 far from it.
    centroids_, medoids_ : ndarray of shape (n_clusters, n_features)
        As `store_centers` asks, weighted by `probabilities_`.
    n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool | str = True,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters of `X`. A row of weight 3 counts as three equal rows."""
        with self._fitting():
            rows = check_rows(X, self)
            self._check_distances(rows)
            weights = check_weights(sample_weight, rows.shape[0])
            self._hierarchy, present, metric = Hierarchy.of(
                rows,
                weights,
                self.metric,
                self.metric_params or {},
                int(self.min_samples or self.min_cluster_size),
                float(self.alpha),
            )
            rule = Rule(
                least_mass=float(self.min_cluster_size),
                most_mass=float(self.max_cluster_size or np.inf),
                leaves_only=self.cluster_selection_method == "leaf",
                may_be_root=bool(self.allow_single_cluster),
                epsilon=float(self.cluster_selection_epsilon),
            )
            found = self._hierarchy.clusters(rule)
            self.labels_, self.probabilities_, self.outlier_scores_, self._reaches = found
            self._kept = KeptRows.copy_of(present, metric)
            self._kept_labels = self.labels_[self._hierarchy.is_present]
            self._store_centres(present, weights)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    @if_rows_are_known
    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """The label of each row's nearest training row, or -1 if that is too far.

        Too far is farther than the level at which the loosest member of its cluster leaves it.
        """
        self._require_fitted()
        with thread_limit(self.n_jobs):
            rows = check_rows(X, self, reset=False)
            labels = find_unusable(rows).astype(np.intp)
            if len(self._reaches) == 1:  # The fit found only noise.
                labels[labels == 0] = NOISE
            elif (usable := np.flatnonzero(labels == 0)).size:
                gaps, nearest = self._kept.nearest(take(rows, usable) if labels.any() else rows)
                found = self._kept_labels[nearest]
                is_near = gaps / self._hierarchy.alpha <= self._reaches[found]
                labels[usable] = np.where(is_near, found, NOISE)
        return labels

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> np.ndarray:
        """The clusters that hold together below `cut_distance`: DBSCAN's, without border rows."""
        self._require_fitted()
        if cut_distance != np.inf:
            require_number("cut_distance", cut_distance)
        require_integer("min_cluster_size", min_cluster_size, 1)
        return self._hierarchy.cut(cut_distance, min_cluster_size)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "precomputed"
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_integer("min_cluster_size", self.min_cluster_size, 2)
        require_integer("min_samples", self.min_samples, 1, (None,))
        require_integer("max_cluster_size", self.max_cluster_size, 1, (None,))
        require_number("cluster_selection_epsilon", self.cluster_selection_epsilon)
        require_number("alpha", self.alpha, above=True)
        require_choice("cluster_selection_method", self.cluster_selection_method, ("eom", "leaf"))
        require_choice("allow_single_cluster", self.allow_single_cluster, (True, False))
        require_choice("store_centers", self.store_centers, (None, "centroid", "medoid", "both"))
        require_choice("copy", self.copy, (True, False, "warn"))
        if self.store_centers and self.metric == "precomputed":
            raise ValueError("Cannot store centers when using a precomputed distance matrix.")

    def _check_distances(self, X: Rows) -> None:
        if self.metric == "precomputed" and isinstance(X, np.ndarray) and np.isnan(X.min()):
            raise ValueError(
                "np.nan values found in precomputed-dense distances. "
                "Give an unknown distance as infinity, not as NaN."
            )

    def _store_centres(self, X: Rows, weights: np.ndarray) -> None:
        for name in ("centroids_", "medoids_"):
            self.__dict__.pop(name, None)
        if not self.store_centers:
            return
        strengths = self.probabilities_ * (weights if weights.size else 1)
        strengths = strengths[self._hierarchy.is_present]
        if self.store_centers != "medoid":
            self.centroids_ = centroids(X, self._kept_labels, strengths)
        if self.store_centers != "centroid":
            self.medoids_ = medoids(X, self._kept_labels, strengths, self._kept.metric)
