"""Scores of a clustering: from the data alone, against known classes, and against another model."""

from klastra.metrics.centroid_scores import calinski_harabasz_score, davies_bouldin_score, wcss
from klastra.metrics.dunn import dunn_score
from klastra.metrics.evaluation import Scores, evaluate
from klastra.metrics.matching import ClusterMatch, match_clusters, matched_accuracy
from klastra.metrics.silhouette import silhouette_samples, silhouette_score

__all__ = [
    "ClusterMatch",
    "Scores",
    "calinski_harabasz_score",
    "davies_bouldin_score",
    "dunn_score",
    "evaluate",
    "match_clusters",
    "matched_accuracy",
    "silhouette_samples",
    "silhouette_score",
    "wcss",
]
