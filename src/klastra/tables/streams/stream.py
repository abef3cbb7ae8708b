"""Passes over all rows of a table's files, and the first of them, which draws the sample.

The sample is a uniform draw among the places of all files. So it is fair however the rows are
sorted or divided, and the same for any size of piece.
"""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from klastra.compute.progress import report
from klastra.compute.threads import thread_count
from klastra.tables.budget import Budget
from klastra.tables.files import Files
from klastra.tables.remarks import Remarks
from klastra.tables.sources import FileReading
from klastra.tables.streams.formats import cutting_of
from klastra.tables.streams.pieces import Cutting, Piece, naming
from klastra.tables.streams.runners import Runner, Threads, Workers
from klastra.tables.table import Table, unique_names

Result = TypeVar("Result")

SAMPLE_ROWS, _LEAST_SAMPLE_ROWS = 100_000, 5_000
# In bytes of memory, as `budget` counts them.
_SAMPLE_NEED, _PIECE_NEED, _LEAST_PIECE_NEED = 250e6, 64e6, 1e6
_PIECES_IN_BUDGET, _NEEDS_PER_THREAD = 8, 2
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class Stream:
    files: Files
    need: float
    """The memory that all rows would take."""
    starts: list[int]
    """The index of each piece's first row, and last the number of all rows."""
    _cutting: Cutting
    _keys: dict[str, pl.DataType]
    _runner: Runner
    _threads: Threads
    _stamps: list[tuple[int, int]]

    def map(
        self, visit: Callable[..., Result], stage: str, beside: pl.DataFrame | None = None
    ) -> Iterator[Result]:
        """`visit` of each piece that has rows, as a table, in order.

        With `beside`, which has a row for each of all, `visit` also gets the piece's rows of that.
        """
        tasks = (
            (piece, start, *([] if beside is None else [beside[start:stop]]))
            for piece, (start, stop) in zip(self._cutting.loaded(), self._ranges, strict=True)
            if stop > start
        )
        count = sum(stop > start for start, stop in self._ranges)
        function = partial(_visit, visit, self._keys, self.starts[-1])
        return self._watched(self._runner.map(function, tasks), stage, count)

    def write(self, path: Path, added: pl.DataFrame | Callable[[int, int], pl.DataFrame]) -> None:
        """As one file, by this process. A function gives `added` for a piece's range of rows."""
        rows = added if callable(added) else lambda start, stop: added[start:stop]
        tasks = (
            (piece, rows(start, stop))
            for piece, (start, stop) in zip(self._cutting.loaded(), self._ranges, strict=True)
        )
        pieces = self._threads.map(self._beside, tasks)
        self._cutting.write(path, self._watched(pieces, "writing the rows", len(self._ranges)))

    @property
    def _ranges(self) -> list[tuple[int, int]]:
        return list(pairwise(self.starts))

    def _beside(self, piece: Piece, added: pl.DataFrame) -> Any:
        keys = _key_columns(piece, self._keys, added.height)
        return self._cutting.beside(piece, pl.DataFrame([*keys, *added]))

    def _watched(self, results: Iterator[Result], stage: str, count: int) -> Iterator[Result]:
        self._require_unchanged()
        report(stage, 0, count)
        try:
            for done, result in enumerate(results, start=1):
                report(stage, done, count)
                yield result
        except Exception:
            self._require_unchanged()  # which would be the cause
            raise
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        for path, before, now in zip(
            self.files.paths, self._stamps, _stamps(self.files), strict=True
        ):
            if before != now:
                message = f"{path} has changed since it was first read: start again"
                raise ValueError(message) from None


def gather(
    files: Files, reading: FileReading, need: float, budget: Budget, client: Any, is_whole: bool
) -> tuple[Table, Stream]:
    """All rows if `is_whole` or if they are few, and else a sample. `need` is that of all."""
    piece_need = min(_PIECE_NEED, max(budget.size / _PIECES_IN_BUDGET, _LEAST_PIECE_NEED))
    affordable = max(int(budget.size / (_NEEDS_PER_THREAD * piece_need)), 1)
    threads, stamps = Threads(min(thread_count(), affordable)), _stamps(files)
    runner = Workers(client) if client else threads
    share = math.inf if is_whole else piece_need / need
    cutting = cutting_of(files.paths[0])(files.parts, share, runner, reading)
    keys = _key_types(files, cutting.names)
    stream = Stream(files, need, [0], cutting, keys, runner, threads, stamps)

    edges = np.cumsum([0, *(piece.size for piece in cutting.pieces)])
    drawn = None if is_whole else _draw(int(edges[-1]), need)
    tasks = (
        (piece, None if drawn is None else drawn[slice(*drawn.searchsorted(ends))] - ends[0])
        for piece, ends in zip(cutting.loaded(), pairwise(edges), strict=True)
    )
    results = runner.map(partial(_take, keys), tasks)
    excerpts, remarks, shell = [], Remarks(), None
    for rows, count, shell in stream._watched(results, "reading", len(cutting.pieces)):
        excerpts.append(rows.with_columns(pl.col("index") + stream.starts[-1]))
        stream.starts.append(stream.starts[-1] + count)
        remarks += shell.remarks
    if not (shell and stream.starts[-1]):
        raise ValueError("the table has no rows")
    table = shell.with_rows(pl.concat(excerpts, rechunk=True))
    cutting.learn(table.cells)
    notes = (*cutting.notes, *remarks.notes())
    table = replace(table, original=stream, notes=notes)
    if table.cells.height == stream.starts[-1]:
        return replace(table, indices=None), stream
    return replace(table, total_rows=stream.starts[-1]), stream


def _draw(places: int, need: float) -> np.ndarray | None:
    size = min(max(int(places * _SAMPLE_NEED / need), _LEAST_SAMPLE_ROWS), SAMPLE_ROWS)
    # A stream of its own, since the table may have been shuffled with a plain seed.
    random = np.random.default_rng(0).spawn(1)[0]
    return np.sort(random.choice(places, size, replace=False)) if places > size else None


def _take(
    keys: dict[str, pl.DataType], piece: Piece, wanted: np.ndarray | None
) -> tuple[pl.DataFrame, int, Table]:
    """The rows at the `wanted` places, the number of all, and the table without its rows."""
    table = _read(piece, keys, 0)
    is_taken = slice(None) if wanted is None else np.isin(piece.places(table), wanted)
    rows = table.excerpt(np.arange(table.cells.height)[is_taken])
    return rows, table.cells.height, replace(table.with_rows(rows.clear()), original=_Unwritten())


class _Unwritten:
    """Stands in for the original of a piece that has been let go."""

    def write(self, path: Path, added: pl.DataFrame) -> None:
        raise NotImplementedError


def _visit(
    visit: Callable[..., Result],
    keys: dict[str, pl.DataType],
    total_rows: int,
    piece: Piece,
    start: int,
    *beside: pl.DataFrame,
) -> Result:
    table = replace(_read(piece, keys, start), original=_Unwritten(), total_rows=total_rows)
    return visit(table, *beside)


def _read(piece: Piece, keys: dict[str, pl.DataType], start: int) -> Table:
    with naming(piece.part):
        table = piece.read()
    rows, name = table.cells.height, piece.part.name
    return replace(
        table,
        cells=table.cells.hstack(_key_columns(piece, keys, rows)),
        files=pl.repeat(name, rows, eager=True) if name else None,
        indices=np.arange(start, start + rows),
        remarks=table.remarks.of_file(name),
    )


def _key_types(files: Files, names: list[str]) -> dict[str, pl.DataType]:
    return {
        key: pl.Int64()
        if all(_WHOLE_NUMBER.fullmatch(part.keys[key] or "0") for part in files.parts)
        else pl.String()
        for key in files.keys_beside(names)
    }


def _key_columns(piece: Piece, keys: dict[str, pl.DataType], rows: int) -> list[pl.Series]:
    return [
        pl.Series(name, [piece.part.keys[key] or None], pl.String)
        .cast(kind)
        .new_from_index(0, rows)
        for name, (key, kind) in zip(unique_names(keys), keys.items(), strict=True)
    ]


def _stamps(files: Files) -> list[tuple[int, int]]:
    return [(one.st_size, one.st_mtime_ns) for one in map(Path.stat, files.paths)]
