"""Polynomials with integer coefficients over numbered atoms. Trusted."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

Monomial: TypeAlias = tuple[int, ...]  # atom numbers, sorted, repeated for powers

MAX_PRODUCT = 4096  # pairs of monomials in one multiplication
MAX_DEGREE = 128
MAX_BITS = 8192


class Exhausted(Exception):
    """The work would pass a fixed limit."""


class Poly(dict[Monomial, int]):
    """Monomial -> nonzero coefficient. Never changed once built."""

    __slots__ = ("_hash",)
    _hash: int

    def __hash__(self) -> int:  # type: ignore[override]
        try:
            return self._hash
        except AttributeError:
            self._hash = hash(frozenset(self.items()))
            return self._hash

    def plus(self, other: Poly | int, times: int = 1) -> Poly:
        out = Poly(self)
        for m, c in other.items() if isinstance(other, Poly) else (((), other),):
            if total := out.get(m, 0) + c * times:
                out[m] = total
            else:
                out.pop(m, None)
        return out

    __add__ = plus

    def __sub__(self, other: Poly | int) -> Poly:
        return self.plus(other, -1)

    def __neg__(self) -> Poly:
        return Poly({m: -c for m, c in self.items()})

    def __mul__(self, other: Poly | int) -> Poly:
        if not isinstance(other, Poly):
            return Poly({m: c * other for m, c in self.items()} if other else ())
        if len(self) * len(other) > MAX_PRODUCT:
            raise Exhausted
        out = Poly()
        for m, c in self.items():
            for n, d in other.items():
                key = tuple(sorted(m + n)) if m and n else m or n
                total = out.get(key, 0) + c * d
                if len(key) > MAX_DEGREE or total.bit_length() > MAX_BITS:
                    raise Exhausted
                if total:
                    out[key] = total
                else:
                    del out[key]
        return out

    @property
    def constant(self) -> int | None:
        """The value, when there is no atom."""
        return self.get(()) if len(self) == 1 else None if self else 0

    def atoms(self) -> set[int]:
        return {atom for m in self for atom in m}


def constant(value: int) -> Poly:
    return Poly({(): value}) if value else Poly()


def variable(atom: int) -> Poly:
    return Poly({(atom,): 1})


def total(parts: Iterable[Poly]) -> Poly:
    out: dict[Monomial, int] = {}
    for part in parts:
        for m, c in part.items():
            out[m] = out.get(m, 0) + c
    return Poly({m: c for m, c in out.items() if c})
