"""A column of numbers or dates on a scale that does not depend on its unit.

Under "auto", a skewed column that is never negative is taken on a log scale, and the rest of its
outliers are drawn in, so that neither a long tail nor a typing error becomes a cluster.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from klastra.tables.periods import is_within, uncovered_times

_SKEWED = 1.0
_FAR, _FARTHEST = 4.0, 6.0  # standard deviations
_LEAST_VALUES = 5  # distinct ones, below which a column has no shape to correct
_FINITE = 1e200
_SAMPLE = 100_000


@dataclass(frozen=True)
class Scaling:
    """Fixed once, so that any rows can be given the same."""

    column: str
    is_date: bool
    knee: float | None
    """On a log scale: the value below which it is nearly linear."""
    centre: float
    spread: float
    is_bounded: bool
    uncovered: tuple[float, ...] = ()
    """Of dates: the times outside those of the fit, in which a date counts as blank."""

    @classmethod
    def fit(
        cls,
        values: pl.Series,
        scale: str,
        keeps_zero: bool = False,
        is_drawn: np.ndarray | None = None,
    ) -> "Scaling":
        """In a sample, rows that were sought out rather than drawn count only towards ranges."""
        is_date, filled = values.dtype != pl.Float64, as_numbers(values.drop_nulls())
        uncovered = uncovered_times(filled) if is_date else ()
        scaling = cls(values.name, is_date, None, 0.0, 1.0, False, uncovered)
        if keeps_zero:
            return scaling
        drawn = values.filter(is_drawn) if is_drawn is not None and scale != "minmax" else None
        if drawn is not None and drawn.min() != drawn.max():
            values, filled = drawn, as_numbers(drawn.drop_nulls())
        is_shaped = scale == "auto" and values.n_unique() >= _LEAST_VALUES
        if is_shaped:
            filled = _spaced(filled)
            scaling = replace(scaling, knee=None if is_date else _knee(filled))
            filled = scaling.straightened(filled)
        spread = _spread_without_outliers if is_shaped else SPREADS[scale]
        centre = float(np.median(filled))
        # Moments within a millisecond, or the tiniest numbers, differ by nothing that can be held.
        width = (np.ptp(filled) and spread(filled)) or 1.0
        return replace(scaling, centre=centre, spread=width, is_bounded=is_shaped)

    def straightened(self, values: np.ndarray) -> np.ndarray:
        """A new value below 0 is mirrored, so that it has a place too."""
        if self.knee is None:
            return values
        return np.sign(values) * np.log1p(np.abs(values) / self.knee)

    def is_uncovered(self, values: pl.Series) -> np.ndarray:
        return is_within(as_numbers(values), self.uncovered)

    def apply(self, values: pl.Series, is_bounded: bool = True) -> np.ndarray:
        """A blank is NaN."""
        with np.errstate(over="ignore"):  # A new value can be any number of spreads away.
            scaled = (self.straightened(as_numbers(values)) - self.centre) / self.spread
        scaled.clip(-_FINITE, _FINITE, out=scaled)
        if self.uncovered:
            scaled[self.is_uncovered(values)] = np.nan
        return _drawn_in(scaled) if is_bounded and self.is_bounded else scaled


def as_numbers(values: pl.Series) -> np.ndarray:
    """Dates become days."""
    is_date = values.dtype == pl.Datetime
    return (values.dt.epoch("ms") / 86_400_000 if is_date else values.cast(pl.Float64)).to_numpy()


def _spaced(values: np.ndarray) -> np.ndarray:
    """Sorted, so that the order of the rows changes no digit; and fewer, if they are many."""
    places = np.linspace(0, len(values) - 1, min(len(values), _SAMPLE)).round().astype(np.intp)
    return np.sort(values)[places]


def _knee(values: np.ndarray) -> float | None:
    """Half the median: a smaller one would tear the zeros off the rest."""
    if values[0] < 0:
        return None
    inner = (values - np.median(values)) / _spread_without_outliers(values)
    inner = inner[np.abs(inner) < 5 * _FAR]
    inner = _drawn_in(inner)
    inner = inner - inner.mean()
    is_skewed = np.mean(inner**2 * inner) > _SKEWED * np.mean(inner**2) ** 1.5
    return float(np.median(values[values > 0])) / 2 if is_skewed else None


def _drawn_in(scaled: np.ndarray) -> np.ndarray:
    """Far values keep their order, but stay below a bound."""
    if not (is_far := np.abs(scaled) > _FAR).any():
        return scaled
    far, scaled, room = scaled[is_far], scaled.copy(), _FARTHEST - _FAR
    scaled[is_far] = np.sign(far) * (_FARTHEST - room / (1 + (np.abs(far) - _FAR) / room))
    return scaled


def _spread_without_outliers(values: np.ndarray) -> float:
    """The standard deviation once outliers are clipped, which is repeated until it settles."""
    spread, middle = standard_deviation(values), np.median(values)
    floor = np.ptp(np.quantile(values, [0.05, 0.95])) or spread  # Else rare values would vanish.
    for _ in range(100):
        reach = max(_FAR * spread, floor)
        before, spread = spread, standard_deviation((values - middle).clip(-reach, reach))
        if spread > 0.99 * before:
            break
    return spread


def standard_deviation(values: np.ndarray) -> float:
    # Squares of very small values would underflow.
    extent = np.ptp(values)
    return float(extent * np.std(values / extent))


def _interquartile_range(values: np.ndarray) -> float:
    """Or the standard deviation, where the middle half of the values are equal."""
    return float(np.ptp(np.percentile(values, [25, 75]))) or standard_deviation(values)


# scikit-learn's scalers leave a column of tiny or zero spread unscaled, so its unit would matter.
SPREADS: dict[str, Callable[[np.ndarray], float]] = {
    "auto": standard_deviation,
    "standard": standard_deviation,
    "robust": _interquartile_range,
    "minmax": lambda values: float(np.ptp(values)),
    "none": lambda values: 1.0,
}
