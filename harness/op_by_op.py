"""Runs the proved passes on AOTAutograd's graphs, which then run op by op."""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.fx import GraphModule, Node

from fxproof.harness import _torch_compile as private
from fxproof.passes.inductor import Settings
from fxproof.verify import Contract
from fxproof.verify.graphs.metadata import is_expressible
from fxproof.verify.graphs.tracing_gaps import UNCHECKED_STRIDES
from fxproof.verify.rewriting.model import Held, Model


def compiled(gm: GraphModule, example_inputs: Sequence[Any], settings: Settings) -> Callable[..., Any]:
    forwards: list[tuple[GraphModule, list[str]]] = []  # with its results' names, by which the backward knows them

    def forward(graph: GraphModule, inputs: list[Any]) -> Callable[..., Any]:
        were_views = [*map(_is_view, _results(graph))]
        forwards.append((graph, [*map(str, _results(graph))]))
        settings.run(graph)
        _hide_new_views(graph, were_views)
        return private.boxed_nop(graph, inputs)

    def backward(graph: GraphModule, inputs: list[Any]) -> Callable[..., Any]:
        _doubt_saved_strides(*forwards[-1], graph)
        settings.run(graph)
        return private.boxed_nop(graph, inputs)

    return private.aot_eager(gm, list(example_inputs), fw_compiler=forward, bw_compiler=backward)


def _doubt_saved_strides(forward: GraphModule, names: list[str], backward: GraphModule) -> None:
    """Unlike Inductor, nothing here gives a saved tensor the strides that a wrong fake kernel promised."""
    saved, certain = dict(zip(names, _results(forward))), set[Any]()
    with suppress(Exception):  # the compile goes on, with every saved tensor in doubt
        values = Model(forward, Contract.VALUE).values
        certain = {x for x, value in values.items() if type(value) is Held and is_expressible(value.layout)}
    for node in backward.graph.find_nodes(op="placeholder"):
        node.meta[UNCHECKED_STRIDES] = node.name in saved and saved[node.name] not in certain


def _results(gm: GraphModule) -> Any:
    return gm.graph.output_node().args[0]


def _is_view(x: Any) -> bool:
    while isinstance(x, Node) and x.target is operator.getitem:
        x = x.args[0]
    return isinstance(x, Node) and getattr(x.target, "is_view", False)


def _hide_new_views(gm: GraphModule, were_views: list[bool]) -> None:
    """Autograd refuses an in-place op on a result that a compiled function made as a view of its own temporary."""
    output: Any = gm.graph.output_node()
    with gm.graph.inserting_before(output):
        results = [
            gm.graph.call_function(torch.ops.aten.detach.default, (x,)) if _is_view(x) and not was_view else x
            for x, was_view in zip(output.args[0], were_views, strict=True)
        ]
    if results != list(output.args[0]):
        output.args = (tuple(results),)
        gm.recompile()
