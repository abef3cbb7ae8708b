"""What the estimators that keep a dendrogram share."""

from typing import Any

import numpy as np

from klastra.cluster.base import require_enough_rows
from klastra.cluster.hierarchy.dendrogram import Dendrogram
from klastra.cluster.searching import SearchingClusterer, if_rows_are_known
from klastra.compute.inputs import check_rows, require_integer
from klastra.compute.lazy import lazy_on_dask
from klastra.compute.threads import thread_limit
from klastra.neighbors.kept import KeptRows


class HierarchicalClusterer(SearchingClusterer):
    @property
    def linkage_matrix_(self) -> np.ndarray:
        """The merges in SciPy's format, of shape (n_samples - 1, 4)."""
        self._require_fitted()
        return self._dendrogram.as_matrix()

    def cut(self, n_clusters: int) -> np.ndarray:
        """The training rows' labels for another number of clusters, without a new fit."""
        self._require_fitted()
        require_integer("n_clusters", n_clusters, 1)
        require_enough_rows(self.n_leaves_, n_clusters)
        return self._dendrogram.cut(int(n_clusters))

    @if_rows_are_known
    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """The label of each row's nearest training row."""
        self._require_fitted()
        with thread_limit(self.n_jobs):
            return self.labels_[self._kept.nearest(check_rows(X, self, reset=False))[1]]

    def _keep(self, dendrogram: Dendrogram, n_clusters: int, kept: KeptRows) -> None:
        self._dendrogram, self._kept = dendrogram, kept
        self.children_, self.n_leaves_ = dendrogram.children, len(dendrogram.children) + 1
        self.n_clusters_, self.labels_ = n_clusters, dendrogram.cut(n_clusters)
