"""How the workers share the tests, and the fixtures of several files."""

import os

import pytest

# scikit-learn's idle threads would spin on the cores that the other worker needs.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_collection_modifyitems(items):
    """The groups spend minutes compiling, so they start first, each on a worker of its own.

    The other tests then find their kernels in the cache that the warmup test filled.
    """
    items.sort(key=lambda item: item.get_closest_marker("xdist_group") is None)


@pytest.fixture(scope="session")
def dask_cluster():
    """Two worker processes on loopback. Tests that use it belong to the xdist group "dask"."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster


@pytest.fixture
def client(dask_cluster):
    with dask_cluster.get_client() as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture
def without_verdicts(monkeypatch):
    """They take most of a small analysis's time, and a named algorithm does not depend on them."""
    monkeypatch.setattr("klastra.analysis.treatment.judge_labels", lambda *_: "weak")


@pytest.fixture(params=["whole", "searched"])
def few_rows(request, monkeypatch):
    """Few rows are measured as a whole matrix. This runs them the way of many rows too."""
    if request.param == "searched":
        monkeypatch.setattr("klastra.neighbors.whole._MOST_ROWS", 0)
