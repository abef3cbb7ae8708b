"""Fits on a Dask cluster of this machine, beside the same fit in memory and beside dask-ml.

The cluster has a one-thread worker for each core, and holds the rows before the clock starts. A
time includes the labels, computed on the workers. After a warm-up the best of some fits counts.
"""

import argparse
import time
from fnmatch import fnmatch
from typing import NamedTuple

import dask.array as da
import data
import joblib
from distributed import Client, wait
from kmeans_workloads import sum_of_squares

import klastra

LEAST_SECONDS = 3


class Case(NamedTuple):
    make_rows: object
    make_model: object
    """From a module of estimators and the rows."""
    has_peer: bool = False


def steps(k, count):
    return lambda library, X: library.KMeans(k, init=X[:k], n_init=1, max_iter=count, tol=0)


CASES = {
    "steps-8": Case(lambda: data.blobs(4_000_000, 8, 30, 3), steps(100, 20), True),
    "steps-128": Case(lambda: data.embeddings(400_000, 128), steps(256, 20), True),
    "fit-16": Case(
        lambda: data.blobs(2_000_000, 16, 50, 4),
        lambda library, X: library.KMeans(50, random_state=0),
        True,
    ),
    "fit-small": Case(
        lambda: data.blobs(200_000, 4, 10),
        lambda library, X: library.KMeans(10, random_state=0),
        True,
    ),
    "minibatch": Case(
        lambda: data.blobs(2_000_000, 16, 50, 4),
        lambda library, X: library.MiniBatchKMeans(50, random_state=0),
    ),
    "mixture": Case(
        lambda: data.blobs(2_000_000, 10, 10, 4),
        lambda library, X: library.GaussianMixture(10, random_state=0),
    ),
    "birch": Case(
        lambda: data.blobs(4_000_000, 16, 20),
        lambda library, X: library.Birch(threshold=4.5, n_clusters=20),
    ),
    "dbscan": Case(
        lambda: data.blobs(5_000_000, 2, 20),
        lambda library, X: library.DBSCAN(0.015, min_samples=10),
    ),
    "auto": Case(lambda: data.blobs(4_000_000, 10, 6), lambda library, X: library.AutoCluster()),
}


def fit(model, X):
    start = time.perf_counter()
    model.fit(X)
    if isinstance(model.labels_, da.Array):
        model.labels_.max().compute()
    return time.perf_counter() - start


def measure(name, case, library, X, rows):
    fit(case.make_model(library, X), rows[:: max(len(X) // 50_000, 1)])
    seconds, model = [], case.make_model(library, X)
    while sum(seconds) < LEAST_SECONDS:
        seconds.append(fit(model, rows))
    line = f"  {name:20} {min(seconds):7.2f} s"
    if hasattr(model, "cluster_centers_"):
        squares = sum_of_squares(X[::10], model.cluster_centers_)
        line += f"  {model.n_iter_:4} steps, sum of squares {squares:.6g} on every tenth row"
    print(line, flush=True)
    return min(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Cases: {', '.join(CASES)}")
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--alone", action="store_true", help="without dask-ml")
    arguments = parser.parse_args()
    workers = joblib.cpu_count()
    with Client(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ):
        for name, case in CASES.items():
            if not any(fnmatch(name, pattern) for pattern in arguments.patterns):
                continue
            X = case.make_rows()
            rows = persisted(X, 4 * workers)
            print(f"{name}: {X.shape[0]:,} × {X.shape[1]}")
            here = measure("klastra in memory", case, klastra, X, X)
            ours = measure("klastra on Dask", case, klastra, X, rows)
            print(f"  {ours / here:.1f} times the time in memory")
            if case.has_peer and not arguments.alone:
                import dask_ml.cluster

                theirs = measure("dask-ml", case, dask_ml.cluster, X, rows)
                print(f"  {theirs / ours:.1f} times as fast as dask-ml")


def persisted(X, partitions):
    """Dealt out to the workers in turn, as a cluster that had read them would hold them."""
    client, size = Client.current(), -(-len(X) // partitions)
    parts = [X[first : first + size] for first in range(0, len(X), size)]
    held = zip(client.scatter(parts, hash=False), parts, strict=True)
    rows = da.concatenate([da.from_delayed(one, part.shape, part.dtype) for one, part in held])
    rows = rows.persist()
    wait(rows)
    return rows


if __name__ == "__main__":
    main()
