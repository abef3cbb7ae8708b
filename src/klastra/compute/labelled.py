"""Passes over labelled rows: the sum of each label's rows, and distances to each label's point."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from klastra.compute import simd
from klastra.compute.blocks import Blocks, block_pass, split
from klastra.compute.compilation import helper, kernel
from klastra.compute.points import AnyPoints, row_distance, row_work
from klastra.compute.rows import Rows, add_row, anchors_for, row_size, weight_of

NOWHERE = np.empty(0)
_UNSUMMED = 2**32 - 1

# Taking a row out of a sum leaves the rounding error of putting it in. Once this many times the
# remaining weight has been taken out, that error could show, and the block is summed anew.
_TURNOVER = 2.0**16


class Sums(NamedTuple):
    """Weighted sums of rows by label. After the first, an update costs only the changed rows."""

    blocks: Blocks
    anchors: np.ndarray
    partials: np.ndarray
    """For each block and label: the offsets from the anchor, the weight, the weight taken out."""
    summed: np.ndarray
    """The labels that the sums stand for. Empty if there is to be only one update."""
    of_labels: Blocks
    """For a pass that combines the sums."""

    @classmethod
    def near(cls, X: Rows, points: np.ndarray, kept_up: bool = False) -> "Sums":
        """Empty sums, for rows that lie near their labels' `points`."""
        # Enough rows to a block that the partial sums stay small beside the data.
        blocks = split(X.shape[0], row_work(X, 1), 16 * points.size / (row_size(X) + 1))
        width = points.shape[1] + 2
        spare = (
            16 // width + 1 if blocks.size < blocks.rows else 0
        )  # No cache line for two threads.
        partials = np.zeros((len(blocks.starts), len(points) + spare, width))
        summed = np.empty(X.shape[0] if kept_up else 0, np.uint32)
        summed[:: blocks.size] = _UNSUMMED
        return cls(
            blocks,
            anchors_for(X, points),
            partials,
            summed,
            split(len(points), 16 * width * len(partials), multiple=1),
        )

    def combined(self) -> np.ndarray:
        """The `partials` as those of one block."""
        return self.partials[:, : len(self.anchors)].sum(axis=0)

    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """For each label, the sum of offsets from its anchor, and the weight."""
        total = self.combined()
        return total[:, :-2], total[:, -2]


@helper
def total_into(sums: Sums, label: int, total: np.ndarray) -> None:
    """Combine one label's offsets and weight."""
    for column in range(total.size):
        total[column] = 0.0
    for block in range(sums.partials.shape[0]):
        for column in range(total.size):
            total[column] += simd.read(sums.partials, (block, label, column))


@block_pass
@kernel
def update_sums(
    start: int, stop: int, X: Rows, weights: np.ndarray, labels: np.ndarray, state: Sums
) -> int:
    """Make the sums stand for `labels`, and return how many rows have changed."""
    blocks, anchors, partials, summed, _ = state
    sums, changed = partials[start // blocks.size], stop - start
    if summed.size and summed[start] != _UNSUMMED:
        changed = _move_changed(X, start, stop, weights, labels, summed, anchors, sums)
        if not _is_worn(sums):
            return changed
        for label in range(sums.shape[0]):
            for column in range(sums.shape[1]):
                sums[label, column] = 0.0
    for row in range(start, stop):
        _add(X, row, weight_of(weights, row), anchors, sums, simd.read(labels, row))
    for row in range(np.uint64(start), np.uint64(min(stop, summed.size))):
        summed[row] = labels[row]
    return changed


@helper
def _add(
    X: Rows, row: int, weight: float, anchors: np.ndarray, sums: np.ndarray, label: int
) -> None:
    total = sums[label]
    add_row(X, row, weight, anchors[label], total)
    total[np.uint64(X.shape[1])] += weight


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
                _add(X, row, -weight, anchors, sums, old)
                _add(X, row, weight, anchors, sums, new)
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


@block_pass
@kernel
def sum_of_squares(
    start: int,
    stop: int,
    X: Rows,
    weights: np.ndarray,
    labels: np.ndarray,
    points: AnyPoints,
    each: np.ndarray,
) -> float:
    """The weighted sum of squared distances to each row's own point.

    `each` takes the distances singly, unless it is `NOWHERE`.
    """
    if X.shape[1] < 4:  # The compiler then gives narrow rows a loop without the code for wide ones.
        return _sum_squares(start, stop, X, weights, labels, points, each)
    return _sum_squares(start, stop, X, weights, labels, points, each)


@helper
def _sum_squares(
    start: int,
    stop: int,
    X: Rows,
    weights: np.ndarray,
    labels: np.ndarray,
    points: AnyPoints,
    each: np.ndarray,
) -> float:
    total = 0.0
    for row in range(start, stop):
        distance = row_distance(X, row, points, simd.read(labels, row))
        total += distance * weight_of(weights, row)
        if each.size:
            each[row] = distance
    return total
