"""Tell a closing row of sums that has no label, from totals that a file's pieces can add up."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from klastra.tables.numbers import DECIMAL_MARKS, parse_numbers, tidy

# With few rows or one column, a true row can equal the sum by chance.
_LEAST_ROWS, _LEAST_COLUMNS = 10, 2
_TOLERANCE = 1e-4


def telling_columns(cells: pl.DataFrame) -> list[int]:
    """The places of the last row's numbers, if they are enough to tell by."""
    if cells.height < _LEAST_ROWS:
        return []
    places = pl.Series(cells.row(-1), dtype=pl.String).str.contains(r"^\W*\d").arg_true()
    return places.to_list() if len(places) >= _LEAST_COLUMNS else []


def ends_with_sum(cells: pl.Series) -> bool:
    last = tidy(cells[-1:])
    marks = [mark for mark in DECIMAL_MARKS if parse_numbers(last, mark).count()]
    return closes(of_column(cells, marks), last, marks)


def of_column(cells: pl.Series, marks: Sequence[str] = DECIMAL_MARKS) -> np.ndarray:
    """The sum, and the count of values other than 0; each under every decimal mark."""
    readings = _readings(cells, marks)
    return np.array([[one.sum() for one in readings], [one.ne(0).sum() for one in readings]], float)


def closes(totals: np.ndarray, last: pl.Series, marks: Sequence[str] = DECIMAL_MARKS) -> bool:
    """Whether the `last` cell is the sum of the others, where `totals` include it."""
    own = of_column(last, marks)
    with np.errstate(all="ignore"):
        above, count = totals - own
        return bool(((count > 1) & (abs(own[0] - above) <= _TOLERANCE * abs(above))).any())


def stands_out(cells: pl.Series) -> bool:
    """Whether the last cell is farther from the others than they spread, as a sum of many is."""
    for values in (one.to_numpy() for one in _readings(cells, DECIMAL_MARKS)):
        last, least, most = map(float, (values[-1], values[:-1].min(), values[:-1].max()))
        if max(least - last, last - most) > most - least:
            return True
    return False


def _readings(cells: pl.Series, marks: Sequence[str]) -> list[pl.Series]:
    text = tidy(cells)
    return [parse_numbers(text, mark).fill_null(0) for mark in marks]
