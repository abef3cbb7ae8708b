"""A read-only memory-mapped array is used where it lies."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from klastra import AutoCluster, Birch, GaussianMixture, KMeans, MiniBatchKMeans, metrics

TRUTH = np.arange(600_000) % 3
SOME = 20_000


@pytest.fixture(scope="module", params=[np.float32, np.float64])
def X(request, tmp_path_factory):
    """Large enough for work space of a fixed size not to count."""
    path = tmp_path_factory.mktemp("maps") / "rows.npy"
    rows = np.zeros((len(TRUTH), 64), request.param)
    rows[:, :2] = np.random.default_rng(0).random((len(TRUTH), 2)) + 30 * TRUTH[:, None]
    np.save(path, rows)
    yield np.load(path, mmap_mode="r")
    path.unlink()


def without_copy(call, X, *more, share=0.75):
    call(X[:SOME], *(one[:SOME] for one in more))  # Loading kernels takes memory too.
    tracemalloc.start()
    try:
        result = call(X, *more)
        assert tracemalloc.get_traced_memory()[1] < share * X.nbytes
    finally:
        tracemalloc.stop()
    return result


@pytest.mark.parametrize(
    "model",
    [
        KMeans(3, random_state=0),
        MiniBatchKMeans(3, random_state=0),
        GaussianMixture(3, covariance_type="diag", random_state=0),
        Birch(threshold=5),
        AutoCluster(3, algorithms="kmeans"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_estimators(X, model):
    model = without_copy(clone(model).fit, X)
    labels = without_copy(model.predict, X)
    assert adjusted_rand_score(TRUTH[-SOME:], labels[-SOME:]) == 1


def test_many_centres_make_no_rounded_copy(X):
    model = KMeans(32, max_iter=2, random_state=0)
    labels = without_copy(model.fit_predict, X, share=0.24)  # It would be a quarter, or a half.
    np.testing.assert_array_equal(labels, model.fit_predict(np.array(X)))


@pytest.mark.parametrize(
    "score",
    [
        partial(metrics.calinski_harabasz_score, noise="exclude"),
        partial(metrics.davies_bouldin_score, noise="exclude"),
        metrics.wcss,
        partial(metrics.silhouette_score, metric="sqeuclidean"),
        partial(metrics.evaluate, sample_size=300),
    ],
)
def test_scores(X, score):
    labels = np.where(np.arange(len(X)) % 50, TRUTH, -1)
    assert without_copy(score, X, labels) == score(np.array(X), labels)
