"""The workloads of DBSCAN, HDBSCAN and the hierarchies. An answer is the labels.

A peer that would take minutes, or more memory than there is, is left out of a workload.
"""

from functools import partial
from importlib import import_module

import data
import numpy as np
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize
from workload import CLUSTER_MODULES, OURS, Workload


def labelling(description, target, make_input, contenders, least_agreement=0.99):
    return Workload(
        description,
        target,
        make_input,
        contenders,
        measure=lambda X, labels: np.asarray(labels).tolist(),
        agrees=lambda ours, theirs: adjusted_rand_score(ours, theirs) >= least_agreement,
        describe=lambda ours, theirs: (
            "equal" if ours == theirs else f"ARI {adjusted_rand_score(ours, theirs):.4f}"
        ),
    )


def estimator(library, name, parameters, X):
    return getattr(import_module(CLUSTER_MODULES[library]), name)(**parameters).fit_predict(X)


def as_euclidean(X, metric, radius=0):
    """For peers that lack a metric: rows and a radius that give its answer, as a user would."""
    if metric == "cosine":
        return normalize(X), np.sqrt(2 * radius)
    if metric == "haversine":
        around = np.cos(X[:, :1]) * np.column_stack([np.cos(X[:, 1]), np.sin(X[:, 1])])
        return np.column_stack([around, np.sin(X[:, 0])]), 2 * np.sin(radius / 2)
    return X, radius


def dbscan(
    description, target, make_input, peers, eps, min_samples, metric="euclidean", **agreement
):
    def package(X):
        return import_module("dbscan").DBSCAN(*as_euclidean(X, metric, eps), min_samples)[0]

    def intelex(X):
        rows, radius = as_euclidean(X, metric, eps)
        return estimator("intelex", "DBSCAN", {"eps": radius, "min_samples": min_samples}, rows)

    parameters = {"eps": eps, "min_samples": min_samples, "metric": metric, "n_jobs": -1}
    known = {name: partial(estimator, name, "DBSCAN", parameters) for name in CLUSTER_MODULES}
    known |= {"dbscan": package, "intelex": intelex}
    contenders = {name: known[name] for name in (OURS, *peers)}
    description = f"DBSCAN {metric}, eps={eps}, min_samples={min_samples}; {description}"
    return labelling(description, target, make_input, contenders, **agreement)


def hdbscan(description, target, make_input, peers, size, metric="euclidean", **agreement):
    def in_rust(X):
        rows = as_euclidean(X, metric)[0].astype(np.float64)
        return import_module("hdbscan_rs").HDBSCAN(size, 10).fit_predict(rows)

    def in_numba(X):
        model = import_module("fast_hdbscan").HDBSCAN(min_cluster_size=size, min_samples=9)
        return model.fit_predict(as_euclidean(X, metric)[0])

    parameters = {"min_cluster_size": size, "min_samples": 10, "metric": metric, "copy": True}
    known = {name: partial(estimator, name, "HDBSCAN", parameters) for name in CLUSTER_MODULES}
    known |= {"hdbscan-rs": in_rust, "fast_hdbscan": in_numba}
    contenders = {name: known[name] for name in (OURS, *peers)}
    description = f"HDBSCAN {metric}, size {size}, min_samples=10; {description}"
    return labelling(description, target, make_input, contenders, **agreement)


def genie(description, target, make_input, threshold, metric="euclidean", **agreement):
    """A threshold of 1 is single linkage."""

    def ours(X):
        parameters = {"n_clusters": 20, "metric": metric}
        if threshold == 1:
            return estimator(OURS, "AgglomerativeClustering", parameters | {"linkage": "single"}, X)
        return estimator(OURS, "Genie", parameters | {"gini_threshold": threshold}, X)

    def genieclust(X):
        model = import_module("genieclust").Genie(20, gini_threshold=threshold)
        return model.fit_predict(as_euclidean(X, metric)[0])

    description = f"{'single linkage' if threshold == 1 else 'Genie'} {metric}; {description}"
    contenders = {OURS: ours, "genieclust": genieclust}
    return labelling(description, target, make_input, contenders, **agreement)


def blobs(*shape):
    return partial(data.blobs, *shape)


SKLEARN = "scikit-learn"
NARROW, WIDE, SPECIALISTS = (
    ["dbscan", SKLEARN],
    ["intelex", SKLEARN],
    ["hdbscan-rs", "fast_hdbscan"],
)
RATINGS, PLACES = partial(data.ratings, 200_000, 5), partial(data.places, 300_000)
SKEWED, TEXTS = partial(data.skewed, 300_000, 3), partial(data.embeddings, 10_000, 384)

WORKLOADS = {
    "dbscan-2": dbscan("blobs 1M × 2", 3, blobs(1_000_000, 2, 20), NARROW, 0.03, 10),
    "dbscan-3": dbscan("blobs 1M × 3", 2, blobs(1_000_000, 3, 10), ["dbscan"], 0.5, 20),
    # In 8 columns the dbscan package misses 3% of the core rows.
    "dbscan-8": dbscan(
        "blobs 100k × 8",
        5,
        blobs(100_000, 8, 20),
        [*NARROW, "intelex"],
        1.6,
        10,
        least_agreement=0.95,
    ),
    "dbscan-64": dbscan(
        "embeddings 50k × 64", 3, partial(data.embeddings, 50_000, 64), WIDE, 0.55, 5
    ),
    "hdbscan-2": hdbscan("blobs 300k × 2", 2, blobs(300_000, 2, 12, 0.5), SPECIALISTS, 200),
    "hdbscan-16": hdbscan("blobs 30k × 16", 3, blobs(30_000, 16, 20), SPECIALISTS, 50),
    "single-2": genie("blobs 500k × 2", 2, blobs(500_000, 2, 20), 1),
    "single-32": genie("blobs 30k × 32", 5, blobs(30_000, 32, 20), 1),
    # Other shapes and kinds of input, held to the general target.
    "dbscan-ratings": dbscan("ratings 200k × 5", 2, RATINGS, NARROW, 0.5, 70),
    "dbscan-places": dbscan("places 300k", 2, PLACES, ["dbscan"], 3e-4, 20, "haversine"),
    "dbscan-skewed": dbscan("skewed 300k × 3", 2, SKEWED, ["dbscan"], 0.1, 10),
    "dbscan-cosine": dbscan("embeddings 10k × 384", 2, TEXTS, WIDE, 0.25, 5, "cosine"),
    "dbscan-uniform": dbscan(
        "uniform 30k × 64 float32", 2, partial(data.uniform, 30_000, 64, np.float32), WIDE, 2.3, 5
    ),
    "dbscan-sparse": dbscan(
        "documents 20k × 30k",
        2,
        lambda: data.documents(20_000, 30_000)[0],
        [SKLEARN],
        0.45,
        5,
        "cosine",
    ),
    "dbscan-small": dbscan("blobs 1,500 × 2", 2, blobs(1500, 2, 3), [*NARROW, "intelex"], 0.3, 5),
    "hdbscan-ratings": hdbscan("ratings 200k × 5", 2, RATINGS, ["hdbscan-rs"], 20),
    "hdbscan-one-hot": hdbscan(
        "one-hot categories 50k × 9", 2, partial(data.categories, 50_000), ["hdbscan-rs"], 20
    ),
    "hdbscan-places": hdbscan("places 300k", 2, PLACES, SPECIALISTS, 100, "haversine"),
    "hdbscan-skewed": hdbscan("skewed 300k × 3", 2, SKEWED, SPECIALISTS, 200),
    "hdbscan-cosine": hdbscan("embeddings 10k × 384", 2, TEXTS, ["hdbscan-rs"], 20, "cosine"),
    "hdbscan-small": hdbscan(
        "blobs 1,500 × 2", 2, blobs(1500, 2, 3, 0.5), [*SPECIALISTS, SKLEARN], 50
    ),
    # Nearly all edges tie, so any two cuts are right.
    "single-ratings": genie("ratings 200k × 5", 2, RATINGS, 1, least_agreement=-1),
    "genie-2": genie("blobs 500k × 2", 2, blobs(500_000, 2, 20), 0.3),
    "genie-places": genie("places 300k", 2, PLACES, 0.3, "haversine"),
    "genie-skewed": genie("skewed 300k × 3", 2, SKEWED, 0.3),
    "genie-cosine": genie("embeddings 10k × 384", 2, TEXTS, 0.3, "cosine"),
}
