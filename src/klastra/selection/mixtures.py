"""Gaussian mixtures for a run of counts, with care for their starts.

EM finds what its start allows. k-means misses long groups that lie side by side, so other starts
are k-means on whitened rows, Genie's cut, and the last count's mixture with its loosest component
halved. Each gets a few steps, and the likeliest goes on (Biernacki, Celeux and Govaert 2003).
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from klastra.cluster.mixture.em import Fit, Mixture, assign, fit_mixture, parameter_count
from klastra.selection.dips import Bodies, shrunk
from klastra.selection.labels import in_order

_TRIAL_STEPS, _STEPS = 6, 40
_VALUES_PER_PARAMETER = 6


class Scored(NamedTuple):
    mixture: Mixture
    bic: float
    labels: np.ndarray


def regularisation_for(rows: np.ndarray) -> np.ndarray:
    return 1e-5 * rows.var(axis=0) + 1e-12 * rows.var(axis=0).max()


def affordable_types(rows: np.ndarray, count: int) -> list[str]:
    """The covariance types that have enough rows for their parameters."""
    size, columns = rows.shape
    kinds = [
        "spherical",
        "tied",
        *["diag"] * (columns > 2),
        *["full"] * (size >= 3 * count * columns),
    ]
    most = max(rows.size / _VALUES_PER_PARAMETER, parameter_count("spherical", count, columns))
    return [kind for kind in kinds if parameter_count(kind, count, columns) <= most]


def best_mixture(
    rows: np.ndarray, starts: Iterable[np.ndarray], kind: str, added: np.ndarray
) -> Scored:
    def begin(labels: np.ndarray) -> Fit:
        start = Mixture.of_labels(rows, labels, labels.max() + 1, kind, added)
        return fit_mixture(rows, start, added, _TRIAL_STEPS, 3e-4)

    distinct = {labels.tobytes(): labels for labels in map(in_order, starts)}
    fit = max(map(begin, distinct.values()), key=lambda begun: begun.log_likelihood)
    if not fit.converged:
        fit = fit_mixture(rows, fit.mixture, added, _STEPS, 3e-4)
    parameters = parameter_count(kind, len(fit.mixture.weights), rows.shape[1])
    bic = parameters * math.log(len(rows)) - 2 * len(rows) * fit.log_likelihood
    return Scored(fit.mixture, bic, assign(rows, fit.mixture)[0])


def halve_loosest(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Cut the cluster with the most rows times spread across its longest axis."""
    labels = in_order(labels)
    sizes = np.bincount(labels)
    bodies = Bodies.of(rows, labels, sizes)
    spreads = np.linalg.slogdet(shrunk(bodies.scatters, sizes))[1] / rows.shape[1]
    loosest = np.argmax(np.log(sizes) + spreads)
    axis = np.linalg.eigh(bodies.scatters[loosest])[1][:, -1]
    is_moved = (labels == loosest) & (rows @ axis > bodies.means[loosest] @ axis)
    return np.where(is_moved, len(sizes), labels).astype(np.int32)


def whitened(rows: np.ndarray) -> np.ndarray:
    spreads, axes = np.linalg.eigh(np.atleast_2d(np.cov(rows.T)))
    return rows @ (axes / np.sqrt(spreads + 1e-4 * spreads[-1]))
