"""Runs a plain torch function on symbolic tensors: traces it to ATen, and applies each op's meaning."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import fx

from fxproof.verify._torch import FakeTensorMode, OpOverload, call_bound
from fxproof.verify.arith.sampling import Evaluator
from fxproof.verify.arith.terms import INT, Bool, Expr, Term, and_, substitute, symbol
from fxproof.verify.ops.effects import is_composite, sees_nan_bits, written_arguments
from fxproof.verify.ops.table import MEANINGS, bind, call_meaning
from fxproof.verify.replay import _torch as tracer
from fxproof.verify.scope import NoMeaning, Undecided, covers, scope, surely
from fxproof.verify.shapes.shape_env import conditions_of, term_of
from fxproof.verify.tensors.layout import Layout
from fxproof.verify.tensors.tensor import Tensor


class _Trace(NamedTuple):
    gm: fx.GraphModule  # takes the tensors and the symbolic integers among the arguments
    branch: Bool  # the graph stands for the function only where this holds


def interpreted(op: OpOverload, function: Callable[..., Any], args: Sequence[Any]) -> Any:
    """The results of `function`, which stands for `op`, each in storage of its own."""
    covers(not is_composite(op), "an op that may return its operand")
    layouts = _mapped(args, lambda x: x.layout if isinstance(x, Tensor) else x)
    hints = Evaluator(scope().premises.hints)
    point = tuple((x, hints.attempt(x)) for x in dict.fromkeys(_atoms(layouts)))
    covers(all(hint is not None and x.sort == INT for x, hint in point), "sizes or numbers that are not known")
    gm, branch = _traced(op, function, layouts, repr(layouts), point, torch.get_default_dtype())
    if not surely(branch):
        raise Undecided("a given meaning that branches on sizes")
    covers(scope().nan_bits or not sees_nan_bits(gm), "a given meaning that reads the sign of a NaN")
    results = _run(gm.graph, [x for x in _leaves(args) if isinstance(x, Tensor | Term)])
    return _mapped(results, lambda x: Tensor(x.layout._replace(offset=0), x.element) if isinstance(x, Tensor) else x)


def _run(graph: fx.Graph, inputs: Sequence[Any]) -> Any:
    values = dict(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
    for node in graph.nodes:
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
        if node.op == "output" or node.target is operator.getitem:
            values[node] = args[0] if node.op == "output" else args[0][args[1]]
        elif node.op != "placeholder":
            covers(node.target in MEANINGS and not written_arguments(node.target), f"a meaning that uses {node.target}")
            values[node] = call_meaning(node.target, MEANINGS[node.target], _mapped(bind(node.target, args, kwargs)))
    return values[graph.output_node()]


def _mapped(x: Any, leaf: Callable[[Any], Any] = lambda x: x, kind: type = tuple) -> Any:
    is_nest = isinstance(x, tuple | list) and type(x) is not Layout
    return kind(_mapped(y, leaf, kind) for y in x) if is_nest else leaf(x)


def _leaves(x: Any) -> list[Any]:
    found: list[Any] = []
    _mapped(x, found.append)
    return found


def _factors(x: Any) -> tuple[Any, ...]:
    return x.args if isinstance(x, Term) and x.op == "mul" else (x,)


def _atoms(args: Any) -> list[Term]:
    """The terms that get a symbol each. Products stay products, so that torch sees which strides are contiguous."""
    numbers = (n for x in _leaves(args) for n in ((*x.sizes, *x.strides) if type(x) is Layout else (x,)))
    return [factor for n in numbers for factor in _factors(n) if isinstance(factor, Term)]


def _built(args: Any, value_of: Callable[[Any], Any]) -> Any:
    """The arguments as torch's values. Call it under a fake mode."""

    def number(x: Any) -> Any:
        return math.prod(value_of(y) if isinstance(y, Term) else y for y in _factors(x)) if isinstance(x, Term) else x

    def leaf(x: Any) -> Any:
        if type(x) is not Layout:
            return number(x)
        return torch.empty_strided([*map(number, x.sizes)], [*map(number, x.strides)], dtype=x.dtype, device=x.device)

    return _mapped(args, leaf, list)


def _call(function: Callable[..., Any], op: OpOverload, args: Sequence[Any]) -> Any:
    return call_bound(op, args, lambda _, positional, named: function(*positional, **named))


@lru_cache(maxsize=256)
def _traced(
    op: OpOverload, function: Callable[..., Any], args: Any, _written: str, point: tuple[tuple[Term, int], ...], _: Any
) -> _Trace:
    """The unused parameters complete the cache's key: `args` alone takes 1, 1.0 and True for one value."""
    try:
        with tracer.outside_compile(), torch.no_grad():
            trace = _trace(op, function, args, dict(point))
            _check_layouts(op, function, args, dict(point))
    except NoMeaning:
        raise
    except Exception as error:
        raise NoMeaning(f"a given meaning that raises {type(error).__name__}: {error}") from None
    return trace


def _trace(op: OpOverload, function: Callable[..., Any], args: Any, point: dict[Term, int]) -> _Trace:
    mode = tracer.new_fake_mode()
    env: Any = mode.shape_env
    names = {x: f"s{k}" for k, x in enumerate(point)}
    symints = {x: tracer.new_symint(env, names[x], n, 2 if n > 1 else None) for x, n in point.items()}
    with mode:
        fakes = _leaves(_built(args, symints.__getitem__))
    varies = [type(x) is Layout or isinstance(x, Term) for x in _leaves(args)]

    def flat(*inputs: Any) -> Any:
        varying, flags = iter(inputs), iter(varies)
        return _call(function, op, _mapped(args, lambda x: next(varying) if next(flags) else x, list))

    inputs = [x for x, flag in zip(fakes, varies, strict=True) if flag]
    gm = tracer.trace_symbolic(flat, mode, inputs)
    if any(written_arguments(node.target) for node in gm.graph.nodes if node.op == "call_function"):
        gm = tracer.trace_symbolic(torch.func.functionalize(flat), mode, inputs)
    back: dict[Term, Expr] = {symbol(name): x for x, name in names.items()}
    return _Trace(gm, and_(*(substitute(term_of(condition), back) for condition in conditions_of(env))))


def _check_layouts(op: OpOverload, function: Callable[..., Any], args: Any, point: dict[Term, int]) -> None:
    """Where the op has a fake kernel, the function must lay its results out as that does at the traced sizes."""

    def layouts(callee: Callable[..., Any]) -> list[Any]:
        with FakeTensorMode(allow_fallback_kernels=False):
            results = _leaves(_call(callee, op, _built(args, point.__getitem__)))
        return [(x.shape, x.dtype, x.device, _steps(x)) for x in results if isinstance(x, torch.Tensor)]

    declared = given = layouts(function)
    with suppress(Exception):
        declared = layouts(op)
    covers(given == declared, "a given meaning whose sizes, strides or dtype are not those of the op's fake kernel")


def _steps(x: torch.Tensor) -> list[int]:
    return [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1 and x.numel()]
