"""What is known about some symbols, and what follows from it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache

from fxproof.verify.arith.polynomials import Exhausted
from fxproof.verify.arith.query import Answer, Query
from fxproof.verify.arith.sampling import Evaluator, conjuncts
from fxproof.verify.arith.terms import Bool, Expr, Term, subterms
from fxproof.verify.arith.translation import Problem

SHORT, LITTLE = 10, 40  # operators and symbols: in one condition that divides, and in all of them together


@lru_cache(maxsize=2048)
def _unknowns(*terms: Expr) -> tuple[str, ...]:
    return tuple(dict.fromkeys(x.name for x in subterms(*terms) if x.op in ("symbol", "apply")))


@lru_cache(maxsize=256)
def _witness_of(conditions: tuple[Bool, ...], hints: tuple[tuple[str, int], ...]) -> tuple[bool | None, dict[str, int]]:
    return Query([conditions], (), False, dict(hints)).witness()


class _Linked:
    """Conditions, grouped by chains of shared symbols."""

    def __init__(self, conditions: tuple[Bool, ...]) -> None:
        self.conditions = conditions
        self.groups: dict[str, list[int]] = {}  # name -> positions
        names_of = [_unknowns(condition) for condition in conditions]
        for k, names in enumerate(names_of):
            group, *others = sorted(self._groups_of(names), key=len, reverse=True) or [[]]
            for position in [k, *(position for other in others for position in other)]:
                group.append(position)
                self.groups.update(dict.fromkeys(names_of[position], group))

    def _groups_of(self, names: Iterable[str]) -> Iterable[list[int]]:
        return {id(group): group for name in names if (group := self.groups.get(name))}.values()

    def touching(self, names: Iterable[str]) -> tuple[Bool, ...]:
        return tuple(self.conditions[k] for k in sorted(k for group in self._groups_of(names) for k in group))


class Premises:
    """Conditions that hold. `hints` are values that probably meet them, and prove nothing."""

    def __init__(self, conditions: Iterable[Bool], hints: Mapping[str, int] = {}) -> None:
        self.conditions: tuple[Bool, ...] = tuple(dict.fromkeys(conjuncts(*conditions)))
        self._guesses = dict(hints)

    @cached_property
    def hints(self) -> Mapping[str, int]:
        """The given hints, completed and corrected so that they meet the conditions."""
        return self._guesses | self._witness[1]

    def extended(self, more: Iterable[Bool]) -> Premises:
        return Premises((*self.conditions, *more), self._guesses)

    def satisfiable(self) -> bool | None:
        """None when that could not be settled."""
        return self._satisfiable

    def touching(self, *terms: Expr) -> tuple[Bool, ...]:
        """The conditions linked to these terms by a chain of shared symbols. No other can help to prove them."""
        return self._all.touching(_unknowns(*terms))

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
            value = Problem(self._tiers(condition)[0], effort=0.1).root.value(condition)
            return value if isinstance(value, bool) else None
        return None

    def _query(self, goal: Bool, given: Sequence[Bool], effort: float) -> Query:
        return Query(self._tiers(goal, *given), tuple(conjuncts(*given)), goal, self.hints, effort)

    def _tiers(self, goal: Bool, *given: Bool) -> list[tuple[Bool, ...]]:
        """A model's guards are long and many, link all its symbols and rarely help, so they are tried last."""
        if goal is True:
            return [()]
        names = _unknowns(goal, *given)
        tiers = [self._all.touching(names)]
        if sum(x.size for x in tiers[0] if isinstance(x, Term) and x.divides) > LITTLE:
            repeated = tuple(x for x in conjuncts(goal) if x in tiers[0])
            tiers[:0] = [(*part.touching(names), *repeated) for part in self._parts]
        return tiers

    @cached_property
    def _all(self) -> _Linked:
        return _Linked(self.conditions)

    @cached_property
    def _parts(self) -> list[_Linked]:
        """The conditions with no division, and those with only a short one as well."""
        terms = [x for x in self.conditions if isinstance(x, Term)]
        return [_Linked(tuple(x for x in terms if not x.divides or x.size <= size)) for size in (0, SHORT)]

    @property
    def _satisfiable(self) -> bool | None:
        return self._witness[0]

    @cached_property
    def _witness(self) -> tuple[bool | None, dict[str, int]]:
        """Whether the conditions can hold, and values at which they do."""
        point = {name: value for name, value in self._guesses.items() if name in self._all.groups}
        verdict: bool | None = True
        at_hints, settled = Evaluator(self._guesses), set[Bool]()
        for condition in self.conditions:
            with suppress(RecursionError):
                if condition in settled or at_hints.attempt(condition):
                    continue
            group = self.touching(condition) or (condition,)
            settled.update(group)
            guesses = tuple((name, point[name]) for name in _unknowns(*group) if name in point)
            holds, values = _witness_of(group, guesses)
            if holds is False:
                return False, {}
            verdict, point = verdict and holds, point | values
        return verdict, point
