"""An exported program does not check its inputs' strides, so a rewrite must not make its behaviour depend on them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable

import torch
from torch import fx

from fxproof.verify.ops.effects import Effect
from fxproof.verify.ops.table import aten
from fxproof.verify.rewriting.model import Call, Model
from fxproof.verify.rewriting.plans import Plan
from fxproof.verify.verdict import Contract

_NEED_STRIDES = (aten.view, aten._unsafe_view, aten.view_as)
_COPY_BY_STRIDES = (aten.reshape, aten.reshape_as, aten.flatten, aten.ravel, aten.contiguous, aten.to)
_CONTIGUOUS = (aten.mm, aten.addmm, aten.bmm, aten.linear, aten.embedding, aten.sum, aten.mean, aten.sym_size)
_FURTHEST = 200


def _packet(node: fx.Node | Call) -> object:
    return getattr(node.target, "overloadpacket", None)


def _passes_strides_on(node: fx.Node | Call) -> bool:
    return _packet(node) not in _CONTIGUOUS and node.kwargs.get("memory_format") is not torch.contiguous_format


def _may_be_a_view(node: fx.Node | Call) -> bool:
    return node.target is operator.getitem or _packet(node) in _NEED_STRIDES or getattr(node.target, "is_view", False)


def _may_copy_or_not(node: fx.Node | Call) -> bool:
    return _packet(node) in _COPY_BY_STRIDES


def _operands(node: fx.Node) -> list[fx.Node]:
    return node.all_input_nodes


def _reaches(
    start: Iterable[fx.Node],
    following: Callable[[fx.Node], Iterable[fx.Node]],
    goal: Callable[[fx.Node], bool],
    through: Callable[[fx.Node], bool] = _passes_strides_on,
) -> bool:
    found = list(start)
    for node in found:  # grows as it goes
        if goal(node) or len(found) > _FURTHEST:
            return True
        found += [x for x in following(node) if x not in found] if through(node) else []
    return False


def exposes_strides(root: fx.Node, plan: Plan, model: Model, *, same_storage: bool) -> bool:
    """Whether an input's strides could decide, by way of the replacement, what runs, aliases or is computed."""

    def sees_strides(x: fx.Node | Call) -> bool:
        if x not in model.calls or _packet(x) in _NEED_STRIDES:
            return x in model.calls
        form = model.calls[x][0]
        rounds = model.scope.contract is Contract.EXACT and not form.transparent
        return rounds or form.sees_storage or form.effect is Effect.RANDOM

    changed: list[fx.Node | Call] = [*plan.removed, *plan.added]
    new, chooses = plan.replacements[root], any(map(_may_copy_or_not, changed))
    chooses = chooses or _reaches([root], _operands, _may_copy_or_not, _may_be_a_view)
    if same_storage and not plan.added and not chooses:
        return False
    # A write can tell whether a reshape copied, and so can a caller who gets the result.
    shows = bool(model.writers) or any(map(sees_strides, plan.added))
    shows = shows or (chooses and _reaches(root.users, lambda x: x.users, lambda x: x.op == "output", _may_be_a_view))
    if not shows and (not isinstance(new, Call) or _passes_strides_on(new) or _passes_strides_on(root)):
        shows = _reaches(root.users, lambda x: x.users, sees_strides)
    return shows and _reaches([root, *plan.used], _operands, lambda x: x.op == "placeholder")
