"""Time whole processes: the command line, and a first fit with a full and an empty kernel cache."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from fnmatch import fnmatch
from pathlib import Path

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"
FIRST_FIT = (
    "import numpy; from {}.cluster import KMeans; "
    "KMeans(3).fit(numpy.random.default_rng(0).random((150, 4)))"
)
WRITE_BLOBS = (
    "import sys, data, polars; "
    "polars.DataFrame(data.blobs(int(sys.argv[1]), 10, 6, 2)).write_csv(sys.argv[2])"
)
TABLES = {"344 rows": None, "10k × 10": 10**4, "1M × 10": 10**6}
COMMANDS = {
    "run": ["TABLE"],
    "predict": ["RESULTS/model.klastra", "TABLE"],
    "score": ["RESULTS/clustered.csv", "--labels=cluster", "--exclude=confidence,anomaly_score"],
    "compare": ["TABLE"],
}
CASES = {
    "klastra --help": ["-m", "klastra", "--help"],
    "first fit, scikit-learn": ["-c", FIRST_FIT.format("sklearn")],
    "first fit, klastra": ["-c", FIRST_FIT.format("klastra")],
    **{
        f"klastra {command}, {table}": ["-m", "klastra", command, *arguments]
        for command, arguments in COMMANDS.items()
        for table in TABLES
    },
}


def run(arguments, folder, cache=None):
    """Seconds and peak MB of one Python process."""
    environment = os.environ | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {})
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], env=environment, cwd=folder, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {arguments}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def prepared(name, folder):
    """The case's arguments, once the table and the results of a run that they name exist."""
    arguments, rows = CASES[name], TABLES.get(name.rpartition(", ")[2])
    table, results = Path(folder, f"{rows}.csv") if rows else PENGUINS, Path(folder, f"of-{rows}")
    if not table.exists():
        run(["-c", WRITE_BLOBS, str(rows), table], Path(__file__).parent)
    if any("RESULTS" in one for one in arguments) and not results.exists():
        run(["-m", "klastra", "run", table, "--out", results], folder)
    return [one.replace("TABLE", str(table)).replace("RESULTS", str(results)) for one in arguments]


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Cases: {'; '.join(CASES)}")
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as '*predict*344*'")
    parser.add_argument("--cached", action="store_true", help="only with the usual kernel cache")
    parser.add_argument("--runs", type=int, default=3, help="with a full cache; the median counts")
    options = parser.parse_args()
    names = [name for name in CASES if any(fnmatch(name, one) for one in options.patterns)]
    with tempfile.TemporaryDirectory() as folder:
        run(["-c", "from klastra import analyze"], folder)  # Writes the bytecode.
        print(f"{'':28}{'empty cache':>13}{'cached':>10}{'peak MB':>9}")
        for number, name in enumerate(names):
            arguments = prepared(name, folder)
            cache = None if options.cached else Path(folder, f"cache-{number}")
            cold = f"{run(arguments, folder, cache)[0]:.2f} s" if cache else "-"
            warm = [run(arguments, folder, cache) for _ in range(options.runs)]
            seconds, peak = map(statistics.median, zip(*warm, strict=True))
            print(f"{name:28}{cold:>13}{seconds:8.2f} s{peak:9.0f}", flush=True)


if __name__ == "__main__":
    main()
