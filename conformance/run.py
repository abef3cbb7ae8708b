"""Run scikit-learn's own tests, from its installed package, on our estimators and scores.

    python conformance/run.py [pytest's options]

The tests import our objects under scikit-learn's names, and nothing else is changed. One counts if
it calls a function of ours. It must pass, or else fail in the way that `differences.toml` lists.
"""

import os
import sys
import tomllib
from collections import Counter, defaultdict
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
import sklearn

import klastra

SUITES = {
    "cluster and scores": ("sklearn.cluster.tests", "sklearn.metrics.cluster.tests"),
    "mixture": ("sklearn.mixture.tests",),
}
HOMES = {
    "sklearn.cluster": klastra.cluster,
    "sklearn.metrics": klastra.metrics,
    "sklearn.metrics.cluster": klastra.metrics,
    "sklearn.mixture": klastra.cluster,
}
OUR_FOLDER = str(Path(klastra.__file__).parent)


class Conformance:
    def __init__(self, differences):
        self.differences = {name: one for one in differences for name in one["tests"]}
        self.unused = set(self.differences)
        self.counts = defaultdict(Counter)
        self.reached = set()

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self):
        """Swap only while the tests are imported, so that scikit-learn's code keeps its own."""
        homes = {import_module(name): ours for name, ours in HOMES.items()}
        with pytest.MonkeyPatch.context() as patch:
            for theirs, ours in homes.items():
                for name in set(theirs.__all__) & set(ours.__all__):
                    patch.setattr(theirs, name, getattr(ours, name))
            # The tests import this public function from the module that defines it.
            patch.setattr(
                "sklearn.cluster._agglomerative.linkage_tree", klastra.cluster.linkage_tree
            )
            return (yield)

    def pytest_collection_modifyitems(self, items):
        """A module that imported nothing of ours is not worth its time."""
        useful = {module for module in {item.module for item in items} if imports_ours(module)}
        items[:] = [item for item in items if item.module in useful]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        def watch(frame, event, argument):
            if frame.f_code.co_filename.startswith(OUR_FOLDER):
                self.reached.add(item)
                sys.settrace(None)

        sys.settrace(watch)
        try:
            return (yield)
        finally:
            sys.settrace(None)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        if item in self.reached and call.when == "call" and not report.skipped:
            self.counts[suite_of(item)][self.judge(item, call, report)] += 1
        return report

    def judge(self, item, call, report):
        """A listed failure becomes an expected one, and a listed pass a failure."""
        name = f"{item.path.stem}::{item.originalname}"
        if not (difference := self.differences.get(name)):
            return "passed" if report.passed else "unexpected"
        self.unused.discard(name)
        if report.passed and difference.get("some_cases"):
            return "passed"
        if report.passed:
            report.outcome, report.longrepr = "failed", "Passes, but is listed as a difference."
        elif difference["error"] in call.excinfo.exconly():
            report.outcome, report.wasxfail = "skipped", difference["reason"]
            return difference["kind"]
        return "unexpected"

    def summary(self):
        yield f"scikit-learn {sklearn.__version__}, tests that call klastra:"
        for suite, counts in self.counts.items():
            total, listed = counts.total(), counts["private"] + counts["on purpose"]
            yield (
                f"  {suite}: {counts['passed']} passed / {listed} listed / {total} total"
                f" ({counts['passed'] / total:.1%} pass; listed: {counts['private']} private,"
                f" {counts['on purpose']} on purpose; {counts['unexpected']} unexpected)"
            )


def imports_ours(module):
    homes = (str(getattr(value, "__module__", "")) for value in vars(module).values())
    return any(home.startswith("klastra.") for home in homes)


def suite_of(item):
    return next(name for name, parts in SUITES.items() if item.module.__name__.startswith(parts))


def applies(difference):
    return "unless_installed" not in difference or not find_spec(difference["unless_installed"])


def main(options):
    listed = tomllib.loads(Path(__file__).with_name("differences.toml").read_text("utf-8"))
    plugin = Conformance([one for one in listed["difference"] if applies(one)])
    root = Path(sklearn.__file__).parent
    folders = [
        root.parent.joinpath(*name.split(".")) for names in SUITES.values() for name in names
    ]
    # Our own settings for pytest must not apply, and nothing is written into the package.
    isolation = [
        "-c",
        os.devnull,
        f"--rootdir={root}",
        f"--confcutdir={root}",
        "-p",
        "no:cacheprovider",
    ]
    status = pytest.main(
        [*map(str, folders), *isolation, "-q", "--disable-warnings", *options], [plugin]
    )
    print(*plugin.summary(), sep="\n")
    if not options and plugin.unused:
        sys.exit(f"Listed, but not found among them: {', '.join(sorted(plugin.unused))}")
    return status if plugin.counts else "No test called klastra."


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
