"""Next month's rows: later dates, moved columns, placeholders, and columns that never mattered."""

import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from customers import with_cells
from scipy.stats import hypergeom
from sklearn.metrics import adjusted_rand_score

import klastra
from klastra.analysis.model.chance import outer_tail
from klastra.tables import Encoding

pytestmark = pytest.mark.usefixtures("without_verdicts")

ROWS = 150
GROUPS = np.repeat([0, 1, 2], [60, 50, 40])


def month(number, days_by_group=0):
    random = np.random.default_rng(number)
    days = random.integers(20, size=ROWS) + days_by_group * GROUPS
    x, y = random.normal(np.array([[0, 0], [10, 0], [0, 10]])[GROUPS]).T.round(2)
    dates = [datetime(2024, number, 1) + timedelta(int(day)) for day in days]
    return pl.DataFrame({"date": dates, "x": x, "y": y})


def kmeans(table, **options):
    return klastra.analyze(table, algorithm="kmeans", k=3, **options)


def reloaded(analysis, folder):
    return klastra.load(analysis.model.save(folder / "model.klastra"))


def test_columns_that_the_winner_ignores_are_only_described(tmp_path):
    noise = np.random.default_rng(0).normal(size=ROWS)
    table = with_cells(month(3).with_columns(noise=noise, gain=3 * noise), 0, x=None)
    analysis = klastra.analyze(table, target="gain")
    summary = analysis.summary
    treatments = [summary.columns[name].treatment for name in ("date", "x", "y", "noise")]
    assert treatments == ["described only", "scaled", "scaled", "described only"]
    assert {one.column for one in summary.explanation.columns if one.is_used} == {"x", "y"}
    assert "no sign of groups: date, noise." in analysis.to_html()
    assert summary.target.regression.overall.r2 > 0.99
    model = reloaded(analysis, tmp_path)
    assert model.columns == {"x": "number", "y": "number"}
    np.testing.assert_array_equal(model.assign(table).anomaly_scores, analysis.anomaly_scores)
    np.testing.assert_array_equal(model.predict(month(6).drop("date")), GROUPS)


def test_categories_in_patterns_stay_or_go_together():
    table = month(3).with_columns(a=GROUPS.astype(str), b=(GROUPS > 0).astype(str))
    whole = Encoding.fit(table.select("x", "y"), "auto").with_patterns_of(table)
    np.testing.assert_array_equal(whole.only({"y", "a"}).encode(table), whole.encode(table)[:, 1:])
    np.testing.assert_array_equal(whole.only({"x"}).encode(table), whole.encode(table)[:, :1])
    np.testing.assert_array_equal(whole.only({"b"}).encode(table), whole.encode(table)[:, 2:])


@pytest.mark.parametrize("options", [{"algorithm": "kmeans", "k": 3}, {"algorithm": "hdbscan"}])
@pytest.mark.parametrize("number", [1, 6])
def test_other_dates_neither_move_rows_nor_make_them_odd(options, number, tmp_path):
    model = reloaded(klastra.analyze(month(3, 5), **options), tmp_path)
    found = model.assign(month(number, 5))
    assert adjusted_rand_score(GROUPS, found.labels) > 0.97
    assert found.anomaly_scores.max() < 4.5
    assert [(one.column, one.rows) for one in found.drift.new_dates] == [("date", ROWS)]
    assert [one.column for one in found.drift.shifts] == ["date"]


def test_a_stray_date_is_an_anomaly_and_covers_no_others():
    table = month(3)
    for row, year in enumerate([9999, 1900, 2025]):
        table = with_cells(table, row, date=datetime(year, 3, 5))
    analysis = kmeans(table)
    odd = analysis.summary.anomalies[:3]
    assert [(one.row, one.causes[0].column) for one in odd] == [(row, "date") for row in range(3)]
    assert not analysis.model.assign(table).drift.new_dates
    later = analysis.model.assign(with_cells(month(4), 7, date=datetime(2204, 4, 1)))
    assert np.flatnonzero(later.anomaly_scores > 5).tolist() == [7]


@pytest.mark.parametrize("options", [{"algorithm": "kmeans", "k": 3}, {"algorithm": "hdbscan"}])
def test_alignment_survives_a_shift_of_one_column(options):
    def table(number, shift):
        values = np.random.default_rng(number).normal(shift + 3 * GROUPS)
        return month(number).drop("date").with_columns(z=values)

    older = klastra.analyze(table(3, 0), scale="none", **options)
    new = table(4, 0).with_columns(pl.col("x") + 3, pl.col("z") - 7)[40:]
    assert older.model.assign(new).drift.far.now > 0.9
    aligned = klastra.analyze(new, align=older.model, scale="none", **options)
    assert np.mean(aligned.labels == GROUPS[40:]) > 0.95
    assert aligned.model.clusters == [0, 1, 2]


def test_the_placeholders_of_the_fit_are_blank_in_new_rows(tmp_path):
    def holed(table, rows, x, date):
        for row in rows:
            table = with_cells(with_cells(table, row, x=x), row + 1, date=date)
        return table

    placeholders, rows = (-999.0, datetime(9999, 12, 31)), range(0, ROWS, 15)
    analysis = kmeans(holed(month(3), rows, *placeholders))
    expected = kmeans(holed(month(3), rows, None, None))
    np.testing.assert_array_equal(analysis.anomaly_scores, expected.anomaly_scores)
    found = reloaded(analysis, tmp_path).assign(holed(month(3), [5], *placeholders))
    blank = expected.model.assign(holed(month(3), [5], None, None))
    assert found.to_frame().equals(blank.to_frame())


def test_another_unit_is_refused(tmp_path):
    def priced(form):
        return month(3).with_columns(x=pl.format(form, pl.col("x") + 100))

    model = reloaded(kmeans(priced("{} EUR")), tmp_path)
    with pytest.raises(ValueError, match="'x' is in '¥', but the model was made from '€'"):
        model.predict(priced("¥{}"))
    same, bare = model.assign(priced("€{}")), model.assign(priced("{}"))
    assert same.to_frame().equals(bare.to_frame()) and not same.notes
    assert "'x' has the unit € in the fit and none here" in bare.notes[0]
    assert (
        "The older model had to do without x." in kmeans(priced("¥{}"), align=model).summary.notes
    )


def test_labelling_needs_no_library_of_the_search():
    code = (
        "import sys, klastra.api, klastra.cli.terminal\n"
        "for path in sys.argv[1:]: klastra.load(path).assign(path.replace('.klastra', '.csv'))\n"
        "print(*sys.modules)"
    )
    models = sorted((Path(__file__).parent / "models").glob("*.klastra"))
    loaded = subprocess.check_output([sys.executable, "-c", code, *models], text=True).split()
    assert "klastra.neighbors.tree_index" in loaded
    assert not {"sklearn", "scipy.stats", "scipy.optimize", "klastra.selection"} & set(loaded)


@pytest.mark.parametrize("most", [3, 100, 10**4, 10**6])
def test_the_chance_of_a_drift_is_fishers(most):
    random = np.random.default_rng(0)
    for _ in range(40):
        old_rows, new_rows = random.integers(1, most + 1, 2)
        share = random.random() ** 4
        shifted = min(share * (1 + 9 * random.random() / most**0.5), 1)
        old, new = random.binomial([old_rows, new_rows], random.permutation([share, shifted]))
        urn = hypergeom(old_rows + new_rows, old + new, new_rows)
        expected = urn.sf(new - 1) if new * old_rows > old * new_rows else urn.cdf(new)
        assert outer_tail(old, old_rows, new, new_rows) == pytest.approx(expected, 1e-4, 1e-250)
