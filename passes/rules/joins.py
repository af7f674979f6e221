"""cat and pad, and the views of their results."""

import operator
from itertools import accumulate, zip_longest
from math import prod
from typing import Any

from torch.fx import Node

from fxproof.passes.matching import (
    Call,
    Proposal,
    Proposals,
    arguments,
    aten,
    axis,
    chain,
    is_tensor,
    like,
    number,
    operand,
    rank,
    reshape,
    sizes,
    traced,
    traced_sizes,
)
from fxproof.passes.registry import rule
from fxproof.passes.rules.windows import Window, shown, whole, window_of
from fxproof.verify.arith.terms import Int, add

_CAT, _PAD = [aten.cat.default], [aten.constant_pad_nd.default]
_CUTS = (aten.slice.Tensor, aten.select.int)
_SPLITS = (aten.split.Tensor, aten.split_with_sizes.default, aten.unbind.int)
_CUTS_AND_SPLITS = (*_CUTS, *_SPLITS, operator.getitem)


@rule(*_CAT)
def fold_cat(pieces: list[Node], dim: int, *, node: Node) -> Proposals:
    """A cat inside a cat on the same dim is flattened, an empty piece goes, and a cat of one piece is that piece."""

    def parts(x: Node) -> list[Node]:
        inner = arguments(x, _CAT)
        is_flattened = inner and rank(x) == rank(node) and axis(inner[1], x) == axis(dim, node)
        return inner[0] if is_flattened else [] if 0 in sizes(x) else [x]

    if len(pieces) == 1:
        yield pieces[0]
    for shared_too in (False, True):
        flat = [y for x in pieces for y in (parts(x) if shared_too or len(x.users) == 1 else [x])]
        if flat and flat != list(pieces):
            yield like(flat[0], node) if len(flat) == 1 else Call(aten.cat.default, flat, dim)
            return


def _cut(x: Node) -> Window | None:
    """`x` as a window onto what it was cut from."""
    views = chain(x, (*_CUTS, aten.unsqueeze.default))
    split = operand(views[-1], [operator.getitem])
    if not (cut := arguments(split, _SPLITS)):
        return window_of(views)
    source, d, k = cut[0], axis(cut[-1], cut[0]), traced(views[-1].args[1])
    window = whole(source)._replace(sizes=sizes(views[-1]))
    start: Int = k
    if split.target is aten.unbind.int:
        window = window._replace(dims=window.dims[:d] + window.dims[d + 1 :])
    else:
        start = add(*map(number, cut[1][:k])) if isinstance(cut[1], list) else k * number(cut[1])
    return window_of(views, window.moved(source, d, -start))


def _joined(a: Window | None, b: Window | None, k: int) -> Window | None:
    """One window for two that follow each other along their dim `k`."""
    if not a or not b or a.source is not b.source or (a.dims, a.steps) != (b.dims, b.steps):
        return None
    moved = [d for d in range(len(a.starts)) if traced(a.starts[d]) != traced(b.starts[d])]
    if len(moved) != 1 or (a.dims[k] != moved[0] and (a.dims[k] is not None or moved[0] in a.dims)):
        return None
    if traced(b.starts[d := moved[0]]) != traced(a.starts[d]) + a.steps[d] * traced(a.sizes[k]):
        return None
    dims, grown = list(a.dims), list(a.sizes)
    dims[k], grown[k] = d, a.sizes[k] + b.sizes[k]
    return a._replace(dims=tuple(dims), sizes=tuple(grown))


def _runs(pieces: list[Node], k: int) -> list[tuple[Window | None, Node | None]]:
    """The pieces with their windows. Those that follow each other are one window, with no node."""
    runs: list[tuple[Window | None, Node | None]] = []
    for x in pieces:
        window, last = _cut(x) if k < rank(x) else None, runs[-1][0] if runs else None
        if last and window and window.dims[k] is None and len(last.dims) == len(window.dims):
            window = window._replace(dims=(*window.dims[:k], last.dims[k], *window.dims[k + 1 :]))
        if joined := _joined(last, window, k):
            runs[-1] = joined, None
        else:
            runs.append((window, x))
    return runs


@rule(*_CAT, name="fold_index_maps")
def adjoining_slices(pieces: list[Node], dim: int, *, node: Node) -> Proposal:
    """Slices that follow each other in a cat are one slice."""
    runs = _runs(pieces, axis(dim, node))
    if len(runs) == len(pieces) or (len(runs) == 1 and _whole_of(pieces, node)):
        return None
    parts = [x or shown(window) for window, x in runs]  # type: ignore[arg-type]
    return parts[0] if len(parts) == 1 else Call(aten.cat.default, parts, dim)


def _parent(pieces: list[Node]) -> Node | None:
    """The nearest tensor that they are all cut from."""
    first, *others = (chain(x, _CUTS_AND_SPLITS) for x in pieces)
    shared = (x for x in first[1:] if x.target not in _SPLITS and all(x in other[1:] for other in others))
    return next(shared, None) if others else None


def _whole_of(pieces: list[Node], node: Node) -> bool:
    return is_tensor(parent := _parent(pieces)) and traced_sizes(parent) == traced_sizes(node)


def _rejoined(pieces: list[Node], dim: int, node: Node) -> Proposal:
    parent, k = _parent(pieces), axis(dim, node)
    first = _cut(pieces[0]) if _whole_of(pieces, node) else None
    if first and len(first.starts) == rank(node) and traced(start := first.starts[k]):
        is_short = len(pieces) == 2 and isinstance(first.sizes[k], int)  # a shift that takes no node to compute
        return Call(aten.roll.default, parent, [first.sizes[k] if is_short else -start], [k])
    if not is_tensor(parent):
        return None
    return reshape(parent, sizes(node)) if prod(traced_sizes(parent)) == prod(traced_sizes(node)) else parent


@rule(*_CAT, also=["cat_slice_cat_fold_pass"])
def cat_to_view_pass(pieces: list[Node], dim: int, *, node: Node) -> Proposal:
    """A cat of slices that cover a tensor is that tensor, or a roll of it."""
    return None if arguments(_parent(pieces), _CAT) else _rejoined(pieces, dim, node)


@rule(*_CAT, also=["cat_to_view_pass"])
def cat_slice_cat_fold_pass(pieces: list[Node], dim: int, *, node: Node) -> Proposal:
    """Likewise when that tensor is a cat itself."""
    return _rejoined(pieces, dim, node) if arguments(_parent(pieces), _CAT) else None


@rule(*_CUTS, operator.getitem, name="fold_index_maps", fed_by=(*_CAT, *_CUTS_AND_SPLITS), last=True)
def cut_from_cat(*, node: Node) -> Proposal:
    """A slice that stays within one piece of a cat is a slice of that piece."""
    source = chain(node, _CUTS_AND_SPLITS)[-1]
    if not (joined := arguments(source, _CAT)) or not (window := _cut(node)) or window.source is not source:
        return None
    d, pieces = axis(joined[1], source), [x for x in joined[0] if rank(x) == rank(source)]
    for piece, seam in zip(pieces, accumulate((sizes(x)[d] for x in pieces), initial=0)):
        if (inside := window.moved(piece, d, seam)).lies_within(d, sizes(piece)[d]):
            return shown(inside)
    return None


@rule(aten.select.int, name="fold_index_maps")
def picked_from_stack(x: Node, dim: int, index: Any) -> Proposal:
    """stack(xs)[k] is xs[k]."""
    stacked = arguments(x, [aten.stack.default])
    return stacked[0][traced(index)] if stacked and axis(stacked[1], x) == axis(dim, x) else None


@rule(*_CUTS, fed_by=(*_PAD, *_CUTS))
def pad_slice_fold(*, node: Node) -> Proposal:
    """A slice that never reads the padding is a slice of what was padded."""
    views = chain(node, _CUTS)
    if not (padded := arguments(views[-1], _PAD)) or not (window := window_of(views)):
        return None
    x, widths, _ = padded
    for k, before in enumerate(widths[::2]):
        window = window.moved(x, rank(x) - 1 - k, number(before))
    return shown(window) if all(window.lies_within(d, size) for d, size in enumerate(sizes(x))) else None


@rule(*_PAD, name="pad_slice_fold")
def empty_pad(x: Node, widths: list[Any]) -> Proposal:
    """A pad of no width is its input."""
    return None if any(map(traced, widths)) else x


@rule(*_PAD, name="fold_index_maps")
def padded_twice(x: Node, widths: list[Any], value: Any) -> Proposal:
    """Two pads are one."""
    if not (inner := arguments(x, _PAD)) or inner[2] != value:
        return None
    total = [number(a) + number(b) for a, b in zip_longest(widths, inner[1], fillvalue=0)]
    return Call(aten.constant_pad_nd.default, inner[0], total, value)
