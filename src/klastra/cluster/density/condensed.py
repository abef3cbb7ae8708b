"""HDBSCAN's condensed tree (Campello, Moulavi and Sander 2013), built from the spanning tree.

As the distance falls, a cluster sheds parts that are too light to be clusters, until it splits into
several that are not, or is gone. The tree is built the other way, by Kruskal's steps. All edges of
one weight are taken in one step, as the definition asks, so no order of rows or edges matters. It
takes nearly linear time.
"""

from typing import NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.compilation import helper, kernel
from klastra.neighbors.spanning import SpanningTree
from klastra.neighbors.union_find import find


class Condensed(NamedTuple):
    """A child's number is below its parent's, so the root is last. All levels are distances."""

    parents: np.ndarray
    births: np.ndarray
    """The level at which a cluster splits off its parent."""
    deaths: np.ndarray
    """The level at which it splits or is gone."""
    masses: np.ndarray
    """Its weight at birth."""
    homes: np.ndarray
    """For each row, the last cluster that it is in."""
    levels: np.ndarray
    """For each row, the level at which it leaves that cluster."""


_STATE = np.dtype(
    [("mass", "f8"), ("cluster", "i4"), ("heirs", "i4"), ("step", "i4"), ("next", "i4")], align=True
)
"""Of a component: its weight; its cluster, or -1; how many clusters it took in during the last
step that changed it; and that step. The rows of a component without a cluster form a ring."""

_PART = np.dtype([("mass", "f8"), ("cluster", "i4"), ("root", "i4")], align=True)
"""A component as it was before the present step."""


def condense(tree: SpanningTree, weights: np.ndarray, least_mass: float) -> Condensed:
    ends, heights, size = tree.ends, tree.weights, len(tree.cores)
    masses = weights if weights.size else np.ones(size)
    least_mass = min(least_mass, masses.sum())  # There is always a root.
    if (heavy := np.flatnonzero(masses >= least_mass)).size:
        # Copies of a row would join at its core distance, and be a cluster from there on.
        places = heights.searchsorted(np.sort(tree.cores[heavy]))
        heavy = heavy[tree.cores[heavy].argsort()]
        ends = np.insert(ends, places, heavy[:, None], axis=0)
        heights = np.insert(heights, places, tree.cores[heavy])
    room = 2 * int(min(masses.sum() / least_mass + 1, size))
    found = Condensed(
        np.full(room, -1, np.int32),
        np.full(room, np.inf),
        np.empty(room),
        np.full(room, masses.sum()),
        np.empty(size, np.int32),
        np.empty(size),
    )
    states, sets = np.empty(size, _STATE), np.arange(size, dtype=np.int32)
    states["mass"], states["cluster"], states["step"], states["next"] = masses, -1, -1, sets
    count = _condense(ends, heights, float(least_mass), sets, states, np.empty(size, _PART), found)
    return Condensed._make([*(array[:count] for array in found[:4]), found.homes, found.levels])


@kernel
def _condense(
    ends: np.ndarray,
    heights: np.ndarray,
    least_mass: float,
    sets: np.ndarray,
    states: np.ndarray,
    parts: np.ndarray,
    found: Condensed,
) -> int:
    clusters = edge = 0
    while edge < heights.size:
        step, level, count = edge, heights[edge], 0
        while edge < heights.size and heights[edge] == level:
            for side in range(2):
                simd.prefetch(sets, ends[min(edge + 8, heights.size - 1), side])
            one, other = find(sets, ends[edge, 0]), find(sets, ends[edge, 1])
            count = _set_aside(states, one, step, parts, count)
            count = _set_aside(states, other, step, parts, count)
            sets[max(one, other)] = min(one, other)
            edge += 1
        for at in range(count):
            whole = states[find(sets, parts[at].root)]
            whole.mass += parts[at].mass
            whole.heirs += parts[at].cluster >= 0
            whole.cluster = max(whole.cluster, parts[at].cluster)
        for at in range(count):
            root = find(sets, parts[at].root)
            whole = states[root]
            if whole.heirs > 1 or (whole.heirs == 0 and whole.mass >= least_mass):
                found.deaths[clusters], whole.cluster, whole.heirs = level, clusters, 1
                clusters += 1
            _absorb(states, root, parts[at], level, found)
    return clusters


@helper
def _set_aside(states: np.ndarray, root: int, step: int, parts: np.ndarray, count: int) -> int:
    state = states[root]
    if state.step == step:
        return count
    parts[count].root, parts[count].mass, parts[count].cluster = root, state.mass, state.cluster
    state.mass, state.cluster, state.heirs, state.step = 0.0, -1, 0, step
    return count + 1


@helper
def _absorb(states: np.ndarray, root: int, part: np.record, level: float, found: Condensed) -> None:
    whole, row = states[root], part.root
    if whole.cluster < 0:
        whole.next, states[row].next = states[row].next, whole.next
    elif part.cluster < 0:
        while True:
            found.homes[row], found.levels[row], row = whole.cluster, level, states[row].next
            if row == part.root:
                break
    elif part.cluster != whole.cluster:
        found.parents[part.cluster], found.births[part.cluster] = whole.cluster, level
        found.masses[part.cluster] = part.mass
