"""Number a refit's clusters as an older model numbers the same rows.

Clusters are paired by the rows that they share, since two fits scale their columns differently. A
row that the older model finds far away is of none of its clusters, though it gives it a label.
But if that holds for most rows and most clusters, the table has moved as a whole, and labels count.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from klastra.metrics.partition import NOISE
from klastra.tables.names import listing

_LEAST_SHARED, _LEAST_SHARED_FROM_AFAR = 0.2, 0.5  # of the new cluster's rows


class Numbering(NamedTuple):
    numbers: np.ndarray
    """For each cluster, from the largest down."""
    next_number: int
    notes: tuple[str, ...] = ()


class Precedent(NamedTuple):
    """What the older model makes of the table."""

    labels: np.ndarray
    """With -1 for far-away rows too."""
    nearest: np.ndarray
    """Each row's cluster, however far that is."""
    clusters: np.ndarray
    next_number: int
    """It and its forerunners have used all numbers below this, which no new cluster may take."""
    notes: tuple[str, ...] = ()

    def number(self, labels: np.ndarray) -> Numbering:
        """`labels` are numbered from 0 without gaps."""
        numbers, notes = _partners(labels, self.labels, _LEAST_SHARED), self.notes
        is_lost = numbers == NOISE
        if 2 * is_lost.sum() > len(numbers) and np.mean(self.labels == NOISE) > 0.5:
            free = np.where(np.isin(self.nearest, numbers), NOISE, self.nearest)
            numbers[is_lost] = _partners(labels, free, _LEAST_SHARED_FROM_AFAR)[is_lost]
            notes = (
                "Most rows are far from the older model: its nearest clusters counted.",
                *notes,
            )
        is_new = numbers == NOISE
        numbers[is_new] = self.next_number + np.arange(is_new.sum())
        kinds = {
            "kept": np.sort(numbers[~is_new]),
            "new": numbers[is_new],
            "gone": np.setdiff1d(self.clusters, numbers),
        }
        parts = [f"{kind} {listing([*map(str, own)])}" for kind, own in kinds.items() if own.size]
        note = f"Cluster numbers follow the older model: {'; '.join(parts) or 'there are none'}."
        return Numbering(numbers, self.next_number + int(is_new.sum()), (note, *notes))


def _partners(labels: np.ndarray, older: np.ndarray, least_share: float) -> np.ndarray:
    """For each cluster, the older one that it is paired with, or -1."""
    from klastra.metrics.matching import best_pairs  # here, since labelling needs no solver

    sizes = np.bincount(labels + 1)[1:]
    numbers, both = np.full(len(sizes), NOISE), (labels != NOISE) & (older != NOISE)
    if both.any():
        shared = sparse.csr_array((np.ones(both.sum()), (labels[both], older[both])))
        shared.data *= shared.data >= least_share * sizes[shared.tocoo().row]
        shared.eliminate_zeros()
        paired, partners = best_pairs(shared)
        numbers[paired] = partners
    return numbers
