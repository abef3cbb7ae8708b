"""The rows of a k-means fit as Dask partitions, with the methods that drivers ask of `Data`.

Each method is a pass in which every part is a `Data` of its own. Labels never leave the workers.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from klastra.cluster.kmeans.data import Data, Geometry, farthest_rows, require_directions
from klastra.cluster.kmeans.groups import Frame
from klastra.compute.inputs import check_weights, require_computable, require_finite, require_weight
from klastra.compute.lazy import as_dask_array
from klastra.compute.partitions import Part, Partitions, with_sizes
from klastra.compute.rows import UNWEIGHTED, Rows, as_matrix, read_only, row_size, take, take_points

_TYPICAL_ROWS = 31
_MOST_VALUES_AHEAD = 2**22


class Sizes(NamedTuple):
    """What stands for the labels here."""

    rows: np.ndarray
    """How many each cluster has."""


class PartitionedData(Geometry):
    """The parts' companions, if they have any, are the weights and `Data.is_zero`."""

    def __init__(
        self, partitions: Partitions, is_weighted: bool = False, spherical: bool = False
    ) -> None:
        self.partitions, self.is_weighted, self.spherical = partitions, is_weighted, spherical
        self.size, self.dtype = partitions.shape[0], partitions.dtype

    @classmethod
    def of(cls, X: Any, sample_weight: Any, spherical: bool) -> Self:
        is_scalar = np.isscalar(sample_weight)
        prepare = partial(_prepare, spherical, sample_weight if is_scalar else None)
        partitions = Partitions.of(X, None if is_scalar else sample_weight, prepare=prepare)
        data = cls(partitions.require_rows(), sample_weight is not None, spherical)
        require_weight(data.total_weight > 0)
        return data

    def lazy_rows(self) -> Any:
        return with_sizes(as_dask_array(self.partitions.source), self.partitions.all_sizes)

    def present(self) -> "PartitionedData":
        count = self._totals[:, 2].sum()
        require_directions(count > 0)
        if count == self.size:
            return self
        return PartitionedData(self.partitions.derive(_present), self.is_weighted, self.spherical)

    @cached_property
    def _totals(self) -> np.ndarray:
        """For each part: its weight, the weight of its zero rows, and how many rows are present."""
        if self.is_weighted or self.spherical:
            return np.array(self.partitions.map(_totals))
        return np.outer(self.partitions.sizes, [1.0, 0.0, 1.0])

    @property
    def total_weight(self) -> float:
        return float(self._totals[:, 0].sum())

    @property
    def zero_weight(self) -> float:
        return float(self._totals[:, 1].sum())

    @cached_property
    def like(self) -> Rows:
        return self.partitions.take(np.arange(0, self.size, -(-self.size // _TYPICAL_ROWS)))

    @cached_property
    def frame(self) -> Frame:
        return Frame.of(self.like)

    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        least, greatest = zip(*self.partitions.map(_limits), strict=True)
        return np.min(least, axis=0), np.max(greatest, axis=0)

    def points(self, chosen: np.ndarray) -> np.ndarray:
        if not len(chosen):
            return take_points(self.like, chosen)
        return take_points(self.partitions.take(chosen), np.arange(len(chosen)))

    def subset(self, chosen: np.ndarray) -> Data:
        """The chosen rows, brought here."""
        weights = UNWEIGHTED
        if self.is_weighted:
            weights = read_only(self.partitions.fetch(_weights, *self.partitions.locate(chosen)))
        return Data(self.partitions.take(chosen), weights, self.spherical)

    def draw_rows(self, uniforms: np.ndarray) -> np.ndarray:
        if not self.is_weighted:
            return (uniforms * self.size).astype(np.intp)
        places, uniforms = share_out(self._totals[:, 0], uniforms)
        return self.partitions.starts[places] + self.partitions.fetch(_draw, places, uniforms)

    def sampler(self, random: np.random.RandomState) -> Callable[[int], Rows]:
        return _Sampler(self, random).draw

    def check(self) -> None:
        self.tolerance(0)

    @np.errstate(all="ignore")
    def tolerance(self, share: float) -> float:
        middles, squares = zip(*self.partitions.map(_spread, share > 0), strict=True)
        offsets, sizes = np.array(middles) - middles[0], self.partitions.sizes
        offsets -= np.average(offsets, axis=0, weights=sizes)
        total = sum(squares) + (np.square(offsets).sum(axis=1) * sizes).sum()
        require_computable(self.like, total)
        return float(share * total / self.size / self.partitions.shape[1])

    def label(self, centres: np.ndarray) -> tuple[Sizes, float]:
        return combine_labelled(self.partitions.map(_label, centres))

    def farthest(self, centres: np.ndarray, labels: Any, count: int) -> np.ndarray:
        rows, distances = zip(*self.partitions.map(_farthest, centres, count), strict=True)
        numbers = [some + start for some, start in zip(rows, self.partitions.starts, strict=True)]
        return np.concatenate(numbers)[farthest_rows(np.concatenate(distances), count)]

    def empty_clusters(self, labels: Any, count: int) -> np.ndarray:
        return np.flatnonzero(labels.rows == 0)


AnyData = Data | PartitionedData


def data_of(part: Part) -> Data:
    weights, is_zero = part.companions or (None, None)
    weights = UNWEIGHTED if weights is None else read_only(weights)
    return Data(part.rows, weights, is_zero is not None, is_zero, copyable=False)


def share_out(totals: np.ndarray, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For draws in proportion to the parts' totals: the part of each, and its number there."""
    edges = np.cumsum(np.append(0, totals))
    edges /= edges[-1]
    places = edges.searchsorted(uniforms, "right") - 1
    within = (uniforms - edges[places]) / (edges[places + 1] - edges[places])
    return places, np.minimum(within, np.nextafter(1, 0))


def combine_labelled(found: list[tuple[np.ndarray, float]]) -> tuple[Sizes, float]:
    sizes, squares = zip(*found, strict=True)
    return Sizes(np.sum(sizes, axis=0)), sum(squares)


class _Sampler:
    """Fetches the rows that the generator's next numbers will draw, to spare round trips."""

    def __init__(self, data: PartitionedData, random: np.random.RandomState) -> None:
        self.data, self.random = data, random
        self.uniforms, self.used = np.empty(0), 0

    def draw(self, count: int) -> Rows:
        wanted = self.random.random_sample(count)
        first = np.append(np.flatnonzero(self.uniforms == wanted[0]), 0)[0]
        if not np.array_equal(self.uniforms[first : first + count], wanted):
            # Whoever else draws numbers may shift them, so look ahead only as far as has paid.
            most = int(_MOST_VALUES_AHEAD / (row_size(self.data.like) + 2))
            state = self.random.get_state()
            ahead = self.random.random_sample(min(8 * max(self.used, count), most))
            self.random.set_state(state)
            self.uniforms, first = np.append(wanted, ahead), 0
            self.rows = self.data.partitions.take(self.data.draw_rows(self.uniforms))
        self.used = first + count
        return take(self.rows, np.arange(first, self.used))


def _prepare(spherical: bool, scalar: Any, X: Rows, given: Any) -> tuple[Any, ...]:
    given = scalar if given is None else given
    data = Data.of(X, check_weights(given, X.shape[0], is_part=True), spherical)
    return as_matrix(data.X), None if given is None else data.weights, data.is_zero


def _present(X: Rows, weights: Any, is_zero: Any) -> tuple[Any, ...]:
    kept = Data(X, UNWEIGHTED if weights is None else weights, is_zero=is_zero).counts() > 0
    return as_matrix(X)[kept], *(one if one is None else one[kept] for one in (weights, is_zero))


def _totals(part: Part) -> tuple[float, float, int]:
    data = data_of(part)
    weight = data.weights.sum() if data.weights.size else data.size
    return weight, data.zero_weight, int(np.count_nonzero(data.counts()))


def _limits(part: Part) -> tuple[np.ndarray, np.ndarray]:
    return data_of(part).limits()


def _weights(part: Part, chosen: np.ndarray) -> np.ndarray:
    return data_of(part).weights[chosen]


def _draw(part: Part, uniforms: np.ndarray) -> np.ndarray:
    return data_of(part).draw_rows(uniforms)


def _spread(part: Part, about_mean: bool) -> tuple[np.ndarray, float]:
    middle, squares = data_of(part).spread(about_mean)
    require_finite(part.rows, squares)
    return middle, squares


def _label(part: Part, centres: np.ndarray) -> tuple[np.ndarray, float]:
    labels, squares = data_of(part).label(centres.copy())
    return np.bincount(labels, minlength=len(centres)), squares


def _farthest(part: Part, centres: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The part's `count` farthest rows, the earlier of equally far ones first."""
    data, centres = data_of(part), centres.copy()
    distances = data.distances(centres, data.nearest(centres))
    count = min(count, data.size)
    rows = np.flatnonzero(distances >= np.partition(distances, -count)[-count])
    rows = rows[np.argsort(-distances[rows], kind="stable")[:count]]
    return rows, distances[rows]
