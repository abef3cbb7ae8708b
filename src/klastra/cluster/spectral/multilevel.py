"""A rough inverse of a graph's Laplacian, by one cycle over ever coarser graphs.

Smoothing removes the errors that vary between neighbours. The others are left to the graph of the
nodes' groups, and so on down to one that is solved densely: algebraic multigrid by aggregation
(Braess 1995). With it, tiny gaps between eigenvalues do not slow an iteration.
"""

import numpy as np
from scipy import sparse

from klastra.cluster.spectral.graph import LANES, Graph, linked_sum
from klastra.compute import simd
from klastra.compute.blocks import block_pass, round_up, split
from klastra.compute.compilation import kernel
from klastra.compute.rows import SparseRows, row_size

DIRECT_NODES = 256
_DAMPING = 0.75
_BOOST = 1.5  # Constant groups make a coarse graph too stiff, so its corrections fall short.


def dense_laplacian(graph: Graph, masses: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    units = np.zeros((graph.size, round_up(len(nodes), LANES)))
    units[nodes, np.arange(len(nodes))] = scales = masses[nodes] ** -0.5
    return (
        np.diag(graph.degrees[nodes] / masses[nodes])
        - graph.multiply(units)[nodes, : len(nodes)] * scales[:, None]
    )


class Level:
    """Solves `(degrees - affinities + shift * masses) u = b` roughly."""

    shift: float

    def __init__(self, graph: Graph, masses: np.ndarray, wanted: int) -> None:
        self.graph, self.wanted = graph, wanted
        self.coarser: Level | None = None
        if np.count_nonzero(graph.degrees) <= DIRECT_NODES:
            self.nodes = np.flatnonzero(graph.degrees)
            self.values, vectors = np.linalg.eigh(dense_laplacian(graph, masses, self.nodes))
            self.vectors = vectors / np.sqrt(masses[self.nodes, None])
            self.shift = (
                max(self.values[:wanted].max(initial=0) / 10, 1e-12)
                if len(self.nodes) > wanted
                else 0.1
            )
        else:
            self.groups, coarse = graph.coarsened()
            ones = np.ones(graph.size)
            self.gather = sparse.csr_array((ones, self.groups, np.arange(graph.size + 1))).T.tocsr()
            self.coarser = Level(coarse, self.gather @ masses, wanted)
            self.shift = self.coarser.shift
        self.diagonal = np.abs(graph.degrees) + self.shift * masses

    def lowest(self) -> np.ndarray:
        """The coarsest level's lowest eigenvectors, on this level's nodes."""
        if self.coarser:
            return self.coarser.lowest().take(self.groups, axis=0)
        vectors = np.zeros((self.graph.size, min(self.wanted, len(self.nodes))))
        vectors[self.nodes] = self.vectors[:, : self.wanted]
        return vectors

    def solve(self, wanted: np.ndarray) -> np.ndarray:
        if not self.coarser:
            found = wanted / self.diagonal[:, None]
            modes = (
                self.vectors.T @ wanted[self.nodes] / (np.abs(self.values) + self.shift)[:, None]
            )
            found[self.nodes] = self.vectors @ modes
            return found
        if self.graph.matrix is None:  # Passes are dear, and so many links smooth by themselves.
            found = self.coarser.solve(self.gather @ wanted).take(self.groups, axis=0)
            return found + wanted / self.diagonal[:, None]
        matrix, found = self.graph.matrix, np.empty_like(wanted)
        blocks, spare = (
            split(len(wanted), 20 * row_size(matrix) * wanted.shape[1]),
            np.empty_like(wanted),
        )
        np.multiply(wanted, (_DAMPING / self.diagonal)[:, None], out=found)
        _relax(blocks, matrix, self.diagonal, wanted, found, False, spare)
        correction = self.coarser.solve(self.gather @ spare)
        _add_correction(blocks, self.groups, correction, found)
        _relax(blocks, matrix, self.diagonal, wanted, found, True, spare)
        return spare


@block_pass
@kernel
def _relax(
    start: int,
    stop: int,
    matrix: SparseRows,
    diagonal: np.ndarray,
    wanted: np.ndarray,
    found: np.ndarray,
    is_step: bool,
    out: np.ndarray,
) -> None:
    """Write what is left of the equations, or where a damped Jacobi step leads."""
    for node in range(start, stop):
        own = simd.read(diagonal, node)
        for at in range(0, found.shape[1], LANES):
            before = simd.load(found, (node, at), LANES)
            left = (
                simd.load(wanted, (node, at), LANES)
                - before * own
                + linked_sum(matrix, node, found, at)
            )
            simd.store(out, (node, at), before + left * (_DAMPING / own) if is_step else left)


@block_pass
@kernel
def _add_correction(
    start: int, stop: int, groups: np.ndarray, correction: np.ndarray, found: np.ndarray
) -> None:
    for node in range(start, stop):
        for at in range(0, found.shape[1], LANES):
            step = simd.load(correction, (simd.read(groups, node), at), LANES) * _BOOST
            simd.store(found, (node, at), simd.load(found, (node, at), LANES) + step)
