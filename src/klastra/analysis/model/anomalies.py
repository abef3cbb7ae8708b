"""The oddest rows, each with the columns that make it so.

A column is a cause if the row would be much less odd without it. That also finds a value which is
ordinary by itself, but does not go with the row's others.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, Literal

import numpy as np
import polars as pl

from klastra.analysis.model.frozen import Frozen, Labelled
from klastra.analysis.model.measures import Measures, plain_value
from klastra.analysis.model.norms import as_deviations
from klastra.metrics.partition import NOISE
from klastra.tables.categories import BLANK

Kind = Literal["high", "low", "combination", "rare"]

MOST_ANOMALIES = 20

_MOST_SHARE = 0.1
_MOST_CAUSES = 3
_ORDINARY = 2.0  # standard deviations
_RARE = 0.1  # of a cluster's rows
_TRIED_COLUMNS = 100


@dataclass(frozen=True)
class Cause:
    """Values are in the table's own units, with dates as ISO text."""

    column: str
    value: float | str
    usual: float | str | None
    """The cluster's median, or its commonest category."""
    kind: Kind
    """"combination" is a number that is odd only beside the row's others; "rare" is a category."""


@dataclass(frozen=True)
class Anomaly:
    row: int
    """Its index among the data rows, from 0."""
    line: int | None
    """Its line in the file or row in the sheet, from 1."""
    cluster: int
    score: float
    compared_with: int | None
    """Its own cluster; the nearest for noise and tiny clusters; or None, for all rows."""
    causes: tuple[Cause, ...]
    file: str | None = None
    """Which of several it is in."""


def oddest(scores: np.ndarray, count: int) -> np.ndarray:
    """The rows of the highest scores, falling. Of equal ones the first comes first."""
    least = np.partition(scores, -count)[-count] if count < len(scores) else 0
    rows = np.flatnonzero(scores >= least)
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]


def find_anomalies(
    model: Frozen, typed: pl.DataFrame, matrix: np.ndarray, found: Labelled, lines: pl.Series | None
) -> tuple[Anomaly, ...]:
    """The oddest comes first."""
    count = min(MOST_ANOMALIES, int(np.ceil(_MOST_SHARE * typed.height)))
    rows = oddest(found.anomaly_scores, count)
    rows = rows[found.anomaly_scores[rows] > 0]
    patches = model.norms.patches_of(matrix[rows], found.labels[rows])
    measures, names = model.measures(typed[rows]), list(model.encoding.roles)

    def peers(owner: int, name: str) -> pl.Series:
        return typed[name] if owner == NOISE else typed[name].filter(found.labels == owner)

    @cache
    def is_rare(owner: int, name: str, category: str) -> bool:
        values = peers(owner, name)
        return (values == category).sum() <= max(_RARE * values.count(), 1)

    @cache
    def usual(owner: int, name: str) -> Any:
        values = peers(owner, name)
        return values.drop_nulls().mode().min() if values.dtype == pl.String else values.median()

    def describe(at: int, row: int, patch: int) -> Anomaly:
        owner = int(model.norms.owners[patch])
        causes = tuple(
            Cause(name, plain_value(typed[row, name]), plain_value(usual(owner, name)), kind)
            for column, kind in _causes(model, measures.take(np.array([at])), patch)
            for name in [names[column]]
            if kind != "rare" or is_rare(owner, name, typed[row, name])
        )
        line = None if lines is None else int(lines[row])
        label, score = int(found.labels[row]), float(found.anomaly_scores[row])
        return Anomaly(row, line, label, score, None if owner == NOISE else owner, causes)

    return tuple(map(describe, range(len(rows)), rows.tolist(), patches.tolist()))


def anomaly_frame(anomalies: Sequence[Anomaly]) -> pl.DataFrame:
    """A column has one type, so in `causes` the numbers are text too."""
    cause = pl.Struct({field.name: pl.String for field in fields(Cause)})
    schema: Any = {field.name: pl.Int64 for field in fields(Anomaly)}
    schema |= {"score": pl.Float64, "causes": pl.List(cause), "file": pl.String}
    records = [vars(one) | {"causes": [*map(_as_text, one.causes)]} for one in anomalies]
    return pl.DataFrame(records, schema).drop([] if any(one.file for one in anomalies) else "file")


def _as_text(cause: Cause) -> dict[str, str | None]:
    return {
        name: f"{value:.15g}" if isinstance(value, float) else value
        for name, value in vars(cause).items()
    }


def _causes(model: Frozen, row: Measures, patch: int) -> list[tuple[int, Kind]]:
    """Blank the column that helps most, again and again, until the row is ordinary."""
    offsets = model.norms.offsets(row.numbers[0], patch)
    causes: list[tuple[int, Kind]] = []
    while len(causes) < _MOST_CAUSES and (known := np.flatnonzero(row.is_known())).size:
        extents = np.append(np.abs(offsets), np.full(row.codes.shape[1], np.inf))
        tried = known[np.argsort(-extents[known], kind="stable")[:_TRIED_COLUMNS]]
        trials = _each_blanked(row, tried)
        squares = model.norms.squares(trials, np.full(len(tried), patch), model.vocabulary)
        best = squares.argmin(axis=0, keepdims=True)
        column, row = int(tried[best[0]]), trials.take(best)
        causes.append((column, _kind(offsets[column]) if column < len(offsets) else "rare"))
        if as_deviations(squares[best], np.array([len(known) - 1]))[0] < _ORDINARY:
            break
    return causes


def _each_blanked(row: Measures, columns: np.ndarray) -> Measures:
    count = row.numbers.shape[1]
    is_blanked = columns[:, None] == np.arange(count + row.codes.shape[1])
    return Measures(
        np.where(is_blanked[:, :count], np.nan, row.numbers),
        np.where(is_blanked[:, count:], BLANK, row.codes),
    )


def _kind(offset: float) -> Kind:
    return "combination" if abs(offset) < _ORDINARY else "high" if offset > 0 else "low"
