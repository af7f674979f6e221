"""Masks, and the choices that they make."""

import operator
from typing import Any

import torch
from torch.fx import Node

from fxproof.passes.matching import (
    COMPARISONS,
    Call,
    Proposal,
    Proposals,
    arguments,
    aten,
    cast,
    dtype,
    expand,
    full,
    is_tensor,
    like,
    operand,
    rebuilt,
    sizes,
    uncast,
)
from fxproof.passes.registry import rule
from fxproof.passes.rules.values import bounds, fill

# By whether each branch is a tensor. An exported program keeps the numbers.
_WHERES = {
    (True, True): aten.where.self,
    (True, False): aten.where.ScalarOther,
    (False, True): aten.where.ScalarSelf,
    (False, False): aten.where.Scalar,
}
_WHERE = tuple(_WHERES.values())
_NOTS = (aten.logical_not.default, aten.bitwise_not.default)
_ANDS = (aten.bitwise_and.Tensor, aten.bitwise_and.Scalar, aten.logical_and.default)
_ORS = (aten.bitwise_or.Tensor, aten.bitwise_or.Scalar, aten.logical_or.default)
_OPPOSITES = {aten.eq: aten.ne, aten.lt: aten.ge, aten.le: aten.gt}
_OPPOSITES |= {b: a for a, b in _OPPOSITES.items()}


def _where(m: Any, a: Any, b: Any) -> Call:
    return Call(_WHERES[is_tensor(a), is_tensor(b)], m, a, b)


@rule(*COMPARISONS, name="fold_masks")
def decided_comparison(a: Any, b: Any, *, node: Node) -> Proposal:
    """A comparison of positions that goes one way everywhere is a constant."""
    if not (left := bounds(a)) or not (right := bounds(b)):
        return None
    compare = getattr(operator, COMPARISONS[node.target].__name__)
    differences = (left[0] - right[1], left[1] - right[0])
    results = {compare(x, 0) for x in (*differences, max(differences[0], min(differences[1], 0)))}
    return full(sizes(node), results.pop(), node) if len(results) == 1 else None


@rule(*_ANDS, *_ORS, name="fold_masks")
def decided_connective(a: Any, b: Any, *, node: Node) -> Proposal:
    """True & m is m, False & m is False, and m & m is m; likewise for |."""
    for x, other in ((a, b), (b, a)):
        if (value := fill(x)) is not None:
            return like(other, node) if bool(value) == (node.target in _ANDS) else full(sizes(node), value, node)
    return like(a, node) if a is b else None


@rule(*_NOTS, name="fold_masks")
def negation(m: Node, *, node: Node) -> Proposal:
    """~~m is m, ~True is False, and ~(a < b) is a >= b."""
    if compared := arguments(m, COMPARISONS):
        opposite = _OPPOSITES[COMPARISONS[m.target]]
        return Call(opposite.Tensor if is_tensor(compared[1]) else opposite.Scalar, *compared)
    return operand(m, _NOTS) if (value := fill(m)) is None else full(sizes(node), not value, node)


@rule(*_WHERE, name="fold_masks", also=["fold_where"])
def decided_where(m: Node, a: Node, b: Node, *, node: Node) -> Proposal:
    """where(True, a, b) is a, where(False, a, b) is b, and where(~m, a, b) is where(m, b, a)."""
    if (value := fill(m)) is not None:
        return like(a if value else b, node)
    return (plain := operand(m, _NOTS)) and _where(plain, b, a)


@rule(aten.masked_fill.Scalar, name="fold_masks")
def decided_fill(x: Node, m: Node, filler: Any, *, node: Node) -> Proposal:
    """A mask that hides nothing leaves the input, and one that hides everything a constant."""
    return None if (value := fill(m)) is None else full(sizes(node), filler, node) if value else like(x, node)


def _relation(m: Node, n: Node) -> bool | None:
    """Whether two masks look the same (True), or opposite (False)."""
    if m is n or operand(m, _NOTS) is n or operand(n, _NOTS) is m:
        return m is n
    if (compared := arguments(m, COMPARISONS)) and compared == arguments(n, COMPARISONS):
        return False if _OPPOSITES[COMPARISONS[m.target]] is COMPARISONS[n.target] else None
    return None


@rule(*_WHERE, name="fold_masks", also=["fold_where"])
def nested_where(m: Node, a: Node, b: Node, *, node: Node) -> Proposals:
    """Inside a branch of where(m, ...), m is decided."""
    for branch, holds in ((a, True), (b, False)):
        if (inner := arguments(branch, _WHERE)) and (same := _relation(m, inner[0])) is not None:
            taken = inner[1 if same == holds else 2]
            # With a comparison of its own, the two sides meet at what is compared, and the proof stops there.
            mask = rebuilt(m, lambda x: x) if m.target in COMPARISONS and m is not inner[0] else m
            yield _where(mask, taken, b) if holds else _where(mask, a, taken)


@rule(*_WHERE)
def fold_where(_: Node, a: Node, b: Node, *, node: Node) -> Proposal:
    """where(m, x, x) is x."""
    if fill(a) is not None and fill(a) == fill(b):
        return full(sizes(node), fill(a), node)
    return like(a, node) if a is b else None


@rule(*_WHERE)
def broadcast_const_mask_compress(m: Node, a: Node, b: Node, *, node: Node) -> Proposals:
    """where(m, 1, 0) is a cast of m, and where(m, 0, 1) of ~m."""
    if {fill(a), fill(b)} == {0, 1}:
        mask = m if fill(a) else Call(aten.logical_not.default, m)
        yield like(mask, node)
        if expand(mask, sizes(node)) is not mask:
            yield cast(expand(mask, sizes(node)), dtype(node))


@rule(aten.add.Tensor)
def masked_add_compose_pass(left: Any, right: Any, *, node: Node) -> Proposals:
    """where(m, a, 0) + where(~m, b, 0) is where(m, a, b)."""
    first, second = arguments(left, _WHERE), arguments(right, _WHERE)
    if not first or not second or 0 not in map(fill, first[1:]) or 0 not in map(fill, second[1:]):
        return
    (m, a, zero), (_, b, c) = first, second
    b = b if fill(c) == 0 else c
    branches = (a, b) if fill(zero) == 0 else (b, zero)
    yield like(_where(m, *branches), node)


@rule(aten.mul.Tensor)
def bool_cast_mul_to_where_pass(a: Any, b: Any, *, node: Node) -> Proposals:
    """cast(m) * x is where(m, x, 0)."""
    for factor, x in ((a, b), (b, a)):
        if (mask := uncast(factor)) and dtype(mask) is torch.bool and is_tensor(x):
            yield Call(aten.where.self, mask, x, full([], 0, node))
