"""Formulas, as immutable and shared trees.

Constants are Python's own `int` and `bool`, so code written for terms also runs on plain numbers. Equal trees are one
object, which makes `is` and `==` structural; `eq` builds the formula. `//` and `%` floor as Python's do, and nothing is
known about their result for a zero divisor.
"""

from __future__ import annotations

import math
import threading
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NoReturn, TypeAlias

INT, BOOL = "Int", "Bool"


class Term:
    """`op` is a key of `BUILDERS`, or one of the three that carry a `name`: symbol, apply and builtin."""

    __slots__ = ("__weakref__", "args", "divides", "name", "op", "order", "size", "sort")
    op: str
    name: str
    sort: str
    args: tuple[Expr, ...]
    order: int  # a digest of the tree: sorts operands the same way in every process
    size: int  # how many operators and symbols it has when written out
    divides: bool  # whether one of them is `//` or `%`

    def __add__(self, other: Int) -> Int:
        return add(self, other)

    def __sub__(self, other: Int) -> Int:
        return add(self, mul(-1, other))

    def __rsub__(self, other: Int) -> Int:
        return add(other, mul(-1, self))

    def __neg__(self) -> Int:
        return mul(-1, self)

    def __mul__(self, other: Int) -> Int:
        return mul(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __floordiv__(self, other: Int) -> Int:
        return floordiv(self, other)

    def __rfloordiv__(self, other: Int) -> Int:
        return floordiv(other, self)

    def __mod__(self, other: Int) -> Int:
        return mod(self, other)

    def __rmod__(self, other: Int) -> Int:
        return mod(other, self)

    def __le__(self, other: Int) -> Bool:
        return le(self, other)

    def __ge__(self, other: Int) -> Bool:
        return le(other, self)

    def __lt__(self, other: Int) -> Bool:
        return not_(le(other, self))

    def __gt__(self, other: Int) -> Bool:
        return not_(le(self, other))

    def __bool__(self) -> NoReturn:
        raise TypeError(f"{self!r} is symbolic, so Python cannot branch on it")

    def __repr__(self) -> str:
        return f"{self.name or self.op}({', '.join(map(repr, self.args))})" if self.args else self.name


Int: TypeAlias = int | Term
Bool: TypeAlias = bool | Term
Expr: TypeAlias = int | bool | Term

_terms: weakref.WeakValueDictionary[tuple[Any, ...], Term] = weakref.WeakValueDictionary()
_creating = threading.Lock()


def _term(op: str, sort: str, args: tuple[Expr, ...], name: str = "") -> Term:
    key = (op, name, sort, args, tuple(map(type, args)))  # the types keep True and 1 apart
    if (known := _terms.get(key)) is not None:
        return known
    term = Term()
    term.op, term.name, term.sort, term.args = op, name, sort, args
    term.order = hash((zlib.crc32(f"{op} {name}".encode()), *map(_order, args)))
    term.size, term.divides = 1, op in ("floordiv", "mod")
    for x in args:
        if isinstance(x, Term):
            term.size += x.size
            term.divides |= x.divides
    with _creating:
        return _terms.setdefault(key, term)


def _order(x: Expr) -> int:
    return x.order if isinstance(x, Term) else 2 * x


def sort_of(x: Expr) -> str:
    return x.sort if isinstance(x, Term) else BOOL if isinstance(x, bool) else INT


def symbol(name: str, sort: str = INT) -> Term:
    return _term("symbol", sort, (), name)


def apply(name: str, sort: str, *args: Expr) -> Term:
    """An uninterpreted function. A sort is Int, Bool, an SMT-LIB sort, or any other word for an uninterpreted one."""
    return _term("apply", sort, args, name)


def builtin(name: str, sort: str, *args: Expr) -> Term:
    """An SMT-LIB operator or literal, passed to Z3 as written: `builtin("fp.add RNE", sort, x, y)`."""
    return _term("builtin", sort, args, name)


def _flatten(op: str, operands: Iterable[Expr]) -> tuple[list[Any], list[Term]]:
    constants, terms = [], []
    for operand in operands:
        for x in operand.args if isinstance(operand, Term) and operand.op == op else (operand,):
            if isinstance(x, Term):
                terms.append(x)
            else:
                constants.append(x)
    return constants, sorted(terms, key=_order)


def _join(op: str, constant: int, unit: int, terms: list[Term]) -> Int:
    args: tuple[Int, ...] = (*terms,) if terms and constant == unit else (constant, *terms)
    return args[0] if len(args) == 1 else _term(op, INT, args)


def add(*operands: Int) -> Int:
    constants, terms = _flatten("add", operands)
    return _join("add", sum(constants), 0, terms)


def mul(*operands: Int) -> Int:
    constants, terms = _flatten("mul", operands)
    return _join("mul", factor, 1, terms) if (factor := math.prod(constants)) else 0


def floordiv(x: Int, d: Int) -> Int:
    if isinstance(x, int) and isinstance(d, int) and d:
        return x // d
    return x if d == 1 else _term("floordiv", INT, (x, d))


def mod(x: Int, d: Int) -> Int:
    if isinstance(x, int) and isinstance(d, int) and d:
        return x % d
    return 0 if d == 1 else _term("mod", INT, (x, d))


def _extreme(pick: Callable[[int, int], int], a: Int, b: Int) -> Int:
    if isinstance(a, int) and isinstance(b, int):
        return pick(a, b)
    return a if a is b else _term(pick.__name__, INT, tuple(sorted((a, b), key=_order)))


def minimum(a: Int, b: Int) -> Int:
    return _extreme(min, a, b)


def maximum(a: Int, b: Int) -> Int:
    return _extreme(max, a, b)


def ite(condition: Bool, then: Any, otherwise: Any) -> Any:
    if isinstance(condition, bool):
        return then if condition else otherwise
    return then if then == otherwise else _term("ite", sort_of(then), (condition, then, otherwise))


def le(a: Int, b: Int) -> Bool:
    if isinstance(a, int) and isinstance(b, int):
        return a <= b
    return a is b or _term("le", BOOL, (a, b))


def eq(a: Expr, b: Expr) -> Bool:
    """Identity in any sort. For floats that is SMT's `=`: one NaN, two zeros."""
    if isinstance(a, int) and isinstance(b, int):
        return a == b
    return a is b or _term("eq", BOOL, tuple(sorted((a, b), key=_order)))


def ne(a: Expr, b: Expr) -> Bool:
    return not_(eq(a, b))


def not_(x: Bool) -> Any:
    if isinstance(x, bool):
        return not x
    return x.args[0] if x.op == "not" else _term("not", BOOL, (x,))


def _connect(op: str, unit: bool, operands: Iterable[Bool]) -> Bool:
    constants, terms = _flatten(op, operands)
    if (not unit) in constants:
        return not unit
    args = tuple(dict.fromkeys(terms))
    return _term(op, BOOL, args) if len(args) > 1 else args[0] if args else unit


def and_(*operands: Bool) -> Bool:
    return _connect("and", True, operands)


def or_(*operands: Bool) -> Bool:
    return _connect("or", False, operands)


def implies(condition: Bool, then: Bool) -> Bool:
    return or_(not_(condition), then)


BUILDERS: dict[str, Callable[..., Expr]] = {
    "add": add,
    "mul": mul,
    "floordiv": floordiv,
    "mod": mod,
    "min": minimum,
    "max": maximum,
    "ite": ite,
    "le": le,
    "eq": eq,
    "not": not_,
    "and": and_,
    "or": or_,
}


def rebuild(term: Term, args: Iterable[Expr]) -> Expr:
    """The same operator on other operands, with constants folded."""
    build = BUILDERS.get(term.op)
    return build(*args) if build else _term(term.op, term.sort, tuple(args), term.name)


def subterms(*roots: Expr) -> Iterator[Term]:
    """Every term under the roots once, operands first."""
    seen: set[Term] = set()
    stack = [(root, False) for root in reversed(roots) if isinstance(root, Term)]
    while stack:
        term, expanded = stack.pop()
        if expanded:
            yield term
        elif term not in seen:
            seen.add(term)
            stack.append((term, True))
            stack.extend((x, False) for x in reversed(term.args) if isinstance(x, Term))


def symbols(*roots: Expr) -> list[Term]:
    return [term for term in subterms(*roots) if term.op == "symbol"]


def substitute(root: Expr, replacements: Mapping[Term, Expr]) -> Any:
    """With a constant for every symbol this evaluates; a term is left where a divisor that matters is zero."""
    done: dict[Expr, Expr] = {}
    for term in subterms(root):
        if term in replacements:
            done[term] = replacements[term]
        elif any(x in done for x in term.args):
            done[term] = rebuild(term, [done.get(x, x) for x in term.args])
    return done.get(root, root)
