"""Runs a graph while watching its kernels: for overflow, or to hold each against the CPU's."""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx.node import map_aggregate

from fxproof.corpus import _torch as private
from fxproof.corpus.programs.arguments import zeros
from fxproof.corpus.programs.program import LAYOUTS, Layout
from fxproof.corpus.subjects import CPU, for_cpu, moved
from fxproof.verify.replay.observation import compare_values, copy_arguments, describe_error

aten = torch.ops.aten
_Call = tuple[Sequence[Any], dict[str, Any]]  # arguments and keywords

_UNINITIALISED = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.empty_permuted}


def _tensors(tree: Any) -> list[Tensor]:
    leaves: list[Any] = []
    map_aggregate(tree, leaves.append)
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]


def _finite(tree: Any) -> bool:
    return all(x.isfinite().all() for x in _tensors(tree) if x.is_floating_point())


def under(mode: private.TorchDispatchMode, fn: Callable[..., Any]) -> Callable[..., Any]:
    def watched(*arguments: Any) -> Any:
        with mode:
            return fn(*arguments)

    return watched


class Overflow(private.TorchDispatchMode):
    """Notes whether any result holds an infinity or a NaN."""

    seen = False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        self.seen |= op.overloadpacket not in _UNINITIALISED and not _finite(result)
        return result


class Fault(NamedTuple):
    op: str
    kind: str
    summary: str


class Variant(NamedTuple):
    """Other operands for each op. Programs by themselves reach few of the triples of op, dtype and layout."""

    dtype: torch.dtype
    layout: Layout

    def of(self, call: _Call) -> _Call:
        """Masks, indices and other operands that differ in dtype from the main one keep theirs."""
        operands = _tensors(call)
        if not operands:
            return call[0], {name: self.dtype if name == "dtype" else x for name, x in call[1].items()}
        main = next((x.dtype for x in operands if x.dtype != torch.bool), torch.bool)
        return _with_tensors(call, [self._relaid(x, self.dtype if x.dtype == main else x.dtype) for x in operands])

    def _relaid(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        if self.layout == "expanded" and x.dim():
            return x[:1].to(dtype, copy=True).expand_as(x)
        return zeros(x.shape, dtype, self.layout).copy_(x)


class Lockstep(private.TorchDispatchMode):
    """Repeats each op on the CPU, on the device's operands, and notes the first that differs beyond rounding.

    Each op is announced before it runs, in case it is the last thing that the process does. Without `folds`, an op that
    may combine floats is left out: on huge values, its order decides the result.
    """

    def __init__(
        self, device: torch.device, announce: Callable[[str], None], *, folds: bool, variant: Variant | None
    ) -> None:
        super().__init__()
        self._device, self._announce, self._folds, self._variant = device, announce, folds, variant
        self.fault: Fault | None = None

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call, operands = (args, kwargs or {}), _tensors((args, kwargs))
        self._announce(str(op))
        if self.fault or not self._has_yardstick(op, operands):
            return self._launch(op, call)
        twin = _with_tensors(call, copy_arguments(moved(operands, CPU)))
        varied = self._variant.of(twin) if self._variant and not op.is_view else None
        expected = _on_cpu(op, twin)
        try:
            result = self._launch(op, call)
        except Exception as error:
            if expected is not None:
                self._raised(op, error)
            raise
        self._compare(op, expected, result, "")
        if varied and not self.fault:
            self._try_variant(op, varied)
        return result

    def _has_yardstick(self, op: Any, operands: Sequence[Tensor]) -> bool:
        if op.overloadpacket in _UNINITIALISED or torch.Tag.nondeterministic_seeded in op.tags:
            return False
        return self._folds or torch.Tag.pointwise in op.tags or not any(x.is_floating_point() for x in operands)

    def _launch(self, op: Any, call: _Call) -> Any:
        result = op(*call[0], **call[1])
        torch.get_device_module(self._device).synchronize()
        return result

    def _try_variant(self, op: Any, call: _Call) -> None:
        """A device may lack a dtype that no graph asked it for, as long as it still works after saying so."""
        assert self._variant
        sent = _with_tensors(call, moved(copy_arguments(_tensors(call)), self._device))
        if (expected := _on_cpu(op, call)) is None:
            return
        try:
            result = self._launch(op, sent)
        except Exception as refusal:
            try:
                torch.ones(1, device=self._device).cpu()
            except Exception:
                self._raised(op, refusal)
                raise
            return
        self._compare(op, expected, result, f", tried in {self._variant.dtype} and {self._variant.layout},")

    def _raised(self, op: Any, error: Exception) -> None:
        self.fault = Fault(str(op), "raises", f"{op} runs on the CPU, and here raises {describe_error(error)}")

    def _compare(self, op: Any, expected: Any, result: Any, how: str) -> None:
        for want, got in zip(_tensors(expected), _tensors(result)):
            found = compare_values("its result", want, got.cpu(), signed_zeros=False)
            if found and not found.rounding and not self.fault:
                at = f" at {list(found.index)}" if found.index else ""
                sentence = f"{op}{how} gives {found.kind} {found.before}{at} on the CPU and {found.after} on the device"
                self.fault = Fault(str(op), found.kind, sentence)


def variants(dtypes: Sequence[torch.dtype], seed: int) -> Iterator[Variant]:
    """Every dtype and every layout, before any comes again."""
    rng = random.Random(seed)
    return map(Variant, cycle(rng.sample(dtypes, len(dtypes))), cycle(rng.sample(LAYOUTS, len(LAYOUTS))))


def _with_tensors(call: _Call, tensors: Sequence[Tensor]) -> _Call:
    waiting = iter(tensors)
    return map_aggregate(call, lambda x: next(waiting) if isinstance(x, Tensor) else x)


def _on_cpu(op: Any, call: _Call) -> Any:
    """The CPU's result, or None where it is no yardstick."""
    args, kwargs = for_cpu(call)
    try:
        expected = op(*args, **kwargs)
    except Exception:
        return None
    return None if _converts_out_of_range(op, args, expected) else expected


def _converts_out_of_range(op: Any, args: Sequence[Any], result: Any) -> bool:
    """C++ leaves it to the hardware what a float becomes in an integer type that cannot hold it."""
    casts = (aten._to_copy, aten.copy_, aten.copy, torch.ops.prims.convert_element_type)
    if op.overloadpacket not in casts or result.is_floating_point() or result.dtype == torch.bool:
        return False
    source, limits = _tensors(args)[-1], torch.iinfo(result.dtype)
    return source.is_floating_point() and not ((source.double() >= limits.min) & (source.double() < limits.max)).all()
