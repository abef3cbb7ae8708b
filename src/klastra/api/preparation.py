"""From a source to what is clustered, and what is set aside to judge the clusters by."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import polars as pl

from klastra import tables
from klastra.analysis.encoded import Encoded
from klastra.analysis.profiles import Explanation, Profile, explain
from klastra.analysis.treatment import first_choice, with_treatments
from klastra.analysis.validation import Agreement, Prediction, agreement_with, prediction_of
from klastra.report.command import listed
from klastra.tables.blank_rows import blank_row_notes, count_blank_rows
from klastra.tables.names import resolve_names

if TYPE_CHECKING:
    from klastra.tables.streams.stream import Stream

_REASONS = {
    "labels": "the labels to judge",
    "truth": "the true classes, kept for comparison",
    "target": "the target, kept for prediction",
}


class Reading(tables.FileReading, total=False):
    """The keywords of `analyze` that say how a table is read."""

    columns: Iterable[str] | None
    exclude: Iterable[str] | None
    roles: Mapping[str, str] | None


@dataclass(frozen=True)
class Prepared:
    """A table without its text cells, which are the largest thing in memory."""

    chosen: tables.ChosenColumns
    scale: str
    uses_all_columns: bool
    notes: tuple[str, ...]
    original: tables.Original
    files: tables.Files | None
    labels: tables.Classes | None
    truth: tables.Classes | None
    target: tables.Target | None
    places: Encoded
    """Where the rows are in their files, as yet without a matrix."""
    is_drawn: np.ndarray | None = None
    """Of a sample: which rows were drawn at random."""

    @property
    def typed(self) -> pl.DataFrame:
        """The columns in use: Float64 numbers, String categories and Datetime dates."""
        return self.chosen.typed

    def encoded(self, matrix: np.ndarray, **more: Any) -> Encoded:
        return replace(self.places, matrix=matrix, cells=self.typed, **more)

    def encode(self, keeps_zero: bool = False) -> tuple[np.ndarray, dict[str, tables.Column]]:
        """The matrix, and what became of each column.

        It holds the numbers; with the categories if they were asked for, or are all there is.
        """
        typed = first_choice(self.typed, self.uses_all_columns)
        encoding = tables.Encoding.fit(typed, self.scale, keeps_zero)
        matrix = encoding.encode(typed, random=np.random.default_rng(0))
        return matrix, with_treatments(self.chosen.roles, encoding)

    def explain(
        self, used: Collection[str], matrix: np.ndarray, labels: np.ndarray, seed: int
    ) -> tuple[tuple[Profile, ...], Explanation]:
        """`matrix` encodes the `used` columns."""
        given = self.labels.column if self.labels else None
        described = pl.DataFrame([one for one in self.chosen.described if one.name != given])
        profiles, explanation = explain(
            self.typed, described, used, matrix, labels, lines=self.places.lines, seed=seed
        )
        located = (
            replace(one, typical_rows=[*map(self.places.located, one.typical_rows)])
            for one in profiles
        )
        return tuple(located), explanation

    def agreement(self, labels: np.ndarray) -> Agreement | None:
        return agreement_with(self.truth, labels) if self.truth else None

    def prediction(self, matrix: np.ndarray, labels: np.ndarray, seed: int) -> Prediction | None:
        if (target := self.target) and self.is_drawn is not None:
            target = target._replace(values=np.where(self.is_drawn, target.values, np.nan))
        return prediction_of(target, matrix, labels, seed) if target else None


@dataclass(frozen=True)
class Preparing:
    """What is asked of a table."""

    files: tables.Files | None
    scale: str
    outcomes: dict[str, Any]
    """`labels`, `truth` and `target` are each a column's name, a value for each row, or None."""
    reading: Reading
    as_given: bool = False
    """Whether every column is a number to be used as it stands."""

    def open(
        self, source: Any, client: Any = None, **whole: Any
    ) -> "tuple[tables.Table, Stream | None]":
        """As `tables.open_table`. A wrong name is refused before a large table is read."""
        own = Reading.__optional_keys__ - tables.FileReading.__optional_keys__
        reading: Any = {name: value for name, value in self.reading.items() if name not in own}
        if names := tables.names_ahead(self.files, reading):
            for use, name in self.outcomes.items():
                if isinstance(name, str):
                    resolve_names(name, names, f"--{use}")
            columns, exclude = self.reading.get("columns"), self.reading.get("exclude")
            tables.check_choices(names, columns, exclude, self.reading.get("roles") or {})
        return tables.open_table(self.files or source, reading, client, **whole)

    def prepare(self, table: tables.Table) -> Prepared:
        reading, scale = self.reading, self.scale
        columns, roles, decimal = (
            reading.get("columns"),
            reading.get("roles"),
            reading.get("decimal"),
        )
        if self.as_given:
            columns = table.cells.columns if columns is None else columns
            scale = "none" if scale == "auto" else scale
        given = {use: one for use, one in self.outcomes.items() if one is not None}
        aside = {use: tables.locate(table, one, use) for use, one in given.items()}
        own = {use: name for use, (home, name) in aside.items() if home is table}
        classes = {own["truth"]: "category"} if "truth" in own else {}  # even if they are numbers
        chosen = tables.choose_columns(
            table,
            include=columns,
            exclude=reading.get("exclude"),
            roles=classes | dict(roles or {}),
            decimal=decimal,
            date_order=reading.get("date_order"),
            aside={name: _REASONS[use] for use, name in own.items()},
            keep_numbers=self.as_given or scale == "none",
            keep_placeholders=self.as_given,
        )
        numbers = [column.name for column in chosen.typed if column.dtype == pl.Float64]
        named = resolve_names(roles or (), table.cells.columns, "--role")
        blank_rows = 0 if table.total_rows else count_blank_rows(chosen.typed)
        places = {
            name: getattr(table, name) for name in ("lines", "files", "indices", "total_rows")
        }
        return Prepared(
            chosen,
            scale,
            columns is not None or any(chosen.roles[name].role == "category" for name in named),
            (*table.notes, *blank_row_notes(blank_rows)),
            table.original,
            self.files,
            tables.read_classes(*aside["labels"], "--labels") if "labels" in aside else None,
            tables.read_classes(*aside["truth"], "--truth") if "truth" in aside else None,
            tables.read_target(*aside["target"], decimal, numbers) if "target" in aside else None,
            Encoded(None, **places),
        )


def prepare_whole(
    source: Any, command: str, scale: str, reading: Reading, as_given: bool = False, **outcomes: Any
) -> Prepared:
    """For a command that needs all rows in memory."""
    reading = cast(Reading, {name: listed(value) for name, value in reading.items()})
    preparing = Preparing(tables.find_files(source), scale, outcomes, reading, as_given)
    return preparing.prepare(preparing.open(source, whole_for=command)[0])
