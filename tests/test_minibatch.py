import pickle

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from reference import KINDS, assert_nearest, awkward, sparse_counts, squared_distances

from klastra import MiniBatchKMeans


def plain_steps(X, centres, batches):
    """Sculley's algorithm, one batch after another."""
    centres, counts = centres.copy(), np.zeros(len(centres))
    for rows in batches:
        for row, label in zip(
            rows, squared_distances(X[rows], centres).argmin(axis=1), strict=True
        ):
            counts[label] += 1
            centres[label] += (X[row] - centres[label]) / counts[label]
    return centres


@pytest.mark.parametrize("kind", ["blobs", "offset", "scales"])
@pytest.mark.parametrize(("batch", "k"), [(7, 3), (100, 40), (1031, 1100)])
def test_labelling_ahead_equals_one_batch_after_another(kind, batch, k):
    X = awkward(kind, batch, rows=3000, columns=5)
    settings = {"max_iter": 3, "max_no_improvement": None, "reassignment_ratio": 0}
    model = MiniBatchKMeans(
        k,
        init=X[:k],
        batch_size=batch,
        init_size=len(X),
        random_state=0,
        compute_labels=False,
        **settings,
    )
    random = np.random.RandomState(0)
    random.randint(0, len(X), len(X))
    batches = (random.random_sample((3 * len(X) // batch, batch)) * len(X)).astype(int)
    assert_allclose(model.fit(X).cluster_centers_, plain_steps(X, X[:k], batches), rtol=1e-9)
    assert model.n_steps_ == len(batches)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", ["plain", "weighted", "sparse", "tolerance", "reseeding"])
def test_a_seed_gives_scikit_learns_clusters(form, seed):
    X = sparse_counts(seed, rows=4000) if form == "sparse" else awkward("blobs", seed, 4000, 6)
    weights = np.random.default_rng(seed).uniform(1, 5, 4000) if form == "weighted" else None
    parameters = {"n_clusters": 6, "batch_size": 200, "n_init": 2, "random_state": seed}
    parameters |= {"tol": 1e-4} if form == "tolerance" else {}
    parameters |= {"reassignment_ratio": 0.5, "n_clusters": 12} if form == "reseeding" else {}
    ours = MiniBatchKMeans(**parameters).fit(X, sample_weight=weights)
    theirs = sklearn.cluster.MiniBatchKMeans(**parameters).fit(X, sample_weight=weights)
    assert (ours.n_steps_, ours.n_iter_) == (theirs.n_steps_, theirs.n_iter_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-9)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_partial_fit_follows_scikit_learn_through_pickling(form):
    X = sparse_counts(0, rows=2000) if form == "sparse" else awkward("blobs", 0, 2000, 6)
    weights = np.random.default_rng(0).uniform(1, 5, 2000)
    ours = MiniBatchKMeans(6, random_state=0)
    theirs = sklearn.cluster.MiniBatchKMeans(6, random_state=0)
    for start, stop in [(0, 500), (500, 501), (501, 1300), (1300, 2000)]:
        for model in (ours, theirs):
            model.partial_fit(X[start:stop], sample_weight=weights[start:stop])
        assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-9)
        assert_array_equal(ours.labels_, theirs.labels_)
        assert ours.inertia_ == pytest.approx(theirs.inertia_)
        ours = pickle.loads(pickle.dumps(ours))
    assert ours.n_steps_ == 4


def test_partial_fit_leaves_the_earlier_centres_of_a_loaded_model_alone():
    X = awkward("blobs", 0, 200, 6)
    saved = MiniBatchKMeans(6, random_state=0).partial_fit(X)
    loaded = pickle.loads(pickle.dumps(saved))
    before = loaded.cluster_centers_
    loaded.partial_fit(X + 1)
    assert_array_equal(before, saved.cluster_centers_)


@pytest.mark.parametrize("copies", [1, 10, [2000] + [1] * 15, range(1, 1600, 100)])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_no_cluster_is_lost(copies, init):
    X = np.repeat(np.random.default_rng(0).normal(size=(16, 2)), copies, axis=0)
    for seed in range(10):
        assert len(set(MiniBatchKMeans(16, init=init, random_state=seed).fit_predict(X))) == 16


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_labels_are_the_nearest_centres(seed, kind, dtype):
    X = awkward(kind, seed, dtype=dtype)
    model = MiniBatchKMeans(15, batch_size=50, random_state=seed).fit(X)
    assert model.cluster_centers_.dtype == dtype
    assert_nearest(X, model.cluster_centers_, model.labels_)


def test_without_labels_the_inertia_is_estimated():
    X = awkward("blobs", 0, 5000, 4)
    model = MiniBatchKMeans(7, random_state=0).fit(X).set_params(compute_labels=False).fit(X)
    assert not hasattr(model, "labels_")
    assert model.inertia_ == pytest.approx(-model.score(X), rel=0.05)
