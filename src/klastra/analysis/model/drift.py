"""How new rows differ from those of the fit.

Every comparison is one of two shares of rows. A change counts if it is large enough to matter, and
too large for chance by Fisher's exact test, with Bonferroni's allowance for the number of tests.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from klastra.analysis.model.baseline import Baseline, tally
from klastra.analysis.model.chance import outer_tail
from klastra.analysis.model.frozen import Frozen, Labelled
from klastra.analysis.model.measures import plain_value
from klastra.analysis.model.pieces import Gaussians
from klastra.analysis.plain import PlainData
from klastra.metrics.partition import NOISE
from klastra.tables.categories import category_codes, category_key

Condition = Literal["below", "at most", "is", "blank"]

_CHANCE = 0.01  # that rows of the same population show any drift, at most
_LARGE_CHANGE, _SMALL_CHANGE, _LARGE_FACTOR = 0.05, 0.01, 1.5
_MOST_EXAMPLES, _MOST_SPELLINGS = 5, 10_000
_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class SegmentShare:
    cluster: int
    rows: int
    before: float
    now: float
    has_drifted: bool


@dataclass(frozen=True)
class Shift:
    """A column's share that changed most: of its values that meet a condition, or of blanks."""

    column: str
    condition: Condition
    value: float | str | None
    before: float
    now: float


@dataclass(frozen=True)
class FarRows:
    """Those with an anomaly score above `score`. `before` is among held-out rows of the fit."""

    score: float
    rows: int
    before: float
    now: float
    has_drifted: bool


@dataclass(frozen=True)
class Unseen:
    """Categories that the fit did not have. A few are expected where it had rare ones."""

    column: str
    rows: int
    examples: tuple[str, ...]
    has_drifted: bool


@dataclass(frozen=True)
class NewDates:
    """Dates before or after those of the fit, which counted as blank."""

    column: str
    rows: int


@dataclass(frozen=True)
class Drift(PlainData):
    rows: int
    fitted_rows: int
    has_drifted: bool
    segments: tuple[SegmentShare, ...]
    shifts: tuple[Shift, ...]
    far: FarRows
    unseen: tuple[Unseen, ...]
    new_dates: tuple[NewDates, ...]


class _Shares(NamedTuple):
    """Counts before and now, and what each is out of."""

    old: Any
    old_rows: Any
    new: Any
    new_rows: Any

    @property
    def before(self) -> Any:
        return self.old / max(self.old_rows, 1)

    @property
    def now(self) -> Any:
        return self.new / max(self.new_rows, 1)

    def have_changed(self, chance: float) -> np.ndarray:
        low, high = np.sort([self.before, self.now], axis=0)
        # A share near 1 is judged by its remainder.
        has_multiplied = (high >= _LARGE_FACTOR * low) | (1 - low >= _LARGE_FACTOR * (1 - high))
        matters = high - low >= np.where(has_multiplied, _SMALL_CHANGE, _LARGE_CHANGE)
        return self.are_unlikely(chance, matters)

    def are_unlikely(self, chance: float, asked: np.ndarray) -> np.ndarray:
        pairs, found = zip(self.old[asked], self.new[asked], strict=True), asked.copy()
        tails = [outer_tail(old, self.old_rows, new, self.new_rows) for old, new in pairs]
        found[asked] = 2 * np.array(tails) < chance
        return found


@dataclass(frozen=True)
class Observed:
    """The counts of new rows. Those of a table's pieces add up."""

    counts: Baseline
    new_dates: Counter[str]
    spellings: dict[str, pl.DataFrame]
    """By category column, the commonest cells: their `value` and `count`, falling."""

    def __add__(self, other: "Observed") -> "Observed":
        spellings = {
            name: _commonest(pl.concat([own, other.spellings[name]]).group_by("value").sum())
            for name, own in self.spellings.items()
        }
        return Observed(self.counts + other.counts, self.new_dates + other.new_dates, spellings)


def observe(model: Frozen, old: Baseline, typed: pl.DataFrame, found: Labelled) -> Observed:
    dates = [one for one in model.encoding.scalings if one.is_date]
    return Observed(
        tally(model, typed, found, old.edges, old.far_score),
        Counter({one.column: int(one.is_uncovered(typed[one.column]).sum()) for one in dates}),
        {
            name: _commonest(typed[name].drop_nulls().rename("value").value_counts())
            for name in model.vocabulary
        },
    )


def _commonest(counts: pl.DataFrame) -> pl.DataFrame:
    falling = counts.cast({"count": pl.Int64}).sort("count", "value", descending=[True, False])
    return falling.head(_MOST_SPELLINGS)


def measure_drift(model: Frozen, old: Baseline, observed: Observed) -> Drift:
    new, spellings = (
        observed.counts,
        {name: one["value"] for name, one in observed.spellings.items()},
    )
    chance = _CHANCE / 4  # for each kind of drift
    segments = _segments(model, old, new, chance)
    shifts = tuple(_shifts(model, old, new, spellings, chance))
    unseen = tuple(_unseen(model, old, new, spellings, chance))
    shares = _Shares(np.array([old.far_rows]), old.rows, np.array([new.far_rows]), new.rows)
    before, now = shares.before.item(), shares.now.item()
    has_grown = now > before and shares.have_changed(chance).item()
    far = FarRows(old.far_score, new.far_rows, before, now, has_grown)
    flags = [one.has_drifted for one in segments] + [one.has_drifted for one in unseen]
    has_drifted = any([*flags, shifts, has_grown])
    dated = [name for name in model.encoding.roles if observed.new_dates[name]]
    new_dates = tuple(NewDates(name, observed.new_dates[name]) for name in dated)
    return Drift(new.rows, old.rows, has_drifted, segments, shifts, far, unseen, new_dates)


def _segments(
    model: Frozen, old: Baseline, new: Baseline, chance: float
) -> tuple[SegmentShare, ...]:
    clusters, pieces = np.append(model.clusters, NOISE), model.predictor.pieces
    shares = _Shares(old.sizes, old.rows, new.sizes, new.rows)
    # A mixture with many parameters has shaped itself to its rows, which then say less.
    parameters = np.count_nonzero(pieces.factors) if isinstance(pieces, Gaussians) else 0
    weight = old.rows / (old.rows + parameters)
    expected = np.clip(shares.now * old.rows, *np.sort([old.sizes, old.held_out_sizes], axis=0))
    nearest = shares._replace(old=np.round(weight * expected), old_rows=round(weight * old.rows))
    changed = nearest.have_changed(chance / len(clusters))
    columns = (one.tolist() for one in (clusters, shares.new, shares.before, shares.now, changed))
    return tuple(one for one in map(SegmentShare, *columns) if one.before or one.now)


def _category_shares(model: Frozen, old: Baseline, new: Baseline) -> Iterator[tuple[str, _Shares]]:
    start = 0
    for place, (name, keys) in enumerate(model.vocabulary.items(), len(old.edges)):
        own = slice(start, start := start + len(keys) + 1)
        counts = old.categories[own], old.known[place], new.categories[own], new.known[place]
        yield name, _Shares(*counts)


def _shifts(
    model: Frozen, old: Baseline, new: Baseline, spellings: dict[str, pl.Series], chance: float
) -> Iterator[Shift]:
    chance /= len(old.known) + 2 * old.edges.size + len(old.categories)
    for place, scaling in enumerate(model.encoding.scalings):
        earlier, later = (np.append(one.at_most[place], one.below[place]) for one in (old, new))
        shares = _Shares(earlier, old.known[place], later, new.known[place])
        if (at := _largest_change(shares, chance)) is not None:
            is_strict, level = divmod(at, old.edges.shape[1])
            edge = float(old.edges[place, level])
            value = plain_value(_EPOCH + timedelta(edge) if scaling.is_date else edge)
            condition: Condition = "below" if is_strict else "at most"
            yield Shift(scaling.column, condition, value, *_ends(shares, at))
    for name, shares in _category_shares(model, old, new):
        seen = shares._replace(old=shares.old[:-1], new=shares.new[:-1])
        if (at := _largest_change(seen, chance)) is not None:
            value = _spelling(spellings[name], model.vocabulary[name][at])
            yield Shift(name, "is", value, *_ends(seen, at))
    blanks = _Shares(old.rows - old.known, old.rows, new.rows - new.known, new.rows)
    for at in np.flatnonzero(blanks.have_changed(chance)).tolist():
        yield Shift(list(model.encoding.roles)[at], "blank", None, *_ends(blanks, at))


def _largest_change(shares: _Shares, chance: float) -> int | None:
    changes = np.abs(shares.now - shares.before) * shares.have_changed(chance)
    return int(changes.argmax()) if changes.any() else None


def _ends(shares: _Shares, at: int) -> tuple[float, float]:
    return float(shares.before[at]), float(shares.now[at])


def _spelling(spellings: pl.Series, key: str) -> str:
    return next(iter(spellings.filter(category_key(spellings) == key)), key)


def _unseen(
    model: Frozen, old: Baseline, new: Baseline, spellings: dict[str, pl.Series], chance: float
) -> Iterator[Unseen]:
    for name, shares in _category_shares(model, old, new):
        if not (rows := int(shares.new[-1])):
            continue
        # A new row is as likely to be of a new category as an old one was to be alone (Good 1953).
        expected = shares.old[-1:] + np.count_nonzero(shares.old[:-1] == 1)
        shares = shares._replace(old=expected, new=shares.new[-1:])
        is_more = shares.are_unlikely(chance / len(model.vocabulary), shares.now > shares.before)
        keys = model.vocabulary[name]
        commonest = spellings[name].filter(category_codes(spellings[name], keys) == len(keys))
        yield Unseen(name, rows, tuple(commonest[:_MOST_EXAMPLES]), is_more.item())
