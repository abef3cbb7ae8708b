"""BIRCH under scikit-learn's contract."""

import warnings
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from klastra.cluster.base import CentreClusterer
from klastra.cluster.birch.merging import merge_partitions
from klastra.cluster.birch.tree import FeatureTree
from klastra.cluster.birch.views import Node
from klastra.cluster.hierarchy.linkages import build_dendrogram
from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.nearest import nearest_centres
from klastra.compute.inputs import (
    check_rows,
    is_dask,
    require,
    require_choice,
    require_finite,
    require_integer,
    require_number,
)
from klastra.compute.lazy import check_dask, lazy_on_dask, map_method
from klastra.compute.partitions import Partitions
from klastra.compute.points import distance_matrix
from klastra.compute.rows import UNWEIGHTED, Rows, read_only, values_of
from klastra.compute.threads import thread_limit
from klastra.neighbors.kept import KeptRows
from klastra.neighbors.metric import choose_metric

_FEW_SUBCLUSTERS = 1000  # Up to here, measuring them all is quicker than searching a tree.


class Birch(CentreClusterer):
    """Rows gathered into small subclusters in one pass, and those clustered.

    Parameters
    ----------
    threshold : float, default=0.5
        The most that a subcluster's radius may be: its rows' root mean square distance from it.
    branching_factor : int, default=50
        The most entries that a node of the tree may have.
    n_clusters : int, estimator or None, default=3
        How the subclusters are clustered: by Ward's linkage into this many, by a copy of this
        estimator, or not at all.
    compute_labels : bool, default=True
    n_jobs : int, optional
        The number of threads for the steps after the pass. By default every core.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row's nearest subcluster, for the latest rows. Lazy for Dask input.
    subcluster_centers_ : ndarray of shape (n_subclusters, n_features)
    subcluster_labels_, subcluster_counts_, subcluster_radii_ : ndarray of shape (n_subclusters,)
    subcluster_linear_sums_ : ndarray of shape (n_subclusters, n_features)
    subcluster_squared_sums_ : ndarray of shape (n_subclusters,)
    root_, dummy_leaf_ : Node
        Read-only views of the tree: its root, and an empty node before its first leaf.
    n_features_in_, feature_names_in_
    """

    _CENTRES = "subcluster_centers_"
    _tree: FeatureTree

    def __init__(
        self,
        *,
        threshold: float = 0.5,
        branching_factor: int = 50,
        n_clusters: Any = 3,
        compute_labels: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.threshold = threshold
        self.branching_factor = branching_factor
        self.n_clusters = n_clusters
        self.compute_labels = compute_labels
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build a new tree from `X`, and cluster its subclusters."""
        return self._learn(X, is_first=True)

    def partial_fit(self, X: Any = None, y: Any = None) -> Self:
        """Add `X` to the tree, and cluster the subclusters anew. Without `X`, only the latter."""
        if X is not None:
            return self._learn(X, is_first=not self.__sklearn_is_fitted__())
        self._require_fitted()
        with self._fitting():
            self.subcluster_labels_ = self._cluster_subclusters()
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return the rows' labels."""
        return self.fit(X).labels_ if self.compute_labels else self.fit(X).predict(X)

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """The cluster of each row's nearest subcluster."""
        self._require_fitted()
        with thread_limit(self.n_jobs):
            return self._label(check_rows(X, self, reset=False))

    @lazy_on_dask
    def transform(self, X: Any) -> np.ndarray:
        """The distances from the rows to the subclusters, of shape (n_samples, n_subclusters)."""
        self._require_fitted()
        with thread_limit(self.n_jobs):
            rows = check_rows(X, self, reset=False)
            dtype = np.result_type(values_of(rows).dtype, self.subcluster_centers_.dtype)
            distances = distance_matrix(rows, self._centres(), False, dtype)
        require_finite(rows, float(distances[:, 0].max()))
        return distances

    @property
    def subcluster_linear_sums_(self) -> np.ndarray:
        """The sum of each subcluster's rows."""
        self._require_fitted()
        means, counts, _ = self._tree.leaf_entries()
        return means * counts[:, None]

    @property
    def subcluster_squared_sums_(self) -> np.ndarray:
        """The sum of the squared lengths of each subcluster's rows."""
        self._require_fitted()
        means, counts, deviations = self._tree.leaf_entries()
        return deviations + counts * np.square(means).sum(axis=1)

    @property
    def root_(self) -> Node:
        self._require_fitted()
        return Node.root_of(self._tree)

    @property
    def dummy_leaf_(self) -> Node:
        self._require_fitted()
        return Node.before_leaves(self._tree)

    def _check_parameters(self) -> None:
        require_number("threshold", self.threshold, above=True)
        require_integer("branching_factor", self.branching_factor, 2)
        require_choice("compute_labels", self.compute_labels, (True, False))
        count = self.n_clusters
        is_valid = (
            count >= 1
            if isinstance(count, int | np.integer)
            else count is None or hasattr(count, "fit_predict")
        )
        require(is_valid, "n_clusters", count, "an integer of at least 1, a clusterer or None")

    def _learn(self, X: Any, is_first: bool) -> Self:
        with self._fitting():
            tree, branching = None if is_first else copy(self._tree), int(self.branching_factor)
            threshold = min(float(self.threshold), 1e150)
            if is_dask(X):
                partitions = Partitions.of(check_dask(X, self, reset=is_first)).require_rows()
                self._tree = merge_partitions(tree, partitions, branching, threshold)
                X, dtype = partitions.source, partitions.dtype
            else:
                X = check_rows(X, self, reset=is_first)
                Data(X).check()
                self._tree, dtype = tree or FeatureTree.for_rows(X, branching), values_of(X).dtype
                self._tree.insert(X, threshold)
            if is_first:
                self._dtype = dtype
            means, counts, deviations = self._tree.leaf_entries()
            self.subcluster_centers_ = means.astype(self._dtype, copy=False)
            self.subcluster_counts_ = counts.astype(np.int64)
            self.subcluster_radii_ = np.sqrt(deviations / counts)
            self.subcluster_labels_ = self._cluster_subclusters()
            self._kept = KeptRows(self.subcluster_centers_, choose_metric(means, "euclidean", {}))
            self.__dict__.pop("labels_", None)
            if self.compute_labels:
                self.labels_ = map_method(self, "predict", X) if is_dask(X) else self._label(X)
        return self

    def _centres(self) -> np.ndarray:
        return np.require(self.subcluster_centers_, np.float64, ["C", "W"])

    def _cluster_subclusters(self) -> np.ndarray:
        centres, count = read_only(self._centres()), self.n_clusters
        if hasattr(count, "fit_predict"):
            return clone(count, safe=False).fit_predict(self.subcluster_centers_)
        if count is not None and count <= len(centres):
            metric = choose_metric(centres, "euclidean", {})
            return build_dendrogram(centres, "ward", metric, UNWEIGHTED).cut(int(count))
        if count is not None:
            message = (
                f"Number of subclusters found ({len(centres)}) by BIRCH is less than ({count}). "
                "Decrease the threshold."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return np.arange(len(centres))

    def _label(self, X: Rows) -> np.ndarray:
        if isinstance(X, np.ndarray) and len(self.subcluster_centers_) > _FEW_SUBCLUSTERS:
            return self.subcluster_labels_.take(self._kept.nearest(X)[1])
        bounds = nearest_centres(X, self._centres(), Data(X).frame)[0]
        return self.subcluster_labels_.take(bounds.labels)
