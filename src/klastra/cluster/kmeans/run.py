"""What one run of Lloyd's algorithm keeps for rows in memory, and its passes over them."""

import math
from typing import NamedTuple, Self

import numpy as np

from klastra.cluster.kmeans.bounds import Bounds, make_bounds
from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.groups import Groups, arrange, measure_drift
from klastra.cluster.kmeans.nearest import assign
from klastra.cluster.kmeans.sketch import Sketch, make_sketch, sketch_points
from klastra.compute import simd
from klastra.compute.blocks import Blocks, block_pass
from klastra.compute.compilation import helper, kernel
from klastra.compute.labelled import Sums, sum_of_squares, total_into, update_sums
from klastra.compute.points import AnyPoints, refresh, split_for
from klastra.compute.rows import Rows


class Run(NamedTuple):
    X: Rows
    weights: np.ndarray
    spherical: bool
    blocks: Blocks
    points: AnyPoints
    groups: Groups
    sketch: Sketch | None
    bounds: Bounds
    sums: Sums
    centres: np.ndarray
    targets: np.ndarray
    """Where the centres go next, in the type of the rows."""

    @classmethod
    def of(cls, data: Data, start: np.ndarray, anchors: np.ndarray) -> Self:
        X, blocks = data.X, split_for(data.X, len(start))
        points, groups = arrange(X, start.copy(), data.frame, True, data.rounded_for(len(start)))
        sketch = make_sketch(data.projection_for(len(start)), points.order)
        kept = make_bounds(data.size, groups), Sums.near(X, anchors, kept_up=True)
        centres = points.exact, start.astype(data.dtype)
        return cls(X, data.weights, data.spherical, blocks, points, groups, sketch, *kept, *centres)

    @property
    def labels(self) -> np.ndarray:
        return self.bounds.labels

    def assign_rows(self, is_first: bool) -> float:
        """Move the centres to their targets, label the rows, and return the squared moves' sum."""
        shift = move_centres(self.X, self.targets, self.points, self.groups)
        sketch_points(self.sketch, self.centres)
        assign(self.blocks, self.X, self.points, self.groups, self.sketch, self.bounds, is_first)
        return shift

    def sum_rows(self) -> int:
        """Make the sums stand for the labels, and return how many rows have changed."""
        return update_sums(self.sums.blocks, self.X, self.weights, self.bounds.labels, self.sums)

    def inertia(self) -> float:
        labels, nowhere = self.bounds.labels, self.centres[0, :0]
        return sum_of_squares(self.blocks, self.X, self.weights, labels, self.points, nowhere)

    def handed_over(self, rows: np.ndarray, clusters: np.ndarray, anchors: np.ndarray) -> Self:
        """The run with new sums, in which the `rows` count for those `clusters`."""
        labels, sums = self.labels.copy(), Sums.near(self.X, anchors, kept_up=True)
        labels[rows] = clusters
        update_sums(sums.blocks, self.X, self.weights, labels, sums)
        return self._replace(sums=sums)


@block_pass
@kernel
def find_means(
    start: int, stop: int, sums: Sums, centres: np.ndarray, spherical: bool, means: np.ndarray
) -> int:
    """Combine the blocks' sums. An empty cluster keeps its centre; return how many there are."""
    empty, columns = 0, means.shape[1]
    totals = simd.heap_array(1, columns + 1, centres)
    for label in range(start, stop):
        total_into(sums, label, totals[0])
        weight = totals[0, columns]
        empty += weight == 0
        origins, divisor = sums.anchors if weight else centres, weight if weight else np.inf
        for column in range(columns):
            mean = simd.read(origins, (label, column)) + simd.read(totals, column) / divisor
            simd.write(means, (label, column), mean)
        if spherical:
            to_sphere(means, label, centres)
    simd.release(totals)
    return empty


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
def move_centres(X: Rows, targets: np.ndarray, points: AnyPoints, groups: Groups) -> float:
    """Put the centres at `targets`, note their drift, and return the sum of the squared moves."""
    shift = measure_drift(targets, points, groups)
    for centre in range(targets.shape[0]):
        for column in range(targets.shape[1]):
            simd.write(points.exact, (centre, column), simd.read(targets, (centre, column)))
    refresh(X, points)
    return shift
