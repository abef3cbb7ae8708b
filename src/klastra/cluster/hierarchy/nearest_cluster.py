"""The search for a cluster's nearest, in a tree of the centroids.

The distance between two centroids bounds the value from below: for average and complete linkage
directly, since a norm is convex; for Ward's, with the least weight that the other could have. The
greatest of some squared distances is at least their mean, which adds the two spreads.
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
    ward_factor,
)
from klastra.compute import simd
from klastra.compute.compilation import helper
from klastra.compute.pairs import EUCLIDEAN, MANHATTAN
from klastra.compute.points import dense_distance
from klastra.neighbors.task import SLOTS, pop_bit
from klastra.neighbors.tree_index import TreeIndex

_SLACK = 1 + 1e-9  # Covers the rounding of centroids.
_UNEVEN = 16  # Beyond this, the least weight of all would bound too loosely.


class Points(NamedTuple):
    """Rows with coordinates."""

    rows: np.ndarray
    weights: np.ndarray
    tile: int
    is_rooted: bool
    """Whether the values are means of the square roots of what the tile gives."""


class _Lightness(NamedTuple):
    """For a bound by each node's own least weight. Empty where it is not needed."""

    lightest: np.ndarray
    boxes: np.ndarray
    centroids: np.ndarray


class NearestCluster(NamedTuple):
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
    lightness: _Lightness
    best: np.ndarray
    queries: np.ndarray

    @classmethod
    def of(
        cls,
        clusters: Clusters,
        points: Points,
        index: TreeIndex,
        heads: np.ndarray,
        nearest: np.ndarray,
        values: np.ndarray,
    ) -> "NearestCluster":
        rows, edges = clusters.members(heads[:0] if goes_by_centroids(clusters.linkage) else heads)
        points = points._replace(rows=points.rows.take(rows, axis=0), weights=points.weights[rows])
        weights, lightness = (
            clusters.weights.take(heads),
            _Lightness(np.empty(0), np.empty((0, 0, 0)), np.empty((0, 0))),
        )
        if (
            clusters.linkage == WARD
            and not index.screen
            and weights.mean() > _UNEVEN * weights.min()
        ):
            exponents = index.label_ranges(np.frexp(weights)[1] - 1)[:, 0]
            lightness = _Lightness(
                2.0**exponents, index.space.tree.boxes, clusters.centroids[heads]
            )
        given = heads, weights, weights.min(), clusters.spreads.take(heads)
        found = nearest, values, np.zeros(len(heads))
        return cls(
            clusters.linkage, points, edges, *given, *found, lightness, np.empty(0), rows[:0]
        )

    def for_block(self) -> "NearestCluster":
        return self._replace(best=np.empty(SLOTS), queries=np.empty(SLOTS, np.int64))

    def sift(self, nodes: np.ndarray, node: int, slots: int) -> int:
        lightest, boxes, centroids = self.lightness
        left = slots if lightest.size else 0
        while left:
            slot, left = pop_bit(left)
            query, square = self.queries[slot], 0.0
            for column in range(centroids.shape[1]):
                own = centroids[query, column]
                square += max(boxes[node, 0, column] - own, own - boxes[node, 1, column], 0.0) ** 2
            if square * ward_factor(self.weights[query], lightest[node]) > self.best[slot] * _SLACK:
                slots &= ~(1 << slot)
        return slots

    def begin(self, slot: int, query: int) -> float:
        simd.write(self.queries, slot, query)
        simd.write(self.best, slot, np.inf)
        return np.inf

    def take(self, slot: int, query: int, position: int, distance: float) -> float:
        best, own = simd.read(self.best, slot), simd.read(self.weights, query)
        is_square = self.points.tile == EUCLIDEAN and not self.points.is_rooted
        if position != query:
            pairs, mean_square = 1, distance + (self.spreads[query] + self.spreads[position])
            if self.linkage == WARD:
                value = distance * ward_factor(own, simd.read(self.weights, position))
            elif self.linkage == MEAN_SQUARE or (is_square and mean_square > best * _SLACK):
                value = mean_square
            else:
                value, pairs = _between(self, min(query, position), max(query, position), best)
            self.works[query] += 4 + pairs * (1 + self.points.rows.shape[1] / 8)
            if value < best:
                best, head = value, simd.read(self.heads, query)
                self.best[slot], self.nearest[head] = best, self.heads[position]
                self.values[head] = best
        if self.linkage == WARD:
            return best / ward_factor(own, self.lightest) * _SLACK
        if is_square:
            return best * _SLACK - self.spreads[query]
        return (best * best if self.points.is_rooted else best) * _SLACK


@helper
def _between(task: NearestCluster, one: int, other: int, bound: float) -> tuple[float, int]:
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
