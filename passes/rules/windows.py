"""Views that cut, reorder and broadcast dims without merging or splitting any, composed into one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch.fx import Node

from fxproof.passes.matching import (
    PERMUTES,
    RESHAPES,
    Call,
    Expr,
    arguments,
    aten,
    axis,
    expand,
    number,
    permute,
    rank,
    reshape,
    sizes,
    traced,
    traced_sizes,
)
from fxproof.verify.arith.terms import Int
from fxproof.verify.ops.views import MAX_SIZE

_WINDOWS = (aten.slice.Tensor, aten.select.int, aten.expand.default)
ALL_VIEWS = RESHAPES.union(PERMUTES, _WINDOWS)


class Window(NamedTuple):
    """Dim `d` of the source is read at `starts[d] + steps[d] * i`, where `i` runs along the dim that shows it."""

    source: Node
    starts: tuple[Int, ...]
    steps: tuple[int, ...]
    dims: tuple[int | None, ...]  # the dim of the source that each dim shows, if any
    sizes: tuple[Int, ...]

    def length(self, d: int) -> Int:
        return self.sizes[self.dims.index(d)] if d in self.dims else 1

    def moved(self, source: Node, d: int, by: Int) -> Window:
        """The same elements in a tensor that begins `by` elements further along dim `d`."""
        return self._replace(source=source, starts=_with(self.starts, d, self.starts[d] - by if by != 0 else None))

    def lies_within(self, d: int, size: Int) -> bool:
        first = traced(self.starts[d])
        return first >= 0 and first + self.steps[d] * (traced(self.length(d)) - 1) < traced(size)


def _with(items: tuple[Any, ...], k: int, item: Any) -> tuple[Any, ...]:
    return items if item is None else (*items[:k], item, *items[k + 1 :])


def whole(x: Node) -> Window:
    return Window(x, (0,) * rank(x), (1,) * rank(x), tuple(range(rank(x))), sizes(x))


def window_of(views: Sequence[Node], first: Window | None = None) -> Window | None:
    """`views` is a chain, whose earliest node shows `first`, or itself. None when a view merges or splits dims."""
    window: Window | None = first or whole(views[-1])
    for view in reversed(views[:-1]):
        window = window and _then(window, view)
    return window


def order_of(view: Node) -> list[int]:
    """The permutation that a permute or a transpose makes."""
    _, *args = arguments(view)
    if view.target is aten.permute.default:
        return [axis(dim, view) for dim in args[0]]
    a, b = (axis(dim, view) for dim in args or (0, -1))
    return [{a: b, b: a}.get(d, d) for d in range(rank(view))]


def _then(window: Window, view: Node) -> Window | None:
    x, *args = arguments(view)
    dims = window.dims
    if view.target in PERMUTES:
        dims = tuple(dims[d] for d in order_of(view))
    elif view.target is aten.expand.default:
        shown = zip(dims, traced_sizes(x), traced_sizes(view)[rank(view) - rank(x) :])
        dims = (None,) * (rank(view) - rank(x)) + tuple(d if old == new else None for d, old, new in shown)
    elif view.target in _WINDOWS:
        k, is_slice = axis(args[0], x), view.target is aten.slice.Tensor
        if (d := dims[k]) is not None:
            start = window.starts[d] + window.steps[d] * _from_front(args[1], window.sizes[k])
            step = window.steps[d] * (traced(args[3]) if is_slice else 1)
            window = window._replace(starts=_with(window.starts, d, start), steps=_with(window.steps, d, step))
        dims = dims if is_slice else dims[:k] + dims[k + 1 :]
    else:
        if [n for n in traced_sizes(x) if n != 1] != [n for n in traced_sizes(view) if n != 1]:
            return None
        kept = iter(d for d, n in zip(dims, traced_sizes(x)) if n != 1)
        dims = tuple(None if n == 1 else next(kept) for n in traced_sizes(view))
    return window._replace(dims=dims, sizes=sizes(view))


def _from_front(index: Any, size: Int) -> Int:
    if index is None or traced(index) <= -traced(size):
        return 0
    return number(index) + size if traced(index) < 0 else number(index)


def shown(window: Window) -> Expr:
    """The fewest views that show the window."""
    x: Expr = window.source
    # A dim that is cut to one element stays, if that spares a reshape.
    keeps_rank = len(window.dims) == len(window.starts) and all(d in (k, None) for k, d in enumerate(window.dims))
    left = list(range(len(window.starts)))
    for d, size in reversed(list(enumerate(sizes(x)))):
        start, step, length = window.starts[d], window.steps[d], window.length(d)
        if traced(length) == traced(size):
            continue
        if d in window.dims or keeps_rank:
            end = start + step * (length - 1) + 1 if step > 1 else start + length
            reaches_end = traced(end) + step > traced(size) and not isinstance(end, int)
            x = Call(aten.slice.Tensor, x, d, start, MAX_SIZE if reaches_end else end, step)
        else:
            x = Call(aten.select.int, x, d, start)
            left.remove(d)
    order = [left.index(d) for d in window.dims if d is not None]
    spare = [k for k in range(len(left)) if k not in order]
    if order != sorted(order):
        places = [spare.pop(0) if d is None else left.index(d) for d in window.dims if d is not None or spare]
        x = permute(x, places + spare)
    unbroadcast = [1 if d is None else size for d, size in zip(window.dims, window.sizes)]
    if [*map(traced, unbroadcast)] != [*map(traced, window.sizes)]:
        while len(unbroadcast) > rank(x) and unbroadcast[0] == 1:  # expand adds leading dims by itself
            del unbroadcast[0]
    return expand(reshape(x, unbroadcast), window.sizes)
