"""Loads and stores, plain and transposing."""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from klastra.compute.simd.vector import (
    INT32,
    VectorType,
    as_index,
    declare,
    full_vector,
    join,
    shuffle,
)


def _address(context: Any, builder: Any, array: Any, value: Any, index: Any, lanes: int) -> Any:
    """A pointer to `lanes` elements, from `index` (a list of intp) on. A single index is flat."""
    # Numba's own indexing would do, but emits five times the instructions for LLVM to clear away.
    assert array.layout == "C" and len(index) in (1, array.ndim), array
    model = context.data_model_manager[array]
    shape = model.get(builder, value, "shape")
    offset = index[0]
    for axis in range(1, len(index)):
        offset = builder.add(builder.mul(offset, builder.extract_value(shape, axis)), index[axis])
    if config.BOUNDSCHECK:
        last = builder.add(index[-1], offset.type(lanes - 1))
        for axis, at in [*enumerate(index), (len(index) - 1, last)]:
            size = builder.extract_value(shape, axis)
            size = size if len(index) > 1 else model.get(builder, value, "nitems")
            cgutils.do_boundscheck(context, builder, at, size, axis)
    return builder.gep(model.get(builder, value, "data"), [offset], inbounds=True)


def _load(context: Any, builder: Any, array: Any, value: Any, index: Any, lanes: int) -> Any:
    pointer = _address(context, builder, array, value, index, lanes)
    vector = context.get_value_type(VectorType(array.dtype, lanes))
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=1)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, lanes: Any = None) -> Any:
    """The elements from `array[index]` on: a whole vector, or a constant number of `lanes`."""
    given = getattr(lanes, "literal_value", None)
    vector = VectorType(array.dtype, given) if given else full_vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        at = as_index(context, builder, index, values[1])
        return _load(context, builder, array, values[0], at, vector.lanes)

    return vector(array, index, lanes or types.Omitted(None)), emit


@intrinsic
def read(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]`, without the instructions that allow for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        at = as_index(context, builder, index, values[1])
        return builder.load(_address(context, builder, array, values[0], at, 1))

    return array.dtype(array, index), emit


@intrinsic
def write(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[index] = value`, without the instructions that allow for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = as_index(context, builder, index, values[1])
        pointer = _address(context, builder, array, values[0], at, 1)
        builder.store(context.cast(builder, values[2], value, array.dtype), pointer)

    return types.void(array, index, value), emit


@intrinsic
def replace_if(typing: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Write an integer if `array[index]` is as expected, in one atomic step. Return if it was."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        at = as_index(context, builder, index, values[1])
        pointer = _address(context, builder, array, values[0], at, 1)
        old = context.cast(builder, values[2], expected, array.dtype)
        new = context.cast(builder, values[3], value, array.dtype)
        return builder.extract_value(builder.cmpxchg(pointer, old, new, "seq_cst"), 1)

    return types.boolean(array, index, expected, value), emit


@intrinsic
def increment(typing: Any, array: Any, index: Any) -> Any:
    """Add 1 to an integer in one atomic step, and return what it was."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        at = as_index(context, builder, index, values[1])
        pointer = _address(context, builder, array, values[0], at, 1)
        return builder.atomic_rmw("add", pointer, context.get_constant(array.dtype, 1), "seq_cst")

    return array.dtype(array, index), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write the vector's lanes from `array[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = as_index(context, builder, index, values[1])
        pointer = _address(context, builder, array, values[0], at, vector.lanes)
        builder.store(values[2], builder.bitcast(pointer, values[2].type.as_pointer()), align=1)

    return (types.void(array, index, vector), emit) if array.dtype == vector.dtype else None


@intrinsic(prefer_literal=True)
def row_numbers(typing: Any, base: Any, offsets: Any, at: Any, like: Any) -> Any:
    """`base + offsets[at:]` as a tuple, one for each lane of a vector of the array `like`.

    `like` may be a constant number of lanes instead.
    """
    lanes = getattr(like, "literal_value", None) or full_vector(like.dtype).lanes
    result = types.UniTuple(types.intp, lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (first,), (start,) = (
            as_index(context, builder, signature.args[i], values[i]) for i in (0, 2)
        )
        rows = []
        for lane in range(result.count):
            index = [builder.add(start, start.type(lane))]
            offset = builder.load(_address(context, builder, offsets, values[1], index, 1))
            rows.append(builder.add(first, builder.zext(offset, first.type)))
        return context.make_tuple(builder, result, rows)

    return result(base, offsets, at, like), emit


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
        vectors = [shuffle(builder, left, right, order) for left, right in pairs for order in zips]
    return vectors


@intrinsic(prefer_literal=True)
def load_columns(typing: Any, matrix: Any, rows: Any, column: Any, count: Any) -> Any:
    """`matrix[rows, column : column + count]` as a tuple of vectors, one for each column."""
    side = count.literal_value
    result = types.UniTuple(VectorType(matrix.dtype, rows.count), side)
    # Shuffles are cheap only within 128 bits, so transpose squares of that width.
    width = min(side, 128 // matrix.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (first,) = as_index(context, builder, column, values[2])
        columns = []
        for step in range(0, side, width):
            at = builder.add(first, first.type(step))
            pieces = [
                _load(context, builder, matrix, values[0], [row, at], width)
                for row in cgutils.unpack_tuple(builder, values[1])
            ]
            columns += _interleave(builder, [join(builder, pieces[i::width]) for i in range(width)])
        return context.make_tuple(builder, result, columns)

    return result(matrix, rows, column, count), emit


@intrinsic(prefer_literal=True)
def load_run(typing: Any, matrix: Any, rows: Any, width: Any) -> Any:
    """As `load_columns` for all of a constant number of columns, if the rows are consecutive."""
    count = width.literal_value
    result = types.UniTuple(VectorType(matrix.dtype, rows.count), count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = builder.extract_value(values[1], 0)
        first = _address(context, builder, matrix, values[0], [row, row.type(0)], count)
        if config.BOUNDSCHECK:
            last = builder.add(row, row.type(rows.count - 1))
            _address(context, builder, matrix, values[0], [last, row.type(0)], count)
        whole = context.get_value_type(VectorType(matrix.dtype, rows.count * count))
        run = builder.load(builder.bitcast(first, whole.as_pointer()), align=1)
        columns = [shuffle(builder, run, run, range(at, whole.count, count)) for at in range(count)]
        return context.make_tuple(builder, result, columns)

    return result(matrix, rows, width), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = as_index(context, builder, index, values[1])
        pointer = builder.bitcast(
            _address(context, builder, array, values[0], at, 1), cgutils.voidptr_t
        )
        function = declare(builder, "llvm.prefetch.p0", ir.VoidType(), pointer.type, *[INT32] * 3)
        builder.call(function, [pointer, INT32(0), INT32(3), INT32(1)])  # To read, to keep, data.

    return types.void(array, index), emit
