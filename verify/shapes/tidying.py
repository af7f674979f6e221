"""Short forms for sizes that are written with divisions, as a windowed model's are: `n*4//n*w` is `4*w`.

A short form is guessed from values at a few points, and used only once Z3 has proved it equal.
"""

from __future__ import annotations

import copy
import itertools
import math
import random
from functools import cached_property, lru_cache
from typing import Any

from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.sampling import Evaluator
from fxproof.verify.arith.terms import INT, Bool, Expr, Int, Term, eq, mul, rebuild, subterms, symbols

_SHORT = 8  # operators and symbols; longer premises with divisions are tidied, and not used for tidying
_POINTS, _TRIES, _MOST_FACTORS, _DEGREE = 12, 200, 7, 3


class Tidier:
    def __init__(self, premises: Premises) -> None:
        self._plain = Premises((c for c in premises.conditions if not _is_long(c)), premises.hints)
        self._done: dict[Expr, Expr] = {}
        self._factors: list[Term] = []  # divisions that have no shorter form

    def __call__(self, root: Any) -> Any:
        if not isinstance(root, Term) or not root.divides:
            return root
        for x in () if root in self._done else subterms(root):
            if x.divides and x not in self._done:
                self._done[x] = self._shortened(rebuild(x, [self._done.get(y, y) for y in x.args]))
        return self._done[root]

    def _shortened(self, x: Expr) -> Expr:
        if not isinstance(x, Term) or not x.divides or x.sort != INT or x.op in ("mul", "apply") or x in self._factors:
            return x
        if x not in self._done:
            guess = self._guess(x)
            proved = guess is not x and self._plain.entails(eq(x, guess), effort=0.2).proved
            self._done[x] = guess if proved else x
            self._factors += [y for y in subterms(self._done[x]) if y.op == "floordiv" and y not in self._factors]
        return self._done[x]

    def _guess(self, x: Term) -> Int:
        """A constant times a product of simpler sizes."""
        values = self._values(x)
        if len(values) < _POINTS or None in values:
            return x
        own = symbols(x)
        factors = [*own, *(y for y in self._factors if set(symbols(y)) <= set(own))][:_MOST_FACTORS]
        columns = {y: column for y in factors if None not in (column := self._values(y))}
        for degree in range(_DEGREE + 1):
            for chosen in itertools.combinations_with_replacement(columns, degree):
                products = [math.prod(columns[y][k] for y in chosen) for k in range(_POINTS)]
                scale = values[0] // products[0] if products[0] else 0
                if all(value == scale * product for value, product in zip(values, products, strict=True)):
                    return mul(scale, *chosen)
        rounds_up = x.op == "add" and any(isinstance(y, Term) and y.op == "mod" for y in x.args)
        return unit * (x // unit) if rounds_up and (unit := math.gcd(*values)) > 1 else x

    def _values(self, x: Term) -> list[Any]:
        return [point.attempt(x) for point in self._points]

    @cached_property
    def _points(self) -> list[Evaluator]:
        rng, hints = random.Random(0), self._plain.hints
        point, points = dict(hints), [Evaluator(hints)]
        for _ in range(_TRIES):
            for name in sorted(hints):
                moved = point | {name: hints[name] + rng.choice((1, 2, 4, 8, 32)) * rng.randrange(12)}
                if all(map(Evaluator(moved).attempt, self._plain.conditions)):
                    point = moved
            if point != points[-1].point:
                points.append(Evaluator(point))
            if len(points) == _POINTS:
                break
        return points


def _is_long(condition: Bool) -> bool:
    return isinstance(condition, Term) and condition.divides and condition.size > _SHORT


def tidied(premises: Premises) -> tuple[Premises, Tidier]:
    """Premises that say no more than these, and the tidier that shortened them."""
    if not any(map(_is_long, premises.conditions)):
        return premises, Tidier(premises)
    shorter, shared = _tidied(premises.conditions, tuple(premises.hints.items()))
    own = copy.copy(shared)  # what one graph teaches it must not change the verdicts on another
    own._done, own._factors = dict(shared._done), list(shared._factors)
    return shorter, own


@lru_cache(maxsize=4)
def _tidied(conditions: tuple[Bool, ...], hints: tuple[tuple[str, int], ...]) -> tuple[Premises, Tidier]:
    tidy = Tidier(Premises(conditions, dict(hints)))
    short = dict.fromkeys(tidy(c) for c in conditions if _is_long(c))
    return tidy._plain.extended(c for c in short if tidy._plain.plainly(c) is not True), tidy
