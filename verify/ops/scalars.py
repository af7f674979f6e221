"""Python arithmetic on sizes, and the ops that read a tensor's metadata."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from fxproof.verify.arith import terms
from fxproof.verify.arith.terms import BOOL, INT, Bool, Int, Term, and_, apply, eq, ite, ne, not_, or_
from fxproof.verify.elements import floats
from fxproof.verify.elements.values import Scalar, sort_of
from fxproof.verify.ops.table import ZeroSign, aten, means
from fxproof.verify.scope import covers, larger, require, smaller, surely
from fxproof.verify.tensors.indices import axis
from fxproof.verify.tensors.tensor import Tensor

LOST = ZeroSign.LOST


@means(aten.sym_size.int, factory=True, zero_sign=LOST)
def size(x: Tensor, dim: Int) -> Int:
    require(x.rank > 0)
    return x.sizes[axis(dim, x.rank)]


@means(aten.sym_numel.default, factory=True, zero_sign=LOST)
def numel(x: Tensor) -> Int:
    return terms.mul(*x.sizes)


@means(aten.sym_stride.int, factory=True, zero_sign=LOST)
def stride(x: Tensor, dim: Int) -> Int:
    covers(surely(and_(size(x, dim) > 1, numel(x) > 0)), "a stride that reaches no element")
    return x.strides[axis(dim, x.rank)]


def _sort(x: Any) -> str:
    covers(isinstance(x, int | float | Term), "operands that are not numbers")
    return sort_of(torch.float64) if isinstance(x, float) else terms.sort_of(x)


def _unknown(op: Any, sort: str, *args: Scalar) -> Term:
    """A function of these numbers that may raise."""
    name = f"python {op.__name__} of {[*map(_sort, args)]}"
    operands = [floats.constant(x, _sort(x)) if isinstance(x, float) else x for x in args]
    require(apply(f"{name} runs", BOOL, *operands))
    return apply(name, sort, *operands)


def _on(sort: str, op: Any, compute: Callable[..., Any], *, tests: bool = False) -> None:
    """`compute` is the op on operands of this sort. On floats it is an unknown function."""

    @means(op)
    def meaning(*args: Scalar) -> Any:
        sorts = {*map(_sort, args)}
        if sorts == {sort}:
            return compute(*args)
        real = sort_of(torch.float64)
        covers(sort == INT and real in sorts and BOOL not in sorts, "operands of these types")
        return _unknown(op, BOOL if tests else real, *args)


def _dividing(compute: Callable[[Int, Int], Int]) -> Callable[[Int, Int], Int]:
    def divide(a: Int, b: Int) -> Int:
        require(ne(b, 0))
        return compute(a, b)

    return divide


def _power(base: Int, exponent: Int) -> Int:
    covers(exponent in range(17) if isinstance(exponent, int) else False, "this exponent")
    return terms.mul(*[base] * exponent)  # type: ignore[operator]


for _op in (operator.add, operator.sub, operator.mul, operator.neg):
    _on(INT, _op, _op)
for _op in (operator.lt, operator.le, operator.gt, operator.ge):
    _on(INT, _op, _op, tests=True)
_on(INT, operator.eq, eq, tests=True)
_on(INT, operator.ne, ne, tests=True)
_on(INT, operator.floordiv, _dividing(terms.floordiv))
_on(INT, operator.mod, _dividing(terms.mod))
_on(INT, operator.pow, _power)
_on(INT, operator.abs, lambda a: larger(a, -a))
_on(INT, torch.sym_max, larger)
_on(INT, torch.sym_min, smaller)
_on(INT, operator.truediv, lambda a, b: _unknown(operator.truediv, sort_of(torch.float64), a, b))
_on(INT, torch.sym_float, lambda a: apply("from_int", sort_of(torch.float64), a))
_on(BOOL, operator.and_, and_)
_on(BOOL, operator.or_, or_)
_on(BOOL, operator.not_, not_)
_on(BOOL, torch.sym_not, not_)


@means(torch.sym_sum)
def sym_sum(*args: Sequence[Int] | Int) -> Int:
    addends = [x for part in args for x in (part if isinstance(part, Sequence) else [part])]
    covers(all(_sort(x) == INT for x in addends), "operands that are not integers")
    return terms.add(*addends)


@means(torch.sym_ite)
def sym_ite(condition: Bool, a: Int, b: Int) -> Any:
    covers(_sort(condition) == BOOL and _sort(a) == _sort(b) and _sort(a) in (INT, BOOL))
    return ite(condition, a, b)


def _to_integer(op: Any) -> None:
    @means(op)
    def meaning(x: Scalar) -> Any:
        return x if _sort(x) == INT else _unknown(op, INT, x)


for _rounding in (math.floor, math.ceil, math.trunc, torch.sym_int):
    _to_integer(_rounding)
