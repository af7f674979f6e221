"""Sympy expressions, with torch's functions, as terms, and back. Trusted."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import sympy

from fxproof.verify._torch import sympy_functions as functions
from fxproof.verify.arith import terms
from fxproof.verify.arith.functions import (
    FUNCTIONS,
    MAX_POWER,
    absolute,
    as_condition,
    as_integer,
    ceildiv,
    choose,
    truncdiv,
)
from fxproof.verify.arith.terms import INT, Bool, Expr, Int, Term, and_, apply, eq, ite, le, ne, not_, or_

EXACT_IN_A_DOUBLE = 2**53


class Untranslatable(ValueError):
    """The expression is not integer arithmetic that terms can say."""


_NAMES: dict[type, str] = {
    **{getattr(functions, name): name for name in FUNCTIONS if hasattr(functions, name)},
    **{getattr(sympy, name): name for name in ("Abs", "Min", "Max", "Eq", "Ne", "Le", "Lt", "Ge", "Gt")},
    sympy.Mod: "PythonMod",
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
    **dict.fromkeys((sympy.ceiling, functions.CeilToInt), ceildiv),
    functions.TruncToInt: truncdiv,
}


class Reader:
    """Translates expressions, and collects in `needs` the conditions under which they do not divide by zero.

    `in_python` is for guards and sizes, which Python evaluates: there torch's `Mod` floors.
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
        if kind in (sympy.Add, sympy.Mul):
            return (terms.add if kind is sympy.Add else terms.mul)(*[self._integer(x, reached) for x in expr.args])
        if kind in _NAMES:
            function = FUNCTIONS["PythonMod" if kind is functions.Mod and self.in_python else _NAMES[kind]]
            return function.call([self._integer(x, reached) for x in expr.args], reached, self.needs)
        if kind in _ON_CONDITIONS:
            return _ON_CONDITIONS[kind](*[self._condition(x, reached) for x in expr.args])
        if kind is functions.Identity:
            return self.read(expr.args[0], reached)
        if kind in (functions.Where, sympy.ITE):
            return self._cases([(expr.args[1], expr.args[0]), (expr.args[2], sympy.true)], reached)
        if kind is sympy.Piecewise and expr.args[-1].cond is sympy.true:
            return self._cases([pair.args for pair in expr.args], reached)
        if kind in (sympy.Pow, functions.PowByNatural):
            if isinstance(power := expr.args[1], sympy.Integer) and 0 <= power <= MAX_POWER:
                return terms.mul(*[self._integer(expr.args[0], reached)] * int(power))
        elif kind in _ROUNDINGS:
            return self._rounded(expr, reached)
        raise Untranslatable(f"{kind.__name__} is not supported, in {str(expr)[:200]}")

    def _integer(self, expr: Any, reached: Bool) -> Int:
        return as_integer(self.read(expr, reached))

    def _condition(self, expr: Any, reached: Bool) -> Any:
        return as_condition(self.read(expr, reached))

    def _cases(self, cases: list[Any], reached: Bool) -> Expr:
        (value, test), *rest = cases
        if not rest:
            return self.read(value, reached)
        condition = self._condition(test, reached)
        then = self.read(value, and_(reached, condition))
        return choose(condition, then, self._cases(rest, and_(reached, not_(condition))))

    def _rounded(self, expr: Any, reached: Bool) -> Int:
        """A rounded fraction. In floats it is the integer result only while a double holds the numerator."""
        (inner,), rounding = expr.args, _ROUNDINGS[type(expr)]
        in_floats = inner.has(functions.IntTrueDiv, functions.FloatTrueDiv, functions.ToFloat, sympy.Float)
        parts = _float_fraction(inner) if in_floats else inner.as_numer_denom()
        x, d = (self._integer(part, reached) for part in parts)
        self.needs.append(terms.implies(reached, ne(d, 0)))
        if not in_floats:
            return rounding(x, d)
        exact = and_(le(absolute(x), EXACT_IN_A_DOUBLE - 1), le(absolute(d), EXACT_IN_A_DOUBLE))
        return ite(exact, rounding(x, d), apply(str(expr), INT, x, d))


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
