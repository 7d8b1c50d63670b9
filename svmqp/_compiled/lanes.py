"""A value of `WIDTH` floats for compiled code, which LLVM spreads over the processor's vector registers.

A compiler vectorises a plain loop well, but it will not keep a tile of sums in registers, nor vectorise exp.
Addresses are offsets into a contiguous float64 array, and nothing checks them.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from svmqp._arrays import Array


def _has_avx512() -> bool:
    features = config.CPU_FEATURES
    return "+avx512f" in (binding.get_host_cpu_features().flatten() if features is None else features)


WIDTH = 32 if _has_avx512() else 8  # any wider, and three of them with their operands overflow the registers

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_INDEX = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"Lanes{WIDTH}")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


_LANES = _Lanes()


def aligned(size: int, make: Callable[[int], Array] = np.empty) -> Array:
    """A float array that starts on a cache line, since a load across two lines costs double."""
    padded = make(size + 7)
    skip = -padded.__array_interface__["data"][0] % 64 // 8
    return padded[skip : skip + size]


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, arguments)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(data, [arguments[1]])


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=8)

    return _LANES(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, _FLOATS.as_pointer()), align=8)

    return types.void(array, types.intp, _LANES), build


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
        address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INDEX(0), _INDEX(3), _INDEX(1)])

    return types.void(array, types.intp), build


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """The same number in every lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_FLOATS(ir.Undefined), arguments[0], _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))

    return _LANES(types.float64), build


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c"""
    return _LANES(_LANES, _LANES, _LANES), lambda _, builder, __, values: _call(builder, "fmuladd", *values)


@intrinsic
def absolute(_: Any, value: Any) -> Any:
    return _LANES(_LANES), lambda _, builder, __, values: _call(builder, "fabs", *values)


@intrinsic
def decay(_: Any, value: Any) -> Any:
    """exp(min(x, 0)) to about one ulp, and 0 where that would be subnormal."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def constant(number: float) -> Any:
            return _FLOATS([number] * WIDTH)

        zero = constant(0.0)
        x = builder.select(builder.fcmp_ordered("<", arguments[0], zero), arguments[0], zero)
        # x = k·ln 2 + r. Adding 1.5·2⁵² rounds k to an integer, and leaves it in the low bits.
        rounder = constant(1.5 * 2.0**52)
        shifted = _call(builder, "fmuladd", x, constant(1 / math.log(2)), rounder)
        k, r = builder.fsub(shifted, rounder), x
        for part_of_ln2 in (6.93147180369123816490e-01, 1.90821492927058770002e-10):
            r = _call(builder, "fmuladd", k, constant(-part_of_ln2), r)
        # Taylor's series as 1 + r + r²(even + r·odd): two short chains of products run side by side.
        square = builder.fmul(r, r)
        even, odd = (constant(1 / math.factorial(power)) for power in (12, 13))
        for power in range(10, 0, -2):
            even = _call(builder, "fmuladd", even, square, constant(1 / math.factorial(power)))
            odd = _call(builder, "fmuladd", odd, square, constant(1 / math.factorial(power + 1)))
        tail = _call(builder, "fmuladd", _call(builder, "fmuladd", odd, r, even), square, r)
        series = builder.fadd(tail, constant(1.0))
        exponent = builder.shl(builder.bitcast(shifted, _INTEGERS), _INTEGERS([52] * WIDTH))
        result = builder.bitcast(builder.add(builder.bitcast(series, _INTEGERS), exponent), _FLOATS)
        return builder.select(builder.fcmp_ordered(">", x, constant(-708.0)), result, zero)

    return _LANES(_LANES), build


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
        return _LANES(_LANES, _LANES), lambda _, builder, __, values: getattr(builder, instruction)(*values)

    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _LANES else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
