"""Convolution and pooling of row-major operands. In other layouts the kernel chooses the result's strides."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from fxproof.verify.arith.terms import Bool, Int, and_, eq, ite
from fxproof.verify.elements import folds, values
from fxproof.verify.elements.folds import fold, together
from fxproof.verify.elements.values import MODELLED, Element, from_scalar, is_exact, sort_of
from fxproof.verify.ops.promotion import CPU
from fxproof.verify.ops.reductions import total
from fxproof.verify.ops.table import ZeroSign, aten, means
from fxproof.verify.scope import Index, covers, require, rounds_by_layout, surely, within
from fxproof.verify.tensors.indices import flatten, unflatten
from fxproof.verify.tensors.layout import contiguous_strides
from fxproof.verify.tensors.tensor import Tensor, fresh


class _Window(NamedTuple):
    """How a kernel slides along one dim."""

    size: Int
    kernel: Int
    stride: Int
    padding: Int
    dilation: Int

    def steps(self) -> Int:
        room = self.size + 2 * self.padding - self.dilation * (self.kernel - 1) - 1
        require(room >= 0)
        return room // self.stride + 1

    def place(self, step: Int, k: Int) -> Int:
        return step * self.stride + k * self.dilation - self.padding


def _windows(x: Tensor, kernel: Sequence[Int], *settings: Sequence[Int]) -> list[_Window]:
    """`settings` are the stride, the padding and the dilation, each once or for every dim."""
    count = len(kernel)
    covers(x.device == CPU and x.dtype in MODELLED and x.strides == contiguous_strides(x.sizes), "this operand")
    covers(all(len(part) in (1, count) for part in settings))
    columns = (tuple(part) * (count // len(part)) for part in settings)
    windows = [_Window(*row) for row in zip(x.sizes[-count:], kernel, *columns, strict=True)]
    positive = (n > 0 for w in windows for n in (w.kernel, w.stride, w.dilation, w.padding + 1))
    covers(surely(and_(*positive, *(n > 0 for n in x.sizes))), "sizes that may be zero")
    return windows


@means(aten.convolution.default, zero_sign=ZeroSign.KEPT)
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[Int],
    padding: Sequence[Int],
    dilation: Sequence[Int],
    transposed: bool,
    output_padding: Sequence[Int],
    groups: Int,
) -> Tensor:
    dtype, operands = x.dtype, [y for y in (weight, bias) if y is not None]
    covers(not transposed and all(n == 0 for n in output_padding) and len(output_padding) in (1, x.rank - 2))
    covers(x.rank == weight.rank in (3, 4) and all((y.dtype, y.device) == (dtype, x.device) for y in operands))
    covers(dtype.is_floating_point or (dtype is torch.int64 and all(n == 1 for n in dilation)), "this dtype")
    covers(weight.strides == contiguous_strides(weight.sizes), "a weight in this layout")
    outputs, inputs, *kernel = weight.sizes
    windows = _windows(x, kernel, stride, padding, dilation)
    covers(surely(and_(groups > 0, outputs > 0)) and (bias is None or bias.rank == 1))
    require(eq(x.sizes[1], inputs * groups), eq(outputs % groups, 0), bias is None or eq(bias.sizes[0], outputs))
    rounds_by_layout(dtype.is_floating_point)

    def element(i: Index) -> Element:
        first = 0 if groups == 1 else i[1] // (outputs // groups) * inputs

        def tap(k: Index) -> tuple[Bool, Element, Element]:
            place = [w.place(*at) for w, *at in zip(windows, i[2:], k[1:], strict=True)]
            inside = and_(*(within([p], [w.size]) for p, w in zip(place, windows, strict=True) if w.padding != 0))
            return inside, ite(inside, x[(i[0], first + k[0], *place)], from_scalar(0, dtype)), weight[(i[1], *k)]

        added = [] if bias is None else [bias[i[1],]]
        if not is_exact(dtype):  # a kernel may skip the padding, which is not the same as multiplying by zero
            return fold("convolution", sort_of(dtype), weight.sizes[1:], lambda k: together(*tap(k)), *added)
        summed = total(weight.sizes[1:], lambda k: values.mul(*tap(k)[1:], dtype), dtype)
        return values.add(summed, added[0], dtype) if added else summed

    return fresh(x, element, (x.sizes[0], outputs, *(w.steps() for w in windows)))


@means(aten.max_pool2d_with_indices.default, zero_sign=ZeroSign.KEPT)
def max_pool(
    x: Tensor, kernel_size: Sequence[Int], stride: Sequence[Int], dilation: Sequence[Int]
) -> tuple[Tensor, ...]:
    covers(x.rank in (3, 4) and len(kernel_size) in (1, 2) and x.dtype is not torch.bool)
    kernel = tuple(kernel_size) * (2 // len(kernel_size))
    windows = _windows(x, kernel, stride or kernel, [0], dilation)
    rounds_by_layout(x.dtype.is_floating_point)

    def place(i: Index, k: Index) -> Index:
        return tuple(w.place(*at) for w, *at in zip(windows, i[-2:], k, strict=True))

    def greatest(i: Index) -> Element:
        return fold(folds.MAX, sort_of(x.dtype), kernel, lambda k: x[i[:-2] + place(i, k)])

    def position(i: Index) -> Element:
        found = fold(folds.POSITION + "pool", "Int", kernel, lambda k: x[i[:-2] + place(i, k)])
        return flatten(place(i, unflatten(found, kernel)), x.sizes[-2:])

    sizes = (*x.sizes[:-2], *(w.steps() for w in windows))
    return fresh(x, greatest, sizes), fresh(x, position, sizes, dtype=torch.int64)
