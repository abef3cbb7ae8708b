"""The GaussianMixture estimator."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from klastra.cluster.base import Estimator
from klastra.cluster.mixture.components import COVARIANCE_TYPES, covariance_shape
from klastra.cluster.mixture.em import (
    Fit,
    Mixture,
    Regularisation,
    assign,
    fit_mixture,
    parameter_count,
    responsibilities,
)
from klastra.cluster.mixture.partitioned import AnyRows, require_dense
from klastra.cluster.mixture.starts import METHODS, check_given, check_shaped, draw_start
from klastra.compute.inputs import (
    ParameterError,
    borrowed_generator,
    check_rows,
    is_dask,
    require,
    require_choice,
    require_integer,
    require_number,
)
from klastra.compute.lazy import check_dask, lazy_on_dask, map_method
from klastra.compute.partitions import Part, Partitions
from klastra.compute.progress import report, warn
from klastra.compute.threads import single_blas_thread, thread_limit


class GaussianMixture(DensityMixin, Estimator):
    """A mixture of normal distributions, with scikit-learn's interface and, for a seed, its starts.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        A matrix for each component, one matrix for all, a variance for each component and column,
        or a variance for each component.
    tol : float, default=1e-3
        Stop when a step changes the mean log-likelihood by less than this.
    reg_covar : float or array of shape (n_features,), default=1e-6
        Added to the variances, so that no component collapses.
    max_iter : int, default=100
        The most steps in one run. With 0 the result is the start.
    n_init : int, default=1
        Starts to run; the highest `lower_bound_` wins, and the earliest on a tie.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        Start from the clusters of k-means, from rows that k-means++ chooses, from random
        responsibilities, or from random rows.
    weights_init, means_init, precisions_init : array or None, default=None
        Parts of the start, in the shapes of the attributes.
    random_state : int, RandomState or None, default=None
        For the starts, and for `sample`.
    warm_start : bool, default=False
        Go on from the last fit, if there is one.
    verbose : int, default=0
        Print progress.
    verbose_interval : int, default=10
        Steps between two lines of progress.
    n_jobs : int or None, default=None
        Threads. None follows OMP_NUM_THREADS, or else uses every core. Results do not depend on it.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        Of shape (n_components, n_features, n_features) if "full", (n_features, n_features) if
        "tied", (n_components, n_features) if "diag" and (n_components,) if "spherical".
    labels_ : ndarray of shape (n_samples,)
        Always what `predict` gives for the same rows. Lazy for Dask input.
    converged_ : bool
    n_iter_ : int
        Steps of the run that was kept.
    lower_bound_ : float
        The mean log-likelihood, as the last step found it before it moved the components.
    lower_bounds_ : list of float
        The same for each step.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X has column names.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: Any = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to `X`: an array or frame of shape (n_samples, n_features), in memory or in Dask."""
        with self._fitting():
            is_warm = self.warm_start and self.__sklearn_is_fitted__()
            X = self._read_any(X, reset=not is_warm)
            if X.shape[0] < max(self.n_components, 2):
                raise ValueError(
                    "Expected n_samples >= n_components, and at least 2, "
                    f"but got n_components = {self.n_components}, n_samples = {X.shape[0]}."
                )
            best = reduce(_better, self._runs(X, is_warm))
            self._keep(best, X.dtype)
            if isinstance(X, Partitions):
                self.labels_ = map_method(self, "predict", X.source)
            else:
                self.labels_ = assign(X, self._mixture())[0]
        if best.steps and not best.converged:
            message = (
                "Best performing initialization did not converge. Try different init parameters, "
                "or increase max_iter, tol, or check for degenerate data. "
                f"It was stopped after {best.steps} steps."
            )
            warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return `labels_`."""
        return self.fit(X).labels_

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """The likeliest component of each row, as an array of shape (n_samples,)."""
        mixture, X = self._mixture(), self._read(X, reset=False)
        with thread_limit(self.n_jobs):
            return assign(X, mixture)[0]

    @lazy_on_dask
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each component's probability for each row, of shape (n_samples, n_components)."""
        mixture, X = self._mixture(), self._read(X, reset=False)
        with thread_limit(self.n_jobs):
            return self._as_result(responsibilities(X, mixture), X)

    @lazy_on_dask
    def score_samples(self, X: Any) -> np.ndarray:
        """The log of the density at each row, as an array of shape (n_samples,)."""
        mixture, X = self._mixture(), self._read(X, reset=False)
        with thread_limit(self.n_jobs):
            return self._as_result(assign(X, mixture)[1], X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows."""
        total, size = self._log_likelihood(X)
        return total / size

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion; lower is better."""
        total, size = self._log_likelihood(X)
        return self._n_parameters() * math.log(size) - 2 * total

    def aic(self, X: Any) -> float:
        """Akaike's information criterion; lower is better."""
        total, _ = self._log_likelihood(X)
        return 2 * self._n_parameters() - 2 * total

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows from the mixture. Return them and their components, in the order of those."""
        weights, means, covariances, covariance_type, _ = self._mixture()
        if not (isinstance(n_samples, int | np.integer) and n_samples > 0):
            raise ParameterError(f"Invalid value for 'n_samples': {n_samples!r}. Draw 1 or more.")
        random, weights = check_random_state(self.random_state), np.asarray(weights, np.float64)
        sizes, parts = random.multinomial(n_samples, weights / weights.sum()), []
        for at, (mean, size) in enumerate(zip(means, sizes, strict=True)):
            spread = covariances if covariance_type == "tied" else covariances[at]
            if np.ndim(spread) == 2:
                parts.append(random.multivariate_normal(mean, spread, size))
            else:
                parts.append(mean + np.sqrt(spread) * random.standard_normal((size, len(mean))))
        return np.concatenate(parts), np.repeat(np.arange(len(sizes)), sizes)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "means_")

    def _check_parameters(self) -> None:
        require_integer("n_components", self.n_components, 1)
        require_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        require_number("tol", self.tol)
        require_integer("max_iter", self.max_iter, 0)
        require_integer("n_init", self.n_init, 1)
        require_choice("init_params", self.init_params, METHODS)
        require_choice("warm_start", self.warm_start, (True, False))
        require_integer("verbose", self.verbose, 0)
        require_integer("verbose_interval", self.verbose_interval, 1)

    def _regularisation(self, columns: int) -> Regularisation:
        if np.ndim(self.reg_covar) == 0:
            require_number("reg_covar", self.reg_covar)
            return self.reg_covar
        values = check_shaped("reg_covar", self.reg_covar, (columns,))
        require(values.min() >= 0, "reg_covar", self.reg_covar, "at least 0 for each column")
        return values

    def _read(self, X: Any, reset: bool) -> np.ndarray:
        return require_dense(X if sparse.issparse(X) else check_rows(X, self, reset))

    def _read_any(self, X: Any, reset: bool) -> AnyRows:
        if not is_dask(X):
            return self._read(X, reset)
        return Partitions.of(check_dask(X, self, reset), prepare=_dense_part).require_rows()

    def _runs(self, X: AnyRows, is_warm: bool) -> Iterator[Fit]:
        regularisation = self._regularisation(X.shape[1])
        starts = [self._mixture()] if is_warm else self._starts(X, regularisation)
        previous = getattr(self, "lower_bound_", -math.inf) if is_warm else -math.inf
        interval = self.verbose_interval if self.verbose else None
        for start in starts:
            yield fit_mixture(X, start, regularisation, self.max_iter, self.tol, previous, interval)

    def _starts(self, X: AnyRows, regularisation: Regularisation) -> Iterator[Mixture]:
        count, kind = int(self.n_components), self.covariance_type
        parts = (self.weights_init, self.means_init, self.precisions_init)
        given = check_given(*parts, kind, count, X.shape[1])
        with borrowed_generator(self.random_state) as random:
            if all(part is not None for part in parts):
                yield Mixture(covariance_type=kind, **given)
                return
            for done in range(self.n_init):
                start = draw_start(X, count, kind, regularisation, self.init_params, random)
                yield start._replace(**given)
                report("mixture starts", done + 1, self.n_init)

    def _keep(self, run: Fit, dtype: np.dtype) -> None:
        weights, means, covariances, covariance_type, factors = run.mixture
        self.weights_, self.means_ = weights.astype(dtype), means.astype(dtype)
        self.covariances_ = covariances.astype(dtype)
        self.precisions_cholesky_ = factors.astype(dtype)
        if covariance_type in ("full", "tied"):
            self.precisions_ = _times_transpose(factors).astype(dtype)
        else:
            self.precisions_ = (factors**2).astype(dtype)
        self.converged_, self.n_iter_ = run.converged, run.steps
        self.lower_bound_, self.lower_bounds_ = run.log_likelihood, run.history.tolist()

    def _mixture(self) -> Mixture:
        """Made from the attributes, which users may have set themselves."""
        self._require_fitted()
        means, factors = np.asarray(self.means_), np.asarray(self.precisions_cholesky_)
        shape = covariance_shape(self.covariance_type, *means.shape)
        if factors.shape != shape or not len(self.weights_) == len(means) == self.n_components:
            raise ValueError(
                f"The fitted attributes are not those of {self.n_components} "
                f"{self.covariance_type!r} components. Fit again, without warm_start."
            )
        covariances = getattr(self, "covariances_", np.empty(0))  # Only `sample` needs them.
        return Mixture(self.weights_, means, covariances, self.covariance_type, factors)

    def _log_likelihood(self, X: Any) -> tuple[float, int]:
        """Its sum over the rows, and their number."""
        mixture, X = self._mixture(), self._read_any(X, reset=False)
        with thread_limit(self.n_jobs):
            if isinstance(X, Partitions):
                return float(sum(X.map(_log_likelihood_of_part, mixture))), X.shape[0]
            return float(assign(X, mixture)[1].sum()), len(X)

    def _as_result(self, values: np.ndarray, X: np.ndarray) -> np.ndarray:
        return values.astype(np.result_type(X, np.asarray(self.means_)), copy=False)

    def _n_parameters(self) -> int:
        return parameter_count(self.covariance_type, *np.shape(self.means_))


def _dense_part(X: Any) -> tuple[np.ndarray]:
    return (require_dense(X),)


def _log_likelihood_of_part(part: Part, mixture: Mixture) -> float:
    return assign(part.matrix, mixture)[1].sum()


def _better(best: Fit, run: Fit) -> Fit:
    """Without steps nothing tells starts apart, and scikit-learn keeps the last."""
    return run if run.log_likelihood > best.log_likelihood or not run.steps else best


def _times_transpose(factors: np.ndarray) -> np.ndarray:
    """The BLAS shares only large products among its threads, and limiting those takes time."""
    with single_blas_thread() if factors.shape[-1] > 32 else nullcontext():
        return factors @ factors.swapaxes(-1, -2)
