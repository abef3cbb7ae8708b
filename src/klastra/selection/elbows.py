"""The curve of k-means' sum of squares W over k, and its elbow.

Each k starts, among others, from the previous solution with its worst cluster split, and is then
refined, so the curve never rises. Without groups, W falls as a power of k: a straight line on
log-log axes. An elbow is therefore judged by the slope on those axes, in two ways.

- Sharp: the slope into k is several times that of the steps just after it. Only neighbours are
  compared, so the range does not matter. If groups nest, the last such k is taken.
- Gentle: failing that, the last k that lies farthest below the chord of the curve up to 3k + 1 (as
  in Kneedle, Satopää et al. 2011), if that curve is clearly steeper before it than after.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from klastra.cluster.base import require_enough_rows
from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.lloyd import Clustering, fill_empty
from klastra.cluster.kmeans.refine import refine, split_worst
from klastra.cluster.kmeans.restarts import best_run
from klastra.cluster.kmeans.starts import Plan, plan_plus_plus
from klastra.compute.inputs import check_rows, check_weights, require
from klastra.compute.points import row_work
from klastra.compute.progress import report
from klastra.compute.rows import take_points

_SHARP = 4.0  # A square or a cube of uniform rows, which k-means tiles well at some k, stays below.
_GENTLE = 1.25
_STEPS_AFTER = 2
_HORIZON = 3
_EXACT = 1e-30
_MAX_STEPS = 300
_TOLERANCE = 1e-4
_RESTART_WORK = 2e7
_MOST_RESTARTS = 100


@dataclass(frozen=True)
class Elbow:
    """k-means' sums of squares over k, and the elbow of that curve."""

    k: int | None
    """The elbow, or None if the curve has none."""
    sharp: bool
    """Whether it is an abrupt corner, as well-separated groups give, or a gentle bend."""
    k_values: np.ndarray
    wcss: np.ndarray
    """The within-cluster sum of squares for each of `k_values`."""
    centers: list[np.ndarray]
    """The centres for each of `k_values`, fit to be the `init` of a `KMeans`."""

    def __repr__(self) -> str:
        found = (
            "no elbow" if self.k is None else f"k={self.k}, {'sharp' if self.sharp else 'gentle'}"
        )
        return f"Elbow({found}, searched k from {self.k_values[0]} to {self.k_values[-1]})"


def elbow(
    X: Any,
    k_range: Iterable[int] = range(1, 11),
    *,
    sample_weight: Any = None,
    random_state: Any = 0,
) -> Elbow:
    """Run refined k-means on `X`, as it is scaled, for each k in `k_range`, and find the elbow."""
    wanted = np.unique(list(k_range) if isinstance(k_range, Iterable) else [])
    is_valid = wanted.size and wanted.dtype.kind in "iu" and wanted[0] >= 1
    require(is_valid, "k_range", k_range, "some positive integers, such as range(1, 11)")
    rows = check_rows(X)
    data = Data(rows, check_weights(sample_weight, rows.shape[0])).present()
    require_enough_rows(data.size, wanted[-1])
    # An end of the curve cannot be an elbow, so the curve begins one step early.
    k_values = np.union1d(wanted, [max(1, int(wanted[0]) - 1)]).astype(np.intp)
    centres, wcss = _solve(data, k_values.tolist(), check_random_state(random_state))
    shown = slice(-len(wanted), None)
    return Elbow(*_judge(k_values, wcss), k_values[shown], wcss[shown], centres[shown])


def _solve(
    data: Data, k_values: list[int], random: np.random.RandomState
) -> tuple[list[np.ndarray], np.ndarray]:
    variance = data.tolerance(1)
    centres: list[np.ndarray] = []
    wcss: list[float] = []
    best: Clustering | None = None
    for k in k_values:
        report("elbow", len(wcss), len(k_values))
        # Far-apart groups inflate the variance of the data, and with it what counts as still.
        tolerance = _TOLERANCE * min(variance, best.inertia / data.total_weight if best else np.inf)
        found = best_run(data, k, _plan_starts(data, k, best, random), _MAX_STEPS, tolerance)
        found = refine(data, found, _MAX_STEPS, tolerance, random)
        if best is not None and found.inertia > best.inertia:
            found = best._replace(centres=np.resize(best.centres, found.centres.shape))
        best = fill_empty(data, found)
        centres.append(best.centres.astype(data.dtype))
        wcss.append(best.inertia)
    return centres, np.array(wcss)


def _plan_starts(
    data: Data, k: int, previous: Clustering | None, random: np.random.RandomState
) -> list[Callable[[], np.ndarray]]:
    """A split of the previous solution, and as many new starts as cost next to nothing."""
    starts = []
    if previous is not None and k <= 2 * len(previous.centres):
        starts.append(split_worst(data, previous, k - len(previous.centres), random).copy)
    affordable = min(int(_RESTART_WORK / (data.size * k * row_work(data.X, k))), _MOST_RESTARTS)
    plans = [plan_plus_plus(data, k, random) for _ in range(max(affordable, 1 - len(starts)))]
    return [*starts, *(partial(_centres_at, data, plan) for plan in plans)]


def _centres_at(data: Data, plan: Plan) -> np.ndarray:
    return take_points(data.X, plan())


def find_elbow(k_values: Any, wcss: Any) -> int | None:
    """The elbow of a falling curve of sums of squares over rising k, or None."""
    k_values, wcss = np.asarray(k_values), np.asarray(wcss, dtype=np.float64)
    if (
        k_values.ndim != 1
        or k_values.shape != wcss.shape
        or not np.all(np.isfinite(wcss) & (wcss >= 0))
    ):
        raise ValueError("wcss must hold one finite sum of squares for each of k_values.")
    if not np.all(np.diff(k_values, prepend=0) > 0):
        raise ValueError("k_values must be positive and rising.")
    return _judge(k_values, wcss)[0]


def _judge(k_values: np.ndarray, wcss: np.ndarray) -> tuple[int | None, bool]:
    if len(wcss) < 3 or not wcss[-1] < wcss[0] * (1 - 1e-6):
        return None, False
    # The floor keeps an exact fit finite, and the rounding noise after it flat.
    shares = np.maximum(wcss / wcss[0], _EXACT)
    log_k, log_w = np.log(k_values), np.log(shares)
    slopes = -np.diff(log_w) / np.diff(log_k)
    inner = range(1, len(wcss) - 1)
    corners = [
        at for at in inner if slopes[at - 1] > _SHARP * max(*slopes[at:][:_STEPS_AFTER], 1e-6)
    ]
    if corners:  # Rounded values are fitted exactly in the end, which says nothing about groups.
        return int(k_values[max(corners, key=lambda at: (shares[at] > _EXACT, at))]), True
    for at in reversed(inner):
        end = max(at + 1, int(k_values.searchsorted(_HORIZON * k_values[at] + 1, "right")) - 1)
        chord = np.interp(k_values[:end], k_values[[0, end]], wcss[[0, end]])
        before = (log_w[0] - log_w[at]) / (log_k[at] - log_k[0])
        after = (log_w[at] - log_w[end]) / (log_k[end] - log_k[at])
        if np.argmax(chord - wcss[:end]) == at and before > _GENTLE * after:
            return int(k_values[at]), False
    return None, False
