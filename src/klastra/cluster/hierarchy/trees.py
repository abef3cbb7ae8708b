"""The tree of merges as scikit-learn's `ward_tree` and `linkage_tree` give it."""

from typing import Any

import numpy as np

from klastra.cluster.hierarchy.agglomerative import AgglomerativeClustering
from klastra.compute.inputs import require_choice
from klastra.compute.progress import warn


def ward_tree(
    X: Any,
    *,
    connectivity: Any = None,
    n_clusters: int | None = None,
    return_distance: bool = False,
) -> tuple[Any, ...]:
    """As `linkage_tree`, for Ward's linkage."""
    return _tree(X, connectivity, n_clusters, "ward", "euclidean", return_distance)


def linkage_tree(
    X: Any,
    connectivity: Any = None,
    n_clusters: int | None = None,
    linkage: str = "complete",
    affinity: Any = "euclidean",
    return_distance: bool = False,
) -> tuple[Any, ...]:
    """The merges of the rows of `X`, by "complete", "average" or "single" linkage.

    `connectivity` and `affinity`, the metric, are as in `AgglomerativeClustering`. With
    `connectivity` only, the merges end at `n_clusters`.

    Returns
    -------
    children : ndarray of shape (n_merges, 2)
    n_connected_components, n_leaves : int
    parents : ndarray of shape (n_leaves + n_merges,), or None without `connectivity`
        A node that is not merged is its own parent.
    distances : ndarray of shape (n_merges,)
        Only with `return_distance`.
    """
    require_choice("linkage", linkage, ("complete", "average", "single"))
    return _tree(X, connectivity, n_clusters, linkage, affinity, return_distance)


def _tree(
    X: Any, connectivity: Any, count: int | None, linkage: str, metric: Any, with_distances: bool
) -> tuple[Any, ...]:
    if connectivity is None and count is not None:
        message = (
            "Partial build of the tree is implemented only for structured clustering: "
            "without connectivity, n_clusters has no effect."
        )
        warn(message, stacklevel=3)
    model = AgglomerativeClustering(
        1 if connectivity is None or count is None else count,
        metric=metric,
        connectivity=connectivity,
        linkage=linkage,
        compute_distances=True,
    ).fit(np.reshape(X, (-1, 1)) if np.ndim(X) == 1 else X)
    leaves, merges = model.n_leaves_, model.n_leaves_ - model.n_clusters_
    parents = None
    if connectivity is not None:
        parents = np.arange(leaves + merges)
        parents[model.children_[:merges]] = np.arange(leaves, leaves + merges)[:, None]
    given = slice(None if linkage == "single" else merges)  # There scikit-learn gives them all.
    tree = model.children_[given], model.n_connected_components_, leaves, parents
    return (*tree, model.distances_[given]) if with_distances else tree
