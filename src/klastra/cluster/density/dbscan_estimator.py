"""DBSCAN under scikit-learn's contract."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from klastra.cluster.density.core_rows import CoreRows
from klastra.cluster.density.dbscan import find_clusters
from klastra.cluster.density.radius_choice import choose_eps
from klastra.cluster.density.spread.driver import find_spread_clusters
from klastra.cluster.density.spread.plan import spread_metric
from klastra.cluster.density.spread.prediction import SpreadCores
from klastra.cluster.searching import SearchingClusterer, if_rows_are_known
from klastra.compute.inputs import (
    check_rows,
    check_weights,
    is_dask,
    require_integer,
    require_number,
)
from klastra.compute.lazy import check_dask, dask_rows, map_method
from klastra.compute.progress import warn
from klastra.compute.rows import Rows, as_matrix
from klastra.compute.threads import thread_limit
from klastra.neighbors.choice import index_for, subset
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

    After a fit on a Dask array or frame, the three arrays are Dask arrays.
    """

    _cores: CoreRows | SpreadCores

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
            self.__dict__.pop("k_distances_", None)
            if is_dask(X):
                return self._fit_spread(dask_rows(X, self), sample_weight)
            rows = check_rows(X, self)
            weights = check_weights(sample_weight, rows.shape[0], signed=self.eps != "auto")
            metric, self.labels_, is_core = self._find_clusters(rows, weights)
            self.core_sample_indices_ = np.flatnonzero(is_core)
            matrix = as_matrix(rows)
            is_dense = isinstance(matrix, np.ndarray)
            self.components_ = matrix.compress(is_core, axis=0) if is_dense else matrix[is_core]
            if sparse.isspmatrix(X):
                self.components_ = sparse.csr_matrix(self.components_)
            self._cores = CoreRows(self.components_, metric, self.labels_.astype(np.int32)[is_core])
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    @if_rows_are_known
    def predict(self, X: Any) -> np.ndarray:
        """The lowest-numbered cluster that has a core row within `eps_` of each row, or -1."""
        self._require_fitted()
        with thread_limit(self.n_jobs):
            if is_dask(X):
                rows = check_dask(X, self, reset=False)
                if isinstance(self._cores, SpreadCores):
                    return self._cores.label_lazily(dask_rows(rows), self.eps_)
                return map_method(self, "predict", rows)
            return self._cores.label(check_rows(X, self, reset=False), self.eps_)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_number("eps", self.eps, above=True, alternative="auto")
        require_integer("min_samples", self.min_samples, 1)
        if self.p != np.inf:
            require_number("p", self.p, above=self.metric == "minkowski", alternative=None)
        if self.p is not None and "p" in (self.metric_params or {}):
            message = (
                "Parameter p is found in metric_params. "
                "The corresponding parameter from __init__ is ignored."
            )
            warn(message, SyntaxWarning, stacklevel=5)

    def _metric_options(self) -> dict[str, Any]:
        options = {"p": self.p} if self.metric in ("minkowski", "wminkowski", "p") else {}
        return options | (self.metric_params or {})

    def _fit_spread(self, X: Any, weights: Any) -> Self:
        metric = spread_metric(X.shape[1], self.metric, self._metric_options(), self.eps)
        self.eps_ = float(self.eps)
        found = find_spread_clusters(X, metric, self.eps_, int(self.min_samples), weights)
        self.labels_, self.core_sample_indices_, self.components_, self._cores = found
        return self

    def _find_clusters(self, X: Rows, weights: np.ndarray) -> tuple[Metric, np.ndarray, np.ndarray]:
        """Apart from `fit`, so that the index is gone before the core rows are copied."""
        metric, index = choose_metric(X, self.metric, self._metric_options()), None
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


def dbscan(
    X: Any, eps: float | str = 0.5, *, sample_weight: Any = None, **parameters: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The core rows' indices and the labels. The parameters are those of `DBSCAN`."""
    parameters.setdefault("metric", "minkowski")
    model = DBSCAN(eps, **parameters).fit(X, sample_weight=sample_weight)
    return model.core_sample_indices_, model.labels_
