"""From the normal form back to a cheap term. Not trusted: the simplifier has its result proved."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from fxproof.verify.arith import terms
from fxproof.verify.arith.algebra import divide, split
from fxproof.verify.arith.nodes import Node, Nodes, Value
from fxproof.verify.arith.polynomials import Monomial, Poly, constant, variable
from fxproof.verify.arith.terms import Expr, Int, Term

DIVISION_COST = 4  # any other operator costs 1
CHOICES = 400  # how many ways to write a remainder are compared


class Rebuilder:
    def __init__(self, nodes: Nodes, equations: Sequence[tuple[Monomial, Poly]]) -> None:
        """Each equation is a polynomial that is 0, with the monomial that the normal form has replaced by it."""
        self.nodes, self.equations = nodes, equations
        self.done: dict[Any, Any] = {}
        self.costs: dict[Term, int] = {}
        self.choices = CHOICES

    def cost(self, x: Expr) -> int:
        """Of the expression written out."""
        if not isinstance(x, Term):
            return 0
        if x not in self.costs:
            if x.op in ("add", "mul", "and", "or"):
                own = len(x.args) - 1 - (x.op == "add") * min(len(x.args) - 1, sum(map(_is_negation, x.args)))
            elif x.op == "not":
                own = int(x.args[0].op not in ("le", "eq"))  # type: ignore[union-attr]
            else:
                own = DIVISION_COST if x.op in ("floordiv", "mod") else int(bool(x.args))
            self.costs[x] = own + sum(map(self.cost, x.args))
        return self.costs[x]

    def term(self, value: Value) -> Any:
        if isinstance(value, bool):
            return value
        if value not in self.done:
            self.done[value] = self._node(value) if isinstance(value, Node) else self._polynomial(value)
        return self.done[value]

    def _node(self, node: Node) -> Expr:
        if node.op in ("nonneg", "zero"):
            (p,) = node.args
            less = Poly({m: -c for m, c in p.items() if c < 0})
            if node.op == "nonneg" and less.get(()) == 1 and len(less) > 1:
                return terms.not_(terms.le(self.term(p + less), self.term(less - 1)))
            return (terms.le if node.op == "nonneg" else terms.eq)(self.term(less), self.term(p + less))
        if node.op == "ite" and node.sort == terms.INT:
            test, a, b = node.args
            for extreme, margin in ((terms.minimum, b - a), (terms.maximum, a - b)):
                if test.op == "nonneg" and test.args[0] in (margin, margin - 1):
                    return extreme(self.term(a), self.term(b))
        args = [self.term(arg) for arg in node.args]
        if node.op in terms.BUILDERS:
            return terms.BUILDERS[node.op](*args)
        if node.op == "symbol":
            return terms.symbol(node.name, node.sort)
        return (terms.apply if node.op == "apply" else terms.builtin)(node.name, node.sort, *args)

    def _polynomial(self, p: Poly) -> Int:
        if p.constant is not None:
            return p.constant
        self.done[p] = best = self._factored(p)  # set early, so that a cycle of choices ends
        for weight, remainder, x, d in self._remainders(p):
            self.choices -= 1
            if self.choices < 0:
                break
            written = terms.mod(self.term(x), self.term(d))
            best = min(best, self.term(weight) * written + self.term(p - weight * remainder), key=self.cost)
        for lead, zero in self.equations:  # with n % 8 == 0 the normal form has 8*(n//8), and n is cheaper
            replacement = Poly({m: c for m, c in zero.items() if m != lead})
            if self.choices > 0 and replacement.constant is None and (k := divide(p, replacement)[0]):
                self.choices -= 1
                best = min(best, self.term(p - k * zero), key=self.cost)
        return best

    def _remainders(self, p: Poly) -> Iterator[tuple[Poly, Poly, Poly, Poly]]:
        """(weight, remainder, x, d), where `remainder` is `x % d` and taking it from `p` removes a quotient."""
        quotients = [self.nodes[atom] for atom in sorted(p.atoms(), reverse=True) if self.nodes[atom].op == "floordiv"]
        for node in quotients:
            (x, d), me = node.args, variable(node.number)
            ways = [(x, d), (-x - 1, d)]
            for other in quotients:  # x // (a*b) is (x//a) // b
                y, a = other.args
                if other is not node and a and not (b := divide(d, a))[1] and not (shift := divide(x - y, a))[1]:
                    ways.append((variable(other.number) + shift[0], b[0]))
            for k, (dividend, divisor) in enumerate(ways):
                quotient = -me - 1 if k == 1 else me
                if weight := divide(split(p, (node.number,))[0], divisor if k == 1 else -divisor)[0]:
                    yield weight, dividend - quotient * divisor, dividend, divisor

    def _factored(self, p: Poly) -> Int:
        """Horner's rule, on the commonest atom first."""
        if len(p) == 1:
            ((m, c),) = p.items()
            return terms.mul(c, *(self.term(self.nodes[atom]) for atom in m))
        flat = terms.add(*(self._factored(Poly({m: c})) for m, c in p.items()))
        atom, count = max(Counter(atom for m in p for atom in set(m)).items(), key=lambda item: (item[1], item[0]))
        factor = variable(atom) if count > 1 else constant(math.gcd(*(c for m, c in p.items() if m)))
        inner, rest = divide(p, factor)
        if factor.constant == 1 or len(inner) < 2:
            return flat
        return min(flat, self.term(factor) * self.term(inner) + self.term(rest), key=self.cost)


def _is_negation(x: Expr) -> bool:
    """In a sum it is a subtraction, which is one operator and not two."""
    return isinstance(x, Term) and x.op == "mul" and x.args[0] == -1
