"""Rows as they are judged: blanks stay blank, outliers stay far, and every category is itself."""

from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from klastra.tables import Encoding, category_key
from klastra.tables.categories import BLANK, category_codes

_MOST_CATEGORIES = 1_000

Vocabulary = dict[str, tuple[str, ...]]
"""By column, the keys of the categories that the fit saw, the commonest first."""


class Measures(NamedTuple):
    numbers: np.ndarray
    """Scaled, with NaN for a blank."""
    codes: np.ndarray
    """Each category's place in its vocabulary; one past the last if it is unseen; or `BLANK`."""

    @classmethod
    def of(cls, typed: pl.DataFrame, encoding: Encoding, vocabulary: Vocabulary) -> "Measures":
        numbers = np.empty((typed.height, len(encoding.scalings)), order="F")
        for place, scaling in enumerate(encoding.scalings):
            numbers[:, place] = scaling.apply(typed[scaling.column], is_bounded=False)
        codes = np.empty((typed.height, len(vocabulary)), np.int32, order="F")
        for place, (name, keys) in enumerate(vocabulary.items()):
            codes[:, place] = category_codes(typed[name], keys)
        return cls(numbers, codes)

    def take(self, rows: np.ndarray) -> "Measures":
        return Measures(self.numbers[rows], self.codes[rows])

    def is_known(self) -> np.ndarray:
        """By row and column, the numbers first."""
        return np.hstack([~np.isnan(self.numbers), self.codes != BLANK])


def learn_vocabulary(typed: pl.DataFrame, encoding: Encoding) -> Vocabulary:
    return {one.column: _commonest(typed[one.column]) for one in encoding.indicators}


def groups(labels: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each label, with its rows."""
    order = np.argsort(labels, kind="stable")
    names, starts = np.unique(labels[order], return_index=True)
    return list(zip(names.tolist(), np.split(order, starts[1:]), strict=False))


def plain_value(value: Any) -> Any:
    """A date becomes ISO text."""
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return value


def _commonest(values: pl.Series) -> tuple[str, ...]:
    counts = values.drop_nulls().rename("key").value_counts()
    counts = counts.with_columns(category_key(counts["key"])).group_by("key").sum()
    return tuple(counts.sort("count", "key", descending=[True, False])["key"][:_MOST_CATEGORIES])
