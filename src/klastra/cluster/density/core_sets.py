"""DBSCAN's core rows, joined into sets without any list of neighbours.

The rows of a heavy enough cell, or of a node that is at most `eps` across, are core and joined at
once. One search weighs each other row's neighbourhood, and stops as soon as the row is known to be
core. A second joins core rows, and skips each node whose core rows are all in the query's set
already. So a dense region costs little for any radius.
"""

from typing import Any, NamedTuple

import numpy as np

from klastra.cluster.density.cell_sets import join_cells
from klastra.compute import simd
from klastra.compute.compilation import helper, kernel
from klastra.compute.rows import weight_of
from klastra.neighbors.grid import GridIndex
from klastra.neighbors.index import Index
from klastra.neighbors.task import SLOTS, bits_below, bits_unlike, first_bits, padded
from klastra.neighbors.tree import RIGHT, START, STOP
from klastra.neighbors.union_find import find, join

ALONE, SPARSE = -2, -1
"""In place of a parent: the row has no neighbour but itself, or too few to be core."""

_MIXED = -3


def find_core_sets(
    index: Index, limit: float, mass: float, weights: np.ndarray
) -> np.ndarray | None:
    """`parents` for `union_find`, by position and padded. None if a grid has given up."""
    weigh = weighing(index, limit, mass, weights)
    connect = connecting(index, limit, weigh.parents)
    if not weigh.can_fall:
        _join_full_cells(index.cells(limit), weigh.mass, weights, weigh.parents, connect.owners)
    if isinstance(index, GridIndex):
        index.search("core rows", weigh)
        return weigh.parents if join_cells(index, limit, weigh.parents) else None
    index.search("core rows", weigh, connect)
    return weigh.parents


@kernel
def _join_full_cells(
    cells: np.ndarray, mass: float, weights: np.ndarray, parents: np.ndarray, owners: np.ndarray
) -> None:
    owner = done = 0
    for cell in range(len(cells)):
        node, start, stop = cells[cell, 0], cells[cell, 1], cells[cell, 2]
        if start >= done:
            total = 0.0
            for position in range(start, stop):
                total += weight_of(weights, position)
                if total >= mass:
                    break
            if total < mass:
                continue
            for position in range(start, stop):
                simd.write(parents, position, start)
            owner, done = start, stop
        if owners.size:
            owners[node] = owner


def weighing(index: Index, limit: float, mass: float, weights: np.ndarray) -> "Weigh":
    can_fall = bool(weights.size and weights.min() < 0)
    return Weigh(limit, float(mass), can_fall, weights, padded(len(index), ALONE), np.empty(0))


def connecting(index: Index, limit: float, parents: np.ndarray) -> "Connect":
    owners = np.full(index.node_count, _MIXED, np.int32)
    return Connect(limit, parents, owners, np.empty(0, np.int32), np.empty(0, int))


class Weigh(NamedTuple):
    """Makes a set of each core row. Stops as soon as that is certain."""

    limit: float
    mass: float
    can_fall: bool
    weights: np.ndarray
    parents: np.ndarray
    masses: np.ndarray

    def for_block(self) -> "Weigh":
        return self._replace(masses=np.empty(SLOTS))

    def begin(self, slot: int, query: int) -> float:
        simd.write(self.masses, slot, 0.0)
        return self.limit if simd.read(self.parents, query) < 0 else 0.0

    def take_run(self, slot: int, start: int, rows: int) -> tuple[int, bool]:
        if self.weights.size:
            return rows, False
        mass = simd.read(self.masses, slot) + simd.count_bits(rows)
        simd.write(self.masses, slot, mass)
        return 0, mass >= self.mass

    def take(self, slot: int, query: int, position: int, distance: float) -> float:
        mass = simd.read(self.masses, slot) + weight_of(self.weights, position)
        simd.write(self.masses, slot, mass)
        return 0.0 if mass >= self.mass and not self.can_fall else self.limit

    def end(self, slot: int, query: int) -> None:
        mass = simd.read(self.masses, slot)
        is_alone = mass == 1 and not self.weights.size
        simd.write(self.parents, query, query if mass >= self.mass else SPARSE - is_alone)


class Connect(NamedTuple):
    """Joins each core row to the core rows before it."""

    limit: float
    parents: np.ndarray
    owners: np.ndarray
    """For each node, a member of the one set that all its core rows are known to be in."""
    roots: np.ndarray
    latest: np.ndarray
    """The latest query, and the owner of the latest node."""

    def for_block(self) -> "Connect":
        return self._replace(roots=np.zeros(SLOTS, np.int32), latest=np.zeros(2, int))

    def begin(self, slot: int, query: int) -> float:
        if simd.read(self.parents, query) < 0:
            return 0.0
        simd.write(self.roots, slot, find(self.parents, query))
        simd.write(self.latest, 0, query)
        return self.limit

    def sift(self, nodes: np.ndarray, node: int, slots: int) -> int:
        if simd.read(nodes, (node, START)) >= simd.read(self.latest, 0):
            return 0
        owner = np.int64(simd.read(self.owners, node))
        if owner == _MIXED and simd.read(nodes, (node, STOP)) <= simd.read(self.latest, 0):
            owner = _find_owner(self.parents, self.owners, nodes, node)
            if owner != _MIXED:
                simd.write(self.owners, node, owner)
        simd.write(self.latest, 1, owner)
        if owner < 0:
            return slots if owner == _MIXED else 0
        return slots & bits_unlike(self.roots, 0, find(self.parents, owner))

    def wanted(self, slot: int, query: int, start: int) -> int:
        root, owner = find(self.parents, simd.read(self.roots, slot)), simd.read(self.latest, 1)
        simd.write(self.roots, slot, root)
        if owner >= 0 and find(self.parents, owner) == root:
            return 0
        others = bits_unlike(self.parents, start, root)
        return others & ~bits_below(self.parents, start, 0) & first_bits(max(query - start, 0))

    def take(self, slot: int, query: int, position: int, distance: float) -> float:
        parent, root = simd.read(self.parents, position), simd.read(self.roots, slot)
        if parent != root and parent >= 0:
            root = join(self.parents, root, position)
            simd.write(self.roots, slot, root)
        return self.limit


@helper
def _find_owner(parents: np.ndarray, owners: np.ndarray, nodes: np.ndarray, node: int) -> Any:
    """A node's owner, from its children's or its rows; `SPARSE` if it has no core row."""
    right = simd.read(nodes, (node, RIGHT))
    if right:
        one, other = np.int64(simd.read(owners, node + 1)), np.int64(simd.read(owners, right))
        if min(one, other) < 0:
            return _MIXED if min(one, other) == _MIXED else max(one, other)
        return one if find(parents, one) == find(parents, other) else _MIXED
    owner = np.int64(SPARSE)
    for position in range(simd.read(nodes, (node, START)), simd.read(nodes, (node, STOP))):
        parent = simd.read(parents, position)
        if parent >= 0 and parent != owner:
            root = find(parents, position)
            if owner >= 0 and root != owner:
                return _MIXED
            owner = root
    return owner
