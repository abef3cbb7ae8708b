"""`compare`, and the `Comparison` that it returns."""

import os
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np
import polars as pl

from klastra.analysis.algorithms import TIME_LIMIT
from klastra.analysis.candidates import Candidate
from klastra.analysis.comparison import ComparisonSummary, Trial, run_trial
from klastra.analysis.elbow_search import search_elbow
from klastra.analysis.encoded import Encoded
from klastra.analysis.entrants import choose_entrants
from klastra.analysis.method import DEFAULT_COUNTS, check_counts, check_seed
from klastra.analysis.plain import as_frame
from klastra.analysis.summary import SCORES
from klastra.api import pages, results
from klastra.api.preparation import Reading, prepare_whole
from klastra.compute.progress import report
from klastra.report.command import Request, listed
from klastra.tables import Files

_AGREEMENTS = ("matched_accuracy", "ari", "nmi")


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """Several clusterings of one table.

    Attributes
    ----------
    labels : dict of ndarray of shape (n_rows,)
        By name, for each algorithm that labelled every row.
    summary : ComparisonSummary
        All else, as plain data.
    """

    labels: dict[str, np.ndarray]
    summary: ComparisonSummary
    _encoded: Encoded
    _source: Files | None
    _request: Request

    @property
    def scores(self) -> pl.DataFrame:
        """A row per algorithm: its time, its scores, and any notes or error."""
        trials = self.summary.trials
        agreements = _AGREEMENTS if any(trial.truth for trial in trials) else ()
        schema = {"name": str, "rows": int, "seconds": float, "n_clusters": int}
        schema |= dict.fromkeys(("noise_share", *SCORES, *agreements), float)
        return pl.DataFrame(list(map(_line, trials)), schema | {"notes": str, "error": str})

    @property
    def curve(self) -> pl.DataFrame:
        """k-means for each number of clusters: `k`, `wcss`, `silhouette` and `chosen`."""
        return as_frame(Candidate, self.summary.curve)

    @property
    def elbow(self) -> int | None:
        return self.summary.elbow

    def save(self, path: str | os.PathLike[str] | None = None, *, overwrite: bool = False) -> Path:
        """Write the page, and return its path: by default a new one in the current directory."""
        page = pages.check_page(path, self._source, overwrite=overwrite)
        with results.staging(page.parent) as stage:
            pages.write_page(stage / page.name, self.to_html())
        return page

    def to_html(self) -> str:
        """The page: a map for each algorithm, the times and scores, and the curve."""
        from klastra.report.page import comparison_page  # here, since only a page needs Jinja

        return comparison_page(self.summary, self._encoded, self.labels, self._request)

    def __repr__(self) -> str:
        return f"<Comparison: {len(self.summary.trials)} algorithms on {self.summary.rows:,} rows>"


def _line(trial: Trial) -> dict[str, Any]:
    agreement = {name: getattr(trial.truth, name, None) for name in _AGREEMENTS}
    return vars(trial) | trial.scores | agreement | {"notes": " ".join(trial.notes) or None}


def compare(
    X: Any,
    estimators: Any = None,
    *,
    k: int | range | None = None,
    truth: Any = None,
    time_limit: float | None = TIME_LIMIT,
    scale: str = "auto",
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Comparison:
    """Run several algorithms on one table, and give their times and scores side by side.

    Parameters
    ----------
    X : path, pandas or Polars data frame, or array of shape (n_rows, n_columns)
        Files and frames are treated as by `analyze`. An array is not scaled unless `scale` says so.
    estimators : list or dict, optional
        Names of algorithms, as for `analyze`, or clusterers in scikit-learn's style, of which
        copies are fitted. A dict's keys name them. By default, one or two of each family.
    k : int or range, optional
        For the named algorithms that take a number of clusters. A range is also that of the curve.
    time_limit : float or None
        Seconds for each fit. One that would take longer is made on a sample of the rows.
    truth, scale, seed, **reading
        As for `analyze`.
    """
    estimators = listed(estimators)
    reading = cast(Reading, {name: listed(value) for name, value in reading.items()})
    request = Request.of(compare, locals())
    seed, counts, budget = check_seed(seed), check_counts(k), _check_limit(time_limit)
    entrants = choose_entrants(estimators, k, seed)
    is_array = isinstance(X, np.ndarray | list) and not request.files
    table = prepare_whole(X, "compare", scale, reading, is_array, truth=truth)
    matrix, columns = table.encode(keeps_zero=table.scale == "none")
    curve, _ = search_elbow(matrix, counts if len(counts) > 1 else DEFAULT_COUNTS, seed)
    found = {}
    for done, (name, entrant) in enumerate(entrants.items()):
        report("comparing algorithms", done, len(entrants))
        found[name] = run_trial(name, entrant, matrix, table.truth, budget, seed)
    summary = ComparisonSummary(
        rows=len(matrix),
        scale=table.scale,
        columns=columns,
        trials=tuple(trial for trial, _ in found.values()),
        curve=curve.candidates,
        elbow=None if curve.chosen_by == "silhouette" else curve.k,
        searched_rows=curve.searched_rows,
        notes=table.notes,
    )
    labels = {name: own for name, (_, own) in found.items() if own is not None}
    return Comparison(labels, summary, table.encoded(matrix), table.files, request)


def _check_limit(seconds: float | None) -> float:
    if seconds is not None and not (isinstance(seconds, Real) and seconds > 0):
        raise ValueError(f"--time-limit must be a number of seconds above 0, not {seconds!r}")
    return np.inf if seconds is None else float(seconds)
