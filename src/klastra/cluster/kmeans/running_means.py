"""One mini-batch step: each centre becomes the weighted mean of all rows that it has ever won.

Dense batches are summed and then absorbed. Sparse rows are blended in one by one, so that a step
costs in proportion to their entries, not to the size of the centres.
"""

from typing import NamedTuple

import numpy as np

from klastra.cluster.kmeans.groups import Groups, record_drift
from klastra.cluster.kmeans.lloyd import to_sphere
from klastra.compute import simd, strips
from klastra.compute.compilation import helper, kernel
from klastra.compute.points import Points, dense_distance, refresh, row_distance
from klastra.compute.rows import Rows, SparseRows, add_row, by_layout, weight_of


class Means(NamedTuple):
    points: Points
    """The centres. With sparse rows only the table is kept up to date."""
    groups: Groups
    spherical: bool
    weights: np.ndarray
    """The weight that each centre has won."""
    sums: np.ndarray
    """For dense rows: room for each centre's offsets and weight in a batch, all zero;"""
    labelled_with: np.ndarray
    """and the centres that the groups' drift is measured from."""


@kernel
def learn(
    X: Rows, start: int, stop: int, weights: np.ndarray, labels: np.ndarray, means: Means
) -> tuple[float, float, float]:
    """Learn from some rows. Return their inertia before that, and the least and most weight won."""
    inertia = 0.0
    for row in range(start, stop):
        inertia += weight_of(weights, row) * row_distance(
            X, row, means.points, simd.read(labels, row)
        )
    _learn(X, start, stop, weights, labels, means)
    lightest, heaviest = np.inf, 0.0
    for weight in means.weights:
        lightest, heaviest = min(lightest, weight), max(heaviest, weight)
    return inertia, lightest, heaviest


def _learn_dense(
    X: np.ndarray, start: int, stop: int, weights: np.ndarray, labels: np.ndarray, means: Means
) -> None:
    points, groups, _, _, sums, labelled_with = means
    for row in range(start, stop):
        label, weight = simd.read(labels, row), weight_of(weights, row)
        add_row(X, row, weight, points.exact[label], sums[label])
        sums[label, -1] += weight
    for group in range(groups.largest_drift.size):
        groups.largest_drift[group] = 0
    for centre in range(len(sums)):
        if sums[centre, -1]:
            _absorb(means, centre)
        drift = dense_distance(labelled_with, centre, points.exact, centre)
        record_drift(groups, centre, drift, points.scale)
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
    table, norms = means.points.table, means.points.norms
    for row in range(start, stop):
        label, weight = labels[row], weight_of(weights, row)
        means.weights[label] += weight
        strips.blend(X, row, weight / means.weights[label], table, norms, label)
    for centre in range(means.weights.size if means.spherical else 0):
        strips.normalise(norms, centre)


_learn = by_layout(_learn_dense, _learn_sparse)
