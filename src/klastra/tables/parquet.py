"""Read a Parquet file as a table, and write it back with columns added."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import polars as pl

from klastra.tables import limits
from klastra.tables.frames import cells_of
from klastra.tables.table import Table, unique_names

_FETCHED_BYTES, _BYTES_PER_ENTRY = 2**26, 200


@dataclass(frozen=True)
class ParquetFile:
    frame: pl.DataFrame

    def beside(self, added: pl.DataFrame) -> pl.DataFrame:
        return self.frame.hstack(added.fill_nan(None))

    def write(self, path: Path, added: pl.DataFrame) -> None:
        with writing(), path.open("wb") as file:
            self.beside(added).write_parquet(file)


@contextmanager
def writing() -> Iterator[None]:
    """Polars reports a full disk as an error of its own."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        cause = _cause(error).rpartition("underlying IO error: ")[2]
        raise OSError(f"cannot write the rows: {cause}") from None


def read_parquet(path: Path) -> Table:
    rows, schema = measure(path)
    limits.check_shape(rows, len(schema))
    if not (rows and schema):
        raise ValueError("the table has no rows")
    return table_of(read_rows(path, 0, rows))


def table_of(frame: pl.DataFrame, lines: pl.Series | None = None) -> Table:
    """`lines` count the rows in their file, from 1."""
    columns = dict(zip(unique_names(frame.columns), frame, strict=True))
    readable = {name: cells_of(column.rename(name)) for name, column in columns.items()}
    blank = pl.Series(dtype=pl.String).clear(frame.height)
    cells = pl.DataFrame({name: blank if one is None else one for name, one in readable.items()})
    limits.check_cells(cells, lines, "row")
    return Table(
        cells,
        ParquetFile(frame),
        lines=lines,
        categorical={name for name in columns if columns[name].dtype in (pl.Categorical, pl.Enum)},
        nested={name for name in readable if readable[name] is None},
        line_word="row",
    )


def measure(path: Path) -> tuple[int, pl.Schema]:
    """The number of rows and the columns, from the footer alone."""
    with _scanning(path) as scan:
        rows, schema = scan.select(pl.len()).collect().item(), scan.collect_schema()
    limits.check_shape(rows, len(schema), limits.most_streamed_cells(path.stat().st_size))
    return rows, schema


def read_rows(path: Path, start: int, count: int) -> pl.DataFrame:
    """Polars fetches all of their row group, so a huge one is read a few columns at a time."""
    with _scanning(path) as scan:
        rows, width = scan.slice(start, count), len(scan.collect_schema())
        if (step := _columns_at_once(path)) >= width:
            return rows.collect()
        runs = (range(width)[first : first + step] for first in range(0, width, step))
        return reduce(pl.DataFrame.hstack, (rows.select(pl.nth(run)).collect() for run in runs))


def _columns_at_once(path: Path) -> int:
    """Polars does not tell the row groups, but the footer has an entry per group and column."""
    with path.open("rb") as file:
        size = file.seek(-8, os.SEEK_END) + 8
        entries = int.from_bytes(file.read(4), "little") / _BYTES_PER_ENTRY
    return max(int(_FETCHED_BYTES * entries / size), 1)


@contextmanager
def _scanning(path: Path) -> Iterator[pl.LazyFrame]:
    # An open file, because Polars would take a name for a pattern, a folder or an address.
    with path.open("rb") as file:
        try:
            yield pl.scan_parquet(file)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise ValueError(f"the file is damaged, or is not Parquet ({_cause(error)})") from None


def _cause(error: BaseException) -> str:
    return str(error).partition("\n")[0]
