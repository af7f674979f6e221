"""True statements about the folds in a claim, and instances of what holds at every index.

Z3 gets no quantifiers. Whichever instances are chosen here, each one is true, so a poor choice only loses a proof.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, islice, permutations, product
from typing import Any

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
    ite,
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
from fxproof.verify.elements.instances import READ, Everywhere, Point, guessed_indices
from fxproof.verify.scope import Index, fresh_index, scope, within
from fxproof.verify.tensors.indices import flatten, reshape_index

__all__ = ["READ", "Everywhere", "Point", "axioms"]

_ODD = ("rounded sum", "dot")  # negating each addend negates the result
_ROUNDS, _MOST_PAIRS, _MOST_INSTANCES, _MOST_REMAINDERS = 3, 64, 96, 4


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
        reads += [x for u in universals for x in folds.outside_bodies(u.body) if _is_fixed_read(x, u)]
        for universal in universals:
            bound = folds.bound_variables(universal.body)  # an index that used one would be captured
            for index in guessed_indices(universal, reads, points):
                if len(instances) < _MOST_INSTANCES and bound.isdisjoint(symbols(*index)):
                    values = {k: i for k, i in zip(universal.variables, index, strict=True) if isinstance(k, Term)}
                    instances[implies(within(index, universal.sizes), substitute(universal.body, values))] = None
        if not any(x not in described and folds.parse(x) for x in folds.outside_bodies(*found, *instances)):
            break
    return [*found, *instances, *islice(_remainders(claim), _MOST_REMAINDERS)]


def _remainders(claim: Bool) -> Iterator[Bool]:
    """An addend may be reduced first, as the shift of a roll is."""
    found = [x for x in folds.outside_bodies(claim) if x.op == "mod" and isinstance(x.args[1], Term)]
    guarded = [x for x in subterms(*scope().premises.touching(*found)) if x.op == "mod"] if found else []
    for x, y in product(found, dict.fromkeys([*found, *guarded])):
        (total, divisor), part = x.args, y.args[0]
        addends = total.args if divisor is y.args[1] and isinstance(total, Term) and total.op == "add" else ()
        for sign in (1, -1):
            if sign * part in addends:
                near = total + sign * (y - part)
                is_near = and_(divisor > 0, near >= -divisor, near < 2 * divisor)
                yield implies(is_near, eq(x, ite(near < 0, near + divisor, ite(near < divisor, near, near - divisor))))


def _is_fixed_read(x: Term, universal: Everywhere) -> bool:
    return x.name.startswith(READ) and not folds.uses(x, universal.variables)


def _congruences(*roots: Expr) -> Iterator[Bool]:
    """Two folds of one kind are equal unless their bodies differ at some index.

    A fresh index stands for one where they differ most, in the range that both cover.
    """
    found = [(x, fold) for x in folds.outside_bodies(*roots) if (fold := folds.parse(x))]
    tensors = {x: {y.name for y in subterms(fold.body) if y.name.startswith(READ)} for x, fold in found}
    for (x, a), (y, b) in combinations(sorted(found, key=lambda pair: len(pair[1].extents)), 2):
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
            same_rest = and_(same_count, *map(eq, a.extras, b.extras))
            yield implies(and_(same_rest, same_body), eq(x, y))
            if sort_of(a.body) in floats.FORMATS and not scope().nan_bits:  # no fold magnifies the sign of a zero
                yield implies(and_(same_rest, implies(within(index, a.extents), _alike(*bodies))), _alike(x, y))
                if a.kind in _ODD and not a.extras and (a.body.name == "neg") != (b.body.name == "neg"):
                    k = fresh_index(a.extents)
                    mirrored = _alike(a.at(k), floats.neg(other.at(reshape_index(k, a.extents, other.extents))))
                    yield implies(and_(same_rest, implies(within(k, a.extents), mirrored)), _alike(x, floats.neg(y)))
            if (
                a.kind == folds.EXACT_SUM
                and len(a.extents) == len(other.extents) == 1
                and a.extents not in (other.extents, (1,))
            ):
                yield from (_one_more(*pair, index[0]) for pair in (((x, a), (y, other)), ((y, other), (x, a))))
            yield from _congruences(*bodies)


def _alike(a: Any, b: Any) -> Bool:
    return floats.same_but_for_zero_sign(a, b) if sort_of(a) in floats.FORMATS else eq(a, b)


def _one_more(longer: tuple[Term, Fold], shorter: tuple[Term, Fold], k: Int) -> Bool:
    """A sum that goes on for one more element. `k` stands for a place where the two differ, if they have one."""
    (x, a), (y, b) = longer, shorter
    (count,), last = b.extents, a.at(b.extents)
    is_prefix = and_(count >= 0, eq(a.extents[0], count + 1), implies(within([k], [count]), eq(a.at([k]), b.at([k]))))
    return implies(is_prefix, eq(x, y + last if x.sort == INT else floats.add(y, last)))


def _reorderings(fold: Fold, like: Fold) -> list[Fold]:
    """Only an exact sum or product may run through its variables in another order."""
    if fold.kind not in (folds.EXACT_SUM, folds.EXACT_PRODUCT) or len(fold.variables) > 4:
        return [fold]
    orders = [
        fold._replace(variables=tuple(fold.variables[k] for k in order), extents=tuple(fold.extents[k] for k in order))
        for order in permutations(range(len(fold.variables)))
    ]
    return [other for other in orders if other.extents == like.extents] or orders[:6]


def _description(x: Term, fold: Fold, universals: list[Everywhere], points: list[Point]) -> list[Bool]:
    empty = or_(*(size <= 0 for size in fold.extents))

    def somewhere(holds: Callable[[Index], Bool]) -> Bool:
        witness = fresh_index(fold.extents)
        points.append(Point(witness, fold.extents))
        return and_(within(witness, fold.extents), holds(witness))

    def everywhere(holds: Callable[[Index], Bool]) -> None:
        index = fresh_index(fold.extents)  # not the fold's own variables, which `x` binds
        universals.append(Everywhere(index, fold.extents, holds(index)))

    count = mul(*fold.extents)
    if fold.kind == folds.EXACT_PRODUCT:
        return [implies(empty, eq(x, 1 if x.sort == INT else floats.constant(1, x.sort)))]
    if fold.kind == folds.EXACT_SUM:
        single = implies(and_(*(eq(size, 1) for size in fold.extents)), eq(x, fold.at([0] * len(fold.extents))))
        facts = [implies(empty, eq(x, 0 if x.sort == INT else floats.constant(0, x.sort))), single]
        if isinstance(fold.body, Term) and fold.body.op == "ite" and fold.body.args[1:] == (1, 0):  # a count
            everywhere(lambda k: ite(eq(fold.at(k), 1), x > 0, x < count))
            some = implies(x > 0, somewhere(lambda k: eq(fold.at(k), 1)))
            facts += [
                or_(empty, and_(x >= 0, x <= count, some, implies(x < count, somewhere(lambda k: eq(fold.at(k), 0)))))
            ]
        return facts
    extreme = fold.kind.removeprefix(folds.POSITION)
    if extreme not in (folds.ANY, folds.MAX, folds.MIN) or (scope().nan_bits and sort_of(fold.body) not in (INT, BOOL)):
        return [or_(empty, within([x], [count]))] if fold.kind.startswith(folds.POSITION) else []
    if extreme == fold.kind:  # the result is one of the elements, and no other beats it
        everywhere(lambda k: _unbeaten(extreme, x, fold.at(k)))
        return [or_(not_(x) if x.sort == BOOL else empty, somewhere(lambda k: _alike(x, fold.at(k))))]
    found = somewhere(lambda k: eq(x, flatten(k, fold.extents)))
    best = fold.at(points[-1].place)
    everywhere(lambda k: _unbeaten(extreme, best, fold.at(k)))
    everywhere(lambda k: implies(flatten(k, fold.extents) < x, not_(_unbeaten(extreme, fold.at(k), best))))
    return [or_(empty, found)]


def _unbeaten(kind: str, x: Any, rival: Any) -> Bool:
    """NaN beats every number."""
    low, high = (x, rival) if kind == folds.MIN else (rival, x)
    if sort_of(x) in (INT, BOOL):
        return implies(low, high) if sort_of(x) == BOOL else low <= high
    return or_(floats.is_nan(x), floats.less(low, high), floats.equal(low, high))
