"""Clusters of any shape as a capped set of rows: a new row gets the cluster of the nearest.

A long table is condensed as by Hart (1968): to a sample, the rows that it labels wrongly are added.
Those lie along the borders, where detail matters.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from klastra.analysis.distinct import distinct_rows
from klastra.analysis.model.measures import groups
from klastra.analysis.model.pieces import Assignment
from klastra.compute.rows import as_rows
from klastra.metrics.partition import NOISE
from klastra.neighbors.kept import KeptRows
from klastra.neighbors.metric import Metric, choose_metric
from klastra.neighbors.nearest import nearest_rows

UNLIMITED = float(np.finfo(np.float64).max)

_SAMPLE = 2_000
_MOST, _MOST_FOR_LONG_TABLES = 20_000, 4_000
_MOST_VALUES, _MOST_PAIRS = 4_000_000, 4e9
_MOST_PASSES, _CHECKED_ROWS, _STEPS = 30, 1_000_000, 20
_SPACING_NEIGHBOURS, _LONE_SHARE = 8, 0.25


@dataclass(frozen=True, eq=False)
class Prototypes:
    points: np.ndarray
    reaches: np.ndarray
    """A row that is farther than this from its nearest prototype is noise."""
    spacings: np.ndarray
    """How far each one's neighbourhood extends. It is the unit in which a rival is far."""
    metric: str
    options: dict[str, float | np.ndarray]

    @classmethod
    def at(
        cls,
        points: np.ndarray,
        reaches: np.ndarray | float = UNLIMITED,
        metric: str = "euclidean",
        options: dict[str, Any] | None = None,
    ) -> Self:
        """Their spacings are yet to be measured."""
        ones = np.ones(len(points))
        return cls(points, reaches * ones, ones, metric, options or {})

    @cached_property
    def _metric(self) -> Metric:
        return choose_metric(as_rows(self.points), self.metric, self.options)

    @cached_property
    def _kept(self) -> KeptRows:
        return KeptRows(self.points, self._metric)

    def nearest(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's distance from its nearest prototype, and which that is."""
        return self._kept.nearest(as_rows(rows))

    def labels(self, distances: np.ndarray, found: np.ndarray, owners: np.ndarray) -> np.ndarray:
        return np.where(distances > self.reaches[found], NOISE, owners[found])

    def assign(self, rows: np.ndarray, owners: np.ndarray) -> Assignment:
        distances, found = self.nearest(rows)
        labels, units = self.labels(distances, found, owners), self.spacings[found]
        rivals = np.where(labels == NOISE, distances, np.inf)
        for label, members in groups(labels) if np.ptp(owners) else ():
            if label == NOISE:
                continue
            others = KeptRows(self.points[owners != label], self._metric).index
            rivals[members] = nearest_rows(others, 1, others.arrange(as_rows(rows[members])))[0].T
        with np.errstate(over="ignore", invalid="ignore"):
            gaps = (rivals - distances) / units * ((rivals + distances) / units)
        return Assignment(labels, np.nan_to_num(gaps))

    def held_out_labels(self, owners: np.ndarray) -> np.ndarray:
        """What each prototype would get as a new row, by the others."""
        if len(owners) < 2:
            return owners
        distances, found = nearest_rows(self._kept.index, 2)
        return self.labels(distances[:, 1], found[:, 1], owners)

    def only(self, kept: np.ndarray) -> Self:
        return type(self)(
            self.points[kept], self.reaches[kept], self.spacings[kept], self.metric, self.options
        )

    def with_spacings(self, owners: np.ndarray) -> Self:
        """Measured within each cluster. A lone prototype takes a part of the way to the next."""
        spans = self._spans(self._kept, 1) * _LONE_SHARE
        for _, members in groups(owners):
            if len(members) > 1:
                # Among few prototypes, such as centres, a far neighbour would span the cluster.
                neighbours = min(_SPACING_NEIGHBOURS, 1 + len(members) // 10)
                spans[members] = self._spans(
                    KeptRows(self.points[members], self._metric), neighbours
                )
        is_usable = (spans > 0) & np.isfinite(spans)
        least = spans[is_usable].min() if is_usable.any() else 1.0
        return replace(self, spacings=np.where(is_usable, spans, least))

    @staticmethod
    def _spans(kept: KeptRows, neighbours: int) -> np.ndarray:
        return nearest_rows(kept.index, min(1 + neighbours, len(kept.matrix)))[0][:, -1]


def most_prototypes(rows: int, columns: int) -> int:
    """Few enough to pass around, and to label that many rows with."""
    affordable = int(np.clip(_MOST_PAIRS / rows, _MOST_FOR_LONG_TABLES, _MOST))
    return max(min(affordable, _MOST_VALUES // columns), 1)


def condense(every: Prototypes, owners: np.ndarray, most: int) -> tuple[Prototypes, np.ndarray]:
    """About `most` of the prototypes at most, and their owners. No cluster is left without one."""
    order = np.random.default_rng(0).permutation(distinct_rows(every.points))
    is_kept = np.zeros(len(owners), bool)
    is_kept[order[: min(_SAMPLE, most // 2)]] = True
    is_kept[order[np.unique(owners[order], return_index=True)[1]]] = True
    if is_kept[order].all():
        return every.only(is_kept), owners[is_kept]
    every = _reaching_farther(every, owners, is_kept, order[:_MOST])
    for _ in range(np.clip(_CHECKED_ROWS // len(order), 1, _MOST_PASSES)):
        before = is_kept.sum()
        for asked in np.array_split(order, min(-(-len(order) // _SAMPLE), _STEPS)):
            if (room := most - is_kept.sum()) > 0:
                kept = every.only(is_kept)
                labels = kept.labels(*kept.nearest(every.points[asked]), owners[is_kept])
                is_kept[asked[(labels != owners[asked]) & ~is_kept[asked]][:room]] = True
        if is_kept.sum() == before:
            break
    return every.only(is_kept), owners[is_kept]


def _reaching_farther(
    every: Prototypes, owners: np.ndarray, is_kept: np.ndarray, asked: np.ndarray
) -> Prototypes:
    """A sample lies thinner than the rows, and must still reach its clusters' other members."""
    if (every.reaches == UNLIMITED).all():
        return every
    distances, _ = every.only(is_kept).nearest(every.points[asked])
    needed = np.zeros(owners.max() + 2)  # Noise is last.
    np.maximum.at(needed, owners[asked], distances)
    return replace(every, reaches=np.maximum(every.reaches, needed[owners]))
