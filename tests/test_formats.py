"""Every format gives the same values, and is written back with its cells as they came."""

import gzip
import json
import os
import subprocess
import sys
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from klastra import tables
from klastra.api import results
from klastra.tables import limits

PENGUINS = pd.read_csv(Path(__file__).parents[1] / "examples" / "penguins.csv")[::6]
FRAME = PENGUINS.drop(columns=["id", "year"]).assign(
    seen=pd.to_datetime("2008-01-05") + pd.to_timedelta(PENGUINS["id"] * 7 % 31, "D"),
    ringed=PENGUINS["id"] % 5 == 1,
)
EXPECTED = pl.from_pandas(FRAME.astype({"ringed": str, "seen": "datetime64[us]"}))
ADDED = pl.DataFrame({"cluster": [0, -1], "confidence": [0.25, float("nan")]})
SAVERS = {
    "t.csv.gz": lambda path: FRAME.to_csv(path, index=False, sep=";", decimal=","),
    "t.dat": lambda path: path.write_text(FRAME.to_string(index=False)),
    "t.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
    "t[1].parquet": lambda path: FRAME.to_parquet(path, index=False),
    "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True, date_format="iso"),
    "t.ndjson.gz": lambda path: path.write_bytes(
        gzip.compress(
            "\n".join(json.dumps(row, default=str) for row in FRAME.to_dict("records")).encode()
        )
    ),
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def typed(source, **options):
    return tables.choose_columns(tables.read_table(source, **options)).typed


def rewrite(name, content=None, **options):
    if content is not None:
        Path(name).write_bytes(content)
    out = Path(f"out{tables.output_suffix(Path(name))}")
    tables.read_table(Path(name), **options).original.write(out, ADDED)
    return out


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save("t.xlsx")
    return Path("t.xlsx")


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_same_values_before_and_after_writing(name):
    SAVERS[name](Path(name))
    assert typed(Path(name)).equals(EXPECTED)
    scores = np.random.default_rng(0).random((2, len(FRAME)))
    added = {
        "cluster": np.arange(len(FRAME)) % 3,
        "confidence": scores[0],
        "anomaly_score": scores[1],
    }
    out = Path(f"out{tables.output_suffix(Path(name))}")
    tables.read_table(Path(name)).original.write(out, pl.DataFrame(added))
    assert typed(out).equals(EXPECTED)
    again = tables.read_as(tables.read_table(out), dict.fromkeys(added, "number"))
    np.testing.assert_array_equal(again.to_numpy().T, list(added.values()))


def test_frames_and_structured_arrays_give_the_same_values():
    zoned = FRAME.assign(seen=FRAME["seen"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    days = pl.from_pandas(FRAME).cast({"seen": pl.Date, "body_mass_g": pl.Decimal(9, 3)})
    for source in (FRAME, FRAME.convert_dtypes(), FRAME.astype(object), FRAME.to_records(False)):
        assert typed(source).equals(EXPECTED)
    for source in (zoned, pl.from_pandas(zoned), days):
        assert typed(source).equals(EXPECTED)


def test_a_frame_may_repeat_a_name():
    frame = pd.DataFrame([[1, 2, Decimal("1.250")], [3, 5, Decimal(2)]], columns=["a", "a", 7])
    assert typed(frame).rows(named=True)[0] == {"a": 1, "a_2": 2, "7": 1.25}
    tables.read_table(frame).original.write(Path("out"), ADDED)
    assert Path("out").read_text() == "a,a_2,7,cluster,confidence\n1,2,1.250,0,0.25\n3,5,2,-1,\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a;b\n1,5;2\n3;4\n", "a;b;cluster;confidence\n1,5;2;0;0,25\n3;4;-1;\n"),
        ('a,b\n"1,5",2\n3,4\n', 'a,b,cluster,confidence\n"1,5",2,0,"0,25"\n3,4,-1,\n'),
        (
            "# a, b\na,b\n1,2\n,\n3,4\n",
            "# a, b\na,b,cluster,confidence\n1,2,0,0.25\n,,,\n3,4,-1,\n",
        ),
        (
            "# x\n# a b\n 1  2\n\n30 4",
            "# x\n# a b cluster confidence\n 1  2 0 0.25\n\n30 4 -1 NA\n",
        ),
    ],
)
def test_added_numbers_follow_the_dialect(before, after):
    assert rewrite("t.txt", before.encode()).read_text() == after
    packed = rewrite("t.txt.gz", gzip.compress(before.encode("utf-16")))
    assert gzip.decompress(packed.read_bytes()) == after.encode("utf-16")


def test_row_names_have_no_heading():
    Path("t.txt").write_text('"a" "b c"\n"x" 1.5 2\n"y z" 3 NA\n"w" 4 7\n')
    assert typed(Path("t.txt")).to_dict(as_series=False) == {"a": [1.5, 3, 4], "b c": [2, None, 7]}


@pytest.mark.parametrize("cells", [["12 kg", "7 kg", "9 kg"], ["1 200", "3 400", "2 900"]])
def test_spaces_in_a_single_column_part_nothing(cells):
    Path("t.csv").write_text("\n".join(["mass", *cells]))
    assert tables.read_table(Path("t.csv")).cells["mass"].to_list() == cells


@pytest.mark.parametrize("header", ["", "Title\n\ncolour,size\n"])
def test_a_table_of_words_keeps_every_row(header):
    Path("t.csv").write_text(header + "red,big\nblue,small\nred,small\nblue,big\n")
    assert tables.read_table(Path("t.csv")).cells.height == 4


def test_a_sheet_is_written_back_cell_for_cell():
    rows = [
        ["Report"],
        [],
        ["code", "x", "when", "other", "text"],
        ["007", 1.5, datetime(2024, 3, 1, 9, 30), True, "=1+1"],
        [],
        ["http://a.example", 0.3, datetime(2024, 3, 2), time(7, 5), "<r>a & b</r>"],
        ["Total", 1.8, "#N/A", timedelta(hours=30)],
    ]
    endings = {2: ["cluster", "confidence"], 3: [0, 0.25], 5: [-1]}
    sheet = openpyxl.load_workbook(rewrite(workbook(Sales=rows)))["Sales"]
    expected = [(row + endings.get(index, []) + [None] * 7)[:7] for index, row in enumerate(rows)]
    assert list(map(list, sheet.values)) == expected
    assert (sheet["E4"].data_type, sheet["A6"].hyperlink) == ("s", None)


def test_true_numbers_stand_beside_text_with_decimal_commas():
    rows = [["a", "b"], [1.234, date(2024, 1, 2)], ["2,5", "25.12.2023"], [-1.5e-9, "-"], [7, None]]
    values = typed(workbook(Data=rows))
    assert values["a"].to_list() == [1.234, 2.5, -1.5e-9, 7]
    assert values["b"].to_list() == [datetime(2024, 1, 2), datetime(2023, 12, 25), None, None]
    with pytest.raises(ValueError, match=r"'a' has '2\.500' on row 3.*--decimal"):
        typed(workbook(Data=[["a"], [1.5], ["2.500"], [4]]))


def test_the_choice_of_sheet_is_told_or_given():
    grid = [[n, n * n % 7] for n in range(8)]
    path = workbook(Cover=[["Hello"]], Empty=[], One=[["a", "b"], *grid], Two=[["c", "d"], *grid])
    assert tables.read_table(path).notes == (
        "Sheet 'One' was read, not 'Cover', 'Two' (--sheet changes that).",
    )
    for sheet in ("two", "4", 4):
        assert typed(path, sheet=sheet).columns == ["c", "d"]
    for sheet, message in [
        ("Three", "sheets are 'Cover'"),
        (0, "no sheet 0"),
        ("Empty", "no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            typed(path, sheet=sheet)
    with pytest.raises(ValueError, match="--sheet is for"):
        typed(FRAME, sheet="One")


def test_json_lines_keep_their_text():
    lines = ['{"a": 1.50, "in": {"b": 2}, "tags": [1]} ', "", '{"in": {"b": "7"}, "a":3,"c":null}']
    out = rewrite("t.jsonl", "\r\n".join(lines).encode())
    assert typed(Path("t.jsonl")).to_dict(as_series=False) == {"a": [1.5, 3], "in.b": [2, 7]}
    assert out.read_bytes().decode().split("\r\n") == [
        '{"a": 1.50, "in": {"b": 2}, "tags": [1],"cluster":0,"confidence":0.25}',
        "",
        '{"in": {"b": "7"}, "a":3,"c":null,"cluster":-1,"confidence":null}',
        "",
    ]


def test_parquet_keeps_its_types():
    frame = pl.DataFrame(
        {"x": pl.Series([1, 2], dtype=pl.UInt8), "v": [[1], []], "b": [b"\xff", b""]}
    )
    frame.write_parquet("t.parquet")
    written = pl.read_parquet(rewrite("t.parquet"))
    assert written.equals(frame.hstack(ADDED.fill_nan(None)))
    assert written.schema["x"] == pl.UInt8
    assert "lists" in tables.choose_columns(tables.read_table(Path("t.parquet"))).roles["v"].reason


def test_arrays_gain_columns_or_fields():
    np.save("t.npy", np.array([[1, 2], [3, 5]], ">f2", order="F"))
    np.testing.assert_array_equal(np.load(rewrite("t.npy")), [[1, 2, 0, 0.25], [3, 5, -1, np.nan]])
    np.save("t.npy", np.array([2**60 + 1, 2]))
    assert np.load(rewrite("t.npy"))[0].tolist() == (2**60 + 1, 0, 0.25)


def test_nothing_is_unpickled():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    np.save("t.npy", np.array([[Trap()]] * 2))
    with pytest.raises(ValueError, match="pickled"):
        typed(Path("t.npy"))
    assert not Path("sprung").exists()


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "t[1].parquet", "t.jsonl", "t.npy"])
def test_damaged_and_missing_files_get_a_plain_error(name):
    path = Path(name)
    with pytest.raises(FileNotFoundError):
        typed(path)
    SAVERS.get(name, lambda path: np.save(path, np.eye(30)))(path)
    for content in (path.read_bytes()[:-40], b"a,b\n1,2\n", b""):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"damaged|JSON object|empty"):
            typed(path)


def test_oversized_files_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "_FREELY_UNPACKED_BYTES", 10**5)
    Path("t.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 10**6))
    with zipfile.ZipFile("packed.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 10**6)
        archive.infolist()[0].file_size = 10  # a false claim
    Path("t.jsonl").write_text(json.dumps(dict.fromkeys(range(5_001), 1)))
    np.save("t.npy", np.zeros((2, 5_001)))
    pl.DataFrame({"a": ["x" * 100_001, ""]}).write_parquet("t.parquet")
    workbook(Wide=[{1: "a", 5_001: "b"}])
    for name in ("t.csv.gz", "packed.xlsx", "t.jsonl", "t.npy", "t.parquet", "t.xlsx"):
        with pytest.raises(ValueError, match="the limit"):
            typed(Path(name))


def test_a_sheet_is_refused_by_its_filled_cells_before_it_is_loaded(monkeypatch):
    book = openpyxl.load_workbook(workbook(Data=[["a"], [1], [5]]))
    book.active["CV300000"].number_format = "0.0"
    book.save("t.xlsx")
    assert typed(Path("t.xlsx")).height == 2
    book.active["CV300000"] = 1
    book.save("t.xlsx")
    monkeypatch.setattr("klastra.tables.sheets._values", None)
    with pytest.raises(ValueError, match=r"sheet 'Data'.* 300,000 rows by 100 columns"):
        typed(Path("t.xlsx"))


@pytest.mark.parametrize("mark", ".,")
def test_durations_in_text_are_seconds(mark):
    cells = ["1:23:00", f"0:00:07{mark}25", "-0:01:00", "120:00:00", "2 days, 1:00:00", "NA", "0"]
    rows = [f"{cell};{n * n}{mark}5" for n, cell in enumerate([*cells, "-1 days +23:00:00"])]
    Path("t.csv").write_text("\n".join(["time;x", *rows]))
    chosen = tables.choose_columns(tables.read_table(Path("t.csv")))
    assert chosen.typed["time"].to_list() == [4980, 7.25, -60, 432_000, 176_400, None, 0, -3600]
    assert chosen.notations["time"].unit == ""


def test_endless_dates_and_half_emoji_are_read():
    days = pl.Series("day", [19_000, 2**31 - 1, -(2**31) + 1]).cast(pl.Date)
    ends = [datetime(2022, 1, 8), datetime(9999, 12, 31, 23, 59, 59), datetime(1, 1, 1)]
    assert typed(days.to_frame())["day"].to_list() == ends
    text = pl.DataFrame({"day": ["2022-01-08T00:00+00:00", "9999-12-31T23:00-05:00"]})
    assert typed(text)["day"].to_list() == ends[:2]
    Path("t.jsonl").write_text('{"\\ud83d": "a\\ud83d"}')
    assert tables.read_table(Path("t.jsonl")).cells.to_dict(as_series=False) == {"?": ["a?"]}


def test_moments_within_a_millisecond_are_encoded():
    moments = pl.Series("at", range(9)).cast(pl.Datetime("us")).to_frame()
    assert not tables.Encoding.fit(moments, "auto").encode(moments).any()


def test_a_format_loads_its_libraries_only_when_met():
    np.save("t.npy", np.eye(3))
    code = (
        "import sys, pathlib; from klastra import tables as t; t.read_table(pathlib.Path('t.npy'))"
    )
    modules = subprocess.check_output([sys.executable, "-c", f"{code}; print(*sys.modules)"])
    assert not {b"python_calamine", b"xlsxwriter", b"clevercsv", b"chardet"} & set(modules.split())


@pytest.mark.parametrize("failing_move", range(7))
def test_results_are_replaced_together_or_not_at_all(monkeypatch, failing_move):
    names, rename, moves = ["clustered.csv", "report.html", "summary.json"], Path.rename, []

    def fail_once(source, destination):
        contents = {path.read_text() for path in Path().iterdir() if path.is_file()}
        assert len(contents) < 2, "a killed process would leave a mixture of two runs"
        moves.append(source)
        if len(moves) == failing_move + 1:
            raise PermissionError("open in another program")
        return rename(source, destination)

    earlier = [*names, "clustered.xlsx"]
    for name in earlier:
        Path(name).write_text("old")
    monkeypatch.setattr(Path, "rename", fail_once)
    with pytest.raises(PermissionError), results.staging(Path(), [Path(earlier[-1])]) as stage:
        for name in names:
            (stage / name).write_text("new")
    left = {path.name: path.read_text() for path in Path().iterdir()}
    assert left == dict.fromkeys(earlier, "old")
