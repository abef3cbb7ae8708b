"""An order of the rows that does not depend on the given one, and in which equal rows are together.

It is that of a dictionary, and equal rows keep their order. Only rows that tie in the first column
are compared further, and only up to their first difference.
"""

from typing import Any

import numpy as np
from scipy import sparse


def order_rows(rows: np.ndarray) -> np.ndarray:
    order = rows[:, 0].argsort(kind="stable")
    firsts = rows[order, 0]
    is_same = firsts[1:] == firsts[:-1]
    if rows.shape[1] > 1 and is_same.any():
        tied = np.flatnonzero(np.append(is_same, False) | np.append(False, is_same))
        order[tied] = order[tied][_as_words(rows[order[tied]]).argsort(kind="stable")]
    return order


def sort_rows(rows: Any) -> tuple[np.ndarray, np.ndarray]:
    """The order of dense or sparse rows, and where each run of equal rows starts in it."""
    if sparse.issparse(rows):  # Unlike rows all but never have the same random sum.
        rows = rows @ np.random.default_rng(0).random((rows.shape[1], 1))
    rows = rows[order := order_rows(rows)]
    return order, np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]).any(axis=1)))


def count_distinct(rows: Any) -> int:
    return len(sort_rows(rows)[1])


def _as_words(rows: np.ndarray) -> np.ndarray:
    """For each row, a string of bytes that sorts as its numbers do."""
    bits = np.add(rows, 0.0, dtype=np.float64, order="C").view(np.int64)  # with no -0.0
    bits ^= bits >> 63 | np.int64(-(2**63))
    return bits.astype(">i8").view(f"S{8 * rows.shape[1]}").ravel()
