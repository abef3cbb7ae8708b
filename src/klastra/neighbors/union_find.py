"""Disjoint sets that several threads may join at once (Anderson and Woll 1991).

`parents[member]` is never above `member`, so a set's root is its lowest member, whatever the order
of the joins. Paths are halved as they are walked.
"""

from typing import Any

import numpy as np

from klastra.compute import simd
from klastra.compute.compilation import helper, kernel


@helper
def find(parents: np.ndarray, member: Any) -> Any:
    member = np.int64(member)
    parent = np.int64(simd.read(parents, member))
    while True:
        grandparent = np.int64(simd.read(parents, parent))
        if grandparent == parent:
            return parent
        # A race does no harm here: any ancestor will do as a parent.
        simd.write(parents, member, grandparent)
        member, parent = grandparent, np.int64(simd.read(parents, grandparent))


@helper
def join(parents: np.ndarray, one: int, other: int) -> int:
    """Unite the sets of two members, and return the root."""
    while True:
        one, other = find(parents, one), find(parents, other)
        low, high = min(one, other), max(one, other)
        if low == high or simd.replace_if(parents, high, high, low):
            return low


@kernel
def number_sets(parents: np.ndarray) -> int:
    """Replace each parent by its set's number, counted in the roots' order. Return the count.

    Negative entries are in no set, and stay.
    """
    count = 0
    for member in range(parents.size):
        parent = parents[member]
        if parent >= 0:
            parents[member] = count if parent == member else simd.read(parents, parent)
            count += parent == member
    return count


def components(size: int, edges: np.ndarray) -> tuple[np.ndarray, int]:
    """The number of each member's connected component, and how many there are."""
    parents = np.arange(size, dtype=np.int32)
    _join_all(parents, edges)
    return parents, number_sets(parents)


@kernel
def _join_all(parents: np.ndarray, edges: np.ndarray) -> None:
    for edge in range(len(edges)):
        join(parents, edges[edge, 0], edges[edge, 1])


def by_first_row(labels: np.ndarray, count: int, order: np.ndarray) -> np.ndarray:
    """New numbers for `count` labels, in the order of the first row that has each; then -1.

    `order` gives each label's row. Indexing the result with the labels keeps -1 as it is.
    """
    firsts = np.full(count, len(order), np.int32)
    _find_firsts(labels, order, firsts)
    numbers = np.full(count + 1, -1, np.int32)
    numbers[firsts.argsort()] = np.arange(count)
    return numbers


@kernel
def _find_firsts(labels: np.ndarray, order: np.ndarray, firsts: np.ndarray) -> None:
    for position in range(order.size):
        label = labels[position]
        if label >= 0:
            firsts[label] = min(firsts[label], order[position])
