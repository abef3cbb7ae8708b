"""Validation by regression: does one linear model per cluster predict better than one for all?

Both are cross-validated on the same folds. A group's rows are read once, for the mean and scatter
of each fold; every fold's model then follows from those of the others (Chan, Golub and LeVeque
1979). Time is rows × columns², plus columns³ for each model. Among collinear columns the solution
of least norm is taken, in units of their spreads.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import KFold
from sklearn.utils import column_or_1d

from klastra.compute.inputs import refuse_dask, require_integer
from klastra.compute.pairs import require_finite_values
from klastra.compute.threads import single_blas_thread
from klastra.metrics.partition import Partition, check_labelled

_ROWS_PER_COEFFICIENT = 3  # With fewer, a model's own error rivals the target's noise.
_FEWEST_ROWS = 10
_COLLINEAR = 1e-13  # of the largest variance along any axis
_CONSTANT = 1e-14  # a spread that is only the rounding of the mean


@dataclass(frozen=True)
class Errors:
    """Of the predictions for all folds together."""

    mae: float
    rmse: float
    r2: float


@dataclass(frozen=True)
class RegressionGain:
    """How well a target is predicted with the clusters, and without."""

    overall: Errors
    """One model for all rows."""
    per_cluster: Errors
    gain: float
    """The rise in R² from the first to the second."""
    rows: int
    fallback_rows: int
    """Rows that the overall model predicts in both, since their cluster is too small."""


def regression_gain(
    X: Any, y: Any, labels: Any, *, folds: int = 5, random_state: Any = 0, noise: str = "cluster"
) -> RegressionGain:
    """Cross-validated errors of one least-squares model per cluster, and of one for all rows.

    The folds are those of `KFold(folds, shuffle=True, random_state=random_state)`. Rows whose `y`
    is NaN are left out, and with `noise="exclude"` those labelled -1. A cluster has its own model
    where there are three training rows for each coefficient, and at least ten.
    """
    require_integer("folds", folds, 2)
    rows, target, partition = _check(X, y, labels, noise)
    if len(target) < folds:
        raise ValueError(f"{folds} folds need as many rows with a target, not {len(target)}.")
    fold_of = np.empty(len(target), np.min_scalar_type(folds))
    for fold, (_, held) in enumerate(
        KFold(folds, shuffle=True, random_state=random_state).split(rows)
    ):
        fold_of[held] = fold
    least = max(_ROWS_PER_COEFFICIENT * (rows.shape[1] + 1), _FEWEST_ROWS)
    overall, own = np.empty(len(target)), np.full(len(target), np.nan)
    order, stops = partition.order(), np.cumsum(partition.sizes)
    with single_blas_thread():
        _predict(rows, target, np.arange(len(target)), fold_of, 1, overall)
        for cluster in np.flatnonzero(partition.sizes > least):
            members = order[stops[cluster] - partition.sizes[cluster] : stops[cluster]]
            _predict(rows, target, members, fold_of, least, own)
    lacks_model = np.isnan(own)
    before, after = _errors(target, overall), _errors(target, np.where(lacks_model, overall, own))
    return RegressionGain(before, after, after.r2 - before.r2, len(target), int(lacks_model.sum()))


def _check(X: Any, y: Any, labels: Any, noise: str) -> tuple[np.ndarray, np.ndarray, Partition]:
    labelled = check_labelled(X, labels, noise)
    rows, partition, kept = labelled.rows(), labelled.partition, labelled.kept
    refuse_dask(y, "y")
    if not isinstance(rows, np.ndarray):
        raise ValueError("regression_gain needs dense rows: pass X.toarray().")
    require_finite_values(rows, "euclidean")
    try:
        target = column_or_1d(y, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must be one column of numbers, with NaN for blanks: {error}") from None
    if len(target) != len(labels):
        raise ValueError(f"y has {len(target)} values, but there are {len(labels)} labels.")
    if np.isinf(target).any():
        raise ValueError(f"y contains infinity in row {np.isinf(target).argmax()}.")
    target = target if kept is None else target[kept]
    if (is_known := ~np.isnan(target)).all():
        return rows, target, partition
    return rows[is_known], target[is_known], Partition.of(partition.labels[is_known])


def _predict(
    X: np.ndarray,
    y: np.ndarray,
    members: np.ndarray,
    fold_of: np.ndarray,
    least: int,
    predictions: np.ndarray,
) -> None:
    """Predict each fold of the members from the others, if those have `least` rows."""
    folds = fold_of[members]
    parts = [members[folds == fold] for fold in np.flatnonzero(np.bincount(folds))]
    if len(parts) < 2:
        return
    blocks = [np.column_stack([X.take(part, axis=0), y[part]]) for part in parts]
    means = np.array([_centre(block) for block in blocks])
    scatters = np.array([block.T @ block for block in blocks])
    if not np.isfinite(scatters).all():
        raise ValueError("Sums of squares overflow. Divide X and y by constants.")
    # A line for each model, with the number of rows that it takes from each fold.
    taken = (1 - np.eye(len(parts))) * [len(part) for part in parts]
    counts = taken.sum(axis=1)
    centres = taken @ means / counts[:, None]
    gaps = means - centres[:, None]
    pooled = np.tensordot(np.sign(taken), scatters, 1) + (gaps.mT * taken[:, None]) @ gaps
    slopes = _least_squares(pooled / counts[:, None, None], centres)
    for fold in np.flatnonzero(counts >= least):
        offset = centres[fold, -1] + gaps[fold, fold, :-1] @ slopes[fold]
        predictions[parts[fold]] = blocks[fold][:, :-1] @ slopes[fold] + offset


def _centre(block: np.ndarray) -> np.ndarray:
    """Subtract the mean, and return it. Starting from a row leaves a constant column exactly 0."""
    first = block[0].copy()
    block -= first
    shift = np.ones(len(block)) @ block / len(block)
    block -= shift
    return first + shift


def _least_squares(covariances: np.ndarray, means: np.ndarray) -> np.ndarray:
    """For each covariance matrix, the slopes of its last column on the others."""
    among, with_target = covariances[:, :-1, :-1], covariances[:, :-1, -1:]
    spreads = np.sqrt(np.diagonal(among, axis1=1, axis2=2))
    spreads = np.where(spreads > _CONSTANT * np.abs(means[:, :-1]), spreads, np.inf)[:, :, None]
    inverse = np.linalg.pinv(among / spreads / spreads.mT, rtol=_COLLINEAR, hermitian=True)
    return (inverse @ (with_target / spreads) / spreads)[:, :, 0]


def _errors(target: np.ndarray, predicted: np.ndarray) -> Errors:
    misses = target - predicted
    squared, variance = float(np.mean(np.square(misses))), float(np.var(target - target[0]))
    r2 = 1 - squared / variance if variance else math.nan
    return Errors(float(np.mean(np.abs(misses))), math.sqrt(squared), r2)
