"""HDBSCAN (Campello, Moulavi and Sander 2013).

The steps are the spanning tree under mutual reachability, its condensed tree, and the choice of
clusters from that. Clusters are numbered from the largest; of equal ones, the denser is first.
Rows that hold NaN or infinity, and rows of weight 0, take no part in the tree.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np

from klastra.cluster.density.condensed import condense
from klastra.cluster.density.extraction import Rule, choose_clusters, level_ratios, lowest_levels
from klastra.compute.rows import Rows, SparseRows, values_of
from klastra.neighbors.choice import index_for, spanning_index, subset
from klastra.neighbors.metric import Metric, choose_metric, require_square
from klastra.neighbors.nearest import nearest_row
from klastra.neighbors.spanning import SpanningTree, find_spanning_tree
from klastra.neighbors.union_find import by_first_row, components
from klastra.neighbors.weights import summable

NOISE, INFINITE, MISSING = -1, -2, -3


class Clusters(NamedTuple):
    labels: np.ndarray
    probabilities: np.ndarray
    outlier_scores: np.ndarray
    reaches: np.ndarray
    """By label, -1 included: the level at which the cluster's loosest member leaves it."""


class Hierarchy(NamedTuple):
    """The spanning tree, and each row's place. A row of weight 0 hangs on its nearest row."""

    tree: SpanningTree
    weights: np.ndarray
    alpha: float
    is_present: np.ndarray
    codes: np.ndarray
    """By row: 0, `INFINITE` or `MISSING`."""
    positions: np.ndarray
    gaps: np.ndarray
    """The distance to the row at that position, over `alpha`."""

    @classmethod
    def of(
        cls,
        X: Rows,
        weights: np.ndarray,
        name: Any,
        options: dict[str, Any],
        min_samples: int,
        alpha: float,
    ) -> tuple["Hierarchy", Rows, Metric]:
        """The hierarchy, the rows that are present in it, and their metric."""
        if is_given := name == "precomputed":
            require_square(X)
        codes = np.zeros(X.shape[0], np.int8) if is_given else find_unusable(X)
        is_present = (codes == 0) & (weights > 0 if weights.size else True)
        present = np.flatnonzero(is_present)
        weights = summable(weights[present] if weights.size else weights, min_samples)
        _require_enough(weights.sum() if weights.size else len(present), min_samples)

        rows, options = X if is_present.all() else subset(X, present, present, name), options.copy()
        missing_core = options.pop("max_distance", 0) or np.inf
        index = spanning_index(rows, choose_metric(rows, name, options))
        weights = index.by_position(weights)
        tree = find_spanning_tree(index, min_samples, weights, alpha, missing_core)
        _check_connected(tree, min_samples, is_given and isinstance(X, SparseRows))

        positions, gaps = np.zeros(len(codes), np.int32), np.zeros(len(codes))
        positions[present.take(index.order)] = np.arange(len(index))
        if (weightless := np.flatnonzero((codes == 0) & ~is_present)).size:
            hosts, guests = index_for(rows, index.metric), subset(X, weightless, present, name)
            distances, nearest = nearest_row(hosts, hosts.arrange(guests))
            positions[weightless] = positions[present[nearest]]
            gaps[weightless] = distances / alpha
        return cls(tree, weights, alpha, is_present, codes, positions, gaps), rows, index.metric

    def clusters(self, rule: Rule) -> Clusters:
        codes, positions = self.codes, self.positions
        tree = condense(self.tree, self.weights, rule.least_mass)
        chosen = choose_clusters(tree, self.weights, rule)
        reaches = np.zeros(len(tree.parents) + 1)
        np.maximum.at(reaches, chosen, tree.levels)
        masses = np.bincount(chosen + 1, self.weights if self.weights.size else None, len(reaches))
        clusters = np.lexsort((tree.deaths, -masses[1:]))[: np.count_nonzero(masses[1:])]
        numbers = np.full(len(reaches), NOISE)
        numbers[clusters] = np.arange(len(clusters))

        chosen, levels = chosen.take(positions), np.maximum(tree.levels.take(positions), self.gaps)
        chosen[self.gaps > reaches.take(chosen)] = NOISE
        labels = np.where(codes == 0, numbers.take(chosen), codes)
        probabilities = level_ratios(tree.deaths.take(chosen), levels) * (labels >= 0)
        scores = 1 - level_ratios(lowest_levels(tree).take(tree.homes.take(positions)), levels)
        scores[codes == INFINITE] = 1
        probabilities[codes == MISSING] = scores[codes == MISSING] = np.nan
        return Clusters(labels, probabilities, scores, np.append(reaches[clusters], 0))

    def cut(self, level: float, least_mass: float) -> np.ndarray:
        """Labels for what holds together below a level, numbered by their first row."""
        tree, codes = self.tree, self.codes
        sets, count = components(len(tree.cores), tree.ends[tree.weights < level])
        # Copies of a row are apart below its core distance.
        masses = self.weights if self.weights.size else 1.0
        masses = np.where(tree.cores < level, masses, np.minimum(masses, 1))
        sets[np.bincount(sets, masses)[sets] < least_mass] = NOISE
        found = sets.take(self.positions)
        found[(codes != 0) | (self.gaps > 0) & (self.gaps >= level)] = NOISE
        numbers = by_first_row(found, count, np.arange(len(found), dtype=np.int32))
        return np.where(codes == 0, numbers.take(found), codes).astype(np.intp)


@np.errstate(all="ignore")
def find_unusable(X: Rows) -> np.ndarray:
    """By row: `MISSING` if it holds NaN, else `INFINITE` if it holds infinity, else 0."""
    codes, values = np.zeros(X.shape[0], np.int8), values_of(X).ravel()
    if np.isfinite(values.sum()):
        return codes
    for code, test in ((INFINITE, np.isinf), (MISSING, np.isnan)):
        places = np.flatnonzero(test(values))
        if isinstance(X, SparseRows):
            codes[X.indptr.searchsorted(places, "right") - 1] = code
        else:
            codes[places // X.shape[1]] = code
    return codes


def _require_enough(total: float, min_samples: int) -> None:
    if total < max(min_samples, 2):
        raise ValueError(
            f"min_samples ({min_samples}) must be at most the number of samples in X, and HDBSCAN "
            f"requires more than one sample. Got n_samples={total:g}, counting weights, and only "
            "rows without NaN or infinity."
        )


def _check_connected(tree: SpanningTree, mass: int, is_sparse: bool) -> None:
    if not (parts := np.count_nonzero(np.isinf(tree.weights))):
        return
    if not is_sparse:
        message = "The minimum spanning tree has edges of infinite weight: distances are missing."
        warnings.warn(message, UserWarning, stacklevel=4)
    elif np.isinf(tree.cores).any():
        raise ValueError(
            f"There exists points with fewer than {mass} neighbors in the sparse matrix. Store "
            "more distances, lower min_samples, or give a 'max_distance' in metric_params."
        )
    else:
        raise ValueError(
            f"The sparse matrix has {parts + 1} connected components. HDBSCAN cannot be performed "
            "on a disconnected graph: store distances between them, or fit each alone."
        )
