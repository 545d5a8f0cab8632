"""Short vectors for numba, which LLVM maps onto AVX, NEON or whatever the processor has.

numba vectorises only long loops over adjacent values. These operations also cover narrow and strided
matrices, and the few edges of one gene. Arrays must be C-contiguous; they are indexed as if flat.
numba's cache notices only changes to a kernel's own file. Delete `__pycache__` after editing this one, or an
`inline` helper that kernels in other files call.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from gpusel_kernels.cpu.compile import inline

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"Vector({element}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _splat(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    first = builder.insert_element(empty, scalar, _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, lanes), None))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of `array[at]`, which are the first two arguments."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [args[1]])


def _call(builder: Any, name: str, result: Any, args: Any) -> Any:
    """Call one of LLVM's own functions."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _first(builder: Any, count: Any, lanes: int) -> Any:
    """A mask of the first `count` lanes."""
    numbers = ir.Constant(ir.VectorType(_I32, lanes), list(range(lanes)))
    return builder.icmp_signed("<", numbers, _splat(builder, builder.trunc(count, _I32), lanes))


def _masked(builder: Any, name: str, vector: Any, pointer: Any, count: Any, value: Any) -> Any:
    """LLVM's masked load or store of the first `count` lanes. A constant count makes it a plain one."""
    place = [builder.bitcast(pointer, vector.as_pointer()), _I32(1), _first(builder, count, vector.count)]
    result, args = (vector, [*place, value]) if name == "load" else (ir.VoidType(), [value, *place])
    return _call(builder, f"llvm.masked.{name}.{_suffix(vector)}.p0", result, args)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, at: Any, count: Any, lanes: Any) -> Any:
    """`array[at : at + count]`, padded with zeros to a constant number of `lanes`."""
    result = Vector(array.dtype, lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(result)
        pointer = _address(context, builder, signature, args)
        return _masked(builder, "load", vector, pointer, args[2], ir.Constant(vector, None))

    return result(array, types.int64, types.int64, lanes), build


@intrinsic(prefer_literal=True)
def gather(_: Any, array: Any, at: Any, step: Any, count: Any, lanes: Any) -> Any:
    """`count` values that lie `step` apart; the other lanes repeat the last."""
    result = Vector(array.dtype, lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _address(context, builder, signature, args)
        vector = ir.Constant(context.get_value_type(result), ir.Undefined)
        last = builder.sub(args[3], _I64(1))
        for lane in range(result.lanes):
            nth = builder.select(builder.icmp_signed("<", _I64(lane), last), _I64(lane), last)
            value = builder.load(builder.gep(pointer, [builder.mul(nth, args[2])]))
            vector = builder.insert_element(vector, value, _I32(lane))
        return vector

    return result(array, types.int64, types.int64, types.int64, lanes), build


@intrinsic
def store(_: Any, array: Any, at: Any, count: Any, vector: Any) -> Any:
    """`array[at : at + count] = vector[:count]`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _masked(builder, "store", args[3].type, _address(context, builder, signature, args), args[2], args[3])

    return (
        (types.void(array, types.int64, types.int64, vector), build)
        if vector.element == array.dtype
        else None
    )


@intrinsic
def add_to(_: Any, array: Any, at: Any, count: Any, vector: Any) -> Any:
    """`array[at : at + count] += vector[:count]`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place = args[3].type, _address(context, builder, signature, args), args[2]
        before = _masked(builder, "load", *place, ir.Constant(args[3].type, None))
        _masked(builder, "store", *place, _arithmetic("add")(builder, before, args[3]))

    signature = types.void(array, types.int64, types.int64, vector)
    return (signature, build) if vector.element == array.dtype else None


@inline
def strided(array: Any, at: int, step: int, count: int) -> Any:
    """`count` of 16 values that lie `step` apart."""
    return load(array, at, count, 16) if step == 1 else gather(array, at, step, count, 16)


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start loading `array[at]` into the cache. `at` may be out of bounds."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        options = [_I32(0), _I32(3), _I32(1)]  # These ask to read data into every level of cache.
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, *options])

    return types.void(array, types.int64), build


@intrinsic
def splat(_: Any, value: Any, like: Any) -> Any:
    """A vector like another, with one value in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _splat(builder, context.cast(builder, args[0], value, like.element), like.lanes)

    return like(value, like), build


@intrinsic
def pack(_: Any, values: Any) -> Any:
    """A vector from a tuple of values of one type."""
    result = Vector(values.dtype, values.count)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.Constant(context.get_value_type(result), ir.Undefined)
        for lane, value in enumerate(cgutils.unpack_tuple(builder, args[0])):
            vector = builder.insert_element(vector, value, _I32(lane))
        return vector

    return result(values), build


@intrinsic
def convert(_: Any, vector: Any, array: Any) -> Any:
    """A vector in the float type of an array, which is at least as wide."""
    result = Vector(array.dtype, vector.lanes)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if vector == result:
            return args[0]
        if isinstance(vector.element, types.Float):
            return builder.fpext(args[0], context.get_value_type(result))
        to_float = builder.sitofp if vector.element.signed else builder.uitofp
        return to_float(args[0], context.get_value_type(result))

    return result(vector, array), build


@intrinsic
def lane(_: Any, vector: Any, position: Any) -> Any:
    """`vector[position]`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return vector.element(vector, types.int64), build


@intrinsic
def keep(_: Any, vector: Any, count: Any, filler: Any) -> Any:
    """The first `count` lanes of a vector, with `filler` in the others."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        others = _splat(builder, context.cast(builder, args[2], filler, vector.element), vector.lanes)
        return builder.select(_first(builder, args[1], vector.lanes), args[0], others)

    return vector(vector, types.int64, filler), build


@intrinsic
def floor(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.floor.{_suffix(args[0].type)}", args[0].type, args)

    return vector(vector), build


@intrinsic
def without_nan(_: Any, vector: Any) -> Any:
    """The vector with 0 in place of NaN."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        known = builder.fcmp_ordered("ord", args[0], args[0])
        return builder.select(known, args[0], ir.Constant(args[0].type, None))

    return vector(vector), build


@intrinsic
def look_up(_: Any, table: Any, at: Any, step: Any, size: Any, keys: Any) -> Any:
    """`table[at + key * step]` for each float key, and a bit mask of the lanes where that is not valid.

    A key is valid if it is a whole number from 0 to `size - 1`. `at` is one position, or an int vector of them.
    """
    found = Vector(table.dtype, keys.lanes)
    result = types.Tuple([found, types.int64])

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, values = keys.lanes, args[4]
        narrow, zero = ir.VectorType(_I32, lanes), ir.Constant(values.type, None)
        limit = _splat(builder, builder.sitofp(args[3], values.type.element), lanes)
        inside = builder.and_(
            builder.fcmp_ordered(">=", values, zero), builder.fcmp_ordered("<", values, limit)
        )
        whole = builder.fptosi(builder.select(inside, values, zero), narrow)
        invalid = builder.fcmp_unordered("!=", builder.sitofp(whole, values.type), values)
        slots = builder.mul(whole, _splat(builder, builder.trunc(args[2], _I32), lanes))
        data = context.make_array(table)(context, builder, args[0]).data
        if isinstance(at, Vector):
            slots = builder.add(slots, args[1] if args[1].type == narrow else builder.trunc(args[1], narrow))
        else:
            data = builder.gep(data, [args[1]])
        vector = ir.Constant(context.get_value_type(found), ir.Undefined)
        for nth in range(lanes):
            slot = builder.zext(builder.extract_element(slots, _I32(nth)), _I64)
            vector = builder.insert_element(vector, builder.load(builder.gep(data, [slot])), _I32(nth))
        mask = builder.zext(builder.bitcast(invalid, ir.IntType(lanes)), _I64)
        return context.make_tuple(builder, result, [vector, mask])

    return result(table, at if isinstance(at, Vector) else types.int64, types.int64, types.int64, keys), build


def _binary(emit: Any, counts: bool = False) -> Any:
    """An operation on two vectors of one type. A comparison `counts`: it gives int32 zeros and ones."""

    @intrinsic
    def operation(_: Any, a: Any, b: Any) -> Any:
        result = Vector(types.int32, a.lanes) if counts else a

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = emit(builder, *args)
            return builder.zext(value, context.get_value_type(result)) if counts else value

        return (result(a, b), build) if a == b else None

    return operation


def _across(emit: Any) -> Any:
    """A function that combines all the lanes of a vector, half with half, by a binary operation."""

    @intrinsic
    def operation(_: Any, vector: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = args[0]
            while half := value.type.count // 2:
                picks = (ir.Constant(ir.VectorType(_I32, half), list(range(n, n + half))) for n in (0, half))
                value = emit(builder, *(builder.shuffle_vector(value, value, pick) for pick in picks))
            return builder.extract_element(value, _I32(0))

        return vector.element(vector), build

    return operation


def _arithmetic(name: str) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, name if isinstance(a.type.element, ir.IntType) else "f" + name)(a, b)

    return emit


def _extreme(comparison: str) -> Any:
    """The lesser or greater of two floats. It keeps the first where the second is NaN."""
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, b, a), b, a)


def _define(python_operator: Any, name: str) -> None:
    operation = _binary(_arithmetic(name))
    overload(python_operator)(lambda a, b: (lambda a, b: operation(a, b)) if isinstance(a, Vector) else None)


at_least = _binary(lambda builder, a, b: builder.fcmp_ordered(">=", a, b), counts=True)
unequal = _binary(lambda builder, a, b: builder.fcmp_unordered("!=", a, b), counts=True)
minimum, maximum = _binary(_extreme("<")), _binary(_extreme(">"))
lane_sum, lane_min, lane_max = _across(_arithmetic("add")), _across(_extreme("<")), _across(_extreme(">"))
_define(operator.add, "add")
_define(operator.sub, "sub")
_define(operator.mul, "mul")
