"""The lowest label among the rows near each query. Nodes with no lower one are skipped."""

from typing import Any, NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.neighbors.index import UNLABELLED, Index, Labels
from klastra.neighbors.task import SLOTS, bits_below


def find_lowest_labels(
    index: Index,
    limits: np.ndarray,
    labels: Labels,
    found: np.ndarray,
    chosen: np.ndarray | None = None,
    queries: Any = None,
) -> None:
    """Set `found[query]` to the lowest label within its limit, or -1. One limit may serve all."""
    task = _LowestLabel(limits, *labels, found, np.empty(0, np.int32))
    index.search("labels", task, chosen=chosen, queries=queries)


class _LowestLabel(NamedTuple):
    limits: np.ndarray
    labels: np.ndarray
    ranges: np.ndarray
    found: np.ndarray
    lowest: np.ndarray

    def for_block(self) -> "_LowestLabel":
        return self._replace(lowest=np.zeros(SLOTS, np.int32))

    def begin(self, slot: int, query: int) -> float:
        simd.write(self.lowest, slot, UNLABELLED)
        return simd.read(self.limits, min(query, self.limits.size - 1))

    def sift(self, nodes: np.ndarray, node: int, slots: int) -> int:
        label = simd.read(self.ranges, (node, 0))
        return 0 if label == UNLABELLED else slots & ~bits_below(self.lowest, 0, label + 1)

    def wanted(self, slot: int, query: int, start: int) -> int:
        return bits_below(self.labels, start, simd.read(self.lowest, slot))

    def take(self, slot: int, query: int, position: int, distance: float) -> float:
        lowest = min(simd.read(self.lowest, slot), simd.read(self.labels, position))
        simd.write(self.lowest, slot, lowest)
        return simd.read(self.limits, min(query, self.limits.size - 1))

    def end(self, slot: int, query: int) -> None:
        lowest = simd.read(self.lowest, slot)
        simd.write(self.found, query, -1 if lowest == UNLABELLED else lowest)
