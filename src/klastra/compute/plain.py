"""The short way in, for arrays and pandas frames of plain numbers.

scikit-learn's checks look at a frame column by column, which takes longer than many a fit, and
copy on one thread. What they would accept as it stands is converted here; the rest is left to them.
"""

import sys
from typing import Any

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import block_pass, map_blocks, split
from klastra.compute.compilation import kernel
from klastra.compute.rows import read_only
from klastra.compute.tile import count_up

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_VALUES_AT_ONCE = 2**16  # So that what is transposed stays in the processor's cache.
_LEAST_COMPILED_VALUES = 2**18
_STRIP = 16  # columns


def plain_matrix(X: Any) -> np.ndarray | None:
    """`X` as a C-ordered array of float32 or float64, copied only if it must be."""
    if type(X) is not np.ndarray:
        X = _values_of(X) if _is_from("pandas", X) else None
    if X is None or X.ndim != 2 or not X.size or X.dtype.kind not in "fiub":
        return None
    if X.dtype in _FLOATS and X.flags.c_contiguous and X.flags.aligned:
        return X
    matrix = np.empty(X.shape, X.dtype if X.dtype in _FLOATS else np.float64)
    blocks = split(len(X), 40 * X.shape[1])
    is_by_column = X.dtype in _FLOATS and X.flags.f_contiguous and X.flags.aligned
    if is_by_column and X.size >= _LEAST_COMPILED_VALUES and min(X.shape) >= _STRIP:
        _transpose(blocks, read_only(X.T), matrix)
        return matrix
    step = max(_VALUES_AT_ONCE // X.shape[1], 64)

    def copy(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            some = slice(first, min(first + step, stop))
            matrix[some] = X[some]

    map_blocks(copy, blocks)
    return matrix


@block_pass
@kernel
def _transpose(start: int, stop: int, columns: np.ndarray, matrix: np.ndarray) -> None:
    """The last strip of columns, and the last four rows, overlap those before."""
    offsets = simd.stack_array(_STRIP, np.uint32)
    count_up(offsets, _STRIP)
    for top in range(start, stop, 512):
        for first in range(0, len(columns), _STRIP):
            strip = simd.row_numbers(min(first, len(columns) - _STRIP), offsets, 0, _STRIP)
            for at in range(top, min(top + 512, stop), 4):
                row = min(at, len(matrix) - 4)
                a, b, c, d = simd.load_columns(columns, strip, row, 4)
                simd.store(matrix, (row, strip[0]), a)
                simd.store(matrix, (row + 1, strip[0]), b)
                simd.store(matrix, (row + 2, strip[0]), c)
                simd.store(matrix, (row + 3, strip[0]), d)


def plain_names(X: Any) -> list[str] | None:
    """The names of a frame's columns, if they are distinct strings. An array has none."""
    if type(X) is np.ndarray:
        return []
    if not (_is_from("pandas", X) or _is_from("polars", X)):
        return None
    names = X.columns.tolist() if _is_from("pandas", X) else X.columns
    kinds = set(map(type, names))
    if len(set(names)) < len(names):
        return None
    return names if kinds == {str} else [] if kinds == {int} else None


def _is_from(library: str, X: Any) -> bool:
    return type(X) is getattr(sys.modules.get(library), "DataFrame", None)


def _values_of(frame: Any) -> np.ndarray | None:
    types = set(frame.dtypes.to_numpy())
    if types and all(isinstance(one, np.dtype) and one.kind in "fiub" for one in types):
        return frame.to_numpy(np.result_type(*types))
    return None
