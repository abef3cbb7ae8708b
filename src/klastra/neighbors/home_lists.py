"""Each row's nearest rows within its own leaf, for a search to go on from.

In few columns most changes to a list of neighbours come from the first leaf, and each costs a
mispredicted branch. Here a leaf's rows lie across the lanes, and insert without any branch.
"""

import numpy as np

from klastra.compute import simd
from klastra.compute.blocks import block_pass, split
from klastra.compute.compilation import kernel
from klastra.compute.simd import LANES_64
from klastra.neighbors.space import Space
from klastra.neighbors.terms import extend
from klastra.neighbors.tree import MOST_LEAF_ROWS, Tree

_PLACES = MOST_LEAF_ROWS + 1


def list_own_leaves(space: Space, positions: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Fill the lists, by position. Return where each row's leaf starts."""
    edges = space.tree.edges
    blocks = split(len(edges) - 1, 8000 * positions.shape[1], multiple=1)
    _fill(blocks, space.tree, space.metric, positions, distances)
    return edges[:-1].repeat(edges[1:] - edges[:-1])


@block_pass
@kernel
def _fill(
    first: int, last: int, tree: Tree, metric: int, positions: np.ndarray, distances: np.ndarray
) -> None:
    """Places in a list count from 1. At place 0 stands a distance that nothing gets ahead of."""
    nearest = simd.stack_array((_PLACES, LANES_64), np.float64)
    rows = simd.stack_array((_PLACES, LANES_64), np.float64)
    zeros, count = simd.zeros_for(nearest), positions.shape[1]
    simd.store(nearest, (0, 0), zeros)
    for leaf in range(first, last):
        start, size = tree.edges[leaf], tree.edges[leaf + 1] - tree.edges[leaf]
        for at in range(0, size, LANES_64):
            for row in range(size):
                new, number = zeros, zeros + (start + row)
                for column in range(tree.columns):
                    run = start * tree.columns + column * size
                    value = zeros + simd.read(tree.values, run + row)
                    new = extend(metric, new, simd.load(tree.values, run + at), value)
                depth = min(row + 1, count)
                own = simd.load(nearest, (depth, 0)) if row >= count else zeros + np.inf
                for place in range(depth, 0, -1):
                    ahead = simd.load(nearest, (place - 1, 0))
                    staying = simd.select(new < own, number, simd.load(rows, (place, 0)))
                    moved = simd.select(new < ahead, simd.load(rows, (place - 1, 0)), staying)
                    simd.store(rows, (place, 0), moved)
                    simd.store(nearest, (place, 0), simd.minimum(simd.maximum(ahead, new), own))
                    own = ahead
            for lane in range(min(LANES_64, size - at)):
                for place in range(count):
                    found, distance = -1.0, np.inf
                    if place < size:
                        found = simd.read(rows, (place + 1, lane))
                        distance = simd.read(nearest, (place + 1, lane))
                    simd.write(positions, (start + at + lane, place), np.int32(found))
                    simd.write(distances, (start + at + lane, place), distance)
