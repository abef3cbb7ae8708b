"""Each row's squared distance to the closest centre chosen so far, and draws in proportion to it.

One pass both takes the newest centre into those distances and sums, chunk by chunk, what they would
be with each candidate for the next. Those sums then locate the next draws without another pass.
Wide rows are spared most of these distances by `pruning`.

For float32 rows scikit-learn keeps its running sum in float32, whose rounding moves a draw to a
neighbouring row once there are thousands of them. To draw the same rows we round alike, up to the
size where its rounding of the total, which varies with the BLAS, would spoil that anyway.
"""

import math
from typing import NamedTuple

import numpy as np

from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.pruning import Pruning, fill_near, note_points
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
from klastra.compute.simd import LANES_64
from klastra.compute.tile import TILE_POINTS, count_up

_MOST_FLOAT32_TERMS = 2**19


class Search(NamedTuple):
    X: Rows
    weights: np.ndarray
    blocks: Blocks
    rows: np.ndarray
    """The newest centre, and then the candidates;"""
    points: AnyPoints
    """and the same as points, once loaded."""
    pruning: Pruning | None
    closest: np.ndarray
    sums: np.ndarray
    terms: np.ndarray | None
    """For float32 rows, the single terms of `sums`; empty if there are too many."""

    @classmethod
    def from_row(cls, data: Data, row: np.ndarray, candidates: int, centres: int) -> "Search":
        X, rows = data.X, row.repeat(1 + candidates)
        exact, order = np.empty((len(rows), X.shape[1])), np.arange(len(rows), dtype=np.uint32)
        blocks = split_for(X, 2 * len(rows))
        is_plain = blocks.size == data.size or len(rows) > MOST_PLACES
        points: AnyPoints
        if is_plain or (rounded := data.rounded_for(centres)) is None:
            points, pruning = make_points(X, exact, data.origin, order=order), None
        else:
            points = RoundedPoints.of(rounded, exact, order, *data.frame)
            pruning = Pruning.of(data.size, centres)
        closest = np.empty(round_up(data.size, CHUNK))
        sums = np.empty((len(rows), len(closest) // CHUNK))
        kept = len(closest) if data.size <= _MOST_FLOAT32_TERMS else 0
        terms = np.empty((len(rows), kept)) if data.dtype == np.float32 else None
        return cls(X, data.weights, blocks, rows, points, pruning, closest, sums, terms)


@kernel
def load_points(search: Search, index: int) -> None:
    for point in range(search.rows.size):
        copy_row(search.X, search.rows[point], search.points.exact[point])
    refresh(search.X, search.points)
    _note_points(search.X, search.points, search.pruning, index, search.rows[0])


_note_points = by_points(lambda X, points, pruning, index, newest: None, note_points)


@block_pass
@kernel
def measure(
    start: int, stop: int, search: Search, candidates: int, index: int, writes: bool
) -> None:
    """Lower `closest` by the newest centre, if it `writes`; it is blank before `index` 2."""
    X, weights, closest, points = search.X, search.weights, search.closest, search.points
    panel = simd.heap_array(panel_height(X, points), simd.lane_count(points.table), points.table)
    distances = simd.heap_array(points.order.size + TILE_POINTS, CHUNK, closest)
    offsets = simd.stack_array(CHUNK, np.uint32)
    padded_weights = simd.stack_array(CHUNK, np.float64)
    for first in range(start, stop, CHUNK):
        count = min(CHUNK, stop - first)
        if weights.size or first == start or count < CHUNK:
            count_up(offsets, count)
            for at in range(CHUNK):
                padded_weights[at] = weight_of(weights, first + at) if at < count else 0.0
        size, pruning = 1 + candidates, search.pruning
        _fill(X, first, offsets, count, size, points, pruning, index, closest, panel, distances)
        for at in range(0, count, LANES_64):
            lowered = simd.load(distances, (0, at))
            if index > 1:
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
    X: Rows,
    first: int,
    offsets: np.ndarray,
    count: int,
    size: int,
    points: Points,
    pruning: None,
    index: int,
    closest: np.ndarray,
    panel: np.ndarray,
    distances: np.ndarray,
) -> None:
    fill_distances(X, first, offsets, count, points, panel, distances)


_fill = by_points(_fill_all, fill_near)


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
    if not _draw_in_float32(search.terms, search, best, lowest, uniforms):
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
def _draw_in_float32(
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
