"""Compile the kernels ahead of use, by running each path once on little data that takes it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

import klastra
from klastra import metrics
from klastra.compute.progress import quietly, report
from klastra.neighbors.metric import choose_metric
from klastra.neighbors.regions import Regions

Matrix: TypeAlias = np.ndarray | sparse.csr_matrix

_K = 8
_FEWEST = 100  # rows, whose whole matrix of distances is used
_ONE_BLOCK = 300  # rows, which run in drivers that are compiled whole
_SEVERAL_BLOCKS = 8_192  # rows, which are also enough for a sketch
_SKETCHED = 128  # centres, from which wide rows are sketched
_SCREENED = 1_024  # rows, from which searches screen
_COLUMNS = 64


def warmup() -> None:
    """Fill the kernel cache, so that no later process has to wait for the compiler."""
    steps = list(_steps())
    for done, step in enumerate(steps):
        report("warming up", done, len(steps))
        step()


def _steps() -> Iterator[Callable[[], object]]:
    noise = np.random.default_rng(0).normal(size=(_SEVERAL_BLOCKS, _COLUMNS))
    # Only rows whose variance lies along a few axes are sketched.
    wide = np.tile(noise, 4) * 0.9 ** np.arange(4 * _COLUMNS)
    scattered = sparse.csr_matrix(noise * (noise > 2))
    for dtype in (np.float64, np.float32):
        for X in (noise.astype(dtype), scattered.astype(dtype)):
            yield partial(_run_estimators, X[:_ONE_BLOCK])
            yield partial(_run_estimators, X)
            yield partial(_run_scores, X[:_ONE_BLOCK])
        yield partial(_run_regions, noise[:_ONE_BLOCK, :2].astype(dtype))
        yield partial(_run_mixtures, noise.astype(dtype))
        yield partial(_run_estimators, wide.astype(dtype), 4 * _K)
        yield partial(_run_sketched, wide.astype(dtype, order="F"))
        yield partial(_run_estimators, sparse.eye(4 * _K, 2**15, dtype=dtype, format="csr"))
        yield from _search_steps(noise.astype(dtype), scattered.astype(dtype))
    for X in (noise[:_ONE_BLOCK, :2], noise[:_SCREENED, :12]):
        yield partial(_run_choice, X + 9 * (np.arange(len(X)) % 2)[:, None])


def _search_steps(noise: np.ndarray, scattered: Matrix) -> Iterator[Callable[[], object]]:
    # Only groups that lie apart make a spanning tree search beyond the lists of neighbours.
    apart = 30 * np.eye(3, _COLUMNS, dtype=noise.dtype)[np.arange(len(noise)) % 3]
    noise, scattered = noise + apart, scattered + sparse.csr_matrix(apart)
    few = noise[:_ONE_BLOCK]
    given = cdist(few, few).astype(noise.dtype)
    for X, metric in [
        (few[:, :2], "euclidean"),
        (few, "manhattan"),
        (few[:_FEWEST], "euclidean"),
        (noise[:_SCREENED], "euclidean"),
        (noise[:_SCREENED], "cosine"),
        (sparse.hstack([scattered[:_ONE_BLOCK]] * 2, "csr"), "euclidean"),
        (given, "precomputed"),
        (sparse.csr_matrix(given), "precomputed"),
    ]:
        yield partial(_run_searches, X, metric)
        yield partial(_run_linkages, X, metric)
    for X in (noise[:_SCREENED, :2], noise[:_SCREENED], scattered[:_ONE_BLOCK]):
        yield partial(_run_spectral_and_birch, X)
    yield partial(_run_spectral_and_birch, sparse.hstack([scattered[:_SCREENED]] * 2, "csr"))
    yield partial(klastra.neighbors.nearest_neighbors, noise[:, :2], 2)
    # Rows that are too few for all principal axes, in more components than clusters.
    yield partial(_run_components, noise[: _SCREENED // 2])
    for X in (noise[:, :2], noise[:, :16] * 0.5 ** np.arange(16)):  # enough rows to merge in rounds
        yield partial(klastra.linkage, X, "ward")
    yield partial(klastra.linkage, noise[: 2 * _SCREENED], "average", "canberra")  # a long chain


def _run_searches(X: Matrix, metric: str) -> None:
    weights = np.ones(X.shape[0])
    klastra.neighbors.radius_neighbors(X, 1, metric=metric)
    klastra.DBSCAN(metric=metric).fit(X)
    centres = None if metric == "precomputed" else "both"
    for model in (
        klastra.DBSCAN("auto", metric=metric).fit(X, sample_weight=weights),
        klastra.HDBSCAN(metric=metric, store_centers=centres, allow_single_cluster=True).fit(X),
        klastra.AgglomerativeClustering(linkage="single", metric=metric).fit(X),
        klastra.Genie(metric=metric).fit(X),
    ):
        if metric != "precomputed":
            model.predict(X)
    klastra.HDBSCAN(metric=metric).fit(X, sample_weight=weights.cumsum() - 1).dbscan_clustering(1)


def _run_linkages(X: Matrix, metric: str) -> None:
    if metric != "precomputed" or isinstance(X, np.ndarray):
        for graph in (None, sparse.eye(X.shape[0], k=1)):
            klastra.AgglomerativeClustering(
                linkage="average", metric=metric, connectivity=graph
            ).fit(X)


def _run_spectral_and_birch(X: Matrix) -> None:
    for model in (
        klastra.Birch(threshold=0.1),
        klastra.SpectralClustering(gamma="auto"),
        klastra.SpectralClustering(affinity="nearest_neighbors", n_landmarks=_ONE_BLOCK),
    ):
        model.fit(X).predict(X)


def _run_components(X: np.ndarray) -> None:
    with quietly():
        klastra.SpectralClustering(2, affinity="nearest_neighbors").fit(np.tile(X, 2))


def _run_estimators(X: Matrix, k: int = _K) -> None:
    for model in (
        klastra.KMeans(k, n_init=2, refine=True),
        klastra.KMeans(k, init="farthest", metric="cosine"),
        klastra.MiniBatchKMeans(k, batch_size=X.shape[0] // 2),
    ):
        model.set_params(max_iter=3, random_state=0).fit(X)
        model.predict(X)
        model.transform(X)
        model.score(X)
    klastra.MiniBatchKMeans(k, reassignment_ratio=1, random_state=0).partial_fit(X)


def _run_mixtures(X: np.ndarray) -> None:
    for rows in (X[:_ONE_BLOCK, :2], X):
        klastra.GaussianMixture(2, tol=1e9, random_state=0).fit(rows)


def _run_regions(X: np.ndarray) -> None:
    Regions.of(X, choose_metric(X, "euclidean", {}), 0.1, 2, 1).homes(X)


def _run_choice(X: np.ndarray) -> None:
    for algorithms in (None, "hdbscan"):
        klastra.AutoCluster(algorithms=algorithms).fit(X)


def _run_sketched(X: np.ndarray) -> None:
    klastra.KMeans(_SKETCHED, max_iter=2, random_state=0).fit(X)


def _run_scores(X: Matrix) -> None:
    labels = np.arange(X.shape[0]) % _K
    for dtype in (np.int32, np.int64):
        metrics.evaluate(X, labels.astype(dtype))
    for metric in ("manhattan", "cosine", "sqeuclidean"):
        metrics.silhouette_score(X, labels, metric=metric)
    distances = np.abs(np.subtract.outer(labels, labels)).astype(X.dtype)
    metrics.silhouette_score(distances, labels, metric="precomputed")
