"""Sizes and strides, and the rules by which torch lays out results.

The strides of a tensor with no elements are not modelled. Where a rule turns on a comparison that the premises leave
open, the strides are an unknown function of what the rule looked at, so equal operands still give equal results.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import torch

from fxproof.verify.arith.terms import INT, Bool, Int, Term, and_, apply, eq, mul, or_
from fxproof.verify.scope import Index, Undecided, covers, decide, known, require

CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


class Layout(NamedTuple):
    sizes: Index
    strides: Index
    dtype: torch.dtype
    device: torch.device
    offset: Int = 0  # from the first element of the tensor that owns the storage


def reach(x: Layout) -> Int:
    """How far its last element lies from its first."""
    return sum(((size - 1) * stride for size, stride in zip(x.sizes, x.strides, strict=True)), 0)


def contiguous_strides(sizes: Sequence[Int]) -> Index:
    return strides_in_order(sizes, range(len(sizes) - 1, -1, -1))


def strides_in_order(sizes: Sequence[Int], innermost_first: Sequence[int]) -> Index:
    strides: list[Int] = [1] * len(sizes)
    step: Int = 1
    for dim in innermost_first:
        strides[dim], step = step, step * (sizes[dim] if sizes[dim] != 0 else 1)
    return tuple(strides)


def channels_last_order(rank: int) -> list[int]:
    return [1, *range(rank - 1, 1, -1), 0]


def unknown_strides(rule: str, rank: int, *seen: Sequence[Int]) -> Index:
    name = f"{rule} of ranks {[len(part) for part in seen]}"
    return tuple(apply(f"stride {dim} by {name}", INT, *(x for part in seen for x in part)) for dim in range(rank))


def same_strides(sizes: Index, a: Index, b: Index) -> Bool:
    """The two ways of stepping through these sizes reach the same addresses."""
    if a == b:
        return True
    differing = (or_(eq(size, 1), eq(x, y)) for size, x, y in zip(sizes, a, b, strict=True))
    return or_(and_(*differing), *(eq(size, 0) for size in sizes))


def is_contiguous(x: Layout) -> Bool:
    return same_strides(x.sizes, x.strides, contiguous_strides(x.sizes))


def is_channels_last(x: Layout) -> Bool:
    rank = len(x.sizes)
    return rank in CHANNELS_LAST and same_strides(
        x.sizes, x.strides, strides_in_order(x.sizes, channels_last_order(rank))
    )


def _is_row_major(x: Layout) -> bool:
    """Contiguous, down to the strides of size-1 dims."""
    return x.strides == contiguous_strides(x.sizes)


def _check_known(*layouts: Layout) -> None:
    if any(isinstance(stride, Term) and stride.op == "apply" for x in layouts for stride in x.strides):
        raise Undecided("the strides of an operand")


def dense_order(x: Layout) -> list[int] | None:
    """The dims, innermost first, when the elements fill a block of memory exactly once. Size-1 dims may be left out."""
    if _is_row_major(x):
        return list(reversed(range(len(x.sizes))))
    _check_known(x)
    order: list[int] = []
    left = [dim for dim in reversed(range(len(x.sizes))) if not decide(eq(x.sizes[dim], 1))]
    while left:
        step = mul(*(x.sizes[dim] for dim in order))
        alike = sorted(left, key=lambda dim: x.strides[dim] != step)
        if (following := next((dim for dim in alike if decide(eq(x.strides[dim], step))), None)) is None:
            return None
        order.append(following)
        left.remove(following)
    return order


def suggests_channels_last(x: Layout) -> bool:
    """`Tensor::suggest_memory_format`, which cat, pad and convolution follow."""
    if len(x.sizes) not in CHANNELS_LAST or _is_row_major(x):
        return False
    _check_known(x)
    if decide(eq(x.strides[1], 0)):
        return False
    least: Int = 0
    for dim in channels_last_order(len(x.sizes)):
        if decide(x.strides[dim] < least) or decide(eq(x.sizes[dim], 0)):
            return False
        if dim == 0 and decide(eq(least, x.strides[1])):
            return False
        least = x.strides[dim] * x.sizes[dim]
    return True


def suggested_strides(sizes: Index, *operands: Layout) -> Index:
    """Channels-last when every operand suggests it, else contiguous."""
    try:
        last = not any(map(_is_row_major, operands)) and all(map(suggests_channels_last, operands))
    except Undecided:
        return unknown_strides("memory format", len(sizes), sizes, *(x.sizes + x.strides for x in operands))
    return strides_in_order(sizes, channels_last_order(len(sizes))) if last else contiguous_strides(sizes)


def strides_like(x: Layout, memory_format: torch.memory_format | None = None) -> Index:
    """The strides of `empty_like`."""
    if memory_format is torch.contiguous_format:
        return contiguous_strides(x.sizes)
    if memory_format not in (None, torch.preserve_format):
        require(CHANNELS_LAST.get(len(x.sizes)) is memory_format)
        return strides_in_order(x.sizes, channels_last_order(len(x.sizes)))
    try:
        if dense_order(x) is not None:
            return x.strides
        return strides_in_order(x.sizes, _iteration_order(x.sizes, [x.strides]))
    except Undecided:
        return unknown_strides("empty_like", len(x.sizes), x.sizes, x.strides)


def expanded_strides(x: Layout, sizes: Index) -> Index:
    """The strides with which `x` is read when broadcast to `sizes`."""
    extra = len(sizes) - len(x.sizes)
    pairs = zip(x.sizes, x.strides, sizes[extra:], strict=True)
    return (0,) * extra + tuple(
        stride if own == size or not decide(eq(own, 1)) or decide(eq(size, 1)) else 0 for own, stride, size in pairs
    )


def pointwise_strides(sizes: Index, operands: Sequence[Layout]) -> Index:
    """The strides that `TensorIterator` gives its output."""
    if all(map(_is_row_major, operands)):
        return contiguous_strides(sizes)
    try:
        _check_known(*operands)
        if all(len(x.sizes) == len(sizes) and decide(and_(*map(eq, x.sizes, sizes))) for x in operands):
            first = operands[0]
            if decide(and_(*map(is_contiguous, operands))):
                return contiguous_strides(sizes)
            if decide(and_(*map(is_channels_last, operands))) and len(sizes) == 4:
                return strides_in_order(sizes, channels_last_order(4))
            alike = and_(*(eq(a, b) for x in operands for a, b in zip(x.strides, first.strides, strict=True)))
            if dense_order(first) is not None and decide(alike):
                return first.strides
        return strides_in_order(sizes, _iteration_order(sizes, [expanded_strides(x, sizes) for x in operands]))
    except Undecided:
        return unknown_strides("pointwise", len(sizes), *(x.sizes + x.strides for x in operands))


def _iteration_order(sizes: Index, operands: Sequence[Index]) -> list[int]:
    """`TensorIteratorBase::reorder_dimensions`: an insertion sort in which broadcast dims have no say."""

    def should_swap(inner: int, outer: int) -> bool | None:
        for strides in operands:
            a, b = strides[inner], strides[outer]
            if decide(eq(a, 0)) or decide(eq(b, 0)):
                continue
            if not decide(eq(a, b)):
                return decide(a > b)
            if decide(sizes[inner] > sizes[outer]):
                return True
        return None

    order = list(reversed(range(len(sizes))))
    for start in range(1, len(order)):
        outer = start
        for inner in reversed(range(start)):
            swap = should_swap(order[inner], order[outer])
            if swap:
                order[inner], order[outer], outer = order[outer], order[inner], inner
            elif swap is False:
                break
    return order


def view_strides(x: Layout, sizes: Index) -> Index | None:
    """`at::detail::computeStride`: the strides that show `x` in these sizes, or None when that takes a copy."""
    if _is_row_major(x) or 0 in x.sizes:
        return contiguous_strides(sizes)
    try:
        _check_known(x)
        strides = _chunked_strides(x, sizes)
        if strides is None and decide(or_(*(eq(size, 0) for size in sizes))):
            return contiguous_strides(sizes)
        return strides
    except Undecided:
        if known(is_contiguous(x)):
            ones = len(list(takewhile(lambda size: size == 1, reversed(sizes)))) * (x.sizes[-1] == 1)
            return contiguous_strides(sizes)[: len(sizes) - ones] + x.strides[-1:] * ones
        kept = [(size, stride) for size, stride in zip(x.sizes, x.strides, strict=True) if size != 1]
        if [size for size, _ in kept] != [size for size in sizes if size != 1]:
            raise
        return x.strides if sizes == x.sizes else tuple(1 if size == 1 else kept.pop(0)[1] for size in sizes)


def _chunked_strides(x: Layout, sizes: Index) -> Index | None:
    covers(bool(x.sizes))
    strides: list[Int] = [1] * len(sizes)
    new, step = len(sizes) - 1, x.strides[-1]
    old_count: Int = 1
    new_count: Int = 1
    for old in reversed(range(len(x.sizes))):
        old_count *= x.sizes[old]
        if old and decide(or_(eq(x.sizes[old - 1], 1), eq(x.strides[old - 1], old_count * step))):
            continue
        while new >= 0 and decide(or_(new_count < old_count, eq(sizes[new], 1))):
            strides[new], new_count, new = new_count * step, new_count * sizes[new], new - 1
        if not decide(eq(new_count, old_count)):
            return None
        step, old_count, new_count = x.strides[old - 1], 1, 1
    return tuple(strides) if new < 0 else None
