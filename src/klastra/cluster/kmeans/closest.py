"""Each row's squared distance to the closest centre chosen so far, and draws in proportion to it.

One pass both takes the newest centre into those distances and sums, chunk by chunk, what they would
be with each candidate for the next. Those sums then locate the next draws without another pass.

For float32 rows scikit-learn keeps its running sum in float32, whose rounding moves a draw to a
neighbouring row once there are thousands of them. To draw the same rows we round alike, up to the
size where its rounding of the total, which varies with the BLAS, would spoil that anyway.
"""

import math
from typing import NamedTuple

import numpy as np

from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.screen import FOUND_ROWS, LOWER, bound_above, screen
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
    Points,
    fill_distances,
    make_points,
    panel_height,
    refresh,
    row_distance,
    split_for,
)
from klastra.compute.rows import Rows, copy_row, weight_of
from klastra.compute.simd import LANES_32, LANES_64
from klastra.compute.tile import TILE_POINTS, count_up

_LIST = CHUNK + LANES_64
_MOST_ROUNDED_ROWS = 2**19


class Search(NamedTuple):
    X: Rows
    weights: np.ndarray
    blocks: Blocks
    rows: np.ndarray
    """The newest centre, and then the candidates;"""
    points: Points
    """and the same as points, once loaded."""
    sketch: Sketch | None
    closest: np.ndarray
    sums: np.ndarray
    terms: np.ndarray | None
    """Where draws are rounded as scikit-learn's are, the single terms of `sums`."""

    @classmethod
    def from_row(cls, data: Data, row: np.ndarray, candidates: int, centres: int) -> "Search":
        X, rows = data.X, row.repeat(1 + candidates)
        points = make_points(X, np.empty((len(rows), X.shape[1])), data.origin)
        sketch = make_sketch(data.projection_for(centres), points.order)
        closest = np.empty(round_up(data.size, CHUNK))
        sums = np.empty((len(rows), len(closest) // CHUNK))
        is_rounded = data.dtype == np.float32 and data.size <= _MOST_ROUNDED_ROWS
        terms = np.empty((len(rows), len(closest))) if is_rounded else None
        blocks = split_for(X, 2 * len(rows))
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
    panel = simd.heap_array(panel_height(X), LANES_64, closest)
    distances = simd.heap_array(points.order.size + TILE_POINTS, CHUNK, closest)
    offsets = simd.stack_array(CHUNK, np.uint32)
    padded_weights = simd.stack_array(CHUNK, np.float64)
    for first in range(start, stop, CHUNK):
        count = min(CHUNK, stop - first)
        if weights.size or first == start or count < CHUNK:
            count_up(offsets, count)
            for at in range(CHUNK):
                padded_weights[at] = weight_of(weights, first + at) if at < count else 0.0
        if not reads or not _fill_near(
            search.sketch, search, first, offsets, count, panel, distances
        ):
            fill_distances(X, first, offsets, count, points, panel, distances)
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
        if terms is not None:
            simd.store(terms, (point, first + at), lowered * simd.load(weights, at))
    return simd.lane_sum(total)


@helper
def _fill_near(
    sketch: Sketch | None,
    search: Search,
    first: int,
    offsets: np.ndarray,
    count: int,
    panel: np.ndarray,
    distances: np.ndarray,
) -> bool:
    """With a sketch, do as `fill_distances`, but give infinity to rows that no point can lower."""
    if sketch is None:
        return False
    rows, points = sketch.of_rows.rows, sketch.points
    near, listed = simd.stack_array(_LIST, np.uint32), 0
    small_panel = simd.stack_array((MOST_AXES, LANES_32), np.float32)
    found = simd.stack_array((FOUND_ROWS, LANES_32), np.float32)
    for at in range(0, count, LANES_32):
        screen(rows, first, offsets, at, points, 0, len(points.exact), small_panel, found)
        for offset in range(at, min(at + LANES_32, count)):
            lower = true_lower_bound(sketch, first + offset, found[LOWER, offset - at])
            near[listed] = offset
            listed += not lower > bound_above(search.closest[first + offset], sketch.of_rows.scale)
    simd.store(near, listed, simd.splat(near[max(listed - 1, 0)], LANES_64))
    fill_distances(search.X, first, near, listed, search.points, panel, distances)
    # Spread the distances out to their rows' places, last first.
    for at in range(round_up(count, LANES_64) - 1, -1, -1):
        is_near = listed > 0 and near[listed - 1] == at
        listed -= is_near
        for point in range(search.rows.size):
            distances[point, at] = distances[point, listed] if is_near else np.inf
    return True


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
    X, weights, _, _, points, _, closest, sums, _ = search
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
    if terms is None:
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
