"""Scores of a clustering: from the data alone, and against classes, a target or another model."""

from typing import TYPE_CHECKING

from klastra.compute.elsewhere import missing_name
from klastra.metrics.centroid_scores import calinski_harabasz_score, davies_bouldin_score, wcss
from klastra.metrics.dbcv import dbcv_by_cluster, dbcv_score
from klastra.metrics.dunn import dunn_score
from klastra.metrics.evaluation import Scores, evaluate
from klastra.metrics.matching import ClusterMatch, match_clusters, matched_accuracy
from klastra.metrics.regression import RegressionGain, regression_gain
from klastra.metrics.silhouette import silhouette_samples, silhouette_score

__all__ = [
    "ClusterMatch",
    "RegressionGain",
    "Scores",
    "calinski_harabasz_score",
    "davies_bouldin_score",
    "dbcv_by_cluster",
    "dbcv_score",
    "dunn_score",
    "evaluate",
    "match_clusters",
    "matched_accuracy",
    "regression_gain",
    "silhouette_samples",
    "silhouette_score",
    "wcss",
]

if not TYPE_CHECKING:  # Else a checker would take any name for one that exists.

    def __getattr__(name: str) -> None:
        raise missing_name(__name__, name, "sklearn.metrics", "sklearn.metrics.cluster")
