"""Dense rows under a tuned metric: a tree, screened in float32 if the rows are wide."""

from functools import partial
from typing import Any, Self

import numpy as np

from klastra.compute.pairs import CHEBYSHEV, EUCLIDEAN
from klastra.compute.ranges import diameter_of
from klastra.compute.rows import Rows, read_only
from klastra.neighbors.index import Index, share_out
from klastra.neighbors.metric import Metric, dense
from klastra.neighbors.screen import (
    Frame,
    Screen,
    choose_frame,
    make_screen,
    screened_rows,
    usual_squares,
)
from klastra.neighbors.space import Space, find_cells, find_piles
from klastra.neighbors.task import Task
from klastra.neighbors.tree import MOST_LEAF_ROWS, build_tree, label_ranges, room_for
from klastra.neighbors.tree_search import search_tree

_FEW_COLUMNS = 4
_LEADING_AXES = 16


class TreeIndex(Index):
    screen: Screen | None

    def __init__(self, X: Rows, metric: Metric, target: "TreeIndex | None" = None) -> None:
        """`target` is the index for which these rows are queries, if there is one."""
        prepared, is_void = metric.prepare(read_only(dense(X)))
        source = read_only(dense(prepared))
        diameter = diameter_of(source, may_underflow=target is not None)
        self.metric, columns = metric, source.shape[1]
        self.frame: Frame | None = target.frame if target else None
        if not target and metric.tile == EUCLIDEAN:
            self.frame = choose_frame(source, diameter)
        if self.frame:
            rows = screened_rows(source, self.frame, may_be_far=target is not None)
            leading, stages = min(columns, _LEADING_AXES), _stages(rows.shape[1], 12)
            usual = target.screen.usual if target and target.screen else usual_squares(rows, stages)
        else:
            rows = room_for(len(source), columns, np.float64)
            rows[:] = source
            leading, stages = columns, _stages(columns, 24)
        leaf_rows = MOST_LEAF_ROWS // 2 if columns <= _FEW_COLUMNS else MOST_LEAF_ROWS
        if target:  # A leaf of queries is searched as one, so it should span few of the target's.
            leaf_rows = min(leaf_rows * len(rows) // len(target) + 1, leaf_rows)
        tree = build_tree(rows, leading, leaf_rows)
        self.order, self.node_count = tree.order, len(tree.nodes)
        self.screen = self.frame and make_screen(source, self.frame, tree, stages, usual)
        is_void, tile = self.by_position(is_void), CHEBYSHEV if metric.tile is None else metric.tile
        is_pile = find_piles(tree, self.screen, is_void)
        self.space = Space(tree, tile, stages, is_void, is_pile, metric.power)
        self.is_quadratic = columns >= 12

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
        if self.screen or self.space.is_void.size or self.space.power:
            return super().cells(limit)
        return find_cells(self.space, limit)

    def label_ranges(self, labels: np.ndarray) -> np.ndarray:
        return label_ranges(self.space.tree.nodes, labels)


def _stages(columns: int, first: int) -> np.ndarray:
    """Each pause costs a few columns' time, so they come ever more rarely."""
    edges = [0]
    while (edge := edges[-1] + max(first, edges[-1] // 2)) < columns - first // 2:
        edges.append(edge)
    return np.array([*edges[1:], columns])
