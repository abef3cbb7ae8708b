"""Take a caller's data frame or array as a table."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import polars as pl

from klastra.compute.inputs import refuse_dask
from klastra.tables.dates import TICKS_PER_SECOND, as_moments
from klastra.tables.objects import as_cells, split_values, strings
from klastra.tables.table import Table, literal_name, unique_names


@dataclass(frozen=True)
class Frame:
    shown: pl.DataFrame

    def write(self, path: Path, added: pl.DataFrame) -> None:
        with path.open("wb") as file:
            self.shown.hstack(added.fill_nan(None)).write_csv(file)


class _Column(NamedTuple):
    cells: pl.Series
    shown: pl.Series
    """As it is written back."""


def read_frame(source: Any) -> Table:
    refuse_dask(source, "data")
    headings = None
    if nw.dependencies.is_pandas_like_dataframe(source):  # its names may repeat, or be any object
        headings, source = list(source.columns), source.set_axis(range(source.shape[1]), axis=1)
    frame = nw.from_native(source, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        headings = list(map(str, headings or frame.columns))
        names, columns = unique_names(headings), list(map(_from_series, frame.iter_columns()))
        dtypes = zip(names, frame.schema.dtypes(), strict=True)
        categorical = {name for name, dtype in dtypes if dtype in (nw.Categorical, nw.Enum)}
    else:
        headings, columns = _from_array(source)
        names, categorical = unique_names(headings), set()
    cells = pl.DataFrame({name: one.cells for name, one in zip(names, columns, strict=True)})
    shown = pl.DataFrame(
        {
            heading if literal_name(heading) == name else name: one.shown
            for heading, name, one in zip(headings, names, columns, strict=True)
        }
    )
    if cells.is_empty():
        raise ValueError("the table has no rows")
    return Table(cells, Frame(shown), categorical=categorical)


def read_column(values: Any, name: str) -> Table:
    """A series, an array or a list, as a table of one column."""
    refuse_dask(values, name)
    series = nw.from_native(values, pass_through=True, allow_series=True)
    if isinstance(series, nw.Series):
        column = _from_series(series)
    else:
        column = _from_vector(np.asanyarray(values))
    return Table(column.cells.to_frame(name), Frame(column.shown.to_frame(name)))


def cells_of(series: pl.Series) -> pl.Series | None:
    """A Polars column as text, numbers or datetimes; None for lists, records, bytes and objects."""
    dtype = series.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        return None
    if dtype.is_integer():
        return series
    if dtype.is_numeric():
        return series if dtype == pl.Float32 else series.cast(pl.Float64)
    if isinstance(dtype, pl.Duration):
        return series.to_physical() / TICKS_PER_SECOND[dtype.time_unit]
    if dtype in (pl.Datetime, pl.Date):
        return as_moments(series)
    text = series.cast(pl.String)
    return text.str.to_titlecase() if dtype == pl.Boolean else text


def _from_series(series: nw.Series[Any]) -> _Column:
    """Convert one column at a time: whole pandas frames would need PyArrow."""
    series = series.alias("cells")  # Polars may take its own name for a pattern.
    is_null = series.is_null()
    is_numpy_integer = series.dtype.is_integer() and series.dtype not in (nw.Int128, nw.UInt128)
    if series.dtype.is_float() or (is_numpy_integer and not is_null.any()):
        return _from_vector(series.to_numpy())
    native = series.to_native()
    if isinstance(native, pl.Series) and (cells := cells_of(native)) is not None:
        return _Column(cells, cells if native.dtype in (pl.Duration, pl.Boolean) else native)
    if series.dtype == nw.Datetime and not series.dtype.time_zone:  # type: ignore[attr-defined]
        return _from_vector(series.to_numpy())
    values = zip(series.to_list(), is_null.to_list(), strict=True)
    return _from_objects([None if null else value for value, null in values])


def _from_array(source: Any) -> tuple[list[str], list[_Column]]:
    array = source if np.ma.isMaskedArray(source) else np.asarray(source)
    if array.dtype.names and array.ndim == 1:
        return list(array.dtype.names), [_from_vector(array[n]) for n in array.dtype.names]
    if array.ndim != 2:
        raise ValueError(
            "expected a path, a data frame or a dense 2-D array, "
            f"not {type(source).__name__} with {array.ndim} dimension(s)"
        )
    return [""] * array.shape[1], [_from_vector(column) for column in array.T]


def _from_vector(values: np.ndarray) -> _Column:
    """Always a copy, so that what is saved later is what was clustered now."""
    plain, kind = np.asarray(values), values.dtype.kind
    if plain.ndim != 1 or kind in "cV":
        raise ValueError(f"cannot cluster values of type {values.dtype} and shape {values.shape}")
    if kind == "O":
        return _from_objects(values.tolist())
    if kind in "iuf":
        is_odd = kind == "f" and plain.itemsize not in (4, 8)
        dtype = np.float64 if is_odd else plain.dtype.newbyteorder("=")
        with np.errstate(all="ignore"):  # Too large a value is refused later, by name.
            cells = pl.Series(plain.astype(dtype), nan_to_null=True)
    elif kind == "M":
        cells = as_moments(pl.Series(plain.astype("datetime64[us]")))
    elif kind == "m":
        is_uneven = np.datetime_data(plain.dtype)[0] in ("Y", "M")
        spans = plain.astype("timedelta64[s]") if is_uneven else plain
        cells = pl.Series(spans / np.timedelta64(1, "s"), nan_to_null=True)
    elif kind in "SU":
        cells = strings(_texts(plain))
    else:
        cells = pl.Series(plain.astype(str), dtype=pl.String)
    if np.ma.is_masked(values):
        cells = cells.scatter(np.flatnonzero(np.ma.getmask(values)), None)
    return _Column(cells, cells)


def _texts(plain: np.ndarray) -> list[str]:
    if plain.dtype.kind == "S":
        return [one.decode(errors="replace") for one in plain.tolist()]
    text = np.ascontiguousarray(plain, plain.dtype.newbyteorder("="))
    if text.view(np.uint32).max(initial=0) > sys.maxunicode:
        raise ValueError("the array is damaged: its text is not Unicode")
    return list(text.tolist())


def _from_objects(values: list[Any]) -> _Column:
    split = split_values(values)
    if not split["number"].count():
        return _Column(split["text"], split["text"])
    shown = strings([None if value is None else str(value) for value in values])
    return _Column(as_cells(split), shown)
