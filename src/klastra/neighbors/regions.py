"""Space cut into boxes of about equally many rows, each of which one task can search.

A row has one *home*, and is a *guest* in each other region that it misses by at most the reach
along every axis. So a row's home holds all its neighbours, under any metric whose distances are at
least the gap in one coordinate. Haversine is one, on the unit sphere's three axes, where neither
the poles nor the date line are special.

The cuts are those of a k-d tree on a sample. They decide the balance of the work, never a result.
"""

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import block_pass, split
from klastra.compute.compilation import kernel
from klastra.compute.inputs import check_rows
from klastra.compute.pairs import EUCLIDEAN
from klastra.compute.rows import read_only
from klastra.neighbors.metric import Metric

MOST_COPIES = 4
"""Cutting stops where the regions together would hold the rows this many times."""

_COLUMN, _LOWER = range(2)


class Regions(NamedTuple):
    metric: Metric
    reach: float
    nodes: np.ndarray
    """The column that is cut, and the lower child; the upper is next. A leaf: -1 and its region."""
    cuts: np.ndarray
    """The least value of each node's upper child."""
    loads: np.ndarray
    """Each region's share of the rows, its guests included, going by the sample."""

    @classmethod
    def of(
        cls, sample: np.ndarray, metric: Metric, radius: float, count: int, load: float
    ) -> "Regions":
        """Halve the fullest region, until there are `count` and none has more than that `load`."""
        limit = metric.limit(radius)
        reach = (math.sqrt(limit) if metric.tile == EUCLIDEAN else limit) * (1 + 2.0**-20)
        points = _points(sample, metric).astype(np.float64)
        nodes, cuts, sizes = [[-1, 0]], [0.0], {0: len(points)}
        waiting = [(-len(points), 0, points)]
        while waiting and sum(sizes.values()) < MOST_COPIES * len(sample):
            _, node, points = heapq.heappop(waiting)
            if len(sizes) >= count and len(points) <= load * len(sample):
                break
            if best := _best_cut(points, reach):
                column, cuts[node] = best
                nodes[node] = [column, len(nodes)]
                del sizes[node]
                for side in _sides(points[:, column], cuts[node], reach):
                    sizes[len(nodes)] = int(side.sum())
                    heapq.heappush(waiting, (-sizes[len(nodes)], len(nodes), points[side]))
                    nodes.append([-1, 0])
                    cuts.append(0.0)
        table = np.array(nodes, np.int64)
        table[list(sizes), _LOWER] = range(len(sizes))
        loads = np.array(list(sizes.values())) / len(sample)
        return cls(metric, reach, table, np.array(cuts), loads)

    def homes(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's home, and whether it is a guest anywhere."""
        homes, is_shared = np.empty(len(X), np.int32), np.empty(len(X), bool)
        tree = read_only(self.nodes.copy()), read_only(self.cuts.copy())  # Aligned, as mail is not.
        _descend(split(len(X), 200), _points(X, self.metric), *tree, self.reach, homes, is_shared)
        return homes, is_shared

    def hosts(self, X: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each region that holds some of the rows, at home or as guests, and which those are."""
        if not len(X):
            return
        points, waiting = _points(X, self.metric), [(0, np.arange(len(X)))]
        while waiting:
            node, rows = waiting.pop()
            column, lower = self.nodes[node].tolist()
            if column < 0:
                yield lower, rows
                continue
            sides = _sides(points[rows, column], self.cuts[node], self.reach)
            waiting += [(lower + at, rows[side]) for at, side in enumerate(sides) if side.any()]


def by_region(homes: np.ndarray) -> dict[int, np.ndarray]:
    """The rows of each region that has any, in order."""
    counts = np.bincount(homes)
    order = homes.astype(np.min_scalar_type(len(counts))).argsort(kind="stable")  # by radix
    groups = np.split(order.astype(np.min_scalar_type(len(order))), counts.cumsum()[:-1])
    return {region: rows for region, rows in enumerate(groups) if rows.size}


def _points(X: np.ndarray, metric: Metric) -> np.ndarray:
    return np.asarray(metric.prepare(check_rows(X))[0])


@np.errstate(over="ignore")
def _sides(values: np.ndarray, cut: float, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """A gap to the cut never rounds above the gap to a row beyond it, however far from 0."""
    gaps = np.subtract(values, cut, dtype=np.float64)
    return gaps <= reach, gaps >= -reach


@np.errstate(over="ignore")
def _best_cut(points: np.ndarray, reach: float) -> tuple[int, float] | None:
    """The sum of the sides' squared shares is low if they are even, and if few rows are in both."""
    best, least = None, 0.9
    for column, values in enumerate(np.sort(points.T)):
        cuts = (values[:-1] / 2 + values[1:] / 2)[:: len(values) // 512 + 1]
        lower = values.searchsorted(cuts + reach, "right") / len(values)
        upper = 1 - values.searchsorted(cuts - reach) / len(values)
        if (costs := lower**2 + upper**2).min(initial=1) < least:
            best, least = (column, float(cuts[costs.argmin()])), costs.min()
    return best


@block_pass
@kernel
def _descend(
    start: int,
    stop: int,
    points: np.ndarray,
    nodes: np.ndarray,
    cuts: np.ndarray,
    reach: float,
    homes: np.ndarray,
    is_shared: np.ndarray,
) -> None:
    for row in range(start, stop):
        node, is_near = 0, False
        while simd.read(nodes, (node, _COLUMN)) >= 0:
            gap = simd.read(points, (row, simd.read(nodes, (node, _COLUMN)))) - simd.read(
                cuts, node
            )
            is_near |= abs(gap) <= reach
            node = simd.read(nodes, (node, _LOWER)) + (gap >= 0)
        homes[row], is_shared[row] = simd.read(nodes, (node, _LOWER)), is_near
