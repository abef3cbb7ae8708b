"""Rows beside core rows. Such a row belongs to the lowest-numbered cluster that reaches it."""

from typing import Any, NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.neighbors.index import Index
from klastra.neighbors.task import SLOTS, bits_below

UNLABELLED = np.iinfo(np.int32).max


def label_borders(
    index: Index,
    limit: float,
    labels: np.ndarray,
    ranges: np.ndarray,
    found: np.ndarray,
    chosen: np.ndarray | None = None,
    queries: Any = None,
) -> None:
    """Set `found[query]` to the lowest of the padded `labels` within the limit, or to -1."""
    task = _LowestLabel(limit, labels, ranges, found, np.empty(0, np.int32))
    index.search("border rows", task, chosen=chosen, queries=queries)


class _LowestLabel(NamedTuple):
    limit: float
    labels: np.ndarray
    ranges: np.ndarray
    found: np.ndarray
    lowest: np.ndarray

    def for_block(self) -> "_LowestLabel":
        return self._replace(lowest=np.zeros(SLOTS, np.int32))

    def begin(self, slot: int, query: int) -> float:
        simd.write(self.lowest, slot, UNLABELLED)
        return self.limit

    def sift(self, nodes: np.ndarray, node: int, slots: int) -> int:
        label = simd.read(self.ranges, (node, 0))
        return 0 if label == UNLABELLED else slots & ~bits_below(self.lowest, 0, label + 1)

    def wanted(self, slot: int, query: int, start: int) -> int:
        return bits_below(self.labels, start, simd.read(self.lowest, slot))

    def take(self, slot: int, query: int, position: int, distance: float) -> float:
        lowest = min(simd.read(self.lowest, slot), simd.read(self.labels, position))
        simd.write(self.lowest, slot, lowest)
        return self.limit

    def end(self, slot: int, query: int) -> None:
        lowest = simd.read(self.lowest, slot)
        simd.write(self.found, query, -1 if lowest == UNLABELLED else lowest)
