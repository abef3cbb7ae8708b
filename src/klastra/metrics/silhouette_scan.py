"""Each row's distance to its own and to the nearest other cluster, from every pair of rows once.

Rows are sorted by cluster and cut into strips, each from one cluster. A strip meets itself and all
later rows. It keeps its own rows' sums, and hands back each later row's sum over the strip; those
are combined in the strips' order, a span of later rows at a time, so memory stays linear.

Clusters too small to fill a strip come last and share strips. A shared strip has no sum over one
cluster to hand back, so it meets all rows of the small clusters instead.
"""

from typing import NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import block_pass, split
from klastra.compute.compilation import helper, kernel
from klastra.compute.pairs import (
    EUCLIDEAN,
    MOST_STRIP_ROWS,
    Table,
    pack_strip,
    strip_height,
    strip_tile,
)
from klastra.compute.progress import report
from klastra.compute.rows import Rows
from klastra.compute.simd import LANES_64
from klastra.compute.tile import TILE_POINTS, tile_roots
from klastra.metrics.partition import Partition

_SMALL_CLUSTER = 32
_SPAN_STRIPS = 8


class _Layout(NamedTuple):
    cluster_start: np.ndarray
    """For each sorted row, where its cluster starts"""
    cluster_stop: np.ndarray
    """and stops."""
    edges: np.ndarray
    """Where each strip starts, and where the last stops."""
    small_start: int


class _Totals(NamedTuple):
    own: np.ndarray
    """For each sorted row, the sum of its distances within its cluster,"""
    nearest: np.ndarray
    """the least mean distance to another cluster so far,"""
    running: np.ndarray
    """and the sum so far over the cluster that its strip is part way through."""


def scan(X: Rows, partition: Partition, metric: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the sum of distances in its cluster and the least mean distance to another."""
    count, is_small = X.shape[0], partition.sizes < _SMALL_CLUSTER
    order = partition.order()
    order = order[np.argsort(is_small[partition.labels[order]], kind="stable")]
    table = Table.of(X, order, metric)
    layout = _lay_out(partition.sizes[~is_small], partition.sizes[is_small], table.strip_rows)
    totals = _Totals(np.zeros(count), np.full(count, np.inf), np.zeros(count))
    span = min(count, _SPAN_STRIPS * table.strip_rows, 16 * count // len(layout.edges))
    columns = np.empty((len(layout.edges) - 1, span + TILE_POINTS))
    for start in range(0, count, span):
        _scan_span(table, layout, start, min(start + span, count), totals, columns)
        report("silhouette", min(start + span, count) ** 2 // count, count)
    own, nearest = np.empty(count), np.empty(count)
    own[order], nearest[order] = totals.own, totals.nearest
    return own, nearest


def _lay_out(large: np.ndarray, small: np.ndarray, strip_rows: int) -> _Layout:
    sizes = np.concatenate([large, small])
    stops, small_start = np.cumsum(sizes), int(large.sum())
    starts = np.repeat(stops - sizes, sizes)
    place = np.arange(stops[-1]) - np.minimum(starts, small_start)
    edges = np.append(np.flatnonzero(place % strip_rows == 0), stops[-1])
    return _Layout(starts, np.repeat(stops, sizes), edges, small_start)


def _scan_span(
    table: Table, layout: _Layout, start: int, stop: int, totals: _Totals, columns: np.ndarray
) -> None:
    strips = len(columns) if stop > layout.small_start else int(layout.edges.searchsorted(stop))
    work = table.strip_rows * (stop - start) * (table.rows.shape[1] + 12)
    _scan_strips(split(strips, work, multiple=1), table, layout, start, stop, totals, columns)
    _combine(layout, start, stop, columns, totals)


@block_pass
@kernel
def _scan_strips(
    first_strip: int,
    last_strip: int,
    table: Table,
    layout: _Layout,
    start: int,
    stop: int,
    totals: _Totals,
    columns: np.ndarray,
) -> None:
    panels = simd.heap_array(strip_height(table), LANES_64, table.rows)
    norms = simd.stack_array(MOST_STRIP_ROWS, np.float64)
    is_row = simd.stack_array(MOST_STRIP_ROWS, np.float64)
    sums = simd.stack_array(MOST_STRIP_ROWS, np.float64)
    for strip in range(first_strip, last_strip):
        top, size = layout.edges[strip], layout.edges[strip + 1] - layout.edges[strip]
        pack_strip(table, top, top + size, panels, norms)
        for at in range(MOST_STRIP_ROWS):
            is_row[at], sums[at] = at < size, totals.running[top + at] if at < size else 0.0
        row = max(start, min(top, layout.small_start))
        while row < stop:
            end = min(layout.cluster_stop[row], stop)
            for first in range(row, end, TILE_POINTS):
                a, b, c, d = _meet(table, panels, norms, is_row, size, first, end - first, sums)
                at = first - start
                columns[strip, at], columns[strip, at + 1] = a, b
                columns[strip, at + 2], columns[strip, at + 3] = c, d
            if end == layout.cluster_stop[row]:
                _close_cluster(layout.cluster_start[row], end, top, size, sums, totals)
            row = end
        for at in range(size):
            totals.running[top + at] = sums[at]
    simd.release(panels)


@helper
def _meet(
    table: Table,
    panels: np.ndarray,
    norms: np.ndarray,
    is_row: np.ndarray,
    size: int,
    first: int,
    count: int,
    sums: np.ndarray,
) -> tuple[float, float, float, float]:
    """Add the distances to `count` of four rows to the strip's `sums`; return those rows' sums."""
    sum_a = sum_b = sum_c = sum_d = simd.zeros_for(sums)
    for at in range(0, size, LANES_64):
        a, b, c, d = strip_tile(table, panels, norms, at, first)
        if table.metric == EUCLIDEAN:
            a, b, c, d = tile_roots((a, b, c, d), table.rows.shape[1])
        total = a + b + c + d
        if count < TILE_POINTS:
            total = a + b * (count > 1) + c * (count > 2)
        simd.store(sums, at, simd.load(sums, at) + total)
        if size - at < LANES_64:
            counts = simd.load(is_row, at)
            a, b, c, d = a * counts, b * counts, c * counts, d * counts
        sum_a, sum_b, sum_c, sum_d = sum_a + a, sum_b + b, sum_c + c, sum_d + d
    return simd.lane_sum(sum_a), simd.lane_sum(sum_b), simd.lane_sum(sum_c), simd.lane_sum(sum_d)


@helper
def _close_cluster(
    start: int, stop: int, top: int, size: int, sums: np.ndarray, totals: _Totals
) -> None:
    """Move `sums`, over the cluster of rows `start` to `stop`, to the totals from row `top`."""
    share = 1 / (stop - start)
    for at in range(size):
        row = np.uint64(top + at)
        if start <= top + at < stop:
            totals.own[row] += sums[at]
        else:
            totals.nearest[row] = min(totals.nearest[row], sums[at] * share)
        sums[at] = 0.0


@kernel
def _combine(layout: _Layout, start: int, stop: int, columns: np.ndarray, totals: _Totals) -> None:
    """Book the strips' sums to the rows of the span that lie after them."""
    for strip in range(len(columns)):
        top, bottom = layout.edges[strip], layout.edges[strip + 1]
        if top >= min(stop, layout.small_start):
            break
        cluster_start, cluster_stop = layout.cluster_start[top], layout.cluster_stop[top]
        sums = columns[strip]
        for at in range(min(bottom, stop) - start):
            sums[at] = 0.0
        if top > cluster_start:
            for at in range(stop - start):
                sums[at] += columns[strip - 1, at]
        if bottom == cluster_stop or bottom >= stop:
            skipped = max(cluster_start - start, 0)
            size = stop - start - skipped
            _close_cluster(
                cluster_start, cluster_stop, start + skipped, size, sums[skipped:], totals
            )
