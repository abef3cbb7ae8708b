"""Undo rounding and copying, so that a pile of equal values is not taken for a group.

A value that several rows share stands for a cell that reaches halfway to the next values. Its rows
are spread evenly over that cell. A cell reaches at most half again as far to one side as to the
other, so a real gap beside it stays open. Rows that repeat far more often than their columns'
rounding explains are copies, and count once.
"""

from typing import Any

import numpy as np
from scipy import sparse

from klastra.compute.ordering import count_distinct, sort_rows
from klastra.selection.views import FEW_COLUMNS

_LOPSIDED = 1.5
_ROUNDED = 0.2  # The share of a column's rows that must repeat a value.
_ODD = 0.05  # as a share of the rows of the value beside them
_LEAST_ORIGINALS = 20
_PILE = 0.05  # A row that makes up this share of all is a group, not a copy.


def without_ties(rows: Any, random: np.random.Generator) -> tuple[Any, np.ndarray]:
    """New rows, and the row that each came from. They are sorted, so that no order counts."""
    sources = _without_copies(rows, random)
    is_spread = not sparse.issparse(rows) and rows.shape[1] <= FEW_COLUMNS
    return _spread(rows[sources], random) if is_spread else rows[sources], sources


def _without_copies(rows: Any, random: np.random.Generator) -> np.ndarray:
    order, starts = sort_rows(rows)
    if not _LEAST_ORIGINALS <= len(starts) < len(order):
        return order
    if not sparse.issparse(rows):
        unrelated = random.permuted(np.sort(rows, axis=0), axis=0)
        if 3 * (len(order) - count_distinct(unrelated)) >= len(order) - len(starts):
            return order
    counts = np.diff(starts, append=len(order))
    kept = np.where(counts >= _PILE * len(order), counts // np.median(counts), 1).clip(1)
    return order[starts].repeat(kept.astype(np.intp))


def _spread(rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    for column, shares in zip(rows.T, random.random(rows.T.shape), strict=True):
        values, cells, counts = np.unique(column, return_inverse=True, return_counts=True)
        if 1 < len(values) < (1 - _ROUNDED) * len(column):
            below, above = _reach(-values[::-1], counts[::-1])[::-1], _reach(values, counts)
            below[0], above[-1] = min(above[:2][above[:2] > 0]), min(below[-2:][below[-2:] > 0])
            below, above = below.clip(max=_LOPSIDED * above), above.clip(max=_LOPSIDED * below)
            column += (shares * (below + above)[cells] - below[cells]) * (counts > 1)[cells]
    return rows


def _reach(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Half the way up to the next value, past the odd one that was not rounded."""
    running = counts.cumsum()
    beyond = running.searchsorted(running + _ODD * counts).clip(max=len(values) - 1)
    return (values[beyond] - values) / 2
