"""Aligned working arrays for compiled code, which cannot ask NumPy for any."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from klastra.compute.simd.vector import INT32, as_index, declare

_ALIGNMENT = 64


def _make_array(context: Any, builder: Any, array: Any, data: Any, shape: list[Any]) -> Any:
    struct = context.make_array(array)(context, builder)
    strides = [context.get_constant(types.intp, array.dtype.bitwidth // 8)]
    for size in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], size))
    data = builder.bitcast(data, struct.data.type)
    populate_array(struct, data, shape, strides, strides[-1], meminfo=None)
    return struct._getvalue()


@intrinsic(prefer_literal=True)
def stack_array(typing: Any, shape: Any, dtype: Any) -> Any:
    """A small, uninitialised array of constant shape that lives until the function returns."""
    sizes = [
        size.literal_value for size in (shape if isinstance(shape, types.BaseTuple) else [shape])
    ]
    array = types.Array(dtype.instance_type, len(sizes), "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = cgutils.alloca_once(builder, context.get_data_type(array.dtype), int(np.prod(sizes)))
        data.align = _ALIGNMENT
        shape = [context.get_constant(types.intp, size) for size in sizes]
        return _make_array(context, builder, array, data, shape)

    return array(shape, dtype), emit


@intrinsic
def heap_array(typing: Any, rows: Any, columns: Any, like: Any) -> Any:
    """An uninitialised matrix of the element type of `like`. Give it to `release` after use."""
    array = types.Array(like.dtype, 2, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = [as_index(context, builder, signature.args[i], values[i])[0] for i in (0, 1)]
        integer = shape[0].type
        size = builder.mul(builder.mul(*shape), integer(like.dtype.bitwidth // 8))
        malloc = declare(builder, "malloc", cgutils.voidptr_t, integer)
        memory = builder.call(malloc, [builder.add(size, integer(_ALIGNMENT))])
        with builder.if_then(cgutils.is_null(builder, memory), likely=False):
            context.call_conv.return_user_exc(builder, MemoryError, ("No memory for a tile.",))
        excess = builder.and_(builder.ptrtoint(memory, integer), integer(_ALIGNMENT - 1))
        data = builder.gep(memory, [builder.sub(integer(_ALIGNMENT), excess)])
        builder.store(memory, _slot_before(builder, data))
        return _make_array(context, builder, array, data, shape)

    return array(rows, columns, like), emit


@intrinsic
def release(typing: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        free = declare(builder, "free", ir.VoidType(), cgutils.voidptr_t)
        builder.call(free, [builder.load(_slot_before(builder, data))])

    return types.void(array), emit


def _slot_before(builder: Any, data: Any) -> Any:
    """Where a heap array keeps the address that malloc gave."""
    return builder.gep(builder.bitcast(data, cgutils.voidptr_t.as_pointer()), [INT32(-1)])
