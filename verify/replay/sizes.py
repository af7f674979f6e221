"""Chooses sizes for trials. Every point that it returns meets the premises."""

from __future__ import annotations

import math
import random
from collections.abc import Iterable, Mapping

from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.sampling import Evaluator, Point
from fxproof.verify.arith.terms import INT, Bool, Term, sort_of, subterms, symbol, symbols
from fxproof.verify.replay.form import Form

# Just past a vector's width, and past the integers that int8, uint8, bfloat16, float16 and int16 can hold.
_LIMITS = (17, 33, 65, 130, 259, 1025, 2051, 32770, 65537, 2**17 + 1)


class Sizes:
    def __init__(self, form: Form, premises: Premises) -> None:
        self.form = form
        self.rng = random.Random(0)
        linked = dict.fromkeys((*form.conditions, *premises.touching(*map(symbol, form.symbols))))
        self.conditions = {c: [x.name for x in symbols(c)] for c in linked if form.settles(c) and _can_evaluate(c)}
        self.about: dict[str, list[Bool]] = {name: [] for name in form.symbols}
        for condition, names in self.conditions.items():
            for name in names:
                self.about.setdefault(name, []).append(condition)
        self.hints = {name: form.hints.get(name, premises.hints.get(name, 2)) for name in self.about}
        self.free = [name for name in form.symbols if name not in form.incidental]
        self.small_values = {name: self._allowed(name) for name in self.about}
        # For each tensor, the product of its fixed sizes and the number of its other ones.
        fixed = [[n for n in t.sizes if isinstance(n, int)] for t in form.tensors.values()]
        self.extents = [(math.prod(ns) or 1, len(t.sizes) - len(ns)) for ns, t in zip(fixed, form.tensors.values())]

    def holds(self, point: Mapping[str, int]) -> bool:
        return not self._broken(point, self.conditions)

    def small(self, offsets: bool = False) -> Point | None:
        return self.repaired(self._small(offsets))

    def of_volume(self, elements: int) -> Point | None:
        """Unequal sizes that give the largest input about this many elements."""
        side = min(((elements / fixed) ** (1 / rank) for fixed, rank in self.extents if rank), default=elements)
        sized = self.form.size_symbols
        grown = [name for name in self.free if name in sized or not sized or self.rng.random() < 0.3]
        return self.repaired(self._small() | {name: 2 + int(side * self.rng.uniform(0.6, 1.1)) for name in grown})

    def stretched(self, name: str, value: int) -> Point | None:
        """One symbol at `value`, or just above it, and the others small."""
        return self.repaired(self._small() | {name: value}, keep=name) or self._not_below(name, value)

    def _not_below(self, name: str, value: int) -> Point | None:
        point = self.repaired(self._small() | {name: value})
        return point if point and point[name] >= value else None

    def repaired(self, start: Mapping[str, int], keep: str = "") -> Point | None:
        """Changes one symbol at a time until the premises hold. Symbols that `start` lacks begin small."""
        point = {name: start.get(name, values[0]) for name, values in self.small_values.items()}
        moved = [keep]
        for _ in range(6 + len(point)):
            if not (broken := self._broken(point, self.conditions)):
                return point
            names = [name for name in self.conditions[broken[0]] if name != keep]
            self.rng.shuffle(names)
            names.sort(key=lambda name: (name not in self.form.incidental, moved.count(name)))
            moves = ((name, value) for name in names for value in self._options(broken[0], point, name))
            for name, value in moves:
                if not self._broken(point | {name: value}, (broken[0], *self._unary(name))):
                    point[name] = value
                    moved.append(name)
                    break
            else:
                return None
        return None

    def _small(self, offsets: bool = False) -> Point:
        reach = self.rng.choice((2, 4, 4, 8))
        point = {name: self.rng.choice(values[:reach]) for name, values in self.small_values.items()}
        return point if offsets else point | {name: self.small_values[name][0] for name in self.form.offsets}

    def _unary(self, name: str) -> list[Bool]:
        return [condition for condition in self.about[name] if len(self.conditions[condition]) == 1]

    def _allowed(self, name: str) -> list[int]:
        """The least values that the conditions on this symbol alone allow."""
        unary, hint = self._unary(name), self.hints[name]
        bounds = [abs(x) + step for x in integers_in(unary) if abs(x) < 2**24 for step in (0, 1, 2)]
        options = [*range(10), -1, -2] if name in self.form.offsets else [*range(2, 10), 1, 0, -1, -2]
        allowed = [n for n in options if not self._broken({name: n}, unary)]
        if len(allowed) < 4:
            wider = sorted({*range(10, 34), *bounds, *(2 * n for n in bounds), hint} - set(options))
            allowed += [n for n in wider if not self._broken({name: n}, unary)][:4]
        if 1 in allowed[8:]:  # an exported program takes sizes 0 and 1, where rewrites often break
            allowed = [*allowed[:2], *allowed[8:], *allowed[2:8]]
        return allowed or [hint]

    def _options(self, condition: Bool, point: Point, name: str) -> Iterable[int]:
        """Values for `name` that may mend the condition: those of its parts, then the neighbours of the present one."""
        evaluator, now = Evaluator(point), point[name]
        parts = [x for term in subterms(condition) for x in term.args if sort_of(x) == INT]
        values = [n for x in reversed(parts) if (n := evaluator.attempt(x)) is not None and abs(n) < 2**40]
        yield from (n + step for step in (0, 1, -1) for n in values)
        yield from (math.ceil(now / n) * n for n in values if n > 1)
        yield from (now + step for step in (1, -1, 2, 3))
        yield from (a * b for a in values[:6] for b in (2, *values[:6]))
        yield from (now + a - b for a in values[:4] for b in values[:4])
        yield from (*self.small_values[name], self.hints[name])

    @staticmethod
    def _broken(point: Mapping[str, int], conditions: Iterable[Bool]) -> list[Bool]:
        evaluator = Evaluator(point)
        return [condition for condition in conditions if not evaluator.attempt(condition)]


def _can_evaluate(condition: Bool) -> bool:
    return all(term.op not in ("apply", "builtin") for term in subterms(condition))


def integers_in(conditions: Iterable[Bool]) -> list[int]:
    terms: Iterable[Term] = subterms(*conditions)
    return [x for term in terms for x in term.args if type(x) is int]


def thresholds(constants: Iterable[float]) -> list[int]:
    """Sizes at which a constant of the graphs, or a limit of some type, starts to matter. Smallest first."""
    whole = {abs(int(c)) for c in constants if math.isfinite(c) and 2 < abs(c) < 2**24}
    return sorted({n for c in sorted(whole)[-12:] for n in (c - 1, c, c + 1, 2 * c + 1)} | set(_LIMITS))
