"""A grid for one Euclidean radius, in up to three columns (Gunawan 2013; Wang, Gu and Shun 2020).

A cell's diagonal is just under the radius. So its rows are all neighbours, and any other neighbour
is at most two cells away along each axis. The rows are sorted by cell, in linear time, and a query
scans runs of five cells. The table has a place for every cell, so data with far outliers or a tiny
radius gets no grid.
"""

import math
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import block_pass, split
from klastra.compute.compilation import helper, kernel
from klastra.compute.pairs import EUCLIDEAN
from klastra.compute.ranges import column_ranges
from klastra.compute.rows import Rows
from klastra.compute.tile import rounded_square
from klastra.neighbors.index import MOST_ROWS, Index, share_out
from klastra.neighbors.metric import Metric
from klastra.neighbors.task import (
    SLOTS,
    Task,
    begin,
    end,
    first_bits,
    pop_bit,
    take,
    take_run,
    wanted,
)

_REACH = 2
_LANES = 8
_CELLS_A_ROW = 2


class Grid(NamedTuple):
    values: np.ndarray
    """(columns, positions), padded."""
    starts: np.ndarray
    """Where each cell's rows start. Empty cells surround the others, two deep."""
    runs: np.ndarray
    """The offsets from a cell to the middles of the runs around it, nearest first."""


class GridIndex(Index):
    """Serves only its own rows as queries, and only limits up to the one that it was made for."""

    is_quadratic = False

    def __init__(
        self, X: np.ndarray, metric: Metric, low: np.ndarray, scale: float, shape: np.ndarray
    ) -> None:
        strides = np.append(shape[:0:-1].cumprod()[::-1], 1)
        starts, cells = np.zeros(shape.prod() + 2, np.int32), np.empty(len(X), np.int32)
        _find_cells(split(len(X), 60), X, low, scale, strides, cells)
        self.metric, self.order = metric, np.empty(len(X), np.int32)
        values = np.empty((X.shape[1], len(X) + _LANES))
        _sort_by_cell(cells, starts, self.order)
        _gather(split(len(X), 100), X, self.order, values)
        self.offsets = _offsets(X.shape[1]) @ strides
        """From a cell to those that can hold its neighbours, nearest first."""
        self.grid = Grid(values, starts[:-1], _offsets(X.shape[1] - 1) @ strides[:-1])

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, X: Rows, metric: Metric, limit: float) -> "GridIndex | None":
        """The grid, if it suits the data."""
        is_plain = metric.tile == EUCLIDEAN and metric.form != "cosine" and not metric.change
        if not (
            is_plain and isinstance(X, np.ndarray) and X.shape[1] <= 3 and 1e-250 < limit < 1e250
        ):
            return None
        low, high = column_ranges(X)
        scale = math.sqrt(X.shape[1] / limit) * 1.0001  # The excess covers all rounding.
        shape = np.floor((high - low) * scale) + 1 + 2 * _REACH
        if not shape.prod() <= min(_CELLS_A_ROW * len(X) + 2**16, MOST_ROWS) or len(X) > MOST_ROWS:
            return None
        return cls(X, metric, low, scale, shape.astype(np.int64))

    def search(
        self,
        stage: str,
        *tasks: Task,
        chosen: np.ndarray | None = None,
        queries: Any = None,
        looks_back: bool = False,
    ) -> None:
        assert queries is None
        scan = partial(_scan, self.grid)
        share_out(stage, scan, tasks, self.grid.starts, chosen, 1500)

    def cells(self, limit: float) -> np.ndarray:
        starts = self.grid.starts
        shared = np.flatnonzero(starts[1:] - starts[:-1] > 1).astype(np.int32)
        return np.column_stack([shared, starts.take(shared), starts.take(shared + 1)])


@cache
def _offsets(axes: int) -> np.ndarray:
    steps = product(range(-_REACH, _REACH + 1), repeat=axes)
    return np.array(sorted(steps, key=lambda step: np.dot(step, step)), np.int64)


@block_pass
@kernel
def _find_cells(
    start: int,
    stop: int,
    X: np.ndarray,
    low: np.ndarray,
    scale: float,
    strides: np.ndarray,
    cells: np.ndarray,
) -> None:
    for row in range(start, stop):
        cell = 0
        for column in range(X.shape[1]):
            offset = (simd.read(X, (row, column)) - simd.read(low, column)) * scale
            cell += (int(offset) + _REACH) * simd.read(strides, column)
        simd.write(cells, row, cell)


@kernel
def _sort_by_cell(cells: np.ndarray, starts: np.ndarray, order: np.ndarray) -> None:
    for cell in cells:
        simd.write(starts, cell + 2, simd.read(starts, cell + 2) + 1)
    total = 0
    for cell in range(starts.size):
        total += starts[cell]
        starts[cell] = total
    for row in range(cells.size):
        position = simd.read(starts, cells[row] + 1)
        simd.write(starts, cells[row] + 1, position + 1)
        simd.write(order, position, row)


@block_pass
@kernel
def _gather(start: int, stop: int, X: np.ndarray, order: np.ndarray, values: np.ndarray) -> None:
    for position in range(start, stop):
        simd.prefetch(X, (simd.read(order, min(position + 24, stop - 1)), 0))
        for column in range(X.shape[1]):
            simd.write(
                values, (column, position), simd.read(X, (simd.read(order, position), column))
            )


@kernel
def _scan(grid: Grid, chosen: np.ndarray, cell: int, task: Task) -> None:
    """Run the queries at the rising positions `chosen`, the first of which is in `cell`."""
    found = simd.stack_array(SLOTS, np.float64)
    for query in chosen:
        limit = begin(task, 0, query)
        if limit <= 0:
            continue
        while query >= simd.read(grid.starts, cell + 1):
            cell += 1
        for offset in grid.runs:
            start = np.int64(simd.read(grid.starts, cell + offset - _REACH))
            stop = np.int64(simd.read(grid.starts, cell + offset + _REACH + 1))
            while start < stop and limit > 0:
                hits = within(grid.values, query, start, stop, limit, found)
                hits, has_ended = take_run(task, 0, start, hits & wanted(task, 0, query, start))
                limit = 0.0 if has_ended else limit
                while hits and limit > 0:
                    at, hits = pop_bit(hits)
                    limit = take(task, 0, query, start + at, simd.read(found, at))
                start += SLOTS
            if limit <= 0:
                break
        end(task, 0, query)


@helper
def within(
    values: np.ndarray, query: int, start: int, stop: int, limit: float, found: np.ndarray
) -> int:
    """Which of the rows from `start` to `stop`, 64 at most, are within the limit of the query."""
    bits = 0
    for at in range(0, min(stop - start, SLOTS), _LANES):
        total = _add_column(simd.splat(0.0, _LANES), values, 0, query, start + at)
        if len(values) > 1:
            total = _add_column(total, values, 1, query, start + at)
        if len(values) > 2:
            total = _add_column(total, values, 2, query, start + at)
        simd.store(found, at, total)
        bits |= simd.mask_bits(total < limit) << at
    return bits & first_bits(stop - start)


@helper
def _add_column(
    total: simd.Vector, values: np.ndarray, column: int, query: int, start: int
) -> simd.Vector:
    lanes = simd.load(values, (column, start), _LANES)
    return rounded_square(total, lanes, simd.read(values, (column, query)))
