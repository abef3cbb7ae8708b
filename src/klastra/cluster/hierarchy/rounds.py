"""Merges in rounds, while a tree of the centroids finds nearest clusters cheaply.

Under these linkages a merge never brings a cluster nearer to a third. So all pairs that are each
other's nearest can be merged at once, and a cluster keeps a nearest that was not touched (Sumengen
et al. 2021; Yu et al. 2021). The distance between centroids bounds the value from below, which
prunes the search. In a few columns a round merges a fifth of the clusters in n log n time. The
rounds stop when they would cost more than they spare the chain.
"""

import math
from typing import NamedTuple

import numpy as np

from klastra.cluster.hierarchy.merging import (
    AVERAGE,
    MEAN_SQUARE,
    WARD,
    Clusters,
    goes_by_centroids,
    merge_above,
    ward_factor,
)
from klastra.compute import simd
from klastra.compute.compilation import helper, kernel
from klastra.compute.pairs import EUCLIDEAN, MANHATTAN
from klastra.compute.points import dense_distance
from klastra.compute.progress import report
from klastra.compute.rows import read_only
from klastra.neighbors.metric import Metric
from klastra.neighbors.task import SLOTS
from klastra.neighbors.tree_index import TreeIndex
from klastra.neighbors.union_find import find

_FEWEST = 400
_ROUND_COST = 4e5  # nanoseconds, spent in Python
_PROBED = 32  # One query in this many shows what a round would cost.
_SLACK = 1 + 1e-9  # Covers the rounding of centroids.


class Points(NamedTuple):
    """Rows with coordinates."""

    rows: np.ndarray
    weights: np.ndarray
    tile: int
    is_rooted: bool
    """Whether the values are means of the square roots of what the tile gives."""


def merge_in_rounds(clusters: Clusters, points: Points) -> None:
    size, columns = points.rows.shape
    heads, share = np.arange(size), 0.15
    nearest, values = np.full(size, -1), np.empty(size)
    while len(heads) > _FEWEST:
        # In nanoseconds: what the chain takes for a merge, and a round besides its search.
        spared = len(heads) * (2 + columns / 30 * goes_by_centroids(clusters.linkage))
        budget = share * len(heads) * spared - len(heads) * (60 + 6 * columns) - _ROUND_COST
        if budget < 0 or not _find_nearest(clusters, points, heads, nearest, values, budget):
            return
        count = len(heads)
        heads = heads[
            : _merge_mutual(
                clusters, heads, nearest, values, points.weights, np.arange(size, dtype=np.int32)
            )
        ]
        share = (share + 1 - len(heads) / count) / 2
        report("merges", size - len(heads), size - 1)


def _find_nearest(
    clusters: Clusters,
    points: Points,
    heads: np.ndarray,
    nearest: np.ndarray,
    values: np.ndarray,
    budget: float,
) -> bool:
    """Give each cluster that has lost its nearest a new one, unless that would cost too much."""
    index = TreeIndex(
        read_only(clusters.centroids.take(heads, axis=0)), Metric("", {}, points.tile)
    )
    heads = heads.take(index.order)
    rows, edges = clusters.members(heads[:0] if goes_by_centroids(clusters.linkage) else heads)
    sorted_points = points._replace(
        rows=points.rows.take(rows, axis=0), weights=points.weights[rows]
    )
    weights = clusters.weights.take(heads)
    works = np.zeros(len(heads))
    task = _NearestCluster(
        clusters.linkage,
        sorted_points,
        edges,
        heads,
        weights,
        weights.min(),
        clusters.spreads.take(heads),
        nearest,
        values,
        works,
        np.empty(0),
    )
    stale = np.flatnonzero(nearest.take(heads) < 0)
    if len(stale) > 2 * _PROBED * SLOTS // 4:
        # Whole groups of neighbours, as in the search itself.
        is_probe = np.arange(len(stale)) // (SLOTS // 4) % _PROBED == _PROBED // 2
        work = index.search("nearest clusters", task, chosen=stale[is_probe])
        if (work / 60 + works.sum()) / is_probe.mean() > budget:
            return False
        stale = stale[~is_probe]
    index.search("nearest clusters", task, chosen=stale)
    return True


class _NearestCluster(NamedTuple):
    """By position in the tree of centroids, except `nearest` and `values`, which are by head."""

    linkage: int
    points: Points
    edges: np.ndarray
    heads: np.ndarray
    weights: np.ndarray
    lightest: float
    spreads: np.ndarray
    nearest: np.ndarray
    values: np.ndarray
    works: np.ndarray
    """About how many nanoseconds each query spent on candidates."""
    best: np.ndarray

    def for_block(self) -> "_NearestCluster":
        return self._replace(best=np.empty(SLOTS))

    def begin(self, slot: int, query: int) -> float:
        simd.write(self.best, slot, np.inf)
        return np.inf

    def take(self, slot: int, query: int, position: int, distance: float) -> float:
        best, own = simd.read(self.best, slot), simd.read(self.weights, query)
        if position != query:
            pairs = 1
            if self.linkage == WARD:
                value = distance * ward_factor(own, simd.read(self.weights, position))
            elif self.linkage == MEAN_SQUARE:
                value = distance + (self.spreads[query] + self.spreads[position])
            else:
                value, pairs = _between(self, min(query, position), max(query, position), best)
            self.works[query] += 4 + pairs * (1 + self.points.rows.shape[1] / 8)
            if value < best:
                best, head = value, simd.read(self.heads, query)
                self.best[slot], self.nearest[head] = best, self.heads[position]
                self.values[head] = best
        if self.linkage == WARD:
            return best / ward_factor(own, self.lightest) * _SLACK
        if self.linkage == MEAN_SQUARE:
            return best * _SLACK - self.spreads[query]
        return (best * best if self.points.is_rooted else best) * _SLACK


@helper
def _between(task: _NearestCluster, one: int, other: int, bound: float) -> tuple[float, int]:
    """The value between two clusters, or some value of at least `bound`; and the pairs measured."""
    points, edges, value, pairs = task.points, task.edges, 0.0, 0
    for row in range(edges[one], edges[one + 1]):
        total = most = 0.0
        for partner in range(edges[other], edges[other + 1]):
            distance = _distance(points, row, partner)
            total, most = total + distance * simd.read(points.weights, partner), max(most, distance)
        share = simd.read(points.weights, row) / task.weights[one]
        value = (
            value + total / task.weights[other] * share
            if task.linkage == AVERAGE
            else max(value, most)
        )
        pairs += edges[other + 1] - edges[other]
        if value >= bound:
            break
    return value, pairs


@helper
def _distance(points: Points, row: int, other: int) -> float:
    if points.tile == EUCLIDEAN:
        square = dense_distance(points.rows, row, points.rows, other)
        return math.sqrt(square) if points.is_rooted else square
    total = 0.0
    for column in range(points.rows.shape[1]):
        gap = abs(simd.read(points.rows, (row, column)) - simd.read(points.rows, (other, column)))
        total = total + gap if points.tile == MANHATTAN else max(total, gap)
    return total


@kernel
def _merge_mutual(
    clusters: Clusters,
    heads: np.ndarray,
    nearest: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    sets: np.ndarray,
) -> int:
    """Merge, forget what that changes, and move the heads that are left to the front.

    A cluster's nearest counts as mutual if it has none nearer, so that ties hold nothing up.
    """
    before = clusters.merged[0]
    for head in heads:
        other, value = nearest[head], values[head]
        if value == 0:  # Equal rows are all merged at once, and from then on are one heavier row.
            one, other = find(sets, head), find(sets, other)
            if one != other:
                merge_above(clusters, min(one, other), max(one, other), 0.0)
                sets[max(one, other)], one = min(one, other), min(one, other)
                clusters.counts[one], clusters.rings[one] = 1, one
                weights[one] = clusters.weights[one]
        elif (
            other >= 0
            and nearest[other] >= 0
            and value <= max(values[other], value * (nearest[other] == head))
        ):
            merge_above(clusters, min(head, other), max(head, other), value)
            nearest[head] = nearest[other] = -1
    for at in range(before, clusters.merged[0]):
        values[clusters.ends[at, 0]] = values[clusters.ends[at, 1]] = -1
    count = 0
    for head in heads:
        if values[head] < 0 or values[nearest[head]] < 0:
            nearest[head] = -1
        heads[count] = head
        count += clusters.counts[head] > 0
    return count
