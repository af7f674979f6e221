"""Sums, products, extremes and their positions."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from fxproof.verify.arith.terms import BOOL, INT, Int, ite, mul, not_
from fxproof.verify.elements import floats, folds, integers, values
from fxproof.verify.elements.folds import fold
from fxproof.verify.elements.values import MODELLED, Element, cast, from_scalar, is_exact, name_of, sort_of
from fxproof.verify.ops.promotion import CPU
from fxproof.verify.ops.table import MEANINGS, ZeroSign, aten, means
from fxproof.verify.ops.views import diagonal
from fxproof.verify.scope import Index, covers, require, rounds_by_layout
from fxproof.verify.tensors.indices import axes
from fxproof.verify.tensors.tensor import Tensor, fresh

KEPT = ZeroSign.KEPT
Dims = Sequence[Int] | Int | None
Row = Callable[[Index], Element]


def total(extents: Index, row: Row, dtype: torch.dtype) -> Element:
    """The sum of a row whose elements have this dtype."""
    if dtype is torch.bool:
        return fold(folds.ANY, BOOL, extents, row)
    if is_exact(dtype):
        exact = fold(folds.EXACT_SUM, sort_of(dtype), extents, row)
        return exact if dtype.is_floating_point else integers.wrap(exact, name_of(dtype))
    count, result = mul(*extents), from_scalar(0, dtype)
    if count not in (0, 1, 2):
        return fold("rounded sum", sort_of(dtype), extents, row)
    for k in range(count):  # so few that the order cannot matter
        result = values.add(result, row(tuple(k if size == 2 else 0 for size in extents)), dtype)
    return result


def reduced(
    x: Tensor, dims: Dims, keepdim: bool, combine: Callable[[Index, Row], Element], dtype: torch.dtype | None = None
) -> Tensor:
    """`combine` gets the sizes of the reduced dims and the elements along them. No dims means all."""
    covers(x.dtype in MODELLED and (dtype is None or dtype in MODELLED), "this dtype")
    chosen = _chosen(x, dims)
    shown = [d for d in range(x.rank) if keepdim or d not in chosen]

    def element(i: Index) -> Element:
        def row(k: Index) -> Element:
            return x[[k[chosen.index(d)] if d in chosen else i[shown.index(d)] for d in range(x.rank)]]

        return combine(tuple(x.sizes[d] for d in chosen), row)

    return fresh(x, element, [1 if d in chosen else x.sizes[d] for d in shown], dtype=dtype)


def _chosen(x: Tensor, dims: Dims) -> list[int]:
    named = range(x.rank) if dims is None or dims == () else axes(dims, x.rank)
    return [d for d in range(x.rank) if d in named]


def accumulator(x: Tensor, dtype: torch.dtype | None) -> torch.dtype:
    dtype = dtype or (x.dtype if x.dtype.is_floating_point else torch.int64)
    rounds_by_layout(dtype.is_floating_point)
    return dtype


@means(aten.sum.default, aten.sum.dim_IntList, zero_sign=KEPT)
def sum_(x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Tensor:
    to = accumulator(x, dtype)
    return reduced(x, dim, keepdim, lambda sizes, row: total(sizes, lambda k: cast(row(k), x.dtype, to), to), to)


@means(aten.nansum.default, zero_sign=KEPT)
def nansum(x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    covers(x.dtype.is_floating_point and x.dtype in MODELLED)
    return sum_(fresh(x, lambda i: ite(floats.is_nan(x[i]), from_scalar(0, x.dtype), x[i])), dim, keepdim)


@means(aten.mean.default, aten.mean.dim, zero_sign=KEPT)
def mean(x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Tensor:
    to = dtype or x.dtype
    require(to.is_floating_point)
    covers(to is x.dtype or not values.is_half(to), "a mean in half precision of another dtype")
    wide = values.compute_dtype(accumulator(x, to))

    def combine(sizes: Index, row: Row) -> Element:
        count = mul(*sizes)
        if x.device != CPU and count != 1 and not is_exact(to):
            return fold("mean", sort_of(to), sizes, row)
        summed = total(sizes, lambda k: cast(row(k), x.dtype, wide), wide)
        return cast(floats.div(summed, cast(count, torch.int64, wide)), wide, to)

    return reduced(x, dim, keepdim, combine, to)


def single_or_fold(kind: str, dtype: torch.dtype, sizes: Index, row: Row) -> Element:
    """A fold that gives a row of one element back."""
    return row((0,) * len(sizes)) if mul(*sizes) == 1 else fold(kind, sort_of(dtype), sizes, row)


@means(aten.prod.default, aten.prod.dim_int, zero_sign=KEPT)
def prod(x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Tensor:
    to = accumulator(x, dtype)

    def combine(sizes: Index, row: Row) -> Element:
        product = single_or_fold(
            folds.EXACT_PRODUCT if is_exact(to) and to is not torch.bool else "product",
            to,
            sizes,
            lambda k: cast(row(k), x.dtype, to),
        )
        return integers.wrap(product, name_of(to)) if values.is_integer(to) else product

    return reduced(x, dim, keepdim, combine, to)


def _any_or_all(packet: Any, invert: Callable[[Any], Any]) -> None:
    @means(packet.default, packet.dim, packet.dims, zero_sign=ZeroSign.LOST)
    def meaning(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        to = torch.uint8 if x.dtype is torch.uint8 else torch.bool
        if dim == ():  # unlike the other reductions, these take that for no dims
            return fresh(x, lambda i: cast(cast(x[i], x.dtype, torch.bool), torch.bool, to), dtype=to)

        def combine(sizes: Index, row: Row) -> Element:
            found = single_or_fold(folds.ANY, torch.bool, sizes, lambda k: invert(cast(row(k), x.dtype, torch.bool)))
            return cast(invert(found), torch.bool, to)

        return reduced(x, dim, keepdim, combine, to)


_any_or_all(aten.any, lambda x: x)
_any_or_all(aten.all, not_)


def require_nonempty(x: Tensor, dims: Dims) -> None:
    require(*(x.sizes[d] > 0 for d in _chosen(x, dims)))


def _extremes(kind: str) -> None:
    @means(getattr(aten, f"a{kind}").default, getattr(aten, kind).default, zero_sign=KEPT)
    def extreme(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        require_nonempty(x, dim)
        rounds_by_layout(
            x.dtype.is_floating_point and mul(*(x.sizes[d] for d in _chosen(x, dim))) != 1
        )  # which zero wins

        def combine(sizes: Index, row: Row) -> Element:
            if x.dtype is not torch.bool:
                return single_or_fold(kind, x.dtype, sizes, row)
            invert = not_ if kind == folds.MIN else lambda a: a
            return invert(single_or_fold(folds.ANY, x.dtype, sizes, lambda k: invert(row(k))))

        return reduced(x, dim, keepdim, combine)

    @means(getattr(aten, f"arg{kind}").default, zero_sign=ZeroSign.LOST)
    def position(x: Tensor, dim: Int | None = None, keepdim: bool = False) -> Tensor:
        require(x.dtype is not torch.bool)
        require_nonempty(x, dim)

        def combine(sizes: Index, row: Row) -> Element:
            # The first least float is the first greatest of their negations, and a NaN wins either way.
            flips = kind == folds.MIN and x.dtype.is_floating_point
            name = folds.POSITION + (folds.MAX if flips else kind)
            return 0 if mul(*sizes) == 1 else fold(name, INT, sizes, lambda k: floats.neg(row(k)) if flips else row(k))

        return reduced(x, dim, keepdim, combine, torch.int64)

    @means(getattr(aten, kind).dim, zero_sign=KEPT)
    def both(x: Tensor, dim: Int, keepdim: bool) -> tuple[Tensor, Tensor]:
        covers(x.dtype is not torch.bool)
        return extreme(x, dim, keepdim), position(x, dim, keepdim)


_extremes(folds.MAX)
_extremes(folds.MIN)


@means(aten.aminmax.default, zero_sign=KEPT)
def aminmax(x: Tensor, *, dim: Int | None, keepdim: bool) -> tuple[Tensor, ...]:
    covers(x.rank > 0)
    return tuple(MEANINGS[op].compute(x, dim, keepdim) for op in (aten.amin.default, aten.amax.default))


@means(aten.count_nonzero.default, aten.count_nonzero.dim_IntList, zero_sign=ZeroSign.LOST)
def count_nonzero(x: Tensor, dim: Dims) -> Tensor:
    covers(dim != ())
    return sum_(fresh(x, lambda i: cast(x[i], x.dtype, torch.bool), dtype=torch.bool), dim)


@means(aten.trace.default, zero_sign=KEPT)
def trace(x: Tensor) -> Tensor:
    """For floats it has an accumulator of its own."""
    covers(values.is_integer(x.dtype) and x.rank == 2)
    return sum_(diagonal(x, 0, 0, 1))
