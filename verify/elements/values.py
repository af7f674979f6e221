"""Arithmetic on the elements of any modelled dtype. Operands already have that dtype."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from fxproof.verify.arith import terms
from fxproof.verify.arith.terms import BOOL, INT, Bool, Expr, Term, and_, apply, eq, ite, not_, or_
from fxproof.verify.elements import floats, integers
from fxproof.verify.scope import covers, scope
from fxproof.verify.verdict import Contract

Element = Any
Scalar = bool | int | float | Term  # a Python number, or a symbolic one
MODELLED = frozenset(getattr(torch, name) for name in ("bool", *integers.RANGES, *floats.FORMATS))


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def is_integer(dtype: torch.dtype) -> bool:
    return name_of(dtype) in integers.RANGES


def is_half(dtype: torch.dtype) -> bool:
    return name_of(dtype) in floats.HALVES


def is_exact(dtype: torch.dtype) -> bool:
    """Whether sums and products of this dtype may be regrouped."""
    return not dtype.is_floating_point or scope().contract is Contract.FAST


def sort_of(dtype: torch.dtype) -> str:
    """Elements of a dtype that is not modelled can be moved, and nothing else."""
    name = name_of(dtype)
    if name in floats.FORMATS and scope().contract is Contract.FAST:
        return floats.REAL
    return BOOL if dtype is torch.bool else INT if name in integers.RANGES else name


def unknown(name: str, dtype: torch.dtype, *args: Expr) -> Term:
    """An element of this dtype, of which nothing is known but that it is a function of `args`."""
    return integers.ranged(name, name_of(dtype), *args) if is_integer(dtype) else apply(name, sort_of(dtype), *args)


def scalar_dtype(x: Scalar) -> torch.dtype:
    """The dtype that holds a Python number without loss."""
    covers(isinstance(x, bool | int | float | Term), f"a scalar such as {x!r}")
    sort = "float" if isinstance(x, float) else terms.sort_of(x)
    return {BOOL: torch.bool, INT: torch.int64}.get(sort, torch.float64)


def from_scalar(x: Scalar, dtype: torch.dtype) -> Element:
    source = scalar_dtype(x)
    covers(not isinstance(x, int) or x in integers.RANGES["int64"], "an integer beyond int64")
    return cast(floats.constant(x, sort_of(source)) if isinstance(x, float) else x, source, dtype)


def cast(x: Element, source: torch.dtype, target: torch.dtype) -> Element:
    if source is target:
        return x
    covers(source in MODELLED and target in MODELLED, f"a cast from {source} to {target}")
    if source is torch.bool:
        return ite(x, from_scalar(1, target), from_scalar(0, target))
    if target is torch.bool:
        return not_(equal(x, from_scalar(0, source), source))
    if isinstance(x, Term) and x.op == "ite" and all(map(is_constant, x.args[1:])):
        return ite(x.args[0], *(cast(y, source, target) for y in x.args[1:]))  # type: ignore[arg-type]
    if source.is_floating_point:
        return floats.convert(x, sort_of(target)) if target.is_floating_point else _truncated(x, target)
    return _as_float(x, target) if target.is_floating_point else integers.wrap(x, name_of(target))


def reinterpret(x: Element, source: torch.dtype, target: torch.dtype) -> Element:
    """The same bits as another dtype of the same width."""
    if not source.is_floating_point and not target.is_floating_point:
        return cast(x, source, target)
    covers(scope().contract is not Contract.FAST, "the bits of a real number")
    signed = getattr(torch, f"int{8 * source.itemsize}")
    if isinstance(x, Term) and x.op == "ite":
        return ite(x.args[0], *(reinterpret(y, source, target) for y in x.args[1:]))  # type: ignore[arg-type]
    bits = floats.bits_of(x, name_of(signed)) if source.is_floating_point else x
    return floats.from_bits(bits, name_of(target)) if target.is_floating_point else bits


def is_constant(x: Element) -> bool:
    return not isinstance(x, Term) or floats.value_of(x) is not None


def _truncated(x: Term, dtype: torch.dtype) -> Element:
    """Out of range the result is undefined in C++, and unknown here."""
    value = floats.value_of(x)
    if value is not None and math.isfinite(value) and int(value) in integers.RANGES[name_of(dtype)]:
        return int(value)
    return unknown("truncate", dtype, x)


def _as_float(x: Element, target: torch.dtype) -> Element:
    via = sort_of(compute_dtype(target))  # torch's half types are built from a float
    return floats.convert(floats.constant(x, via) if isinstance(x, int) else apply("from_int", via, x), sort_of(target))


def compute_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if is_half(dtype) else dtype


def in_compute_dtype(compute: Callable[..., Element], dtype: torch.dtype, *operands: Element) -> Element:
    wide = compute_dtype(dtype)
    return cast(compute(*(cast(x, dtype, wide) for x in operands)), wide, dtype)


def add(a: Element, b: Element, dtype: torch.dtype) -> Element:
    if dtype.is_floating_point:
        return in_compute_dtype(floats.add, dtype, a, b)
    return or_(a, b) if dtype is torch.bool else integers.wrap(a + b, name_of(dtype))


def sub(a: Element, b: Element, dtype: torch.dtype) -> Element:
    if dtype.is_floating_point:
        return in_compute_dtype(floats.sub, dtype, a, b)
    return integers.wrap(a - b, name_of(dtype))


def mul(a: Element, b: Element, dtype: torch.dtype) -> Element:
    if dtype.is_floating_point:
        return in_compute_dtype(floats.mul, dtype, a, b)
    return and_(a, b) if dtype is torch.bool else integers.wrap(a * b, name_of(dtype))


def neg(x: Element, dtype: torch.dtype) -> Element:
    return floats.neg(x) if dtype.is_floating_point else integers.wrap(-x, name_of(dtype))


def less(a: Element, b: Element, dtype: torch.dtype) -> Bool:
    if dtype.is_floating_point:
        return floats.less(a, b)
    return and_(not_(a), b) if dtype is torch.bool else a < b


def equal(a: Element, b: Element, dtype: torch.dtype) -> Bool:
    return floats.equal(a, b) if dtype.is_floating_point else eq(a, b)


def at_most(a: Element, b: Element, dtype: torch.dtype) -> Bool:
    return or_(floats.less(a, b), floats.equal(a, b)) if dtype.is_floating_point else not_(less(b, a, dtype))


def extreme(name: str, a: Element, b: Element, dtype: torch.dtype, *, greatest: bool) -> Element:
    if dtype.is_floating_point:
        return floats.extreme(name, a, b, greatest=greatest)
    if dtype is torch.bool:
        return or_(a, b) if greatest else and_(a, b)
    return terms.maximum(a, b) if greatest else terms.minimum(a, b)
