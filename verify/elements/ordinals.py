"""Floats as their places in the order of all floats, which settles comparisons and signs by linear arithmetic.

A float with a clear sign bit is the integer with the same bits, and its negation is `-1` minus that. Arithmetic stays
uninterpreted, with facts about signs, zeros, infinities and NaN.
"""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any

from fxproof.verify.arith.terms import INT, Bool, Int, Term, and_, eq, implies, ite, ne, not_, or_, sort_of
from fxproof.verify.elements import floats, integers
from fxproof.verify.elements.floats import FORMATS
from fxproof.verify.elements.uninterpreted import Encoding, signature
from fxproof.verify.scope import scope

_MOST_COMPARED = 12  # applications of one monotone function
_ROUNDINGS = ("floor", "ceil", "trunc", "round")


class Ordinal:
    def __init__(self, place: Int, sort: str) -> None:
        exponent_bits, precision = FORMATS[sort]
        self.place, self.sort = place, sort
        self.infinity = (2**exponent_bits - 1) << (precision - 1)
        self.sign_bit = 2 ** (exponent_bits + precision - 1)
        self.is_negative = place < 0
        self.size = ite(self.is_negative, -1 - place, place)
        self.rank = ite(self.is_negative, place + 1, place)  # the same for both zeros
        self.is_nan = or_(place > self.infinity, place < -1 - self.infinity)
        self.is_zero = and_(place >= -1, place <= 0)
        self.is_infinite = or_(eq(place, self.infinity), eq(place, -1 - self.infinity))

    def negated(self) -> Int:
        return -1 - self.place if scope().nan_bits else ite(self.is_nan, self.place, -1 - self.place)

    def exists(self) -> Bool:
        """Unless the bits of a NaN can be seen, there is only one."""
        low, high = (-self.sign_bit, self.sign_bit - 1) if scope().nan_bits else (-1 - self.infinity, self.infinity + 1)
        return and_(self.place >= low, self.place <= high)

    def resembles(self, other: Ordinal) -> Bool:
        """Equal, but for the sign of a zero and the bits of a NaN."""
        return or_(eq(self.place, other.place), and_(self.is_zero, other.is_zero), and_(self.is_nan, other.is_nan))


def place_of(value: float, sort: str) -> Int:
    size = floats.bits_of(floats.constant(abs(value), sort), "int64")
    return -1 - size if math.copysign(1, value) < 0 else size


class Ordinals(Encoding):
    def __init__(self) -> None:
        super().__init__()
        self._monotone: dict[Any, list[tuple[Ordinal, Ordinal]]] = defaultdict(list)

    def sort(self, sort: str) -> str:
        return INT if sort in FORMATS else sort

    def _float(self, x: Any) -> Ordinal:
        return Ordinal(self(x), x.sort)

    def _encode(self, x: Term) -> Any:
        if x.op == "apply" and (exact := self._exact(x)) is not None:
            return exact
        if x.sort not in FORMATS or x.op == "ite":
            return super()._encode(x)
        result = Ordinal(super()._encode(x), x.sort)
        self.facts.append(result.exists())
        if x.op == "apply":
            self.facts += self._laws(x, result)
        return result.place

    def _exact(self, x: Term) -> Any:
        if (value := floats.value_of(x)) is not None and not math.isnan(value):
            return place_of(value, x.sort)
        if x.name == "from bits" and scope().nan_bits:
            bits = self(x.args[0])
            return ite(bits < 0, -1 - bits - Ordinal(0, x.sort).sign_bit, bits)
        if not x.args or sort_of(x.args[0]) not in FORMATS:
            return None
        a = self._float(x.args[0])
        if x.name in ("less", "equal"):
            b = self._float(x.args[1])
            return and_(not_(a.is_nan), not_(b.is_nan), a.rank < b.rank if x.name == "less" else eq(a.rank, b.rank))
        if x.name in ("neg", "abs"):
            return a.negated() if x.name == "neg" else a.size
        if x.name == "sign_bit" and scope().nan_bits:
            return a.is_negative
        if integers.name_and_dtype(x)[0] == "bits" and scope().nan_bits:
            return ite(a.is_negative, a.size - a.sign_bit, a.place)
        return None

    def _laws(self, x: Term, r: Ordinal) -> list[Bool]:
        if (value := floats.value_of(x)) is not None:
            return [r.is_nan, implies(scope().nan_bits, eq(r.is_negative, math.copysign(1, value) < 0))]
        if x.name == "from_int":
            n = self(x.args[0])
            return [not_(r.is_nan), eq(r.is_negative, n < 0), eq(r.is_zero, eq(n, 0))]
        is_kernel = x.name.endswith((floats.KEEPS_ZEROS, floats.LOSES_ZEROS))
        if not is_kernel and x.name not in ("add", "mul", "product", "div", "convert", *_ROUNDINGS):
            return []
        args = [self._float(y) for y in x.args]
        if is_kernel:
            plain = self._applied(signature(x), r.sort, *(ite(a.is_zero, 0, a.place) for a in args))
            return [eq(r.place, plain.place) if x.name.endswith(floats.LOSES_ZEROS) else r.resembles(plain)]
        if x.name == "add":
            return self._sum(r, *args)
        return self._rounded(x.name, r, *args) if len(args) == 1 else self._scaled(x.name, r, *args)

    def _applied(self, name: str, sort: str, *places: Int) -> Ordinal:
        return Ordinal(self.uninterpreted(name, sort, *places), sort)

    def _sum(self, r: Ordinal, a: Ordinal, b: Ordinal) -> list[Bool]:
        mirrored = self._applied(f"add {[r.sort] * 2}", r.sort, a.negated(), b.negated())
        clash = and_(a.is_infinite, b.is_infinite, ne(a.is_negative, b.is_negative))
        laws = [eq(r.is_nan, or_(a.is_nan, b.is_nan, clash)), r.resembles(Ordinal(mirrored.negated(), r.sort))]
        laws.append(or_(r.is_nan, eq(r.is_zero, eq(a.rank, -b.rank))))
        for p, q in ((a, b), (b, a)):
            outweighs = or_(p.size > q.size, eq(p.is_negative, q.is_negative))
            laws += [implies(q.is_zero, r.resembles(p)), or_(r.is_nan, implies(p.is_infinite, eq(r.place, p.place)))]
            laws.append(or_(r.is_nan, implies(outweighs, eq(r.is_negative, p.is_negative))))
            if isinstance(q.place, int):
                laws += self._rising(("add", r.sort, q.place), p, r)
        return laws

    def _scaled(self, name: str, r: Ordinal, a: Ordinal, b: Ordinal) -> list[Bool]:
        shrinks, grows = (b.is_infinite, b.is_zero) if name == "div" else (b.is_zero, b.is_infinite)
        vanishes, explodes, one = or_(a.is_zero, shrinks), or_(a.is_infinite, grows), place_of(1, r.sort)
        laws = [
            eq(r.is_negative, ne(a.is_negative, b.is_negative)),
            eq(r.size, self._applied(f"size of {name}", r.sort, a.size, b.size).place),
            name == "div" or eq(r.size, self._applied(f"size of {name}", r.sort, b.size, a.size).place),
            implies(vanishes, r.is_zero),
            implies(explodes, r.is_infinite),
        ]
        for p, q in ((a, b), (b, a))[: 1 if name == "div" else 2]:
            laws.append(implies(eq(q.size, one), eq(r.size, p.size)))
            if name != "product" and isinstance(q.place, int) and q.place >= 0:
                laws += self._rising((name, r.sort, q.place), p, r)
        return [eq(r.is_nan, or_(a.is_nan, b.is_nan, and_(vanishes, explodes))), or_(r.is_nan, and_(*laws))]

    def _rounded(self, name: str, r: Ordinal, a: Ordinal) -> list[Bool]:
        laws = [eq(r.is_negative, a.is_negative), implies(a.is_zero, r.is_zero), implies(a.is_infinite, r.is_infinite)]
        if name not in ("floor", "ceil"):
            laws.append(eq(r.size, self._applied(f"size of {name} {a.sort}", r.sort, a.size).place))
        is_exact = name == "convert" and floats.holds_all(r.sort, a.sort)
        laws += [eq(r.is_zero, a.is_zero), eq(r.is_infinite, a.is_infinite)] * is_exact
        rising = self._rising((name, r.sort, a.sort), a, r, strictly=is_exact)
        return [eq(r.is_nan, a.is_nan), or_(r.is_nan, and_(*laws)), *rising]

    def _rising(self, function: Any, a: Ordinal, r: Ordinal, *, strictly: bool = False) -> list[Bool]:
        """Rounding keeps order, so this application of the function is ordered as the earlier ones are."""
        laws = []
        for b, s in self._monotone[function][:_MOST_COMPARED]:
            kept = eq if strictly else implies
            laws.append(
                or_(
                    r.is_nan,
                    s.is_nan,
                    and_(kept(a.rank <= b.rank, r.rank <= s.rank), kept(b.rank <= a.rank, s.rank <= r.rank)),
                )
            )
        self._monotone[function].append((a, r))
        return laws
