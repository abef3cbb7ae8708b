"""Describe each cluster in the table's own units.

Noise has no profile and sways none. Figures come from all clustered rows. Only the search for rules
and typical rows takes a sample, in which small clusters are whole.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from klastra.analysis.explanation.columns import ColumnProfile, profile_columns
from klastra.analysis.explanation.contrasts import CategoryContrast, Contrast, contrast
from klastra.analysis.explanation.distinctions import Distinction, find_distinctions
from klastra.analysis.explanation.echoes import Echo, find_echoes
from klastra.analysis.explanation.naming import name_segments
from klastra.analysis.explanation.rules import MOST_RULED, Rule, Rules, find_rules
from klastra.analysis.explanation.segments import Segments
from klastra.analysis.explanation.traits import Trait, find_traits, means_and_deviations
from klastra.analysis.explanation.typical import TypicalRow, nearest_to_medians, typical_rows
from klastra.compute.progress import report

_SAMPLE_ROWS, _LEAST_SAMPLED = 10_000, 100
_LEADING_COLUMNS = 30  # in rules and in typical rows
_MOST_STATISTICS, _LEAST_COLUMNS = 20_000, 10


@dataclass(frozen=True)
class Profile:
    """One cluster. Blanks count towards no mean or median, which is None if all are blank."""

    cluster: int
    size: int
    share: float
    """Of all rows, noise included."""
    traits: list[Trait]
    means: dict[str, float | None]
    medians: dict[str, float | None]
    name: str
    distinctions: list[Distinction]
    typical_rows: list[TypicalRow]
    rules: list[Rule]
    rule_recall: float | None
    """The cross-validated share of its rows that the rules place in it."""


@dataclass(frozen=True)
class Explanation:
    """What concerns all clusters."""

    columns: tuple[ColumnProfile, ...] = ()
    """Those that made the clusters and then the others, each by falling importance."""
    rule_accuracy: float | None = None
    """The cross-validated share of the clustered rows that the rules place rightly."""
    baseline_accuracy: float | None = None
    """That of always guessing the largest cluster."""
    sampled_rows: int = 0
    """Among which the rules and the typical rows were sought."""
    echoes: tuple[Echo, ...] = ()


def explain(
    typed: pl.DataFrame,
    described: pl.DataFrame,
    used: Collection[str],
    matrix: np.ndarray,
    labels: np.ndarray,
    *,
    lines: pl.Series | None = None,
    seed: int = 0,
) -> tuple[tuple[Profile, ...], Explanation]:
    """`matrix` encodes the `used` columns of `typed`. No name or rule uses the `described`."""
    if not (segments := Segments.of(labels)):
        return (), Explanation()
    report("describing the clusters", 0, 1)
    table = pl.DataFrame([*typed, *described])
    clustered = segments.without_noise(table)
    contrasts = [contrast(values, segments, values.name in used) for values in clustered]
    contrasts.sort(key=lambda one: (not one.is_used, -one.importance))
    listed = _leading(contrasts, max(_MOST_STATISTICS // len(segments), _LEAST_COLUMNS))
    columns = profile_columns(clustered, listed, segments)

    left_out = set(described.columns)
    naming = [column for column in columns if column.column not in left_out]
    offering = [one for one in listed if one.column not in left_out]
    distinctions = find_distinctions(offering, naming, segments)
    names = name_segments(distinctions, naming, segments.clusters)

    least = max(_LEAST_SAMPLED * MOST_RULED // max(len(segments), MOST_RULED), 20)
    sample = segments.sample(_SAMPLE_ROWS, least, seed)
    leading = _leading(listed, _LEADING_COLUMNS)
    rules = _rules(clustered, [one for one in leading if one.is_used], segments, sample)
    nearest = nearest_to_medians(matrix, _blanks(typed, used), segments, sample)
    shown = {one.column for one in leading}
    typical = typical_rows(nearest, pl.DataFrame([c for c in table if c.name in shown]), lines)

    numbers = pl.DataFrame([clustered[one.name] for one in typed if one.dtype == pl.Float64])
    means, medians = _means(numbers, segments), _each(numbers, segments, pl.all().median())
    overall = means_and_deviations(numbers)
    profiles = tuple(
        Profile(
            cluster,
            size,
            size / len(labels),
            find_traits(means[place], overall),
            means[place],
            medians[place],
            names[place],
            distinctions[place],
            typical[place],
            rules.by_segment[place],
            rules.recalls[place],
        )
        for place, (cluster, size) in enumerate(
            zip(segments.clusters, segments.sizes.tolist(), strict=True)
        )
    )
    baseline = float(segments.sizes.max() / len(segments.rows))
    echoes = tuple(find_echoes(contrasts, segments))
    return profiles, Explanation(columns, rules.accuracy, baseline, len(sample), echoes)


def _leading(contrasts: Sequence[Contrast], most: int) -> list[Contrast]:
    """As many of the columns that were used, and of the others."""
    used = [one for one in contrasts if one.is_used]
    return used[:most] + [one for one in contrasts if not one.is_used][:most]


def _rules(
    clustered: pl.DataFrame, contrasts: Sequence[Contrast], segments: Segments, sample: np.ndarray
) -> Rules:
    categories = {
        one.column: one.categories
        for one in contrasts
        if isinstance(one, CategoryContrast) and one.counts.sum() == one.filled.sum()
    }
    columns = pl.DataFrame([clustered[one.column] for one in contrasts])
    return find_rules(columns, categories, segments, sample)


def _blanks(typed: pl.DataFrame, used: Collection[str]) -> np.ndarray:
    blanks = np.zeros(typed.height, np.int32)
    for values in typed:
        if values.has_nulls() and values.name in used:
            blanks += values.is_null().to_numpy()
    return blanks


def _means(numbers: pl.DataFrame, segments: Segments) -> list[dict[str, float | None]]:
    """Not by Polars, whose threads add in an order that changes from run to run."""
    means: list[dict[str, float | None]] = [{} for _ in segments.clusters]
    for column in numbers:
        sums = segments.total(column.fill_null(0).to_numpy()).tolist()
        counts = segments.total(column.is_not_null().to_numpy()).tolist()
        for own, total, count in zip(means, sums, counts, strict=True):
            own[column.name] = total / count if count else None
    return means


def _each(
    numbers: pl.DataFrame, segments: Segments, statistic: pl.Expr
) -> list[dict[str, float | None]]:
    if not numbers.width:
        return [{} for _ in segments.clusters]
    return segments.aggregate(numbers, statistic).to_dicts()
