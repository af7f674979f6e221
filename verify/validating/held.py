"""The tensors that a graph holds. Two traces number them apart, so equal names say nothing until `align` has run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

import torch
from torch import Tensor, fx

from fxproof.verify.replay._torch import FakeTensor, OpOverload, name_of, schema_of
from fxproof.verify.replay.trials import nodes_of
from fxproof.verify.snapshots import attribute

aten = torch.ops.aten
_SPELLED_OUT = 32  # elements of a literal
_WATCHED = 2**20  # elements that are copied for each run even though no op writes


def _held(gm: fx.GraphModule) -> Iterator[tuple[Any, fx.Node, Tensor]]:
    for node in [node for node in nodes_of(gm) if node.op == "get_attr"]:
        owner: Any = node.graph.owning_module
        if isinstance(value := attribute(owner, node), Tensor):
            yield owner, node, value


def _is_literal(node: fx.Node) -> bool:
    """`torch.tensor(...)` in the traced code: nobody else has the tensor, so its contents are known."""
    return bool(node.users) and all(user.target is aten.lift_fresh_copy.default for user in node.users)


def align(before: fx.GraphModule, after: fx.GraphModule) -> None:
    """Renames in both graphs, so that two `get_attr` targets are equal just when they are one tensor."""
    names: dict[Any, str] = {}
    for gm in (before, after):
        for owner, node, value in _held(gm):
            key = _contents(value) if _is_literal(node) and not isinstance(value, FakeTensor) else id(value)
            if key not in names:
                taken = set(names.values())
                fresh = (name for k in count() if (name := f"_held{k}") not in taken and not hasattr(owner, name))
                names[key] = next(fresh) if node.target in taken or "." in str(node.target) else str(node.target)
            if node.target != names[key]:
                node.meta["held"] = value
                node.target = names[key]
        # Only now, since a name may have been another node's until then.
        for node in nodes_of(gm):
            if "held" in node.meta:
                vars(node.graph.owning_module)[str(node.target)] = node.meta.pop("held")
        _recompile(gm)


def _contents(x: Tensor) -> Any:
    return x.dtype, x.device, x.shape, x.stride(), x.flatten().cpu().view(torch.uint8).numpy().tobytes()


def _recompile(gm: fx.GraphModule) -> None:
    for module in gm.modules():
        if isinstance(module, fx.GraphModule):
            module.recompile()


def spell_out_literals(gm: fx.GraphModule) -> None:
    """Replaces each small `torch.tensor(...)` by ops that make the same elements, which the prover can read."""
    for owner, node, value in _held(gm):
        plain = not (isinstance(value, FakeTensor) or value.is_complex()) and value.is_contiguous()
        if not (_is_literal(node) and plain and 0 < value.numel() <= _SPELLED_OUT):
            continue
        call, options = owner.graph.call_function, {"dtype": value.dtype, "device": value.device}
        for user in list(node.users):
            with owner.graph.inserting_before(user):
                if value.numel() == 1:
                    made = call(aten.full.default, (list(value.shape), value.item()), options)
                else:
                    elements = [call(aten.full.default, ([1], x), options) for x in value.flatten().tolist()]
                    made = call(aten.view.default, (call(aten.cat.default, (elements,)), list(value.shape)))
            user.replace_all_uses_with(made, propagate_meta=True)
            owner.graph.erase_node(user)
        owner.graph.erase_node(node)
    _recompile(gm)


def state_of(graphs: Iterable[fx.GraphModule], sides: Iterable[Any] = ()) -> list[Tensor]:
    """The held tensors that a run must watch, and put back. `sides` are the callables that have no graph."""
    graphs = list(graphs)
    held = [value for gm in graphs for _, node, value in _held(gm) if not _is_literal(node)]
    if sum(x.numel() for x in held) > _WATCHED and not any(_writes(node) for gm in graphs for node in nodes_of(gm)):
        held = []
    owners = (getattr(side, "__self__", side) for side in sides)
    held += [x for owner in owners if isinstance(owner, torch.nn.Module) for x in owner.buffers()]
    return list({id(x): x for x in held if not isinstance(x, FakeTensor) and x.layout == torch.strided}.values())


def _writes(node: fx.Node) -> bool:
    if not isinstance(node.target, OpOverload):
        return False
    return schema_of(node.target).is_mutable or "batch_norm" in name_of(node.target)
