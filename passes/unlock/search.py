"""Looks for the weakest simple condition on sizes under which a rewrite is proved, and for its smallest witness.

Nothing here is trusted: it only chooses what to ask the verifier, and its answers are advice.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, permutations
from typing import Any

from fxproof.verify.arith.terms import INT, Bool, Term, eq, not_, substitute, subterms, symbols
from fxproof.verify.graphs.judge import GraphObligation
from fxproof.verify.shapes.shape_env import MAX_SIZE

MOST_SYMBOLS, MOST_DIVISORS, LONGEST = 6, 8, 7
MODEST = 2**31 - 1
_PLAIN = ("symbol", "add", "mul", "floordiv", "mod", "le", "eq", "not")

Holds = Callable[[Sequence[Bool]], bool]


def farthest(holds: Callable[[int], bool], start: int, limit: int, guesses: Sequence[int] = ()) -> int:
    """The number nearest to `limit` that still holds, given that `start` does and that there is one boundary."""
    step = 1 if limit >= start else -1
    good, bad = start, limit + step
    probes = [k + d * step for k in guesses for d in (0, 1, -1)]
    while abs(bad - good) > 1:
        probes = [k for k in probes if min(good, bad) < k < max(good, bad)]
        k = probes[0] if probes else (good + bad) // 2
        good, bad = (k, bad) if holds(k) else (good, k)
    return good


def sizes_in(obligation: GraphObligation) -> list[Term]:
    goal = obligation.asked[-1][0]
    found = [x for x in symbols(goal.formula, *goal.given) if x.name in obligation.premises.hints]
    return sorted(found, key=lambda x: x.name)


def _constants(obligations: Sequence[GraphObligation]) -> list[int]:
    """Where a boundary is likely to be: at a number in the goals, or at the end of int32."""
    goals = [obligation.asked[-1][0] for obligation in obligations]
    terms = subterms(*(x for goal in goals for x in (goal.formula, *goal.given)))
    return sorted({MODEST + 1, *(abs(x) for term in terms for x in term.args if type(x) is int)} - {0, 1, MAX_SIZE})


class Search:
    """`holds` says whether the whole rewrite is proved under more premises. `allowed` is what the user can state."""

    def __init__(self, obligations: Sequence[GraphObligation], holds: Holds, allowed: Callable[[Term], bool]) -> None:
        self.premises, self.holds, self.allowed = obligations[0].premises, holds, allowed
        self.symbols = list(dict.fromkeys(x for obligation in obligations for x in sizes_in(obligation)))
        self.traced = {x: self.premises.hints[x.name] for x in self.symbols}
        self.constants = _constants(obligations)
        formulas = [obligation.asked[-1][0].formula for obligation in obligations]
        sizes = [size for obligation in obligations for step in obligation.claim.steps for size in step.sizes]
        self.stated = [x for x in subterms(*formulas, *sizes) if self._is_simple(x)]

    def _is_simple(self, x: Term) -> bool:
        return x.size <= LONGEST and all(y.op in _PLAIN for y in subterms(x)) and set(symbols(x)) <= set(self.traced)

    def weakest(self) -> list[Term] | None:
        """Conditions that the traced sizes meet and that are enough together: one, if one will do."""
        pins: list[Any] = [eq(x, n) for x, n in self.traced.items()]
        if not 0 < len(pins) <= MOST_SYMBOLS or not self.holds(pins) or not (pins := self._needed(pins, [])):
            return None
        if (single := self._best(self.symbols, [])) is not None:
            return [single]
        # Arithmetic on sizes may overflow, so a simple condition may be enough only for sizes that are not huge.
        modest: list[Any] = [x <= MODEST for x, n in self.traced.items() if n <= MODEST]
        modest = [*filter(self.allowed, modest)]
        if not self.holds(modest) and (single := self._best(self.symbols, modest)) is not None:
            return [single, *self._needed(modest, [single])]
        for k, pin in enumerate(pins):
            weaker = self._best(symbols(pin), pins[:k] + pins[k + 1 :])
            pins[k] = pin if weaker is None else weaker
        return pins if all(map(self.allowed, pins)) else None

    def _needed(self, conditions: list[Term], given: list[Term]) -> list[Term]:
        for condition in conditions:
            if self.holds([*given, *(others := [x for x in conditions if x is not condition])]):
                conditions = others
        return conditions

    def _best(self, about: list[Term], given: list[Term]) -> Term | None:
        best = None
        for condition in self._enough(about, given):
            if self.allowed(condition) and (best is None or self._is_weaker(condition, best)):
                best = condition
        return best

    def _is_weaker(self, a: Term, b: Term) -> bool:
        return self.premises.entails(a, [b]).proved and not self.premises.entails(b, [a]).proved

    def _enough(self, about: list[Term], given: list[Term]) -> Iterator[Term]:
        """Of two that neither implies the other, the first is preferred: it rules out fewer sizes in practice."""

        def is_enough(condition: Bool) -> bool:
            return substitute(condition, self.traced) is True and self.holds([*given, condition])

        stated = [x for x in self.stated if set(symbols(x)) <= set(about)]
        comparisons = [y for x in stated if x.op in ("le", "eq") for y in (x, not_(x))]
        quantities: list[Term] = list(dict.fromkeys([*about, *(x for x in stated if x.sort == INT)]))
        for x in quantities:
            if type(n := substitute(x, self.traced)) is int:
                if is_enough(x <= n):
                    yield x <= farthest(lambda k, x=x: is_enough(x <= k), n, MAX_SIZE, self.constants)  # type: ignore[misc]
                if is_enough(x >= n):
                    yield x >= farthest(lambda k, x=x: is_enough(x >= k), n, min(n, 0), self.constants)  # type: ignore[misc]
        yield from filter(is_enough, dict.fromkeys([*self._relations(about), *comparisons]))

    def _relations(self, about: list[Term]) -> Iterator[Bool]:
        divisors = dict.fromkeys([2, *(d for d in self.constants[:MOST_DIVISORS] if d < MODEST)])
        for x in about:
            yield from (eq(x % d, self.traced[x] % d) for d in divisors if d <= self.traced[x])
        for a, b in permutations(about, 2):
            yield from (a <= b, a < b, eq(a % b, 0))
        yield from (eq(a, b) for a, b in combinations(about, 2))


def smallest_failure(obligation: GraphObligation) -> dict[str, int] | None:
    """The least sizes, one after another, at which Z3 finds the goal that failed to be false."""
    goal = obligation.asked[-1][0]

    def fails(*conditions: Bool) -> bool:
        with obligation.judge.scope.entered():
            narrower = goal._replace(given=(*goal.given, *conditions))
            answer = GraphObligation(obligation.judge, obligation.claim).ask(narrower)
        return not answer.proved and not answer.exhausted

    point: dict[Term, int] = {}
    guesses = [2, *_constants([obligation])]
    for x in sizes_in(obligation)[:MOST_SYMBOLS]:
        pins = [eq(*pair) for pair in point.items()]
        point[x] = farthest(lambda k, x=x, pins=pins: fails(*pins, x <= k), MAX_SIZE, 0, guesses)  # type: ignore[misc]
    return {x.name: n for x, n in point.items()} if fails(*(eq(*pair) for pair in point.items())) else None
