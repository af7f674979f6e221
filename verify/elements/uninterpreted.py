"""The cheapest encoding of elements for Z3, on which the precise ones build."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

from fxproof.verify.arith.terms import BOOL, Bool, Expr, Term, apply, builtin, eq, implies, ite, ne, sort_of, symbol
from fxproof.verify.arith.terms import rebuild as rebuilt
from fxproof.verify.elements import floats, folds, integers
from fxproof.verify.elements.floats import REAL
from fxproof.verify.scope import scope

_REAL = {"add": "+", "mul": "*", "neg": "-", "less": "<", "equal": "=", "from_int": "to_real"}


def signature(x: Term) -> str:
    """An encoding may give several sorts one representation, so a function is named by its operands' own sorts too."""
    return f"{x.name} {[*map(sort_of, x.args)]}"


class Encoding:
    """Floats are uninterpreted, or real under `fast`; integers are mathematical."""

    def __init__(self) -> None:
        self.facts: list[Bool] = []  # true of the functions that stay uninterpreted
        self._done: dict[Term, Any] = {}

    def __call__(self, x: Expr) -> Any:
        if not isinstance(x, Term):
            return x
        if x not in self._done:
            self._done[x] = self._encode(x)
        return self._done[x]

    def sort(self, sort: str) -> str:
        return sort

    def _encode(self, x: Term) -> Any:
        if folds.parse(x):
            return symbol(f"#fold{len(self._done)}", self.sort(x.sort))
        args = [self(y) for y in x.args]
        if x.op == "symbol":
            return symbol(x.name, self.sort(x.sort))
        if x.op != "apply":
            return rebuilt(x, args)
        name, dtype = integers.name_and_dtype(x)
        if name == "wrap":
            return integers.wrapped(args[0], dtype)
        if REAL in (x.sort, *map(sort_of, args)) and (real := self._real(x, args)) is not None:
            return real
        result = self.uninterpreted(signature(x), x.sort, *args)
        if dtype:
            self.facts.append(integers.fits(result, dtype))
        return result

    def uninterpreted(self, name: str, sort: str, *args: Expr) -> Term:
        result = apply(f"{name} {[*map(sort_of, args)]} {sort}", self.sort(sort), *args)
        if name.partition(" ")[0] in ("equal", *("add", "mul", "product") * (not scope().nan_bits)):
            self.facts.append(eq(result, apply(result.name, result.sort, *reversed(args))))
        return result

    def _real(self, x: Term, args: list[Any]) -> Any:
        zero, one = builtin("0.0", REAL), builtin("1.0", REAL)
        if (value := floats.value_of(x)) is not None and math.isfinite(value):
            size = builtin("/", REAL, *(builtin(f"{n}.0", REAL) for n in Fraction(abs(value)).as_integer_ratio()))
            return builtin("-", REAL, size) if value < 0 else size
        if x.name == "abs":
            return ite(builtin("<", BOOL, args[0], zero), builtin("-", REAL, args[0]), args[0])
        if x.name == "inverse":
            inverse = apply("inverse", REAL, args[0])
            self.facts.append(implies(ne(args[0], zero), eq(builtin("*", REAL, inverse, args[0]), one)))
            return inverse
        return builtin(_REAL[x.name], x.sort, *args) if x.name in _REAL else None
