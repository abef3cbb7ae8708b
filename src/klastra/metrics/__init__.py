"""Scores of a clustering: from the data alone, and against classes, a target or another model.

Each loads on first use.
"""

from typing import TYPE_CHECKING

from klastra.compute.exports import loader

if TYPE_CHECKING:
    from klastra.metrics.centroid_scores import calinski_harabasz_score as calinski_harabasz_score
    from klastra.metrics.centroid_scores import davies_bouldin_score as davies_bouldin_score
    from klastra.metrics.centroid_scores import wcss as wcss
    from klastra.metrics.dbcv import dbcv_by_cluster as dbcv_by_cluster
    from klastra.metrics.dbcv import dbcv_score as dbcv_score
    from klastra.metrics.dunn import dunn_score as dunn_score
    from klastra.metrics.evaluation import Scores as Scores
    from klastra.metrics.evaluation import evaluate as evaluate
    from klastra.metrics.matching import ClusterMatch as ClusterMatch
    from klastra.metrics.matching import match_clusters as match_clusters
    from klastra.metrics.matching import matched_accuracy as matched_accuracy
    from klastra.metrics.regression import RegressionGain as RegressionGain
    from klastra.metrics.regression import regression_gain as regression_gain
    from klastra.metrics.silhouette import silhouette_samples as silhouette_samples
    from klastra.metrics.silhouette import silhouette_score as silhouette_score

_HOMES = {
    "ClusterMatch": "matching",
    "RegressionGain": "regression",
    "Scores": "evaluation",
    "calinski_harabasz_score": "centroid_scores",
    "davies_bouldin_score": "centroid_scores",
    "dbcv_by_cluster": "dbcv",
    "dbcv_score": "dbcv",
    "dunn_score": "dunn",
    "evaluate": "evaluation",
    "match_clusters": "matching",
    "matched_accuracy": "matching",
    "regression_gain": "regression",
    "silhouette_samples": "silhouette",
    "silhouette_score": "silhouette",
    "wcss": "centroid_scores",
}

__all__ = [*_HOMES]

if not TYPE_CHECKING:  # Else a checker would take any name for one that exists.
    __getattr__ = loader(__name__, _HOMES, "sklearn.metrics", "sklearn.metrics.cluster")


def __dir__() -> list[str]:
    return __all__
