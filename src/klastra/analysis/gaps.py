"""The number of clusters at which a tree or a spectrum has a gap, whatever their shape.

Going down a spanning tree, each split cuts one edge. Edges between groups cross empty space, and
are longer than any that a further split must cut inside a group. Splits that only shed a few
outliers cut long edges too, and are passed over.
"""

from typing import Any

import numpy as np

_SIZEABLE = 0.01  # of the rows
_SPLITS_AFTER = 3
_WIDE = 1.4  # One normal or uniform cloud, in two columns or more, stays below.
_WIDE_SPECTRUM = 5  # One long, thin cloud has a leap of 4.


def widest_gap(hierarchy: Any, allowed: range) -> int | None:
    """The count whose shortest edge cut is longest beside the next ones, if any stands out."""
    counts, lengths = _sizeable_splits(hierarchy)
    ratios = {
        count: lengths[: split + 1].min() / lengths[split + 1 :][:_SPLITS_AFTER].max()
        for split, count in enumerate(counts)
        if count in allowed
    }
    wide = [count for count in ratios if ratios[count] >= _WIDE]
    return max(wide, key=ratios.__getitem__, default=None)


def widest_eigengap(values: np.ndarray, allowed: range) -> int | None:
    """The count after which a graph's rising eigenvalues leap most, if any stands out."""
    # Below this floor a cut is as good as free, and one free cut is no better than another.
    values = np.maximum(values, values[-1] / 1000 + 1e-12)
    ratios = {count: values[count] / values[count - 1] for count in allowed if count > 1}
    wide = [count for count in ratios if ratios[count] >= _WIDE_SPECTRUM]
    return max(wide, key=ratios.__getitem__, default=None)


def _sizeable_splits(hierarchy: Any) -> tuple[list[int], np.ndarray]:
    """The number of clusters after each, and its edge. A typical edge follows the last."""
    merges, rows = hierarchy.linkage_matrix_, hierarchy.n_leaves_
    # Genie's matrix has its heights lowered until they rise.
    lengths = getattr(hierarchy, "distances_", merges[:, 2])[::-1]
    smaller_sides = np.append(np.ones(rows), merges[:, 3])[hierarchy.children_].min(axis=1)[::-1]
    splits = np.flatnonzero((smaller_sides >= max(2, _SIZEABLE * rows)) & (lengths > 0))
    typical = np.median(lengths[lengths > 0]) if splits.size else 0.0
    return (splits + 2).tolist(), np.append(lengths[splits], typical)
