import hierarchy_reference as reference
import numpy as np
import pytest
import sklearn.cluster
from hierarchy_reference import renumbered
from numpy.testing import assert_allclose, assert_array_equal
from reference import awkward
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

from klastra import AgglomerativeClustering, Genie, datasets


@parametrize_with_checks(
    [AgglomerativeClustering(linkage="single"), Genie(), Genie(metric="precomputed")],
    expected_failed_checks=lambda estimator: (
        {"check_clustering": "It passes rows, not distances."}
        if estimator.metric == "precomputed"
        else {}
    ),
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def fit_both(X, **parameters):
    parameters |= {"linkage": "single", "compute_distances": True}
    model = AgglomerativeClustering(**parameters).fit(X)
    expected = sklearn.cluster.AgglomerativeClustering(**parameters).fit(X)
    assert_allclose(model.distances_, expected.distances_, atol=1e-12)
    for name in ("n_clusters_", "n_leaves_", "n_connected_components_"):
        assert getattr(model, name) == getattr(expected, name)
    return model, expected


@pytest.mark.parametrize(
    "metric", ["euclidean", "manhattan", "cosine", "canberra", "precomputed", pairwise_distances]
)
@pytest.mark.parametrize("columns", [3, 40])
def test_tree_and_numbering_are_scikit_learns(metric, columns):
    X = awkward("blobs", 0, 800, columns)
    X = np.triu(cdist(X, X)) if metric == "precomputed" else X
    model, expected = fit_both(X, n_clusters=11, metric=metric)
    assert_array_equal(model.children_, expected.children_)
    assert_array_equal(model.labels_, expected.labels_)
    assert hasattr(model, "predict") == (metric not in ("precomputed", pairwise_distances))


def test_a_threshold_and_scipys_format():
    X = awkward("blobs", 0, 500, 2)
    model, expected = fit_both(X, n_clusters=None, distance_threshold=0.4)
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.linkage_matrix_, hierarchy.linkage(X, "single"))


@pytest.mark.filterwarnings("ignore:the number of connected components")
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "precomputed"])
@pytest.mark.parametrize("neighbors", [2, 30])
def test_connectivity(metric, neighbors):
    X = awkward("blobs", 0, 200, 4)
    graph = kneighbors_graph(X[:, :2], neighbors)
    X = cdist(X, X) if metric == "precomputed" else X
    model, expected = fit_both(X, n_clusters=9, metric=metric, connectivity=graph)
    assert_array_equal(model.labels_, expected.labels_)


@pytest.mark.parametrize("estimator", [AgglomerativeClustering(linkage="single"), Genie()])
def test_ties_still_give_exactly_k_clusters(estimator):
    X = np.arange(6.0)[:, None]
    for k in range(1, 7):
        labels = estimator.set_params(n_clusters=k).fit_predict(X)
        assert sorted(set(labels)) == list(range(k))
        assert np.count_nonzero(np.diff(labels)) == k - 1
        assert len(set(estimator.cut(7 - k))) == 7 - k
    with pytest.raises(ValueError, match="more clusters than rows"):
        estimator.set_params(n_clusters=7).fit(X)


@pytest.mark.parametrize("threshold", [0, 0.1, 0.3, 0.55, 1])
@pytest.mark.parametrize("seed", range(4))
def test_genie_follows_its_definition(threshold, seed):
    X = awkward("outliers" if seed else "blobs", seed, 140, 2 + seed)
    model = Genie(5, gini_threshold=threshold).fit(X)
    for k in (2, 5, 31):
        assert renumbered(model.cut(k)) == renumbered(reference.genie(cdist(X, X), k, threshold))
    assert hierarchy.is_valid_linkage(model.linkage_matrix_)
    assert hierarchy.is_monotonic(model.linkage_matrix_)


def test_genie_is_not_led_astray_by_outliers():
    X, truth = datasets.rings()
    X = np.vstack([X, [[30, 0], [0, -40]]])
    assert adjusted_rand_score(truth, Genie(3).fit_predict(X)[:-2]) > 0.99
    assert adjusted_rand_score(truth, Genie(3, gini_threshold=1).fit_predict(X)[:-2]) == 0


@pytest.mark.parametrize("estimator", [AgglomerativeClustering(9, linkage="single"), Genie(9)])
def test_predict_gives_the_label_of_the_nearest_training_row(estimator):
    X, new = np.split(awkward("blobs", 0, 1000, 3), 2)
    labels = estimator.fit_predict(X)
    assert_array_equal(estimator.predict(X), labels)
    expected, X[:] = labels[cdist(new, X).argmin(axis=1)], 0
    assert_array_equal(estimator.predict(new), expected)


def test_of_equally_near_training_rows_the_first_gives_the_label():
    grid = np.indices((40, 40)).reshape(2, -1).T
    X, new = (
        np.random.default_rng(0).permutation(grid[grid[:, 0] % 4 < 3]),
        grid[grid[:, 0] % 4 == 3],
    )
    model = AgglomerativeClustering(10, linkage="single").fit(X)
    assert_array_equal(model.predict(new), model.labels_[cdist(new, X).argmin(axis=1)])
    with pytest.raises(ValueError, match="no finite distance"):
        model.predict([[1e200, 0]])


def test_connected_rows_need_a_distance():
    model = AgglomerativeClustering(
        linkage="single", metric="precomputed", connectivity=np.ones((3, 3))
    )
    with pytest.raises(ValueError, match="missing"):
        model.fit(sparse.csr_array([[0, 5, 0], [5, 0, 5], [0, 5, 0.0]]))
