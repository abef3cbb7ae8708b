"""Take a caller's data frame or array as a table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from klastra.tables.table import Table, unique_names


@dataclass(frozen=True)
class Frame:
    cells: pl.DataFrame

    def write(self, path: Path, added: pl.DataFrame) -> None:
        with path.open("wb") as file:
            self.cells.hstack(added).write_csv(file)


def read_frame(source: Any) -> Table:
    frame = nw.from_native(source, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        names = unique_names(map(str, frame.columns))
        columns = [_from_series(series) for series in frame.iter_columns()]
    else:
        columns = _from_array(source)
        names = unique_names([None] * len(columns))
    cells = pl.DataFrame(dict(zip(names, columns, strict=True)))
    if cells.is_empty():
        raise ValueError("the table has no rows")
    return Table(cells, Frame(cells))


def _from_series(series: nw.Series[Any]) -> pl.Series:
    """Convert one column at a time: whole pandas frames would need PyArrow."""
    is_null = series.is_null()
    if series.dtype.is_float() or (series.dtype.is_integer() and not is_null.any()):
        return _from_numbers(series.to_numpy())
    cells = zip(series.to_list(), is_null.to_list(), strict=True)
    return pl.Series([None if null else str(value) for value, null in cells], dtype=pl.String)


def _from_array(source: Any) -> list[pl.Series]:
    array = np.asarray(source)
    if array.ndim != 2:
        raise ValueError(
            "expected a path, a data frame or a dense 2-D array, "
            f"not {type(source).__name__} with {array.ndim} dimension(s)"
        )
    if array.dtype.kind in "iuf":
        return [_from_numbers(column) for column in array.T]
    return [pl.Series(column) for column in array.astype(str).T]


def _from_numbers(values: np.ndarray) -> pl.Series:
    # A copy, so that what is saved later is what was clustered now.
    return pl.Series(values.copy(), nan_to_null=True)
