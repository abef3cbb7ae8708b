"""`predict` after a distributed fit: the core rows stay in their regions, and new rows go there."""

import math
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from klastra.cluster.density.core_rows import CoreRows
from klastra.cluster.density.spread.plan import MOST_EXCESS, Plan, region_rows, require_dense
from klastra.compute.exchange import Graph, Mail, Stage, bundles
from klastra.compute.inputs import check_rows
from klastra.compute.pairs import require_finite_values
from klastra.compute.rows import Rows
from klastra.neighbors.metric import dense
from klastra.neighbors.regions import by_region


class RegionCores(NamedTuple):
    cores: CoreRows
    numbers: np.ndarray
    """The cluster that each of their labels stands for, and then -1."""


class SpreadCores:
    def __init__(self, plan: Plan, regions: Any) -> None:
        """`regions` is a Dask array with `RegionCores` or None for chunks."""
        self.plan, self._regions = plan, regions

    def __getstate__(self) -> dict[str, Any]:
        return {"plan": self.plan, "_regions": None}

    def label(self, X: Rows, eps: float) -> np.ndarray:
        graph, regions = self._graph()
        mail, origins = _send_queries(self.plan, 0, dense(X))
        found = [graph.call(_label, eps, regions[home], rows) for (_, home), rows in mail.items()]
        labels = np.empty(X.shape[0], np.intp)
        sizes = map(len, mail.values())
        labels[np.concatenate(origins.rows)] = graph.array(found, sizes, np.intp).compute()
        return labels

    def label_lazily(self, X: Any, eps: float) -> Any:
        """`X` comes from `dask_rows`. Bundles of its chunks go in rounds, one for each region."""
        graph, regions = self._graph()
        places, chunks, most = self.plan.places, graph.use(X), region_rows(X.shape[1])
        sizes = np.nan_to_num(X.chunks[0], nan=most).clip(max=most).tolist()
        runs = bundles(sizes, len(places) * max(math.ceil(sum(sizes) / most / len(places)), 1))
        labels = []
        for first in range(0, len(runs), len(places)):
            given = [chunks[run] for run in runs[first : first + len(places)]]
            sent = [graph.call(_send_queries, self.plan, at, *given[at], place=at) for at in places]
            verdict = graph.call(_require_room, most, *graph.each(_count_queries, sent))
            queries = graph.deliver(graph.each(_release, sent, verdict), is_bulky=True)
            answers = graph.deliver(graph.each(_answer, eps, regions, queries), is_bulky=True)
            found = graph.each(_put_in_order, graph.each(getitem, sent, 1), answers)
            labels += [
                graph.call(getitem, found[at], chunk, place=at)
                for at in places
                for chunk in range(len(given[at]))
            ]
        return graph.array(labels, X.chunks[0], np.intp)

    def _graph(self) -> tuple[Graph, Stage]:
        if self._regions is None:
            raise ValueError(
                "This DBSCAN was fitted on Dask and then pickled or copied, which leaves its core "
                "rows behind with the workers. Fit it again to predict."
            )
        graph = Graph()
        return graph, graph.use(self._regions)


class _Origins(NamedTuple):
    sizes: list[int]
    """Of a bundle's chunks."""
    rows: list[np.ndarray]
    """Where the rows of each letter stand in the bundle."""


def _send_queries(plan: Plan, place: int, *chunks: Any) -> tuple[Mail, _Origins]:
    sizes = [chunk.shape[0] for chunk in chunks]
    if not sum(sizes):
        return {}, _Origins(sizes, [])
    for chunk in chunks:
        require_dense(chunk)
        if len(chunk):
            require_finite_values(check_rows(chunk), plan.metric.name)
    X = np.concatenate(chunks)
    homes = by_region(plan.regions.homes(X)[0])
    mail = {(place, home): X.take(rows, axis=0) for home, rows in homes.items()}
    return mail, _Origins(sizes, list(homes.values()))


def _count_queries(sent: tuple[Mail, _Origins]) -> dict[int, int]:
    return {home: len(rows) for (_, home), rows in sent[0].items()}


def _require_room(most: int, *counts: dict[int, int]) -> None:
    loads = np.zeros(len(counts), np.int64)
    for count in counts:
        loads[list(count)] += np.array(list(count.values()), np.int64)
    if loads.max() > MOST_EXCESS * max(most, *(sum(count.values()) for count in counts)):
        raise ValueError(
            f"{loads.max():,} of the rows to predict lie in one region of the fit, and one worker "
            "would hold them all. Predict fewer partitions at a time."
        )


def _release(sent: tuple[Mail, _Origins], verdict: None) -> Mail:
    return sent[0]


def _answer(eps: float, region: RegionCores | None, mail: Mail) -> Mail:
    return {address[::-1]: _label(eps, region, rows) for address, rows in mail.items()}


def _label(eps: float, region: RegionCores | None, X: np.ndarray) -> np.ndarray:
    if region is None:
        return np.full(len(X), -1, np.intp)
    return region.numbers[region.cores.label(check_rows(X), eps)].astype(np.intp)


def _put_in_order(origins: _Origins, mail: Mail) -> list[np.ndarray]:
    labels = np.empty(sum(origins.sizes), np.intp)
    for rows, found in zip(origins.rows, mail.values(), strict=True):
        labels[rows] = found
    return np.split(labels, np.cumsum(origins.sizes[:-1], dtype=np.intp))
