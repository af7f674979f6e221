"""Whether torch would accept a call's arguments. A meaning never sees a call that torch's parser refuses."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import torch

from fxproof.verify._torch import OpOverload, schema_of, wraps_numbers
from fxproof.verify.arith.terms import INT, Term
from fxproof.verify.ops.table import bind
from fxproof.verify.tensors.layout import Layout


@cache
def _positional_count(op: Any) -> float:
    return sum(not a.kwarg_only for a in schema_of(op).arguments) if isinstance(op, OpOverload) else float("inf")


def bind_call(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
    if len(args) > _positional_count(op):
        raise TypeError(f"too many positional arguments for {schema_of(op)}")
    return bind(op, args, kwargs)


def fits_schema(op: Any, args: Sequence[Any]) -> bool:
    if not isinstance(op, OpOverload):
        return True
    numbers = wraps_numbers(op)
    return all(
        _fits(a.type, x, numbers, bool(getattr(a, "N", None)))
        for a, x in zip(schema_of(op).arguments, args, strict=True)
    )


def _fits(kind: Any, x: Any, numbers: bool, repeats: bool) -> bool:
    """With `numbers` a Python number may stand for a tensor, and with `repeats` one item for a list."""
    if isinstance(kind, torch.OptionalType):
        return x is None or _fits(kind.getElementType(), x, numbers, repeats)
    if isinstance(kind, torch.ListType):
        items = x if type(x) is tuple else (x,) if repeats else None
        return items is not None and all(_fits(kind.getElementType(), y, False, False) for y in items)
    is_number = isinstance(x, int | float | complex | Term)
    if isinstance(kind, torch.TensorType):
        return type(x) is Layout or (numbers and is_number)
    if isinstance(kind, torch.IntType | torch.SymIntType):
        is_enum = isinstance(x, torch.dtype | torch.layout | torch.memory_format)
        return is_enum or (type(x) is int and -(2**63) <= x < 2**63) or (type(x) is Term and x.sort == INT)
    if isinstance(kind, torch.BoolType):
        return isinstance(x, int)
    return is_number if isinstance(kind, torch.NumberType | torch.FloatType) else type(x) not in (Layout, tuple)
