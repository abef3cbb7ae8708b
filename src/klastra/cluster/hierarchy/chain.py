"""Nearest-neighbour chains (Benzécri 1982; Murtagh 1983), in bounded memory.

Follow each cluster to its nearest until two are each other's, and merge those. Finding a nearest
takes the cluster's *line*: its values to all others. Many chains are followed at once, so that the
lines that they lack can be worked out together, in full tiles. Time is quadratic. Of equally near
clusters the first column is nearest, and it counts as mutual if it has none nearer.
"""

from typing import NamedTuple

import numpy as np

from klastra.cluster.hierarchy.line_cache import GONE, LineCache, Shelf, merge_lines, refresh
from klastra.cluster.hierarchy.lines import Lines
from klastra.cluster.hierarchy.merging import Clusters, merge_above
from klastra.compute import simd
from klastra.compute.compilation import helper, kernel
from klastra.compute.progress import report
from klastra.neighbors.whole import LINE_MULTIPLE

_CHAINS = 64
_FEW_COLUMNS = 1024


class _Chains(NamedTuple):
    """Clusters go by their column in the cache."""

    starts: np.ndarray
    missing: np.ndarray
    """By chain: the cluster whose line it waits for, and the one before that."""
    nearest: np.ndarray
    values: np.ndarray
    found_at: np.ndarray
    """How many merges were logged when the nearest was found, or -1."""
    changed_at: np.ndarray

    @classmethod
    def of(cls, count: int, columns: int) -> "_Chains":
        marks = np.full(columns, -1), np.zeros(columns, np.int64)
        waits = np.full(count, -1), np.empty((count, 2), np.int64)
        return cls(*waits, np.zeros(columns, np.int64), np.empty(columns), *marks)


def merge_by_matrix(clusters: Clusters, values: np.ndarray) -> None:
    """For single rows whose lines are all given. The lines are used up."""
    shelf = Shelf.of(clusters, np.arange(len(values)), values)
    shelf.slots[:] = shelf.heads
    _advance(clusters, shelf, _Chains.of(1, len(values)), len(values) - 1)


def merge_by_chain(clusters: Clusters, lines: Lines) -> None:
    size = len(clusters.counts)
    if clusters.merged[0] == size - 1:
        return
    cache = LineCache(clusters, lines)
    while True:
        columns, is_whole = len(cache.shelf.heads), cache.is_whole
        fewest = int(columns * (0.4 if is_whole else 0.7)) if columns > _FEW_COLUMNS else 1
        _merge_until(size - fewest, clusters, cache, 1 if is_whole else _CHAINS)
        if fewest == 1:
            return
        cache.drop_columns()


def _merge_until(goal: int, clusters: Clusters, cache: LineCache, count: int) -> None:
    columns = len(cache.shelf.heads)
    chains, pace = _Chains.of(count, columns), 16.0
    while (merged := int(clusters.merged[0])) < goal:
        report("merges", merged, len(clusters.counts) - 1)
        stop = min(goal, merged + 2**25 // columns + 1)  # So that Ctrl-C is seen.
        _advance(clusters, cache.shelf, chains, stop)
        if clusters.merged[0] < stop:
            # Chains that meet wait for one line. Guess at more, as far as recent merges justify.
            pace = (3 * pace + clusters.merged[0] - merged) / 4
            cache.fetch(np.unique(chains.missing[:, 0]), chains.missing[0, 1], int(2 * pace) + 4)


@kernel
def _advance(clusters: Clusters, shelf: Shelf, chains: _Chains, stop: int) -> None:
    """Follow each chain until it lacks a line, or there are `stop` merges."""
    for chain in range(chains.starts.size):
        previous = cluster = _start_of(shelf, chains, chain)
        while clusters.merged[0] < stop:
            is_known = chains.found_at[cluster] >= chains.changed_at[chains.nearest[cluster]]
            if not is_known and shelf.slots[cluster] >= 0:
                refresh(shelf, cluster)
                chains.nearest[cluster], chains.values[cluster] = _lowest(shelf, cluster)
                chains.found_at[cluster], is_known = shelf.logged[0], True
            if not is_known:
                break
            if previous == cluster or chains.values[cluster] < chains.values[previous]:
                previous, cluster = cluster, chains.nearest[cluster]
                continue
            if min(shelf.slots[cluster], shelf.slots[previous]) < 0:
                if shelf.slots[cluster] >= 0:
                    previous, cluster = cluster, previous
                break
            merge_lines(shelf, previous, cluster)
            merge_above(
                clusters, shelf.heads[previous], shelf.heads[cluster], chains.values[previous]
            )
            chains.changed_at[previous] = chains.changed_at[cluster] = shelf.logged[0]
            chains.found_at[previous] = -1
            previous = cluster = _start_of(shelf, chains, chain)
        chains.missing[chain, 0], chains.missing[chain, 1] = cluster, previous


@helper
def _start_of(shelf: Shelf, chains: _Chains, chain: int) -> int:
    """The chain's first cluster, or the next one if that is gone."""
    start = (
        chains.starts[chain]
        if chains.starts[chain] >= 0
        else chain * shelf.slots.size // chains.starts.size
    )
    while shelf.slots[start] == GONE:
        start = start + 1 if start + 1 < shelf.slots.size else 0
    chains.starts[chain] = start
    return start


@helper
def _lowest(shelf: Shelf, cluster: int) -> tuple[int, float]:
    line, nearest, value = shelf.lines[shelf.slots[cluster]], 0, np.inf
    for start in range(0, line.size, LINE_MULTIPLE):
        if simd.mask_bits(simd.load(line, start, LINE_MULTIPLE) < value):
            for column in range(start, start + LINE_MULTIPLE):
                is_lower = simd.read(line, column) < value
                nearest, value = (column, simd.read(line, column)) if is_lower else (nearest, value)
    return nearest, value
