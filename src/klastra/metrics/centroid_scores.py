"""Scores that look at clusters through their centroids, in two passes over the rows.

Caliński and Harabasz (1974) weigh the spread between centroids against that within clusters; higher
is better. Davies and Bouldin (1979) average, over the clusters, the worst ratio of two clusters'
radii to the distance between them; lower is better.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import map_blocks, split
from klastra.compute.compilation import kernel
from klastra.compute.inputs import require_computable
from klastra.compute.labelled import Sums, update_sums
from klastra.compute.points import (
    Points,
    distance_matrix,
    points_at,
    row_distance,
    row_work,
)
from klastra.compute.rows import UNWEIGHTED, Rows, as_rows, take_points, without_empty_columns
from klastra.metrics.partition import Partition, check_labelled

PAIRS_AT_ONCE = 2**20


def calinski_harabasz_score(X: Any, labels: Any, *, noise: str = "cluster") -> float:
    """The ratio of the variance between clusters to that within them.

    It is infinite if each cluster is one repeated point. With `noise="exclude"`, rows labelled -1
    are left out; by default they are a cluster like any other.
    """
    rows, partition, _ = check_labelled(X, labels, noise)
    partition.require_scorable()
    return Centroids.of(rows, partition).calinski_harabasz()


def davies_bouldin_score(X: Any, labels: Any, *, noise: str = "cluster") -> float:
    """The mean likeness of each cluster to the one most like it.

    It is infinite if two clusters share a centroid. `noise` is as in `calinski_harabasz_score`.
    """
    rows, partition, _ = check_labelled(X, labels, noise)
    partition.require_scorable()
    return Centroids.of(rows, partition).davies_bouldin()


def wcss(X: Any, labels: Any, *, noise: str = "cluster") -> float:
    """The sum of squared distances from the rows to their clusters' centroids."""
    rows, partition, _ = check_labelled(X, labels, noise)
    return Centroids.of(rows, partition).wcss() if rows.shape[0] else 0.0


class Centroids(NamedTuple):
    sizes: np.ndarray
    X: Rows
    """The rows in the columns that the centroids have."""
    points: np.ndarray
    offsets: np.ndarray
    """The centroids less a point near them, which keeps digits that `points` rounds away."""
    squares: np.ndarray
    """For each cluster, the sum of its rows' squared distances to the centroid,"""
    radii: np.ndarray
    """and their mean distance."""

    @classmethod
    @np.errstate(all="ignore")  # What goes wrong here is named by the check at the end.
    def of(cls, X: Rows, partition: Partition) -> "Centroids":
        labels, sizes, members = partition
        given, X = X, without_empty_columns(X)
        sums = Sums.near(X, take_points(X, members))
        update_sums(sums.blocks, X, UNWEIGHTED, labels, sums)
        shifts = sums.totals()[0] / sizes[:, None]
        points = points_at(X, sums.anchors + shifts)

        def measure(start: int, stop: int) -> np.ndarray:
            spreads = np.zeros((len(sizes), 2))
            _add_spreads(X, start, stop, labels, points, spreads)
            return spreads

        blocks = split(X.shape[0], row_work(X, 1), len(sizes))
        squares, lengths = np.sum(map_blocks(measure, blocks), axis=0).T
        offsets = sums.anchors - sums.anchors[0] + shifts
        require_computable(given, squares.sum() + np.square(offsets - offsets[0]).sum())
        return cls(sizes, X, points.exact, offsets, squares, lengths / sizes)

    def wcss(self) -> float:
        return float(self.squares.sum())

    def calinski_harabasz(self) -> float:
        rows, clusters = self.sizes.sum(), len(self.sizes)
        gaps = self.offsets - np.average(self.offsets, axis=0, weights=self.sizes)
        between = (np.square(gaps).sum(axis=1) * self.sizes).sum()
        if not (within := self.wcss()):
            return math.inf if between else 0.0
        return float(between / within * (rows - clusters) / (clusters - 1))

    def davies_bouldin(self) -> float:
        clusters = len(self.sizes)
        worst, step = np.empty(clusters), max(64, PAIRS_AT_ONCE // clusters)
        for start in range(0, clusters, step):
            some = slice(start, start + step)
            gaps = distance_matrix(as_rows(self.offsets), self.offsets[some], False, np.float64)
            np.fill_diagonal(gaps[some], np.inf)
            if not gaps.all():
                return math.inf
            worst[some] = ((self.radii[:, None] + self.radii[some]) / gaps).max(axis=0)
        return float(worst.mean())


@kernel
def _add_spreads(
    X: Rows, start: int, stop: int, labels: np.ndarray, points: Points, spreads: np.ndarray
) -> None:
    for row in range(start, stop):
        label = simd.read(labels, row)
        squared = row_distance(X, row, points, label)
        spreads[label, 0] += squared
        spreads[label, 1] += math.sqrt(squared)
