"""Real arguments of a given form."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx

from fxproof.verify.arith.sampling import Evaluator, Undefined
from fxproof.verify.arith.terms import Term
from fxproof.verify.replay._torch import OpOverload, name_of, schema_of, tree_leaves
from fxproof.verify.replay.form import Form, value_of
from fxproof.verify.replay.sides import Rejected

Fill = Callable[[int, torch.dtype, int], Tensor]  # (position of the leaf, dtype, count) -> a storage's elements


@dataclass(frozen=True)
class Trial:
    point: Mapping[str, int]
    leaves: Sequence[Any]
    shared: bool = False  # inputs of one dtype lie in one storage


def build(form: Form, point: Mapping[str, int], fill: Fill, shared: bool, limit: int) -> Trial:
    value = Evaluator(point).value
    try:
        leaves = [value(leaf) if isinstance(leaf, Term) else leaf for leaf in form.leaves]
        layouts = {
            k: (tuple(map(value, t.sizes)), tuple(map(value, t.strides)), value(t.offset))
            for k, t in form.tensors.items()
        }
    except Undefined:
        raise Rejected("the sizes of the inputs are undefined") from None
    if any(n < 0 for sizes, strides, offset in layouts.values() for n in (*sizes, *strides, offset)):
        raise Rejected("an input would have a negative size")
    homes = {k: (t.dtype, t.device) if shared else k for k, t in form.tensors.items()}
    lengths: dict[Any, int] = {}
    for k, (sizes, strides, offset) in layouts.items():
        span = offset + 1 + sum(max(n - 1, 0) * stride for n, stride in zip(sizes, strides))
        lengths[homes[k]] = max(lengths.get(homes[k], 0), span)
    if (total := sum(lengths.values())) > limit:
        raise Rejected(f"the inputs would have {total:.3g} elements, and a replay stops at {limit:.3g}")
    storages: dict[Any, Tensor] = {}
    views: dict[Any, Tensor] = {}  # equal views of one storage are one object, for a side that asks `x is y`
    for k, t in form.tensors.items():
        if (home := homes[k]) not in storages:
            storages[home] = _on_device(fill(k, t.dtype, lengths[home]), t.device)
        leaves[k] = views.setdefault((home, layouts[k]), storages[home].as_strided(*layouts[k]))
    return Trial(point, leaves, shared)


def _on_device(x: Tensor, device: torch.device) -> Tensor:
    try:
        return x.to(device)
    except (RuntimeError, AssertionError, ImportError):
        raise Rejected(f"this machine has no {device} device") from None


def write(target: Tensor, source: Tensor) -> None:
    """As `copy_`, also into a tensor that repeats its elements."""
    once = tuple(slice(None) if stride else slice(1) for stride in target.stride())
    target[once].copy_(source.detach().expand_as(target)[once].clone())


def nodes_of(gm: fx.GraphModule) -> Iterator[fx.Node]:
    """With those of its branches and loop bodies."""
    return (node for module in gm.modules() if isinstance(module, fx.GraphModule) for node in module.graph.nodes)


def constants_in(graphs: Sequence[fx.GraphModule]) -> list[float]:
    arguments = (tree_leaves((node.args, node.kwargs)) for gm in graphs for node in nodes_of(gm))
    flat = (part for leaves in arguments for x in leaves for part in _ends(x))
    return list(dict.fromkeys(x for x in flat if type(x) in (int, float)))


def _ends(x: Any) -> tuple[Any, ...]:
    return (x.start, x.stop, x.step) if isinstance(x, slice) else (x,)


def index_inputs(form: Form, graphs: Sequence[fx.GraphModule]) -> set[int]:
    """The positions of the integer tensors that some op uses as indices."""
    found: set[int] = set()
    for gm in graphs:
        stack = [x for node in gm.graph.nodes for x in _index_operands(node)]
        seen: set[fx.Node] = set()
        while stack:
            value = value_of(node := stack.pop())
            if node not in seen and not isinstance(value, torch.SymInt) and _may_index(value):
                seen.add(node)
                stack += node.all_input_nodes
        positions = zip(gm.graph.find_nodes(op="placeholder"), form.varying)
        found |= {k for node, k in positions if node in seen and k in form.tensors and _may_index(form.tensors[k])}
    return found


def _may_index(value: Any) -> bool:
    return getattr(value, "dtype", torch.int64) in (torch.int64, torch.int32)


def _index_operands(node: fx.Node) -> list[fx.Node]:
    if not isinstance(node.target, OpOverload) or name_of(node.target) == "select":
        return []
    given = dict(zip((argument.name for argument in schema_of(node.target).arguments), node.args)) | dict(node.kwargs)
    operands = tree_leaves([given.get(name) for name in ("index", "indices", "target", "offsets")])
    return [x for x in operands if isinstance(x, fx.Node)]
