"""`analyze`: from a source to its clusters, their model and their summary."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import numpy as np

from klastra import tables
from klastra.analysis.encoded import Encoded
from klastra.analysis.method import Method, choose_method
from klastra.analysis.model.alignment import Precedent
from klastra.analysis.model.anomalies import find_anomalies
from klastra.analysis.model.baseline import take_baseline
from klastra.analysis.model.frozen import Labelled, freeze
from klastra.analysis.model.layout import Layout
from klastra.analysis.model.storage import Stored
from klastra.analysis.plain import plain_parameter
from klastra.analysis.summary import Summary, score_clusters
from klastra.analysis.treatment import cluster_table, with_treatments
from klastra.api import results
from klastra.api.added import Held, Spooled, added_names
from klastra.api.analyzed import Analysis
from klastra.api.predicting import Model, load
from klastra.api.preparation import Prepared, Preparing, Reading
from klastra.compute.threads import thread_limit
from klastra.report.command import Request, listed
from klastra.selection.looks import LEAST_ROWS
from klastra.tables.streams.runners import connected


def analyze(
    source: Any,
    *,
    k: int | range | None = None,
    algorithm: str = "auto",
    parameters: Mapping[str, Any] | None = None,
    columns: Iterable[str] | None = None,
    exclude: Iterable[str] | None = None,
    roles: Mapping[str, str] | None = None,
    truth: Any = None,
    target: Any = None,
    align: Model | str | os.PathLike[str] | None = None,
    scale: str = "auto",
    seed: int = 0,
    scheduler: Any = None,
    **reading: Unpack[tables.FileReading],
) -> Analysis:
    """Cluster the rows of a table.

    Parameters
    ----------
    source : path, list of paths, pandas or Polars data frame, or array of shape (n_rows, n_columns)
        A path names a delimited text, Excel, Parquet, JSON Lines or .npy file; or a folder or a
        pattern of Parquet or CSV files.
    k : int or range, optional
        The number of clusters, or the numbers to choose from. By default 2 to 64 for "auto",
        and else 2 to 10. Not for "dbscan" and "hdbscan", which find the number themselves.
    algorithm : str
        A name that `klastra run --help` lists, such as "genie" or "dbscan". "auto" chooses.
    parameters : dict, optional
        Parameters of that algorithm's estimator, such as `{"eps": 0.3}`. Distances are those
        between the scaled rows.
    columns : list of str, optional
        Use exactly these columns, even those that look like identifiers.
    exclude : list of str
        Leave these columns out.
    roles : dict, optional
        By column, "number", "category", "date" or "left out", in place of the detected role.
    truth : str or array of shape (n_rows,), optional
        A column of known classes. It is left out, and compared with the clusters.
    target : str or array of shape (n_rows,), optional
        A column of numbers, or of two values such as yes and no. It is left out, and predicted
        with one linear model for each cluster and with one for all rows.
    align : Model or path, optional
        An older model. Clusters that it has too keep its numbers, and others get new ones.
    scale : {"auto", "standard", "robust", "minmax", "none"}
        What each column is divided by: its standard deviation, its interquartile range, its
        range, or nothing. "auto" is "standard" with skewed columns on a log scale, and outliers
        drawn in.
    seed : int
        The same table and seed give the same result.
    scheduler : str or distributed.Client, optional
        A Dask cluster, on which the files are read and labelled. It changes no result.
    memory : str or int, optional
        The budget, such as "4GB", or in bytes; by default 1 GB. A table that would take more is
        streamed: the clusters are sought on a sample, and all rows are labelled and counted.
        With a named algorithm, the default yields to the machine's memory.
    encoding, delimiter, decimal : str, optional
        The file's text encoding, field delimiter and decimal mark. Detected by default.
    date_order : {"dmy", "mdy", "ymd"}, optional
        How to read dates such as 01/02/2024. Detected where any date shows it.
    header : int, optional
        The file's line of column names, counted from 1, or 0 for none. Detected by default.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 1. By default the first with a table.

    Raises
    ------
    ValueError
        If the table cannot be read without a guess, or cannot be clustered as asked.
    """
    columns, exclude = listed(columns), listed(exclude)
    request = Request.of(analyze, locals())
    method = choose_method(algorithm, parameters, k, seed, scale)
    older = None if align is None else align if isinstance(align, Model) else load(align)
    files, outcomes = tables.files_behind(source, reading), {"truth": truth, "target": target}
    choices = Reading(**reading, columns=columns, exclude=exclude, roles=roles)
    preparing = Preparing(files, scale, outcomes, choices)
    with connected(scheduler) as client, thread_limit(method.settings.get("n_jobs")):
        (cells, stream), sample = (
            preparing.open(source, client, prefers_whole=algorithm != "auto"),
            None,
        )
        if stream:
            from klastra.api.streaming import Sampled  # here, since small tables need none of it

            sample = Sampled.of(cells, stream, preparing, method)
            cells, method = sample.table, sample.method
        precedent = older._precedent(cells, files or source, reading) if older else None
        table = sample.prepared if sample else preparing.prepare(cells)
        del cells  # which are the largest thing in memory
        names, notes = added_names(table.chosen.roles)
        found, stored, summary, encoded = _cluster(table, method, precedent, (*table.notes, *notes))
        rows: Held | Spooled = Held(found, table.original)
        if sample:
            rows, stored, summary, encoded = sample.label_all(stored, summary, encoded, bool(older))
    return Analysis(rows, names, Model(stored), summary, files, encoded, request)


def _cluster(
    table: Prepared, method: Method, precedent: Precedent | None, notes: tuple[str, ...]
) -> tuple[Labelled, Stored, Summary, Encoded]:
    typed, chosen, places = table.typed, table.chosen, table.places
    treated = cluster_table(typed, table.scale, table.uses_all_columns, method, table.is_drawn)
    # The estimator, which may hold a copy of the matrix, is let go once it is frozen.
    freezing = freeze(
        typed, treated.encoding, treated.matrix, treated.clustering, precedent, places.total_rows
    )
    treated = treated._replace(clustering=treated.clustering._replace(estimator=None, rows=None))
    encoding, matrix, clustering = treated.encoding, treated.matrix, treated.clustering
    model, rows, labels = freezing.model, freezing.rows, freezing.rows.labels
    decision, automatic = clustering.decision, clustering.automatic
    is_tested = automatic and len(matrix) >= LEAST_ROWS
    # A column with no sign of groups may still predict the target.
    is_wider = table.target and treated.offered is not encoding
    predictors = treated.offered.encode(typed) if is_wider else matrix
    scores, scored_rows = score_clusters(matrix, labels, method.seed)
    profiles, explanation = table.explain(encoding.roles, matrix, labels, method.seed)
    noise_rows = int(np.count_nonzero(labels < 0))
    layout = Layout.of(
        list(chosen.roles), encoding.roles, chosen.decimal, chosen.date_order, chosen.notations
    )
    stored = Stored(model, layout, take_baseline(model, typed, matrix, rows))
    summary = Summary(
        rows=len(matrix),
        n_clusters=len(profiles),
        structure=treated.structure,
        stability=automatic.stability_[freezing.origins].tolist() if is_tested else None,
        noise_rows=noise_rows,
        noise_share=noise_rows / len(matrix),
        algorithm=automatic.candidates_[0].algorithm if automatic else method.name,
        parameters=plain_parameter(clustering.parameters),
        chosen_by=decision.chosen_by,
        scale=table.scale,
        seed=method.seed,
        columns=with_treatments(chosen.roles, encoding),
        scores=scores,
        scored_rows=scored_rows,
        candidates=decision.candidates,
        searched_rows=decision.searched_rows,
        profiles=profiles,
        explanation=explanation,
        anomalies=tuple(
            map(places.located, find_anomalies(model, typed, matrix, rows, places.lines))
        ),
        notes=(*notes, *treated.notes, *freezing.notes),
        rows_file=results.rows_file(table.files),
        truth=table.agreement(labels),
        target=table.prediction(predictors, labels, method.seed),
    )
    return rows, stored, summary, table.encoded(matrix, sources=encoding.sources, labels=labels)
