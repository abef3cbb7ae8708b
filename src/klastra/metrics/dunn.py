"""Dunn's index (1974): the smallest distance between two clusters over the largest diameter.

Each cluster's rows are cut into compact leaves, as a k-d tree would. A pair of leaves is measured
only if their bounding boxes allow it to beat an extreme found so far. That leaves few pairs in few
columns, and nearly all of them in many. Memory is linear.
"""

import math
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import map_blocks, split
from klastra.compute.compilation import helper, kernel
from klastra.compute.exchange import Graph
from klastra.compute.pairs import (
    EUCLIDEAN,
    MANHATTAN,
    MOST_STRIP_ROWS,
    Table,
    distance_chunks,
    pack_strip,
    strip_height,
    strip_tile,
    suits_tiles,
    tuned_metric,
)
from klastra.compute.progress import report
from klastra.compute.rows import Rows, as_rows
from klastra.compute.simd import LANES_64
from klastra.compute.sphere import unit_rows
from klastra.compute.threads import map_threads, thread_limit
from klastra.compute.tile import TILE_POINTS
from klastra.metrics.partition import Partition, require_scorable
from klastra.metrics.parts import LabelledParts, Piece, join, read_labelled, require_fixed_metric

_SEPARATION, _DIAMETER = 0, 1
_SLACK = 1e-9  # More than a tile's error, so that pruning never changes the result.
_LEAVES_AT_ONCE = 256
_FEW_LEAVES = 4


def dunn_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    noise: str = "cluster",
    n_jobs: int | None = None,
    **options: Any,
) -> float:
    """The smallest distance between rows of two clusters over the largest within one.

    Higher is better. It is 0 if two clusters share a point, and else infinite if each cluster is
    one repeated point. The parameters are as in `silhouette_samples`.
    """
    with thread_limit(n_jobs):
        labelled = read_labelled(X, labels, noise, metric)
        require_scorable(labelled.sizes)
        if isinstance(labelled, LabelledParts):
            return _ratio(*_extremes_of_parts(labelled, options))
        return dunn(labelled.rows(), labelled.partition, metric, options)


def dunn(X: Rows, partition: Partition, metric: Any, options: dict[str, Any]) -> float:
    return _ratio(*_extremes(X, partition, metric, options))


def _ratio(separation: float, diameter: float) -> float:
    if not diameter:
        return math.inf if separation else 0.0
    return float(separation / diameter)


def _extremes(X: Rows, partition: Partition, metric: Any, options: dict[str, Any]) -> np.ndarray:
    if metric in ("cosine", "sqeuclidean") and not options:
        units, is_zero = unit_rows(X, np.float64) if metric == "cosine" else (X, np.False_)
        if not is_zero.any():
            return _extremes(units, partition, "euclidean", {}) ** 2 / (1 + (metric == "cosine"))
    if (tuned := tuned_metric(metric, options)) is not None and suits_tiles(X):
        return _extremes_by_leaves(X, partition, tuned)
    separation, diameter = math.inf, 0.0
    for rows, chunk in distance_chunks(X, metric, options):
        is_same = partition.labels[rows, None] == partition.labels
        separation = min(separation, np.where(is_same, np.inf, chunk).min())
        diameter = max(diameter, np.where(is_same, chunk, 0).max())
    return np.array([separation, diameter])


def _extremes_of_parts(parts: LabelledParts, options: dict[str, Any]) -> np.ndarray:
    """Any two rows meet in some pair of partitions."""
    require_fixed_metric(parts.metric, options)
    graph = Graph()
    pieces = parts.pieces(graph)
    pairs = combinations(pieces, min(2, len(pieces)))
    found = [graph.call(_extremes_of_pieces, parts.metric, options, *pair) for pair in pairs]
    return _outermost(graph.compute(found))


def _extremes_of_pieces(metric: Any, options: dict[str, Any], *pieces: Piece) -> np.ndarray:
    X, labels = join(pieces)
    return _extremes(as_rows(X), Partition.of(labels), metric, options)


def _outermost(found: Any) -> np.ndarray:
    return np.array([np.min(found, axis=0)[_SEPARATION], np.max(found, axis=0)[_DIAMETER]])


class _Leaves(NamedTuple):
    """Runs of `size` sorted rows. Where a cluster ends, a leaf holds rows of more than one."""

    size: int
    labels: np.ndarray
    low: np.ndarray
    high: np.ndarray


def _extremes_by_leaves(X: Rows, partition: Partition, metric: int) -> np.ndarray:
    order = partition.order()
    table = Table.of(X, order, metric)
    size = min(table.strip_rows, 128)
    labels = partition.labels[np.pad(order, (0, TILE_POINTS), "edge")].astype(np.float64)
    stops = np.cumsum(partition.sizes)
    large = np.flatnonzero(partition.sizes > _FEW_LEAVES * size).tolist()
    map_threads(lambda at: _divide(table, stops[at] - partition.sizes[at], stops[at], size), large)
    starts = np.arange(0, len(order), size)
    rows = table.rows[: len(order)]
    leaves = _Leaves(
        size, labels, np.minimum.reduceat(rows, starts), np.maximum.reduceat(rows, starts)
    )
    extremes = np.array([np.inf, 0.0])
    for first in range(0, len(starts), _LEAVES_AT_ONCE):
        last = min(first + _LEAVES_AT_ONCE, len(starts))
        extremes = _improve(table, leaves, first, last, extremes)
        report("Dunn index", last**2 // len(starts), len(starts))
    return np.sqrt(extremes) if metric == EUCLIDEAN else extremes


def _divide(table: Table, start: int, stop: int, size: int) -> None:
    """Reorder a run of rows by halving it, at leaf edges, across its widest column."""
    middle = (start + stop + size) // (2 * size) * size
    if not start < middle < stop:
        return
    rows = table.rows[start:stop]
    sample = rows[:: 1 + len(rows) // 32]
    order = rows[:, (sample.max(axis=0) - sample.min(axis=0)).argmax()].argpartition(middle - start)
    rows[:], table.norms[start:stop] = rows.take(order, axis=0), table.norms[start:stop][order]
    _divide(table, start, middle, size)
    _divide(table, middle, stop, size)


def _improve(table: Table, leaves: _Leaves, first: int, last: int, known: np.ndarray) -> np.ndarray:
    """The extremes, once leaves `first` to `last` have met each other and all before them."""

    def search(start: int, stop: int) -> np.ndarray:
        extremes = known.copy()
        _search(table, leaves, start, stop, first, last, extremes)
        return extremes

    work = (last - first) * leaves.size**2 * (table.rows.shape[1] + 2)
    return _outermost(map_blocks(search, split(last, work, multiple=1)))


@kernel
def _search(
    table: Table,
    leaves: _Leaves,
    start: int,
    stop: int,
    first: int,
    last: int,
    extremes: np.ndarray,
) -> None:
    panels = simd.heap_array(strip_height(table), LANES_64, table.rows)
    norms = simd.stack_array(MOST_STRIP_ROWS, np.float64)
    labels = simd.stack_array(MOST_STRIP_ROWS, np.float64)
    for leaf in range(start, stop):
        top, bottom = _rows_of(leaves, leaf)
        pack_strip(table, top, bottom, panels, norms)
        for at in range(leaves.size):
            labels[at] = leaves.labels[min(top + at, bottom - 1)]
        for other in range(max(first, leaf), last):
            if _could_improve(leaves, leaf, other, table.metric, extremes):
                _measure(table, leaves, panels, norms, labels, bottom - top, other, extremes)
    simd.release(panels)


@helper
def _rows_of(leaves: _Leaves, leaf: int) -> tuple[int, int]:
    return leaf * leaves.size, min((leaf + 1) * leaves.size, leaves.labels.size - TILE_POINTS)


@helper
def _could_improve(
    leaves: _Leaves, leaf: int, later: int, metric: int, extremes: np.ndarray
) -> bool:
    least = most = 0.0
    for column in range(leaves.low.shape[1]):
        above = leaves.high[leaf, column] - leaves.low[later, column]
        below = leaves.high[later, column] - leaves.low[leaf, column]
        least = _extend(least, max(-min(above, below), 0.0), metric)
        most = _extend(most, max(above, below), metric)
    (top, bottom), (later_top, later_bottom) = _rows_of(leaves, leaf), _rows_of(leaves, later)
    can_differ = leaves.labels[top] != leaves.labels[later_bottom - 1]
    can_agree = leaves.labels[bottom - 1] >= leaves.labels[later_top]
    return (can_differ and least * (1 - _SLACK) < extremes[_SEPARATION]) or (
        can_agree and most * (1 + _SLACK) > extremes[_DIAMETER]
    )


@helper
def _extend(distance: float, gap: float, metric: int) -> float:
    if metric == EUCLIDEAN:
        return distance + gap * gap
    return distance + gap if metric == MANHATTAN else max(distance, gap)


@helper
def _measure(
    table: Table,
    leaves: _Leaves,
    panels: np.ndarray,
    norms: np.ndarray,
    labels: np.ndarray,
    size: int,
    other: int,
    extremes: np.ndarray,
) -> None:
    separation = simd.splat(extremes[_SEPARATION], LANES_64)
    diameter = simd.splat(extremes[_DIAMETER], LANES_64)
    top, bottom = _rows_of(leaves, other)
    for first in range(top, bottom, TILE_POINTS):
        for at in range(0, size, LANES_64):
            row = first
            for distances in strip_tile(table, panels, norms, at, first):
                differs = simd.load(labels, at) != simd.read(leaves.labels, row)
                separation = simd.minimum(separation, simd.select(differs, distances, np.inf))
                diameter = simd.maximum(diameter, simd.select(differs, diameter, distances))
                row += 1
    lanes = simd.stack_array((2, LANES_64), np.float64)
    simd.store(lanes, (_SEPARATION, 0), separation)
    simd.store(lanes, (_DIAMETER, 0), diameter)
    for lane in range(LANES_64):
        extremes[_SEPARATION] = min(extremes[_SEPARATION], lanes[_SEPARATION, lane])
        extremes[_DIAMETER] = max(extremes[_DIAMETER], lanes[_DIAMETER, lane])
