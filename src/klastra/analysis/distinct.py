"""Which rows of a matrix are distinct. On a long one, hashing is faster than to sort them."""

import numpy as np
import polars as pl


def distinct_rows(matrix: np.ndarray) -> np.ndarray:
    """The first of each set of equal rows, rising."""
    frame = pl.DataFrame(matrix, orient="row")
    return np.flatnonzero(frame.select(pl.struct(pl.all()).is_first_distinct()).to_series())
