"""The table of meanings, and how a call's arguments reach one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any, TypeVar

import torch

from fxproof.verify._torch import OpOverload, schema_of
from fxproof.verify.arith.terms import apply
from fxproof.verify.scope import NoMeaning, covers, scope
from fxproof.verify.tensors.tensor import Tensor

aten, prims = torch.ops.aten, torch.ops.prims
F = TypeVar("F", bound=Callable[..., Any])


class ZeroSign(Enum):
    """What becomes of a change in the sign of a zero in an operand."""

    SEEN = auto()  # it may change the result in any way
    KEPT = auto()  # it changes at most the signs of zeros in the result
    KEPT_IN_FIRST = auto()  # KEPT for the first argument, SEEN for the others
    LOST = auto()  # it changes nothing


@dataclass(frozen=True, eq=False)
class Meaning:
    compute: Callable[..., Any]  # from Tensors and scalars to a Tensor, a scalar or a tuple of them
    zero_sign: ZeroSign = ZeroSign.SEEN
    factory: bool = False  # reads no element of any operand
    given: bool = False  # a user supplied it


MEANINGS: dict[Any, Meaning] = {}

# Values that change nothing, beside each argument's default.
_HARMLESS = {"layout": torch.strided, "pin_memory": False, "requires_grad": False}
REQUIRED: Any = object()


def means(*ops: Any, zero_sign: ZeroSign = ZeroSign.SEEN, factory: bool = False) -> Callable[[F], F]:
    """Gives ops a meaning. An argument goes to the parameter of its name, else to the one in its position."""

    def register(compute: F) -> F:
        MEANINGS.update(dict.fromkeys(ops, Meaning(compute, zero_sign, factory)))
        return compute

    return register


@cache
def signature(op: OpOverload) -> Mapping[str, Any]:
    """Each argument's name and default."""
    defaults = {a.name: a.default_value if a.has_default_value() else REQUIRED for a in schema_of(op).arguments}
    return {name: tuple(x) if isinstance(x, list) else x for name, x in defaults.items()}


def bind(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
    """Every argument in the schema's order. What has no schema keeps its keywords, as a last argument."""
    if not isinstance(op, OpOverload):
        return (*args, dict(kwargs)) if kwargs else tuple(args)
    defaults = signature(op)
    rest = list(defaults.items())[len(args) :]
    bound = (*args, *[kwargs.get(name, default) for name, default in rest])
    if len(bound) > len(defaults) or any(x is REQUIRED for x in bound) or (kwargs and kwargs.keys() - dict(rest)):
        raise TypeError(f"the arguments do not fit {schema_of(op)}")
    return bound


@cache
def _takes_all(compute: Callable[..., Any]) -> bool:
    return inspect.getfullargspec(compute).varargs is not None


@cache
def _parameters(op: OpOverload, compute: Callable[..., Any]) -> list[str | None]:
    """The parameter that takes each argument, if any does."""
    parameters, names = inspect.signature(compute).parameters, signature(op)
    spare = [None if p.name in names or p.kind is p.KEYWORD_ONLY else p.name for p in parameters.values()]
    spare += [None] * len(names)
    arguments = schema_of(op).arguments
    return [a.name if a.name in parameters else None if a.kwarg_only else spare[k] for k, a in enumerate(arguments)]


def call_meaning(op: Any, meaning: Meaning, args: Sequence[Any]) -> Any:
    """Every argument counts: one that the meaning does not read must have a value that changes nothing."""
    if not isinstance(op, OpOverload):
        covers(not any(isinstance(x, dict) for x in args), "keyword arguments")
        return meaning.compute(*args)
    results = meaning.compute(*args) if _takes_all(meaning.compute) else meaning.compute(**_read(op, meaning, args))
    if scope().nan_bits and not meaning.factory and op is not aten.clone.default:
        return tuple(_own_nans(op, x) for x in results) if isinstance(results, tuple) else _own_nans(op, results)
    return results


def _read(op: OpOverload, meaning: Meaning, args: Sequence[Any]) -> dict[str, Any]:
    read = {}
    for (name, default), parameter, x in zip(
        signature(op).items(), _parameters(op, meaning.compute), args, strict=True
    ):
        if parameter:
            read[parameter] = x
        elif not any(type(x) is type(y) and x == y for y in (default, _HARMLESS.get(name, default))):
            raise NoMeaning(f"{name}={x}")
    return read


def _own_nans(op: OpOverload, x: Any) -> Any:
    """Many bfloat16 kernels pass through float32, even those that only move elements, and so change a NaN's bits."""
    if not isinstance(x, Tensor) or x.dtype is not torch.bfloat16 or x.base is not None:
        return x
    return Tensor(x.layout, lambda i: apply(f"NaN as {op} leaves it", x[i].sort, x[i]))
