"""The lowest and the highest value of each column, several times sooner than NumPy has them."""

import math

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import map_blocks, split
from klastra.compute.compilation import kernel
from klastra.compute.inputs import require_computable, require_finite

_FOLD = 16


def column_ranges(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In float64. The highest is NaN where a column holds NaN or infinity."""

    def ranges(start: int, stop: int) -> np.ndarray:
        # Rows are laid end to end, so that even narrow ones fill the vectors.
        folded = np.empty((3, _FOLD, X.shape[1]), X.dtype)
        folded[:2], folded[2] = X[start], 0
        _widen(X[start:stop].ravel(), folded.reshape(3, -1))
        return folded

    found = np.concatenate(map_blocks(ranges, split(len(X), 10 * X.shape[1])), axis=1)
    low, high = found[0].min(axis=0), found[1].max(axis=0) + found[2].sum(axis=0)
    return low.astype(np.float64), high.astype(np.float64)


@kernel
def _widen(values: np.ndarray, folded: np.ndarray) -> None:
    for first in range(0, values.size, folded.shape[1]):
        for at in range(min(folded.shape[1], values.size - first)):
            value = simd.read(values, first + at)
            low, high = simd.read(folded, (0, at)), simd.read(folded, (1, at))
            simd.write(folded, (0, at), value if value < low else low)
            simd.write(folded, (1, at), value if value > high else high)
            simd.write(folded, (2, at), simd.read(folded, (2, at)) + (value - value))


@np.errstate(all="ignore")
def diameter_of(X: np.ndarray, may_underflow: bool = False) -> float:
    """An upper bound on Euclidean distances. Raises if they cannot be computed."""
    low, high = column_ranges(X)
    squared = float(np.square(high - low).sum())
    (require_finite if may_underflow else require_computable)(X, squared)
    return math.sqrt(squared)
