"""Copies of graphs, and what changed between two of them."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import fx

from fxproof.verify.ordering import inputs_first
from fxproof.verify.replay._torch import LazyGraphModule, tree_leaves

_FRAME = re.compile(r'File "(.+)", line (\d+)')
_TORCH = str(Path(torch.__file__).parent)


def snapshot(gm: fx.GraphModule) -> fx.GraphModule:
    """A sorted copy with the same node names and metadata. It shares the ShapeEnv and the tensors that `gm` holds.

    It takes the placeholders' values flat, and its branches and loop bodies are copies too.
    """
    graph = fx.Graph()
    twins: dict[fx.Node, fx.Node] = {}
    held: dict[str, Any] = {}
    for node in in_order(gm.graph):
        twins[node] = twin = graph.node_copy(node, twins.__getitem__)
        twin.name = node.name
        if node.op in ("get_attr", "call_module") and node.target not in held:
            value = attribute(gm, node)
            held[str(node.target)] = snapshot(value) if isinstance(value, fx.GraphModule) else value
    copy = LazyGraphModule(held, graph)
    copy.meta = dict(gm.meta)
    if hasattr(gm, "range_constraints"):
        copy.range_constraints = gm.range_constraints
    return copy


def attribute(gm: fx.GraphModule, node: fx.Node) -> Any:
    return operator.attrgetter(str(node.target))(gm)


def in_order(graph: fx.Graph) -> Iterable[fx.Node]:
    """The nodes as they stand, except that one which comes before its input waits for it."""
    inputs = {node: node.all_input_nodes for node in graph.nodes}
    if lost := next((x for used in inputs.values() for x in used if x not in inputs), None):
        raise ValueError(f"the node {lost.name} is used and is not in the graph")
    return inputs_first(inputs)


def _key(x: Any) -> Any:
    """1, 1.0 and True get different keys, and so do the two zeros, and a list and a tuple."""
    if isinstance(x, fx.Node):
        return "node", x.name
    if isinstance(x, list | tuple):
        return isinstance(x, list), [_key(part) for part in x]
    if isinstance(x, dict):
        return {name: _key(part) for name, part in x.items()}
    if isinstance(x, torch.nn.Module):
        return type(x), _key(vars(x))
    if isinstance(x, set):
        return sorted(map(repr, x))
    if isinstance(x, slice):
        return "slice", _key((x.start, x.stop, x.step))
    plain = int | float | complex | str | torch.dtype | torch.device | torch.layout | torch.memory_format
    return repr(x) if isinstance(x, plain) else id(x)


def _same(before: fx.GraphModule, a: fx.Node, after: fx.GraphModule, b: fx.Node) -> bool:
    if (a.op, a.target) != (b.op, b.target) or _key((a.args, a.kwargs)) != _key((b.args, b.kwargs)):
        return False
    if a.op not in ("get_attr", "call_module"):
        return True
    old, new = attribute(before, a), attribute(after, b)
    if isinstance(old, fx.GraphModule) and isinstance(new, fx.GraphModule):
        return identical(old, new)
    return old is new or _key(old) == _key(new)


def changed_nodes(before: fx.GraphModule, after: fx.GraphModule) -> tuple[list[fx.Node], list[fx.Node]]:
    """The nodes of each graph that the other lacks under the same name, with the same target and arguments."""
    new = {node.name: node for node in after.graph.nodes}
    kept = {a.name for a in before.graph.nodes if a.name in new and _same(before, a, after, new[a.name])}
    removed, added = ([node for node in gm.graph.nodes if node.name not in kept] for gm in (before, after))
    return removed, added


def identical(before: fx.GraphModule, after: fx.GraphModule) -> bool:
    old, new = list(before.graph.nodes), list(after.graph.nodes)
    return len(old) == len(new) and all(a.name == b.name and _same(before, a, after, b) for a, b in zip(old, new))


def unbound_symbol(gm: fx.GraphModule) -> tuple[fx.Node, Any] | None:
    """A symbolic size written into a node's arguments, where a node that computes it should stand."""
    for node in gm.graph.nodes:
        for x in tree_leaves((node.args, node.kwargs)):
            if isinstance(x, torch.SymInt | torch.SymBool | torch.SymFloat) and x.node.expr.free_symbols:
                return node, x
    return None


def source_line(nodes: Iterable[fx.Node]) -> str:
    """`file:line` of the user's code behind the first of these nodes that records it."""
    for node in nodes:
        frames = _FRAME.findall(node.meta.get("stack_trace") or "")
        if own := [frame for frame in frames if not frame[0].startswith(_TORCH)] or frames:
            return ":".join(own[-1])
    return ""
