"""Threads, processes, the kernel cache and other processors."""

import _thread
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from reference import awkward, sparse_counts
from threadpoolctl import threadpool_info

import klastra
from klastra import DBSCAN, HDBSCAN, Genie, KMeans, MiniBatchKMeans, metrics
from klastra.compute.blocks import map_blocks, split
from klastra.compute.progress import listening
from klastra.compute.threads import map_threads, thread_count, thread_limit


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def everything(X):
    """The bytes of each kind of result, on enough rows to be cut into many blocks."""
    weights = np.random.default_rng(0).random(X.shape[0])
    full = KMeans(70, max_iter=8, random_state=0).fit(X, sample_weight=weights)
    quick = MiniBatchKMeans(20, max_iter=1, metric="cosine", random_state=0).fit(X)
    results = [full.cluster_centers_, full.labels_, full.inertia_, full.transform(X)]
    results += [KMeans(4, n_init=21, max_iter=3, random_state=0).fit(X).cluster_centers_]
    results += [quick.cluster_centers_, quick.inertia_]
    results += [metrics.silhouette_samples(X[:3000], quick.labels_[:3000])]
    results += metrics.evaluate(X, quick.labels_, sample_size=3000).values()
    tied = X[:4000] if X.shape[1] > 7 else np.tile(X[:20_000].round(), 2)
    results += [Genie().fit(tied).children_, HDBSCAN().fit(tied).probabilities_]
    results += [DBSCAN(1.5).fit_predict(tied), DBSCAN(0.05).fit_predict(X[:, :2])]
    results += [klastra.linkage(tied[:7000], method) for method in ("ward", "average")]
    spectral = klastra.SpectralClustering(9, affinity="nearest_neighbors", random_state=0)
    results += [spectral.fit_predict(X[:6000]), klastra.Birch(threshold=1.2).fit_predict(X)]
    if isinstance(X, np.ndarray):
        for kind in ("full", "tied", "diag"):
            mixture = klastra.GaussianMixture(9, covariance_type=kind, tol=1, random_state=0).fit(X)
            results += [mixture.means_, mixture.precisions_, mixture.lower_bounds_, mixture.labels_]
    return [np.asarray(result).tobytes() for result in results]


@pytest.mark.parametrize("form", ["float64", "float32", "sparse"])
def test_results_are_identical_on_any_number_of_threads(form):
    X = sparse_counts(0, 20_000) if form == "sparse" else awkward("blobs", 0, 90_001, 7, form)
    results = []
    for threads in (1, 2, 5):
        with thread_limit(threads):
            results.append(everything(X))
    assert results[0] == results[1] == results[2]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system cannot fork.")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_parent_forked_child_and_eight_threads_agree():
    X = awkward("blobs", 1, 50_000, 7)
    expected = everything(X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(everything, [X]).get(timeout=300) == expected
    libraries = threadpool_info()
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(everything, [X] * 8)) == [expected] * 8
    assert threadpool_info() == libraries


def test_the_thread_count_follows_the_limit_then_the_environment(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = thread_count()
    monkeypatch.setenv("OMP_NUM_THREADS", "7,2")
    assert thread_count() == 7
    for n_jobs, expected in [(3, 3), (None, 7), (-1, cores), (-999, 1)]:
        with thread_limit(n_jobs):
            assert thread_count() == expected


def test_tasks_really_run_side_by_side_and_may_nest():
    meeting = threading.Barrier(3, timeout=60)

    def task(number):
        meeting.wait()
        return map_threads(lambda other: number * other, [1, 2])

    with thread_limit(3):
        assert map_threads(task, [1, 2, 3]) == [[1, 2], [2, 4], [3, 6]]


@pytest.mark.parametrize("outer", [1, 4])
def test_ctrl_c_drops_the_waiting_tasks_at_every_level(outer):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    started, pause = [], threading.Event()

    def task(number):
        started.append(number)
        if len(started) == 9:
            _thread.interrupt_main()
        pause.wait(0.01)

    with thread_limit(2), pytest.raises(KeyboardInterrupt):
        map_threads(lambda _: map_threads(task, range(1000)), range(outer))
    assert len(started) < 500


@pytest.mark.parametrize("rows", [1, 127, 129, 10_000, 123_457])
@pytest.mark.parametrize("work", [1, 1e3, 1e7])
def test_blocks_cover_every_row_once(rows, work):
    covered = [row for block in map_blocks(range, split(rows, work)) for row in block]
    assert covered == list(range(rows))


@pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans])
def test_progress_is_reported_and_an_interrupted_fit_changes_nothing(estimator, capsys):
    def interrupt(progress):
        if progress.stage.endswith("steps"):
            raise KeyboardInterrupt

    X = awkward("blobs", 0, 90_000, 3)
    model = estimator(9, verbose=1, random_state=0).fit(X)
    assert (
        "Iteration 1," if estimator is KMeans else "steps: 2 of at most"
    ) in capsys.readouterr().out
    with listening(interrupt), pytest.raises(KeyboardInterrupt):
        model.set_params(verbose=0).fit(X[:, :2])
    assert capsys.readouterr().out == ""
    assert np.array_equal(model.predict(X), model.labels_)


COUNT_COMPILATIONS = """
import sys
from klastra.compute.progress import COMPILING, listening
from klastra.metrics import wcss
stages = []
with listening(lambda progress: stages.append(progress.stage)):
    print(wcss([[0.0], [2.0]], [0, 0]), stages.count(COMPILING) > 0)
"""


def test_the_cache_is_used_but_never_when_stale_or_damaged(tmp_path):
    copy = shutil.copytree(
        Path(klastra.__file__).parent, tmp_path / "klastra", ignore=lambda *_: ["__pycache__"]
    )
    environment = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert python(COUNT_COMPILATIONS, **environment) == ["2.0", "True"]
    assert python(COUNT_COMPILATIONS, **environment) == ["2.0", "False"]
    for file in tmp_path.rglob("*.nbc"):
        file.write_bytes(file.read_bytes()[:-9])
    assert python(COUNT_COMPILATIONS, **environment) == ["2.0", "True"]
    callee = copy / "compute" / "points.py"  # Not the file of any kernel that calls it.
    callee.write_text(callee.read_text().replace("total += one * one", "total += 3 * one * one"))
    assert python(COUNT_COMPILATIONS, **environment) == ["6.0", "True"]


READ_ONLY = """
import logging, os, sys
def refuse(event, arguments):  # Permissions would not stop root.
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        if str(arguments[0]).startswith(os.environ["READ_ONLY"]):
            raise PermissionError
sys.addaudithook(refuse)
logging.basicConfig(stream=sys.stdout)
"""


def test_the_cache_falls_back_and_is_read_where_it_cannot_be_written(tmp_path):
    home, given = str(tmp_path / "home"), str(tmp_path / "given")
    folders = {"NUMBA_CACHE_DIR": given, "HOME": home, "XDG_CACHE_HOME": home}
    code = READ_ONLY + COUNT_COMPILATIONS
    unsaved = python(code, READ_ONLY=str(tmp_path), **folders)
    assert unsaved[-2:] == ["2.0", "True"] and unsaved.count("NUMBA_CACHE_DIR") == 1
    assert python(code, READ_ONLY=given, **folders) == ["2.0", "True"]
    assert python(code, READ_ONLY=str(tmp_path), **folders) == ["2.0", "False"]


def test_processes_may_fill_an_empty_cache_at_once(tmp_path):
    def run(_):
        return python(COUNT_COMPILATIONS, NUMBA_CACHE_DIR=str(tmp_path))

    with ThreadPoolExecutor(3) as pool:
        assert [found[0] for found in pool.map(run, range(3))] == ["2.0"] * 3
    assert run(3) == ["2.0", "False"]
    assert {file.suffix for file in tmp_path.rglob("*") if file.is_file()} == {".nbc"}


def test_estimators_load_nothing_of_tables_or_the_command_line():
    loaded = python("import sys; from klastra import KMeans, elbow, metrics; print(*sys.modules)")
    assert not {"polars", "typer", "clevercsv", "klastra.tables", "klastra.cli"} & set(loaded)


ON_ANOTHER_TARGET = """
import klastra, numpy as np, reference, sklearn.cluster
from scipy.cluster import hierarchy
from hierarchy_reference import mutual_reachability, tree_weights
from scipy.spatial.distance import cdist
from klastra import DBSCAN, KMeans, metrics, neighbors
from klastra.compute import simd
for columns in (3, 13):
    X = reference.awkward("blobs", 0, 1031, columns)
    model = KMeans(130, random_state=0).fit(X)
    reference.assert_nearest(X, model.cluster_centers_, model.labels_)
    labels = np.minimum(model.labels_, 40)
    expected = reference.silhouettes(cdist(X, X), labels)
    np.testing.assert_allclose(metrics.silhouette_samples(X, labels), expected, atol=1e-11)
    np.testing.assert_allclose(metrics.dunn_score(X, labels), reference.dunn(cdist(X, X), labels))
X = reference.awkward("blobs", 0, 5003, 67)
chosen = klastra.kmeans_plusplus(X, 20, random_state=0)[1]
assert (chosen == sklearn.cluster.kmeans_plusplus(X, 20, random_state=0)[1]).all()
for search in ("tree", "screen", "staged-manhattan"):
    X, metric, distances = reference.searchable(search, "blobs", 0)
    found = neighbors.minimum_spanning_tree(X, 70, metric=metric)[1]
    np.testing.assert_allclose(found, tree_weights(mutual_reachability(distances, 70)))
    for least in (4, 130):
        parameters = {"eps": reference.gap_near(distances, least / 900), "min_samples": least}
        expected = sklearn.cluster.DBSCAN(metric="precomputed", **parameters).fit_predict(distances)
        assert (DBSCAN(metric=metric, **parameters).fit(X).predict(X) == expected).all()
X = reference.awkward("blobs", 0, 1301, 3)
np.testing.assert_allclose(klastra.linkage(X, "average"), hierarchy.linkage(X, "average"))
ours = klastra.SpectralClustering(4, gamma=0.1, random_state=0)
theirs = sklearn.cluster.SpectralClustering(4, gamma=0.1, random_state=0)
assert (ours.fit_predict(X) == theirs.fit_predict(X)).all()
print(8 * simd.LANES_64)
"""


@pytest.mark.xdist_group("generic-processor")
@pytest.mark.parametrize("vector_bytes", [64, 256])
def test_every_vector_width_on_a_generic_processor_with_bounds_checks(vector_bytes, tmp_path):
    # Wide vectors need no wide registers: the compiler splits them.
    setup = f"import klastra.compute.target as target; target.VECTOR_BYTES = {vector_bytes}"
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    assert python(setup + ON_ANOTHER_TARGET, PYTHONPATH=paths, **environment) == [str(vector_bytes)]
