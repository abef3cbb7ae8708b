"""Borůvka's rounds, which join the components of a forest into a minimum spanning tree.

In each round every component but the largest takes its lightest edge to another. A row remembers
the lightest such edge that it knows, from its list of nearest neighbours or from a search, and a
floor under those that it does not know. It searches only if that floor is below its component's
best, and skips the nodes that lie within its component (March, Ram and Gray 2010).

Memory is linear. Where edges tie, the tree is one of the lightest, and the same on any number of
threads.
"""

from typing import NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import block_pass, split
from klastra.compute.compilation import helper, kernel
from klastra.neighbors.index import Index
from klastra.neighbors.nearest import Neighbors
from klastra.neighbors.task import SLOTS, bits_unlike, padded
from klastra.neighbors.union_find import find, number_sets

_REMEMBERED = 1024  # components, whose best weight a block keeps track of


class Forest(NamedTuple):
    """By position. All distances are reduced."""

    components: np.ndarray
    cores: np.ndarray
    targets: np.ndarray
    """The far end of the lightest known edge out of the component, or -1."""
    weights: np.ndarray
    floors: np.ndarray
    tie_share: float
    """The share of its lower core distance that an edge adds to the higher, to part ties."""

    @classmethod
    def of(
        cls, groups: np.ndarray, cores: np.ndarray, floors: np.ndarray, tie_share: float = 0.0
    ) -> "Forest":
        size = len(groups)
        components = np.concatenate([groups, padded(0, 0)], dtype=np.int32)
        edges = np.arange(size, dtype=np.int32), np.full(size, np.inf)
        return cls(components, cores, *edges, floors, tie_share)


def grow(index: Index, forest: Forest, neighbors: Neighbors) -> tuple[np.ndarray, np.ndarray]:
    """The ends and the weights of the edges that join all components."""
    size, count = len(index), int(forest.components.max()) + 1
    ends, lengths = np.empty((count - 1, 2), np.int32), np.empty(count - 1)
    margin, room = 1.3 if index.is_quadratic else 1.0, np.empty(size, np.int64)
    sizes = np.bincount(forest.components[:size]).astype(np.int32)
    all_best, leaders = np.empty(count), np.empty(count, np.int32)
    while count > 1:
        _consult_lists(split(size, 40 * neighbors.positions.shape[1] + 40), forest, neighbors)
        best = all_best[:count]
        best.fill(np.inf)
        doubtful = room[: _find_doubtful(forest, sizes[:count].argmax(), best, leaders, room)]
        if doubtful.size:
            task = _LightestEdge.of(forest, index.label_ranges(forest.components), best, margin)
            index.search("spanning tree", task, chosen=doubtful)
        left = slice(len(ends) + 1 - count, None)
        count = _merge(forest, doubtful, best, leaders, sizes, ends[left], lengths[left])
    return ends, lengths


def lightest_ways_out(index: Index, groups: np.ndarray, cores: np.ndarray) -> np.ndarray:
    """For each group of rows, its lightest edge to another. Cores and weights are reduced."""
    groups, cores = index.by_position(groups), index.by_position(cores)
    forest = Forest.of(groups, cores, cores.copy())
    best, ranges = np.full(groups.max() + 1, np.inf), index.label_ranges(forest.components)
    index.search("nearest clusters", _LightestEdge.of(forest, ranges, best, 1.0))
    np.minimum.at(best, groups, forest.weights)
    return best


@helper
def _weigh(forest: Forest, row: int, other: int, distance: float) -> float:
    """An edge's weight, if that is above the row's own core distance."""
    core = simd.read(forest.cores, other)
    if forest.tie_share:
        own = simd.read(forest.cores, row)
        core = max(core, own) + forest.tie_share * min(core, own)
    return max(distance, core)


@block_pass
@kernel
def _consult_lists(start: int, stop: int, forest: Forest, neighbors: Neighbors) -> None:
    """Replace each edge that has come to lie within a component by the best one listed."""
    components = forest.components
    for row in range(start, stop):
        own, target = simd.read(components, row), simd.read(forest.targets, row)
        if target < 0 or simd.read(components, target) != own:
            continue
        target, lightest = np.int32(-1), np.inf
        for at in range(neighbors.positions.shape[1]):
            other = max(simd.read(neighbors.positions, (row, at)), np.int32(0))
            weight = _weigh(forest, row, other, simd.read(neighbors.distances, (row, at)))
            weight = weight if simd.read(components, other) != own else np.inf
            target, lightest = other if weight < lightest else target, min(weight, lightest)
        simd.write(forest.targets, row, target)
        simd.write(forest.weights, row, max(lightest, simd.read(forest.cores, row)))


@kernel
def _find_doubtful(
    forest: Forest, largest: int, best: np.ndarray, leaders: np.ndarray, doubtful: np.ndarray
) -> int:
    """Find each component's best known edge, and list the rows that could have a better one.

    The largest component sits the round out, which its `best` of -1 shows.
    """
    for row in range(doubtful.size):
        _offer(forest, row, best, leaders)
    best[largest], count = -1.0, 0
    for row in range(doubtful.size):
        simd.write(doubtful, count, row)
        count += simd.read(forest.floors, row) < simd.read(best, simd.read(forest.components, row))
    return count


@helper
def _offer(forest: Forest, row: int, best: np.ndarray, leaders: np.ndarray) -> None:
    component, weight = simd.read(forest.components, row), simd.read(forest.weights, row)
    known = simd.read(best, component)
    if 64 * best.size < forest.weights.size and weight > known:  # Only then is it predictable.
        return
    simd.write(leaders, component, row if weight <= known else simd.read(leaders, component))
    simd.write(best, component, min(weight, known))


@kernel
def _merge(
    forest: Forest,
    searched: np.ndarray,
    best: np.ndarray,
    leaders: np.ndarray,
    sizes: np.ndarray,
    ends: np.ndarray,
    lengths: np.ndarray,
) -> int:
    """Take the components' best edges, number the new components, and return their count."""
    for row in searched:
        _offer(forest, row, best, leaders)
    room = simd.heap_array(1, best.size, leaders)
    parents, components, taken, outside = room[0], forest.components, 0, 0
    for component in range(best.size):
        parents[component] = component
        outside = leaders[component] if best[component] < 0 else outside
    for component in range(best.size):
        if best[component] < 0:
            continue
        row = leaders[component]
        target = forest.targets[row] if best[component] < np.inf else outside
        one, other = find(parents, component), find(parents, components[target])
        if one != other:  # Only edges of equal weight can close a cycle.
            parents[max(one, other)] = min(one, other)
            ends[taken, 0], ends[taken, 1], lengths[taken] = row, target, best[component]
            taken += 1
    count = number_sets(parents)
    for component in range(best.size):  # No new number is above the old.
        size, sizes[component] = sizes[component], 0
        simd.write(sizes, parents[component], simd.read(sizes, parents[component]) + size)
    for row in range(forest.targets.size):
        simd.write(components, row, simd.read(parents, simd.read(components, row)))
    simd.release(room)
    return count


class _LightestEdge(NamedTuple):
    """Finds a row's lightest edge out of its component, if that is near the component's best.

    Searching a `margin` further raises the row's floor, and spares it later rounds. What a block
    learns of a component's best stays its own, so that no result depends on timing.
    """

    forest: Forest
    ranges: np.ndarray
    best: np.ndarray
    margin: float
    own: np.ndarray
    limits: np.ndarray
    seen: np.ndarray
    seen_best: np.ndarray

    @classmethod
    def of(
        cls, forest: Forest, ranges: np.ndarray, best: np.ndarray, margin: float
    ) -> "_LightestEdge":
        slots = np.zeros(SLOTS, np.int32), np.empty(SLOTS)
        seen = np.full(_REMEMBERED, -1, np.int32), np.empty(_REMEMBERED)
        return cls(forest, ranges, best, margin, *slots, *seen)

    def for_block(self) -> "_LightestEdge":
        return self.of(*self[:4])

    def begin(self, slot: int, query: int) -> float:
        forest, own = self.forest, simd.read(self.forest.components, query)
        best = _best_seen(self, own)
        limit = min(simd.read(forest.weights, query), best * self.margin)
        simd.write(self.own, slot, own)
        simd.write(self.limits, slot, limit)
        return limit if simd.read(forest.floors, query) < best else 0.0

    def sift(self, nodes: np.ndarray, node: int, slots: int) -> int:
        component = simd.read(self.ranges, (node, 0))
        if component != simd.read(self.ranges, (node, 1)):
            return slots
        return slots & bits_unlike(self.own, 0, component)

    def wanted(self, slot: int, query: int, start: int) -> int:
        return bits_unlike(self.forest.components, start, simd.read(self.own, slot))

    def take(self, slot: int, query: int, position: int, distance: float) -> float:
        forest, own = self.forest, simd.read(self.own, slot)
        limit = simd.read(self.limits, slot)
        if simd.read(forest.components, position) == own:
            return limit
        best = _best_seen(self, own)
        weight = max(_weigh(forest, query, position, distance), simd.read(forest.cores, query))
        if weight < simd.read(forest.weights, query):
            simd.write(forest.targets, query, position)
            simd.write(forest.weights, query, weight)
            best = min(best, weight)
            simd.write(self.seen, own & _REMEMBERED - 1, own)
            simd.write(self.seen_best, own & _REMEMBERED - 1, best)
        limit = min(limit, weight, best * self.margin)
        simd.write(self.limits, slot, limit)
        return limit if simd.read(forest.floors, query) < limit else 0.0

    def end(self, slot: int, query: int) -> None:
        floor = max(simd.read(self.forest.floors, query), simd.read(self.limits, slot))
        simd.write(self.forest.floors, query, floor)


@helper
def _best_seen(task: _LightestEdge, component: int) -> float:
    place = component & _REMEMBERED - 1
    if simd.read(task.seen, place) == component:
        return simd.read(task.seen_best, place)
    return simd.read(task.best, component)
