"""Weights whose sums do not depend on the order in which a search meets the rows."""

import math

import numpy as np


def summable(weights: np.ndarray, threshold: float) -> np.ndarray:
    """Weights rounded up to 2^-40 of a threshold, so that sums near it are exact.

    Ten rows of weight 0.1 then reach 1, which in plain floating point they would not.
    """
    unit = 2.0 ** (math.frexp(threshold)[1] - 40)
    return np.ceil(weights.clip(-1e200, 1e200) / unit) * unit
