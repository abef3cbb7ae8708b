"""DBSCAN under scikit-learn's contract."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from klastra.cluster.density.dbscan import find_clusters
from klastra.cluster.density.radius_choice import choose_eps
from klastra.cluster.searching import KeptRows, SearchingClusterer, if_rows_are_known
from klastra.compute.inputs import check_rows, check_weights, require_integer, require_number
from klastra.compute.lazy import lazy_on_dask
from klastra.compute.pairs import require_finite_values
from klastra.compute.rows import Rows, as_matrix
from klastra.compute.threads import thread_limit
from klastra.neighbors.choice import index_for, subset
from klastra.neighbors.lowest import Labels, find_lowest_labels
from klastra.neighbors.metric import Metric, choose_metric


class DBSCAN(SearchingClusterer):
    """Clusters of any shape, as regions where rows lie dense; the rest is noise.

    Parameters
    ----------
    eps : float or "auto", default=0.5
        Rows at most this far apart are neighbours. "auto" chooses it from the data.
    min_samples : int, default=5
        A row is core if its neighbours, itself included, are this many, or weigh this much.
    metric : str or function, default="euclidean"
        Any that scikit-learn accepts. With "precomputed", `X` holds the distances; if it is
        sparse, only the pairs that it stores can be neighbours.
    metric_params : dict, optional
        The metric's options.
    algorithm, leaf_size
        Accepted as in scikit-learn, and without effect: the search is chosen from the data.
    p : float, optional
        The power of `metric="minkowski"`, by default 2.
    n_jobs : int, optional
        The number of threads. By default every core.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster, or -1 for noise.
    core_sample_indices_ : ndarray of shape (n_core_samples,)
    components_ : array or sparse matrix of shape (n_core_samples, n_features)
        A copy of the core rows.
    eps_ : float
        The radius that was used.
    k_distances_ : ndarray of shape (n_samples,)
        With `eps="auto"` only: the least `eps` that makes each row core, in rising order.
        Rows of weight 0 are left out.
    n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        eps: float | str = 0.5,
        *,
        min_samples: int = 5,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters of `X`. A negative weight can keep its neighbours from being core."""
        with self._fitting():
            rows = check_rows(X, self)
            weights = check_weights(sample_weight, rows.shape[0], signed=self.eps != "auto")
            metric, self.labels_, is_core = self._find_clusters(rows, weights)
            self.core_sample_indices_ = np.flatnonzero(is_core)
            matrix = as_matrix(rows)
            is_dense = isinstance(matrix, np.ndarray)
            self.components_ = matrix.compress(is_core, axis=0) if is_dense else matrix[is_core]
            if sparse.isspmatrix(X):
                self.components_ = sparse.csr_matrix(self.components_)
            self._cores = _CoreRows(self.components_, metric)
            self._cores.labels = self.labels_.astype(np.int32)[is_core]
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    @if_rows_are_known
    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """The lowest-numbered cluster that has a core row within `eps_` of each row, or -1."""
        self._require_fitted()
        with thread_limit(self.n_jobs):
            return self._cores.label(check_rows(X, self, reset=False), self.eps_)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_number("eps", self.eps, above=True, alternative="auto")
        require_integer("min_samples", self.min_samples, 1)
        if self.p != np.inf:
            require_number("p", self.p, above=self.metric == "minkowski", alternative=None)

    def _find_clusters(self, X: Rows, weights: np.ndarray) -> tuple[Metric, np.ndarray, np.ndarray]:
        """Apart from `fit`, so that the index is gone before the core rows are copied."""
        options = {"p": self.p} if self.metric in ("minkowski", "wminkowski", "p") else {}
        metric, index = choose_metric(X, self.metric, options | (self.metric_params or {})), None
        self.__dict__.pop("k_distances_", None)
        if isinstance(self.eps, str):
            present = np.flatnonzero(weights)
            rows = X if weights.all() else subset(X, present, present, metric.name)
            index = index_for(rows, metric)
            self.eps_, self.k_distances_ = choose_eps(
                index, int(self.min_samples), weights[present]
            )
            index = index if rows is X else None
        else:
            self.eps_ = float(self.eps)
        return metric, *find_clusters(X, metric, self.eps_, int(self.min_samples), weights, index)


class _CoreRows(KeptRows):
    labels: np.ndarray

    def label(self, X: Rows, eps: float) -> np.ndarray:
        if not self.labels.size:
            require_finite_values(X, self.metric.name)
            return np.full(X.shape[0], -1, np.intp)
        queries, found = self.index.arrange(X), np.empty(X.shape[0], np.int32)
        limits = np.array([self.index.limit(eps)])
        find_lowest_labels(self.index, limits, self._by_position, found, None, queries)
        return queries.by_row(found, np.intp)

    @cached_property
    def _by_position(self) -> Labels:
        return Labels.of(self.index, self.index.by_position(self.labels))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"labels": self.labels}


def dbscan(
    X: Any, eps: float | str = 0.5, *, sample_weight: Any = None, **parameters: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The core rows' indices and the labels. The parameters are those of `DBSCAN`."""
    parameters.setdefault("metric", "minkowski")
    model = DBSCAN(eps, **parameters).fit(X, sample_weight=sample_weight)
    return model.core_sample_indices_, model.labels_
