"""What the functions in torch's sizes, guards and index expressions mean, by name. Trusted.

Torch prints `Mod` and `ModularIndexing` as `%` and `//`, which floor in Python and truncate in a kernel. Here they
have a value only where the two agree, and are uninterpreted elsewhere.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

from fxproof.verify.arith import terms
from fxproof.verify.arith.terms import INT, Bool, Expr, Int, and_, apply, eq, floordiv, ite, le, mod, ne, not_, or_

MAX_POWER = 64


class Function(NamedTuple):
    build: Callable[..., Expr]  # on integers
    arity: int | None  # None: two or more
    divides: bool = False  # by every operand after the first

    def call(self, operands: list[Int], reached: Bool, needs: list[Bool]) -> Any:
        """Adds to `needs` that no divisor is zero when the call is reached."""
        if self.divides:
            needs += [terms.implies(reached, ne(d, 0)) for d in operands[1:]]
        return self.build(*operands)


def as_integer(x: Any) -> Int:
    return x if terms.sort_of(x) == INT else ite(x, 1, 0)


def as_condition(x: Any) -> Any:
    return ne(x, 0) if terms.sort_of(x) == INT else x


def choose(condition: Bool, then: Expr, otherwise: Expr) -> Expr:
    if terms.sort_of(then) != terms.sort_of(otherwise):
        return ite(condition, as_integer(then), as_integer(otherwise))
    return ite(condition, then, otherwise)


def absolute(x: Int) -> Int:
    return terms.maximum(x, -x)


def ceildiv(x: Int, d: Int) -> Int:
    return -floordiv(-x, d)


def truncdiv(x: Int, d: Int) -> Int:
    return ite(eq(le(0, x), le(0, d)), floordiv(x, d), ceildiv(x, d))


def _kernel_mod(x: Int, d: Int) -> Int:
    return ite(or_(and_(le(0, x), le(1, d)), eq(mod(x, d), 0)), mod(x, d), apply("Mod", INT, x, d))


def _modular_indexing(x: Int, d: Int, m: Int) -> Int:
    return ite(and_(le(0, x), le(1, d), le(1, m)), mod(floordiv(x, d), m), apply("ModularIndexing", INT, x, d, m))


def _torch_ceildiv(x: Int, d: Int) -> Int:
    """For a negative divisor torch's result depends on whether sympy sees a common factor."""
    return ite(le(1, d), floordiv(x + d - 1, d), apply("CeilDiv", INT, x, d))


def _is_dense(*args: Int) -> Int:
    """Sizes, then strides. In a stable sort by stride, each stride must be the product of the sizes before it."""
    rank = len(args) // 2
    sizes, strides = args[:rank], args[rank:]
    if rank == 1:
        return ite(or_(eq(strides[0], 1), le(sizes[0], 1)), 1, 0)

    def expected(k: int) -> Int:
        return terms.mul(*(ite(le(strides[j] + int(j > k), strides[k]), sizes[j], 1) for j in range(rank) if j != k))

    return ite(and_(*(or_(eq(sizes[k], 1), eq(strides[k], expected(k))) for k in range(rank))), 1, 0)


FUNCTIONS: dict[str, Function] = {
    "Abs": Function(absolute, 1),
    "Min": Function(lambda *xs: reduce(terms.minimum, xs), None),
    "Max": Function(lambda *xs: reduce(terms.maximum, xs), None),
    "FloorDiv": Function(floordiv, 2, divides=True),
    "CleanDiv": Function(floordiv, 2, divides=True),  # nothing checks its promise of no remainder
    "CeilDiv": Function(_torch_ceildiv, 2, divides=True),
    "PythonMod": Function(mod, 2, divides=True),
    "Mod": Function(_kernel_mod, 2, divides=True),
    "ModularIndexing": Function(_modular_indexing, 3, divides=True),
    "IsNonOverlappingAndDenseIndicator": Function(_is_dense, None),
    "Eq": Function(eq, 2),
    "Ne": Function(ne, 2),
    "Le": Function(le, 2),
    "Lt": Function(lambda a, b: not_(le(b, a)), 2),
    "Ge": Function(lambda a, b: le(b, a), 2),
    "Gt": Function(lambda a, b: not_(le(a, b)), 2),
}
