"""From the regions' pieces to numbered clusters.

There can be as many clusters as rows, so no task ranks them all. A bundle of partitions ranks the
heads among its own rows, and the counts of the bundles before it are added.
"""

import numpy as np

from klastra.cluster.density.spread.plan import Plan
from klastra.cluster.density.spread.region import Region, cluster, lowest_heads
from klastra.compute.exchange import Mail
from klastra.neighbors.regions import by_region
from klastra.neighbors.union_find import components


def send_border(plan: Plan, place: int, region: Region | None) -> Mail:
    """The shared core rows with their heads, to each of their hosts, this region included."""
    if region is None:
        return {}
    chosen = np.flatnonzero(region.is_core & region.is_shared)
    X, heads = region.rows[chosen], region.heads[region.pieces[chosen]]
    return {(place, host): (X[rows], heads[rows]) for host, rows in plan.regions.hosts(X)}


def find_links(plan: Plan, border: Mail) -> np.ndarray:
    """Pairs of heads in one cluster."""
    if not border:
        return np.empty((0, 2), np.int64)
    X, heads = map(np.concatenate, zip(*border.values(), strict=True))
    return merge(np.column_stack([heads, _first_of_each(cluster(plan, X, 1)[0], heads)]))


def merge(*links: np.ndarray) -> np.ndarray:
    """Each head that is not the lowest of those linked with it, and that lowest one; in order."""
    heads, ends = np.unique(np.concatenate(links), return_inverse=True)
    sets, _ = components(len(heads), ends.reshape(-1, 2).astype(np.int32))
    lowest = _first_of_each(sets, heads)
    return np.column_stack([heads, lowest])[heads != lowest]


def _first_of_each(sets: np.ndarray, heads: np.ndarray) -> np.ndarray:
    return heads[np.unique(sets, return_index=True)[1]][sets]


def ask_ranks(
    starts: np.ndarray, place: int, region: Region | None, border: Mail, merged: np.ndarray
) -> Mail:
    """The lowest head of each cluster that reaches the region, to the bundle that has that row."""
    if region is None:
        return {}
    heads = np.concatenate([region.heads, *(heads for _, heads in border.values())])
    heads = np.unique(lowest_heads(heads, merged))
    shares = by_region(starts.searchsorted(heads, "right") - 1)
    return {(place, bundle): heads[own] for bundle, own in shares.items()}


def rank(asked: Mail) -> Mail:
    every = np.unique(np.concatenate([*asked.values()] or [[]]))
    return {address[::-1]: (heads, every.searchsorted(heads)) for address, heads in asked.items()}


def count_ranks(ranks: Mail) -> int:
    return max((int(own[-1]) + 1 for _, own in ranks.values()), default=0)


def count_before(*counts: int) -> np.ndarray:
    return np.cumsum([0, *counts])
