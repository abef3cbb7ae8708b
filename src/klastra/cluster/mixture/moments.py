"""One pass over a block of rows: the E step, and the sums that the M step needs.

Each component queues the rows in which it has a share above rounding. When its queue is full, the
rows' offsets from an *anchor* near its mean get a column of ones, and are multiplied by the roots
of their shares. The products of those columns are the weight, the sums and the scatter at once. So
components that lie apart cost columns² / 2 for each row in all, not for each row and component.

The moments of blocks with the same anchors are combined by adding them.
"""

import math
from typing import NamedTuple

import numpy as np

from klastra.cluster.mixture.batch import BATCH, close_batch, first_of, first_rows, open_batch
from klastra.cluster.mixture.components import FULL, Components, has_matrices
from klastra.cluster.mixture.costs import find_costs
from klastra.cluster.mixture.expectation import log_likelihood, share_out
from klastra.compute import simd
from klastra.compute.blocks import Blocks, round_up, split
from klastra.compute.compilation import compile_as, helper, kernel
from klastra.compute.progress import listening
from klastra.compute.simd import LANES_64
from klastra.compute.threads import reduce_threads
from klastra.compute.tile import pack

NEGLIGIBLE = 40.0
"""A share below exp(-40) = 4e-18 of a row's largest is left out."""

_QUEUE = 2 * BATCH


class Given(NamedTuple):
    """What stands in for the E step at a start. At most one of the two is not empty."""

    labels: np.ndarray = np.empty(0, np.int32)
    shares: np.ndarray = np.empty((0, 0))


def empty_moments(components: Components) -> np.ndarray:
    """For each component the products' lower triangle; or just its diagonal and its last row."""
    count, columns = components.means.shape
    side = round_up(columns + 1, 2)
    return np.zeros((count, side if has_matrices(components.kind) else 2, side))


def split_for(X: np.ndarray, components: Components) -> Blocks:
    """Blocks for a step. Each has enough rows to make its own set of moments worth while."""
    least_rows = len(components.weights) * (48 if has_matrices(components.kind) else 16)
    return split(len(X), step_work(components), least_rows)


def step_work(components: Components) -> float:
    """Multiply-adds for a row, at most."""
    count, columns = components.means.shape
    triangles = (count if components.kind == FULL else has_matrices(components.kind)) + 1
    return count * (40 + 2 * columns) + has_matrices(components.kind) * triangles * columns**2 / 2


@kernel
def block_moments(
    start: int,
    stop: int,
    X: np.ndarray,
    components: Components,
    given: Given,
    anchors: np.ndarray,
    moments: np.ndarray,
) -> float:
    """Add the rows to `moments`, and return their log-likelihood."""
    count, batch, result, pause = anchors.shape[0], open_batch(components), 0.0, 0
    rows = simd.heap_array(count, _QUEUE + BATCH + 1, given.labels)  # The last holds the length.
    roots = simd.heap_array(count, _QUEUE + BATCH, anchors)
    panels = simd.heap_array((_QUEUE + BATCH) // LANES_64 * moments.shape[2], LANES_64, anchors)
    for component in range(count):
        simd.write(rows, (component, _QUEUE + BATCH), 0)
    for first in range(start, stop, BATCH):
        size = min(BATCH, stop - first)
        if given.labels.size or given.shares.size:
            _copy_given(given, first, size, count, batch.roots)
        else:
            pause = find_costs(X, first, size, components, batch, NEGLIGIBLE, pause)
            share_out(batch, size, NEGLIGIBLE)
            result += log_likelihood(batch, size)
        for at in range(count):
            length = _enqueue(batch.roots[at], first - start, size, rows[at], roots[at])
            if length >= _QUEUE or (length and first + size == stop):
                used = _pack_queue(X, start, rows[at], roots[at], length, anchors[at], panels)
                if moments.shape[1] > 2:  # For one column the two layouts are the same.
                    _add_products(panels, used, moments[at])
                else:
                    _add_squares(panels, used, X.shape[1], moments[at])
                length = 0
            simd.write(rows, (at, _QUEUE + BATCH), length)
    simd.release(panels)
    simd.release(roots)
    simd.release(rows)
    close_batch(batch)
    return result


@helper
def _copy_given(given: Given, first: int, size: int, count: int, roots: np.ndarray) -> None:
    for component in range(count):
        for at in range(0, BATCH, LANES_64):
            simd.store(roots, (component, at), simd.zeros_for(roots))
    for row in range(size):
        for component in range(given.shares.shape[1]):
            share = simd.read(given.shares, (first + row, component))
            simd.write(roots, (component, row), math.sqrt(share))
        if given.labels.size and simd.read(given.labels, first + row) >= 0:
            simd.write(roots, (simd.read(given.labels, first + row), row), 1.0)


@helper
def _enqueue(found: np.ndarray, first: int, size: int, rows: np.ndarray, roots: np.ndarray) -> int:
    """Append the rows whose roots in `found` are not zero. Return the new length."""
    length, bits = np.int64(simd.read(rows, _QUEUE + BATCH)), 0
    for at in range(0, size, LANES_64):
        bits |= simd.mask_bits(simd.load(found, at) != 0.0) << at
    bits &= first_rows(size)
    while bits:
        row = first_of(bits)
        simd.write(rows, length, first + row)
        simd.write(roots, length, simd.read(found, row))
        length, bits = length + 1, bits & (bits - 1)
    return int(length)


@helper
def _pack_queue(
    X: np.ndarray,
    start: int,
    rows: np.ndarray,
    roots: np.ndarray,
    length: int,
    anchor: np.ndarray,
    panels: np.ndarray,
) -> int:
    """Make a panel of each vector of queued rows. Return how many rows of `panels` are used."""
    for at in range(length, round_up(length, LANES_64)):
        simd.write(rows, at, simd.read(rows, length - 1))
        simd.write(roots, at, 0.0)
    top, height = 0, round_up(X.shape[1] + 1, 2)
    for at in range(0, length, LANES_64):
        scales = simd.load(roots, at)
        pack(X, simd.row_numbers(start, rows, at, panels), anchor, scales, panels[top:])
        simd.store(panels, (top + X.shape[1], 0), scales)
        simd.store(panels, (top + height - 1, 0), scales)
        top += height
    return top


@helper
def _add_products(panels: np.ndarray, used: int, moments: np.ndarray) -> None:
    height = moments.shape[1]
    for row in range(0, height, 2):
        for column in range(0, row + 1, 2):
            a = b = c = d = simd.zeros_for(panels)
            top = 0
            while top < used:
                u, v = simd.load(panels, (top + row, 0)), simd.load(panels, (top + row + 1, 0))
                x = simd.load(panels, (top + column, 0))
                a, c = simd.multiply_add(u, x, a), simd.multiply_add(v, x, c)
                y = simd.load(panels, (top + column + 1, 0))
                b, d = simd.multiply_add(u, y, b), simd.multiply_add(v, y, d)
                top += height
            _add_lanes(a, moments, row, column)
            _add_lanes(b, moments, row, column + 1)
            _add_lanes(c, moments, row + 1, column)
            _add_lanes(d, moments, row + 1, column + 1)


@helper
def _add_squares(panels: np.ndarray, used: int, columns: int, moments: np.ndarray) -> None:
    for column in range(columns + 1):
        squares = sums = simd.zeros_for(panels)
        top = 0
        while top < used:
            lanes = simd.load(panels, (top + column, 0))
            squares = simd.multiply_add(lanes, lanes, squares)
            sums = simd.multiply_add(lanes, simd.load(panels, (top + columns, 0)), sums)
            top += moments.shape[1]
        _add_lanes(squares, moments, 0, column)
        _add_lanes(sums, moments, 1, column)


@helper
def _add_lanes(lanes: simd.Vector, moments: np.ndarray, row: int, column: int) -> None:
    simd.write(moments, (row, column), simd.read(moments, (row, column)) + simd.lane_sum(lanes))


def _on_threads(
    blocks: Blocks,
    X: np.ndarray,
    components: Components,
    given: Given,
    anchors: np.ndarray,
    moments: np.ndarray,
) -> float:
    """Each block's moments are added as soon as its turn has come, so few are held at a time."""

    def one_block(start: int) -> tuple[float, np.ndarray]:
        partial = np.zeros(moments.shape)
        return block_moments(*blocks.edges(start), X, components, given, anchors, partial), partial

    def combine(
        left: tuple[float, np.ndarray], right: tuple[float, np.ndarray]
    ) -> tuple[float, np.ndarray]:
        return left[0] + right[0], np.add(left[1], right[1], out=left[1])

    with listening(None):
        result, moments[:] = reduce_threads(one_block, combine, blocks.starts, "blocks")
    return result


def _in_one_go(
    blocks: Blocks,
    X: np.ndarray,
    components: Components,
    given: Given,
    anchors: np.ndarray,
    moments: np.ndarray,
) -> float:
    for at in range(moments.shape[0]):
        for row in range(moments.shape[1]):
            for column in range(moments.shape[2]):
                simd.write(moments, (at, row, column), 0.0)
    return block_moments(0, blocks.rows, X, components, given, anchors, moments)


find_moments = compile_as(_on_threads, lambda _: _in_one_go)
"""Set `moments` from all rows and return the log-likelihood; in compiled code, for one block."""
