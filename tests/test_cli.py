"""The command prints a readable summary, writes its files and fails in one line."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from typer.testing import CliRunner

import klastra
from klastra import api
from klastra.cli import app
from klastra.compute.progress import COMPILING, report

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_example_from_the_readme():
    result = invoke("run", PENGUINS, "--exclude", "species,id,year")
    assert result.exit_code == 0
    written = Path("penguins-clusters/clustered.csv").read_text().splitlines()
    rows, labels = zip(*(line.rsplit(",", 1) for line in written), strict=True)
    assert list(rows) == PENGUINS.read_text().splitlines()
    assert labels[0] == "cluster"

    summary = json.loads(Path("penguins-clusters/summary.json").read_text())
    assert (summary["rows"], summary["algorithm"]) == (344, "kmeans")
    assert summary["columns"]["year"]["role"] == "left out"
    sizes = [(str(profile["cluster"]), profile["size"]) for profile in summary["profiles"]]
    assert Counter(labels[1:]).most_common() == sizes
    for words in ("in 344 rows", "island: text", "Filled 8 blanks", "Silhouette", "summary.json"):
        assert words in result.stdout


def test_options_reach_the_analysis():
    Path("t.tsv").write_text("a\tb, c\td\n1.000\t5\t1\n2.000\t7\t1\n9.000\t5\t2\n", "utf-16")
    options = ["--k", "2..2", "--columns", 'a,"b, c"', "--scale", "none", "--seed", 7]
    reading = ["--encoding", "utf-16", "--delimiter", "tab", "--decimal", ",", "--header", 1]
    assert invoke("run", "t.tsv", "--out", "a/b", *options, *reading).exit_code == 0
    summary = json.loads(Path("a/b/summary.json").read_text())
    assert summary["profiles"][0]["means"] == {"a": 1500, "b, c": 6}
    assert (summary["scale"], summary["seed"]) == ("none", 7)
    assert Path("a/b/clustered.tsv").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.csv"], "missing.csv"),
        ([PENGUINS, "--k", 345], "344 rows"),
        ([PENGUINS, "--k", "5..2"], "--k"),
        ([PENGUINS, "--exclude", "specis"], "'specis'"),
        ([PENGUINS, "--columns", "island"], "'island'"),
        ([PENGUINS, "--encoding", "klingon"], "'klingon'"),
        ([PENGUINS, "--out", PENGUINS], "not a folder"),
    ],
)
def test_errors_are_one_line_and_write_nothing(arguments, cause):
    result = invoke("run", *arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    (line,) = (line for line in result.stderr.splitlines() if "compiles" not in line)
    assert cause in line
    assert not list(Path().iterdir())


def test_a_taken_folder_is_refused_before_the_work(monkeypatch):
    Path("summary.json").touch()
    monkeypatch.setattr(api, "analyze", pytest.fail)
    assert "--overwrite" in invoke("run", PENGUINS, "--out", ".").stderr


def test_names_cannot_steer_the_terminal():
    Path("t.csv").write_text("[/bold]a,b\x1b[2J\n1,2\n1.5,3\n9,8\n")
    output = invoke("run", "t.csv").stdout
    assert "[/bold]a, b\\x1b[2J" in output
    assert "\x1b" not in output


def test_ctrl_c_ends_quietly(monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(api, "analyze", interrupt)
    result = invoke("run", PENGUINS)
    assert (result.exit_code, result.output) == (130, "")


def test_compiling_is_announced_once(monkeypatch):
    monkeypatch.setattr(api, "warmup", lambda: [report(COMPILING, 0, 1) for _ in range(3)])
    assert invoke("warmup").stderr.count("later runs are fast") == 1


def test_warmup_and_version():
    assert invoke("warmup").exit_code == 0
    assert invoke("--version").stdout == f"klastra {klastra.__version__}\n"


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "klastra", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "warmup" in result.stdout
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert not loaded & {"numpy", "polars", "numba", "sklearn"}
