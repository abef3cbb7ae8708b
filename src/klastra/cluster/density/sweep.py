"""DBSCAN in one search that meets each pair once, for rows too wide to prune well.

Each row counts its neighbours, and notes the first `min_samples - 1` of them. Two core rows are
joined as they meet. If either was not yet core, it has noted the other; so the notes settle the
remaining joins, and all border rows. They take `4 * min_samples` bytes a row.
"""

from typing import NamedTuple

import numpy as np

from klastra.cluster.density.core_sets import SPARSE, Connect, connecting, weighing
from klastra.compute import simd
from klastra.compute.compilation import helper, kernel
from klastra.neighbors.index import Index
from klastra.neighbors.task import begin, padded, sift, take, wanted
from klastra.neighbors.union_find import join

_MOST_NOTES = 128
_PROBES = 128


def suits_sweep(index: Index, limit: float, min_samples: int, weights: np.ndarray) -> bool:
    """Where nearly all rows are core, finding that out first lets the joins skip far more."""
    if not index.is_quadratic or weights.size or min_samples > _MOST_NOTES:
        return False
    if not index.node_count or len(index) < 16 * _PROBES:
        return True
    probes = np.arange(0, len(index), len(index) // _PROBES)
    weigh = weighing(index, limit, min_samples, weights)
    index.search("core rows", weigh, chosen=probes)
    return bool(np.mean(weigh.parents[probes] < 0) > 1 / 16)


def sweep(index: Index, limit: float, min_samples: int) -> tuple[np.ndarray, np.ndarray]:
    """The core rows' `parents`, and the notes, padded with -1."""
    parents = padded(len(index), SPARSE)
    parents[: len(index)] = np.arange(len(index))
    notes = np.full((len(index), min_samples - 1), -1, np.int32)
    task = _Sweep(connecting(index, limit, parents), np.zeros(len(index), np.int32), notes)
    index.search("core rows", task, looks_back=True)
    is_core = (notes[:, -1:] >= 0).all(axis=1)
    _join_noted(notes, is_core, parents)
    return parents, notes


class _Sweep(NamedTuple):
    connect: Connect
    counts: np.ndarray
    notes: np.ndarray

    def for_block(self) -> "_Sweep":
        return self._replace(connect=self.connect.for_block())

    def begin(self, slot: int, query: int) -> float:
        return begin(self.connect, slot, query)

    def sift(self, nodes: np.ndarray, node: int, slots: int) -> int:
        return sift(self.connect, nodes, node, slots)

    def wanted(self, slot: int, query: int, start: int) -> int:
        return wanted(self.connect, slot, query, start)

    def take(self, slot: int, query: int, position: int, distance: float) -> float:
        if position < query and _note(self, query, position) & _note(self, position, query):
            take(self.connect, slot, query, position, distance)
        return self.connect.limit


@helper
def _note(task: _Sweep, row: int, neighbor: int) -> bool:
    """Return whether the row is core now."""
    room = task.notes.shape[1]
    if simd.read(task.counts, row) >= room:
        return True
    at = simd.increment(task.counts, row)
    if at < room:
        simd.write(task.notes, (row, at), neighbor)
    return at + 1 >= room


@kernel
def _join_noted(notes: np.ndarray, is_core: np.ndarray, parents: np.ndarray) -> None:
    for row in range(len(notes)):
        if not is_core[row]:
            parents[row] = SPARSE
            continue
        for neighbor in notes[row]:
            if is_core[neighbor]:
                join(parents, row, neighbor)
