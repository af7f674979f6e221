"""The proposals that shorten a problem: quotients, truth values, case splits. Not trusted."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import combinations, islice
from typing import Any, TypeAlias

from fxproof.verify.arith.algebra import content, divide, nearest_multiple, shared
from fxproof.verify.arith.bounds import Bounds, Proof, Shared, cancel, product
from fxproof.verify.arith.lemmas import Instance
from fxproof.verify.arith.nodes import Formula, Node, Nodes
from fxproof.verify.arith.polynomials import Poly, constant, variable
from fxproof.verify.arith.terms import INT, Bool, Term

STEPS = 30_000

Trail: TypeAlias = tuple[tuple[Poly, Poly], ...]  # the divisions that are waiting for this one


def easiest_first(conditions: Iterable[Any], disjuncts: bool = False) -> list[Bool]:
    """A reordering in which the conditions that help to simplify others come before them."""

    def difficulty(term: Bool) -> tuple[bool, bool, int]:
        if not isinstance(term, Term):
            return False, False, 0
        if disjuncts:
            return not (term.op == "not" and term.args[0].op == "and"), False, term.size  # type: ignore[union-attr]
        return term.divides, term.op != "eq", term.size

    return sorted(conditions, key=difficulty)


class Search(Bounds):
    @classmethod
    def start(cls, nodes: Nodes, effort: float) -> Search:
        return cls(Shared(nodes, STEPS * effort))

    @property
    def instances(self) -> Iterable[Instance]:
        return self.shared.instances

    def _use(self, proof: Proof | None) -> bool:
        self.shared.instances.update(dict.fromkeys(proof or ()))
        return proof is not None

    def learns_from(self, formula: Formula) -> bool:
        if not isinstance(formula, Node):
            return False
        if formula.op in ("not", "and", "or"):
            return any(map(self.learns_from, formula.args))
        return formula.op in ("nonneg", "zero")

    def rewritten(self, p: Poly) -> Poly:
        p, proof = self.rewrite(p)
        self._use(proof)
        return p

    def truth(self, formula: Node) -> bool | None:
        if formula in self.assumed:
            return True
        if formula.op == "not":
            inner = self.truth(formula.args[0])
            return None if inner is None else not inner
        (p,) = formula.args
        if self._use(self._all_nonneg(p) if formula.op == "nonneg" else self._all_nonneg(p, -p)):
            return True
        if formula.op == "nonneg" and self._use(self._in_range(p)):
            return True
        if self._use(self.nonneg(-p - 1)) or (formula.op == "zero" and self._use(self.nonneg(p - 1))):
            return False
        if formula.op == "nonneg" and self._use(self._in_range(-p - 1)):
            return False
        return False if self.nodes.negation(formula) in self.assumed else None

    def _in_range(self, p: Poly) -> Proof | None:
        """`x < size` because `x // size` is 0, which is easier to see when `x` is made of digits."""
        quotients = {atom for atom in p.atoms() if self.nodes[atom].op == "floordiv"}
        sizes = [m for m, c in p.items() if m and c > 0 and quotients.isdisjoint(m)]
        if not quotients or not sizes:
            return None
        size = Poly({(m := max(sizes, key=len)): p[m]})
        if (positive := self.nonneg(size - 1)) is None:
            return None
        k, proof = self._quotient(size - p - 1, size, ())
        return None if k else positive + proof

    def extreme(self, value: Poly, a: Poly, b: Poly, a_wins: Formula) -> Poly:
        """`value` is the lesser or the greater of `a` and `b`."""
        if not isinstance(a_wins, Node):
            return value
        (lead,) = a_wins.args
        for winner, margin in ((a, lead), (b, -lead)):
            if self._use(self.nonneg(margin)):
                return winner
        for operand in (a, b):
            self.learn(operand - value if lead == b - a else value - operand, ())
        return value

    def quotient(self, x: Poly, d: Poly) -> tuple[Poly, bool] | None:
        """`x // d`, and whether `d` is positive; None when its sign is not known."""
        for sign in (1, -1):
            if self._use(self.nonneg(d * sign - 1)):
                k, proof = self._quotient(x * sign, d * sign, ())
                self._use(proof)
                if k.constant is None:
                    self.learn(remainder := (x - k * d) * sign, proof)
                    self.learn(d * sign - remainder - 1, proof)
                if (twin := self.nodes.known.get(("floordiv", INT, (x, d), ""))) and (gap := variable(twin.number) - k):
                    self._use(cancel(d * sign, gap) + cancel(d * sign, -gap))
                return k, sign > 0
        return None

    def _all_nonneg(self, *polynomials: Poly) -> Proof | None:
        proof: Proof = ()
        for p in polynomials:
            if (part := self.nonneg(p)) is None:
                return None
            proof += part
        return proof

    def _quotient(self, x: Poly, d: Poly, trail: Trail) -> tuple[Poly, Proof]:
        """`k`, and a proof that `0 <= x - k*d < d`, for a positive `d`."""
        self.spend()
        whole, part = divide(x, d)
        if (part, d) not in self.quotients:
            self.quotients[part, d] = self._small_quotient(part, d) or self._by_lemma(part, d, trail)
        k, proof = self.quotients[part, d]
        if (k + whole).constant is None and whole.constant is None and k and not trail:
            return self._small_quotient(x, d) or (k + whole, proof)
        return k + whole, proof

    def _small_quotient(self, x: Poly, d: Poly) -> tuple[Poly, Proof] | None:
        k = -1 if self.nonneg(x) is None else int(self.nonneg(d - x - 1) is None)
        proof = self._all_nonneg(d * (k + 1) - x - 1, x - d * k)
        return None if proof is None else (constant(k), proof)

    def _by_lemma(self, x: Poly, d: Poly, trail: Trail) -> tuple[Poly, Proof]:
        """No monomial of `x` is a multiple of `d`."""
        if len(trail) < 16 and (x, d) not in trail:
            trail = (*trail, (x, d))
            if whole := nearest_multiple(x, d):
                k, proof = self._quotient(x - whole * d, d, trail)
                return whole + k, proof
            for c in self._factors(x, d):  # x // (c*e) == (x//c) // e, which helps when x//c needs no new atom
                e = divide(d, c)[0]
                if e.constant != 1 and (signs := self._all_nonneg(c - 1, e - 1)) is not None:
                    y, first = self._quotient(x, c, trail)
                    if y.atoms() <= x.atoms():
                        k, second = self._quotient(y, e, trail)
                        return k, signs + first + second + product(c, y - k * e) + product(c, e - y + k * e - 1)
            if x.constant is None and all(c < 0 for m, c in x.items() if m):
                k, proof = self._quotient(-x - 1, d, trail)  # x // d == -((-x - 1) // d) - 1
                return -k - 1, proof
            for m, coefficient in sorted(x.items(), reverse=True):  # (y//a + r) // d == (y + r*a) // (a*d)
                if len(m) == 1 and coefficient == 1 and self.nodes[m[0]].op == "floordiv":
                    y, a = self.nodes[m[0]].args
                    if self.rewrite(y)[0] is y and (signs := self._all_nonneg(a - 1, a * d - 1)) is not None:
                        k, inner = self._quotient(y + (x - variable(m[0])) * a, a * d, trail)
                        return k, signs + inner + cancel(a, x - k * d) + cancel(a, d - x + k * d - 1)
        return self.nodes.value("floordiv", INT, (x, d)), ()

    def _factors(self, x: Poly, d: Poly) -> Iterator[Poly]:
        """Factors of the divisor that part of the dividend has too, the greatest first."""
        ((n, e),) = (common := content([d])).items()
        found = {(shared(m, n), math.gcd(c, e)) for m, c in x.items() if m}
        found |= {(shared(m, other), math.gcd(c, k)) for (m, c), (other, k) in combinations(sorted(found), 2)}
        rest = divide(d, common)[0]
        for m, c in sorted(found, key=lambda item: (len(item[0]), item[1], item[0]), reverse=True):
            if m or c > 1:
                yield Poly({m: c})
        if len(d) > 1 and common.constant != 1 and divide(x, rest)[0]:
            yield rest

    def case_split(self, goal: Formula, depth: int) -> Formula | None:
        """A condition whose two sides may each be easier than the goal."""
        if depth == 0 or isinstance(goal, bool):
            return None
        open_nodes = sorted(self.nodes.under(goal), key=lambda node: node.number)
        self._compare_arguments(open_nodes)
        return next((x for x in self._conditions(open_nodes) if isinstance(x, Node) and self.truth(x) is None), None)

    def _compare_arguments(self, open_nodes: list[Node]) -> None:
        """Helps Z3 to see that two calls of a function have equal arguments."""
        calls: dict[Any, list[Node]] = {}
        for node in open_nodes:
            if node.op in ("apply", "builtin"):
                calls.setdefault((node.name, len(node.args)), []).append(node)
        for first, second in islice((pair for group in calls.values() for pair in combinations(group, 2)), 64):
            for a, b in zip(first.args, second.args, strict=True):
                if isinstance(a, Poly) and isinstance(b, Poly):
                    self._use(self._all_nonneg(a - b, b - a))

    def _conditions(self, open_nodes: list[Node]) -> Iterator[Formula]:
        for node in open_nodes:
            if node.op == "ite":
                yield from (test for test in self.nodes.under(node.args[0]) if test.op in ("nonneg", "zero"))
            elif node.op in ("floordiv", "mod"):
                x, d = node.args
                yield self.nodes.nonneg(d - 1)
                yield self.nodes.nonneg(-d - 1) if self.nonneg(-d) is not None else True
                for k in (0, 1, -1):  # the quotient is k or k - 1
                    if self._all_nonneg(x - d * (k - 1), d * (k + 1) - x - 1) is not None:
                        yield self.nodes.nonneg(x - d * k)
                if (size := d.constant) and 2 <= size <= 4:  # a product's residue follows from its factors'
                    for atom in sorted(
                        {atom for m in x if len(m) > 1 for atom in m if self.nodes[atom].op == "symbol"}
                    ):
                        residue = variable(atom) - self.nodes.value("floordiv", INT, (variable(atom), d)) * size
                        yield from (self.nodes.zero(residue - r) for r in range(size))
        for formula in sorted((f for f in self.assumed if isinstance(f, Node)), key=lambda node: node.number):
            if formula.op == "or":
                yield from (test for test in self.nodes.under(formula) if test.op in ("nonneg", "zero"))
