"""Short vectors for numba, which LLVM maps onto AVX, NEON or whatever the processor has.

numba vectorises only long loops over adjacent values. These operations also cover narrow and strided
matrices, and the few edges of one gene. Arrays must be C-contiguous; they are indexed as if flat.
numba's cache does not notice a change to this file: delete `__pycache__` after editing it.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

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


def _masked(builder: Any, name: str, vector: Any, pointer: Any, count: Any, value: Any) -> Any:
    """LLVM's masked load or store of the first `count` lanes. A constant count makes it a plain one."""
    numbers = ir.Constant(ir.VectorType(_I32, vector.count), list(range(vector.count)))
    mask = builder.icmp_signed("<", numbers, _splat(builder, builder.trunc(count, _I32), vector.count))
    pointer = builder.bitcast(pointer, vector.as_pointer())
    args = [pointer, _I32(1), mask, value] if name == "load" else [value, pointer, _I32(1), mask]
    kind = ir.FunctionType(vector if name == "load" else ir.VoidType(), [arg.type for arg in args])
    full_name = f"llvm.masked.{name}.v{vector.count}{vector.element.intrinsic_name}.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), args)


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
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start loading `array[at]` into the cache. `at` may be out of bounds."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _I32(0), _I32(3), _I32(1)])  # to read, into every level, as data

    return types.void(array, types.int64), build


@intrinsic
def splat(_: Any, value: Any, like: Any) -> Any:
    """A vector like another, with one value in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _splat(builder, context.cast(builder, args[0], value, like.element), like.lanes)

    return like(value, like), build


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
def lane_sum(_: Any, counts: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, name = ir.FunctionType(_I32, [args[0].type]), f"llvm.vector.reduce.add.v{counts.lanes}i32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return (types.int32(counts), build) if counts.element == types.int32 else None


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


at_least = _binary(lambda builder, a, b: builder.fcmp_ordered(">=", a, b), counts=True)
unordered = _binary(lambda builder, a, b: builder.fcmp_unordered("uno", a, b), counts=True)
# Both keep `a` where `b` is NaN.
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))


def _define(python_operator: Any, name: str) -> None:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, name if isinstance(a.type.element, ir.IntType) else "f" + name)(a, b)

    operation = _binary(emit)
    overload(python_operator)(lambda a, b: (lambda a, b: operation(a, b)) if isinstance(a, Vector) else None)


_define(operator.add, "add")
_define(operator.sub, "sub")
_define(operator.mul, "mul")
