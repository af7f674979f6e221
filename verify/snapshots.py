"""Sorted copies of graphs."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

from torch import fx

from fxproof.verify.ordering import inputs_first
from fxproof.verify.replay._torch import LazyGraphModule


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
