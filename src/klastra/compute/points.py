"""Distances from rows to a set of points, such as centres.

`Points` holds the points twice: as they are, for `row_distance`, which is the definition; and as a
table laid out for the fast routines, whose error is bounded.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from klastra.compute import simd, strips
from klastra.compute.blocks import ROW_MULTIPLE, Blocks, block_pass, round_up, split
from klastra.compute.compilation import Compiled, by_type, helper, kernel
from klastra.compute.rounded import SPARE_LINES, RoundedPoints, by_points, fill_rounded
from klastra.compute.rows import Rows, SparseRows, by_layout, row_size
from klastra.compute.simd import LANES_64
from klastra.compute.strips import BAND, STRIP
from klastra.compute.tile import NARROW, TILE_POINTS, count_up, pack, squared_tile

CHUNK = ROW_MULTIPLE
"""Rows that `fill_distances` takes at a time."""

MOST_PLACES = 1024
"""Points that are screened at a time. More would take too many of a distance's bits."""


class Points(NamedTuple):
    exact: np.ndarray
    """(points, columns) in float64. Call `refresh` after changing it."""
    order: np.ndarray
    """The point that each place of the table holds."""
    table: np.ndarray
    """`(exact[order] - origin) * scale`. For sparse rows, this and `norms` are as `strips` says."""
    norms: np.ndarray
    """The table's squared lengths."""
    origin: np.ndarray
    scale: float

    def copy(self) -> "Points":
        return self._replace(
            exact=self.exact.copy(), table=self.table.copy(), norms=self.norms.copy()
        )


AnyPoints = Points | RoundedPoints


def typical_rows(X: np.ndarray) -> np.ndarray:
    return X[:: -(-X.shape[0] // 31)]


def middle_of(X: Rows) -> np.ndarray:
    """A cheap origin amid dense rows, which outliers do not move. Sparse rows are never shifted."""
    if isinstance(X, SparseRows):
        return np.zeros(X.shape[1], X.data.dtype)
    sample = np.sort(typical_rows(X), axis=0)
    return sample[len(sample) // 2]


def accurate_origin(X: Rows) -> np.ndarray:
    """The origin for float64 tables. Plain differences need none, and are better without."""
    return middle_of(X).astype(np.float64) if X.shape[1] > NARROW else np.zeros(X.shape[1])


def make_points(
    X: Rows,
    exact: np.ndarray,
    origin: np.ndarray,
    scale: float = 1.0,
    dtype: Any = np.float64,
    order: np.ndarray | None = None,
) -> Points:
    """Room to measure `exact`, which is not copied, against the rows `X`. Call `refresh` next."""
    count, columns = exact.shape
    require_width(X, exact)
    if isinstance(X, np.ndarray):
        table = np.zeros((round_up(count, TILE_POINTS), columns), dtype)
        norms = np.zeros(len(table), dtype)
    else:
        table, norms = strips.room(count, columns, dtype)
    order = np.arange(count, dtype=np.uint32) if order is None else order
    return Points(exact, order, table, norms, origin, scale)


def require_width(X: Rows, exact: np.ndarray) -> None:
    """Kernels check no bounds."""
    if exact.shape[1] != X.shape[1]:
        raise ValueError(f"X has {X.shape[1]} columns, but the centres have {exact.shape[1]}.")


def points_at(X: Rows, exact: np.ndarray) -> Points:
    """Points that are ready for `row_distance` and `fill_distances`."""
    points = make_points(X, exact, accurate_origin(X))
    refresh(X, points)
    return points


def by_table(for_exact: Compiled, for_rough: Compiled) -> Compiled:
    """For sparse rows: one helper from two, chosen by the type of the table of the `Points`."""

    def is_exact(given: Sequence[Any]) -> bool:
        points = next(one for one in given if getattr(one, "instance_class", None) is Points)
        return points[Points._fields.index("table")].dtype.bitwidth == 64

    return by_type(is_exact, for_exact, for_rough)


def _refresh_dense(X: np.ndarray, points: Points) -> None:
    for place in range(points.order.size):
        point, norm = points.order[place], 0.0
        for column in range(X.shape[1]):
            moved = (points.exact[point, column] - points.origin[column]) * points.scale
            points.table[place, column] = moved
            norm += moved * moved
        points.norms[place] = norm


def _refresh_sparse(X: SparseRows, points: Points) -> None:
    strips.fill(points.exact, 1.0, points.table, points.norms)


def _refresh_rough(X: SparseRows, points: Points) -> None:
    strips.fill_rough(points.exact, points.scale, points.table, points.norms)


def _refresh_rounded(X: np.ndarray, points: RoundedPoints) -> None:
    fill_rounded(
        0, len(points.exact), points.exact, points.exact_origin, points.scale, points.table
    )


_refresh = by_points(
    by_layout(_refresh_dense, by_table(_refresh_sparse, _refresh_rough)), _refresh_rounded
)


@kernel
def refresh(X: Rows, points: AnyPoints) -> None:
    _refresh(X, points)


@helper
def dense_distance(X: np.ndarray, row: int, points: np.ndarray, point: int) -> float:
    """The squared distance between `X[row]` and the float64 `points[point]`."""
    columns, total = X.shape[1], 0.0
    if columns >= 4:
        done = 0
        if columns >= 32:
            wide, done = simd.splat(0.0, 16), columns & -16
            for column in range(0, done, 16):
                gaps = simd.convert(simd.load(X, (row, column), 16), points)
                gaps -= simd.load(points, (point, column), 16)
                wide = simd.multiply_add(gaps, gaps, wide)
            total = simd.lane_sum(wide)
        narrow = simd.splat(0.0, 4)
        for column in range(done, columns - 3, 4):
            four = simd.convert(simd.load(X, (row, column), 4), points)
            four -= simd.load(points, (point, column), 4)
            narrow = simd.multiply_add(four, four, narrow)
        total += simd.lane_sum(narrow)
    if columns & 2:
        two = simd.convert(simd.load(X, (row, columns & -4), 2), points)
        two -= simd.load(points, (point, columns & -4), 2)
        total += simd.lane_sum(two * two)
    if columns & 1:
        one = simd.read(X, (row, columns - 1)) - simd.read(points, (point, columns - 1))
        total += one * one
    return total


def _distance_dense(X: np.ndarray, row: int, points: AnyPoints, point: int) -> float:
    return dense_distance(X, row, points.exact, np.int64(point))


def _distance_sparse(X: SparseRows, row: int, points: Points, point: int) -> float:
    return strips.distance(X, row, points.table, points.norms, point)


def _distance_rough(X: SparseRows, row: int, points: Points, point: int) -> float:
    return strips.distance_to(X, row, points.exact, point * X.shape[1], 1, points.norms, point)


row_distance = by_layout(_distance_dense, by_table(_distance_sparse, _distance_rough))
"""The squared distance between `X[row]` and a point, by plain differences in float64."""


def _fill_dense(
    X: np.ndarray,
    start: int,
    offsets: np.ndarray,
    count: int,
    points: Points,
    panel: np.ndarray,
    out: np.ndarray,
) -> None:
    for at in range(0, count, LANES_64):
        norms = pack(X, simd.row_numbers(start, offsets, at, panel), points.origin, 1.0, panel)
        for first in range(0, points.order.size, TILE_POINTS):
            a, b, c, d = squared_tile(panel, 0, norms, points.table, points.norms, first)
            simd.store(out, (first, at), a)
            simd.store(out, (first + 1, at), b)
            simd.store(out, (first + 2, at), c)
            simd.store(out, (first + 3, at), d)


def _fill_sparse(
    X: SparseRows,
    start: int,
    offsets: np.ndarray,
    count: int,
    points: Points,
    panel: np.ndarray,
    out: np.ndarray,
) -> None:
    found = simd.stack_array(BAND, np.float64)
    for first in range(0, points.order.size, BAND):
        for at in range(round_up(count, LANES_64)):
            strips.distances(
                X, start + offsets[at], points.table, points.norms, first // STRIP, found
            )
            for lane in range(min(BAND, points.order.size - first)):
                simd.write(out, (first + lane, at), simd.read(found, lane))


fill_distances = by_layout(_fill_dense, _fill_sparse)
"""Set `out[point, :count]` to the squared distances from `X[start + offsets[:count]]`.

It works in whole tiles: `offsets` must be padded to whole vectors, and `out` needs a tile of spare
points.
"""


panel_height = by_points(
    by_layout(lambda X, points: X.shape[1], lambda X, points: 0),
    lambda X, points: X.shape[1] + min(points.order.size, MOST_PLACES) + SPARE_LINES,
)
"""Vectors that a panel of these rows takes. Sparse rows are not packed."""


def split_for(X: Rows, n_points: int) -> Blocks:
    """Blocks for a pass that measures each row against `n_points` points."""
    return split(X.shape[0], row_work(X, n_points))


def row_work(X: Rows, n_points: int) -> float:
    """About what it costs to read a row and measure it against `n_points` points."""
    return (row_size(X) + 6) * (n_points + 8) * (1 if isinstance(X, np.ndarray) else 6)


def distance_matrix(X: Rows, exact: np.ndarray, squared: bool, dtype: Any) -> np.ndarray:
    """The (rows, points) matrix of Euclidean distances."""
    matrix = np.empty((X.shape[0], len(exact)), dtype)
    _fill_blocks(split_for(X, len(exact)), X, points_at(X, exact), squared, False, matrix)
    return matrix


def distance_lines(X: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """The (points, rows) matrix of squared distances, for a few points."""
    lines = np.empty((len(exact), len(X)))
    _fill_matrix(0, len(X), X, points_at(X, exact), True, True, lines)
    return lines


@kernel
def _fill_matrix(
    start: int,
    stop: int,
    X: Rows,
    points: Points,
    squared: bool,
    by_point: bool,
    matrix: np.ndarray,
) -> None:
    panel = simd.heap_array(panel_height(X, points), LANES_64, points.exact)
    chunk = simd.heap_array(points.order.size + TILE_POINTS, CHUNK, points.exact)
    offsets = simd.stack_array(CHUNK, np.uint32)
    for first in range(start, stop, CHUNK):
        count = min(CHUNK, stop - first)
        count_up(offsets, count)
        fill_distances(X, first, offsets, count, points, panel, chunk)
        for point in range(0 if squared else points.order.size):
            for at in range(0, count, LANES_64):
                simd.store(chunk, (point, at), simd.sqrt(simd.load(chunk, (point, at))))
        if by_point:
            for point in range(len(matrix)):
                for at in range(count):
                    simd.write(matrix, (point, first + at), simd.read(chunk, (point, at)))
        else:
            for at in range(count):
                line = matrix[first + at]
                for point in range(line.size):
                    line[point] = simd.read(chunk, (point, at))
    simd.release(panel)
    simd.release(chunk)


_fill_blocks = block_pass(_fill_matrix)
