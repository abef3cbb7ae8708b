"""DBSCAN by regions (after He, Tan, Luo, Feng and Fan 2014), with the labels of the in-memory fit.

1. Each row goes to its home region, and as a guest to those within `eps`.
2. Each region runs the in-memory algorithm. That settles which of its own rows are core, and joins
   them into *pieces* of clusters. A piece is named by its *head*, the number of its first core row.
3. Core rows near a cut go to their hosts again, now with their heads, and link the pieces.
4. A cluster's lowest head is its first core row, so its number is that head's rank.
5. Each region labels its rows, and sends the labels back to the partitions.

Only the links between pieces meet in one task. All else, the ranking included, stays spread out.
"""

from collections.abc import Sequence
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from klastra.cluster.density.spread import joining, moving, region
from klastra.cluster.density.spread.plan import Plan, make_plan
from klastra.cluster.density.spread.prediction import SpreadCores
from klastra.compute.exchange import Graph, bundles
from klastra.compute.partitions import Partitions, with_sizes
from klastra.neighbors.metric import Metric


class Clusters(NamedTuple):
    """Dask arrays in the chunks of the rows, and what `predict` needs."""

    labels: Any
    core_indices: Any
    core_rows: Any
    cores: SpreadCores


def find_spread_clusters(
    X: Any, metric: Metric, eps: float, min_samples: int, weights: Any
) -> Clusters:
    """`X` comes from `dask_rows`."""
    import dask.array

    if np.isscalar(weights):
        weights = dask.array.full_like(X[:, 0], weights, dtype=np.float64)
    parts = Partitions.of(X, weights).require_rows()
    plan, sizes = make_plan(parts, metric, eps, min_samples), parts.all_sizes
    runs = bundles(sizes, len(plan.places))
    found, cores, counts = _start(plan, parts, runs)
    del parts  # The workers may drop each partition once its rows are on their way.
    counts = counts.compute().tolist()  # This waits for the fit, and raises its errors.
    labels = _in_chunks(found, "labels", np.intp, sizes, runs)
    is_core = _in_chunks(found, "is_core", bool, sizes, runs)
    indices = dask.array.arange(sum(sizes), chunks=(sizes,), dtype=np.intp)
    core_indices, core_rows = (
        with_sizes(every[is_core], counts) for every in (indices, with_sizes(X, sizes))
    )
    return Clusters(labels, core_indices, core_rows, SpreadCores(plan, cores))


def _start(plan: Plan, parts: Partitions, runs: list[slice]) -> tuple[Any, Any, Any]:
    """Arrays of each bundle's `Found`, each region's cores, and each partition's count of those."""
    import dask

    graph, places, sizes = Graph(), plan.places, parts.all_sizes
    starts = np.cumsum([0, *sizes])[[run.start for run in runs]]
    chunks = graph.use(parts.objects)

    sent = [graph.call(moving.send_rows, plan, at, *chunks[runs[at]], place=at) for at in places]
    parcels = graph.deliver(graph.each(getitem, sent, 0), is_bulky=True)
    regions = graph.each(region.find_pieces, plan, starts, parcels)

    borders = graph.deliver(graph.each(joining.send_border, plan, places, regions))
    merged = graph.call(joining.merge, *graph.each(joining.find_links, plan, borders))
    asked = graph.each(joining.ask_ranks, starts, places, regions, borders, merged)
    ranks = graph.each(joining.rank, graph.deliver(asked))
    offsets = graph.call(joining.count_before, *graph.each(joining.count_ranks, ranks))

    numbering = merged, graph.deliver(ranks), offsets
    labelled = graph.each(region.label_rows, plan, places, regions, borders, *numbering)
    answers = graph.deliver(graph.each(getitem, labelled, 0), is_bulky=True)
    piles = graph.each(getitem, sent, 1)
    found = graph.each(moving.put_in_order, [sizes[run] for run in runs], answers, piles)
    return dask.persist(
        graph.objects(found),
        graph.objects(graph.each(getitem, labelled, 1)),
        graph.array(graph.each(moving.count_cores, found), [len(sizes[run]) for run in runs], int),
        optimize_graph=False,
    )


def _in_chunks(found: Any, name: str, dtype: type, sizes: Sequence[int], runs: list[slice]) -> Any:
    """One field of the bundles' results, as a Dask array in the chunks of the rows."""
    graph = Graph()
    chunks = [
        graph.call(moving.chunk_of, bundle, name, chunk, place=place)
        for place, bundle in enumerate(graph.use(found))
        for chunk in range(len(sizes[runs[place]]))
    ]
    return graph.array(chunks, sizes, dtype)
