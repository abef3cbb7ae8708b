"""The rows to search on: a random sample, and more of any small group that stands apart.

A group of a hundred rows in a million has one in the sample. But its rows are among the farthest
from the sample's centres. Those are gathered, and the clumps among them that an empty gap surrounds
are added, up to a size at which a cluster is seen. The tails of a large group have no such gap, and
so keep their true density. The cost is one pass over the rows, with 64 centres. Dask's
partitions give the same rows as memory does.
"""

from typing import Any

import numpy as np

from klastra.cluster.density.condensed import condense
from klastra.cluster.density.extraction import Rule, choose_clusters
from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.lloyd import lloyd
from klastra.cluster.kmeans.starts import plan_plus_plus
from klastra.compute.partitions import Part, Partitions
from klastra.compute.rows import UNWEIGHTED, Rows, as_matrix, as_rows, take, take_points
from klastra.neighbors.choice import build_index
from klastra.neighbors.spanning import find_spanning_tree
from klastra.selection.views import plain_view, workable

SEARCHED_ROWS = 10_000

_CENTRES = 64
_FAR_SHARE, _FAR_RANKS = 0.01, 8000
_LEAST_CLUMP, _ENOUGH = 25, 60  # rows
_DENSITY_RATIO = 30.0  # between a clump and the gap around it


def choose_rows(X: Rows | Partitions, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    if (size := X.shape[0]) <= SEARCHED_ROWS:
        return np.arange(size)
    drawn = np.sort(random.choice(size, SEARCHED_ROWS, replace=False))
    far = np.setdiff1d(_farthest(X, drawn, random), drawn)
    return np.sort(np.append(drawn, rescue(X, drawn, far, random)))


def rescue(
    X: Rows | Partitions, drawn: np.ndarray, far: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Those of the `far` rows that bring each lone clump among the `drawn` up to size."""
    rows = matrix_of(X, np.append(drawn, far))
    if (view := plain_view(rows)) is None:
        return far[:0]
    clumps, added = _lone_clumps(view.of(rows)), [far[:0]]
    for clump in np.unique(clumps[clumps >= 0]):
        lacking = _ENOUGH - np.count_nonzero(clumps[: len(drawn)] == clump)
        added.append(random.permutation(far[clumps[len(drawn) :] == clump])[: max(lacking, 0)])
    return np.concatenate(added)


def matrix_of(X: Rows | Partitions, chosen: np.ndarray) -> Any:
    return workable(as_matrix(_take(X, chosen)))


def _take(X: Rows | Partitions, chosen: np.ndarray) -> Rows:
    return X.take(chosen) if isinstance(X, Partitions) else take(X, chosen)


def filled_centres(X: Rows, drawn: np.ndarray, random: np.random.Generator) -> np.ndarray:
    sample = Data(take(X, drawn))
    plan = plan_plus_plus(sample, _CENTRES, np.random.RandomState(random.integers(2**31)))
    found = lloyd(sample, take_points(sample.X, plan()), 10, 0.0)
    return found.centres[np.bincount(found.labels, minlength=_CENTRES) >= _ENOUGH]


def remoteness(X: Rows, centres: np.ndarray) -> np.ndarray:
    data = Data(X)
    return data.distances(centres, data.label(centres)[0])


def _farthest(X: Rows | Partitions, drawn: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """All of the very farthest rows from any well-filled centre, and ever fewer of the next."""
    sample, count = _take(X, drawn), max(int(_FAR_SHARE * X.shape[0]), 4 * _ENOUGH)
    centres = filled_centres(sample, np.arange(len(drawn)), random)
    # By the sample, twice as many rows lie beyond this as are wanted, so the rest can stay put.
    least = np.quantile(remoteness(sample, centres), 1 - 2 * count / X.shape[0], method="lower")
    if isinstance(X, Partitions):
        rows, distances = zip(*X.map(_outer_of_part, centres, least, count), strict=True)
        outer = np.concatenate([one + start for one, start in zip(rows, X.starts, strict=True)])
        outer = outer[_largest(np.concatenate(distances), least, count)]
    else:
        outer = _largest(remoteness(X, centres), least, count)
    return outer[np.unique(np.geomspace(1, len(outer), _FAR_RANKS * 2).astype(np.intp)) - 1]


def _outer_of_part(
    part: Part, centres: np.ndarray, least: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    distances = remoteness(part.rows, centres)
    outer = _largest(distances, least, count)
    return outer, distances[outer]


def _largest(distances: np.ndarray, least: float, count: int) -> np.ndarray:
    """The places of up to `count` from `least` on, falling. Of equal ones the first comes first."""
    outer = np.flatnonzero(distances >= least)
    return outer[np.argsort(-distances[outer], kind="stable")[:count]]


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
