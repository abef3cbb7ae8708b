"""Core distances: the least distance from each row within which the rows weigh a given mass.

A query gathers the rows that it meets, unsorted, and now and then drops those that are too far to
matter, by Hoare's selection. That takes time in proportion to the rows met.
"""

from typing import NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.compilation import helper
from klastra.compute.rows import weight_of
from klastra.neighbors.index import Index
from klastra.neighbors.task import SLOTS
from klastra.neighbors.weights import summable

_DISTANCE, _WEIGHT = range(2)
_SIZE, _ROOM, _MASS, _LIMIT = range(4)


def find_cores(index: Index, mass: float, weights: np.ndarray) -> np.ndarray:
    """Reduced, and by position like the weights. Infinite where the mass is never reached."""
    cores, most = np.empty(len(index)), int(mass)
    if weights.size:
        weights = summable(np.minimum(weights, mass), mass)
        most = int(np.sort(weights[weights > 0]).cumsum().searchsorted(mass)) + 1
    task = _Core(float(mass), weights, cores, _room_for(min(most, len(index))), *_scratch(0))
    index.search("core distances", task)
    return cores


@helper
def _room_for(size: int) -> int:
    return size + size // 2 + 4


def _scratch(room: int) -> tuple[np.ndarray, np.ndarray]:
    return np.empty((SLOTS + 1, 2, room)), np.empty((SLOTS, 4))


class _Core(NamedTuple):
    mass: float
    weights: np.ndarray
    cores: np.ndarray
    room: int
    met: np.ndarray
    """By slot, the distances and the weights of the rows gathered; and a spare slot."""
    states: np.ndarray

    def for_block(self) -> "_Core":
        return _Core(*self[:4], *_scratch(self.room))

    def begin(self, slot: int, query: int) -> float:
        state = self.states[slot]
        state[_SIZE], state[_ROOM], state[_MASS], state[_LIMIT] = 0, 0, 0, np.inf
        return np.inf

    def take(self, slot: int, query: int, position: int, distance: float) -> float:
        states, weight = self.states, weight_of(self.weights, position)
        size = np.int64(simd.read(states, (slot, _SIZE)))
        mass = simd.read(states, (slot, _MASS)) + weight
        simd.write(self.met, (slot, _DISTANCE, size), distance)
        simd.write(self.met, (slot, _WEIGHT, size), weight)
        size += weight > 0
        if mass >= self.mass and size > simd.read(states, (slot, _ROOM)):
            states[slot, _LIMIT] = _select(self.met, slot, size, self.mass)
            size = _drop_beyond(self.met, slot, size, states[slot, _LIMIT], self.mass)
            states[slot, _ROOM] = _room_for(size) - 1
        simd.write(states, (slot, _SIZE), size)
        simd.write(states, (slot, _MASS), mass)
        return simd.read(states, (slot, _LIMIT))

    def end(self, slot: int, query: int) -> None:
        size, is_reached = np.int64(self.states[slot, _SIZE]), self.states[slot, _MASS] >= self.mass
        self.cores[query] = _select(self.met, slot, size, self.mass) if is_reached else np.inf


@helper
def _select(met: np.ndarray, slot: int, size: int, mass: float) -> float:
    """The least of a slot's distances up to which its weights reach the mass."""
    while True:
        pivot = simd.read(met, (slot, _DISTANCE, size // 2))
        below, up_to = _masses_around(met, slot, size, pivot)
        if below < mass <= up_to:
            return pivot
        side, kept = 1.0 if mass <= below else -1.0, 0
        for at in range(size):
            distance = simd.read(met, (slot, _DISTANCE, at))
            simd.write(met, (SLOTS, _DISTANCE, kept), distance)
            simd.write(met, (SLOTS, _WEIGHT, kept), simd.read(met, (slot, _WEIGHT, at)))
            kept += (pivot - distance) * side > 0
        slot, size, mass = SLOTS, kept, mass if side > 0 else mass - up_to


@helper
def _masses_around(met: np.ndarray, slot: int, size: int, pivot: float) -> tuple[float, float]:
    """The weight below the pivot, and that up to it."""
    pivots = simd.splat(pivot, 8)
    lower = not_higher = simd.splat(0.0, 8)
    for at in range(0, size - 7, 8):
        distances = simd.load(met, (slot, _DISTANCE, at), 8)
        weights = simd.load(met, (slot, _WEIGHT, at), 8)
        lower += simd.select(distances < pivots, weights, 0.0)
        not_higher += weights - simd.select(pivots < distances, weights, 0.0)
    below, up_to = simd.lane_sum(lower), simd.lane_sum(not_higher)
    for at in range(size & -8, size):
        distance, weight = (
            simd.read(met, (slot, _DISTANCE, at)),
            simd.read(met, (slot, _WEIGHT, at)),
        )
        below, up_to = below + weight * (distance < pivot), up_to + weight * (distance <= pivot)
    return below, up_to


@helper
def _drop_beyond(met: np.ndarray, slot: int, size: int, limit: float, mass: float) -> int:
    """Keep what is nearer than the limit, and one entry at it that is heavy enough alone."""
    kept = 0
    for at in range(size):
        distance = simd.read(met, (slot, _DISTANCE, at))
        simd.write(met, (slot, _DISTANCE, kept), distance)
        simd.write(met, (slot, _WEIGHT, kept), simd.read(met, (slot, _WEIGHT, at)))
        kept += distance < limit
    met[slot, _DISTANCE, kept], met[slot, _WEIGHT, kept] = limit, mass
    return kept + 1
