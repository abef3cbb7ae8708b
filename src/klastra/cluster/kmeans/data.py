"""The rows that a fit works on, with what every start of the fit would otherwise work out again."""

from functools import cached_property

import numpy as np
from sklearn.preprocessing import normalize

from klastra.cluster.kmeans.groups import Frame
from klastra.cluster.kmeans.nearest import nearest_centres
from klastra.cluster.kmeans.sketch import is_worth_projecting, project
from klastra.compute.inputs import require_computable
from klastra.compute.labelled import NOWHERE, Sums, sum_of_squares, update_sums
from klastra.compute.points import accurate_origin, make_points, refresh, split_for
from klastra.compute.projection import Projection
from klastra.compute.rows import (
    UNWEIGHTED,
    Rows,
    SparseRows,
    read_only,
    take,
    take_points,
    values_of,
)

_FEW_VALUES = 4096  # NumPy is then quick enough, and a first fit has two kernels less to compile.


class Data:
    """Rows and their weights.

    `spherical` rows have unit length, and so will their centres; `is_zero` marks the exceptions.
    """

    def __init__(
        self,
        X: Rows,
        weights: np.ndarray = UNWEIGHTED,
        spherical: bool = False,
        is_zero: np.ndarray | None = None,
    ) -> None:
        self.X, self.weights, self.spherical, self.is_zero = X, weights, spherical, is_zero
        self.size = X.shape[0]
        self.dtype = values_of(X).dtype
        self.blocks = split_for(X, 1)

    def subset(self, chosen: np.ndarray) -> "Data":
        weights = read_only(self.weights[chosen]) if self.weights.size else UNWEIGHTED
        return Data(take(self.X, chosen), weights, self.spherical)

    def present(self) -> "Data":
        """The rows that count in a fit: those with a weight and, on the sphere, a direction."""
        if not self.weights.size and self.is_zero is None:
            return self
        counts = self.weighted(np.ones(self.size) if self.is_zero is None else ~self.is_zero)
        if not counts.any():
            raise ValueError("metric='cosine' needs rows with a direction, but all rows are zero.")
        return self if counts.all() else self.subset(np.flatnonzero(counts))

    def inertia(self, squares: float) -> float:
        """A sum of squared distances to centres, in the terms of the metric."""
        if not self.spherical:
            return squares
        # A zero row is at 1 - cosine = 1 from anything, but at a squared distance of only 1.
        zero_weight = 0 if self.is_zero is None else self.weighted(self.is_zero).sum()
        return float(squares + zero_weight) / 2

    @cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum() or self.size)

    @cached_property
    def frame(self) -> Frame:
        return Frame.of(self.X)

    def projection_for(self, centres: int) -> Projection | None:
        return self._projection if is_worth_projecting(self.X, centres) else None

    @cached_property
    def _projection(self) -> Projection | None:
        return project(self.X, *self.frame) if isinstance(self.X, np.ndarray) else None

    @cached_property
    def origin(self) -> np.ndarray:
        return accurate_origin(self.X)

    @cached_property
    def cumulative_share(self) -> np.ndarray:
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
            squares = X.T.astype(np.float64, order="C").var(axis=1).sum() * self.size
        else:
            labels, middle = np.zeros(self.size, np.uint32), take_points(X, np.zeros(1, np.intp))
            if share:
                sums = Sums.near(X, middle)
                update_sums(sums.blocks, X, UNWEIGHTED, labels, sums)
                middle = sums.anchors + sums.totals()[0] / self.size
            squares = self._measure(middle, labels, NOWHERE)
        require_computable(X, squares)
        return float(share * squares / size)

    def label(self, centres: np.ndarray) -> tuple[np.ndarray, float]:
        """Each row's nearest centre, and the weighted sum of squared distances."""
        bounds, points = nearest_centres(self.X, centres, self.frame)
        return bounds.labels, sum_of_squares(
            self.blocks, self.X, self.weights, bounds.labels, points, NOWHERE
        )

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

    def representable(self, centres: np.ndarray) -> np.ndarray:
        """The centres as the caller will get them, so that `predict` agrees with the fit."""
        centres = normalize(centres) if self.spherical else centres
        return centres.astype(self.dtype).astype(np.float64, order="C")
