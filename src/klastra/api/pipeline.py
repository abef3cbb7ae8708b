"""`analyze`, and the `Analysis` that it returns."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from klastra import tables
from klastra.analysis.algorithms import depends_on_zero
from klastra.analysis.candidates import Candidate
from klastra.analysis.clustering import find_clusters
from klastra.analysis.method import Method, choose_method
from klastra.analysis.profiles import Profile, profile_clusters
from klastra.analysis.summary import Summary, plain_parameter, score_clusters
from klastra.api import results
from klastra.compute.progress import report
from klastra.compute.threads import thread_limit


@dataclass(frozen=True, repr=False, eq=False)
class Analysis:
    """The clusters of one table.

    Attributes
    ----------
    labels : ndarray of shape (n_rows,)
        The cluster of each data row, in order. Cluster 0 is the largest, and -1 is noise.
    summary : Summary
        All that `summary.json` holds, as plain data.
    """

    labels: np.ndarray
    summary: Summary
    _original: tables.Original
    _source: Path | None
    _label_name: str

    @property
    def profiles(self) -> pl.DataFrame:
        """A row per cluster: its size, share, traits, means and medians in original units."""
        return _frame(Profile, self.summary.profiles)

    @property
    def candidates(self) -> pl.DataFrame:
        """A row per number of clusters tried: `k`, `wcss`, `silhouette` and `chosen`."""
        return _frame(Candidate, self.summary.candidates)

    @property
    def scores(self) -> dict[str, float]:
        """Silhouette, Calinski-Harabasz, Davies-Bouldin, Dunn and WCSS, without the noise."""
        return dict(self.summary.scores)

    def save(
        self, folder: str | os.PathLike[str] | None = None, *, overwrite: bool = False
    ) -> list[Path]:
        """Write the labelled rows and `summary.json`, and return their paths.

        Without `folder`, a new one named after the input is made in the current directory.
        """
        report("writing results", 0, 1)
        rows, summary = results.check_folder(folder, self._source, overwrite=overwrite)
        with results.staging(rows.parent) as stage:
            self._original.write(stage / rows.name, pl.DataFrame({self._label_name: self.labels}))
            (stage / summary.name).write_text(self.summary.to_json(), encoding="utf-8")
        return [rows, summary]

    def __repr__(self) -> str:
        return f"<Analysis: {self.summary.n_clusters} clusters in {self.summary.rows:,} rows>"


def _frame(kind: type, records: Iterable[Any]) -> pl.DataFrame:
    """The columns are there even if no record is."""
    names = [field.name for field in fields(kind)]
    return pl.DataFrame([asdict(record) for record in records], names, infer_schema_length=None)


def analyze(
    source: Any,
    *,
    k: int | range | None = None,
    algorithm: str = "auto",
    parameters: Mapping[str, Any] | None = None,
    columns: Iterable[str] | None = None,
    exclude: Iterable[str] = (),
    scale: str = "auto",
    seed: int = 0,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
) -> Analysis:
    """Cluster the rows of a table by its numeric columns.

    Parameters
    ----------
    source : path, pandas or Polars data frame, or array of shape (n_rows, n_columns)
        A path names a delimited text file.
    k : int or range, optional
        The number of clusters, or the numbers to choose from. By default 2 to 10. Not for
        "dbscan" and "hdbscan", which find the number themselves.
    algorithm : str
        A name that `klastra run --help` lists, such as "genie" or "dbscan". "auto" is k-means.
    parameters : dict, optional
        Parameters of that algorithm's estimator, such as `{"eps": 0.3}`. Distances are those
        between the scaled rows.
    columns : list of str, optional
        Use exactly these columns, even those that look like identifiers.
    exclude : list of str
        Leave these columns out.
    scale : {"auto", "standard", "robust", "minmax", "none"}
        What each column is divided by: its standard deviation (also for "auto"), its
        interquartile range, its range, or nothing.
    seed : int
        The same table and seed give the same result.
    encoding, delimiter, decimal : str, optional
        The file's text encoding, field delimiter and decimal mark. Detected by default.
    header : int, optional
        The file's line of column names, counted from 1, or 0 for none. Detected by default.

    Raises
    ------
    ValueError
        If the table cannot be read without a guess, or cannot be clustered as asked.
    """
    method = choose_method(algorithm, parameters, k, seed, scale)
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    report("reading", 0, 1)
    table = tables.read_table(path or source, encoding=encoding, delimiter=delimiter, header=header)
    roles, values = tables.choose_columns(table, include=columns, exclude=exclude, decimal=decimal)
    original, label_name = table.original, tables.unused_name("cluster", roles)
    notes = (*table.notes, *_notes(values, label_name))
    del table  # its text cells are the largest thing in memory

    scale = "standard" if scale == "auto" else scale
    with thread_limit(method.settings.get("n_jobs")):
        labels, summary = _cluster(values, method, scale, roles, notes)
    return Analysis(labels, summary, original, path and path.absolute(), label_name)


def _cluster(
    values: pl.DataFrame,
    method: Method,
    scale: str,
    roles: dict[str, tables.Column],
    notes: tuple[str, ...],
) -> tuple[np.ndarray, Summary]:
    matrix = _encode(values, method, scale)
    labels, parameters, decision = find_clusters(matrix, method)
    scores, scored_rows = score_clusters(matrix, labels, method.seed)
    profiles = profile_clusters(values, labels)
    noise_rows = int(np.count_nonzero(labels < 0))
    return labels, Summary(
        rows=len(matrix),
        n_clusters=len(profiles),
        noise_rows=noise_rows,
        noise_share=noise_rows / len(matrix),
        algorithm=method.name,
        parameters=plain_parameter(parameters),
        chosen_by=decision.chosen_by,
        scale=scale,
        seed=method.seed,
        columns=roles,
        scores=scores,
        scored_rows=scored_rows,
        candidates=decision.candidates,
        searched_rows=decision.searched_rows,
        profiles=profiles,
        notes=notes,
    )


def _encode(values: pl.DataFrame, method: Method, scale: str) -> np.ndarray:
    if depends_on_zero(method.settings):  # an encoding centres its column, even unscaled
        filled = pl.DataFrame([column.fill_null(column.median()) for column in values])
        return filled.to_numpy(order="c")
    return tables.encode_matrix(values, tables.fit_encodings(values, scale))


def _notes(values: pl.DataFrame, label_name: str) -> Iterable[str]:
    if empty := values.select(pl.all_horizontal(pl.all().is_null()).sum()).item():
        yield f"Rows with no value in any column used, whose cluster means little: {empty:,}."
    if label_name != "cluster":
        yield f"The table has a column 'cluster' already, so the new one is {label_name!r}."
