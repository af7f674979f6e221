"""Meanings that users give to their own ops, as plain torch functions."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from fxproof.verify._torch import OpOverload, OpOverloadPacket, schema_of
from fxproof.verify.ops.interpreter import interpreted
from fxproof.verify.ops.table import MEANINGS, Meaning

F = TypeVar("F", bound=Callable[..., Any])

_given: dict[OpOverload, Callable[..., Any]] = {}


def meaning(op: Any) -> Callable[[F], F]:
    """Declares that a custom op computes what the decorated function does, bit for bit, and nothing else.

    The function takes the op's arguments. Nothing checks the claim, so a proof that rests on it says so.
    """
    overload = _overload(op)
    if obstacle := _obstacle(overload):
        raise ValueError(f"{overload} cannot be given a meaning: {obstacle}")

    def give(function: F) -> F:
        _given[overload] = function
        MEANINGS[overload] = Meaning(lambda *args: interpreted(overload, function, args), given=True)
        return function

    return give


def fingerprint() -> str:
    """Changes when a meaning is given or edited."""
    return "\n".join(sorted(f"{op}: {_source(function)}" for op, function in _given.items()))


def _overload(op: Any) -> OpOverload:
    op = getattr(op, "_opoverload", op)  # what `torch.library.custom_op` returns
    if isinstance(op, OpOverloadPacket):
        names = op.overloads()
        if len(names) != 1:
            raise ValueError(f"{op} has the overloads {', '.join(names)}: give each a meaning of its own")
        op = getattr(op, names[0])
    if not isinstance(op, OpOverload):
        raise TypeError(f"`meaning` takes an op, as in @meaning(torch.ops.mylib.myop), and got {op!r}")
    return op


def _obstacle(op: OpOverload) -> str | None:
    schema = schema_of(op)
    obstacles = {
        "it is one of torch's own ops": op.namespace in ("aten", "prims"),
        "it writes to an argument": schema.is_mutable,
        "it returns a view of an argument": any(x.alias_info for x in (*schema.arguments, *schema.returns)),
        "it draws random numbers": torch.Tag.nondeterministic_seeded in op.tags,
        "it communicates with other processes": "c10d" in op.namespace,
        "it returns nothing, so it is called for its effect": not schema.returns,
    }
    return next((reason for reason, applies in obstacles.items() if applies), None)


def _source(function: Callable[..., Any]) -> str:
    """With the whole file, since the function may call its neighbours, and the numbers that it closes over."""
    function = inspect.unwrap(function)
    if not inspect.isfunction(function):
        return repr(function)
    held = [x for x in inspect.getclosurevars(function).nonlocals.values() if x is not function]
    named = [x if isinstance(x, int | float | str | torch.dtype) else getattr(x, "__qualname__", "") for x in held]
    try:
        lines, start = inspect.findsource(function)
    except OSError:  # typed at a prompt
        code = function.__code__
        return repr((code.co_code, code.co_consts, code.co_names, named))
    return repr((start, named, "".join(lines)))
