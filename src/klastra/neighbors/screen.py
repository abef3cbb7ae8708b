"""Quick lower bounds on the distances between wide rows, from their float32 form in a `Frame`.

A tile adds up its products in stages, which lets it give up on far rows after a few columns. The
bounds allow for all rounding, and what passes them is measured again in the original rows. So the
frame decides how much work is saved, never a distance.
"""

import math
from typing import NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import block_pass, split
from klastra.compute.compilation import helper, kernel
from klastra.compute.points import dense_distance
from klastra.compute.rows import copy_row, read_only
from klastra.compute.simd import LANES_32
from klastra.neighbors.frame import SERIAL_COLUMNS, Frame, rounding_of
from klastra.neighbors.tree import Tree


class Screen(NamedTuple):
    singles: np.ndarray
    doubles: np.ndarray
    """The original rows, in their own order. One of the two is empty: one kernel serves both."""
    norms: np.ndarray
    """(stages, positions): squared lengths of the screened rows, up to the end of each stage."""
    usual: np.ndarray
    """By stage: a squared distance that nine pairs in ten have exceeded by then."""
    scale: float
    error: float
    """A screened row is off by at most this share of its length."""
    rounding: float
    """A tile's result is off by at most this share of (|x| + |y|)²."""


def usual_squares(rows: np.ndarray, stages: np.ndarray) -> np.ndarray:
    one, other = rows[np.random.default_rng(0).integers(len(rows), size=(2, 200))]
    return np.sort(np.square(one - other).cumsum(axis=1)[:, stages - 1], axis=0)[20].copy()


def make_screen(
    X: np.ndarray, frame: Frame, tree: Tree, stages: np.ndarray, usual: np.ndarray
) -> Screen:
    norms = np.zeros((len(stages), len(X) + LANES_32), np.float32)
    _fill_norms(split(len(tree.edges) - 1, 500 * tree.columns, multiple=1), tree, stages, norms)
    rounding = rounding_of(tree.columns)
    error = rounding * frame.error_growth
    sources = (X if X.dtype == dtype else read_only(X[:0].astype(dtype)) for dtype in "fd")
    return Screen(next(sources), next(sources), norms, usual, frame.scale, error, rounding)


@block_pass
@kernel
def _fill_norms(first: int, last: int, tree: Tree, stages: np.ndarray, norms: np.ndarray) -> None:
    lanes = simd.stack_array(LANES_32, np.float32)
    for leaf in range(first, last):
        start, size = tree.edges[leaf], tree.edges[leaf + 1] - tree.edges[leaf]
        for at in range(0, size, LANES_32):
            total = simd.zeros_for(norms)
            for stage in range(len(norms)):
                for column in range(stages[stage - 1] if stage else 0, stages[stage]):
                    values = simd.load(tree.values, start * tree.columns + column * size + at)
                    total = simd.multiply_add(values, values, total)
                simd.store(lanes, 0, total)
                for lane in range(min(LANES_32, size - at)):
                    norms[stage, start + at + lane] = lanes[lane]


@helper
def screened_limit(screen: Screen, limit: float, norm: float) -> float:
    """What a screened square stays below, if the true one is below `limit`.

    `norm` is the query's squared length. The other row is at most the distance longer.
    """
    if limit <= 0:
        return -np.inf
    distance = math.sqrt(limit) * screen.scale
    lengths = 2 * math.sqrt(norm) + distance
    moved = distance + 2 * screen.error * lengths
    return moved * moved + 2 * screen.rounding * lengths * lengths + 2.0**-110


@helper
def first_useful_stage(screen: Screen | None, reach: float) -> int:
    """Before this stage a tile could hardly ever give up, so it need not pause."""
    stage = 0
    if screen is not None:
        for at in range(screen.usual.size - 1):
            stage += simd.read(screen.usual, at) < reach
    return stage


@helper
def copy_original(screen: Screen, row: int, point: np.ndarray) -> None:
    if len(screen.singles):
        copy_row(screen.singles, row, point)
    else:
        copy_row(screen.doubles, row, point)


@helper
def are_equal(screen: Screen, one: int, other: int) -> bool:
    for column in range(screen.singles.shape[1]):
        if len(screen.singles) and screen.singles[one, column] != screen.singles[other, column]:
            return False
        if len(screen.doubles) and screen.doubles[one, column] != screen.doubles[other, column]:
            return False
    return True


@helper
def exact_square(screen: Screen, row: int, points: np.ndarray, point: int) -> float:
    if len(screen.singles):
        return _square(screen.singles, row, points, point)
    return _square(screen.doubles, row, points, point)


@helper
def _square(X: np.ndarray, row: int, points: np.ndarray, point: int) -> float:
    if points.shape[1] >= SERIAL_COLUMNS:
        return dense_distance(X, row, points, point)
    total = 0.0
    for column in range(points.shape[1]):
        gap = simd.read(X, (row, column)) - simd.read(points, (point, column))
        total += gap * gap
    return total
