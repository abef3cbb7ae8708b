"""Lloyd's algorithm (1982): give each row to its nearest centre, move each centre to its mean.

A step costs O(rows × centres × columns) at most, and far less once bounds hold. Steps, stopping rule
and the treatment of empty clusters are scikit-learn's, so that equal starts give equal clusters.
"""

import math
from typing import NamedTuple

import numpy as np

from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.nearest import Groups, arrange, assign, make_bounds, record_drift
from klastra.compute.compilation import helper, kernel
from klastra.compute.labelled import Sums, sum_of_squares
from klastra.compute.points import Points, dense_distance, refresh, split_for
from klastra.compute.progress import report
from klastra.compute.rows import Rows, take_points

_UNSUMMED = 2**32 - 1


class Clustering(NamedTuple):
    centres: np.ndarray
    labels: np.ndarray
    inertia: float
    steps: int


def lloyd(data: Data, start: np.ndarray, max_steps: int, tolerance: float) -> Clustering:
    """Step until no row changes cluster, or the centres' squared moves add up to `tolerance`."""
    run = _Run(data, start)
    run.assign()
    for step in range(1, max_steps + 1):
        changed = run.sum_rows()
        if not changed:
            break
        shift = run.move_centres()
        run.assign()
        report("k-means steps", step, max_steps)
        if shift <= tolerance:
            break
    inertia = sum_of_squares(data.X, data.weights, run.labels, run.points)
    return Clustering(run.points.exact, run.labels, inertia, step)


class _Run:
    """The state of one run: centres, bounds and sums."""

    def __init__(self, data: Data, start: np.ndarray) -> None:
        self.data = data
        self.points, self.groups = arrange(data.X, start.copy(), data.frame, reused=True)
        self.blocks = split_for(data.X, len(start))
        self.bounds = make_bounds(data.size, self.groups)
        self.labels = self.bounds.labels
        self.fresh = True
        self.means = np.empty((len(start), start.shape[1]), data.dtype)
        self.inertia_at_relocation = math.inf
        self._sum_afresh(start)

    def _sum_afresh(self, near: np.ndarray) -> None:
        self.sums = Sums(self.data.X, self.data.weights, near)
        self.summed = np.full(self.data.size, _UNSUMMED, np.uint32)

    def assign(self) -> None:
        assign(self.data.X, self.blocks, self.points, self.groups, self.bounds, self.fresh)
        self.fresh = False

    def sum_rows(self) -> int:
        return self.sums.update(self.labels, self.summed)

    def move_centres(self) -> float:
        if self._find_means():
            self._relocate()
        return move_centres(self.data.X, self.means, self.points, self.groups)

    def _find_means(self) -> int:
        sums, spherical = self.sums, self.data.spherical
        return _find_means(sums.partials, sums.anchors, self.points.exact, spherical, self.means)

    def _relocate(self) -> None:
        """Give each empty cluster one of the rows that lie farthest from their centres."""
        centres, labels = self.points.exact.copy(), self.labels.copy()
        distances = self.data.distances(centres, labels)
        inertia = self.data.weighted(distances).sum()
        if not 0 < inertia < self.inertia_at_relocation:
            return  # Rounding alone sets these rows apart from their centres.
        self.inertia_at_relocation = inertia
        empty = np.flatnonzero(self.sums.totals()[1] == 0)
        rows = farthest_rows(distances, len(empty))
        labels[rows] = empty[: len(rows)]
        centres[labels[rows]] = take_points(self.data.X, rows)
        self._sum_afresh(centres)
        self.sums.update(labels, self.summed)
        self._find_means()


def farthest_rows(distances: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` rows off their centres, farthest first; of equally far ones only the first."""
    candidates = np.flatnonzero(distances >= max(np.partition(distances, -count)[-count], 5e-324))
    return candidates[np.unique(-distances[candidates], return_index=True)[1]]


def fill_empty(data: Data, clustering: Clustering) -> Clustering:
    """Move centres without rows onto far rows, until none is empty or every row is a centre."""
    centres, labels, inertia, steps = clustering
    while inertia > 0 and (empty := empty_clusters(labels, len(centres))).size:
        rows = farthest_rows(data.distances(centres, labels), len(empty))
        centres = centres.copy()
        centres[empty[: len(rows)]] = take_points(data.X, rows)
        labels, inertia = data.label(centres)
    return Clustering(centres, labels, inertia, steps)


def empty_clusters(labels: np.ndarray, count: int) -> np.ndarray:
    for some in (labels[: 64 * count], labels):  # The first rows mostly settle it.
        sizes = np.bincount(some, minlength=count)
        if sizes.all():
            break
    return np.flatnonzero(sizes == 0)


@kernel
def _find_means(
    partials: np.ndarray,
    anchors: np.ndarray,
    centres: np.ndarray,
    spherical: bool,
    means: np.ndarray,
) -> int:
    """Combine the blocks' sums. An empty cluster keeps its centre; return how many there are."""
    empty, columns = 0, means.shape[1]
    for label in range(means.shape[0]):
        weight = _combined(partials, label, columns)
        empty += weight == 0
        for column in range(columns):
            mean = anchors[label, column] + _combined(partials, label, column) / weight
            means[label, column] = mean if weight else centres[label, column]
        if spherical:
            to_sphere(means, label, centres)
    return empty


@helper
def _combined(partials: np.ndarray, label: int, column: int) -> float:
    total = 0.0
    for block in range(partials.shape[0]):
        total += partials[block, label, column]
    return total


@helper
def to_sphere(means: np.ndarray, label: int, centres: np.ndarray) -> None:
    """Scale a mean to unit length. If its rows cancel out, the old centre is as good as any."""
    squares = 0.0
    for column in range(centres.shape[1]):
        squares += np.float64(means[label, column]) * means[label, column]
    for column in range(centres.shape[1]):
        unit = means[label, column] / math.sqrt(squares)
        means[label, column] = unit if squares else centres[label, column]


@kernel
def move_centres(X: Rows, targets: np.ndarray, points: Points, groups: Groups) -> float:
    """Put the centres at `targets`, note their drift, and return the sum of the squared moves."""
    for group in range(groups.largest_drift.size):
        groups.largest_drift[group] = 0
    shift = 0.0
    for centre in range(targets.shape[0]):
        move = dense_distance(targets, centre, points.exact, centre)
        record_drift(groups, centre, move, points.scale)
        shift += move
        for column in range(targets.shape[1]):
            points.exact[centre, column] = targets[centre, column]
    refresh(X, points)
    return shift
