"""Where a graph gets each size from, and the calls that compute any expression of sizes."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Container
from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import fx

from fxproof.verify.arith.terms import Expr, Term, mul
from fxproof.verify.ops.table import aten
from fxproof.verify.rewriting.model import Call, Held, Model
from fxproof.verify.shapes.shape_env import SIZE_ARITHMETIC

_OPERATORS: dict[str, Any] = {
    **SIZE_ARITHMETIC,
    "ite": torch.sym_ite,
    "le": operator.le,
    "eq": operator.eq,
    "not": torch.sym_not,
    "and": operator.and_,
    "or": operator.or_,
}


class Binding(NamedTuple):
    node: fx.Node
    dim: int | None  # None when the node's value is the number itself


class Unbound(Exception):
    """Nothing before this point of the graph supplies a symbol."""


class Bindings:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._sources: dict[Term, list[Binding]] = defaultdict(list)
        for node in model.gm.graph.nodes:
            self.note(node)

    def note(self, node: fx.Node) -> None:
        value = self.model.values[node]
        if type(value) is Term:
            self._sources[value].append(Binding(node, None))
        elif type(value) is Held and not (value.form and value.form.meaning):
            for dim, size in enumerate(value.layout.sizes):
                if type(size) is Term and (node.op == "placeholder" or size not in self._sources):
                    self._sources[size].append(Binding(node, dim))

    def of(self, term: Term, before: fx.Node | None = None, avoiding: Container[fx.Node] = ()) -> Binding | None:
        """A node that has this value already, or else a tensor that has it as a size."""
        found = None
        for source in self._sources.get(term, ()):
            if (
                source.node in self.model.values
                and source.node not in avoiding
                and (before is None or source.node < before)
            ):
                if source.dim is None:
                    return source
                found = found or source
        return found

    def supply(self, x: Expr, before: fx.Node, avoiding: Container[fx.Node] = ()) -> Any:
        """A node, a call or a constant whose value is `x`."""
        if not isinstance(x, Term):
            return x
        if source := self.of(x, before, avoiding):
            return source.node if source.dim is None else Call(aten.sym_size.int, source.node, source.dim)
        if x.op not in _OPERATORS:
            raise Unbound(x.name)
        if x.op == "add":
            minus = [y for y in x.args if isinstance(y, Term) and y.op == "mul" and y.args[0] == -1]
            plus = [self.supply(y, before, avoiding) for y in x.args if y not in minus] or [0]
            total = reduce(lambda a, b: Call(operator.add, b, a), plus)
            return reduce(lambda a, b: Call(operator.sub, a, self.supply(mul(-1, b), before, avoiding)), minus, total)
        operands = [self.supply(y, before, avoiding) for y in x.args]
        if x.op in ("mul", "and", "or"):
            return reduce(lambda a, b: Call(_OPERATORS[x.op], b, a), operands)
        return Call(_OPERATORS[x.op], *operands)
