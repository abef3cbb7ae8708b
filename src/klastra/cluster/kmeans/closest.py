"""Each row's squared distance to the closest centre chosen so far, and draws in proportion to it.

One pass both takes the newest centre into those distances and sums, chunk by chunk, what they would
be with each candidate for the next. Those sums then locate the next draws without another pass.
Wide rows are screened first, and measured only against points that may lower their distance.

For float32 rows scikit-learn keeps its running sum in float32, whose rounding moves a draw to a
neighbouring row once there are thousands of them. To draw the same rows we round alike, up to the
size where its rounding of the total, which varies with the BLAS, would spoil that anyway.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from klastra.cluster.kmeans.bounds import ALL_LANES
from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.screen import FOUND_ROWS, LOWER, TINY, UP, rounded_floors, screen
from klastra.cluster.kmeans.sketch import (
    MOST_AXES,
    Sketch,
    make_sketch,
    sketch_points,
    true_lower_bound,
)
from klastra.compute import simd
from klastra.compute.blocks import Blocks, block_pass, round_up
from klastra.compute.compilation import helper, kernel
from klastra.compute.points import (
    CHUNK,
    MOST_PLACES,
    AnyPoints,
    Points,
    fill_distances,
    make_points,
    panel_height,
    refresh,
    row_distance,
    split_for,
)
from klastra.compute.rounded import RoundedPoints, by_points
from klastra.compute.rows import Rows, copy_row, weight_of
from klastra.compute.simd import LANES_32, LANES_64
from klastra.compute.tile import TILE_POINTS, count_up

_LIST = CHUNK + 2 * LANES_32
_MOST_ROUNDED_ROWS = 2**19


class Search(NamedTuple):
    X: Rows
    weights: np.ndarray
    blocks: Blocks
    rows: np.ndarray
    """The newest centre, and then the candidates;"""
    points: AnyPoints
    """and the same as points, once loaded."""
    sketch: Sketch | None
    closest: np.ndarray
    sums: np.ndarray
    terms: np.ndarray | None
    """For float32 rows, the single terms of `sums`; empty if draws are not to be rounded."""

    @classmethod
    def from_row(cls, data: Data, row: np.ndarray, candidates: int, centres: int) -> "Search":
        X, rows = data.X, row.repeat(1 + candidates)
        exact, order = np.empty((len(rows), X.shape[1])), np.arange(len(rows), dtype=np.uint32)
        blocks = split_for(X, 2 * len(rows))
        is_plain = blocks.size == data.size or len(rows) > MOST_PLACES
        points: AnyPoints
        if is_plain or (rounded := data.rounded_for(centres)) is None:
            points, sketch = make_points(X, exact, data.origin), None
        else:
            points = RoundedPoints.of(rounded, exact, order, *data.frame)
            sketch = make_sketch(data.projection_for(centres), order)
        closest = np.empty(round_up(data.size, CHUNK))
        sums = np.empty((len(rows), len(closest) // CHUNK))
        kept = len(closest) if data.size <= _MOST_ROUNDED_ROWS else 0
        terms = np.empty((len(rows), kept)) if data.dtype == np.float32 else None
        return cls(X, data.weights, blocks, rows, points, sketch, closest, sums, terms)


@kernel
def load_points(search: Search) -> None:
    for point in range(search.rows.size):
        copy_row(search.X, search.rows[point], search.points.exact[point])
    refresh(search.X, search.points)
    sketch_points(search.sketch, search.points.exact)


@block_pass
@kernel
def measure(
    start: int, stop: int, search: Search, candidates: int, reads: bool, writes: bool
) -> None:
    """Lower `closest` by the newest centre, if it `writes`; it is blank unless it `reads`."""
    X, weights, closest, points = search.X, search.weights, search.closest, search.points
    panel = simd.heap_array(panel_height(X, points), simd.lane_count(points.table), points.table)
    distances = simd.heap_array(points.order.size + TILE_POINTS, CHUNK, closest)
    offsets = simd.stack_array(_LIST, np.uint32)
    padded_weights = simd.stack_array(CHUNK, np.float64)
    for first in range(start, stop, CHUNK):
        count = min(CHUNK, stop - first)
        if weights.size or first == start or count < CHUNK:
            count_up(offsets, count)
            for at in range(CHUNK):
                padded_weights[at] = weight_of(weights, first + at) if at < count else 0.0
        _fill(points, search, first, offsets, count, 1 + candidates, reads, panel, distances)
        for at in range(0, count, LANES_64):
            lowered = simd.load(distances, (0, at))
            if reads:
                lowered = simd.minimum(lowered, simd.load(closest, first + at))
                simd.store(distances, (0, at), lowered)
            if writes:
                simd.store(closest, first + at, lowered)
        for point in range(1, 1 + candidates):
            total = _sum_lowered(distances, point, padded_weights, count, search.terms, first)
            search.sums[point, first // CHUNK] = total
    simd.release(panel)
    simd.release(distances)


@helper
def _sum_lowered(
    distances: np.ndarray,
    point: int,
    weights: np.ndarray,
    count: int,
    terms: np.ndarray | None,
    first: int,
) -> float:
    total = simd.zeros_for(distances)
    for at in range(0, count, LANES_64):
        lowered = simd.minimum(simd.load(distances, (0, at)), simd.load(distances, (point, at)))
        total = simd.multiply_add(lowered, simd.load(weights, at), total)
        if terms is not None and terms.size:
            simd.store(terms, (point, first + at), lowered * simd.load(weights, at))
    return simd.lane_sum(total)


def _fill_all(
    points: Points,
    search: Search,
    first: int,
    offsets: np.ndarray,
    count: int,
    size: int,
    reads: bool,
    panel: np.ndarray,
    distances: np.ndarray,
) -> None:
    fill_distances(search.X, first, offsets, count, points, panel, distances)


def _fill_near(
    points: RoundedPoints,
    search: Search,
    first: int,
    offsets: np.ndarray,
    count: int,
    size: int,
    reads: bool,
    panel: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Give infinity in place of those distances that are shown not to lower `closest`."""
    X, blank = search.X, np.inf if reads else 0.0  # Unless it reads, only padding stays blank.
    near, limits = simd.stack_array(_LIST, np.uint32), simd.stack_array(_LIST, np.float32)
    for at in range(0, CHUNK, LANES_32):
        squares = simd.load(search.closest, first + at, LANES_32) * points.scale * points.scale
        roots = simd.multiply_add(simd.sqrt(simd.convert(squares, limits)), UP, TINY)
        simd.store(limits, at, roots if reads else simd.zeros_for(limits) + np.inf)
    for point in range(size):
        for at in range(0, CHUNK, LANES_64):
            simd.store(distances, (point, at), simd.zeros_for(distances) + blank)
    for at in range(_LIST):  # Rows past the chunk are there to be fetched.
        near[at] = at if count == CHUNK else min(at, count - 1)
    listed = _keep_near(search.sketch, first, offsets, count, near, limits)
    for at in range(0, listed, LANES_32):
        rounded_floors(X, first, near, at, points, 0, size, panel)
        for point in range(size):
            far = simd.mask_bits(simd.load(limits, at) < simd.load(panel, (point, 0)))
            lanes = ~far & ALL_LANES if listed - at >= LANES_32 else ~far & (1 << listed - at) - 1
            while lanes:
                offset = simd.read(near, at + trailing_zeros(lanes))
                distances[point, offset] = row_distance(X, first + offset, points, point)
                lanes &= lanes - 1


_fill = by_points(_fill_all, _fill_near)


@helper
def _keep_near(
    sketch: Sketch | None,
    first: int,
    offsets: np.ndarray,
    count: int,
    near: np.ndarray,
    limits: np.ndarray,
) -> int:
    """Keep in `near` and `limits` only the rows that a sketch, if any, cannot rule out."""
    if sketch is None:
        return count
    rows, points, listed = sketch.of_rows.rows, sketch.points, 0
    panel = simd.stack_array((MOST_AXES, LANES_32), np.float32)
    found = simd.stack_array((FOUND_ROWS, LANES_32), np.float32)
    for at in range(0, count, LANES_32):
        screen(rows, first, offsets, at, points, 0, len(points.exact), panel, found)
        for offset in range(at, min(at + LANES_32, count)):
            lower = true_lower_bound(sketch, first + offset, found[LOWER, offset - at])
            near[listed], limits[listed] = offset, limits[offset]
            listed += not lower > limits[offset]
    for at in range(listed, listed + 2 * LANES_32):
        near[at] = near[max(listed - 1, 0)]
    return listed


@kernel
def keep_best_and_draw(search: Search, candidates: int, reads: bool, uniforms: np.ndarray) -> int:
    """Make the best candidate the newest centre and return its row; draw the next candidates."""
    rows, sums = search.rows, search.sums
    best, lowest = 1, np.inf
    for candidate in range(1, 1 + candidates):
        total = 0.0
        for chunk in range(sums.shape[1]):
            total += sums[candidate, chunk]
        if total < lowest:
            best, lowest = candidate, total
    rows[0] = rows[best]
    if not _draw_rounded(search.terms, search, best, lowest, uniforms):
        for trial in range(uniforms.size):
            rows[1 + trial] = _locate(search, best, reads, uniforms[trial] * lowest)
    return rows[0]


@helper
def _locate(search: Search, newest: int, reads: bool, target: float) -> int:
    """The first row at which the running sum of weighted squared distances reaches `target`."""
    X, weights, points, closest, sums = (
        search.X,
        search.weights,
        search.points,
        search.closest,
        search.sums,
    )
    chunk, running = 0, 0.0
    while chunk + 1 < sums.shape[1] and running + sums[newest, chunk] < target:
        running += sums[newest, chunk]
        chunk += 1
    row, last = chunk * CHUNK, min((chunk + 1) * CHUNK, X.shape[0]) - 1
    while row < last:
        distance = row_distance(X, row, points, newest)
        running += weight_of(weights, row) * (min(closest[row], distance) if reads else distance)
        if running >= target:
            break
        row += 1
    return row


@helper
def _draw_rounded(
    terms: np.ndarray | None, search: Search, newest: int, total: float, uniforms: np.ndarray
) -> bool:
    """With `terms`, draw as `_locate` does, but by a running sum in float32."""
    if terms is None or not terms.size:
        return False
    line, size = terms[newest], search.X.shape[0] if uniforms.size else 0
    unit = math.ldexp(1.0, -max(math.frexp(total)[1], -1000))  # Keeps the sum in float32's range.
    before, running = search.sums[0], np.float32(0)
    for first in range(0, size, CHUNK):
        before[first // CHUNK] = running
        for row in range(first, min(first + CHUNK, size)):
            running += np.float32(simd.read(line, row) * unit)
    for trial in range(uniforms.size):
        chunk, target = 0, uniforms[trial] * np.float32(total * unit)
        while chunk + 1 < before.size and before[chunk + 1] < target:
            chunk += 1
        row, running = chunk * CHUNK, np.float32(before[chunk])
        while row + 1 < size and running + np.float32(line[row] * unit) < target:
            running += np.float32(line[row] * unit)
            row += 1
        search.rows[1 + trial] = row
    return True
