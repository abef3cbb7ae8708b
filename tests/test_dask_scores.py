"""The scores on Dask, against scikit-learn and the same functions in memory."""

import gc

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics as theirs
from sklearn.datasets import make_blobs

import klastra
from klastra import metrics, plot
from klastra.metrics.parts import read_labelled
from klastra.metrics.sampling import draw_sample

pytestmark = pytest.mark.xdist_group("dask")

CHUNKS = (150, 0, 1, 249, 200)
CENTROID_SCORES = (metrics.calinski_harabasz_score, metrics.davies_bouldin_score, metrics.wcss)
EXACT_SCORES = (*CENTROID_SCORES, metrics.silhouette_score, metrics.dunn_score)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("klastra.metrics.parts._PIECE_ROWS", 150)


@pytest.fixture(scope="module")
def data():
    """Some clusters are in one partition only, one is a single row, and one partition is noise."""
    X, labels = make_blobs(600, 12, centers=4, cluster_std=4, random_state=0)
    labels[::17] = labels[150] = -1
    labels[410:440], labels[3] = 9, 70
    return X, labels


def spread(values, chunks=CHUNKS):
    return da.from_array(values, (chunks, *values.shape[1:]), asarray=False)


def test_a_cluster_gives_the_scores_of_scikit_learn(client, data):
    X, labels = data
    lazy = spread(X), spread(labels, 250)
    for name in ("calinski_harabasz_score", "davies_bouldin_score", "silhouette_score"):
        assert getattr(metrics, name)(*lazy) == pytest.approx(getattr(theirs, name)(X, labels))
    for metric in ("cosine", "euclidean"):
        values = metrics.silhouette_samples(*lazy, metric=metric)
        gc.collect()  # The array alone must keep its partitions.
        assert_allclose(values.compute(), theirs.silhouette_samples(X, labels, metric=metric))
    assert metrics.dunn_score(*lazy) == pytest.approx(metrics.dunn_score(X, labels))
    assert metrics.evaluate(*lazy, sample_size=600) == pytest.approx(metrics.evaluate(X, labels))


@pytest.mark.parametrize("noise", ["cluster", "exclude"])
@pytest.mark.parametrize("form", ["plain", "float32", "far", "sparse"])
def test_the_exact_scores_are_those_in_memory(data, form, noise):
    X, labels = data
    X = {"float32": X.astype(np.float32), "far": X + 1e9}.get(form, X)
    X = sparse.csr_array(X * (X > 4)) if form == "sparse" else X
    for score in EXACT_SCORES:
        expected = score(X, labels, noise=noise)
        assert score(spread(X), labels, noise=noise) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "manhattan", "canberra"])
def test_each_row_has_its_silhouette_and_noise_has_none(data, metric):
    X, labels = data[0].copy(), data[1]
    X[[5, 6, 300]], X[0] = 0, np.nan  # Rows without a direction, and a blank in the noise.
    lazy, given = (spread(X), spread(labels)), {"metric": metric, "noise": "exclude"}
    values, kept = metrics.silhouette_samples(*lazy, **given), labels >= 0
    assert isinstance(values, da.Array)
    assert values.shape == labels.shape
    values = values.compute()
    expected = theirs.silhouette_samples(X[kept], labels[kept], metric=metric)
    assert_allclose(values[kept], expected, atol=1e-12)
    assert np.isnan(values[~kept]).all()
    assert metrics.silhouette_score(*lazy, **given) == pytest.approx(expected.mean())
    dunn = metrics.dunn_score(X[7:], labels[7:], **given)
    assert metrics.dunn_score(lazy[0][7:], labels[7:], **given) == pytest.approx(dunn)


@pytest.mark.filterwarnings("ignore:Dask currently has limited support")
@pytest.mark.parametrize("kind", ["str", "category"])
def test_frames_of_unknown_length_with_named_labels(data, kind):
    X, labels = data
    frame = pd.DataFrame(X).add_prefix("x").assign(name=pd.Series(labels).map("c{}".format))
    frame = frame.astype({"name": kind})
    lazy, kept = dd.from_pandas(frame, npartitions=4), frame[frame.index >= 200]
    lazy = lazy[lazy.index.to_series() >= 200]
    expected = theirs.davies_bouldin_score(X[200:], labels[200:])
    for names in (lazy["name"], kept["name"], list(kept["name"])):
        score = metrics.davies_bouldin_score(lazy.drop(columns="name"), names)
        assert score == pytest.approx(expected)
    by_cluster = metrics.dbcv_by_cluster(lazy.drop(columns="name"), lazy["name"], sample_size=999)
    assert by_cluster == pytest.approx(metrics.dbcv_by_cluster(X[200:], kept["name"]))
    assert metrics.matched_accuracy(lazy["name"], labels[200:]) == metrics.matched_accuracy(
        kept["name"], labels[200:]
    )


def test_a_sample_is_small_keeps_every_cluster_and_ignores_the_partitions(data):
    X, labels = data
    X = np.column_stack([X, np.arange(len(X))])
    one, other = (
        draw_sample(read_labelled(spread(X, chunks), labels, "exclude"), 100, 0)
        for chunks in (CHUNKS, 77)
    )
    assert_array_equal(one.X, other.X)
    rows = one.X[:, -1].astype(int)
    assert 100 < len(set(rows)) == len(rows) < 115
    assert_array_equal(one.X, X[rows])
    names, sizes = np.unique(labels[labels >= 0], return_counts=True)
    assert_array_equal(names[one.partition.labels], labels[rows])
    assert_allclose(np.bincount(one.partition.labels, one.weights), sizes)
    score = metrics.silhouette_score(
        spread(X), labels, sample_size=100, random_state=0, noise="exclude"
    )
    values = theirs.silhouette_samples(X[rows], labels[rows])
    assert score == pytest.approx(np.average(values, weights=one.weights))


def test_matched_accuracy_counts_pairs_where_they_lie(data):
    truth = data[1]
    predicted = np.where(np.arange(600) % 3, (truth + 2) % 5, -1)
    expected = metrics.matched_accuracy(truth, predicted)
    for given in (truth, spread(truth, 99)):
        assert metrics.matched_accuracy(given, spread(predicted)) == expected


def test_nothing_but_noise(data):
    X, noise = spread(data[0]), np.full(600, -1)
    assert metrics.wcss(X, noise, noise="exclude") == 0
    scores = metrics.evaluate(X, noise, sample_size=50)
    assert (scores["n_clusters"], scores["noise_share"]) == (0, 1)
    with pytest.raises(ValueError, match="Number of labels is 1"):
        metrics.silhouette_score(X, noise)


def test_bad_input_is_named(data):
    X, labels = data
    blank = X.copy()
    blank[402, 1] = np.nan
    for score in EXACT_SCORES:
        with pytest.raises(ValueError, match=r"partition 4: .*NaN.* row 2, column 1"):
            score(spread(blank), labels)
    with pytest.raises(ValueError, match="600 rows, but 599 labels"):
        metrics.wcss(spread(X), labels[1:])
    with pytest.raises(ValueError, match="some are missing"):
        metrics.wcss(spread(X), spread(np.array([pd.NA, *labels[1:]])), noise="exclude")
    with pytest.raises(ValueError, match="overflow"):
        metrics.wcss(spread(X * 1e200), labels)
    with pytest.raises(ValueError, match="underflow"):
        metrics.wcss(spread(X * 1e-200), labels)
    with pytest.raises(ValueError, match="needs its option V"):
        metrics.dunn_score(spread(X), labels, metric="seuclidean")
    with pytest.raises(ValueError, match="X is in Dask"):
        metrics.silhouette_score(da.zeros((600, 600)), labels, metric="precomputed")


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y, lazy_X, lazy_y: metrics.dbcv_score(lazy_X, y),
        lambda X, y, lazy_X, lazy_y: metrics.evaluate(lazy_X, lazy_y),
        lambda X, y, lazy_X, lazy_y: metrics.wcss(X, lazy_y),
        lambda X, y, lazy_X, lazy_y: metrics.regression_gain(lazy_X, y, y),
        lambda X, y, lazy_X, lazy_y: metrics.regression_gain(X, lazy_y, y),
        lambda X, y, lazy_X, lazy_y: metrics.match_clusters(lazy_X, X),
        lambda X, y, lazy_X, lazy_y: plot.scatter(lazy_X, y),
        lambda X, y, lazy_X, lazy_y: plot.scatter(dd.from_dask_array(lazy_X), y),
        lambda X, y, lazy_X, lazy_y: plot.silhouette(X, lazy_y),
        lambda X, y, lazy_X, lazy_y: plot.elbow(lazy_X),
        lambda X, y, lazy_X, lazy_y: klastra.elbow(lazy_X),
        lambda X, y, lazy_X, lazy_y: klastra.analyze(X, truth=lazy_y),
        lambda X, y, lazy_X, lazy_y: klastra.neighbors.radius_neighbors(lazy_X, 1),
        lambda X, y, lazy_X, lazy_y: klastra.linkage(lazy_y),
        lambda X, y, lazy_X, lazy_y: klastra.AgglomerativeClustering(connectivity=da.eye(600)).fit(
            X
        ),
    ],
)
def test_what_cannot_run_distributed_computes_nothing(data, call):
    with (
        dask.config.set(scheduler=lambda *_, **__: pytest.fail("Something was computed.")),
        pytest.raises(TypeError, match="cannot run distributed"),
    ):
        call(*data, *map(spread, data))
