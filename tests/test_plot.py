"""`klastra.plot` draws what scikit-learn and SciPy compute, from whatever the user has at hand."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.cluster
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score
from sklearn.neighbors import NearestNeighbors

import klastra
from klastra import plot
from klastra.analysis.encoded import sample_rows
from klastra.plot.style import COLOURS, GREY

pytestmark = pytest.mark.filterwarnings("error")

LABELS = np.repeat([0, 1, 2], [60, 40, 20])
X = 10 * np.eye(5)[LABELS] + np.random.default_rng(0).normal(size=(120, 5))


@pytest.fixture(scope="module")
def penguins():
    path = Path(__file__).parents[1] / "examples" / "penguins.csv"
    return klastra.analyze(path, algorithm="kmeans", k=range(2, 5), truth="species")


def named(figure):
    return {trace.name: trace for trace in figure.data}


def points(trace):
    return np.column_stack([trace.x, trace.y]).astype(float)


def note(figure):
    return figure.layout.title.subtitle.text


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame, np.float32])
def test_the_map_is_that_of_pca_with_the_estimators_centres(form):
    model, pca = klastra.KMeans(3, random_state=0).fit(X), PCA(2).fit(X)
    figure = plot.scatter(form(X), model)
    traces = named(figure)
    for cluster in range(3):
        expected = pca.transform(X[model.labels_ == cluster])
        assert points(traces[f"cluster {cluster}"]) == pytest.approx(expected, abs=1e-3)
    assert points(traces["centres"]) == pytest.approx(
        pca.transform(model.cluster_centers_), abs=1e-3
    )
    assert f"{100 * pca.explained_variance_ratio_[0]:.0f}&#37;" in figure.layout.xaxis.title.text


@pytest.mark.parametrize("projection", ["ica", "tsne"])
def test_other_projections_keep_the_clusters_apart(projection):
    traces = named(plot.scatter(X, LABELS, projection=projection))
    drawn = np.vstack([points(traces[f"cluster {cluster}"]) for cluster in range(3)])
    assert silhouette_score(drawn, LABELS) > 0.7


def test_chosen_columns_noise_and_gaps_in_the_numbers():
    labels = np.where(np.arange(120) < 5, -1, 5 * LABELS)
    traces = named(plot.scatter(X, labels, columns=(3, -1)))
    assert points(traces["noise"]) == pytest.approx(X[:5, 3:], abs=1e-4)
    assert points(traces["centres"])[2] == pytest.approx(X[100:, 3:].mean(axis=0), abs=1e-4)
    assert (traces["noise"].marker.color, traces["cluster 5"].marker.color) == (GREY, COLOURS[5])
    assert (traces["cluster 10"].marker.color, traces["cluster 10"].marker.symbol) == (
        COLOURS[2],
        "diamond",
    )


def test_an_analysis_is_drawn_in_its_own_units_and_colours(penguins):
    figure = plot.scatter(penguins, columns=["Body_Mass_G", "bill_length_mm"])
    own = figure.data[penguins.labels[0]]
    assert (own.x[0], own.y[0], own.customdata[0][0]) == (3750, 39.1, 2)
    assert "species" not in own.hovertemplate
    tips = [trace for trace in plot.dendrogram(penguins).data if trace.name == own.name]
    bands = named(plot.silhouette(penguins))
    assert own.marker.color == bands[own.name].fillcolor == tips[0].marker.color
    assert plot.elbow(penguins).data[0].x == (2, 3, 4)
    assert "Gentoo" in " ".join(plot.profiles(penguins).layout.yaxis.ticktext)


@pytest.mark.parametrize("rows", [X[:, :1], np.ones((120, 3)), X[:, :1] * [1, 2, 3], X * 1e160])
def test_flat_or_extreme_rows_get_a_map(rows):
    drawn = np.vstack([points(trace) for trace in plot.scatter(rows, LABELS).data[:3]])
    assert drawn.shape == (120, 2)
    assert np.isfinite(drawn).all()


def test_a_sample_keeps_small_clusters_and_says_so():
    labels = np.zeros(200_000, int)
    labels[[7, 70_000, 199_999]], labels[100:200] = 1, -1
    rows = np.random.default_rng(0).normal(size=(len(labels), 2))
    figure = plot.scatter(rows, labels, max_rows=500)
    traces = named(figure)
    assert [cells[0] for cells in traces["cluster 1"].customdata] == [7, 70_000, 199_999]
    assert len(traces["noise"].x) >= 30
    assert sum(len(trace.x) for trace in figure.data[:3]) == 500
    assert "500 of the 200,000 rows" in note(figure)
    assert len(sample_rows([np.arange(1000)], 100, 0, [999])) == 100


def test_the_silhouettes_are_scikit_learns():
    figure = plot.silhouette(X, np.where(np.arange(120) < 5, -1, LABELS))
    assert figure.layout.shapes[0].x0 == pytest.approx(silhouette_score(X[5:], LABELS[5:]))
    assert [len(trace.x) - 2 for trace in figure.data] == [55, 40, 20]


def test_the_elbow_of_rows_and_of_a_result():
    found = klastra.elbow(X, range(1, 7))
    for figure in (plot.elbow(found), plot.elbow(X, range(1, 7))):
        assert figure.data[0].y == pytest.approx(found.wcss, rel=1e-3)
        assert figure.layout.shapes[0].x0 == 3


@pytest.mark.parametrize(
    "source",
    [
        lambda: X,
        lambda: hierarchy.linkage(X, "ward"),
        lambda: klastra.AgglomerativeClustering(3).fit(X),
        lambda: sklearn.cluster.AgglomerativeClustering(3, compute_distances=True).fit(X),
    ],
)
def test_the_dendrogram_is_scipys(source):
    expected = hierarchy.dendrogram(hierarchy.linkage(X, "ward"), 12, "lastp", no_plot=True)
    figure = plot.dendrogram(source(), leaves=12)
    heights = [y for trace in figure.data if trace.mode == "lines" for y in trace.y[1::5]]
    assert sorted(heights) == pytest.approx(sorted(y[1] for y in expected["dcoord"]), abs=1e-2)
    sizes = [text.strip("()") if "(" in text else "1" for text in expected["ivl"]]
    assert sorted(figure.layout.xaxis.ticktext) == sorted(sizes)


def test_k_distances_of_a_sample_are_measured_against_all_rows():
    expected = np.sort(NearestNeighbors(n_neighbors=4).fit(X).kneighbors(X)[0][:, -1])
    figure = plot.k_distance(X, klastra.DBSCAN(2.5, min_samples=4))
    assert figure.data[0].y == pytest.approx(expected, abs=1e-4)
    assert figure.layout.shapes[0].y0 == 2.5
    sampled = np.array(plot.k_distance(X, 4, max_rows=30).data[0].y)
    assert np.abs(sampled[:, None] - expected).min(axis=1).max() < 1e-4
    model = klastra.DBSCAN("auto", min_samples=4).fit(X)
    assert plot.k_distance(model).layout.shapes[0].y0 == model.eps_


def test_profiles_hold_medians_and_shares():
    table = pl.DataFrame({"size": [1, 2, 3, 10, 20, 30], "<b>kind": list("aaabba")})
    figure = plot.profiles(table, ["x", "x", "x", "y", "y", "y"])
    lines = dict(zip(figure.layout.yaxis.ticktext, map(list, figure.data[0].text), strict=True))
    assert lines == {"size": ["2", "20", "6.5"], "&lt;b&gt;kind: b": ["0%", "67%", "33%"]}


def test_like_clusters_have_like_colours_side_by_side():
    figure = plot.side_by_side(X, {"one": LABELS, "<i>other": (LABELS + 1) % 3})
    colours = {(trace.xaxis, len(trace.x)): trace.marker.color for trace in figure.data}
    assert [colours["x2", size] for size in (60, 40, 20)] == list(COLOURS[:3])
    assert [title.text for title in figure.layout.annotations] == ["one", "&lt;i&gt;other"]


def test_a_comparison_is_drawn():
    comparison = klastra.compare(X, ["kmeans", "ward"], k=range(2, 6))
    assert len(plot.side_by_side(comparison).data) == 6
    assert plot.elbow(comparison).layout.shapes[0].x0 == 3
    assert [len(trace.x) for trace in plot.scatter(comparison, "ward").data] == [60, 40, 20, 3]
    with pytest.raises(ValueError, match="'kmeans', 'ward'"):
        plot.scatter(comparison)


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda: plot.scatter(X, LABELS[1:]), "120 rows, but 119 labels"),
        (lambda: plot.scatter(X, LABELS, columns=(0, 5)), "no position 5"),
        (lambda: plot.scatter(X, LABELS, columns=(0, 1), projection="pca"), "not both"),
        (lambda: plot.scatter(X, LABELS, projection="umap"), "'tsne'"),
        (lambda: plot.scatter(X * np.nan, LABELS), "blanks"),
        (lambda: plot.scatter(klastra.KMeans(3)), "give X first"),
        (lambda: plot.scatter(X, klastra.KMeans(3)), "not fitted"),
        (lambda: plot.silhouette(X, np.zeros(120)), "at least two clusters"),
        (lambda: plot.dendrogram(klastra.KMeans(3)), "holds no tree"),
        (lambda: plot.profiles(X, np.full(120, -1)), "every row is noise"),
        (lambda: plot.side_by_side(X), "no clustering"),
    ],
)
def test_bad_input_is_named(draw, words):
    with pytest.raises(ValueError, match=words):
        draw()


@pytest.mark.parametrize("count", [9, 30])
def test_every_figure_takes_many_clusters(count):
    labels, shown = np.arange(120) % count, min(count, 24)
    assert np.shape(plot.profiles(X, labels).data[0].z) == (5, shown + 1)
    assert len(plot.silhouette(X, labels).data) == shown
    assert sum(len(trace.x) for trace in plot.scatter(X, labels, centers=False).data) == 120
    assert sum(len(trace.x) for trace in plot.side_by_side(X, [labels] * 2).data) == 240
    assert len(plot.dendrogram(X, labels).layout.xaxis.ticktext) == 30


def test_no_charts_are_loaded_until_a_figure_is_asked_for():
    code = "import sys, klastra; klastra.KMeans, klastra.plot; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"plotly", "jinja2", "polars"} & set(loaded)


@pytest.mark.usefixtures("without_verdicts")
def test_a_date_can_be_an_axis():
    days = np.arange("2024-03-01", "2024-03-21", dtype="datetime64[D]")
    table = pl.DataFrame({"day": days, "x": np.arange(20) % 4 / 3})
    figure = plot.scatter(klastra.analyze(table, algorithm="kmeans", k=1), columns=["day", "x"])
    assert figure.layout.xaxis.type == "date"
    np.testing.assert_array_equal(np.array(figure.data[0].x).astype("datetime64[ms]"), days)
