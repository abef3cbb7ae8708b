"""Dense rows under a metric with a `term`: a tree, screened in float32 if the rows are wide."""

from functools import partial
from typing import Any, Self

import numpy as np

from klastra.compute.pairs import EUCLIDEAN
from klastra.compute.ranges import diameter_of
from klastra.compute.rows import Rows, read_only
from klastra.neighbors.frame import Frame, choose_frame
from klastra.neighbors.home_lists import list_own_leaves
from klastra.neighbors.index import Index, share_out
from klastra.neighbors.metric import Metric, dense
from klastra.neighbors.screen import Screen, make_screen, usual_squares
from klastra.neighbors.space import Space, find_cells, find_piles
from klastra.neighbors.task import Task
from klastra.neighbors.terms import CANBERRA, HAMMING
from klastra.neighbors.tree import MOST_LEAF_ROWS, build_tree, label_ranges, room_for
from klastra.neighbors.tree_search import search_tree

_FEW_COLUMNS = 4
_LEADING_AXES = 16
_LEAST_STARTED = 1000  # Fewer rows gain too little to compile a kernel for.


class TreeIndex(Index):
    screen: Screen | None

    def __init__(self, X: Rows, metric: Metric, target: "TreeIndex | None" = None) -> None:
        """`target` is the index for which these rows are queries, if there is one."""
        prepared, is_void = metric.prepare(read_only(dense(X)))
        source = read_only(dense(prepared))
        diameter = diameter_of(source, may_underflow=target is not None)
        self.metric, columns, term = metric, source.shape[1], metric.term
        assert term is not None
        self.frame: Frame | None = target.frame if target else None
        if not target and metric.tile == EUCLIDEAN:
            self.frame = choose_frame(source, diameter)
        if self.frame:
            rows = self.frame.apply(source, may_be_far=target is not None)
            leading, stages = min(columns, _LEADING_AXES), _stages(rows.shape[1], 12)
            usual = target.screen.usual if target and target.screen else usual_squares(rows, stages)
        else:
            rows = room_for(len(source), columns, np.float64)
            rows[:] = source
            leading, stages = columns, _stages(columns, columns if term == HAMMING else 24)
        leaf_rows = MOST_LEAF_ROWS // 2 if columns <= _FEW_COLUMNS else MOST_LEAF_ROWS
        if target:  # A leaf of queries is searched as one, so it should span few of the target's.
            leaf_rows = min(leaf_rows * len(rows) // len(target) + 1, leaf_rows)
        tree = build_tree(rows, leading, leaf_rows)
        self.order, self.node_count = tree.order, len(tree.nodes)
        self.screen = self.frame and make_screen(source, self.frame, tree, stages, usual)
        is_void = self.by_position(is_void)
        is_pile = find_piles(tree, self.screen, is_void)
        self.space = Space(tree, term, stages, is_void, is_pile, metric.power)
        self.is_quadratic = columns >= 12
        # Whether the sum of the terms is the distance itself, under a norm.
        self._is_plain = not (self.screen or is_void.size or metric.power) and term < CANBERRA

    def arrange(self, X: Rows) -> Self:
        return type(self)(X, self.metric, self)

    def search(
        self,
        stage: str,
        *tasks: Task,
        chosen: np.ndarray | None = None,
        queries: Any = None,
        looks_back: bool = False,
    ) -> int:
        is_self, queries = queries is None, queries or self
        columns, edges = self.space.tree.columns, queries.space.tree.edges
        met = min(len(self), 50 * 2 ** min(columns, 30))
        work = 5000 + met * (min(columns, 64) if self.frame else 4 * columns)
        sides = self.space, self.screen, queries.space, queries.screen
        return share_out(stage, partial(search_tree, *sides, is_self), tasks, edges, chosen, work)

    def cells(self, limit: float) -> np.ndarray:
        return find_cells(self.space, limit) if self._is_plain else super().cells(limit)

    def start_lists(self, positions: np.ndarray, distances: np.ndarray) -> np.ndarray:
        if self.is_quadratic or not self._is_plain or len(self) < _LEAST_STARTED:
            return super().start_lists(positions, distances)
        return list_own_leaves(self.space, positions, distances)

    def label_ranges(self, labels: np.ndarray) -> np.ndarray:
        return label_ranges(self.space.tree.nodes, labels)


def _stages(columns: int, first: int) -> np.ndarray:
    """Each pause costs a few columns' time, so they come ever more rarely."""
    edges = [0]
    while (edge := edges[-1] + max(first, edges[-1] // 2)) < columns - first // 2:
        edges.append(edge)
    return np.array([*edges[1:], columns])
