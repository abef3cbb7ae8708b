"""Explicit SIMD for compiled code.

A vector is an immutable run of lanes of one number type. `+ - * / & | << < !=` work lane by lane,
and a scalar operand is cast to the lane type and repeated. A vector is as many registers wide as
the distance tile wants (`VECTOR_BYTES`); LLVM splits it up for the processor.

Loads and stores run along the last axis of a C-ordered array. They check no bounds
unless NUMBA_BOUNDSCHECK=1, so arrays that take them are padded to whole vectors.
"""

from klastra.compute.simd.arithmetic import (
    absolute,
    convert,
    count_bits,
    lane_count,
    lane_minimum,
    lane_sum,
    mask_bits,
    maximum,
    minimum,
    multiply_add,
    multiply_add_pairs,
    reinterpret,
    rough_inverse_sqrt,
    select,
    splat,
    sqrt,
    zeros_for,
)
from klastra.compute.simd.memory import (
    increment,
    load,
    load_columns,
    load_run,
    prefetch,
    read,
    replace_if,
    row_numbers,
    store,
    write,
)
from klastra.compute.simd.scratch import heap_array, release, stack_array
from klastra.compute.simd.vector import LANES_32, LANES_64, Vector

__all__ = [
    "LANES_32",
    "LANES_64",
    "Vector",
    "absolute",
    "convert",
    "count_bits",
    "heap_array",
    "increment",
    "lane_count",
    "lane_minimum",
    "lane_sum",
    "load",
    "load_columns",
    "load_run",
    "mask_bits",
    "maximum",
    "minimum",
    "multiply_add",
    "multiply_add_pairs",
    "prefetch",
    "read",
    "reinterpret",
    "release",
    "replace_if",
    "rough_inverse_sqrt",
    "row_numbers",
    "select",
    "splat",
    "sqrt",
    "stack_array",
    "store",
    "write",
    "zeros_for",
]
