"""An exported program does not check its inputs' strides, so a rewrite must not make a `view` depend on them."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import torch
from torch import fx

from fxproof.verify.ops.table import aten
from fxproof.verify.rewriting.model import Call

_NEED_STRIDES = (aten.view, aten._unsafe_view, aten.view_as, aten.as_strided)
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


def exposes_a_view(root: fx.Node, new: object, added: Iterable[Call], used: Iterable[fx.Node]) -> bool:
    """Whether strides that come from an input could reach a `view` by way of the replacement."""
    if not any(_packet(call) in _NEED_STRIDES for call in added):
        if isinstance(new, Call) and not _passes_strides_on(new):
            return False
        if not _reaches(root.users, lambda x: x.users, lambda x: _packet(x) in _NEED_STRIDES):
            return False
    return _reaches(used, lambda x: x.all_input_nodes, lambda x: x.op == "placeholder")
