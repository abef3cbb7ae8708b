"""Passes over labelled rows: the sum of each label's rows, and distances to each label's point."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from klastra.compute import simd
from klastra.compute.blocks import Block, split
from klastra.compute.compilation import helper, kernel
from klastra.compute.points import Points, row_distance, row_work
from klastra.compute.rows import Rows, add_row, anchors_for, row_size, weight_of
from klastra.compute.threads import map_threads

_NONE = np.empty(0)
_NO_LABELS = np.empty(0, np.uint32)

# Taking a row out of a sum leaves the rounding error of putting it in. Once this many times the
# remaining weight has been taken out, that error could show, and the block is summed anew.
_TURNOVER = 2.0**16


class Sums:
    """Weighted sums of rows by label. After the first, an `update` costs only the changed rows.

    `partials[block, label]` holds the offsets from `anchors[label]` summed, then the weight, then
    the weight that has left.
    """

    def __init__(self, X: Rows, weights: np.ndarray, near: np.ndarray) -> None:
        self.X, self.weights, self.anchors = X, weights, anchors_for(X, near)
        # Enough rows to a block that the partial sums stay small beside the data.
        self.blocks = split(X.shape[0], row_work(X, 1), 16 * near.size / (row_size(X) + 1))
        self.partials = np.zeros((len(self.blocks), len(near), near.shape[1] + 2))

    def update(self, labels: np.ndarray, summed: np.ndarray = _NO_LABELS) -> int:
        """Sum the rows by `labels`, and return how many changed.

        `summed` holds the labels of the last update, or any number above them before the first,
        and is brought up to date. Without it, this is the only update.
        """

        def update_block(block: Block) -> int:
            return _update(
                self.X, *block, self.weights, labels, summed, self.anchors, self.partials
            )

        return sum(map_threads(update_block, self.blocks))

    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """For each label, the sum of offsets from its anchor, and the weight."""
        total = self.partials.sum(axis=0)
        return total[:, :-2], total[:, -2]


@kernel
def _update(
    X: Rows,
    block: int,
    start: int,
    stop: int,
    weights: np.ndarray,
    labels: np.ndarray,
    summed: np.ndarray,
    anchors: np.ndarray,
    partials: np.ndarray,
) -> int:
    sums, changed = partials[block], stop - start
    if summed.size and summed[start] < sums.shape[0]:
        changed = _move_changed(X, start, stop, weights, labels, summed, anchors, sums)
        if not _is_worn(sums):
            return changed
        for label in range(sums.shape[0]):
            for column in range(sums.shape[1]):
                sums[label, column] = 0.0
    for row in range(start, stop):
        add_weighted(X, row, weight_of(weights, row), anchors, sums, simd.read(labels, row))
    for row in range(np.uint64(start), np.uint64(min(stop, summed.size))):
        summed[row] = labels[row]
    return changed


@helper
def add_weighted(
    X: Rows, row: int, weight: float, anchors: np.ndarray, sums: np.ndarray, label: int
) -> None:
    add_row(X, row, weight, anchors, sums, label)
    sums[label, np.uint64(X.shape[1])] += weight


@helper
def _move_changed(
    X: Rows,
    start: int,
    stop: int,
    weights: np.ndarray,
    labels: np.ndarray,
    summed: np.ndarray,
    anchors: np.ndarray,
    sums: np.ndarray,
) -> int:
    changed = 0
    for first in range(start, stop, 16):
        differing = (1 << min(16, stop - first)) - 1
        if first + 16 <= stop:
            differing = simd.mask_bits(simd.load(labels, first, 16) != simd.load(summed, first, 16))
        while differing:
            row = first + trailing_zeros(differing)
            differing &= differing - 1
            old, new, weight = (
                simd.read(summed, row),
                simd.read(labels, row),
                weight_of(weights, row),
            )
            if old != new:
                add_weighted(X, row, -weight, anchors, sums, old)
                add_weighted(X, row, weight, anchors, sums, new)
                sums[old, -1] += weight
                summed[row] = new
                changed += 1
    return changed


@helper
def _is_worn(sums: np.ndarray) -> bool:
    worn = False
    for label in range(sums.shape[0]):
        worn |= sums[label, -1] > sums[label, -2] * _TURNOVER
    return worn


def sum_of_squares(
    X: Rows, weights: np.ndarray, labels: np.ndarray, points: Points, each: np.ndarray = _NONE
) -> float:
    """The weighted sum of squared distances to each row's own point; `each` takes them singly."""

    def measure(block: Block) -> float:
        return _sum_of_squares(X, block.start, block.stop, weights, labels, points, each)

    return sum(map_threads(measure, split(X.shape[0], row_work(X, 1))))


@kernel
def _sum_of_squares(
    X: Rows,
    start: int,
    stop: int,
    weights: np.ndarray,
    labels: np.ndarray,
    points: Points,
    each: np.ndarray,
) -> float:
    total = 0.0
    for row in range(start, stop):
        distance = row_distance(X, row, points, simd.read(labels, row))
        total += distance * weight_of(weights, row)
        if each.size:
            each[row] = distance
    return total
