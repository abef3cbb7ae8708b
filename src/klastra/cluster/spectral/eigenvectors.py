"""The lowest eigenvectors of a graph's normalised Laplacian, beyond those of its components.

Small graphs are solved densely. Others take some tens of passes over the affinities, from a start
that the coarsest graph gives, and nothing large is factorised.
"""

import numpy as np
from scipy import linalg, sparse

from klastra.cluster.spectral.graph import LANES, Graph
from klastra.cluster.spectral.lobpcg import Problem, iterate
from klastra.cluster.spectral.multilevel import DIRECT_NODES, Level, dense_laplacian
from klastra.compute.blocks import round_up

_GUARDS = 2  # Further vectors, which speed up the last wanted one.


def lowest_eigenvectors(
    graph: Graph, masses: np.ndarray, components: np.ndarray, count: int, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Solve `(degrees - affinities) u = value * masses * u`, with `u @ (masses * u) = 1`."""
    roots, width = np.sqrt(masses)[:, None], round_up(count + _GUARDS, LANES)
    shares = np.sqrt(masses / np.bincount(components, masses)[components])
    known = sparse.csr_array((shares, components, np.arange(graph.size + 1)))
    if graph.size - known.shape[1] <= max(DIRECT_NODES, 5 * width):
        nodes = np.flatnonzero(graph.degrees)
        matrix = (
            dense_laplacian(graph, masses, nodes) + 9 * (known[nodes] @ known[nodes].T).toarray()
        )
        values, found = linalg.eigh(matrix, subset_by_index=(0, count - 1))
        vectors = np.zeros((graph.size, count))
        vectors[nodes] = found
        return values, vectors / roots

    def laplacian(vectors: np.ndarray) -> np.ndarray:
        scaled = np.zeros((graph.size, width))
        np.divide(vectors, roots, out=scaled[:, : vectors.shape[1]])
        images = graph.multiply(scaled)[:, : vectors.shape[1]]
        return np.subtract(vectors, np.divide(images, roots, out=images), out=images)

    transposed = known.T

    def deflate(vectors: np.ndarray) -> np.ndarray:
        vectors -= known @ (transposed @ vectors)
        return vectors

    levels = Level(graph, masses, width + int(np.count_nonzero(np.bincount(components) > 1)))
    noise = np.random.default_rng(0).standard_normal((graph.size, width)) * roots
    start = noise / np.linalg.norm(noise, axis=0) / 1000
    coarse = levels.lowest()[:, -width:]
    start[:, : coarse.shape[1]] += coarse * roots

    def precondition(residuals: np.ndarray) -> np.ndarray:
        found = levels.solve(np.multiply(residuals, roots, out=residuals))
        return np.multiply(found, roots, out=found)

    values, vectors = iterate(
        Problem(laplacian, precondition, deflate, levels.shift), start, count, tolerance
    )
    return values, vectors / roots
