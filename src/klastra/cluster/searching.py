"""What the estimators that search among the rows share: their metrics and tags."""

from typing import Any

from sklearn.utils.metaestimators import available_if

from klastra.cluster.base import Clusterer
from klastra.compute.inputs import require, require_choice, require_integer
from klastra.neighbors.metric import check_metric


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
