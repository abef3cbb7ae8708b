"""The workloads of Ward, average and complete linkage, spectral clustering and BIRCH."""

from dataclasses import replace
from functools import partial
from importlib import import_module

import data
import numpy as np
from scipy.cluster.hierarchy import fcluster
from search_workloads import SKLEARN, blobs, estimator, labelling
from workload import OURS

from klastra import datasets


def linkage(description, target, make_input, method, metric="euclidean", has_peers=True):
    def fastcluster(X):
        library = import_module("fastcluster")
        build = library.linkage_vector if method == "ward" and X.shape[1] < 12 else library.linkage
        return fcluster(build(X, method, metric), 20, "maxclust")

    parameters = {"n_clusters": 20, "linkage": method, "metric": metric}
    contenders = {OURS: partial(estimator, OURS, "AgglomerativeClustering", parameters)}
    contenders |= {"fastcluster": fastcluster} if has_peers else {}
    description = f"{method} linkage, {metric}; {description}"
    return labelling(description, target, make_input, contenders)


def beside_sklearn(name, description, target, make_input, has_peers=True, **parameters):
    libraries = (OURS, SKLEARN) if has_peers else (OURS,)
    contenders = {library: partial(estimator, library, name, parameters) for library in libraries}
    return labelling(f"{name} {description}", target, make_input, contenders)


spectral = partial(beside_sklearn, "SpectralClustering", random_state=0)
by_neighbors = partial(spectral, affinity="nearest_neighbors")


def birch(description, target, make_input, threshold, k):
    def betulars(X):
        """Only builds a tree, with its own cap on the leaves, so there is no answer to compare."""
        import_module("betulars").Betula(X, capacity=50, threshold=threshold**2)
        return []

    base = beside_sklearn(
        "Birch", description, target, make_input, threshold=threshold, n_clusters=k
    )
    return replace(
        base,
        contenders=base.contenders | {"betulars": betulars},
        agrees=lambda ours, theirs: not theirs or base.agrees(ours, theirs),
        describe=lambda ours, theirs: base.describe(ours, theirs) if theirs else "tree only",
    )


def rings(rows):
    return lambda: datasets.rings(rows)[0]


def uneven_documents():
    """Rows of one length and with no word in common tie, and rounding then shapes BIRCH's tree."""
    return data.documents(3000, 10_000)[0].multiply(0.99 + data.uniform(3000, 1) / 50).tocsr()


def image():
    """A noisy picture of waves, a pixel a row."""
    y, x = np.indices((300, 300))
    return (np.sin(x / 40) * np.cos(y / 25)).reshape(-1, 1) + data.uniform(90_000, 1) / 5


def pixel_graph(X):
    return import_module("sklearn.feature_extraction.image").grid_to_graph(300, 300)


NORMAL, TEXTS = partial(data.normal, 15_000, 32), partial(data.embeddings, 10_000, 384)

WORKLOADS = {
    "ward-2": linkage("blobs 50k × 2", 20, blobs(50_000, 2, 20), "ward"),
    "ward-32": linkage("blobs 20k × 32", 8, blobs(20_000, 32, 20), "ward"),
    "average-8": linkage("blobs 20k × 8", 5, blobs(20_000, 8, 20), "average"),
    "complete-8": linkage("blobs 20k × 8", 5, blobs(20_000, 8, 20), "complete"),
    "spectral-rbf": spectral("gamma=10; rings 3,000", 5, rings(3000), n_clusters=3, gamma=10),
    "spectral-2": by_neighbors("10 neighbours; rings 50k", 2, rings(50_000), n_clusters=3),
    "spectral-16": by_neighbors("10 neighbours; blobs 10k × 16", 5, blobs(10_000, 16, 8, 4)),
    "birch-x3": birch("threshold=0.5; X3", 1, lambda: datasets.million_blobs()[0], 0.5, 3),
    "birch-16": birch("threshold=4; blobs 200k × 16", 2, blobs(200_000, 16, 20), 4, 20),
    # Other shapes and kinds of input, held to the general target.
    "ward-normal": linkage("one normal cloud 15k × 32", 2, NORMAL, "ward"),
    "ward-small": linkage("blobs 1,500 × 8", 2, blobs(1500, 8, 3), "ward"),
    "ward-image": beside_sklearn(
        "AgglomerativeClustering",
        "on a grid; 300 × 300 pixels",
        2,
        image,
        n_clusters=20,
        connectivity=pixel_graph,
    ),
    "average-normal": linkage("one normal cloud 15k × 32", 2, NORMAL, "average"),
    "average-cosine": linkage("embeddings 10k × 384", 2, TEXTS, "average", "cosine"),
    "complete-cosine": linkage("embeddings 10k × 384", 2, TEXTS, "complete", "cosine"),
    "spectral-uniform": by_neighbors(
        "10 neighbours; uniform 50k × 2", 2, partial(data.uniform, 50_000, 2)
    ),
    "spectral-wide": spectral(
        "gamma=3; embeddings 5,000 × 384", 2, partial(data.embeddings, 5000, 384), gamma=3
    ),
    "spectral-small": spectral(
        "gamma=0.1; blobs 300 × 2", 2, blobs(300, 2, 3), n_clusters=3, gamma=0.1
    ),
    "birch-many": beside_sklearn(
        "Birch",
        "threshold=1.5; blobs 50k × 8",
        2,
        blobs(50_000, 8, 20),
        threshold=1.5,
        n_clusters=20,
    ),
    "birch-sparse": beside_sklearn(
        "Birch",
        "threshold=0.8; documents 3,000 × 10k",
        2,
        uneven_documents,
        threshold=0.8,
        n_clusters=20,
    ),
    # Sizes that the peers cannot reach.
    "large-ward": linkage("blobs 1M × 2", 0, blobs(1_000_000, 2, 20), "ward", has_peers=False),
    "large-average": linkage(
        "blobs 200k × 2", 0, blobs(200_000, 2, 20), "average", has_peers=False
    ),
    "large-complete": linkage(
        "blobs 200k × 2", 0, blobs(200_000, 2, 20), "complete", has_peers=False
    ),
    "large-rbf": spectral("gamma=10; rings 30k", 0, rings(30_000), False, n_clusters=3, gamma=10),
    "large-landmarks": spectral(
        "1,000 landmarks; rings 1M",
        0,
        rings(10**6),
        False,
        n_clusters=3,
        gamma=10,
        n_landmarks=1000,
    ),
}
