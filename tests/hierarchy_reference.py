"""Slow, obvious versions of the tree-based algorithms, on a full distance matrix."""

import numpy as np
from scipy.sparse.csgraph import connected_components


def mutual_reachability(distances, min_samples, alpha=1):
    cores = np.sort(distances, axis=1)[:, min_samples - 1]
    return np.maximum(distances / alpha, np.maximum.outer(cores, cores))


def tree_weights(matrix):
    """Prim's algorithm."""
    reach, is_outside, weights = matrix[0].copy(), np.arange(len(matrix)) > 0, []
    while is_outside.any():
        row = np.flatnonzero(is_outside)[reach[is_outside].argmin()]
        weights.append(reach[row])
        is_outside[row], reach = False, np.minimum(reach, matrix[row])
    return np.sort(weights)


class Cluster:
    """A node of HDBSCAN's condensed tree, grown from the top as the paper defines it."""

    def __init__(self, matrix, rows, birth, least):
        self.rows, self.birth, self.children, self.left_at = rows, birth, [], {}
        self.stability = 0.0
        for level in np.unique(tree_weights(matrix[np.ix_(rows, rows)]))[::-1]:
            labels = connected_components(matrix[np.ix_(rows, rows)] < level)[1]
            parts = [rows[labels == label] for label in np.unique(labels)]
            large = [part for part in parts if len(part) >= least]
            self.left_at |= {row: level for part in parts if len(part) < least for row in part}
            staying = len(large[0]) if len(large) == 1 else 0
            if len(rows) > staying:
                self.stability += (len(rows) - staying) * (
                    (1 / level if level else np.inf) - 1 / birth
                )
            if not staying:
                self.death = level
                self.children = [Cluster(matrix, part, level, least) for part in large]
                return
            rows = large[0]

    def family(self):
        return [self, *(cluster for child in self.children for cluster in child.family())]

    def levels(self):
        return {row: level for cluster in self.family() for row, level in cluster.left_at.items()}

    def choose(self, method, epsilon, most):
        """The best clusters from here down, and their stability."""
        below = [child.choose(method, epsilon, most) for child in self.children]
        chosen, total = [one for found, _ in below for one in found], sum(s for _, s in below)
        wins = not below if method == "leaf" else self.stability * (1 + 1e-10) >= total
        if wins and (method == "leaf" or len(self.rows) <= most):
            return [self], self.stability
        return ([self] if chosen and self.death < epsilon else chosen), total


def hdbscan(
    distances, least, min_samples, method="eom", epsilon=0, most=np.inf, single=False, alpha=1
):
    """Labels, probabilities and GLOSH scores."""
    size = len(distances)
    root = Cluster(
        mutual_reachability(distances, min_samples, alpha), np.arange(size), np.inf, least
    )
    tops = [root] if single else root.children
    labels, strengths, scores = np.full(size, -1), np.zeros(size), np.zeros(size)
    for label, cluster in enumerate(
        c for top in tops for c in top.choose(method, epsilon, most)[0]
    ):
        for row, level in cluster.levels().items():
            if cluster is not root or level <= (epsilon or root.death):
                labels[row], strengths[row] = label, min(cluster.death / level, 1) if level else 1
    for cluster in root.family():
        lowest = min(one.death for one in cluster.family())
        for row, level in cluster.left_at.items():
            scores[row] = 1 - lowest / level if level else 0
    return labels, strengths, scores


def genie(distances, count, threshold):
    size = len(distances)
    edges = sorted((distances[i, j], i, j) for i in range(size) for j in range(i))
    labels, tree = np.arange(size), []
    for _, one, other in edges:
        if labels[one] != labels[other]:
            labels[labels == labels[one]] = labels[other]
            tree.append((one, other))
    labels = np.arange(size)
    for clusters in range(size, count, -1):
        sizes = np.bincount(labels)
        present = sizes[sizes > 0]
        gini = np.abs(present[:, None] - present).sum() / 2 / ((clusters - 1) * size)
        edge = next(
            e for e in tree if gini <= threshold or sizes[labels[[*e]]].min() == present.min()
        )
        tree.remove(edge)
        labels[labels == labels[edge[0]]] = labels[edge[1]]
    return labels


def renumbered(labels):
    """Clusters numbered by their first row; negative labels stay."""
    numbers = {}
    return [label if label < 0 else numbers.setdefault(label, len(numbers)) for label in labels]
