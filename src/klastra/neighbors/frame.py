"""Wide rows in float32, turned so that their first columns hold most of a typical distance.

Many distinct rows are turned onto all their principal axes. Fewer would not repay that. They are
given by their coordinates along a few leading axes, followed by what those leave of the row, which
keeps every distance too.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from klastra.compute import simd
from klastra.compute.blocks import block_pass, round_up
from klastra.compute.compilation import kernel
from klastra.compute.points import middle_of, split_for
from klastra.compute.projection import project_onto
from klastra.compute.simd import LANES_32
from klastra.compute.threads import single_blas_thread
from klastra.compute.tile import TILE_POINTS, product_tile, zero_tile
from klastra.neighbors.tree import room_for

SERIAL_COLUMNS = 16
"""Below this, scikit-learn adds up squares one by one."""

_LEAST_COLUMNS = 8
_LEAST_WORK = 2e7
_ROWS_AN_AXIS = 12  # With fewer rows than this, finding all axes costs more than they save.
_TRIED_ROWS = 64
_FEW_AXES = range(16, 48)
_FARTHEST = 2.0**50


class Frame(NamedTuple):
    """A row's coordinates are `axes @ (row - origin) * scale`. Too few axes leave a remainder."""

    origin: np.ndarray
    scale: float
    axes: np.ndarray | None

    @property
    def has_remainder(self) -> bool:
        return self.axes is not None and len(self.axes) < len(self.origin)

    @property
    def error_growth(self) -> float:
        """How many times the rounding of one coordinate a whole row can be off."""
        return 1 if self.axes is None else math.sqrt(len(self.axes)) * (1 + self.has_remainder)

    @np.errstate(all="ignore")
    def apply(self, X: np.ndarray, may_be_far: bool) -> np.ndarray:
        origin, scale, axes = self
        if axes is None:
            rows = room_for(len(X), X.shape[1], np.float32)
            np.multiply(X - origin, scale, out=rows)
        else:
            rows = room_for(len(X), len(axes) + self.has_remainder * X.shape[1], np.float32)
            project_onto(X, axes, origin, scale, rows)
            if self.has_remainder:
                _fill_remainders(split_for(X, len(axes)), X, origin, scale, axes.ravel(), rows)
        if may_be_far:  # Drawing a query nearer to all rows keeps the lower bounds true.
            np.fmin(np.fmax(rows, -_FARTHEST, out=rows), _FARTHEST, out=rows)
        return rows


def choose_frame(X: np.ndarray, diameter: float) -> Frame | None:
    """A frame for Euclidean distances, unless screening would not pay."""
    rows, columns = X.shape
    # Few rows gain nothing. But wide ones must add up their squares as many would, or ties differ.
    is_small = rows * X.size < _LEAST_WORK
    if columns < (SERIAL_COLUMNS if is_small else _LEAST_COLUMNS):
        return None
    origin, scale = middle_of(X).astype(np.float64), 2.0 ** -math.frexp(diameter)[1]
    drawn = np.random.default_rng(0).choice(rows, min(max(2 * columns, 1024), rows), replace=False)

    def sample(count: int | None) -> np.ndarray:
        return (X[drawn[:count]] - origin) * scale

    # Wide rows' squares round otherwise without a frame, so their order must not decide this.
    tried = (
        _sample_by_value(X, _TRIED_ROWS) if columns >= SERIAL_COLUMNS else X[drawn[:_TRIED_ROWS]]
    )
    if _is_blurred((tried - middle_of(tried).astype(np.float64)) * scale):
        return None
    few = min(columns // 4, rows // 24, _FEW_AXES.stop) // TILE_POINTS * TILE_POINTS
    has_few, enough = few >= _FEW_AXES.start, _ROWS_AN_AXIS * columns
    if is_small or (rows < enough and not has_few):
        return Frame(origin, scale, None)
    with single_blas_thread():
        if rows < enough or (has_few and _distinct_rows(X[drawn], rows) < enough):
            return Frame(origin, scale, _leading_axes(sample(8 * few), few))
        return Frame(origin, scale, _all_axes(sample(None)))


def rounding_of(columns: int) -> float:
    return (columns + 8) * 2.0**-24


def _sample_by_value(X: np.ndarray, count: int) -> np.ndarray:
    """The same rows in any order of `X`: those evenly spaced by a hash of their bits."""
    words = X.view(np.uint32)
    factors = np.random.default_rng(0).integers(2**64, size=words.shape[1], dtype=np.uint64)
    return X[np.einsum("ij,j->i", words, factors).argsort()[:: -(-len(X) // count)]]


def _is_blurred(sample: np.ndarray) -> bool:
    """Whether float32 could not tell many rows apart, as in tight groups that lie far apart."""
    squares = pdist(sample, "sqeuclidean")
    lengths = np.square(sample).sum(axis=1)[np.triu_indices(len(sample), 1)[0]]
    blur = 16 * rounding_of(sample.shape[1]) * lengths + 2.0**-100
    return bool(np.sum((squares > 0) & (squares < blur)) > len(squares) / 100)


def _distinct_rows(sample: np.ndarray, rows: int) -> float:
    """An estimate, on the high side: a row that the sample holds once stands for unseen ones."""
    keys = np.einsum("ij,j->i", sample, np.sin(np.arange(1.0, sample.shape[1] + 1)))
    counts = np.unique(keys, return_counts=True)[1]
    return np.where(counts == 1, rows / len(sample), 1).sum()


def _all_axes(sample: np.ndarray) -> np.ndarray:
    sample -= sample.mean(axis=0)
    axes = np.zeros((round_up(sample.shape[1], TILE_POINTS), sample.shape[1]), np.float32)
    axes[: sample.shape[1]] = np.linalg.eigh(sample.T @ sample)[1].T[::-1]
    return axes


def _leading_axes(sample: np.ndarray, count: int) -> np.ndarray | None:
    """By one step of subspace iteration. None if they hold too little to rule rows out."""
    sample -= sample.mean(axis=0)
    basis = np.linalg.qr(sample.T @ (sample @ sample[:count].T))[0]
    along = sample @ basis
    squares, turn = np.linalg.eigh(along.T @ along)
    if squares.sum() < np.vdot(sample, sample) / 3:
        return None
    return np.ascontiguousarray((basis @ turn).T[::-1], np.float32)


@block_pass
@kernel
def _fill_remainders(
    start: int,
    stop: int,
    X: np.ndarray,
    origin: np.ndarray,
    scale: float,
    axes: np.ndarray,
    rows: np.ndarray,
) -> None:
    """The columns lie across the lanes, and must fill a vector. The last may overlap another."""
    columns, count, last = X.shape[1], rows.shape[1] - X.shape[1], stop - 1
    for row in range(start, stop, TILE_POINTS):
        four = row, min(row + 1, last), min(row + 2, last), min(row + 3, last)
        for first in range(0, columns, LANES_32):
            at = min(first, columns - LANES_32)
            along = product_tile(axes, at, columns, rows, four, (0, count), zero_tile(axes))
            for member in range(TILE_POINTS):
                whole = simd.convert(simd.load(X, (four[member], at), LANES_32), origin)
                whole = simd.convert((whole - simd.load(origin, at, LANES_32)) * scale, rows)
                simd.store(rows, (four[member], count + at), whole - along[member])
