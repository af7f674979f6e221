"""Pointwise ops that choose between elements."""

import math

import torch

from fxproof.verify.arith.terms import ite
from fxproof.verify.elements import floats, values
from fxproof.verify.elements.values import Element, Scalar, at_most
from fxproof.verify.ops.factories import full
from fxproof.verify.ops.promotion import CPU, checked_scalar, is_exactly, pointwise, result_dtype
from fxproof.verify.ops.table import ZeroSign, aten, means
from fxproof.verify.scope import covers, require, rounds_by_layout
from fxproof.verify.tensors.layout import strides_like
from fxproof.verify.tensors.tensor import Tensor, fresh

KEPT = ZeroSign.KEPT
_IS_X86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")


@means(aten.where.self, zero_sign=KEPT)
def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    covers(condition.dtype is torch.bool, "a condition that is not boolean")
    return pointwise(ite, condition, a, b, dtype=result_dtype(a, b), uncast=(0,))


@means(aten.where.ScalarSelf, aten.where.ScalarOther, aten.where.Scalar, zero_sign=KEPT)
def where_with_numbers(condition: Tensor, a: Tensor | Scalar, b: Tensor | Scalar) -> Tensor:
    dtype = result_dtype(a, b)
    x, y = (n if isinstance(n, Tensor) else full((), n, dtype=dtype, device=condition.device) for n in (a, b))
    return where(condition, x, y)


def filler_of(value: Tensor | Scalar, x: Tensor) -> Tensor:
    """The element that `fill` and its like write into `x`, as a 0-dim tensor."""
    if isinstance(value, Tensor):
        require(value.rank == 0)
        covers(value.dtype is x.dtype and value.device == x.device, "a value of another dtype or device")
        return value
    element = checked_scalar(value, x.dtype)
    return fresh(x, lambda _: element, ())


@means(aten.masked_fill.Scalar, aten.masked_fill.Tensor, zero_sign=KEPT)
def masked_fill(x: Tensor, mask: Tensor, value: Tensor | Scalar) -> Tensor:
    require(mask.dtype is torch.bool)
    filler = filler_of(value, x)
    filled = pointwise(lambda a, hidden: ite(hidden, filler[()], a), x, mask, dtype=x.dtype, uncast=(1,))
    return fresh(filled, filled.element)


@means(aten.fill.Tensor, zero_sign=KEPT)
def fill(x: Tensor, value: Tensor) -> Tensor:
    filler = filler_of(value, x)
    return fresh(x, lambda _: filler[()], strides=strides_like(x.layout))


def _extreme(name: str, *, greatest: bool) -> None:
    @means(getattr(aten, name).default, zero_sign=KEPT)
    def extreme(a: Tensor, b: Tensor) -> Tensor:
        dtype = result_dtype(a, b)
        rounds_by_layout(dtype.is_floating_point)  # the vector kernel and its tail pick different zeros

        def element(x: Element, y: Element) -> Element:
            best = values.extreme(name, x, y, dtype, greatest=greatest)
            if name.startswith("f") and dtype.is_floating_point:  # fmax and fmin skip a NaN
                return ite(floats.is_nan(x), y, ite(floats.is_nan(y), x, best))
            return best

        return pointwise(element, a, b, dtype=dtype)


for _name in ("maximum", "minimum", "fmax", "fmin"):
    _extreme(_name, greatest="max" in _name)


@means(aten.clamp.default, aten.clamp_min.default, aten.clamp_max.default, zero_sign=KEPT)
def clamp(x: Tensor, *, min: Scalar | None = None, max: Scalar | None = None) -> Tensor:
    bounds = [(bound, greatest) for bound, greatest in ((min, True), (max, False)) if bound is not None]
    require(bool(bounds))
    dtype = result_dtype(x, *(bound for bound, _ in bounds))
    covers(dtype is not torch.bool and all(bound == bound for bound, _ in bounds), "these bounds")
    limits = [(checked_scalar(bound, dtype), greatest) for bound, greatest in bounds]
    keeps_its_zero = dtype.is_floating_point and x.device == CPU and _IS_X86
    rounds_by_layout(dtype.is_floating_point and not keeps_its_zero)

    def element(a: Element) -> Element:
        for limit, greatest in limits:
            if keeps_its_zero:
                a = ite(floats.less(a, limit) if greatest else floats.less(limit, a), limit, a)
            else:
                a = values.extreme(f"clamp {greatest} of {len(limits)}", a, limit, dtype, greatest=greatest)
        return a

    return pointwise(element, x, dtype=dtype)


@means(aten.clamp.Tensor, aten.clamp_min.Tensor, aten.clamp_max.Tensor, zero_sign=KEPT)
def clamp_by_tensors(x: Tensor, *, min: Tensor | None = None, max: Tensor | None = None) -> Tensor:
    bounds = {name: bound for name, bound in (("maximum", min), ("minimum", max)) if bound is not None}
    require(bool(bounds))
    dtype = result_dtype(x, *bounds.values())
    covers(dtype is not torch.bool, "these bounds")
    rounds_by_layout(dtype.is_floating_point)

    def element(a: Element, *limits: Element) -> Element:
        for name, limit in zip(bounds, limits, strict=True):
            a = values.extreme(name, a, limit, dtype, greatest=name == "maximum")
        return a

    return pointwise(element, x, *bounds.values(), dtype=dtype)


@means(aten.relu.default, zero_sign=KEPT)
def relu(x: Tensor) -> Tensor:
    require(x.dtype is not torch.bool)
    return clamp(x, min=0)


@means(aten.hardtanh.default, zero_sign=KEPT)
def hardtanh(x: Tensor, min_val: Scalar, max_val: Scalar) -> Tensor:
    covers(x.dtype is not torch.bool and result_dtype(x, min_val, max_val) is x.dtype, "these bounds")
    return fresh(x, clamp(x, min=min_val, max=max_val).element, strides=strides_like(x.layout))


def _bound(number: Scalar, x: Tensor) -> Element:
    """Kernels differ in whether they round a bound to half precision before they compare with it."""
    covers(x.dtype is not torch.bool and (not values.is_half(x.dtype) or is_exactly(number, x.dtype)), "this bound")
    return checked_scalar(number, x.dtype)


def _thresholded(x: Tensor, threshold: Scalar, value: Scalar, other: Tensor) -> Tensor:
    covers(other.dtype is x.dtype, "these dtypes")
    limit, filler = _bound(threshold, x), checked_scalar(value, x.dtype)
    return pointwise(lambda a, b: ite(at_most(a, limit, x.dtype), filler, b), x, other, dtype=x.dtype)


@means(aten.threshold.default, zero_sign=KEPT)
def thresholded(x: Tensor, threshold: Scalar, value: Scalar) -> Tensor:
    return _thresholded(x, threshold, value, x)


@means(aten.threshold_backward.default, zero_sign=KEPT)
def threshold_backward(gradient: Tensor, x: Tensor, threshold: Scalar) -> Tensor:
    return _thresholded(x, threshold, 0, gradient)


@means(aten.heaviside.default, zero_sign=KEPT)
def heaviside(x: Tensor, at_zero: Tensor) -> Tensor:
    require(at_zero.dtype is x.dtype)
    zero, one = (values.from_scalar(n, x.dtype) for n in (0, 1))

    def element(a: Element, b: Element) -> Element:
        return ite(values.equal(a, zero, x.dtype), b, ite(values.less(zero, a, x.dtype), one, zero))

    return pointwise(element, x, at_zero, dtype=x.dtype)


@means(aten.nan_to_num.default, zero_sign=KEPT)
def nan_to_num(x: Tensor, nan: float | None, posinf: float | None, neginf: float | None) -> Tensor:
    covers(x.dtype.is_floating_point, "this dtype")
    most = torch.finfo(x.dtype).max
    numbers = (0.0 if nan is None else nan, most if posinf is None else posinf, -most if neginf is None else neginf)
    for_nan, high, low, infinity = (checked_scalar(n, x.dtype) for n in (*numbers, math.inf))

    def element(a: Element) -> Element:
        finite = ite(floats.equal(a, infinity), high, ite(floats.equal(a, floats.neg(infinity)), low, a))
        return ite(floats.is_nan(a), for_nan, finite)

    return fresh(x, pointwise(element, x, dtype=x.dtype).element, strides=strides_like(x.layout))
