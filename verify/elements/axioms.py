"""True statements about the folds in a claim, and instances of what holds at every index.

Z3 gets no quantifiers. Whichever instances are chosen here, each one is true, so a poor choice only loses a proof.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, islice, permutations
from typing import NamedTuple

from fxproof.verify.arith.terms import (
    BOOL,
    INT,
    Bool,
    Expr,
    Int,
    Term,
    and_,
    eq,
    implies,
    mul,
    not_,
    or_,
    sort_of,
    substitute,
    subterms,
    symbols,
)
from fxproof.verify.elements import floats, folds
from fxproof.verify.elements.folds import Fold
from fxproof.verify.scope import Index, fresh_index, scope, within
from fxproof.verify.tensors.indices import reshape_index

READ = "read "  # starts the name of each tensor whose elements are unknown
_ROUNDS, _MOST_PAIRS, _MOST_INSTANCES = 3, 64, 96


class Point(NamedTuple):
    index: Index
    sizes: Index


class Everywhere(NamedTuple):
    """`body` holds for all values of `variables` within `sizes`."""

    variables: Index
    sizes: Index
    body: Bool


def axioms(claim: Bool, universals: Sequence[Everywhere], points: Sequence[Point]) -> list[Bool]:
    found = list(islice(_congruences(claim), _MOST_PAIRS))
    universals, points, instances = list(universals), list(points), dict[Bool, None]()
    described: set[Term] = set()
    for _ in range(_ROUNDS):
        for x in folds.outside_bodies(claim, *found, *instances):
            if x not in described and (fold := folds.parse(x)):
                described.add(x)
                found += _description(x, fold, universals, points)
        if not universals:
            break
        reads = [x for x in folds.outside_bodies(claim, *found) if x.name.startswith(READ)]
        for universal in universals:
            for index in _indices(universal, reads, points):
                if len(instances) < _MOST_INSTANCES and not any(map(folds.parse, subterms(*index))):
                    values = {k: i for k, i in zip(universal.variables, index, strict=True) if isinstance(k, Term)}
                    instances[implies(within(index, universal.sizes), substitute(universal.body, values))] = None
    return [*found, *instances]


def _congruences(*roots: Expr) -> Iterator[Bool]:
    """Two folds of one kind are equal unless their bodies differ at some index, which a fresh one stands for."""
    found = [(x, fold) for x in folds.outside_bodies(*roots) if (fold := folds.parse(x))]
    tensors = {x: {y.name for y in subterms(fold.body) if y.name.startswith(READ)} for x, fold in found}
    for (x, a), (y, b) in combinations(found, 2):
        signatures = [(fold.kind, fold.sort, sort_of(fold.body), *map(sort_of, fold.extras)) for fold in (a, b)]
        if signatures[0] != signatures[1] or not (tensors[x] <= tensors[y] or tensors[y] <= tensors[x]):
            continue
        for other in _reorderings(b, like=a):
            index = fresh_index(a.extents)
            if len(a.extents) == len(other.extents):
                same_count, place = and_(*map(eq, a.extents, other.extents)), index
            else:
                same_count = eq(mul(*a.extents), mul(*other.extents))
                place = reshape_index(index, a.extents, other.extents)
            bodies = a.at(index), other.at(place)
            same_body = implies(within(index, a.extents), eq(*bodies))
            yield implies(and_(same_count, same_body, *map(eq, a.extras, b.extras)), eq(x, y))
            yield from _congruences(*bodies)


def _reorderings(fold: Fold, like: Fold) -> list[Fold]:
    """Only an exact sum may run through its variables in another order."""
    if fold.kind != folds.EXACT_SUM or len(fold.variables) > 4:
        return [fold]
    orders = [
        fold._replace(variables=tuple(fold.variables[k] for k in order), extents=tuple(fold.extents[k] for k in order))
        for order in permutations(range(len(fold.variables)))
    ]
    return [other for other in orders if other.extents == like.extents] or orders[:6]


def _description(x: Term, fold: Fold, universals: list[Everywhere], points: list[Point]) -> list[Bool]:
    empty = or_(*(size <= 0 for size in fold.extents))
    if fold.kind == folds.EXACT_SUM:
        return [implies(empty, eq(x, 0 if x.sort == INT else floats.constant(0, x.sort)))]
    if fold.kind.startswith(folds.POSITION):
        return [or_(empty, within([x], [mul(*fold.extents)]))]
    if fold.kind not in (folds.ANY, folds.MAX, folds.MIN) or (scope().nan_bits and x.sort not in (INT, BOOL)):
        return []
    # The result is one of the elements, and no other beats it.
    witness = fresh_index(fold.extents)
    points.append(Point(witness, fold.extents))
    low, high = (x, fold.body) if fold.kind == folds.MIN else (fold.body, x)
    if x.sort == BOOL:
        unbeaten, needs_none = implies(low, high), not_(x)
    elif x.sort == INT:
        unbeaten, needs_none = low <= high, empty
    else:
        unbeaten, needs_none = or_(floats.is_nan(x), floats.less(low, high), floats.equal(low, high)), empty
    universals.append(Everywhere(fold.variables, fold.extents, unbeaten))
    found = fold.at(witness)
    is_found = eq(x, found) if x.sort in (INT, BOOL) else floats.same_but_for_zero_sign(x, found)
    return [or_(needs_none, and_(within(witness, fold.extents), is_found))]


def _indices(universal: Everywhere, reads: Sequence[Term], points: Sequence[Point]) -> Iterator[Index]:
    """Guesses at useful instances: those that read an element that the claim reads, and the claim's own indices."""
    for pattern in subterms(universal.body):
        if pattern.name.startswith(READ):
            for read in reads:
                if read.name == pattern.name and (index := _solved(universal.variables, pattern, read)):
                    yield index
    for point in points:
        if mul(*point.sizes) == mul(*universal.sizes):
            yield reshape_index(point.index, point.sizes, universal.sizes)
        elif len(point.sizes) == len(universal.sizes):
            yield point.index
    if not any(isinstance(k, Term) for k in universal.variables) or not symbols(universal.body):
        yield (0,) * len(universal.sizes)


def _solved(variables: Index, pattern: Term, read: Term) -> Index | None:
    values: dict[Int, Int] = {}
    for written, wanted in zip(pattern.args, read.args, strict=True):
        used = [k for k in symbols(written) if k in variables]
        if len(used) == 1 and sort_of(written) == INT:
            (k,) = used
            start = substitute(written, {k: 0})
            step = _coefficient(written, k)
            values.setdefault(k, (wanted - start) // step)
    return tuple(values.get(k, 0) for k in variables) if values else None


def _coefficient(x: Expr, k: Term) -> Int:
    for part in x.args if isinstance(x, Term) and x.op == "add" else (x,):
        if isinstance(part, Term) and part.op == "mul" and k in part.args:
            return mul(*(factor for factor in part.args if factor is not k))
    return 1
