"""Clusters that are only the values of a column or two, and that no other column bears out.

A category puts the rows in lumps by its nature. So does a number that piles up at its least value,
such as an amount that is often zero. Neither is evidence of groups, unless others go along with it.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from klastra.selection.labels import sums_of
from klastra.tables import Encoding

_BEARS_OUT = 0.3  # the share of a column's variance that lies between the clusters
_WITNESSES = 3
_PILE = 0.2  # of a column's rows
_SAMPLE = 20_000


def lumps_behind(labels: np.ndarray, typed: pl.DataFrame, encoding: Encoding) -> list[str]:
    """The lumpy columns that alone bear the clusters out. There are none if other columns do."""
    step, plain = -(-len(labels) // _SAMPLE), replace(encoding, patterns=None)
    typed, labels = typed.gather_every(step), labels[::step] + 1
    rows, sources = plain.encode(typed), np.array(plain.sources)
    sums = sums_of(rows - rows.mean(axis=0), labels)
    between = (sums**2 / np.maximum(np.bincount(labels), 1)[:, None]).sum(axis=0)
    excess = between - _BEARS_OUT * len(rows) * rows.var(axis=0)
    witnesses = [name for name in plain.roles if excess[sources == name].sum() > 0]
    is_artefact = len(witnesses) < _WITNESSES and all(_is_lumpy(typed[one]) for one in witnesses)
    return witnesses if is_artefact else []


def _is_lumpy(values: pl.Series) -> bool:
    return values.dtype == pl.String or (values == values.min()).sum() >= _PILE * values.count()
