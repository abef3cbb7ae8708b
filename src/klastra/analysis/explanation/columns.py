"""One column in each segment and in all of them, in its own units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl

from klastra.analysis.explanation.contrasts import CategoryContrast, Contrast, MeasureContrast
from klastra.analysis.explanation.segments import Segments
from klastra.analysis.explanation.values import Value, plain
from klastra.tables.values import role_of

Kind = Literal["number", "date", "category"]

_COMMON_CATEGORIES, _OWN_CATEGORIES = 8, 3


@dataclass(frozen=True)
class Statistics:
    """A column in one cluster, or in all clustered rows if `cluster` is None. Blanks are apart."""

    cluster: int | None
    blank_share: float
    lower_quartile: Value = None
    median: Value = None
    upper_quartile: Value = None
    difference: float | None = None
    """Of a number's or a date's mean from that of all clustered rows, in standard deviations."""
    shares: dict[str, float] = field(default_factory=dict)
    """Of the commonest categories of the table, and then of the cluster."""


@dataclass(frozen=True)
class ColumnProfile:
    column: str
    kind: Kind
    is_used: bool
    """Whether it took part in making the clusters."""
    importance: float
    """The share of its variation that lies between the clusters, from 0 to 1."""
    overall: Statistics
    clusters: tuple[Statistics, ...]
    """In the order of the profiles."""


def profile_columns(
    clustered: pl.DataFrame, contrasts: Sequence[Contrast], segments: Segments
) -> tuple[ColumnProfile, ...]:
    names = [one.column for one in contrasts if isinstance(one, MeasureContrast)]
    measures = pl.DataFrame([clustered[name] for name in names])
    quartiles = [_quantile(measures, share, segments) for share in (0.25, 0.5, 0.75) if names]
    profiles = []
    for one in contrasts:
        if isinstance(one, CategoryContrast):
            overall, *clusters = _of_categories(one, segments)
        elif isinstance(one, MeasureContrast):
            overall, *clusters = _of_measures(one, segments, quartiles)
        kind = role_of(clustered[one.column])
        profiles.append(
            ColumnProfile(one.column, kind, one.is_used, one.importance, overall, tuple(clusters))
        )
    return tuple(profiles)


def _quantile(measures: pl.DataFrame, share: float, segments: Segments) -> pl.DataFrame:
    """Of all rows, and then of each segment."""
    quantile = pl.all().to_physical().quantile(share, "linear")
    found = pl.concat([measures.select(quantile), segments.aggregate(measures, quantile)])
    return found.with_columns(
        _as_dates(found[values.name], values) for values in measures if values.dtype == pl.Datetime
    )


def _as_dates(ticks: pl.Series, like: pl.Series) -> pl.Series:
    """Halfway between two days is no time of day."""
    has_times = (like != like.dt.truncate("1d")).any()
    dates = ticks.cast(pl.Int64).cast(like.dtype)
    return dates if has_times else dates.dt.truncate("1d")


def _blank_shares(one: Contrast, segments: Segments) -> Iterator[tuple[int | None, float]]:
    yield None, float(1 - one.filled.sum() / segments.sizes.sum())
    yield from zip(segments.clusters, (1 - one.filled / segments.sizes).tolist(), strict=True)


def _of_measures(
    one: MeasureContrast, segments: Segments, quartiles: list[pl.DataFrame]
) -> Iterator[Statistics]:
    for (cluster, blank_share), difference, lower, median, upper in zip(
        _blank_shares(one, segments),
        [0.0, *one.differences.tolist()],
        *(map(plain, frame[one.column].to_list()) for frame in quartiles),
        strict=True,
    ):
        difference = None if median is None else difference
        yield Statistics(cluster, blank_share, lower, median, upper, difference)


def _of_categories(one: CategoryContrast, segments: Segments) -> Iterator[Statistics]:
    common = range(min(len(one.categories), _COMMON_CATEGORIES))
    own = np.argsort(-one.counts, axis=1, kind="stable")[:, :_OWN_CATEGORIES].tolist()
    shown = [
        sorted({*common, *(code for code in codes if counts[code])})
        for codes, counts in zip(own, one.counts, strict=True)
    ]
    for (cluster, blank_share), codes, counts, filled in zip(
        _blank_shares(one, segments),
        [sorted(set().union(*shown)), *shown],
        [one.counts.sum(axis=0), *one.counts],
        [one.filled.sum(), *one.filled],
        strict=True,
    ):
        shares = {one.categories[code]: float(counts[code] / filled) for code in codes if filled}
        yield Statistics(cluster, blank_share, shares=shares)
