"""Pointwise kernels on floats about which nothing is known but that equal operands give equal results.

Under the `fast` contract some are formulas of the others.
"""

from collections.abc import Callable
from typing import Any

import torch

from fxproof.verify._torch import OpOverload, inductor_fma, schema_of
from fxproof.verify.arith.terms import and_, apply, eq, ite
from fxproof.verify.elements import floats, values
from fxproof.verify.elements.floats import REAL, add, div, mul, neg, sub
from fxproof.verify.elements.values import Element
from fxproof.verify.ops.promotion import CPU, checked_scalar, float_dtype, pointwise, result_dtype
from fxproof.verify.ops.table import MEANINGS, ZeroSign, aten, means
from fxproof.verify.scope import covers, require, rounds_by_layout, scope, surely
from fxproof.verify.tensors.tensor import Tensor

SEEN, KEPT, LOST = ZeroSign.SEEN, ZeroSign.KEPT, ZeroSign.LOST
ONE = floats.constant(1, REAL)


def _defaults(names: str) -> tuple[OpOverload, ...]:
    return tuple(getattr(aten, name).default for name in names.split())


# In half precision these are the float32 kernel, rounded once. `sin`, `erf`, `sqrt` and `gelu` are not.
WIDENING = _defaults("exp exp2 expm1 log log2 log10 log1p cos tan acos asin atan tanh erfc sigmoid silu")
# What holds of the CPU's kernels, bit for bit.
EVEN, ODD, NEVER_NEGATIVE = _defaults("cos"), _defaults("sin tanh erf"), _defaults("exp sigmoid")


def real(op: OpOverload, *elements: Element) -> Element:
    """An op with no settings, on real numbers."""
    return _element(op, (...,) * len(elements), torch.float64, *elements)


def _sigmoid(x: Element) -> Element:
    return div(ONE, add(ONE, real(aten.exp.default, neg(x))))


_FORMULAS: dict[OpOverload, Callable[..., Element]] = {
    aten.sigmoid.default: _sigmoid,
    aten.silu.default: lambda x: mul(x, _sigmoid(x)),
    aten.rsqrt.default: lambda x: div(ONE, real(aten.sqrt.default, x)),
    aten.expm1.default: lambda x: sub(real(aten.exp.default, x), ONE),
    aten.log1p.default: lambda x: real(aten.log.default, add(ONE, x)),
    aten.tanh_backward.default: lambda g, y: mul(g, sub(ONE, mul(y, y))),
    aten.sigmoid_backward.default: lambda g, y: mul(g, mul(y, sub(ONE, y))),
    aten.silu_backward.default: lambda g, x: mul(mul(g, _sigmoid(x)), add(ONE, mul(x, sub(ONE, _sigmoid(x))))),
    aten.lerp.Tensor: lambda a, b, weight: add(a, mul(weight, sub(b, a))),
    aten.lerp.Scalar: lambda a, b, weight: add(a, mul(weight, sub(b, a))),
    aten.addcmul.default: lambda x, a, b, value: add(x, mul(value, mul(a, b))),
}


def _element(
    op: OpOverload, template: tuple[Any, ...], dtype: torch.dtype, *elements: Element, symmetric: bool = False
) -> Element:
    """`template` is the op's arguments, with `...` for each of the elements."""
    if values.is_exact(dtype) and op in _FORMULAS:
        operands = iter(elements)
        return _FORMULAS[op](*(next(operands) if x is ... else floats.constant(x, REAL) for x in template))
    inner = values.compute_dtype(dtype) if op in WIDENING else dtype
    ending = {KEPT: floats.KEEPS_ZEROS, LOST: floats.LOSES_ZEROS}.get(MEANINGS[op].zero_sign, "")

    def kernel(*operands: Element) -> Element:
        return values.unknown(f"{op} {template}{ending}", inner, *operands)

    @floats.through_choices
    def with_symmetry(x: Element) -> Element:
        if op in ODD and (size := floats.magnitude(x)) is not None:
            return neg(kernel(size))
        return kernel(floats.absolute(x)) if op in EVEN else kernel(x) if op in ODD else floats.absolute(kernel(x))

    compute = with_symmetry if symmetric and op in (*EVEN, *ODD, *NEVER_NEGATIVE) else kernel
    return values.cast(compute(*(values.cast(x, dtype, inner) for x in elements)), inner, dtype)


def _setting(x: Any, dtype: torch.dtype) -> Any:
    if x is None or isinstance(x, str):
        return x
    covers(isinstance(x, int | float) and not abs(x) > 2**24 and x == x, "this number")
    checked_scalar(x, dtype)
    return float(x) if type(x) is int and dtype.is_floating_point else x


def function_of(op: OpOverload, *args: Any, dtype: torch.dtype | None = None) -> Tensor:
    """The op's kernel, on all of the op's arguments. Numbers may stand for its tensors."""
    is_operand = [isinstance(a.type, torch.TensorType) for a in schema_of(op).arguments]
    operands = [x for x, flag in zip(args, is_operand, strict=True) if flag]
    to = dtype or float_dtype(*operands)
    template = tuple(... if flag else _setting(x, to) for x, flag in zip(args, is_operand, strict=True))
    rounds_by_layout(to.is_floating_point)
    on_cpu = all(x.device == CPU for x in operands if isinstance(x, Tensor))
    symmetric = on_cpu and not values.is_exact(to) and not scope().nan_bits
    return pointwise(lambda *elements: _element(op, template, to, *elements, symmetric=symmetric), *operands, dtype=to)


def _kernel(op: OpOverload, zero_sign: ZeroSign, *, takes_integers: bool) -> None:
    @means(op, zero_sign=zero_sign)
    def meaning(*args: Any) -> Tensor:
        dtypes = {x.dtype for x in args if isinstance(x, Tensor)}
        covers(takes_integers or (len(dtypes) == 1 and dtypes.pop().is_floating_point), "these dtypes")
        covers(all(x in ("none", "tanh") for x in args if isinstance(x, str)))
        return function_of(op, *args)


def _kernels(names: str, zero_sign: ZeroSign, *, takes_integers: bool) -> None:
    for name, _, overload in (name.partition(".") for name in names.split()):
        _kernel(getattr(getattr(aten, name), overload or "default"), zero_sign, takes_integers=takes_integers)


_kernels("exp exp2 log log2 log10 cos cosh acos acosh erfc sigmoid sinc i0", LOST, takes_integers=True)
_kernels("expm1 log1p sin tan sinh tanh asin asinh atan atanh erf erfinv sqrt", KEPT, takes_integers=True)
_kernels("rsqrt atan2 lgamma digamma", SEEN, takes_integers=True)
_kernels("silu mish gelu elu softplus hardswish hardsigmoid logaddexp hypot", KEPT, takes_integers=False)
_kernels("lerp.Tensor lerp.Scalar", KEPT, takes_integers=False)
_kernels("tanh_backward sigmoid_backward silu_backward softplus_backward", KEPT, takes_integers=False)


@means(aten.gelu_backward.default, zero_sign=KEPT)
def gelu_backward(gradient: Tensor, x: Tensor, *, approximate: str) -> Tensor:
    covers(gradient.dtype is x.dtype and x.dtype.is_floating_point and approximate in ("none", "tanh"))
    covers(gradient.rank == x.rank and surely(and_(*map(eq, gradient.sizes, x.sizes))), "operands that broadcast")
    return function_of(aten.gelu_backward.default, gradient, x, approximate)


@means(aten.addcmul.default, zero_sign=KEPT)
def addcmul(x: Tensor, a: Tensor, b: Tensor, *, value: values.Scalar) -> Tensor:
    dtype = result_dtype(x, a, b)
    require(dtype is not torch.bool)
    if dtype.is_floating_point:
        return function_of(aten.addcmul.default, x, a, b, value)
    scale = checked_scalar(value, dtype)
    return pointwise(lambda p, q, r: values.add(p, scale * q * r, dtype), x, a, b, dtype=dtype)


@means(aten.addcdiv.default)
def addcdiv(x: Tensor, a: Tensor, b: Tensor, *, value: values.Scalar) -> Tensor:
    dtype = x.dtype
    covers(dtype.is_floating_point and a.dtype is b.dtype is dtype and x.device == CPU, "these dtypes or this device")
    scale = checked_scalar(value, values.compute_dtype(dtype))

    def element(*elements: Element) -> Element:
        return values.in_compute_dtype(lambda p, q, r: add(p, div(mul(scale, q), r)), dtype, *elements)

    return pointwise(element, x, a, b, dtype=dtype)


@means(inductor_fma(), zero_sign=KEPT)
def fused_multiply_add(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Eager torch rounds the product, and Inductor does not."""
    covers(all(isinstance(x, Tensor) and x.dtype is a.dtype for x in (a, b, c)) and a.dtype.is_floating_point)
    rounds_by_layout()
    product = pointwise(lambda x, y: x, a, b, dtype=a.dtype)
    layout = pointwise(lambda x, y: x, product, c, dtype=a.dtype).layout
    if values.is_exact(a.dtype):
        return Tensor(layout, pointwise(lambda x, y, z: add(mul(x, y), z), a, b, c, dtype=a.dtype).element)
    return Tensor(layout, function_of(inductor_fma(), a, b, c).element)


def _rounding(name: str) -> None:
    @means(getattr(aten, name).default, zero_sign=KEPT)
    def meaning(x: Tensor) -> Tensor:
        covers(x.dtype is not torch.bool)
        return pointwise(lambda a: apply(name, a.sort, a) if x.dtype.is_floating_point else a, x, dtype=x.dtype)


for _name in ("floor", "ceil", "trunc", "round"):
    _rounding(_name)


@means(aten.round.decimals, zero_sign=KEPT)
def round_to(x: Tensor, *, decimals: int) -> Tensor:
    covers(decimals == 0 and x.dtype.is_floating_point, "these decimals")
    return MEANINGS[aten.round.default].compute(x)


@means(aten.frac.default, zero_sign=KEPT)
def frac(x: Tensor) -> Tensor:
    require(x.dtype.is_floating_point)
    return pointwise(lambda a: values.sub(a, apply("trunc", a.sort, a), x.dtype), x, dtype=x.dtype)


def _leaky(x: Tensor, scaled: Tensor, slope: values.Scalar) -> Tensor:
    covers(x.dtype.is_floating_point and scaled.dtype is x.dtype, "these dtypes")
    factor = checked_scalar(slope, values.compute_dtype(x.dtype))

    def element(a: Element, b: Element) -> Element:
        is_positive = floats.less(floats.constant(0, a.sort), a)
        return ite(is_positive, b, values.in_compute_dtype(lambda y: mul(y, factor), x.dtype, b))

    return pointwise(element, x, scaled, dtype=x.dtype)


@means(aten.leaky_relu.default, zero_sign=KEPT)
def leaky_relu(x: Tensor, negative_slope: values.Scalar) -> Tensor:
    return _leaky(x, x, negative_slope)


@means(aten.leaky_relu_backward.default, zero_sign=KEPT)
def leaky_relu_backward(gradient: Tensor, x: Tensor, negative_slope: values.Scalar, self_is_result: bool) -> Tensor:
    covers(not self_is_result or (isinstance(negative_slope, int | float) and negative_slope >= 0))
    return _leaky(x, gradient, negative_slope)
