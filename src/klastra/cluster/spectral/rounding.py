"""Labels from an embedding, by turning it so that each row lies near one axis."""

import numpy as np
from scipy import linalg, sparse

_MOST_TURNS = 21


def by_pivots(vectors: np.ndarray) -> np.ndarray:
    """Damle, Minden and Ying (2019): the axes go through the rows that pivoted QR picks."""
    pivots = linalg.qr(vectors.T, mode="r", pivoting=True)[1][: vectors.shape[1]]
    return np.abs(vectors @ linalg.polar(vectors[pivots].T)[0]).argmax(axis=1)


def by_turning(vectors: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Yu and Shi (2003): find the nearest labels and the best turn for them, in alternation."""
    size, count = vectors.shape
    units = vectors / np.linalg.norm(vectors, axis=0)
    units /= np.maximum(np.linalg.norm(units, axis=1, keepdims=True), 1e-300)
    axes, overlaps = [units[random.randint(size)]], np.where(units.any(axis=1), 0, np.inf)
    for _ in range(count - 1):
        overlaps += np.abs(units @ axes[-1])
        axes.append(units[overlaps.argmin()])
    labels = (units @ np.transpose(axes)).argmax(axis=1)
    for _ in range(_MOST_TURNS - 1):
        members = sparse.csc_array((np.ones(size), labels, np.arange(size + 1)), (count, size))
        before, labels = labels, (units @ linalg.polar(members @ units)[0].T).argmax(axis=1)
        if np.array_equal(labels, before):
            break
    return labels
