"""`analyze`, and the `Analysis` that it returns."""

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from klastra import tables
from klastra.analysis import Summary, find_clusters, profile_clusters, score_clusters
from klastra.api import results
from klastra.compute.progress import report


@dataclass(frozen=True, repr=False, eq=False)
class Analysis:
    """The clusters of one table.

    Attributes
    ----------
    labels : ndarray of shape (n_rows,)
        The cluster of each data row, in order. Cluster 0 is the largest.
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
        rows = [asdict(profile) for profile in self.summary.profiles]
        return pl.DataFrame(rows, infer_schema_length=None)

    @property
    def candidates(self) -> pl.DataFrame:
        """A row per number of clusters tried: `k`, `wcss`, `silhouette` and `chosen`."""
        return pl.DataFrame([asdict(candidate) for candidate in self.summary.candidates])

    @property
    def scores(self) -> dict[str, float]:
        """Silhouette, Calinski-Harabasz, Davies-Bouldin, Dunn and the sum of squares."""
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


def analyze(
    source: Any,
    *,
    k: int | range | None = None,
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
        The number of clusters, or the numbers to choose from. By default 2 to 10.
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
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
        raise ValueError(f"--seed must be a whole number from 0 to {2**32 - 1}, not {seed!r}")
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    report("reading", 0, 1)
    table = tables.read_table(path or source, encoding=encoding, delimiter=delimiter, header=header)
    roles, values = tables.choose_columns(table, include=columns, exclude=exclude, decimal=decimal)
    original, label_name = table.original, tables.unused_name("cluster", roles)
    notes = (*table.notes, *_notes(values, label_name))
    del table  # its text cells are the largest thing in memory

    scale = "standard" if scale == "auto" else scale
    matrix = tables.encode_matrix(values, tables.fit_encodings(values, scale))
    clustering = find_clusters(matrix, k, seed)
    scores, scored_rows = score_clusters(matrix, clustering.labels, seed)
    profiles = profile_clusters(values, clustering.labels)
    summary = Summary(
        rows=len(matrix),
        n_clusters=len(profiles),
        algorithm="kmeans",
        chosen_by=clustering.chosen_by,
        scale=scale,
        seed=int(seed),
        columns=roles,
        scores=scores,
        scored_rows=scored_rows,
        candidates=clustering.candidates,
        searched_rows=clustering.searched_rows,
        profiles=profiles,
        notes=notes,
    )
    return Analysis(clustering.labels, summary, original, path and path.absolute(), label_name)


def _notes(values: pl.DataFrame, label_name: str) -> Iterable[str]:
    if empty := values.select(pl.all_horizontal(pl.all().is_null()).sum()).item():
        yield f"Rows with no value in any column used, whose cluster means little: {empty:,}."
    if label_name != "cluster":
        yield f"The table has a column 'cluster' already, so the new one is {label_name!r}."
