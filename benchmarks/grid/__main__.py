"""Time the cases, and list them by their ratio to the fastest peer, the worst first. Linux only.

A peer is stopped once it has taken 2.5 times our time, and 0.1 s more: the ratio is then a bound.
Answers are not compared here, as they are in run.py, so a peer's rougher answer counts against us.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse
from workload import OLD_SKLEARN, OURS

import klastra
from grid.calls import CALLS, FITTED_ROWS, Given
from grid.cases import cases_of, make_input

_OUR_LIMIT = 90
_THREAD_SETTINGS = ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON", "PARLAY")


def given_for(case):
    X, k = make_input(case), 5 if case.rows <= 100 else 32
    rows = X if sparse.issparse(X) else np.asarray(X)
    some = rows[:: max(case.rows // 2000, 1)]
    model = klastra.KMeans(k, random_state=0).fit(some)
    threshold = np.sqrt(model.inertia_ / some.shape[0]) * (1.5 if case.kind == "repeats" else 1)
    radius = threshold
    if any(word in case.call for word in ("DBSCAN", "radius")):
        nearest = klastra.neighbors.nearest_neighbors
        fitted = rows[:FITTED_ROWS] if "predict" in case.call else rows
        distances = nearest(fitted, 10, queries=some[::5], metric=case.metric)[0][:, -1]
        radius = np.median(distances[distances > 1e-6]) * 1.01 if distances.max() > 1e-6 else 1e-3
    labels = np.unique(model.predict(rows), return_inverse=True)[1]
    return Given(X, case.metric, k, labels, float(radius), float(threshold))


@cache
def process_of(library, threads, old_sklearn):
    environment = os.environ | {f"{name}_NUM_THREADS": str(threads) for name in _THREAD_SETTINGS}
    if library == OLD_SKLEARN:
        environment["PYTHONPATH"] = old_sklearn or "missing"
    return subprocess.Popen(
        [sys.executable, "-m", "grid.contender", library],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd=Path(__file__).parents[1],
        env=environment,
        bufsize=0,
        preexec_fn=lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads]),
    )


def time_case(case, file, arguments):
    """For each library its seconds, or why it has none; and the peers' limit."""
    file.write_bytes(pickle.dumps(given_for(case)))
    found, limit = {}, _OUR_LIMIT
    for library in CALLS[case.call].contenders:
        if library == OLD_SKLEARN and not arguments.old_sklearn:
            continue
        process = process_of(library, case.threads, arguments.old_sklearn)
        try:
            process.stdin.write(json.dumps([case.call, str(file), limit]).encode() + b"\n")
            found[library] = json.loads(process.stdout.readline())
        except (OSError, ValueError):
            found[library] = "not installed"
        if library == OURS:
            if isinstance(found[OURS], str) or arguments.alone:
                break
            limit = min(2.5 * found[OURS] + 0.1, _OUR_LIMIT)
    return found, limit


def describe(case, found, limit):
    """The ratio to sort by, and a line."""
    if isinstance(ours := found.pop(OURS), str):
        return 0, f"{case!s:78} FAILED: {ours}"
    line = f"{case!s:78} {ours:9.5f} s"
    if not (timed := {one: took for one, took in found.items() if not isinstance(took, str)}):
        return np.inf, line
    peer = min(timed, key=timed.get)
    ratio, bound = timed[peer] / ours, ">" if timed[peer] == limit else " "
    return ratio, f"{line} {bound}{ratio:6.1f}× {peer}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Calls: {', '.join(CALLS)}")
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'KMeans.* *x768 *'")
    parser.add_argument("--seed", type=int, default=0, help="for other combinations")
    parser.add_argument("--old-sklearn", metavar="FOLDER", help=f"where {OLD_SKLEARN} is installed")
    parser.add_argument("--alone", action="store_true", help="without the peers")
    parser.add_argument("--all", action="store_true", help="print every peer's time or error")
    arguments = parser.parse_args()
    cases = [case for name, call in CALLS.items() for case in cases_of(name, call, arguments.seed)]
    cases = [case for case in cases if any(fnmatch(str(case), one) for one in arguments.patterns)]
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            found, limit = time_case(case, Path(folder, "given"), arguments)
            lines.append(describe(case, found, limit))
            print(lines[-1][1], found if arguments.all else "", file=sys.stderr, flush=True)
    print(*(line for _, line in sorted(lines)), sep="\n")


if __name__ == "__main__":
    main()
