"""Variances, norms and layer norm. Under the `fast` contract they are their textbook formulas."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from fxproof.verify.arith.terms import Int, and_, eq, mul
from fxproof.verify.elements import floats, folds, values
from fxproof.verify.elements.floats import REAL, div, sub
from fxproof.verify.elements.folds import fold, together
from fxproof.verify.elements.values import MODELLED, Element, Scalar, cast, from_scalar, is_exact, sort_of
from fxproof.verify.ops.functions import real
from fxproof.verify.ops.promotion import CPU
from fxproof.verify.ops.reductions import Dims, Row, reduced, require_nonempty, single_or_fold, total
from fxproof.verify.ops.table import ZeroSign, aten, means
from fxproof.verify.scope import Index, covers, require, rounds_by_layout, surely
from fxproof.verify.tensors.indices import flatten
from fxproof.verify.tensors.tensor import Tensor, fresh

KEPT, LOST = ZeroSign.KEPT, ZeroSign.LOST
DOUBLE = torch.float64


def _takes_floats(x: Tensor, *others: Tensor | None) -> None:
    covers(x.dtype.is_floating_point and x.dtype in MODELLED, "this dtype")
    covers(all(y is None or (y.dtype, y.device) == (x.dtype, x.device) for y in others), "mixed dtypes or devices")
    rounds_by_layout()


def _number(x: Scalar) -> Element:
    covers(type(x) in (int, float) and not math.isnan(x), "this number")  # type: ignore[arg-type]
    return from_scalar(x, DOUBLE)


def _real_mean(sizes: Index, row: Row) -> Element:
    return div(total(sizes, row, DOUBLE), from_scalar(mul(*sizes), DOUBLE))


def _real_variance(sizes: Index, row: Row, correction: Element) -> Element:
    mean = _real_mean(sizes, row)
    squares = total(sizes, lambda k: floats.mul(sub(row(k), mean), sub(row(k), mean)), DOUBLE)
    count = from_scalar(mul(*sizes), DOUBLE)
    return div(squares, count if floats.value_of(correction) == 0 else sub(count, correction))


def _spread(op: Any, kind: str, *, with_mean: bool) -> None:
    @means(op, zero_sign=KEPT if with_mean else LOST)
    def meaning(x: Tensor, dim: Dims, *, correction: Scalar | None, keepdim: bool) -> Any:
        _takes_floats(x)
        lost = _number(1 if correction is None else correction)

        def spread(sizes: Index, row: Row) -> Element:
            if not is_exact(x.dtype):
                return fold(kind + " beside a mean" * with_mean, sort_of(x.dtype), sizes, row, lost)
            variance = _real_variance(sizes, row, lost)
            return variance if kind == "variance" else real(aten.sqrt.default, variance)

        def mean(sizes: Index, row: Row) -> Element:
            is_real = is_exact(x.dtype)
            return _real_mean(sizes, row) if is_real else fold("mean beside a variance", sort_of(x.dtype), sizes, row)

        result = reduced(x, dim, keepdim, spread)
        return (result, reduced(x, dim, keepdim, mean)) if with_mean else result


_spread(aten.var.correction, "variance", with_mean=False)
_spread(aten.var_mean.correction, "variance", with_mean=True)
_spread(aten.std.correction, "deviation", with_mean=False)
_spread(aten.std_mean.correction, "deviation", with_mean=True)


@means(aten.linalg_vector_norm.default, zero_sign=LOST)
def vector_norm(x: Tensor, ord: Scalar, dim: Dims, keepdim: bool) -> Tensor:
    _takes_floats(x)
    order = _number(ord)
    if (power := floats.value_of(order) or 0) < 0 or power == math.inf:
        require_nonempty(x, dim)

    def combine(sizes: Index, row: Row) -> Element:
        def magnitude(k: Index) -> Element:
            return floats.absolute(row(k))

        if math.isinf(power) or (power and mul(*sizes) == 1 and x.device == CPU):
            return floats.absolute(single_or_fold(folds.MAX if power > 0 else folds.MIN, x.dtype, sizes, magnitude))
        if is_exact(x.dtype) and power == 1:
            return total(sizes, magnitude, DOUBLE)
        if is_exact(x.dtype) and power == 2:
            return real(aten.sqrt.default, total(sizes, lambda k: floats.mul(row(k), row(k)), DOUBLE))
        return fold("norm", sort_of(x.dtype), sizes, magnitude, order)

    return reduced(x, dim, keepdim, combine)


@means(aten.logsumexp.default, zero_sign=KEPT)
def logsumexp(x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    _takes_floats(x)
    covers(dim != (), "no dims")
    return reduced(x, dim, keepdim, lambda sizes, row: fold("logsumexp", sort_of(x.dtype), sizes, row))


def _normalised_dims(x: Tensor, shape: Sequence[Int], *affine: Tensor | None) -> int:
    """How many dims come before those that are normalised."""
    require(0 < len(shape) <= x.rank, all(y is None or y.rank == len(shape) for y in affine))
    for sizes in (x.sizes[-len(shape) :], *(y.sizes for y in affine if y is not None)):
        require(*map(eq, sizes, shape))
    covers(x.device == CPU or not values.is_half(x.dtype), "half precision on this device")  # wider statistics
    covers(surely(mul(*shape) > 0), "rows that may be empty")
    return x.rank - len(shape)


@means(aten.native_layer_norm.default, zero_sign=KEPT)
def layer_norm(x: Tensor, shape: Sequence[Int], weight: Tensor | None, bias: Tensor | None, eps: float) -> Any:
    _takes_floats(x, weight, bias)
    outer, sort, small = _normalised_dims(x, shape, weight, bias), sort_of(x.dtype), _number(eps)
    sizes, affine = x.sizes[outer:], {name: y for name, y in (("w", weight), ("b", bias)) if y is not None}

    def row_at(i: Index) -> Row:
        return lambda k: x[i[:outer] + k]

    def mean(i: Index) -> Element:
        return _real_mean(sizes, row_at(i)) if sort == REAL else fold("layer norm mean", sort, sizes, row_at(i))

    def rstd(i: Index) -> Element:
        if sort != REAL:
            return fold("layer norm rstd", sort, sizes, row_at(i), small)
        return real(aten.rsqrt.default, floats.add(_real_variance(sizes, row_at(i), _number(0)), small))

    def element(i: Index) -> Element:
        given = {name: y[i[outer:]] for name, y in affine.items()}
        if sort != REAL:
            kind = f"layer norm with [{''.join(given)}]"
            return fold(kind, sort, sizes, row_at(i), small, flatten(i[outer:], sizes), *given.values())
        scaled = floats.mul(floats.mul(sub(x[i], mean(i)), rstd(i)), _number(1) if weight is None else given["w"])
        return floats.add(scaled, given["b"]) if "b" in given else scaled

    kept = x.sizes[:outer] + (1,) * len(shape)
    return fresh(x, element), fresh(x, mean, kept), fresh(x, rstd, kept)


@means(aten.native_layer_norm_backward.default, zero_sign=KEPT)
def layer_norm_backward(
    g: Tensor,
    x: Tensor,
    shape: Sequence[Int],
    mean: Tensor,
    rstd: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    output_mask: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    _takes_floats(x, g, mean, rstd, weight, bias)
    outer, sort = _normalised_dims(x, shape, weight, bias), sort_of(x.dtype)
    covers((weight is not None or not output_mask[1]) and (bias is not None or not output_mask[2]), "this mask")
    rows, columns, pad = x.sizes[:outer], x.sizes[outer:], (0,) * len(shape)
    # The kernel checks none of these sizes, and reads the statistics straight from memory.
    for y, sizes in ((g, x.sizes), (mean, rows + (1,) * len(shape)), (rstd, rows + (1,) * len(shape))):
        covers(y.rank == x.rank and surely(and_(*map(eq, y.sizes, sizes))), "sizes that may differ")
    covers(all(y.strides == fresh(y, y.element).strides for y in (mean, rstd)), "statistics in this layout")

    def of_input(i: Index) -> Element:
        def operands(k: Index) -> Element:
            scale = cast(True, torch.bool, x.dtype) if weight is None else weight[k]
            return together(g[i[:outer] + k], x[i[:outer] + k], scale)

        statistics = mean[i[:outer] + pad], rstd[i[:outer] + pad]
        return fold("layer norm gradient", sort, columns, operands, flatten(i[outer:], columns), *statistics)

    def of_weight(i: Index) -> Element:
        kind = "layer norm weight gradient"
        return fold(kind, sort, rows, lambda k: together(g[k + i], x[k + i], mean[k + pad], rstd[k + pad]))

    def of_bias(i: Index) -> Element:
        return fold("layer norm bias gradient", sort, rows, lambda k: g[k + i])

    results = fresh(x, of_input), fresh(x, of_weight, columns), fresh(x, of_bias, columns)
    return tuple(y if wanted else None for y, wanted in zip(results, output_mask, strict=True))
