"""`--truth`, `--target`, `compare` and `score` give scikit-learn's figures, or say why not."""

import json
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn import cluster, metrics, mixture
from sklearn.preprocessing import scale
from typer.testing import CliRunner

import klastra
from klastra import datasets
from klastra.analysis import timing
from klastra.cli import app
from klastra.compute.progress import listening, report
from klastra.metrics import regression_gain

pytestmark = pytest.mark.usefixtures("without_verdicts")

X, GROUPS = datasets.three_blobs(300)
RANDOM = np.random.default_rng(0)
KINDS = np.array(["[/b]", "b\x1b[2J", "c"])[np.where(RANDOM.random(300) < 0.2, 0, GROUPS)]
SPEND = X[:, 0] * (GROUPS - 1) + RANDOM.normal(size=300)
IS_KNOWN = np.arange(300) % 10 > 0
TABLE = pd.DataFrame({"x": X[:, 0], "y": X[:, 1]})


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke(command, **columns):
    TABLE.assign(**columns).to_csv("t.csv", index=False)
    name, *options = command.split()
    return CliRunner().invoke(app, [name, "t.csv", *options], catch_exceptions=False)


def run(options, **columns):
    output = invoke(f"run --out out --algorithm kmeans {options}", **columns).stdout
    summary = json.loads(Path("out/summary.json").read_text(), parse_constant=pytest.fail)
    return output, pd.read_csv("out/clustered.csv")["cluster"].to_numpy(), summary


def with_blanks(values):
    return pd.Series(values).where(IS_KNOWN)


def test_truth_with_blanks():
    output, labels, summary = run("--truth KIND", kind=with_blanks(KINDS))
    truth, kinds, labels = summary["truth"], KINDS[IS_KNOWN], labels[IS_KNOWN]
    table = pd.crosstab(labels, kinds)
    assert truth["rows"] == 270
    assert truth["matched_accuracy"] == pytest.approx(table.max(axis=1).sum() / 270)
    assert truth["ari"] == pytest.approx(metrics.adjusted_rand_score(kinds, labels))
    assert truth["nmi"] == pytest.approx(metrics.normalized_mutual_info_score(kinds, labels))
    expected = [dict(line[line > 0]) for _, line in table.iterrows()]
    assert [line["classes"] for line in truth["cross_table"]] == expected
    assert "[/b]" in output and "\x1b" not in output and "30 rows where it is blank" in output


def test_a_truth_of_many_numbers_is_left_out_and_stays_readable():
    output, _, summary = run("--truth spend --columns x,y,spend", spend=SPEND)
    assert summary["columns"]["spend"]["role"] == "left out"
    assert summary["truth"]["n_classes"] == 300
    assert len(output.splitlines()) < 50 and max(map(len, output.splitlines())) < 120


@pytest.mark.parametrize("is_text", [False, True])
def test_target_with_blanks(is_text):
    values = (SPEND > 0) * 1.0 if is_text else SPEND
    cells = np.where(values, np.where(GROUPS, "Yes", "Yes "), "no") if is_text else values
    output, labels, summary = run("--target spend", spend=with_blanks(cells))
    target, labels, values = summary["target"], labels[IS_KNOWN], values[IS_KNOWN]
    expected = regression_gain(X[IS_KNOWN], values, labels)
    assert summary["columns"]["spend"]["role"] == "left out"
    assert target["positive"] == ("Yes" if is_text else None)
    assert target["means"] == pytest.approx(list(pd.Series(values).groupby(labels).mean()))
    assert target["regression"]["per_cluster"] == pytest.approx(vars(expected.per_cluster))
    assert f"rises by {expected.gain:.2f}" in output


def test_a_target_shares_the_files_decimal_mark():
    Path("t.csv").write_text("x;paid\n" + "".join(f"{at},5;1,{at:03}\n" for at in range(12)))
    assert klastra.analyze("t.csv", k=1, target="paid").summary.target.means == (
        pytest.approx(1.0055),
    )


def test_truth_and_target_where_all_is_noise():
    options = "--algorithm dbscan --set eps=1e-9 --truth kind --target spend"
    output, _, summary = run(options, kind=KINDS, spend=SPEND)
    assert (summary["truth"]["matched_accuracy"], summary["target"]["regression"]) == (0, None)
    assert "Too few rows" in output


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run --target kind", "two values such as yes and no"),
        ("run --target same", "constant"),
        ("run --target empty", "blank"),
        ("run --truth kinds", "--truth: there is no column"),
        ("score --labels same", "1 cluster(s)"),
        ("score --labels x", "300 cluster(s)"),
        ("compare --algorithms kmeans,optics", "'optics'"),
        ("compare --time-limit 0", "--time-limit"),
    ],
)
def test_errors_are_one_line(command, cause):
    result = invoke(command, kind=KINDS, same=1, empty=None)
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr.splitlines()[-1]


def test_score_takes_blanks_and_minus_one_for_noise():
    labels = with_blanks(np.where(np.arange(300) % 10 == 1, -1, GROUPS))
    found = json.loads(invoke("score --labels given --json", given=labels).stdout)
    kept = labels >= 0
    assert (sorted(found["names"]), found["noise_rows"]) == (["0", "1", "2"], 60)
    expected = metrics.silhouette_score(scale(X)[kept], GROUPS[kept])
    assert found["scores"]["silhouette"] == pytest.approx(expected)
    assert klastra.score(TABLE, labels).scores == pytest.approx(found["scores"])


def test_score_shows_text_labels_as_text():
    output = invoke("score --labels kind --truth group --target y", kind=KINDS, group=GROUPS).stdout
    assert "3 clusters in 300 rows" in output and "[/b]" in output and "\x1b" not in output


class Broken:
    def fit_predict(self, X):
        X[:] = 0
        raise RuntimeError("out of order")


def test_compare_takes_an_array_as_given_and_survives_a_failure():
    working = {
        "density": cluster.DBSCAN(0.8),
        "mixture": mixture.GaussianMixture(2, random_state=0),
    }
    found = klastra.compare(X, {"broken": Broken(), **working, "ours": "ward"}, truth=GROUPS)
    lines = {line["name"]: line for line in found.scores.iter_rows(named=True)}
    assert lines["broken"]["error"] == "RuntimeError: out of order"
    assert (lines["ours"]["n_clusters"], found.elbow, found.curve.height) == (3, 3, 9)
    assert not hasattr(working["density"], "labels_")
    for name, estimator in working.items():
        labels, line = estimator.fit_predict(X), lines[name]
        kept = labels >= 0
        np.testing.assert_array_equal(found.labels[name], labels)
        assert line["noise_share"] == pytest.approx(1 - kept.mean())
        assert line["silhouette"] == pytest.approx(metrics.silhouette_score(X[kept], labels[kept]))
        assert line["ari"] == pytest.approx(metrics.adjusted_rand_score(GROUPS, labels))


def test_estimators_of_one_class_are_told_apart():
    found = klastra.compare(X, [klastra.KMeans(2), klastra.KMeans(3), klastra.Genie(3)])
    assert list(found.labels) == ["KMeans(n_clusters=2)", "KMeans(n_clusters=3)", "Genie"]


@pytest.fixture
def clock(monkeypatch):
    seconds = [0.0]
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: seconds[0]))
    return seconds


def test_a_slow_estimator_is_fitted_on_a_sample(clock):
    class Quadratic:
        def fit_predict(self, X):
            clock[0] += len(X) ** 2 / 1e6
            return X[:, 0] > 0

    rows, _ = datasets.three_blobs(8_000)
    (trial,) = klastra.compare(rows, [Quadratic()], k=range(2, 4)).summary.trials
    assert (trial.rows, trial.seconds) == (2_000, pytest.approx(4))
    assert "about 64 s" in trial.notes[0]


def test_a_fit_that_overruns_is_stopped_and_only_the_kept_fit_has_notes(clock):
    class Sudden:
        def fit_predict(self, X):
            warnings.warn(f"{len(X)} rows", stacklevel=1)
            for step in range(1 if len(X) < 8_000 else 1_000):
                clock[0] += 1
                report("steps", step, 1_000)
            return X[:, 0] > 0

    rows, heard = datasets.three_blobs(8_000)[0], []
    with listening(heard.append):
        (trial,) = klastra.compare(rows, [Sudden()], k=range(2, 4)).summary.trials
    assert (trial.rows, trial.seconds, clock[0]) == (2_000, 1, 1 + 1 + 16)
    assert "stopped after 15 s" in trial.notes[0] and trial.notes[1:] == ("2000 rows",)
    assert ("steps", 15, 1_000) in heard


@pytest.mark.parametrize(("seconds", "sizes"), [(6, [8_000]), (20, [8_000, 500])])
def test_an_algorithm_that_searches_a_sample_is_first_tried_on_all_rows(clock, seconds, sizes):
    def label(rows):
        fitted.append(len(rows))
        clock[0] += seconds
        report("steps", 0, 1)
        return np.zeros(len(rows))

    fitted = []
    timed = timing.fit_within(timing.Entrant(label, True), np.zeros((8_000, 1)), 10, 0)
    assert fitted == sizes and len(timed.labels) == sizes[-1]


def test_the_compare_command():
    output = invoke("compare --truth kind", kind=KINDS).stdout
    for words in ("kmeans", "hdbscan", "DBCV", "Matched accuracy", "an elbow at 3"):
        assert words in output
    assert "failed" not in output
    found = json.loads(invoke("compare --algorithms kmeans,dbscan --k 2 --json").stdout)
    assert [trial["n_clusters"] for trial in found["trials"]] == [2, 3]
