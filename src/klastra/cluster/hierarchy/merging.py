"""Clusters under way, for the linkages that are not a spanning tree.

A cluster is known by one of its rows, its *head*. The *value* of a merge is what rises with its
height and is simplest to update: for Ward's linkage the square, and else the mean or the greatest
of the distances as the rows' source gives them.
"""

from typing import Any, NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.compilation import helper, kernel

WARD, MEAN_SQUARE, AVERAGE, COMPLETE = range(4)
"""`MEAN_SQUARE` is average linkage on squared distances, which the cosine metric comes down to."""


@helper
def goes_by_centroids(linkage: int) -> bool:
    """Whether centroids, weights and spreads are enough to give a value."""
    return linkage <= MEAN_SQUARE


class Clusters(NamedTuple):
    """All arrays but the last three are by head."""

    linkage: int
    weights: np.ndarray
    counts: np.ndarray
    """Rows, or 0 if this is no head any more."""
    centroids: np.ndarray
    """Without columns where the rows have no coordinates."""
    spreads: np.ndarray
    """The mean squared distance of its rows from its centroid."""
    heights: np.ndarray
    """The value of its last merge."""
    rings: np.ndarray
    """By row: the next row of the same cluster."""
    ends: np.ndarray
    values: np.ndarray
    merged: np.ndarray
    """The number of merges so far, as its one element."""

    @classmethod
    def of_rows(cls, linkage: int, weights: np.ndarray, points: np.ndarray | None) -> "Clusters":
        size = len(weights)
        return cls(
            linkage,
            weights.copy(),
            np.ones(size, np.int32),
            np.empty((size, 0)) if points is None else points.copy(),
            np.zeros(size),
            np.zeros(size),
            np.arange(size, dtype=np.int32),
            np.empty((size - 1, 2), np.int32),
            np.empty(size - 1),
            np.zeros(1, np.int64),
        )

    def lowest_first(self) -> tuple[np.ndarray, np.ndarray]:
        """The ends and the values of all merges."""
        order = self.values.argsort(kind="stable")
        return self.ends.take(order, axis=0), self.values.take(order)

    def members(self, heads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of some clusters, one cluster after another, and where each starts."""
        edges = np.zeros(len(heads) + 1, np.int64)
        np.cumsum(self.counts.take(heads), out=edges[1:])
        rows = np.empty(edges[-1], np.int64)
        _walk_rings(self.rings, heads, edges, rows)
        return rows, edges


@kernel
def _walk_rings(rings: np.ndarray, heads: np.ndarray, edges: np.ndarray, rows: np.ndarray) -> None:
    for at in range(heads.size):
        row = heads[at]
        for place in range(edges[at], edges[at + 1]):
            rows[place], row = row, simd.read(rings, row)


@helper
def merge(clusters: Clusters, kept: int, other: int, value: float) -> None:
    weight = clusters.weights[kept] + clusters.weights[other]
    share, centroids = clusters.weights[other] / weight, clusters.centroids
    square = 0.0
    for column in range(centroids.shape[1]):
        own = simd.read(centroids, (kept, column))
        gap = simd.read(centroids, (other, column)) - own
        simd.write(centroids, (kept, column), own + gap * share)
        square += gap * gap
    if clusters.linkage == WARD:  # There may be no centroids.
        square = value / ward_factor(clusters.weights[kept], clusters.weights[other])
    spreads, rest = clusters.spreads, clusters.weights[kept] / weight
    spreads[kept] = spreads[kept] * rest + (spreads[other] + square * rest) * share
    clusters.weights[kept], clusters.heights[kept] = weight, value
    clusters.counts[kept], clusters.counts[other] = (
        clusters.counts[kept] + clusters.counts[other],
        0,
    )
    clusters.rings[kept], clusters.rings[other] = clusters.rings[other], clusters.rings[kept]
    at = clusters.merged[0]
    clusters.ends[at, 0], clusters.ends[at, 1], clusters.values[at] = kept, other, value
    clusters.merged[0] = at + 1


@helper
def merge_above(clusters: Clusters, kept: int, other: int, value: float) -> None:
    """Rounding must not put a merge below those that it builds on."""
    merge(clusters, kept, other, max(value, clusters.heights[kept], clusters.heights[other]))


@helper
def ward_factor(one: float, other: float) -> float:
    """Turns the squared distance between centroids of these weights into Ward's value."""
    return 2 * min(one, other) * (max(one, other) / (one + other))


@helper
def updated(
    linkage: int, to_one: Any, to_other: Any, one: float, other: float, own: float, value: float
) -> Any:
    """Lance and Williams: the value from a cluster of weight `own` to two that merge at `value`."""
    if linkage == COMPLETE:
        return max(to_one, to_other)
    if linkage != WARD:
        return to_one * (one / (one + other)) + to_other * (other / (one + other))
    inverse = 1 / (one + other + own)
    return (
        to_one * ((one + own) * inverse)
        + to_other * ((other + own) * inverse)
        - value * (own * inverse)
    )
