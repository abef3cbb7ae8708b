"""The rows to search on: a random sample, and more of any small group that stands apart.

A group of a hundred rows in a million has one in the sample. But its rows are among the farthest
from the sample's centres. Those are gathered, and the clumps among them that an empty gap surrounds
are added, up to a size at which a cluster is seen. The tails of a large group have no such gap, and
so keep their true density. The cost is one pass over the rows, with 64 centres.
"""

from typing import Any

import numpy as np

from klastra.cluster.density.condensed import condense
from klastra.cluster.density.extraction import Rule, choose_clusters
from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.lloyd import lloyd
from klastra.cluster.kmeans.starts import plan_plus_plus
from klastra.compute.rows import UNWEIGHTED, Rows, as_matrix, as_rows, take, take_points
from klastra.neighbors.choice import build_index
from klastra.neighbors.spanning import find_spanning_tree
from klastra.selection.views import plain_view, workable

SEARCHED_ROWS = 10_000

_CENTRES = 64
_FAR_SHARE, _FAR_RANKS = 0.01, 8000
_LEAST_CLUMP, _ENOUGH = 25, 60  # rows
_DENSITY_RATIO = 30.0  # between a clump and the gap around it


def choose_rows(X: Rows, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    if (size := X.shape[0]) <= SEARCHED_ROWS:
        return np.arange(size)
    drawn = np.sort(random.choice(size, SEARCHED_ROWS, replace=False))
    far = np.setdiff1d(_farthest(X, drawn, random), drawn)
    return np.sort(np.append(drawn, rescue(X, drawn, far, random)))


def rescue(X: Rows, drawn: np.ndarray, far: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Those of the `far` rows that bring each lone clump among the `drawn` up to size."""
    rows = matrix_of(X, np.append(drawn, far))
    if (view := plain_view(rows)) is None:
        return far[:0]
    clumps, added = _lone_clumps(view.of(rows)), [far[:0]]
    for clump in np.unique(clumps[clumps >= 0]):
        lacking = _ENOUGH - np.count_nonzero(clumps[: len(drawn)] == clump)
        added.append(random.permutation(far[clumps[len(drawn) :] == clump])[: max(lacking, 0)])
    return np.concatenate(added)


def matrix_of(X: Rows, chosen: np.ndarray) -> Any:
    return workable(as_matrix(take(X, chosen)))


def filled_centres(X: Rows, drawn: np.ndarray, random: np.random.Generator) -> np.ndarray:
    sample = Data(take(X, drawn))
    plan = plan_plus_plus(sample, _CENTRES, np.random.RandomState(random.integers(2**31)))
    found = lloyd(sample, take_points(sample.X, plan()), 10, 0.0)
    return found.centres[np.bincount(found.labels, minlength=_CENTRES) >= _ENOUGH]


def remoteness(X: Rows, centres: np.ndarray) -> np.ndarray:
    data = Data(X)
    return data.distances(centres, data.label(centres)[0])


def _farthest(X: Rows, drawn: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """All of the very farthest rows from any well-filled centre, and ever fewer of the next."""
    count = max(int(_FAR_SHARE * X.shape[0]), 4 * _ENOUGH)
    nearness = -remoteness(X, filled_centres(X, drawn, random))
    outer = np.argpartition(nearness, count)[:count]
    ranks = np.unique(np.geomspace(1, count, _FAR_RANKS * 2).astype(np.intp)) - 1
    return outer[nearness[outer].argsort(kind="stable")][ranks]


def _lone_clumps(rows: np.ndarray) -> np.ndarray:
    """For each row, the clump that it is in, or -1."""
    index = build_index(as_rows(rows), "euclidean", {})
    tree = condense(find_spanning_tree(index, 5), UNWEIGHTED, _LEAST_CLUMP)
    clumps = choose_clusters(tree, UNWEIGHTED, Rule(float(_LEAST_CLUMP), np.inf, False, False, 0.0))
    ratio = _DENSITY_RATIO ** (1 / min(rows.shape[1], 8))
    for clump in np.unique(clumps[clumps >= 0]):
        if tree.births[clump] < ratio * np.median(tree.levels[clumps == clump]):
            clumps[clumps == clump] = -1
    return index.by_row(clumps)
