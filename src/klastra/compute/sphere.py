"""Rows scaled to unit length, between which 1 - cosine is half the squared Euclidean distance."""

import math
from typing import Any

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import block_pass, split
from klastra.compute.compilation import helper, kernel
from klastra.compute.inputs import require_finite
from klastra.compute.points import row_work
from klastra.compute.rows import Rows, SparseRows, read_only, values_of


def unit_rows(X: Rows, dtype: Any = None) -> tuple[Rows, np.ndarray]:
    """A scaled copy of `X`, and which rows are zero: those have no direction and stay zero."""
    values = values_of(X)
    edges = (
        X.indptr if isinstance(X, SparseRows) else read_only(np.arange(X.shape[0] + 1) * X.shape[1])
    )
    scaled = np.empty(values.shape, dtype or values.dtype)
    is_zero = np.empty(X.shape[0], bool)
    blocks = split(X.shape[0], 4 * row_work(X, 1))
    require_finite(X, _scale(blocks, values.ravel(), edges, scaled.ravel(), is_zero))
    scaled = read_only(scaled)
    return (X._replace(data=scaled) if isinstance(X, SparseRows) else scaled), is_zero


@block_pass
@kernel
def _scale(
    start: int,
    stop: int,
    values: np.ndarray,
    edges: np.ndarray,
    scaled: np.ndarray,
    is_zero: np.ndarray,
) -> float:
    """Return a number that is finite if all values are."""
    check = 0.0
    for row in range(start, stop):
        given, wanted = values[edges[row] : edges[row + 1]], scaled[edges[row] : edges[row + 1]]
        factor, squares = 1.0, _sum_squares(given, 1.0)
        if not 1e-280 < squares < 1e280:  # Only the direction counts, so any length will do.
            factor = 2.0**600 if squares < 1 else 2.0**-600
            squares = _sum_squares(given, factor)
        is_zero[row] = squares == 0
        inverse = 1 / math.sqrt(squares) if squares else 0.0
        for at in range(given.size):
            wanted[at] = given[at] * factor * inverse
        check += squares * 0
    return check


@helper
def _sum_squares(values: np.ndarray, factor: float) -> float:
    whole = values.size // 8 * 8
    squares = simd.splat(0.0, 8)
    for at in range(0, whole, 8):
        lanes = simd.convert(simd.load(values, at, 8), squares) * factor
        squares = simd.multiply_add(lanes, lanes, squares)
    total = simd.lane_sum(squares)
    for at in range(whole, values.size):
        value = values[at] * factor
        total += value * value
    return total
