"""The setting in which meanings run: what is known of the sizes, and what the ops so far require."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.terms import Bool, Int, Term, and_, maximum, minimum, not_, symbol
from fxproof.verify.shapes.tidying import tidied
from fxproof.verify.verdict import Contract

Index = tuple[Int, ...]


class NoMeaning(Exception):
    """The meaning does not cover these arguments, so the op is opaque."""


class Undecided(NoMeaning):
    """What the op does depends on a condition that the premises leave open."""


class Raises(NoMeaning):
    """The op raises at every size."""


class ElementCondition(NamedTuple):
    sizes: Index
    holds: Callable[[Index], Bool]
    enforced: bool  # the op is sure to raise without it, so an old node may assume it


@dataclass
class Requirements:
    """What a meaning says beside its result."""

    conditions: list[Bool] = field(default_factory=list)
    everywhere: list[ElementCondition] = field(default_factory=list)
    rounds_by_layout: bool = False


class Scope:
    def __init__(self, premises: Premises, contract: Contract, *, nan_bits: bool = False) -> None:
        self.premises, self.tidy = tidied(premises)
        self.contract = contract
        self.nan_bits = nan_bits  # some op reads the sign of a NaN, which SMT floats do not have
        self.requirements = Requirements()
        self.serial = itertools.count()
        self._opinions: dict[Term, bool | None] = {}
        self._decisions: dict[Term, bool | None] = {}
        self._unconfirmed: list[Bool] = []

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = _scope.set(self)
        try:
            yield
        finally:
            _scope.reset(token)

    def opinion(self, condition: Term) -> bool | None:
        if condition not in self._opinions:
            opinion = self._opinions[condition] = self.premises.plainly(condition)
            if opinion is not None:
                self._unconfirmed.append(condition if opinion else not_(condition))
        return self._opinions[condition]

    def decision(self, condition: Term) -> bool | None:
        if (opinion := self.opinion(condition)) is not None:
            return opinion
        if condition not in self._decisions:
            entails = self.premises.entails
            holds, fails = (entails(side, effort=0.1).proved for side in (condition, not_(condition)))
            self._decisions[condition] = holds if holds != fails else None
        return self._decisions[condition]

    def confirmed(self) -> bool:
        """Whether Z3 agrees with every opinion that a meaning has acted on. No proof stands until it does."""
        if self._unconfirmed and self.premises.entails(and_(*self._unconfirmed)).proved:
            self._unconfirmed.clear()
        return not self._unconfirmed


_scope: ContextVar[Scope] = ContextVar("scope")
scope = _scope.get


def known(condition: Bool) -> bool:
    """Whether the condition plainly holds at every size. For tidying terms, where "no" is always safe."""
    return condition if isinstance(condition, bool) else scope().opinion(condition) is True


def surely(condition: Bool) -> bool:
    """As `known`, but tries harder."""
    return condition if isinstance(condition, bool) else scope().decision(condition) is True


def decide(condition: Bool) -> bool:
    """The way that the condition goes at every size, for a meaning to branch on."""
    decision = condition if isinstance(condition, bool) else scope().decision(condition)
    if decision is None:
        raise Undecided(condition)
    return decision


def smaller(a: Int, b: Int) -> Int:
    return a if known(a <= b) else b if known(b <= a) else minimum(a, b)


def larger(a: Int, b: Int) -> Int:
    return a if known(a >= b) else b if known(b >= a) else maximum(a, b)


def require(*conditions: Bool) -> None:
    """The op raises unless these hold. Old nodes assume them and new ones must prove them, so a meaning lists all."""
    for condition in conditions:
        if condition is False:
            raise Raises("it raises for these arguments")
        if condition is not True:
            scope().requirements.conditions.append(condition)


def require_everywhere(sizes: Sequence[Int], condition: Callable[[Index], Bool], *, enforced: bool = True) -> None:
    """As `require`, at every index within `sizes`. One that torch does not always enforce is never assumed."""
    scope().requirements.everywhere.append(ElementCondition(tuple(sizes), condition, enforced))


def rounds_by_layout(rounds: bool = True) -> None:
    """The kernel's rounding may turn on strides or on an element's position, which the `exact` contract sees."""
    scope().requirements.rounds_by_layout |= rounds


def covers(condition: bool, what: str = "these arguments") -> None:
    """Limits a meaning to the cases that it gets exactly right."""
    if not condition:
        raise NoMeaning(what)


def fresh_index(sizes: Sequence[Int]) -> Index:
    """An arbitrary index; `within` says that it is in range."""
    return tuple(0 if size == 1 else symbol(f"#{next(scope().serial)}") for size in sizes)


def within(index: Sequence[Int], sizes: Sequence[Int]) -> Bool:
    return and_(*(and_(i >= 0, i < size) for i, size in zip(index, sizes, strict=True)))
