"""Ops whose result shows its operand's storage in another way."""

from collections.abc import Sequence
from itertools import accumulate

import torch

from fxproof.verify.arith.terms import BOOL, Bool, Int, add, and_, apply, eq, ite, mul, ne, or_
from fxproof.verify.elements.values import MODELLED, reinterpret
from fxproof.verify.ops.table import ZeroSign, aten, means
from fxproof.verify.scope import Index, Undecided, covers, decide, known, larger, require, smaller, surely, within
from fxproof.verify.tensors.indices import (
    axes,
    axis,
    from_front,
    inserted,
    quotient,
    replaced,
    reshape_index,
    unflatten,
)
from fxproof.verify.tensors.layout import dense_order, expanded_strides, unknown_strides, view_strides
from fxproof.verify.tensors.tensor import Tensor, fresh, view

KEPT = ZeroSign.KEPT
MAX_SIZE = 2**63 - 1
_MOST_PIECES = 256


@means(aten.alias.default, aten.detach.default, aten.lift_fresh.default, zero_sign=KEPT)
def alias(x: Tensor) -> Tensor:
    return view(x, x.sizes, x.strides, lambda i: i, lambda i: (True, i))


def requested_sizes(own: Index, shape: Sequence[Int]) -> Index:
    count, sizes = mul(*own), tuple(shape)
    if -1 in sizes:
        dim = sizes.index(-1)
        others = replaced(sizes, dim)
        require(*(size > 0 for size in others))
        sizes = replaced(sizes, dim, quotient(count, mul(*others)))
    covers(all(isinstance(size, int) or surely(size >= 0) or size in own for size in shape), "a size that may be -1")
    require(*(size >= 0 for size in sizes if isinstance(size, int)), eq(mul(*sizes), count))
    return sizes


def _reshaped(x: Tensor, sizes: Index, strides: Index) -> Tensor:
    return view(
        x,
        sizes,
        strides,
        lambda i: reshape_index(i, sizes, x.sizes),
        lambda i: (True, reshape_index(i, x.sizes, sizes)),
    )


@means(aten.view.default, aten._unsafe_view.default, zero_sign=KEPT)
def view_as(x: Tensor, shape: Sequence[Int]) -> Tensor:
    sizes = requested_sizes(x.sizes, shape)
    try:
        strides = view_strides(x.layout, sizes)
    except Undecided:
        strides = unknown_strides("view", len(sizes), x.sizes, x.strides, sizes)
        require(apply(f"viewable from rank {x.rank} to {len(sizes)}", BOOL, *x.sizes, *x.strides, *sizes))
    require(strides is not None)
    return _reshaped(x, sizes, strides or ())


@means(aten.reshape.default, zero_sign=KEPT)
def reshape(x: Tensor, shape: Sequence[Int]) -> Tensor:
    sizes = requested_sizes(x.sizes, shape)
    if (strides := view_strides(x.layout, sizes)) is not None:
        return _reshaped(x, sizes, strides)
    return fresh(x, lambda i: x[reshape_index(i, sizes, x.sizes)], sizes)


@means(aten.view.dtype)
def view_dtype(x: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype is x.dtype:
        return alias(x)
    covers(dtype.itemsize == x.dtype.itemsize and {dtype, x.dtype} <= MODELLED - {torch.bool}, "these dtypes")
    return Tensor(x.layout._replace(dtype=dtype), lambda i: reinterpret(x[i], x.dtype, dtype), x)


@means(aten.permute.default, zero_sign=KEPT)
def permute(x: Tensor, dims: Sequence[Int]) -> Tensor:
    require(len(dims) == x.rank)
    order = axes(dims, x.rank)
    return view(
        x,
        [x.sizes[dim] for dim in order],
        [x.strides[dim] for dim in order],
        lambda i: [i[order.index(dim)] for dim in range(x.rank)],
        lambda i: (True, tuple(i[dim] for dim in order)),
    )


@means(aten.transpose.int, zero_sign=KEPT)
def transpose(x: Tensor, dim0: Int, dim1: Int) -> Tensor:
    a, b = axis(dim0, x.rank), axis(dim1, x.rank)
    return permute(x, [{a: b, b: a}.get(dim, dim) for dim in range(x.rank)])


@means(aten.t.default, zero_sign=KEPT)
def t(x: Tensor) -> Tensor:
    require(x.rank <= 2)
    return transpose(x, 0, -1)


@means(aten.expand.default, zero_sign=KEPT)
def expand(x: Tensor, shape: Sequence[Int]) -> Tensor:
    extra = len(shape) - x.rank
    require(extra >= 0)
    sizes = (*shape[:extra], *(own if size == -1 else size for own, size in zip(x.sizes, shape[extra:], strict=True)))
    covers(all(size in x.sizes or surely(size >= 0) for size in sizes), "a size that may be negative")
    pairs = list(zip(x.sizes, sizes[extra:], strict=True))
    require(*(or_(eq(own, size), eq(own, 1)) for own, size in pairs))
    sizes = (*sizes[:extra], *(own if own != size and known(ne(own, 1)) else size for own, size in pairs))
    try:
        strides = list(expanded_strides(x.layout, sizes))
    except Undecided:
        strides = [0] * extra + [ite(eq(*pair), stride, 0) for pair, stride in zip(pairs, x.strides, strict=True)]
    for dim in reversed(range(extra) if x.rank else ()):
        strides[dim] = sizes[dim + 1] * strides[dim + 1] if sizes[dim] == 1 else 0
    result = view(x, sizes, strides, lambda i: i, None)
    result.element = lambda i: x.broadcast(i, sizes)
    if sizes == (1,) * extra + x.sizes:
        result.locate = lambda i: (True, (0,) * extra + i)
    return result


@means(aten.unsqueeze.default, zero_sign=KEPT)
def unsqueeze(x: Tensor, dim: Int) -> Tensor:
    d = axis(dim, x.rank + 1)
    strides = inserted(x.strides, d, x.sizes[d] * x.strides[d] if d < x.rank else 1)
    return view(x, inserted(x.sizes, d, 1), strides, lambda i: replaced(i, d), lambda i: (True, inserted(i, d, 0)))


@means(aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims, zero_sign=KEPT)
def squeeze(x: Tensor, dim: Sequence[Int] | Int | None = None) -> Tensor:
    chosen = range(x.rank) if dim is None else axes(dim, x.rank)
    kept = [d for d in range(x.rank) if d not in chosen or not decide(eq(x.sizes[d], 1))]
    return view(
        x,
        [x.sizes[d] for d in kept],
        [x.strides[d] for d in kept],
        lambda i: [i[kept.index(d)] if d in kept else 0 for d in range(x.rank)],
        lambda i: (True, tuple(i[d] for d in kept)),
    )


def stepped(x: Tensor, d: int, start: Int, length: Int, step: Int = 1) -> Tensor:
    """`length` elements along dim `d`, which the caller knows to be in range."""

    def locate(i: Index) -> tuple[Bool, Index]:
        place = (i[d] - start) // step
        inside = and_(i[d] >= start, i[d] < start + length * step, eq((i[d] - start) % step, 0))
        return inside, replaced(i, d, place)

    sizes, strides = replaced(x.sizes, d, length), replaced(x.strides, d, x.strides[d] * step)
    return view(x, sizes, strides, lambda i: replaced(i, d, start + i[d] * step), locate, start * x.strides[d])


def _clamped(bound: Int, size: Int) -> Int:
    if bound in (size, MAX_SIZE):
        return size
    return 0 if bound == 0 else smaller(larger(from_front(bound, size), 0), size)


@means(aten.slice.Tensor, zero_sign=KEPT)
def slice_(x: Tensor, dim: Int = 0, start: Int | None = None, end: Int | None = None, step: Int = 1) -> Tensor:
    require(x.rank > 0, step > 0)
    covers(not isinstance(step, int) or step < 2**31, "a step whose stride may overflow")
    d = axis(dim, x.rank)
    first = 0 if start is None else _clamped(start, x.sizes[d])
    last = x.sizes[d] if end is None else _clamped(end, x.sizes[d])
    span = last if first == 0 else larger(last - first, 0)
    return stepped(x, d, first, span if step == 1 else (span + step - 1) // step, step)


@means(aten.select.int, zero_sign=KEPT)
def select(x: Tensor, dim: Int, index: Int) -> Tensor:
    require(x.rank > 0)
    d = axis(dim, x.rank)
    require(index >= -x.sizes[d], index < x.sizes[d])
    k = from_front(index, x.sizes[d])
    sizes, strides = replaced(x.sizes, d), replaced(x.strides, d)
    return view(
        x, sizes, strides, lambda i: inserted(i, d, k), lambda i: (eq(i[d], k), replaced(i, d)), k * x.strides[d]
    )


@means(aten.split_with_sizes.default, aten.unsafe_split_with_sizes.default, zero_sign=KEPT)
def split_with_sizes(x: Tensor, lengths: Sequence[Int], dim: Int) -> tuple[Tensor, ...]:
    require(x.rank > 0)
    d = axis(dim, x.rank)
    require(eq(add(*lengths), x.sizes[d]), *(length >= 0 for length in lengths))
    starts = accumulate(lengths, initial=0)
    return tuple(stepped(x, d, start, length) for length, start in zip(lengths, starts, strict=False))


def _piece_count(size: Int, length: Int) -> int:
    """Graphs unpack their pieces one by one, so the count is the same at every size."""
    for count in range(1, _MOST_PIECES):
        if decide(size <= count * length):
            return count
    raise Undecided(f"more than {_MOST_PIECES} pieces")


@means(aten.split.Tensor, aten.unsafe_split.Tensor, zero_sign=KEPT)
def split(x: Tensor, length: Int, dim: Int) -> tuple[Tensor, ...]:
    require(x.rank > 0)
    covers(surely(length > 0), "pieces that may be empty")
    size = x.sizes[axis(dim, x.rank)]
    whole = _piece_count(size, length) - 1
    last = size - whole * length
    return split_with_sizes(x, [length] * whole + [length if known(eq(last, length)) else last], dim)


@means(aten.unbind.int, zero_sign=KEPT)
def unbind(x: Tensor, dim: Int) -> tuple[Tensor, ...]:
    require(x.rank > 0)
    size = x.sizes[axis(dim, x.rank)]
    return tuple(select(x, dim, k) for k in range(0 if decide(eq(size, 0)) else _piece_count(size, 1)))


@means(aten.unfold.default, zero_sign=KEPT)
def unfold(x: Tensor, dimension: Int, size: Int, step: Int) -> Tensor:
    covers(x.rank > 0)
    d = axis(dimension, x.rank)
    require(size >= 0, size <= x.sizes[d], step > 0)
    sizes = (*replaced(x.sizes, d, (x.sizes[d] - size) // step + 1), size)
    strides = (*replaced(x.strides, d, x.strides[d] * step), x.strides[d])
    return view(x, sizes, strides, lambda i: replaced(i[:-1], d, i[d] * step + i[-1]), None)


@means(aten.diagonal.default, zero_sign=KEPT)
def diagonal(x: Tensor, offset: Int, dim1: Int, dim2: Int) -> Tensor:
    a, b = axes([dim1, dim2], x.rank)
    row, column = larger(-offset, 0), larger(offset, 0)
    length = larger(smaller(x.sizes[a] - row, x.sizes[b] - column), 0)
    kept = [d for d in range(x.rank) if d not in (a, b)]
    return view(
        x,
        [*(x.sizes[d] for d in kept), length],
        [*(x.strides[d] for d in kept), x.strides[a] + x.strides[b]],
        lambda i: [i[-1] + row if d == a else i[-1] + column if d == b else i[kept.index(d)] for d in range(x.rank)],
        lambda i: (eq(i[b] - i[a], offset), (*(i[d] for d in kept), i[a] - row)),
        row * x.strides[a] + column * x.strides[b],
    )


def nesting(sizes: Sequence[Int], strides: Sequence[Int]) -> list[int] | None:
    """The dims, innermost first, when each steps over all that the ones before it reach."""
    order: list[int] = []
    left, reach = [d for d, size in enumerate(sizes) if size != 1], add()
    while left:
        inner = (d for d in left if all(known(strides[d] <= strides[e]) for e in left))
        if (d := next(inner, None)) is None or not known(strides[d] > reach):
            return None
        order.append(d)
        left.remove(d)
        reach += (sizes[d] - 1) * strides[d]
    return order


def strided(owner: Tensor, sizes: Sequence[Int], strides: Sequence[Int], start: Int) -> Tensor:
    """`as_strided`, given the tensor that owns the storage and an offset from its first element."""
    require(len(sizes) == len(strides))
    order = dense_order(owner.layout)
    last = add(start, *((size - 1) * stride for size, stride in zip(sizes, strides, strict=True)))
    inside = and_(within([last], [mul(*owner.sizes)]), start >= 0, *(n > 0 for n in sizes), *(n >= 0 for n in strides))
    covers(order is not None and surely(inside), "a window that may reach outside its tensor")
    outermost_first = (order or [])[::-1]

    def to_base(i: Index) -> list[Int]:
        found = unflatten(add(start, *map(mul, i, strides)), [owner.sizes[d] for d in outermost_first])
        return [found[outermost_first.index(d)] if d in outermost_first else 0 for d in range(owner.rank)]

    def locate(i: Index) -> tuple[Bool, Index]:
        rest = add(-start, *map(mul, i, owner.strides))
        place: list[Int] = [0] * len(sizes)
        for d in reversed(nested or ()):
            place[d], rest = rest // strides[d], rest % strides[d]
        return and_(eq(rest, 0), within(place, sizes)), tuple(place)

    nested = nesting(sizes, strides)
    return view(owner, sizes, strides, to_base, None if nested is None else locate, start)


means(strided, zero_sign=KEPT)(strided)
