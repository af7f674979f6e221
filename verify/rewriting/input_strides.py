"""An exported program does not check its inputs' strides, so a rewrite must not make a `view` depend on them."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import torch
from torch import fx

from fxproof.verify.ops.effects import Effect
from fxproof.verify.ops.table import aten
from fxproof.verify.rewriting.model import Call, Model
from fxproof.verify.rewriting.plans import Plan

_NEED_STRIDES = (aten.view, aten._unsafe_view, aten.view_as)
_CONTIGUOUS = (aten.mm, aten.addmm, aten.bmm, aten.linear, aten.embedding, aten.sum, aten.mean, aten.sym_size)
_FURTHEST = 200


def _packet(node: fx.Node | Call) -> object:
    return getattr(node.target, "overloadpacket", None)


def _passes_strides_on(node: fx.Node | Call) -> bool:
    return _packet(node) not in _CONTIGUOUS and node.kwargs.get("memory_format") is not torch.contiguous_format


def _reaches(
    start: Iterable[fx.Node], following: Callable[[fx.Node], Iterable[fx.Node]], goal: Callable[[fx.Node], bool]
) -> bool:
    found = list(start)
    for node in found:  # grows as it goes
        if goal(node) or len(found) > _FURTHEST:
            return True
        found += [x for x in following(node) if x not in found] if _passes_strides_on(node) else []
    return False


def exposes_a_view(root: fx.Node, plan: Plan, model: Model) -> bool:
    """Whether strides that come from an input could decide, by way of the replacement, what is a view of what."""

    def needs_strides(x: fx.Node | Call) -> bool:
        return _packet(x) in _NEED_STRIDES or (x in model.calls and model.calls[x][0].effect is Effect.VIEW)

    new = plan.replacements[root]
    if not model.writers and not any(map(needs_strides, plan.added)):  # a write can tell whether a reshape copied
        if isinstance(new, Call) and not _passes_strides_on(new):
            return False
        if not _reaches(root.users, lambda x: x.users, needs_strides):
            return False
    return _reaches(plan.used, lambda x: x.all_input_nodes, lambda x: x.op == "placeholder")
