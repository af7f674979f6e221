"""One question to the prover, tried in stages from the cheapest. Only Z3's `unsat` counts as a proof."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from fxproof.verify.arith import lemmas
from fxproof.verify.arith.encoding import Script, numeral
from fxproof.verify.arith.polynomials import Exhausted
from fxproof.verify.arith.printing import show
from fxproof.verify.arith.sampling import Point, Sampler
from fxproof.verify.arith.solver import Run, quickly_satisfiable
from fxproof.verify.arith.terms import BOOL, INT, Bool, Expr, Term, not_, rebuild, subterms
from fxproof.verify.arith.translation import Problem

LINEAR_STEPS = 2_000_000
NONLINEAR_STEPS = 300_000
FLOAT_STEPS = 20_000_000
CASE_DEPTH = 7


class Query:
    def __init__(
        self, premises: tuple[Bool, ...], given: tuple[Bool, ...], goal: Bool, hints: Mapping[str, int], effort: float
    ) -> None:
        self.premises, self.given, self.goal, self.hints, self.effort = premises, given, goal, hints, effort
        self.script: Script | None = None  # the last problem put to Z3
        self.exact = False  # whether that came with its multiplications
        self.point: Point | None = None  # where the goal is false

    def __str__(self) -> str:
        conditions = [*self.premises, *self.given]
        return "\n".join([*(f"assume {show(x)}" for x in conditions), f"show   {show(self.goal)}"])

    def smtlib(self) -> str:
        if self.script is None:
            self._satisfiable(0)
        assert self.script is not None
        header = "\n".join(f"; {line}" for line in str(self).encode("ascii", "backslashreplace").decode().splitlines())
        problem = f"{header}\n{self.script.text()}{self.script.multiplications() * self.exact}\n(check-sat)\n"
        return "\n(reset)\n".join([*map(lemmas.proof_script, self.script.lemmas), problem])

    def decide(self) -> Answer:
        try:
            falsifiable = self._falsifiable()
        except (Exhausted, RecursionError):
            falsifiable = None
        return Answer(self, proved=falsifiable is False, exhausted=falsifiable is None)

    def _falsifiable(self) -> bool | None:
        result = self._satisfiable(0)
        if result is False or (self.script and not self.script.products):
            return result
        self.point = self._scrambled.find(24, self.hints)
        if self.point is not None:
            return True
        with suppress(Exhausted):
            if self._satisfiable(CASE_DEPTH) is False:
                return False
        self.point = self._scrambled.find(int(400 * self.effort), self.hints)
        if self.point is not None:
            return True
        self.exact = True
        return self._exact_run.satisfiable

    def _satisfiable(self, depth: int) -> bool | None:
        """Of the linear problem, which has every real counterexample and perhaps others."""
        problem = Problem((*self.premises, *self.given), self.effort)
        goal = problem.root.by_cases(self.goal, depth) if depth else problem.root.value(self.goal)
        self.script = problem.script(goal)
        text = self.script.text()
        if "(fp" in text or "to_fp" in text:
            return Run(text, FLOAT_STEPS * self.effort).satisfiable
        result = quickly_satisfiable(text)
        return Run(text, LINEAR_STEPS * self.effort).satisfiable if result is None else result

    @cached_property
    def _scrambled(self) -> Sampler:
        return Sampler((*self.premises, *self.given, not_(self.goal)), arbitrary_functions=True)

    @cached_property
    def _exact_run(self) -> Run:
        assert self.script is not None
        script = self.script
        pins = "".join(
            f"\n(assert (= {name} {numeral(self.point[node.name])}))"
            for node, name in script.names.items()
            if self.point and node.op == "symbol" and node.sort == INT and node.name in self.point
        )
        text = script.text() + script.multiplications() + pins
        steps = (
            FLOAT_STEPS if "(fp" in text or "to_fp" in text else NONLINEAR_STEPS if script.products else LINEAR_STEPS
        )
        return Run(text, steps * self.effort)

    def value(self, root: Expr) -> int | bool | float | None:
        """In Z3's model. Integer operators are evaluated here, and the rest by Z3."""
        if not isinstance(root, Term):
            return root
        if self.script is None or not self._exact_run.satisfiable:
            return None
        done: dict[Expr, Expr] = {}
        for term in subterms(root):
            done[term] = folded = rebuild(term, [done.get(x, x) for x in term.args])
            if isinstance(folded, Term) and folded.sort in (INT, BOOL):
                value = self._ask(folded)
                done[term] = folded if value is None else value  # type: ignore[assignment]
        return self._ask(result) if isinstance(result := done[root], Term) else result

    def _ask(self, term: Term) -> int | bool | float | None:
        assert self.script is not None
        problem = Problem(())
        reader = self.script.reader(problem.nodes)
        expression = reader.expression(problem.root.value(term))
        return self._exact_run.value(reader.text(), expression)

    def counterexample(self) -> Point | None:
        with suppress(Exhausted, RecursionError):
            sampler = Sampler((*self.premises, *self.given, not_(self.goal)))
            point = self.point if self.point is not None and sampler.holds(self.point) else sampler.find(24, self.hints)
            if point is None and (self.script is not None or not self.decide().proved):
                point = self.point
                if point is None:
                    point = {x.name: int(self.value(x) or 0) for x in sampler.symbols}
            if point is not None and sampler.holds(point):
                return sampler.shrink(point)
        return None

    def witness(self) -> tuple[bool | None, Point]:
        """Whether the goal can fail, and values for the symbols if so."""
        with suppress(RecursionError):
            if (point := self._scrambled.find(24, self.hints)) is not None:
                return True, point
        answer = self.decide()
        if answer.proved or answer.exhausted:
            return (None if answer.exhausted else False), {}
        return True, self.counterexample() or {}


@dataclass(frozen=True)
class Answer:
    obligation: Query
    proved: bool  # Z3 said unsat
    exhausted: bool  # the budget ran out

    def value(self, term: Expr) -> int | bool | float | None:
        """In a model of the premises where the goal fails, when Z3 has one. A bit-vector is unsigned."""
        return None if self.proved or self.exhausted else self.obligation.value(term)
