import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_wine, make_blobs, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from klastra import AutoCluster, KMeans, datasets
from klastra.selection.families import ALGORITHMS


def three_blobs(rows=300):
    centres = [[0, 0], [9, 0], [3, 9]]
    return make_blobs([rows // 2, rows // 3, rows // 6], centers=centres, random_state=0)


@pytest.fixture(scope="module")
def fitted():
    return AutoCluster().fit(three_blobs()[0])


GRID = np.array([(at % 10, at // 10) for at in range(50)])


def with_rows(labelled, rows, label):
    return np.vstack([labelled[0], rows]), np.append(labelled[1], [label] * len(rows))


def moons_among_noise_columns(random):
    X, truth = make_moons(600, noise=0.05, random_state=0)
    return np.hstack([X, random.normal(0, 0.5, (600, 12))]), truth


GROUPED = {
    "X1": lambda random: datasets.long_groups(),
    "X2": lambda random: datasets.three_blobs(),
    "X4": lambda random: datasets.rings(),
    "fifty": lambda random: make_blobs(2000, centers=8 * GRID, random_state=0),
    "noise columns": moons_among_noise_columns,
    "outliers": lambda random: with_rows(three_blobs(), [[80, 80], [81, 80], [-60, 5]], -1),
    "one column": lambda random: make_blobs(300, 1, centers=[[0], [9]], random_state=0),
    "wide": lambda random: make_blobs(300, 300, centers=4, cluster_std=8, random_state=0),
    "rounded": lambda random: (three_blobs()[0].round(), three_blobs()[1]),
    "copied": lambda random: tuple(part.repeat(9, axis=0) for part in three_blobs(120)),
    "a sentinel": lambda random: with_rows(three_blobs(), [[999_999_999] * 2], -1),
    "a far group": lambda random: with_rows(three_blobs(), random.normal(1e8, 1, (80, 2)), 3),
    "fifty of eight": lambda random: make_blobs(400, centers=30 * GRID, random_state=0),
    "few": lambda random: three_blobs(48),
}


@pytest.mark.parametrize("name", GROUPED)
def test_finds_the_groups(name):
    X, truth = GROUPED[name](np.random.default_rng(0))
    model = AutoCluster().fit(X)
    assert model.has_structure_ and model.n_clusters_ == truth.max() + 1
    assert adjusted_rand_score(truth[truth >= 0], model.labels_[truth >= 0]) >= 0.95
    assert np.array_equal(model.predict(X), model.labels_)
    assert model.stability_.mean() > 0.6
    if name != "copied":
        own = (
            model.best_estimator_[-1]
            if hasattr(model.best_estimator_, "steps")
            else model.best_estimator_
        )
        assert adjusted_rand_score(own.labels_, model.labels_) > 0.3  # The rows are in order.
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()


def test_unlike_units_do_not_hide_the_groups():
    X, truth = load_wine(return_X_y=True)
    model = AutoCluster().fit(X)
    assert adjusted_rand_score(truth, model.labels_) > 0.8
    assert "standardised" in model.candidates_[0].view
    assert adjusted_rand_score(model.labels_, model.best_estimator_.predict(X)) > 0.8


CLOUDS = {
    "normal": lambda random: random.normal(size=(500, 2)),
    "long": lambda random: random.normal(size=(400, 6)) @ random.normal(size=(6, 6)),
    "uniform": lambda random: random.random((600, 3)),
    "skewed": lambda random: random.lognormal(0, 0.6, (400, 4)),
    "heavy tails": lambda random: random.standard_t(4, (500, 2)),
    "long tail": lambda random: random.lognormal(0, 2, (500, 3)),
    "few copied": lambda random: random.normal(size=(40, 3)).repeat(2, axis=0),
    "ratings": lambda random: random.normal(0, 1.2, (1500, 2)).round(),
    "wide": lambda random: random.normal(size=(150, 60)),
    "copied": lambda random: random.normal(size=(100, 3)).repeat(12, axis=0),
}


@pytest.mark.parametrize("name", CLOUDS)
def test_one_cloud_gets_a_few_segments_and_no_structure(name):
    X = CLOUDS[name](np.random.default_rng(0))
    model = AutoCluster().fit(X)
    assert (model.structure_, model.has_structure_) == ("none", False)
    assert 3 <= model.n_clusters_ == len(set(model.labels_)) <= 5
    assert np.bincount(model.labels_).min() >= 0.02 * len(X)
    assert np.mean(model.best_estimator_.labels_ == model.labels_) > 0.95
    assert len(np.unique(np.column_stack([X, model.labels_]), axis=0)) == len(np.unique(X, axis=0))
    stabilities = [
        one.scores["stability"] for one in model.candidates_ if "stability" in one.scores
    ]
    assert len(stabilities) == 3 and model.stability_.mean() == pytest.approx(max(stabilities))


@pytest.mark.parametrize(("scale", "shift"), [(1, 1.7e9), (1e-40, 0), (1e60, -3e60)])
@pytest.mark.parametrize("X", [three_blobs()[0], make_moons(300, noise=0.05, random_state=0)[0]])
def test_a_clear_answer_survives_shifting_rescaling_and_shuffling(X, scale, shift):
    order = np.random.default_rng(0).permutation(len(X))
    plain, moved = AutoCluster().fit(X), AutoCluster().fit(X[order] * scale + shift)
    assert plain.structure_ == moved.structure_ == "clear"
    assert adjusted_rand_score(plain.labels_[order], moved.labels_) == 1


def test_even_a_cloud_is_cut_alike_in_any_order_and_on_any_threads():
    random = np.random.default_rng(0)
    X, order = random.normal(size=(500, 3)), random.permutation(500)
    one, other = AutoCluster(n_jobs=1).fit(X), AutoCluster(n_jobs=3).fit(X[order])
    assert adjusted_rand_score(one.labels_[order], other.labels_) == 1
    assert [c.scores for c in one.candidates_] == [c.scores for c in other.candidates_]


@pytest.mark.parametrize("place", [[5, 25], [100, 100]])
def test_a_rare_distinct_group_survives_the_sample(place):
    X, truth = make_blobs([150_000, 100_000, 80], centers=[[0, 0], [10, 0], place], random_state=0)
    model = AutoCluster().fit(X)
    assert model.n_searched_rows_ < 10_200 and model.n_clusters_ == 3
    assert np.array_equal(model.labels_ == 2, truth == 2)


def test_candidates_tell_who_won_and_why(fitted):
    first, *others = fitted.candidates_
    assert first.chosen and first.reason.startswith("won") and first.n_clusters == 3
    assert {one.algorithm for one in fitted.candidates_} == set(ALGORITHMS)
    assert all(not one.chosen and one.reason.startswith(("lost", "tied")) for one in others)
    assert all(one.seconds > 0 and one.parameters for one in fitted.candidates_)
    assert all(one.scores["preference"] <= first.scores["preference"] for one in others)
    assert first.scores["silhouette"] == pytest.approx(silhouette_score(*three_blobs()))
    assert isinstance(fitted.best_estimator_, KMeans)
    assert np.array_equal(fitted.best_estimator_.predict(three_blobs()[0]), fitted.labels_)


def test_stability_is_lower_for_the_cluster_that_is_cut_in_two():
    X, truth = make_blobs([600, 200], centers=[[0, 0, 0], [20, 0, 0]], random_state=0)
    model = AutoCluster(3, algorithms="kmeans").fit(X)
    whole = model.labels_[truth == 1][0]
    assert model.stability_[whole] == 1 and np.delete(model.stability_, whole).max() < 0.95
    assert model.structure_ == "weak"


@pytest.mark.parametrize(
    ("given", "expected"),
    [(1, {1}), (2, {2}), (7, {7}), (140, {140}), ((2, 6), {3}), (range(5, 8), {5, 6, 7})],
)
def test_k_can_be_fixed_or_bounded(given, expected):
    model = AutoCluster(given).fit(three_blobs()[0])
    assert model.n_clusters_ == len(set(model.labels_)) == len(model.stability_)
    assert model.n_clusters_ in expected and model.has_structure_


def test_a_fixed_k_takes_a_group_of_four_rather_than_cut_another():
    X, truth = make_blobs([12, 10, 9, 4], 4, centers=12 * np.eye(4), random_state=0)
    assert adjusted_rand_score(truth, AutoCluster(4).fit_predict(X)) == 1


@pytest.mark.parametrize("name", ALGORITHMS)
def test_the_algorithms_can_be_limited(name):
    X, truth = three_blobs()
    model = AutoCluster(algorithms=[name]).fit(X)
    assert {one.algorithm for one in model.candidates_} == {name}
    assert adjusted_rand_score(truth, model.labels_) == 1 and model.stability_.min() > 0.8
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.labels_)


@pytest.mark.parametrize("columns", [2, 500])
def test_sparse_rows_and_frames(columns):
    X, truth = three_blobs()
    X = np.hstack([X, np.zeros((len(X), columns - 2))])
    assert adjusted_rand_score(truth, AutoCluster().fit_predict(sparse.csr_array(X))) == 1
    frame = pd.DataFrame(X.astype(np.float32)).add_prefix("x")
    assert adjusted_rand_score(truth, AutoCluster().fit(frame).predict(frame)) == 1


def test_wide_sparse_noise_is_cut_into_segments():
    X = sparse.random(200, 1000, 0.02, format="csr", random_state=0)
    model = AutoCluster().fit(X)
    assert model.structure_ == "none" and np.array_equal(model.predict(X), model.labels_)


def test_rows_too_wide_for_dbcv_are_clustered_without_it():
    X = sparse.random_array(
        (150, 40_000), density=0.02, format="csr", random_state=np.random.default_rng(0)
    )
    scores = AutoCluster(3, algorithms="kmeans").fit(X).candidates_[0].scores
    assert np.isnan(scores["dbcv"]) and np.isfinite(scores["silhouette"])


def test_fits_on_several_threads_leave_the_warning_filters_alone():
    before, X = list(warnings.filters), three_blobs(60)[0]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: AutoCluster().fit_predict(X).tolist(), range(4)))
    assert warnings.filters == before and found == found[:1] * 4


@pytest.mark.parametrize(
    ("X", "expected"),
    [
        ([[1.0]], [0]),
        (np.ones((50, 3)), [0] * 50),
        ([[0], [0.1], [0.2], [9], [9.1]], [0, 0, 0, 1, 1]),
        (np.repeat([[0.0], [5.0]], [30, 20], axis=0), [0] * 30 + [1] * 20),
    ],
)
def test_too_few_distinct_rows_to_tell(X, expected):
    model = AutoCluster().fit(X)
    assert model.labels_.tolist() == expected and model.structure_ == "none"


def test_more_clusters_than_distinct_rows():
    with pytest.warns(ConvergenceWarning, match="only 3 distinct rows"):
        assert AutoCluster(5).fit(np.repeat([[0.0], [5], [9]], 10, axis=0)).n_clusters_ == 3


@pytest.mark.parametrize(
    "parameters",
    [
        *({"n_clusters": bad} for bad in (0, 2.5, "auto", (5, 2), range(0), (2, None))),
        *({"algorithms": bad} for bad in ([], "optics", ["kmeans", 3])),
    ],
)
def test_bad_parameters_are_named(parameters, fitted):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        clone(fitted).set_params(**parameters).fit(three_blobs()[0])


def test_missing_values_are_refused(fitted):
    X = three_blobs()[0]
    X[7, 1] = np.nan
    for method in (AutoCluster().fit, fitted.predict):
        with pytest.raises(ValueError, match=r"NaN .* row 7, column 1"):
            method(X)


@parametrize_with_checks([AutoCluster()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)
