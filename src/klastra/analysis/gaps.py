"""The number of clusters at which a spanning tree has its widest gap, whatever their shape.

Going down from the root, each split cuts one edge. Edges between groups cross empty space, and are
longer than any that a further split must cut inside a group. Splits that only shed a few outliers
cut long edges too, and are passed over.
"""

from typing import Any

import numpy as np

_SIZEABLE = 0.01  # of the rows
_SPLITS_AFTER = 3
_WIDE = 1.4  # One normal or uniform cloud, in two columns or more, stays below.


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


def _sizeable_splits(hierarchy: Any) -> tuple[list[int], np.ndarray]:
    """The number of clusters after each, and its edge. A typical edge follows the last."""
    merges, rows = hierarchy.linkage_matrix_, hierarchy.n_leaves_
    # Genie's matrix has its heights lowered until they rise.
    lengths = getattr(hierarchy, "distances_", merges[:, 2])[::-1]
    smaller_sides = np.append(np.ones(rows), merges[:, 3])[hierarchy.children_].min(axis=1)[::-1]
    splits = np.flatnonzero((smaller_sides >= max(2, _SIZEABLE * rows)) & (lengths > 0))
    typical = np.median(lengths[lengths > 0]) if splits.size else 0.0
    return (splits + 2).tolist(), np.append(lengths[splits], typical)
