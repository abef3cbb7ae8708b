"""Dask as it is used: files, shuffles, odd graphs, and fits within tasks and threads."""

import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics as reference
from sklearn.datasets import make_blobs

from klastra import KMeans, metrics
from klastra.compute import scheduling
from klastra.compute.partitions import Partitions

pytestmark = pytest.mark.xdist_group("dask")

X, TRUTH = make_blobs(900, 3, centers=15 * np.eye(3), random_state=0)
COLUMNS = list("abc")
TABLE = pd.DataFrame(X, columns=COLUMNS).assign(truth=TRUTH, id=np.arange(900), note="text")


def model():
    """Its labels are `TRUTH`."""
    return KMeans(3, init=15 * np.eye(3))


def assert_assignable(frame, size):
    fitted = model().fit(frame[COLUMNS])
    labelled = frame.assign(fitted=fitted.labels_, predicted=fitted.predict(frame[COLUMNS]))
    found = labelled[["truth", "fitted", "predicted"]].compute()
    assert len(found) == size
    assert_array_equal(found.fitted, found.truth)
    assert_array_equal(found.predicted, found.truth)


def test_labels_go_onto_a_frame_of_which_dask_reads_few_columns(tmp_path):
    wide = TABLE.assign(**{f"other{at}": X[:, 0] for at in range(12)})
    dd.from_pandas(wide, npartitions=6).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path, filters=[("id", ">=", 200)])
    assert frame[COLUMNS].abs().optimize().npartitions < frame.npartitions
    assert_assignable(frame, 700)


def test_columns_of_a_shuffled_frame_stay_together():
    frame = dd.from_pandas(TABLE, npartitions=8).shuffle("id")
    score = metrics.calinski_harabasz_score(frame[COLUMNS], frame.truth)
    assert score == pytest.approx(reference.calinski_harabasz_score(X, TRUTH))
    assert_assignable(frame, 900)


@pytest.mark.parametrize(
    "change",
    [lambda rows: rows[: np.random.default_rng().integers(2, 900)], np.random.permutation],
    ids=["size", "order"],
)
def test_rows_that_change_between_passes_are_refused(change):
    rows = da.from_array(X).map_blocks(change, chunks=((np.nan,), (3,)), meta=X[:0])
    with pytest.raises(ValueError, match=r"each time that Dask computes it\. Pass X.persist"):
        model().fit(rows)


def test_labels_in_as_many_partitions_but_other_ones():
    frame = dd.from_pandas(TABLE[COLUMNS], npartitions=3)
    labels = da.from_array(TRUTH, ((100, 100, 700),))
    assert metrics.wcss(frame, labels) == pytest.approx(metrics.wcss(X, TRUTH))
    with pytest.raises(ValueError, match="900 rows, but 899"):
        metrics.wcss(frame, labels[1:])


@pytest.mark.filterwarnings("error")
def test_nullable_and_arrow_columns():
    types = {"a": "Float64", "b": "double[pyarrow]", "truth": "category"}
    frame = dd.from_pandas(TABLE.astype(types), npartitions=3)
    assert metrics.wcss(frame[COLUMNS], frame.truth) == pytest.approx(metrics.wcss(X, TRUTH))
    assert_assignable(frame, 900)


@pytest.mark.parametrize("dtype", ["string", "category", "timestamp[us][pyarrow]"])
def test_a_column_without_numbers_is_named(dtype):
    table = TABLE[COLUMNS].assign(when="2020-01-01").astype({"when": dtype})
    with pytest.raises(ValueError, match="column 'when' is of type"):
        model().fit(dd.from_pandas(table, npartitions=2))


def test_only_wrappers_that_hold_a_graph_count_as_dask():
    class Wrapper:
        """As xarray's arrays are, when in memory."""

        def __dask_graph__(self):
            return None

        def __array__(self, dtype=None, copy=None):
            return X

    assert_array_equal(model().fit(Wrapper()).labels_, TRUTH)
    with pytest.raises(TypeError, match="Expected a Dask array or frame"):
        model().fit(dask.delayed(X))


def test_tasks_do_not_grow_with_pairs_of_tiny_partitions():
    rows, sizes = da.from_array(X, (9, 3)), []
    with Callback(start=lambda graph: sizes.append(len(graph))):
        found = metrics.silhouette_samples(rows, TRUTH).compute()
        assert metrics.dunn_score(rows, TRUTH) == pytest.approx(metrics.dunn_score(X, TRUTH))
    assert_allclose(found, reference.silhouette_samples(X, TRUTH))
    assert max(sizes) < 15 * 100


def test_silhouettes_keep_the_empty_partitions():
    rows = da.from_array(X, ((400, 0, 500), 3))
    assert metrics.silhouette_samples(rows, TRUTH).chunks == rows.chunks[:1]


def test_a_fit_within_a_task_lends_its_only_thread():
    def fit():
        return model().fit(da.from_array(X, (300, 3))).labels_.compute()

    options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with Client(processes=False, n_workers=1, threads_per_worker=1, **options) as client:
        assert_array_equal(client.submit(fit).result(timeout=60), TRUTH)


def test_fits_in_threads_leave_the_settings_as_they_were(client):
    setting = "distributed.admin.large-graph-warning-threshold"
    before, rows = dask.config.get(setting), da.from_array(X, (300, 3))
    with ThreadPoolExecutor(3) as pool:
        for fitted in pool.map(lambda _: model().fit(rows), range(3)):
            assert_array_equal(fitted.labels_.compute(), TRUTH)
    assert dask.config.get(setting) == before


def test_a_task_takes_only_a_share_of_a_workers_memory(client):
    runner = Partitions.of(da.from_array(X, (30, 3)))._runner
    limit = min(worker["memory_limit"] for worker in client.scheduler_info()["workers"].values())
    size = int(min(limit * scheduling._BUNDLE_SHARE, scheduling._BUNDLE_BYTES) / 2)
    bundles = runner._bundle(list(range(30)), dict.fromkeys(range(30), size))
    assert sorted(index for bundle in bundles for index in bundle) == list(range(30))
    assert max(map(len, bundles)) == 2


def test_a_kept_traceback_keeps_nothing_on_the_workers(client):
    with pytest.raises(ValueError, match="NaN") as failure:
        model().fit(da.from_array(np.vstack([X, [[np.nan] * 3]]), (300, 3)))
    for _ in range(200):
        if not (held := any(client.has_what().values())):
            break
        time.sleep(0.05)
    assert failure.tb
    assert not held
