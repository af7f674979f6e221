"""What a graph's ShapeEnv enforces at run time, as premises. Trusted. Nothing here adds a guard."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import sympy
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from fxproof.verify._torch import backed_hints
from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.terms import Bool, Expr, Term, eq, le, symbols
from fxproof.verify.shapes.sympy_terms import Reader, Untranslatable, to_sympy

__all__ = [
    "EXAMPLE_STRIDES",
    "MAX_SIZE",
    "SIZE_ARITHMETIC",
    "Untranslatable",
    "conditions_of",
    "is_exported",
    "premises_of",
    "premises_of_env",
    "shape_env_of",
    "sympy_of",
    "term_of",
    "traced_values",
]

MAX_SIZE = 2**63 - 1
# How torch computes each integer operator of a term on SymInts.
SIZE_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "min": torch.sym_min,
    "max": torch.sym_max,
}
UNBACKED_GUESS = 3
EXAMPLE_STRIDES = "the inputs have the example's strides"  # what an exported program takes on trust
_SYMBOLIC = (torch.SymInt, torch.SymBool, torch.SymFloat)


def term_of(value: Any) -> Expr:
    """An int, bool, SymInt, SymBool or sympy expression, as Python would evaluate it."""
    if isinstance(value, int):
        return value
    if isinstance(value, _SYMBOLIC):
        value = getattr(value.node, "expr", value)
    if not isinstance(value, sympy.Basic):
        raise Untranslatable(f"{value!r} is neither an integer nor a condition")
    return _read(value)


@lru_cache(maxsize=4096, typed=True)
def _read(expr: sympy.Basic) -> Expr:
    return Reader(in_python=True).read(expr)


def sympy_of(term: Expr, shape_env: ShapeEnv | None) -> Any:
    """The term over the ShapeEnv's own symbols, whose assumptions sympy may use to fold it."""
    known = shape_env.var_to_range if shape_env else ()
    return to_sympy(term, {x.name: x for x in known if isinstance(x, sympy.Symbol)})


def _leaves(node: fx.Node) -> list[Any]:
    leaves: list[Any] = []
    fx.node.map_aggregate(node.meta.get("val", node.meta.get("example_value")), leaves.append)
    return leaves


def shape_env_of(gm: fx.GraphModule) -> ShapeEnv | None:
    for node in gm.graph.nodes:
        for value in _leaves(node):
            holder = value.node if isinstance(value, _SYMBOLIC) else getattr(value, "fake_mode", None)
            if (env := getattr(holder, "shape_env", None)) is not None:
                return env
    return None


def is_exported(gm: fx.GraphModule) -> bool:
    """Exporting leaves the first mark in the metadata, and loading a saved program the second."""
    return hasattr(gm, "range_constraints") or bool({"inline_constraints", "treespec_namedtuple_fields"} & {*gm.meta})


def traced_values(env: ShapeEnv) -> dict[str, int]:
    """Of the symbols that come from inputs. For a derived dim, a loaded program records only the value of `2*n`."""
    values: dict[str, int] = {}
    for size, value in backed_hints(env).items():
        if isinstance(value, sympy.Integer) and size.is_Symbol:
            values[size.name] = int(value)
        elif isinstance(value, sympy.Integer) and len(size.free_symbols) == 1:
            (x,) = size.free_symbols
            offset, multiple = size.as_coeff_Add()
            scale, rest = multiple.as_coeff_Mul()
            if rest == x and not env.is_unbacked_symint(x):
                values.setdefault(x.name, int((value - offset) / scale))
    return values


def premises_of(gm: fx.GraphModule, data_dependent: bool = True) -> Premises:
    """Without `data_dependent`, nothing comes from runtime assertions or is said of unbacked symbols."""
    env = shape_env_of(gm)
    if env is None:
        return Premises(())
    sources = gm.graph.find_nodes(op="placeholder")
    if any(x not in backed_hints(env) for x in env.var_to_range):
        sources += [node for node in gm.graph.nodes if node.meta.get("unbacked_bindings")]
    tensors = [x for node in sources for x in _leaves(node) if isinstance(x, torch.Tensor) and not x.is_nested]
    shapes: list[Any] = [n for x in tensors for n in x.shape]
    sizes = [getattr(n.node, "expr", None) for n in shapes if isinstance(n, torch.SymInt)]
    # An assertion inside a branch lands in the same ShapeEnv, but is checked only when that branch runs.
    branches = (torch.ops.higher_order.cond, torch.ops.higher_order.while_loop)
    data_dependent &= not any(gm.graph.find_nodes(op="call_function", target=op) for op in branches)
    return premises_of_env(env, sizes, data_dependent=data_dependent, exported=is_exported(gm))


def premises_of_env(
    env: ShapeEnv, sizes: Iterable[Any] = (), *, data_dependent: bool = True, exported: bool = False
) -> Premises:
    """`sizes` are sympy expressions known to be sizes of tensors."""
    # Export traces its assertions, and a loaded program's symbols have no source for a guard to read.
    exported = exported or env.settings.trace_asserts or (bool(backed_hints(env)) and not env.var_to_sources)
    hints = traced_values(env)
    assertions = [assertion.expr for group in env.deferred_runtime_asserts.values() for assertion in group]
    sizes = dict.fromkeys([*sizes, *(x for x, sources in env.var_to_sources.items() if any(map(_is_size, sources)))])
    asserted = set() if data_dependent else {x for expr in assertions for x in expr.free_symbols}
    conditions: list[Bool] = []
    for expr, limits in env.var_to_range.items():
        with suppress(Untranslatable):
            conditions += _range(env, expr, limits, exported, expr in asserted)
    bounded = {c.args[1] for c in conditions if isinstance(c, Term) and isinstance(c.args[0], int) and c.args[0] >= 0}
    for size in sizes:
        with suppress(Untranslatable):
            term = term_of(size)
            conditions += [term in bounded or le(0, term), le(term, MAX_SIZE)]
    for name, value in env.replacements.items():
        with suppress(Untranslatable):
            conditions.append(eq(term_of(name), term_of(value)))
    if not exported:  # an exported graph runs without its guards, unless it is wrapped by `module()`
        conditions += _translatable(guard.expr for guard in env.guards)
    if data_dependent:
        conditions += _translatable(assertions)
    # `divisible` repeats a guard or an assertion, so it is left out.
    if not data_dependent:
        conditions = [c for c in conditions if all(x.name in hints for x in symbols(c))]
    unbacked = {x.name: UNBACKED_GUESS for x in env.var_to_range if x.is_Symbol and x.is_integer}
    return Premises(conditions, unbacked | hints)


def conditions_of(env: ShapeEnv) -> Iterator[sympy.Basic]:
    """Guards and assertions, then the replacements and ranges of backed symbols, which can change without either."""
    yield from (guard.expr for guard in env.guards)
    yield from (check.expr for checks in env.deferred_runtime_asserts.values() for check in checks)
    backed = backed_hints(env)
    yield from (sympy.Eq(x, value, evaluate=False) for x, value in env.replacements.items() if x in backed)
    for x in backed:
        bounds = env.var_to_range[x]
        yield from (sympy.Le(*pair, evaluate=False) for pair in ((bounds.lower, x), (x, bounds.upper)) if _finite(pair))


def _finite(pair: tuple[Any, Any]) -> bool:
    return any(isinstance(x, sympy.Integer) for x in pair)


def _is_size(source: Any) -> bool:
    return getattr(getattr(source, "prop", None), "name", None) == "SIZE"


def _range(env: ShapeEnv, expr: Any, limits: Any, exported: bool, narrowed_by_assertion: bool) -> Iterator[Bool]:
    term = term_of(expr)
    if exported and (expr in env.replacements or not expr.is_Symbol):  # its range was worked out from "at least 2"
        return
    if isinstance(limits.lower, sympy.Integer):
        lower = min(int(limits.lower), 2) if narrowed_by_assertion else int(limits.lower)
        if lower > 2 or not exported or env.is_unbacked_symint(expr):  # export checks no input's bound of 2 or less
            yield le(lower, term)
    if isinstance(limits.upper, sympy.Integer) and not narrowed_by_assertion:
        yield le(term, int(limits.upper))


def _translatable(conditions: Iterable[Any]) -> Iterator[Any]:
    """Dropping a condition only weakens the premises."""
    for condition in conditions:
        for part in sympy.And.make_args(condition):
            with suppress(Untranslatable):
                yield term_of(part)
