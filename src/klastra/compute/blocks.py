"""Block, then combine: how a pass over the rows is cut up and run.

A pass maps a function over blocks of rows and combines the partial results in the blocks' order.
The edges depend on the size of the work alone, never on the number of threads, so a result is the
same to the last bit on any number of them.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from klastra.compute.compilation import Compiled, compile_as, helper
from klastra.compute.threads import map_threads

Result = TypeVar("Result")

ROW_MULTIPLE = 128
"""Blocks start on multiples of this, which is a whole number of vectors on any processor."""

# Work is counted in multiply-adds, of which a core does some 20 in a nanosecond.
_LEAST_WORK = 6e6  # Below this, waking a thread costs more than it saves.
MOST_WORK = 1e9  # Above this, Ctrl-C would have to wait.
_BLOCKS = 32


class Blocks(NamedTuple):
    """`rows` rows in blocks of `size`; the last may be shorter."""

    rows: int
    size: int

    @property
    def starts(self) -> range:
        return range(0, self.rows, self.size)

    def edges(self, start: int) -> tuple[int, int]:
        return start, min(start + self.size, self.rows)


@lru_cache(256, typed=True)  # Each short run asks several times.
def split(
    rows: int, row_work: float, least_rows: float = 1, multiple: int = ROW_MULTIPLE
) -> Blocks:
    """Blocks for `rows` rows that each cost about `row_work` multiply-adds."""
    work = rows * row_work
    if work < _LEAST_WORK or rows < 2 * least_rows:
        return Blocks(rows, rows or 1)
    count = min(
        max(min(2 * math.sqrt(work / _LEAST_WORK), _BLOCKS), work / MOST_WORK), rows / least_rows
    )
    count = int(count) // 2 * 2  # An even count leaves no core idle on the commonest machines.
    return Blocks(rows, round_up(-(-rows // count), multiple))


@helper
def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def map_blocks(function: Callable[[int, int], Result], blocks: Blocks) -> list[Result]:
    """`function(start, stop)` for each block, in order, on all threads."""
    return map_threads(lambda start: function(*blocks.edges(start)), blocks.starts)


def block_pass(one_block: Compiled) -> Compiled:
    """Turn a kernel of `(start, stop, ...)` into a pass of `(blocks, ...)` that sums its results.

    Compiled code may run a pass too, if it has a single block. A driver whose passes are too short
    to share among threads can therefore be compiled whole, and shed Python's cost for each step.
    """

    def on_threads(blocks: Blocks, *arguments: Any) -> float:
        partials = map_blocks(lambda start, stop: one_block(start, stop, *arguments), blocks)
        return sum(filter(None, partials), 0.0)

    def in_one_go(blocks: Blocks, *arguments: Any) -> Any:
        return one_block(0, blocks.rows, *arguments)

    return compile_as(on_threads, lambda _: in_one_go)
