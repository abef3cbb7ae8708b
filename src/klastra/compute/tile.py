"""The distance tile: one vector of rows against four points, accumulated in registers.

The rows are first packed into a panel, transposed, so that each lane holds one row and one load
serves four points. No lane ever meets another: a distance does not depend on its place in a tile.

Squared Euclidean distance has two forms. Plain differences are accurate anywhere. The expansion
|x|² - 2x·c + |c|² takes half the arithmetic, but cancels when x and c are close next to their
lengths; so it serves only wide rows, which are centred first, and its users check for cancellation.
"""

import numpy as np

from klastra.compute import simd
from klastra.compute.compilation import Compiled, helper
from klastra.compute.simd import LANES_32, LANES_64, Vector

TILE_POINTS = 4
NARROW = 4
"""Rows of up to this many columns always take plain differences."""

CANCELLATION = 2.0**-14
"""A float64 expansion below this share of |x|² + |c|² has lost too many digits to be used."""

Tile = tuple[Vector, Vector, Vector, Vector]


@helper
def count_up(offsets: np.ndarray, count: int) -> None:
    """List the first `count` rows, and repeat the last so that panels of them are full."""
    for at in range(offsets.size):
        offsets[at] = min(np.int32(at), np.int32(count - 1))


@helper
def pack(
    X: np.ndarray, rows: tuple[int, ...], origin: np.ndarray, scale: float, panel: np.ndarray
) -> Vector:
    """Fill `panel` with `(X[rows] - origin) * scale`, transposed. Return the squared lengths.

    The arithmetic is done in the type of `origin`.
    """
    norms = simd.zeros_for(panel)
    columns = X.shape[1]
    for column in range(0, columns - 3, 4):
        a, b, c, d = simd.load_columns(X, rows, column, 4)
        a = _put(a, column, origin, scale, panel)
        b = _put(b, column + 1, origin, scale, panel)
        c = _put(c, column + 2, origin, scale, panel)
        d = _put(d, column + 3, origin, scale, panel)
        norms += simd.multiply_add(a, a, b * b) + simd.multiply_add(c, c, d * d)
    if columns & 2:
        if columns == 2 and is_run(rows):
            a, b = simd.load_run(X, rows, 2)
        else:
            a, b = simd.load_columns(X, rows, columns & -4, 2)
        a = _put(a, columns & -4, origin, scale, panel)
        b = _put(b, (columns & -4) + 1, origin, scale, panel)
        norms += simd.multiply_add(a, a, b * b)
    if columns & 1:
        a = _put(simd.load_columns(X, rows, columns - 1, 1)[0], columns - 1, origin, scale, panel)
        norms = simd.multiply_add(a, a, norms)
    return norms


@helper
def is_run(rows: tuple[int, ...]) -> bool:
    """Whether rising row numbers, padded with repeats of the last, are consecutive."""
    return rows[-2] - rows[0] == len(rows) - 2 and rows[-1] - rows[-2] == 1


@helper
def _put(lanes: Vector, column: int, origin: np.ndarray, scale: float, panel: np.ndarray) -> Vector:
    moved = simd.convert((simd.convert(lanes, origin) - simd.read(origin, column)) * scale, panel)
    simd.store(panel, (column, 0), moved)
    return moved


def tile_of(term: Compiled) -> Compiled:
    @helper
    def tile(
        panel: np.ndarray,
        at: int,
        stride: int,
        points: np.ndarray,
        chosen: tuple[int, int, int, int],
        columns: tuple[int, int],
        start: Tile,
    ) -> Tile:
        """Fold `term` over a range of columns, of the panel and of each of four points.

        The panel's first column lies at the flat index `at`, and each next one `stride` later.
        """
        a, b, c, d = start
        for column in range(columns[0], columns[1]):
            lanes = simd.load(panel, at + column * stride)
            a = term(a, lanes, simd.read(points, (chosen[0], column)))
            b = term(b, lanes, simd.read(points, (chosen[1], column)))
            c = term(c, lanes, simd.read(points, (chosen[2], column)))
            d = term(d, lanes, simd.read(points, (chosen[3], column)))
        return a, b, c, d

    return tile


@helper
def _product(total: Vector, lanes: Vector, value: float) -> Vector:
    return simd.multiply_add(lanes, value, total)


@helper
def _pair_products(total: Vector, lanes: Vector, value: float) -> Vector:
    """For float32 values that hold the bits of two 16-bit integers each."""
    values = simd.reinterpret(simd.splat(value, LANES_32), np.int32)
    return simd.multiply_add_pairs(simd.reinterpret(lanes, np.int32), values, total)


@helper
def _squared_difference(total: Vector, lanes: Vector, value: float) -> Vector:
    difference = lanes - value
    return simd.multiply_add(difference, difference, total)


@helper
def rounded_square(total: Vector, lanes: Vector, value: float) -> Vector:
    """Rounds as scikit-learn's trees do, which decides who lies at exactly a given radius."""
    difference = lanes - value
    return total + difference * difference


@helper
def absolute_difference(total: Vector, lanes: Vector, value: float) -> Vector:
    return total + simd.absolute(lanes - value)


@helper
def largest_difference(largest: Vector, lanes: Vector, value: float) -> Vector:
    return simd.maximum(largest, simd.absolute(lanes - value))


product_tile = tile_of(_product)
difference_tile = tile_of(_squared_difference)
pair_tile = tile_of(_pair_products)
rounded_difference_tile = tile_of(rounded_square)
manhattan_tile = tile_of(absolute_difference)
chebyshev_tile = tile_of(largest_difference)


@helper
def four_from(first: int) -> tuple[int, int, int, int]:
    return first, first + 1, first + 2, first + 3


@helper
def zero_tile(panel: np.ndarray) -> Tile:
    zeros = simd.zeros_for(panel)
    return zeros, zeros, zeros, zeros


@helper
def norm_tile(row_norms: Vector, norms: np.ndarray, first: int) -> Tile:
    """|x|² + |c|²."""
    a, b = row_norms + simd.read(norms, first), row_norms + simd.read(norms, first + 1)
    return a, b, row_norms + simd.read(norms, first + 2), row_norms + simd.read(norms, first + 3)


@helper
def squared_tile(
    panel: np.ndarray,
    top: int,
    row_norms: Vector,
    points: np.ndarray,
    norms: np.ndarray,
    first: int,
) -> Tile:
    """Squared distances in float64, good to some ten digits at worst, and 0 between equal rows."""
    zeros, at, four, columns = (
        zero_tile(panel),
        top * LANES_64,
        four_from(first),
        (0, points.shape[1]),
    )
    if points.shape[1] <= NARROW:
        return difference_tile(panel, at, LANES_64, points, four, columns, zeros)
    a, b, c, d = product_tile(panel, at, LANES_64, points, four, columns, zeros)
    sums = norm_tile(row_norms, norms, first)
    a, b = simd.multiply_add(a, -2.0, sums[0]), simd.multiply_add(b, -2.0, sums[1])
    c, d = simd.multiply_add(c, -2.0, sums[2]), simd.multiply_add(d, -2.0, sums[3])
    # A point close enough to cancel has about the row's length, so that length alone tells.
    limit = row_norms * CANCELLATION
    if simd.mask_bits(lowest_of((a, b, c, d)) < limit):
        plain = difference_tile(panel, at, LANES_64, points, four, columns, zeros)
        a, b = simd.select(a < limit, plain[0], a), simd.select(b < limit, plain[1], b)
        c, d = simd.select(c < limit, plain[2], c), simd.select(d < limit, plain[3], d)
    return a, b, c, d


@helper
def lowest_of(tile: Tile) -> Vector:
    return simd.minimum(simd.minimum(tile[0], tile[1]), simd.minimum(tile[2], tile[3]))


@helper
def tile_roots(tile: Tile, columns: int) -> Tile:
    """The square roots of a float64 tile."""
    a, b, c, d = tile
    if columns <= 2 * NARROW:  # The root unit would hold up the rest, so the idle multipliers help.
        return simd.sqrt(a), _root_by_products(b), simd.sqrt(c), _root_by_products(d)
    return simd.sqrt(a), simd.sqrt(b), simd.sqrt(c), simd.sqrt(d)


@helper
def _root_by_products(square: Vector) -> Vector:
    """Two corrections by the series of (1 + e)^-1/2 leave an error of a few roundings."""
    inverse = simd.rough_inverse_sqrt(square)
    error = simd.multiply_add(square * inverse, inverse, -1.0)
    inverse = simd.multiply_add(inverse * error, simd.multiply_add(error, 3 / 8, -1 / 2), inverse)
    root = square * inverse
    error = simd.multiply_add(root, inverse, -1.0)
    series = simd.multiply_add(simd.multiply_add(error, -5 / 16, 3 / 8), error, -1 / 2)
    return simd.multiply_add(root * error, series, root)
