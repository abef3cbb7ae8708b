"""All rows within a radius of each query: counted in one search, and listed in a second.

Where searches are dear, the first also notes the rows as far as a query's room goes, and only the
queries that have more are searched again.
"""

from typing import Any, NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.neighbors.index import Index

_MOST_NOTES = 2**23


def find_within(index: Index, limit: float, queries: Any = None) -> tuple[np.ndarray, ...]:
    """All rows within the limit, as (reduced distances, rows, offsets) of a CSR matrix."""
    order = (queries or index).order

    def listing(offsets: np.ndarray) -> _List:
        found = np.empty(offsets[-1], np.int32), np.empty(offsets[-1])
        return _List(limit, index.order, order, offsets[:-1].copy(), offsets[1:], *found)

    room = min(len(index) // 32, _MOST_NOTES // len(order)) * index.is_quadratic
    starts = np.arange(len(order) + 1) * room
    index.search("neighbours", notes := listing(starts), queries=queries)
    counts = notes.cursors - starts[:-1]
    offsets, is_noted = np.append(0, counts.cumsum()), counts <= room
    found = listing(offsets)
    if room:
        places = is_noted.repeat(counts)
        noted = (np.arange(room) < (counts * is_noted)[:, None]).ravel()
        found.rows[places], found.distances[places] = notes.rows[noted], notes.distances[noted]
    if (again := np.flatnonzero(~is_noted.take(order))).size:
        index.search("neighbours", found, chosen=again, queries=queries)
    return found.distances, found.rows, offsets


class _List(NamedTuple):
    """Moves a cursor for each row found, and writes there if there is room."""

    limit: float
    order: np.ndarray
    query_order: np.ndarray
    cursors: np.ndarray
    stops: np.ndarray
    rows: np.ndarray
    distances: np.ndarray

    def for_block(self) -> "_List":
        return self

    def begin(self, slot: int, query: int) -> float:
        return self.limit

    def take(self, slot: int, query: int, position: int, distance: float) -> float:
        row = simd.read(self.query_order, query)
        at = simd.read(self.cursors, row)
        simd.write(self.cursors, row, at + 1)
        if at < simd.read(self.stops, row):
            simd.write(self.rows, at, simd.read(self.order, position))
            simd.write(self.distances, at, distance)
        return self.limit
