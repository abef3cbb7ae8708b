"""The MiniBatchKMeans estimator."""

import math
import warnings
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from klastra.cluster.base import require_enough_rows
from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.estimator_base import BaseKMeans
from klastra.cluster.kmeans.lloyd import fill_empty, label_rows
from klastra.cluster.kmeans.minibatch import Descent, Stopping, Tallies, descend
from klastra.cluster.kmeans.narrowing import Narrowing
from klastra.cluster.kmeans.partitioned import AnyData
from klastra.compute.inputs import is_dask, require_choice, require_integer, require_number


class MiniBatchKMeans(BaseKMeans):
    """k-means from small random batches, with scikit-learn's interface.

    `n_clusters`, `init`, `verbose`, `random_state`, `metric` and `n_jobs` are as in `KMeans`.

    Parameters
    ----------
    max_iter : int, default=100
        The most rows to draw, as a multiple of the rows in X.
    batch_size : int, default=1024
    compute_labels : bool, default=True
        Finish with a pass over all rows, which sets `labels_` and refills any empty cluster.
    tol : float, default=0.0
        If above 0, stop when the centres' squared moves in one step add up to this share of the
        columns' mean variance.
    max_no_improvement : int or None, default=10
        Stop after this many steps without a new low of the smoothed inertia.
    init_size : int or None, default=None
        Rows that each start is chosen from; by default three batches' worth.
    n_init : int or "auto", default="auto"
        Starts to compare; only the best is run. "auto" is 3 for "random" or a callable, else 1.
    reassignment_ratio : float, default=0.01
        A centre with less than this share of the heaviest one's weight moves to a random row.

    Attributes
    ----------
    cluster_centers_, labels_, n_features_in_, feature_names_in_
        As in `KMeans`.
    inertia_ : float
        As in `KMeans`; estimated from the last batches if `compute_labels` is False.
    n_iter_ : int
        Rows drawn, as a multiple of the rows in X, rounded up.
    n_steps_ : int
        Batches learnt from.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        metric: str = "euclidean",
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.metric = metric
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster `X`: an array, data frame or sparse matrix of shape (n_samples, n_features)."""
        with self._fitting():
            data = self._read(X, sample_weight, reset=True)
            require_enough_rows(data.size, self.n_clusters)
            present = data.present()
            batch = int(min(self.batch_size, present.size))
            stopping = Stopping(
                tolerance=present.tolerance(self.tol),
                patience=math.inf if self.max_no_improvement is None else self.max_no_improvement,
                smoothing=min(1, 2 * batch / (present.size + 1)),
                max_steps=int(self.max_iter) * present.size // batch,
            )
            self._random = random = check_random_state(self.random_state)
            start = self._best_start(
                present, self._count_starts(if_random=3), self._start_size(present), random
            )
            self._tallies = Tallies(np.zeros(self.n_clusters))
            descent = Descent(present, start, self._tallies, self.reassignment_ratio)
            descend(present, descent, batch, stopping, random)
            centres = data.representable(descent.centres())
            if self.compute_labels:
                self._keep(data, present, label_rows(present, centres))
            else:
                self.__dict__.pop("labels_", None)
                self.inertia_ = present.inertia(stopping.average / batch * present.total_weight)
                self.cluster_centers_ = centres.astype(data.dtype)
            self.n_steps_ = stopping.steps
            self.n_iter_ = -(-stopping.steps * batch // present.size)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take one step on the batch `X`. `labels_` and `inertia_` then describe that batch."""
        with self._fitting():
            is_first = not self.__sklearn_is_fitted__()
            if is_dask(X):
                raise TypeError(
                    "partial_fit takes one batch in memory, and X is a Dask collection. "
                    "Call fit, or pass one computed partition at a time."
                )
            data = self._read_here(X, sample_weight, reset=is_first)
            present = data.present()
            if is_first:
                require_enough_rows(data.size, self.n_clusters)
                present.check()
                self._random = check_random_state(self.random_state)
                start = self._sampled_start(present, self._start_size(present), self._random)
                self._tallies, self.n_steps_ = Tallies(np.zeros(self.n_clusters)), 0
            else:
                start, self._tallies = self._fitted_centres(), self._tallies.copy()
                if len(start) != len(self._tallies.weights):
                    raise ValueError("The number of centres has changed since the last step.")
            self._step(data, present, start, data.dtype if is_first else start.dtype)
            self.n_steps_ += 1
        return self

    def _step(self, data: Data, present: Data, start: np.ndarray, dtype: np.dtype) -> None:
        narrow = Narrowing(present, start)
        start = start.copy() if np.may_share_memory(narrow.centres, start) else narrow.centres
        descent = Descent(narrow.data, start, self._tallies, self.reassignment_ratio)
        window = descent.window(narrow.data)
        descent.label(window)
        descent.step(window, 0, present.size, measures=False)
        if descent.is_starved:
            descent.reseed(window, 0, present.size, self._random)
        self.cluster_centers_ = narrow.widen(descent.centres(dtype))
        if self.compute_labels:
            narrow = Narrowing(
                data, self.cluster_centers_, dtype if present is data else np.float64
            )
            if present is data:
                self._keep_labels(data, *descent.label_again(window, narrow.centres))
            else:
                self._keep_labels(data, *narrow.data.label(narrow.centres))

    def _start_size(self, data: AnyData) -> int:
        size = int(self.init_size or 3 * min(int(self.batch_size), data.size))
        if self.init_size and size < self.n_clusters:
            message = (
                f"init_size={size} should be larger than n_clusters={self.n_clusters}. "
                "Using three rows for each cluster."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return min(size if size >= self.n_clusters else 3 * int(self.n_clusters), data.size)

    def _best_start(
        self, data: AnyData, starts: int, size: int, random: np.random.RandomState
    ) -> np.ndarray:
        """The start with the lowest inertia on a sample of its own."""
        judge = data.subset(random.randint(0, data.size, size))
        found = (self._sampled_start(data, size, random) for _ in range(starts))
        return next(found) if starts == 1 else min(found, key=lambda start: judge.label(start)[1])

    def _sampled_start(self, data: AnyData, size: int, random: np.random.RandomState) -> np.ndarray:
        sample = data.subset(random.randint(0, data.size, size)) if size < data.size else data
        start = self._plan_start(sample, random)()
        if isinstance(self.init, str) and len({centre.tobytes() for centre in start}) < len(start):
            # Of two equal centres one would starve, while the other averaged two groups for good.
            return fill_empty(data, label_rows(data, start)).centres
        return start

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_integer("batch_size", self.batch_size, 1)
        require_choice("compute_labels", self.compute_labels, (True, False))
        require_integer("max_no_improvement", self.max_no_improvement, 0, (None,))
        require_integer("init_size", self.init_size, 1, (None,))
        require_number("reassignment_ratio", self.reassignment_ratio)
