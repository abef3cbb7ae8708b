"""A bounded cache of lines: for some clusters, their values to all clusters.

A line is brought up to date only when it is read, by replaying the merges since. That touches one
line, where updating a column of a matrix would touch them all. A line that was dropped is worked
out from the rows again.
"""

import math
from typing import NamedTuple

import numpy as np

from klastra.cluster.hierarchy.lines import Lines
from klastra.cluster.hierarchy.merging import Clusters, updated
from klastra.compute import simd
from klastra.compute.blocks import block_pass, round_up, split
from klastra.compute.compilation import helper, kernel
from klastra.compute.progress import report
from klastra.neighbors.whole import LINE_MULTIPLE

ABSENT, GONE = -1, -2

_MOST_VALUES = 2**25
MOST_WHOLE = math.isqrt(_MOST_VALUES) - LINE_MULTIPLE
"""Up to this many clusters, all lines fit."""
_LEAST_LINES = 256
_BATCH = 64
_MERGE = np.dtype([("kept", "i4"), ("other", "i4"), ("weights", "f8", 2), ("value", "f8")])


class Shelf(NamedTuple):
    """The cache's arrays. Clusters go by their column; a merged one has that of its head."""

    linkage: int
    lines: np.ndarray
    heads: np.ndarray
    weights: np.ndarray
    slots: np.ndarray
    """Which of the lines is the cluster's; `ABSENT` if none, `GONE` once it is merged away."""
    stamps: np.ndarray
    """How many of the logged merges its line reflects."""
    uses: np.ndarray
    """The `clock` when its line was last read."""
    log: np.ndarray
    logged: np.ndarray
    clock: np.ndarray

    @classmethod
    def of(cls, clusters: Clusters, heads: np.ndarray, lines: np.ndarray) -> "Shelf":
        """No line is filled yet."""
        size, weights = len(heads), clusters.weights.take(heads)
        marks = np.full(size, ABSENT), np.zeros(size, np.int64), np.zeros(size, np.int64)
        counters = np.zeros(1, np.int64), np.zeros(1, np.int64)
        return cls(
            clusters.linkage, lines, heads, weights, *marks, np.empty(size, _MERGE), *counters
        )


class LineCache:
    def __init__(self, clusters: Clusters, lines: Lines) -> None:
        self._clusters, self._source = clusters, lines
        heads = np.flatnonzero(clusters.counts)
        width = round_up(len(heads), LINE_MULTIPLE)
        self._store = np.empty(min(max(_MOST_VALUES // width, _LEAST_LINES), len(heads)) * width)
        self.shelf = self._arrange(heads)
        if len(self.shelf.lines) == len(heads):
            self._fill_all()

    @property
    def is_whole(self) -> bool:
        return not (self.shelf.slots == ABSENT).any()

    def fetch(self, missing: np.ndarray, near: int, count: int) -> None:
        """Work out the missing lines; and up to `count` in all, of small clusters `near` one."""
        shelf, counts = self.shelf, self._clusters.counts
        if (extra := min(count, _BATCH) - len(missing)) > 0 and shelf.slots[near] >= 0:
            others = np.flatnonzero((shelf.slots == ABSENT) & (counts.take(shelf.heads) <= _BATCH))
            if len(others) > extra:
                others = others[
                    shelf.lines[shelf.slots[near]].take(others).argpartition(extra)[:extra]
                ]
            missing = np.union1d(missing, others)
        shelf.slots[missing] = self._free_slots(len(missing))
        shelf.clock[0] += 1
        shelf.stamps[missing], shelf.uses[missing] = 0, shelf.clock[0]
        shelf.lines[shelf.slots[missing], len(shelf.heads) :] = np.inf
        self._source.fill(shelf.heads[missing], len(shelf.heads), shelf.lines, shelf.slots[missing])

    def drop_columns(self) -> None:
        """Go on with only the clusters that are left, and keep their lines."""
        old = self.shelf
        new = self.shelf = self._arrange(old.heads[old.slots != GONE])
        columns = np.empty(len(self._clusters.counts), np.int64)
        columns[old.heads] = np.arange(len(old.heads))
        columns = columns.take(new.heads)
        cached = np.flatnonzero(old.slots[columns] >= 0)
        cached = cached[old.slots[columns[cached]].argsort()]
        new.slots[cached], new.uses[:], new.clock[:] = (
            range(len(cached)),
            old.uses[columns],
            old.clock,
        )
        _refresh_all(split(len(cached), 30 * len(old.heads), multiple=1), old, columns[cached])
        _move_lines(old.lines, old.slots[columns[cached]], columns, new.lines)

    def _arrange(self, heads: np.ndarray) -> Shelf:
        clusters, size, width = self._clusters, len(heads), round_up(len(heads), LINE_MULTIPLE)
        heads = heads[(clusters.counts[heads] > 1).argsort(kind="stable")]
        self._source.fix(heads)
        lines = self._store[: min(len(self._store) // width, size) * width].reshape(-1, width)
        return Shelf.of(clusters, heads, lines)

    def _fill_all(self) -> None:
        """Where all lines fit, each pair is measured once."""
        shelf, size = self.shelf, len(self.shelf.heads)
        shelf.slots[:], shelf.lines[:, size:] = np.arange(size), np.inf
        for start in range(0, size, 2 * _BATCH):
            stop = min(start + 2 * _BATCH, size)
            self._source.fill(shelf.heads[start:stop], stop, shelf.lines, shelf.slots[start:stop])
            report("distances", stop * stop // size, size)
        _mirror(split(size, 20 * size), shelf.lines)

    def _free_slots(self, count: int) -> np.ndarray:
        """If lines must go, those of small clusters go first, and those that were long unread."""
        shelf, room = self.shelf, len(self.shelf.lines)
        cached = np.flatnonzero(shelf.slots >= 0)
        if (excess := len(cached) + count - room) > 0:
            uses = shelf.uses[cached]
            worths = (
                uses + self._clusters.counts[shelf.heads[cached]] + 2**31 * (uses == shelf.clock)
            )
            shelf.slots[cached[worths.argpartition(excess)[:excess]]] = ABSENT
        is_free = np.ones(room + 1, bool)
        is_free[shelf.slots[cached]] = False
        return np.flatnonzero(is_free[:room])[:count]


@block_pass
@kernel
def _mirror(start: int, stop: int, lines: np.ndarray) -> None:
    for top in range(start, stop, 8):
        for column in range(top, len(lines)):
            for row in range(top, min(top + 8, stop, column)):
                simd.write(lines, (row, column), simd.read(lines, (column, row)))


@block_pass
@kernel
def _refresh_all(start: int, stop: int, shelf: Shelf, cached: np.ndarray) -> None:
    for at in range(start, stop):
        _replay(shelf, cached[at])


@kernel
def _move_lines(old: np.ndarray, slots: np.ndarray, columns: np.ndarray, new: np.ndarray) -> None:
    """The two share their memory. Slots rise, so no line lands on one that has yet to move."""
    line = simd.heap_array(1, new.shape[1], new)
    for column in range(columns.size, new.shape[1]):
        line[0, column] = np.inf
    for at in range(slots.size):
        for column in range(columns.size):
            simd.write(line, (0, column), simd.read(old, (slots[at], simd.read(columns, column))))
        for column in range(0, new.shape[1], LINE_MULTIPLE):
            simd.store(new, (at, column), simd.load(line, (0, column), LINE_MULTIPLE))
    simd.release(line)


@helper
def refresh(shelf: Shelf, cluster: int) -> None:
    _replay(shelf, cluster)
    shelf.uses[cluster] = shelf.clock[0]


@helper
def _replay(shelf: Shelf, cluster: int) -> None:
    line, own = shelf.lines[shelf.slots[cluster]], shelf.weights[cluster]
    for at in range(shelf.stamps[cluster], shelf.logged[0]):
        step = shelf.log[np.uint64(at)]
        to_kept, to_other = simd.read(line, step.kept), simd.read(line, step.other)
        one, other = step.weights[0], step.weights[1]
        value = updated(shelf.linkage, to_kept, to_other, one, other, own, step.value)
        simd.write(line, step.kept, value)
        simd.write(line, step.other, np.inf)
    line[cluster], shelf.stamps[cluster] = np.inf, shelf.logged[0]


@helper
def merge_lines(shelf: Shelf, kept: int, other: int) -> None:
    refresh(shelf, kept)
    refresh(shelf, other)
    line, other_line = shelf.lines[shelf.slots[kept]], shelf.lines[shelf.slots[other]]
    value, one, two = line[other], shelf.weights[kept], shelf.weights[other]
    for column in range(shelf.weights.size):
        to_kept, to_other = simd.read(line, column), simd.read(other_line, column)
        own = simd.read(shelf.weights, column)
        simd.write(line, column, updated(shelf.linkage, to_kept, to_other, one, two, own, value))
    step = shelf.log[shelf.logged[0]]
    step.kept, step.other, step.value = kept, other, value
    step.weights[0], step.weights[1] = one, two
    shelf.logged[0] += 1
    shelf.stamps[kept], shelf.weights[kept], shelf.slots[other] = shelf.logged[0], one + two, GONE
