"""Scans, softmax and sorting: ops that turn each row into another."""

from collections.abc import Callable
from typing import Any

import torch

from fxproof.verify.arith.terms import INT, Int, and_, eq, mul
from fxproof.verify.elements import floats, folds, integers, values
from fxproof.verify.elements.folds import fold, together
from fxproof.verify.elements.values import MODELLED, Element, cast, from_scalar, is_exact, name_of, sort_of
from fxproof.verify.ops.functions import real
from fxproof.verify.ops.promotion import CPU
from fxproof.verify.ops.reductions import Row, accumulator, total
from fxproof.verify.ops.table import MEANINGS, ZeroSign, aten, means
from fxproof.verify.scope import Index, covers, require, rounds_by_layout, surely
from fxproof.verify.tensors.indices import axis, replaced
from fxproof.verify.tensors.layout import strides_like
from fxproof.verify.tensors.tensor import Tensor, fresh

KEPT = ZeroSign.KEPT
OfRow = Callable[[Index, Row, Int], Element]  # from the size of the dim, the elements along it, and a position in it


def along(x: Tensor, dim: Int, element: OfRow, dtype: torch.dtype | None = None) -> Tensor:
    covers(x.dtype in MODELLED)
    d = axis(dim, x.rank)
    if not x.rank:
        return fresh(x, lambda _: element((1,), lambda _: x[()], 0), dtype=dtype)
    return fresh(x, lambda i: element((x.sizes[d],), lambda k: x[replaced(i, d, k[0])], i[d]), dtype=dtype)


@means(aten.cumsum.default, zero_sign=KEPT)
def cumsum(x: Tensor, dim: Int, *, dtype: torch.dtype | None) -> Tensor:
    to = accumulator(x, dtype)
    covers(to is not torch.bool and to in MODELLED)

    def element(sizes: Index, row: Row, at: Int) -> Element:
        if not x.rank:
            return cast(x[()], x.dtype, to)
        if is_exact(to) or (sizes == (1,) and x.device == CPU):
            return total((at + 1,), lambda k: cast(row(k), x.dtype, to), to)
        seen = (at + 1,) if x.device == CPU else sizes  # only the CPU is known to scan from left to right
        return fold("running sum", sort_of(to), seen, lambda k: cast(row(k), x.dtype, to), at)

    return along(x, dim, element, to)


@means(aten.cumprod.default, zero_sign=KEPT)
def cumprod(x: Tensor, dim: Int, *, dtype: torch.dtype | None) -> Tensor:
    to = accumulator(x, dtype)
    covers(to is not torch.bool and to in MODELLED)

    def element(sizes: Index, row: Row, at: Int) -> Element:
        if sizes == (1,):
            return cast(row((0,)), x.dtype, to)
        product = fold("cumprod", sort_of(to), sizes, lambda k: cast(row(k), x.dtype, to), at)
        return product if to.is_floating_point else integers.wrap(product, name_of(to))

    return along(x, dim, element, to)


def _scan_in_place(op: Any, scan: Callable[..., Tensor]) -> None:
    @means(op)
    def meaning(x: Tensor, dim: Int, *, dtype: torch.dtype | None) -> Tensor:
        require(dtype in (None, x.dtype))
        return scan(x, dim, dtype=x.dtype)


_scan_in_place(aten.cumsum_.default, cumsum)
_scan_in_place(aten.cumprod_.default, cumprod)


def _softmax_of_reals(kind: str, sizes: Index, row: Row, at: Int) -> Element:
    peak = fold(folds.MAX, floats.REAL, sizes, row)
    shifted = floats.sub(row((at,)), peak)
    mass = total(sizes, lambda k: real(aten.exp.default, floats.sub(row(k), peak)), torch.float64)
    if kind == "log softmax":
        return floats.sub(shifted, real(aten.log.default, mass))
    return floats.div(real(aten.exp.default, shifted), mass)


def _row_kernel(op: Any, kind: str, zero_sign: ZeroSign) -> None:
    @means(op, zero_sign=zero_sign)
    def meaning(x: Tensor, dim: Int, *, half_to_float: bool = False) -> Tensor:
        covers(x.dtype.is_floating_point and not half_to_float)
        rounds_by_layout()
        if is_exact(x.dtype) and "softmax" in kind:
            return along(x, dim, lambda *row: _softmax_of_reals(kind, *row))

        def element(sizes: Index, row: Row, at: Int) -> Element:
            if sizes != (1,) or "softmax" not in kind:
                return fold(kind, sort_of(x.dtype), sizes, row, at)
            zero = values.sub(row((0,)), row((0,)), x.dtype)  # or NaN
            return values.add(zero, from_scalar(1, x.dtype), x.dtype) if kind == "softmax" else zero

        return along(x, dim, element)


_row_kernel(aten._softmax.default, "softmax", ZeroSign.LOST)
_row_kernel(aten._log_softmax.default, "log softmax", KEPT)
_row_kernel(aten.logcumsumexp.default, "logcumsumexp", KEPT)


@means(aten._safe_softmax.default, zero_sign=ZeroSign.LOST)
def safe_softmax(x: Tensor, dim: Int) -> Tensor:
    covers(x.dtype.is_floating_point and x.strides == fresh(x, x.element).strides, "this dtype or layout")
    rounds_by_layout()
    if is_exact(x.dtype):
        return along(x, dim, lambda *row: _softmax_of_reals("softmax", *row))
    return along(x, dim, lambda sizes, row, at: fold("safe softmax", sort_of(x.dtype), sizes, row, at))


def _softmax_gradient(op: Any, kind: str, of_reals: Callable[[Index, Row, Row, Index], Element]) -> None:
    @means(op, zero_sign=KEPT)
    def meaning(gradient: Tensor, y: Tensor, dim: Int, input_dtype: torch.dtype) -> Tensor:
        covers(y.dtype.is_floating_point and gradient.dtype is y.dtype is input_dtype and y.dtype in MODELLED)
        covers(gradient.rank == y.rank > 0 and gradient.device == y.device)
        covers(surely(and_(*map(eq, gradient.sizes, y.sizes))), "sizes that may differ")
        rounds_by_layout()
        d = axis(dim, y.rank)

        def element(i: Index) -> Element:
            g, p = ((lambda k, x=x: x[replaced(i, d, *k)]) for x in (gradient, y))
            if is_exact(y.dtype):
                return of_reals((y.sizes[d],), g, p, (i[d],))
            return fold(kind, sort_of(y.dtype), (y.sizes[d],), lambda k: together(g(k), p(k)), i[d])

        return fresh(gradient, element)


def _real_softmax_gradient(sizes: Index, g: Row, y: Row, at: Index) -> Element:
    return floats.mul(y(at), floats.sub(g(at), total(sizes, lambda k: floats.mul(g(k), y(k)), torch.float64)))


def _real_log_softmax_gradient(sizes: Index, g: Row, y: Row, at: Index) -> Element:
    return floats.sub(g(at), floats.mul(real(aten.exp.default, y(at)), total(sizes, g, torch.float64)))


_softmax_gradient(aten._softmax_backward_data.default, "softmax gradient", _real_softmax_gradient)
_softmax_gradient(aten._log_softmax_backward_data.default, "log softmax gradient", _real_log_softmax_gradient)


def _selected(x: Tensor, dim: Int, kind: str, *settings: Element) -> tuple[Tensor, Tensor]:
    """The elements that a kernel picks from each row, and their positions."""
    covers(x.device == CPU, "this device")  # others break ties as they like
    covers(x.dtype is not torch.bool and x.rank > 0)
    name = folds.POSITION + kind
    positions = along(x, dim, lambda sizes, row, at: fold(name, INT, sizes, row, at, *settings), torch.int64)
    return fresh(x, lambda i: x[replaced(i, axis(dim, x.rank), positions[i])]), positions


def _running_extreme(kind: str) -> None:
    @means(getattr(aten, f"cum{kind}").default, zero_sign=KEPT)
    def meaning(x: Tensor, dim: Int) -> tuple[Tensor, Tensor]:
        rounds_by_layout(x.dtype.is_floating_point)  # which zero wins is left open
        best = along(x, dim, lambda sizes, row, at: fold(kind, sort_of(x.dtype), [at + 1], row))
        return best, _selected(x, dim, f"cum{kind}")[1]


_running_extreme(folds.MAX)
_running_extreme(folds.MIN)


@means(aten.sort.default, aten.sort.stable, zero_sign=KEPT)
def sort(x: Tensor, *, stable: bool | None = None, dim: Int, descending: bool) -> tuple[Tensor, ...]:
    # Which algorithm breaks the ties of an unstable sort depends on the whole tensor's size, and on a zero stride.
    covers(bool(stable) or surely(and_(*(stride > 0 for stride in x.strides))), "an expanded operand")
    results = _selected(x, dim, "sorted", descending, bool(stable), 0 if stable else mul(*x.sizes))
    return tuple(fresh(y, y.element, strides=strides_like(x.layout)) for y in results)


@means(aten.topk.default, zero_sign=KEPT)
def topk(x: Tensor, k: Int, dim: Int, largest: bool, sorted: bool) -> tuple[Tensor, ...]:
    results = _selected(x, dim, "top", k, largest, sorted)
    d = axis(dim, x.rank)
    require(k >= 0, k <= x.sizes[d])
    if k == 1 and largest:
        results = MEANINGS[aten.amax.default].compute(x, d, True), results[1]
    return tuple(fresh(y, y.element, replaced(x.sizes, d, k)) for y in results)
