"""Calls that may repeat another, or that nothing uses."""

from typing import Any

from torch.fx import Node

from fxproof.passes.matching import RESHAPES, Proposal, aten, current, is_tensor, rewriter, traced_sizes
from fxproof.passes.registry import rule
from fxproof.passes.rules.values import FACTORIES

_COMMUTATIVE = {
    *(aten.add.Tensor, aten.mul.Tensor, aten.eq.Tensor, aten.ne.Tensor),
    *(aten.bitwise_and.Tensor, aten.bitwise_or.Tensor, aten.logical_and.default, aten.logical_or.default),
}


def _key(node: Node) -> Any:
    if node.target in _COMMUTATIVE and len(node.all_input_nodes) == 2 and not node.kwargs:
        return node.target, frozenset(node.all_input_nodes)
    if node.target in RESHAPES and is_tensor(node):
        return node.args[0], *traced_sizes(node)
    return rewriter().cse_key(node)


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
