"""The estimators among scikit-learn's tools, and the names that a migrated program imports."""

import inspect
import pickle
import re

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.cluster
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import kneighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from klastra import cluster, metrics

X, TRUTH = make_blobs(150, 4, centers=3, cluster_std=0.6, random_state=1)
SCALED = StandardScaler().fit_transform(X)
THEIRS = vars(sklearn.cluster) | vars(sklearn.mixture)

# Each with a parameter, a bad value and the one that finds the three groups.
MODELS = [
    (cluster.KMeans(random_state=0), "n_clusters", 2, 3),
    (cluster.MiniBatchKMeans(random_state=0), "n_clusters", 2, 3),
    (cluster.AgglomerativeClustering(), "n_clusters", 2, 3),
    (cluster.Genie(), "n_clusters", 2, 3),
    (cluster.SpectralClustering(random_state=0), "n_clusters", 2, 3),
    (cluster.Birch(threshold=0.2), "n_clusters", 2, 3),
    (cluster.GaussianMixture(random_state=0), "n_components", 2, 3),
    (cluster.DBSCAN(), "eps", 9.0, 0.8),
    (cluster.HDBSCAN(), "min_cluster_size", 60, 10),
]
GOOD = [clone(model).set_params(**{name: good}) for model, name, _, good in MODELS]


def class_name(value):
    return type(value).__name__


@pytest.mark.parametrize(("model", "name", "bad", "good"), MODELS, ids=class_name)
def test_a_search_over_a_pipeline_finds_the_groups(model, name, bad, good):
    key = f"{class_name(model).lower()}__{name}"
    search = GridSearchCV(
        make_pipeline(StandardScaler(), model),
        {key: [bad, good]},
        scoring="adjusted_rand_score",
        cv=2,
        error_score="raise",
    ).fit(X, TRUTH)
    assert search.best_params_ == {key: good}
    assert search.best_score_ > 0.9
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_workers_fit_and_predict_as_this_process_does(backend):
    expected = [clone(model).fit(SCALED).predict(SCALED) for model in GOOD]
    # Every array reaches a process as a read-only memory map, also those inside a fitted model.
    with joblib.Parallel(2, backend=backend, max_nbytes=0) as workers:
        fitted = workers(joblib.delayed(clone(model).fit)(SCALED) for model in GOOD)
        found = workers(joblib.delayed(model.predict)(SCALED) for model in fitted)
    assert_array_equal(found, expected)


@pytest.mark.parametrize("model", GOOD, ids=class_name)
def test_a_model_predicts_from_a_read_only_memory_map(model, tmp_path):
    joblib.dump(fitted := clone(model).fit(SCALED), tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal(loaded.predict(SCALED), fitted.predict(SCALED))
    if hasattr(model, "partial_fit"):
        assert_array_equal(loaded.partial_fit(SCALED).labels_, fitted.partial_fit(SCALED).labels_)


@pytest.mark.parametrize("method", ["fit", "fit_predict"])
@pytest.mark.parametrize(
    "model", [model for model in GOOD if hasattr(model, "set_fit_request")], ids=class_name
)
def test_weights_are_routed_through_a_pipeline(model, method):
    weights = np.where(TRUTH == 0, 0.0, 2.0)
    expected = clone(model).fit(SCALED, sample_weight=weights).labels_
    assert not np.array_equal(expected, clone(model).fit(SCALED).labels_)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False),
            clone(model).set_fit_request(sample_weight="mass"),
        )
        getattr(pipeline, method)(X, mass=weights)
    assert_array_equal(pipeline[-1].labels_, expected)


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("name", ["KMeans", "MiniBatchKMeans", "Birch", "FeatureAgglomeration"])
def test_transformers_give_scikit_learns_frames(name, library):
    table = pd.DataFrame(X, columns=list("abcd"), index=np.arange(len(X))[::-1])
    seed = {"random_state": 0} if "Means" in name else {}
    ours, theirs = (
        make_pipeline(StandardScaler(), kind(n_clusters=3, **seed)).set_output(transform=library)
        for kind in (getattr(cluster, name), THEIRS[name])
    )
    expected = theirs.fit_transform(table)
    for found in (ours.fit_transform(table), ours.transform(table)):
        assert (type(found), list(found.columns)) == (type(expected), list(expected.columns))
        assert_allclose(found, expected)
        assert library == "polars" or found.index.equals(table.index)


@pytest.mark.parametrize("name", [name for name in cluster.__all__ if name in THEIRS])
def test_scikit_learns_calls_mean_the_same(name):
    ours, theirs = (inspect.signature(f).parameters for f in (getattr(cluster, name), THEIRS[name]))
    for place, (key, given) in enumerate(theirs.items()):
        if given.kind is given.POSITIONAL_OR_KEYWORD:
            assert list(ours)[place] == key
        if key not in ours:
            assert "parameters" in ours
        elif (name, key) != ("HDBSCAN", "copy"):
            assert ours[key].default == given.default


def test_a_name_that_only_scikit_learn_has_says_so():
    with pytest.raises(ImportError, match=r"from sklearn\.cluster import MeanShift"):
        from klastra.cluster import MeanShift  # noqa: F401
    with pytest.raises(ImportError, match=r"from sklearn\.metrics import adjusted_rand_score"):
        from klastra.metrics import adjusted_rand_score  # noqa: F401
    with pytest.raises(AttributeError, match=r"from sklearn\.mixture import Bayesian"):
        cluster.BayesianGaussianMixture()
    assert not hasattr(cluster, "OPTICS")
    with pytest.raises(AttributeError, match="has no attribute 'nothing'"):
        metrics.nothing()


@parametrize_with_checks([cluster.FeatureAgglomeration()])
def test_feature_agglomeration_keeps_the_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "options",
    [
        {"n_clusters": 7},
        {"n_clusters": None, "distance_threshold": 2.5, "pooling_func": np.median},
        {"n_clusters": 5, "linkage": "average", "metric": "cosine"},
        {"n_clusters": 5, "connectivity": np.eye(150, k=1)},
    ],
)
def test_columns_are_pooled_as_in_scikit_learn(options):
    ours = cluster.FeatureAgglomeration(**options).fit(X.T)
    theirs = sklearn.cluster.FeatureAgglomeration(**options).fit(X.T)
    assert_allclose(pooled := ours.transform(X.T), theirs.transform(X.T))
    assert_array_equal(ours.inverse_transform(pooled), theirs.inverse_transform(pooled))
    assert not hasattr(ours, "predict")


@pytest.mark.filterwarnings("ignore:Partial build")
@pytest.mark.parametrize("count", [None, 9])
@pytest.mark.parametrize("graph", [None, kneighbors_graph(X, 60)], ids=["free", "connected"])
@pytest.mark.parametrize("linkage", ["ward", "complete", "average", "single"])
def test_trees_are_scikit_learns(linkage, graph, count):
    name, kind = ("ward_tree", {}) if linkage == "ward" else ("linkage_tree", {"linkage": linkage})
    ours, theirs = (
        function(X, connectivity=graph, n_clusters=count, return_distance=True, **kind)
        for function in (getattr(cluster, name), THEIRS[name])
    )
    assert_allclose(ours[4], theirs[4])
    for found, expected in zip(ours[:4], theirs[:4], strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize("tol", [0, 1e-2])
def test_k_means_prints_and_returns_what_scikit_learns_does(tol, capsys):
    options = {"tol": tol, "random_state": 0, "verbose": 1, "return_n_iter": True}
    results, numbers = [], []
    for function in (cluster.k_means, sklearn.cluster.k_means):
        results.append(function(X, 7, sample_weight=TRUTH + 1, **options))
        lines = re.findall("(?m)^(?:Iteration|Converged).*", capsys.readouterr().out)
        numbers.append([float(n) for n in re.findall(r"\d+(?:\.\d+)?(?:e-\d+)?", " ".join(lines))])
    assert len(numbers[0]) > 4
    for found, expected in (numbers, *zip(*results, strict=True)):
        assert_allclose(found, expected)


def test_birchs_tree_is_walked_as_in_scikit_learn():
    def walk(node):
        assert_allclose(node.centroids_, [one.centroid_ for one in node.subclusters_])
        for one in sorted(node.subclusters_, key=lambda one: one.centroid_[0]):
            yield [node.is_leaf, one.n_samples_, *one.linear_sum_, one.squared_sum_, one.radius]
            yield from walk(one.child_) if one.child_ else ()

    options = {"threshold": 0.5, "branching_factor": 4}
    ours, theirs = cluster.Birch(**options).fit(X), sklearn.cluster.Birch(**options).fit(X.copy())
    assert_allclose(list(walk(ours.root_)), list(walk(theirs.root_)), atol=1e-5)
    leaves = [ours.dummy_leaf_]
    while leaf := leaves[-1].next_leaf_:
        assert leaf.prev_leaf_ == leaves[-1]
        leaves.append(leaf)
    assert_array_equal(np.vstack([leaf.centroids_ for leaf in leaves]), ours.subcluster_centers_)
