"""One question to the prover, tried in stages from the cheapest. Only Z3's `unsat` counts as a proof."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from fxproof.verify.arith import lemmas
from fxproof.verify.arith.encoding import Script
from fxproof.verify.arith.polynomials import Exhausted
from fxproof.verify.arith.printing import show
from fxproof.verify.arith.sampling import Point, Sampler
from fxproof.verify.arith.solver import Run, quickly_satisfiable
from fxproof.verify.arith.terms import BOOL, INT, Bool, Expr, Term, not_, rebuild, subterms
from fxproof.verify.arith.translation import Problem

# In Z3's own steps.
LINEAR_STEPS = 2_000_000
NONLINEAR_STEPS = 300_000
FLOAT_STEPS = 20_000_000

MAX_MONOMIALS, MAX_DEGREE = 96, 6  # for the nonlinear solver
CASE_DEPTH = 7
FEW_SAMPLES, MANY_SAMPLES = 24, 600


class Query:
    """`tiers` are growing parts of the premises, tried in turn. The last has all that touch the goal."""

    def __init__(
        self,
        tiers: Sequence[tuple[Bool, ...]],
        given: tuple[Bool, ...],
        goal: Bool,
        hints: Mapping[str, int],
        effort: float = 1,
    ) -> None:
        self.tiers, self.given, self.goal, self.hints, self.effort = tiers, given, goal, hints, effort
        self.premises = self.used = tiers[-1]  # `used` is the tier that gave the proof
        self.script: Script | None = None  # the last problem put to Z3
        self.exact = False  # whether it was proved with its multiplications
        self.point: Point | None = None  # where the goal fails
        self._model: Run | None = None
        self._read: dict[Term, int | bool | float | None] = {}
        self._answers: dict[str, bool | None] = {}

    def __str__(self) -> str:
        return "\n".join([*(f"assume {show(x)}" for x in (*self.used, *self.given)), f"show   {show(self.goal)}"])

    def smtlib(self) -> str:
        if self.script is None:
            self._linear(self.premises, 0)
        statement = str(self).encode("ascii", "backslashreplace").decode()
        header = "".join(f"; {line}\n" for line in statement.splitlines())
        if self.script is None:
            return f"{header}; This is too large to encode.\n"
        problem = f"{header}{self.script.legend()}{self.script.text(self.exact)}\n(check-sat)\n"
        return "\n(reset)\n".join([*map(lemmas.proof_script, self.script.lemmas), problem])

    def decide(self) -> Answer:
        falsifiable = None
        with suppress(RecursionError):
            falsifiable = self._falsifiable()
        return Answer(self, proved=falsifiable is False, exhausted=falsifiable is None)

    def _falsifiable(self) -> bool | None:
        first, *others = self.tiers
        result = self._linear(first, 0)
        if result is False or (result and not others and not self._script.products):
            return result
        if others and (point := self._at_hints()) is not None:
            self.point = point
            return True
        if others and self._linear(others[0], 0) is False:
            return False
        if self._sampled(FEW_SAMPLES):
            return True
        for premises, depth in [(first, CASE_DEPTH), *product(others, (0, CASE_DEPTH))]:
            if (result := self._linear(premises, depth)) is False:
                return False
        if self._sampled(int(MANY_SAMPLES * self.effort)):
            return True
        if self.script is None or (self.script.uses_floats and result is None):
            return None
        return self._exactly()

    @property
    def _script(self) -> Script:
        assert self.script is not None
        return self.script

    def _linear(self, premises: tuple[Bool, ...], depth: int) -> bool | None:
        """Whether the linear problem is satisfiable. It has every real counterexample, and perhaps others."""
        try:
            problem = Problem((*premises, *self.given), self.effort)
            self.script = problem.script(problem.root.by_cases(self.goal, depth))
        except Exhausted:
            return None
        if (text := self.script.text()) not in self._answers:
            result = None if self.script.uses_floats else quickly_satisfiable(text)
            self._answers[text] = self._run(text, LINEAR_STEPS).satisfiable if result is None else result
        if self._answers[text] is False:
            self.used = premises
        return self._answers[text]

    def _run(self, text: str, steps: int, algebraic: bool = False) -> Run:
        floats = self._script.uses_floats
        return Run(text, (FLOAT_STEPS if floats else steps) * self.effort, floats, algebraic)

    def _sampled(self, tries: int) -> bool:
        """Looks for a failure by evaluation. Operators that only Z3 knows are left to it, at fixed integers."""
        if self._has_builtins:
            point = Sampler((*self.premises, *self.given), arbitrary_functions=True).find(FEW_SAMPLES, self.hints)
            if point is not None and self.script is not None and tries == FEW_SAMPLES:
                run = self._run(self.script.text(exact=True, point=point), NONLINEAR_STEPS)
                self.point, self._model = (point, run) if run.satisfiable else (None, None)
        else:
            self.point = self._scrambled.find(tries, self.hints)
        return self.point is not None

    def _at_hints(self) -> Point | None:
        """The hints meet the premises, so trying them first saves evaluating long ones."""
        sampler = Sampler((*self.given, not_(self.goal)), arbitrary_functions=True)
        point = sampler.find(FEW_SAMPLES // 4, self.hints, pinned=True)
        return None if point is None else {**self.hints, **point}

    def _exactly(self) -> bool | None:
        """The last try, with Z3's own nonlinear arithmetic. On a large problem that heeds neither budget nor clock."""
        monomials = self._script.products
        degree = max(map(len, monomials), default=0)
        if len(monomials) > MAX_MONOMIALS or degree > MAX_DEGREE:
            return None
        small = len(monomials) <= MAX_MONOMIALS // 8 and degree <= MAX_DEGREE // 2
        self._model = self._run(self._script.text(exact=True), NONLINEAR_STEPS, algebraic=small)
        self.exact = self._model.satisfiable is False
        return self._model.satisfiable

    @cached_property
    def _has_builtins(self) -> bool:
        return any(term.op == "builtin" for term in subterms(self.goal))

    @cached_property
    def _scrambled(self) -> Sampler:
        return Sampler((*self.premises, *self.given, not_(self.goal)), arbitrary_functions=True)

    def value(self, root: Expr) -> int | bool | float | None:
        """In Z3's model. Integer operators are evaluated here, and the rest by Z3."""
        if not isinstance(root, Term):
            return root
        if self._model is None and self.script is not None and (self.point or not self.script.products):
            self._model = self._run(self.script.text(exact=True, point=self.point or {}), LINEAR_STEPS)
        if self._model is None or not self._model.satisfiable:
            return None
        done: dict[Expr, Expr] = {}
        for term in subterms(root):
            done[term] = folded = rebuild(term, [done.get(x, x) for x in term.args])
            if term.op == "symbol" and term.sort == INT and self.point and term.name in self.point:
                done[term] = self.point[term.name]
            elif isinstance(folded, Term) and folded.sort in (INT, BOOL):
                done[term] = value if isinstance(value := self._ask(self._model, folded), int) else folded
        return self._ask(self._model, result) if isinstance(result := done[root], Term) else result

    def _ask(self, model: Run, term: Term) -> int | bool | float | None:
        if term not in self._read:
            problem = Problem(())
            reader = self._script.reader(problem.nodes)
            expression = reader.expression(problem.root.value(term))
            self._read[term] = model.value(reader.text(), expression)
        return self._read[term]

    def counterexample(self) -> Point | None:
        """Small values at which evaluation shows that the goal fails, whatever any function in it means."""
        with suppress(Exhausted, RecursionError):
            sampler = Sampler((*self.premises, *self.given, not_(self.goal)))
            point = self.point if self.point and sampler.holds(self.point) else sampler.find(FEW_SAMPLES, self.hints)
            if point is None and (self._answers or not self.decide().proved):
                point = {x.name: int(self.value(x) or 0) for x in sampler.symbols} | (self.point or {})
            if point is not None and sampler.holds(point):
                return sampler.shrink(point)
        return None

    def witness(self) -> tuple[bool | None, Point]:
        """Whether the goal can fail, and values for the symbols if so."""
        with suppress(RecursionError):
            sampler = Sampler((*self.premises, not_(self.goal)), arbitrary_functions=True, first=self.hints)
            if (point := sampler.find(FEW_SAMPLES, self.hints)) is not None:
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
        if not self.proved and not self.exhausted:
            with suppress(Exhausted, RecursionError):
                return self.obligation.value(term)
        return None
