"""The public functions: each takes its input, has `analysis` do the sums, and titles the figure."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from plotly import graph_objects

from klastra import cluster, selection
from klastra.analysis.branches import merges_of, top_branches
from klastra.analysis.candidates import Candidate, curve_of
from klastra.analysis.curves import distance_curve, kth_distances, silhouette_bands
from klastra.analysis.encoded import DRAWN_ROWS, sample_rows
from klastra.analysis.profile_grid import profile_rows
from klastra.analysis.projections import map_rows
from klastra.compute.inputs import require_integer
from klastra.plot import heat, lines, maps
from klastra.plot.inputs import axis_names, is_estimator, is_result, labelling_of, numbered, rows_of
from klastra.plot.style import Clusters, Figure, literal, sample_note

if TYPE_CHECKING:
    from klastra.analysis.encoded import Encoded
    from klastra.analysis.projections import Map

_TSNE_ROWS = 2_000
_SCORED_ROWS = 20_000
_LEGEND_BELOW = 12  # traces at most, whose long names would squeeze the figure from the side


def scatter(
    data: Any,
    labels: Any = None,
    *,
    columns: Sequence[str | int] | None = None,
    projection: str | None = None,
    centers: bool = True,
    max_rows: int | None = None,
    seed: int = 0,
) -> graph_objects.Figure:
    """The rows as points, coloured by cluster, with the centres and the noise.

    Parameters
    ----------
    data : array, sparse matrix or data frame of shape (n_samples, n_features), or an Analysis
        A Comparison too, with the name of one of its algorithms for `labels`.
    labels : array of shape (n_samples,) or fitted estimator, optional
        Negative numbers are noise. An Analysis has its own.
    columns : pair of names or positions, optional
        Draw these two columns, in their own units.
    projection : {"pca", "ica", "tsne"}, optional
        By default PCA, unless there are only one or two columns.
    centers : bool
        Mark an estimator's own centres, or else the middle of each cluster's points.
    max_rows : int, optional
        Above this many rows, a sample is drawn. By default 5,000, and 2,000 for t-SNE.
    seed : int
        Of the sample, ICA and t-SNE.
    """
    rows = rows_of(data)
    numbers, clusters, centres = labelling_of(data, rows, labels)
    drawn = _sample([numbers], max_rows, _TSNE_ROWS if projection == "tsne" else DRAWN_ROWS, seed)
    found = _map(rows, drawn, columns, projection, seed, centres)
    told = maps.hover_names(rows.names, found)
    hover = maps.Hover(rows.row_numbers(drawn), rows.frame(told, drawn))
    has_centres = centers and (labels is not None or is_result(data))
    figure = maps.map_figure(found, numbers[drawn], clusters, hover, has_centres=has_centres)
    return _finish(figure, "Clusters", sample_note(len(drawn), rows.size))


def side_by_side(
    data: Any,
    clusterings: Mapping[str, Any] | Iterable[Any] | None = None,
    *,
    columns: Sequence[str | int] | None = None,
    projection: str | None = None,
    max_rows: int | None = None,
    seed: int = 0,
) -> graph_objects.Figure:
    """One map of the same rows for each clustering. Like clusters have like colours.

    `data` is a Comparison; or rows, with `clusterings`: a list or dict of label arrays or of fitted
    estimators. Each panel has up to 2,000 rows by default. The rest is as for `scatter`.
    """
    rows, absent = rows_of(data), []
    if clusterings is None and is_result(data) and rows.labels is None:
        clusterings = data.labels
        absent = [trial.name for trial in data.summary.trials if trial.name not in clusterings]
    if not (named := _named(clusterings)):
        raise ValueError("there is no clustering of all rows to draw: give labels or estimators")
    labelings = {name: labelling_of(data, rows, one).labels for name, one in named.items()}
    drawn = _sample(list(labelings.values()), max_rows, maps.PANEL_ROWS, seed)
    found = _map(rows, drawn, columns, projection, seed)
    panels = maps.panels(found, drawn, rows.row_numbers(drawn), labelings)
    notes = sample_note(len(drawn), rows.size), maps.absence_note(absent)
    return _finish(maps.grid_figure(panels), "Clusterings side by side", *notes)


def elbow(
    data: Any, k_range: Iterable[int] | None = None, *, max_rows: int | None = None, seed: int = 0
) -> graph_objects.Figure:
    """The sum of squares for each number of clusters, with its elbow marked.

    `data` is the result of `klastra.elbow`; a Comparison, or an Analysis that tried several numbers
    with one algorithm, whose curve has silhouettes too; or rows, on up to 20,000 of which k-means
    is run for `k_range` (by default 1 to 10).
    """
    if is_result(data) and k_range is None:
        summary = data.summary
        searched = sample_note(summary.searched_rows, summary.rows, keeps_clusters=False)
        if hasattr(summary, "curve"):
            figure = lines.elbow_figure(summary.curve, summary.elbow, "elbow")
            return _finish(figure, "Elbow", searched)
        if curve := curve_of(summary.candidates, summary.chosen_by):
            chosen = next((point.k for point in curve if point.chosen), None)
            return _finish(lines.elbow_figure(curve, chosen, "chosen"), "Elbow", searched)
    note = ""
    if not hasattr(data, "k_values"):
        matrix = rows_of(data).matrix
        drawn = _sample([np.zeros(matrix.shape[0], np.intp)], max_rows, _SCORED_ROWS, seed)
        counts = range(1, min(10, len(drawn)) + 1) if k_range is None else k_range
        data = selection.elbow(matrix[drawn], counts, random_state=seed)
        note = sample_note(len(drawn), matrix.shape[0], keeps_clusters=False)
    points = zip(data.k_values.tolist(), data.wcss.tolist(), strict=True)
    curve = tuple(Candidate(k, wcss, np.nan, k == data.k) for k, wcss in points)
    return _finish(lines.elbow_figure(curve, data.k, "elbow"), "Elbow", note)


def silhouette(
    data: Any,
    labels: Any = None,
    *,
    metric: Any = "euclidean",
    max_rows: int = _SCORED_ROWS,
    seed: int = 0,
) -> graph_objects.Figure:
    """Each row's silhouette, cluster by cluster, without the noise. Input is as for `scatter`."""
    require_integer("max_rows", max_rows, 3)
    rows = _points(data, metric)
    numbers, clusters, _ = labelling_of(data, rows, labels)
    found = silhouette_bands(rows.matrix, numbers, clusters.shown, metric, max_rows, seed)
    notes = sample_note(found.rows, sum(clusters.sizes.values())), clusters.note
    return _finish(lines.silhouette_figure(found, clusters), "Silhouettes", *notes)


def dendrogram(
    data: Any,
    labels: Any = None,
    *,
    method: str = "ward",
    leaves: int = 30,
    max_rows: int | None = None,
    seed: int = 0,
) -> graph_objects.Figure:
    """The top of a tree of merges, down to `leaves` branches, coloured by cluster.

    `data` is a fitted hierarchical estimator or a linkage matrix. For rows or an Analysis, the tree
    is built with the linkage `method` on up to 5,000 rows, unless `labels` is such an estimator.
    """
    require_integer("leaves", leaves, 2)
    if hasattr(labels, "children_"):
        data, labels = labels, None
    note = ""
    if is_estimator(data) or _is_linkage(data):
        merges = merges_of(data) if is_estimator(data) else data
        labels = getattr(data, "labels_", None) if labels is None else labels
        labelling = None if labels is None else numbered(labels, len(merges) + 1)
    else:
        rows = rows_of(data)
        labelling = labelling_of(data, rows, labels)
        drawn = _sample([labelling.labels], max_rows, DRAWN_ROWS, seed)
        merges = cluster.linkage(rows.matrix[drawn], method)
        note = sample_note(len(drawn), rows.size)
        labelling = labelling._replace(labels=labelling.labels[drawn])
    numbers, clusters, _ = labelling or (None, Clusters({}), None)
    figure = lines.tree_figure(top_branches(merges, numbers, leaves), clusters)
    return _finish(figure, "Dendrogram", note)


def k_distance(
    data: Any,
    k: Any = None,
    *,
    eps: float | None = None,
    metric: Any = None,
    max_rows: int = DRAWN_ROWS,
    seed: int = 0,
) -> graph_objects.Figure:
    """Each row's distance to its `k`-th nearest row, itself included, in rising order.

    DBSCAN's `eps` belongs near the bend. `k` is a number (by default 5), or a DBSCAN, which gives
    `eps` and `metric` too; so does an Analysis by DBSCAN. A DBSCAN that chose its own `eps` needs
    no rows. Up to `max_rows` rows are measured, each against all rows.
    """
    require_integer("max_rows", max_rows, 1)
    model = data if hasattr(data, "k_distances_") else k if is_estimator(k) else None
    given = dict(getattr(data.summary, "parameters", {})) if is_result(data) else {}
    if model is not None:
        given, k = (
            model.get_params() | ({"eps": model.eps_} if hasattr(model, "eps_") else {}),
            None,
        )
    k = (given.get("min_samples") or 5) if k is None else k
    if eps is None and k == given.get("min_samples") and given.get("eps") != "auto":
        eps = given.get("eps")
    if hasattr(data, "k_distances_"):
        rising, note = data.k_distances_, ""
    else:
        metric = metric or given.get("metric", "euclidean")
        matrix = _points(data, metric).matrix
        rising = kth_distances(matrix, k, metric, max_rows, seed)
        note = sample_note(len(rising), matrix.shape[0], keeps_clusters=False)
    return _finish(lines.distance_figure(distance_curve(rising), k, eps), "k-distances", note)


def profiles(data: Any, labels: Any = None) -> graph_objects.Figure:
    """A heat map of each cluster's medians and category shares. Input is as for `scatter`."""
    rows = rows_of(data)
    numbers, clusters, _ = labelling_of(data, rows, labels)
    if is_result(data) and labels is None:
        columns, roles, seen = data.summary.explanation.columns, data.summary.columns, len(numbers)
    else:
        (columns, seen), roles = profile_rows(rows, numbers), None
    figure, cut = heat.heat_figure(columns, clusters, roles)
    if figure is None:
        raise ValueError("there are no profiles: every row is noise")
    return _finish(figure, "Profiles", cut, clusters.note, sample_note(seen, len(numbers)))


def _points(data: Any, metric: Any) -> Encoded:
    if metric == "precomputed":
        raise ValueError("a plot needs the rows themselves, not precomputed distances")
    return rows_of(data)


def _sample(labelings: list[np.ndarray], most: int | None, usual: int, seed: int) -> np.ndarray:
    require_integer("max_rows", most, 2, (None,))
    return sample_rows(labelings, most or usual, seed)


def _map(
    rows: Encoded,
    drawn: np.ndarray,
    columns: Any,
    projection: str | None,
    seed: int,
    centres: np.ndarray | None = None,
) -> Map:
    if columns is not None and projection is not None:
        raise ValueError("give either columns or a projection, not both")
    names = None if columns is None else axis_names(rows, columns)
    return map_rows(rows, drawn, names, projection, seed, centres)


def _named(clusterings: Any) -> dict[str, Any]:
    if isinstance(clusterings, Mapping):
        return {str(name): one for name, one in clusterings.items()}
    return {
        f"{place}. {type(one).__name__ if is_estimator(one) else 'labels'}": one
        for place, one in enumerate(() if clusterings is None else clusterings, start=1)
    }


def _is_linkage(data: Any) -> bool:
    """No table's first two columns hold each whole number up to twice its length exactly once."""
    if not (isinstance(data, np.ndarray) and data.ndim == 2 and data.shape[1] == 4 and len(data)):
        return False
    return np.array_equal(np.sort(data[:, :2], axis=None), np.arange(2 * len(data)))


def _finish(figure: Figure, title: str, *notes: str) -> graph_objects.Figure:
    layout, note = figure["layout"], " ".join(filter(None, notes))
    layout["title"] = {"text": title, "x": 0.01, "subtitle": {"text": literal(note, 300)}}
    layout["margin"]["t"], layout["height"] = 110, layout["height"] + 100
    if len(figure["data"]) <= _LEGEND_BELOW:
        layout["legend"] |= {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"}
    return graph_objects.Figure(figure["data"], layout | {"template": "none"})
