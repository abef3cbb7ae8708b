"""Expectation-maximisation for Gaussian mixtures (Dempster, Laird and Rubin 1977).

A step shares each row out among the components, and fits each component to its shares, in one pass
over the rows: O(rows × components × columns²) at most, or × columns without covariance matrices.
Steps and stopping rule are scikit-learn's. All arithmetic is in float64, whatever the rows' type.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from klastra.cluster.mixture.components import COVARIANCE_TYPES, TIED, Components
from klastra.cluster.mixture.expectation import describe_rows
from klastra.cluster.mixture.maximisation import maximise, move_anchors
from klastra.cluster.mixture.moments import (
    NEGLIGIBLE,
    Given,
    empty_moments,
    find_moments,
    split_for,
    step_work,
)
from klastra.cluster.mixture.partitioned import AnyGiven, AnyRows, find_in_parts
from klastra.cluster.mixture.tied import Scatter
from klastra.compute.blocks import MOST_WORK, Blocks, split
from klastra.compute.compilation import compile_as, kernel
from klastra.compute.inputs import require_finite
from klastra.compute.progress import report
from klastra.compute.rows import read_only
from klastra.compute.tile import NARROW

Regularisation = float | np.ndarray
"""What is added to the variances: one number, or one for each column."""

_UNDERFLOW = 746.0  # exp of minus this is 0.


class CollapseError(ValueError):
    """A component's covariance is not positive definite."""


class Mixture(NamedTuple):
    """The arrays have the shapes of scikit-learn's attributes."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    covariance_type: str
    factors: np.ndarray
    """`precisions_cholesky_`. Densities are computed from these, not from the covariances."""

    @classmethod
    def of_labels(
        cls,
        X: np.ndarray,
        labels: np.ndarray,
        count: int,
        covariance_type: str,
        regularisation: Regularisation,
    ) -> Self:
        """A component for each label below `count`. Rows labelled -1 are left out."""
        labels = np.array(labels, np.int32)
        if labels.shape != (len(X),) or labels.max() >= count or labels.min() < -1:
            raise ValueError(f"Each of the {len(X)} rows needs a label from -1 to {count - 1}.")
        members = np.full(count + 1, -1)
        members[labels] = np.arange(len(X))
        components = Components.around(X[members[:count]], covariance_type)
        if (is_empty := members[:count] < 0).any():  # On a row, such a component would take it.
            components.means[is_empty] = X.mean(axis=0, dtype=np.float64)
        return cls.of_given(X, components, Given(labels), regularisation)

    @classmethod
    def of_given(
        cls, X: AnyRows, components: Components, given: AnyGiven, regularisation: Regularisation
    ) -> Self:
        """One M step. Of the components only the means count, as points near the new ones."""
        _take_steps(_Run.of(X, components, given, regularisation), 1, -math.inf, 0.0)
        return cls.of_components(components)

    @classmethod
    def of_components(cls, components: Components) -> Self:
        covariances, factors = components.public()
        covariance_type = COVARIANCE_TYPES[components.kind]
        return cls(components.weights, components.means, covariances, covariance_type, factors)

    def components(self) -> Components:
        """A copy for kernels to work on."""
        components = Components.around(self.means, self.covariance_type)
        components.weights[:] = self.weights
        components.set_factors(self.factors)
        return components


class Fit(NamedTuple):
    mixture: Mixture
    log_likelihood: float
    """The mean over the rows, as the last step found it before it moved the components."""
    steps: int
    converged: bool
    history: np.ndarray
    """The same for each step."""


def fit_mixture(
    X: AnyRows,
    start: Mixture,
    regularisation: Regularisation,
    max_iter: int,
    tol: float,
    previous: float = -math.inf,
    interval: int | None = None,
) -> Fit:
    """Step until the mean log-likelihood, at first `previous`, changes by less than `tol`.

    Progress is reported every `interval` steps; by default, as often as Ctrl-C should be seen.
    """
    if max_iter == 0:
        return Fit(start, -math.inf, 0, False, np.empty(0))
    run = _Run.of(X, start.components(), Given(), regularisation)
    work = X.shape[0] * step_work(run.components)
    interval = interval or min(math.ceil(MOST_WORK / work), 256)
    history, converged = [previous], False
    while (done := len(history) - 1) < max_iter and not converged:
        more, converged = _take_steps(run, min(interval, max_iter - done), history[-1], tol)
        history += more
        report("EM steps", done + len(more), max_iter)
    mixture = Mixture.of_components(run.components)
    return Fit(mixture, history[-1], done, converged, np.array(history[1:]))


def assign(X: np.ndarray, mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
    """Each row's likeliest component, and the log of the mixture's density there."""
    return _describe(X, mixture, NEGLIGIBLE, np.empty((len(X), 0)))


def responsibilities(X: np.ndarray, mixture: Mixture) -> np.ndarray:
    """Each component's share of each row, however small."""
    shares = np.empty((len(X), len(mixture.weights)))
    _describe(X, mixture, _UNDERFLOW, shares)
    return shares


def parameter_count(covariance_type: str, components: int, columns: int) -> int:
    """The free parameters, as BIC and AIC count them."""
    triangle = columns * (columns + 1) // 2
    spreads = (components * triangle, triangle, components * columns, components)
    return spreads[COVARIANCE_TYPES.index(covariance_type)] + components * (columns + 1) - 1


def require_valid(is_valid: bool, X: AnyRows, moments: np.ndarray) -> None:
    """Name the cause if the covariances from these moments are not valid."""
    if not is_valid:
        _require_finite(X, np.abs(moments).max())
        raise CollapseError(
            "Fitting the mixture model failed because some components have ill-defined "
            "empirical covariance (for instance caused by singleton or collapsed samples). Try to "
            "decrease the number of components, increase reg_covar, or scale the input data. "
            "A component collapses if its rows are too few, or lie in a plane."
        )


def _require_finite(X: AnyRows, result: float) -> None:
    if isinstance(X, np.ndarray):  # Partitions check their own rows in each pass.
        require_finite(X, result)


class _Run(NamedTuple):
    X: AnyRows
    blocks: Blocks
    components: Components
    given: AnyGiven
    regularisation: np.ndarray
    anchors: np.ndarray
    moments: np.ndarray
    scatter: Scatter | None

    @classmethod
    def of(
        cls, X: AnyRows, components: Components, given: AnyGiven, regularisation: Regularisation
    ) -> Self:
        size, columns = X.shape
        if isinstance(X, np.ndarray):
            X, blocks = _rows_for(X, components), split_for(X, components)
            if blocks.size >= size:  # Copying so few rows spares a second compiled driver.
                X = read_only(X.astype(np.float64, copy=False))
        else:
            _require_columns(columns, components)
            blocks = Blocks(size, 1)  # The parts cut their own. This only tells that they are many.
        anchors, moments = components.means.copy(), empty_moments(components)
        is_long = components.kind == TIED and blocks.size < size and columns > NARROW
        scatter = Scatter(_finder(X)) if is_long else None
        added = np.full(columns, regularisation, float)
        return cls(X, blocks, components, given, added, anchors, moments, scatter)


def _finder(X: AnyRows) -> Callable[..., float]:
    return find_moments if isinstance(X, np.ndarray) else find_in_parts


def _plain_pass(run: _Run) -> float:
    return find_moments(run.blocks, run.X, run.components, run.given, run.anchors, run.moments)


def _any_pass(run: _Run) -> float:
    X, blocks, components, given, _, anchors, moments, scatter = run
    find = _finder(X) if scatter is None else scatter.find_moments
    return find(blocks, X, components, given, anchors, moments)


_pass = compile_as(_any_pass, lambda _: _plain_pass)


def _steps(run: _Run, history: np.ndarray, previous: float, tol: float) -> tuple[int, bool, bool]:
    """Take a step for each place in `history`. Return how many, and if converged, and if valid."""
    X, _, components, _, regularisation, anchors, moments, _ = run
    for step in range(history.size):
        for is_repeat in range(2):
            history[step] = _pass(run) / X.shape[0]
            if is_repeat or not move_anchors(components.kind, moments, regularisation, anchors):
                break
        is_valid = maximise(moments, regularisation, anchors, components)
        converged = abs(history[step] - previous) < tol
        if converged or not is_valid:
            return step + 1, converged, is_valid
        previous = history[step]
    return history.size, False, True


_compiled_steps = kernel(_steps)


def _take_steps(run: _Run, count: int, previous: float, tol: float) -> tuple[list[float], bool]:
    """Return the mean log-likelihood of each of at most `count` steps, and if they converged."""
    steps = _steps if run.blocks.size < run.blocks.rows else _compiled_steps
    history = np.empty(count)
    taken, converged, is_valid = steps(run, history, float(previous), float(tol))
    _require_finite(run.X, abs(history[taken - 1]))
    require_valid(is_valid, run.X, run.moments)
    return history[:taken].tolist(), bool(converged)


def _describe(
    X: np.ndarray, mixture: Mixture, cutoff: float, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    components = mixture.components()
    X, labels, densities = _rows_for(X, components), np.empty(len(X), np.int32), np.empty(len(X))
    blocks = split(len(X), step_work(components))
    require_finite(X, describe_rows(blocks, X, components, cutoff, labels, densities, shares))
    return labels, densities


def _require_columns(given: int, components: Components) -> None:
    if given != (columns := components.means.shape[1]):
        raise ValueError(f"X has {given} columns, but the mixture has {columns}.")


def _rows_for(X: np.ndarray, components: Components) -> np.ndarray:
    _require_columns(X.shape[1], components)
    return read_only(np.ascontiguousarray(X, np.float32 if X.dtype == np.float32 else np.float64))
