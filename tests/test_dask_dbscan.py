"""DBSCAN on Dask input gives the in-memory result, which test_dbscan.py ties to scikit-learn's."""

import os
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from dask.callbacks import Callback
from numpy.testing import assert_array_equal
from scipy import sparse

from klastra import DBSCAN
from klastra.cluster.density.spread import plan, region
from klastra.compute.exchange import Graph

pytestmark = pytest.mark.xdist_group("dask")


@pytest.fixture(autouse=True)
def eight_regions(monkeypatch):
    """Small data is cut up as a large cluster would cut large data."""
    monkeypatch.setattr(plan, "_LEAST_ROWS", 1)
    monkeypatch.setattr(plan, "task_slots", lambda: [None] * 8)


def patchy(rows=3000, columns=2, seed=0):
    """Near the density at which clusters percolate, so they wind through many regions."""
    return np.random.default_rng(seed).random((rows, columns)) * rows ** (1 / columns)


def assert_same(X, weights=None, chunks=700, least_regions=8, **parameters):
    spread = DBSCAN(**parameters).fit(da.from_array(X, (chunks, -1)), sample_weight=weights)
    expected = DBSCAN(**parameters).fit(X, sample_weight=weights)
    assert len(spread._cores.plan.regions.loads) >= least_regions
    names = "labels_", "core_sample_indices_", "components_"
    for name, found in dask.compute({name: getattr(spread, name) for name in names})[0].items():
        assert getattr(spread, name).shape == found.shape
        assert_array_equal(found, getattr(expected, name), strict=True)
    return spread, expected


@pytest.mark.parametrize("seed", range(10))
def test_labels_are_those_in_memory(seed):
    columns, random = 1 + seed % 3, np.random.default_rng(seed)
    X = patchy(columns=columns, seed=seed)
    X = X[X[:, 0].argsort()[::-1]] if seed % 2 else X
    weights = [None, random.integers(0, 25, 3000) / 10, random.integers(-1, 4, 3000)][seed // 2 % 3]
    eps = [3, 1.3, 1.0][columns - 1]
    spread, expected = assert_same(X, weights, eps=eps, min_samples=6)
    assert expected.labels_.max() > 20
    new = patchy(columns=columns, seed=99) * 1.2 - 3
    assert_array_equal(spread.predict(new), expected.predict(new), strict=True)


@pytest.mark.parametrize(
    "parameters",
    [
        {"metric": "manhattan", "eps": 1.6},
        {"metric": "chebyshev", "eps": 1.1},
        {"metric": "sqeuclidean", "eps": 1.6},
        {"metric": "minkowski", "p": 3, "eps": 1.2},
        {"metric": "minkowski", "p": 0.5, "eps": 2.7},
        {"metric": "minkowski", "metric_params": {"w": [0.01, 4]}, "eps": 0.6},
    ],
    ids=str,
)
def test_metrics(parameters):
    assert assert_same(patchy(), **parameters)[1].labels_.max() > 20


def test_a_negative_weight_beyond_the_border_counts():
    weights = np.where(np.arange(3000) % 20, 1, -99)
    assert assert_same(patchy(), weights, eps=2, min_samples=1)[1].labels_.max() > 20


def test_haversine_joins_across_the_date_line_and_the_poles():
    x, y, z = np.random.default_rng(0).normal(size=(3, 3000))
    X = np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
    spread, _ = assert_same(X, eps=0.08, metric="haversine")
    theirs = sklearn.cluster.DBSCAN(0.08, metric="haversine").fit_predict(X)
    assert_array_equal(spread.labels_, theirs)
    assert_array_equal(spread.predict(X), theirs)
    assert set(theirs[X[:, 1] > 3.1]) & set(theirs[X[:, 1] < -3.1]) - {-1}


@pytest.mark.parametrize(
    ("dtype", "step", "origin"),
    [("f8", 1, 0), ("f8", 0.1, 0), ("f8", 1, 2.0**52), ("f4", 1, 2**23), ("f4", 0.1, 100)],
)
def test_rows_at_exactly_eps_across_a_cut(dtype, step, origin):
    lattice = np.random.default_rng(0).permutation(np.argwhere(np.ones((60, 60))))[:2500]
    assert_same((lattice * step + origin).astype(dtype), eps=step, min_samples=3)


def test_skewed_rows_and_several_hops(monkeypatch):
    monkeypatch.setattr(plan, "task_slots", lambda: [None] * 32)
    X = np.random.default_rng(0).lognormal(size=(4000, 2))
    spread, _ = assert_same(X, chunks=90, least_regions=32, eps=0.03, min_samples=4)
    assert spread._cores.plan.regions.loads.max() < 2 / 32


@pytest.mark.parametrize("min_samples", [1, 3001])
def test_each_row_a_cluster_or_noise(min_samples):
    spread, expected = assert_same(patchy(), eps=1e-6, min_samples=min_samples)
    assert_array_equal(expected.labels_, np.arange(3000) if min_samples == 1 else -1)
    assert_array_equal(spread.predict(patchy()), expected.labels_)


@pytest.mark.parametrize(("weight", "min_samples"), [(None, 5), (0.1, 400), (0.1, 401)])
def test_piles_of_equal_rows_travel_as_one(monkeypatch, weight, min_samples):
    monkeypatch.setattr(plan, "REGION_BYTES", 32 * 500)
    X = np.vstack([patchy(1000), np.full((4000, 2), -9), np.full((900, 2), 15), [[-9, -8]] * 2])
    X = np.random.default_rng(0).permutation(X[: 5900 if weight else None])
    assert_same(X, weight, eps=1.2, min_samples=min_samples)


@pytest.mark.parametrize(("columns", "eps"), [(2, 100), (2, 20), (20, 1.9)])
def test_wide_borders_are_refused_unless_the_rows_are_few(monkeypatch, columns, eps):
    X = patchy(columns=columns)
    assert_same(X, least_regions=1, eps=eps)
    monkeypatch.setattr(plan, "REGION_BYTES", 32 * 500)
    with pytest.raises(ValueError, match=r"one worker would hold about .* of the 3,000 rows"):
        DBSCAN(eps).fit(da.from_array(X, (700, -1)))


def test_one_row_and_empty_partitions():
    assert_same(np.ones((1, 2)), least_regions=1, min_samples=1)
    chunks = (0, 1000, 0, 0, 1999, 1, 0)
    spread, expected = assert_same(patchy(), chunks=chunks, eps=1.2)
    predicted = spread.predict(da.from_array(patchy(), (chunks, 2)))
    assert spread.labels_.chunks == predicted.chunks == (chunks,)
    assert [len(block.compute()) for block in spread.labels_.blocks] == list(chunks)
    assert_array_equal(predicted, expected.labels_)


def test_frame_of_unknown_sizes_on_a_cluster(client):
    table = pd.DataFrame(patchy(), columns=["x", "y"]).sort_values("x", ignore_index=True)
    table["weight"] = table.index % 3
    frame, table = dd.from_pandas(table, 6).query("x > 15"), table.query("x > 15")
    model = DBSCAN(1.3).fit(frame[["x", "y"]], sample_weight=frame["weight"])
    expected = DBSCAN(1.3).fit(table[["x", "y"]], sample_weight=table["weight"])
    assert list(model.feature_names_in_) == ["x", "y"]
    assert_array_equal(frame.assign(cluster=model.labels_).compute()["cluster"], expected.labels_)
    assert_array_equal(model.components_, expected.components_)
    assert_array_equal(model.predict(frame[["x", "y"]]).compute(), expected.labels_)
    assert_array_equal(model.predict(table[["x", "y"]]), expected.labels_)


def test_a_killed_worker_changes_no_label(client, monkeypatch, tmp_path):
    mark = tmp_path / "killed"

    def die_once(plan, place, *arguments):
        """Late in the fit, when the worker holds results of every earlier step."""
        if place == 5 and not mark.exists():
            mark.touch()
            os._exit(1)
        return region.label_rows(plan, place, *arguments)  # The workers have the real one.

    monkeypatch.setattr(region, "label_rows", die_once)
    spread, expected = assert_same(patchy(), eps=1.2)
    assert mark.exists()
    assert_array_equal(spread.predict(patchy()), expected.labels_)


def test_predict_is_lazy_and_goes_in_rounds(monkeypatch):
    spread, expected = assert_same(patchy(), eps=1.2)
    monkeypatch.setattr(plan, "REGION_BYTES", 32 * 100)
    new, started = patchy(seed=1), []
    with Callback(start=started.append):
        labels = spread.predict(da.from_array(new, (100, 1)))
    assert not started
    assert_array_equal(labels, expected.predict(new))
    assert_array_equal(expected.predict(da.from_array(new)), expected.predict(new))
    new[1234, 1] = np.nan
    for rows in (new, da.from_array(new, 1000)):
        with pytest.raises(ValueError, match="NaN"):
            np.asarray(spread.predict(rows))


def test_predict_does_not_crowd_one_worker(monkeypatch):
    monkeypatch.setattr(plan, "task_slots", lambda: [None] * 16)
    model = DBSCAN(1.2).fit(da.from_array(patchy()))
    monkeypatch.setattr(plan, "REGION_BYTES", 32 * 100)
    with pytest.raises(ValueError, match="1,600 of the rows to predict lie in one region"):
        model.predict(da.zeros((1600, 2), chunks=100)).compute()


def test_a_pickle_holds_no_rows_and_does_not_predict():
    model = DBSCAN(1.2).fit(da.from_array(patchy()))
    saved = pickle.dumps(model)
    assert len(saved) < 3000
    for X in (patchy(), da.from_array(patchy())):
        with pytest.raises(ValueError, match="fitted on Dask and then pickled"):
            pickle.loads(saved).predict(X)
    assert isinstance(pickle.loads(saved).fit(patchy()).predict(patchy()), np.ndarray)


@pytest.mark.parametrize(
    "parameters",
    [{"eps": "auto"}, *({"metric": one} for one in ("precomputed", "cosine", "seuclidean", max))],
    ids=str,
)
def test_what_cannot_be_spread_is_refused_before_any_work(parameters):
    started, model = [], DBSCAN(**parameters)
    with Callback(start=started.append), pytest.raises(ValueError, match="cannot run distributed"):
        model.fit(da.ones((9, 9)))
    assert not started
    assert not hasattr(model, "n_features_in_")


def test_bad_input():
    X, holed = da.from_array(patchy(), 1000), patchy()
    holed[1234, 1] = np.nan
    for rows, weights, message in [
        (
            da.from_array(holed, 1000),
            None,
            "partition 1: Input X contains NaN .* row 234, column 1",
        ),
        (X.map_blocks(sparse.csr_matrix), None, "sparse chunks"),
        (X[:0], None, "no rows"),
        (X * 1e200, None, "overflow"),
        (X, holed[:, 1], "sample_weight contains NaN"),
        (X, np.zeros(3000), "zero for every row"),
        (X, np.ones(5), "3000 rows, but 5"),
    ]:
        with pytest.raises(ValueError, match=message):
            DBSCAN().fit(rows, sample_weight=weights)
    assert_same(patchy(), np.arange(3000) // 1000, eps=1.2)


def test_tasks_do_not_grow_with_partitions_times_regions():
    sizes = []
    with Callback(start=lambda graph: sizes.append(len(graph))):
        DBSCAN(1.2).fit(da.from_array(patchy(), (6, 2)))
    assert max(sizes) < 10 * 500
    graph = Graph()
    graph.deliver(graph.each(dict.fromkeys, [()] * 512), is_bulky=True)
    assert len(graph._tasks) <= 28 * 512
