"""Whether DBSCAN can run distributed, and on which regions. The client sees only a sample."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from klastra.compute.exchange import task_slots
from klastra.compute.pairs import require_finite_values, tuned_metric
from klastra.compute.partitions import Part, Partitions
from klastra.compute.ranges import diameter_of
from klastra.compute.rows import read_only
from klastra.neighbors.metric import ALIASES, Metric, choose_metric
from klastra.neighbors.regions import Regions

REGION_BYTES = 2**27
"""What a region should not exceed, at 8 bytes a value and 16 more a row."""
MOST_EXCESS = 8
"""A region that cannot be cut may be this many times as large, if it has at most half the rows."""

_LEAST_ROWS = 2**16  # Fewer are not worth a region's tasks.
_SAMPLED = 2**8  # rows for each region
_ADVICE = "If X fits in memory, pass X.compute()."


class Plan(NamedTuple):
    regions: Regions
    eps: float
    min_samples: int
    piles: np.ndarray
    """The first values of rows that repeat so often that they have to travel as one."""

    @property
    def metric(self) -> Metric:
        return self.regions.metric

    @property
    def places(self) -> range:
        """One for each region, and then empty ones up to a power of two."""
        return range(_power_of_two(len(self.regions.loads)))


def region_rows(columns: int) -> int:
    return REGION_BYTES // (8 * columns + 16)


def spread_metric(columns: int, name: Any, options: dict[str, Any], eps: Any) -> Metric:
    """The metric, unless these parameters rule out a distributed fit."""
    if isinstance(eps, str):
        raise ValueError(
            f"eps='auto' cannot run distributed: it needs a spanning tree of all rows. Give eps a "
            f"number. {_ADVICE}"
        )
    others = ("minkowski", "sqeuclidean", "haversine")
    if tuned_metric(name, {}) is not None or (
        isinstance(name, str) and ALIASES.get(name, name) in (*others, "chebyshev")
    ):
        metric = choose_metric(np.empty((0, columns)), name, options)
        if metric.tile is not None or metric.power:
            return metric
    raise ValueError(
        f"DBSCAN cannot run distributed with metric={name!r}{f' and {options}' if options else ''}"
        f", only with euclidean, manhattan, chebyshev, {', '.join(others)}. {_ADVICE}"
    )


def make_plan(parts: Partitions, metric: Metric, eps: float, min_samples: int) -> Plan:
    rows, most = parts.shape[0], region_rows(parts.shape[1])
    side_by_side = min(len(task_slots()), rows // _LEAST_ROWS)
    count = _power_of_two(max(3 * rows // (2 * most) + 1, side_by_side))
    sample = _draw(parts, min(_SAMPLED * min(max(count, 64), 4096), rows))
    values, firsts, repeats = np.unique(sample, axis=0, return_index=True, return_counts=True)
    is_pile = repeats > 1 + len(sample) / (16 * count)
    kept = np.repeat(firsts, np.where(is_pile, 1, repeats))
    rows_kept = rows * len(kept) / len(sample)
    regions = Regions.of(sample[kept], metric, eps, count, most / rows_kept)
    if (fullest := regions.loads.max() * rows_kept) > np.clip(rows / 2, most, MOST_EXCESS * most):
        raise ValueError(
            f"DBSCAN cannot run distributed with eps={eps:g} on these {parts.shape[1]} columns: "
            f"with borders that wide, one worker would hold about {fullest:,.0f} of the {rows:,} "
            f"rows, or they would be copied many times. Use a smaller eps or fewer columns. "
            f"{_ADVICE}"
        )
    return Plan(regions, eps, min_samples, np.unique(values[is_pile, 0]))


def _draw(parts: Partitions, size: int) -> np.ndarray:
    """A sample. This pass checks all rows too, so that bad input is refused before any moves."""
    chosen = np.sort(np.random.default_rng(0).choice(parts.shape[0], size, replace=False))
    shares = np.split(chosen, chosen.searchsorted(parts.starts[1:]))
    own = {place: (share - parts.starts[place],) for place, share in enumerate(shares)}
    samples, have_weight = zip(*parts.map_some(_check_and_draw, own), strict=True)
    if not any(have_weight):
        raise ValueError("sample_weight is zero for every row.")
    sample = read_only(np.concatenate(samples))
    diameter_of(sample, may_underflow=True)
    return sample


def _check_and_draw(part: Part, chosen: np.ndarray) -> tuple[np.ndarray, bool]:
    require_dense(part.matrix)
    require_finite_values(part.rows, "euclidean")
    (weights,) = part.companions
    if weights is not None:
        weights = check_array(weights, dtype=float, ensure_2d=False, input_name="sample_weight")
    return part.matrix[chosen], weights is None or bool(weights.any())


def require_dense(matrix: Any) -> None:
    if sparse.issparse(matrix):
        raise ValueError(f"DBSCAN cannot run distributed on sparse chunks. {_ADVICE}")


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
