"""Values from scikit-learn 1.9.1 on the example data; Dunn's index is from brute force."""

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from klastra import (
    DBSCAN,
    AgglomerativeClustering,
    Birch,
    KMeans,
    MiniBatchKMeans,
    SpectralClustering,
    datasets,
    elbow,
    metrics,
)

X1, X2 = datasets.long_groups()[0], datasets.three_blobs()[0]
IRIS, SPECIES = scale(load_iris().data), load_iris().target
IRIS_LOWEST = [600, 222.3617, 139.8205, 114.09]


def four_scores(X, labels):
    scores = (
        metrics.silhouette_score,
        metrics.calinski_harabasz_score,
        metrics.davies_bouldin_score,
        metrics.dunn_score,
    )
    return [score(X, labels) for score in scores]


@pytest.mark.parametrize(
    ("X", "model", "sizes", "expected"),
    [
        (
            X2,
            KMeans(3, n_init=10, random_state=0),
            [500, 500, 500],
            [0.7333423486262539, 10633.868943793219, 0.3645102673195062, 0.14344847066749647],
        ),
        (
            X1,
            KMeans(2, n_init=50, tol=0, random_state=0),
            [494, 506],
            [0.4270730877908618, 886.9661372979564, 0.9324389060600777, 0.006952424053466188],
        ),
        (
            X1,
            SpectralClustering(2, gamma=10, random_state=0),
            [499, 501],
            [0.42967355323274, 658.0643390191713, 0.9970552748687121, 0.02160167738969632],
        ),
        (
            X1,
            DBSCAN(0.3, min_samples=10),
            [61, 440, 499],
            [0.41572411786070823, 310.90990033808214, 10.006292286691176, 0.008984053198533855],
        ),
        (
            X1,
            AgglomerativeClustering(2, linkage="average"),
            [1, 999],
            [0.6133148100972226, 11.630956266086663, 0.2685887719621862, 0.19740748199064373],
        ),
    ],
)
def test_scores(X, model, sizes, expected):
    labels = model.fit_predict(X)
    assert sorted(np.unique(labels, return_counts=True)[1]) == sizes
    assert four_scores(X, labels) == pytest.approx(expected, rel=1e-9)


def test_iris():
    models = [KMeans(k, n_init=100, random_state=0).fit(IRIS) for k in range(1, 5)]
    assert [model.inertia_ for model in models] == pytest.approx(IRIS_LOWEST, abs=0.005)
    assert metrics.matched_accuracy(SPECIES, models[2].labels_) == 125 / 150


@pytest.mark.parametrize("seed", range(5))
def test_the_elbow_of_iris(seed):
    result = elbow(IRIS, range(1, 11), random_state=seed)
    assert result.k == 3
    assert result.wcss[:4] == pytest.approx(IRIS_LOWEST, abs=0.005)


def test_three_blobs_are_three():
    three, four = (KMeans(k, n_init=10, random_state=0).fit_predict(X2) for k in (3, 4))
    for linkage in ("ward", "average"):
        merged = AgglomerativeClustering(3, linkage=linkage).fit_predict(X2)
        assert adjusted_rand_score(three, merged) > 0.99
    assert np.sign(np.subtract(four_scores(X2, three), four_scores(X2, four)))[:3].tolist() == [
        1,
        1,
        -1,
    ]


def test_mini_batches_and_birch_find_the_partition_of_a_million_rows():
    X = datasets.million_blobs()[0]
    full = KMeans(3, n_init=3, random_state=0).fit(X)
    quick = MiniBatchKMeans(3, n_init=20, batch_size=100, random_state=0).fit(X)
    assert metrics.matched_accuracy(full.labels_, quick.labels_) > 0.999
    assert metrics.matched_accuracy(full.labels_, Birch().fit_predict(X)) > 0.999
    assert metrics.match_clusters(full, quick).distances.max() < 0.15


def test_kmeans_cannot_find_the_rings_that_density_does():
    X, truth = datasets.rings()
    radii = np.linalg.norm(X, axis=1).reshape(3, 1000)
    assert radii.mean(axis=1) == pytest.approx([2, 4, 6], abs=0.03)
    assert radii.std(axis=1) == pytest.approx([0.2] * 3, abs=0.02)
    assert adjusted_rand_score(truth, DBSCAN(0.5).fit_predict(X)) > 0.99
    assert adjusted_rand_score(truth, SpectralClustering(3, gamma=10).fit_predict(X)) == 1
    assert adjusted_rand_score(truth, KMeans(3, random_state=0).fit_predict(X)) < 0.1


def test_overlapping_groups_are_one_class():
    X, labels = datasets.overlapping_groups()
    assert X.shape == (10_000, 2)
    assert not labels.any()
