"""Puts claims to Z3. Every "proved" about a graph starts here."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.query import Answer
from fxproof.verify.arith.terms import BOOL, INT, Bool, Term, and_, eq, symbols
from fxproof.verify.elements import folds, integers
from fxproof.verify.elements.axioms import READ
from fxproof.verify.elements.encoding import BitPrecise, Encoding, encodings
from fxproof.verify.graphs.claims import Claim
from fxproof.verify.graphs.goals import Goal, goals, without_idle_bounds
from fxproof.verify.graphs.probing import fails_somewhere
from fxproof.verify.scope import NoMeaning, Scope
from fxproof.verify.verdict import Candidate, Cause, Part, Status, Verdict

_DOUBTS = {
    Part.SHAPE: "the sizes may differ",
    Part.DEFINED: "the new nodes may raise where the old ones run",
    Part.VALUE: "an element may differ",
    Part.LAYOUT: "strides that a user can see may differ",
    Part.ALIAS: "tensors may overlap in another way",
}
_LONG = 200  # operators and symbols
_SMALL_SIZES = (6, 80, 10_000)


def unknown(part: Part | None, reason: str, cause: Cause = Cause.NOT_REPLAYED, **details: Any) -> Verdict:
    return Verdict(Status.UNKNOWN, reason, part=part, cause=cause, **details)


class Judge:
    """`scope` has the premises that hold from the graph's start; `asserted` also has what its assertions enforce."""

    def __init__(self, scope: Scope, asserted: Premises) -> None:
        self.scope, self.asserted = scope, asserted
        self._verdicts: dict[Claim, Verdict] = {}

    def verdict(self, claim: Claim) -> Verdict:
        if (verdict := self._verdicts.get(claim)) is None:
            verdict = self._verdicts[claim] = self._decide(claim)
        if verdict.proved and not self.scope.confirmed():
            return unknown(None, "Z3 did not confirm the facts about sizes that the proof rests on", Cause.BUDGET)
        return verdict

    def assuming(self, more: Sequence[Bool]) -> Judge:
        """For advice on what a proof lacks. Nothing may be applied on its word."""
        scope = Scope(self.scope.premises.extended(more), self.scope.contract, nan_bits=self.scope.nan_bits)
        return Judge(scope, self.asserted.extended(more))

    def _decide(self, claim: Claim) -> Verdict:
        obligation = GraphObligation(self, claim)
        self.scope.serial = itertools.count()  # the same claim gets the same formulas, whatever came before
        try:
            with self.scope.entered():
                for goal in [goal for goal in goals(claim) if goal.formula is not True] or [Goal(Part.VALUE, True, ())]:
                    answer = obligation.ask(goal)
                    if answer.exhausted:
                        reason = f"Z3 ran out of budget on the {goal.part} obligation"
                        return unknown(goal.part, reason, Cause.BUDGET, obligation=obligation)
                    if not answer.proved:
                        return unknown(goal.part, _DOUBTS[goal.part], obligation=obligation)
        except NoMeaning as gap:
            return unknown(Part.VALUE, f"no meaning for {gap}", Cause.NO_MEANING)
        except RecursionError:
            return unknown(Part.VALUE, "the changed region is too deep", Cause.BUDGET)
        given = {step.form.name for step in claim.steps if step.form and step.form.meaning and step.form.meaning.given}
        return Verdict(Status.PROVED, "equal at every size", relied_on=tuple(sorted(given)), obligation=obligation)


@dataclass
class GraphObligation:
    """The goals put to Z3 for one claim, up to the first that failed."""

    judge: Judge
    claim: Claim
    asked: list[tuple[Goal, Encoding, Answer]] = field(default_factory=list)

    @property
    def premises(self) -> Premises:
        return self.judge.asserted if self.claim.uses_assertions else self.judge.scope.premises

    def ask(self, goal: Goal) -> Answer:
        for written in map(without_idle_bounds, [goal.shortcut, goal] if goal.shortcut else [goal]):
            encode, answer = self._answer(written)
            if answer.proved:
                break
        self.asked.append((written, encode, answer))
        return answer

    def _answer(self, goal: Goal) -> tuple[Encoding, Answer]:
        def asked(encode: Encoding, effort: float = 1) -> tuple[Encoding, Answer]:
            formula, given = encode(goal.formula), [*map(encode, goal.given)]
            return encode, self.premises.entails(formula, [*given, *encode.facts], effort=effort)

        plain, *precise = encodings([goal.formula, *goal.given], goal.shared)
        is_long = bool(precise) and getattr(goal.formula, "size", 0) > _LONG  # so the plain one is slow to fail
        outcome = asked(plain, 0.02 if is_long else 1)
        if outcome[1].proved or not precise or fails_somewhere(goal.formula, goal.given, self.premises.hints):
            return outcome
        for encode in [*precise, *[Encoding()] * (is_long and outcome[1].exhausted)]:
            if (outcome := asked(encode, 0.1 if is_long and isinstance(encode, BitPrecise) else 1))[1].proved:
                break
        return outcome

    def __str__(self) -> str:
        return "\n\n".join(f"{goal.part}:\n{answer.obligation}" for goal, _, answer in self.asked)

    def smtlib(self) -> str:
        return "\n(reset)\n".join(answer.obligation.smtlib() for _, _, answer in self.asked)

    @cached_property
    def witness(self) -> dict[str, int] | None:
        """Small sizes at which the goal that failed evaluates to false, when it is about sizes alone."""
        goal = self.asked[-1][0]
        return self.premises.falsify(goal.formula, goal.given)

    @cached_property
    def holds_as_traced(self) -> bool:
        """Whether the goal that failed is true at the traced sizes."""
        goal = self.asked[-1][0]
        pins = [eq(x, self.premises.hints[x.name]) for x in self._sizes(goal)]
        with self.judge.scope.entered():
            return bool(pins) and self._answer(goal._replace(given=(*goal.given, *pins)))[1].proved

    def _sizes(self, goal: Goal) -> list[Term]:
        return [x for x in symbols(goal.formula, *goal.given) if x.name in self.premises.hints]

    def candidates(self) -> Iterator[Candidate]:
        """Small sizes at which the goal that failed may be false. An element's position is that of its step."""
        goal, encode, answer = self.asked[-1]
        sizes, plain = self._sizes(goal), Encoding()
        with self.judge.scope.entered():
            formula, given = plain(goal.formula), [*map(plain, goal.given)]
            for bound in (*_SMALL_SIZES, None):
                small = and_(*(x <= bound for x in sizes)) if bound else True
                found = self.premises.entails(formula, [*given, *plain.facts, small], effort=0.2)
                if not found.proved:
                    break
            values = {x.name: int(n) for x in sizes if (n := found.value(x)) is not None}
            yield Candidate(values, tuple(_elements(goal, plain, found, floats=False)))
            if isinstance(encode, BitPrecise):
                yield Candidate(values, tuple(_elements(goal, encode, answer, floats=True)))


def _elements(goal: Goal, encode: Encoding, answer: Answer, *, floats: bool) -> Iterator[tuple[int, Any, Any]]:
    seen = set()
    for x in folds.outside_bodies(goal.formula, *goal.given):
        if not x.name.startswith(READ) or not (floats or x.sort in (INT, BOOL)):
            continue
        name, dtype = integers.name_and_dtype(x)
        as_bits = dtype and isinstance(encode, BitPrecise)
        value: Any = answer.value(encode.bits.low(x, integers.BITS[dtype]) if as_bits else encode(x))  # type: ignore[attr-defined]
        index = tuple(answer.value(encode(i)) for i in x.args)
        if value is not None:
            step = int((name or x.name).removeprefix(READ))
            yield (
                step,
                index if step in seen and None not in index else None,
                integers.wrapped(value, dtype) if dtype else value,
            )
            seen.add(step)
