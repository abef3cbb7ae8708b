"""The minimum spanning tree, plain or under mutual reachability.

Borůvka's rounds find it, starting from each row's nearest neighbours; for few rows, Prim's steps
on the whole matrix do. Where edges tie, the tree is one of the lightest.
"""

from typing import NamedTuple

import numpy as np

from klastra.neighbors.boruvka import Forest, grow
from klastra.neighbors.cores import find_cores
from klastra.neighbors.index import Index
from klastra.neighbors.nearest import Neighbors, find_nearest
from klastra.neighbors.whole import WholeIndex

_LISTED = 12  # neighbours for each row
_TIE_SHARE = 2.0**-26  # half of the digits for the weight, and half for the tie


class SpanningTree(NamedTuple):
    """Edges between positions, lightest first. Parts with no way between them join at infinity."""

    ends: np.ndarray
    weights: np.ndarray
    cores: np.ndarray
    """Each position's core distance."""
    reduced_cores: np.ndarray


def find_spanning_tree(
    index: Index,
    mass: int = 1,
    weights: np.ndarray | None = None,
    alpha: float = 1,
    missing_core: float = np.inf,
    known: Neighbors | None = None,
) -> SpanningTree:
    """An edge weighs the most of its length over `alpha` and its ends' core distances.

    A row's core distance is the least within which the rows, itself included, weigh `mass`; or
    `missing_core`, if they never do. Unweighted rows can bring their lists, of `mass` or more.
    """
    metric, weights = index.metric, np.empty(0) if weights is None else weights
    neighbors, cores = _neighbors_and_cores(index, mass, weights, known)
    if missing_core < np.inf:
        cores[np.isinf(cores)] = metric.reduce(missing_core)
    cores = cores if alpha == 1 else metric.reduce(metric.expand(cores) * alpha)
    if isinstance(index, WholeIndex):
        ends, lengths = index.spanning_edges(cores)
    else:
        forest = Forest.of(np.arange(len(index)), cores, _floors(index, neighbors, cores))
        ends, lengths = grow(index, forest, neighbors)
    order = lengths.argsort()
    heights = metric.expand(lengths.take(order))
    return SpanningTree(
        ends.take(order, axis=0), heights / alpha, metric.expand(cores) / alpha, cores
    )


def edges_between(index: Index, groups: np.ndarray) -> np.ndarray:
    """The pairs of groups that the lightest tree among groups of rows links, lightest first."""
    groups, cores = index.by_position(groups), np.zeros(len(index))
    ends, lengths = grow(index, Forest.of(groups, cores, cores.copy()), _no_lists(index))
    return groups[ends[lengths.argsort()]]


def edges_under_cores(index: Index, cores: np.ndarray) -> np.ndarray:
    """The tree's edges, as pairs of rows, under the given reduced core distance of each row.

    Of edges whose weights agree to eight digits, that to the lower core distance is taken.
    """
    neighbors, cores = find_nearest(index, _LISTED), index.by_position(cores)
    floors = np.maximum(cores, neighbors.distances[:, -1])
    forest = Forest.of(np.arange(len(index)), cores, floors, _TIE_SHARE)
    return index.order[grow(index, forest, neighbors)[0]]


def _floors(index: Index, neighbors: Neighbors, cores: np.ndarray) -> np.ndarray:
    """Under each row's edges that its list lacks. Of equal rows, the first searches for all."""
    floors = np.maximum(cores, neighbors.distances[:, -1])
    if index.node_count:  # In a tree, a row that lists an earlier one first is a copy of that.
        floors[neighbors.positions[:, 0] < np.arange(len(index), dtype=np.int32)] = np.inf
    return floors


def _no_lists(index: Index) -> Neighbors:
    return Neighbors(np.empty((len(index), 0), np.int32), np.empty((len(index), 0)))


def _neighbors_and_cores(
    index: Index, mass: int, weights: np.ndarray, known: Neighbors | None
) -> tuple[Neighbors, np.ndarray]:
    if isinstance(index, WholeIndex):
        return _no_lists(index), index.cores(mass, weights)
    # Where searches cost most, longer lists spare more of them.
    least, most = (_LISTED, 64) if index.is_quadratic else (6, 32)
    if weights.size or mass > most:
        return find_nearest(index, _LISTED), find_cores(index, mass, weights)
    neighbors = known or find_nearest(index, max(mass, least))
    return neighbors, neighbors.distances[:, mass - 1].copy()
