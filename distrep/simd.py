"""Short vectors of `float32` as values in numba kernels.

numba vectorises long loops, but leaves a loop over 8 orientations or 16 classes scalar. Written on
these vectors, such a loop is one instruction and its sums stay in registers. LLVM splits a vector
to fit the CPU, so the same code runs everywhere. Arrays must be flat and contiguous, and no
bounds are checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model
from numpy.typing import DTypeLike

# numba's own annotations count the typing context among the caller's arguments.
intrinsic: Any = extending.intrinsic

LANES = 16  # in a vector that fills a cache line
_LINE_BYTES = 4 * LANES


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """An array that starts on a cache line. A vector that straddles two costs twice as much."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % _LINE_BYTES
    return memory[start : start + size].view(dtype).reshape(shape)


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        super().__init__(f"float32x{lanes}")
        self.machine_type = ir.VectorType(ir.FloatType(), lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.machine_type)


def call(builder: ir.IRBuilder, name: str, returns: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call one of LLVM's intrinsics."""
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _address(context: Any, builder: Any, array_type: Any, array: Any, at: Any, vector: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), vector.machine_type.as_pointer())


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    blank = vector.machine_type(ir.Undefined)
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(blank, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), blank.type.count)(0))


@intrinsic(prefer_literal=True)
def full(_: Any, lanes: Any, value: Any) -> Any:
    """`value` in every lane."""
    vector = Vector(lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_vector(context, builder, args[1], value, vector)

    return vector(lanes, value), emit


@intrinsic(prefer_literal=True)
def load(_: Any, lanes: Any, array: Any, at: Any) -> Any:
    """`array[at : at + lanes]`."""
    vector = Vector(lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[1], args[2], vector), align=4)

    return vector(lanes, array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """`array[at : at + lanes] = vector`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], vector), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic(prefer_literal=True)
def prefetch(_: Any, lines: Any, array: Any, at: Any) -> Any:
    """Start to fetch cache lines, from `array.flat[at]` on. Past the end, it does no harm."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = _address(context, builder, array, args[1], args[2], Vector(LANES))
        for_reading, into_every_cache, as_data = map(cgutils.int32_t, (0, 3, 1))
        hints = for_reading, into_every_cache, as_data
        for line in range(lines.literal_value):
            address = builder.gep(first, [cgutils.int32_t(line)])
            call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *hints)

    return types.void(lines, array, types.intp), emit


@intrinsic
def where_greater(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`np.where(left > right, then, otherwise)`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return then(left, right, then, otherwise), emit


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """The position of the first set bit of a 64-bit mask that has one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(mask), emit


def _define(operators: tuple[Callable, ...], instruction: str) -> None:
    """Give vectors an arithmetic operator. A number on its left stands for all lanes."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            first = _as_vector(context, builder, args[0], left, right)
            return getattr(builder, instruction)(first, args[1], flags=["contract"])

        return right(left, right), emit

    def implement(left, right):  # type: ignore[no-untyped-def]  # numba compares the signatures
        return (lambda left, right: apply(left, right)) if isinstance(right, Vector) else None

    for each in operators:
        overload(each)(implement)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul,), "fmul")
