"""Mixtures, BIRCH and AutoCluster on Dask, against the same estimators in memory."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import mixture
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from klastra import AutoCluster, Birch, GaussianMixture
from klastra.compute.partitions import Partitions
from klastra.compute.rows import as_rows
from klastra.selection.sampling import choose_rows

pytestmark = [
    pytest.mark.xdist_group("dask"),
    pytest.mark.filterwarnings("ignore:Best performing initialization"),
]

CHUNKS = (700, 0, 1, 1299, 1000)
PARAMETERS = ("weights_", "means_", "covariances_", "precisions_", "lower_bounds_")


@pytest.fixture(scope="module")
def X():
    return make_blobs(3000, 12, centers=4, cluster_std=9, random_state=0)[0]


@pytest.fixture(scope="module")
def apart():
    return make_blobs(3000, 3, centers=20 * np.eye(3), random_state=0)


def spread(X, chunks=CHUNKS):
    return da.from_array(X, (chunks, *X.shape[1:]), asarray=False)


def start_at(X, kind):
    precisions = {"full": [np.eye(12)] * 4, "tied": np.eye(12), "diag": np.ones((4, 12))}
    return {
        "n_components": 4,
        "covariance_type": kind,
        "weights_init": np.full(4, 0.25),
        "means_init": X[:4],
        "precisions_init": np.array(precisions.get(kind, np.ones(4))) / 80,
    }


def assert_same_mixture(ours, theirs, X, tolerance=1e-9):
    assert ours.n_iter_ == theirs.n_iter_
    for name in PARAMETERS:
        assert_allclose(getattr(ours, name), getattr(theirs, name), tolerance, tolerance)
    assert ours.means_.dtype == theirs.means_.dtype
    assert isinstance(ours.labels_, da.Array)
    assert ours.labels_.chunks == (CHUNKS,)
    assert_array_equal(ours.labels_.compute(), theirs.predict(X))


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_a_cluster_takes_the_steps_of_scikit_learn(client, X, kind):
    ours = GaussianMixture(**start_at(X, kind)).fit(spread(X))
    theirs = mixture.GaussianMixture(**start_at(X, kind)).fit(X)
    assert ours.n_iter_ > 2
    assert_same_mixture(ours, theirs, X)
    for name in ("score", "bic", "aic"):
        assert getattr(ours, name)(spread(X)) == pytest.approx(getattr(theirs, name)(X), rel=1e-11)
    for name in ("predict_proba", "score_samples"):
        assert_allclose(getattr(ours, name)(spread(X)).compute(), getattr(theirs, name)(X), 1e-7)


@pytest.mark.parametrize("kind", ["full", "tied"])
@pytest.mark.parametrize("form", ["float32", "far"])
def test_a_mixture_keeps_its_digits(X, form, kind):
    X = X.astype(np.float32) if form == "float32" else X + 1e8
    ours, theirs = (GaussianMixture(**start_at(X, kind)).fit(rows) for rows in (spread(X), X))
    assert_same_mixture(ours, theirs, X, 1e-6)


def test_a_warm_start_goes_on_from_memory(X):
    given = start_at(X, "full") | {"tol": 0}
    ours = GaussianMixture(**given, max_iter=2, warm_start=True).fit(X).fit(spread(X))
    assert_allclose(ours.means_, GaussianMixture(**given, max_iter=4).fit(X).means_)


def test_moments_are_added_in_rounds_where_they_are_large(X, monkeypatch):
    monkeypatch.setattr("klastra.cluster.mixture.partitioned._BYTES_AT_ONCE", 1000)
    ours, theirs = (GaussianMixture(**start_at(X, "full")).fit(rows) for rows in (spread(X), X))
    assert_same_mixture(ours, theirs, X)


@pytest.mark.parametrize("method", ["kmeans", "k-means++", "random", "random_from_data"])
def test_each_way_to_start(apart, method):
    X, truth = apart
    given = {"init_params": method, "max_iter": 0, "random_state": 0}
    start, again = (GaussianMixture(3, **given).fit(spread(X)) for _ in range(2))
    assert_array_equal(start.means_, again.means_)
    means = start.means_[start.means_.argmax(axis=1).argsort()]
    if method == "kmeans":
        assert_allclose(means, [X[truth == one].mean(axis=0) for one in range(3)])
        covariance = start.covariances_[start.means_[:, 0].argmax()]
        assert_allclose(covariance, np.cov(X[truth == 0].T, ddof=0), atol=2e-6)
    elif method == "k-means++":
        assert_allclose(means, 20 * np.eye(3), atol=2)
    elif method == "random":
        assert_allclose(start.weights_ @ start.means_, X.mean(axis=0))
        assert_allclose(start.covariances_, [np.cov(X.T)] * 3, rtol=0.1)
        assert 0 < np.ptp(start.weights_) < 0.05
    else:
        assert (X[:, None] == means).all(axis=2).sum() == len(np.unique(means, axis=0)) == 3


def test_more_components_than_distinct_rows():
    X = np.repeat(np.eye(2), 1500, axis=0)
    model = GaussianMixture(3, random_state=0).fit(spread(X))
    assert_allclose(np.sort(model.weights_), [0, 0.5, 0.5], atol=1e-12)


def assert_summarises(model, X, threshold):
    """Counts and moments add up, about a middle that keeps their digits."""
    counts, radii, middle = model.subcluster_counts_, model.subcluster_radii_, X[0].astype(float)
    offsets, rounding = model.subcluster_centers_ - middle, 10 * float(np.spacing(X.max()))
    assert counts.sum() == len(X)
    assert radii.max() <= threshold * (1 + 1e-12)
    assert_allclose(counts @ offsets / len(X), (X - middle).mean(axis=0), 1e-12, rounding)
    squares = counts @ (radii**2 + np.square(offsets).sum(axis=1))
    assert squares == pytest.approx(np.square(X - middle).sum(), rel=1e-12 + rounding)


def test_birch_on_a_cluster_is_birch_without_one(client, apart):
    X, truth = apart
    model = Birch(threshold=0.8, branching_factor=5).fit(spread(X))
    assert_summarises(model, X, 0.8)
    assert adjusted_rand_score(truth, model.labels_.compute()) == 1
    with dask.config.set(scheduler="sync"):
        local = Birch(threshold=0.8, branching_factor=5).fit(spread(X))
    assert_array_equal(model.subcluster_centers_, local.subcluster_centers_)


@pytest.mark.parametrize("form", ["float32", "far", "sparse"])
def test_birch_adds_up_exactly(apart, form):
    X, truth = apart
    X = {"float32": X.astype(np.float32), "far": X + 1e9}.get(form, X)
    model = Birch().fit(spread(sparse.csr_array(X) if form == "sparse" else X))
    assert model.subcluster_centers_.dtype == X.dtype
    assert_summarises(model, X, 0.5)
    assert adjusted_rand_score(truth, model.labels_.compute()) == 1


def test_birch_joins_a_subcluster_across_partitions(apart):
    X, truth = apart
    model = Birch(threshold=3).fit(spread(X))
    assert len(model.subcluster_centers_) == 3
    for centre, radius in zip(model.subcluster_centers_, model.subcluster_radii_, strict=True):
        rows = X[truth == centre.argmax()]
        assert_allclose(centre, rows.mean(axis=0))
        assert radius**2 == pytest.approx(rows.var(axis=0).sum())
    assert model.transform(spread(X)).compute().shape == (3000, 3)


def test_birch_takes_batches_from_memory_and_from_dask(apart):
    X = apart[0]
    model = Birch().partial_fit(spread(X[:1000], 400)).partial_fit(X[1000:2000])
    model.partial_fit(spread(X[2000:], 300))
    assert_summarises(model, X, 0.5)
    assert_array_equal(model.labels_.compute(), model.predict(X[2000:]))


def test_birch_refuses_to_gather_the_rows_as_subclusters(apart, monkeypatch):
    monkeypatch.setattr("klastra.cluster.birch.merging._FEW_ROWS", 1000)
    model = Birch(threshold=1).fit(spread(apart[0]))  # The partition of one row is not judged.
    with pytest.raises(ValueError, match="would gather the data"):
        model.set_params(threshold=0.01).partial_fit(spread(apart[0]))
    assert_summarises(model, apart[0], 1)


@pytest.fixture(scope="module")
def with_clump():
    """The last 40 rows are a far clump, of which a plain sample would hold some 7."""
    X = make_blobs(60_000, centers=[[0, 0], [12, 0]], random_state=0)[0]
    X[-40:] = X[-40:] % 0.2 + 60
    return X


@pytest.mark.parametrize("decimals", [0, 9])
def test_the_searched_rows_are_those_in_memory(with_clump, decimals):
    X = with_clump.round(decimals)
    chosen = choose_rows(Partitions.of(spread(X, (20_000, 0, 1, 39_979, 20))), 0)
    assert_array_equal(chosen, choose_rows(as_rows(X), 0))
    assert np.count_nonzero(chosen >= len(X) - 40) > 30


def test_autocluster_on_a_cluster_chooses_as_in_memory(client, with_clump):
    ours, theirs = (
        AutoCluster(range(2, 5), algorithms="kmeans").fit(rows)
        for rows in (spread(with_clump, 25_000), with_clump)
    )
    assert ours.n_clusters_ == theirs.n_clusters_ > 1
    assert ours.structure_ == theirs.structure_
    assert_array_equal(ours.stability_, theirs.stability_)
    assert_array_equal(ours.labels_.compute(), theirs.labels_)
    with pytest.raises(ValueError, match="Use KMeans"):
        AutoCluster(501).fit(spread(with_clump, 25_000))


ESTIMATORS = [GaussianMixture(3, random_state=0), Birch(), AutoCluster(algorithms="kmeans")]


@pytest.mark.parametrize("model", ESTIMATORS)
def test_a_frame_of_unknown_length(apart, model):
    X, truth = apart
    frame = dd.from_pandas(pd.DataFrame(X[:900], columns=list("abc")), npartitions=3)
    labels = clone(model).fit_predict(frame[frame.index.to_series() >= 400])
    assert_array_equal(labels.index.compute(), np.arange(400, 900))
    assert adjusted_rand_score(truth[400:900], labels.compute()) == 1
    model = pickle.loads(pickle.dumps(clone(model).fit(frame)))
    assert list(model.feature_names_in_) == list("abc")
    assert not hasattr(model, "labels_")
    assert adjusted_rand_score(truth[:900], model.predict(frame).compute()) == 1


@pytest.mark.parametrize(
    "model",
    [
        *ESTIMATORS,
        GaussianMixture(2, init_params="random"),
        GaussianMixture(2, init_params="random_from_data"),
        GaussianMixture(weights_init=[1], means_init=[[0] * 3], precisions_init=[np.eye(3)]),
    ],
)
def test_bad_rows_are_named_and_leave_no_fit(apart, model):
    X, model = apart[0].copy(), clone(model)
    X[2005, 1] = np.nan
    with pytest.raises(ValueError, match=r"partition 4: .*NaN.* row 5, column 1"):
        model.fit(spread(X))
    with pytest.raises(ValueError, match="no rows"):
        model.fit(spread(X)[:0])
    assert not hasattr(model, "n_features_in_")


def test_a_mixture_takes_no_sparse_partitions(apart):
    with pytest.raises(TypeError, match="no sparse data"):
        GaussianMixture(2).fit(spread(sparse.csr_array(apart[0])))
