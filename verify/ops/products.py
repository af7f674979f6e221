"""Products of matrices and vectors."""

from collections.abc import Callable

import torch

from fxproof.verify.arith.terms import BOOL, Int, apply, eq, ite
from fxproof.verify.elements import floats, values
from fxproof.verify.elements.folds import fold
from fxproof.verify.elements.values import MODELLED, Element, Scalar, from_scalar, is_exact, sort_of
from fxproof.verify.ops.copies import broadcast_like
from fxproof.verify.ops.promotion import CPU, checked_scalar
from fxproof.verify.ops.reductions import total
from fxproof.verify.ops.table import ZeroSign, aten, means
from fxproof.verify.scope import Index, covers, require, rounds_by_layout, surely
from fxproof.verify.tensors.tensor import Tensor, fresh

KEPT = ZeroSign.KEPT
Factors = Callable[[Index, Int], tuple[Element, Element]]


def _contraction(a: Tensor, b: Tensor, ranks: tuple[int, int]) -> tuple[Index, Factors]:
    """The sizes of `a @ b`, and the two elements that meet at an index and a position along the shared dim."""
    require((a.rank, b.rank) == ranks, a.dtype is b.dtype, a.dtype is not torch.bool)
    covers(a.dtype in MODELLED and a.device == b.device and (a.dtype.is_floating_point or a.device == CPU))
    batch = max(b.rank - 2, 0)
    require(*map(eq, (*a.sizes[:batch], a.sizes[-1]), b.sizes[: batch + 1]))
    rounds_by_layout(a.dtype.is_floating_point)
    rows = a.rank - 1
    return a.sizes[:-1] + b.sizes[batch + 1 :], lambda i, k: (a[(*i[:rows], k)], b[(*i[:batch], k, *i[rows:])])


def _dot(a: Tensor, factors: Factors, i: Index, *extras: Element) -> Element:
    if is_exact(a.dtype):
        return total(a.sizes[-1:], lambda k: values.mul(*factors(i, k[0]), a.dtype), a.dtype)
    if a.sizes[-1] == 0 and not extras:
        return from_scalar(0, a.dtype)
    if a.sizes[-1] == 1 and not extras:  # whether the sum starts from a zero, and so loses a sign, is left open
        x, y = factors(i, 0)
        start = ite(apply("dot picks the first", BOOL, x, y), *(from_scalar(zero, a.dtype) for zero in (0.0, -0.0)))
        return values.add(values.mul(x, y, a.dtype), start, a.dtype)
    # The kernel may fuse each product into the sum, so the products are not rounded.
    return fold("dot", sort_of(a.dtype), a.sizes[-1:], lambda k: floats.product(*factors(i, k[0])), *extras)


def _products(plain: object, added: object, ranks: tuple[int, int]) -> None:
    @means(plain, zero_sign=KEPT)
    def product(a: Tensor, b: Tensor) -> Tensor:
        sizes, factors = _contraction(a, b, ranks)
        return fresh(a, lambda i: _dot(a, factors, i), sizes)

    @means(*[added] * bool(added), zero_sign=KEPT)
    def added_product(c: Tensor, a: Tensor, b: Tensor, *, beta: Scalar, alpha: Scalar) -> Tensor:
        sizes, factors = _contraction(a, b, ranks)
        dtype, wide = a.dtype, values.compute_dtype(a.dtype)
        require(c.dtype is dtype)
        covers(c.device == a.device and all(type(x) in (int, float) for x in (alpha, beta)) and alpha != 0)
        covers(dtype.is_floating_point or (type(alpha) is int and type(beta) is int), "a fractional scale")
        scale, weight = checked_scalar(alpha, wide), checked_scalar(beta, wide)
        covers(surely(a.sizes[-1] > 0) or b.rank > 1, "an empty vector")
        bias = broadcast_like(c, product(a, b))

        def element(i: Index) -> Element:
            if is_exact(dtype):
                return values.add(
                    values.mul(bias[i], weight, dtype), values.mul(_dot(a, factors, i), scale, dtype), dtype
                )
            if beta == 0:  # the bias is never read, not even a NaN in it
                return _dot(a, factors, i) if alpha == 1 else _dot(a, factors, i, scale)
            return _dot(a, factors, i, scale, weight, bias[i])

        return fresh(a, element, sizes)


_products(aten.dot.default, None, (1, 1))
_products(aten.mv.default, aten.addmv.default, (2, 1))
_products(aten.mm.default, aten.addmm.default, (2, 2))
_products(aten.bmm.default, aten.baddbmm.default, (3, 3))
