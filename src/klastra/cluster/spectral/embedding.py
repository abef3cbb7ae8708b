"""The spectral embedding of the normalised cut (Shi and Malik 2000), for any graph.

Each connected component has an eigenvalue of 0, whose vector is known. If there are more components
than vectors wanted, every grouping of them is a best cut: the small ones then join their nearest
large one, and the nearest large ones each other. A row with no affinity at all has no cut to speak
of, so it takes the place of its nearest row, unless such rows are the rule.
"""

from typing import NamedTuple

import numpy as np

from klastra.cluster.spectral.eigenvectors import lowest_eigenvectors
from klastra.cluster.spectral.graph import Graph
from klastra.compute.compilation import kernel
from klastra.compute.progress import warn
from klastra.compute.rows import Rows, take
from klastra.compute.threads import single_blas_thread
from klastra.neighbors.choice import build_index
from klastra.neighbors.nearest import nearest_row
from klastra.neighbors.spanning import edges_between
from klastra.neighbors.union_find import find, join, number_sets

_SMALL = 0.1  # of the smallest component that could have a vector of its own


class Embedding(NamedTuple):
    values: np.ndarray
    vectors: np.ndarray


def embed(graph: Graph, count: int, tolerance: float, X: Rows | None) -> Embedding:
    """The lowest eigenvalues and their vectors, by row. `X`, if known, tells what is near."""
    components = graph.components()
    sizes = np.bincount(components)
    is_alone = sizes[components] == 1
    if not (np.isfinite(graph.degrees).all() and (graph.degrees[~is_alone] > 0).all()):
        raise ValueError(
            "A row's affinities must have a finite sum above 0. Use a kernel with no negatives."
        )
    masses = np.where(is_alone, 1.0, graph.degrees)
    is_left_out = is_alone & (np.count_nonzero(~is_alone) >= max(count, graph.size / 2))
    nodes = np.flatnonzero(~is_left_out)
    rows = None if X is None or len(sizes) == 1 else take(X, graph.order[nodes])

    groups = np.unique(components[nodes], return_inverse=True)[1]
    if (found := groups.max() + 1) > count:
        warn(
            f"Graph is not fully connected: it has {found:,} components, more than the "
            "clusters. For fewer, raise n_neighbors, or lower gamma or set it to 'auto'.",
            stacklevel=4,
        )
        groups, found = _group_components(groups, count, rows), count
    values, vectors = np.zeros(count), np.zeros((graph.size, count))
    vectors[nodes, groups] = np.bincount(groups, masses[nodes])[groups] ** -0.5
    if found < count:
        with single_blas_thread():
            lowest = lowest_eigenvectors(graph, masses, components, count - found, tolerance)
        values[found:], vectors[:, found:] = lowest[0].clip(0), lowest[1]
    if rows is not None and X is not None and is_left_out.any():
        index = build_index(rows, "euclidean", {})
        nearest = nearest_row(index, index.arrange(take(X, graph.order[is_left_out])))[1]
        vectors[is_left_out] = vectors[nodes[nearest]]
    by_row = np.empty_like(vectors)
    by_row[graph.order] = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), range(count)])
    return Embedding(values, by_row)


def _group_components(components: np.ndarray, count: int, X: Rows | None) -> np.ndarray:
    sizes = np.bincount(components)
    by_size = sizes.argsort(kind="stable")
    if X is None:  # With nothing to go by, the smallest make up one group.
        links = np.column_stack([by_size[:-1], by_size[1:]])
    else:
        links = edges_between(build_index(X, "euclidean", {}), components)
    groups = np.arange(len(sizes), dtype=np.int32)
    is_large = sizes >= _SMALL * sizes[by_size[-count]]
    _join_along(links.astype(np.int32), is_large, len(sizes) - count, groups)
    number_sets(groups)
    return groups[components]


@kernel
def _join_along(links: np.ndarray, is_large: np.ndarray, joins: int, parents: np.ndarray) -> None:
    """Go through the links twice. Only the second time may two large sets join."""
    for at in range(2 * len(links)):
        link = links[at % len(links)]
        one, other = find(parents, link[0]), find(parents, link[1])
        is_barred = is_large[one] and is_large[other] and at < len(links)
        if joins and one != other and not is_barred:
            is_large[join(parents, one, other)] = is_large[one] or is_large[other]
            joins -= 1
