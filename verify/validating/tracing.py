"""Traces one side to ATen in a ShapeEnv of its own, and keeps everything that the trace took for granted."""

from __future__ import annotations

import functools
import logging
import operator
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.overrides import TorchFunctionMode

from fxproof.verify._torch import sympy_functions
from fxproof.verify.arith.terms import Term, le, symbol
from fxproof.verify.replay import _torch
from fxproof.verify.replay._torch_modes import compile_lock
from fxproof.verify.replay.form import Form, TensorForm, is_data_dependent
from fxproof.verify.replay.generators import is_transparent, seeded
from fxproof.verify.replay.observation import Path, describe_error, leaves_by_path, output_name
from fxproof.verify.shapes.shape_env import SIZE_ARITHMETIC, conditions_of
from fxproof.verify.validating.held_reads import contents_hidden
from fxproof.verify.validating.python_state import PythonState

_UNUSUAL_SEED = 0x5EED_F00D
_TRACED = Tensor | torch.SymInt | torch.SymBool | torch.SymFloat | int | float
_PLAIN = str | bytes | complex | torch.dtype | torch.device | None


class Untraceable(Exception):
    """The message completes "it cannot be traced: "."""


@dataclass(frozen=True)
class Trace:
    gm: fx.GraphModule  # takes the form's varying leaves, and returns a flat tuple
    conditions: tuple[sympy.Basic, ...]  # the graph stands for the callable only where all of these hold
    results: Mapping[Path, Any]  # each leaf of the result that the graph does not return, and `...` for each it does
    gradient_flow: tuple[Any, ...]  # which outputs require a gradient, and how many ops stop one


def trace(fn: Callable[..., Any], form: Form, point: Mapping[str, int]) -> Trace:
    """Traces `fn` on symbolic arguments of this form. It takes the branches that it would take at `point`."""
    mode = _torch.new_fake_mode()
    env: Any = mode.shape_env
    divisors: list[sympy.Basic] = []
    results: dict[Path, Any] = {}
    flow = _GradientStops()

    def note_divisor(func: Any, operands: tuple[Any, ...]) -> None:
        if func in (operator.floordiv, operator.mod, operator.truediv) and isinstance(operands[1], torch.SymInt):
            divisors.append(sympy.Ne(_torch.expr_of(operands[1]), 0))
        if func is operator.floordiv:
            divisors.extend(_for_nested_division(operands[0], operands[1], point))

    def flat(*fakes: Any) -> tuple[Any, ...]:
        _torch.watch_symbolic_arithmetic(note_divisor)
        args = form.arguments(fakes)
        state = PythonState([("itself", fn), *(("an argument", x) for x in args)])
        try:
            with flow, contents_hidden(mode):
                results.update(leaves_by_path(fn(*args)))
        finally:
            changed, filled = state.restore(), state.clear_filled_caches()
        if filled:
            raise Untraceable(f"it fills the cache of {filled[0]}; call it once first")
        if changed:
            raise Untraceable(f"it changes Python state in {changed[0]}, which a graph does not record")
        for path, leaf in results.items():
            if not isinstance(leaf, _TRACED | _PLAIN):
                raise Untraceable(f"{output_name(path)} is a {type(leaf).__name__}, which cannot be compared")
        return tuple(leaf for leaf in results.values() if isinstance(leaf, _TRACED))

    try:
        # make_fx patches torch for the whole process, which is why Dynamo too traces under this lock.
        with compile_lock, _quietly(), torch.set_grad_enabled(torch.is_grad_enabled()):
            with mode:
                fakes = _fakes(form, point, env)
            with nullcontext() if is_transparent(fn) else _generator_untouched():
                gm = _torch.trace_symbolic(flat, mode, fakes)
    except Untraceable:
        raise
    except Exception as error:
        raise Untraceable(_explain(error)) from error
    needs_gradient = tuple(isinstance(leaf, Tensor) and leaf.requires_grad for leaf in results.values())
    return Trace(
        form.name_inputs(gm),
        tuple(dict.fromkeys(x for x in (*conditions_of(env), *divisors) if x is not sympy.true)),
        {path: ... if isinstance(leaf, _TRACED) else leaf for path, leaf in results.items()},
        (needs_gradient, flow.stops if any(needs_gradient) else 0),
    )


def _for_nested_division(dividend: Any, divisor: Any, point: Mapping[str, int]) -> Iterator[sympy.Basic]:
    """Torch takes `a // b // c` for `a // (b * c)`, with no guard, though that needs a positive `c`."""
    if isinstance(dividend, torch.SymInt) and _torch.expr_of(dividend).has(sympy_functions.FloorDiv):
        expr = _torch.expr_of(divisor) if isinstance(divisor, torch.SymInt) else sympy.sympify(divisor)
        if expr.subs({x: point[x.name] for x in expr.free_symbols if x.name in point}).is_negative:
            raise Untraceable("it divides a quotient by a negative number, which torch simplifies wrongly")
        yield sympy.Ge(expr, 0)


def _fakes(form: Form, point: Mapping[str, int], env: ShapeEnv) -> list[Any]:
    if unhinted := [name for name in form.symbols if name not in point or is_data_dependent(name)]:
        raise Untraceable(f"the size {unhinted[0]} of an input depends on data")
    symints = {}
    for name in form.symbols:
        least = next((n for n in (2, 0) if le(n, symbol(name)) in form.conditions), None)
        symints[name] = _torch.new_symint(env, name, point[name], least)

    def symbolic(x: Any) -> Any:
        if not isinstance(x, Term):
            return x
        return symints[x.name] if x.op == "symbol" else functools.reduce(SIZE_ARITHMETIC[x.op], map(symbolic, x.args))

    def fake(t: TensorForm) -> Tensor:
        sizes, strides, offset = [*map(symbolic, t.sizes)], [*map(symbolic, t.strides)], symbolic(t.offset)
        span = 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides)) if 0 not in t.sizes else 0
        storage = torch.empty(offset + span, dtype=t.dtype, device=t.device)
        if t.requires_grad and not t.is_leaf:
            with torch.enable_grad():
                return storage.requires_grad_().clone().as_strided(sizes, strides, offset)
        return storage.as_strided(sizes, strides, offset).detach().requires_grad_(t.requires_grad)

    leaves = (form.leaves[k] for k in form.varying)
    return [fake(leaf) if isinstance(leaf, TensorForm) else symbolic(leaf) for leaf in leaves]


class _GradientStops(TorchFunctionMode):
    """Counts the calls that turn a tensor that requires a gradient into a float tensor that does not."""

    stops = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and result.is_floating_point() and not result.requires_grad:
            name = getattr(func, "__name__", "").partition(".")[0]
            reads_values = not name.endswith("_like") and not name.startswith("new_") and name not in ("to", "type_as")
            operands = _torch.tree_leaves((args, kwargs))
            self.stops += reads_values and any(isinstance(x, Tensor) and x.requires_grad for x in operands)
        return result


@contextmanager
def _generator_untouched() -> Iterator[None]:
    with seeded(_UNUSUAL_SEED):
        state = torch.get_rng_state()
        yield
        if not torch.equal(state, torch.get_rng_state()):
            raise Untraceable("it sets the state of the random generator, which a graph does not record")


@contextmanager
def _quietly() -> Iterator[None]:
    """Torch logs a traceback for each fake op that raises."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


def _explain(error: Exception) -> str:
    if type(error).__name__ in ("GuardOnDataDependentSymNode", "DataDependentOutputException"):
        return "its Python code depends on the values in a tensor"
    return f"tracing it raises {describe_error(error)}"
