"""Lloyd's algorithm (1982): give each row to its nearest centre, move each centre to its mean.

A step costs O(rows × centres × columns) at most, and far less once bounds hold. Steps, stopping
rule and the treatment of empty clusters are scikit-learn's, so equal starts give equal clusters,
except where rows lie exactly between centres: its rounding then decides.
"""

import math
from typing import NamedTuple

import numpy as np

from klastra.cluster.kmeans.bounds import Bounds, make_bounds
from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.groups import Groups, arrange, measure_drift
from klastra.cluster.kmeans.nearest import assign
from klastra.cluster.kmeans.sketch import Sketch, make_sketch, sketch_points
from klastra.compute import simd
from klastra.compute.blocks import Blocks
from klastra.compute.compilation import helper, kernel
from klastra.compute.labelled import Sums, sum_of_squares, total_into, update_sums
from klastra.compute.points import Points, refresh, split_for
from klastra.compute.progress import is_verbose, report
from klastra.compute.rows import Rows, take_points


class Clustering(NamedTuple):
    centres: np.ndarray
    labels: np.ndarray
    inertia: float
    steps: int


class _Run(NamedTuple):
    """What one run works on and keeps."""

    X: Rows
    weights: np.ndarray
    spherical: bool
    blocks: Blocks
    points: Points
    groups: Groups
    sketch: Sketch | None
    bounds: Bounds
    sums: Sums
    targets: np.ndarray
    """Where the centres go next, in the type of the rows."""


def lloyd(data: Data, start: np.ndarray, max_steps: int, tolerance: float) -> Clustering:
    """Step until no row changes cluster, or the centres' squared moves add up to `tolerance`."""
    X, blocks = data.X, split_for(data.X, len(start))
    points, groups = arrange(X, start.copy(), data.frame, reused=True)
    sketch = make_sketch(data.projection_for(len(start)), points.order)
    bounds, sums = make_bounds(data.size, groups), Sums.near(X, _anchors(data, start), kept_up=True)
    targets = start.astype(data.dtype)
    run = _Run(
        X, data.weights, data.spherical, blocks, points, groups, sketch, bounds, sums, targets
    )
    steps = _steps if blocks.size < data.size or is_verbose() else _compiled_steps
    step, at_relocation = 0, math.inf
    while True:
        step, inertia, has_empty = steps(run, step, int(max_steps), float(tolerance))
        if not has_empty:
            return Clustering(points.exact, bounds.labels, inertia, step)
        if 0 < inertia < at_relocation:  # If it has stopped falling, it is rounding error.
            run, at_relocation = _relocate(data, run), inertia


def _anchors(data: Data, start: np.ndarray) -> np.ndarray:
    """The start, except where it lies so far out that offsets from it would drown the rows."""
    X, offsets = data.X, start - data.frame.origin
    if (
        isinstance(X, np.ndarray)
        and math.sqrt(np.vdot(offsets, offsets)) * data.frame.scale > 2**24
    ):
        return np.clip(start, X.min(axis=0), X.max(axis=0))
    return start


def _steps(run: _Run, step: int, max_steps: int, tolerance: float) -> tuple[int, float, bool]:
    """Go on until done or a cluster is empty. Return the step, the inertia and which it was."""
    X, weights, spherical, blocks, points, groups, sketch, bounds, sums, targets = run
    has_empty = False
    while not has_empty:
        shift = _move_centres(X, targets, points, groups)
        sketch_points(sketch, points.exact)
        assign(blocks, X, points, groups, sketch, bounds, step == 0)
        if step == max_steps or (step > 0 and shift <= tolerance):
            break
        step += 1
        report("k-means steps", step, max_steps)
        if not update_sums(sums.blocks, X, weights, bounds.labels, sums):
            break
        has_empty = _find_means(sums, points.exact, spherical, targets) > 0
    nowhere = points.exact[0, :0]
    return step, sum_of_squares(blocks, X, weights, bounds.labels, points, nowhere), has_empty


_compiled_steps = kernel(_steps)


def _relocate(data: Data, run: _Run) -> _Run:
    """Aim each empty cluster at one of the rows that lie farthest from their centres."""
    centres, labels = run.points.exact.copy(), run.bounds.labels.copy()
    empty = np.flatnonzero(run.sums.totals()[1] == 0)
    rows = farthest_rows(data.distances(centres, labels), len(empty))
    labels[rows] = empty[: len(rows)]
    centres[labels[rows]] = take_points(data.X, rows)
    sums = Sums.near(data.X, centres, kept_up=True)
    update_sums(sums.blocks, data.X, data.weights, labels, sums)
    _find_means(sums, run.points.exact, data.spherical, run.targets)
    return run._replace(sums=sums)


def farthest_rows(distances: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` rows off their centres, farthest first; of equally far ones only the first."""
    count = min(count, len(distances))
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
    for some in (labels[: 512 * count], labels):  # The first rows mostly settle it.
        sizes = np.bincount(some, minlength=count)
        if sizes.all():
            break
    return np.flatnonzero(sizes == 0)


@kernel
def _find_means(sums: Sums, centres: np.ndarray, spherical: bool, means: np.ndarray) -> int:
    """Combine the blocks' sums. An empty cluster keeps its centre; return how many there are."""
    empty, columns = 0, means.shape[1]
    totals = simd.heap_array(1, columns + 1, centres)
    for label in range(means.shape[0]):
        total_into(sums, label, totals[0])
        weight = totals[0, columns]
        empty += weight == 0
        for column in range(columns):
            mean = sums.anchors[label, column] + totals[0, column] / weight
            means[label, column] = mean if weight else centres[label, column]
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
def _move_centres(X: Rows, targets: np.ndarray, points: Points, groups: Groups) -> float:
    """Put the centres at `targets`, note their drift, and return the sum of the squared moves."""
    shift = measure_drift(targets, points, groups)
    for centre in range(targets.shape[0]):
        for column in range(targets.shape[1]):
            points.exact[centre, column] = targets[centre, column]
    refresh(X, points)
    return shift
