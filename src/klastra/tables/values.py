"""Read a column's cells as the values of its role, and refuse any that would need a guess."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import polars as pl

from klastra.tables import dates, numbers
from klastra.tables.categories import parse_categories
from klastra.tables.names import resolve_names
from klastra.tables.table import Table

Role = Literal["number", "category", "date", "left out"]

_SAMPLE_ROWS = 2_000
# Sums of squares stay finite below this.
_LARGEST_VALUE = 1e150
REMEDY = "correct or empty that cell, or leave the column out with --exclude"
NEW_ROWS_REMEDY = "correct or empty that cell"
MISFIT = "the new rows do not fit"


class Conventions(NamedTuple):
    """How a table writes numbers and dates; None for what is not settled."""

    decimal: str | None = None
    date_order: str | None = None

    def check(self) -> None:
        if self.decimal not in (None, *numbers.DECIMAL_MARKS):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}")
        if self.date_order not in (None, *dates.DATE_ORDERS):
            raise ValueError(f"--date-order must be dmy, mdy or ymd, not {self.date_order!r}")


class ValueReader:
    """Reads the columns of one table, or of the pieces that it is a sample of.

    What the user has `given` always holds. Otherwise the cells of the columns in `roles` decide,
    and failing that the `usual` conventions do.
    """

    def __init__(
        self, table: Table, roles: Mapping[str, str], given: Conventions, usual: Conventions
    ) -> None:
        given.check()
        self._given = given
        text = [table.cells[name] for name in roles if table.cells[name].dtype == pl.String]
        samples = (sample_cells(cells) for cells in text if roles[cells.name] == "number")
        self._orders = {
            cells.name: dates.possible_orders(cells.str.strip_chars())
            for cells in text
            if roles[cells.name] == "date"
        }
        shown = {orders[0] for orders in self._orders.values() if len(orders) == 1}
        self.settled = Conventions(
            given.decimal or decimal_mark(table, samples) or usual.decimal,
            given.date_order or (shown.pop() if len(shown) == 1 else usual.date_order),
        )

    def read(self, table: Table, name: str, role: str, remedy: str = REMEDY) -> pl.Series:
        if role == "number":
            # A column that is only described had no say in the table's mark.
            cells = table.cells[name]
            decimal = self.settled.decimal or decimal_mark(table, [sample_cells(cells)])
            return read_numbers(table, name, decimal, remedy)
        if role == "date":
            return self._read_dates(table, name, remedy)
        return parse_categories(table.cells[name])

    def _read_dates(self, table: Table, name: str, remedy: str) -> pl.Series:
        cells = table.cells[name]
        if cells.dtype == dates.DATETIME:
            return cells
        text = numbers.tidy(cells.cast(pl.String))
        orders = self._orders.get(name)
        if orders is None or (table.total_rows and not orders):  # A sample may have shown none.
            orders = dates.possible_orders(text)
        if self._given.date_order or self.settled.date_order in orders:
            orders = [str(self.settled.date_order)]
        orders = orders or ["dmy"]  # no cell depends on it
        values, *others = (dates.parse_dates(text, order) for order in orders)
        options = " or ".join(f"--date-order {order}" for order in orders)
        for other in others:
            problem = f"whose day and month cannot be told apart: pass {options}"
            refuse(table, name, values != other, problem)
        if values.count() < text.count():
            values = values.fill_null(dates.parse_date_numbers(text))
        problem = f"which is not a date like the others: {remedy}"
        refuse(table, name, values.is_null() & text.is_not_null(), problem)
        return values


def read_as(
    table: Table,
    roles: Mapping[str, str],
    *,
    decimal: str | None = None,
    date_order: str | None = None,
    usual_decimal: str | None = None,
    usual_date_order: str | None = None,
) -> pl.DataFrame:
    """The typed values of new rows, under the names in `roles` and in their order.

    `decimal` and `date_order` are the user's options, and always hold. The `usual` ones, such as a
    model's, hold only where the rows themselves settle nothing. Left-out columns are not needed.
    """
    wanted = [name for name, role in roles.items() if role != "left out"]
    found = resolve_names(wanted, table.cells.columns, MISFIT)
    pairs = list(zip(wanted, found, strict=True))
    reader = ValueReader(
        table,
        {own: roles[name] for name, own in pairs},
        Conventions(decimal, date_order),
        Conventions(usual_decimal, usual_date_order),
    )
    return pl.DataFrame(
        {name: reader.read(table, own, roles[name], NEW_ROWS_REMEDY) for name, own in pairs}
    )


def role_of(values: pl.Series) -> Literal["number", "category", "date"]:
    """Of a column that has been read."""
    if values.dtype == pl.String:
        return "category"
    return "date" if values.dtype == pl.Datetime else "number"


def sample_cells(cells: pl.Series) -> pl.Series:
    """Filled cells from all along the column, as text: enough to tell what kind it is."""

    def spaced(filled: pl.Series) -> pl.Series:
        return filled.gather_every(1 + len(filled) // _SAMPLE_ROWS).cast(pl.String)

    sample = numbers.tidy(spaced(cells.drop_nulls())).drop_nulls()
    if sample.is_empty():  # the few filled cells may lie between the sampled ones
        return spaced(numbers.tidy(cells.cast(pl.String)).drop_nulls())
    return sample


def unit_in(cells: pl.Series) -> str:
    """Of a column of numbers. A sample tells it, since a second unit is refused."""
    return numbers.unit_of(sample_cells(cells)) if cells.dtype == pl.String else ""


def decimal_mark(table: Table, samples: Iterable[pl.Series]) -> str | None:
    text = [sample for sample in samples if table.cells[sample.name].dtype == pl.String]
    return numbers.evident_decimal(text) or table.likely_decimal


def read_numbers(table: Table, name: str, decimal: str | None, remedy: str = REMEDY) -> pl.Series:
    """The column as numbers. A cell that is neither a number nor a blank is refused."""
    cells = table.cells[name]
    if cells.dtype.is_numeric():
        values = cells.cast(pl.Float64)
    else:
        text = numbers.tidy(cells.cast(pl.String))
        if decimal is None:
            problem = (
                "whose mark may set off thousands or decimals: pass --decimal . or --decimal ,"
            )
            refuse(table, name, numbers.is_ambiguous(text), problem)
        values = numbers.parse_numbers(text, decimal or ".")
        is_word = values.is_null() & text.is_not_null()
        refuse(table, name, is_word, f"which is not a plain number: {remedy}")
    values = values.fill_nan(None)
    refuse(table, name, values.is_infinite(), f"and infinity cannot be clustered: {remedy}")
    refuse(table, name, values.abs() > _LARGEST_VALUE, f"which is too large to cluster: {remedy}")
    return values


def refuse(table: Table, name: str, is_bad: pl.Series, problem: str) -> None:
    if is_bad.any():
        raise ValueError(f"{table.quote_cell(name, is_bad.arg_true()[0])}, {problem}")
