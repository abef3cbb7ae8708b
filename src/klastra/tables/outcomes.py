"""Read a column that judges the clusters instead of making them: classes, labels or a target."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from klastra.tables import numbers
from klastra.tables.frames import read_column
from klastra.tables.kinds import why_not_numbers
from klastra.tables.names import resolve_names
from klastra.tables.table import Table, excerpt
from klastra.tables.values import NEW_ROWS_REMEDY, decimal_mark, read_numbers, sample_cells

_AFFIRMATIVE = ("yes", "y", "true", "t")


class Classes(NamedTuple):
    column: str
    cells: pl.Series
    """Text, with null for a blank."""


class Target(NamedTuple):
    column: str
    values: np.ndarray
    """Numbers, with NaN for a blank."""
    positive: str | None
    """Of two values of text, the one that counts as 1."""
    decimal: str | None = None

    def values_in(self, table: Table) -> np.ndarray:
        """Those of other rows of the same table."""
        if self.positive is None:
            return read_numbers(table, self.column, self.decimal, NEW_ROWS_REMEDY).to_numpy()
        folded = class_names(table.cells[self.column]).str.to_lowercase()
        return (folded == self.positive.lower()).cast(pl.Float64).to_numpy()


def locate(table: Table, given: Any, use: str) -> tuple[Table, str]:
    """The table and the name of a column that is given by its name, or as a value for each row."""
    if np.ndim(given) == 0:
        return table, resolve_names([given], table.cells.columns, f"--{use}")[0]
    if np.shape(given) != (rows := table.total_rows or table.cells.height,):
        raise ValueError(
            f"{use} must name a column, or give a value for each of the {rows:,} "
            f"rows, but has shape {np.shape(given)}"
        )
    own = read_column(given, use)
    return own if table.indices is None else own.with_rows(own.excerpt(table.indices)), use


def class_names(cells: pl.Series) -> pl.Series:
    # A column of whole numbers with blanks is often written as 1.0, which is the class 1.
    return numbers.tidy(cells.cast(pl.String)).str.replace(r"^(-?\d+)[.,]0$", "${1}")


def read_classes(table: Table, name: str, option: str) -> Classes:
    cells = class_names(table.cells[name])
    if not cells.count():
        raise ValueError(f"{option}: column {name!r} is blank")
    return Classes(name, cells)


def read_target(table: Table, name: str, decimal: str | None, beside: list[str]) -> Target:
    """Numbers, or two values of text as 0 and 1. The columns `beside` it show the decimal mark."""
    if problem := why_not_numbers(sample_cells(table.cells[name])):
        target = _two_values(table, name, problem)
    else:
        known = [column for column in (name, *beside) if column in table.cells]
        decimal = decimal or decimal_mark(table, (sample_cells(table.cells[one]) for one in known))
        target = Target(name, np.empty(0), None, decimal)
    target = target._replace(values=target.values_in(table))
    if np.nanmin(target.values) == np.nanmax(target.values):
        raise ValueError(f"--target: column {name!r} is constant, so there is nothing to predict")
    return target


def _two_values(table: Table, name: str, problem: str) -> Target:
    cells = read_classes(table, name, "--target").cells
    folded = cells.str.to_lowercase()
    counts = dict(folded.drop_nulls().value_counts(name=f"{name} count").iter_rows())
    if len(counts) > 2:
        shown = ", ".join(map(excerpt, cells.drop_nulls().unique(maintain_order=True).head(3)))
        raise ValueError(
            f"--target needs numbers, or two values such as yes and no, but column {name!r} has "
            f"{len(counts):,} values of {problem.partition(',')[0]}, such as {shown}: "
            "for classes, use --truth"
        )
    chosen = min(counts, key=lambda value: (value not in _AFFIRMATIVE, counts[value], value))
    return Target(name, np.empty(0), cells.filter(folded == chosen)[0])
