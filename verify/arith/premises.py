"""What is known about some symbols, and what follows from it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from fxproof.verify.arith.polynomials import Exhausted
from fxproof.verify.arith.query import Answer, Query
from fxproof.verify.arith.sampling import Evaluator, conjuncts
from fxproof.verify.arith.terms import Bool, Expr, Term, subterms
from fxproof.verify.arith.translation import Problem


def _unknowns(*terms: Expr) -> list[str]:
    return list(dict.fromkeys(x.name for x in subterms(*terms) if x.op in ("symbol", "apply")))


class Premises:
    """Conditions that hold. `hints` are values that probably meet them, and prove nothing."""

    def __init__(self, conditions: Iterable[Bool], hints: Mapping[str, int] = {}) -> None:
        self.conditions: tuple[Bool, ...] = tuple(dict.fromkeys(conjuncts(*conditions)))
        self.hints: Mapping[str, int] = dict(hints)

    def extended(self, more: Iterable[Bool]) -> Premises:
        return Premises((*self.conditions, *more), self.hints)

    def satisfiable(self) -> bool | None:
        """None when that could not be settled."""
        return self._satisfiable

    def touching(self, *terms: Expr) -> tuple[Bool, ...]:
        """The conditions linked to these terms by a chain of shared symbols. No other can help to prove them."""
        groups = {id(group): group for name in _unknowns(*terms) if (group := self._groups.get(name))}
        return tuple(self.conditions[k] for k in sorted(k for group in groups.values() for k in group))

    def entails(self, goal: Bool, given: Sequence[Bool] = (), *, effort: float = 1) -> Answer:
        """Whether the goal holds wherever the premises and `given` do. Contradictory premises prove nothing."""
        query = self._query(goal, given, effort)
        if not self._satisfiable:
            return Answer(query, proved=False, exhausted=self._satisfiable is None)
        return query.decide()

    def falsify(self, goal: Bool, given: Sequence[Bool] = ()) -> dict[str, int] | None:
        """Small values, checked by evaluation, that meet the premises and `given` but not the goal."""
        return self._completed(self._query(goal, given, 1))

    def refutation(self, answer: Answer) -> dict[str, int] | None:
        """As `falsify`, going on from where `entails` stopped."""
        return None if answer.proved else self._completed(answer.obligation)

    def _completed(self, query: Query) -> dict[str, int] | None:
        """The symbols that the query does not touch get values too."""
        point = query.counterexample() if self._satisfiable else None
        return None if point is None else dict(sorted((self._witness[1] | point).items()))

    def plainly(self, condition: Bool) -> bool | None:
        """The search's opinion, without Z3. It proves nothing."""
        if not isinstance(condition, Term):
            return condition
        with suppress(Exhausted, RecursionError):
            value = Problem(self.touching(condition), effort=0.1).root.value(condition)
            return value if isinstance(value, bool) else None
        return None

    def _query(self, goal: Bool, given: Sequence[Bool], effort: float) -> Query:
        return Query(self.touching(goal, *given), tuple(conjuncts(*given)), goal, self.hints, effort)

    @cached_property
    def _groups(self) -> dict[str, list[int]]:
        """For each name, the positions of the conditions linked to it."""
        groups: dict[str, list[int]] = {}
        names_of = [_unknowns(condition) for condition in self.conditions]
        for k, names in enumerate(names_of):
            linked = {id(groups[name]): groups[name] for name in names if name in groups}
            group, *others = sorted(linked.values(), key=len, reverse=True) or [[]]
            for position in [k, *(position for other in others for position in other)]:
                group.append(position)
                groups.update(dict.fromkeys(names_of[position], group))
        return groups

    @property
    def _satisfiable(self) -> bool | None:
        return self._witness[0]

    @cached_property
    def _witness(self) -> tuple[bool | None, dict[str, int]]:
        """Whether the conditions can hold, and values at which they do."""
        point = {name: value for name, value in self.hints.items() if name in self._groups}
        verdict: bool | None = True
        at_hints, settled = Evaluator(self.hints), set[Bool]()
        for condition in self.conditions:
            with suppress(RecursionError):
                if condition in settled or at_hints.attempt(condition):
                    continue
            group = self.touching(condition) or (condition,)
            settled.update(group)
            holds, values = Query(group, (), False, self.hints, 1).witness()
            if holds is False:
                return False, {}
            verdict, point = verdict and holds, point | values
        return verdict, point
