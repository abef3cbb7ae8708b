"""Starting centres: greedy k-means++, farthest-first and random rows.

k-means++ (Arthur and Vassilvitskii 2007) draws each next centre with a chance in proportion to its
squared distance from those chosen; the greedy form draws several and keeps the one that lowers the
sum of squares most, the first on a tie. Farthest-first (Gonzalez 1985) takes the farthest row, the
first on a tie. Both make one pass over the rows for each centre.

Random numbers are used exactly as scikit-learn uses them, so a seed gives the same rows. Each method
takes its numbers at once and returns a `Plan` for the rest, so that starts can run side by side.
"""

import math
from collections.abc import Callable
from functools import partial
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
from klastra.compute.progress import report
from klastra.compute.rows import Rows, copy_row, weight_of
from klastra.compute.simd import LANES_32, LANES_64
from klastra.compute.tile import TILE_POINTS, count_up

Plan = Callable[[], np.ndarray]
"""Finds the starting rows."""

_STAGE = "k-means starting centres"
_SHORT_PASSES = 300
_LIST = CHUNK + LANES_64


def draw_rows(data: Data, uniforms: np.ndarray) -> np.ndarray:
    """Rows drawn by weight, with replacement, one for each number in [0, 1)."""
    if data.weights.size:
        return data.cumulative_share.searchsorted(uniforms, "right")
    return (uniforms * data.size).astype(np.intp)


def plan_random(data: Data, count: int, random: np.random.RandomState) -> Plan:
    """Different rows drawn by weight, as far as there are enough."""
    if count * count < data.size:  # A repeat is unlikely, and without one `choice` draws the same.
        state = random.get_state()
        rows = draw_rows(data, random.random_sample(count))
        if len(set(rows.tolist())) == count:
            return rows.copy
        random.set_state(state)
    weights = data.weights if data.weights.size else np.ones(data.size)
    rows = random.choice(data.size, min(count, data.size), replace=False, p=weights / weights.sum())
    return partial(np.resize, rows, count)


class _Search(NamedTuple):
    """Each row's squared distance to the closest centre so far, and how candidates would lower it.

    The first point is the newest centre and the others are candidates. One pass both takes the
    newest centre into `closest` and sums, chunk by chunk, what `closest` would be with each
    candidate. Those sums then locate the next draws without another pass.
    """

    X: Rows
    weights: np.ndarray
    blocks: Blocks
    rows: np.ndarray
    points: Points
    sketch: Sketch | None
    closest: np.ndarray
    sums: np.ndarray

    @classmethod
    def from_row(cls, data: Data, uniform: np.ndarray, trials: int, count: int) -> "_Search":
        X, rows = data.X, draw_rows(data, uniform).repeat(1 + trials)
        points = make_points(X, np.empty((len(rows), X.shape[1])), data.origin)
        sketch = make_sketch(data.projection_for(count), points.order)
        closest = np.empty(round_up(data.size, CHUNK))
        sums = np.empty((len(rows), len(closest) // CHUNK))
        return cls(
            X, data.weights, split_for(X, 2 * len(rows)), rows, points, sketch, closest, sums
        )


def plan_plus_plus(
    data: Data, count: int, random: np.random.RandomState, trials: int | None = None
) -> Plan:
    trials = trials or 2 + int(math.log(count))
    return partial(_plus_plus, data, count, trials, random.random_sample(1 + (count - 1) * trials))


def _plus_plus(data: Data, count: int, trials: int, uniforms: np.ndarray) -> np.ndarray:
    search, chosen = _Search.from_row(data, uniforms[:1], trials, count), np.empty(count, np.intp)
    is_short = search.blocks.size == data.size and count <= _SHORT_PASSES
    (_compiled_choose if is_short else _choose)(search, uniforms[1:], chosen)
    return chosen


def _choose(search: _Search, uniforms: np.ndarray, chosen: np.ndarray) -> None:
    trials = search.rows.size - 1
    for index in range(chosen.size):
        # At first the only candidate is the first centre, which the second pass takes in.
        candidates = trials if index else 1
        _load_points(search)
        _measure(search.blocks, search, candidates, index > 1, 0 < index < chosen.size - 1)
        draws = uniforms[index * trials : (index + 1) * trials]
        chosen[index] = _keep_best_and_draw(search, candidates, index > 0, draws)
        report(_STAGE, index + 1, chosen.size)


_compiled_choose = kernel(_choose)


def plan_farthest_first(data: Data, count: int, random: np.random.RandomState) -> Plan:
    return partial(_farthest_first, data, count, random.random_sample(1))


def _farthest_first(data: Data, count: int, uniform: np.ndarray) -> np.ndarray:
    search = _Search.from_row(data, uniform, 0, count)
    chosen = search.rows.repeat(count)
    for index in range(1, count):
        _load_points(search)
        _measure(search.blocks, search, 0, index > 1, True)
        chosen[index] = search.rows[0] = search.closest[: data.size].argmax()
        report(_STAGE, index + 1, count)
    return chosen


@kernel
def _load_points(search: _Search) -> None:
    for point in range(search.rows.size):
        copy_row(search.X, search.rows[point], search.points.exact[point])
    refresh(search.X, search.points)
    sketch_points(search.sketch, search.points.exact)


@block_pass
@kernel
def _measure(
    start: int, stop: int, search: _Search, candidates: int, reads: bool, writes: bool
) -> None:
    """Lower `closest` by the newest centre, if it `writes`; it is blank unless it `reads`."""
    X, weights, _, _, points, _, closest, sums = search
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
            total = simd.zeros_for(closest)
            for at in range(0, count, LANES_64):
                lowered = simd.minimum(
                    simd.load(distances, (0, at)), simd.load(distances, (point, at))
                )
                total = simd.multiply_add(lowered, simd.load(padded_weights, at), total)
            sums[point, first // CHUNK] = simd.lane_sum(total)
    simd.release(panel)
    simd.release(distances)


@helper
def _fill_near(
    sketch: Sketch | None,
    search: _Search,
    first: int,
    offsets: np.ndarray,
    count: int,
    panel: np.ndarray,
    distances: np.ndarray,
) -> bool:
    """With a sketch, do as `fill_distances`, but give infinity to rows that no point can lower."""
    if sketch is None:
        return False
    near, listed = simd.stack_array(_LIST, np.uint32), 0
    small_panel = simd.stack_array((MOST_AXES, LANES_32), np.float32)
    found = simd.stack_array((FOUND_ROWS, LANES_32), np.float32)
    for at in range(0, count, LANES_32):
        screen(
            sketch.of_rows.rows,
            first,
            offsets,
            at,
            sketch.points,
            0,
            search.rows.size,
            small_panel,
            found,
        )
        for offset in range(at, min(at + LANES_32, count)):
            lower = true_lower_bound(sketch, first + offset, found[LOWER, offset - at])
            near[listed] = offset
            listed += not lower > bound_above(search.closest[first + offset], sketch.of_rows.scale)
    simd.store(near, listed, simd.splat(near[max(listed - 1, 0)], LANES_64))
    fill_distances(search.X, first, near, listed, search.points, panel, distances)
    for at in range(
        round_up(count, LANES_64) - 1, -1, -1
    ):  # Spread out to their places, last first.
        is_near = listed > 0 and near[listed - 1] == at
        listed -= is_near
        for point in range(search.rows.size):
            distances[point, at] = distances[point, listed] if is_near else np.inf
    return True


@kernel
def _keep_best_and_draw(search: _Search, candidates: int, reads: bool, uniforms: np.ndarray) -> int:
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
    for trial in range(uniforms.size):
        rows[1 + trial] = _locate(search, best, reads, uniforms[trial] * lowest)
    return rows[0]


@helper
def _locate(search: _Search, newest: int, reads: bool, target: float) -> int:
    """The first row at which the running sum of weighted squared distances reaches `target`."""
    X, weights, _, _, points, _, closest, sums = search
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
