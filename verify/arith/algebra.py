"""Taking polynomials apart, for the search. Not trusted."""

from __future__ import annotations

import math
from collections.abc import Iterable

from fxproof.verify.arith.polynomials import Monomial, Poly


def degree_order(m: Monomial) -> tuple[int, Monomial]:
    return len(m), m[::-1]


def without(m: Monomial, factor: Monomial) -> Monomial | None:
    """`m / factor`, when that is a monomial."""
    for atom in factor:
        if atom not in m:
            return None
        at = m.index(atom)
        m = m[:at] + m[at + 1 :]
    return m


def shared(m: Monomial, other: Monomial) -> Monomial:
    """The greatest common factor."""
    return tuple(atom for at, atom in enumerate(m) if m[: at + 1].count(atom) <= other.count(atom))


def content(polynomials: Iterable[Poly]) -> Poly:
    """The greatest monomial, with its coefficient, that divides them all."""
    items = [item for p in polynomials for item in p.items()]
    common = items[0][0]
    for m, _ in items:
        common = shared(common, m)
    return Poly({common: math.gcd(*(c for _, c in items))})


def split(p: Poly, factor: Monomial, coefficient: int = 1) -> tuple[Poly, Poly]:
    """`(k, r)` with `p == k*coefficient*factor + r`, where `r` holds the monomials that are not multiples."""
    k, r = Poly(), Poly()
    for m, c in p.items():
        if c % coefficient == 0 and (rest := without(m, factor)) is not None:
            k[rest] = c // coefficient
        else:
            r[m] = c
    return k, r


def divide(p: Poly, d: Poly) -> tuple[Poly, Poly]:
    """`(k, r)` with `p == k*d + r`, by long division."""
    if len(d) == 1:
        return split(p, *next(iter(d.items())))
    if not d:
        return d, p
    lead, k = max(d, key=degree_order), Poly()
    for _ in range(16):
        step = split(p, lead, d[lead])[0]
        if not step:
            break
        k, p = k + step, p - step * d
    return k, p


def nearest_multiple(p: Poly, d: Poly) -> Poly:
    """For a monomial `d`, the `k` that gives `p - k*d` the least coefficients, and no negative constant."""
    if len(d) != 1:
        return Poly()
    ((factor, size),) = d.items()
    if size < 2:
        return Poly()
    rounded = {m: (c + (size - 1) // 2 * bool(m or factor)) // size for m, c in split(p, factor)[0].items()}
    return Poly({m: c for m, c in rounded.items() if c})


def primitive(p: Poly) -> Poly:
    """The same bound `p >= 0` over the integers, with the least coefficients."""
    factor = math.gcd(*[c for m, c in p.items() if m])
    return p if factor <= 1 else Poly({m: c // factor for m, c in p.items() if c // factor})
