"""The normal form of one query: integers are polynomials, and all else is a shared, numbered node. Trusted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from fxproof.verify.arith.polynomials import Poly, variable
from fxproof.verify.arith.terms import BOOL, INT


class Node:
    """An operator of `terms`, less add, mul, min, max and le; or `nonneg` or `zero`, said of one polynomial."""

    __slots__ = ("args", "name", "number", "op", "sort")

    def __init__(self, number: int, op: str, sort: str, args: tuple[Any, ...], name: str) -> None:
        self.number, self.op, self.sort, self.args, self.name = number, op, sort, args, name


Formula: TypeAlias = "bool | Node"
Value: TypeAlias = "bool | Node | Poly"


class Nodes(list[Node]):
    """The nodes of one query, by number. Those of sort Int are the atoms of its polynomials."""

    def __init__(self) -> None:
        self.known: dict[tuple[Any, ...], Node] = {}

    def node(self, op: str, sort: str, args: tuple[Value, ...], name: str = "") -> Node:
        key = (op, sort, args, name)
        if (node := self.known.get(key)) is None:
            node = self.known[key] = Node(len(self), *key)
            self.append(node)
        return node

    def value(self, op: str, sort: str, args: tuple[Value, ...], name: str = "") -> Any:
        node = self.node(op, sort, args, name)
        return variable(node.number) if sort == INT else node

    def nonneg(self, p: Poly) -> Formula:
        return self.node("nonneg", BOOL, (p,)) if (value := p.constant) is None else value >= 0

    def zero(self, p: Poly) -> Formula:
        if (value := p.constant) is not None:
            return value == 0
        return self.node("zero", BOOL, (p if p[max(p)] > 0 else -p,))

    def negation(self, f: Formula) -> Formula:
        if isinstance(f, bool):
            return not f
        if f.op == "nonneg":
            return self.nonneg(-f.args[0] - 1)
        return f.args[0] if f.op == "not" else self.node("not", BOOL, (f,))

    def all(self, formulas: Iterable[Formula]) -> Formula:
        return self._connect("and", True, formulas)

    def any(self, formulas: Iterable[Formula]) -> Formula:
        return self._connect("or", False, formulas)

    def _connect(self, op: str, unit: bool, formulas: Iterable[Formula]) -> Formula:
        args = tuple(dict.fromkeys(f for f in formulas if f is not unit))
        if (not unit) in args:
            return not unit
        return self.node(op, BOOL, args) if len(args) > 1 else args[0] if args else unit

    def implies(self, condition: Formula, then: Formula) -> Formula:
        return then if condition is True or then is True else self.any((self.negation(condition), then))

    def ite(self, condition: Formula, sort: str, then: Value, otherwise: Value) -> Any:
        if isinstance(condition, bool) or then == otherwise:
            return then if condition else otherwise
        return self.value("ite", sort, (condition, then, otherwise))

    def is_quotient(self, k: Poly, x: Poly, d: Poly, sign: int) -> Formula:
        """What `k == x // d` means for a divisor of this sign: the remainder lies from 0 towards `d`."""
        remainder = (x - k * d) * sign
        return self.all((self.nonneg(remainder), self.nonneg(d * sign - remainder - 1)))

    def under(self, *roots: Value) -> Iterator[Node]:
        """Every node under the roots once, each before its operands."""
        seen: set[Node] = set()
        stack = list(roots)
        while stack:
            value = stack.pop()
            if isinstance(value, Poly):
                stack.extend(self[atom] for atom in sorted(value.atoms()))
            elif isinstance(value, Node) and value not in seen:
                seen.add(value)
                stack.extend(value.args)
                yield value
