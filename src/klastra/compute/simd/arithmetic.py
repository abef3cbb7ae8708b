"""Operations on vectors."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from klastra.compute.simd.vector import (
    INT32,
    VectorType,
    as_vector,
    declare,
    full_vector,
    join,
    shuffle,
)
from klastra.compute.target import PAIR_INSTRUCTION


def _call(builder: Any, name: str, *operands: Any) -> Any:
    vector = operands[0].type
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    function = declare(builder, name, vector, *[vector] * len(operands))
    return builder.call(function, operands)


def _lanewise(emit: Callable[..., Any], name: Any = None, mask: bool = False) -> Any:
    """Give compiled code an operation on a vector and up to two more operands."""
    name = name or emit

    def common(operands: Sequence[Any]) -> Any:
        vectors = {type_ for type_ in operands if isinstance(type_, VectorType)}
        return vectors.pop() if len(vectors) == 1 else None

    def result(first: Any, second: Any = None, third: Any = None) -> Any:
        vector = common((first, second, third))
        return vector and (VectorType(types.boolean, vector.lanes) if mask else vector)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, given = common(signature.args), zip(values, signature.args, strict=True)
        return emit(builder, *(as_vector(context, builder, *one, vector) for one in given))

    type_callable(name)(lambda context: result)
    lower_builtin(name, VectorType, types.VarArg(types.Any))(lower)
    return name


def _is_integer(vector: Any) -> bool:
    return isinstance(vector.type.element, ir.IntType)


def _compare(builder: Any, relation: str, left: Any, right: Any) -> Any:
    return (builder.icmp_signed if _is_integer(left) else builder.fcmp_ordered)(
        relation, left, right
    )


def _pick(relation: str) -> Any:
    return _lanewise(
        lambda b, left, right: b.select(_compare(b, relation, left, right), left, right)
    )


for _operators, _method in [
    ((operator.add, operator.iadd), "fadd"),
    ((operator.sub, operator.isub), "fsub"),
    ((operator.mul, operator.imul), "fmul"),
    ((operator.truediv,), "fdiv"),
    ((operator.and_, operator.iand), "and_"),
    ((operator.or_, operator.ior), "or_"),
    ((operator.lshift,), "shl"),
]:
    for _operator in _operators:
        _lanewise(getattr(ir.IRBuilder, _method), _operator)
_lanewise(lambda builder, left, right: _compare(builder, "<", left, right), operator.lt, mask=True)
_lanewise(lambda builder, left, right: _compare(builder, "!=", left, right), operator.ne, mask=True)

# Where either operand is NaN, these two give the second.
minimum = _pick("<")
maximum = _pick(">")
multiply_add = _lanewise(lambda builder, *operands: _call(builder, "fmuladd", *operands))
absolute = _lanewise(lambda builder, vector: _call(builder, "fabs", vector))
sqrt = _lanewise(lambda builder, vector: _call(builder, "sqrt", vector))


@_lanewise
def multiply_add_pairs(builder: Any, left: Any, right: Any, total: Any) -> Any:
    """Each int32 lane holds two int16. Add the product of the low ones and that of the high."""
    if PAIR_INSTRUCTION is None:
        half = left.type(16)
        for first, second in ((builder.shl(left, half), builder.shl(right, half)), (left, right)):
            product = builder.mul(builder.ashr(first, half), builder.ashr(second, half))
            total = builder.add(total, product)
        return total
    name, lanes = PAIR_INSTRUCTION
    halves = ir.VectorType(ir.IntType(16), 2 * lanes)
    function = declare(builder, name, ir.VectorType(INT32, lanes), halves, halves)

    def register(vector: Any, at: int) -> Any:
        return builder.bitcast(shuffle(builder, vector, vector, range(at, at + lanes)), halves)

    starts = range(0, left.type.count, lanes)
    products = [builder.call(function, [register(left, at), register(right, at)]) for at in starts]
    return builder.add(total, join(builder, products))


@_lanewise
def rough_inverse_sqrt(builder: Any, vector: Any) -> Any:
    """1 / sqrt of float64 lanes to within 3.5%, by halving and negating the exponent's bits."""
    integers = ir.VectorType(ir.IntType(64), vector.type.count)
    halved = builder.lshr(builder.bitcast(vector, integers), integers(1))
    return builder.bitcast(builder.sub(integers(0x5FE6EB50C7B537A9), halved), vector.type)


@intrinsic
def splat(typing: Any, value: Any, lanes: Any) -> Any:
    """`value` in each of a constant number of lanes."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = VectorType(types.unliteral(value), lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return as_vector(context, builder, values[0], value, vector)

    return vector(value, lanes), emit


@intrinsic
def zeros_for(typing: Any, array: Any) -> Any:
    """A vector of zeros of the type that `load(array, ...)` gives."""
    vector = full_vector(array.dtype)
    return vector(array), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def lane_count(typing: Any, array: Any) -> Any:
    """How many lanes `load(array, ...)` gives."""
    lanes = full_vector(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, lanes)


@intrinsic
def select(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """The lanes of the vector `chosen` where `mask` holds, and `otherwise` elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(
            *values[:2], as_vector(context, builder, values[2], otherwise, chosen)
        )

    return chosen(mask, chosen, otherwise), emit


@intrinsic
def mask_bits(typing: Any, mask: Any) -> Any:
    """A comparison's result as an integer, lane 0 in the lowest bit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, values: builder.ctpop(values[0])


def _across_lanes(combine: Callable[..., Any]) -> Any:
    """An operation that folds a vector's halves together until one lane is left."""

    @intrinsic
    def fold(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            total = values[0]
            while (half := total.type.count // 2) > 0:
                low = shuffle(builder, total, total, range(half))
                total = combine(builder, low, shuffle(builder, total, total, range(half, 2 * half)))
            return builder.extract_element(total, INT32(0))

        return vector.dtype(vector), emit

    return fold


lane_sum = _across_lanes(ir.IRBuilder.fadd)
lane_minimum = _across_lanes(lambda b, low, high: b.select(_compare(b, "<", low, high), low, high))


@intrinsic
def convert(typing: Any, vector: Any, like: Any) -> Any:
    """The lanes in the element type of `like`, an array or a vector. One type must be a float."""
    result = VectorType(like.dtype, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if isinstance(vector.dtype, types.Integer):
            cast = builder.sitofp
        elif isinstance(like.dtype, types.Integer):
            cast = builder.fptosi
        else:
            cast = builder.fpext if like.dtype.bitwidth > vector.dtype.bitwidth else builder.fptrunc
        return cast(values[0], context.get_value_type(result))

    return result(vector, like), emit


@intrinsic
def reinterpret(typing: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as lanes of another type of the same size."""
    result = VectorType(dtype.instance_type, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(vector, dtype), emit
