"""Pointwise comparisons and bit operations."""

import math
from collections.abc import Callable
from typing import Any

import torch

from fxproof.verify.arith.terms import Bool, Int, and_, ite, ne, not_, or_
from fxproof.verify.elements import floats, integers, values
from fxproof.verify.elements.values import Element, at_most, cast, equal, from_scalar, less, name_of
from fxproof.verify.ops.promotion import Operand, float_dtype, pointwise, result_dtype
from fxproof.verify.ops.table import ZeroSign, aten, means
from fxproof.verify.scope import covers, require
from fxproof.verify.tensors.tensor import Tensor

LOST = ZeroSign.LOST


def _comparison(packet: Any, test: Callable[[Element, Element, torch.dtype], Bool]) -> None:
    @means(packet.Tensor, packet.Scalar, zero_sign=LOST)
    def compare(a: Tensor, b: Operand) -> Tensor:
        dtype = result_dtype(a, b)
        return pointwise(lambda x, y: test(x, y, dtype), a, b, dtype=dtype, result=torch.bool)


_comparison(aten.eq, equal)
_comparison(aten.ne, lambda x, y, dtype: not_(equal(x, y, dtype)))
_comparison(aten.lt, less)
_comparison(aten.le, at_most)
_comparison(aten.gt, lambda x, y, dtype: less(y, x, dtype))
_comparison(aten.ge, lambda x, y, dtype: at_most(y, x, dtype))


@means(aten.isnan.default, zero_sign=LOST)
def isnan(x: Tensor) -> Tensor:
    return pointwise(lambda a: not_(equal(a, a, x.dtype)), x, dtype=x.dtype, result=torch.bool)


def _infinity_test(op: Any, signs: tuple[int, ...], *, follows_layout: bool) -> None:
    @means(op, zero_sign=LOST)
    def meaning(x: Tensor) -> Tensor:
        covers(x.dtype.is_floating_point, "this dtype")
        infinities = [from_scalar(sign * math.inf, x.dtype) for sign in signs]
        found = pointwise(lambda a: or_(*(floats.equal(a, y) for y in infinities)), x, dtype=x.dtype, result=torch.bool)
        return pointwise(lambda a, _: a, found, 0, dtype=torch.bool) if follows_layout else found


_infinity_test(aten.isinf.default, (1, -1), follows_layout=True)
_infinity_test(aten.isposinf.default, (1,), follows_layout=False)
_infinity_test(aten.isneginf.default, (-1,), follows_layout=False)


@means(aten.logical_not.default, zero_sign=LOST)
def logical_not(x: Tensor) -> Tensor:
    return pointwise(lambda a: not_(cast(a, x.dtype, torch.bool)), x, dtype=x.dtype, result=torch.bool)


@means(aten.bitwise_not.default)
def bitwise_not(x: Tensor) -> Tensor:
    require(not x.dtype.is_floating_point)
    return (
        logical_not(x) if x.dtype is torch.bool else pointwise(lambda a: values.sub(-1, a, x.dtype), x, dtype=x.dtype)
    )


def _connective(name: str, connect: Callable[[Bool, Bool], Bool]) -> None:
    packet = getattr(aten, f"bitwise_{name}")

    @means(getattr(aten, f"logical_{name}").default, zero_sign=LOST)
    def logical(a: Operand, b: Operand) -> Tensor:
        dtype = result_dtype(a, b)

        def element(x: Element, y: Element) -> Bool:
            return connect(cast(x, dtype, torch.bool), cast(y, dtype, torch.bool))

        return pointwise(element, a, b, dtype=dtype, result=torch.bool)

    @means(packet.Tensor, packet.Scalar, packet.Scalar_Tensor)
    def bitwise(a: Operand, b: Operand) -> Tensor:
        dtype = result_dtype(a, b)
        require(not dtype.is_floating_point)
        if dtype is torch.bool:
            return logical(a, b)
        return pointwise(lambda x, y: integers.bitwise(name, x, y, name_of(dtype)), a, b, dtype=dtype)


_connective("and", and_)
_connective("or", or_)
_connective("xor", ne)


def _shift(direction: str, by_power: Callable[[Int, int], Int]) -> None:
    packets = getattr(aten, f"bitwise_{direction}_shift"), getattr(aten, f"__{direction[0]}shift__")

    @means(packets[0].Tensor, packets[0].Tensor_Scalar, packets[0].Scalar_Tensor, packets[1].Tensor, packets[1].Scalar)
    def shift(a: Operand, b: Operand) -> Tensor:
        dtype = result_dtype(a, b)
        require(values.is_integer(dtype))
        name = name_of(dtype)

        def element(x: Int, places: Int) -> Int:
            if isinstance(places, int) and 0 <= places < integers.BITS[name]:
                return integers.wrap(by_power(x, 2**places), name)
            return integers.ranged(f"shift {direction}", name, x, places)

        return pointwise(element, a, b, dtype=dtype)


_shift("left", lambda x, power: x * power)
_shift("right", lambda x, power: x // power)


@means(aten.signbit.default)
def signbit(x: Tensor) -> Tensor:
    def element(a: Element) -> Bool:
        return floats.sign_bit(a) if x.dtype.is_floating_point else less(a, from_scalar(0, x.dtype), x.dtype)

    return pointwise(element, x, dtype=x.dtype, result=torch.bool)


@means(aten.copysign.Tensor, aten.copysign.Scalar)
def copysign(a: Tensor, b: Operand) -> Tensor:
    def element(x: Element, y: Element) -> Element:
        return ite(floats.sign_bit(y), floats.neg(floats.absolute(x)), floats.absolute(x))

    return pointwise(element, a, b, dtype=float_dtype(a, b))
