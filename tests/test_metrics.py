import math
import tracemalloc
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import reference
import sklearn.metrics
from numpy.testing import assert_allclose, assert_array_equal
from reference import KINDS, awkward, sparse_counts
from scipy import sparse
from scipy.spatial.distance import cdist

from klastra import KMeans, metrics

SCORES = [
    metrics.silhouette_score,
    metrics.calinski_harabasz_score,
    metrics.davies_bouldin_score,
    metrics.dunn_score,
]


def all_scores(X, labels, **options):
    return [score(X, labels, **options) for score in SCORES]


def column(*values):
    return np.array(values, dtype=float)[:, None]


def uneven_labels(X, seed):
    """Clusters of every size from one row up, partly following the data and partly at random."""
    random = np.random.default_rng(seed)
    labels = np.searchsorted(np.quantile(X[:, 0], [0.02, 0.3, 0.35]), X[:, 0])
    scattered = random.random(len(X)) < [0, 0.1, 0.9][seed % 3]
    labels[scattered] = random.geometric(0.03, scattered.sum())
    labels[0] = -7
    return labels


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", "sqeuclidean"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_silhouette_and_dunn_against_brute_force(seed, kind, metric):
    X = awkward(kind, seed)
    labels, distances = uneven_labels(X, seed), cdist(X, X, metric)
    values = metrics.silhouette_samples(X, labels, metric=metric)
    tolerance = 1e-5 if (kind, metric) == ("offset", "sqeuclidean") else 1e-9
    assert_allclose(values, reference.silhouettes(distances, labels), atol=tolerance)
    if distances[labels[:, None] == labels].any():
        expected = reference.dunn(distances, labels)
        assert metrics.dunn_score(X, labels, metric=metric) == pytest.approx(expected, 1e-9, 0)


@pytest.mark.parametrize(("rows", "columns"), [(5003, 2), (4099, 3), (1500, 600)])
@pytest.mark.parametrize("seed", range(3))
def test_many_strips_spans_and_leaves(rows, columns, seed):
    X = awkward("blobs", seed, rows, columns)
    labels, distances = uneven_labels(X, seed), cdist(X, X)
    values = metrics.silhouette_samples(X, labels)
    assert_allclose(values, reference.silhouettes(distances, labels), atol=1e-11)
    assert metrics.dunn_score(X, labels) == pytest.approx(reference.dunn(distances, labels))


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("cosine", {}),
        ("l1", {}),
        ("correlation", {}),
        ("canberra", {}),
        ("seuclidean", {}),
        ("mahalanobis", {}),
        ("haversine", {}),
        ("minkowski", {"p": 1}),
        ("minkowski", {"p": 3}),
        ("minkowski", {"p": 2, "w": [1, 5]}),
        (lambda a, b, power: np.abs(a - b).sum() ** power, {"power": 0.5}),
    ],
)
def test_any_metric_of_scikit_learn(metric, options):
    X = awkward("blobs", 0, 90, 5 if metric == "correlation" else 2) / 7
    X[:3] *= metric != "cosine"
    labels = np.arange(90) % 4
    expected = sklearn.metrics.silhouette_samples(X, labels, metric=metric, **options)
    assert_allclose(
        metrics.silhouette_samples(X, labels, metric=metric, **options), expected, atol=1e-9
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "sqeuclidean"])
@pytest.mark.parametrize("columns", [12, 400])
def test_sparse_equals_dense(metric, columns):
    X = sparse_counts(0, columns=columns)
    labels = X[:, :6].toarray().argmax(axis=1)
    for score in (metrics.silhouette_samples, metrics.dunn_score):
        assert_allclose(score(X, labels, metric=metric), score(X.toarray(), labels, metric=metric))
    assert metrics.evaluate(X, labels) == pytest.approx(metrics.evaluate(X.toarray(), labels))


def test_precomputed_distances_are_used_and_left_alone():
    X = awkward("blobs", 1, 200, 3)
    labels, distances = uneven_labels(X, 0) - 1, cdist(X, X)
    distances.flags.writeable = False
    for given in (distances, sparse.csr_array(distances)):
        for options in ({}, {"noise": "exclude"}):
            for score in (metrics.silhouette_samples, metrics.dunn_score):
                found = score(given, labels, metric="precomputed", **options)
                assert_allclose(found, score(X, labels, **options))
    for bad, cause in [(distances + 1, "diagonal"), (-distances, "negative"), (X, "square")]:
        with pytest.raises(ValueError, match=cause):
            metrics.silhouette_score(bad, labels, metric="precomputed")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("kind", ["blobs", "ties", "outliers"])
@pytest.mark.parametrize("seed", range(4))
def test_centroid_scores_against_their_definitions(seed, kind, dtype):
    X = awkward(kind, seed, columns=[3, 8, 37, 70][seed], dtype=dtype)
    labels = np.random.default_rng(seed).integers(5, size=len(X)) * 1000
    exact = X.astype(np.float64)
    groups = [exact[labels == label] for label in np.unique(labels)]
    centroids = np.array([group.mean(axis=0) for group in groups])
    gaps = [np.linalg.norm(group - group.mean(axis=0), axis=1) for group in groups]
    radii = np.array([gap.mean() for gap in gaps])
    likeness = (radii + radii[:, None]) / (cdist(centroids, centroids) + np.diag(radii + np.inf))
    assert metrics.wcss(X, labels) == pytest.approx(sum(gap @ gap for gap in gaps))
    assert metrics.davies_bouldin_score(X, labels) == pytest.approx(likeness.max(axis=1).mean())
    expected = sklearn.metrics.calinski_harabasz_score(exact, labels)
    assert metrics.calinski_harabasz_score(X, labels) == pytest.approx(expected)


def test_davies_bouldin_with_thousands_of_clusters():
    X = awkward("blobs", 0, 5000, 6)
    labels = np.arange(5000) % 1700
    expected = sklearn.metrics.davies_bouldin_score(X, labels)
    assert metrics.davies_bouldin_score(X, labels) == pytest.approx(expected)


@pytest.mark.parametrize(("factor", "shift"), [(1, 0), (1, 1e9), (1e-9, 0), (1e-9, 1), (1e100, 0)])
@pytest.mark.parametrize("width", [1, 9])
def test_neither_origin_nor_unit_matters(factor, shift, width):
    X = np.tile(column(0, 1, 10, 11) * factor + shift, width)
    assert all_scores(X, [0, 0, 1, 1]) == pytest.approx([0.899749, 200, 0.1, 9], rel=1e-6)


def test_degenerate_clusters():
    labels = [0, 0, 1, 1]
    assert metrics.davies_bouldin_score(column(-1, 1, -5, 5), labels) == math.inf
    assert all_scores(column(0, 0, 9, 9), labels) == [1, math.inf, 0, math.inf]
    assert all_scores(column(*[0.1] * 7, *[0.7] * 3), [0] * 7 + [1] * 3)[1] == math.inf
    assert all_scores(column(3, 3, 3, 3), labels) == [0, 0, math.inf, 0]


def test_noise_is_a_cluster_unless_excluded():
    X = awkward("blobs", 2, 200, 3)
    labels = np.arange(200) % 4 - 1
    kept = labels >= 0
    assert all_scores(X, labels) == all_scores(X, labels + 1)
    without = all_scores(X[kept], labels[kept])
    assert all_scores(X, labels, noise="exclude") == without
    assert_array_equal(np.isnan(metrics.silhouette_samples(X, labels, noise="exclude")), ~kept)
    assert list(metrics.evaluate(X, labels).values()) == [
        3,
        0.25,
        *without,
        metrics.wcss(X[kept], labels[kept]),
        metrics.dbcv_score(X, labels),
    ]


@pytest.mark.parametrize("labels", [[-1] * 4, [0] * 4, [0, 1, 2, 3], [0, 0, -1, -1]])
def test_evaluate_gives_nan_for_what_is_undefined(labels):
    scores = metrics.evaluate(column(0, 1, 10, 11), labels)
    assert math.isnan(scores["silhouette"]) and math.isnan(scores["dunn"])
    assert scores["noise_share"] == labels.count(-1) / 4


def test_labels_of_any_type():
    X, numbers = awkward("blobs", 3, 60, 2), np.arange(60) % 2
    names = np.array(["b", "a"])[numbers]
    for labels in (
        names,
        list(names),
        pd.Categorical(names),
        pd.Series(names),
        numbers > 0,
        numbers / 2,
        numbers * 2**40,
        numbers.astype(np.uint8) * 255,
    ):
        assert all_scores(X, labels, noise="exclude") == pytest.approx(all_scores(X, numbers))


def test_a_sample_is_scikit_learns_while_it_loses_nothing():
    X = awkward("blobs", 4, 2000, 3)
    labels, options = np.arange(2000) % 3, {"sample_size": 300, "random_state": 5}
    expected = sklearn.metrics.silhouette_score(X, labels, **options)
    assert metrics.silhouette_score(X, labels, **options) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_a_sample_never_loses_a_small_cluster(seed):
    X = np.random.default_rng(seed).normal(size=(20_000, 2))
    X[10_000:] += 100
    labels = np.repeat([0, 1], 10_000)
    labels[:3] = 2  # Inside cluster 0, so it sets b for half of all rows.
    sampled = metrics.silhouette_score(X, labels, sample_size=500, random_state=seed)
    assert sampled == pytest.approx(metrics.silhouette_score(X, labels), abs=0.03)


@pytest.mark.parametrize("clusters", [3, 600, 10_000])
def test_memory_is_linear(clusters):
    X, labels = awkward("blobs", 0, 20_000, 2), np.arange(20_000) % clusters
    metrics.evaluate(X[:9], np.arange(9) % 2)
    tracemalloc.start()
    metrics.silhouette_score(X, labels)
    metrics.dunn_score(X, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * len(X)


@pytest.mark.parametrize("score", [*SCORES, metrics.wcss, metrics.evaluate])
@pytest.mark.filterwarnings("error")
def test_bad_input_is_named(score):
    X, labels = column(0, 1, 10, 11), [0, 0, 1, 1]
    for given, cause in [
        ((column(0, 1, np.nan, 3), labels), "NaN.* row 2"),
        ((column(0, np.inf, 2, 3), labels), "infinity in row 1"),
        ((X * 1e307, labels), "overflow"),
        ((X * 1e-200, labels), "underflow"),
        ((X[:0], []), "0 sample"),
        ((X, labels[:3]), "4 rows, but there are 3 labels"),
        ((X, [0, 0, 1, np.nan]), "NaN"),
        ((X, ["a", "a", "b", None]), "missing"),
    ]:
        with pytest.raises(ValueError, match=cause):
            score(*given)
    if score in SCORES:
        with pytest.raises(ValueError, match="Number of labels is 1"):
            score(X, [0] * 4)


@pytest.mark.parametrize("seed", range(12))
def test_matched_accuracy_against_every_pairing(seed):
    random = np.random.default_rng(seed)
    truth, found = (random.integers(random.integers(1, 6), size=15) for _ in range(2))
    best = max(np.mean(np.array(pairing)[found] == truth) for pairing in permutations(range(5)))
    assert metrics.matched_accuracy(truth.astype(str), found) == pytest.approx(best)


def test_noise_matches_no_class():
    assert metrics.matched_accuracy([0, 0, 1, 1], [5, 5, -1, -1]) == 0.5
    assert metrics.matched_accuracy([0, 0, -1, -1], [5, 5, -1, -1]) == 1
    assert metrics.matched_accuracy([0, 0, -1, -1], [5, 5, 6, 6]) == 1


def test_match_clusters_pairs_one_to_one():
    match = metrics.match_clusters(column(0, 2, 50), column(5, 1.5))
    assert [part.tolist() for part in match] == [[0, 1], [1, 0], [1.5, 3]]
    with pytest.raises(ValueError, match="fitted"):
        metrics.match_clusters(KMeans(), column(0))


@pytest.mark.parametrize("score", [metrics.silhouette_score, metrics.dunn_score])
def test_a_metric_that_gives_nan_is_named(score):
    X = awkward("blobs", 0, 30, 5)
    X[5] = 1
    with pytest.raises(ValueError, match="'correlation' gives NaN"):
        score(X, np.arange(30) % 2, metric="correlation")


@pytest.mark.parametrize(("metric", "zero_rows"), [("cosine", 0), ("cosine", 1), ("canberra", 0)])
def test_dunn_with_other_metrics_over_several_chunks(metric, zero_rows):
    X, labels = awkward("blobs", 0, 2100, 16), np.arange(2100) % 3
    X[:zero_rows] = 0
    expected = reference.dunn(sklearn.metrics.pairwise_distances(X, metric=metric), labels)
    assert metrics.dunn_score(X, labels, metric=metric) == pytest.approx(expected)


def test_very_wide_sparse_rows_take_little_memory():
    X, labels = (
        sparse.random_array(
            (300, 2**20), density=1e-5, random_state=np.random.default_rng(0), format="csr"
        ),
        np.arange(300) % 50,
    )
    expected = sklearn.metrics.silhouette_score(X, labels, metric="cosine")
    within = X.power(2).sum() - sum(
        sparse.coo_array(X[labels == label].sum(axis=0)).power(2).sum() / 6 for label in range(50)
    )
    metrics.evaluate(X, labels), metrics.silhouette_score(X, labels, metric="cosine")
    tracemalloc.start()
    assert metrics.silhouette_score(X, labels, metric="cosine", working_memory=9) == pytest.approx(
        expected, abs=1e-12
    )
    assert metrics.evaluate(X, labels)["wcss"] == pytest.approx(within)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
