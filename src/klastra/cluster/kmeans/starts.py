"""Starting centres: greedy k-means++, farthest-first and random rows.

k-means++ (Arthur and Vassilvitskii 2007) draws each next centre with a chance in proportion to its
squared distance from those chosen; the greedy form draws several and keeps the one that lowers the
sum of squares most, the first on a tie. Farthest-first (Gonzalez 1985) takes the farthest row, the
first on a tie. Both make one pass over the rows for each centre.

Random numbers are used exactly as scikit-learn uses them, so a seed gives the same rows.
"""

import math

import numpy as np

from klastra.cluster.kmeans.data import Data
from klastra.compute import simd
from klastra.compute.blocks import Block, round_up
from klastra.compute.compilation import helper, kernel
from klastra.compute.points import (
    CHUNK,
    Points,
    chunk_space,
    fill_distances,
    make_points,
    panel_space,
    refresh,
    refresh_points,
    row_distance,
    split_for,
)
from klastra.compute.progress import report
from klastra.compute.rows import Rows, copy_row, take_points, weight_of
from klastra.compute.simd import LANES_64
from klastra.compute.threads import map_threads

_STAGE = "k-means starting centres"


def draw_rows(data: Data, uniforms: np.ndarray) -> np.ndarray:
    """Rows drawn by weight, with replacement, one for each number in [0, 1)."""
    if data.weights.size:
        return data.cumulative_share.searchsorted(uniforms, "right")
    return (uniforms * data.size).astype(np.intp)


def random_rows(data: Data, count: int, random: np.random.RandomState) -> np.ndarray:
    """Different rows drawn by weight, as far as there are enough."""
    if count * count < data.size:  # A repeat is unlikely, and without one `choice` draws the same.
        state = random.get_state()
        rows = draw_rows(data, random.random_sample(count))
        if len(set(rows.tolist())) == count:
            return rows
        random.set_state(state)
    weights = data.weights if data.weights.size else np.ones(data.size)
    rows = random.choice(data.size, min(count, data.size), replace=False, p=weights / weights.sum())
    return np.resize(rows, count)


def plus_plus_rows(
    data: Data, count: int, random: np.random.RandomState, trials: int | None = None
) -> np.ndarray:
    trials = trials or 2 + int(math.log(count))
    chosen = np.empty(count, np.intp)
    chosen[:1] = draw_rows(data, random.random_sample(1))
    search = _Search(data, np.full(1 + trials, chosen[0]))
    for index in range(1, count):
        if index == 1:
            search.measure()
            search.keep_best_and_draw(random.random_sample(trials))
        search.measure()
        uniforms = random.random_sample(trials if index + 1 < count else 0)
        chosen[index] = search.keep_best_and_draw(uniforms)
        report(_STAGE, index + 1, count)
    return chosen


def farthest_first_rows(data: Data, count: int, random: np.random.RandomState) -> np.ndarray:
    chosen = np.empty(count, np.intp)
    chosen[:1] = draw_rows(data, random.random_sample(1))
    search = _Search(data, chosen[:1].copy())
    for index in range(1, count):
        search.measure()
        chosen[index] = search.closest[: data.size].argmax()
        search.keep(chosen[index])
        report(_STAGE, index + 1, count)
    return chosen


class _Search:
    """Each row's squared distance to the closest centre so far, and how candidates would lower it.

    `rows[0]` is the newest centre and the others are candidates. One pass both takes the newest
    centre into `closest` and sums, chunk by chunk, what `closest` would be with each candidate.
    Those sums then locate the next draws without another pass.
    """

    def __init__(self, data: Data, rows: np.ndarray) -> None:
        self.X, self.weights, self.rows = data.X, data.weights, rows
        self.points = make_points(data.X, take_points(data.X, rows), data.origin)
        self.blocks = split_for(data.X, 2 * len(rows))
        self.closest = np.full(round_up(data.size, CHUNK), np.inf)
        self.sums = np.empty((len(rows), len(self.closest) // CHUNK))

    def measure(self) -> None:
        map_threads(self._measure_block, self.blocks)

    def _measure_block(self, block: Block) -> None:
        spaces = panel_space(self.X), chunk_space(self.points)
        _measure(
            self.X,
            block.start,
            block.stop,
            self.weights,
            self.points,
            *spaces,
            self.closest,
            self.sums,
        )

    def keep(self, row: int) -> None:
        self.points.exact[0] = take_points(self.X, np.array([row]))
        refresh_points(self.X, self.points)

    def keep_best_and_draw(self, uniforms: np.ndarray) -> int:
        """Make the best candidate the newest centre and return it; draw the next candidates."""
        _keep_best_and_draw(
            self.X, self.weights, self.points, self.closest, self.sums, uniforms, self.rows
        )
        return self.rows[0]


@kernel
def _measure(
    X: Rows,
    start: int,
    stop: int,
    weights: np.ndarray,
    points: Points,
    space: np.ndarray,
    distances: np.ndarray,
    closest: np.ndarray,
    sums: np.ndarray,
) -> None:
    padded_weights = simd.stack_array(CHUNK, np.float64)
    for first in range(start, stop, CHUNK):
        count = min(CHUNK, stop - first)
        fill_distances(X, first, count, points, space, distances)
        if weights.size or first == start or count < CHUNK:
            for at in range(CHUNK):
                padded_weights[at] = weight_of(weights, first + at) if at < count else 0.0
        for point in range(sums.shape[0]):
            total = simd.zeros_for(closest)
            for at in range(0, count, LANES_64):
                lowered = simd.minimum(
                    simd.load(closest, first + at), simd.load(distances, (point, at))
                )
                total = simd.multiply_add(lowered, simd.load(padded_weights, at), total)
                if point == 0:
                    simd.store(closest, first + at, lowered)
            sums[point, first // CHUNK] = simd.lane_sum(total)


@kernel
def _keep_best_and_draw(
    X: Rows,
    weights: np.ndarray,
    points: Points,
    closest: np.ndarray,
    sums: np.ndarray,
    uniforms: np.ndarray,
    rows: np.ndarray,
) -> None:
    best, lowest = 1, np.inf
    for candidate in range(1, rows.size):
        total = 0.0
        for chunk in range(sums.shape[1]):
            total += sums[candidate, chunk]
        if total < lowest:
            best, lowest = candidate, total
    rows[0] = rows[best]
    for trial in range(uniforms.size):
        rows[1 + trial] = _locate(X, weights, points, best, closest, sums, uniforms[trial] * lowest)
    for point in range(rows.size):
        copy_row(X, rows[point], points.exact[point])
    refresh(X, points)


@helper
def _locate(
    X: Rows,
    weights: np.ndarray,
    points: Points,
    newest: int,
    closest: np.ndarray,
    sums: np.ndarray,
    target: float,
) -> int:
    """The first row at which the running sum of weighted squared distances reaches `target`."""
    chunk, running = 0, 0.0
    while chunk + 1 < sums.shape[1] and running + sums[newest, chunk] < target:
        running += sums[newest, chunk]
        chunk += 1
    row, last = chunk * CHUNK, min((chunk + 1) * CHUNK, X.shape[0]) - 1
    while row < last:
        running += weight_of(weights, row) * min(closest[row], row_distance(X, row, points, newest))
        if running >= target:
            break
        row += 1
    return row
