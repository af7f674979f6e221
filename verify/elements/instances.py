"""Guesses at the indices where a statement about every element is worth stating. Any index is sound."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fxproof.verify.arith.terms import INT, Bool, Int, Term, add, mul, sort_of, subterms
from fxproof.verify.elements import integers
from fxproof.verify.elements.folds import uses
from fxproof.verify.scope import Index
from fxproof.verify.tensors.indices import reshape_index

READ = "read "  # starts the name of each tensor whose elements are unknown
_FEW = 8  # so many elements are all stated


class Point(NamedTuple):
    place: Index
    sizes: Index


class Everywhere(NamedTuple):
    """`body` holds for all values of `variables` within `sizes`."""

    variables: Index
    sizes: Index
    body: Bool


def guessed_indices(universal: Everywhere, reads: Sequence[Term], points: Sequence[Point]) -> Iterator[Index]:
    """Those that read an element that the claim reads or meet an equation, and the claim's own indices."""
    variables = universal.variables
    if isinstance(count := mul(*universal.sizes), int) and count <= _FEW:
        yield from itertools.product(*map(range, universal.sizes if count else [0]))  # type: ignore[arg-type]
        return
    patterns = [x for x in subterms(universal.body) if x.name.startswith(READ) and uses(x, variables)]
    for pattern in patterns:
        yield from (_solved(variables, pattern.args, read.args) for read in reads if read.name == pattern.name)
    for pattern in subterms(universal.body):
        if pattern.op == "eq" and sort_of(pattern.args[0]) == INT:
            for a, b in (pattern.args, pattern.args[::-1]):
                if _inverse(a, b, variables) and not uses(b, variables):
                    yield _solved(variables, [a], [b])
    for point in points[:1] if patterns else points:
        if mul(*point.sizes) == mul(*universal.sizes):
            yield reshape_index(point.place, point.sizes, universal.sizes)
        elif len(point.sizes) == len(universal.sizes):
            yield point.place
    if not uses(universal.body, variables):
        yield (0,) * len(variables)


def _solved(variables: Index, written: Sequence[Any], wanted: Sequence[Any]) -> Index:
    values: dict[Int, Int] = {}
    for x, target in zip(written, wanted, strict=True):
        for k, value in _inverse(x, target, variables).items():
            values[k] = values.get(k, 0) + value if x.divides else value  # the digits of a flattened index add up
    return tuple(values.get(k, 0) for k in variables)


def _inverse(x: Any, wanted: Int, variables: Index) -> dict[Int, Int]:
    """Values of the variables at which `x` is likely to be `wanted`."""
    if not isinstance(x, Term) or x.op == "symbol":
        return {x: wanted} if isinstance(x, Term) and x in variables else {}
    moving = [y for y in x.args if sort_of(y) == INT and uses(y, variables)]
    if not moving or (x.op == "apply" and integers.name_and_dtype(x)[0] != "wrap"):
        return {}
    if x.op == "add":
        found: dict[Int, Int] = {}
        rest = wanted - add(*(y for y in x.args if y not in moving))
        for y in sorted(moving, key=lambda y: _weight(y, variables), reverse=True):
            found |= _inverse(y, rest, variables)
            rest %= _coefficient(y, variables)
        return found
    if x.op == "mul":
        step = _coefficient(x, variables)
        return _inverse(moving[0], -wanted if step == -1 else wanted // step, variables)
    if x.op == "floordiv":
        return _inverse(x.args[0], wanted * x.args[1], variables)
    found = _inverse(moving[-1], wanted, variables)
    is_rolled = x.op == "mod" and isinstance(x.args[0], Term) and x.args[0].op == "add"
    return {k: value % x.args[1] for k, value in found.items()} if is_rolled else found


def _coefficient(x: Any, variables: Index) -> Int:
    return mul(*(y for y in x.args if not uses(y, variables))) if x.op == "mul" else 1


def _weight(x: Any, variables: Index) -> tuple[int, int]:
    step = _coefficient(x, variables)
    return (step.size, 0) if isinstance(step, Term) else (0, abs(step))
