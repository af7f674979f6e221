"""Ops that write at positions held in a tensor."""

from collections.abc import Callable, Sequence
from functools import partial

import torch

from fxproof.verify.arith.terms import BOOL, INT, Bool, Int, and_, eq, ite, mul, ne
from fxproof.verify.elements import folds, values
from fxproof.verify.elements.folds import fold, together
from fxproof.verify.elements.values import MODELLED, Element, Scalar, from_scalar, is_exact, sort_of
from fxproof.verify.ops import views
from fxproof.verify.ops.choices import filler_of
from fxproof.verify.ops.indexing import Picking, along_dim, check_positions
from fxproof.verify.ops.promotion import CPU, checked_scalar
from fxproof.verify.ops.reductions import Row, total
from fxproof.verify.ops.table import ZeroSign, aten, means
from fxproof.verify.scope import Index, covers, require, require_everywhere, rounds_by_layout, surely, within
from fxproof.verify.tensors.indices import axis, from_front, replaced
from fxproof.verify.tensors.layout import strides_like
from fxproof.verify.tensors.tensor import Tensor, fresh

KEPT = ZeroSign.KEPT
# What an element becomes: from its old value, the sizes of a row of writes, which of them land on it, and their values.
Landing = Callable[[Element, Index, Callable[[Index], Bool], Row], Element]


def _filling(old: Element, sizes: Index, lands: Callable[[Index], Bool], row: Row) -> Element:
    """Every write has the same value."""
    return ite(fold(folds.ANY, BOOL, sizes, lands), row((0,) * len(sizes)), old)


def _overwriting(x: Tensor, sizes: Index) -> Landing:
    covers(x.device == CPU or mul(*sizes) == 1, "writes that may collide on this device")
    covers(sum(size != 1 for size in sizes) <= 1, "writes that may collide in an order that depends on strides")

    def last_wins(old: Element, sizes: Index, lands: Callable[[Index], Bool], row: Row) -> Element:
        count = mul(*sizes)

        def place(k: Int) -> Index:
            return tuple(0 if size == 1 else k for size in sizes)

        last = fold(folds.MAX, INT, [count], lambda k: ite(lands(place(k[0])), k[0], -1))
        return ite(and_(count > 0, last >= 0), row(place(last)), old)

    return last_wins


def _adding(x: Tensor) -> Landing:
    dtype = x.dtype
    covers(dtype in MODELLED and (is_exact(dtype) or (x.device == CPU and not values.is_half(dtype))), "this dtype")
    rounds_by_layout(dtype.is_floating_point)

    def added(old: Element, sizes: Index, lands: Callable[[Index], Bool], row: Row) -> Element:
        def addend(k: Index) -> Element:
            return ite(lands(k), row(k), from_scalar(0, dtype))

        if is_exact(dtype):
            return values.add(old, total(sizes, addend, dtype), dtype)
        return fold("accumulation", sort_of(dtype), sizes, lambda k: together(lands(k), addend(k)), old)

    return added


def _matches(source: Tensor, x: Tensor) -> None:
    covers(source.dtype is x.dtype and source.device == x.device, "a source of another dtype or device")


def _scatter(x: Tensor, dim: Int, index: Tensor, source: Row, landing: Callable[[Index], Landing]) -> Tensor:
    d = along_dim(x, dim, index)
    landed = landing((index.sizes[d],))

    def element(i: Index) -> Element:
        new = landed(
            x[i], (index.sizes[d],), lambda k: eq(index[replaced(i, d, *k)], i[d]), lambda k: source(replaced(i, d, *k))
        )
        return ite(within(replaced(i, d), replaced(index.sizes, d)), new, x[i])

    return fresh(x, element)


def _source(src: Tensor, x: Tensor, index: Tensor) -> Row:
    _matches(src, x)
    covers(src.rank == index.rank)
    fits = and_(*(a <= b for a, b in zip(index.sizes, src.sizes, strict=True)))
    require_everywhere(index.sizes, lambda _: fits)
    return src.element


@means(aten.scatter.value, zero_sign=KEPT)
def scatter_value(x: Tensor, dim: Int, index: Tensor, value: Scalar) -> Tensor:
    filler = checked_scalar(value, x.dtype)
    return _scatter(x, dim, index, lambda _: filler, lambda _: _filling)


@means(aten.scatter.src, zero_sign=KEPT)
def scatter(x: Tensor, dim: Int, index: Tensor, src: Tensor) -> Tensor:
    return _scatter(x, dim, index, _source(src, x, index), partial(_overwriting, x))


@means(aten.scatter_add.default, zero_sign=KEPT)
def scatter_add(x: Tensor, dim: Int, index: Tensor, src: Tensor) -> Tensor:
    return _scatter(x, dim, index, _source(src, x, index), lambda _: _adding(x))


@means(aten.scatter_reduce.two, zero_sign=KEPT)
def scatter_reduce(x: Tensor, dim: Int, index: Tensor, src: Tensor, reduce: str) -> Tensor:
    if reduce == "sum":
        return scatter_add(x, dim, index, src)
    covers(reduce in ("amax", "amin") and x.dtype in MODELLED and x.dtype is not torch.bool, f"reduce={reduce}")
    rounds_by_layout(x.dtype.is_floating_point)

    def best(old: Element, sizes: Index, lands: Callable[[Index], Bool], row: Row) -> Element:
        def rival(k: Index) -> Element:
            return ite(k[0] < sizes[0], ite(lands(k), row(k), old), old)

        return fold(reduce[1:], sort_of(x.dtype), [sizes[0] + 1], rival)

    return _scatter(x, dim, index, _source(src, x, index), lambda _: best)


def _by_rows(x: Tensor, dim: Int, index: Tensor, source: Tensor, landed: Landing, *, wraps: bool = False) -> Row:
    d, size = axis(dim, x.rank), x.sizes[axis(dim, x.rank)]
    check_positions(index, x, -size * wraps, size, x.sizes)

    def element(i: Index) -> Element:
        def lands(k: Index) -> Bool:
            return eq(from_front(index[k], size) if wraps else index[k], i[d])

        return landed(x[i], index.sizes, lands, lambda k: source[replaced(i, d, *k) if source.rank else ()])

    return element


def _check_rows(x: Tensor, dim: Int, index: Tensor, source: Tensor) -> None:
    _matches(source, x)
    covers(x.rank == source.rank > 0 and index.rank == 1)
    require(*map(eq, source.sizes, replaced(x.sizes, axis(dim, x.rank), *index.sizes)))


@means(aten.index_add.default, zero_sign=KEPT)
def index_add(x: Tensor, dim: Int, index: Tensor, source: Tensor) -> Tensor:
    _check_rows(x, dim, index, source)
    return fresh(x, _by_rows(x, dim, index, source, _adding(x)))


@means(aten.index_copy.default, zero_sign=KEPT)
def index_copy(x: Tensor, dim: Int, index: Tensor, source: Tensor) -> Tensor:
    _check_rows(x, dim, index, source)
    require(index.dtype is torch.int64)
    return fresh(x, _by_rows(x, dim, index, source, _overwriting(x, index.sizes)))


@means(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor, zero_sign=KEPT)
def index_fill(x: Tensor, dim: Int, index: Tensor, value: Tensor | Scalar) -> Tensor:
    covers(x.rank > 0 and index.rank == 1 and index.dtype is torch.int64)
    element = _by_rows(x, dim, index, filler_of(value, x), _filling, wraps=True)
    return fresh(x, element, strides=strides_like(x.layout))


@means(aten.index_put.default, zero_sign=KEPT)
def index_put(x: Tensor, indices: Sequence[Tensor | None], source: Tensor, accumulate: bool) -> Tensor:
    _matches(source, x)
    if len(indices) == 1 and (mask := indices[0]) is not None and mask.dtype is torch.bool:
        covers(not accumulate and source.rank == 0 < mask.rank <= x.rank and mask.device == x.device, "this mask")
        require(*map(eq, mask.sizes, x.sizes))
        return fresh(x, lambda i: ite(mask[i[: mask.rank]], source[()], x[i]), strides=strides_like(x.layout))
    picking = Picking(x, indices)
    covers(source.rank <= len(picking.sizes), "a source of this rank")
    wide = views.expand(source, picking.sizes)
    is_uniform = all(size == 1 for size in source.sizes)
    landed = _adding(x) if accumulate else _filling if is_uniform else _overwriting(x, picking.picked)

    def element(i: Index) -> Element:
        def lands(k: Index) -> Bool:
            return and_(*(eq(picking.position(d, k), i[d]) for d in picking.given))

        return landed(x[i], picking.picked, lands, lambda k: wide[picking.spliced([i[d] for d in picking.free], k)])

    return fresh(x, element, strides=strides_like(x.layout))


@means(aten.embedding_dense_backward.default, zero_sign=KEPT)
def embedding_backward(gradient: Tensor, indices: Tensor, rows: Int, padding: Int, scale_grad_by_freq: bool) -> Tensor:
    covers(not scale_grad_by_freq and gradient.rank == indices.rank + 1 and gradient.dtype.is_floating_point)
    covers(surely(and_(*map(eq, gradient.sizes, indices.sizes), rows >= 0)), "sizes that may differ")
    covers(indices.dtype is torch.int64 and indices.device == gradient.device, "these positions")
    require_everywhere(indices.sizes, lambda k: within([indices[k]], [rows]), enforced=False)
    added, zero = _adding(gradient), from_scalar(0, gradient.dtype)

    def element(i: Index) -> Element:
        def lands(k: Index) -> Bool:
            return and_(eq(indices[k], i[0]), ne(i[0], padding))

        return added(zero, indices.sizes, lands, lambda k: gradient[(*k, i[1])])

    return fresh(gradient, element, (rows, gradient.sizes[-1]))
