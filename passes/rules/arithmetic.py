"""Identities of arithmetic."""

from typing import Any

from torch.fx import Node

from fxproof.passes.matching import (
    CASTS,
    COMPARISONS,
    Call,
    Proposal,
    arguments,
    aten,
    chain,
    dtype,
    is_tensor,
    like,
    operand,
)
from fxproof.passes.registry import rule
from fxproof.passes.rules.values import ADDS, MOVES, MULS, SUBS, fill


def _other(a: Any, b: Any, unit: int, node: Node) -> Proposal:
    return like(a, node) if fill(b) == unit and is_tensor(a) else None


@rule(*ADDS, name="fold_four_op_pass")
def plus_zero(a: Any, b: Any, *, node: Node) -> Proposal:
    """x + 0 and 0 + x are x."""
    return _other(a, b, 0, node) or _other(b, a, 0, node)


@rule(*SUBS, name="fold_four_op_pass")
def minus_zero(a: Any, b: Any, *, node: Node) -> Proposal:
    """x - 0 is x."""
    return _other(a, b, 0, node)


@rule(*MULS, name="fold_four_op_pass")
def times_one(a: Any, b: Any, *, node: Node) -> Proposal:
    """x * 1 and 1 * x are x."""
    return _other(a, b, 1, node) or _other(b, a, 1, node)


@rule(aten.div, aten.true_divide, aten.floor_divide, aten.pow.Tensor_Scalar, name="fold_four_op_pass")
def over_one(a: Any, b: Any, *, node: Node) -> Proposal:
    """x / 1, x // 1 and x ** 1 are x."""
    return _other(a, b, 1, node)


@rule(*COMPARISONS, name="fold_iota_arithmetic_pass", also=["dtype_optimal_pass"])
def compared_difference(difference: Node, zero: Any, *, node: Node) -> Proposal:
    """cmp(a - b, 0) is cmp(a, b)."""
    if not (terms := arguments(difference, SUBS)) or fill(zero) != 0:
        return None
    counted = operand(chain(terms[0], MOVES)[-1], CASTS)
    if arguments(counted, (*ADDS, *MULS)) and dtype(difference).is_floating_point > dtype(counted).is_floating_point:
        return None  # integer arithmetic under a cast to float takes Z3 seconds, for one kernel
    compare = COMPARISONS[node.target]
    return Call(compare.Tensor if is_tensor(terms[1]) else compare.Scalar, *terms[:2])
