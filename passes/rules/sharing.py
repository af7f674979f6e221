"""Calls that may repeat another, or that nothing uses."""

from functools import cache
from typing import Any

from torch import Tag
from torch.fx import Node

from fxproof.passes.matching import (
    Proposal,
    arguments,
    aten,
    axis,
    current,
    is_tensor,
    layout,
    rewriter,
)
from fxproof.passes.registry import rule
from fxproof.passes.rules.values import FACTORIES
from fxproof.passes.rules.windows import ALL_VIEWS
from fxproof.verify.graphs.forms import mapped
from fxproof.verify.ops.table import signature

_COMMUTATIVE = {
    *(aten.add.Tensor, aten.mul.Tensor, aten.eq.Tensor, aten.ne.Tensor),
    *(aten.bitwise_and.Tensor, aten.bitwise_or.Tensor, aten.logical_and.default, aten.logical_or.default),
}


def _key(node: Node) -> Any:
    if node.target in _COMMUTATIVE and len(node.all_input_nodes) == 2 and not node.kwargs:
        return node.target, frozenset(node.all_input_nodes)
    if node.target in ALL_VIEWS and is_tensor(node):
        return node.all_input_nodes[0], _traced_layout(node)
    if (k := _dim_position(node.target)) is not None:
        args = mapped(arguments(node), lambda x: x)
        dims = mapped(args[k], lambda dim: dim and axis(dim, node.all_input_nodes[0]))
        return node.target, *args[:k], dims, *args[k + 1 :]
    return rewriter().cse_key(node)


def _traced_layout(view: Node) -> Any:
    known = current.get().notes.setdefault(_traced_layout, {})
    if (found := known.get(own := layout(view))) is None:
        hint = rewriter().hint
        strides = (hint(stride) for size, stride in zip(own.sizes, own.strides) if size != 1)
        found = known[own] = *map(hint, own.sizes), None, *strides, hint(own.offset)
    return found


@cache
def _dim_position(op: Any) -> int | None:
    """Where a reduction or a cat takes its dims, which may count from either end."""
    takes_dims = op is aten.cat.default or Tag.reduction in getattr(op, "tags", ())
    return list(signature(op)).index("dim") if takes_dims and "dim" in signature(op) else None


def merged(node: Node, key_of: Any) -> Proposal:
    """The later of this node and the last one seen with its key is the earlier."""
    if (key := key_of(node)) is None:
        return None
    seen = current.get().notes.setdefault(key_of, {})
    twin = seen.setdefault(key, node)
    if twin is node or not twin.users or key_of(twin) != key:  # one that was erased has no users
        seen[key] = node
        return None
    seen[key], later = sorted((twin, node))
    return {later: seen[key]}


@rule(name="fold_redundant_ops")
def unused(*, node: Node) -> Proposal:
    """A call that nothing uses need not run."""
    return {node: None} if not node.users and rewriter().is_movable(node) else None


@rule()
def cse(*, node: Node) -> Proposal:
    """Equal calls are one."""
    return merged(node, _key) if node.target not in FACTORIES and rewriter().is_movable(node) else None


@rule(*FACTORIES, name="cse", also=["fold_iota_arithmetic_pass", "dtype_optimal_pass"])
def equal_constants(*, node: Node) -> Proposal:
    """Equal constants are one."""
    return merged(node, _key)
