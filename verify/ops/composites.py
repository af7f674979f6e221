"""Ops that torch defines by others. Exported programs keep them, and tracing takes them apart."""

from collections.abc import Sequence
from typing import Any

import torch

from fxproof.verify.arith.terms import Int, mul
from fxproof.verify.ops import copies, factories, views
from fxproof.verify.ops.table import MEANINGS, ZeroSign, aten, call_meaning, means, prims
from fxproof.verify.scope import covers, decide, require
from fxproof.verify.tensors.indices import axes, axis, from_front, replaced
from fxproof.verify.tensors.layout import is_contiguous
from fxproof.verify.tensors.tensor import Tensor, fresh, overwritten

KEPT = ZeroSign.KEPT


@means(aten.contiguous.default, zero_sign=KEPT)
def contiguous(x: Tensor, *, memory_format: torch.memory_format | int) -> Tensor:
    covers(memory_format in (torch.contiguous_format, 0), "this memory format")  # the schema's default is a number
    return views.alias(x) if decide(is_contiguous(x.layout)) else copies.contiguous_copy(x)


@means(aten.to.dtype, zero_sign=KEPT)
def to_dtype(x: Tensor, dtype: torch.dtype, non_blocking: bool, copy: bool) -> Tensor:
    return views.alias(x) if dtype is x.dtype and not copy else copies.clone(x, dtype=dtype)


@means(aten.type_as.default, zero_sign=KEPT)
def type_as(x: Tensor, other: Tensor) -> Tensor:
    covers(other.device == x.device, "a move to another device")
    return to_dtype(x, other.dtype, non_blocking=False, copy=False)


@means(aten.dropout.default, zero_sign=KEPT)
def dropout(x: Tensor, p: float, train: bool) -> Tensor:
    covers(isinstance(p, int | float) and 0 <= p <= 1 and (not train or p == 0), "random draws")
    return views.alias(x)


@means(aten.flatten.using_ints, zero_sign=KEPT)
def flatten(x: Tensor, start_dim: Int, end_dim: Int) -> Tensor:
    first, last = axis(start_dim, x.rank), axis(end_dim, x.rank)
    require(first <= last)
    if x.rank and first == last:
        return views.alias(x)
    return views.reshape(x, (*x.sizes[:first], mul(*x.sizes[first : last + 1]), *x.sizes[last + 1 :]))


@means(aten.unflatten.int, zero_sign=KEPT)
def unflatten(x: Tensor, dim: Int, sizes: Sequence[Int]) -> Tensor:
    covers(x.rank > 0 and bool(sizes))
    d = axis(dim, x.rank)
    return views.view_as(x, replaced(x.sizes, d, *views.requested_sizes((x.sizes[d],), sizes)))


@means(aten.narrow.default, zero_sign=KEPT)
def narrow(x: Tensor, dim: Int, start: Int, length: Int) -> Tensor:
    require(x.rank > 0)
    d = axis(dim, x.rank)
    first = from_front(start, x.sizes[d])
    require(length >= 0, start >= -x.sizes[d], first + length <= x.sizes[d])
    return views.stepped(x, d, first, length)


@means(aten.expand_as.default, zero_sign=KEPT)
def expand_as(x: Tensor, other: Tensor) -> Tensor:
    return views.expand(x, other.sizes)


@means(aten.view_as.default, zero_sign=KEPT)
def view_like(x: Tensor, other: Tensor) -> Tensor:
    return views.view_as(x, other.sizes)


@means(prims.broadcast_in_dim.default, zero_sign=KEPT)
def broadcast_in_dim(x: Tensor, shape: Sequence[Int], dims: Sequence[int]) -> Tensor:
    covers(len(dims) == x.rank and list(dims) == [d for d in range(len(shape)) if d in dims] and -1 not in shape)
    for d in range(len(shape)):
        x = x if d in dims else views.unsqueeze(x, d)
    return views.expand(x, shape)


@means(aten.rot90.default, zero_sign=KEPT)
def rot90(x: Tensor, k: int, dims: Sequence[int]) -> Tensor:
    covers(len(dims) == 2 and x.rank >= 2)
    a, b = axes(dims, x.rank)
    if k % 2 == 0:
        return copies.flip(x, [a, b]) if k % 4 else copies.contiguous_copy(x)
    turned = views.transpose(copies.flip(x, [b if k % 4 == 1 else a]), a, b)
    return Tensor(turned.layout, turned.element)


def _view_gradient(name: str, overload: str) -> None:
    """Zeros, with the gradient in the window that the view showed."""
    view = getattr(getattr(aten, name), overload)

    @means(getattr(aten, f"{name}_backward").default, zero_sign=KEPT)
    def meaning(*args: Any) -> Tensor:
        gradient, sizes, *place = args
        zeros = factories.full(sizes, 0, dtype=gradient.dtype, device=gradient.device)
        window = call_meaning(view, MEANINGS[view], (zeros, *place))
        covers(gradient.rank == window.rank)
        return fresh(zeros, overwritten(zeros, window, copies.broadcast_like(gradient, window).element))


_view_gradient("slice", "Tensor")
_view_gradient("select", "int")
_view_gradient("diagonal", "default")


def _copying(name: str) -> None:
    packet, _, overload = name.partition(".")
    view, copy = (getattr(getattr(aten, packet + suffix), overload or "default") for suffix in ("", "_copy"))

    @means(copy, zero_sign=MEANINGS[view].zero_sign)
    def meaning(*args: Any) -> Any:
        op = aten.reshape.default if view is aten.view.default else view
        shown = call_meaning(op, MEANINGS[op], args)
        return tuple(map(copies.contiguous_copy, shown)) if isinstance(shown, tuple) else copies.contiguous_copy(shown)


for _name in (
    *("alias", "detach", "view", "view.dtype", "permute", "transpose.int", "t", "expand", "unsqueeze", "unfold"),
    *("squeeze", "squeeze.dim", "squeeze.dims", "slice.Tensor", "select.int", "diagonal", "narrow"),
    *("split.Tensor", "split_with_sizes", "unbind.int"),
):
    _copying(_name)
