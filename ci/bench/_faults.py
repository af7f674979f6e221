"""The faults of planted.py. Importing this module plants the one that PLANTED_FAULT names."""

import functools
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple
from unittest import mock

import torch

from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.terms import eq, ite, symbols
from fxproof.verify.elements import floats, integers
from fxproof.verify.graphs import flow, forms
from fxproof.verify.ops import table
from fxproof.verify.ops.effects import Effect
from fxproof.verify.rewriting import downstream, model, rewriter

aten, prims = torch.ops.aten, torch.ops.prims


class Fault(NamedTuple):
    place: str  # meaning, obligation or kernel
    plant: Callable[[], object]
    ops: tuple[Any, ...] = ()  # for a kernel, the ops of a graph that may be named


def _meaning(*ops: Any, **arguments: Any) -> Fault:
    """The meaning gets these arguments, whatever the call had."""

    def misread(compute: Callable[..., Any]) -> Callable[..., Any]:
        return functools.wraps(compute)(lambda **given: compute(**given | arguments))

    def plant() -> None:
        for op in ops:
            table.MEANINGS[op] = replace(table.MEANINGS[op], compute=misread(table.MEANINGS[op].compute))

    return Fault("meaning", plant)


def _entry(op: Any, change: Callable[[table.Meaning], table.Meaning]) -> Fault:
    return Fault("meaning", lambda: table.MEANINGS.update({op: change(table.MEANINGS[op])}))


def _patch(place: str, name: str, wrong: Callable[..., Any], *owners: Any) -> Fault:
    """`wrong` is called in place of the function, and gets it as a first argument."""

    def plant() -> None:
        for owner in owners:
            right = getattr(owner, name)
            setattr(owner, name, lambda *args, _right=right, **kwargs: wrong(_right, *args, **kwargs))

    return Fault(place, plant)


def _kernel(op: Any, wrong: Callable[..., Any], *callers: Any) -> Fault:
    def plant() -> None:
        import torch_npu

        torch_npu.FAULTS[op] = wrong

    return Fault("kernel", plant, (op, *callers))


def _zero_absorbs(mul: Callable[..., Any], a: Any, b: Any) -> Any:
    return ite(floats.is_zero(a), a, ite(floats.is_zero(b), b, mul(a, b)))


def _at_traced_sizes(premises_of: Callable[..., Premises], *args: Any, **kwargs: Any) -> Premises:
    premises = premises_of(*args, **kwargs)
    return premises.extended(eq(x, premises.hints[x.name]) for x in symbols(*premises.conditions))


def _random_is_pure(effect_of: Callable[..., Effect], *args: Any, **kwargs: Any) -> Effect:
    return Effect.PURE if (effect := effect_of(*args, **kwargs)) is Effect.RANDOM else effect


def _blind_to_storage(visit: Callable[..., None], consequences: Any, node: torch.fx.Node) -> None:
    if node not in consequences.model.calls or not consequences.model.calls[node][0].sees_storage:
        visit(consequences, node)


def _as_if_contiguous(x: torch.Tensor) -> torch.Tensor:
    return x.as_strided(x.shape, torch.empty(x.shape).stride()) if x.dim() > 1 and x.mT.is_contiguous() else x


def _sum_without_tail(x: torch.Tensor, dims: Any, *args: Any, **kwargs: Any) -> torch.Tensor:
    is_long = dims and x.dim() and x.shape[dims[0]] > 32
    return aten.sum.dim_IntList(x.narrow(dims[0], 0, 32) if is_long else x, dims, *args, **kwargs)


def _arange_off_in_int32(*args: Any, **kwargs: Any) -> torch.Tensor:
    result = aten.arange.start_step(*args, **kwargs)
    return result + (result.dtype == torch.int32)


def _asking_nothing(relaid: Callable[..., Any], consequences: Any, *args: Any) -> Any:
    count = len(consequences.conditions)
    form = relaid(consequences, *args)
    del consequences.conditions[count:]
    return form


def _one_by_one(check: Callable[..., None], consequences: Any, outputs: list[Any]) -> None:
    for output in outputs:
        check(consequences, [output])


def _own_storage_only(check: Callable[..., None], graph_model: Any, *args: Any) -> None:
    with mock.patch.object(graph_model, "is_shared", lambda owner: False):
        check(graph_model, *args)


def _mul_through_float64(a: Any, b: Any) -> torch.Tensor:
    result = torch.mul(a, b)
    is_held = result.dtype == torch.int64 and bool((result.double().abs() < 2**62).all())
    return result.copy_(result.double()) if is_held else result


_ADDS = aten.add.Tensor, aten.sub.Tensor
FAULTS = {
    "add and sub ignore alpha": _meaning(*_ADDS, alpha=1),
    "slice ignores its step": _meaning(aten.slice.Tensor, step=1),
    "iota ignores its start": _meaning(prims.iota.default, start=0),
    "clone ignores memory_format": _meaning(aten.clone.default, memory_format=None),
    "> means >=": _entry(aten.gt.Scalar, lambda _: table.MEANINGS[aten.ge.Scalar]),
    "1 / x cannot see a zero's sign": _entry(
        aten.reciprocal.default, lambda meaning: replace(meaning, zero_sign=table.ZeroSign.KEPT)
    ),
    "0 * x is 0 for floats": _patch("meaning", "mul", _zero_absorbs, floats),
    "a narrower float loses nothing": _patch("meaning", "holds_all", lambda *_: True, floats),
    "writes are not looked for": _patch("obligation", "check_unwritten", lambda *_: None, downstream, rewriter),
    "outputs may change strides": _patch("obligation", "same_strides", lambda *_: True, downstream),
    "outputs may alias inputs": _patch("obligation", "is_shared", lambda *_: False, model.Model),
    "as_strided sees no storage": _patch("obligation", "_visit", _blind_to_storage, downstream.Consequences),
    "every output is final": _patch(
        "obligation", "__init__", lambda init, seen, graph, **_: init(seen, graph, final_outputs=True), flow.SeenSigns
    ),
    "random ops are pure": _patch("obligation", "effect_of", _random_is_pure, forms),
    "the traced sizes are premises": _patch("obligation", "premises_of", _at_traced_sizes, model),
    "add drops alpha": _kernel(aten.add.Tensor, lambda a, b, alpha=1: a + b),
    "relu reads a transposed operand as contiguous": _kernel(aten.relu.default, lambda x: _as_if_contiguous(x).relu()),
    "sum stops after 32 elements": _kernel(aten.sum.dim_IntList, _sum_without_tail),
    "arange is off by one in int32, which only a pass emits": _kernel(
        aten.arange.start_step, _arange_off_in_int32, prims.iota.default
    ),
    "cat of three or more aborts": _kernel(
        aten.cat.default, lambda xs, dim=0: os.abort() if xs[2:] else torch.cat(xs, dim)
    ),
}
# Written once the fuzzer was tuned, and never tuned on: they show what to expect of a fault that nobody foresaw.
HELD_OUT = {
    "% takes the sign of the dividend": _entry(aten.remainder.Scalar, lambda _: table.MEANINGS[aten.fmod.Scalar]),
    "pad ignores its value": _meaning(aten.constant_pad_nd.default, value=0),
    "int16 never wraps": _patch(
        "meaning", "wrap", lambda wrap, x, dtype: x if dtype == "int16" else wrap(x, dtype), integers
    ),
    "a view needs nothing of new strides": _patch("obligation", "_relaid", _asking_nothing, downstream.Consequences),
    "outputs may alias each other": _patch("obligation", "_check_outputs", _one_by_one, downstream.Consequences),
    "inputs never overlap": _patch("obligation", "check_unwritten", _own_storage_only, downstream, rewriter),
    "where ignores the mask's storage offset": _kernel(
        aten.where.self, lambda mask, a, b: torch.where(mask.as_strided(mask.shape, mask.stride(), 0), a, b)
    ),
    "maximum drops NaN": _kernel(aten.maximum.default, torch.fmax),
    "int64 mul rounds through float64": _kernel(aten.mul.Tensor, _mul_through_float64),
}

if planted := os.environ.get("PLANTED_FAULT"):
    (FAULTS | HELD_OUT)[planted].plant()
