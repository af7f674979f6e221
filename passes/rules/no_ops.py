"""Calls that may do nothing."""

import operator

from torch.fx import Node

from fxproof.passes.matching import (
    CASTS,
    VIEWS,
    Call,
    Proposal,
    arguments,
    aten,
    cast,
    dtype,
    expand,
    is_tensor,
    like,
    operand,
    prims,
    reshape,
    rewriter,
    sizes,
    traced_sizes,
    traced_strides,
)
from fxproof.passes.registry import rule

_CLONES = (aten.clone.default, aten.contiguous.default)


@rule(prims.convert_element_type.default, aten.to.dtype, aten.type_as.default, also=["fold_to_copy"])
def fold_cast(x: Node) -> Proposal:
    """A cast that changes nothing is its input."""
    return x


@rule(aten._to_copy.default, also=["fold_cast"])
def fold_to_copy(x: Node) -> Proposal:
    """A copy that changes nothing is its input."""
    return x


@rule(aten.copy.default, name="fold_to_copy")
def overwritten(_: Node, source: Node, *, node: Node) -> Proposal:
    """A tensor with every element overwritten is what overwrote it."""
    return like(source, node)


@rule(*CASTS)
def fold_cast_chains(x: Node, *, node: Node) -> Proposal:
    """A cast through a type that loses nothing is one cast, or none."""
    return (source := operand(x, CASTS)) and cast(source, dtype(node))


@rule(*_CLONES)
def fold_clone(x: Node, *, node: Node) -> Proposal:
    """A clone is its input."""
    return x if traced_strides(x) == traced_strides(node) else None


@rule(*_CLONES, also=["fold_clone"])
def fold_layout_copies(x: Node, *, node: Node) -> Proposal:
    """So is a clone with other strides. Before a reshape that would then copy, that gains nothing."""
    reshapes = (Call(aten.reshape.default, x, arguments(user)[1]) for user in node.users if user.target in VIEWS)
    copies_anyway = any(is_tensor(call) and rewriter().is_kernel(call) for call in reshapes)
    return None if traced_strides(x) == traced_strides(node) or copies_anyway else x


@rule(aten.dropout.default, name="fold_clone")
def idle_dropout(x: Node) -> Proposal:
    """So is a dropout outside training."""
    return x


@rule(aten.detach.default, aten.alias.default, prims.view_of.default, aten.lift_fresh.default)
def fold_detach(x: Node, *, node: Node) -> Proposal:
    """An alias is its input. An exported program has yet to meet autograd, which does see a detach."""
    return None if node.target is aten.detach.default and rewriter().is_exported else x


@rule(aten.expand.default, aten.expand_as.default)
def fold_expand(x: Node) -> Proposal:
    """An expand to the same shape is its input."""
    return x


@rule(aten.slice.Tensor, aten.narrow.default, aten.slice_backward.default)
def fold_slice(x: Node) -> Proposal:
    """A slice that keeps every element is its input, and so is its gradient."""
    return x


@rule(aten.slice_scatter.default, name="fold_slice")
def full_slice_scatter(_: Node, source: Node, *, node: Node) -> Proposal:
    """A scatter into every element is its source."""
    return cast(source, dtype(node))


@rule(aten.sum, aten.mean, aten.prod, aten.amax, aten.amin, aten.any, aten.all, aten.max.default, aten.min.default)
def fold_reduce(x: Node, *, node: Node) -> Proposal:
    """A reduction over dims of size 1 is a view."""
    if [n for n in traced_sizes(x) if n != 1] == [n for n in traced_sizes(node) if n != 1]:
        return reshape(cast(x, dtype(node)), sizes(node))
    return x


@rule(aten.max.dim, aten.min.dim, name="fold_reduce")
def extreme_of_one(x: Node, *, node: Node) -> Proposal:
    """So are the values of a max or a min along such a dim, when nothing uses their positions."""
    picks = [user for user in node.users if user.target is operator.getitem and (user.args[1] == 0 or not user.users)]
    return {pick: fold_reduce(x, node=pick) if pick.users else None for pick in picks} or None


@rule(aten.repeat.default)
def repeat_to_expand_pass(x: Node, *, node: Node) -> Proposal:
    """A repeat of dims of size 1 is an expand."""
    return expand(x, sizes(node))
