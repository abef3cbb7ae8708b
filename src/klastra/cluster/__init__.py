"""The clustering estimators, under scikit-learn's names."""

from klastra.cluster.kmeans.estimator import KMeans, kmeans_plusplus
from klastra.cluster.kmeans.minibatch_estimator import MiniBatchKMeans

__all__ = ["KMeans", "MiniBatchKMeans", "kmeans_plusplus"]
