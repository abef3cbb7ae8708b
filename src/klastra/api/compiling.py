"""Compile the kernels ahead of use, by running everything once on tiny data."""

from itertools import product

import numpy as np
from scipy import sparse

from klastra import metrics
from klastra.api.pipeline import analyze
from klastra.cluster import KMeans, MiniBatchKMeans
from klastra.compute.progress import report

_K = 3


def warmup() -> None:
    """Fill the kernel cache, so that no later process has to wait for the compiler."""
    rng = np.random.default_rng(0)
    # Narrow and wide rows may take different kernels.
    cases = list(product((np.float64, np.float32), (2, 64)))
    for done, (dtype, width) in enumerate(cases):
        report("warming up", done, len(cases))
        rows = rng.normal(size=(300, width)).astype(dtype)
        for X in (rows, sparse.csr_matrix(rows)):
            _run_estimators(X)
        _run_scores(rows, rng.integers(_K, size=len(rows)))
    analyze(rng.normal(size=(60, 2)))


def _run_estimators(X: np.ndarray | sparse.csr_matrix) -> None:
    for model in (
        KMeans(_K, refine=True),
        KMeans(_K, init="farthest", metric="cosine"),
        MiniBatchKMeans(_K, batch_size=50),
    ):
        model.set_params(random_state=0).fit(X)
        model.predict(X)
        model.transform(X)
        model.score(X)


def _run_scores(X: np.ndarray, labels: np.ndarray) -> None:
    metrics.evaluate(X, labels)
    for metric in ("manhattan", "cosine", "sqeuclidean"):
        metrics.silhouette_score(X, labels, metric=metric)
