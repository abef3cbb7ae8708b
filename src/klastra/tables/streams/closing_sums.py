"""Find a closing row of sums that has no label, in text of several pieces.

A file may close with its own sums, and the last file with those of all. It takes a pass to know, so
that is made only for a last row that stands out from those before it.
"""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from klastra.compute.progress import report
from klastra.tables import sums
from klastra.tables.delimited import Grid
from klastra.tables.layout import HEAD_ROWS
from klastra.tables.streams.byte_ranges import ByteRange, by_file, loaded
from klastra.tables.streams.edges import Edge
from klastra.tables.streams.pieces import naming
from klastra.tables.streams.runners import Runner
from klastra.tables.table import detached


def with_sums_marked(
    pieces: list[ByteRange], edges: list[list[Edge]], runner: Runner
) -> list[ByteRange]:
    """`edges` are those of each file."""
    files = list(zip(by_file(pieces), edges, strict=True))
    if len(files) > 1:
        files.append((pieces, edges[-1]))
    files = [(own, inner) for own, inner in files if len(own) > 1]
    suspects = list(runner.map(_odd_last_row, ((_tail(own[-1], inner),) for own, inner in files)))
    marked = {}
    for (own, _), suspect in zip(files, suspects, strict=True):
        if suspect and _are_sums(suspect[1], own, runner):
            grid = replace(cast(Grid, own[-1].grid), sums_line=suspect[0])
            marked[id(own[-1])] = replace(own[-1], grid=grid)
    return [marked.get(id(piece), piece) for piece in pieces]


def _tail(last: ByteRange, edges: list[Edge]) -> ByteRange:
    early = (edge for edge in edges if edge.records <= last.stop.records - HEAD_ROWS)
    return replace(last, start=max([last.start, *early]))


def _odd_last_row(tail: ByteRange) -> tuple[int, pl.DataFrame] | None:
    """Its line, and its cells that hold numbers."""
    try:
        table = tail.read()
    except ValueError:  # An earlier piece may have the first fault.
        return None
    cells = table.cells[:, sums.telling_columns(table.cells)]
    if not any(map(sums.stands_out, cells)):
        return None
    return cast(pl.Series, table.lines)[-1], detached(cells[-1:])


def _are_sums(last: pl.DataFrame, pieces: list[ByteRange], runner: Runner) -> bool:
    totals: np.ndarray = np.zeros(())
    for done, own in enumerate(runner.map(partial(_sums, last.columns), zip(loaded(pieces)))):
        report("adding up the rows", done, len(pieces))
        with np.errstate(all="ignore"):
            totals = totals + own
    return all(map(sums.closes, totals, last))


def _sums(names: list[str], piece: ByteRange) -> np.ndarray:
    with naming(piece.part):
        cells = piece.read().cells
    return np.array([sums.of_column(cells[name]) for name in names])
