"""A value of `WIDTH` floats for compiled code, which LLVM spreads over the processor's vector registers.

A compiler vectorises a plain loop well, but it will not keep a tile of sums in registers, nor vectorise exp.
In float32 the same registers hold twice as many. Addresses are offsets into a contiguous array, and nothing
checks them.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.extending import intrinsic, models, overload, register_model

from svmqp._compiled.internals import data_pointer
from svmqp._linalg.arrays import Array


def _has_avx512() -> bool:
    features = config.CPU_FEATURES
    return "+avx512f" in (binding.get_host_cpu_features().flatten() if features is None else features)


WIDTH = 32 if _has_avx512() else 16  # four registers
TOGETHER = WIDTH // 8  # sums that fit in the registers beside their operands: four, or two

_INDEX, _POINTER = ir.IntType(32), ir.IntType(8).as_pointer()
# numba lets the compiler reorder each operation that has no flag, and (x + c) − c would then be x.
_AS_WRITTEN = ["nsz"]
_LEAST_EXPONENT = -708.0  # exp of anything less is subnormal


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


def aligned(size: int, make: Callable[..., Array] = np.empty, dtype: Any = np.float64) -> Array:
    """A float array that starts on a cache line, since a load across two lines costs double."""
    padded = make(size + 15, dtype)
    skip = -padded.__array_interface__["data"][0] % 64 // padded.itemsize
    return padded[skip : skip + size]


def _declared(builder: Any, kind: Any, name: str) -> Any:
    return builder.module.globals.get(name) or ir.Function(builder.module, kind, name)


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    vector = arguments[0].type
    kind = ir.FunctionType(vector, [vector] * len(arguments))
    symbol = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    return builder.call(_declared(builder, kind, symbol), arguments, fastmath=_AS_WRITTEN)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(data_pointer(context, builder, signature.args[0], arguments[0]), [arguments[1]])


@intrinsic
def lanes_of(_: Any, array: Any) -> Any:
    """How many of this array's entries one `load` takes: a constant to the compiler."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, _Lanes(array.dtype).count)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    lanes = _Lanes(array.dtype)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, lanes.vector.as_pointer()), align=4)

    return lanes(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    lanes = _Lanes(array.dtype)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, lanes.vector.as_pointer()), align=4)

    return types.void(array, types.intp, lanes), build


@intrinsic
def at(_: Any, array: Any, offset: Any) -> Any:
    """`array[offset]` without the test for a negative index, which stops loops from vectorising."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments))

    return array.dtype(array, types.intp), build


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for an entry's cache line ahead of its use. The offset may be out of range."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), _POINTER)
        kind = ir.FunctionType(ir.VoidType(), [_POINTER, _INDEX, _INDEX, _INDEX])
        function = _declared(builder, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INDEX(0), _INDEX(3), _INDEX(1)])

    return types.void(array, types.intp), build


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """The same number in every lane, in its own precision."""
    lanes = _Lanes(value)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(lanes.vector(ir.Undefined), arguments[0], _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, lanes.count)(None))

    return lanes(value), build


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c"""
    return a(a, a, a), lambda _, builder, __, values: _call(builder, "fmuladd", *values)


@intrinsic
def absolute(_: Any, value: Any) -> Any:
    return value(value), lambda _, builder, __, values: _call(builder, "fabs", *values)


@intrinsic
def decay(_: Any, value: Any, rate: Any) -> Any:
    """exp(−rate · value), for a value that is at least 0 but for round-off."""
    exponential = _exponential if value.scalar.bitwidth == 64 else _single_exponential
    return value(value, value), lambda _, builder, __, values: exponential(builder, *values)


def _exponential(builder: Any, value: Any, rate: Any) -> Any:
    """To about one ulp, never above 1, and 0 where it would be subnormal."""

    def constant(number: float) -> Any:
        return value.type([number] * WIDTH)

    zero, x = constant(0.0), builder.fmul(value, builder.fneg(rate))
    x = builder.select(builder.fcmp_ordered("<", x, zero), x, zero)
    # x = k·ln 2 + r. Adding 1.5·2⁵² rounds k to an integer, and leaves it in the low bits.
    rounder = constant(1.5 * 2.0**52)
    shifted = _call(builder, "fmuladd", x, constant(1 / math.log(2)), rounder)
    k, r = builder.fsub(shifted, rounder, flags=_AS_WRITTEN), x
    for part_of_ln2 in (6.93147180369123816490e-01, 1.90821492927058770002e-10):
        r = _call(builder, "fmuladd", k, constant(-part_of_ln2), r)
    # Taylor's series as 1 + r + r²(even + r·odd): two short chains of products run side by side.
    square = builder.fmul(r, r)
    even, odd = (constant(1 / math.factorial(power)) for power in (12, 13))
    for power in range(10, 0, -2):
        even = _call(builder, "fmuladd", even, square, constant(1 / math.factorial(power)))
        odd = _call(builder, "fmuladd", odd, square, constant(1 / math.factorial(power + 1)))
    tail = _call(builder, "fmuladd", _call(builder, "fmuladd", odd, r, even), square, r)
    result = _times_power_of_two(
        builder, builder.fadd(tail, constant(1.0), flags=_AS_WRITTEN), shifted, 64, 52
    )
    return builder.select(builder.fcmp_ordered(">", x, constant(_LEAST_EXPONENT)), result, zero)


def _single_exponential(builder: Any, value: Any, rate: Any) -> Any:
    """In float32, to about two ulps. It stops at 2⁻⁶⁰, since products that are subnormal are slow."""

    def constant(number: float) -> Any:
        return value.type([number] * 2 * WIDTH)

    slope = builder.fmul(rate, constant(-1 / math.log(2)))
    farthest = builder.fdiv(constant(-60.0), slope)
    value = builder.select(builder.fcmp_ordered("<", value, farthest), value, farthest)
    rounder = constant(1.5 * 2.0**23)
    shifted = _call(builder, "fmuladd", value, slope, rounder)
    r = _call(builder, "fmuladd", value, slope, builder.fsub(rounder, shifted, flags=_AS_WRITTEN))
    nodes = np.cos(np.pi * (np.arange(6) + 0.5) / 6) / 2  # Chebyshev's, for 2^r on [−½, ½]
    series, *rest = (constant(float(number)) for number in np.polyfit(nodes, 2**nodes, 5))
    for coefficient in rest:
        series = _call(builder, "fmuladd", series, r, coefficient)
    return _times_power_of_two(builder, series, shifted, 32, 23)


def _times_power_of_two(builder: Any, value: Any, shifted: Any, bits: int, fraction_bits: int) -> Any:
    """value · 2ᵏ, where k is in the low bits of `shifted`."""
    integers = ir.VectorType(ir.IntType(bits), value.type.count)
    exponent = builder.shl(builder.bitcast(shifted, integers), integers([fraction_bits] * integers.count))
    return builder.bitcast(builder.add(builder.bitcast(value, integers), exponent), value.type)


@intrinsic
def ranked(_: Any, value: Any, index: Any) -> Any:
    """An integer that sorts as `value` does and has `index` in its low bits, so that argmax vectorises."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer = ir.IntType(64)
        bits = builder.bitcast(arguments[0], integer)
        ordered = builder.xor(bits, builder.lshr(builder.ashr(bits, integer(63)), integer(1)))
        return builder.or_(builder.and_(ordered, integer(~INDEX_BITS)), arguments[1])

    return types.int64(types.float64, types.int64), build


INDEX_BITS = (1 << 20) - 1
LOWEST_RANK = -(1 << 63)


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda _, builder, __, values: getattr(builder, instruction)(*values)

    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, _Lanes) and a == b else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
