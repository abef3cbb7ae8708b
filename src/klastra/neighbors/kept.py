"""Rows that are kept, so that later ones can find the nearest of them."""

from functools import cached_property
from typing import Any

import numpy as np

from klastra.compute.rows import UNWEIGHTED, Rows, as_matrix, as_rows
from klastra.neighbors.choice import index_for
from klastra.neighbors.index import Index
from klastra.neighbors.metric import Metric
from klastra.neighbors.nearest import nearest_row


class KeptRows:
    """Rows of the fit, which nobody else may hold. Their index is built on first use."""

    def __init__(self, matrix: Any, metric: Metric, numbers: np.ndarray | None = None) -> None:
        self.matrix, self.metric, self.numbers = matrix, metric, numbers

    @classmethod
    def copy_of(cls, X: Rows, metric: Metric, weights: np.ndarray = UNWEIGHTED) -> "KeptRows":
        """Rows of weight 0 are left out."""
        if metric.name == "precomputed":
            return cls(None, metric)
        if weights.all():
            return cls(as_matrix(X).copy(), metric)
        return cls(as_matrix(X)[weights > 0], metric, np.flatnonzero(weights))

    @cached_property
    def index(self) -> Index:
        return index_for(as_rows(self.matrix), self.metric)

    def nearest(self, X: Rows) -> tuple[np.ndarray, np.ndarray]:
        """For each row of `X`, the distance to the nearest kept row, and that row's number."""
        distances, rows = nearest_row(self.index, self.index.arrange(X))
        return distances, rows if self.numbers is None else self.numbers[rows]

    def __getstate__(self) -> dict[str, Any]:
        return {"matrix": self.matrix, "metric": self.metric, "numbers": self.numbers}
