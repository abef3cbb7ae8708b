"""One side of Fisher's exact test. Importing `scipy.stats` for it would slow `predict` a lot."""

import math
from typing import Any

import numpy as np
from scipy.special import gammaln

_DEVIATIONS = 12  # after which a tail's terms no longer count


def outer_tail(old: float, old_rows: float, new: float, new_rows: float) -> float:
    """If both sets of rows are alike, the chance of a count as far out as `new`, on its side."""
    old, old_rows, new, new_rows = map(float, (old, old_rows, new, new_rows))
    if new * old_rows > old * new_rows:
        old, old_rows, new, new_rows = new, new_rows, old, old_rows
    terms = min(new, old_rows - old, _DEVIATIONS * math.sqrt(min(old + new, new_rows)))
    moved = np.arange(int(terms) + 1)
    ways = _log_ways(new_rows, new - moved) + _log_ways(old_rows, old + moved)
    return float(np.exp(ways - _log_ways(old_rows + new_rows, old + new)).sum())


def _log_ways(rows: float, chosen: Any) -> Any:
    return gammaln(rows + 1) - gammaln(chosen + 1) - gammaln(rows - chosen + 1)
