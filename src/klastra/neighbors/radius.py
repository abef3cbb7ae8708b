"""All rows within a radius of each query: counted in one search, and listed in a second."""

from typing import Any, NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.neighbors.index import Index


def find_within(index: Index, limit: float, queries: Any = None) -> tuple[np.ndarray, ...]:
    """All rows within the limit, as (reduced distances, rows, offsets) of a CSR matrix."""
    order = (queries or index).order
    offsets = np.zeros(len(order) + 1, np.int64)
    counting = _List(limit, index.order, order, offsets[1:], np.empty(0, np.int32), np.empty(0))
    index.search("neighbours", counting, queries=queries)
    np.cumsum(offsets, out=offsets)
    rows, distances = np.empty(offsets[-1], np.int32), np.empty(offsets[-1])
    listing = counting._replace(cursors=offsets[:-1].copy(), rows=rows, distances=distances)
    index.search("neighbours", listing, queries=queries)
    return distances, rows, offsets


class _List(NamedTuple):
    """Moves a cursor for each row found, and writes there if there is room."""

    limit: float
    order: np.ndarray
    query_order: np.ndarray
    cursors: np.ndarray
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
        if at < self.rows.size:
            simd.write(self.rows, at, simd.read(self.order, position))
            simd.write(self.distances, at, distance)
        return self.limit
