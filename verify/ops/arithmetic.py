"""Pointwise sums, products, quotients and powers."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import torch

from fxproof.verify.arith.terms import BOOL, Bool, Int, and_, apply, eq, ite, mul, ne, not_, or_
from fxproof.verify.elements import floats, integers, values
from fxproof.verify.elements.values import Element, Scalar, cast, from_scalar, is_exact, is_half, is_integer, name_of
from fxproof.verify.ops.functions import function_of
from fxproof.verify.ops.promotion import (
    CPU,
    Operand,
    as_tensor,
    checked_scalar,
    common_device,
    float_dtype,
    is_exactly,
    pointwise,
    result_dtype,
)
from fxproof.verify.ops.table import ZeroSign, aten, means
from fxproof.verify.scope import covers, require, require_everywhere, surely
from fxproof.verify.tensors.tensor import Tensor, fresh

KEPT = ZeroSign.KEPT


def _is_bool(x: Operand) -> bool:
    return as_tensor(x).dtype is torch.bool


def _scaled(combine: Callable[..., Element], a: Operand, b: Operand, alpha: Scalar) -> Tensor:
    dtype = result_dtype(a, b)
    if type(alpha) is int and alpha == 1:
        return pointwise(lambda x, y: combine(x, y, dtype), a, b, dtype=dtype)
    covers(dtype is not torch.bool and not _is_bool(alpha), "this alpha")
    require(dtype.is_floating_point or not values.scalar_dtype(alpha).is_floating_point)
    covers(combine is values.add or dtype is not torch.uint8, "a negated unsigned alpha")
    checked_scalar(alpha if combine is values.add or not is_integer(dtype) else -alpha, dtype)
    factor = from_scalar(alpha, dtype)
    if is_exact(dtype) or alpha in (1, -1) or (alpha == 0 and combine is values.add):
        return pointwise(lambda x, y: combine(x, values.mul(y, factor, dtype), dtype), a, b, dtype=dtype)
    # The vector kernel fuses the two operations, and the scalar one may not.
    signed = alpha if combine is values.add else -alpha
    if isinstance(b, Tensor) and b.dtype is dtype and isinstance(signed, int | float) and signed < 0:
        b, signed = Tensor(b.layout, neg(b).element), -signed
    return function_of(aten.add.Tensor, a, b, signed, dtype=dtype)


@means(aten.add.Tensor, aten.add.Scalar, zero_sign=KEPT)
def add(a: Operand, b: Operand, alpha: Scalar = 1) -> Tensor:
    return _scaled(values.add, a, b, alpha)


@means(aten.sub.Tensor, aten.sub.Scalar, zero_sign=KEPT)
def sub(a: Operand, b: Operand, alpha: Scalar = 1) -> Tensor:
    require(not _is_bool(a), not _is_bool(b))
    return _scaled(values.sub, a, b, alpha)


@means(aten.rsub.Tensor, aten.rsub.Scalar, zero_sign=KEPT)
def rsub(a: Operand, b: Operand, alpha: Scalar) -> Tensor:
    return sub(b, a, alpha)


def _scaling(compute: Callable[[Element, Element], Element], a: Operand, b: Operand, dtype: torch.dtype) -> Tensor:
    """In half precision a second operand of one element is read as a float32, without being rounded first."""
    second = as_tensor(b)
    if not is_half(dtype) or is_exactly(b, dtype) or surely(mul(*second.sizes) > 1):
        return pointwise(partial(values.in_compute_dtype, compute, dtype), a, b, dtype=dtype)
    covers(surely(eq(mul(*second.sizes), 1)), "an operand that may have one element")

    def element(x: Element, y: Element) -> Element:
        return cast(compute(cast(x, dtype, torch.float32), cast(y, second.dtype, torch.float32)), torch.float32, dtype)

    return pointwise(element, a, b, dtype=dtype, uncast=(1,))


@means(aten.mul.Tensor, aten.mul.Scalar, zero_sign=KEPT)
def multiply(a: Operand, b: Operand) -> Tensor:
    dtype = result_dtype(a, b)
    if dtype.is_floating_point:
        return _scaling(floats.mul, a, b, dtype)
    return pointwise(lambda x, y: values.mul(x, y, dtype), a, b, dtype=dtype)


@means(aten.mul_.Scalar)
def multiply_in_place(x: Tensor, other: Scalar) -> Tensor:
    """Torch puts the number first here, so half precision rounds it."""
    return multiply(other, x)


@means(
    aten.div.Tensor, aten.div.Scalar, aten.true_divide.Tensor, aten.true_divide.Scalar, zero_sign=ZeroSign.KEPT_IN_FIRST
)
@means(aten.div.Tensor_mode, aten.div.Scalar_mode, zero_sign=ZeroSign.KEPT_IN_FIRST)
def divide(a: Operand, b: Operand, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is not None:
        require(rounding_mode in ("floor", "trunc"))
        quotient = integers.truncated_quotient if rounding_mode == "trunc" else lambda x, y: x // y
        return _integer_division(aten.div.Tensor_mode, quotient, a, b, rounding_mode)
    second = as_tensor(b)
    if second.device != common_device(as_tensor(a), second):  # accelerators multiply by a number's reciprocal
        covers(
            isinstance(b, int | float) and abs(math.frexp(b)[0]) == 0.5 and 2**-100 < abs(b) < 2**100, "this divisor"
        )
    return _scaling(floats.div, a, b, float_dtype(a, b))


def _integer_division(op: Any, compute: Callable[[Int, Int], Int], a: Operand, b: Operand, *mode: str) -> Tensor:
    dtype = result_dtype(a, b)
    require(dtype is not torch.bool)
    if dtype.is_floating_point:
        covers(not is_half(dtype) or is_exactly(b, dtype), "a wider divisor")
        covers(as_tensor(b).device == common_device(as_tensor(a), as_tensor(b)), "a number on this device")
        if mode == ("trunc",) and not is_half(dtype):
            return pointwise(lambda x, y: apply("trunc", x.sort, floats.div(x, y)), a, b, dtype=dtype)
        return function_of(op, a, b, *mode)
    smallest = integers.RANGES[name_of(dtype)].start

    def is_safe(x: Int, y: Int) -> Bool:
        # On x86 the smallest integer over -1 kills the process, and only truncating division does not check for it.
        overflows = and_(mode == ("trunc",), dtype.itemsize >= 4, eq(x, smallest), eq(y, -1))
        return and_(ne(y, 0), or_(not_(overflows), apply(f"overflow survives in {dtype}", BOOL)))

    safe = pointwise(is_safe, a, b, dtype=dtype, result=torch.bool)
    require_everywhere(safe.sizes, safe.element)
    return pointwise(lambda x, y: integers.wrap(compute(x, y), name_of(dtype)), a, b, dtype=dtype)


@means(aten.floor_divide.default, aten.floor_divide.Scalar)
def floor_divide(a: Operand, b: Operand) -> Tensor:
    return divide(a, b, rounding_mode="floor")


@means(aten.remainder.Tensor, aten.remainder.Scalar, aten.remainder.Scalar_Tensor)
def remainder(a: Operand, b: Operand) -> Tensor:
    return _integer_division(aten.remainder.Tensor, lambda x, y: x % y, a, b)


@means(aten.fmod.Tensor, aten.fmod.Scalar)
def fmod(a: Operand, b: Operand) -> Tensor:
    return _integer_division(aten.fmod.Tensor, lambda x, y: x - y * integers.truncated_quotient(x, y), a, b)


@means(aten.neg.default, zero_sign=KEPT)
def neg(x: Tensor) -> Tensor:
    require(x.dtype is not torch.bool)
    return pointwise(lambda a: values.neg(a, x.dtype), x, dtype=x.dtype)


@means(aten.abs.default, zero_sign=ZeroSign.LOST)
def absolute(x: Tensor) -> Tensor:
    require(x.dtype is not torch.bool)
    if x.dtype.is_floating_point:
        return pointwise(floats.absolute, x, dtype=x.dtype)
    return pointwise(lambda a: ite(a < 0, values.neg(a, x.dtype), a), x, dtype=x.dtype)


@means(aten.sign.default, aten.sgn.default, zero_sign=ZeroSign.LOST)
def sign(x: Tensor) -> Tensor:
    def element(a: Element) -> Element:
        minus, zero, plus = (from_scalar(n, x.dtype) for n in (-1, 0, 1))
        return ite(values.less(zero, a, x.dtype), plus, ite(values.less(a, zero, x.dtype), minus, zero))

    return pointwise(element, x, dtype=x.dtype)


@means(aten.reciprocal.default)
def reciprocal(x: Tensor) -> Tensor:
    dtype = float_dtype(x)
    return pointwise(lambda a: values.in_compute_dtype(floats.div, dtype, from_scalar(1, dtype), a), x, dtype=dtype)


_ROOTS: dict[float, Callable[[Tensor], Tensor]] = {
    0.5: partial(function_of, aten.sqrt.default),
    -0.5: partial(function_of, aten.rsqrt.default),
    -1: reciprocal,
    -2: lambda x: pointwise(lambda a: floats.div(floats.constant(1, a.sort), floats.mul(a, a)), x, dtype=x.dtype),
}


@means(aten.pow.Tensor_Tensor)
def power_by_tensor(x: Tensor, exponent: Tensor) -> Tensor:
    dtype = result_dtype(x, exponent)
    covers(dtype is not torch.bool and (not is_half(dtype) or is_exactly(exponent, dtype)), "these dtypes")
    return function_of(aten.pow.Tensor_Tensor, x, exponent, dtype=dtype)


@means(aten.pow.Scalar)
def exponential(base: Scalar, exponent: Tensor) -> Tensor:
    dtype = result_dtype(base, exponent)
    covers(dtype is exponent.dtype is not torch.bool and base != 1, "this base")
    return fresh(exponent, function_of(aten.pow.Scalar, base, exponent, dtype=dtype).element)


@means(aten.pow.Tensor_Scalar)
def power(x: Tensor, exponent: Scalar) -> Tensor:
    dtype = result_dtype(x, exponent)
    covers(isinstance(exponent, int | float) and not isinstance(exponent, bool), "this exponent")
    assert isinstance(exponent, int | float)
    require(dtype.is_floating_point or exponent >= 0)
    unrolled = range(9) if is_exact(dtype) else range(3 if is_half(dtype) or x.device != CPU else 4)
    if exponent in _ROOTS and x.dtype is dtype and (is_exact(dtype) or (x.device == CPU and not is_half(dtype))):
        return _ROOTS[exponent](x)
    if exponent not in unrolled:
        covers(dtype.is_floating_point and is_exactly(exponent, dtype), "this exponent")
        return function_of(aten.pow.Tensor_Scalar, x, exponent, dtype=dtype)

    def element(a: Element) -> Element:
        return reduce(partial(values.mul, dtype=dtype), [a] * int(exponent) or [from_scalar(1, dtype)])

    result = pointwise(element, x, dtype=dtype)
    covers(exponent >= 2 or result.strides == x.strides, "this layout")
    return result
