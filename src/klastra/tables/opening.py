"""Open any source: read it whole if it fits the budget, and else draw a sample of its rows."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from klastra.compute.inputs import is_dask
from klastra.compute.progress import report
from klastra.tables.budget import Budget, need_of_cells, need_of_files
from klastra.tables.files import Files, find_files
from klastra.tables.formats import format_of
from klastra.tables.sources import FileReading, check_reading, read_table
from klastra.tables.table import Table

if TYPE_CHECKING:
    from klastra.tables.streams.stream import Stream

_STREAMED = ("text", "parquet", "npy")
_QUICK_BYTES, _QUICK_SHARE = 10**7, 0.01  # of the budget
_CONVERT = "convert it to Parquet or CSV"


def files_behind(source: Any, reading: FileReading) -> Files | None:
    """As `find_files`. A mapped array that exceeds the budget stands for its .npy file."""
    path = Path(source.filename or "") if isinstance(source, np.memmap) else None
    is_large = path and _need_in_memory(source) > Budget.of(reading.get("memory")).size
    if path and is_large and source.mode != "c" and format_of(path) == "npy":
        whole = np.lib.format.open_memmap(path, mode="r")
        if all(
            getattr(source, one) == getattr(whole, one) for one in ("shape", "strides", "dtype")
        ):
            return find_files(path)
    return find_files(source)


def names_ahead(files: Files | None, reading: FileReading) -> list[str] | None:
    """The columns of a table that is slow to read, if the top of its first file tells them."""
    if not files or format_of(first := files.paths[0]) not in _STREAMED or not first.is_file():
        return None
    size = sum(path.stat().st_size for path in files.paths)
    if size < min(Budget.of(reading.get("memory")).size * _QUICK_SHARE, _QUICK_BYTES):
        return None
    from klastra.tables.streams.formats import cutting_of

    try:
        names = cutting_of(first).names_in(first, reading)
    except ValueError:  # which the reader will tell better
        return None
    return [*names, *files.keys_beside(names).values()] if names else None


def open_table(
    source: Any,
    reading: FileReading,
    client: Any = None,
    whole_for: str | None = None,
    prefers_whole: bool = False,
) -> "tuple[Table, Stream | None]":
    """The table, or else a sample of it and the stream of all its rows.

    `client` is that of a Dask cluster. `whole_for` names a command that cannot work on a sample.
    With `prefers_whole`, the default budget yields to the machine's memory.
    """
    report("reading", 0, 1)
    files, budget = find_files(source), Budget.of(reading.get("memory"))
    first = files.paths[0] if files else None
    check_reading(reading, first)
    # A missing file is left to the reader's error, and a pipe can be read only once.
    can_stream = first and format_of(first) in _STREAMED and first.is_file()
    if client and not can_stream and (not first or first.exists()):
        raise ValueError("--scheduler needs Parquet, CSV or .npy files that the workers can read")
    if not files:
        notes = _allow_gathering(source, budget, prefers_whole)
        source = source.compute() if is_dask(source) else source
        return _noting(read_table(source, **reading), notes), None
    need, notes, is_whole = need_of_files(files.paths), files.notes, True
    if not can_stream:
        notes += budget.allow_whole(need, "its format cannot be streamed", _CONVERT)
    elif whole_for:
        way_out = "give it a part of the rows (run and predict take any size)"
        notes += budget.allow_whole(need, f"{whole_for} cannot stream", way_out)
    elif prefers_whole and not client and budget.can_yield(need):
        notes += budget.allow_whole(need, "an algorithm is named and --memory is not", _CONVERT)
    else:
        is_whole = need <= budget.size
    if files.lone and (not can_stream or (is_whole and not client)):
        return _noting(read_table(files.lone, **reading), notes), None
    from klastra.tables.streams.stream import gather  # here, since small files need none of it

    table, stream = gather(files, reading, need, budget, client, is_whole)
    return _noting(table, notes), stream if table.total_rows else None


def _noting(table: Table, notes: tuple[str, ...]) -> Table:
    return replace(table, notes=(*notes, *table.notes))


def _allow_gathering(source: Any, budget: Budget, prefers_whole: bool) -> tuple[str, ...]:
    """A lazy source is gathered only if it fits. Its rows need not come twice in one order."""
    if isinstance(source, np.memmap):
        why = "only a whole .npy file can be streamed"
        return budget.allow_whole(_need_in_memory(source), why, "save it as one")
    if isinstance(source, pl.LazyFrame):
        cells = source.select(pl.len()).collect().item() * len(source.collect_schema())
    elif not is_dask(source):
        return ()
    elif hasattr(source, "compute_chunk_sizes"):
        cells = source.copy().compute_chunk_sizes().size
    else:
        cells = int(source.size.compute())
    need = need_of_cells(cells, 8 * cells)
    if need > budget.size and not (prefers_whole and budget.can_yield(need)):
        way_out = "write it to Parquet (sink_parquet, to_parquet) and pass the path"
        raise budget.refusal(need, "a lazy frame or array cannot be streamed", way_out)
    return ("The lazy input was gathered into memory, since it fits there.",)


def _need_in_memory(array: np.ndarray) -> float:
    return need_of_cells(array.size, array.nbytes)
