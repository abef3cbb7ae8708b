"""`analyze` finds planted groups, describes them truly and saves them safely."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import cluster, metrics

import klastra

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"
SIZES = [60, 40, 25, 15]
TRUTH = np.repeat([2, 0, 3, 1], [25, 60, 15, 40])
X = np.array([[0, 0], [12, 0], [0, 12], [12, 12]])[TRUTH]
X = X + np.random.default_rng(0).normal(size=X.shape)


@pytest.fixture(scope="module")
def analysis():
    return klastra.analyze(pd.DataFrame(X, columns=["x", "y"]))


def test_planted_groups_are_numbered_by_size(analysis):
    np.testing.assert_array_equal(analysis.labels, TRUTH)
    assert analysis.profiles["size"].to_list() == SIZES
    assert analysis.candidates["k"].to_list() == list(range(2, 11))
    assert analysis.candidates.filter("chosen")["k"].to_list() == [4]


def test_scores_match_scikit_learn(analysis):
    scaled = X / X.std(axis=0)
    for name in ("silhouette", "calinski_harabasz", "davies_bouldin"):
        expected = getattr(metrics, f"{name}_score")(scaled, TRUTH)
        assert analysis.scores[name] == pytest.approx(expected)


def test_profiles_are_in_original_units(analysis):
    for profile in analysis.summary.profiles:
        members = X[profile.cluster == TRUTH]
        assert list(profile.means.values()) == pytest.approx(members.mean(axis=0))
        assert list(profile.medians.values()) == pytest.approx(np.median(members, axis=0))
    trait = analysis.summary.profiles[1].traits[0]
    assert trait.column == "x"
    assert trait.difference == pytest.approx((trait.mean - X[:, 0].mean()) / X[:, 0].std())


def test_penguins_fit_as_well_as_scikit_learn_from_any_source():
    frame = pd.read_csv(PENGUINS)
    numbers = frame.iloc[:, 3:7]
    scaled = ((numbers - numbers.median()) / numbers.std(ddof=0)).fillna(0)
    expected = cluster.KMeans(3, n_init=30, random_state=0).fit(scaled)
    found = klastra.analyze(PENGUINS, exclude=["year"], k=3)
    assert found.scores["wcss"] == pytest.approx(expected.inertia_, rel=1e-3)
    polars = pl.read_csv(PENGUINS)
    for source in (str(PENGUINS), frame, frame.convert_dtypes(), polars, polars.lazy()):
        labels = klastra.analyze(source, exclude=["year"], k=3).labels
        np.testing.assert_array_equal(labels, found.labels)
    np.testing.assert_array_equal(klastra.analyze(numbers.to_numpy(), k=3).labels, found.labels)


def test_units_and_origin_do_not_matter():
    np.testing.assert_array_equal(klastra.analyze(X * [1e-9, 1e6] + [0, 1e12]).labels, TRUTH)


@pytest.mark.parametrize("k", [range(4, 7), range(2, 5), range(1, 500)])
def test_an_elbow_is_found_anywhere_in_the_range(k):
    summary = klastra.analyze(X[::4], k=k).summary
    assert (summary.n_clusters, summary.chosen_by) == (4, "sharp elbow")


def test_without_an_elbow_the_best_silhouette_wins():
    found = klastra.analyze(X, k=range(6, 9))
    assert found.summary.chosen_by == "silhouette"
    assert found.candidates.sort("silhouette")[-1, "chosen"]


def test_a_rare_far_group_survives_the_sample():
    rows = np.random.default_rng(0).normal(size=(100_000, 2))
    rows[[11, 5_003, 77_777]] += 5_000
    found = klastra.analyze(rows, k=2)
    assert np.flatnonzero(found.labels).tolist() == [11, 5_003, 77_777]
    assert max(found.summary.searched_rows, found.summary.scored_rows) < len(rows)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (X, {"k": 141}, "141 clusters of 140 rows"),
        ([[0], [5], [9]] * 4, {"k": 5}, "3 distinct rows"),
        (X, {"k": 0}, "--k"),
        (X, {"k": 2.5}, "--k"),
        (X, {"scale": "log"}, "--scale"),
        (X[:0], {}, "no rows"),
        (X[:1], {}, "only one row"),
        (X[[0, 0]], {}, "constant"),
        (X, {"seed": None}, "--seed"),
        (X[:, 0], {}, "2-D array"),
        (pd.DataFrame({"a": [1, np.inf, 2]}), {}, "'a' has 'inf' at row index 1"),
    ],
)
def test_impossible_requests_name_the_cause(source, options, message):
    with pytest.raises(ValueError, match=message):
        klastra.analyze(source, **options)


@pytest.mark.parametrize("k", [None, 1, 2])
def test_undefined_scores_are_null_in_json(tmp_path, k):
    _, path = klastra.analyze([[0], [0], [9], [9]], k=k).save(tmp_path)
    summary = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert summary["n_clusters"] == (k or 2)
    assert summary["scores"]["calinski_harabasz"] is None


def test_an_existing_cluster_column_is_kept(tmp_path):
    frame = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "Cluster": "mine"})
    rows, _ = klastra.analyze(frame, k=4).save(tmp_path)
    pd.testing.assert_frame_equal(pd.read_csv(rows), frame.assign(cluster_2=TRUTH))


def test_default_folders_are_new(analysis, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = [analysis.save()[0].parent.name for _ in range(2)]
    assert folders == ["table-clusters", "table-clusters-2"]


def test_overwriting_is_asked_for_and_spares_other_files(analysis, tmp_path):
    for name in ("summary.json", "mine.txt"):
        (tmp_path / name).write_text("old")
    with pytest.raises(FileExistsError, match="--overwrite"):
        analysis.save(tmp_path)
    analysis.save(tmp_path, overwrite=True)
    is_old = {path.name: path.read_text() == "old" for path in tmp_path.iterdir()}
    assert is_old == {"mine.txt": True, "summary.json": False, "clustered.csv": False}


def test_the_input_is_never_overwritten(analysis, tmp_path):
    rows, _ = analysis.save(tmp_path)
    with pytest.raises(FileExistsError, match="the input itself"):
        klastra.analyze(rows, k=2).save(tmp_path, overwrite=True)


def test_a_failed_save_changes_nothing(analysis, tmp_path, monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    (tmp_path / "clustered.csv").write_text("old")
    monkeypatch.setattr(type(analysis.summary), "to_json", interrupt)
    for folder in (tmp_path, tmp_path / "new"):
        with pytest.raises(KeyboardInterrupt):
            analysis.save(folder, overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_earlier_labels_are_not_clustered_on(analysis, tmp_path):
    rows, _ = analysis.save(tmp_path)
    again = klastra.analyze(rows)
    assert again.summary.columns["cluster"].reason == "labels of an earlier clustering"
    assert again.scores == pytest.approx(analysis.scores)


def test_a_range_may_run_far_past_the_rows():
    assert klastra.analyze(X[::10], k=range(2, 10**30)).summary.candidates[-1].k == 14


@pytest.mark.parametrize("unit", [1, 1e-3, 1e4])
def test_age_and_spending_in_any_unit(unit):
    rows = np.array([[20, 50_000], [23, 55_000], [40, 50_500]]) * [1, unit]
    assert klastra.analyze(rows).labels.tolist() == [0, 0, 1]
