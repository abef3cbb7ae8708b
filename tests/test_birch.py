import pickle

import numpy as np
import pytest
import sklearn.cluster
from hierarchy_reference import renumbered
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_nearest, awkward, sparse_counts
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from klastra import Birch, KMeans


@pytest.mark.filterwarnings("ignore:Number of subclusters")
@parametrize_with_checks([Birch(), Birch(branching_factor=3, threshold=0.2)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def assert_as_scikit_learn(model, expected):
    """Which half of a split comes first is left to rounding there, so the order may differ."""
    features = [entry for leaf in expected._get_leaves() for entry in leaf.subclusters_]
    pairing = cdist(model.subcluster_centers_, expected.subcluster_centers_).argmin(axis=1)
    assert sorted(pairing) == list(range(len(features)))
    assert_allclose(model.subcluster_centers_, expected.subcluster_centers_[pairing], atol=1e-10)
    for ours, theirs in [
        (model.subcluster_counts_, "n_samples_"),
        (model.subcluster_linear_sums_, "linear_sum_"),
        (model.subcluster_squared_sums_, "squared_sum_"),
        (model.subcluster_radii_, "radius"),
    ]:
        assert_allclose(ours, [getattr(features[at], theirs) for at in pairing], atol=1e-6)
    assert renumbered(model.labels_) == renumbered(expected.labels_)


@pytest.mark.parametrize("branching", [2, 7, 8, 50])
@pytest.mark.parametrize(("columns", "threshold"), [(1, 0.01), (2, 0.2), (5, 1), (37, 5.5)])
def test_the_subclusters_are_scikit_learns(branching, columns, threshold):
    X = awkward("blobs", 0, 1200, columns)
    parameters = {"threshold": threshold, "branching_factor": branching, "n_clusters": 5}
    assert_as_scikit_learn(Birch(**parameters).fit(X), sklearn.cluster.Birch(**parameters).fit(X))


@pytest.mark.parametrize("forms", ["ss", "sd", "ds", "dd"])
def test_batches_of_either_layout_build_the_same_tree(forms):
    X, parameters = sparse_counts(0, 600), {"threshold": 1.55, "branching_factor": 5}
    model, expected = Birch(**parameters), sklearn.cluster.Birch(**parameters)
    for form, batch in zip(forms, (X[:250], X[250:]), strict=True):
        model.partial_fit(batch if form == "s" else batch.toarray())
        expected.partial_fit(batch.toarray())
    assert_as_scikit_learn(model, expected)
    assert_allclose(model.transform(X), cdist(X.toarray(), model.subcluster_centers_), atol=1e-7)


def test_far_from_the_origin():
    X = (awkward("blobs", 0, 3000, 2) * 2**20).round() / 2**20
    near, far = Birch().fit(X), Birch().fit(X + 2**30)
    assert_array_equal(far.subcluster_counts_, near.subcluster_counts_)
    assert_allclose(far.subcluster_radii_, near.subcluster_radii_)
    assert_array_equal(far.labels_, near.labels_)


def test_a_deep_tree_is_pickled_and_goes_on():
    X = np.arange(700.0)[:, None]
    model = Birch(threshold=0.01, branching_factor=3).fit(X)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.predict(X), model.labels_)
    centres = copy.partial_fit(X + 0.5).subcluster_centers_
    assert_array_equal(np.sort(centres[:, 0]), np.arange(1400) / 2)


def test_tens_of_thousands_of_subclusters():
    X = awkward("blobs", 0, 40_000, 3)
    model = Birch(threshold=0.02, n_clusters=None).fit(X)
    assert len(model.subcluster_centers_) > 30_000
    assert_nearest(X[:300], model.subcluster_centers_, model.labels_[:300])
    assert len(set(model.set_params(n_clusters=7).partial_fit().subcluster_labels_)) == 7


def test_the_last_step_can_be_an_estimator_which_stays_unfitted():
    X, last = awkward("blobs", 0, 900, 2), KMeans(4, random_state=0)
    model = Birch(n_clusters=last).fit(X)
    assert not hasattr(last, "labels_")
    assert_array_equal(model.subcluster_labels_, last.fit_predict(model.subcluster_centers_))


def test_too_few_subclusters_are_warned_of():
    with pytest.warns(ConvergenceWarning, match="Decrease the threshold"):
        assert not Birch().fit_predict(np.ones((9, 2))).any()


def test_a_bad_batch_leaves_the_tree_as_it_was():
    X = awkward("blobs", 0, 300, 2)
    model = Birch(compute_labels=False).fit(X)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(sparse.csr_array([[1, 2], [np.nan, 0]]))
    assert model.partial_fit(X[:1]).subcluster_counts_.sum() == 301
    assert not hasattr(model, "labels_")
