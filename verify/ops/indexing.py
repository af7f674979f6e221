"""Ops that read or write at positions held in a tensor."""

from collections.abc import Sequence

import torch

from fxproof.verify.arith.terms import BOOL, Bool, Int, and_, eq, ite
from fxproof.verify.elements import folds
from fxproof.verify.elements.folds import fold
from fxproof.verify.elements.values import Element, Scalar
from fxproof.verify.ops import views
from fxproof.verify.ops.promotion import checked_scalar
from fxproof.verify.ops.table import ZeroSign, aten, means
from fxproof.verify.scope import Index, covers, require, require_everywhere, within
from fxproof.verify.tensors.indices import axis, broadcast_sizes, from_front, replaced
from fxproof.verify.tensors.layout import Layout, contiguous_strides, pointwise_strides
from fxproof.verify.tensors.tensor import Tensor, fresh

KEPT = ZeroSign.KEPT


def _positions(positions: Tensor, x: Tensor, low: Int, high: Int, others: Sequence[Int]) -> None:
    """Each position is in range. Kernels may skip the check when `others` leave nothing to copy."""
    covers(positions.dtype in (torch.int64, torch.int32) and positions.device == x.device, "these positions")

    def in_range(i: Index) -> Bool:
        return and_(positions[i] >= low, positions[i] < high)

    require_everywhere(positions.sizes, in_range, enforced=False)
    nonempty = and_(*(size > 0 for size in others))
    require_everywhere(positions.sizes, lambda i: ite(nonempty, in_range(i), True))


@means(aten.embedding.default, zero_sign=KEPT)
def embedding(weight: Tensor, indices: Tensor, padding_idx: Int, scale_grad_by_freq: bool, sparse: bool) -> Tensor:
    """The last three arguments only concern the gradient."""
    require(weight.rank == 2)
    _positions(indices, weight, 0, weight.sizes[0], weight.sizes[1:])
    return fresh(weight, lambda i: weight[indices[i[:-1]], i[-1]], (*indices.sizes, weight.sizes[1]))


@means(aten.index_select.default, zero_sign=KEPT)
def index_select(x: Tensor, dim: Int, index: Tensor) -> Tensor:
    covers(x.rank > 0 and index.rank == 1)
    d = axis(dim, x.rank)
    _positions(index, x, 0, x.sizes[d], replaced(x.sizes, d))
    return fresh(x, lambda i: x[replaced(i, d, index[i[d],])], replaced(x.sizes, d, index.sizes[0]))


def _along_dim(x: Tensor, dim: Int, index: Tensor) -> int:
    covers(x.rank > 0 and index.rank == x.rank and index.dtype is torch.int64)
    d = axis(dim, x.rank)
    fits = and_(*(a <= b for a, b in zip(replaced(index.sizes, d), replaced(x.sizes, d), strict=True)))
    require_everywhere(index.sizes, lambda _: fits)
    _positions(index, x, 0, x.sizes[d], ())
    return d


@means(aten.gather.default, zero_sign=KEPT)
def gather(x: Tensor, dim: Int, index: Tensor) -> Tensor:
    d = _along_dim(x, dim, index)
    return fresh(x, lambda i: x[replaced(i, d, index[i])], index.sizes)


@means(aten.scatter.value, zero_sign=KEPT)
def scatter_value(x: Tensor, dim: Int, index: Tensor, value: Scalar) -> Tensor:
    d, filler = _along_dim(x, dim, index), checked_scalar(value, x.dtype)

    def element(i: Index) -> Element:
        hit = fold(folds.ANY, BOOL, [index.sizes[d]], lambda k: eq(index[replaced(i, d, k[0])], i[d]))
        return ite(and_(within(replaced(i, d), replaced(index.sizes, d)), hit), filler, x[i])

    return fresh(x, element)


@means(aten.index.Tensor, zero_sign=KEPT)
def index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    given = {d: positions for d, positions in enumerate(indices) if positions is not None}
    covers(bool(given) and len(indices) <= x.rank and all(p.dtype is torch.int64 for p in given.values()))
    picked = broadcast_sizes(*(positions.sizes for positions in given.values()))
    free = [d for d in range(x.rank) if d not in given]
    front = min(given) if max(given) - min(given) < len(given) else 0  # scattered indexed dims move to the front
    span = slice(front, front + len(picked))

    def spliced(outer: Sequence[Int], inner: Sequence[Int]) -> Index:
        return (*outer[:front], *inner, *outer[front:])

    sizes = spliced([x.sizes[d] for d in free], picked)
    read = [Layout(sizes, spliced([x.strides[d] for d in free], [0] * len(picked)), x.dtype, x.device)]
    for d, positions in given.items():
        _positions(positions, x, -x.sizes[d], x.sizes[d], sizes)
        wide = views.expand(positions, picked)
        read.append(
            wide.layout._replace(sizes=spliced([1] * len(free), picked), strides=spliced([0] * len(free), wide.strides))
        )

    def element(i: Index) -> Element:
        rest = iter((*i[: span.start], *i[span.stop :]))
        return x[
            [
                from_front(given[d].broadcast(i[span], picked), x.sizes[d]) if d in given else next(rest)
                for d in range(x.rank)
            ]
        ]

    row_major = all(y.strides == contiguous_strides(y.sizes) for y in (x, *given.values()))
    return fresh(x, element, sizes, contiguous_strides(sizes) if row_major else pointwise_strides(sizes, read))
