"""DBSCAN's core rows on a grid, joined cell by cell.

The core rows of a cell are all neighbours. Two cells that are not yet in one set are searched for
a pair of core rows that links them, and one is nearly always found at once.
"""

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import block_pass, split
from klastra.compute.compilation import helper, kernel
from klastra.neighbors.grid import Grid, GridIndex, within
from klastra.neighbors.task import SLOTS, bits_below
from klastra.neighbors.union_find import find, join

_SCANS_A_ROW = 64


def join_cells(index: GridIndex, limit: float, parents: np.ndarray) -> bool:
    """Join the core rows. Give up if crowded cells just miss each other, which suits a tree."""
    heads = np.empty(len(index.grid.starts) - 1, np.int32)
    blocks = split(len(heads), 100 + 300 * len(index) / len(heads), multiple=1)
    _join_within(blocks, index.grid.starts, parents, heads)
    earlier = index.offsets[index.offsets < 0]
    return not _join_across(blocks, index.grid, earlier, limit, heads, parents)


@block_pass
@kernel
def _join_within(
    first: int, last: int, starts: np.ndarray, parents: np.ndarray, heads: np.ndarray
) -> None:
    """A cell's head is its first core row, or -1."""
    for cell in range(first, last):
        head = -1
        for position in range(simd.read(starts, cell), simd.read(starts, cell + 1)):
            parent = simd.read(parents, position)
            head = position if head < 0 and parent >= 0 else head
            simd.write(parents, position, head if parent >= 0 else parent)
        simd.write(heads, cell, head)


@block_pass
@kernel
def _join_across(
    first: int,
    last: int,
    grid: Grid,
    offsets: np.ndarray,
    limit: float,
    heads: np.ndarray,
    parents: np.ndarray,
) -> int:
    """Return 1 on giving up."""
    budget = _SCANS_A_ROW * (grid.starts[last] - grid.starts[first] + 4096)
    for cell in range(first, last):
        if simd.read(heads, cell) < 0:
            continue
        root = find(parents, simd.read(heads, cell))
        for offset in offsets:
            head = simd.read(heads, cell + offset)
            if head < 0 or find(parents, head) == root:
                continue
            is_linked, budget = _link(grid, cell, cell + offset, limit, parents, budget)
            if budget < 0:
                return 1
            if is_linked:
                root = join(parents, root, head)
    return 0


@helper
def _link(
    grid: Grid, cell: int, other: int, limit: float, parents: np.ndarray, budget: int
) -> tuple[bool, int]:
    """Whether core rows link two cells, and how many scans are left."""
    found, tried = simd.stack_array(SLOTS, np.float64), -1
    start, stop = np.int64(simd.read(grid.starts, other)), simd.read(grid.starts, other + 1)
    for row in range(simd.read(grid.starts, cell), simd.read(grid.starts, cell + 1)):
        if simd.read(parents, row) < 0 or budget < 0:
            continue
        if tried >= 0 and stop - start > SLOTS and _are_equal(grid.values, row, tried):
            continue
        for at in range(start, stop, SLOTS):
            hits = within(grid.values, row, at, stop, limit, found)
            if hits and hits & ~bits_below(parents, at, 0):
                return True, budget
            budget -= 1
        tried = row
    return False, budget


@helper
def _are_equal(values: np.ndarray, one: int, other: int) -> bool:
    are_equal = True
    for column in range(len(values)):
        are_equal &= values[column, one] == values[column, other]
    return are_equal
