"""Wide rows projected onto their leading principal axes, for cheap lower bounds on distances.

A projection never lengthens a distance. Where a few axes carry most of the variance, as in
embeddings and images, it keeps enough of one to rule out most centres at a fraction of the cost.
The axes decide only how much work is saved, never a result, so they can come from a sample.
"""

from typing import NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import Blocks
from klastra.compute.compilation import helper, kernel
from klastra.compute.points import Points, make_points, refresh
from klastra.compute.projection import Projection, fill_projection, project_onto
from klastra.compute.rows import Rows
from klastra.compute.target import PAIR_INSTRUCTION
from klastra.compute.threads import single_blas_thread
from klastra.compute.tile import TILE_POINTS

_RIVAL = 4 if PAIR_INSTRUCTION else 1  # Rounded rows leave that much less to be gained.
_LEAST_COLUMNS = 64 * _RIVAL
_MOST_AXES = 64
_LEAST_VARIANCE = 0.6
_SAMPLE = 1024


def is_worth_projecting(X: Rows, centres: int) -> bool:
    """Projecting costs as much as measuring each row against one centre for each axis."""
    if not isinstance(X, np.ndarray) or X.shape[1] < _LEAST_COLUMNS:
        return False
    return len(X) >= 8 * _SAMPLE and 2 * centres >= _RIVAL * _count_axes(X)


def _count_axes(X: np.ndarray) -> int:
    return min(X.shape[1] // 4, _MOST_AXES) // TILE_POINTS * TILE_POINTS


def project(X: np.ndarray, origin: np.ndarray, scale: float) -> Projection | None:
    """The projection of `X`, unless it would lose too much."""
    sample = (X[:: len(X) // _SAMPLE].astype(np.float64) - origin) * scale
    with single_blas_thread():  # Its idle threads would go on spinning, in the way of ours.
        axes = _principal_axes(sample, _count_axes(X))
    if axes is None:
        return None
    return project_onto(X, axes, origin, scale, np.empty((len(X), len(axes)), np.float32))


def _principal_axes(sample: np.ndarray, count: int) -> np.ndarray | None:
    """Orthonormal axes by subspace iteration on half of the sample, judged on the other half."""
    lengths = np.linalg.norm(sample, axis=1, keepdims=True)
    sample = (sample / np.maximum(lengths, 1e-30)).astype(np.float32)  # So no outlier dominates.
    sample -= sample.mean(axis=0)
    learnt, held_out = sample[::2].copy(), sample[1::2].copy()
    axes = learnt[:count].T
    for _ in range(2):
        axes = np.linalg.qr((learnt.T @ (learnt @ axes)).astype(np.float64))[0].astype(np.float32)
    if not np.square(held_out @ axes).sum() > _LEAST_VARIANCE * np.square(held_out).sum():
        return None
    return np.ascontiguousarray(axes.T)


class Sketch(NamedTuple):
    """Projected rows, and some points projected alike."""

    of_rows: Projection
    of_points: Projection
    points: Points


def make_sketch(projection: Projection | None, order: np.ndarray) -> Sketch | None:
    """Room for as many points as `order` lists. Call `sketch_points` next."""
    if projection is None:
        return None
    shape = len(order), len(projection.axes)
    of_points = projection._replace(rows=np.empty(shape), slack=np.empty(len(order), np.float32))
    origin = np.zeros(shape[1], np.float32)
    points = make_points(projection.rows, of_points.rows, origin, 1.0, np.float32, order)
    return Sketch(projection, of_points, points)


@kernel
def sketch_points(sketch: Sketch | None, exact: np.ndarray) -> None:
    if sketch is not None:
        fill_projection(Blocks(len(exact), len(exact)), exact, sketch.of_points)
        refresh(sketch.of_rows.rows, sketch.points)


@helper
def true_lower_bound(sketch: Sketch, row: int, projected: float) -> float:
    """From a lower bound on a projected distance, one on the true distance."""
    projection = sketch.of_rows
    return (projected - simd.read(projection.slack, row)) * np.float32(1 - 2 * projection.error)
