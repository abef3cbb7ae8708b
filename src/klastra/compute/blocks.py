"""Block, then combine: how a pass over the rows is cut up.

A pass maps a function over blocks of rows and combines the partial results in the blocks' order.
The edges depend on the size of the work alone, never on the number of threads, so a result is the
same to the last bit on any number of them.
"""

from typing import NamedTuple

ROW_MULTIPLE = 128
"""Blocks start on multiples of this, which is a whole number of vectors on any processor."""

# Work is counted in multiply-adds, of which a core does some 20 in a nanosecond.
_LEAST_WORK = 3e6  # Below this, waking a thread costs more than it saves.
_MOST_WORK = 1e9  # Above this, Ctrl-C would have to wait.
_BLOCKS = 16


class Block(NamedTuple):
    number: int
    start: int
    stop: int

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)


def split(
    rows: int, row_work: float, least_rows: float = 1, multiple: int = ROW_MULTIPLE
) -> list[Block]:
    """Equal blocks that cover `rows` rows, each row costing about `row_work` multiply-adds."""
    work = rows * row_work
    count = max(min(work / _LEAST_WORK, _BLOCKS), work / _MOST_WORK)
    count = min(count, rows / least_rows)
    if count < 2:
        return [Block(0, 0, rows)]
    count = int(count) // 2 * 2  # An even count leaves no core idle on the commonest machines.
    size = round_up(-(-rows // count), multiple)
    starts = range(0, rows, size)
    return [Block(number, start, min(start + size, rows)) for number, start in enumerate(starts)]


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
