"""Any table and any model gives a result or an error of our own, in bounded time and memory.

Each case is made from its seed. KLASTRA_ROUNDS=50 runs fifty times as many. A long run can meet a
damaged Parquet file on which Polars itself aborts: -k "not parquet" leaves those out.
"""

import faulthandler
import gzip
import io
import json
import os
import sys
import traceback
from pathlib import Path
from random import Random

import numpy as np
import polars as pl
import pytest
from customers import SAMPLES, customers
from made_up_files import WRITERS, columns, damaged, unzipped, zipped

import klastra
from klastra import tables
from klastra.report import render_drift, render_summary
from klastra.tables.streams import delimited, stream

resource = pytest.importorskip("resource")
pytestmark = [
    pytest.mark.usefixtures("without_verdicts"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]

ROUNDS = int(os.environ.get("KLASTRA_ROUNDS", "1"))
STREAMED = (".csv", ".csv.gz", ".parquet", ".npy")
PATIENCE, MOST_GROWTH = 240, 2**29  # seconds, which include compiling; bytes
VALUES = [None, True, -1, 0, 1, 2**24, 10**30, 10**400, 1e308, -1e308, 5e-324, "", "*", [], {}]
FACTORS = [0, -1, 2, 1e-300, 1e30, 1e300]


@pytest.fixture(autouse=True)
def in_empty_folder_with_small_pieces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shrink(monkeypatch)


def shrink(patch):
    patch.setattr(stream, "_LEAST_PIECE_NEED", 3e4)
    patch.setattr(delimited, "_HEAD_BYTES", 0)


def peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 ** (sys.platform != "darwin")


def each_seed(case, count, *arguments):
    for seed in range(count * ROUNDS):
        before = peak_memory()
        faulthandler.dump_traceback_later(PATIENCE, exit=True, file=sys.__stderr__)
        try:
            case(Random(f"{seed}{arguments}"), *arguments)
            assert peak_memory() - before < MOST_GROWTH
        except BaseException as error:
            error.add_note(f"with the seed {seed}")
            raise
        finally:
            faulthandler.cancel_dump_traceback_later()


def attempt(function, *arguments, **keywords):
    """The result, or None after an error that klastra itself has worded."""
    try:
        return function(*arguments, **keywords)
    except (ValueError, OSError) as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        if not (
            last.line.startswith("raise")
            and Path(klastra.__file__).parent in Path(last.filename).parents
        ):
            raise
        return None


def made_file(random, suffix, rows, damaged_share):
    content = WRITERS[suffix](random, columns(random, rows))
    path = Path(f"t{suffix}")
    path.write_bytes(damaged(random, content) if random.random() < damaged_share else content)
    return path


def written(table, suffix):
    added = {tables.unused_name("new", table.cells.columns): np.arange(table.cells.height) / 4}
    table.original.write(path := Path(f"out{suffix}"), pl.DataFrame(added))
    if suffix == ".parquet":
        return (frame := pl.read_parquet(path)).schema, frame.hash_rows().to_list()
    if suffix == ".npy":
        return repr(np.load(path).tolist())
    return gzip.decompress(path.read_bytes()) if suffix == ".csv.gz" else path.read_bytes()


def read_and_write(random, suffix):
    path = made_file(random, suffix, random.choice([0, 1, 2, 12, 45]), 0.7)
    if opened := attempt(tables.open_table, path, {}):
        attempt(tables.choose_columns, opened[0])
        assert written(opened[0], suffix)


def read_in_pieces(random, suffix):
    path = made_file(random, suffix, 900, 0.5)
    whole, pieces = (attempt(tables.open_table, path, {"memory": one}) for one in (None, "1KB"))
    assert bool(whole) == bool(pieces)
    if whole:
        assert pieces[0].cells.equals(whole[0].cells)
        assert written(pieces[0], suffix) == written(whole[0], suffix)


def run_and_predict(random, suffix):
    path, memory = made_file(random, suffix, random.choice([3, 30, 600]), 0.1), None
    if suffix in STREAMED and random.random() < 0.7:
        memory = "1KB"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream, "SAMPLE_ROWS", 200)
        if analysis := attempt(klastra.analyze, path, algorithm="kmeans", k=2, memory=memory):
            summary = analysis.summary
            assert [one.size for one in summary.profiles] == np.bincount(analysis.labels).tolist()
            assert render_summary(summary) and json.loads(summary.to_json())
            model = klastra.load(analysis.model.save("model", overwrite=True))
            found = model.assign(path, memory=memory)
            assert np.array_equal(found.labels, analysis.labels)
            found.save(f"out{suffix}", overwrite=True)


@pytest.mark.parametrize("suffix", WRITERS)
def test_any_file_is_read_and_written_or_refused(suffix):
    each_seed(read_and_write, 20, suffix)


@pytest.mark.parametrize("suffix", STREAMED)
def test_any_file_gives_the_same_in_pieces(suffix):
    each_seed(read_in_pieces, 6, suffix)


@pytest.mark.parametrize("suffix", WRITERS)
def test_any_table_is_clustered_or_refused(suffix):
    each_seed(run_and_predict, 3, suffix)


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


def with_other_value(random, members):
    document = json.loads(members["model.json"])
    places = list(places_in(document))
    (holder, key), (other, its_key) = random.sample(places, 2)
    holder[key] = json.loads(json.dumps(random.choice([*VALUES, *[other[its_key]] * 4])))
    if random.random() < 0.1:
        del holder[key]
    return members | {"model.json": json.dumps(document)}


def with_other_array(random, members):
    name = random.choice(sorted(members.keys() - {"model.json"}))
    array = np.load(io.BytesIO(members[name]))
    where = np.s_[:] if random.random() < 0.5 else random.randrange(max(len(array), 1))
    with np.errstate(all="ignore"):
        array[where] = np.nan_to_num(array[where] * float(random.choice(FACTORS))).astype(
            array.dtype
        )
    np.save(file := io.BytesIO(), random.choice([array, array, array, array[::-1], array.T]))
    return members | {name: file.getvalue()}


def load_and_predict(random, kind):
    content = (SAMPLES / f"1-{kind}.klastra").read_bytes()
    change = random.choice([with_other_value, with_other_value, with_other_array, None])
    content = zipped(change(random, unzipped(content))) if change else damaged(random, content)
    Path("model.klastra").write_bytes(content)
    if model := attempt(klastra.load, "model.klastra"):
        rows = customers(60, shares=(0.1, 0.1, 0.1, 0.7))[0]
        if found := attempt(model.assign, rows):
            assert set(found.labels) <= {-1, *model.clusters}
            assert np.isfinite([found.confidence, found.anomaly_scores]).all()
            assert render_drift(found.drift, found.notes) and json.loads(found.drift.to_json())


@pytest.mark.parametrize("kind", ["kmeans", "mixture", "dbscan"])
def test_any_model_predicts_or_is_refused(kind):
    each_seed(load_and_predict, 40, kind)
