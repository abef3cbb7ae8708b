"""Escape from local optima by moving centres from where they help least to where they help most.

This is breathing k-means (Fritzke 2020): split the clusters with the largest sums of squares, run
Lloyd's algorithm, drop as many of the centres that would be missed least, and run it again. A round
that pays is kept; after one that does not, fewer centres move. Each round costs two Lloyd runs.
Unlike the paper, a failed round is undone, and a split points towards a row drawn by its error.
"""

import numpy as np

from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.lloyd import Clustering, lloyd
from klastra.cluster.kmeans.nearest import nearest_centres
from klastra.compute.progress import report
from klastra.compute.rows import take_points

_MOVES = 5
_LEAST_GAIN = 1e-4
_SPLIT_OFFSET = 0.05


def refine(
    data: Data, best: Clustering, max_steps: int, tolerance: float, random: np.random.RandomState
) -> Clustering:
    count = len(best.centres)
    moves = first_moves = min(_MOVES, count - 1, data.size - count)
    while moves > 0 and best.inertia > 0:
        report("k-means refinement", first_moves - moves, first_moves)
        grown = lloyd(data, split_worst(data, best, moves, random), max_steps, tolerance)
        trial = lloyd(data, _most_useful(data, grown.centres, count), max_steps, tolerance)
        if not trial.inertia < best.inertia * (1 - _LEAST_GAIN):
            moves -= 1
        if trial.inertia < best.inertia:
            best = trial
    return best


def split_worst(
    data: Data, clustering: Clustering, count: int, random: np.random.RandomState
) -> np.ndarray:
    """The centres, and one more beside each of the `count` with the largest sums of squares."""
    centres, labels = clustering.centres, clustering.labels
    errors = data.weighted(data.distances(centres, labels))
    worst = np.argsort(-np.bincount(labels, errors, len(centres)), kind="stable")[:count]
    rows = np.zeros(count, np.intp)
    for index, label in enumerate(worst):
        if (members := np.flatnonzero(labels == label)).size:
            running = np.cumsum(errors[members])
            rows[index] = members[running.searchsorted(random.random_sample() * running[-1])]
    beside = centres[worst] + _SPLIT_OFFSET * (take_points(data.X, rows) - centres[worst])
    return np.vstack([centres, data.representable(beside)])


def _most_useful(data: Data, centres: np.ndarray, count: int) -> np.ndarray:
    """The `count` centres left after dropping those whose rows have another centre close by."""
    bounds = nearest_centres(data.X, centres, data.frame)[0]
    # Fresh bounds are the distances to the two nearest centres, closely enough to rank by.
    nearest = bounds.upper[: data.size].astype(np.float64)
    second = bounds.lower[:, : data.size].min(axis=0).astype(np.float64)
    losses = np.bincount(bounds.labels, data.weighted(second**2 - nearest**2), len(centres))
    kept, needed = list(range(len(centres))), set()
    for label in np.argsort(losses, kind="stable").tolist():
        if len(kept) > count and label not in needed:
            # Two centres side by side each look useless, but only one of them is.
            kept.remove(label)
            gaps = np.square(centres[kept] - centres[label]).sum(axis=1)
            needed.add(kept[gaps.argmin()])
    return centres[kept]
