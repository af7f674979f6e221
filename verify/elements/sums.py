"""A normal form for exact sums, so that ones which were split, merged or reordered come out alike.

Every sum ends as a sum of one product, over variables that start at the beginning of the tensors that they index.
Exact products are only split.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import reduce
from typing import Any

from fxproof.verify.arith import terms
from fxproof.verify.arith.terms import INT, Bool, Expr, Int, Term, and_, apply, eq, implies, ite, rebuild, substitute
from fxproof.verify.elements import floats, folds
from fxproof.verify.elements.axioms import READ
from fxproof.verify.elements.folds import EXACT_PRODUCT, EXACT_SUM, Fold, slope, uses
from fxproof.verify.scope import fresh_index, known, within
from fxproof.verify.tensors.indices import quotient, replaced

_MOST_PRODUCTS, _MOST_UNROLLED, _MOST_SPLITS = 32, 16, 48


def normalised(root: Expr, given: Bool = True) -> Any:
    """Equal to `root` wherever `given` holds."""
    return _Normaliser(given).term(root)


def _number(x: Int, sort: str) -> Any:
    return x if sort == INT else floats.constant(x, sort) if isinstance(x, int) else apply("from_int", sort, x)


def _total(parts: Sequence[Any], sort: str) -> Any:
    return reduce(terms.add if sort == INT else floats.add, parts) if parts else _number(0, sort)


def _product(parts: Sequence[Any], sort: str) -> Any:
    return reduce(terms.mul if sort == INT else floats.mul, parts) if parts else _number(1, sort)


def _difference(a: Any, b: Any, sort: str) -> Any:
    return _total([a, _product([_number(-1, sort), b], sort)], sort)


def _over(fold: Fold, dim: int, extent: Int, body: Any) -> Fold:
    return fold._replace(extents=replaced(fold.extents, dim, extent), body=body)


def _only_variable(x: Expr, fold: Fold) -> tuple[int, Term] | None:
    used = [(dim, k) for dim, k in enumerate(fold.variables) if isinstance(k, Term) and uses(x, [k])]
    return used[0] if len(used) == 1 else None


class _Normaliser:
    def __init__(self, given: Bool) -> None:
        self.given, self.splits = given, 0

    def known(self, condition: Bool) -> bool:
        return known(condition) or known(implies(self.given, condition))

    def at_least_zero(self, x: Int) -> Int:
        return x if self.known(x >= 0) else 0 if self.known(x <= 0) else terms.maximum(x, 0)

    def term(self, root: Expr) -> Any:
        done: dict[Expr, Any] = {}
        for x in terms.subterms(root):
            new = rebuild(x, [done.get(y, y) for y in x.args]) if any(y in done for y in x.args) else x
            if (fold := folds.parse(new)) and fold.kind in (EXACT_SUM, EXACT_PRODUCT):
                new = self.fold(fold)
            if new is not x:
                done[x] = new
        return done.get(root, root)

    def fold(self, fold: Fold) -> Any:
        sort, join = fold.sort, _total if fold.kind == EXACT_SUM else _product
        if fold.body == join([], sort) or any(self.known(size <= 0) for size in fold.extents):
            return join([], sort)
        if isinstance(count := terms.mul(*fold.extents), int) and count <= _MOST_UNROLLED:
            indices = itertools.product(*map(range, fold.extents))  # type: ignore[arg-type]
            return join([self.term(fold.at(index)) for index in indices], sort)
        for x in folds.outside_bodies(fold.body):
            if self.splits < _MOST_SPLITS and (parts := self._split(fold, x)) is not None:
                return join(parts, sort)
        if fold.kind == EXACT_PRODUCT:
            return self._product_of(fold)
        return _total([self._sum_of_product(fold, factors) for factors in _products(fold.body, fold)], sort)

    def _product_of(self, fold: Fold) -> Any:
        body, inner = fold.body, folds.parse(fold.body)
        if isinstance(body, Term) and "mul" in (body.op, body.name):
            return _product([self.fold(fold._replace(body=factor)) for factor in body.args], fold.sort)
        if not inner or inner.kind != EXACT_PRODUCT or any(uses(size, fold.variables) for size in inner.extents):
            return fold.term()
        index = fresh_index(inner.extents)
        kept = [(k, size) for k, size in zip(index, inner.extents, strict=True) if isinstance(k, Term)]
        variables, extents = zip(*zip(fold.variables, fold.extents, strict=True), *kept, strict=True)
        return self.fold(Fold(EXACT_PRODUCT, fold.sort, variables, extents, inner.at(index)))

    def _split(self, fold: Fold, x: Term) -> list[Any] | None:
        """The parts of the fold, when `x` is a test or a division that one variable moves through in steps of one."""
        is_test = x.op in ("le", "eq") and terms.sort_of(x.args[0]) == INT
        if not (is_test or x.op in ("mod", "floordiv")) or not (found := _only_variable(x, fold)):
            return None
        (dim, k), (a, b) = found, x.args
        moving = b - a if is_test else a
        step = slope(moving, k)
        if step not in (1, -1) or (x.op != "le" and fold.kind != EXACT_SUM):
            return None
        if not is_test:
            return None if uses(b, [k]) else self._repeats(fold, dim, k, x)
        self.splits += 1
        root = -step * substitute(moving, {k: 0})
        holds, fails = (substitute(fold.body, {x: outcome}) for outcome in (True, False))
        if x.op == "eq":
            return self._one_point(fold, dim, root, holds, fails)
        before, after, seam = (fails, holds, root) if step == 1 else (holds, fails, root + 1)
        size, seam = fold.extents[dim], self.at_least_zero(seam)
        front = seam if self.known(seam <= size) else size if self.known(size <= seam) else terms.minimum(seam, size)
        parts = _over(fold, dim, front, before), _over(fold, dim, size - seam, substitute(after, {k: k + seam}))
        return [self.fold(part) for part in parts]

    def _one_point(self, fold: Fold, dim: int, point: Int, there: Any, elsewhere: Any) -> list[Any]:
        extra = substitute(_difference(there, elsewhere, fold.sort), {fold.variables[dim]: point})  # type: ignore[dict-item]
        rest = fold._replace(variables=replaced(fold.variables, dim), extents=replaced(fold.extents, dim), body=extra)
        inside = within([point], [fold.extents[dim]])
        return [self.fold(fold._replace(body=elsewhere)), ite(inside, self.fold(rest), _number(0, fold.sort))]

    def _repeats(self, fold: Fold, dim: int, k: Term, x: Term) -> list[Any] | None:
        """A roll or a repeat: the body sees the variable only through `x`, which takes each value equally often."""
        size, divisor = fold.extents[dim], x.args[1]
        (place,) = fresh_index([2])
        body = substitute(fold.body, {x: place})
        if uses(body, [k]) or (x.op == "floordiv" and x.args[0] is not k) or not self.known(divisor > 0):
            return None
        count = quotient(size, divisor)
        if not self.known(and_(eq(count * divisor, size), size >= 0)):
            return None
        values, times = (divisor, count) if x.op == "mod" else (count, divisor)
        once = _over(fold, dim, values, body)._replace(variables=replaced(fold.variables, dim, place))
        return [_product([_number(times, fold.sort), self.fold(once)], fold.sort)]

    def _sum_of_product(self, fold: Fold, factors: list[Any]) -> Any:
        sort, extents = fold.sort, dict(zip(fold.variables, fold.extents, strict=True))
        outside: list[Any] = []
        groups: list[tuple[list[Int], list[Any]]] = []  # variables, and the factors that tie them together
        while factors:
            factor = factors.pop(0)
            inner = folds.parse(factor)
            if not (used := [k for k in extents if uses(factor, [k])]):
                outside.append(factor)
            elif inner and inner.kind == EXACT_SUM and not any(uses(size, used) for size in inner.extents):
                index = fresh_index(inner.extents)
                extents |= {k: size for k, size in zip(index, inner.extents, strict=True) if isinstance(k, Term)}
                opened = inner.at(index)
                factors += opened.args if isinstance(opened, Term) and "mul" in (opened.op, opened.name) else [opened]
            else:
                tied = [group for group in groups if any(k in used for k in group[0])]
                groups = [group for group in groups if group not in tied]
                variables = [k for k in extents if k in used or any(k in group[0] for group in tied)]
                groups.append((variables, [factor, *(x for group in tied for x in group[1])]))
        unused = [size for k, size in extents.items() if not any(k in group[0] for group in groups)]
        outside += [_number(self.at_least_zero(size), sort) for size in unused]
        for variables, tied_factors in groups:
            sizes = tuple(extents[k] for k in variables)
            outside.append(
                self._from_start(Fold(EXACT_SUM, sort, tuple(variables), sizes, _product(tied_factors, sort)))
            )
        return _product(outside, sort)

    def _from_start(self, fold: Fold, dim: int = 0) -> Any:
        """Turns a flipped variable round, and writes a sum over a slice as a difference of sums from the start."""
        if dim == len(fold.variables):
            return fold.term()
        k, size = fold.variables[dim], self.at_least_zero(fold.extents[dim])
        assert isinstance(k, Term)
        if fold.body is k and len(fold.variables) == 1:
            return size * (size - 1) // 2
        places = [i for x in terms.subterms(fold.body) if x.name.startswith(READ) for i in x.args if uses(i, [k])]
        step = slope(places[0], k) if places and k not in places else None
        start = substitute(places[0], {k: 0}) if step in (1, -1) else k
        if not uses(start, [*folds.bound_variables(fold.term())]):
            if step == -1:
                fold, start = fold._replace(body=substitute(fold.body, {k: size - 1 - k})), start - size + 1
            if self.known(start >= 0) and not self.known(eq(start, 0)):
                body = substitute(fold.body, {k: k - start})
                whole, front = (self._from_start(_over(fold, dim, end, body), dim + 1) for end in (start + size, start))
                return _difference(whole, front, fold.sort)
        return self._from_start(fold, dim + 1)


def _falls(x: Expr, fold: Fold) -> bool:
    """Whether `x` falls as the first variable in it grows. A test and its opposite are written the same way round."""
    return next((step < 0 for k in fold.variables if isinstance(k, Term) and (step := slope(x, k))), False)


def _products(x: Any, fold: Fold) -> list[list[Any]]:
    """`x` multiplied out, as lists of factors. A choice becomes a product with the indicator of its condition."""
    sort = fold.sort
    op = (x.op if sort == INT or x.op == "ite" else x.name) if uses(x, fold.variables) else ""
    zero, one, minus = (_number(n, sort) for n in (0, 1, -1))
    if op == "ite":
        condition, a, b = x.args
        condition, a, b = (condition.args[0], b, a) if condition.op == "not" else (condition, a, b)
        if condition.op == "le" and _falls(condition.args[1] - condition.args[0], fold):
            condition, a, b = condition.args[1] + 1 <= condition.args[0], b, a
        indicator, (chosen, other) = ite(condition, one, zero), (_products(y, fold) for y in (a, b))
        products = [*([indicator, *p] for p in chosen), *other, *([minus, indicator, *p] for p in other)]
    elif op in ("add", "mul", "neg"):
        parts = [_products(y, fold) for y in x.args] + [[[minus]]] * (op == "neg")
        every = (
            itertools.chain(*parts) if op == "add" else (list(itertools.chain(*p)) for p in itertools.product(*parts))
        )
        products = list(itertools.islice(every, _MOST_PRODUCTS + 1))
    else:
        products = [[x]] if x != zero else []
    return products if len(products) <= _MOST_PRODUCTS else [[x]]
