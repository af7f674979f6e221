"""Ops that read at positions held in a tensor."""

from collections.abc import Sequence

import torch

from fxproof.verify.arith.terms import Bool, Int, and_, ite, mul
from fxproof.verify.elements.values import Element
from fxproof.verify.ops import views
from fxproof.verify.ops.table import ZeroSign, aten, means
from fxproof.verify.scope import Index, covers, require, require_everywhere
from fxproof.verify.tensors.indices import axis, broadcast_sizes, from_front, replaced, reshape_index
from fxproof.verify.tensors.layout import Layout, contiguous_strides, pointwise_strides
from fxproof.verify.tensors.tensor import Tensor, fresh

KEPT = ZeroSign.KEPT


def check_positions(positions: Tensor, x: Tensor, low: Int, high: Int, others: Sequence[Int]) -> None:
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
    check_positions(indices, weight, 0, weight.sizes[0], weight.sizes[1:])
    return fresh(weight, lambda i: weight[indices[i[:-1]], i[-1]], (*indices.sizes, weight.sizes[1]))


@means(aten.index_select.default, zero_sign=KEPT)
def index_select(x: Tensor, dim: Int, index: Tensor) -> Tensor:
    covers(x.rank > 0 and index.rank == 1)
    d = axis(dim, x.rank)
    check_positions(index, x, 0, x.sizes[d], replaced(x.sizes, d))
    return fresh(x, lambda i: x[replaced(i, d, index[i[d],])], replaced(x.sizes, d, index.sizes[0]))


def along_dim(x: Tensor, dim: Int, index: Tensor) -> int:
    covers(x.rank > 0 and index.rank == x.rank and index.dtype is torch.int64)
    d = axis(dim, x.rank)
    fits = and_(*(a <= b for a, b in zip(replaced(index.sizes, d), replaced(x.sizes, d), strict=True)))
    require_everywhere(index.sizes, lambda _: fits)
    check_positions(index, x, 0, x.sizes[d], ())
    return d


@means(aten.gather.default, zero_sign=KEPT)
def gather(x: Tensor, dim: Int, index: Tensor) -> Tensor:
    d = along_dim(x, dim, index)
    return fresh(x, lambda i: x[replaced(i, d, index[i])], index.sizes)


@means(aten.take.default, zero_sign=KEPT)
def take(x: Tensor, index: Tensor) -> Tensor:
    count = mul(*x.sizes)
    require(index.dtype is torch.int64)
    check_positions(index, x, -count, count, ())
    return fresh(x, lambda i: x[reshape_index((from_front(index[i], count),), (count,), x.sizes)], index.sizes)


class Picking:
    """Advanced indexing: the dims `given` positions become the `picked` sizes, and the `free` dims stay."""

    def __init__(self, x: Tensor, indices: Sequence[Tensor | None]) -> None:
        self.x, self.given = x, {d: positions for d, positions in enumerate(indices) if positions is not None}
        given = self.given
        covers(bool(given) and len(indices) <= x.rank and all(p.dtype is torch.int64 for p in given.values()))
        self.picked = broadcast_sizes(*(positions.sizes for positions in given.values()))
        self.free = [d for d in range(x.rank) if d not in given]
        self.front = min(given) if max(given) - min(given) < len(given) else 0  # scattered dims move to the front
        self.sizes = self.spliced([x.sizes[d] for d in self.free], self.picked)
        for d, positions in given.items():
            check_positions(positions, x, -x.sizes[d], x.sizes[d], self.sizes)

    def spliced(self, free: Sequence[Int], picked: Sequence[Int]) -> Index:
        return (*free[: self.front], *picked, *free[self.front :])

    def position(self, d: int, pick: Index) -> Int:
        return from_front(self.given[d].broadcast(pick, self.picked), self.x.sizes[d])


@means(aten.index.Tensor, aten._unsafe_index.Tensor, zero_sign=KEPT)
def index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    picking = Picking(x, indices)
    given, free, sizes, spliced = picking.given, picking.free, picking.sizes, picking.spliced
    span = slice(picking.front, picking.front + len(picking.picked))

    def element(i: Index) -> Element:
        rest = iter((*i[: span.start], *i[span.stop :]))
        return x[[picking.position(d, i[span]) if d in given else next(rest) for d in range(x.rank)]]

    if all(y.strides == contiguous_strides(y.sizes) for y in (x, *given.values())):
        return fresh(x, element, sizes)
    read = [Layout(sizes, spliced([x.strides[d] for d in free], [0] * len(picking.picked)), x.dtype, x.device)]
    for positions in given.values():
        wide = views.expand(positions, picking.picked)
        read.append(views.reshape(wide, spliced([1] * len(free), picking.picked)).layout)
    return fresh(x, element, sizes, pointwise_strides(sizes, read))
