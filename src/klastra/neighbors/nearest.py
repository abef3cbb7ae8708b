"""The nearest rows of each query. Of rows at equal distances, those met first are kept."""

from typing import Any, NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.rows import weight_of
from klastra.neighbors.index import Index
from klastra.neighbors.task import SLOTS
from klastra.neighbors.weights import summable

_SHIFT = 8


class Neighbors(NamedTuple):
    """By the query's position: its neighbours, nearest first, padded with -1 and infinity."""

    positions: np.ndarray
    distances: np.ndarray
    cores: np.ndarray
    """The least distance within which the rows weigh as much as was asked for."""


def find_nearest(
    index: Index,
    count: int,
    mass: float = 1,
    weights: np.ndarray | None = None,
    queries: Any = None,
) -> Neighbors:
    """`count` neighbours, and the core distances for a `mass`. `weights` are by position."""
    size = len(queries or index)
    if weights is None or not weights.size:
        weights, most = np.empty(0), int(mass)
    else:
        weights = summable(np.minimum(weights, mass), mass)
        most = int(np.sort(weights).cumsum().searchsorted(mass)) + 1
    found = Neighbors(np.empty((size, count), np.int32), np.empty((size, count)), np.empty(size))
    room = min(max(most, count), len(index)) + 1
    index.search(
        "nearest neighbours",
        _Nearest(found, float(mass), weights, room, *_lists(0)),
        queries=queries,
    )
    return found


def nearest_rows(index: Index, count: int, queries: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """By the query's row: the true distances to its nearest rows, and their numbers."""
    found, by_row = find_nearest(index, count, queries=queries), (queries or index).by_row
    rows = np.where(found.positions < 0, -1, index.order.take(found.positions))
    return by_row(index.metric.expand(found.distances)), by_row(rows, np.intp)


def core_distances(index: Index, mass: float, weights: np.ndarray | None = None) -> np.ndarray:
    """By position, the least true distance within which the rows weigh `mass`."""
    return index.metric.expand(find_nearest(index, 1, mass, weights).cores)


def _lists(room: int) -> tuple[np.ndarray, ...]:
    shape = SLOTS, room
    return np.empty(shape, np.int32), np.empty(shape), np.empty(SLOTS, np.int64), np.empty(SLOTS)


class _Nearest(NamedTuple):
    """Keeps a sorted list in each slot, no longer than the count and the mass need."""

    found: Neighbors
    mass: float
    weights: np.ndarray
    room: int
    positions: np.ndarray
    distances: np.ndarray
    sizes: np.ndarray
    masses: np.ndarray

    def for_block(self) -> "_Nearest":
        return _Nearest(*self[:4], *_lists(self.room))

    def begin(self, slot: int, query: int) -> float:
        simd.write(self.sizes, slot, 0)
        simd.write(self.masses, slot, 0.0)
        return np.inf

    def take(self, slot: int, query: int, position: int, distance: float) -> float:
        positions, distances = self.positions, self.distances
        at = size = simd.read(self.sizes, slot)
        while at >= _SHIFT and simd.read(distances, (slot, at - _SHIFT)) > distance:
            at -= _SHIFT
            simd.store(distances, (slot, at + 1), simd.load(distances, (slot, at), _SHIFT))
            simd.store(positions, (slot, at + 1), simd.load(positions, (slot, at), _SHIFT))
        while at and simd.read(distances, (slot, at - 1)) > distance:
            simd.write(distances, (slot, at), simd.read(distances, (slot, at - 1)))
            simd.write(positions, (slot, at), simd.read(positions, (slot, at - 1)))
            at -= 1
        simd.write(distances, (slot, at), distance)
        simd.write(positions, (slot, at), position)
        size, mass = size + 1, simd.read(self.masses, slot) + weight_of(self.weights, position)
        count = self.found.positions.shape[1]
        while size > count:
            rest = mass - weight_of(self.weights, simd.read(positions, (slot, size - 1)))
            if rest < self.mass:
                break
            size, mass = size - 1, rest
        simd.write(self.sizes, slot, size)
        simd.write(self.masses, slot, mass)
        is_full = size >= count and mass >= self.mass
        return simd.read(distances, (slot, size - 1)) if is_full else np.inf

    def end(self, slot: int, query: int) -> None:
        size, found = self.sizes[slot], self.found
        for at in range(found.positions.shape[1]):
            position, distance = -1, np.inf
            if at < size:
                position = simd.read(self.positions, (slot, at))
                distance = simd.read(self.distances, (slot, at))
            simd.write(found.positions, (query, at), position)
            simd.write(found.distances, (query, at), distance)
        mass, core = 0.0, np.inf
        for at in range(size):
            mass += weight_of(self.weights, simd.read(self.positions, (slot, at)))
            if mass >= self.mass:
                core = simd.read(self.distances, (slot, at))
                break
        found.cores[query] = core
