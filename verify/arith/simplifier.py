"""`simplify`: the cheapest form found of an index expression, proved equal to it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from fxproof.verify.arith.claims import decide, read_problem
from fxproof.verify.arith.parsing import ParseError, parse
from fxproof.verify.arith.polynomials import Exhausted
from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.printing import show
from fxproof.verify.arith.rebuilding import Rebuilder
from fxproof.verify.arith.terms import Expr, Term, eq, rebuild, subterms
from fxproof.verify.arith.translation import Problem
from fxproof.verify.verdict import Cause, Verdict


@dataclass(frozen=True)
class Simplified:
    """`str()` is Python syntax. `verdict` is the proof that it equals what was given."""

    text: str
    term: Expr
    verdict: Verdict

    def __str__(self) -> str:
        return self.text


def simplify(expression: Any, assume: Any = ()) -> Simplified:
    """Takes what `prove` takes. Contradictory assumptions are a ValueError: under them anything equals anything."""
    parsed, premises, _ = read_problem(expression, assume)
    term, reason = parsed.term, "the two forms are equal for all values that the premises allow"
    text = show(shorter := cheapest(term, premises))
    with suppress(ParseError):
        reread = parse(text)  # what is proved is the text that the caller gets, with its order of evaluation
        if verdict := decide(premises, eq(term, reread.term), [parsed.defined], reread.defined):
            return Simplified(text, shorter, replace(verdict, reason=reason))
    verdict = decide(premises, eq(term, term))
    if verdict.cause is Cause.CONTRADICTION:
        raise ValueError(verdict.reason)
    text = expression.strip() if isinstance(expression, str) else show(term)
    return Simplified(text, term, replace(verdict, reason="no simpler form was proved equal") if verdict else verdict)


def simplify_term(term: Expr, premises: Premises) -> Expr:
    """A cheaper term that Z3 has proved equal under the premises, or else `term` itself."""
    shorter = cheapest(term, premises)
    return shorter if shorter is term or premises.entails(eq(term, shorter)).proved else term


def cheapest(term: Expr, premises: Premises) -> Expr:
    """The search's proposal, unproved. Each part is kept as written unless its normal form is cheaper."""
    best: dict[Expr, Expr] = {}
    with suppress(Exhausted, RecursionError):
        problem = Problem(premises.touching(term))
        rebuilder = Rebuilder(problem.nodes, [equation[:2] for equation in problem.root.search.equations])
        for part in subterms(term):
            best[part] = written = rebuild(part, [best.get(x, x) for x in part.args])
            with suppress(Exhausted):
                value = problem.root.value(part)
                forms = [written, *(rebuilder.term(form) for form in (value, problem.root.reduced(value)))]
                best[part] = min(forms, key=lambda x: (rebuilder.cost(x), isinstance(x, Term)))
    return best.get(term, term)
