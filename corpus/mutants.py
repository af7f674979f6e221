"""A pass with no judgement: it tries small edits of a graph, and keeps those that the verifier proves.

Real passes propose what is nearly always right, so they leave most ways to a false proof untried.
"""

import random
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from fxproof.corpus import _torch as private
from fxproof.verify.equivalence import prove_equivalent
from fxproof.verify.shapes.shape_env import premises_of
from fxproof.verify.snapshots import snapshot

aten = torch.ops.aten
Edit = Callable[[Graph, Node], None]

_MOST_TRIES = 16
_SIBLINGS = (
    ("add", "sub"),
    ("mul", "div", "bitwise_and"),
    ("ge", "gt", "ne"),
    ("le", "lt", "eq"),
    ("maximum", "minimum", "logical_or", "logical_and"),
    ("relu", "abs", "sign", "floor", "clone", "alias"),
    ("neg", "bitwise_not", "logical_not"),
    ("amax", "amin"),
    ("any", "all"),
    ("view", "reshape", "expand"),
    ("remainder", "fmod"),
    ("zeros_like", "ones_like"),
)


def mutate(gm: GraphModule, contract: str, final_outputs: bool, seed: int) -> bool:
    """Edits `gm`, and says whether it did."""
    premises, kept = premises_of(gm), gm
    edits = [
        # An edit's rank does not depend on the other nodes, so that it is still tried as the program shrinks.
        (random.Random(f"{seed}/{node.target}/{k}").random(), node.name, edit)
        for node in gm.graph.nodes
        if node.op == "call_function"
        for k, edit in enumerate(_edits(node))
    ]
    for _, name, edit in sorted(edits, key=lambda ranked: ranked[0])[:_MOST_TRIES]:
        candidate = snapshot(kept)
        with suppress(Exception):  # many edits leave no graph at all, and an error proves nothing
            edit(candidate.graph, _named(candidate.graph, name))
            candidate.graph.lint()
            if prove_equivalent(gm, candidate, premises, contract, final_outputs=final_outputs):
                kept = candidate
    if kept is not gm:
        gm.graph = kept.graph
    return kept is not gm


def _named(graph: Graph, name: str) -> Node:
    return next(node for node in graph.nodes if node.name == name)


def _edits(node: Node) -> Iterator[Edit]:
    """What may be done to the node of this name, in any copy of its graph."""
    operands = node.all_input_nodes
    for earlier in dict.fromkeys([*operands, *(x for operand in operands for x in operand.all_input_nodes)]):
        if type(earlier.meta.get("val")) is type(node.meta.get("val")):
            yield partial(_bypass, name=earlier.name)
    if not node.users:
        yield Graph.erase_node
    if node.prev.op == "call_function" and node.prev not in operands and private.writes(node.target):
        yield lambda graph, node: node.prev.prepend(node)
    if operands and operands[0].op == "call_function" and node.args and node.args[0] is operands[0]:
        yield _swap_with_producer
    if len(node.args) > 1 and type(node.args[-1]) is type(node.args[-2]):
        yield lambda graph, node: setattr(node, "args", (*node.args[:-2], node.args[-1], node.args[-2]))
    for position, argument in enumerate(node.args):
        for other in _neighbours(argument):
            yield partial(_set_argument, position=position, value=other)
    for keyword in sorted(node.kwargs.keys() & {"alpha", "dtype", "memory_format", "rounding_mode", "approximate"}):
        yield partial(_drop_keyword, keyword=keyword)
    for sibling in _siblings(node.target):
        yield partial(_set_target, target=sibling)


def _neighbours(argument: Any) -> list[Any]:
    match argument:
        case bool():
            return [not argument]
        case int():
            return [argument + 1, argument - 1]
        case float():
            return [-argument, argument + 1]
        case torch.dtype():
            return [torch.float16, torch.int32]
        case [int(), *_] if all(isinstance(x, int) for x in argument):
            return [argument[::-1], [argument[0] + 1, *argument[1:]]]
    return []


def _siblings(target: Any) -> list[Any]:
    namespace, _, rest = str(target).partition(".")
    name, _, overload = rest.partition(".")
    others = [other for group in _SIBLINGS if namespace == "aten" and name in group for other in group if other != name]
    return [getattr(getattr(aten, other), overload) for other in others if overload in getattr(aten, other).overloads()]


def _bypass(graph: Graph, node: Node, name: str) -> None:
    node.replace_all_uses_with(_named(graph, name))
    graph.erase_node(node)


def _swap_with_producer(graph: Graph, node: Node) -> None:
    """f(g(x)) becomes g(f(x))."""
    producer = node.all_input_nodes[0]
    with graph.inserting_before(node):
        inner = graph.call_function(node.target, (producer.args[0], *node.args[1:]), node.kwargs)  # type: ignore[arg-type]
    node.target, node.args, node.kwargs = producer.target, (inner, *producer.args[1:]), producer.kwargs


def _set_argument(graph: Graph, node: Node, position: int, value: Any) -> None:
    node.update_arg(position, value)


def _drop_keyword(graph: Graph, node: Node, keyword: str) -> None:
    node.kwargs = {name: value for name, value in node.kwargs.items() if name != keyword}


def _set_target(graph: Graph, node: Node, target: Any) -> None:
    node.target = target
