"""From terms to the problem that Z3 gets. Trusted.

The search proposes shortcuts: this quotient is `k`, this comparison is true. Each one taken is written down as a step,
a formula that says that it changed nothing. Z3 may use a premise only where the steps before it hold, and must prove
every step along with the goal. So a wrong proposal loses a proof and cannot make one.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import Any

from fxproof.verify.arith.encoding import Script
from fxproof.verify.arith.nodes import Formula, Node, Nodes
from fxproof.verify.arith.polynomials import Poly, constant, total
from fxproof.verify.arith.search import Search, easiest_first
from fxproof.verify.arith.terms import BOOL, INT, Bool, Expr, Term, sort_of


class Problem:
    def __init__(self, premises: Iterable[Bool], effort: float = 1) -> None:
        self.nodes = Nodes()
        self.steps: list[Formula] = []
        self.premises: list[Formula] = []
        self.signless: set[tuple[Poly, Poly]] = set()  # the divisions whose divisor may be negative or zero
        self.root = Scope(self, Search.start(self.nodes, effort), True)
        for premise in easiest_first(premises):
            formula = self.root.premise(premise)
            self.steps = [self.nodes.all(self.steps)]
            self.premises.append(self.nodes.implies(self.steps[0], formula))

    def script(self, goal: Formula) -> Script:
        """Unsat only if the premises entail the term that `goal` was translated from."""
        script = Script(self.nodes)
        for premise in self.premises:
            script.require(premise)
        script.require(self.nodes.negation(self.nodes.all([*self.steps, goal])))
        script.instantiate(self.root.search.instances)
        script.define_divisions(self.signless)
        return script


class Scope:
    """Translates terms to values that equal them wherever `path` and the problem's steps hold."""

    def __init__(self, problem: Problem, search: Search, path: Formula) -> None:
        self.problem, self.nodes, self.search, self.path = problem, problem.nodes, search, path
        self.values: dict[Term, Any] = {}
        self.branches: dict[Formula, Scope] = {}

    def premise(self, term: Bool) -> Formula:
        formula = self._comparison(term) if _is_comparison(term) else self.value(term)
        self.search.assume(formula)
        self.values, self.branches = {}, {}
        return formula

    def where(self, condition: Formula) -> Scope:
        if not self.search.learns_from(condition):
            return self
        if condition not in self.branches:
            path = self.nodes.all((self.path, condition))
            self.branches[condition] = Scope(self.problem, self.search.assuming(condition), path)
        return self.branches[condition]

    def by_cases(self, goal: Bool, depth: int) -> Formula:
        """The goal, translated afresh on each side of conditions that the search picks."""
        formula = self.value(goal)
        condition = self.search.case_split(formula, depth)
        if condition is None:
            return formula
        sides = [self.where(side).by_cases(goal, depth - 1) for side in (condition, self.nodes.negation(condition))]
        return self.nodes.ite(condition, BOOL, *sides)

    def value(self, term: Expr) -> Any:
        if not isinstance(term, Term):
            return term if isinstance(term, bool) else constant(term)
        if (value := self.values.get(term)) is not None:
            return value
        self.search.spend()
        nodes, op = self.nodes, term.op
        if op == "add":
            value = total([self.value(x) for x in term.args])
        elif op == "mul":
            value = reduce(Poly.__mul__, [self.value(x) for x in term.args])
        elif op in ("floordiv", "mod"):
            value = self._division(op, self.reduced(self.value(term.args[0])), self.reduced(self.value(term.args[1])))
        elif op in ("min", "max"):
            a, b = self.reduced(self.value(term.args[0])), self.reduced(self.value(term.args[1]))
            value = self._extreme(a, b, nodes.nonneg(b - a if op == "min" else a - b))
        elif op == "ite":
            value = self._choice(term)
        elif op == "not":
            value = nodes.negation(self.value(term.args[0]))
        elif op == "and":
            value = nodes.all([self.value(x) for x in term.args])
        elif op == "or":
            value = self._disjunction(term)
        elif _is_comparison(term):
            value = self._decided(self._comparison(term))
        else:
            args = tuple([self.reduced(self.value(x)) for x in term.args])
            value = (op == "eq" and args[0] is args[1]) or nodes.value(op, term.sort, args, term.name)
        self.values[term] = value
        return value

    def reduced(self, value: Any) -> Any:
        """An integer rewritten by the known equations."""
        if not isinstance(value, Poly) or (proposal := self.search.rewritten(value)) is value:
            return value
        self._step(self.nodes.zero(value - proposal))
        return proposal

    def _step(self, formula: Formula) -> None:
        self.problem.steps.append(self.nodes.implies(self.path, formula))

    def _comparison(self, term: Any) -> Formula:
        if term.op == "not":
            return self.nodes.negation(self._comparison(term.args[0]))
        gap = self.reduced(self.value(term.args[1]) - self.value(term.args[0]))
        return self.nodes.nonneg(gap) if term.op == "le" else self.nodes.zero(gap)

    def _decided(self, formula: Formula) -> Formula:
        if not isinstance(formula, Node) or (proposal := self.search.truth(formula)) is None:
            return formula
        self._step(formula if proposal else self.nodes.negation(formula))
        return bool(proposal)

    def _division(self, op: str, x: Poly, d: Poly) -> Poly:
        if (proposal := self.search.quotient(x, d)) is None:
            self.problem.signless.add((x, d))
            return self.nodes.value(op, INT, (x, d))
        k, positive = proposal
        self._step(self.nodes.is_quotient(k, x, d, 1 if positive else -1))
        return k if op == "floordiv" else x - k * d

    def _extreme(self, a: Poly, b: Poly, a_wins: Formula) -> Poly:
        value = self.nodes.ite(a_wins, INT, a, b)
        proposal = self.search.extreme(value, a, b, a_wins)
        self._step(self.nodes.zero(value - proposal))
        return proposal

    def _choice(self, term: Term) -> Any:
        condition = self.value(term.args[0])
        if isinstance(condition, bool):
            return self.value(term.args[1 if condition else 2])
        then = self.where(condition).value(term.args[1])
        otherwise = self.where(self.nodes.negation(condition)).value(term.args[2])
        return self.nodes.ite(condition, term.sort, then, otherwise)

    def _disjunction(self, term: Term) -> Formula:
        """An operand matters only where those before it are false."""
        scope, operands = self, list[Formula]()
        for operand in easiest_first(term.args, disjuncts=True):
            if operands:
                scope = scope.where(self.nodes.negation(operands[-1]))
            operands.append(scope.value(operand))
            if operands[-1] is True:
                break
        return self.nodes.any(operands)


def _is_comparison(term: Expr) -> bool:
    if not isinstance(term, Term):
        return False
    if term.op == "not":
        return _is_comparison(term.args[0])
    return term.op == "le" or (term.op == "eq" and sort_of(term.args[0]) == INT)
