"""The rows that a fit works on, with what every start of the fit would otherwise work out again."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from sklearn.preprocessing import normalize

from klastra.cluster.kmeans.groups import Frame, is_worth_rounding
from klastra.cluster.kmeans.nearest import nearest_centres
from klastra.cluster.kmeans.sketch import is_worth_projecting, project
from klastra.compute.inputs import require_computable
from klastra.compute.labelled import NOWHERE, Sums, sum_of_squares, update_sums
from klastra.compute.points import AnyPoints, accurate_origin, make_points, refresh, split_for
from klastra.compute.projection import Projection
from klastra.compute.rounded import room_for, round_rows
from klastra.compute.rows import (
    UNWEIGHTED,
    Rows,
    SparseRows,
    as_matrix,
    is_mapped,
    read_only,
    take,
    take_points,
    values_of,
)
from klastra.compute.sphere import unit_rows

_FEW_VALUES = 4096  # NumPy is then quick enough, and a first fit has two kernels less to compile.
_MOST_ROUNDED_VALUES = 2**29  # a gigabyte


class Geometry:
    """What follows from the metric and the type of the rows, wherever those are."""

    spherical: bool
    dtype: np.dtype

    @property
    def zero_weight(self) -> float:
        """The weight of the rows without a direction."""
        raise NotImplementedError

    def inertia(self, squares: float) -> float:
        """A sum of squared distances to centres, in the terms of the metric."""
        if not self.spherical:
            return squares
        # A zero row is at 1 - cosine = 1 from anything, but at a squared distance of only 1.
        return float(squares + self.zero_weight) / 2

    def representable(self, centres: np.ndarray) -> np.ndarray:
        """The centres as the caller will get them, so that `predict` agrees with the fit."""
        centres = normalize(centres.astype(np.float64)) if self.spherical else centres
        return centres.astype(self.dtype, copy=False).astype(np.float64, order="C")


class Data(Geometry):
    """Rows and their weights.

    `spherical` rows have unit length, and so will their centres; `is_zero` marks the exceptions.
    A part of larger data is not `copyable`: its rows are rounded anew whenever they are screened.
    """

    def __init__(
        self,
        X: Rows,
        weights: np.ndarray = UNWEIGHTED,
        spherical: bool = False,
        is_zero: np.ndarray | None = None,
        copyable: bool = True,
    ) -> None:
        self.X, self.weights, self.spherical, self.is_zero = X, weights, spherical, is_zero
        self.like = X
        """Rows that show the layout and the width."""
        self.size, self.copyable = X.shape[0], copyable
        self.dtype = values_of(X).dtype
        self.blocks = split_for(X, 1)

    @classmethod
    def of(cls, X: Rows, weights: np.ndarray, spherical: bool) -> "Data":
        """From rows as the caller gave them."""
        if not spherical:
            return cls(X, weights)
        rows, is_zero = unit_rows(X)
        return cls(rows, weights, True, is_zero)

    def points(self, chosen: np.ndarray) -> np.ndarray:
        return take_points(self.X, chosen)

    def draw_rows(self, uniforms: np.ndarray) -> np.ndarray:
        """Rows drawn by weight, with replacement, one for each number in [0, 1)."""
        if self.weights.size:
            return self._cumulative_share.searchsorted(uniforms, "right")
        return (uniforms * self.size).astype(np.intp)

    def sampler(self, random: np.random.RandomState) -> Callable[[int], Rows]:
        """What draws so many rows by weight."""
        return lambda count: take(self.X, self.draw_rows(random.random_sample(count)))

    def subset(self, chosen: np.ndarray) -> "Data":
        weights = read_only(self.weights[chosen]) if self.weights.size else UNWEIGHTED
        return Data(take(self.X, chosen), weights, self.spherical)

    def present(self) -> "Data":
        """The rows that count in a fit: those with a weight and, on the sphere, a direction."""
        if not self.weights.size and self.is_zero is None:
            return self
        counts = self.counts()
        require_directions(counts.any())
        return self if counts.all() else self.subset(np.flatnonzero(counts))

    def counts(self) -> np.ndarray:
        """Not zero for the rows that are `present`."""
        return self.weighted(np.ones(self.size) if self.is_zero is None else ~self.is_zero)

    @property
    def zero_weight(self) -> float:
        return 0 if self.is_zero is None else self.weighted(self.is_zero).sum()

    @cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum() or self.size)

    @cached_property
    def frame(self) -> Frame:
        return Frame.of(self.X)

    def rounded_for(self, centres: int) -> np.ndarray | None:
        """The `rows` for `RoundedPoints`, if those pay."""
        return self._rounded if is_worth_rounding(self.X, centres) else None

    @cached_property
    def _rounded(self) -> np.ndarray:
        X = values_of(self.X)
        is_kept = self.copyable and X.size <= _MOST_ROUNDED_VALUES and not is_mapped(X)
        return round_rows(X, *self.frame) if is_kept else room_for(0, X.shape[1])

    def projection_for(self, centres: int) -> Projection | None:
        return self._projection if is_worth_projecting(self.X, centres) else None

    @cached_property
    def _projection(self) -> Projection | None:
        return project(self.X, *self.frame) if isinstance(self.X, np.ndarray) else None

    @cached_property
    def origin(self) -> np.ndarray:
        return accurate_origin(self.X)

    @cached_property
    def _cumulative_share(self) -> np.ndarray:
        """The share of all weight that lies in the rows up to each one."""
        cumulative = np.cumsum(self.weights)
        return cumulative / cumulative[-1]

    def check(self) -> None:
        """Raise if the rows cannot be computed with."""
        self.tolerance(0)

    @np.errstate(all="ignore")
    def tolerance(self, share: float) -> float:
        """A share of the columns' mean variance, unweighted. Does what `check` does as well."""
        X, size = self.X, self.size * self.X.shape[1]
        if isinstance(X, np.ndarray) and size <= _FEW_VALUES:
            columns = X.T.astype(np.float64, order="C")
            squares = np.square(columns - columns.sum(axis=1, keepdims=True) / self.size).sum()
        else:
            squares = self.spread(about_mean=share > 0)[1]
        require_computable(X, squares)
        return float(share * squares / size)

    @np.errstate(all="ignore")
    def spread(self, about_mean: bool) -> tuple[np.ndarray, float]:
        """The mean or else the first row, and the sum of squared distances to it, unweighted."""
        labels, middle = np.zeros(self.size, np.uint32), self.points(np.zeros(1, np.intp))
        if about_mean:
            sums = Sums.near(self.X, middle)
            update_sums(sums.blocks, self.X, UNWEIGHTED, labels, sums)
            middle = sums.anchors + sums.totals()[0] / self.size
        return middle[0], self._measure(middle, labels, NOWHERE)

    def nearest(self, centres: np.ndarray) -> np.ndarray:
        return self._assign(centres)[0]

    def label(self, centres: np.ndarray) -> tuple[np.ndarray, float]:
        """Each row's nearest centre, and the weighted sum of squared distances."""
        labels, points = self._assign(centres)
        return labels, sum_of_squares(self.blocks, self.X, self.weights, labels, points, NOWHERE)

    def _assign(self, centres: np.ndarray) -> tuple[np.ndarray, AnyPoints]:
        bounds, points = nearest_centres(self.X, centres, self.frame)
        if self.is_zero is not None:  # All centres are equally near, but for rounding.
            bounds.labels[self.is_zero] = 0
        return bounds.labels, points

    def distances(self, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each row's squared distance to its own centre."""
        each = np.empty(self.size)
        self._measure(centres, labels, each)
        return each

    def _measure(self, centres: np.ndarray, labels: np.ndarray, each: np.ndarray) -> float:
        points = make_points(self.X, centres, *self.frame, np.float32)
        if isinstance(self.X, SparseRows):  # Dense rows are measured without the table.
            refresh(self.X, points)
        return sum_of_squares(self.blocks, self.X, UNWEIGHTED, labels, points, each)

    def weighted(self, values: np.ndarray) -> np.ndarray:
        return values * self.weights if self.weights.size else values

    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value in each column of dense rows."""
        return as_matrix(self.X).min(axis=0), as_matrix(self.X).max(axis=0)

    def farthest(self, centres: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
        return farthest_rows(self.distances(centres, labels), count)

    def empty_clusters(self, labels: np.ndarray, count: int) -> np.ndarray:
        for some in (labels[: 512 * count], labels):  # The first rows mostly settle it.
            sizes = np.bincount(some, minlength=count)
            if sizes.all():
                break
        return np.flatnonzero(sizes == 0)


def farthest_rows(distances: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` rows off their centres, farthest first; of equally far ones only the first."""
    count = min(count, len(distances))
    candidates = np.flatnonzero(distances >= max(np.partition(distances, -count)[-count], 5e-324))
    return candidates[np.unique(-distances[candidates], return_index=True)[1]]


def require_directions(has_any: bool | np.bool) -> None:
    if not has_any:
        raise ValueError("metric='cosine' needs rows with a direction, but all rows are zero.")
