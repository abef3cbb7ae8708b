"""Cluster analysis: fast, exact estimators, and the whole job on a table.

Names load on first use, so that the command line starts at once and an estimator brings in
nothing of tables or charts.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from klastra import datasets as datasets
    from klastra import metrics as metrics
    from klastra import neighbors as neighbors
    from klastra import plot as plot
    from klastra.api import Analysis as Analysis
    from klastra.api import Assignments as Assignments
    from klastra.api import Comparison as Comparison
    from klastra.api import Model as Model
    from klastra.api import analyze as analyze
    from klastra.api import compare as compare
    from klastra.api import load as load
    from klastra.api import score as score
    from klastra.cluster import DBSCAN as DBSCAN
    from klastra.cluster import HDBSCAN as HDBSCAN
    from klastra.cluster import AgglomerativeClustering as AgglomerativeClustering
    from klastra.cluster import Birch as Birch
    from klastra.cluster import FeatureAgglomeration as FeatureAgglomeration
    from klastra.cluster import GaussianMixture as GaussianMixture
    from klastra.cluster import Genie as Genie
    from klastra.cluster import KMeans as KMeans
    from klastra.cluster import MiniBatchKMeans as MiniBatchKMeans
    from klastra.cluster import SpectralClustering as SpectralClustering
    from klastra.cluster import kmeans_plusplus as kmeans_plusplus
    from klastra.cluster import linkage as linkage
    from klastra.selection import AutoCluster as AutoCluster
    from klastra.selection import elbow as elbow

_HOMES = {
    "Analysis": "api",
    "Assignments": "api",
    "Comparison": "api",
    "Model": "api",
    "analyze": "api",
    "compare": "api",
    "load": "api",
    "score": "api",
    "AgglomerativeClustering": "cluster",
    "Birch": "cluster",
    "DBSCAN": "cluster",
    "FeatureAgglomeration": "cluster",
    "GaussianMixture": "cluster",
    "Genie": "cluster",
    "HDBSCAN": "cluster",
    "KMeans": "cluster",
    "MiniBatchKMeans": "cluster",
    "SpectralClustering": "cluster",
    "kmeans_plusplus": "cluster",
    "linkage": "cluster",
    "AutoCluster": "selection",
    "elbow": "selection",
}
_PACKAGES = ("cluster", "datasets", "metrics", "neighbors", "plot")

__all__ = [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
