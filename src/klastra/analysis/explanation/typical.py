"""The rows nearest to the middle of each segment, in the space that was clustered."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from klastra.analysis.explanation.segments import Segments
from klastra.analysis.explanation.values import Value, plain

_SHOWN = 3


@dataclass(frozen=True)
class TypicalRow:
    row: int
    """Counted from 0, as in the labels."""
    line: int | None
    """In the file or the sheet, counted from 1."""
    values: dict[str, Value]
    file: str | None = None
    """Which of several it is in."""


def nearest_to_medians(
    matrix: np.ndarray, blanks: np.ndarray, segments: Segments, sample: np.ndarray
) -> list[np.ndarray]:
    """Rows of the table, from the `sample`. Filled blanks look typical, so they come last."""
    ends = np.bincount(segments.places[sample]).cumsum()[:-1]
    nearest = []
    for rows in np.split(segments.rows[sample], ends):
        distances = np.square(matrix[rows] - np.median(matrix[rows], axis=0)).sum(axis=1)
        nearest.append(rows[np.lexsort((rows, distances, blanks[rows]))[:_SHOWN]])
    return nearest


def typical_rows(
    nearest: list[np.ndarray], table: pl.DataFrame, lines: pl.Series | None
) -> list[list[TypicalRow]]:
    rows = np.concatenate(nearest)
    shown = (
        TypicalRow(row, line, {name: plain(value) for name, value in values.items()})
        for row, line, values in zip(
            rows.tolist(),
            [None] * len(rows) if lines is None else lines.gather(rows).to_list(),
            table[rows].iter_rows(named=True),
            strict=True,
        )
    )
    return [[next(shown) for _ in own] for own in nearest]
