"""The workloads of k-means and the scores."""

from functools import partial
from importlib import import_module

import data
import numpy as np
from sklearn.datasets import make_blobs
from workload import CLUSTER_MODULES, OLD_SKLEARN, OURS, Workload


def sum_of_squares(X, centres):
    """Of any contender's centres, by one independent routine in float64."""
    from sklearn.metrics import pairwise_distances_argmin_min

    distances = pairwise_distances_argmin_min(X.astype(np.float64), centres.astype(np.float64))[1]
    return float(np.square(distances).sum())


def as_low(ours, theirs):
    """Peers that draw other starts end in other local optima, a per cent or two either way."""
    return ours <= theirs * 1.02


def centre_fit(description, target, make_input, contenders):
    return Workload(description, target, make_input, contenders, sum_of_squares, as_low)


def fit(library, estimator, parameters, X):
    model = getattr(import_module(CLUSTER_MODULES[library]), estimator)
    return model(**parameters, random_state=0).fit(X).cluster_centers_


def kmeans(description, target, make_input, k, **parameters):
    parameters["n_clusters"] = k
    libraries = (OURS, "scikit-learn", "intelex")
    contenders = {name: partial(fit, name, "KMeans", parameters) for name in libraries}
    return centre_fit(f"KMeans k={k}, {description}", target, make_input, contenders)


def minibatch(description, target, make_input, k, **parameters):
    parameters["n_clusters"] = k
    libraries = (OURS, "scikit-learn", OLD_SKLEARN)
    contenders = {name: partial(fit, name, "MiniBatchKMeans", parameters) for name in libraries}
    return centre_fit(f"MiniBatchKMeans k={k}, {description}", target, make_input, contenders)


def lloyd_steps(description, target, make_input, k, steps):
    def estimator(library, X):
        start = {"n_clusters": k, "init": X[:k], "n_init": 1, "max_iter": steps, "tol": 0}
        return fit(library, "KMeans", start, X)

    def faiss(X):
        model = import_module("faiss").Kmeans(
            X.shape[1], k, niter=steps, max_points_per_centroid=len(X)
        )
        model.train(X, init_centroids=X[:k])
        return model.centroids

    def superkmeans(X):
        everything = {"sampling_fraction": 1.0, "max_points_per_cluster": len(X)}
        return (
            import_module("superkmeans")
            .SuperKMeans(
                k,
                X.shape[1],
                hierarchical=False,
                iters=steps,
                early_termination=False,
                **everything,
            )
            .train(X)
        )

    contenders = {name: partial(estimator, name) for name in (OURS, "scikit-learn", "intelex")}
    contenders |= {"faiss": faiss, "superkmeans": superkmeans}
    return centre_fit(f"{steps} Lloyd steps, k={k}; {description}", target, make_input, contenders)


def method(name, description, make_input, k):
    """A method of a KMeans that was fitted in the warm-up, to a few rows."""
    models = {}

    def call(library, X):
        if library not in models:
            model = import_module(CLUSTER_MODULES[library]).KMeans(k, init=X[:k], n_init=1)
            models[library] = model.fit(X[: 20 * k])
        return getattr(models[library], name)(X)

    contenders = {library: partial(call, library) for library in (OURS, "scikit-learn", "intelex")}
    return Workload(
        f"KMeans.{name} k={k}; {description}",
        2,
        make_input,
        contenders,
        lambda X, answer: float(answer.mean(dtype=float)),
    )


def score(name, description, target, make_input, **options):
    def call(module, labelled):
        return getattr(import_module(module), name)(*labelled, **options)

    modules = {OURS: "klastra.metrics", "scikit-learn": "sklearn.metrics"}
    contenders = {library: partial(call, module) for library, module in modules.items()}
    return Workload(f"{name}; {description}", target, make_input, contenders)


def dunn(description, target, make_input):
    def genieclust(labelled):
        return import_module("genieclust").cluster_validity.generalised_dunn_index(*labelled, 1, 1)

    def ours(labelled):
        return import_module("klastra.metrics").dunn_score(*labelled)

    return Workload(
        f"dunn_score; {description}", target, make_input, {OURS: ours, "genieclust": genieclust}
    )


def x3():
    return make_blobs(1_000_000, random_state=170)[0]


def blobs(*shape, **options):
    return partial(data.blobs, *shape, **options)


def labelled(*shape, **options):
    return partial(data.labelled_blobs, *shape, **options)


def documents(rows, words):
    return lambda: data.documents(rows, words)[0]


WORKLOADS = {
    "kmeans-small": kmeans("n_init=10; blobs 1,500 × 2", 3, blobs(1500, 2, 3), 3, n_init=10),
    "kmeans-x3": kmeans("n_init=20; X3", 3, x3, 3, n_init=20),
    "kmeans-50": kmeans("n_init=3; blobs 500k × 16", 5, blobs(500_000, 16, 50, 4), 50, n_init=3),
    "lloyd-8": lloyd_steps(
        "blobs 1M × 8 float32", 5, blobs(1_000_000, 8, 30, 3, np.float32), 100, 50
    ),
    "lloyd-128": lloyd_steps(
        "embeddings 200k × 128", 2, partial(data.embeddings, 200_000, 128), 1024, 20
    ),
    "lloyd-768": lloyd_steps(
        "embeddings 100k × 768", 2, partial(data.embeddings, 100_000, 768), 256, 20
    ),
    "minibatch-x3": minibatch("n_init=20, batch_size=100; X3", 5, x3, 3, n_init=20, batch_size=100),
    "minibatch-100": minibatch(
        "blobs 1M × 32 float32", 3, blobs(1_000_000, 32, 100, 4, np.float32), 100
    ),
    "silhouette-2": score("silhouette_score", "blobs 50k × 2", 30, labelled(50_000, 2, 10)),
    "silhouette-64": score("silhouette_score", "blobs 30k × 64", 6, labelled(30_000, 64, 10)),
    "calinski": score("calinski_harabasz_score", "blobs 2M × 16", 8, labelled(2_000_000, 16, 10)),
    "davies": score("davies_bouldin_score", "blobs 2M × 16", 8, labelled(2_000_000, 16, 10)),
    "dunn": dunn("eight slabs 20k × 4", 30, partial(data.slabs, 20_000, 4, 8)),
    # Other shapes and kinds of input, held to the general target.
    "other-uniform": kmeans("uniform 100k × 32", 2, partial(data.uniform, 100_000, 32), 20),
    "other-ratings": kmeans("ratings 200k × 6", 2, partial(data.ratings, 200_000, 6), 12),
    "other-embeddings": kmeans(
        "embeddings 50k × 384", 2, partial(data.embeddings, 50_000, 384), 100
    ),
    "other-sparse": kmeans("documents 50k × 30k", 2, documents(50_000, 30_000), 20),
    "other-minibatch-sparse": minibatch("documents 50k × 30k", 2, documents(50_000, 30_000), 20),
    "other-predict": method("predict", "blobs 1M × 16", blobs(1_000_000, 16, 50, 4), 50),
    "other-transform": method("transform", "blobs 1M × 16", blobs(1_000_000, 16, 50, 4), 50),
    "other-manhattan": score(
        "silhouette_score",
        "Manhattan, blobs 10k × 16",
        2,
        labelled(10_000, 16, 10),
        metric="manhattan",
    ),
    "other-cosine": score(
        "silhouette_score", "cosine, blobs 20k × 384", 2, labelled(20_000, 384, 10), metric="cosine"
    ),
    "other-silhouette-sparse": score(
        "silhouette_score", "documents 10k × 30k", 2, partial(data.documents, 10_000, 30_000)
    ),
}
