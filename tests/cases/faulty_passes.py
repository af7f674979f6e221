"""Small foreign passes for the fuzzer to find fault with."""

import ctypes
import time
from pathlib import Path

import torch

aten = torch.ops.aten


def _bypass(graph, op):
    for node in graph.find_nodes(op="call_function", target=op):
        node.replace_all_uses_with(node.args[0])
        graph.erase_node(node)


def drop_clone(graph):
    _bypass(graph, aten.clone.default)


def drop_add(graph):
    _bypass(graph, aten.add.Tensor)


def drop_slice(graph):
    _bypass(graph, aten.slice.Tensor)


def drop_cast(graph):
    _bypass(graph, aten._to_copy.default)


def drop_random(graph):
    for node in graph.find_nodes(op="call_function", target=aten.rand_like.default):
        if not node.users:
            graph.erase_node(node)


def multiply_by_reciprocal(graph):
    for node in graph.find_nodes(op="call_function", target=aten.div.Tensor):
        node.target, node.args = aten.mul.Tensor, (node.args[0], 1 / node.args[1])


def harmless(graph):
    _bypass(graph, aten.alias.default)


def raises(graph):
    raise KeyError("no such node")


def dies_or_hangs(graph):
    if graph.find_nodes(op="call_function", target=aten.sin.default):
        ctypes.string_at(0)
    if graph.find_nodes(op="call_function", target=aten.cos.default):
        time.sleep(60)


def wrong_when_told(graph):
    """Talks to the test through files in the worker's folder."""
    Path("working").touch()
    if Path("go wrong").exists():
        drop_add(graph)
    else:
        time.sleep(0.2)
