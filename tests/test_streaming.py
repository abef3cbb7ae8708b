"""Tables in pieces give what they give in memory, and what all their rows show when counted."""

import gzip
import json
import shutil
import signal
import socket
import subprocess
import sys
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from typer.testing import CliRunner

import klastra
from klastra import tables
from klastra.analysis.explanation.conditions import all_hold
from klastra.cli import app
from klastra.metrics import matched_accuracy
from klastra.tables import budget, parquet
from klastra.tables.streams import delimited, runners, stream

pytestmark = pytest.mark.usefixtures("without_verdicts")

ROWS = 9_000
QUICK = {"algorithm": "kmeans", "k": 3}
TINY = "1MB"
ADDED = ["cluster", "confidence", "anomaly_score"]


def shrink(patch):
    patch.setattr(stream, "SAMPLE_ROWS", 1_000)
    patch.setattr(stream, "_LEAST_PIECE_NEED", 5e5)
    patch.setattr(delimited, "_HEAD_BYTES", 0)


@pytest.fixture(autouse=True)
def in_empty_folder_with_small_samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shrink(monkeypatch)


def customers(rows=ROWS):
    """Sorted by three groups of nearly one size, so that a sample may rank them wrongly."""
    random = np.random.default_rng(0)
    group = np.repeat([0, 1, 2], [rows // 3 - 5, rows // 3, rows // 3 + 5])
    x, y = (np.array([[50, 0], [70, 0], [50, 20]])[group] + random.normal(size=(rows, 2))).T
    return pl.DataFrame(
        {
            "serial": np.arange(rows) + 1,
            "x": pl.Series(x.round(3)).scatter(random.choice(rows, rows // 50), None),
            "y": y.round(3),
            "shop": random.choice(["North", "South", "East"], rows),
            "kind": np.array(["a", "b", "c"])[np.where(random.random(rows) < 0.1, 0, group)],
            "spend": (group + random.normal(size=rows)).round(2),
        }
    )


def write(frame, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    frame.write_csv(path) if str(path).endswith(".csv") else frame.write_parquet(path)
    return path


def read(path):
    return (pl.read_csv if path.suffix == ".csv" else pl.read_parquet)(path.read_bytes())


def write_parts(frame, suffix, folder="parts"):
    """Of unequal sizes, one empty, under names that sort wrongly as text."""
    edges = (np.array([0, 0.01, 0.01, 0.8, 1]) * frame.height).astype(int).tolist()
    for number, start, stop in zip((1, 2, 9, 10), edges, edges[1:], strict=False):
        write(frame[start:stop], Path(folder, f"part-{number}{suffix}"))
    return Path(folder)


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def without_places(summary):
    def strip(value):
        if isinstance(value, dict):
            return {key: strip(one) for key, one in value.items() if key not in ("file", "line")}
        if isinstance(value, float):
            return pytest.approx(value, rel=1e-9, abs=1e-12)
        return list(map(strip, value)) if isinstance(value, list) else value

    return strip(json.loads(replace(summary, rows_file="").to_json()))


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_counts_cover_all_rows_and_predict_repeats_them(suffix):
    frame = customers().with_columns(y=pl.when(serial=8_000).then(90.0).otherwise("y"))
    folder = write_parts(frame, suffix)
    analysis = klastra.analyze(folder, memory=TINY, truth="kind", target="spend", **QUICK)
    summary, paths = analysis.summary, analysis.save("out")
    written = read(paths[0])
    assert written.drop(ADDED).equals(frame)
    assert (summary.rows, summary.sample.drawn_rows) == (ROWS, 1_000)
    assert written["cluster"].to_list() == analysis.labels.tolist()
    assert [one.size for one in summary.profiles] == np.bincount(analysis.labels).tolist()
    assert [one.size for one in summary.profiles] == sorted(np.bincount(analysis.labels))[::-1]
    assert summary.columns["x"].filled == frame["x"].null_count()
    assert summary.columns["serial"].reason == "a row number"

    described = {one.column: one for one in summary.explanation.columns}
    for one in summary.profiles:
        own = written.filter(cluster=one.cluster)
        assert one.means == pytest.approx({"x": own["x"].mean(), "y": own["y"].mean()})
        assert one.medians["y"] == pytest.approx(own["y"].median(), abs=0.3)
        assert summary.target.means[one.cluster] == pytest.approx(own["spend"].mean())
        shares = described["shop"].clusters[one.cluster].shares
        assert shares["East"] == pytest.approx((own["shop"] == "East").mean())
        blanks = described["x"].clusters[one.cluster].blank_share
        assert blanks == pytest.approx(own["x"].is_null().mean())
        trait = one.traits[0]
        expected = (trait.mean - frame[trait.column].mean()) / frame[trait.column].std(0)
        assert trait.difference == pytest.approx(expected)
        for rule in one.rules:
            assert rule.rows == all_hold(rule.conditions, frame).sum()
            assert rule.coverage == pytest.approx(all_hold(rule.conditions, own).mean())
        for row in one.typical_rows:
            assert written[row.row, "y"] == row.values["y"]
    for score, expected in [
        (summary.truth.ari, adjusted_rand_score),
        (summary.truth.nmi, normalized_mutual_info_score),
        (summary.truth.matched_accuracy, matched_accuracy),
    ]:
        assert score == pytest.approx(expected(frame["kind"].to_numpy(), analysis.labels))

    assert (
        analysis.anomalies["score"].to_list()
        == written["anomaly_score"].top_k(20).sort(descending=True).to_list()
    )
    oddest = summary.anomalies[0]
    line = 800 + (suffix == ".csv")
    assert (oddest.row, oddest.file, oddest.line) == (7_999, f"part-10{suffix}", line)
    assert oddest.causes[0].column == "y"
    assert f"on a sample of {summary.sample.rows:,}" in paths[3].read_text()

    model = klastra.load("out")
    in_memory, streamed = model.assign(frame), model.assign(folder, memory=TINY)
    assert in_memory.to_frame().equals(written[ADDED])
    assert read(streamed.save()).equals(written)
    assert [one.before for one in streamed.drift.segments] == [
        one.share for one in summary.profiles
    ]


def test_neither_budget_nor_files_nor_format_change_the_result(monkeypatch):
    frame = customers()
    first = klastra.analyze(write_parts(frame, ".parquet"), memory=TINY, **QUICK)
    monkeypatch.setattr(stream, "_LEAST_PIECE_NEED", 1e7)
    for source in (write(frame, "t.parquet"), write_parts(frame, ".csv", "texts")):
        other = klastra.analyze(source, memory="2MB", **QUICK)
        assert np.array_equal(other.anomaly_scores, first.anomaly_scores)
        assert without_places(other.summary) == without_places(first.summary)


def test_the_sample_is_fair_to_sorted_files_of_unequal_size():
    folder = write_parts(customers(), ".csv")
    sample, _ = tables.open_table(folder, {"memory": TINY})
    assert sample.cells["serial"].cast(int).to_list() == (sample.indices + 1).tolist()
    tenths = np.bincount(sample.indices * 10 // ROWS)
    assert np.abs(tenths - 100).max() < 30  # three standard deviations


def test_a_small_far_group_is_found(monkeypatch):
    monkeypatch.setattr(stream, "SAMPLE_ROWS", 4_000)
    monkeypatch.setattr(stream, "_LEAST_PIECE_NEED", 1e7)
    rows = np.random.default_rng(0).normal(size=(400_000, 3))
    rows[::2, 0] += 12
    rows[300_000:300_100] = rows[1:200:2] + 25
    np.save("t.npy", rows)
    analysis = klastra.analyze(np.load("t.npy", mmap_mode="r"), memory=TINY)
    assert np.flatnonzero(analysis.labels == 2).tolist() == list(range(300_000, 300_100))
    written = np.load(analysis.save("out")[0])
    assert np.array_equal(written[:, :4], np.column_stack([rows, analysis.labels]))


def test_rare_values_give_the_roles_that_all_rows_give():
    late = pl.col("serial") > ROWS - 3
    days = [datetime(2024, 1, 1) + timedelta(hours=hours * 7 % ROWS) for hours in range(ROWS)]
    frame = customers().with_columns(
        y=pl.when(late).then(-999.0).otherwise("y"),
        shop=pl.when(late).then(pl.lit("West")).otherwise("shop"),
        flag=late.cast(int),
        grade=pl.when(late).then(2).otherwise(pl.col("serial") % 2),
        day=pl.Series(days),
    )
    path, options = write(frame, "t.csv"), QUICK | {"roles": {"shop": "category"}}
    whole, streamed = (klastra.analyze(path, memory=one, **options) for one in (None, TINY))
    assert streamed.summary.columns == whole.summary.columns
    drift = streamed.model.assign(path).drift
    assert (drift.unseen, drift.new_dates) == ((), ())


def test_each_piece_is_read_as_the_whole_file_is():
    """Most pieces alone could not tell the decimal mark, the order of dates or the spelling."""
    late = pl.col("serial") > 0.9 * ROWS
    frame = customers().select(
        x=pl.when(late).then(pl.format("{},5", "serial")).otherwise(pl.lit("1.250")),
        day=pl.format(
            "0{}/{}/2024", pl.col("serial") % 9 + 1, pl.when(late).then(25).otherwise(11)
        ),
        shop=pl.when(late).then(pl.col("shop").str.to_uppercase()).otherwise("shop"),
        y="y",
    )
    frame.with_columns(pl.col("y").cast(int)).write_csv("t.csv", separator=";")
    analysis = klastra.analyze("t.csv", memory=TINY, columns=frame.columns, **QUICK)
    whole, streamed = (analysis.model.assign("t.csv", memory=one) for one in (None, TINY))
    assert np.array_equal(analysis.anomaly_scores, whole.anomaly_scores)
    assert streamed.to_frame().equals(whole.to_frame())
    assert analysis.summary.explanation.columns[-1].overall.shares.keys() <= {
        "North",
        "South",
        "East",
    }


def test_drift_is_that_of_all_rows():
    frame = customers()
    model = klastra.analyze(frame[::10], columns=["x", "y", "shop"], **QUICK).model
    shop = pl.when(pl.col("serial") % 1_000 == 0).then(pl.lit("West")).otherwise("shop")
    path = write(frame.with_columns(pl.col("y") + 2, shop=shop), "t.parquet")
    whole, streamed = (model.assign(path, memory=one) for one in (None, TINY))
    assert streamed.drift == whole.drift
    assert (streamed.drift.has_drifted, streamed.drift.unseen[0].rows) == (True, 9)
    assert np.array_equal(model.predict(path, memory=TINY), whole.labels)


def test_noise_alignment_and_given_values_count_over_all_rows():
    frame = customers().drop_nulls()
    older = klastra.analyze(frame[:-1_000:10], exclude=["spend"], **QUICK).model
    kinds, spend = frame["kind"].to_numpy(), frame["spend"].to_numpy()
    options = {"algorithm": "dbscan", "parameters": {"eps": 0.04}, "columns": ["x", "y"]}
    path = write(frame, "t.parquet")
    analysis = klastra.analyze(path, memory=TINY, align=older, truth=kinds, target=spend, **options)
    labels, summary = analysis.labels, analysis.summary
    assert 0 < summary.noise_rows == np.count_nonzero(labels < 0)
    assert np.mean((labels == older.predict(frame))[labels >= 0]) > 0.99
    assert summary.notes[-1].startswith("eps was applied to the sample")
    assert summary.truth.ari == pytest.approx(adjusted_rand_score(kinds, labels))
    assert summary.truth.matched_accuracy == pytest.approx(matched_accuracy(kinds, labels))
    assert summary.target.means[0] == pytest.approx(spend[labels == 0].mean())
    assert f"of the {frame.height:,} rows" in klastra.plot.scatter(analysis).to_json()


def test_a_named_algorithm_gets_all_rows_if_the_machine_holds_them(monkeypatch):
    path = write(customers(3_000), "t.parquet")
    expected = klastra.analyze(path, **QUICK)
    monkeypatch.setattr(budget, "_DEFAULT", 10**5)
    whole = klastra.analyze(path, **QUICK)
    assert np.array_equal(whole.anomaly_scores, expected.anomaly_scores)
    assert "read whole" in whole.summary.notes[0]
    Path("memory.max").write_text("1000000\n")
    monkeypatch.setattr(budget, "_CONTAINER_LIMITS", ["memory.max", "missing"])
    assert klastra.analyze(path, **QUICK).summary.sample


@pytest.mark.parametrize(
    ("algorithm", "parameters", "count"),
    [
        ("hdbscan", {"min_cluster_size": 900}, 3),
        ("dbscan", {"eps": 0.15, "min_samples": 180}, 3),
        ("ward", {"distance_threshold": 60.0}, 3),
    ],
)
def test_settings_that_count_rows_refer_to_all_rows(algorithm, parameters, count):
    """On the sample as they stand, these would give one cluster or none."""
    path = write(customers().select("x", "y").drop_nulls(), "t.parquet")
    whole, streamed = (
        klastra.analyze(path, algorithm=algorithm, parameters=parameters, memory=memory)
        for memory in (None, "100KB")
    )
    assert streamed.summary.sample and streamed.summary.n_clusters == count
    assert adjusted_rand_score(whole.labels, streamed.labels) > 0.95
    assert streamed.summary.parameters.items() >= parameters.items()


def test_a_count_too_low_for_the_sample_is_refused_with_a_budget_that_serves():
    path = write(customers(), "t.csv")
    with pytest.raises(ValueError, match=r"min_samples=9 .* set 45 or more") as refusal:
        klastra.analyze(path, algorithm="dbscan", parameters={"min_samples": 9}, memory=TINY)
    assert not tables.open_table(path, {"memory": str(refusal.value).split()[-1]})[1]


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_mistakes_are_refused_before_any_pass(suffix, monkeypatch):
    path = write(customers(), f"year=1/t{suffix}").partition("/")[0]
    klastra.analyze(customers(300).rename({"y": "z"}), **QUICK).save("out")
    write(customers(300), f"old/clustered{suffix}")
    monkeypatch.setattr(tables, "open_table", None)
    for arguments, cause in [
        *((f"run {path} {one} year,z", "no column") for one in ("--truth", "--target")),
        (f"run {path} --exclude year,z", "no column 'z';"),
        (f"score {path} --labels kind --columns x,z", "no column 'z';"),
        (f"run {path} --role x=nmber", "--role must be"),
        (f"run {path} --out old", "exists"),
        (f"predict out {path}", "no column 'z';"),
        (f"predict out {path} --out out/model.klastra --overwrite", "the input itself"),
    ]:
        assert cause in invoke(*arguments.split(), "--memory", TINY).stderr


@pytest.mark.parametrize("source", ["t.csv", "t.csv.gz", "parts"])
@pytest.mark.parametrize("error", [0, 0.01])
def test_a_closing_row_of_sums_is_no_data(source, error):
    frame = customers().select("x", "y", "shop")
    frame = frame.vstack(frame.select(pl.col("x", "y").sum() * (1 + error), shop=None))
    write_parts(frame, ".csv"), write(frame, "t.csv")
    Path("t.csv.gz").write_bytes(gzip.compress(Path("t.csv").read_bytes()))
    sample, rows = tables.open_table(source, {"memory": "100KB"})
    assert sample.total_rows == tables.read_table(Path("t.csv")).cells.height == ROWS + bool(error)
    rows.write(Path("out"), pl.DataFrame({"new": range(sample.total_rows)}))
    assert pl.read_csv("out")["new"].null_count() == (not error)


def test_a_huge_row_group_is_read_a_few_columns_at_a_time(monkeypatch):
    frame = customers().rename({"y": "^y$", "x": ""})
    monkeypatch.setattr(parquet, "_FETCHED_BYTES", 60_000)
    path = Path(write(frame, "t.parquet"))
    assert 1 < parquet._columns_at_once(path) < frame.width
    _, rows = tables.open_table(path, {"memory": TINY})
    rows.write(Path("out"), added := pl.DataFrame({"new": range(ROWS)}))
    assert pl.read_parquet("out").equals(frame.hstack(added))


def test_text_that_starts_late_counts_towards_the_budget():
    note = pl.when(pl.col("serial") > 2_000).then(pl.format("{}" + "a" * 2_000, "serial"))
    frame = customers().with_columns(note=note)
    assert budget.need_of_files([Path(write(frame, "t.parquet"))]) > frame.estimated_size()


def test_named_files_are_not_lost_nor_linked_ones_doubled():
    names = ["_a.csv", ".cache/b.csv", "one/clustered.csv", "two/clustered.csv"]
    for name in (
        *names,
        *(f"{run}/{end}" for run in ("one", "two") for end in ("summary.json", "model.klastra")),
    ):
        write(customers(300), name)
    Path("latest.csv").symlink_to("_a.csv")
    files = tables.find_files([*names[:3], "latest.csv"])
    assert [part.name for part in files.parts] == names[:2]
    assert names[2] in files.notes[0]
    assert [part.name for part in tables.find_files(names[2:]).parts] == names[2:]
    write(customers(300), "lake/_delta_log/0.parquet"), write(customers(300), "lake/0.parquet")
    with pytest.raises(ValueError, match="Delta Lake"):
        tables.find_files("lake")


LINES = [f'{row},{row % 7}.5,"Zoë said\n""{row}"", twice"' for row in range(1_500)]
PLAIN = "\n".join(["n,x,note", *LINES, ""])
TEXTS = {
    "breaks in quotes": PLAIN.encode(),
    "no last line end": PLAIN.strip().encode(),
    "crlf and bom": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": PLAIN.replace("\n", "\r").encode(),
    "utf-16": PLAIN.encode("utf-16"),
    "gzip": gzip.compress(PLAIN.encode()),
    "late cp1252": ("n;x;note\n" + "1;2,5;plain\n" * 3_000 + "2;3;Größe café\n").encode("cp1252"),
    "title, blanks, totals": f"Sales\n\n{PLAIN}".encode()
    + b"\n" * 9_000
    + b"1,2,a\n2,3,b\nTotal,9,\n",
    "inch marks": b"n\tx\tnote\n" + b'1\t2\t5" nail\n' * 3_000,
    "spaces": b"# made by us\n# n x\n" + b"1.5   2\n" * 4_000,
}


@pytest.mark.parametrize("form", TEXTS)
def test_text_is_cut_between_records_and_written_back_as_it_came(form, monkeypatch):
    monkeypatch.setattr(stream, "SAMPLE_ROWS", 10**6)
    monkeypatch.setattr(stream, "_LEAST_SAMPLE_ROWS", 10**6)
    monkeypatch.setattr(stream, "_LEAST_PIECE_NEED", 5e4)
    path = Path("t.csv.gz" if form == "gzip" else "t.csv")
    path.write_bytes(TEXTS[form])
    whole, (pieces, _) = tables.read_table(path), tables.open_table(path, {"memory": "1KB"})
    assert len(pieces.original.starts) > 4
    assert pieces.cells.equals(whole.cells)
    assert pieces.lines.to_list() == whole.lines.to_list()
    assert pieces.notes[form == "utf-16" :] == whole.notes[form == "utf-16" :]
    added, written = pl.DataFrame({"new": np.arange(whole.cells.height) / 4}), []
    for table in (whole, pieces):
        table.original.write(Path("out"), added)
        written.append(Path("out").read_bytes())
    assert len({*map(gzip.decompress, written)} if form == "gzip" else {*written}) == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"1,2,3", "part-10.csv: line 1802 has 3 field"),
        (b"9001,oops,1,East,a,1", "'oops' on line 1802 of part-10.csv"),
        (b"9001,inf,1,East,a,1", "'inf' on line 1802 of part-10.csv"),
        (b'9001,1,1,"East,a,1', "part-10.csv: line 1802 has a stray"),
    ],
)
def test_a_late_fault_is_named_before_anything_is_written(line, cause):
    folder = write_parts(customers(), ".csv")
    with (folder / "part-10.csv").open("ab") as file:
        file.write(line + b"\n9002,50,1,East,a,1\n")
    result = invoke("run", folder, "--memory", TINY)
    assert result.exit_code == 1
    assert cause in result.stderr
    assert list(Path().iterdir()) == [folder]


def test_a_part_in_another_unit_is_refused():
    frame = customers().select("y", x=pl.format("${}", "x"))
    folder = write_parts(frame, ".csv")
    write(frame[:1].with_columns(x=pl.lit("€5")), folder / "part-11.csv")
    with pytest.raises(ValueError, match=r"'€5' on line 2 of part-11\.csv"):
        klastra.analyze(folder, memory=TINY)


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_a_small_folder_is_one_table(suffix):
    frame = customers(300)
    folder = write_parts(frame, suffix, "data[1]")
    for name in ("_SUCCESS", f".part-1{suffix}.crc", f"_temporary/part-0{suffix}", "README.txt"):
        write(frame, folder / name)
    (folder / f"part-3{suffix}").touch()
    one = klastra.analyze(write(frame, f"t{suffix}"), **QUICK)
    expected = one.save("one")[0].read_bytes()
    expanded = sorted(path for path in map(str, folder.iterdir()) if "/." not in path)
    for source in (folder, f"{folder}/*{suffix}", expanded, folder):
        analysis = klastra.analyze(source, **QUICK)
        assert without_places(replace(analysis.summary, notes=())) == without_places(one.summary)
        written = analysis.save(folder / "results", overwrite=True)[0]
        assert read(written).equals(read(Path("one", written.name)))
        assert suffix == ".parquet" or written.read_bytes() == expected
    assert "README.txt" in analysis.summary.notes[0]
    assert invoke("predict", "one", *expanded).exit_code == 0
    assert read(Path(f"data[1]-clustered{suffix}")).equals(read(written))


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_keys_of_folders_are_columns(suffix):
    frame = customers(300).drop("serial")
    for key, rows in {
        "year=9/city=New%20York": frame[:100],
        "year=10/city=Ely": frame[100:],
    }.items():
        write(rows.with_row_index("n"), Path("t", key, f"0{suffix}"))
    analysis = klastra.analyze("t", **QUICK)
    assert analysis.summary.columns["n"].reason == "a row number"
    written = read(analysis.save()[0])
    assert written["year", "city"].rows() == [(9, "New York")] * 100 + [(10, "Ely")] * 200


def test_later_parts_may_lack_the_header_or_reorder_typed_columns():
    frame = customers(300)
    write(frame[:200], "texts/a.csv"), frame[200:].write_csv("texts/b.csv", include_header=False)
    write(frame[:200], "typed/a.parquet"), write(frame[200:, ::-1], "typed/b.parquet")
    for folder in ("texts", "typed"):
        assert read(klastra.analyze(folder, **QUICK).save()[0]).drop(ADDED).equals(frame)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("b.csv", lambda frame: frame[:, ::-1], "b.csv does not .* of a.csv: .* another order"),
        ("b.csv", lambda frame: frame.rename({"y": "z"}), "has 'z' and lacks 'y'"),
        ("b.parquet", lambda frame: frame.drop("y"), "lacks 'y'"),
        ("b.parquet", lambda frame: frame.cast({"y": str}), "'y' is String in b.parquet"),
    ],
)
def test_parts_that_differ_are_refused(name, change, cause):
    (
        write(customers(300), Path("t", name.replace("b", "a"))),
        write(change(customers(300)), Path("t", name)),
    )
    with pytest.raises(ValueError, match=cause):
        klastra.analyze("t")


def test_what_cannot_stream_says_so():
    frame = customers()
    frame.write_ndjson("t.jsonl")
    path, model = write(frame, "t.parquet"), klastra.analyze(frame[::30], **QUICK).model
    for call, way_out in [
        (lambda: klastra.analyze("t.jsonl", memory=TINY), "convert it to Parquet or CSV"),
        (lambda: klastra.compare(path, memory=TINY), "compare cannot stream"),
        (lambda: klastra.score(path, "kind", memory=TINY), "score cannot stream"),
        (lambda: klastra.analyze(frame.lazy(), memory=TINY), "sink_parquet"),
        (lambda: model.predict(frame.lazy(), memory=TINY), "sink_parquet"),
        (lambda: klastra.analyze(path, memory="4"), "--memory must be a size"),
    ]:
        with pytest.raises(ValueError, match=way_out):
            call()
    with pytest.raises(FileNotFoundError, match="matches"):
        klastra.analyze("*.csv")
    with pytest.raises(TypeError, match="'memroy'"):
        klastra.analyze(path, memroy=TINY)


def test_an_input_that_has_changed_is_not_written():
    analysis = klastra.analyze(write(customers(), "t.parquet"), memory=TINY, **QUICK)
    write(customers().reverse(), "t.parquet")
    with pytest.raises(ValueError, match="has changed"):
        analysis.save("out")
    assert not Path("out").exists()


def test_a_change_amid_a_pass_is_named_as_the_cause(monkeypatch):
    _, rows = tables.open_table(write(customers(), "t.csv"), {"memory": "100KB"})
    monkeypatch.setattr(stream, "report", lambda *_: write(customers(300), "t.csv"))
    with pytest.raises(ValueError, match="has changed"):
        rows.write(Path("out"), pl.DataFrame({"new": range(ROWS)}))


# One process for each command would spend most of its time on imports, so they are forked, before
# Polars has started a thread.
DISASTERS = """
import atexit, os, resource, signal, sys
import klastra.api.streaming
from klastra.analysis import treatment
from klastra.cli import main
from klastra.tables.streams import delimited, stream

stream.SAMPLE_ROWS, stream._LEAST_PIECE_NEED, delimited._HEAD_BYTES = 1_000, 5e5, 0
treatment.judge_labels = lambda *_: "weak"
signal.signal(signal.SIGINT, signal.default_int_handler)

def strike(stage, done, total):
    if (stage, done) == ("writing the rows", 2):
        if disaster == "full-disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        elif disaster == "closed-pipe":
            ends = os.pipe()
            os.dup2(ends[1], 1), os.close(ends[0])
        else:
            os.kill(os.getpid(), getattr(signal, disaster))

stream.report = strike
for disaster, *command in map(str.split, sys.argv[1:]):
    if not os.fork():
        atexit._clear()  # Polars 2.0 would wait for a thread that the fork left behind.
        sys.argv[1:] = [*command, "--memory", "1MB", "--overwrite"]
        main()
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_disaster_while_writing_leaves_the_earlier_results():
    run, predict = (
        "run t{1} --out {0} --algorithm kmeans --k 3",
        "predict {0} t{1} --out {0}/clustered{1}",
    )
    cases = [
        ("SIGKILL", run, ".csv", -signal.SIGKILL),
        ("SIGTERM", run, ".parquet", 128 + signal.SIGTERM),
        ("SIGINT", predict, ".parquet", 128 + signal.SIGINT),
        ("full-disk", predict, ".parquet", 1),
        ("closed-pipe", predict, ".csv", 0),  # which is no failure
    ]
    for suffix in (".csv", ".parquet"):
        write(customers(), f"t{suffix}")
        klastra.analyze(write(customers(300), f"old{suffix}"), **QUICK).save(suffix)
    commands = [f"{name} {command.format(name, suffix)}" for name, command, suffix, _ in cases]
    for name, _, suffix, _ in cases:
        shutil.copytree(suffix, name)
    program = [sys.executable, "-c", DISASTERS, *commands]
    result = subprocess.run(program, capture_output=True, text=True, timeout=300)
    assert result.stdout.split() == [str(case[-1]) for case in cases], result.stderr
    assert result.stderr.count("error: cannot write") == result.stderr.count("klastra: error") == 1
    assert "Traceback" not in result.stderr
    for name, _, suffix, status in cases:
        left = [one for one in Path(name).iterdir() if name != "SIGKILL" or one.name[0] != "."]
        before = {one.name: one.read_bytes() for one in Path(suffix).iterdir()}
        assert ({one.name: one.read_bytes() for one in left} == before) == bool(status)


@pytest.mark.xdist_group("dask")
@pytest.mark.parametrize(("suffix", "memory"), [(".parquet", "1GB"), (".csv", TINY)])
def test_a_cluster_gives_the_local_result(client, suffix, memory):
    from distributed import get_task_stream

    pattern = write_parts(customers(), suffix) / f"*{suffix}"
    cluster = ["--scheduler", client.scheduler.address]
    for out, options in (("here", []), ("there", cluster)):
        options = [*options, "--memory", memory]
        with get_task_stream(client) as tasks:
            invoke("run", pattern, "--out", out, "--algorithm", "kmeans", "--k", 3, *options)
            invoke("predict", out, pattern, "--out", f"{out}/again{suffix}", *options)
        assert (len(tasks.data) > 8) == (out == "there")
    here, there = (
        {p.name: p.read_bytes() for p in Path(out).iterdir()} for out in ("here", "there")
    )
    assert len(here) == 5
    assert here == there


@pytest.mark.xdist_group("dask")
def test_a_dask_frame_is_gathered_only_if_it_fits():
    import dask.dataframe

    frame = dask.dataframe.from_pandas(customers().to_pandas(), 2)
    with pytest.raises(ValueError, match="to_parquet"):
        klastra.analyze(frame, memory=TINY)
    assert "gathered" in klastra.analyze(frame, **QUICK).summary.notes[0]


@pytest.mark.xdist_group("dask")
def test_a_missing_cluster_or_dask_is_told(monkeypatch):
    monkeypatch.setattr(runners, "_PATIENCE", 0.2)
    path = write(customers(300), "t.csv")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert "no Dask scheduler answers" in invoke("run", path, "--scheduler", address).stderr
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert 'pip install ".[dask]"' in invoke("run", path, "--scheduler", address).stderr
