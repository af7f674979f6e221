"""What is proved of a graph's symbols and tensors, for the record."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import fx

from fxproof.harness.audit.record import Graph, Symbol
from fxproof.verify import Status
from fxproof.verify.arith.printing import show
from fxproof.verify.arith.terms import Term, symbol
from fxproof.verify.facts import Facts
from fxproof.verify.shapes.shape_env import MAX_SIZE, premises_of

ALIGNMENT = 32  # bytes


def add_facts(graph: Graph, gm: fx.GraphModule, names: Mapping[str, str]) -> None:
    facts, premises = Facts(gm), premises_of(gm)
    symbols = {}
    for name, binding in facts.bindings().items():
        source = binding.node.name + f".size({binding.dim})" * (binding.dim is not None) if binding else ""
        traced = None if name.startswith("u") else premises.hints.get(name)
        symbols[symbol(name)] = Symbol(name, names.get(name, name), source, traced)
    for condition in premises.touching(*symbols):
        low, high = condition.args if isinstance(condition, Term) and condition.op == "le" else (None, None)
        if isinstance(low, int) and (found := symbols.get(high)):  # type: ignore[arg-type]
            found.lowest = low if found.lowest is None else max(low, found.lowest)
        elif isinstance(high, int) and (found := symbols.get(low)):  # type: ignore[arg-type]
            found.highest = min(high, found.highest or high) if high < MAX_SIZE else found.highest
        else:
            graph.premises.append(show(condition, names))
    graph.symbols = list(symbols.values())

    by_layout: dict[Any, list[str]] = {}
    for node in gm.graph.nodes:
        if isinstance(value := node.meta.get("val"), torch.Tensor) and value.layout is torch.strided:
            try:
                key = facts.sizes(node), facts.strides(node), value.dtype
            except ValueError:  # not modelled
                continue
            if key not in by_layout:
                by_layout[key] = _layout_facts(facts, node)
            graph.named[node.name].facts = by_layout[key]


def _layout_facts(facts: Facts, node: fx.Node) -> list[str]:
    answers = {
        "contiguous": facts.is_contiguous(node),
        f"{ALIGNMENT}-byte aligned rows": facts.last_dim_bytes_multiple_of(node, ALIGNMENT),
    }
    prefixes = {Status.PROVED: "", Status.REFUTED: "not always ", Status.UNKNOWN: "perhaps "}
    return [
        ("not " if x.status is Status.REFUTED and not x.assumed else prefixes[x.status]) + name
        for name, x in answers.items()
    ]
