"""The nearest rows of each query. Of rows at equal distances, those met first are kept."""

from typing import Any, NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.neighbors.index import Index
from klastra.neighbors.lowest import find_lowest_labels

_SHIFT = 8


class Neighbors(NamedTuple):
    """By the query's position: its neighbours, nearest first, padded with -1 and infinity."""

    positions: np.ndarray
    distances: np.ndarray


def find_nearest(index: Index, count: int, queries: Any = None) -> Neighbors:
    shape = len(queries or index), count
    found = Neighbors(np.empty(shape, np.int32), np.empty(shape))
    known = np.empty(0, np.int32) if queries else index.start_lists(*found)
    index.search("nearest neighbours", _Nearest(*found, known), queries=queries)
    return found


def nearest_rows(index: Index, count: int, queries: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """By the query's row: the true distances to its nearest rows, and their numbers."""
    found, by_row = find_nearest(index, count, queries), (queries or index).by_row
    rows = np.where(found.positions < 0, -1, index.order.take(found.positions))
    return by_row(index.metric.expand(found.distances)), by_row(rows, np.intp)


def nearest_row(index: Index, queries: Index) -> tuple[np.ndarray, np.ndarray]:
    """By the query's row: the distance to its nearest row, and the lowest such row's number."""
    positions, distances = find_nearest(index, 2, queries)
    if (positions[:, 0] < 0).any():
        raise ValueError("Some rows have no finite distance to any row of the fit.")
    rows = index.order.take(positions[:, 0])
    if (tied := np.flatnonzero(distances[:, 0] == distances[:, 1])).size:
        limits = np.nextafter(distances[:, 0], np.inf)
        find_lowest_labels(index, limits, index.row_numbers, rows, tied, queries)
    return queries.by_row(index.metric.expand(distances[:, 0])), queries.by_row(rows)


class _Nearest(NamedTuple):
    """Keeps each query's list sorted."""

    positions: np.ndarray
    distances: np.ndarray
    known: np.ndarray
    """By query, the start of the run of rows that its list holds the nearest of. May be empty."""

    def for_block(self) -> "_Nearest":
        return self

    def begin(self, slot: int, query: int) -> float:
        if self.known.size:
            return simd.read(self.distances, (query, self.distances.shape[1] - 1))
        for at in range(self.positions.shape[1]):
            simd.write(self.positions, (query, at), -1)
            simd.write(self.distances, (query, at), np.inf)
        return np.inf

    def wanted(self, slot: int, query: int, start: int) -> int:
        return 0 if self.known.size and simd.read(self.known, query) == start else -1

    def take(self, slot: int, query: int, position: int, distance: float) -> float:
        positions, distances = self.positions, self.distances
        at = last = positions.shape[1] - 1
        while at >= _SHIFT and simd.read(distances, (query, at - _SHIFT)) > distance:
            at -= _SHIFT
            simd.store(distances, (query, at + 1), simd.load(distances, (query, at), _SHIFT))
            simd.store(positions, (query, at + 1), simd.load(positions, (query, at), _SHIFT))
        while at and simd.read(distances, (query, at - 1)) > distance:
            simd.write(distances, (query, at), simd.read(distances, (query, at - 1)))
            simd.write(positions, (query, at), simd.read(positions, (query, at - 1)))
            at -= 1
        simd.write(distances, (query, at), distance)
        simd.write(positions, (query, at), position)
        return simd.read(distances, (query, last))
