"""The tree as scikit-learn's nodes and subclusters: read-only views, made as they are visited.

A later `partial_fit` builds on a copy of the tree, so a view goes on showing the one that it had.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from klastra.cluster.birch.nodes import DEPTH, NEXT_LEAF, ROOT, SIZE
from klastra.cluster.birch.tree import FeatureTree
from klastra.compute import strips

_DUMMY = -1


@dataclass(frozen=True)
class Node:
    _tree: FeatureTree = field(repr=False)
    _number: int
    _height: int

    @classmethod
    def root_of(cls, tree: FeatureTree) -> Self:
        return cls(tree, int(tree.nodes.state[ROOT]), int(tree.nodes.state[DEPTH]))

    @classmethod
    def before_leaves(cls, tree: FeatureTree) -> Self:
        return cls(tree, _DUMMY, 0)

    @property
    def is_leaf(self) -> bool:
        return self._height == 0

    @cached_property
    def subclusters_(self) -> list["Subcluster"]:
        nodes, found = self._tree.nodes, []
        for entry, mean in zip(self._entries(), self.centroids_, strict=True):
            below = Node(self._tree, int(nodes.children[entry]), self._height - 1)
            child, deviation = None if self.is_leaf else below, float(nodes.deviations[entry])
            found.append(Subcluster(int(nodes.counts[entry]), mean, child, deviation))
        return found

    @property
    def centroids_(self) -> np.ndarray:
        nodes = self._tree.nodes
        return strips.read_points(nodes.means, nodes.norms, self._entries()) + self._tree.origin

    @property
    def squared_norm_(self) -> np.ndarray:
        return np.square(self.centroids_).sum(axis=1)

    @property
    def next_leaf_(self) -> "Node | None":
        number = 0 if self._number == _DUMMY else self._tree.nodes.links[self._number, NEXT_LEAF]
        return Node(self._tree, int(number), 0) if self.is_leaf and number >= 0 else None

    @property
    def prev_leaf_(self) -> "Node | None":
        if not self.is_leaf or self._number == _DUMMY:
            return None
        before = np.flatnonzero(self._tree.nodes.links[:, NEXT_LEAF] == self._number)
        return Node(self._tree, int(before[0]) if before.size else _DUMMY, 0)

    def _entries(self) -> np.ndarray:
        nodes = self._tree.nodes
        size = 0 if self._number == _DUMMY else nodes.links[self._number, SIZE]
        return self._number * nodes.width + np.arange(size)


@dataclass(frozen=True, eq=False)
class Subcluster:
    n_samples_: int
    centroid_: np.ndarray
    child_: Node | None
    _leaf_deviation: float = field(repr=False)

    @property
    def linear_sum_(self) -> np.ndarray:
        return self.centroid_ * self.n_samples_

    @property
    def sq_norm_(self) -> float:
        return float(self.centroid_ @ self.centroid_)

    @property
    def squared_sum_(self) -> float:
        return self._deviation + self.n_samples_ * self.sq_norm_

    @property
    def radius(self) -> float:
        return (self._deviation / self.n_samples_) ** 0.5

    @cached_property
    def _deviation(self) -> float:
        """The sum of squares about the centroid, which the tree keeps only in its leaves."""
        if self.child_ is None:
            return self._leaf_deviation
        return sum(
            part._deviation + part.n_samples_ * np.square(part.centroid_ - self.centroid_).sum()
            for part in self.child_.subclusters_
        )
