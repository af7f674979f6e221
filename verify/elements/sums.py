"""A normal form for exact sums, so that ones which were split, merged or reordered come out alike.

Every sum ends as a sum of one product, over variables that start at the beginning of the tensors that they index.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import reduce
from typing import Any

from fxproof.verify.arith import terms
from fxproof.verify.arith.terms import INT, Expr, Int, Term, apply, eq, rebuild, substitute, subterms
from fxproof.verify.elements import floats, folds
from fxproof.verify.elements.axioms import READ
from fxproof.verify.elements.folds import EXACT_SUM, Fold
from fxproof.verify.scope import fresh_index, known, larger, smaller

_MOST_PRODUCTS, _MOST_UNROLLED = 32, 16


def normalised(root: Expr) -> Any:
    done: dict[Expr, Any] = {}
    for x in subterms(root):
        new = rebuild(x, [done.get(y, y) for y in x.args]) if any(y in done for y in x.args) else x
        if (fold := folds.parse(new)) and fold.kind == EXACT_SUM:
            new = _normal(fold)
        if new is not x:
            done[x] = new
    return done.get(root, root)


def _number(x: Int, sort: str) -> Any:
    return x if sort == INT else floats.constant(x, sort) if isinstance(x, int) else apply("from_int", sort, x)


def _total(parts: Sequence[Any], sort: str) -> Any:
    return reduce(terms.add if sort == INT else floats.add, parts) if parts else _number(0, sort)


def _product(parts: Sequence[Any], sort: str) -> Any:
    return reduce(terms.mul if sort == INT else floats.mul, parts) if parts else _number(1, sort)


def _uses(x: Expr, variables: Sequence[Int]) -> bool:
    return any(y in variables for y in terms.symbols(x))


def _over(fold: Fold, dim: int, extent: Int, body: Any) -> Fold:
    return fold._replace(extents=(*fold.extents[:dim], extent, *fold.extents[dim + 1 :]), body=body)


def _normal(fold: Fold) -> Any:
    sort, count = fold.sort, terms.mul(*fold.extents)
    if isinstance(count, int) and count <= _MOST_UNROLLED:
        ranges = [range(size) for size in fold.extents] if count else [range(0)]  # type: ignore[arg-type]
        return _total([normalised(fold.at(index)) for index in itertools.product(*ranges)], sort)
    for x in folds.outside_bodies(fold.body):
        if x.op == "le" and x.args[1] in fold.variables and not _uses(x.args[0], fold.variables):
            return _total([_normal(part) for part in _halves(fold, x)], sort)
    products = _products(fold.body, fold)
    return _total([_sum_of_product(fold, factors) for factors in products], sort)


def _halves(fold: Fold, test: Term) -> tuple[Fold, Fold]:
    """The parts of a sum before and after the point from which `test` holds, as at the seam of a cat."""
    seam, k = test.args
    assert isinstance(k, Term)
    dim = fold.variables.index(k)
    seam = smaller(larger(seam, 0), fold.extents[dim])
    before, after = (substitute(fold.body, {test: holds}) for holds in (False, True))
    return _over(fold, dim, seam, before), _over(fold, dim, fold.extents[dim] - seam, substitute(after, {k: k + seam}))


def _products(x: Any, fold: Fold) -> list[list[Any]]:
    """`x` multiplied out, as lists of factors."""
    op = (x.op if fold.sort == INT else x.name) if isinstance(x, Term) and _uses(x, fold.variables) else ""
    if op not in ("add", "mul", "neg"):
        return [[x]]
    parts = [_products(y, fold) for y in x.args] + [[[_number(-1, fold.sort)]]] * (op == "neg")
    chosen = itertools.chain(*parts) if op == "add" else (list(itertools.chain(*p)) for p in itertools.product(*parts))
    products = list(itertools.islice(chosen, _MOST_PRODUCTS + 1))
    return products if len(products) <= _MOST_PRODUCTS else [[x]]


def _sum_of_product(fold: Fold, factors: list[Any]) -> Any:
    sort, extents = fold.sort, dict(zip(fold.variables, fold.extents, strict=True))
    outside: list[Any] = []
    groups: list[tuple[list[Int], list[Any]]] = []  # variables, and the factors that tie them together
    while factors:
        factor = factors.pop(0)
        inner = folds.parse(factor)
        if not (used := [k for k in extents if _uses(factor, [k])]):
            outside.append(factor)
        elif inner and inner.kind == EXACT_SUM and not any(_uses(size, used) for size in inner.extents):
            index = fresh_index(inner.extents)
            extents |= {k: size for k, size in zip(index, inner.extents, strict=True) if isinstance(k, Term)}
            opened = inner.at(index)
            factors += opened.args if isinstance(opened, Term) and "mul" in (opened.op, opened.name) else [opened]
        else:
            tied = [group for group in groups if any(k in used for k in group[0])]
            groups = [group for group in groups if group not in tied]
            variables = [k for k in extents if k in used or any(k in group[0] for group in tied)]
            groups.append((variables, [factor, *(x for group in tied for x in group[1])]))
    outside += [_number(size, sort) for k, size in extents.items() if not any(k in group[0] for group in groups)]
    for variables, tied_factors in groups:
        sizes = tuple(extents[k] for k in variables)
        outside.append(_from_start(Fold(EXACT_SUM, sort, tuple(variables), sizes, _product(tied_factors, sort)), 0))
    return _product(outside, sort)


def _from_start(fold: Fold, dim: int) -> Any:
    """Turns a flipped variable round, and writes a sum over a slice as the difference of two sums from the start."""
    if dim == len(fold.variables):
        return fold.term()
    k, size = fold.variables[dim], fold.extents[dim]
    assert isinstance(k, Term)
    places = [i for x in subterms(fold.body) if x.name.startswith(READ) for i in x.args if _uses(i, [k])]
    start = substitute(places[0], {k: 0}) if places and k not in places else 0
    if start != 0 and not _uses(start, fold.variables):
        if known(eq(places[0], start - k)):
            fold, start = fold._replace(body=substitute(fold.body, {k: size - 1 - k})), start - size + 1
        if known(start >= 0) and not known(eq(start, 0)):
            body = substitute(fold.body, {k: k - start})
            whole, front = (_from_start(_over(fold, dim, end, body), dim + 1) for end in (start + size, start))
            return _total([whole, _product([_number(-1, fold.sort), front], fold.sort)], fold.sort)
    return _from_start(fold, dim + 1)
