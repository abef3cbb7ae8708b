"""What a search is for, apart from the structure that carries it out.

A task is a named tuple of arrays with methods that are compiled into the search. A structure runs
up to `SLOTS` queries at once, each in a slot, and knows rows by their positions in its own order.
Distances are *reduced*: see `Metric`.

| method | called | returns |
|---|---|---|
| `begin(slot, query)` | first | the query's limit: only rows nearer than that are taken |
| `take(slot, query, position, distance)` | for each such row | the new limit; 0 ends the query |
| `end(slot, query)` | last, if present | |
| `sift(nodes, node, slots)` | at a node, if present | the slots that may want one of its rows |
| `wanted(slot, query, start)` | for a run of rows, if present | the rows that `take` may want |
| `take_run(slot, start, rows)` | for near rows, if present | the rows left; if the query ends |
| `for_block()` | by Python | the task, with working arrays of its own |

Sets of slots or rows are the bits of an integer. `sift` and `wanted` only save work.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from klastra.compute import simd
from klastra.compute.compilation import Compiled, compile_as, helper
from klastra.compute.simd import LANES_32

Task = Any

SLOTS = 64


def _method(name: str, default: Any = None) -> Compiled:
    def call(*arguments: Any) -> Any:
        raise TypeError(f"Only compiled code can call {name}.")

    return compile_as(call, lambda given: getattr(given[0].instance_class, name, default))


begin = _method("begin")
take = _method("take")
end = _method("end", lambda task, slot, query: None)
sift = _method("sift", lambda task, nodes, node, slots: slots)
wanted = _method("wanted", lambda task, slot, query, start: -1)
take_run = _method("take_run", lambda task, slot, start, rows: (rows, False))


def padded(size: int, value: int) -> np.ndarray:
    """Labels by position, with room for `bits_unlike` and `bits_below` to read past the end."""
    return np.full(size + SLOTS, value, np.int32)


@helper
def bits_unlike(labels: np.ndarray, start: int, label: int) -> int:
    """Which of the 64 labels from `start` on differ from `label`."""
    bits = 0
    for at in range(0, SLOTS, LANES_32):
        bits |= simd.mask_bits(simd.load(labels, start + at) != label) << at
    return bits


@helper
def bits_below(labels: np.ndarray, start: int, label: int) -> int:
    bits = 0
    for at in range(0, SLOTS, LANES_32):
        bits |= simd.mask_bits(simd.load(labels, start + at) < label) << at
    return bits


@helper
def first_bits(count: int) -> int:
    return -1 if count >= SLOTS else (1 << count) - 1


@helper
def pop_bit(bits: int) -> tuple[int, int]:
    """The place of the lowest bit, and the other bits."""
    return trailing_zeros(bits), bits & (bits - 1)
