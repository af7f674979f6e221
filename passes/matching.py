"""What rules use to look at a graph and to write proposals. Nothing here is trusted."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import torch
from torch.fx import Node

from fxproof.verify.arith.terms import Int, Term
from fxproof.verify.ops.table import aten, bind, prims
from fxproof.verify.rewriting import Call, Rewriter
from fxproof.verify.tensors.layout import Layout

__all__ = ["Call", "aten", "prims"]

Expr: TypeAlias = Node | Call
Proposal: TypeAlias = Expr | Int | dict[Node, Any] | None
Proposals: TypeAlias = Iterator[Proposal]

LOOK_BACK = 12  # nodes along a chain: a limit keeps the driver linear

VIEWS = (aten.view.default, aten.reshape.default, aten._unsafe_view.default)
SQUEEZES = (aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims, aten.unsqueeze.default)
REGROUPS = (aten.flatten.using_ints, aten.unflatten.int, aten.view_as.default)
RESHAPES = frozenset((*VIEWS, *SQUEEZES, *REGROUPS))
PERMUTES = (aten.permute.default, aten.transpose.int, aten.t.default)
CASTS = (prims.convert_element_type.default, aten._to_copy.default)
_SHAPE_ONLY = RESHAPES | {aten.expand.default}
COMPARISONS: dict[Any, Any] = {
    overload: packet
    for packet in (aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge)
    for overload in (packet.Tensor, packet.Scalar)
}


class Context(NamedTuple):
    """The graph that the rules are being tried on."""

    rewriter: Rewriter
    notes: dict[Any, Any]  # what rules remember from one node to the next
    traced_sizes: dict[tuple[Int, ...], list[int]]


current: ContextVar[Context] = ContextVar("current")


class NothingKnown(Exception):
    """A rule asked about a value that is not modelled, such as a sparse tensor, and so proposes nothing."""


def rewriter() -> Rewriter:
    return current.get().rewriter


def arguments(x: Any, ops: Collection[Any] | None = None) -> tuple[Any, ...]:
    """The arguments of `x` in the schema's order; none unless it is a call, and of one of these ops."""
    is_call = isinstance(x, Node) and x.op == "call_function" and (ops is None or x.target in ops)
    return bind(x.target, x.args, x.kwargs) if is_call else ()


def operand(x: Any, ops: Collection[Any]) -> Any:
    """The first argument of `x` when it is a call of one of these ops, else None."""
    return x.args[0] if isinstance(x, Node) and x.target in ops and x.args else None


def chain(node: Node, ops: Collection[Any]) -> list[Node]:
    """`node`, its operand, that one's operand and so on back, up to the first that is not one of these ops."""
    found = [node]
    while len(found) <= LOOK_BACK and isinstance(source := operand(found[-1], ops), Node):
        found.append(source)
    return found


def is_tensor(x: Any) -> TypeGuard[Expr]:
    return rewriter().layout(x) is not None


def layout(x: Any) -> Layout:
    if (found := current.get().rewriter.layout(x)) is None:
        raise NothingKnown
    return found


def sizes(x: Expr) -> tuple[Int, ...]:
    return layout(x).sizes


def rank(x: Expr) -> int:
    return len(layout(x).sizes)


def dtype(x: Expr) -> torch.dtype:
    return layout(x).dtype


def number(x: Any) -> Int:
    """An integer argument, which may be a node."""
    value = rewriter().value(x) if isinstance(x, Node) else x
    if not isinstance(value, int | Term):
        raise NothingKnown
    return value


def traced(x: Any) -> int:
    """An integer's value at the traced sizes."""
    if isinstance(x, int):
        return x
    if (value := rewriter().hint(number(x))) is None:
        raise NothingKnown
    return value


def traced_sizes(x: Expr) -> list[int]:
    shape, known = sizes(x), current.get().traced_sizes
    if (found := known.get(shape)) is None:
        found = known[shape] = [*map(traced, shape)]
    return found


def traced_strides(x: Expr) -> list[int]:
    """Those that reach an element."""
    return [traced(stride) for size, stride in zip(traced_sizes(x), layout(x).strides) if size != 1]


def axis(dim: Any, x: Expr) -> int:
    return traced(dim) % max(rank(x), 1)


@cache
def is_pointwise(op: Any) -> bool:
    """Each element of the result comes from the elements at its own position. Copies and casts are left out."""
    tagged = torch.Tag.pointwise in getattr(op, "tags", ()) and not op.name().split(".")[0].endswith("_")
    return tagged and op is not aten.clone.default and op not in CASTS


def cast(x: Expr, to: torch.dtype) -> Expr:
    if dtype(x) is to:
        return x
    if rewriter().is_exported:  # an exported program keeps to ATen
        return Call(aten._to_copy.default, x, dtype=to)
    return Call(prims.convert_element_type.default, x, to)


def expand(x: Expr, shape: Sequence[Int]) -> Expr:
    """Sizes that stay are written -1, which takes no node to compute."""
    own = [None] * (len(shape) - rank(x)) + traced_sizes(x)
    if own == [*map(traced, shape)]:
        return x
    return Call(aten.expand.default, x, [-1 if was == traced(size) != 1 else size for was, size in zip(own, shape)])


def reshape(x: Expr, shape: Sequence[Int]) -> Expr:
    """With the op that needs the fewest sizes."""
    old, new = traced_sizes(x), [*map(traced, shape)]
    if old == new:
        return x
    for d in range(len(new)):
        if shape[d] == 1 and new[:d] + new[d + 1 :] == old:
            return Call(aten.unsqueeze.default, x, d)
    if (dims := _squeezed(sizes(x), old, new)) is not None:
        return Call(aten.squeeze.dims, x, dims)
    return Call(aten.reshape.default, x, list(shape))


def _squeezed(shape: Sequence[Int], old: list[int], new: list[int]) -> list[int] | None:
    dims: list[int] = []
    for d, size in enumerate(old):
        if new[d - len(dims) :][:1] != [size]:
            dims.append(d)
    return dims if len(old) - len(dims) == len(new) and all(shape[d] == 1 for d in dims) else None


def permute(x: Expr, order: Sequence[int]) -> Expr:
    return x if list(order) == sorted(order) else Call(aten.permute.default, x, list(order))


def like(x: Any, node: Node) -> Expr:
    """A tensor or a number, promoted and broadcast as it is by the pointwise `node`."""
    return expand(cast(x, dtype(node)), sizes(node)) if is_tensor(x) else full(sizes(node), x, node)


def full(shape: Sequence[Int], value: Any, node: Expr) -> Call:
    """With the dtype and device of `node`."""
    return Call(aten.full.default, list(shape), value, dtype=dtype(node), device=layout(node).device)


def rebuilt(node: Node, change: Callable[[Node], Any]) -> Call:
    """The same op, with each node among its arguments changed."""
    args, kwargs = torch.fx.map_arg((node.args, node.kwargs), change)
    return Call(node.target, *args, **kwargs)


def swapped(node: Node, old: Node, new: Any) -> Call:
    return rebuilt(node, lambda x: new if x is old else x)


def uncast(x: Any) -> Any:
    """When `x` is a cast, or a view of one, the same view of what was cast. Otherwise None."""
    *views, last = chain(x, _SHAPE_ONLY)
    source = operand(last, CASTS)
    for view in reversed(views) if source else ():
        source = swapped(view, view.all_input_nodes[0], source)
    return source
