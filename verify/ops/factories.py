"""Ops that make a tensor from numbers and sizes alone."""

from collections.abc import Callable, Sequence

import torch

from fxproof.verify.arith.terms import Int, and_, eq, ite, or_
from fxproof.verify.elements import values
from fxproof.verify.elements.integers import fits
from fxproof.verify.elements.values import MODELLED, Element, Scalar, cast, from_scalar, is_integer, scalar_dtype
from fxproof.verify.ops.promotion import CPU, checked_scalar, default_dtype, result_dtype
from fxproof.verify.ops.table import ZeroSign, aten, means, prims
from fxproof.verify.scope import Index, covers, decide, known, require, rounds_by_layout, surely
from fxproof.verify.tensors.layout import Layout, contiguous_strides, strides_like
from fxproof.verify.tensors.tensor import Tensor

Dtype = torch.dtype | None
Device = torch.device | None
Format = torch.memory_format | None


def _made(sizes: Sequence[Int], dtype: torch.dtype, device: Device, element: Callable[[Index], Element]) -> Tensor:
    require(*(size >= 0 for size in sizes))
    place = torch.device(device or CPU)
    covers(place.type in ("cpu", "meta") or place.index is not None, "the current device")
    return Tensor(Layout(tuple(sizes), contiguous_strides(sizes), dtype, place), element)


@means(aten.full.default, factory=True)
def full(size: Sequence[Int], fill_value: Scalar, *, dtype: Dtype = None, device: Device = None) -> Tensor:
    dtype = dtype or default_dtype(fill_value)
    value = checked_scalar(fill_value, dtype)
    return _made(size, dtype, device, lambda _: value)


@means(aten.scalar_tensor.default, factory=True)
def scalar_tensor(s: Scalar, *, dtype: Dtype, device: Device) -> Tensor:
    return full((), s, dtype=dtype or torch.get_default_dtype(), device=device)


@means(aten.new_full.default, factory=True, zero_sign=ZeroSign.LOST)
def new_full(x: Tensor, size: Sequence[Int], fill_value: Scalar, *, dtype: Dtype, device: Device) -> Tensor:
    return full(size, fill_value, dtype=dtype or x.dtype, device=device or x.device)


@means(aten.full_like.default, factory=True, zero_sign=ZeroSign.LOST)
def full_like(
    x: Tensor, fill_value: Scalar, *, dtype: Dtype = None, device: Device = None, memory_format: Format = None
) -> Tensor:
    filled = new_full(x, x.sizes, fill_value, dtype=dtype, device=device)
    return Tensor(filled.layout._replace(strides=strides_like(x.layout, memory_format)), filled.element)


@means(aten.fill.Scalar, factory=True, zero_sign=ZeroSign.LOST)
def fill(x: Tensor, value: Scalar) -> Tensor:
    return full_like(x, value)


@means(aten.zero.default, factory=True, zero_sign=ZeroSign.LOST)
def zero(x: Tensor) -> Tensor:
    return full_like(x, 0)


def _filled_with(value: float, plain: object, like: object, new: object) -> None:
    @means(plain, factory=True)
    def filled(size: Sequence[Int], *, dtype: Dtype, device: Device) -> Tensor:
        return full(size, value, dtype=dtype, device=device)

    @means(like, factory=True, zero_sign=ZeroSign.LOST)
    def filled_like(x: Tensor, *, dtype: Dtype, device: Device, memory_format: Format) -> Tensor:
        return full_like(x, value, dtype=dtype, device=device, memory_format=memory_format)

    @means(new, factory=True, zero_sign=ZeroSign.LOST)
    def new_filled(x: Tensor, size: Sequence[Int], *, dtype: Dtype, device: Device) -> Tensor:
        return new_full(x, size, value, dtype=dtype, device=device)


_filled_with(0.0, aten.zeros.default, aten.zeros_like.default, aten.new_zeros.default)
_filled_with(1.0, aten.ones.default, aten.ones_like.default, aten.new_ones.default)


@means(aten.eye.default, aten.eye.m, factory=True)
def eye(n: Int, m: Int | None = None, *, dtype: Dtype, device: Device) -> Tensor:
    to = dtype or torch.get_default_dtype()
    return _made([n, n if m is None else m], to, device, lambda i: cast(eq(*i), torch.bool, to))


@means(aten.arange.default, aten.arange.start, aten.arange.start_step, factory=True)
def arange(*, start: Scalar = 0, end: Scalar, step: Scalar = 1, dtype: Dtype, device: Device) -> Tensor:
    bounds, unit = _in_units(start, end, step)
    to = dtype or result_dtype(start, end, step)
    covers(to in MODELLED - {torch.bool} and (to.is_floating_point or result_dtype(start, end, step) is torch.int64))
    first, last, gap = bounds
    length = _length(first, last, gap)
    # Torch works the length out in doubles, unless the result is int64.
    small = and_(*(and_(x > -(2**52), x < 2**52) for x in bounds))
    covers(to is torch.int64 or surely(or_(small, and_(eq(first, 0), eq(gap, 1)))), "huge bounds")
    # Running out of memory is not modelled, and a result this long would.
    require(fits(first, "int64"), fits(gap, "int64"), or_(fits(last, "int64"), length > 2**60))
    if is_integer(to):
        return _made([length], to, device, lambda i: cast(first + i[0] * gap, torch.int64, to))
    # Vector kernels add the lane to a rounded base, which is exact only for small numbers.
    limit = round(1 / torch.finfo(to).eps)
    is_exact = values.is_exact(to) or and_(*(and_(x >= -limit, x <= limit) for x in bounds))
    is_exact = known(is_exact) or is_exact
    rounds_by_layout(is_exact is not True)

    def element(i: Index) -> Element:
        exact = values.mul(cast(first + i[0] * gap, torch.int64, to), from_scalar(unit, to), to)
        return ite(is_exact, exact, values.unknown(f"arange in steps of {unit}", to, *bounds, *i))

    return _made([length], to, device, element)


def _in_units(*bounds: Scalar) -> tuple[list[Int], float]:
    """The bounds as multiples of a power of two."""
    covers(all(scalar_dtype(x) is torch.int64 or isinstance(x, float) for x in bounds), "these bounds")
    fractions = [x for x in bounds if isinstance(x, float)]
    covers(all((x * 256).is_integer() and repr(x) != "-0.0" for x in fractions), "bounds that are rounded")
    scale = max((x.as_integer_ratio()[1] for x in fractions), default=1)
    return [int(x * scale) if isinstance(x, float) else x * scale for x in bounds], 1 / scale


def _length(start: Int, end: Int, step: Int) -> Int:
    if decide(step > 0):
        require(end >= start)
        return end - start if step == 1 else (end - start + step - 1) // step
    require(step < 0, end <= start)
    return (start - end - step - 1) // -step


@means(prims.iota.default, factory=True)
def iota(length: Int, *, start: Int, step: Int, dtype: torch.dtype, device: Device) -> Tensor:
    covers(is_integer(dtype), "this dtype")
    covers(surely(length >= 0), "a length that may be negative")
    steps = arange(start=start, end=start + length * step, step=step, dtype=dtype, device=device)
    return _made([length], dtype, device, steps.element)
