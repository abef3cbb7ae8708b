"""One mini-batch step: each centre becomes the weighted mean of all rows that it has ever won.

Dense batches are summed and then absorbed. Sparse rows are blended in one by one, so that a step
costs in proportion to their entries, not to the size of the centres.
"""

from typing import NamedTuple

import numpy as np

from klastra.cluster.kmeans.bounds import Bounds
from klastra.cluster.kmeans.groups import Groups, measure_drift
from klastra.cluster.kmeans.nearest import assign_block
from klastra.cluster.kmeans.run import to_sphere
from klastra.compute import simd, strips
from klastra.compute.compilation import helper, kernel
from klastra.compute.points import AnyPoints, Points, refresh, row_distance
from klastra.compute.rows import Rows, SparseRows, add_row, by_layout, copy_row, weight_of


class Means(NamedTuple):
    points: AnyPoints
    """The centres. With sparse rows only the table is kept up to date."""
    groups: Groups
    spherical: bool
    weights: np.ndarray
    """The weight that each centre has won."""
    sums: np.ndarray
    """For dense rows, room for each centre's offsets and weight in a batch, all zero."""


@kernel
def learn(
    X: Rows,
    start: int,
    stop: int,
    weights: np.ndarray,
    bounds: Bounds,
    labelled_with: np.ndarray,
    means: Means,
    measures: bool,
) -> tuple[float, float, float]:
    """Learn from some rows. Return their inertia before that, and the least and most weight won.

    The inertia is 0 unless it `measures`.
    """
    _catch_up(X, start, stop, bounds, labelled_with, means)
    labels = bounds.labels
    inertia = 0.0
    for row in range(start, stop if measures else start):
        inertia += weight_of(weights, row) * row_distance(
            X, row, means.points, simd.read(labels, row)
        )
    _learn(X, start, stop, weights, labels, means)
    lightest, heaviest = np.inf, 0.0
    for weight in means.weights:
        lightest, heaviest = min(lightest, weight), max(heaviest, weight)
    return inertia, lightest, heaviest


def _catch_up_dense(
    X: np.ndarray, start: int, stop: int, bounds: Bounds, labelled_with: np.ndarray, means: Means
) -> None:
    if measure_drift(labelled_with, means.points, means.groups) > 0:
        assign_block(start, stop, X, means.points, means.groups, None, bounds, False)


_catch_up = by_layout(_catch_up_dense, lambda X, start, stop, bounds, labelled_with, means: None)
"""Bring labels up to date with the centres. Sparse rows are never labelled ahead."""


def _learn_dense(
    X: np.ndarray, start: int, stop: int, weights: np.ndarray, labels: np.ndarray, means: Means
) -> None:
    points, sums = means.points, means.sums
    for row in range(start, stop):
        label, weight = simd.read(labels, row), weight_of(weights, row)
        add_row(X, row, weight, points.exact[label], sums[label])
        sums[label, -1] += weight
    for centre in range(len(sums)):
        if sums[centre, -1]:
            _absorb(means, centre)
    refresh(X, points)


@helper
def _absorb(means: Means, centre: int) -> None:
    centres, sums = means.points.exact, means.sums
    means.weights[centre] += sums[centre, -1]
    share = 1 / means.weights[centre]
    for column in range(centres.shape[1]):  # The new centre takes the sums' place for a moment.
        sums[centre, column] = centres[centre, column] + sums[centre, column] * share
    if means.spherical:
        to_sphere(sums, centre, centres)
    for column in range(centres.shape[1]):
        centres[centre, column], sums[centre, column] = sums[centre, column], 0.0
    sums[centre, -1] = 0.0


def _learn_sparse(
    X: SparseRows, start: int, stop: int, weights: np.ndarray, labels: np.ndarray, means: Means
) -> None:
    table, norms = means.points.table, means.points.norms  # type: ignore[union-attr]
    for row in range(start, stop):
        label, weight = labels[row], weight_of(weights, row)
        means.weights[label] += weight
        strips.blend(X, row, weight / means.weights[label], table, norms, label)
    for centre in range(means.weights.size if means.spherical else 0):
        strips.normalise(norms, centre)


_learn = by_layout(_learn_dense, _learn_sparse)


@kernel
def put_on_rows(X: Rows, rows: np.ndarray, centres: np.ndarray, points: AnyPoints) -> None:
    _put_on_rows(X, rows, centres, points)


def _put_dense(X: np.ndarray, rows: np.ndarray, centres: np.ndarray, points: AnyPoints) -> None:
    for at in range(rows.size):
        copy_row(X, rows[at], points.exact[centres[at]])
    refresh(X, points)


def _put_sparse(X: SparseRows, rows: np.ndarray, centres: np.ndarray, points: Points) -> None:
    for at in range(rows.size):
        strips.blend(X, rows[at], 1.0, points.table, points.norms, centres[at])


_put_on_rows = by_layout(_put_dense, _put_sparse)
