"""The KMeans estimator, `k_means` and `kmeans_plusplus`."""

from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from klastra.cluster.base import require_enough_rows
from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.estimator_base import BaseKMeans
from klastra.cluster.kmeans.refine import refine
from klastra.cluster.kmeans.restarts import best_run
from klastra.cluster.kmeans.starts import plan_plus_plus
from klastra.compute.inputs import (
    borrowed_generator,
    check_rows,
    check_weights,
    is_dask,
    require,
    require_choice,
    require_integer,
)
from klastra.compute.rows import take_points


class KMeans(BaseKMeans):
    """Exact k-means, with scikit-learn's interface and, for a given seed, its starts.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random", "farthest"}, array or callable, default="k-means++"
        How to start. "farthest" takes a random row, then each time the row farthest from those
        chosen. An array has shape (n_clusters, n_features); a callable takes
        `(X, n_clusters, random_state)` and returns one. On Dask, "k-means++" is k-means||.
    n_init : int or "auto", default="auto"
        Starts to run; the lowest inertia wins. "auto" is 10 for "random" or a callable, else 1.
    max_iter : int, default=300
        The most steps in one run.
    tol : float, default=1e-4
        Stop when the centres' squared moves add up to this share of the columns' mean variance.
    verbose : int, default=0
        Print progress.
    random_state : int, RandomState or None, default=None
    copy_x : bool, default=True
        Has no effect: X is never changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Has no effect: both name the same steps, and bounds are always used.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means: only a row's direction counts, centres have unit length,
        and `inertia_`, `score` and `transform` are in terms of 1 - cosine.
    refine : bool, default=False
        Then move centres from where they help least to where they help most, while that pays.
    n_jobs : int or None, default=None
        Threads. None follows OMP_NUM_THREADS, or else uses every core. Results do not depend on it.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Always what `predict` gives for the same rows.
    inertia_ : float
        The weighted sum of squared distances from the rows to their centres.
    n_iter_ : int
        Steps of the run that was kept.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X has column names.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
        refine: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.refine = refine
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster `X`: an array, frame or sparse matrix, in memory or in Dask."""
        with self._fitting(), borrowed_generator(self.random_state) as random:
            require(not (self.refine and is_dask(X)), "refine", self.refine, "False on Dask")
            data = self._read(X, sample_weight, reset=True)
            require_enough_rows(data.size, self.n_clusters)
            present = data.present()
            tolerance = present.tolerance(self.tol)
            plans = [self._plan_start(present, random) for _ in range(self._count_starts(10))]
            best = best_run(present, self.n_clusters, plans, self.max_iter, tolerance)
            if self.refine and isinstance(present, Data):
                best = refine(present, best, self.max_iter, tolerance, random)
            self._keep(data, present, best)
            self.n_iter_ = best.steps
        return self

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_choice("copy_x", self.copy_x, (True, False))
        require_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        require_choice("refine", self.refine, (True, False))


def k_means(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    return_n_iter: bool = False,
    **parameters: Any,
) -> tuple[Any, ...]:
    """The centres, labels and inertia, and if asked the steps. The parameters are `KMeans`'."""
    model = KMeans(n_clusters, **parameters).fit(X, sample_weight=sample_weight)
    found = model.cluster_centers_, model.labels_, model.inertia_
    return (*found, model.n_iter_) if return_n_iter else found


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Choose starting centres by greedy k-means++. Return them, and their row numbers in `X`.

    `n_local_trials` candidates are drawn for each centre: 2 + log(n_clusters) by default, and 1 for
    plain k-means++. `x_squared_norms` is accepted as in scikit-learn, but not needed.
    """
    require_integer("n_clusters", n_clusters, 1)
    require_integer("n_local_trials", n_local_trials, 1, (None,))
    rows = check_rows(X)
    data = Data(rows, check_weights(sample_weight, rows.shape[0]))
    require_enough_rows(data.size, n_clusters)
    if x_squared_norms is not None and len(x_squared_norms) != data.size:
        raise ValueError(
            f"The length of x_squared_norms {len(x_squared_norms)} should be equal to "
            f"the length of n_samples {data.size}."
        )
    data.check()
    chosen = plan_plus_plus(
        data.present(), n_clusters, check_random_state(random_state), n_local_trials
    )()
    if data.weights.size:
        chosen = np.flatnonzero(data.weights)[chosen]
    return take_points(rows, chosen).astype(data.dtype), chosen
