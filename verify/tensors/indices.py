"""Arithmetic on dims, sizes and indices that many meanings share."""

from collections.abc import Sequence
from typing import TypeVar

from fxproof.verify.arith.terms import Int, Term, add, eq, ite, mul, ne, or_
from fxproof.verify.scope import Index, covers, known, require, surely

T = TypeVar("T")


def axis(dim: Int, rank: int) -> int:
    """A dim counted from the front. A 0-dim tensor accepts the dims of a vector."""
    covers(isinstance(dim, int), "a symbolic dim")
    rank = max(rank, 1)
    require(dim >= -rank, dim < rank)
    return int(dim % rank)  # type: ignore[arg-type]


def axes(dims: Sequence[Int] | Int, rank: int) -> tuple[int, ...]:
    found = tuple(axis(dim, rank) for dim in (dims if isinstance(dims, Sequence) else [dims]))
    require(len(set(found)) == len(found))
    return found


def replaced(items: tuple[T, ...], dim: int, *new: T) -> tuple[T, ...]:
    """With `new`, which may be several items or none, in place of the item at `dim`."""
    return (*items[:dim], *new, *items[dim + 1 :])


def inserted(items: tuple[T, ...], dim: int, new: T) -> tuple[T, ...]:
    return (*items[:dim], new, *items[dim:])


def from_front(position: Int, size: Int) -> Int:
    """A position that counts from the back when negative."""
    if known(position >= 0):
        return position
    return position + size if known(position < 0) else ite(position < 0, position + size, position)


def quotient(total: Int, part: Int) -> Int:
    """`total // part` for a nonzero part, with common factors cancelled so that sizes stay products."""
    above, below = (list(x.args) if isinstance(x, Term) and x.op == "mul" else [x] for x in (total, part))
    for factor in [factor for factor in below if isinstance(factor, Term)]:
        if factor in above:
            above.remove(factor)
            below.remove(factor)
    divisor = mul(*below)
    if above and isinstance(above[0], int) and isinstance(divisor, int) and divisor and above[0] % divisor == 0:
        return mul(above[0] // divisor, *above[1:])
    return mul(*above) // divisor


def broadcast_sizes(*shapes: Index) -> Index:
    rank = max(map(len, shapes))
    sizes: list[Int] = [1] * rank
    for shape in shapes:
        for dim, size in enumerate(shape, rank - len(shape)):
            sizes[dim] = _broadcast_size(sizes[dim], size)
    return tuple(sizes)


def _broadcast_size(a: Int, b: Int) -> Int:
    if a == 1 or b == 1 or a == b:
        return b if a == 1 else a
    require(or_(eq(a, b), eq(a, 1), eq(b, 1)))
    if surely(eq(a, b)):
        return b if isinstance(b, int) else a
    return a if surely(ne(a, 1)) else b if surely(ne(b, 1)) else ite(eq(a, 1), b, a)


def broadcast_index(index: Index, own: Index, sizes: Index) -> Index:
    """Where a tensor of sizes `own` is read for this index into `sizes`."""
    extra = len(sizes) - len(own)
    return tuple(
        0 if size == 1 else i if size == full or known(ne(size, 1)) else ite(eq(size, 1), 0, i)
        for i, size, full in zip(index[extra:], own, sizes[extra:], strict=True)
    )


def flatten(index: Sequence[Int], sizes: Sequence[Int]) -> Int:
    moving = [dim for dim, size in enumerate(sizes) if size != 1]
    last = index[moving[-1]] if len(moving) > 1 else 0
    number = last.args[0] if isinstance(last, Term) and last.op == "mod" else None
    if number is not None and unflatten(number, [sizes[dim] for dim in moving]) == tuple(index[dim] for dim in moving):
        return number  # digits that `unflatten` made give their number back, which spares divisions
    return add(*(mul(i, *sizes[dim + 1 :]) for dim, i in enumerate(index)))


def unflatten(position: Int, sizes: Sequence[Int]) -> Index:
    rows = (position // mul(*sizes[dim + 1 :]) for dim in range(len(sizes)))
    return tuple(row % size if dim else row for dim, (row, size) in enumerate(zip(rows, sizes, strict=True)))


def reshape_index(index: Index, sizes: Index, target: Index) -> Index:
    """The index into `target` of the element that is at `index` in `sizes`, both being row-major."""
    for dim in range(1, len(sizes)):
        rest = mul(*sizes[dim:])
        for cut in range(1, len(target)):
            if mul(*target[cut:]) == rest:  # the two halves are reshaped apart, which spares divisions
                front = reshape_index(index[:dim], sizes[:dim], target[:cut])
                return front + reshape_index(index[dim:], sizes[dim:], target[cut:])
    found = list(unflatten(flatten(index, sizes), [size for size in target if size != 1]))
    return tuple(0 if size == 1 else found.pop(0) for size in target)
