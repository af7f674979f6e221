"""The search for a proof that a polynomial is not negative. Not trusted.

It eliminates atoms one at a time, the most dependent first: a quotient before its dividend, an index before its size.
A proof is the lemma instances that make the argument linear.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self, TypeAlias

from fxproof.verify.arith.algebra import content, divide, primitive, split, without
from fxproof.verify.arith.lemmas import Instance
from fxproof.verify.arith.nodes import Formula, Node, Nodes
from fxproof.verify.arith.polynomials import Exhausted, Monomial, Poly, variable

Proof: TypeAlias = tuple[Instance, ...]

STEPS_PER_BOUND = 150
MAX_DEPTH = 40


def product(a: Poly, b: Poly) -> Proof:
    """Z3 needs no lemma to multiply by a constant."""
    return (("product-sign", a, b),) if a.constant is None and b.constant is None else ()


def cancel(factor: Poly, p: Poly) -> Proof:
    """For a positive factor, `p >= 0` follows from `factor*p > -factor`."""
    return product(factor, -p - 1)


def vanishing(zero: Poly, other: Poly) -> Proof:
    return (("product-zero", zero, other),) if other.constant is None else ()


@dataclass
class Shared:
    """What every branch of one query has in common."""

    nodes: Nodes
    budget: float
    allowance: int = 0  # what is left for the bound being searched
    instances: dict[Instance, None] = field(default_factory=dict)
    above: dict[int, set[int]] = field(default_factory=dict)  # atom -> the atoms that bound it from above
    ranks: dict[int, tuple[int, ...]] = field(default_factory=dict)

    def below(self, atom: int) -> set[int]:
        node = self.nodes[atom]
        operands = node.args[1:] + node.args[0].args if node.op == "ite" else node.args
        return self.above.get(atom, set()).union(*[p.atoms() for p in operands if isinstance(p, Poly)])

    def rank(self, atom: int) -> tuple[int, ...]:
        if (rank := self.ranks.get(atom)) is None:
            node, depth = self.nodes[atom], 1 + max([self.rank(x)[0] for x in self.below(atom)], default=0)
            divisor = node.args[1].items() if node.op == "floordiv" else ()  # x // (a*b) depends on x // a
            rank = self.ranks[atom] = (depth, *max([(len(m), abs(c)) for m, c in divisor], default=(0, 0)), atom)
        return rank

    def note_upper_bound(self, fact: Poly) -> None:
        negative = [m for m, c in fact.items() if m and c < 0]
        if len(negative) != 1 or len(negative[0]) != 1 or self.nodes[negative[0][0]].op not in ("symbol", "apply"):
            return
        (atom,) = negative[0]
        others = fact.atoms() - {atom}
        reached, stack = set(others), list(others)
        while stack:
            fresh = self.below(stack.pop()) - reached
            reached |= fresh
            stack += fresh
        if others and atom not in reached:
            self.above.setdefault(atom, set()).update(others)
            self.ranks = {}


class Bounds:
    def __init__(self, shared: Shared) -> None:
        self.shared, self.nodes = shared, shared.nodes
        self.facts: dict[Poly, Proof] = {}  # each is >= 0
        self.equations: list[tuple[Monomial, Poly, Proof]] = []  # (what to replace, a polynomial that is 0, why)
        self.assumed: set[Formula] = set()
        self.nonzero: list[Poly] = []
        self.proved: dict[Poly, Proof] = {}
        self.quotients: dict[tuple[Poly, Poly], tuple[Poly, Proof]] = {}
        self.failed: set[Poly] = set()
        self._filed: dict[int, tuple[tuple[Poly, Poly], ...]] = {}  # top atom -> (its coefficient, fact)
        self._unfiled: list[Poly] = []
        self._filed_by: object = None

    def spend(self, steps: int = 1) -> None:
        self.shared.budget -= steps
        if self.shared.budget < 0:
            raise Exhausted

    def assuming(self, formula: Formula) -> Self:
        self.spend(1 + len(self.facts) // 16)
        branch = copy.copy(self)
        for name in ("facts", "equations", "assumed", "nonzero", "proved", "_filed", "_unfiled"):
            setattr(branch, name, getattr(self, name).copy())
        branch.failed, branch.quotients = set(), {}
        branch.assume(formula)
        return branch

    def assume(self, formula: Formula, holds: bool = True) -> None:
        if not isinstance(formula, Node):
            return
        self.quotients = {}
        self.assumed.add(formula if holds else self.nodes.negation(formula))
        if formula.op == "not":
            self.assume(formula.args[0], not holds)
        elif formula.op == ("and" if holds else "or"):
            for operand in formula.args:
                self.assume(operand, holds)
        elif formula.op == "nonneg":
            fact = formula.args[0] if holds else -formula.args[0] - 1
            self.shared.note_upper_bound(fact)
            self.learn(fact, ())
            self._learn_nonempty(fact)
        elif formula.op == "zero" and holds:
            self._equate(self._as_multiple(formula.args[0]))
        elif formula.op == "zero":
            self.nonzero.append(formula.args[0])
            for p in (formula.args[0], -formula.args[0]):
                if (proof := self.nonneg(p)) is not None:
                    self.learn(p - 1, proof)

    def _learn_nonempty(self, fact: Poly) -> None:
        """From `0 <= i < a*b`, with sizes that may be 0: `a*b` is positive, and so are `a` and `b`."""
        indices = [Poly({m: 1}) for m, c in fact.items() if c == -1 and len(m) == 1]
        index = next((i for i in indices if i in self.facts), None)
        size = fact + 1 if index is None else fact + index + 1
        if size.constant is not None or (index is not None and self.nonneg(size - 1) is not None):
            return
        proof = () if index is None else self.facts[index]
        self.learn(size - 1, proof)
        for atom in sorted(content([size]).atoms()):
            factor, rest = variable(atom), split(size, (atom,))[0]
            if rest.constant is None and (own := self.nonneg(factor)) is not None:
                positive = proof + own + vanishing(factor, rest) + product(factor, -rest)
                self.learn(factor - 1, positive)
                self.learn(rest - 1, positive)

    def learn(self, fact: Poly, proof: Proof) -> None:
        fact, rewriting = self.rewrite(fact)
        fact = primitive(fact)
        if fact.constant is None and fact not in self.facts:
            self.facts[fact] = tuple(dict.fromkeys(proof + rewriting))
            self._unfiled.append(fact)
            self.failed = set()

    def rewrite(self, p: Poly) -> tuple[Poly, Proof]:
        proof: Proof = ()
        for lead, zero, why in self.equations:
            for _ in range(4):  # once for each power of the lead
                if not (k := split(p, lead, zero[lead])[0]):
                    break
                p, proof = p - k * zero, proof + why + vanishing(zero, k)
        return p, proof

    def _as_multiple(self, zero: Poly) -> Poly:
        """`x % d` is an atom when the sign of `d` is open. Where `d` is not 0 it is still `x - d*(x//d)`."""
        node = self.nodes[self.top(zero)]
        if node.op == "mod" and zero == variable(node.number):
            x, d = node.args
            for p in self.nonzero:
                rewritten, proof = self.rewrite(p)
                if rewritten in (d, -d):
                    self.shared.instances.update(dict.fromkeys(proof))
                    return x - d * self.nodes.value("floordiv", node.sort, (x, d))
        return zero

    def _equate(self, zero: Poly) -> None:
        """Replaces a monomial everywhere. For `x % d == 0` it is one of `x`, which becomes a multiple of `d`."""
        zero, proof = self.rewrite(zero)
        if zero.constant is not None:
            return
        factor = content([zero])
        if factor.constant is not None:
            zero = divide(zero, factor)[0]
        elif (positive := self.nonneg(factor - 1)) is not None and (rest := divide(zero, factor)[0]).constant is None:
            zero, proof = rest, proof + positive + cancel(factor, rest) + cancel(factor, -rest)
        top = self.top(zero)
        is_division = self.nodes[top].op == "floordiv" and zero.get((top,)) not in (1, -1)
        leads = [m for m in zero if m and not any(n != m and without(n, m) is not None for n in zero)]
        lead = min(leads, key=lambda m: (is_division and top in m, abs(zero[m]), len(m), -self.shared.rank(m[-1])[0]))
        self.equations.append((lead, zero, proof))
        facts, self.facts, self._filed_by = self.facts, {}, None
        for fact, why in facts.items():
            self.learn(fact, why)
        if len(lead) > 1 or abs(zero[lead]) > 1:  # the lead's atoms live on, so the equation still bounds them
            self.facts |= {zero: proof, -zero: proof}

    def top(self, p: Poly) -> int:
        return max(p.atoms(), key=self.shared.rank)

    def facts_on(self, atom: int) -> tuple[tuple[Poly, Poly], ...]:
        if self._filed_by is not self.shared.ranks:
            self._filed, self._unfiled, self._filed_by = {}, list(self.facts), self.shared.ranks
        for fact in self._unfiled:
            top = self.top(fact)
            self._filed[top] = ((split(fact, (top,))[0], fact), *self._filed.get(top, ()))
        self._unfiled = []
        return self._filed.get(atom, ())

    def nonneg(self, p: Poly) -> Proof | None:
        self.shared.allowance = STEPS_PER_BOUND
        return self._nonneg(p, 0)

    def _nonneg(self, p: Poly, depth: int) -> Proof | None:
        if (value := p.constant) is not None:
            return () if value >= 0 else None
        p = primitive(p)
        if (proof := self.facts.get(p)) is not None or (proof := self.proved.get(p)) is not None:
            return proof
        if p in self.failed or depth > MAX_DEPTH or self.shared.allowance <= 0:
            return None
        self.spend(1 + len(p) // 8)
        self.shared.allowance -= 1
        self.failed.add(p)
        proof = self._eliminate(p, depth + 1)
        if proof is not None:
            proof = self.proved[p] = tuple(dict.fromkeys(proof))
        elif self.shared.allowance <= 0 and depth:
            self.failed.discard(p)
        return proof

    def _eliminate(self, p: Poly, depth: int) -> Proof | None:
        atom = self.top(p)
        for needs, proof in self._moves(p, atom):
            for need in needs:
                if (part := self._nonneg(need, depth)) is None:
                    break
                proof += part
            else:
                return proof
        return self._in_both_branches(p, atom, depth) if self.nodes[atom].op == "ite" else None

    def _moves(self, p: Poly, atom: int) -> Iterator[tuple[tuple[Poly, ...], Proof]]:
        """Ways to get `p >= 0`: what else must not be negative, and the instances that finish the argument."""
        weight, rest = split(p, (atom,))
        direction = 1 if weight[max(weight)] > 0 else -1
        inexact = []
        for coefficient, fact in self.facts_on(atom):
            k, left = divide(weight, coefficient)
            if left:
                inexact.append((coefficient, fact))
            elif any(c > 0 for c in k.values()) or self._may_be_negative(k):
                yield (k, p - k * fact), self.facts[fact] + product(k, fact)
        size = weight * direction
        for coefficient, fact in inexact:
            scale = coefficient * direction
            if size.constant is not None and any(c > 0 for c in scale.values()):
                yield (scale - 1, scale * (p + 1) - size * fact - 1), self.facts[fact] + cancel(scale, p)
        if inexact and size.constant != 1:
            # A whole number of `size`s and a part of one: rounding the atom's bound first is tighter.
            me, whole = variable(atom) * direction, divide(rest, size)[0]
            for bound in dict.fromkeys((me + whole, me + whole - 1, me, me - 1)):
                yield (size, bound, p - size * bound), product(size, bound)

    def _may_be_negative(self, p: Poly) -> bool:
        return any(self._nonneg(variable(atom), MAX_DEPTH // 2) is None for atom in sorted(p.atoms()))

    def _in_both_branches(self, p: Poly, atom: int, depth: int) -> Proof | None:
        condition, *values = self.nodes[atom].args
        weight, proof = split(p, (atom,))[0], tuple[Instance, ...]()
        for side, value in zip((condition, self.nodes.negation(condition)), values, strict=True):
            gap = variable(atom) - value
            there, rewriting = self.rewrite(p - weight * gap)
            if (part := self._nonneg(there, depth)) is None:
                allowance = self.shared.allowance
                branch = self.assuming(side)
                self.shared.allowance = allowance
                if (part := branch._nonneg(there, depth)) is None:
                    return None
            proof += part + rewriting + vanishing(gap, weight)
        return proof
