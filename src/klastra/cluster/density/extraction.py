"""Flat clusters and outlier scores from HDBSCAN's condensed tree.

Excess of mass is from Campello, Moulavi and Sander (2013), the threshold `epsilon` from Malzer and
Baum (2020), and the outlier score GLOSH from Campello, Moulavi, Zimek and Sander (2015). A cluster
that is as stable as its descendants together is chosen over them.
"""

from typing import NamedTuple

import numpy as np

from klastra.cluster.density.condensed import Condensed
from klastra.compute import simd
from klastra.compute.compilation import kernel

_TIE = 1 + 1e-10  # Sums that are equal but for rounding, and so for the order of the rows.


class Rule(NamedTuple):
    """How clusters are chosen."""

    least_mass: float
    most_mass: float
    leaves_only: bool
    may_be_root: bool
    epsilon: float


@np.errstate(divide="ignore")
def choose_clusters(tree: Condensed, weights: np.ndarray, rule: Rule) -> np.ndarray:
    """For each row, the chosen cluster of the tree that it is in, or -1."""
    root, parents = len(tree.parents) - 1, tree.parents[:-1]
    inherited = np.bincount(parents, tree.masses[:-1], root + 1)
    if rule.leaves_only:
        is_chosen = inherited == 0
    else:
        is_chosen = np.append(tree.masses[:-1], inherited[root]) <= rule.most_mass
        _keep_most_stable(tree.parents, _stabilities(tree, weights, inherited), is_chosen)
    owners = np.empty(root + 1, np.int32)
    _find_owners(tree, rule, is_chosen, owners)
    chosen = owners.take(tree.homes)
    if owners[root] == root:  # Every row is in the root: those that leave it early are noise.
        chosen[tree.levels > (rule.epsilon or tree.deaths[root])] = -1
    return chosen


def _stabilities(tree: Condensed, weights: np.ndarray, inherited: np.ndarray) -> np.ndarray:
    """Each cluster's weight, integrated over the densities (1 / level) at which it exists."""
    born = 1 / tree.births
    stays = (1 / tree.levels - born.take(tree.homes)) * (weights if weights.size else 1)
    lives = np.where(inherited > 0, 1 / tree.deaths - born, 0)
    return np.bincount(tree.homes, stays, len(born)) + inherited * lives


@kernel
def _keep_most_stable(parents: np.ndarray, stabilities: np.ndarray, is_chosen: np.ndarray) -> None:
    """Unmark each cluster whose best descendants are more stable together."""
    below = simd.heap_array(1, parents.size, stabilities)
    below[:] = 0.0
    for cluster in range(parents.size):
        is_chosen[cluster] &= below[0, cluster] <= stabilities[cluster] * _TIE
        if parents[cluster] >= 0:
            best = stabilities[cluster] if is_chosen[cluster] else below[0, cluster]
            below[0, parents[cluster]] += best
    simd.release(below)


@kernel
def _find_owners(tree: Condensed, rule: Rule, is_chosen: np.ndarray, owners: np.ndarray) -> None:
    """Give each cluster its highest marked ancestor, itself included."""
    root = owners.size - 1
    for cluster in range(root):  # Splits below epsilon are undone.
        if is_chosen[cluster] and tree.births[cluster] < rule.epsilon:
            is_chosen[tree.parents[cluster]] = True
    may_be_root = rule.may_be_root and tree.masses[root] >= rule.least_mass
    owners[root] = root if is_chosen[root] and may_be_root else -1
    for cluster in range(root - 1, -1, -1):
        above = owners[tree.parents[cluster]]
        owners[cluster] = cluster if above < 0 and is_chosen[cluster] else above


@np.errstate(all="ignore")
def level_ratios(lowest: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """A row's density as a share of a higher one: 1 at most, and where the ratio is undefined."""
    return np.fmin(lowest / levels, 1)


def lowest_levels(tree: Condensed) -> np.ndarray:
    """The lowest level in each cluster and its descendants, which GLOSH compares a row's with.

    Equal rows reach level 0, beside which all others would score 1. They count as half as far apart
    as the cluster's lowest other level.
    """
    lowest = tree.deaths.copy()
    if not lowest.all():
        above_zero, is_apart = tree.births.copy(), tree.levels > 0
        np.minimum.at(above_zero, tree.homes[is_apart], tree.levels[is_apart])
        lowest = np.where(lowest > 0, lowest, above_zero / 2)
    _pass_up(tree.parents, lowest)
    return lowest


@kernel
def _pass_up(parents: np.ndarray, lowest: np.ndarray) -> None:
    for cluster in range(parents.size - 1):
        lowest[parents[cluster]] = min(lowest[parents[cluster]], lowest[cluster])
