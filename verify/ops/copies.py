"""Ops that move elements into new storage, casting them at most."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

import torch

from fxproof.verify.arith.terms import Bool, Int, and_, eq, ite, maximum, minimum, mul, or_
from fxproof.verify.elements.values import MODELLED, Element, Scalar, cast, from_scalar
from fxproof.verify.ops import views
from fxproof.verify.ops.promotion import checked_scalar, common_device
from fxproof.verify.ops.table import ZeroSign, aten, means, prims
from fxproof.verify.scope import Index, covers, decide, known, larger, require, surely, within
from fxproof.verify.tensors.indices import axes, axis, inserted, quotient, replaced, reshape_index
from fxproof.verify.tensors.layout import (
    contiguous_strides,
    dense_order,
    strides_like,
    suggested_strides,
)
from fxproof.verify.tensors.tensor import Tensor, fresh, overwritten

KEPT = ZeroSign.KEPT


@means(aten.clone.default, aten._to_copy.default, zero_sign=KEPT)
def clone(
    x: Tensor,
    *,
    dtype: torch.dtype | None = None,
    device: torch.device | None = None,
    memory_format: torch.memory_format | None = None,
) -> Tensor:
    covers(device is None or torch.device(device) == x.device, "a move to another device")
    target = dtype or x.dtype
    return fresh(x, lambda i: cast(x[i], x.dtype, target), strides=strides_like(x.layout, memory_format), dtype=target)


@means(aten.lift_fresh_copy.default, zero_sign=KEPT)
def contiguous_copy(x: Tensor) -> Tensor:
    return clone(x, memory_format=torch.contiguous_format)


@means(prims.convert_element_type.default, zero_sign=KEPT)
def convert_element_type(x: Tensor, dtype: torch.dtype) -> Tensor:
    return clone(x, dtype=dtype)


def _scattered(x: Tensor, window: Tensor, source: Tensor) -> Tensor:
    """A copy of `x` with `source` in the window. Unless `x` overlaps itself, it keeps the whole storage of `x`."""
    covers(
        surely(and_(*(or_(stride > 0, size <= 1) for size, stride in zip(x.sizes, x.strides, strict=True)))), "overlap"
    )
    covers(dense_order(x.layout) is not None or views.nesting(x.sizes, x.strides) is not None, "overlap")
    common_device(x, source)
    element = overwritten(x, window, lambda i: cast(source[i], source.dtype, x.dtype))
    return fresh(x, element, strides=x.strides)


def broadcast_like(source: Tensor, x: Tensor) -> Tensor:
    return views.expand(source, x.sizes)


@means(aten.copy.default, zero_sign=KEPT)
def copy(x: Tensor, src: Tensor) -> Tensor:
    return _scattered(x, x, broadcast_like(src, x))


@means(aten.copy_.default)
def stored(x: Tensor, source: Tensor) -> Tensor:
    common_device(x, source)
    wide = broadcast_like(source, x)
    return fresh(x, lambda i: cast(wide[i], source.dtype, x.dtype))


def _same_sizes(a: Tensor, b: Tensor) -> None:
    require(a.rank == b.rank)
    require(*map(eq, a.sizes, b.sizes))


@means(aten.slice_scatter.default, zero_sign=KEPT)
def slice_scatter(x: Tensor, src: Tensor, dim: Int, start: Int | None, end: Int | None, step: Int) -> Tensor:
    window = views.slice_(x, dim, start, end, step)
    _same_sizes(window, src)
    return _scattered(x, window, src)


@means(aten.select_scatter.default, zero_sign=KEPT)
def select_scatter(x: Tensor, src: Tensor, dim: Int, index: Int) -> Tensor:
    window = views.select(x, dim, index)
    _same_sizes(window, src)
    return _scattered(x, window, src)


@means(aten.diagonal_scatter.default, zero_sign=KEPT)
def diagonal_scatter(x: Tensor, src: Tensor, offset: Int, dim1: Int, dim2: Int) -> Tensor:
    window = views.diagonal(x, offset, dim1, dim2)
    _same_sizes(window, src)
    return _scattered(x, window, src)


@means(aten.as_strided_scatter.default, zero_sign=KEPT)
def as_strided_scatter(x: Tensor, src: Tensor, size: Sequence[Int], stride: Sequence[Int]) -> Tensor:
    """An explicit offset counts from the start of the storage, which a layout does not show."""
    covers(x.offset == 0, "a view")
    window = views.strided(x, size, stride, 0)
    _same_sizes(window, src)
    return _scattered(x, window, src)


@means(aten.cat.default, zero_sign=KEPT)
def cat(tensors: Sequence[Tensor], dim: Int = 0) -> Tensor:
    require(bool(tensors), all(x.rank for x in tensors))
    covers(all(x.device == tensors[0].device for x in tensors), "pieces on different devices")
    layouts, dtype = [x.layout for x in tensors], reduce(torch.promote_types, [x.dtype for x in tensors])
    tensors = [x for x in tensors if x.sizes != (0,)] or tensors  # an empty vector fits anywhere
    first = tensors[0]
    covers(all(x.rank == first.rank for x in tensors), "pieces of different ranks")
    d = axis(dim, first.rank) if first.sizes != (0,) else 0
    covers(first.sizes != (0,) or dim in (0, -1), "this dim")
    require(*(eq(a, b) for x in tensors for a, b in zip(replaced(x.sizes, d), replaced(first.sizes, d), strict=True)))
    seams = list(accumulate((x.sizes[d] for x in tensors), initial=0))
    sizes = replaced(first.sizes, d, seams[-1])

    def element(i: Index) -> Element:
        pieces = [cast(x[replaced(i, d, i[d] - at)], x.dtype, dtype) for x, at in zip(tensors, seams, strict=False)]
        chosen = pieces.pop()
        while pieces:
            chosen = ite(i[d] >= seams[len(pieces)], chosen, pieces.pop())
        return chosen

    return fresh(first, element, sizes, suggested_strides(sizes, *layouts), dtype)


@means(aten.stack.default, zero_sign=KEPT)
def stack(tensors: Sequence[Tensor], dim: Int) -> Tensor:
    require(bool(tensors))
    first = tensors[0]
    for x in tensors:
        _same_sizes(x, first)
    pieces = [views.unsqueeze(x, dim) for x in tensors]
    d = axis(dim, first.rank + 1)
    if d == first.rank:
        return cat(pieces, d)
    # Torch joins the pieces as they are, and then splits that dim.
    sizes = replaced(pieces[0].sizes, d, len(pieces))
    stacked = cat(pieces, d)
    return fresh(stacked, stacked.element, strides=views.view_as(cat(tensors, d), sizes).strides)


@means(aten.repeat.default, zero_sign=KEPT)
def repeat(x: Tensor, repeats: Sequence[Int]) -> Tensor:
    extra = len(repeats) - x.rank
    require(extra >= 0, *(count >= 0 for count in repeats))
    own = (1,) * extra + x.sizes
    pairs = list(zip(own, repeats, strict=True))

    def element(i: Index) -> Element:
        return x[[k if count == 1 else k % size for k, (size, count) in zip(i, pairs, strict=True)][extra:]]

    return fresh(x, element, [size * count for size, count in pairs])


@means(aten.flip.default, zero_sign=KEPT)
def flip(x: Tensor, dims: Sequence[Int]) -> Tensor:
    flipped = axes(dims, x.rank)

    def element(i: Index) -> Element:
        return x[[x.sizes[d] - 1 - k if d in flipped else k for d, k in enumerate(i)]]

    return fresh(x, element, strides=strides_like(x.layout))


@means(prims.rev.default, zero_sign=KEPT)
def reverse(x: Tensor, dims: Sequence[int]) -> Tensor:
    covers(all(0 <= d < x.rank for d in dims))
    return flip(x, dims)


@means(aten.roll.default, zero_sign=KEPT)
def roll(x: Tensor, shifts: Sequence[Int], dims: Sequence[Int]) -> Tensor:
    covers(bool(shifts) and x.rank > 0)
    if not dims:
        require(len(shifts) == 1)
        count = mul(*x.sizes)
        rolled = roll(fresh(x, lambda i: x[reshape_index(i, (count,), x.sizes)], [count]), shifts, [0])
        return fresh(x, lambda i: rolled[reshape_index(i, x.sizes, (count,))])
    require(len(shifts) == len(dims))
    d, shift = axis(dims[0], x.rank), shifts[0]
    once = fresh(x, lambda i: x[replaced(i, d, (i[d] - shift) % x.sizes[d])], strides=_rolled_strides(x))
    return roll(once, shifts[1:], dims[1:]) if dims[1:] else once


def _rolled_strides(x: Tensor) -> Index:
    """The CPU joins two slices, whose layouts depend on the shift; other devices keep the operand's layout."""
    if x.strides == contiguous_strides(x.sizes):
        return x.strides
    covers(x.device.type == "cpu" and x.rank not in (4, 5), "this layout")
    return contiguous_strides(x.sizes)


def _widths(x: Tensor, pad: Sequence[Int]) -> list[tuple[Int, Int]]:
    """What is added before and after each dim. Torch lists the last dim first."""
    return [*[(0, 0)] * (x.rank - len(pad) // 2), *reversed(list(zip(pad[::2], pad[1::2], strict=True)))]


@means(aten.constant_pad_nd.default, zero_sign=KEPT)
def constant_pad(x: Tensor, pad: Sequence[Int], value: Scalar) -> Tensor:
    require(len(pad) % 2 == 0, len(pad) <= 2 * x.rank)
    widths = _widths(x, pad)
    sizes = tuple(size + before + after for size, (before, after) in zip(x.sizes, widths, strict=True))
    for size, (before, after), padded in zip(x.sizes, widths, sizes, strict=True):
        covers(known(and_(before >= 0, after >= 0)) or surely(and_(size + before > 0, size + after > 0, padded > 0)))
    filler = checked_scalar(value, x.dtype)

    def element(i: Index) -> Element:
        place = [k - before for k, (before, _) in zip(i, widths, strict=True)]
        tests = [within([k], [size]) for k, size, w in zip(place, x.sizes, widths, strict=True) if w != (0, 0)]
        return ite(and_(*tests), x[place], filler)

    strides = suggested_strides(sizes, x.layout)
    if (x.strides != contiguous_strides(x.sizes) or 1 in sizes) and not decide(or_(*(width > 0 for width in pad))):
        strides = strides_like(x.layout._replace(sizes=sizes))  # only cut, so torch clones a slice
    return fresh(x, element, sizes, strides)


def _border(op: Any, inward: Callable[[Int, Int], Int], *, reflects: bool) -> None:
    @means(op, zero_sign=KEPT)
    def meaning(x: Tensor, padding: Sequence[Int]) -> Tensor:
        count = int(op.__name__.partition("d.")[0][-1])
        covers(len(padding) == 2 * count and x.rank - count in (1, 2) and x.dtype in MODELLED - {torch.bool})
        covers(surely(and_(*(n > 0 for n in x.sizes), *(n >= 0 for n in padding))), "these sizes or widths")
        widths = _widths(x, padding)
        require(*(width < size for size, pair in zip(x.sizes, widths, strict=True) for width in pair if reflects))
        sizes = tuple(size + sum(pair) for size, pair in zip(x.sizes, widths, strict=True))

        def element(i: Index) -> Element:
            return x[[k if w == (0, 0) else inward(k - w[0], n) for k, w, n in zip(i, widths, x.sizes, strict=True)]]

        return fresh(x, element, sizes, suggested_strides(sizes, x.layout))


for _op in (aten.reflection_pad1d, aten.reflection_pad2d):
    _border(_op.default, lambda k, size: ite(k < 0, -k, ite(k < size, k, 2 * size - 2 - k)), reflects=True)
for _op in (aten.replication_pad1d, aten.replication_pad2d):
    _border(_op.default, lambda k, size: minimum(maximum(k, 0), size - 1), reflects=False)


@means(aten.pixel_shuffle.default, zero_sign=KEPT)
def pixel_shuffle(x: Tensor, factor: Int) -> Tensor:
    covers(x.rank >= 3 and x.strides == contiguous_strides(x.sizes) and surely(and_(factor > 0, mul(*x.sizes) > 0)))
    *batch, channels, height, width = x.sizes
    require(eq(channels % (factor * factor), 0))

    def element(i: Index) -> Element:
        *outer, c, h, w = i
        return x[(*outer, (c * factor + h % factor) * factor + w % factor, h // factor, w // factor)]

    return fresh(x, element, (*batch, quotient(channels, factor * factor), height * factor, width * factor))


@means(aten.pixel_unshuffle.default, zero_sign=KEPT)
def pixel_unshuffle(x: Tensor, factor: Int) -> Tensor:
    covers(x.rank >= 3 and x.strides == contiguous_strides(x.sizes) and surely(and_(factor > 0, mul(*x.sizes) > 0)))
    *batch, channels, height, width = x.sizes
    require(eq(height % factor, 0), eq(width % factor, 0))

    def element(i: Index) -> Element:
        *outer, c, h, w = i
        return x[(*outer, c // (factor * factor), h * factor + c // factor % factor, w * factor + c % factor)]

    return fresh(x, element, (*batch, channels * factor * factor, quotient(height, factor), quotient(width, factor)))


@means(aten.diag_embed.default, zero_sign=KEPT)
def diag_embed(x: Tensor, offset: Int, dim1: Int, dim2: Int) -> Tensor:
    covers(x.rank > 0)
    sizes = x.sizes[:-1]
    for d in sorted(axes([dim1, dim2], x.rank + 1)):
        sizes = inserted(sizes, d, x.sizes[-1] + larger(offset, -offset))
    zeros = fresh(x, lambda _: from_scalar(0, x.dtype), sizes)
    return fresh(zeros, overwritten(zeros, views.diagonal(zeros, offset, dim1, dim2), x.element))


def _triangle(x: Tensor, keeps: Callable[[Int], Bool]) -> Tensor:
    require(x.rank >= 2)
    return fresh(x, lambda i: ite(keeps(i[-1] - i[-2]), x[i], from_scalar(0, x.dtype)))


@means(aten.tril.default, zero_sign=KEPT)
def tril(x: Tensor, diagonal: Int) -> Tensor:
    return _triangle(x, lambda offset: offset <= diagonal)


@means(aten.triu.default, zero_sign=KEPT)
def triu(x: Tensor, diagonal: Int) -> Tensor:
    return _triangle(x, lambda offset: offset >= diagonal)
