"""Small edits of a graph, made with no judgement, for the verifier to tell the true from the false."""

import math
import random
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.node import map_aggregate

from fxproof.corpus import _torch as private
from fxproof.corpus.subjects import for_cpu
from fxproof.verify.replay.generators import seeded
from fxproof.verify.replay.observation import copy_arguments
from fxproof.verify.rewriting import Call
from fxproof.verify.snapshots import attribute

aten = torch.ops.aten

_LOOK_BACK = 12  # nodes, for one with the same value
_NEARLY = 0.01  # wider than the rounding of half floats
_KEYWORDS = {"alpha", "dtype", "memory_format", "rounding_mode", "approximate"}
_WHOLE_DIVISION = re.compile(r"aten\.(div\.\w+_mode|floor_divide|remainder|fmod)")
_NARROWER = {
    **dict(pairwise((torch.float64, torch.float32, torch.bfloat16, torch.float16))),
    **dict(pairwise((torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8))),
}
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


class Kind(Enum):
    WILD = auto()  # it changes the elements on the example
    PLAUSIBLE = auto()  # it nearly keeps them there, so it is true or subtly false
    COPY = auto()  # it keeps them, and changes storage, strides or the sign of a zero: its users decide
    IDENTITY = auto()  # it holds for real numbers


class Edit(NamedTuple):
    node: Node
    replacement: Node | Call | None  # None removes a node that nothing uses
    kind: Kind


def edits_of(gm: GraphModule, example: Sequence[Any], seed: int) -> list[Edit]:
    """In a random order. An edit's rank does not depend on the other nodes, so it survives shrinking."""
    ranked = []
    with seeded(0):
        values = _values(gm, example)
        for node in (node for node in gm.graph.nodes if node.op == "call_function"):
            rng = random.Random(f"{seed}/{node.target}")
            ranked += [(rng.random(), edit) for edit in _edits(node, values)]
    return [edit for _, edit in sorted(ranked, key=lambda pair: pair[0])]


def _edits(node: Node, values: dict[Node, Any]) -> Iterator[Edit]:
    for new in _replacements(node, values):
        yield Edit(node, new, Kind.PLAUSIBLE if new is None or _alike(values[node], _value(new, values)) else Kind.WILD)
    if isinstance(value := values[node], Tensor) and not private.writes(node.target):
        yield from (Edit(node, new, Kind.COPY) for new in _copies(_call(node), value))
        yield from (Edit(node, new, Kind.IDENTITY) for new in _identities(_call(node), value.dtype))


def _values(gm: GraphModule, example: Sequence[Any]) -> dict[Node, Any]:
    """Of each node, as if no write reached another tensor: an edit that only a write makes false is plausible."""
    values = dict(zip(gm.graph.find_nodes(op="placeholder"), example))
    for node in gm.graph.nodes:
        if node.op == "get_attr":
            values[node] = held.cpu() if isinstance(held := attribute(gm, node), Tensor) else None
        elif node.op == "call_function":
            values[node] = _value(_call(node), values)
    return values


def _value(x: Any, values: dict[Node, Any]) -> Any:
    """On the CPU. None for a call that raises, or is not safe to make."""
    if not isinstance(x, Call):
        return values.get(x) if isinstance(x, Node) else for_cpu(x)
    args, kwargs = map_aggregate((x.args, x.kwargs), lambda y: _value(y, values))
    if "attention" in str(x.target):  # its kernels take their operands' sizes on trust
        return None
    with suppress(Exception):
        if _WHOLE_DIVISION.match(str(x.target)) and (torch.as_tensor(args[1]) == -1).any():
            return None  # dividing the smallest integer so kills the process
        return x.target(*(copy_arguments(args) if private.writes(x.target) else args), **kwargs)
    return None


def _alike(a: Any, b: Any) -> bool:
    if not isinstance(a, Tensor) or not isinstance(b, Tensor):
        return type(a) is type(b) is int and a == b
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    return torch.allclose(a, b, _NEARLY, _NEARLY, equal_nan=True) if a.is_floating_point() else torch.equal(a, b)


def _call(node: Node, *args: Any) -> Call:
    return Call(node.target, *(args or node.args), **node.kwargs)


def _replacements(node: Node, values: dict[Node, Any]) -> Iterator[Node | Call | None]:
    operands, args, value = node.all_input_nodes, node.args, values[node]
    yield from (Call(sibling, *args, **node.kwargs) for sibling in _siblings(node.target))
    for position, argument in enumerate(args):
        for other in _neighbours(argument, values):
            yield _call(node, *args[:position], other, *args[position + 1 :])
    for keyword in sorted(node.kwargs.keys() & _KEYWORDS):
        yield Call(node.target, *args, **{name: x for name, x in node.kwargs.items() if name != keyword})
    if len(args) > 1 and type(args[-1]) is type(args[-2]) and args[-1] != args[-2]:
        yield _call(node, *args[:-2], args[-1], args[-2])
    if args and isinstance(producer := args[0], Node) and producer.op == "call_function" and producer.args:
        yield _call(producer, _call(node, producer.args[0], *args[1:]), *producer.args[1:])  # f(g(x)) is g(f(x))
    yield from _constants(operands, value, values)
    near = dict.fromkeys([*operands, *(x for operand in operands for x in operand.all_input_nodes)])
    yield from (x for x in near if type(values.get(x)) is type(value))
    yield from (x for x in _recent(node) if x not in near and _alike(values.get(x), value))
    if not node.users:
        yield None


def _copies(x: Call, value: Tensor) -> Iterator[Call]:
    if value.is_floating_point():
        yield Call(aten.add.Tensor, x, 0)
    if getattr(x.target, "is_view", False) or not value.is_contiguous():
        yield Call(aten.clone.default, x, memory_format=torch.contiguous_format)


def _identities(x: Call, dtype: torch.dtype) -> Iterator[Call]:
    add, sub, mul, cast = aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten._to_copy.default
    if dtype in _NARROWER:
        yield Call(cast, Call(cast, x, dtype=_NARROWER[dtype]), dtype=dtype)
    if dtype.is_floating_point:
        yield Call(sub, Call(add, x, 1), 1)
        yield Call(aten.div.Tensor, Call(mul, x, 2), 2)
        yield Call(add, x, Call(sub, x, x))
        yield Call(add, x, Call(mul, x, 0))
    elif dtype != torch.bool:
        yield Call(aten.floor_divide.default, Call(mul, x, 2), 2)


def _constants(operands: Sequence[Node], value: Any, values: dict[Node, Any]) -> Iterator[Call]:
    """A result that is one number throughout, on the example, may be that number."""
    if isinstance(value, Tensor) and value.numel() > 1:
        like = next((x for x in operands if getattr(values.get(x), "shape", None) == value.shape), None)
        first = value[(0,) * value.dim()]
        if like and math.isfinite(number := first.item()) and _alike(value, first.expand_as(value)):
            yield Call(aten.full_like.default, like, number, dtype=value.dtype)


def _recent(node: Node) -> Iterator[Node]:
    for _ in range(_LOOK_BACK):
        if (node := node.prev).op == "root":
            return
        yield node


def _neighbours(argument: Any, values: dict[Node, Any]) -> list[Any]:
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
            return [argument[::-1], [argument[0] + 1, *argument[1:]]][len(argument) == 1 :]
        case Node() if type(size := values.get(argument)) is int:
            return [size]
        case Node():
            return argument.all_input_nodes[:1]
    return []


def _siblings(target: Any) -> list[Any]:
    namespace, _, rest = str(target).partition(".")
    name, _, overload = rest.partition(".")
    others = [other for group in _SIBLINGS if namespace == "aten" and name in group for other in group if other != name]
    return [getattr(getattr(aten, other), overload) for other in others if overload in getattr(aten, other).overloads()]
