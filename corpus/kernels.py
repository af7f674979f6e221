"""Runs a graph while watching its kernels: for a crash, for overflow, or to hold each against the CPU's."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from fxproof.corpus import _torch as private
from fxproof.corpus.subjects import moved
from fxproof.verify.replay.observation import compare_values, copy_arguments, describe_error

aten = torch.ops.aten
CPU = torch.device("cpu")

_UNINITIALISED = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.empty_permuted}


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in private.tree_leaves(tree) if isinstance(leaf, Tensor)]


def _finite(tree: Any) -> bool:
    return all(x.isfinite().all() for x in _tensors(tree) if x.is_floating_point())


def under(mode: private.TorchDispatchMode, fn: Callable[..., Any]) -> Callable[..., Any]:
    def watched(*arguments: Any) -> Any:
        with mode:
            return fn(*arguments)

    return watched


class Herald(private.TorchDispatchMode):
    """Names each op before it runs, in case it is the last thing that the process does."""

    def __init__(self, announce: Callable[[str], None]) -> None:
        super().__init__()
        self._announce = announce

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._announce(str(op))
        return op(*args, **(kwargs or {}))


class Overflow(private.TorchDispatchMode):
    """Notes whether any result holds an infinity or a NaN."""

    seen = False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        self.seen |= op.overloadpacket not in _UNINITIALISED and not _finite(result)
        return result


class Lockstep(private.TorchDispatchMode):
    """Repeats each op on the CPU, on the operands that the device had, and notes the first that disagrees.

    Rounding passes. Unless `strict`, so does whatever involves an infinity or a NaN, where devices differ by design.
    """

    def __init__(self, synchronize: Callable[[], None], announce: Callable[[str], None], *, strict: bool) -> None:
        super().__init__()
        self._synchronize, self._announce, self._strict = synchronize, announce, strict
        self.fault: tuple[str, str, str] | None = None  # the op, the kind of difference and a sentence

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        expected = None if self.fault else self._on_cpu(op, args, kwargs)
        self._announce(str(op))
        try:
            result = op(*args, **kwargs)
            self._synchronize()
        except Exception as error:
            if expected is not None:
                self.fault = str(op), "raises", f"{op} runs on the CPU, and here raises {describe_error(error)}"
            raise
        for want, got in zip(_tensors(expected), _tensors(result)):
            found = compare_values("its result", want, got.cpu(), signed_zeros=False)
            if found and not found.rounding and not self.fault:
                at = f" at {list(found.index)}" if found.index else ""
                sentence = f"{op} gives {found.kind} {found.before}{at} on the CPU and {found.after} on the device"
                self.fault = str(op), found.kind, sentence
        return result

    def _on_cpu(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The CPU's result, or None where it is no yardstick."""
        if op.overloadpacket in _UNINITIALISED or torch.Tag.nondeterministic_seeded in op.tags:
            return None
        operands = _tensors((args, kwargs))
        twins = dict(zip(map(id, operands), copy_arguments(moved(operands, CPU))))
        args, kwargs = private.tree_map_only(Tensor, lambda x: twins[id(x)], (args, kwargs))
        try:
            expected = op(*args, **private.tree_map_only(torch.device, lambda _: CPU, kwargs))
        except Exception:
            return None
        if not self._strict and not _finite((args, kwargs, expected)):
            return None
        return None if _converts_out_of_range(op, args, expected) else expected


def _converts_out_of_range(op: Any, args: Sequence[Any], result: Any) -> bool:
    """C++ leaves it to the hardware what a float becomes in an integer type that cannot hold it."""
    casts = (aten._to_copy, aten.copy_, aten.copy, torch.ops.prims.convert_element_type)
    if op.overloadpacket not in casts or result.is_floating_point() or result.dtype == torch.bool:
        return False
    source, limits = _tensors(args)[-1], torch.iinfo(result.dtype)
    return source.is_floating_point() and not ((source.double() >= limits.min) & (source.double() < limits.max)).all()
