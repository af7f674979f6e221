"""`prove`: verdicts on integer claims."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from fxproof.verify.arith.parsing import Parsed, parse
from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.printing import show
from fxproof.verify.arith.sampling import Evaluator
from fxproof.verify.arith.terms import BOOL, Bool, Term, and_, sort_of, subterms, symbols
from fxproof.verify.verdict import Cause, Counterexample, Part, Status, Verdict


def prove(claim: Any, assume: Any = ()) -> Verdict:
    """Whether a claim holds for all integers that meet the assumptions.

    Each may be text in Python's syntax, a sympy expression or a SymBool. Input that cannot be read is a ValueError.
    """
    parsed, premises, names = read_problem(claim, assume)
    _require_condition(parsed, claim)
    verdict = decide(premises, parsed.term, defined=parsed.defined)
    if verdict.counterexample is None:
        return verdict
    values = dict.fromkeys(names, 0) | dict(verdict.counterexample.symbols)
    return replace(verdict, counterexample=Counterexample(dict(sorted(values.items()))))


def read_problem(subject: Any, assume: Any) -> tuple[Parsed, Premises, list[str]]:
    """The subject, all that is known of its symbols, and every name that was written."""
    inputs = [subject, *(assume if isinstance(assume, Iterable) and not isinstance(assume, str) else [assume])]
    known, foreign = Premises(()), [x for x in inputs if not isinstance(x, str | int | Term)]
    others: list[Parsed] = []
    if foreign:
        from fxproof.verify.shapes.symbolic_claims import read_symbolic  # text needs neither torch nor sympy

        others, known = read_symbolic(foreign)
    parsed = [
        parse(x) if isinstance(x, str) else Parsed(x, True, ()) if isinstance(x, int | Term) else others.pop(0)
        for x in inputs
    ]
    for assumption, source in zip(parsed[1:], inputs[1:], strict=True):
        _require_condition(assumption, source)
    premises = known.extended(x for assumption in parsed[1:] for x in (assumption.defined, assumption.term))
    return parsed[0], premises, [name for x in parsed for name in x.names]


def _require_condition(parsed: Parsed, source: Any) -> None:
    if sort_of(parsed.term) != BOOL:
        raise ValueError(f"{str(source)[:200]!r} is a number, not a condition; compare it with something")


def decide(premises: Premises, claim: Bool, given: Sequence[Bool] = (), defined: Bool = True) -> Verdict:
    """Proved by Z3, refuted by evaluation, or unknown. The claim must also be `defined` to be proved."""
    if (satisfiable := premises.satisfiable()) is False:
        return Verdict(Status.UNKNOWN, "the premises contradict each other", cause=Cause.CONTRADICTION)
    if satisfiable is None:
        return Verdict(Status.UNKNOWN, "no values were found that meet the premises", cause=Cause.BUDGET)
    answer = premises.entails(and_(defined, claim), given)
    assumed = tuple(map(show, answer.obligation.used))
    unknown = Verdict(Status.UNKNOWN, "", assumed, obligation=answer.obligation)
    if answer.proved:
        scope = "that the premises allow" if assumed else "of its symbols"
        return replace(unknown, status=Status.PROVED, reason=f"the claim holds for all values {scope}")
    point = premises.refutation(answer)
    if point is not None and not Evaluator(point).attempt(defined):
        if (proper := premises.falsify(claim, [*given, defined])) is None:
            at = Counterexample({x.name: point[x.name] for x in symbols(defined) if x.name in point})
            reason = f"the claim divides by zero{f' at {at}' if at.symbols else ''}; it needs {show(defined)}"
            return replace(unknown, reason=reason, cause=Cause.NO_MEANING, part=Part.DEFINED)
        point = proper
    if point is not None:
        reason = "the claim is false for these values"
        return replace(unknown, status=Status.REFUTED, reason=reason, counterexample=Counterexample(point))
    if answer.exhausted:
        reason = "neither a proof nor a counterexample was found within the budget"
        return replace(unknown, reason=reason, cause=Cause.BUDGET)
    if vague := sorted({x.name for x in subterms(claim) if x.op == "apply"}):
        reason = f"the claim depends on {' and '.join(vague)}, whose value is not known for all these operands"
        return replace(unknown, reason=reason, cause=Cause.NO_MEANING)
    return replace(unknown, reason="Z3's counterexample could not be confirmed by evaluation", cause=Cause.NOT_REPLAYED)
