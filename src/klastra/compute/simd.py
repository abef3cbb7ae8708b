"""Explicit SIMD for compiled code.

A vector is an immutable run of lanes of one number type. `+ - * & |` and `<` work lane by lane, and
a scalar operand is cast to the lane type and repeated. A vector is as many registers wide as the
distance tile wants (`VECTOR_BYTES`); LLVM splits it up for the processor.

Loads and stores run along an array's last axis, which must be contiguous. They check no bounds
unless NUMBA_BOUNDSCHECK=1, so arrays that take them are padded to whole vectors.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array

from klastra.compute.target import VECTOR_BYTES

LANES_32 = VECTOR_BYTES // 4
LANES_64 = VECTOR_BYTES // 8

Vector = Any
"""A vector, in the annotations of compiled code."""

_INDEX = ir.IntType(32)
_ALIGNMENT = 64


class _VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _full(dtype: Any) -> _VectorType:
    return _VectorType(dtype, VECTOR_BYTES * 8 // dtype.bitwidth)


def _shuffle(builder: Any, left: Any, right: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(_INDEX, len(lanes))(list(lanes)))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: _VectorType) -> Any:
    if isinstance(given, _VectorType):
        return value
    scalar = context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(context.get_value_type(wanted)(ir.Undefined), scalar, _INDEX(0))
    return _shuffle(builder, first, first, [0] * wanted.lanes)


def _call(builder: Any, name: str, *operands: Any) -> Any:
    vector = operands[0].type
    function = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(vector, [vector] * len(operands)),
        f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}",
    )
    return builder.call(function, operands)


# Arithmetic


def _lanewise(emit: Callable[..., Any], name: Any = None, mask: bool = False) -> Any:
    """Give compiled code an operation on up to three operands, of which one at least is a vector."""
    name = name or emit

    def common(operands: Sequence[Any]) -> Any:
        vectors = {type_ for type_ in operands if isinstance(type_, _VectorType)}
        return vectors.pop() if len(vectors) == 1 else None

    def result(first: Any, second: Any = None, third: Any = None) -> Any:
        vector = common((first, second, third))
        return vector and (_VectorType(types.boolean, vector.lanes) if mask else vector)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, given = common(signature.args), zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *one, vector) for one in given))

    type_callable(name)(lambda context: result)
    lower_builtin(name, _VectorType, types.VarArg(types.Any))(lower)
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
    ((operator.and_, operator.iand), "and_"),
    ((operator.or_, operator.ior), "or_"),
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
    vector = _VectorType(types.unliteral(value), lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[0], value, vector)

    return vector(value, lanes), emit


@intrinsic
def zeros_for(typing: Any, array: Any) -> Any:
    """A vector of zeros of the type that `load(array, ...)` gives."""
    vector = _full(array.dtype)
    return vector(array), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def select(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """The lanes of the vector `chosen` where `mask` holds, and `otherwise` elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(
            *values[:2], _as_vector(context, builder, values[2], otherwise, chosen)
        )

    return chosen(mask, chosen, otherwise), emit


@intrinsic
def mask_bits(typing: Any, mask: Any) -> Any:
    """A comparison's result as an integer, lane 0 in the lowest bit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def lane_sum(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, added pairwise."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = values[0]
        while (half := total.type.count // 2) > 0:
            low = _shuffle(builder, total, total, range(half))
            total = builder.fadd(low, _shuffle(builder, total, total, range(half, 2 * half)))
        return builder.extract_element(total, _INDEX(0))

    return vector.dtype(vector), emit


@intrinsic
def convert(typing: Any, vector: Any, like: Any) -> Any:
    """The lanes in the element type of `like`, an array or a vector. One type must be a float."""
    result = _VectorType(like.dtype, vector.lanes)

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
    result = _VectorType(dtype.instance_type, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(vector, dtype), emit


# Memory


def _address(context: Any, builder: Any, array: Any, value: Any, index: Any, lanes: int) -> Any:
    """A pointer to `lanes` elements, from `index` (a list of intp) on."""
    # Numba's own indexing would do, but emits five times the instructions for LLVM to clear away.
    assert array.layout == "C" and array.ndim == len(index), array
    model = context.data_model_manager[array]
    shape = model.get(builder, value, "shape")
    offset = index[0]
    for axis in range(1, array.ndim):
        offset = builder.add(builder.mul(offset, builder.extract_value(shape, axis)), index[axis])
    if config.BOUNDSCHECK:
        last = builder.add(index[-1], offset.type(lanes - 1))
        for axis, at in [*enumerate(index), (array.ndim - 1, last)]:
            cgutils.do_boundscheck(context, builder, at, builder.extract_value(shape, axis), axis)
    return builder.gep(model.get(builder, value, "data"), [offset], inbounds=True)


def _load(context: Any, builder: Any, array: Any, value: Any, index: Any, lanes: int) -> Any:
    pointer = _address(context, builder, array, value, index, lanes)
    vector = context.get_value_type(_VectorType(array.dtype, lanes))
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=1)


def _index(context: Any, builder: Any, index: Any, value: Any) -> list[Any]:
    if not isinstance(index, types.BaseTuple):
        return [context.cast(builder, value, index, types.intp)]
    parts = zip(cgutils.unpack_tuple(builder, value), index, strict=True)
    return [context.cast(builder, part, type_, types.intp) for part, type_ in parts]


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, lanes: Any = None) -> Any:
    """The elements from `array[index]` on: a whole vector, or a constant number of `lanes`."""
    given = getattr(lanes, "literal_value", None)
    vector = _VectorType(array.dtype, given) if given else _full(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        at = _index(context, builder, index, values[1])
        return _load(context, builder, array, values[0], at, vector.lanes)

    return vector(array, index, lanes or types.Omitted(None)), emit


@intrinsic
def read(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]`, without the instructions that allow for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        at = _index(context, builder, index, values[1])
        return builder.load(_address(context, builder, array, values[0], at, 1))

    return array.dtype(array, index), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write the vector's lanes from `array[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = _index(context, builder, index, values[1])
        pointer = _address(context, builder, array, values[0], at, vector.lanes)
        builder.store(values[2], builder.bitcast(pointer, values[2].type.as_pointer()), align=1)

    return (types.void(array, index, vector), emit) if array.dtype == vector.dtype else None


@intrinsic
def row_numbers(typing: Any, base: Any, offsets: Any, at: Any, like: Any) -> Any:
    """`base + offsets[at:]` as a tuple, one for each lane of a vector of the array `like`."""
    result = types.UniTuple(types.intp, _full(like.dtype).lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (first,), (start,) = (
            _index(context, builder, signature.args[i], values[i]) for i in (0, 2)
        )
        rows = []
        for lane in range(result.count):
            index = [builder.add(start, start.type(lane))]
            offset = builder.load(_address(context, builder, offsets, values[1], index, 1))
            rows.append(builder.add(first, builder.zext(offset, first.type)))
        return context.make_tuple(builder, result, rows)

    return result(base, offsets, at, like), emit


def _join(builder: Any, pieces: list[Any]) -> Any:
    while len(pieces) > 1:
        lanes = range(2 * pieces[0].type.count)
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [_shuffle(builder, left, right, lanes) for left, right in pairs]
    return pieces[0]


def _interleave(builder: Any, vectors: list[Any]) -> list[Any]:
    """Transpose the n x n squares that lie side by side in n vectors."""
    side, lanes = len(vectors), vectors[0].type.count
    for _ in range(side.bit_length() - 1):
        zips = [
            [
                lane - lane % side + half + lane % side // 2 + lane % 2 * lanes
                for lane in range(lanes)
            ]
            for half in (0, side // 2)
        ]
        pairs = zip(vectors[: side // 2], vectors[side // 2 :], strict=True)
        vectors = [_shuffle(builder, left, right, order) for left, right in pairs for order in zips]
    return vectors


@intrinsic(prefer_literal=True)
def load_columns(typing: Any, matrix: Any, rows: Any, column: Any, count: Any) -> Any:
    """`matrix[rows, column : column + count]` as a tuple of vectors, one for each column."""
    side = count.literal_value
    result = types.UniTuple(_VectorType(matrix.dtype, rows.count), side)
    # Shuffles are cheap only within 128 bits, so transpose squares of that width.
    width = min(side, 128 // matrix.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (first,) = _index(context, builder, column, values[2])
        columns = []
        for step in range(0, side, width):
            at = builder.add(first, first.type(step))
            pieces = [
                _load(context, builder, matrix, values[0], [row, at], width)
                for row in cgutils.unpack_tuple(builder, values[1])
            ]
            columns += _interleave(
                builder, [_join(builder, pieces[i::width]) for i in range(width)]
            )
        return context.make_tuple(builder, result, columns)

    return result(matrix, rows, column, count), emit


@intrinsic(prefer_literal=True)
def load_run(typing: Any, matrix: Any, rows: Any, width: Any) -> Any:
    """As `load_columns` for all of a constant number of columns, if the rows are consecutive."""
    count = width.literal_value
    result = types.UniTuple(_VectorType(matrix.dtype, rows.count), count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = builder.extract_value(values[1], 0)
        first = _address(context, builder, matrix, values[0], [row, row.type(0)], count)
        whole = context.get_value_type(_VectorType(matrix.dtype, rows.count * count))
        run = builder.load(builder.bitcast(first, whole.as_pointer()), align=1)
        columns = [
            _shuffle(builder, run, run, range(at, whole.count, count)) for at in range(count)
        ]
        return context.make_tuple(builder, result, columns)

    return result(matrix, rows, width), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = _index(context, builder, index, values[1])
        pointer = builder.bitcast(
            _address(context, builder, array, values[0], at, 1), cgutils.voidptr_t
        )
        function = _c_function(
            builder, "llvm.prefetch.p0", ir.VoidType(), pointer.type, *[_INDEX] * 3
        )
        builder.call(
            function, [pointer, _INDEX(0), _INDEX(3), _INDEX(1)]
        )  # To read, to keep, data.

    return types.void(array, index), emit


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
    """An aligned, uninitialised matrix of the element type of `like`. Give it to `release` after."""
    array = types.Array(like.dtype, 2, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = [_index(context, builder, signature.args[i], values[i])[0] for i in (0, 1)]
        integer = shape[0].type
        size = builder.mul(builder.mul(*shape), integer(like.dtype.bitwidth // 8))
        malloc = _c_function(builder, "malloc", cgutils.voidptr_t, integer)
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
        free = _c_function(builder, "free", ir.VoidType(), cgutils.voidptr_t)
        builder.call(free, [builder.load(_slot_before(builder, data))])

    return types.void(array), emit


def _slot_before(builder: Any, data: Any) -> Any:
    """Where a heap array keeps the address that malloc gave."""
    return builder.gep(builder.bitcast(data, cgutils.voidptr_t.as_pointer()), [_INDEX(-1)])


def _c_function(builder: Any, name: str, result: Any, *parameters: Any) -> Any:
    return cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, parameters), name)
