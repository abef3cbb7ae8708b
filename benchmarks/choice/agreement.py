"""How well labels agree with the true groups. Stray rows, whose truth is -1, do not count."""

import numpy as np

from klastra.selection import labels as labelling


def cross_table(truth, labels):
    """By true group and cluster."""
    known, shape = truth >= 0, (truth.max() + 1, labels.max() + 1)
    return labelling.cross_table(truth[known], labels[known], shape).astype(float)


def rand_index(table):
    """The adjusted one. scikit-learn's checks would take ten times as long as the sums."""
    rows = table.sum()
    both, found, true = ((part**2).sum() - rows for part in (table, table.sum(0), table.sum(1)))
    by_chance = found * true / (rows * (rows - 1))
    return (both - by_chance) / ((found + true) / 2 - by_chance + 1e-9)


def worth(truth, labels):
    """Mostly the Rand index; the rest is the mean overlap, in which small groups count fully."""
    if truth.max() == 0:
        return 0.0
    table = cross_table(truth, labels)
    overlaps = table / (table.sum(1, keepdims=True) + table.sum(0) - table + 1e-9)
    return 0.75 * rand_index(table) + 0.25 * min(overlaps.max(0).mean(), overlaps.max(1).mean())


def realness(truth, labels, pairs):
    """For each border, how far its two clusters hold different groups, and not just strays."""
    table = cross_table(truth, labels).T
    shares = table / np.maximum(table.sum(1, keepdims=True), 1)
    unlike = np.abs(shares[pairs[:, 0]] - shares[pairs[:, 1]]).sum(1) / 2
    is_group = np.clip(2.5 * table.sum(1) / np.bincount(labels), 0, 1)
    return np.clip((unlike - 0.3) / 0.55, 0, 1) * is_group[pairs].min(1)
