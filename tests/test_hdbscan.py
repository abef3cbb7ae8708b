import hierarchy_reference as reference
import numpy as np
import pytest
import sklearn.cluster
from hierarchy_reference import renumbered
from numpy.testing import assert_allclose, assert_array_equal
from reference import KINDS, SEARCHES, awkward, searchable
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

from klastra import DBSCAN, HDBSCAN
from klastra.neighbors import frame

BLOBS, TRUTH = make_blobs(300, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)


@parametrize_with_checks([HDBSCAN(), HDBSCAN(store_centers="both", allow_single_cluster=True)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def assert_as_defined(model, expected):
    labels, strengths, scores = expected
    assert renumbered(model.labels_) == renumbered(labels)
    assert (np.diff(np.bincount(model.labels_[labels >= 0])) <= 0).all()
    assert_allclose(model.probabilities_, strengths, atol=1e-9)
    assert ((model.outlier_scores_ >= 0) & (model.outlier_scores_ <= 1)).all()
    if scores.max() < 1:  # No level is 0.
        assert_allclose(model.outlier_scores_[scores > 0], scores[scores > 0], atol=1e-9)


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("kind", KINDS)
def test_each_search_gives_the_definition(search, kind, few_rows, monkeypatch):
    monkeypatch.setattr(frame, "_LEAST_WORK", 0)
    X, metric, distances = searchable(search, kind, 0, 150)
    model = HDBSCAN(6, 4, metric=metric).fit(X)
    assert_as_defined(model, reference.hdbscan(distances, 6, 4))
    if search != "given":
        assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("seed", range(40))
def test_each_option_gives_the_definition(seed, few_rows):
    random = np.random.default_rng(seed)
    X = awkward("blobs", seed, 110, 2)
    X = (2 * X).round() / 2 if seed % 3 == 0 else X
    least, min_samples = int(random.integers(2, 15)), int(random.integers(1, 9))
    method, single = str(random.choice(["eom", "leaf"])), bool(random.integers(2))
    epsilon, alpha = random.choice([0, 0, 0.5, 0.9, 1.4, 30]), random.choice([1, 1, 0.5, 2])
    most = None if single else random.choice([None, 12, 30])
    model = HDBSCAN(least, min_samples, epsilon, most, alpha=alpha, allow_single_cluster=single)
    model.set_params(cluster_selection_method=method).fit(X)
    options = method, epsilon, most or np.inf, single, alpha
    assert_as_defined(model, reference.hdbscan(cdist(X, X), least, min_samples, *options))


@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_without_ties_all_is_as_in_scikit_learn(method):
    X = awkward("blobs", 0, 1500, 3)
    parameters = {"min_samples": 1, "cluster_selection_method": method, "store_centers": "both"}
    model = HDBSCAN(12, **parameters).fit(X)
    expected = sklearn.cluster.HDBSCAN(12, copy=True, **parameters).fit(X)
    assert renumbered(model.labels_) == renumbered(expected.labels_)
    assert_allclose(model.probabilities_, expected.probabilities_)
    pairing = [expected.labels_[model.labels_ == label][0] for label in range(len(model.medoids_))]
    assert_allclose(model.centroids_, expected.centroids_[pairing])
    assert_array_equal(model.medoids_, expected.medoids_[pairing])


def test_row_order_never_changes_the_partition():
    X, random = BLOBS.round(), np.random.default_rng(0)
    model = HDBSCAN(10).fit(X)
    for _ in range(20):
        order = random.permutation(len(X))
        shuffled = HDBSCAN(10).fit(X[order])
        assert renumbered(shuffled.labels_) == renumbered(model.labels_[order])
        assert_array_equal(shuffled.outlier_scores_, model.outlier_scores_[order])


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
@pytest.mark.parametrize("seed", range(6))
def test_weights_are_repeated_rows(seed, metric, few_rows):
    X = awkward("blobs", seed, 200, 2)
    weights = np.random.default_rng(seed).choice([0, 1, 1, 1, 2, 3, 9], len(X))
    copies = np.repeat(np.arange(len(X)), weights)
    given = (lambda rows: cdist(rows, rows)) if metric == "precomputed" else (lambda rows: rows)
    parameters = {"min_cluster_size": 8, "min_samples": (4, 12)[seed % 2], "metric": metric}
    model = HDBSCAN(**parameters).fit(given(X), sample_weight=weights)
    expected = HDBSCAN(**parameters).fit(given(X[copies]))
    assert renumbered(model.labels_[copies]) == renumbered(expected.labels_)
    assert_allclose(model.probabilities_[copies], expected.probabilities_)
    assert_allclose(model.outlier_scores_[copies], expected.outlier_scores_)
    for cut in (0.2, 0.6):
        assert renumbered(model.dbscan_clustering(cut)[copies]) == [
            *expected.dbscan_clustering(cut)
        ]
    if metric == "euclidean":
        assert_array_equal(model.predict(X), model.labels_)


def test_fractional_weights_scale_with_the_sizes():
    model = HDBSCAN(2).fit(BLOBS, sample_weight=np.full(len(BLOBS), 0.1))
    assert_array_equal(model.labels_, HDBSCAN(20).fit_predict(BLOBS))


@pytest.mark.parametrize("cut", [0.3, 0.7, 2])
def test_a_cut_is_dbscan_without_border_rows(cut):
    dbscan = DBSCAN(cut, min_samples=6).fit(BLOBS)
    cores = np.full(len(BLOBS), -1)
    cores[dbscan.core_sample_indices_] = dbscan.labels_[dbscan.core_sample_indices_]
    cores[np.bincount(cores + 1)[cores + 1] < 3] = -1
    assert HDBSCAN(6).fit(BLOBS).dbscan_clustering(cut, 3).tolist() == renumbered(cores)


def test_outlier_scores_still_rank_rows_beside_duplicates():
    X = np.array([0.0] * 20 + [1, 3, 40] + [100] * 20)[:, None]
    scores = HDBSCAN().fit(X).outlier_scores_
    assert_allclose(scores[19:24], [0, 1 - 0.5 / 1, 1 - 0.5 / 3, 1 - 0.5 / 40, 0])
    assert not HDBSCAN().fit(np.ones((9, 2))).outlier_scores_.any()


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_rows_with_nan_or_infinity_get_labels_of_their_own(form):
    X = np.vstack([[[np.inf, 0], [np.nan, np.inf], [np.inf, -np.inf]], BLOBS])
    model = HDBSCAN(store_centers="centroid").fit(form(X))
    assert model.labels_.tolist() == [-2, -3, -2, *HDBSCAN().fit_predict(BLOBS)]
    assert_array_equal(model.probabilities_[:3], [0, np.nan, 0])
    assert model.dbscan_clustering(1)[:3].tolist() == [-2, -3, -2]
    assert_array_equal(model.predict(form(X)), model.labels_)
    assert model.centroids_.shape == (3, 2)


def test_predict_labels_new_rows_and_rejects_far_ones():
    X = BLOBS[:200].copy()
    model = HDBSCAN(15).fit(X)
    X[:] = 0
    assert adjusted_rand_score(TRUTH[200:], model.predict(BLOBS[200:])) > 0.97
    assert model.predict([[9, 9], [-30, 0], [1e12, 0]]).tolist() == [-1, -1, -1]


def test_after_a_fit_of_only_noise_every_usable_row_is_noise():
    model = HDBSCAN(200, 5).fit(BLOBS)
    assert (model.labels_ == -1).all()
    assert model.predict([BLOBS[0], [np.inf, 0], [0, np.nan]]).tolist() == [-1, -2, -3]


def test_sparse_distances():
    graph = kneighbors_graph(BLOBS, 150, mode="distance")
    assert_array_equal(
        HDBSCAN(metric="precomputed").fit_predict(graph), HDBSCAN().fit_predict(BLOBS)
    )
    with pytest.raises(ValueError, match="3 connected components"):
        HDBSCAN(metric="precomputed").fit(kneighbors_graph(BLOBS, 6, mode="distance"))
    with pytest.raises(ValueError, match="fewer than 290 neighbors"):
        HDBSCAN(290, metric="precomputed").fit(graph)
    model = HDBSCAN(5, 290, metric="precomputed", metric_params={"max_distance": 1}).fit(graph)
    assert adjusted_rand_score(TRUTH, model.labels_) > 0.9


def test_missing_dense_distances_part_the_clusters_and_the_matrix_is_unchanged():
    distances = np.where(TRUTH[:, None] == TRUTH, cdist(BLOBS, BLOBS), np.inf)
    distances.flags.writeable = False
    with pytest.warns(UserWarning, match="infinite"):
        labels = HDBSCAN(20, metric="precomputed", copy=False).fit_predict(distances)
    assert renumbered(labels) == renumbered(TRUTH)


@pytest.mark.parametrize("metric", ["cityblock", "cosine", "seuclidean", "canberra"])
def test_medoids_follow_the_metric(metric):
    model = HDBSCAN(25, metric=metric, store_centers="medoid").fit(BLOBS + 20)
    distances = cdist(BLOBS + 20, BLOBS + 20, metric)
    for label, medoid in enumerate(model.medoids_):
        members = model.labels_ == label
        sums = distances[np.ix_(members, members)] @ model.probabilities_[members]
        assert_array_equal(medoid, BLOBS[members][sums.argmin()] + 20)
    assert len(model.medoids_) > 1
