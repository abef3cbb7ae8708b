"""A column of categories as indicators, 0 or 1. They are never standardised.

Two rows of different categories are then √2 apart, as two rows typically are in a standardised
number. More weight would make each category a cluster.
"""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from klastra.tables.categories import category_codes, category_key

_MOST_CATEGORIES = 20
_LEAST_SHARE = 0.005


@dataclass(frozen=True)
class Indicators:
    column: str
    keys: tuple[str, ...]
    """The common categories, the commonest first. Rare and unseen ones have no indicator."""
    shares: tuple[float, ...]
    """What a blank gets."""
    weight: float

    @classmethod
    def fit(cls, values: pl.Series) -> "Indicators":
        counts = category_key(values.drop_nulls()).rename("key").value_counts(normalize=True)
        counts = counts.sort("proportion", "key", descending=[True, False])
        is_pair = len(counts) == 2  # The second indicator would only repeat the first.
        common = max((counts["proportion"] >= _LEAST_SHARE).sum(), 1)
        keys, shares = counts.head(1 if is_pair else min(int(common), _MOST_CATEGORIES))
        return cls(values.name, tuple(keys), tuple(shares), math.sqrt(2) if is_pair else 1.0)

    def apply(self, values: pl.Series) -> np.ndarray:
        count = len(self.keys)
        choices = self.weight * np.vstack([np.eye(count + 1, count), self.shares])
        return choices[category_codes(values, self.keys)]  # A blank's code picks the last.
