"""A value of `WIDTH` floats for compiled code, which LLVM spreads over the processor's vector registers.

A compiler vectorises a plain loop well, but it will not keep a tile of sums in registers, nor vectorise exp.
In float32 the same registers hold twice as many. A number that is stored as a vector, or stands on the right
of an operator, goes in every lane. Nothing checks an address.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

from svmqp._compiled.internals import data_pointer
from svmqp._compiled.jit import inner
from svmqp._linalg.arrays import Array


def _has_avx512() -> bool:
    features = config.CPU_FEATURES
    return "+avx512f" in (binding.get_host_cpu_features().flatten() if features is None else features)


WIDTH = 32 if _has_avx512() else 16  # four registers
TOGETHER = WIDTH // 8  # sums that fit in the registers beside their operands: four, or two

INDEX_BITS = (1 << 20) - 1
LOWEST_RANK = -(1 << 63)

_INDEX, _POINTER = ir.IntType(32), ir.IntType(8).as_pointer()
# A product and a sum may be fused. Without a flag numba would allow reordering, and (x + c) − c would be x.
_FUSED = ["contract"]
# For each precision: the bits of the fraction, the degree of exp's series, its least argument, and ln 2 in
# parts. Below that argument exp is subnormal, or in float32 its products are, which is slow.
_PRECISIONS = {
    64: (52, 13, -708.0, (6.93147180369123816490e-01, 1.90821492927058770002e-10)),
    32: (23, 6, -41.0, (math.log(2),)),
}


class _Lanes(types.Type):
    def __init__(self, scalar: Any) -> None:
        self.scalar, self.count = scalar, WIDTH * 64 // scalar.bitwidth
        super().__init__(name=f"Lanes{self.count}x{scalar}")

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.DoubleType() if self.count == WIDTH else ir.FloatType(), self.count)


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.vector)


@lower_cast(types.Float, _Lanes)
def _spread(context: Any, builder: Any, kind: Any, lanes: Any, value: Any) -> Any:
    number = context.cast(builder, value, kind, lanes.scalar)
    first = builder.insert_element(lanes.vector(ir.Undefined), number, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, lanes.count)(None))


def _define(instruction: str, *operations: Any) -> None:
    """Written out where it is used. An `overload` would be compiled as a function, for each pair of types."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        right = context.cast(builder, values[1], *signature.args[::-1])
        return getattr(builder, instruction)(values[0], right, flags=_FUSED)

    for operation in operations:
        type_callable(operation)(lambda _: lambda a, b: a if isinstance(a, _Lanes) else None)
        lower_builtin(operation, _Lanes, types.Any)(build)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)


def aligned(*shape: int, dtype: Any = np.float64, make: Callable[..., Array] = np.empty) -> Array:
    """A float array that starts where a vector may, and so on a cache line."""
    size = math.prod(shape)
    padded = make(size + 2 * WIDTH, dtype)
    skip = -padded.ctypes.data % (8 * WIDTH) // padded.itemsize
    return padded[skip : skip + size].reshape(shape)


@intrinsic
def vectors(_: Any, array: Any) -> Any:
    """The entries of an `aligned` array, as a sequence of vectors."""
    lanes = _Lanes(array.dtype)

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(data_pointer(context, builder, array, *arguments), lanes.vector.as_pointer())

    return types.CPointer(lanes)(array), build


@intrinsic
def registers(_: Any, array: Any) -> Any:
    """`TOGETHER` vectors of zeros in this array's precision. A loop over them all is unrolled."""
    lanes = _Lanes(array.dtype)

    def build(_: Any, builder: Any, *__: Any) -> Any:
        kind = ir.ArrayType(lanes.vector, TOGETHER)
        with builder.goto_entry_block():
            room = builder.alloca(kind)
        builder.store(kind(None), room)
        return builder.bitcast(room, lanes.vector.as_pointer())

    return types.CPointer(lanes)(array), build


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(data_pointer(context, builder, signature.args[0], arguments[0]), [arguments[1]])


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write a vector from any entry on, aligned or not."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, value.vector.as_pointer()), align=4)

    return types.void(array, types.intp, value), build


@intrinsic
def at(_: Any, array: Any, offset: Any) -> Any:
    """`array[offset]` without the test for a negative index, which stops loops from vectorising."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments))

    return array.dtype(array, types.intp), build


def _call(builder: Any, name: str, returned: Any, *arguments: Any, flags: Any = ()) -> Any:
    kind = ir.FunctionType(returned, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), arguments, fastmath=flags)


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for an entry's cache line ahead of its use. The offset may be out of range."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), _POINTER)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INDEX(0), _INDEX(3), _INDEX(1))

    return types.void(array, types.intp), build


@intrinsic
def absolute(_: Any, value: Any) -> Any:
    name = f"llvm.fabs.v{value.count}f{value.scalar.bitwidth}"
    return value(value), lambda _, builder, __, values: _call(builder, name, value.vector, *values)


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """`max` for floats that are not NaN. Unlike `max`, a running one vectorises."""
    return a(a, a), lambda _, builder, __, values: _call(
        builder, "llvm.maxnum.f64", values[0].type, *values, flags=("nnan", "nsz")
    )


@intrinsic
def exponential(_: Any, value: Any) -> Any:
    """eˣ for x ≤ 0, to an ulp or two, and 0 below the least argument."""
    bits, constant = value.scalar.bitwidth, value.vector
    fraction, degree, least, parts_of_ln2 = _PRECISIONS[bits]
    integers, rounder = ir.VectorType(ir.IntType(bits), value.count), constant(1.5 * 2**fraction)

    def build(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        def multiply_add(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=_FUSED), c, flags=_FUSED)

        # x = k·ln 2 + r. Adding the rounder makes k an integer, and leaves it in the low bits.
        x = r = arguments[0]
        shifted = multiply_add(x, constant(1 / math.log(2)), rounder)
        k = builder.fsub(shifted, rounder, flags=_FUSED)
        for part in parts_of_ln2:
            r = multiply_add(k, constant(-part), r)
        series = constant(1 / math.factorial(degree))
        for power in reversed(range(degree)):
            series = multiply_add(series, r, constant(1 / math.factorial(power)))
        exponent = builder.shl(builder.bitcast(shifted, integers), integers(fraction))
        result = builder.bitcast(builder.add(builder.bitcast(series, integers), exponent), x.type)
        return builder.select(builder.fcmp_ordered(">", x, constant(least)), result, constant(0.0))

    return value(value), build


@inner
def ranked(value: float, index: int) -> int:
    """An integer that sorts as `value` does and has `index` in its low bits, so that argmax vectorises."""
    bits: Any = np.float64(value).view(np.int64)
    ordered = bits ^ ~LOWEST_RANK if bits < 0 else bits
    return ordered & ~INDEX_BITS | index


@inner
def argmax(values: Array) -> int:
    """To the precision of `ranked`."""
    best = LOWEST_RANK
    for i in range(len(values)):
        best = max(best, ranked(values[i], i))
    return best & INDEX_BITS


@inner
def copy(source: Array, target: Array) -> None:
    """`target[: len(source)] = source`, which would allocate."""
    for i in range(len(source)):
        target[i] = source[i]
