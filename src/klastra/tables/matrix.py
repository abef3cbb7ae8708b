"""Encode the chosen columns as a matrix: blanks filled, centred and scaled."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl


@dataclass(frozen=True)
class NumberEncoding:
    """A column's treatment, fixed once so that any rows can be given the same."""

    median: float
    spread: float


def standard_deviation(values: np.ndarray) -> float:
    # Squares of very small values would underflow.
    extent = np.ptp(values)
    return float(extent * np.std(values / extent))


def _interquartile_range(values: np.ndarray) -> float:
    """Or the standard deviation, where the middle half of the values are equal."""
    return float(np.ptp(np.percentile(values, [25, 75]))) or standard_deviation(values)


# scikit-learn's scalers leave a column of tiny or zero spread unscaled, so its unit would matter.
_SPREADS: dict[str, Callable[[np.ndarray], float]] = {
    "standard": standard_deviation,
    "robust": _interquartile_range,
    "minmax": lambda values: float(np.ptp(values)),
    "none": lambda values: 1.0,
}


def fit_encodings(values: pl.DataFrame, scale: str) -> dict[str, NumberEncoding]:
    if scale not in _SPREADS:
        raise ValueError(f"--scale must be one of auto, {', '.join(_SPREADS)}, not {scale!r}")
    encodings = {}
    for column in values:
        filled = column.drop_nulls().to_numpy()
        encodings[column.name] = NumberEncoding(float(np.median(filled)), _SPREADS[scale](filled))
    return encodings


def encode_matrix(values: pl.DataFrame, encodings: dict[str, NumberEncoding]) -> np.ndarray:
    matrix = np.empty((values.height, len(encodings)))
    for index, (name, encoding) in enumerate(encodings.items()):
        column = values[name].fill_null(encoding.median).to_numpy()
        matrix[:, index] = (column - encoding.median) / encoding.spread
    return matrix
