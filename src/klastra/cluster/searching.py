"""What the estimators that search among the rows share: metrics, and rows kept for `predict`."""

from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from klastra.cluster.base import Clusterer
from klastra.compute.inputs import require, require_choice, require_integer
from klastra.compute.rows import UNWEIGHTED, Rows, as_matrix, as_rows
from klastra.neighbors.choice import index_for
from klastra.neighbors.index import Index
from klastra.neighbors.metric import Metric, check_metric
from klastra.neighbors.nearest import nearest_row


class SearchingClusterer(Clusterer):
    metric: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def _check_parameters(self) -> None:
        check_metric(self.metric)
        options = getattr(self, "metric_params", None)
        require(isinstance(options, dict | None), "metric_params", options, "a dict or None")
        if hasattr(self, "algorithm"):
            require_choice("algorithm", self.algorithm, ("auto", "ball_tree", "kd_tree", "brute"))
            require_integer("leaf_size", self.leaf_size, 1)

    def _can_predict(self) -> bool:
        if self.metric == "precomputed":
            raise AttributeError("predict needs rows, and is not available for given distances.")
        return True


if_rows_are_known = available_if(lambda estimator: estimator._can_predict())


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
