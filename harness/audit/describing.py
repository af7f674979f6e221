"""Nodes and proposals, as the record's plain text."""

from __future__ import annotations

import linecache
import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import fx

from fxproof.harness.audit.record import Node
from fxproof.passes.unlock.names import function_around
from fxproof.verify.arith.printing import show
from fxproof.verify.arith.terms import Term
from fxproof.verify.graphs.forms import leaves
from fxproof.verify.provenance import frames, modules, short_path, source_line
from fxproof.verify.rewriting import Call, Plan, Rewriter
from fxproof.verify.rewriting.model import Held

MOST_DRAWN, LONGEST_TEXT = 16, 200
_SYMBOL = re.compile(r"\b[su]\d+\b")
_UNINFORMATIVE = ("device", "layout", "pin_memory", "requires_grad")


def _op(target: Any) -> str:
    return str(getattr(getattr(target, "overloadpacket", target), "__name__", target))


def _module(node: fx.Node) -> str:
    """The innermost one that has a name in the user's model."""
    path = next((path for path, _ in reversed(modules(node).values()) if "__import_" not in path), "")
    path = re.sub(r"(?:\._modules)?\['?(\w+)'?\]", r".\1", path)
    return re.sub(r"^[LG]\.(?:(?:self|fn|args\.0)\b\.?)?", "", path)


class Describer:
    """`names` spells each symbol as the user's code does."""

    def __init__(self, names: Mapping[str, str], sources: dict[str, dict[str, str]]) -> None:
        self.names, self.sources = names, sources

    def spelt(self, text: str) -> str:
        return _SYMBOL.sub(lambda match: self.names.get(match[0], match[0]), text)

    def node(self, node: fx.Node) -> Node:
        described = self._call(node, node.name, node.meta.get("val"), {})
        described.inputs, described.module = [], _module(node)
        if frames(node) and (source := source_line([node])):
            file, _, line = source.rpartition(":")
            described.file, described.line = short_path(file), int(line)
            self._keep_source(file, int(line))
        return described

    def _keep_source(self, file: str, line: int) -> None:
        """Only the function around the line: the rest of a script is nobody's business."""
        kept = self.sources.setdefault(short_path(file), {})
        if str(line) not in kept:
            function, lines = function_around(file, line), linecache.getlines(file)
            first, last = (function.lineno, function.end_lineno or line) if function else (line, line)
            kept.update((str(k), lines[k - 1].rstrip()) for k in range(max(first, 1), min(last, len(lines)) + 1))

    def sides(self, plan: Plan, rewriter: Rewriter) -> tuple[list[Node], list[Node]]:
        """The nodes that would go and those that would come, each after the nodes that they only read."""
        calls: dict[Call, str] = {}

        def visit(x: Any) -> None:
            if isinstance(x, Call) and x not in calls:
                for argument in leaves((x.args, x.kwargs)):
                    visit(argument)
                calls[x] = f"new_{len(calls) + 1}"

        results = list(plan.replacements.values())
        for result in results:
            visit(result)
        old = sorted(plan.removed or plan.replacements)
        before = self._side({node: node.name for node in old[-MOST_DRAWN:]}, [], rewriter)
        return before, self._side(dict(list(calls.items())[-MOST_DRAWN:]), results, rewriter)

    def _side(self, calls: dict[Any, str], results: list[Any], rewriter: Rewriter) -> list[Node]:
        def value(x: Any) -> Any:
            return rewriter.model.values.get(x)

        arguments = [*(y for x in calls for y in leaves((x.args, x.kwargs))), *results]
        read = dict.fromkeys(x for x in arguments if isinstance(x, fx.Node) and x not in calls)
        drawn = [x for x in read if type(value(x)) is not Term or x in results][:MOST_DRAWN]
        numbers = [Node(self._text(x, {}), "") for x in results if not isinstance(x, fx.Node | Call)]
        return [
            *(Node(x.name, "", value=self._value(value(x))) for x in drawn),
            *(self._call(x, name, value(x), calls) for x, name in calls.items()),
            *numbers,
        ]

    def _call(self, x: fx.Node | Call, name: str, value: Any, calls: Mapping[Any, str]) -> Node:
        if isinstance(x, fx.Node) and x.op in ("placeholder", "get_attr", "output"):
            return Node(name, {"placeholder": "input"}.get(x.op, x.op), value=self._value(value))
        named = (f"{key}={self._text(y, calls)}" for key, y in x.kwargs.items() if key not in _UNINFORMATIVE)
        args = ", ".join([*(self._text(y, calls) for y in x.args), *named])
        inputs = dict.fromkeys(calls.get(y) or y.name for y in leaves((x.args, x.kwargs)) if _is_named(y, calls))
        cut = args if len(args) <= LONGEST_TEXT else f"{args[:LONGEST_TEXT]}..."
        return Node(name, _op(x.target), cut, self._value(value), list(inputs))

    def _text(self, x: Any, calls: Mapping[Any, str]) -> str:
        if isinstance(x, fx.Node):
            size = x.meta.get("val")
            return self.spelt(str(size)) if isinstance(size, torch.SymInt) else x.name
        if isinstance(x, Call):
            return calls.get(x, "...")
        if isinstance(x, list | tuple):
            return f"[{', '.join(self._text(y, calls) for y in x)}]"
        return show(x, self.names) if isinstance(x, Term) else str(x).removeprefix("torch.")

    def _value(self, x: Any) -> str:
        if type(x) is Held:
            return self._text(x.layout.dtype, {}) + self._text(x.layout.sizes, {})
        if isinstance(x, torch.Tensor):
            return self._text(x.dtype, {}) + ("" if x.is_nested else self.spelt(self._text(tuple(x.shape), {})))
        if isinstance(x, list | tuple):
            return f"{len(x)} values"
        return self.spelt(self._text(x, {})) if isinstance(x, Term | int | torch.SymInt | torch.SymBool) else ""


def _is_named(x: Any, calls: Mapping[Any, str]) -> bool:
    return isinstance(x, fx.Node) or (isinstance(x, Call) and x in calls)
