"""Scores that look at clusters through their centroids, in two passes over the rows.

Caliński and Harabasz (1974) weigh the spread between centroids against that within clusters; higher
is better. Davies and Bouldin (1979) average, over the clusters, the worst ratio of two clusters'
radii to the distance between them; lower is better.
"""

import math
from functools import partial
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
from klastra.metrics.partition import Labelled, require_scorable
from klastra.metrics.parts import LabelledParts, read_labelled

PAIRS_AT_ONCE = 2**20


def calinski_harabasz_score(X: Any, labels: Any, *, noise: str = "cluster") -> float:
    """The ratio of the variance between clusters to that within them.

    It is infinite if each cluster is one repeated point. With `noise="exclude"`, rows labelled -1
    are left out; by default they are a cluster like any other.
    """
    labelled = read_labelled(X, labels, noise, summary=sum_by_cluster)
    require_scorable(labelled.sizes)
    return Centroids.of(labelled).calinski_harabasz()


def davies_bouldin_score(X: Any, labels: Any, *, noise: str = "cluster") -> float:
    """The mean likeness of each cluster to the one most like it.

    It is infinite if two clusters share a centroid. `noise` is as in `calinski_harabasz_score`.
    """
    labelled = read_labelled(X, labels, noise, summary=sum_by_cluster)
    require_scorable(labelled.sizes)
    return Centroids.of(labelled).davies_bouldin()


def wcss(X: Any, labels: Any, *, noise: str = "cluster") -> float:
    """The sum of squared distances from the rows to their clusters' centroids."""
    labelled = read_labelled(X, labels, noise, summary=sum_by_cluster)
    return Centroids.of(labelled).wcss() if len(labelled.sizes) else 0.0


@np.errstate(all="ignore")
def sum_by_cluster(labelled: Labelled) -> tuple[np.ndarray, np.ndarray]:
    """The first pass: for each cluster an anchor near its rows, and the sum of their offsets."""
    X, (labels, members) = labelled.X, _with_noise(labelled)
    sums = Sums.near(X, take_points(X, members))
    update_sums(sums.blocks, X, UNWEIGHTED, labels, sums)
    return sums.anchors[: len(labelled.sizes)], sums.totals()[0][: len(labelled.sizes)]


class Centroids(NamedTuple):
    sizes: np.ndarray
    points: np.ndarray
    """For sparse rows in memory, in the columns that `without_empty_columns` leaves."""
    offsets: np.ndarray
    """The centroids less a point near them, which keeps digits that `points` rounds away."""
    squares: np.ndarray
    """For each cluster, the sum of its rows' squared distances to the centroid,"""
    radii: np.ndarray
    """and their mean distance."""

    @classmethod
    @np.errstate(all="ignore")  # What goes wrong here is named by the check at the end.
    def of(cls, labelled: Labelled | LabelledParts) -> "Centroids":
        """Parts must have been read with `sum_by_cluster` as their summary."""
        sizes = labelled.sizes
        if isinstance(labelled, Labelled):
            narrow = labelled._replace(X=without_empty_columns(labelled.X))
            anchors, sums = sum_by_cluster(narrow)
            measure = partial(_spreads, narrow, np.arange(len(sizes)))
        else:
            (anchors, sums), measure = _join_sums(labelled), partial(labelled.add_up, _spreads)
        shifts = sums / sizes[:, None]
        points, offsets = anchors + shifts, anchors - anchors[0] + shifts
        squares, lengths = measure(points).T
        seen = labelled.X if isinstance(labelled, Labelled) else points
        require_computable(seen, squares.sum() + np.square(offsets - offsets[0]).sum())
        return cls(sizes, points, offsets, squares, lengths / sizes)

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


def _with_noise(labelled: Labelled) -> tuple[np.ndarray, np.ndarray]:
    """Labels for all rows, and members. The noise is a last cluster, so that no row is copied."""
    (labels, sizes, members), kept = labelled.partition, labelled.kept
    if kept is None:
        return labels, members
    every = np.full(labelled.total, len(sizes), np.uint32)
    every[kept] = labels
    return every, np.append(kept[members], kept[0])


def _join_sums(parts: LabelledParts) -> tuple[np.ndarray, np.ndarray]:
    """As `sum_by_cluster`. A cluster keeps the anchor of its first group."""
    anchors, sums = np.zeros((2, len(parts.sizes), parts.partitions.shape[1]))
    is_new = np.ones(len(parts.sizes), bool)
    for numbers, sizes, (own_anchors, own_sums) in zip(
        parts.numbers, parts.group_sizes, parts.summaries, strict=True
    ):
        anchors[numbers[is_new[numbers]]] = own_anchors[is_new[numbers]]
        is_new[numbers] = False
        sums[numbers] += own_sums + (own_anchors - anchors[numbers]) * sizes[:, None]
    return anchors, sums


@np.errstate(all="ignore")
def _spreads(labelled: Labelled, numbers: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """The second pass: by cluster, the sums of squared and of plain distances to the centroid."""
    X, labels = labelled.X, _with_noise(labelled)[0]
    points = points_at(X, centroids[np.append(numbers, 0)])

    def measure(start: int, stop: int) -> np.ndarray:
        spreads = np.zeros((len(numbers) + 1, 2))
        _add_spreads(X, start, stop, labels, points, spreads)
        return spreads

    blocks, found = split(X.shape[0], row_work(X, 1), len(numbers)), np.zeros((len(centroids), 2))
    found[numbers] = np.sum(map_blocks(measure, blocks), axis=0)[:-1]
    return found


@kernel
def _add_spreads(
    X: Rows, start: int, stop: int, labels: np.ndarray, points: Points, spreads: np.ndarray
) -> None:
    for row in range(start, stop):
        label = simd.read(labels, row)
        squared = row_distance(X, row, points, label)
        spreads[label, 0] += squared
        spreads[label, 1] += math.sqrt(squared)
