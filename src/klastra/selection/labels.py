"""Arithmetic on labels that count from 0: new numbers for their clusters, and sums over them."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import safe_sparse_dot

from klastra.neighbors.union_find import by_first_row


def in_order(labels: np.ndarray) -> np.ndarray:
    """The same clusters, numbered by their first row: equal partitions become equal arrays."""
    labels, positions = labels.astype(np.int32, copy=False), np.arange(len(labels), dtype=np.int32)
    return by_first_row(labels, int(labels.max()) + 1, positions).take(labels)


def by_size(labels: np.ndarray) -> np.ndarray:
    """Numbered from the largest, with no gaps."""
    return ranks_by_size(labels, labels.max() + 1)[labels]


def ranks_by_size(labels: np.ndarray, count: int) -> np.ndarray:
    """For each label, its number when the largest cluster is 0. Ties keep their order."""
    return ranks_of(np.bincount(labels, minlength=count))


def ranks_of(sizes: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(-sizes, kind="stable"))


def cross_table(pieces: np.ndarray, labels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    cells = np.bincount(pieces.astype(np.intp) * shape[1] + labels, minlength=shape[0] * shape[1])
    return cells.reshape(shape)


def sums_of(rows: Any, labels: np.ndarray) -> np.ndarray:
    members = sparse.csc_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)))
    return safe_sparse_dot(members, rows, dense_output=True)


def means_of(rows: Any, labels: np.ndarray) -> np.ndarray:
    return sums_of(rows, labels) / np.bincount(labels)[:, None]
