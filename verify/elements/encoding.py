"""Gives the element operators their meanings in Z3's theories, in steps from cheap to precise.

Each step may leave operators uninterpreted. That can only lose a proof, since the real operator is one interpretation.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from fxproof.verify.arith.terms import (
    INT,
    Expr,
    Term,
    builtin,
    sort_of,
)
from fxproof.verify.elements import floats, folds, integers
from fxproof.verify.elements.bits import BITWISE, Bits
from fxproof.verify.elements.floats import FORMATS
from fxproof.verify.elements.ordinals import Ordinals
from fxproof.verify.elements.uninterpreted import Encoding
from fxproof.verify.elements.values import is_constant
from fxproof.verify.scope import scope

_IEEE = {"add": "fp.add RNE", "mul": "fp.mul RNE", "div": "fp.div RNE", "neg": "fp.neg", "abs": "fp.abs"}
_IEEE |= {"less": "fp.lt", "equal": "fp.eq"}
_IEEE |= {name: f"fp.roundToIntegral {mode}" for name, mode in dict(floor="RTN", ceil="RTP", trunc="RTZ").items()}
_IEEE["round"] = "fp.roundToIntegral RNE"
_CONVERSIONS = ("convert", "from_int", "truncate")
_MOST_CIRCUITS = 6  # multipliers and dividers that are worth handing to the SAT solver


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
    applied = [x for x in folds.outside_bodies(*formulas) if x.op == "apply"]
    names = {integers.name_and_dtype(x)[0] or x.name for x in applied}
    has_floats = any(x.sort in FORMATS for x in applied)
    if has_floats:
        yield Ordinals()
    if scope().nan_bits and has_floats:
        return
    if not names & {*BITWISE, "wrap"} and not (has_floats and (names & {*_IEEE, *_CONVERSIONS})):
        return
    arithmetic = [x for x in applied if x.name in ("add", "mul", "div")]
    circuits = [x for x in arithmetic if x.name != "add" and not any(map(is_constant, x.args))]
    opaque = frozenset(x for x in arithmetic if x in shared or x in circuits)
    if len(arithmetic) - len(opaque) <= 4 * _MOST_CIRCUITS:
        yield BitPrecise(opaque)
    if opaque and len(arithmetic) <= _MOST_CIRCUITS:
        yield BitPrecise(frozenset())
