"""The centres as the search wants them: in float32, in groups of neighbours, with their drift."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from klastra.cluster.kmeans.screen import bound_above
from klastra.compute.blocks import ROW_MULTIPLE, round_up
from klastra.compute.compilation import helper
from klastra.compute.points import (
    MOST_PLACES,
    AnyPoints,
    dense_distance,
    make_points,
    middle_of,
    require_width,
    typical_rows,
)
from klastra.compute.rounded import MOST_COLUMNS, RoundedPoints, room_for
from klastra.compute.rows import Rows, values_of
from klastra.compute.target import PAIR_INSTRUCTION
from klastra.compute.tile import TILE_POINTS

_LEAST_ROUNDED_COLUMNS = 32
_LEAST_ROUNDED_CENTRES = 8
_LEAST_ROUNDED_VALUES = 512  # in the centres
_LEAST_CENTRES_TO_ROUND_ANEW = 24
_LEAST_ROUNDED_WORK = 6e6  # Less is one block, for which the whole driver would be compiled again.


class Frame(NamedTuple):
    """The shift and the power of two that bring typical rows within reach of float32."""

    origin: np.ndarray
    scale: float

    @classmethod
    def of(cls, X: Rows) -> "Frame":
        origin = middle_of(X)
        with np.errstate(all="ignore"):
            offsets = typical_rows(X) - origin if isinstance(X, np.ndarray) else X.data[:64, None]
        extents = sorted(filter(None, np.abs(offsets).max(axis=1).tolist())) or [1.0]
        exponent = math.frexp(extents[len(extents) // 2])[1]
        limit = 120 if values_of(X).dtype == np.float32 else 1000
        return cls(origin, 2.0 ** -min(max(exponent, -limit), limit))


class Groups(NamedTuple):
    size: int
    """Places of the table in each group but the last."""
    of_centre: np.ndarray
    drift: np.ndarray
    """At least how far each centre has moved since the bounds were last true,"""
    largest_drift: np.ndarray
    """and the most of that in each group."""


def is_worth_rounding(X: Rows, centres: int) -> bool:
    if not isinstance(X, np.ndarray) or centres < _LEAST_ROUNDED_CENTRES:
        return False
    is_wide = (
        _LEAST_ROUNDED_COLUMNS <= X.shape[1] <= MOST_COLUMNS
        and X.shape[1] * centres >= _LEAST_ROUNDED_VALUES
    )
    return is_wide and len(X) > ROW_MULTIPLE and X.size * centres >= _LEAST_ROUNDED_WORK


def arrange(
    X: Rows,
    centres: np.ndarray,
    frame: Frame,
    reused: bool,
    rounded: np.ndarray | None = None,
    dtype: Any = np.float32,
) -> tuple[AnyPoints, Groups]:
    """Lay out float64 `centres`, which are not copied. Small groups pay if bounds are `reused`.

    `rounded` holds the rows so, if they are at hand. `dtype` is that of the table.
    """
    count = len(centres)
    pays = count >= _LEAST_CENTRES_TO_ROUND_ANEW or (rounded is not None and rounded.size > 0)
    is_rounded = pays and PAIR_INSTRUCTION is not None and is_worth_rounding(X, count)
    size = count
    if isinstance(X, np.ndarray):
        size = min(count, _group_size(X.shape[1], count, is_rounded) if reused else MOST_PLACES)
    order = np.arange(count, dtype=np.uint32)
    of_centre = np.zeros(count, np.uint32)
    if size < count:
        order = _gather_neighbours(centres, order, size) if reused else order
        of_centre[order] = np.arange(count) // size
    drifts = np.zeros(count, np.float32), np.zeros(-(-count // size), np.float32)
    groups = Groups(size, of_centre, *drifts)
    if not is_rounded:
        return make_points(X, centres, *frame, dtype, order), groups
    require_width(X, centres)
    rounded = room_for(0, X.shape[1]) if rounded is None else rounded
    return RoundedPoints.of(rounded, centres, order, *frame), groups


@lru_cache(256)
def _group_size(columns: int, centres: int, is_rounded: bool) -> int:
    worthwhile = 4 + 140 / math.sqrt(columns + 24)  # Each visit to a group packs the row again.
    worthwhile *= 1.5 if is_rounded else 1
    affordable = max(columns, 32)  # Bounds take no more room than float32 rows, or 128 bytes.
    groups = min(math.ceil(centres / worthwhile), affordable) if centres > 4 * worthwhile else 1
    return min(round_up(-(-centres // groups), TILE_POINTS), MOST_PLACES)


def _gather_neighbours(centres: np.ndarray, members: np.ndarray, size: int) -> np.ndarray:
    """`members`, ordered so that each run of `size` lies close together."""
    if len(members) <= size:
        return members
    offsets = centres[members] - centres[members].mean(axis=0)
    offsets /= np.abs(offsets).max() or 1.0
    along = offsets[:, offsets.var(axis=0).argmax()]
    for _ in range(4):  # Towards the principal axis; einsum, since BLAS varies with its threads.
        along = np.einsum("ij,j->i", offsets, np.einsum("i,ij->j", along, offsets))
    members = members[np.argsort(along, kind="stable")]
    half = -(-len(members) // size) // 2 * size
    halves = members[:half], members[half:]
    return np.concatenate([_gather_neighbours(centres, part, size) for part in halves])


@helper
def measure_drift(others: np.ndarray, points: AnyPoints, groups: Groups) -> float:
    """Note how far the centres lie from `others`, and return the sum of the squares of that."""
    for group in range(groups.largest_drift.size):
        groups.largest_drift[group] = 0
    total = 0.0
    for centre in range(len(others)):
        squared, group = (
            dense_distance(others, centre, points.exact, centre),
            groups.of_centre[centre],
        )
        groups.drift[centre] = bound_above(squared, points.scale)
        groups.largest_drift[group] = max(groups.largest_drift[group], groups.drift[centre])
        total += squared
    return total
