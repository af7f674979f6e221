"""Pointwise functions of floats about which nothing is known but that equal operands give equal results."""

from typing import Any

import torch

from fxproof.verify.arith.terms import apply
from fxproof.verify.elements import values
from fxproof.verify.elements.values import Element
from fxproof.verify.ops.promotion import Operand, float_dtype, pointwise
from fxproof.verify.ops.table import ZeroSign, aten, means
from fxproof.verify.scope import covers, require, rounds_by_layout
from fxproof.verify.tensors.tensor import Tensor


def function_of(name: str, *operands: Operand, dtype: torch.dtype | None = None, widens: bool = False) -> Tensor:
    """With `widens`, half precision is the float32 function, rounded once."""
    dtype = dtype or float_dtype(*operands)
    inner = values.compute_dtype(dtype) if widens else dtype
    rounds_by_layout()

    def element(*elements: Element) -> Element:
        result = values.unknown(name, inner, *(values.cast(x, dtype, inner) for x in elements))
        return values.cast(result, inner, dtype)

    return pointwise(element, *operands, dtype=dtype)


def _function(name: str, zero_sign: ZeroSign, *, takes_integers: bool = True, widens: bool = False) -> None:
    @means(getattr(aten, name).default, zero_sign=zero_sign)
    def meaning(x: Tensor) -> Tensor:
        require(takes_integers or x.dtype.is_floating_point)
        return function_of(name, x, widens=widens)


for _name in ("exp", "log", "cos", "sigmoid"):
    _function(_name, ZeroSign.LOST, widens=True)
for _name in ("sin", "tanh", "erf", "sqrt"):
    _function(_name, ZeroSign.KEPT, widens=True)
for _name in ("exp2", "log2", "log10", "cosh", "acos", "acosh", "erfc"):
    _function(_name, ZeroSign.LOST)
for _name in ("expm1", "log1p", "tan", "sinh", "asin", "asinh", "atan", "atanh", "erfinv"):
    _function(_name, ZeroSign.KEPT)
for _name in ("silu", "mish"):
    _function(_name, ZeroSign.KEPT, takes_integers=False)
_function("rsqrt", ZeroSign.SEEN)


@means(aten.gelu.default, zero_sign=ZeroSign.KEPT)
def gelu(x: Tensor, *, approximate: str) -> Tensor:
    require(x.dtype.is_floating_point, approximate in ("none", "tanh"))
    return function_of(f"gelu {approximate}", x)


@means(aten.atan2.default)
def atan2(a: Tensor, b: Tensor) -> Tensor:
    return function_of("atan2", a, b)


def _rounding(name: str) -> None:
    @means(getattr(aten, name).default, zero_sign=ZeroSign.KEPT)
    def meaning(x: Tensor) -> Tensor:
        covers(x.dtype is not torch.bool)

        def element(a: Any) -> Any:
            return apply(name, a.sort, a) if x.dtype.is_floating_point else a

        return pointwise(element, x, dtype=x.dtype)


for _name in ("floor", "ceil", "trunc", "round"):
    _rounding(_name)
