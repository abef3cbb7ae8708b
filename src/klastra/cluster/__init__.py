"""The clustering estimators, under scikit-learn's names. Each loads on first use."""

from typing import TYPE_CHECKING

from klastra.compute.exports import loader

if TYPE_CHECKING:
    from klastra.cluster.birch.estimator import Birch as Birch
    from klastra.cluster.density.dbscan_estimator import DBSCAN as DBSCAN
    from klastra.cluster.density.dbscan_estimator import dbscan as dbscan
    from klastra.cluster.density.hdbscan_estimator import HDBSCAN as HDBSCAN
    from klastra.cluster.hierarchy.agglomerative import (
        AgglomerativeClustering as AgglomerativeClustering,
    )
    from klastra.cluster.hierarchy.features import FeatureAgglomeration as FeatureAgglomeration
    from klastra.cluster.hierarchy.genie import Genie as Genie
    from klastra.cluster.hierarchy.linkages import linkage as linkage
    from klastra.cluster.hierarchy.trees import linkage_tree as linkage_tree
    from klastra.cluster.hierarchy.trees import ward_tree as ward_tree
    from klastra.cluster.kmeans.estimator import KMeans as KMeans
    from klastra.cluster.kmeans.estimator import k_means as k_means
    from klastra.cluster.kmeans.estimator import kmeans_plusplus as kmeans_plusplus
    from klastra.cluster.kmeans.minibatch_estimator import MiniBatchKMeans as MiniBatchKMeans
    from klastra.cluster.mixture.estimator import GaussianMixture as GaussianMixture
    from klastra.cluster.spectral.estimator import SpectralClustering as SpectralClustering
    from klastra.cluster.spectral.estimator import spectral_clustering as spectral_clustering

_HOMES = {
    "AgglomerativeClustering": "hierarchy.agglomerative",
    "Birch": "birch.estimator",
    "DBSCAN": "density.dbscan_estimator",
    "FeatureAgglomeration": "hierarchy.features",
    "GaussianMixture": "mixture.estimator",
    "Genie": "hierarchy.genie",
    "HDBSCAN": "density.hdbscan_estimator",
    "KMeans": "kmeans.estimator",
    "MiniBatchKMeans": "kmeans.minibatch_estimator",
    "SpectralClustering": "spectral.estimator",
    "dbscan": "density.dbscan_estimator",
    "k_means": "kmeans.estimator",
    "kmeans_plusplus": "kmeans.estimator",
    "linkage": "hierarchy.linkages",
    "linkage_tree": "hierarchy.trees",
    "spectral_clustering": "spectral.estimator",
    "ward_tree": "hierarchy.trees",
}

__all__ = [*_HOMES]

if not TYPE_CHECKING:  # Else a checker would take any name for one that exists.
    __getattr__ = loader(__name__, _HOMES, "sklearn.cluster", "sklearn.mixture")


def __dir__() -> list[str]:
    return __all__
