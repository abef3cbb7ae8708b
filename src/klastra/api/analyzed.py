"""The `Analysis` that `analyze` returns: its views, and saving."""

import os
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from klastra import tables
from klastra.analysis import frames
from klastra.analysis.candidates import Candidate
from klastra.analysis.encoded import Encoded
from klastra.analysis.model.anomalies import anomaly_frame
from klastra.analysis.model.storage import save_model
from klastra.analysis.plain import as_frame
from klastra.analysis.summary import Summary
from klastra.api import pages, results
from klastra.api.added import RowResults
from klastra.api.predicting import Model
from klastra.compute.progress import report
from klastra.report.command import Request


@dataclass(frozen=True, repr=False, eq=False)
class Analysis(RowResults):
    """The clusters of one table.

    Attributes
    ----------
    labels : ndarray of shape (n_rows,)
        The cluster of each data row, in order. Cluster 0 is the largest, and -1 is noise. Even a
        streamed table has one for each row: the array is made on first use, as are the next two.
    confidence : ndarray of shape (n_rows,)
        How surely a row is in its cluster rather than the next: 0 on the border, and 1 at most.
    anomaly_scores : ndarray of shape (n_rows,)
        How far a row lies from what is usual in its cluster, in standard deviations.
    model : Model
        What labelled the rows, and labels new ones alike.
    summary : Summary
        All that `summary.json` holds, as plain data.
    """

    model: Model
    summary: Summary
    _source: tables.Files | None
    _encoded: Encoded
    _request: Request

    @property
    def profiles(self) -> pl.DataFrame:
        """A row per cluster: its name, size, share, traits, means and medians in original units."""
        return frames.profile_frame(self.summary.profiles)

    @property
    def medians(self) -> pl.DataFrame:
        """A row per cluster, and a last one for all, with the median of each number and date."""
        return frames.median_frame(self.summary.explanation)

    @property
    def category_shares(self) -> pl.DataFrame:
        """A row per cluster and common category: its `share` there, and `overall`."""
        return frames.share_frame(self.summary.explanation)

    @property
    def importances(self) -> pl.DataFrame:
        """A row per column: the share of its variation that lies between the clusters."""
        return frames.importance_frame(self.summary.explanation)

    @property
    def rules(self) -> pl.DataFrame:
        """A row per rule: its `cluster`, its words, and its `rows`, `precision` and `coverage`."""
        return frames.rule_frame(self.summary.profiles)

    @property
    def typical_rows(self) -> pl.DataFrame:
        """The rows nearest to the middle of each cluster: `cluster`, `row`, `line` and values."""
        return frames.typical_frame(self.summary.profiles, self.summary.explanation)

    @property
    def candidates(self) -> pl.DataFrame:
        """A row per candidate: `k`, `wcss`, `silhouette`, `chosen`, and what else decided."""
        tried = self.summary.candidates
        return as_frame(type(tried[0]) if tried else Candidate, tried)

    @property
    def anomalies(self) -> pl.DataFrame:
        """The oddest rows: `row`, `line`, `cluster`, `score`, and the `causes` in a list."""
        return anomaly_frame(self.summary.anomalies)

    @property
    def scores(self) -> dict[str, float]:
        """Silhouette, Calinski-Harabasz, Davies-Bouldin, Dunn, WCSS and DBCV, without the noise."""
        return dict(self.summary.scores)

    def save(
        self, folder: str | os.PathLike[str] | None = None, *, overwrite: bool = False
    ) -> list[Path]:
        """Write the labelled rows, `summary.json`, `model.klastra` and `report.html`; return paths.

        Without `folder`, a new one named after the input is made in the current directory.
        """
        report("writing results", 0, 1)
        paths = results.check_folder(folder, self._source, overwrite=overwrite)
        rows, summary, model, page = paths
        with results.staging(rows.parent, results.earlier_rows(rows.parent)) as stage:
            self._rows.write(stage / rows.name, self._added_names)
            (stage / summary.name).write_text(self.summary.to_json(), encoding="utf-8")
            save_model(stage / model.name, self.model._stored)
            pages.write_page(stage / page.name, self.to_html())
        return list(paths)

    def to_html(self) -> str:
        """The text of `report.html`."""
        from klastra.report.page import run_page  # here, since only a page needs Jinja

        return run_page(self.summary, self._encoded, self._request)

    def _repr_html_(self) -> str:
        from klastra.report.page import notebook_view

        return notebook_view(self.summary)

    def __repr__(self) -> str:
        return f"<Analysis: {self.summary.n_clusters} clusters in {self.summary.rows:,} rows>"
