"""Labelled rows that lie in the partitions of a Dask array or frame.

A first pass lists each partition's clusters, which numbers them all in the order of their labels.
A *group* is the rows of one cluster in one partition. Nothing with a value for each row comes here.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from klastra.compute.exchange import Graph, Stage, bundles
from klastra.compute.inputs import is_dask, require, require_choice
from klastra.compute.partitions import Part, Partitions, stack
from klastra.compute.rows import Rows, as_matrix, as_rows
from klastra.compute.sphere import unit_rows
from klastra.metrics.partition import Labelled, Partition, check_labelled

Summary = Callable[[Labelled], Any]

Piece = tuple[Any, np.ndarray]
"""The matrix of some partitions without the noise, and each row's number among all clusters."""

_PIECE_ROWS = 4096  # Each pair of pieces is a task, so smaller partitions are joined.


def read_labelled(
    X: Any, labels: Any, noise: str, metric: Any = "euclidean", summary: Summary | None = None
) -> "Labelled | LabelledParts":
    if is_dask(X):
        return LabelledParts(X, labels, noise, metric, summary)
    return check_labelled(X, labels, noise, metric)


def require_sample_size(X: Any, sample_size: int | None, score: str) -> None:
    if is_dask(X) and sample_size is None:
        raise TypeError(
            f"{score} cannot run distributed, and X is a Dask collection. Pass sample_size, "
            "such as 10_000, to fetch only a sample; or X.compute() if it fits in memory."
        )


class LabelledParts:
    def __init__(
        self, X: Any, labels: Any, noise: str, metric: Any, summary: Summary | None = None
    ) -> None:
        """The first pass also finds each part's `summary`. For the cosine, rows have length 1."""
        require_choice("noise", noise, ("cluster", "exclude"))
        require(metric != "precomputed", "metric", metric, "one of rows, since X is in Dask")
        labels = labels if is_dask(labels) else column_or_1d(labels, input_name="labels")
        self.partitions = Partitions.of(X, labels).require_rows()
        self.total, self.metric = self.partitions.shape[0], metric
        self._noise, self._open = noise, partial(_open, noise, metric)
        found = self.partitions.map(_list_groups, self._open, summary)
        self.places = [place for place, groups in enumerate(found) if groups]
        """Of the partitions that hold more than noise. All lists below are for these."""
        names, self.group_sizes, self.summaries = (
            [found[place][at] for place in self.places] for at in range(3)
        )
        joined = np.concatenate(names or [[]])
        clusters = Partition.of(joined)
        self.names = joined[clusters.members]
        self.numbers = np.split(clusters.labels, np.cumsum([len(one) for one in names]))[:-1]
        self.sizes = np.zeros(len(self.names), np.intp)
        for numbers, sizes in zip(self.numbers, self.group_sizes, strict=True):
            self.sizes[numbers] += sizes
        self._kept = [int(sizes.sum()) for sizes in self.group_sizes]

    def add_up(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The sum of `function(labelled, numbers of its clusters, *arguments)` over the parts."""
        own = dict(zip(self.places, zip(self.numbers), strict=True))
        return sum(self.partitions.map_some(_visit, own, self._open, function, arguments))

    def take(self, chosen: np.ndarray) -> Rows:
        """Rows by their places in the order of the clusters, which is `Partition.order`'s."""
        order = np.concatenate(self.numbers).argsort(kind="stable")
        sizes = np.concatenate(self.group_sizes)[order]
        places = np.repeat(self.places, [len(one) for one in self.numbers])[order]
        own_stops = np.concatenate([np.cumsum(one) for one in self.group_sizes])[order]
        stops = np.cumsum(sizes)
        groups = stops.searchsorted(chosen, "right")
        keys = chosen - stops[groups] + own_stops[groups]
        return as_rows(self.partitions.fetch(_take, places[groups], keys, self._open))

    def pieces(self, graph: Graph) -> Stage:
        """A task for each `Piece`, for work that a pass cannot do."""
        parts = graph.use(self.partitions.objects)
        held = [parts[self.partitions.indices[place]] for place in self.places]
        return [
            graph.call(_piece, self._open, self.numbers[run], *held[run], place=place)
            for place, run in enumerate(self._runs())
        ]

    def by_row(self, graph: Graph, values: Stage) -> Any:
        """A lazy array of the pieces' values, with NaN for the rows that are left out."""
        parts, dtype = graph.use(self.partitions.objects), self.partitions.dtype
        given: list[Any] = [None] * len(parts)
        cuts = given.copy()
        for run, piece in zip(self._runs(), values, strict=True):
            edges = pairwise(np.cumsum([0, *self._kept[run]]))
            for place, ends in zip(self.places[run], edges, strict=True):
                index = self.partitions.indices[place]
                given[index], cuts[index] = piece, slice(*ends)
        chunks = graph.each(_fill, self._noise, dtype, parts, given, cuts)
        return graph.array(chunks, self.partitions.all_sizes, dtype)

    def _runs(self) -> list[slice]:
        """The `places` of each piece."""
        runs = bundles(self._kept, math.ceil(sum(self._kept) / _PIECE_ROWS))
        return [run for run in runs if self.places[run]]


def join(pieces: Sequence[Piece]) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    matrices, labels = zip(*pieces, strict=True)
    return stack(matrices), np.concatenate(labels)


def require_fixed_metric(metric: Any, options: dict[str, Any]) -> None:
    """Pairs of partitions would each estimate these options in their own way."""
    needed = {"seuclidean": "V", "mahalanobis": "VI"}.get(metric)
    if needed and needed not in options:
        raise ValueError(f"On Dask the {metric} metric needs its option {needed}.")


def _open(noise: str, metric: Any, part: Part) -> Labelled:
    labelled = check_labelled(part.matrix, part.companions[0], noise, metric)
    if metric != "cosine" or not len(labelled.sizes):
        return labelled
    return labelled._replace(X=unit_rows(labelled.rows(), np.float64)[0], kept=None)


def _list_groups(part: Part, opened: Callable[[Part], Labelled], summary: Summary | None) -> Any:
    labelled = opened(part)
    if not len(labelled.sizes):
        return None
    labelled.require_finite()
    return labelled.names, labelled.sizes, summary and summary(labelled)


def _visit(
    part: Part,
    numbers: np.ndarray,
    opened: Callable[[Part], Labelled],
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
) -> Any:
    return function(opened(part), numbers, *arguments)


def _take(part: Part, keys: np.ndarray, opened: Callable[[Part], Labelled]) -> Any:
    labelled = opened(part)
    return as_matrix(labelled.take(labelled.partition.order()[keys]))


def _piece(opened: Callable[[Part], Labelled], numbers: list[np.ndarray], *parts: Part) -> Piece:
    pairs = zip(map(opened, parts), numbers, strict=True)
    return join([(as_matrix(one.rows()), own[one.partition.labels]) for one, own in pairs])


def _fill(noise: str, dtype: np.dtype, part: Part, values: Any, cut: slice | None) -> np.ndarray:
    if cut is None:
        return np.full(part.size, np.nan, dtype)
    return check_labelled(part.matrix, part.companions[0], noise).by_row(values[cut]).astype(dtype)
