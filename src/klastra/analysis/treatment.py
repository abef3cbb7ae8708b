"""Which of a table's columns shape the clusters.

Any category parts the rows without a doubt, so with categories in the matrix their cross-table
passes for groups. The numbers are therefore tried first. Where they show no clear groups, what the
categories have in common comes in, and stays if it shows better ones. A number that is often
zero parts the rows as a category does, and is set aside if that is all that the clusters show.
A column that the winning clusterer never looks at leaves the encoding, and so the model.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.preprocessing import normalize

from klastra.analysis.algorithms import depends_on_zero
from klastra.analysis.automatic import with_winning_reason
from klastra.analysis.candidates import Clustering
from klastra.analysis.clustering import find_clusters
from klastra.analysis.lumps import lumps_behind
from klastra.analysis.method import Method
from klastra.analysis.treatment_names import DESCRIBED_ONLY, INDICATORS, LOG_SCALE, SCALED
from klastra.selection.verdicts import Structure, judge_labels
from klastra.tables import Column, Encoding
from klastra.tables.names import listing

_VERDICTS = ("none", "weak", "clear")


class Treated(NamedTuple):
    encoding: Encoding
    matrix: np.ndarray
    """With the blanks filled by their means, as new rows get them."""
    clustering: Clustering
    structure: Structure
    lumps: list[str]
    """The columns whose own values are all that the clusters are, if there are such."""
    offered: Encoding
    """Of all columns that were searched, of which `encoding` has those that shaped the clusters."""

    @property
    def notes(self) -> list[str]:
        shaping = self.encoding.roles
        if unused := [name for name in self.offered.roles if name not in shaping]:
            return [f"Set aside, as they show no sign of groups: {listing(unused)}."]
        return []


def first_choice(typed: pl.DataFrame, uses_all_columns: bool) -> pl.DataFrame:
    measures = typed.select(pl.exclude(pl.String))
    return typed if uses_all_columns or not measures.width else measures


def cluster_table(
    typed: pl.DataFrame,
    scale: str,
    uses_all_columns: bool,
    method: Method,
    is_drawn: np.ndarray | None = None,
) -> Treated:
    """`is_drawn` is as for `Scaling.fit`."""
    first = first_choice(typed, uses_all_columns)
    encoding = Encoding.fit(first, scale, depends_on_zero(method.settings), is_drawn)
    if method.name != "auto" or (uses_all_columns and encoding.scalings):
        return _cluster(typed, encoding, method)
    if not encoding.scalings:
        return _cluster(typed, encoding.with_patterns_of(typed) or encoding, method)
    best = _cluster(typed, encoding, method)
    if best.lumps and len(best.lumps) < first.width:
        encoding = Encoding.fit(first.drop(best.lumps), scale, is_drawn=is_drawn)
        best = _cluster(typed, encoding, method)
    if best.structure == "clear" or not (both := encoding.with_patterns_of(typed)):
        return best
    return max(best, _cluster(typed, both, method), key=lambda one: _VERDICTS.index(one.structure))


def _cluster(typed: pl.DataFrame, offered: Encoding, method: Method) -> Treated:
    has_draws = offered.patterns or any(typed[one.column].has_nulls() for one in offered.scalings)
    searched = offered.encode(
        typed, random=np.random.default_rng(method.seed) if has_draws else None
    )
    encoding, clustering = _narrowed(offered, find_clusters(searched, method))
    matrix = encoding.encode(typed) if has_draws or encoding is not offered else searched
    if clustering.automatic:
        structure = clustering.automatic.structure_
    else:
        rows = normalize(searched) if method.is_by_direction else searched
        structure = judge_labels(rows, clustering.labels, method.seed)
    lumps = [] if structure == "none" else lumps_behind(clustering.labels, typed, encoding)
    if lumps:
        reason = f"won, but its only gaps are those between the values of {listing(lumps)}"
        structure, clustering = "none", with_winning_reason(clustering, reason)
    return Treated(encoding, matrix, clustering, structure, lumps, offered)


def _narrowed(offered: Encoding, clustering: Clustering) -> tuple[Encoding, Clustering]:
    """Both without the table's columns that the winner's view leaves out."""
    if (view := clustering.view) is None:
        return offered, clustering
    sources = offered.sources
    encoding = offered.only({sources[place] for place in view.columns})
    if (is_kept := np.isin(sources, list(encoding.roles))).all():
        return offered, clustering
    columns = np.flatnonzero(is_kept).searchsorted(view.columns)
    view = view._replace(origin=view.origin[is_kept], axes=view.axes[is_kept], columns=columns)
    return encoding, clustering._replace(view=view)


def with_treatments(roles: dict[str, Column], encoding: Encoding) -> dict[str, Column]:
    """Each used column with what was done to it."""
    done = {one.column: LOG_SCALE if one.knee else SCALED for one in encoding.scalings}
    done |= {one.column: INDICATORS for one in encoding.indicators}
    return {
        name: column
        if column.role == "left out"
        else replace(column, treatment=done.get(name, DESCRIBED_ONLY))
        for name, column in roles.items()
    }
