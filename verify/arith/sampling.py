"""The search for small values that meet some conditions. What it returns has been checked by evaluation."""

from __future__ import annotations

import operator
import random
import zlib
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from math import prod
from typing import Any

from fxproof.verify.arith.terms import BOOL, INT, Bool, Expr, Term, not_, subterms

Point = dict[str, int]

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": lambda *xs: sum(xs),
    "mul": lambda *xs: prod(xs),
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "min": min,
    "max": max,
    "le": operator.le,
    "eq": operator.eq,
    "not": operator.not_,
}
MAX_BITS = 1 << 16


class Undefined(Exception):
    """The point does not settle the value: a zero divisor, a missing symbol or an operator of Z3's."""


class Evaluator:
    """Values at one point. With `arbitrary_functions`, each uninterpreted function is a fixed scrambling."""

    def __init__(self, point: Mapping[str, int], arbitrary_functions: bool = False) -> None:
        self.point, self.arbitrary_functions = point, arbitrary_functions
        self.values: dict[Term, Any] = {}

    def value(self, x: Expr) -> Any:
        if not isinstance(x, Term):
            return x
        if (value := self.values.get(x)) is not None:
            return value
        if operation := _OPERATIONS.get(x.op):
            try:
                value = operation(*[self.value(arg) for arg in x.args])
            except ZeroDivisionError:
                raise Undefined from None
            if x.op == "mul" and value.bit_length() > MAX_BITS:
                raise Undefined
        elif x.op == "symbol" and x.name in self.point:
            value = bool(self.point[x.name]) if x.sort == BOOL else self.point[x.name]
        elif x.op == "ite":
            value = self.value(x.args[1 if self.value(x.args[0]) else 2])
        elif x.op in ("and", "or"):
            value = self._connective(x.args, x.op == "or")
        elif self.arbitrary_functions and (x.op == "apply" or (x.op == "symbol" and x.sort not in (INT, BOOL))):
            digest = zlib.crc32(repr((x.name, [self.value(arg) for arg in x.args])).encode())
            value = digest % 3 == 0 if x.sort == BOOL else digest % 101 if x.sort == INT else digest
        else:
            raise Undefined
        self.values[x] = value
        return value

    def _connective(self, operands: tuple[Expr, ...], decisive: bool) -> bool:
        results = []
        for operand in operands:
            results.append(self.attempt(operand))
            if results[-1] is decisive:
                return decisive
        if None in results:
            raise Undefined
        return not decisive

    def attempt(self, x: Expr) -> Any:
        try:
            return self.value(x)
        except Undefined:
            return None


def conjuncts(*conditions: Any) -> Iterator[Bool]:
    for condition in conditions:
        op = getattr(condition, "op", None)
        if op == "and":
            yield from conjuncts(*condition.args)
        elif op == "not" and condition.args[0].op == "or":
            yield from conjuncts(*map(not_, condition.args[0].args))
        elif condition is not True:
            yield condition


class Sampler:
    """Gives the symbols values one at a time, each within the bounds that the earlier ones set."""

    def __init__(
        self, conditions: Sequence[Bool], arbitrary_functions: bool = False, first: Container[str] = ()
    ) -> None:
        self.conditions = sorted(conjuncts(*conditions), key=lambda x: x.size if isinstance(x, Term) else 0)
        self.arbitrary_functions = arbitrary_functions
        terms = list(subterms(*self.conditions))
        self.constants = sorted({abs(x) for term in terms for x in term.args if isinstance(x, int)} | {1})
        symbols = sorted((x for x in terms if x.op == "symbol" and x.sort in (INT, BOOL)), key=lambda x: x.name)
        self.lower: dict[Term, list[tuple[Expr, int]]] = {x: [] for x in symbols}
        self.upper: dict[Term, list[tuple[Expr, int]]] = {x: [] for x in symbols}
        for condition in self.conditions:
            self._note_bounds(condition)
        self.symbols = [x for x in symbols if x.name in first]
        visited = set(self.symbols)
        for x in symbols:
            self._place(x, visited)
        position = {x: k for k, x in enumerate(self.symbols)}
        self.checks: list[list[Bool]] = [[] for _ in range(len(symbols) + 1)]  # by how many symbols they need
        for condition in self.conditions:
            needs = [position[x] + 1 for x in subterms(condition) if x in position]
            self.checks[max(needs, default=0)].append(condition)

    def _note_bounds(self, condition: Any) -> None:
        strict = isinstance(condition, Term) and condition.op == "not"
        comparison = condition.args[0] if strict else condition
        if not isinstance(comparison, Term) or comparison.op not in (("le",) if strict else ("le", "eq")):
            return
        low, high = comparison.args[::-1] if strict else comparison.args
        for a, b in ((low, high), (high, low))[: 1 + (comparison.op == "eq")]:
            if isinstance(a, Term) and a in self.upper:
                self.upper[a].append((b, -strict))
            if isinstance(b, Term) and b in self.lower:
                self.lower[b].append((a, +strict))

    def _place(self, symbol: Term, visited: set[Term]) -> None:
        if symbol not in visited:
            visited.add(symbol)
            for x in subterms(*(bound for bound, _ in self.upper[symbol])):
                if x in self.upper:
                    self._place(x, visited)
            self.symbols.append(symbol)

    def holds(self, point: Mapping[str, int]) -> bool:
        evaluator = Evaluator(point, self.arbitrary_functions)
        return all(x.name in point for x in self.symbols) and all(map(evaluator.attempt, self.conditions))

    def find(self, tries: int, hints: Mapping[str, int] = {}, pinned: bool = False) -> Point | None:
        """Some tries start from the hints. With `pinned` all do, and keep to them."""
        rng = random.Random(0)
        for attempt in range(tries):
            spread = (2, 4, 3, 8, 3, 20, 4, 200)[attempt % 8]
            if pinned or attempt == 0:
                start = hints
            else:  # long guards are rarely met by chance, so move only some symbols away from the hints
                start = {name: n for name, n in hints.items() if rng.random() < 0.6} if attempt % 4 == 3 else {}
            if (point := self._draw(rng, spread, start, pinned)) is not None:
                return point
        return None

    def _draw(self, rng: random.Random, spread: int, start: Mapping[str, int], pinned: bool) -> Point | None:
        point: Point = {}
        evaluator = Evaluator(point, self.arbitrary_functions)
        if not all(map(evaluator.attempt, self.checks[0])):
            return None
        for symbol, checks in zip(self.symbols, self.checks[1:], strict=True):
            low, high = self._range(symbol, evaluator)
            before, hinted = evaluator.values, symbol.name in start
            for retry in range(1 if hinted and pinned else 6):
                value = start[symbol.name] if hinted and not retry else self._pick(rng, low, high, spread + 2 * retry)
                point[symbol.name], evaluator.values = value, before.copy()
                if all(map(evaluator.attempt, checks)):
                    break
            else:
                return None
        return point

    def _range(self, symbol: Term, evaluator: Evaluator) -> tuple[int | None, int | None]:
        if symbol.sort == BOOL:
            return 0, 1
        low, high = (
            [value + shift for bound, shift in bounds[symbol] if (value := evaluator.attempt(bound)) is not None]
            for bounds in (self.lower, self.upper)
        )
        return max(low, default=None), min(high, default=None)

    def _pick(self, rng: random.Random, low: int | None, high: int | None, spread: int) -> int:
        kind, step = rng.random(), int(rng.random() * spread)
        if kind < 0.2:  # near where some constant of the claim starts to matter
            step = rng.choice(self.constants) * rng.choice((1, 1, 2, rng.choice(self.constants))) * (1 + step // 2)
            step = max(0, step + rng.choice((-2, -1, 0, 1)))
        if low is not None and high is not None and 0 <= high - low < 2**31:
            return rng.randint(low, high) if kind > 0.6 else high if kind > 0.45 else min(low + step, high)
        if low is not None and (low >= 0 or rng.random() < 0.3):
            return low + step
        if high is not None and high <= 0:
            return high - step
        return step * rng.choice((1, -1))

    def shrink(self, point: Point) -> Point:
        """Moves each value towards 0 while the conditions still hold."""
        for _ in range(4):
            before = point
            for name in [x.name for x in reversed(self.symbols)]:
                point = self._shrunk(point, name)
            if point is before:
                break
        return dict(sorted(point.items()))

    def _shrunk(self, point: Point, name: str) -> Point:
        value = point[name]
        for simple in (0, 1, 2, 3, abs(value), -1, -2):
            if (simple < 0, abs(simple)) < (value < 0, abs(value)) and self.holds(other := point | {name: simple}):
                point = other
                break
        for power in reversed(range(abs(point[name]).bit_length() if abs(point[name]) > 3 else 0)):
            step = 2**power if point[name] > 0 else -(2**power)
            if abs(step) < abs(point[name]) and self.holds(other := point | {name: point[name] - step}):
                point = other
        return point
