"""Pointwise comparisons, bit operations, and ops that choose between elements."""

from collections.abc import Callable
from typing import Any

import torch

from fxproof.verify.arith.terms import Bool, Int, and_, ite, ne, not_, or_
from fxproof.verify.elements import floats, integers, values
from fxproof.verify.elements.values import Element, Scalar, at_most, cast, equal, from_scalar, less, name_of
from fxproof.verify.ops.promotion import Operand, checked_scalar, float_dtype, pointwise, result_dtype
from fxproof.verify.ops.table import ZeroSign, aten, means
from fxproof.verify.scope import covers, require
from fxproof.verify.tensors.tensor import Tensor, fresh

KEPT, LOST = ZeroSign.KEPT, ZeroSign.LOST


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


@means(aten.where.self, zero_sign=KEPT)
def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    covers(condition.dtype is torch.bool, "a condition that is not boolean")
    return pointwise(ite, condition, a, b, dtype=result_dtype(a, b), uncast=(0,))


@means(aten.masked_fill.Scalar, zero_sign=KEPT)
def masked_fill(x: Tensor, mask: Tensor, value: Scalar) -> Tensor:
    require(mask.dtype is torch.bool)
    filler = checked_scalar(value, x.dtype)
    filled = pointwise(lambda a, hidden: ite(hidden, filler, a), x, mask, dtype=x.dtype, uncast=(1,))
    return fresh(filled, filled.element)


def _extreme(name: str, *, greatest: bool) -> None:
    @means(getattr(aten, name).default, zero_sign=KEPT)
    def extreme(a: Tensor, b: Tensor) -> Tensor:
        dtype = result_dtype(a, b)

        def element(x: Element, y: Element) -> Element:
            best = values.extreme(name, x, y, dtype, greatest=greatest)
            if name.startswith("f") and dtype.is_floating_point:  # fmax and fmin skip a NaN
                return ite(floats.is_nan(x), y, ite(floats.is_nan(y), x, best))
            return best

        return pointwise(element, a, b, dtype=dtype)


for _name in ("maximum", "minimum", "fmax", "fmin"):
    _extreme(_name, greatest="max" in _name)


@means(aten.clamp.default, aten.clamp_min.default, aten.clamp_max.default, zero_sign=KEPT)
def clamp(x: Tensor, *, min: Scalar | None = None, max: Scalar | None = None) -> Tensor:  # noqa: A002
    bounds = [(bound, greatest) for bound, greatest in ((min, True), (max, False)) if bound is not None]
    require(bool(bounds))
    dtype = result_dtype(x, *(bound for bound, _ in bounds))
    covers(dtype is not torch.bool and all(bound == bound for bound, _ in bounds), "these bounds")
    limits = [(checked_scalar(bound, dtype), greatest) for bound, greatest in bounds]

    def element(a: Element) -> Element:
        for limit, greatest in limits:
            a = values.extreme(f"clamp {greatest} of {len(limits)}", a, limit, dtype, greatest=greatest)
        return a

    return pointwise(element, x, dtype=dtype)


@means(aten.relu.default, zero_sign=KEPT)
def relu(x: Tensor) -> Tensor:
    require(x.dtype is not torch.bool)
    return clamp(x, min=0)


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
