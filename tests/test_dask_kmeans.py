"""k-means on Dask, against the same estimators in memory."""

import gc
import os
import pickle
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score

import klastra
from klastra import KMeans, MiniBatchKMeans
from klastra.compute.partitions import Memo
from klastra.compute.progress import listening

pytestmark = pytest.mark.xdist_group("dask")

CHUNKS = (700, 0, 1, 1299, 1000)


@pytest.fixture(scope="module")
def X():
    return make_blobs(3000, 5, centers=12, cluster_std=3, random_state=0)[0]


def spread(X, chunks=CHUNKS):
    return da.from_array(X, (chunks, *X.shape[1:]), asarray=False)


def assert_same(ours, theirs, rtol=1e-11):
    assert isinstance(ours.labels_, da.Array)
    assert ours.labels_.shape == theirs.labels_.shape
    np.testing.assert_array_equal(ours.labels_.compute(), theirs.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, rtol, rtol)
    assert ours.cluster_centers_.dtype == theirs.cluster_centers_.dtype
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=rtol)
    assert ours.n_iter_ == theirs.n_iter_


def test_a_cluster_takes_the_steps_that_memory_does(client, X):
    start = {"n_clusters": 12, "init": X[:12], "tol": 0}
    assert_same(KMeans(**start).fit(spread(X)), KMeans(**start).fit(X))


def test_a_killed_worker_changes_no_label(client, X):
    expected = KMeans(12, tol=0, random_state=0).fit(spread(X))
    killed = []

    def kill(progress):
        if progress.stage == "k-means steps" and progress.done == 3:
            held = client.has_what()
            worker = max(held, key=lambda address: len(held[address]))
            killed.append(client.run(os.getpid, workers=[worker])[worker])
            os.kill(killed[0], 9)

    with listening(kill):
        model = KMeans(12, tol=0, random_state=0).fit(spread(X))
    assert killed
    expected.labels_ = expected.labels_.compute()
    assert_same(model, expected)


def test_a_fit_leaves_nothing_on_the_workers(client, X):
    model = KMeans(3, random_state=0).fit(spread(X))
    gc.collect()
    for _ in range(200):
        if not (held := any(client.has_what().values())):
            break
        time.sleep(0.05)
    assert not held
    assert model.labels_.compute().max() == 2


def test_a_frame_keeps_its_names_and_takes_its_labels(client, X):
    whole = pd.DataFrame(X, columns=list("abcde"))
    frame = dd.from_pandas(whole, npartitions=4)
    frame, whole = frame[frame.a > 0], whole[whole.a > 0]  # Sizes are now unknown.
    start = {"n_clusters": 4, "init": X[:4]}
    model = KMeans(**start).fit(frame, sample_weight=frame.a)
    model.labels_ = model.labels_.to_dask_array(lengths=True)
    assert_same(model, KMeans(**start).fit(whole, sample_weight=whole.a))
    assert list(model.feature_names_in_) == list("abcde")
    labelled = frame.assign(cluster=model.predict(frame)).compute()
    np.testing.assert_array_equal(labelled.cluster, model.predict(whole))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("edcba")])


@pytest.mark.parametrize("init", ["k-means++", "farthest", "given"])
def test_every_memo_may_be_lost(X, monkeypatch, init):
    start = np.vstack([X[:7], X[:1] + 1000]) if init == "given" else init
    expected = KMeans(8, init=start, random_state=0).fit(spread(X))
    expected.labels_ = expected.labels_.compute()
    monkeypatch.setattr(Memo, "take", lambda *_: None)
    assert_same(KMeans(8, init=start, random_state=0).fit(spread(X)), expected)


@pytest.mark.parametrize(
    ("change", "options", "rtol"),
    [
        (lambda X: X, {"max_iter": 2}, 1e-11),
        (lambda X: X, {"tol": 1e-2}, 1e-11),
        (lambda X: X, {"init": "random", "n_init": 1}, 1e-11),
        (lambda X: X, {"init": "farthest"}, 1e-11),
        (lambda X: X.astype(np.float32), {}, 1e-6),
        (lambda X: X + 1.7e9, {}, 1e-6),
        (lambda X: X.round().astype(int), {}, 1e-11),
        (lambda X: X * (X[:, :1] < 8), {"metric": "cosine"}, 1e-11),
        (np.asfortranarray, {}, 1e-11),
        (lambda X: sparse.csr_matrix(X * (X > 0)), {}, 1e-11),
    ],
)
def test_kinds_of_input(X, change, options, rtol):
    X = change(X)
    start = X[:6].toarray() if sparse.issparse(X) else X[:6]
    model = {"n_clusters": 6, "init": start, "random_state": 0} | options
    assert_same(KMeans(**model).fit(spread(X)), KMeans(**model).fit(X), rtol)


@pytest.mark.parametrize("far", [1e3, 1e30])
def test_empty_clusters_move_to_the_same_rows(X, far):
    start = {"n_clusters": 6, "init": np.vstack([X[:3], X[:3] + far])}
    assert_same(KMeans(**start).fit(spread(X)), KMeans(**start).fit(X))


@pytest.mark.parametrize("form", [np.asarray, lambda weights: da.from_array(weights, 450)])
def test_weights(X, form):
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    weights[:701] = 0
    start = {"n_clusters": 6, "init": X[:6]}
    model = KMeans(**start).fit(spread(X), sample_weight=form(weights))
    assert_same(model, KMeans(**start).fit(X, sample_weight=weights))
    score = model.score(spread(X), sample_weight=form(weights))
    assert score == pytest.approx(model.score(X, sample_weight=weights), rel=1e-12)


@pytest.mark.parametrize("init", ["k-means++", "random", "farthest"])
def test_rows_of_zero_weight_are_no_start(init):
    X, weights = np.array([[0.0], [0], [4], [4], [1000]]), [1, 1, 1, 1, 0]
    for seed in range(3):
        model = KMeans(2, init=init, n_init=1, random_state=seed)
        model.fit(spread(X, (2, 2, 1)), sample_weight=weights)
        assert sorted(model.cluster_centers_.ravel()) == [0, 4]


def test_parallel_starts_find_rare_groups_in_sorted_rows():
    sizes = [400] * 10 + [8] * 15
    centres = 40 * np.indices((5, 5)).reshape(2, -1).T
    X, truth = make_blobs(sizes, centers=centres, shuffle=False, random_state=0)
    for seed in range(3):
        labels = KMeans(25, random_state=seed).fit_predict(da.from_array(X, (1500, 2)))
        assert adjusted_rand_score(truth, labels.compute()) == 1


def test_a_seed_gives_one_result_however_the_rows_are_cut(X):
    expected = KMeans(5, n_init=2, random_state=1).fit(spread(X, (3000,)))
    expected.labels_ = expected.labels_.compute()
    assert_same(KMeans(5, n_init=2, random_state=1).fit(spread(X)), expected)


def test_too_few_distinct_rows():
    X = np.repeat([[0.0], [5], [9]], 10, axis=0)
    with pytest.warns(ConvergenceWarning, match="distinct"):
        model = KMeans(5, random_state=0).fit(da.from_array(X, 7))
    assert model.inertia_ == 0


@pytest.mark.parametrize(
    "options", [{}, {"reassignment_ratio": 0.7, "max_iter": 2}, {"metric": "cosine"}]
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_mini_batches_are_those_drawn_in_memory(X, options, is_weighted):
    weights = np.arange(len(X)) % 3 if is_weighted else None
    model = {"n_clusters": 8, "batch_size": 200, "random_state": 0} | options
    ours = MiniBatchKMeans(**model).fit(spread(X), sample_weight=weights)
    assert_same(ours, MiniBatchKMeans(**model).fit(X, sample_weight=weights))


def test_mini_batches_on_a_cluster(client, X):
    model = {"n_clusters": 8, "batch_size": 200, "random_state": 0}
    assert_same(MiniBatchKMeans(**model).fit(spread(X)), MiniBatchKMeans(**model).fit(X))


def test_a_pickle_holds_no_rows(X):
    model = KMeans(3, random_state=0).fit(spread(X))
    saved = pickle.dumps(model)
    assert len(saved) < 2000
    np.testing.assert_array_equal(pickle.loads(saved).predict(X), model.labels_.compute())


@pytest.mark.parametrize(
    "estimator",
    [
        klastra.KMeans(3),
        klastra.MiniBatchKMeans(3),
        klastra.GaussianMixture(3),
        klastra.Birch(threshold=3),
        klastra.DBSCAN(eps=4),
        klastra.HDBSCAN(),
        klastra.AgglomerativeClustering(),
        klastra.Genie(),
        klastra.SpectralClustering(3, affinity="nearest_neighbors"),
        klastra.AutoCluster(algorithms="kmeans"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_every_predict_is_lazy(X, estimator):
    computed = []

    def note(chunk):
        computed.append(len(chunk))
        return chunk

    rows = spread(X).map_blocks(note, meta=X[:0])
    with pytest.raises(NotFittedError):
        estimator.predict(rows)
    labels, expected = estimator.fit(X[:300]).predict(rows), estimator.predict(X)
    estimator.fit(-X[:100])  # The answer is that of the model as it was.
    assert not any(computed)
    assert (labels.dtype, labels.chunks) == (expected.dtype, (CHUNKS,))
    np.testing.assert_array_equal(labels.compute(), expected)


def test_transform_is_lazy_or_refused(X):
    model = KMeans(3, random_state=0).fit(X)
    np.testing.assert_allclose(model.transform(spread(X)).compute(), model.transform(X))
    with pytest.raises(TypeError, match="set_output would gather"):
        model.set_output(transform="pandas").transform(spread(X))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rows: klastra.HDBSCAN().fit(rows), "HDBSCAN cannot run distributed"),
        (lambda rows: klastra.Genie().fit(rows), "Genie cannot run distributed"),
        (lambda rows: klastra.SpectralClustering().fit(rows), "cannot run distributed"),
        (lambda rows: klastra.AgglomerativeClustering().fit(rows), "cannot run distributed"),
        (lambda rows: klastra.linkage(rows), "cannot run distributed"),
        (lambda rows: klastra.kmeans_plusplus(rows, 2), "cannot run distributed"),
        (lambda rows: KMeans(refine=True).fit(rows), "False on Dask"),
        (lambda rows: MiniBatchKMeans().partial_fit(rows), "one batch in memory"),
        (lambda rows: KMeans().fit(np.eye(9), sample_weight=rows[:9, 0]), "Dask collection"),
    ],
)
def test_nothing_is_gathered_silently(X, call, message):
    def fail(chunk):
        raise AssertionError("computed")

    with pytest.raises(TypeError, match=message):
        call(spread(X).map_blocks(fail, meta=X[:0]))


def test_bad_input_is_named(X):
    holed = X.copy()
    holed[705, 2] = np.nan
    with pytest.raises(ValueError, match=r"partition 3: .*NaN.* row 4, column 2"):
        KMeans().fit(spread(holed))
    with pytest.raises(ValueError, match="no rows"):
        KMeans().fit(spread(X)[:0])
    with pytest.raises(ValueError, match="n_samples=3 should be"):
        KMeans().fit(spread(X)[:3])
    with pytest.raises(ValueError, match="3000 rows, but 5"):
        KMeans().fit(spread(X), sample_weight=np.ones(5))
    with pytest.raises(ValueError, match="zero for every row"):
        KMeans().fit(spread(X), sample_weight=0)
    with pytest.raises(ValueError, match="negative"):
        KMeans().fit(spread(X), sample_weight=-np.ones(3000))
