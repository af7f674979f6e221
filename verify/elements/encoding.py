"""Gives the element operators their meanings in Z3's theories, in steps from cheap to precise.

Each step may leave operators uninterpreted. That can only lose a proof, since the real operator is one interpretation.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

from fxproof.verify.arith.terms import (
    BOOL,
    INT,
    Bool,
    Expr,
    Term,
    apply,
    builtin,
    eq,
    implies,
    ite,
    ne,
    sort_of,
    symbol,
)
from fxproof.verify.arith.terms import rebuild as rebuilt
from fxproof.verify.elements import floats, folds, integers
from fxproof.verify.elements.bits import BITWISE, Bits
from fxproof.verify.elements.floats import FORMATS, REAL
from fxproof.verify.elements.values import is_constant
from fxproof.verify.scope import scope

_IEEE = {"add": "fp.add RNE", "mul": "fp.mul RNE", "div": "fp.div RNE", "neg": "fp.neg", "abs": "fp.abs"}
_IEEE |= {"less": "fp.lt", "equal": "fp.eq"}
_IEEE |= {name: f"fp.roundToIntegral {mode}" for name, mode in dict(floor="RTN", ceil="RTP", trunc="RTZ").items()}
_IEEE["round"] = "fp.roundToIntegral RNE"
_REAL = {"add": "+", "mul": "*", "neg": "-", "less": "<", "equal": "=", "from_int": "to_real"}
_CONVERSIONS = ("convert", "from_int", "truncate")
_MOST_CIRCUITS = 6  # multipliers and dividers that are worth handing to the SAT solver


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
        result = self.uninterpreted(x.name, self.sort(x.sort), *args)
        if dtype:
            self.facts.append(integers.fits(result, dtype))
        return result

    def uninterpreted(self, name: str, sort: str, *args: Expr) -> Term:
        result = apply(f"{name} {[*map(sort_of, args)]} {sort}", sort, *args)
        if name in ("add", "mul", "equal", "product") and not scope().nan_bits:
            self.facts.append(eq(result, apply(result.name, sort, *reversed(args))))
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


class BitPrecise(Encoding):
    """Floats are IEEE, but for the operators in `opaque`; integer elements are bit-vectors."""

    def __init__(self, opaque: frozenset[Term]) -> None:
        super().__init__()
        self.opaque, self.bits = opaque, Bits(self)

    def sort(self, sort: str) -> str:
        return "(_ FloatingPoint {} {})".format(*FORMATS[sort]) if sort in FORMATS else sort

    def _encode(self, x: Term) -> Any:
        if x.op in ("le", "eq") and sort_of(x.args[0]) == INT and (compared := self.bits.compare(x)) is not None:
            return compared
        operand = sort_of(x.args[0]) if x.args else ""
        if x.op != "apply" or x in self.opaque or not (x.sort in FORMATS or operand in FORMATS):
            return super()._encode(x)
        if (value := floats.value_of(x)) is not None:
            return _literal(value, x.sort, self.sort(x.sort))
        if x.name in _IEEE:
            return builtin(_IEEE[x.name], self.sort(x.sort), *map(self, x.args))
        if x.name in ("convert", "from_int"):
            source = self(x.args[0]) if x.name == "convert" else self.bits.whole(x.args[0])
            if source is not None:
                return builtin("(_ to_fp {} {}) RNE".format(*FORMATS[x.sort]), self.sort(x.sort), source)
        return super()._encode(x)


def _literal(value: float, name: str, sort: str) -> Term:
    widths = "{} {}".format(*FORMATS[name])
    if math.isnan(value):
        return builtin(f"(_ NaN {widths})", sort)
    if math.copysign(1, value) < 0:
        return builtin("fp.neg", sort, _literal(-value, name, sort))
    if math.isinf(value) or not value:
        return builtin(f"(_ +{'oo' if value else 'zero'} {widths})", sort)
    above, below = value.as_integer_ratio()
    return builtin(f"((_ to_fp {widths}) RNE (/ {above}.0 {below}.0))", sort)


def encodings(formulas: Sequence[Expr], shared: frozenset[Term]) -> Iterator[Encoding]:
    """The encodings worth trying. `shared` are the terms that both sides compute, whose insides rarely matter."""
    yield Encoding()
    if scope().nan_bits:
        return
    applied = [x for x in folds.outside_bodies(*formulas) if x.op == "apply"]
    names = {integers.name_and_dtype(x)[0] or x.name for x in applied}
    has_floats = any(x.sort in FORMATS for x in applied)
    if not names & {*BITWISE, "wrap"} and not (has_floats and (names & {*_IEEE, *_CONVERSIONS})):
        return
    arithmetic = [x for x in applied if x.name in ("add", "mul", "div")]
    circuits = [x for x in arithmetic if x.name != "add" and not any(map(is_constant, x.args))]
    opaque = frozenset(x for x in arithmetic if x in shared or x in circuits)
    if len(arithmetic) - len(opaque) <= 4 * _MOST_CIRCUITS:
        yield BitPrecise(opaque)
    if opaque and len(arithmetic) <= _MOST_CIRCUITS:
        yield BitPrecise(frozenset())
