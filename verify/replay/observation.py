"""Runs a callable on a copy of its arguments, and compares what two such runs let a caller see."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import combinations
from typing import Any, TypeAlias

import torch
from torch import Tensor

from fxproof.verify.replay._torch import storage_id, tree_leaves, tree_map, version_of
from fxproof.verify.replay.generators import seeded
from fxproof.verify.verdict import Contract, Part

Path: TypeAlias = tuple[Any, ...]

# The relative error that a few dozen roundings leave, by the spacing of the type.
_ROUNDING = ((1e-10, 1e-9), (1e-6, 1e-4), (1e-3, 1e-2), (math.inf, 6e-2))


@dataclass(frozen=True)
class Observation:
    inputs: tuple[Any, ...]  # the leaves of the arguments, then the `state` tensors, as the run left them
    outputs: Mapping[Path, Any]
    storages: tuple[int | None, ...]  # of each input, then of each output
    generators: tuple[Tensor, ...]
    error: Exception | None = None


@dataclass(frozen=True)
class Difference:
    """`kind` is raises, arity, dtype, device, shape, value, mutation, alias, stride, gradient or generator."""

    part: Part
    kind: str
    where: str  # "output", "output[1]", "input 0"
    before: Any
    after: Any
    index: tuple[int, ...] | None = None
    rounding: bool = False  # no larger than rounding explains
    faint: bool = False  # `==` on the results misses it: a zero's sign, the generator, the nesting of the outputs

    def __str__(self) -> str:
        if self.kind == "raises":
            return f"before {self.before} and after {self.after}"
        if self.kind == "generator":
            return "the two sides leave the random generator in different states"
        at = f" at {list(self.index)}" if self.index else ""
        verb = {"value": "is", "mutation": "ends up as", "alias": "are", "stride": "has strides", "arity": "is"}
        subject = f"{self.where}{at} {verb.get(self.kind, f'has {self.kind}')}"
        return f"{subject} {self.before} before and {self.after} after"


def copy_arguments(args: Sequence[Any]) -> tuple[Any, ...]:
    """Copies the tensors in `args` with their strides, offsets and shared storage."""
    storages: dict[int, torch.UntypedStorage] = {}
    twins: dict[int, Tensor] = {}

    def twin_of(x: Tensor) -> Tensor:
        if x.layout != torch.strided:
            return x.detach().clone()
        if (key := storage_id(x)) not in storages:
            storages[key] = x.untyped_storage().clone()
        twin = torch.empty(0, dtype=x.dtype, device=x.device).set_(
            storages[key], x.storage_offset(), x.shape, x.stride()
        )
        return twin.conj() if x.is_conj() else twin

    def copy(x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        if id(x) not in twins:
            twins[id(x)] = twin_of(x).requires_grad_(x.requires_grad and x.is_leaf)
        return twins[id(x)]

    return tuple(copy(x) if isinstance(x, Tensor | int) else tree_map(copy, x) for x in args)


def leaves_by_path(value: Any, path: Path = ()) -> dict[Path, Any]:
    """Flattens a result. Lists, tuples and named tuples count as one kind of sequence."""
    children: Iterable[tuple[Any, Any]]
    if isinstance(value, tuple | list):
        children = enumerate(value)
    elif isinstance(value, Mapping):
        children = sorted(value.items(), key=lambda item: repr(item[0]))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        children = ((field.name, getattr(value, field.name)) for field in dataclasses.fields(value))
    else:
        return {path: value}
    return {at: leaf for key, child in children for at, leaf in leaves_by_path(child, (*path, key)).items()}


def observe(
    fn: Callable[..., Any], args: Sequence[Any], *, state: Sequence[Tensor] = (), own: torch.Generator | None = None
) -> Observation:
    """Calls `fn` on a copy of `args`. An exception is recorded, not raised.

    `state` lists tensors that `fn` holds and may write to, such as a module's buffers. They are put back afterwards.
    The process's generators are seeded for the call, unless `fn` draws only from `own`.
    """
    args = copy_arguments(args)
    inputs = [leaf for x in args for leaf in ((x,) if isinstance(x, Tensor | int) else tree_leaves(x))]
    saved = [(held, version_of(held), held.detach().clone()) for held in state]
    outputs, error = {}, None
    devices = (x.device for x in inputs if isinstance(x, Tensor))
    with seeded(0, devices) if own is None else nullcontext(lambda: (own.get_state(),)) as generator_states:
        try:
            with torch.set_grad_enabled(torch.is_grad_enabled()):  # a Dynamo graph may switch it
                outputs = leaves_by_path(fn(*args))
        except Exception as raised:
            error = raised
        finally:
            storages = tuple(map(_held_storage, (*inputs, *state, *outputs.values())))
            if state:
                *final, copies = copy_arguments([*state, list(outputs.values())])
                inputs, outputs = inputs + final, dict(zip(outputs, copies, strict=True))
            for held, version, contents in saved:
                if version_of(held) != version or not torch.equal(held, contents):
                    held.data.copy_(contents)
        return Observation(tuple(inputs), outputs, storages, generator_states(), error)


def _held_storage(x: Any) -> int | None:
    return storage_id(x) if isinstance(x, Tensor) and x.layout == torch.strided and x.numel() else None


def compare(
    before: Observation,
    after: Observation,
    contract: Contract | str = Contract.VALUE,
    *,
    tolerant: bool = False,
    final_outputs: bool = True,
    output_strides: bool = True,
) -> Difference | None:
    """The plainest thing that a caller could see change, or None. Two runs that both raise do not differ.

    `tolerant` lets rounding and the sign of a zero pass, but never a NaN or an infinity on one side only. `fast` is
    tolerant and looks only at elements that are finite on both sides. Under `value`, the sign of a zero counts in the
    inputs, and in the outputs unless they are final.
    """
    contract = Contract(contract)
    if before.error or after.error:
        if before.error and after.error:
            return None
        return Difference(Part.DEFINED, "raises", "the call", _outcome(before), _outcome(after))
    if len(before.outputs) != len(after.outputs):
        return Difference(Part.SHAPE, "arity", "the number of outputs", len(before.outputs), len(after.outputs))
    names = [f"input {k}" for k in range(len(before.inputs))] + [output_name(path) for path in before.outputs]
    old, new = ([*side.inputs, *side.outputs.values()] for side in (before, after))
    lenient = tolerant or contract is Contract.FAST
    minor = []
    for k, (where, a, b) in enumerate(zip(names, old, new, strict=True)):
        written = k < len(before.inputs)
        signed = not lenient and (written or contract is Contract.EXACT or not final_outputs)
        found = compare_values(where, a, b, signed_zeros=signed, finite_only=contract is Contract.FAST)
        if found and written and found.kind == "value":
            found = dataclasses.replace(found, part=Part.ALIAS, kind="mutation")
        if found and not found.rounding:
            return found
        if found and not lenient:
            minor.append(found)
    laid_out = names if output_strides else names[: len(before.inputs)]
    if found := _aliasing(names, before.storages, after.storages) or _layouts(laid_out, old, new):
        return found
    if list(before.outputs) != list(after.outputs):
        nesting = (", ".join(map(output_name, side.outputs)) for side in (before, after))
        return Difference(Part.SHAPE, "arity", "the result", next(nesting), next(nesting), faint=True)
    if minor:
        return min(minor, key=lambda difference: difference.faint)
    if not all(map(torch.equal, before.generators, after.generators)):
        return Difference(Part.ALIAS, "generator", "the random generator", None, None, faint=True)
    return None


def output_name(path: Path) -> str:
    return "output" + "".join(f"[{key!r}]" for key in path)


def _outcome(run: Observation) -> str:
    return f"raises {describe_error(run.error)}" if run.error else "returns"


def describe_error(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__} ({first_line[:200]})"


def _aliasing(names: Sequence[str], old: Sequence[int | None], new: Sequence[int | None]) -> Difference | None:
    def first_holders(storages: Sequence[int | None]) -> list[int]:
        first: dict[int, int] = {}
        return [k if storage is None else first.setdefault(storage, k) for k, storage in enumerate(storages)]

    a, b = first_holders(old), first_holders(new)
    if a == b:
        return None
    i, j = next((i, j) for i, j in combinations(range(len(a)), 2) if (a[i] == a[j]) != (b[i] == b[j]))
    relation = ("in one storage" if holders[i] == holders[j] else "separate" for holders in (a, b))
    return Difference(Part.ALIAS, "alias", f"{names[j]} and {names[i]}", next(relation), next(relation))


def _layouts(names: Sequence[str], old: Sequence[Any], new: Sequence[Any]) -> Difference | None:
    for where, a, b in zip(names, old, new):
        if _held_storage(a) is None or a.stride() == b.stride():
            continue
        if any(size > 1 and s != t for size, s, t in zip(a.shape, a.stride(), b.stride(), strict=True)):
            return Difference(Part.LAYOUT, "stride", where, a.stride(), b.stride())
    return None


def compare_values(
    where: str, a: Any, b: Any, *, signed_zeros: bool, finite_only: bool = False, tolerance: float | None = None
) -> Difference | None:
    """Compares two leaves by type, shape and elements, and points at a gross difference if there is one.

    `tolerance` is the relative error that counts as rounding; by default, that of the leaves' dtype.
    """
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        for kind in ("dtype", "device", "layout"):
            if getattr(a, kind) != getattr(b, kind):
                return Difference(Part.SHAPE, kind, where, getattr(a, kind), getattr(b, kind))
        if a.shape != b.shape:
            return Difference(Part.SHAPE, "shape", where, tuple(a.shape), tuple(b.shape))
        return None if a.is_meta else _elements(where, _plain(a), _plain(b), signed_zeros, finite_only, tolerance)
    if type(a) is not type(b):
        return Difference(Part.SHAPE, "dtype", where, type(a).__name__, type(b).__name__)
    if isinstance(a, float):
        a, b = (torch.tensor(x, dtype=torch.float64) for x in (a, b))
        return _elements(where, a, b, signed_zeros, finite_only, tolerance)
    if isinstance(a, int | complex | str | bytes | torch.dtype | torch.device) and a != b:
        return Difference(Part.VALUE, "value", where, a, b)
    return None


def rounding_error(dtype: torch.dtype) -> float:
    return next(error for eps, error in _ROUNDING if torch.finfo(dtype).eps <= eps)


def _plain(x: Tensor) -> Tensor:
    x = x.detach() if x.requires_grad else x
    x = x if x.layout == torch.strided else x.to_dense()
    return (torch.view_as_real(x.resolve_conj()) if x.is_complex() else x).cpu()


def _elements(
    where: str, a: Tensor, b: Tensor, signed_zeros: bool, finite_only: bool, tolerance: float | None
) -> Difference | None:
    def at(mask: Tensor, **flags: bool) -> Difference:
        index = tuple(mask.nonzero()[0].tolist())
        return Difference(Part.VALUE, "value", where, a[index].item(), b[index].item(), index, **flags)

    if not a.is_floating_point():
        return None if torch.equal(a, b) else at(a != b)
    bits = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[a.element_size()]
    if torch.equal(a.resolve_neg().view(bits), b.resolve_neg().view(bits)):
        return None
    relative, tiny = tolerance or rounding_error(a.dtype), torch.finfo(a.dtype).tiny
    a, b = a.double(), b.double()
    finite = a.isfinite() & b.isfinite()
    unequal = (a != b) & (finite if finite_only else ~(a.isnan() & b.isnan()))
    if unequal.any():
        # A sum that cancels keeps the error of its terms, so the tensor's typical size counts beside the element's.
        scale = a[finite].abs().mean() if finite.any() else 0
        gross = unequal & ~(finite & ((a - b).abs() <= relative * (a.abs() + scale) + tiny))
        return at(gross) if gross.any() else at(unequal, rounding=True)
    if signed_zeros and (flipped := (a == b) & (a.signbit() != b.signbit())).any():
        return at(flipped, rounding=True, faint=True)
    return None
