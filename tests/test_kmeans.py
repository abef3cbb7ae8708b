import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from reference import KINDS, assert_nearest, awkward, sparse_counts, squared_distances
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from klastra import KMeans, MiniBatchKMeans, kmeans_plusplus
from klastra.cluster.kmeans import data, groups
from klastra.cluster.kmeans.data import Data
from klastra.cluster.kmeans.narrowing import Narrowing
from klastra.cluster.kmeans.nearest import nearest_centres
from klastra.cluster.kmeans.starts import plan_farthest_first
from klastra.compute.inputs import check_rows

ESTIMATORS = [KMeans, MiniBatchKMeans]
INITS = ["k-means++", "random", "farthest"]
DTYPES = [np.float64, np.float32]

few_distinct_rows = pytest.mark.filterwarnings("ignore:Number of distinct clusters")


@few_distinct_rows
@parametrize_with_checks(
    [KMeans(), KMeans(refine=True, init="farthest"), MiniBatchKMeans()],
    expected_failed_checks=lambda estimator: {
        f"check_sample_weight_equivalence_on_{layout}_data": "Starts are drawn by row order."
        for layout in ("dense", "sparse")
    },
    xfail_strict=False,
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_has_scikit_learns_parameters_and_attributes(estimator):
    theirs = getattr(sklearn.cluster, estimator.__name__)()
    assert theirs.get_params().items() <= estimator().get_params().items()
    X = pd.DataFrame(awkward("blobs", 0, 50, 2), columns=["a", "b"])
    public = {name for name in dir(theirs.fit(X)) if not name.startswith("_")}
    assert public <= set(dir(estimator().fit(X)))


# The same clusters as scikit-learn


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("form", ["float64", "float32", "weighted", "sparse"])
def test_a_seed_gives_scikit_learns_clusters(form, init, seed):
    X = sparse_counts(seed) if form == "sparse" else awkward("blobs", seed, rows=700)
    X = X.astype(np.float32) if form == "float32" else X
    weights = np.random.default_rng(seed).integers(0, 4, 700) if form == "weighted" else None
    parameters = {"n_clusters": 6 + seed, "init": init, "n_init": 3, "random_state": seed}
    ours = KMeans(**parameters).fit(X, sample_weight=weights)
    theirs = sklearn.cluster.KMeans(**parameters).fit(X, sample_weight=weights)
    assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-4, strict=True)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-5)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.score(X) == pytest.approx(theirs.score(X), rel=1e-5)


@pytest.mark.parametrize("trials", [None, 1, 9])
@pytest.mark.parametrize("seed", range(4))
def test_plus_plus_draws_scikit_learns_rows(seed, trials):
    X = awkward("blobs", seed, rows=40_001)
    weights = np.random.default_rng(seed).integers(0, 3, len(X)) if seed % 2 else None
    options = {"random_state": seed, "n_local_trials": trials, "sample_weight": weights}
    ours = kmeans_plusplus(X, 20, **options)
    theirs = sklearn.cluster.kmeans_plusplus(X, 20, **options)
    assert_array_equal(ours[1], theirs[1])
    assert_array_equal(ours[0], theirs[0])


def test_plus_plus_rounds_float32_sums_as_scikit_learn_does():
    """Not always, since its total depends on the BLAS; but exact sums match one time in five."""
    X = awkward("blobs", 0, 100_000, 8, np.float32)
    draws = [
        [
            choose(X, 8, random_state=seed)[1].tolist()
            for choose in (kmeans_plusplus, sklearn.cluster.kmeans_plusplus)
        ]
        for seed in range(20)
    ]
    assert sum(ours == theirs for ours, theirs in draws) >= 14


def test_an_empty_cluster_is_refilled_as_in_scikit_learn():
    X = awkward("blobs", 1, 400, 3)
    start = np.vstack([X[:4], [[99, 99, 99]]])
    ours, theirs = KMeans(5, init=start).fit(X), sklearn.cluster.KMeans(5, init=start).fit(X)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.n_iter_ == theirs.n_iter_


def test_a_callable_start_gets_the_rows_and_the_generator():
    def some_rows(X, n_clusters, random_state):
        return X[random_state.permutation(len(X))[:n_clusters]]

    X = awkward("blobs", 2, 300, 4)
    ours = KMeans(5, init=some_rows, random_state=3).fit(X)
    theirs = sklearn.cluster.KMeans(5, init=some_rows, random_state=3).fit(X)
    assert_array_equal(ours.labels_, theirs.labels_)


# Against brute force


@few_distinct_rows
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(8))
def test_labels_are_the_nearest_centres_after_any_number_of_steps(seed, kind, dtype):
    X = awkward(kind, seed, dtype=dtype)
    k = min(len(X), [1, 2, 5, 13, 61, 150, 301, 7][seed])
    for steps in (1, 3, 50):
        model = KMeans(k, init=INITS[seed % 3], n_init=1, max_iter=steps, tol=0, random_state=seed)
        centres = model.fit(X).cluster_centers_
        assert centres.dtype == dtype
        assert_nearest(X, centres, model.labels_)
        assert_array_equal(model.predict(X), model.labels_)
        assert len(set(model.labels_)) == min(k, len(np.unique(X, axis=0)))
        assert model.inertia_ == pytest.approx(squared_distances(X, centres).min(axis=1).sum())
    tolerance = 1e-9 if dtype == np.float64 else 1e-6
    assert_allclose(
        model.transform(X), cdist(X, centres).astype(dtype), rtol=tolerance, strict=True
    )


@pytest.mark.parametrize("kind", ["blobs", "offset", "outliers", "scales"])
@pytest.mark.parametrize("seed", range(6))
def test_steps_are_lloyds(seed, kind):
    X = awkward(kind, seed, rows=1500)
    weights = 10 ** np.random.default_rng(seed).uniform(-2 * seed, 2 * seed, len(X))
    k = [3, 10, 120][seed % 3]
    start = centres = kmeans_plusplus(X, k, random_state=seed)[0]
    for _ in range(8):
        centres = reference.lloyd_step(X, centres, weights)
    model = KMeans(k, init=start, max_iter=8, tol=0).fit(X, sample_weight=weights)
    assert_allclose(model.cluster_centers_, centres, rtol=1e-9)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("columns", "k"), [(1, 9), (3, 40), (6, 1100), (20, 2500)])
def test_of_equally_near_centres_the_first_wins(columns, k, layout):
    random = np.random.default_rng(k)
    X, centres = (random.integers(-2, 3, (rows, columns)) * 1.0 for rows in (333, k))
    model = KMeans(1).fit(X)
    model.cluster_centers_ = centres
    assert_array_equal(model.predict(layout(X)), squared_distances(X, centres).argmin(axis=1))


def test_rows_far_beyond_the_others_are_predicted_exactly():
    model = KMeans(3, random_state=0).fit(awkward("blobs", 0, 99, 6))
    X = awkward("blobs", 1, 99, 6)
    X[:8] *= 10.0 ** np.array([[5], [9], [12], [19], [30], [40], [-30], [100]])
    assert_nearest(X, model.cluster_centers_, model.predict(X))


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_farthest_first_takes_the_farthest_row_each_time(layout):
    X = awkward("blobs", 3, 517, 7)
    rows = plan_farthest_first(Data(check_rows(layout(X))), 12, np.random.RandomState(0))()
    for count in range(1, 12):
        assert rows[count] == cdist(X, X[rows[:count]]).min(axis=1).argmax()


# Forms of input


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_equals_dense(layout, metric, estimator):
    X = sparse_counts(0)
    dense, thin = (
        estimator(6, metric=metric, random_state=0).fit(x) for x in (X.toarray(), layout(X))
    )
    assert_array_equal(thin.labels_, dense.labels_)
    assert_allclose(thin.cluster_centers_, dense.cluster_centers_, atol=1e-12)
    assert_allclose(thin.transform(X), dense.transform(X.toarray()), atol=1e-9)


def test_sparse_rows_with_a_far_column_and_repeated_entries():
    X = sparse_counts(1).toarray()
    X[:, 7] += 1.7e9
    halves = sparse.csr_array(X / 2)
    twice = (np.repeat(halves.data, 2), np.repeat(halves.indices, 2), halves.indptr * 2)
    repeated = sparse.csr_array(twice, shape=X.shape)
    model = KMeans(6, random_state=0).fit(repeated)
    assert_array_equal(model.labels_, KMeans(6, random_state=0).fit(X).labels_)
    assert_allclose(model.transform(repeated), cdist(X, model.cluster_centers_), rtol=1e-9)
    assert repeated.nnz == 2 * halves.nnz


def test_weights_equal_repeated_rows():
    X = awkward("blobs", 4, 200, 3)
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    weighted = KMeans(5, init=X[:5], tol=0).fit(X, sample_weight=counts)
    repeated = KMeans(5, init=X[:5], tol=0).fit(np.repeat(X, counts, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_data_frames(frame):
    X = awkward("blobs", 5, 100, 2)
    table = frame({"a": X[:, 0], "b": X[:, 1]})
    model = KMeans(3, random_state=0).fit(table)
    assert_array_equal(model.labels_, KMeans(3, random_state=0).fit_predict(X))
    assert list(model.feature_names_in_) == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[["b", "a"]])
    assert list(model.set_output(transform="pandas").transform(table)) == [
        f"kmeans{i}" for i in range(3)
    ]


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_callers_arrays_are_left_alone(estimator, metric, tmp_path):
    X = awkward("blobs", 6, 300, 5)
    np.save(tmp_path / "X.npy", X)
    start, weights = X[:4].copy(), np.ones(len(X))
    for given in (np.load(tmp_path / "X.npy", mmap_mode="r"), X.copy(), np.asfortranarray(X)):
        model = estimator(4, init=start, metric=metric).fit(given, sample_weight=weights)
        assert_array_equal(pickle.loads(pickle.dumps(model)).predict(given), model.labels_)
        assert_array_equal(given, X)
        assert_array_equal(start, X[:4])


# Beyond scikit-learn


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_cosine_is_spherical_kmeans(estimator, dtype):
    X, truth = make_blobs(600, 12, centers=5, random_state=0)
    X = (X * 10 ** np.random.default_rng(0).uniform(-30, 30, (600, 1))).astype(dtype)
    X[0] = 0
    model = estimator(5, metric="cosine", n_init=3, random_state=0).fit(X)
    distances = np.vstack([np.ones(5), cdist(X[1:], model.cluster_centers_, "cosine")])
    assert adjusted_rand_score(truth[1:], model.labels_[1:]) == 1
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1, rtol=1e-6)
    assert_allclose(model.transform(X), distances, atol=1e-6)
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum(), rel=1e-5)
    assert model.score(X) == pytest.approx(-model.inertia_)
    assert_array_equal(model.predict(X), model.labels_)


def test_a_cosine_centre_is_the_direction_of_its_rows_sum():
    X = awkward("blobs", 7, 400, 6)
    model = KMeans(4, metric="cosine", tol=0, random_state=0).fit(X)
    units = X / np.linalg.norm(X, axis=1, keepdims=True)
    sums = np.array([units[model.labels_ == label].sum(axis=0) for label in range(4)])
    assert_allclose(model.cluster_centers_, sums / np.linalg.norm(sums, axis=1, keepdims=True))


@pytest.mark.parametrize("init", INITS)
def test_refinement_finds_every_blob_of_a_grid(init):
    grid = 8.0 * np.array([(x, y) for x in range(5) for y in range(5)])
    for seed in range(20):
        X = make_blobs([15] * 25, centers=grid, random_state=seed)[0]
        model = KMeans(25, init=init, n_init=1, refine=True, random_state=seed).fit(X)
        assert len(set(cdist(model.cluster_centers_, grid).argmin(axis=1))) == 25


@few_distinct_rows
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_refinement_never_does_harm(seed, kind):
    X = awkward(kind, seed)
    plain, refined = (KMeans(14, refine=flag, random_state=0).fit(X) for flag in (False, True))
    assert refined.inertia_ <= plain.inertia_
    assert_nearest(X, refined.cluster_centers_, refined.labels_)


# Hard cases


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_float32_far_from_the_origin(estimator):
    X, truth = make_blobs(2000, centers=[[0, 0], [8, 0]], cluster_std=0.5, random_state=0)
    X = (X + 1e5).astype(np.float32)
    model = estimator(2, random_state=0).fit(X)
    assert_array_equal(model.predict(X), model.labels_)
    assert adjusted_rand_score(truth, model.labels_) == 1


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_huge_and_tiny_values(estimator, layout):
    X = np.array([[0.0], [1], [10], [11]])
    for factor in (1e-100, 1e-9, 1e100):
        labels = estimator(2, random_state=0).fit_predict(layout(X * factor))
        assert labels[0] == labels[1] != labels[2] == labels[3]
    for factor, cause in ((1e307, "overflow"), (1e-200, "underflow")):
        with pytest.raises(ValueError, match=cause):
            estimator(2).fit(layout(X * factor))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("values", [(0, 5, 9), (0.1, 0.7, 1 / 3)])
def test_too_few_distinct_rows(values, layout, init, estimator):
    X = layout(np.repeat(values, 10)[:, None] * 1.0)
    for seed in range(5):
        with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
            model = estimator(5, init=init, random_state=seed).fit(X)
        assert model.inertia_ == 0
        assert estimator is MiniBatchKMeans or model.n_iter_ <= (4 if init == "random" else 1)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("init", INITS)
def test_a_row_of_no_weight_is_absent(estimator, init):
    X = np.array([[0.0], [0], [4], [4], [1000]])
    for seed in range(20):
        model = estimator(2, init=init, n_init=1, random_state=seed)
        model.fit(X, sample_weight=[1, 1, 1, 1, 0])
        assert sorted(model.cluster_centers_.ravel()) == [0, 4]
        assert model.labels_[4] == model.labels_[3]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_one_row_one_cluster_and_a_cluster_for_each_row(estimator):
    X = awkward("blobs", 8, 21, 3)
    assert_array_equal(estimator(1).fit(X[:1]).cluster_centers_, X[:1])
    assert estimator(21, random_state=0).fit(X).inertia_ == 0
    assert_allclose(KMeans(1, refine=True).fit(X).cluster_centers_[0], X.mean(axis=0))


# Errors


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.filterwarnings("error")
def test_a_bad_value_is_named_by_every_method(value, cause, layout, metric, estimator):
    X = awkward("blobs", 0, 5000, 6)
    model = estimator(3, metric=metric, random_state=0).fit(X)
    centres = model.cluster_centers_.copy()
    X[4321, 5] = value
    weights = np.isfinite(X[:, 5])
    calls = [model.fit, model.predict, model.transform, model.score]
    calls += [getattr(model, "partial_fit", model.fit), lambda X: kmeans_plusplus(X, 3)]
    for call in [*calls, lambda X: model.fit(X, sample_weight=weights)]:
        with pytest.raises(ValueError, match=f"{cause}.* row 4321, column 5"):
            call(layout(X))
    assert_array_equal(model.cluster_centers_, centres)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_bad_shapes_and_weights_are_named(estimator):
    X = awkward("blobs", 0, 10, 3)
    model = estimator(2).fit(X)
    for call, cause in [
        (lambda: model.fit(X[:0]), "0 sample"),
        (lambda: model.fit(X[:1, :2]), "n_samples=1 should be >= n_clusters=2"),
        (lambda: model.predict(X[:, :2]), "X has 2 features, but .* is expecting 3"),
        (lambda: model.fit(X, sample_weight=-np.ones(10)), "negative"),
        (lambda: model.fit(X, sample_weight=np.ones(9)), "10 rows"),
        (lambda: estimator(2, init=X[:3]).fit(X), "number of clusters 2"),
        (lambda: estimator(2, metric="cosine").fit(X * 0), "all rows are zero"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_clusters", 0),
        ("n_clusters", 2.0),
        ("init", "best"),
        ("init", 3),
        ("n_init", "many"),
        ("max_iter", 0),
        ("tol", np.nan),
        ("algorithm", "full"),
        ("metric", "manhattan"),
        ("refine", "yes"),
        ("n_jobs", 0),
    ],
)
def test_a_bad_parameter_is_quoted(name, value):
    with pytest.raises(ValueError, match=f"'{name}' parameter .* Got {value!r}"):
        KMeans(**{name: value}).fit(np.eye(9))


# Wide rows, which are screened as integers and pruned by their projection


@few_distinct_rows
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("columns", "k", "dtype"), [(33, 41, np.float32), (130, 9, np.float64), (70, 150, np.float32)]
)
def test_rounding_changes_no_result(columns, k, kind, dtype, monkeypatch):
    X = awkward(kind, k, 5203, columns, dtype)
    assert Data(check_rows(X)).rounded_for(k) is not None
    weights = np.random.default_rng(k).random(len(X))
    models = [KMeans(k, init=init, max_iter=6, random_state=0) for init in INITS[::2]]
    models.append(MiniBatchKMeans(k, max_iter=2, batch_size=500, random_state=0))
    found = [model.fit(X, sample_weight=weights).cluster_centers_ for model in models]
    for model in models:
        assert_nearest(X, model.cluster_centers_, model.labels_)
        assert_array_equal(model.predict(X), model.labels_)
    monkeypatch.setattr(data, "_MOST_ROUNDED_VALUES", 0)
    assert_array_equal(models[0].fit(X, sample_weight=weights).cluster_centers_, found[0])
    if kind in ("blobs", "offset", "scales"):  # The others have ties, which rounding decides.
        monkeypatch.setattr(groups, "_LEAST_ROUNDED_WORK", np.inf)
        for model, centres in zip(models, found, strict=True):
            assert_array_equal(model.fit(X, sample_weight=weights).cluster_centers_, centres)


@pytest.mark.parametrize("dtype", DTYPES)
def test_bounds_hold_where_every_column_rounds_the_same_way(dtype):
    random = np.random.default_rng(0)
    X = random.choice([-1, 1], (3000, 67)) * (1 + random.random((3000, 1)) * 1e-3)
    X[1000:2000] = X[0] * 10 ** random.uniform(-25, 25, (1000, 1))
    X[2000:2100], X[::97] = np.eye(100, 67) * 9, 0
    X = X.astype(dtype)
    centres = np.vstack([X[:20], X[0] * 1.0003, -X[0], X[1000:1009]]).astype(np.float64)
    rows, frame = check_rows(X), groups.Frame(np.zeros(67, dtype), 1.0)
    (labels, upper, lower), _ = nearest_centres(rows, centres, frame)
    distances = np.sort(cdist(X, centres), axis=1)
    assert_nearest(X, centres, labels)
    assert (upper[:3000] >= distances[:, 0]).all()
    assert (lower[0, :3000] <= distances[:, 1]).all()


@pytest.mark.parametrize("seed", range(3))
def test_plus_plus_draws_scikit_learns_wide_rows(seed):
    X = awkward("blobs", seed, 5001, 65)
    chosen = (
        f(X, 30, random_state=seed)[1] for f in (kmeans_plusplus, sklearn.cluster.kmeans_plusplus)
    )
    assert_array_equal(*chosen)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_in_wide_rows_is_named(value):
    X = awkward("blobs", 0, 5000, 64)
    model = KMeans(30, random_state=0).fit(X)
    X[4321, 5] = value
    with pytest.raises(ValueError, match="row 4321, column 5"):
        model.predict(X)


def embeddings(seed, dtype, offset):
    random = np.random.default_rng(seed)
    X = random.normal(size=(8201, 259))
    X += random.normal(size=(40, 259))[random.integers(40, size=8201)]
    X *= np.arange(1, 260) ** -0.7
    X[:3] *= 1e6
    X[100:200] = X[200:300]
    return (X @ np.linalg.qr(random.normal(size=(259, 259)))[0] + offset).astype(dtype)


@pytest.mark.parametrize(("dtype", "offset", "k"), [(np.float32, 100, 130), (np.float64, 1e7, 200)])
def test_the_sketch_changes_no_result(k, dtype, offset, monkeypatch):
    X = embeddings(k, dtype, offset)
    assert Data(check_rows(X)).projection_for(k) is not None
    model = KMeans(k, max_iter=12, tol=0, random_state=0)
    centres, labels = model.fit(X).cluster_centers_, model.labels_
    assert_nearest(X, centres, labels)
    monkeypatch.setattr(Data, "projection_for", lambda *_: None)
    assert_array_equal(model.fit(X).cluster_centers_, centres)
    assert_array_equal(model.labels_, labels)


# A few sparse rows among many columns


@pytest.mark.parametrize(("dtype", "metric"), [(np.float64, "euclidean"), (np.float32, "cosine")])
def test_small_sparse_calls_equal_dense_ones(dtype, metric):
    spread = sparse.eye_array(200, 40_003, format="csr")[
        :, np.random.default_rng(0).permutation(40_003)
    ]
    X = (sparse_counts(0, rows=120) @ spread).astype(dtype)
    thin, dense = (
        MiniBatchKMeans(7, metric=metric, random_state=0, reassignment_ratio=0.4) for _ in range(2)
    )
    tolerance = {"rtol": 0, "atol": 1e-12 if dtype == np.float64 else 1e-5}
    for start in range(0, 120, 20):
        rows = X[start : start + 20]
        assert Narrowing(Data(check_rows(rows)), np.ones((7, 40_003))).centres.shape[1] < 200
        assert_array_equal(
            thin.partial_fit(rows).labels_, dense.partial_fit(rows.toarray()).labels_
        )
        assert_allclose(thin.cluster_centers_, dense.cluster_centers_, **tolerance, strict=True)
        assert thin.inertia_ == pytest.approx(dense.inertia_, rel=1e-5)
    assert_array_equal(thin.predict(X[:9]), thin.predict(X[:9].toarray()))
    assert_allclose(thin.transform(X[:9]), thin.transform(X[:9].toarray()), **tolerance)
    assert thin.score(X[:9]) == pytest.approx(thin.score(X[:9].toarray()), rel=1e-6)


def test_small_sparse_calls_keep_ties_and_name_columns():
    random = np.random.default_rng(0)
    centres = np.array([random.permutation(np.arange(30_001) < 37) for _ in range(40)]) * 1.0
    X = sparse.csr_array(np.vstack([centres[3] + centres[9], centres[20], centres[0] * 0]))
    model = KMeans(1).fit(X)
    model.cluster_centers_ = centres
    for rows in (X, X[:1], X[2:]):
        assert_array_equal(model.predict(rows), squared_distances(rows, centres).argmin(axis=1))
    X.data[5] = np.nan
    with pytest.raises(ValueError, match=f"row 0, column {X.indices[5]}"):
        model.predict(X)


# Odd starts and models


@pytest.mark.parametrize("far", [1e9, 1e18, 1e100])
def test_a_start_far_from_the_rows_costs_no_digits(far):
    X = awkward("blobs", 0, 50, 3)
    model = KMeans(1, init=[[far, 0, -far]]).fit(X)
    assert_allclose(model.cluster_centers_[0], X.mean(axis=0), rtol=1e-12)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_fewer_rows_count_than_there_are_clusters(layout, estimator):
    X, counts = awkward("blobs", 0, 100, 3), np.arange(100) < 3
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        assert estimator(8, random_state=0).fit(layout(X), sample_weight=counts * 0.3).inertia_ == 0
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = estimator(8, metric="cosine", random_state=0).fit(layout(X * counts[:, None]))
    assert model.inertia_ == pytest.approx(97)


def test_replaced_centres_of_the_wrong_shape_are_refused():
    X = awkward("blobs", 0, 50, 3)
    model = MiniBatchKMeans(2, max_iter=np.int8(100)).fit(X)
    assert model.n_steps_ > 1
    for centres, method, cause in [
        (X[:2, :2], model.predict, "centres have 2"),
        (X[0], model.transform, "matrix"),
        (X[:5], model.partial_fit, "number of centres"),
    ]:
        model.cluster_centers_ = centres
        with pytest.raises(ValueError, match=cause):
            method(X)
