"""The calls, and how each library makes them.

A contender takes the `Given` and returns the function to time, so that a model to predict with can
be fitted first. It raises an error where its library cannot take the input.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import import_module
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster
from search_workloads import as_euclidean
from workload import CLUSTER_MODULES, OLD_SKLEARN, OURS

SKLEARN = "scikit-learn"
MODULES = CLUSTER_MODULES | {
    OURS: "klastra",
    "rustcluster": "rustcluster",
    "faiss": "faiss",
    "faiss SuperKmeans": "faiss",
    "superkmeans": "superkmeans",
    "dbscan": "dbscan",
    "hdbscan": "hdbscan",
    "hdbscan-rs": "hdbscan_rs",
    "fast_hdbscan": "fast_hdbscan",
    "fast-plscan": "fast_plscan",
    "fastcluster": "fastcluster",
    "genieclust": "genieclust",
    "quitefastmst": "quitefastmst",
    "betulars": "betulars",
    "betula-cluster": "betula_cluster",
    "scipy": "scipy.spatial",
}
FITTED_ROWS = 2000
"""What a model is fitted to, before one of its other methods is timed."""
TUNED = ("euclidean", "manhattan", "cosine", "chebyshev")


@dataclass
class Given:
    X: object
    metric: str
    k: int
    labels: np.ndarray
    radius: float
    """About the distance to a row's tenth neighbour."""
    threshold: float
    """A radius that gives BIRCH some hundreds of subclusters."""

    def head(self, rows):
        return replace(self, X=self.X[:rows], labels=np.arange(rows) % 2)

    @cached_property
    def start(self):
        rows = self.X[:: self.X.shape[0] // self.k][: self.k]
        return rows.toarray() if sparse.issparse(rows) else np.array(rows)

    def plain(self, dtype=None):
        """For peers that know only Euclidean arrays: the rows and the radius."""
        if self.metric not in ("euclidean", "cosine") or sparse.issparse(self.X):
            raise ValueError("not supported")
        return as_euclidean(np.ascontiguousarray(self.X, dtype), self.metric, self.radius)


class Call(NamedTuple):
    contenders: dict
    metrics: tuple = ("euclidean",)
    most_rows: int = 1_000_000
    widest: int = 128
    """The most columns for the most rows."""
    sparse_rows: int = 0


def estimator(name, libraries, parameters, method="fit"):
    """For libraries with scikit-learn's interface."""

    def contender(library, given):
        module = import_module(MODULES[library])
        if name == "GaussianMixture" and library != OURS:
            module = import_module("sklearn.mixture")
        make = partial(getattr(module, name), **parameters(given, library))
        if method == "fit":
            return lambda: make().fit(given.X)
        return partial(getattr(make().fit(given.X[:FITTED_ROWS]), method), given.X)

    return {library: partial(contender, library) for library in libraries}


def function(name, modules, arguments, **fixed):
    def contender(module, given):
        positional, keywords = arguments(given)
        return partial(getattr(import_module(module), name), *positional, **keywords, **fixed)

    return {library: partial(contender, module) for library, module in modules.items()}


def plainly(library, call, dtype=None):
    """`call(module, rows, radius, given)`. Converting the input is part of a peer's time."""
    return {
        library: lambda given: (
            lambda: call(import_module(MODULES[library]), *given.plain(dtype), given)
        )
    }


def kmeans(given, library):
    return {"n_clusters": given.k, "n_init": 1, "random_state": 0}


def spherical(given, library):
    return kmeans(given, library) | {"metric": "cosine"}


def ten_steps(given, library):
    return {"n_clusters": given.k, "init": given.start, "n_init": 1, "max_iter": 10, "tol": 0}


def faiss_steps(faiss, X, radius, given):
    model = faiss.Kmeans(X.shape[1], given.k, niter=10, max_points_per_centroid=len(X))
    model.train(X, init_centroids=given.start.astype(np.float32))
    return model.assign(X)


def faiss_super_steps(faiss, X, radius, given):
    model = faiss.SuperKmeans(X.shape[1], given.k, niter=10, max_points_per_centroid=len(X))
    model.train(X)
    return model.assign(X)


def super_steps(library, X, radius, given):
    everything = {"sampling_fraction": 1.0, "max_points_per_cluster": len(X)}
    fixed = {"hierarchical": False, "iters": 10, "early_termination": False}
    return library.SuperKMeans(given.k, X.shape[1], **fixed, **everything).train(X)


def minibatch(given, library):
    return {"n_clusters": given.k, "random_state": 0}


def mixture(given, library):
    kind = "full" if given.X.shape[1] < 100 else "diag"
    steps = {"max_iter": 10, "tol": 0, "reg_covar": given.threshold**2 / 1000}
    return {"n_components": 5, "covariance_type": kind, "random_state": 0} | steps


def dbscan(given, library):
    jobs = {} if library == "rustcluster" else {"n_jobs": -1}
    return {"eps": given.radius, "min_samples": 10, "metric": given.metric} | jobs


def hdbscan(given, library):
    size = max(given.X.shape[0] // 500, 10)
    return {"min_cluster_size": size, "min_samples": 10, "metric": given.metric}


def plscan(library, X, radius, given):
    """Another choice of clusters from the same tree."""
    return library.PLSCAN(min_samples=9).fit(X)


def hdbscan_predict(given):
    library = import_module("hdbscan")
    model = library.HDBSCAN(10, 9, prediction_data=True).fit(given.X[:FITTED_ROWS])
    return partial(library.approximate_predict, model, np.asarray(given.X))


def nearest_of_fitted(given):
    """What scikit-learn's users do for want of a `predict`."""
    search = import_module("sklearn.neighbors").NearestNeighbors(n_neighbors=1, n_jobs=-1)
    return partial(search.fit(given.X[:FITTED_ROWS]).kneighbors, given.X)


def linkage(method, metrics, **limits):
    def fastcluster(given):
        library, X = import_module("fastcluster"), given.X
        is_lean = method == "single" or (method == "ward" and X.shape[1] < 12)
        build = library.linkage_vector if is_lean else library.linkage
        metric = given.metric.replace("manhattan", "cityblock")
        metric = metric.replace("chebyshev", "chebychev") if is_lean else metric
        return lambda: fcluster(build(np.asarray(X), method, metric), given.k, "maxclust")

    def parameters(given, library):
        return {"n_clusters": given.k, "linkage": method, "metric": given.metric}

    contenders = estimator("AgglomerativeClustering", (OURS, "rustcluster"), parameters)
    contenders |= {"fastcluster": fastcluster} | (genie(1.0) if method == "single" else {})
    return Call(contenders, metrics, **limits)


def genie(threshold):
    def contender(given):
        metric = {"euclidean": "l2", "manhattan": "l1"}.get(given.metric, given.metric)
        make = import_module("genieclust").Genie
        return lambda: make(given.k, gini_threshold=threshold, metric=metric).fit(given.X)

    return {"genieclust": contender}


def spectral(affinity):
    def parameters(given, library):
        gamma = 0.25 / given.threshold**2
        return {"n_clusters": 5, "affinity": affinity, "gamma": gamma, "random_state": 0}

    return estimator("SpectralClustering", (OURS, SKLEARN), parameters)


def birch(given, library):
    return {"threshold": given.threshold, "n_clusters": 5}


def betulars(library, X, radius, given):
    """Only a tree, with a cap on its leaves."""
    return library.Betula(X, capacity=50, threshold=given.threshold**2)


def betula_cluster(library, X, radius, given):
    model = library.Betula(5, feature="spherical", method="ward", threshold=given.threshold)
    return model.fit_predict(X)


def sklearn_search(method, **parameters):
    def contender(given):
        make = import_module("sklearn.neighbors").NearestNeighbors
        search = make(radius=given.radius, metric=given.metric, n_jobs=-1, **parameters)
        return lambda: getattr(search.fit(given.X), method)(given.X)

    return {SKLEARN: contender}


def faiss_search(faiss, X, radius, given):
    return faiss.knn(X, X, 10)


def score(name, peers, has_metric=False):
    modules = {OURS: "klastra.metrics", SKLEARN: "sklearn.metrics", "rustcluster": "rustcluster"}

    def arguments(given):
        return (given.X, given.labels), {"metric": given.metric} if has_metric else {}

    return function(name, {one: modules[one] for one in (OURS, *peers)}, arguments)


def dunn(library, X, radius, given):
    return library.cluster_validity.generalised_dunn_index(X, given.labels, 1, 1)


def dbcv(library, X, radius, given):
    return import_module("hdbscan.validity").validity_index(X, given.labels)


def alone(module, name, arguments=lambda given: (given.X, given.labels)):
    """Nothing else does this, so only its seconds count."""
    return Call(function(name, {OURS: module}, lambda given: (arguments(given), {})), widest=16)


def searching(name, *arguments):
    def of(given):
        return (given.X, *(one or given.radius for one in arguments)), {"metric": given.metric}

    return function(name, {OURS: "klastra.neighbors"}, of)


def only_rows(given):
    return (given.X,)


FITTERS, MIXERS = (OURS, SKLEARN, "intelex"), (OURS, SKLEARN)
BATCHERS = (OURS, SKLEARN, OLD_SKLEARN)
NARROW = {"widest": 2}
TEXTS, FEW_TEXTS = {"sparse_rows": 10_000}, {"sparse_rows": 1000}

CALLS = {
    "KMeans.fit": Call(estimator("KMeans", (*FITTERS, "rustcluster"), kmeans), widest=16, **TEXTS),
    "KMeans.fit-steps": Call(
        estimator("KMeans", FITTERS, ten_steps)
        | plainly("faiss", faiss_steps, np.float32)
        | plainly("faiss SuperKmeans", faiss_super_steps, np.float32)
        | plainly("superkmeans", super_steps, np.float32),
        **TEXTS,
    ),
    "KMeans.fit-cosine": Call(estimator("KMeans", (OURS, "rustcluster"), spherical), widest=16),
    **{
        f"KMeans.{method}": Call(estimator("KMeans", libraries, kmeans, method), **TEXTS)
        for method, libraries in (
            ("predict", (*FITTERS, "rustcluster")),
            ("transform", FITTERS),
            ("score", FITTERS),
        )
    },
    "kmeans_plusplus": Call(
        function(
            "kmeans_plusplus",
            {OURS: "klastra", SKLEARN: "sklearn.cluster"},
            lambda given: ((getattr(given.X, "values", given.X), given.k), {"random_state": 0}),
        ),
        widest=16,
        **TEXTS,
    ),
    "MiniBatchKMeans.fit": Call(estimator("MiniBatchKMeans", BATCHERS, minibatch), **TEXTS),
    "MiniBatchKMeans.partial_fit": Call(
        estimator("MiniBatchKMeans", BATCHERS, minibatch, "partial_fit"), **TEXTS
    ),
    **{
        f"GaussianMixture.{method}": Call(
            estimator("GaussianMixture", MIXERS, mixture, method), widest=16
        )
        for method in ("fit", "predict", "predict_proba")
    },
    "DBSCAN.fit": Call(
        estimator("DBSCAN", (*FITTERS, "rustcluster"), dbscan)
        | plainly("dbscan", lambda dbscan, X, eps, _: dbscan.DBSCAN(X, eps, 10), np.float64),
        TUNED,
        **NARROW,
        **TEXTS,
    ),
    "DBSCAN.predict": Call(
        estimator("DBSCAN", (OURS,), dbscan, "predict") | {SKLEARN: nearest_of_fitted}, **NARROW
    ),
    "HDBSCAN.fit": Call(
        estimator("HDBSCAN", (OURS, SKLEARN, "rustcluster"), hdbscan)
        | plainly("hdbscan-rs", lambda rs, X, *_: rs.HDBSCAN(10, 10).fit_predict(X), np.float64)
        | plainly("fast_hdbscan", lambda fast, X, *_: fast.HDBSCAN(min_cluster_size=10).fit(X))
        | plainly("fast-plscan", plscan),
        TUNED,
        **NARROW,
        sparse_rows=3000,
    ),
    "HDBSCAN.predict": Call(
        estimator("HDBSCAN", (OURS,), hdbscan, "predict") | {"hdbscan": hdbscan_predict}, **NARROW
    ),
    "ward.fit": linkage("ward", TUNED[:1], most_rows=100_000, **NARROW),
    "average.fit": linkage("average", TUNED, most_rows=15_000, **NARROW),
    "complete.fit": linkage("complete", TUNED, most_rows=15_000, **NARROW),
    "single.fit": linkage("single", TUNED, **NARROW),
    "ward.predict": Call(
        estimator("AgglomerativeClustering", (OURS,), lambda *_: {}, "predict")
        | {SKLEARN: nearest_of_fitted},
        **NARROW,
    ),
    "Genie.fit": Call(
        estimator("Genie", (OURS,), lambda given, _: {"n_clusters": 5, "metric": given.metric})
        | genie(0.3),
        TUNED[:3],
        **NARROW,
    ),
    "spectral.fit-rbf": Call(spectral("rbf"), most_rows=3000, **FEW_TEXTS),
    "spectral.fit-neighbors": Call(
        spectral("nearest_neighbors"), most_rows=50_000, **NARROW, sparse_rows=3000
    ),
    "Birch.fit": Call(
        estimator("Birch", MIXERS, birch)
        | plainly("betulars", betulars, np.float64)
        | plainly("betula-cluster", betula_cluster),
        widest=16,
        **FEW_TEXTS,
    ),
    **{
        f"Birch.{method}": Call(
            estimator("Birch", MIXERS, birch, method), most_rows=rows, widest=16
        )
        for method, rows in (("partial_fit", 10**6), ("predict", 10**6), ("transform", 10**5))
    },
    "nearest_neighbors": Call(
        searching("nearest_neighbors", 10)
        | sklearn_search("kneighbors", n_neighbors=10)
        | plainly("faiss", faiss_search, np.float32)
        | plainly("quitefastmst", lambda library, X, *_: library.knn_euclid(X, 9)),
        TUNED,
        **NARROW,
        **TEXTS,
    ),
    "radius_neighbors": Call(
        searching("radius_neighbors", None) | sklearn_search("radius_neighbors"),
        TUNED,
        most_rows=10_000,
        **TEXTS,
    ),
    "minimum_spanning_tree": Call(
        searching("minimum_spanning_tree")
        | plainly("quitefastmst", lambda library, X, *_: library.mst_euclid(X)),
        **NARROW,
    ),
    "silhouette_score": Call(
        score("silhouette_score", [SKLEARN], True), TUNED, most_rows=30_000, widest=16, **TEXTS
    ),
    "silhouette_score-plain": Call(
        score("silhouette_score", [SKLEARN, "rustcluster"]), most_rows=10_000
    ),
    "calinski_harabasz_score": Call(score("calinski_harabasz_score", [SKLEARN, "rustcluster"])),
    "davies_bouldin_score": Call(score("davies_bouldin_score", [SKLEARN, "rustcluster"])),
    "dunn_score": Call(score("dunn_score", []) | plainly("genieclust", dunn), **NARROW),
    "dbcv_score": Call(
        score("dbcv_score", []) | plainly("hdbscan", dbcv, np.float64), most_rows=30_000, **NARROW
    ),
    "AutoCluster.fit": Call(estimator("AutoCluster", (OURS,), lambda *_: {}), widest=16, **TEXTS),
    "elbow": alone("klastra", "elbow", only_rows)._replace(most_rows=100_000),
    "analyze": alone("klastra", "analyze", only_rows),
    **{
        f"plot.{name}": alone("klastra.plot", name)
        for name in ("scatter", "silhouette", "dendrogram", "profiles")
    },
    "plot.elbow": alone("klastra.plot", "elbow", only_rows),
    "plot.k_distance": alone("klastra.plot", "k_distance", only_rows),
    "plot.side_by_side": alone(
        "klastra.plot", "side_by_side", lambda given: (given.X, [given.labels] * 2)
    ),
}
