"""What KMeans and MiniBatchKMeans share of scikit-learn's contract."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array

from klastra.cluster.base import CentreClusterer
from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.lloyd import Clustering, fill_empty
from klastra.cluster.kmeans.narrowing import Narrowing
from klastra.cluster.kmeans.partitioned import AnyData, PartitionedData
from klastra.cluster.kmeans.partitioned_starts import PARTITIONED_STARTS
from klastra.cluster.kmeans.starts import plan_farthest_first, plan_plus_plus, plan_random
from klastra.compute.inputs import (
    check_rows,
    check_weights,
    is_dask,
    require,
    require_choice,
    require_finite,
    require_integer,
    require_number,
)
from klastra.compute.lazy import check_dask, lazy_on_dask, map_method
from klastra.compute.plain import plain_matrix
from klastra.compute.points import distance_matrix
from klastra.compute.progress import warn
from klastra.compute.rows import as_matrix
from klastra.compute.threads import thread_limit

_STARTS = {"k-means++": plan_plus_plus, "random": plan_random, "farthest": plan_farthest_first}


class BaseKMeans(CentreClusterer):
    _CENTRES = "cluster_centers_"

    n_clusters: int
    init: Any
    n_init: int | str
    max_iter: int
    tol: float
    verbose: int
    random_state: Any
    metric: str
    n_jobs: int | None
    cluster_centers_: np.ndarray

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return the distances from the rows to the centres."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """The nearest centre of each row, as an array of shape (n_samples,)."""
        centres = self._fitted_centres()
        with thread_limit(self.n_jobs):
            narrow = Narrowing(self._read_here(X, None, reset=False), centres)
            return narrow.data.nearest(narrow.centres).view(np.int32)

    @lazy_on_dask
    def transform(self, X: Any) -> np.ndarray:
        """The distances from the rows to the centres, of shape (n_samples, n_clusters)."""
        centres = self._fitted_centres()
        with thread_limit(self.n_jobs):
            data = self._read_here(X, None, reset=False)
            dtype = np.result_type(data.dtype, centres.dtype)
            narrow = Narrowing(data, centres)
            distances = distance_matrix(narrow.data.X, narrow.centres, data.spherical, dtype)
        require_finite(data.X, float(distances[:, 0].max()))
        if data.spherical:
            distances /= 2
            distances[data.is_zero] = 1
        return distances

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The inertia of `X` under the fitted centres, negated so that higher is better."""
        centres = self._fitted_centres()
        with thread_limit(self.n_jobs):
            data = self._read(X, sample_weight, reset=False)
            if not isinstance(data, Data):
                return -data.inertia(data.label(np.array(centres, np.float64, order="C"))[1])
            narrow = Narrowing(data, centres)
            return -data.inertia(narrow.data.label(narrow.centres)[1])

    def _fitted_centres(self) -> np.ndarray:
        self._require_fitted()
        centres = np.asarray(self.cluster_centers_)
        if centres.ndim != 2 or not centres.size:
            raise ValueError(f"cluster_centers_ must be a matrix, but has shape {centres.shape}.")
        return centres if centres.dtype == np.float32 else centres.astype(np.float64, copy=False)

    def _check_parameters(self) -> None:
        require_integer("n_clusters", self.n_clusters, 1)
        require_integer("n_init", self.n_init, 1, ("auto",))
        require_integer("max_iter", self.max_iter, 1)
        require_integer("verbose", self.verbose, 0)
        require_number("tol", self.tol)
        require_choice("metric", self.metric, ("euclidean", "cosine"))
        is_named = isinstance(self.init, str)
        is_valid = (
            self.init in _STARTS if is_named else callable(self.init) or np.ndim(self.init) > 0
        )
        require(
            is_valid, "init", self.init, "'k-means++', 'random', 'farthest', an array or a function"
        )

    def _read(self, X: Any, sample_weight: Any, reset: bool) -> AnyData:
        if not is_dask(X):
            return self._read_here(X, sample_weight, reset)
        X = check_dask(X, self, reset)
        return PartitionedData.of(X, sample_weight, self.metric == "cosine")

    def _read_here(self, X: Any, sample_weight: Any, reset: bool) -> Data:
        rows = check_rows(X, self, reset)
        return Data.of(rows, check_weights(sample_weight, rows.shape[0]), self.metric == "cosine")

    def _count_starts(self, if_random: int) -> int:
        is_array = not (isinstance(self.init, str) or callable(self.init))
        if isinstance(self.n_init, str):
            return (
                if_random if callable(self.init) or (not is_array and self.init == "random") else 1
            )
        if is_array and self.n_init > 1:
            message = (
                "Explicit initial center position passed: performing only one init "
                f"instead of n_init={self.n_init}."
            )
            warn(message, RuntimeWarning, stacklevel=3)
            return 1
        return self.n_init

    def _plan_start(self, data: AnyData, random: np.random.RandomState) -> Callable[[], np.ndarray]:
        """Take the random numbers for a start, and return what finds its centres in float64."""
        if isinstance(self.init, str):
            if isinstance(data, PartitionedData):
                return partial(PARTITIONED_STARTS[self.init], data, int(self.n_clusters), random)
            find_rows = _STARTS[self.init](data, int(self.n_clusters), random)
            return lambda: data.points(find_rows())
        start = self.init
        if callable(start):
            rows = as_matrix(data.X).copy() if isinstance(data, Data) else data.lazy_rows()
            start = start(rows, self.n_clusters, random_state=random)
        start = start.toarray() if sparse.issparse(start) else start
        if (plain := plain_matrix(start)) is None or not np.isfinite(plain).all():
            plain = check_array(start, dtype=np.float64, input_name="init")
        start = plain
        for axis, wanted, what in (
            (0, self.n_clusters, "clusters"),
            (1, data.like.shape[1], "features of the data"),
        ):
            if start.shape[axis] != wanted:
                raise ValueError(
                    f"The shape of the initial centers {start.shape} does not match "
                    f"the number of {what} {wanted}."
                )
        return data.representable(start).view

    def _keep(self, data: AnyData, present: AnyData, clustering: Clustering) -> None:
        """Adopt a clustering of the `present` rows of `data`, with no cluster needlessly empty."""
        centres, labels, squares, _ = fill_empty(present, clustering)
        if squares == 0 and (empty := present.empty_clusters(labels, self.n_clusters)).size:
            message = (
                f"Number of distinct clusters ({self.n_clusters - empty.size}) found smaller than "
                f"n_clusters ({self.n_clusters}). Possibly due to duplicate points in X. "
                "It has no more distinct rows than that."
            )
            warn(message, ConvergenceWarning, stacklevel=3)
        self.cluster_centers_ = centres.astype(data.dtype)
        self._keep_labels(data, *((labels, squares) if present is data else data.label(centres)))

    def _keep_labels(self, data: AnyData, labels: Any, squares: float) -> None:
        if isinstance(data, Data):
            self.labels_ = labels.view(np.int32)
        else:
            self.labels_ = map_method(self, "predict", data.partitions.source)
        self.inertia_ = data.inertia(squares)
