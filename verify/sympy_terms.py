"""Sympy expressions, with torch's functions, as terms, and back. Trusted."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import sympy
from torch.utils._sympy import functions

from fxproof.verify.arith import terms
from fxproof.verify.arith.terms import INT, Bool, Expr, Int, Term, and_, apply, eq, ite, le, ne, not_, or_

MAX_POWER = 64
EXACT_IN_A_DOUBLE = 2**53


class Untranslatable(ValueError):
    """The expression is not integer arithmetic that terms can say."""


def _absolute(x: Int) -> Int:
    return terms.maximum(x, -x)


def _is_dense(*args: Int) -> Int:
    """As torch has it: in a stable sort by stride, each stride is the product of the sizes before it."""
    rank = len(args) // 2
    sizes, strides = args[:rank], args[rank:]
    if rank == 1:
        return ite(or_(eq(strides[0], 1), le(sizes[0], 1)), 1, 0)

    def expected(k: int) -> Int:
        return terms.mul(*(ite(le(strides[j] + int(j > k), strides[k]), sizes[j], 1) for j in range(rank) if j != k))

    return ite(and_(*(or_(eq(sizes[k], 1), eq(strides[k], expected(k))) for k in range(rank))), 1, 0)


_ON_INTEGERS: dict[type, Callable[..., Expr]] = {
    sympy.Add: terms.add,
    sympy.Mul: terms.mul,
    sympy.Abs: _absolute,
    sympy.Le: le,
    sympy.Ge: lambda a, b: le(b, a),
    sympy.Lt: lambda a, b: not_(le(b, a)),
    sympy.Gt: lambda a, b: not_(le(a, b)),
    sympy.sign: lambda x: terms.maximum(-1, terms.minimum(x, 1)),
    functions.IsNonOverlappingAndDenseIndicator: _is_dense,
    **dict.fromkeys((sympy.Min, functions.Min), lambda *xs: reduce(terms.minimum, xs)),
    **dict.fromkeys((sympy.Max, functions.Max), lambda *xs: reduce(terms.maximum, xs)),
}
_ON_CONDITIONS: dict[type, Callable[..., Expr]] = {
    sympy.And: and_,
    sympy.Or: or_,
    sympy.Not: not_,
    sympy.Implies: terms.implies,
    sympy.Xor: lambda *xs: reduce(ne, xs),
    sympy.Equivalent: lambda first, *rest: and_(*(eq(first, x) for x in rest)),
}
_ROUNDINGS: dict[type, Callable[[Int, Int], Int]] = {
    **dict.fromkeys((sympy.floor, functions.FloorToInt), terms.floordiv),
    **dict.fromkeys((sympy.ceiling, functions.CeilToInt), lambda x, d: -terms.floordiv(-x, d)),
    functions.TruncToInt: lambda x, d: ite(eq(le(0, x), le(0, d)), terms.floordiv(x, d), -terms.floordiv(-x, d)),
}


class Reader:
    """Translates expressions, and collects in `needs` the conditions under which they do not divide by zero.

    Torch's `Mod` floors in Python and truncates in a kernel. With `in_python`, as for guards and sizes, it floors.
    Without, it has a value only where the two agree; `ModularIndexing`, which is for kernels, always so.
    """

    def __init__(self, in_python: bool) -> None:
        self.in_python = in_python
        self.needs: list[Bool] = []

    def read(self, expr: Any, reached: Bool = True) -> Expr:
        kind = type(expr)
        if expr is sympy.true or expr is sympy.false:
            return bool(expr)
        if isinstance(expr, sympy.Integer):
            return int(expr)
        if isinstance(expr, sympy.Symbol):
            if not expr.is_integer:
                raise Untranslatable(f"the symbol {expr} is not declared with integer=True")
            return terms.symbol(expr.name)
        if kind in _ON_INTEGERS:
            return _ON_INTEGERS[kind](*[self._integer(x, reached) for x in expr.args])
        if kind in _ON_CONDITIONS:
            return _ON_CONDITIONS[kind](*[self._condition(x, reached) for x in expr.args])
        if kind in (sympy.Eq, sympy.Ne):
            a, b = (self.read(x, reached) for x in expr.args)
            if terms.sort_of(a) == terms.sort_of(b):
                return eq(a, b) if kind is sympy.Eq else ne(a, b)
        elif kind is functions.Identity:
            return self.read(expr.args[0], reached)
        elif kind in (functions.Where, sympy.ITE):
            return self._cases([(expr.args[1], expr.args[0]), (expr.args[2], sympy.true)], reached)
        elif kind is sympy.Piecewise and expr.args[-1].cond is sympy.true:
            return self._cases([pair.args for pair in expr.args], reached)
        elif kind in (sympy.Pow, functions.PowByNatural):
            if isinstance(power := expr.args[1], sympy.Integer) and 0 <= power <= MAX_POWER:
                return terms.mul(*[self._integer(expr.args[0], reached)] * int(power))
        elif kind in _ROUNDINGS:
            return self._rounded(expr, reached)
        elif isinstance(
            expr, functions.FloorDiv | functions.PythonMod | functions.Mod | functions.ModularIndexing | sympy.Mod
        ):
            return self._division(expr, reached)
        raise Untranslatable(f"{kind.__name__} is not supported, in {str(expr)[:200]}")

    def _integer(self, expr: Any, reached: Bool) -> Int:
        value = self.read(expr, reached)
        return value if terms.sort_of(value) == INT else ite(value, 1, 0)  # type: ignore[arg-type]

    def _condition(self, expr: Any, reached: Bool) -> Any:
        value = self.read(expr, reached)
        return ne(value, 0) if terms.sort_of(value) == INT else value

    def _cases(self, cases: list[Any], reached: Bool) -> Expr:
        (value, test), *rest = cases
        if not rest:
            return self.read(value, reached)
        condition = self._condition(test, reached)
        sides = self.read(value, and_(reached, condition)), self._cases(rest, and_(reached, not_(condition)))
        if terms.sort_of(sides[0]) != terms.sort_of(sides[1]):
            raise Untranslatable(f"a choice between an integer and a condition is not supported, in {value}")
        return ite(condition, *sides)

    def _division(self, expr: Any, reached: Bool) -> Int:
        x, *divisors = (self._integer(arg, reached) for arg in expr.args)
        self.needs += [terms.implies(reached, ne(d, 0)) for d in divisors]
        d = divisors[-1]
        if isinstance(expr, functions.FloorDiv):
            return terms.floordiv(x, d)
        if isinstance(expr, functions.ModularIndexing):
            agree = and_(le(0, x), le(1, divisors[0]), le(1, d))
            return ite(agree, terms.mod(terms.floordiv(x, divisors[0]), d), apply("ModularIndexing", INT, x, *divisors))
        if isinstance(expr, functions.Mod) and not self.in_python:
            agree = or_(and_(le(0, x), le(1, d)), eq(terms.mod(x, d), 0))
            return ite(agree, terms.mod(x, d), apply("Mod", INT, x, d))
        return terms.mod(x, d)

    def _rounded(self, expr: Any, reached: Bool) -> Int:
        """A rounded fraction. In floats it is the integer result only while a double holds the numerator."""
        (inner,), rounding = expr.args, _ROUNDINGS[type(expr)]
        in_floats = inner.has(functions.IntTrueDiv, functions.FloatTrueDiv, functions.ToFloat, sympy.Float)
        parts = _float_fraction(inner) if in_floats else inner.as_numer_denom()
        x, d = (self._integer(part, reached) for part in parts)
        self.needs.append(terms.implies(reached, ne(d, 0)))
        if not in_floats:
            return rounding(x, d)
        exact = and_(le(_absolute(x), EXACT_IN_A_DOUBLE - 1), le(_absolute(d), EXACT_IN_A_DOUBLE))
        return ite(exact, rounding(x, d), apply(f"{type(expr).__name__} {sympy.srepr(inner)}", INT, x, d))


def _float_fraction(expr: Any) -> tuple[Any, Any]:
    """The integer numerator and denominator of at most one float operation."""

    def whole(x: Any) -> Any:
        if isinstance(x, sympy.Float) and float(x).is_integer():
            return sympy.Integer(int(float(x)))
        return x.args[0] if isinstance(x, functions.ToFloat) else x

    if isinstance(expr, functions.IntTrueDiv | functions.FloatTrueDiv):
        return whole(expr.args[0]), whole(expr.args[1])
    if isinstance(expr, sympy.Mul) and len(expr.args) == 2 and isinstance(expr.args[0], sympy.Float):
        numerator, denominator = float(expr.args[0]).as_integer_ratio()
        return numerator * whole(expr.args[1]), sympy.Integer(denominator)
    return whole(expr), sympy.S.One


_TO_SYMPY: dict[str, Callable[..., Any]] = {
    "add": sympy.Add,
    "mul": sympy.Mul,
    "floordiv": functions.FloorDiv,
    "mod": lambda x, d: (functions.Mod if x.is_nonnegative and d.is_positive else functions.PythonMod)(x, d),
    "min": functions.Min,
    "max": functions.Max,
    "ite": lambda c, a, b: sympy.Piecewise((a, c), (b, True)) if isinstance(a, sympy.Expr) else sympy.ITE(c, a, b),
    "le": sympy.Le,
    "eq": sympy.Eq,
    "not": sympy.Not,
    "and": sympy.And,
    "or": sympy.Or,
}


def to_sympy(root: Expr, symbols: Mapping[str, sympy.Symbol]) -> Any:
    done: dict[Term, Any] = {}

    def converted(x: Expr) -> Any:
        return done[x] if isinstance(x, Term) else sympy.sympify(x)

    for term in terms.subterms(root):
        if term.op == "symbol" and term.name in symbols:
            done[term] = symbols[term.name]
        elif term.op in _TO_SYMPY:
            done[term] = _TO_SYMPY[term.op](*map(converted, term.args))
        else:
            raise Untranslatable(f"{term.name} has no sympy form")
    return converted(root)
