"""One library's process. It forks for each case, so a slow or crashing call costs no import."""

import json
import os
import pickle
import signal
import sys
import time
import warnings
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

from workload import OURS

from grid.calls import CALLS, MODULES

_WARM_UP_ROWS = 100
_WARM_UP_SECONDS = 60
_LEAST_SECONDS = 0.1
_ONCE_SECONDS = 1.5  # Beside this, loading our kernels matters little.


def measure(library, name, given, limit):
    """The best time of some calls. The alarm ends the process if one takes longer than `limit`."""
    contender = CALLS[name].contenders[library]
    signal.alarm(_WARM_UP_SECONDS)
    if library != OURS:
        contender(given.head(_WARM_UP_ROWS))()
    call, seconds, stages = contender(given), [], []
    while sum(seconds[1:]) < _LEAST_SECONDS and sum(seconds) < _ONCE_SECONDS:
        signal.setitimer(signal.ITIMER_REAL, limit)
        with _listening(library, stages):
            start = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - start)
        if any(progress.stage == "compiling" for progress in stages):
            seconds, stages = [], []
    return min(seconds)


def _listening(library, stages):
    if library != OURS:
        return nullcontext()
    return import_module("klastra.compute.progress").listening(stages.append)


def main():
    library, answers = sys.argv[1], os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Some libraries print.
    warnings.simplefilter("ignore")
    module = import_module(MODULES[library])
    for name in module.__all__ if library == OURS else ():
        getattr(module, name)
    for line in sys.stdin:
        name, file, limit = json.loads(line)
        if not (child := os.fork()):
            try:
                answer = measure(library, name, pickle.loads(Path(file).read_bytes()), limit)
            except BaseException as error:
                answer = repr(error)[:200]
            signal.alarm(0)
            print(json.dumps(answer), file=answers)
            os._exit(0)
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            print(json.dumps(limit if status == -signal.SIGALRM else "crashed"), file=answers)


if __name__ == "__main__":
    main()
