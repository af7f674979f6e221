"""Nodes as SMT-LIB. Trusted."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Mapping

from fxproof.verify.arith.lemmas import DEFINITIONS, Instance
from fxproof.verify.arith.nodes import Node, Nodes, Value
from fxproof.verify.arith.polynomials import Monomial, Poly, variable
from fxproof.verify.arith.terms import BOOL, INT

_SMT_SORT = re.compile(r"Int|Bool|Real|RoundingMode|Float(16|32|64|128)|\(_ (BitVec|FloatingPoint)( \d+)+\)")
_OPERATORS = {"eq": "=", "not": "not", "and": "and", "or": "or", "ite": "ite"}


def numeral(n: int) -> str:
    return str(n) if n >= 0 else f"(- {-n})"


class Script:
    """Commands that declare what they use. No name of the caller's gets into them."""

    def __init__(self, nodes: Nodes) -> None:
        self.nodes = nodes
        self.lines: list[str] = []
        self.names: dict[Node, str] = {}
        self.products: dict[Monomial, str] = {}
        self.functions: dict[tuple[str, ...], str] = {}
        self.sorts: dict[str, str] = {}
        self.lemmas: list[str] = []
        self.divisions: list[Node] = []
        self.uses_floats = False

    def text(self, exact: bool = False, point: Mapping[str, int] = {}) -> str:
        """`exact` says what each monomial is, which makes the problem nonlinear. `point` fixes symbols."""
        lines = self.lines.copy()
        for m, name in self.products.items() if exact else ():
            lines.append(f"(assert (= {name} (* {self._factors(m)})))")
        for node, name in self.names.items() if point else ():
            if node.op == "symbol" and node.sort == INT and node.name in point:
                lines.append(f"(assert (= {name} {numeral(point[node.name])}))")
        return "\n".join(lines)

    def legend(self) -> str:
        """Comments that say what the names stand for."""
        meanings = [(name, ascii(key[1] or key[0])) for key, name in self.functions.items()]
        meanings += [(name, f"(* {self._factors(m)})") for m, name in self.products.items()]
        return "".join(f"; {name} is {meaning}\n" for name, meaning in meanings)

    def _factors(self, m: Monomial) -> str:
        return " ".join(self.names[self.nodes[atom]] for atom in m)

    def reader(self, nodes: Nodes) -> Script:
        """A script about other nodes that gives functions and sorts the same names, to read them from a model."""
        reader = Script(nodes)
        reader.lines = [line for line in self.lines if line.startswith(("(declare-fun", "(declare-sort"))]
        reader.functions, reader.sorts = self.functions.copy(), self.sorts.copy()
        return reader

    def require(self, formula: Value) -> None:
        if formula is not True:
            self.lines.append(f"(assert {self.expression(formula)})")

    def instantiate(self, instances: Iterable[Instance]) -> None:
        for name, a, b in instances:
            if name not in self.lemmas:
                self.lemmas.append(name)
                self.lines.append(DEFINITIONS[name])
            self.lines.append(f"(assert ({name} {self._sum(a)} {self._sum(b)} {self._sum(a * b)}))")

    def define_divisions(self, signless: Container[tuple[Poly, Poly]]) -> None:
        """Says what each `//` and `%` used so far is for a positive divisor, and for a negative one if `signless`."""
        nodes = self.nodes
        while self.divisions:
            node = self.divisions.pop()
            (x, d), me = node.args, variable(node.number)
            if node.op == "mod":
                self.require(nodes.any((nodes.zero(d), nodes.zero(x - d * nodes.value("floordiv", INT, (x, d)) - me))))
                continue
            for sign in (1, -1) if (x, d) in signless else (1,):
                if (has_sign := nodes.nonneg(d * sign - 1)) is not False:
                    self.require(nodes.implies(has_sign, nodes.is_quotient(me, x, d, sign)))

    def expression(self, value: Value) -> str:
        if isinstance(value, Node):
            return self.names.get(value) or self._define(value)
        return self._sum(value) if isinstance(value, Poly) else "true" if value else "false"

    def _sum(self, p: Poly) -> str:
        parts = []
        for m, c in p.items():
            if not m:
                parts.append(numeral(c))
                continue
            name = self.expression(self.nodes[m[0]]) if len(m) == 1 else self.products.get(m) or self._product(m)
            parts.append(name if c == 1 else f"(* {numeral(c)} {name})")
        return f"(+ {' '.join(parts)})" if len(parts) > 1 else parts[0] if parts else "0"

    def _product(self, m: Monomial) -> str:
        for atom in m:
            self.expression(self.nodes[atom])
        name = self.products[m] = f"p{len(self.products)}"
        self.lines.append(f"(declare-const {name} Int)")
        return name

    def _define(self, node: Node) -> str:
        args = [self.expression(arg) for arg in node.args]
        if node.op in ("nonneg", "zero"):
            name = f"({'>=' if node.op == 'nonneg' else '='} {args[0]} 0)"
        elif not args:
            name = node.name if node.op == "builtin" else self._function(node)
        else:
            name = f"t{node.number}"
            head = node.name if node.op == "builtin" else _OPERATORS.get(node.op) or self._function(node)
            self.lines.append(f"(define-fun {name} () {self._sort(node.sort)} ({head} {' '.join(args)}))")
            if node.op in ("floordiv", "mod"):
                self.divisions.append(node)
        self.uses_floats |= node.op == "builtin" and "fp" in node.name
        self.names[node] = name
        return name

    def _function(self, node: Node) -> str:
        domain = [arg.sort if isinstance(arg, Node) else INT if isinstance(arg, Poly) else BOOL for arg in node.args]
        key = (node.op, node.name, node.sort, *domain)
        if key not in self.functions:
            name = self.functions[key] = f"{'f' if domain else 'v'}{len(self.functions)}"
            self.lines.append(f"(declare-fun {name} ({' '.join(map(self._sort, domain))}) {self._sort(node.sort)})")
        return self.functions[key]

    def _sort(self, sort: str) -> str:
        if sort not in self.sorts:
            self.sorts[sort] = sort if _SMT_SORT.fullmatch(sort) else f"S{len(self.sorts)}"
            if not _SMT_SORT.fullmatch(sort):
                self.lines.append(f"(declare-sort {self.sorts[sort]} 0)")
        return self.sorts[sort]
