"""Chains of views and copies, and lookups at regular positions, as the shortest with the same index map."""

from collections.abc import Callable
from math import prod
from typing import Any

from torch.fx import Node

from fxproof.passes.matching import (
    PERMUTES,
    RESHAPES,
    Call,
    Expr,
    Proposal,
    Proposals,
    arguments,
    aten,
    axis,
    chain,
    current,
    permute,
    rank,
    reshape,
    rewriter,
    sizes,
    traced,
    traced_sizes,
)
from fxproof.passes.registry import rule
from fxproof.passes.rules.values import Ramp, ramp
from fxproof.passes.rules.windows import ALL_VIEWS, Window, order_of, shown, whole, window_of

_SHUFFLES = frozenset((*PERMUTES, *RESHAPES, aten.clone.default))
_REDUCTIONS = (aten.sum.dim_IntList, aten.mean.dim, aten.amax.default, aten.amin.default)
_INDEX = [aten.index.Tensor]

Digit = tuple[int, int]  # how many values it has, and how far apart they lie in the source's row-major order


def _shorter(node: Node, ops: frozenset[Any], compose: Callable[[list[Node]], Expr | None]) -> Proposals:
    """What `compose` makes of each tail of the chain, longest first, when that has fewer steps."""
    views = chain(node, ops)
    if len(views) < 3:  # a lone view has a pass of its own
        return
    calls, fruitless = rewriter().model.calls, current.get().notes.setdefault(compose, set())
    if (forms := tuple(calls[x][0] for x in views[:-1])) in fruitless:  # layers repeat
        return
    fruitless.add(forms)
    for end in range(len(views), 2, -1):
        steps = [x.target for x in views[: end - 1]]
        # So has a chain of reshapes.
        composed = None if all(op in RESHAPES for op in steps) else compose(views[:end])
        if composed is not None and _length(composed) < len(steps):
            fruitless.discard(forms)
            yield composed


def _length(x: Any) -> int:
    return 1 + _length(x.args[0]) if isinstance(x, Call) else 0


def _as_window(views: list[Node]) -> Expr | None:
    return (window := window_of(views)) and shown(window)


@rule(*ALL_VIEWS, name="fold_index_maps", fed_by=ALL_VIEWS)
def composed_views(*, node: Node) -> Proposals:
    """A chain of slice, select, permute and expand is at most one of each."""
    return _shorter(node, ALL_VIEWS, _as_window)


@rule(*PERMUTES, name="fold_index_maps")
def idle_permute(x: Node, *, node: Node) -> Proposal:
    """A permute that moves nothing is its input."""
    return x if (order := order_of(node)) == sorted(order) else None


@rule(*RESHAPES, name="fold_index_maps", fed_by=_REDUCTIONS)
def reshaped_reduction(x: Node, *, node: Node) -> Proposal:
    """A reduction drops or keeps its dims by itself."""
    if len(x.users) > 1 or not (reduced := arguments(x, _REDUCTIONS)):
        return None
    source, dims, keepdim, *_ = reduced
    other = Call(x.target, source, dims, not keepdim, **{k: v for k, v in x.kwargs.items() if k == "dtype"})
    return other if traced_sizes(other) == traced_sizes(node) else None


def _merged(digits: list[Digit]) -> list[Digit]:
    runs: list[Digit] = []
    for count, step in digits:
        if runs and runs[-1][1] == count * step:
            runs[-1] = runs[-1][0] * count, step
        elif count != 1:
            runs.append((count, step))
    return runs


def _regrouped(digits: list[Digit], shape: list[int]) -> list[list[Digit]] | None:
    """The digits of each dim after a reshape, when the dims divide them evenly."""
    left = _merged(digits)[::-1]
    dims: list[list[Digit]] = []
    for size in shape:
        dims.append([])
        while size > 1:
            count, step = left.pop()
            taken = min(count, size)
            if count % taken or size % taken:
                return None
            dims[-1].append((taken, step * count // taken))
            left += [(count // taken, step)] * (count > taken)
            size //= taken
    return dims


def _digits(views: list[Node]) -> list[list[Digit]] | None:
    shape = traced_sizes(views[-1])
    dims = _regrouped([(prod(shape), 1)], shape) if all(shape) else None
    for view in reversed(views[:-1]):
        if dims is not None and view.target in PERMUTES:
            dims = [dims[d] for d in order_of(view)]
        elif dims is not None:
            dims = _regrouped([digit for own in dims for digit in own], traced_sizes(view))
    return dims


def _unshuffled(views: list[Node]) -> Expr | None:
    x, node = views[-1], views[0]
    if (dims := _digits(views)) is None:
        return None
    digits = [digit for own in dims for digit in own]
    if len(_merged(digits)) <= 1:
        return reshape(x, sizes(node))
    shape = traced_sizes(x)
    steps = [prod(shape[d + 1 :]) for d in range(len(shape))]
    # Each dim of `x` goes where its innermost digit is.
    order = sorted(range(len(shape)), key=lambda d: next((k for k, y in enumerate(digits) if _has(y, steps[d])), 0))
    if _merged([(shape[d], steps[d]) for d in order]) == _merged(digits):
        return reshape(permute(x, order), sizes(node))
    if all(len(_merged(own)) <= 1 for own in dims):
        order = sorted(range(len(dims)), key=lambda d: -dims[d][-1][1] if dims[d] else 0)
        return permute(reshape(x, [sizes(node)[d] for d in order]), [*map(order.index, range(len(order)))])
    return None


def _has(digit: Digit, step: int) -> bool:
    return digit[1] <= step < digit[0] * digit[1]


@rule(*PERMUTES, *RESHAPES, name="fold_index_maps", fed_by=_SHUFFLES)
def composed_shuffles(*, node: Node) -> Proposals:
    """A chain of reshape, permute and clone may be one reshape and one permute."""
    return _shorter(node, _SHUFFLES, _unshuffled)


def _looked_up(x: Node, ramps: dict[int, Ramp | None], front: int, end: int, node: Node) -> Proposal:
    """`x` at these positions, whose dims become those from `front` to `end` of the result."""
    window, free = whole(x), iter(d for d in range(rank(x)) if d not in ramps)
    dims: list[int | None] = [None if front <= k < end else next(free) for k in range(rank(node))]
    starts, steps = list(window.starts), list(window.steps)
    for d, positions in ramps.items():
        if not positions or positions.step < 0:
            return None
        starts[d] = positions.start + sizes(x)[d] if traced(positions.start) < 0 else positions.start
        if positions.dim is not None and positions.step:
            dims[end + positions.dim], steps[d] = d, positions.step
    return shown(Window(x, tuple(starts), tuple(steps), tuple(dims), sizes(node)))


@rule(*_INDEX, name="fold_masks")
def index_by_iota(x: Node, indices: list[Node | None], *, node: Node) -> Proposal:
    """m[iota, iota] is a view of m."""
    ramps = {d: ramp(positions) for d, positions in enumerate(indices) if positions is not None}
    front = min(ramps) if max(ramps) - min(ramps) < len(ramps) else 0
    return _looked_up(x, ramps, front, front + rank(node) - rank(x) + len(ramps), node)


@rule(aten.index_select.default, name="fold_masks")
def select_by_iota(x: Node, dim: int, index: Node, *, node: Node) -> Proposal:
    """So is an index_select at an iota,"""
    return _looked_up(x, {axis(dim, x): ramp(index)}, axis(dim, x), axis(dim, x) + 1, node) if rank(x) else None


@rule(aten.embedding.default, name="fold_masks")
def embedding_of_iota(table: Node, ids: Node, *, node: Node) -> Proposal:
    """an embedding of one,"""
    return _looked_up(table, {0: ramp(ids)}, 0, rank(ids), node)


@rule(aten.gather.default, name="fold_masks")
def gather_by_iota(x: Node, dim: int, index: Node, *, node: Node) -> Proposal:
    """and a gather."""
    ramps: dict[int, Ramp | None] = {d: Ramp(d - rank(x), size, 0, 1) for d, size in enumerate(sizes(node))}
    return _looked_up(x, ramps | {axis(dim, x): ramp(index)}, 0, rank(x), node) if rank(x) else None


@rule(*_INDEX, name="fold_masks")
def index_by_wrapped_iota(x: Node, indices: list[Node | None]) -> Proposal:
    """x[(iota + k) % n] is a roll."""
    *skipped, positions = indices
    wrapped = arguments(positions, (aten.fmod.Scalar, aten.remainder.Scalar))
    if any(skipped) or not wrapped or not (counted := ramp(wrapped[0])) or counted.step != 1:
        return None
    return Call(aten.roll.default, x, [-counted.start], [len(skipped)])
