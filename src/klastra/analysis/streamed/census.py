"""Label a piece's rows through the model, and count all that the summary gives for all rows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from klastra.analysis.explanation.conditions import Condition, all_hold
from klastra.analysis.explanation.contrasts import category_codes
from klastra.analysis.model.anomalies import MOST_ANOMALIES, oddest
from klastra.analysis.model.baseline import Baseline, tally
from klastra.analysis.model.frozen import Labelled
from klastra.analysis.model.storage import Stored
from klastra.analysis.summary import Summary
from klastra.analysis.validation import count_pairs
from klastra.tables import Table, Target
from klastra.tables.outcomes import class_names
from klastra.tables.piece_reader import PieceReader
from klastra.tables.table import detached

_MOST_PAIRS = 1_000_000

Sums = dict[tuple[object, ...], np.ndarray]
"""By what is summed: an array with an entry for each cluster's number, and last for the noise."""


@dataclass(frozen=True)
class Totals:
    sums: Sums
    baseline: Baseline
    pairs: pl.DataFrame | None
    """Of clusters and true classes."""
    odd: pl.DataFrame
    """The oddest rows as an excerpt of typed cells, with their `score`."""

    def __add__(self, other: "Totals") -> "Totals":
        """A column that some piece could not read has no sums."""
        sums = {key: one + other.sums[key] for key, one in self.sums.items() if key in other.sums}
        pairs = None
        if self.pairs is not None and other.pairs is not None:
            pairs = pl.concat([self.pairs, other.pairs]).group_by("cluster", "name").sum()
            if pairs.height > _MOST_PAIRS:
                raise ValueError("--truth: that column has too many different values for classes")
        odd = pl.concat([self.odd, other.odd]).sort("score", "index", descending=[True, False])
        return Totals(sums, self.baseline + other.baseline, pairs, odd.head(MOST_ANOMALIES))


@dataclass(frozen=True)
class Census:
    stored: Stored
    reader: PieceReader
    used: list[str]
    described: list[str]
    frames: dict[str, tuple[float, float]]
    """By number, the origin and the unit in which its squares lose no digits."""
    categories: dict[str, list[str]]
    rules: list[tuple[Condition, ...]]
    truth: str | None
    target: Target | None

    @classmethod
    def of(
        cls,
        stored: Stored,
        reader: PieceReader,
        typed: pl.DataFrame,
        summary: Summary,
        target: Target | None,
    ) -> "Census":
        """All come from the sample. The target's own values are not needed."""
        numbers = {one.name: one.to_numpy() for one in typed if one.dtype == pl.Float64}
        columns = summary.explanation.columns
        return cls(
            stored,
            reader,
            typed.columns,
            [one.column for one in columns if one.column not in typed.columns],
            {
                name: (float(np.nanmedian(one)), float(np.nanmax(one) - np.nanmin(one)))
                for name, one in numbers.items()
            },
            {one.column: list(one.overall.shares) for one in columns if one.kind == "category"},
            [rule.conditions for profile in summary.profiles for rule in profile.rules],
            summary.truth.column if summary.truth else None,
            target and target._replace(values=np.empty(0)),
        )

    def __call__(self, piece: Table, given: pl.DataFrame | None = None) -> tuple[Labelled, Totals]:
        """`given` has the truth or the target, if they are no columns of the table."""
        model, old = self.stored.frozen, self.stored.baseline
        typed = self.reader.read(piece, self.used)
        found, columns = model.label(typed), list(typed)
        for name in self.described:
            with suppress(ValueError):  # A column that is left out is no reason to stop.
                columns.extend(self.reader.read(piece, [name]))
        sums = dict(self._sums(typed, columns, found.labels))

        def home(name: str) -> Table:
            return Table(given, piece.original) if given is not None and name in given else piece

        if self.target:
            values = self.target.values_in(home(self.target.column))
            sums["targets",] = self._by_cluster(found.labels, ~np.isnan(values))
            sums["target",] = self._by_cluster(found.labels, np.nan_to_num(values))
        classes = class_names(home(self.truth).cells[self.truth]) if self.truth else None
        rows = oddest(found.anomaly_scores, MOST_ANOMALIES)
        odd = (
            replace(piece, cells=typed).excerpt(rows).with_columns(score=found.anomaly_scores[rows])
        )
        pairs = None if classes is None else detached(count_pairs(classes, found.labels))
        return found, Totals(sums, tally(model, typed, found, old.edges, old.far_score), pairs, odd)

    def _by_cluster(self, labels: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        return np.roll(np.bincount(labels + 1, values, self.stored.frozen.next_number + 1), -1)

    def _sums(
        self, typed: pl.DataFrame, columns: list[pl.Series], labels: np.ndarray
    ) -> Iterator[tuple[tuple[object, ...], np.ndarray]]:
        count = self.stored.frozen.next_number + 1
        yield ("rows",), self._by_cluster(labels)
        is_empty = typed.select(pl.all_horizontal(pl.all().is_null())).to_series()
        yield ("empty",), self._by_cluster(labels[is_empty.arg_true()])
        for conditions in self.rules:
            yield ("rule", conditions), self._by_cluster(labels[all_hold(conditions, typed)])
        for values in columns:
            name = values.name
            yield ("blanks", name), self._by_cluster(labels[values.is_null().arg_true()])
            if name in self.frames:
                origin, unit = self.frames[name]
                offsets = (values - origin).fill_null(0).to_numpy()
                yield ("sum", name), self._by_cluster(labels, offsets)
                yield ("squares", name), self._by_cluster(labels, np.square(offsets / unit))
            elif listed := self.categories.get(name):
                width = len(listed) + 2
                cells = labels % count * width + category_codes(values, listed)
                yield (
                    ("categories", name),
                    np.bincount(cells, None, count * width).reshape(count, -1),
                )
