"""Rows turned onto orthonormal axes, in float32, with a bound on the error."""

import math
from typing import NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import block_pass
from klastra.compute.compilation import kernel
from klastra.compute.points import split_for
from klastra.compute.simd import LANES_32
from klastra.compute.tile import TILE_POINTS, count_up, four_from, pack, product_tile, zero_tile


class Projection(NamedTuple):
    """`(X - origin) * scale` along the axes, of which there are whole tiles."""

    axes: np.ndarray
    origin: np.ndarray
    scale: float
    error: float
    """A projected row is off by at most this share of the row's length in the frame."""
    rows: np.ndarray
    slack: np.ndarray
    """For each row, twice that error. A centre at distance D adds at most `error * D` to it."""


def project_onto(
    X: np.ndarray, axes: np.ndarray, origin: np.ndarray, scale: float, rows: np.ndarray
) -> Projection:
    error = math.sqrt(len(axes)) * (X.shape[1] + 8) * 2.0**-24
    projection = Projection(axes, origin, scale, error, rows, np.empty(len(X), np.float32))
    fill_projection(split_for(X, len(axes)), X, projection)
    return projection


@block_pass
@kernel
def fill_projection(start: int, stop: int, X: np.ndarray, projection: Projection) -> None:
    axes, origin, scale, error, rows, slack = projection
    panel = simd.heap_array(X.shape[1], LANES_32, axes)
    offsets = simd.stack_array(LANES_32, np.uint32)
    lanes = simd.stack_array(LANES_32, np.float32)
    for base in range(start, stop, LANES_32):
        count = min(LANES_32, stop - base)
        count_up(offsets, count)
        norms = pack(X, simd.row_numbers(base, offsets, 0, panel), origin, scale, panel)
        simd.store(lanes, 0, simd.sqrt(norms) * (2 * error))
        for lane in range(count):
            slack[base + lane] = lanes[lane]
        axis = 0
        for first in range(0, len(axes), TILE_POINTS):
            four, columns = four_from(first), (0, X.shape[1])
            for products in product_tile(panel, 0, LANES_32, axes, four, columns, zero_tile(panel)):
                simd.store(lanes, 0, products)
                for lane in range(count):
                    rows[base + lane, axis] = lanes[lane]
                axis += 1
    simd.release(panel)
