import pickle
import tracemalloc

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from reference import KINDS, SEARCHES, awkward, gap_near, searchable, sparse_counts
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

from klastra import DBSCAN, datasets
from klastra.cluster import dbscan
from klastra.compute.inputs import check_rows
from klastra.neighbors import k_distances, matrix_index
from klastra.neighbors.grid import GridIndex
from klastra.neighbors.metric import choose_metric


@parametrize_with_checks([DBSCAN(), DBSCAN("auto"), DBSCAN(metric="cosine", eps=0.01)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def assert_same(X, weights=None, theirs=None, **parameters):
    model = DBSCAN(**parameters).fit(X, sample_weight=weights)
    if theirs is not None:
        X, parameters = theirs, parameters | {"metric": "precomputed"}
    expected = sklearn.cluster.DBSCAN(**parameters).fit(X, sample_weight=weights)
    assert_array_equal(model.core_sample_indices_, expected.core_sample_indices_)
    assert_array_equal(model.labels_, expected.labels_)
    assert model.labels_.dtype == expected.labels_.dtype
    return model


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("kind", KINDS)
def test_labels_are_scikit_learns(search, kind):
    X, metric, distances = searchable(search, kind, 0)
    random = np.random.default_rng(0)
    for share, min_samples, weights in [
        (0.002, 1, None),
        (0.004, 3, None),
        (0.02, 17, None),
        (0.2, 140, None),
        (0.01, 6, random.integers(0, 9, len(distances)) / 4),
        (0.02, 4, random.integers(-2, 4, len(distances))),
    ]:
        eps = gap_near(distances, share)
        model = assert_same(X, weights, distances, eps=eps, min_samples=min_samples, metric=metric)
        if search != "given":
            assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize(
    ("rows", "columns", "eps"),
    [(60_000, 2, 0.04), (20_000, 2, 0.4), (40_000, 3, 0.3), (9000, 20, 4.2), (6000, 20, 6)],
)
def test_many_rows_in_many_blocks(rows, columns, eps):
    assert_same(awkward("blobs", 5, rows, columns), eps=eps, min_samples=8)


@pytest.mark.parametrize("columns", [1, 2, 3])
@pytest.mark.parametrize("kind", ["blobs", "ties", "duplicates", "offset"])
@pytest.mark.parametrize("has_grid", [True, False])
def test_grid_and_tree_agree_with_scikit_learn(columns, kind, has_grid):
    X = awkward(kind, 0, 6000, columns).round(1)
    X[0] += 0 if has_grid else 1e7
    weights = np.random.default_rng(0).integers(-1, 9, len(X)) / 4
    for eps, min_samples, weight in [(1, 150, None), (1.3, 40, weights.clip(0)), (2, 400, weights)]:
        assert bool(GridIndex.of(check_rows(X), choose_metric(X, "l2", {}), eps**2)) == has_grid
        assert_same(X, weight, eps=eps, min_samples=min_samples)


def test_crowded_cells_that_just_miss_each_other():
    X = np.random.default_rng(0).random((400_000, 2)) / 1000
    X[::2, 0] += 1.002
    assert_array_equal(DBSCAN(1).fit_predict(X), np.arange(len(X)) % 2)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_rows_at_exactly_eps_fall_as_in_scikit_learn(metric):
    for eps in np.arange(1, 11) / 10:
        assert_same(load_iris().data, eps=eps, min_samples=4, metric=metric)


@pytest.mark.parametrize(
    "parameters",
    [
        {"metric": "minkowski", "p": 1, "eps": 0.4},
        {"metric": "minkowski", "p": 3, "eps": 0.3},
        {"metric": "minkowski", "metric_params": {"p": 3}, "p": 1, "eps": 0.3},
        {"metric": "euclidean", "p": 1, "eps": 0.3},
        {"metric": "cosine", "eps": 1e-5},
        {"metric": "haversine", "eps": 0.1},
        {"metric": "mahalanobis", "metric_params": {"VI": np.eye(2) + 1}, "eps": 0.4},
        {"metric": lambda one, other: abs(one - other).max(), "eps": 0.3},
    ],
)
@pytest.mark.filterwarnings("ignore:Parameter p is found")
def test_metrics_and_their_options(parameters, monkeypatch):
    monkeypatch.setattr(matrix_index, "_WHOLE_ROWS", 0)
    X = awkward("blobs", 0, 300, 2)
    X = X / 6 if parameters["metric"] == "haversine" else X
    model = assert_same(X, **parameters)
    assert model.labels_.max() > 0
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize(("metric", "eps"), [("cosine", 0.33), ("euclidean", 2), ("manhattan", 7)])
def test_sparse_rows(metric, eps):
    X = sparse_counts(0, 2500)
    model = assert_same(X, metric=metric, eps=eps)
    assert 0 < len(model.core_sample_indices_) < 2500
    assert (model.components_ != X[model.core_sample_indices_]).nnz == 0
    assert_array_equal(model.predict(X[:200].toarray()), model.labels_[:200])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_given_distances_may_hold_one_way_only(dtype):
    graph = kneighbors_graph(awkward("blobs", 0, 900, 2).round(1), 4, mode="distance").astype(dtype)
    before = graph.copy()
    model = assert_same(graph, metric="precomputed", eps=0.25, min_samples=4)
    assert (graph != before).nnz == 0
    assert not hasattr(model, "predict")
    assert_same(np.array([[0, 0.1], [0.1, 0]], dtype), metric="precomputed", eps=0.1, min_samples=2)


def test_tenths_add_up_to_one():
    assert (
        DBSCAN(min_samples=1).fit_predict(np.zeros((10, 1)), sample_weight=0.1).tolist() == [0] * 10
    )


def test_predict_uses_the_core_rows():
    X, new = np.split(awkward("blobs", 0, 3000, 2) * [1, 1.5], 2)
    model = pickle.loads(pickle.dumps(DBSCAN(0.25).fit(X)))
    assert_array_equal(model.components_, X[model.core_sample_indices_])
    reaching = np.where(
        cdist(new, model.components_) <= 0.25, model.labels_[model.core_sample_indices_], 999
    )
    X[:] = 0
    assert_array_equal(model.predict(new), (reaching.min(axis=1) + 1) % 1000 - 1)
    assert DBSCAN(1e-9).fit(new).predict(new[:2]).tolist() == [-1, -1]


def test_the_function():
    X = awkward("blobs", 0, 300, 2)
    for ours, theirs in zip(dbscan(X, 0.4, p=1), sklearn.cluster.dbscan(X, 0.4, p=1), strict=True):
        assert_array_equal(ours, theirs)


def test_far_from_the_origin():
    X = 1.7e9 + np.array([[0], [0.1], [0.2], [3], [3.1], [50]])
    assert DBSCAN(0.5, min_samples=2).fit_predict(X).tolist() == [0, 0, 0, 1, 1, -1]


@pytest.mark.parametrize("spread", [0, 1])
def test_memory_is_linear_when_all_rows_are_neighbours(spread):
    X = np.random.default_rng(0).random((200_000, 2)) * spread
    peaks = []
    assert not DBSCAN(2).fit_predict(X).any()
    for _ in range(3):  # Now and then the interpreter enlarges a table of its own.
        tracemalloc.start()
        DBSCAN(2, n_jobs=1).fit(X)  # With more, the peak depends on which blocks overlap.
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert min(peaks) < 4 * X.nbytes


def test_a_chosen_eps_finds_the_rings():
    X, truth = datasets.rings()
    assert adjusted_rand_score(truth, DBSCAN("auto").fit_predict(X)) > 0.97


def test_a_chosen_eps_follows_the_unit_and_can_be_given_again():
    X = awkward("blobs", 0, 2000, 2)
    model = DBSCAN("auto", min_samples=7).fit(X)
    assert_allclose(model.k_distances_, np.sort(np.sort(cdist(X, X))[:, 6]))
    assert_array_equal(model.k_distances_, k_distances(X, 7))
    assert_array_equal(assert_same(X, eps=model.eps_, min_samples=7).labels_, model.labels_)
    assert_allclose(DBSCAN("auto", min_samples=7).fit(X[::-1] * 1e3 + 5).eps_, model.eps_ * 1e3)


def test_a_chosen_eps_counts_weights_as_repeated_rows():
    X, weights = awkward("blobs", 0, 900, 2), np.arange(900) % 4
    expected = DBSCAN("auto").fit(X.repeat(weights, axis=0)).eps_
    assert_allclose(DBSCAN("auto").fit(X, sample_weight=weights).eps_, expected)


@pytest.mark.parametrize(
    ("X", "labels"),
    [
        (np.zeros((9, 2)), [0] * 9),
        (np.repeat([[0.0], [1.0]], 12, axis=0), [0] * 12 + [1] * 12),
        (np.eye(3), [-1] * 3),
        (sparse.csr_array(np.zeros((6, 99))), [0] * 6),
    ],
)
def test_a_chosen_eps_on_degenerate_data(X, labels):
    model = DBSCAN("auto").fit(X)
    assert 0 < model.eps_ < np.inf
    assert model.labels_.tolist() == labels


@pytest.mark.parametrize(
    "parameters",
    [
        {"eps": 0},
        {"eps": "big"},
        {"eps": np.nan},
        {"min_samples": 0},
        {"p": -1},
        {"algorithm": "x"},
    ],
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=f"'{next(iter(parameters))}' parameter"):
        DBSCAN(**parameters).fit(np.eye(3))


def test_wide_rows_at_exactly_eps_keep_their_labels():
    random = np.random.default_rng(0)
    X = random.integers(3, size=(1500, 20)) * (random.random((1500, 20)) < 0.4) / 10
    X += random.integers(5, size=20) / 10
    model = DBSCAN(0.2).fit(X)
    assert_array_equal(model.predict(X), model.labels_)


def test_the_curve_counts_the_core_rows():
    X = awkward("blobs", 0, 60, 2)
    curve = k_distances(X, 5)
    for eps in curve:
        assert len(DBSCAN(eps).fit(X).core_sample_indices_) == np.sum(curve <= eps)


def test_the_order_of_wide_rows_does_not_decide_who_lies_at_eps():
    """So many rows lie far off that one sample finds float32 too coarse, and another does not."""
    random = np.random.default_rng(0)
    X = random.integers(0, 4, (12, 20))[random.integers(12, size=400)] * 0.1
    X += (random.random(X.shape) < 0.25) * 0.1
    X[:45, 0] += 1000
    expected = DBSCAN(0.2).fit(X).core_sample_indices_
    for _ in range(8):
        order = random.permutation(len(X))
        found = order[DBSCAN(0.2).fit(X[order]).core_sample_indices_]
        assert_array_equal(np.sort(found), expected)
