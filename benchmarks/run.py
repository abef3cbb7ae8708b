"""Time workloads beside their peers, check that the answers agree, and print a table.

Each contender runs in a process of its own. It is called once to warm up, and then again until two
seconds have passed; the median counts. Memory is the peak above what was held before a call.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import sys
import time
from fnmatch import fnmatch
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from workload import OLD_SKLEARN, OURS
from workloads import WORKLOADS

LEAST_SECONDS = 2


def memory(field):
    """A figure from Linux's /proc, in MB; NaN elsewhere."""
    if sys.platform != "linux":
        return float("nan")
    status = dict(
        line.split(":") for line in Path("/proc/self/status").read_text().splitlines()[1:]
    )
    return int(status[field].split()[0]) / 1024


def reset_peak_memory():
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # Or memory that the warm-up freed would serve unseen.
        Path("/proc/self/clear_refs").write_text("5")


def measure(name, contender):
    workload = WORKLOADS[name]
    given, call = workload.make_input(), workload.contenders[contender]
    call(given)
    reset_peak_memory()
    before, seconds = memory("VmRSS"), []
    while sum(seconds) < LEAST_SECONDS:
        answer = None
        start = time.perf_counter()
        answer = call(given)
        seconds.append(time.perf_counter() - start)
    peak = memory("VmHWM") - before
    return {
        "seconds": statistics.median(seconds),
        "memory": peak,
        "answer": workload.measure(given, answer),
    }


def measure_apart(name, contender, old_sklearn):
    """The result from a new process, or the reason why there is none."""
    environment = dict(os.environ)
    if contender == OLD_SKLEARN:
        if not old_sklearn:
            return "needs --old-sklearn"
        environment["PYTHONPATH"] = old_sklearn
    command = [sys.executable, __file__, name, "--only", contender]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        return (done.stderr.strip() or f"exit status {done.returncode}").splitlines()[-1]
    return json.loads(done.stdout.splitlines()[-1])


def compare(name, old_sklearn, console):
    """Print one workload's table. Return whether our answer agrees with every peer's."""
    workload = WORKLOADS[name]
    results = {one: measure_apart(name, one, old_sklearn) for one in workload.contenders}
    timed = {one: result for one, result in results.items() if isinstance(result, dict)}
    console.print(f"{name}: {workload.description}", style="bold")
    for contender in results.keys() - timed.keys():
        console.print(f"  {contender} did not run: {results[contender]}")
    if OURS not in timed:
        return False
    ours, table = (
        timed[OURS],
        Table(
            "",
            "seconds",
            "ratio",
            "peak MB",
            "answer",
            "agrees",
            box=box.SIMPLE_HEAD,
            show_edge=False,
        ),
    )
    agreements = {one: workload.agrees(ours["answer"], timed[one]["answer"]) for one in timed}
    for one, result in timed.items():
        figures = (
            f"{result['seconds']:.3g}",
            f"{result['seconds'] / ours['seconds']:.1f}×",
            f"{result['memory']:.0f}",
        )
        answer = workload.describe(ours["answer"], result["answer"])
        table.add_row(one, *figures, answer, "yes" if agreements[one] else "NO")
    console.print(table)
    if peers := [result["seconds"] for one, result in timed.items() if one != OURS]:
        ratio = min(peers) / ours["seconds"]
        verdict = "met" if ratio >= workload.target else "MISSED"
        console.print(
            f"  {ratio:.1f}× the fastest peer; the target of {workload.target}× is {verdict}\n"
        )
    return all(agreements.values())


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"Workloads: {', '.join(WORKLOADS)}"
    )
    parser.add_argument(
        "patterns", nargs="*", default=["*"], help="names, or patterns such as 'lloyd-*'"
    )
    parser.add_argument("--old-sklearn", metavar="FOLDER", help=f"where {OLD_SKLEARN} is installed")
    parser.add_argument("--only", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    names = [name for name in WORKLOADS if any(fnmatch(name, one) for one in arguments.patterns)]
    if not names:
        parser.error("no workload has such a name")
    if arguments.only:
        print(json.dumps(measure(names[0], arguments.only)))
        return
    console = Console(markup=False, highlight=False)
    agreements = [compare(name, arguments.old_sklearn, console) for name in names]
    sys.exit(0 if all(agreements) else "Some answers disagree, or klastra did not run.")


if __name__ == "__main__":
    main()
