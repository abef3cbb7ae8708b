"""The values from a few clusters to all clusters, worked out from the rows."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from klastra.cluster.hierarchy.merging import (
    COMPLETE,
    WARD,
    Clusters,
    goes_by_centroids,
    ward_factor,
)
from klastra.cluster.hierarchy.nearest_cluster import Points
from klastra.compute import simd
from klastra.compute.blocks import block_pass, split
from klastra.compute.compilation import helper, kernel
from klastra.compute.pairs import MOST_STRIP_ROWS, Table, pack_strip, strip_height, strip_tile
from klastra.compute.simd import LANES_64
from klastra.compute.tile import TILE_POINTS
from klastra.neighbors.matrix_index import MatrixIndex


class Side(NamedTuple):
    """Some clusters, as runs of rows."""

    rows: np.ndarray
    edges: np.ndarray
    owners: np.ndarray
    """For each row, its cluster's place; padded, like `shares`."""
    shares: np.ndarray
    """Each row's share of its cluster's weight."""
    weights: np.ndarray
    offsets: np.ndarray
    """What to add to a mean of squares between the rows, to get what the linkage starts from."""


class Lines(ABC):
    """Measures clusters against the *columns*: the clusters as they were at the last `fix`."""

    def __init__(self, clusters: Clusters, weights: np.ndarray) -> None:
        self.clusters, self.weights = clusters, weights

    def fix(self, heads: np.ndarray) -> None:
        """Clusters of one row come first."""
        self.columns = self._side(heads)

    def fill(self, heads: np.ndarray, width: int, cache: np.ndarray, slots: np.ndarray) -> None:
        """Set `cache[slots, :width]` to the values from the clusters `heads` to the columns."""
        side = self._side(heads)
        self._fill_means(side, width, cache, slots)
        if goes_by_centroids(self.clusters.linkage):
            blocks, is_ward = (
                split(len(slots), 20 * width, multiple=1),
                self.clusters.linkage == WARD,
            )
            _adjust(blocks, is_ward, side, self.columns, width, cache, slots)

    @abstractmethod
    def _fill_means(self, side: Side, width: int, cache: np.ndarray, slots: np.ndarray) -> None:
        """The greatest distances for complete linkage; else the means, for Ward of the squares."""

    def _side(self, heads: np.ndarray) -> Side:
        clusters = self.clusters
        rows, edges = clusters.members(heads)
        weights, owners = clusters.weights.take(heads), np.arange(len(heads)).repeat(np.diff(edges))
        shares = self.weights.take(rows) / weights.take(owners)
        return _padded(rows, edges, owners, shares, weights, -clusters.spreads.take(heads))


def _padded(
    rows: np.ndarray, edges: np.ndarray, owners: np.ndarray, shares: np.ndarray, *rest: np.ndarray
) -> Side:
    owners = np.concatenate([owners, np.full(TILE_POINTS, owners[-1])])
    return Side(rows, edges, owners, np.concatenate([shares, np.zeros(TILE_POINTS)]), *rest)


class TileLines(Lines):
    """For rows with coordinates. Some linkages need only the centroids."""

    def __init__(self, clusters: Clusters, points: Points) -> None:
        super().__init__(clusters, points.weights)
        self.points = points

    def fix(self, heads: np.ndarray) -> None:
        super().fix(heads)
        self.table = self._table(self.columns)

    def _side(self, heads: np.ndarray) -> Side:
        if not goes_by_centroids(self.clusters.linkage):
            return super()._side(heads)
        places, ones = np.arange(len(heads) + 1), np.ones(len(heads))
        return _padded(
            heads,
            places,
            places[:-1],
            ones,
            self.clusters.weights.take(heads),
            self.clusters.spreads.take(heads) * (self.clusters.linkage != WARD),
        )

    def _table(self, side: Side) -> Table:
        source = (
            self.clusters.centroids
            if goes_by_centroids(self.clusters.linkage)
            else self.points.rows
        )
        return Table.of_shifted(
            source.take(side.rows.take(np.arange(len(side.owners)), mode="clip"), axis=0),
            self.points.tile,
        )

    def _fill_means(self, side: Side, width: int, cache: np.ndarray, slots: np.ndarray) -> None:
        pairs = len(side.rows) * self.columns.edges[width]
        blocks = split(width, pairs / width * (2 * self.table.rows.shape[1] + 16), multiple=8)
        how = self.clusters.linkage == COMPLETE, self.points.is_rooted
        _fill_by_tiles(
            blocks, self.table, self.columns, self._table(side), side, *how, cache, slots
        )


@block_pass
@kernel
def _fill_by_tiles(
    first: int,
    last: int,
    table: Table,
    columns: Side,
    points: Table,
    side: Side,
    is_complete: bool,
    is_rooted: bool,
    cache: np.ndarray,
    slots: np.ndarray,
) -> None:
    panels = simd.heap_array(strip_height(table), LANES_64, cache)
    totals = simd.heap_array(slots.size, MOST_STRIP_ROWS, cache)
    norms = simd.stack_array(MOST_STRIP_ROWS, np.float64)
    for top in range(columns.edges[first], columns.edges[last], table.strip_rows):
        size = min(table.strip_rows, columns.edges[last] - top)
        pack_strip(table, top, top + size, panels, norms)
        for cluster in range(slots.size):
            for at in range(0, size, LANES_64):
                simd.store(totals, (cluster, at), simd.zeros_for(totals))
        for point in range(0, side.rows.size, TILE_POINTS):
            for at in range(0, size, LANES_64):
                tile = strip_tile(points, panels, norms, at, point)
                if is_rooted:  # Correctly rounded, or a distance of 1 could fall below a threshold.
                    a, b, c, d = tile
                    tile = simd.sqrt(a), simd.sqrt(b), simd.sqrt(c), simd.sqrt(d)
                _gather(tile[0], side, point, is_complete, totals, at)
                _gather(tile[1], side, point + 1, is_complete, totals, at)
                _gather(tile[2], side, point + 2, is_complete, totals, at)
                _gather(tile[3], side, point + 3, is_complete, totals, at)
        for cluster in range(slots.size):
            _fold(totals[cluster], columns, top, size, is_complete, cache[slots[cluster]])
    simd.release(panels)
    simd.release(totals)


@helper
def _gather(
    distances: simd.Vector, side: Side, row: int, is_complete: bool, totals: np.ndarray, at: int
) -> None:
    place = simd.read(side.owners, row), at
    if is_complete:
        simd.store(totals, place, simd.maximum(distances, simd.load(totals, place)))
    else:
        share = simd.read(side.shares, row)
        simd.store(totals, place, simd.multiply_add(distances, share, simd.load(totals, place)))


@helper
def _fold(
    totals: np.ndarray, columns: Side, top: int, size: int, is_complete: bool, line: np.ndarray
) -> None:
    """Reduce a strip's totals, which are by row, to the line, which is by cluster."""
    first, last = columns.owners[top], columns.owners[top + size - 1]
    if columns.edges[last + 1] == last + 1:
        for at in range(size):
            simd.write(line, top + at, simd.read(totals, at))
        return
    for column in range(first, last + 1):
        start = simd.read(columns.edges, column)
        value = simd.read(line, column) if start < top else 0.0
        for row in range(max(start, top), min(simd.read(columns.edges, column + 1), top + size)):
            total = simd.read(totals, row - top)
            value = (
                max(value, total) if is_complete else value + total * simd.read(columns.shares, row)
            )
        simd.write(line, column, value)


class MatrixLines(Lines):
    """For rows whose distances are given, or come from a library."""

    def __init__(self, clusters: Clusters, weights: np.ndarray, index: MatrixIndex) -> None:
        super().__init__(clusters, weights)
        self.index = index

    def _fill_means(self, side: Side, width: int, cache: np.ndarray, slots: np.ndarray) -> None:
        linkage, done = self.clusters.linkage, 0
        power = (2 if linkage == WARD else 1) / (2 if self.index.metric.form == "squared" else 1)
        cache[slots, :width] = 0
        # Only the first fill is ever cut short, and there the columns are the rows in order.
        for chunk, numbers in self.index.lines(
            self.index, side.rows, width < len(self.columns.weights)
        ):
            folding = self.columns, width, side, done, linkage == COMPLETE, power, cache, slots
            if not _fold_chunk(chunk, numbers, *folding) < np.inf:
                raise ValueError("This linkage needs all distances, but some are NaN or infinite.")
            done += len(numbers)


@kernel
def _fold_chunk(
    chunk: np.ndarray,
    numbers: np.ndarray,
    columns: Side,
    width: int,
    side: Side,
    done: int,
    is_complete: bool,
    power: float,
    cache: np.ndarray,
    slots: np.ndarray,
) -> float:
    """Return a number that is finite if all distances are."""
    is_finite = True
    for at in range(numbers.size):
        line, share = cache[slots[side.owners[done + at]]], side.shares[done + at]
        for place in range(columns.edges[width]):
            distance = float(simd.read(chunk, (numbers[at], simd.read(columns.rows, place))))
            distance = (
                distance if power == 1 else distance**2 if power == 2 else math.sqrt(distance)
            )
            column, is_finite = simd.read(columns.owners, place), is_finite & (distance < 1e300)
            known, weight = simd.read(line, column), share * simd.read(columns.shares, place)
            simd.write(
                line, column, max(known, distance) if is_complete else known + distance * weight
            )
    return 0.0 if is_finite else np.inf


@block_pass
@kernel
def _adjust(
    first: int,
    last: int,
    is_ward: bool,
    side: Side,
    columns: Side,
    width: int,
    cache: np.ndarray,
    slots: np.ndarray,
) -> None:
    for cluster in range(first, last):
        line, weight, offset = cache[slots[cluster]], side.weights[cluster], side.offsets[cluster]
        for column in range(width):
            square = simd.read(line, column) + (offset + simd.read(columns.offsets, column))
            factor = ward_factor(weight, simd.read(columns.weights, column)) if is_ward else 1.0
            simd.write(line, column, max(square, 0.0) * factor)
