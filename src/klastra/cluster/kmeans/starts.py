"""Starting centres: greedy k-means++, farthest-first and random rows.

k-means++ (Arthur and Vassilvitskii 2007) draws each next centre with a chance in proportion to its
squared distance from those chosen; the greedy form draws several and keeps the one that lowers the
sum of squares most, the first on a tie. Farthest-first (Gonzalez 1985) takes the farthest row, the
first on a tie. Both make one pass over the rows for each centre.

Random numbers are used exactly as scikit-learn uses them, so a seed gives the same rows. Each
method takes its numbers at once and returns a `Plan` for the rest, so starts can run side by side.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from klastra.cluster.kmeans.closest import Search, keep_best_and_draw, load_points, measure
from klastra.cluster.kmeans.data import Data
from klastra.compute.compilation import kernel
from klastra.compute.progress import report

Plan = Callable[[], np.ndarray]
"""Finds the starting rows."""

_STAGE = "k-means starting centres"
_SHORT_PASSES = 300


def plan_random(data: Data, count: int, random: np.random.RandomState) -> Plan:
    """Different rows drawn by weight, as far as there are enough."""
    if count * count < data.size:  # A repeat is unlikely, and without one `choice` draws the same.
        state = random.get_state()
        rows = data.draw_rows(random.random_sample(count))
        if len(set(rows.tolist())) == count:
            return rows.copy
        random.set_state(state)
    weights = data.weights if data.weights.size else np.ones(data.size)
    rows = random.choice(data.size, min(count, data.size), replace=False, p=weights / weights.sum())
    return partial(np.resize, rows, count)


def plan_plus_plus(
    data: Data, count: int, random: np.random.RandomState, trials: int | None = None
) -> Plan:
    trials = trials or 2 + int(math.log(count))
    return partial(_plus_plus, data, count, trials, random.random_sample(1 + (count - 1) * trials))


def _plus_plus(data: Data, count: int, trials: int, uniforms: np.ndarray) -> np.ndarray:
    search = Search.from_row(data, data.draw_rows(uniforms[:1]), trials, count)
    chosen = np.empty(count, np.intp)
    is_short = search.blocks.size == data.size and count <= _SHORT_PASSES
    (_compiled_choose if is_short else _choose)(search, uniforms[1:], chosen)
    return chosen


def _choose(search: Search, uniforms: np.ndarray, chosen: np.ndarray) -> None:
    trials = search.rows.size - 1
    for index in range(chosen.size):
        # At first the only candidate is the first centre, which the second pass takes in.
        candidates = trials if index else 1
        load_points(search, index)
        measure(search.blocks, search, candidates, index, 0 < index < chosen.size - 1)
        draws = uniforms[index * trials : (index + 1) * trials]
        chosen[index] = keep_best_and_draw(search, candidates, index > 0, draws)
        report(_STAGE, index + 1, chosen.size)


_compiled_choose = kernel(_choose, is_brief=True)


def plan_farthest_first(data: Data, count: int, random: np.random.RandomState) -> Plan:
    return partial(_farthest_first, data, count, random.random_sample(1))


def _farthest_first(data: Data, count: int, uniform: np.ndarray) -> np.ndarray:
    search = Search.from_row(data, data.draw_rows(uniform), 0, count)
    chosen = search.rows.repeat(count)
    for index in range(1, count):
        load_points(search, index)
        measure(search.blocks, search, 0, index, True)
        chosen[index] = search.rows[0] = search.closest[: data.size].argmax()
        report(_STAGE, index + 1, count)
    return chosen
