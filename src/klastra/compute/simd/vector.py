"""The vector type, and the pieces of code generation that its operations share."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from klastra.compute.target import VECTOR_BYTES

LANES_32 = VECTOR_BYTES // 4
LANES_64 = VECTOR_BYTES // 8

Vector = Any
"""A vector, in the annotations of compiled code."""

INT32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def full_vector(dtype: Any) -> VectorType:
    return VectorType(dtype, VECTOR_BYTES * 8 // dtype.bitwidth)


def shuffle(builder: Any, left: Any, right: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(INT32, len(lanes))(list(lanes)))


def join(builder: Any, pieces: list[Any]) -> Any:
    while len(pieces) > 1:
        lanes = range(2 * pieces[0].type.count)
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [shuffle(builder, left, right, lanes) for left, right in pairs]
    return pieces[0]


def as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: VectorType) -> Any:
    if isinstance(given, VectorType):
        return value
    scalar = context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(context.get_value_type(wanted)(ir.Undefined), scalar, INT32(0))
    return shuffle(builder, first, first, [0] * wanted.lanes)


def declare(builder: Any, name: str, result: Any, *parameters: Any) -> Any:
    return cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, parameters), name)


def as_index(context: Any, builder: Any, index: Any, value: Any) -> list[Any]:
    if not isinstance(index, types.BaseTuple):
        return [context.cast(builder, value, index, types.intp)]
    parts = zip(cgutils.unpack_tuple(builder, value), index, strict=True)
    return [context.cast(builder, part, type_, types.intp) for part, type_ in parts]
