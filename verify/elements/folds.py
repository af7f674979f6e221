"""Terms that depend on a whole range of elements: reductions, scans, products of matrices, softmax.

A fold is a function of its kind, its extras, and the sequence of its body's values in row-major order. That alone
makes two folds equal when their operands are. The kinds named here obey more laws, which `axioms` and `sums` use.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fxproof.verify.arith.terms import Expr, Int, Term, apply, substitute, subterms, symbols
from fxproof.verify.scope import Index, fresh_index

EXACT_SUM, EXACT_PRODUCT, ANY, MAX, MIN = "sum", "exact product", "any", "max", "min"
POSITION = "position of "  # starts the kinds whose value is a position in the sequence
_PREFIX = "fold "


class Fold(NamedTuple):
    kind: str
    sort: str
    variables: Index
    extents: Index
    body: Any
    extras: tuple[Expr, ...] = ()

    def term(self) -> Term:
        name = f"{_PREFIX}{len(self.variables)} {self.kind}"
        return apply(name, self.sort, *self.variables, *self.extents, self.body, *self.extras)

    def at(self, index: Sequence[Int]) -> Any:
        return substitute(self.body, dict(zip(self.variables, index, strict=True)))  # type: ignore[arg-type]


def fold(kind: str, sort: str, extents: Sequence[Int], body: Callable[[Index], Any], *extras: Expr) -> Term:
    index = fresh_index(extents)
    kept = [(i, size) for i, size in zip(index, extents, strict=True) if isinstance(i, Term)]
    return Fold(kind, sort, tuple(i for i, _ in kept), tuple(size for _, size in kept), body(index), extras).term()


def together(*elements: Expr) -> Term:
    """The body of a fold over several rows at once."""
    return apply("together", "Elements", *elements)


def parse(x: Expr) -> Fold | None:
    if not isinstance(x, Term) or x.op != "apply" or not x.name.startswith(_PREFIX):
        return None
    _, count, kind = x.name.split(" ", 2)
    n = int(count)
    return Fold(kind, x.sort, x.args[:n], x.args[n : 2 * n], x.args[2 * n], x.args[2 * n + 1 :])


def outside_bodies(*roots: Expr) -> list[Term]:
    """The terms under the roots, leaving out the bodies of folds, where variables are bound."""
    seen: dict[Term, None] = {}
    stack = list(roots)
    while stack:
        x = stack.pop()
        if isinstance(x, Term) and x not in seen:
            seen[x] = None
            inner = parse(x)
            stack.extend((*inner.extents, *inner.extras) if inner else x.args)
    return list(seen)


def bound_variables(root: Expr) -> set[Int]:
    return {k for x in subterms(root) if (inner := parse(x)) for k in inner.variables}


def uses(x: Expr, variables: Sequence[Int]) -> bool:
    return any(y in variables for y in symbols(x))


def slope(x: Expr, k: Term) -> int | None:
    """`c`, when `x` is `c * k` plus terms without `k`."""
    if not isinstance(x, Term) or not uses(x, [k]):
        return 0
    if x.op == "add":
        slopes = [slope(y, k) for y in x.args]
        return None if None in slopes else sum(c or 0 for c in slopes)
    if x.op == "mul" and len(x.args) == 2 and isinstance(x.args[0], int) and (c := slope(x.args[1], k)) is not None:
        return x.args[0] * c
    return 1 if x is k else None
