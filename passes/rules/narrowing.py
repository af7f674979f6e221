"""Positions computed in int32."""

from typing import Any

import torch
from torch.fx import Node

from fxproof.passes.matching import (
    CASTS,
    COMPARISONS,
    Call,
    Proposal,
    aten,
    dtype,
    is_pointwise,
    is_tensor,
    prims,
    rebuilt,
    rewriter,
)
from fxproof.passes.registry import rule
from fxproof.passes.rules.values import ADDS, ARANGES, MOVES, MULS, RANGES, SUBS

_LARGEST_REGION = 64
_CARRIES = MOVES.union(
    (*ADDS, *SUBS, *MULS, aten.neg.default, aten.abs.default, aten.rsub.Scalar, aten.minimum.default),
    (aten.maximum.default, aten.clamp.default, aten.clamp_min.default, aten.clamp_max.default),
    (aten.floor_divide.default, aten.div.Tensor_mode, aten.remainder.Scalar, aten.fmod.Scalar),
)
# These give the same result from either width.
_ENDS = frozenset((*COMPARISONS, *CASTS, aten.embedding.default, aten.index_select.default, aten.div.Tensor))


def _is_wide(x: Node) -> bool:
    return is_tensor(x) and dtype(x) is torch.int64


def _region(first: Node) -> list[Node] | None:
    """The int64 nodes made from ranges alone that are joined to this one, in order."""
    region: dict[Node, None] = {}
    waiting = [first]
    while waiting and len(region) < _LARGEST_REGION:
        x = waiting.pop()
        if x not in region and _is_wide(x) and _is_counted(x):
            region[x] = None
            waiting += [*x.all_input_nodes, *x.users]
    return None if waiting else sorted(region)


def _is_counted(x: Node) -> bool:
    return x.target in RANGES or (x.target in _CARRIES and bool(rewriter().value(x).constant_cost))


def _narrowed(first: Node) -> Proposal:
    if not (region := _region(first)):
        return None
    narrow: dict[Node, Any] = {}
    for x in region:
        if x.target in RANGES:
            narrow[x] = Call(x.target, *x.args, **{**x.kwargs, "dtype": torch.int32})
        else:
            narrow[x] = rebuilt(x, lambda y: narrow.get(y, y))
    ends = dict.fromkeys(user for x in region for user in x.users if user not in narrow)
    if not all(x.target in _ENDS or is_pointwise(x.target) for x in ends):
        return None
    for x in sorted(ends):
        narrow[x] = rebuilt(x, lambda y: narrow.get(y, y))
    if not ends or any(dtype(narrow[x]) is not dtype(x) for x in ends):
        return None
    # Integers first: when a size is unbounded, that is found out sooner on them than on floats.
    return {x: narrow[x] for x in sorted(ends, key=lambda x: dtype(x).is_floating_point)}


@rule(prims.iota.default, name="fold_iota_arithmetic_pass", also=["dtype_optimal_pass"], last=True)
def narrow_iota(*, node: Node) -> Proposal:
    """An iota, and the arithmetic on it, run in int32."""
    return _narrowed(node)


@rule(*ARANGES, name="dtype_optimal_pass", also=["fold_iota_arithmetic_pass"], last=True)
def narrow_arange(*, node: Node) -> Proposal:
    """So does an arange."""
    return _narrowed(node)
