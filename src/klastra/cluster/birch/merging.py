"""BIRCH on Dask: a tree for each partition, and all their subclusters inserted into one tree.

Counts, means and squared deviations add up exactly, and a subcluster joins another only within the
threshold. The partitions are taken in their order, so the workers do not matter.
"""

from typing import NamedTuple

import numpy as np

from klastra.cluster.birch.tree import FeatureTree
from klastra.cluster.kmeans.data import Data
from klastra.compute.partitions import Part, Partitions
from klastra.compute.rows import read_only

_FEW_ROWS = 100_000  # Their summaries may come here, however many they are.


class _Summaries(NamedTuple):
    origin: np.ndarray
    is_sparse: bool
    offsets: np.ndarray
    counts: np.ndarray
    deviations: np.ndarray


def merge_partitions(
    tree: FeatureTree | None, partitions: Partitions, branching: int, threshold: float
) -> FeatureTree:
    """The tree, or a new one, with the rows added."""
    # Partitions below half of the mean size hold less than half of the rows.
    least_judged = partitions.sizes.mean() / 2 if partitions.shape[0] > _FEW_ROWS else np.inf
    found = partitions.map(_summarise, branching, threshold, least_judged)
    tree = tree or FeatureTree(found[0].origin, found[0].is_sparse, branching)
    offsets = read_only(np.concatenate([one.offsets + (one.origin - tree.origin) for one in found]))
    Data(offsets).check()
    counts, deviations = np.hstack([(one.counts, one.deviations) for one in found])
    tree.insert_summaries(offsets, counts, deviations, threshold)
    return tree


def _summarise(part: Part, branching: int, threshold: float, least_judged: float) -> _Summaries:
    Data(part.rows).check()
    tree = FeatureTree.for_rows(part.rows, branching)
    tree.insert(part.rows, threshold)
    found = _Summaries(tree.origin, tree.is_sparse, *tree.leaf_offsets())
    if part.size >= least_judged and 2 * len(found.counts) > part.size:
        raise ValueError(
            f"threshold={threshold:g} leaves {len(found.counts):,} subclusters of {part.size:,} "
            "rows, so merging them would gather the data. Raise the threshold, or use larger "
            "partitions."
        )
    return found
