"""Wide rows in float32 and along their principal axes, for quick lower bounds on distances.

The leading axes hold most of a typical distance. The tree is built on them, and a tile adds up its
products in stages, which lets it give up on far rows after a few columns. The bounds allow for all
rounding, and what passes them is measured again in the original rows. So the axes decide how much
work is saved, never a distance.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from klastra.compute import simd
from klastra.compute.blocks import block_pass, round_up, split
from klastra.compute.compilation import helper, kernel
from klastra.compute.points import dense_distance, middle_of
from klastra.compute.projection import project_onto
from klastra.compute.rows import copy_row, read_only
from klastra.compute.simd import LANES_32
from klastra.compute.threads import single_blas_thread
from klastra.compute.tile import TILE_POINTS
from klastra.neighbors.tree import Tree, room_for

_LEAST_COLUMNS = 8
_LEAST_WORK = 2e7
_ROWS_AN_AXIS = 12  # With fewer rows than this, finding the axes costs more than they save.
_SERIAL_COLUMNS = 16  # Below this, scikit-learn adds up squares one by one.
_FARTHEST = 2.0**50


class Frame(NamedTuple):
    """The screened form of a row is `axes @ (row - origin) * scale`."""

    origin: np.ndarray
    scale: float
    axes: np.ndarray | None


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


def choose_frame(X: np.ndarray, diameter: float) -> Frame | None:
    """A frame for Euclidean distances, unless screening would not pay."""
    rows, columns = X.shape
    # Few rows gain nothing. But wide ones must add up their squares as many would, or ties differ.
    is_small = rows * X.size < _LEAST_WORK
    if columns < (_SERIAL_COLUMNS if is_small else _LEAST_COLUMNS):
        return None
    origin, scale = middle_of(X).astype(np.float64), 2.0 ** -math.frexp(diameter)[1]
    drawn = np.random.default_rng(0).choice(rows, min(max(2 * columns, 1024), rows), replace=False)
    sample = (X[drawn] - origin) * scale
    if _is_blurred(sample[:64]):
        return None
    if is_small or rows < _ROWS_AN_AXIS * columns:
        return Frame(origin, scale, None)
    sample -= sample.mean(axis=0)
    axes = np.zeros((round_up(columns, TILE_POINTS), columns), np.float32)
    with single_blas_thread():
        axes[:columns] = np.linalg.eigh(sample.T @ sample)[1].T[::-1]
    return Frame(origin, scale, axes)


def _is_blurred(sample: np.ndarray) -> bool:
    """Whether float32 could not tell many rows apart, as in tight groups that lie far apart."""
    squares = pdist(sample, "sqeuclidean")
    lengths = np.square(sample).sum(axis=1)[np.triu_indices(len(sample), 1)[0]]
    blur = 16 * _rounding(sample.shape[1]) * lengths + 2.0**-100
    return bool(np.sum((squares > 0) & (squares < blur)) > len(squares) / 100)


def _rounding(columns: int) -> float:
    return (columns + 8) * 2.0**-24


@np.errstate(all="ignore")
def screened_rows(X: np.ndarray, frame: Frame, may_be_far: bool) -> np.ndarray:
    origin, scale, axes = frame
    rows = room_for(len(X), X.shape[1] if axes is None else len(axes), np.float32)
    if axes is None:
        np.multiply(X - origin, scale, out=rows)
    else:
        project_onto(X, axes, origin, scale, rows)
    if may_be_far:  # Drawing a query nearer to all rows keeps the lower bounds true.
        np.nan_to_num(rows.clip(-_FARTHEST, _FARTHEST, out=rows), copy=False)
    return rows


def usual_squares(rows: np.ndarray, stages: np.ndarray) -> np.ndarray:
    one, other = rows[np.random.default_rng(0).integers(len(rows), size=(2, 200))]
    return np.sort(np.square(one - other).cumsum(axis=1)[:, stages - 1], axis=0)[20].copy()


def make_screen(
    X: np.ndarray, frame: Frame, tree: Tree, stages: np.ndarray, usual: np.ndarray
) -> Screen:
    norms = np.zeros((len(stages), len(X) + LANES_32), np.float32)
    _fill_norms(split(len(tree.edges) - 1, 500 * tree.columns, multiple=1), tree, stages, norms)
    rounding = _rounding(tree.columns)
    error = rounding * (1 if frame.axes is None else math.sqrt(tree.columns))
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
    if points.shape[1] >= _SERIAL_COLUMNS:
        return dense_distance(X, row, points, point)
    total = 0.0
    for column in range(points.shape[1]):
        gap = simd.read(X, (row, column)) - simd.read(points, (point, column))
        total += gap * gap
    return total
