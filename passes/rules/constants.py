"""Constants, and 0-dim tensors that stand for numbers."""

import math
import operator
from typing import Any

import torch
from torch.fx import Node

from fxproof.passes.matching import (
    CASTS,
    COMPARISONS,
    Call,
    Proposal,
    Proposals,
    arguments,
    aten,
    dtype,
    full,
    is_tensor,
    layout,
    operand,
    prims,
    rank,
    sizes,
    swapped,
    uncast,
)
from fxproof.passes.registry import rule
from fxproof.passes.rules.values import ADDS, FILLS, MOVES, MULS, SUBS, fill, ramp

_DIVS = (aten.div.Tensor, aten.div.Scalar, aten.true_divide.Tensor)
_ARITHMETIC: dict[Any, Any] = {**dict.fromkeys(ADDS, operator.add), **dict.fromkeys(SUBS, operator.sub)}
_ARITHMETIC |= {**dict.fromkeys(MULS, operator.mul), **dict.fromkeys(_DIVS, operator.truediv)}


def _filled(node: Node, value: Any) -> Call:
    kind = float if dtype(node).is_floating_point else bool if dtype(node) is torch.bool else int
    return full(sizes(node), kind(value) if math.isfinite(value) else value, node)


@rule(*MOVES, *CASTS, name="fold_scalars", also=["fold_masks"], fed_by=FILLS)
def moved_constant(*, node: Node) -> Proposal:
    """A view, copy or cast of a constant is a constant."""
    return _filled(node, value) if isinstance(value := fill(node), int | float) else None


@rule(*_ARITHMETIC, name="fold_scalars", fed_by=FILLS)
def arithmetic_on_constants(a: Any, b: Any, *, node: Node) -> Proposal:
    """Arithmetic on constants is a constant."""
    a, b = fill(a), fill(b)
    if not isinstance(a, int | float) or not isinstance(b, int | float) or (b == 0 and node.target in _DIVS):
        return None
    return _filled(node, _ARITHMETIC[node.target](a, b))


@rule(*_ARITHMETIC, *COMPARISONS, name="fold_scalars", fed_by=FILLS)
def constant_operand(a: Any, b: Any, *, node: Node) -> Proposals:
    """A constant operand is a number."""
    if isinstance(b, Node) and (value := fill(b)) is not None and is_tensor(a):
        compare = COMPARISONS.get(node.target)
        yield Call(compare.Scalar, a, value) if compare else swapped(node, b, value)
    elif isinstance(a, Node) and (value := fill(a)) is not None and is_tensor(b):
        if node.target in (aten.add.Tensor, aten.mul.Tensor):
            yield Call(node.target, b, value, **node.kwargs)
        elif node.target in (aten.sub.Tensor, aten.div.Tensor, aten.true_divide.Tensor):
            yield swapped(node, a, value)


@rule(*_ARITHMETIC, *COMPARISONS, aten.where.self, name="fold_scalars", fed_by=CASTS)
def cast_scalar(*, node: Node) -> Proposals:
    """An op casts a 0-dim operand by itself."""
    for x in node.all_input_nodes:
        if (source := operand(x, CASTS)) and rank(x) == 0:
            yield swapped(node, x, source)


@rule(*_ARITHMETIC, *COMPARISONS, name="fold_cast_chains", fed_by=(*CASTS, *MOVES))
def promoted_anyway(a: Any, b: Any, *, node: Node) -> Proposals:
    """An op promotes its operands by itself."""
    for x, other in ((a, b), (b, a)):
        if (source := uncast(x)) and rank(x) > 0 and is_tensor(other):
            promoted = torch.promote_types(dtype(source), dtype(other))
            yield swapped(node, x, source) if promoted is dtype(x) is dtype(other) else None


@rule(aten.minimum.default, aten.maximum.default, name="fold_scalars")
def constant_limit(a: Node, b: Node, *, node: Node) -> Proposals:
    """minimum(x, c) and maximum(x, c) are clamps."""
    clamp = aten.clamp_max.default if node.target is aten.minimum.default else aten.clamp_min.default
    return (Call(clamp, x, fill(limit)) for x, limit in ((a, b), (b, a)) if fill(limit) is not None)


@rule(aten.where.self, name="fold_scalars")
def constant_branch(_: Node, *branches: Node, node: Node) -> Proposals:
    """A constant branch needs only one element."""
    for x in branches:
        if (value := fill(x)) is not None and rank(x) > 0:
            yield swapped(node, x, full([], value, x))


@rule(*ADDS, *SUBS, *MULS, name="fold_iota_arithmetic_pass", fed_by=[prims.iota.default])
def shifted_iota(x: Any, *, node: Node) -> Proposal:
    """iota + c and iota * c are iotas."""
    if not arguments(x, [prims.iota.default]) or not (counted := ramp(node)) or not counted.step:
        return None
    options = dict(dtype=dtype(node), device=layout(node).device, requires_grad=False)
    return Call(prims.iota.default, arguments(x)[0], start=counted.start, step=counted.step, **options)
