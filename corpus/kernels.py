"""Runs a graph while watching its kernels: to take layout out of their rounding, or to hold each against the CPU's."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from fxproof.corpus import _torch_fuzz as private
from fxproof.corpus.subjects import moved
from fxproof.verify.replay.observation import compare_values, copy_arguments, describe_error

aten = torch.ops.aten
CPU = torch.device("cpu")

_ACCUMULATING = {
    *(aten.mm, aten.bmm, aten.addmm, aten.mv, aten.dot, aten.convolution, aten.cumsum, aten.native_layer_norm),
    *(aten._softmax, aten._safe_softmax, aten._log_softmax, aten._scaled_dot_product_flash_attention_for_cpu),
}
_UNINITIALISED = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.empty_permuted}


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in private.tree_leaves(tree) if isinstance(leaf, Tensor)]


def _finite(tree: Any) -> bool:
    return all(x.isfinite().all() for x in _tensors(tree) if x.is_floating_point())


class Watch(private.TorchDispatchMode):
    def around(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*arguments: Any) -> Any:
            with self:
                return fn(*arguments)

        return watched


class LayoutBlind(Watch):
    """Makes each result depend on its operands' elements alone, and keeps its strides.

    A sum's order follows the strides, and vector and scalar loops round differently. The `value` contract allows both,
    and a later comparison or cast can blow them up past any tolerance. A difference that survives here is neither.
    """

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if op.is_view or private.writes(op) or torch.Tag.nondeterministic_seeded in op.tags:
            return result
        if torch.Tag.pointwise in op.tags:
            relaid = _gapped
        elif torch.Tag.reduction in op.tags or op.overloadpacket in _ACCUMULATING:
            relaid = _packed
        else:
            return result
        args, kwargs = private.tree_map_only(Tensor, relaid, (args, kwargs or {}))
        for kept, recomputed in zip(_tensors(result), _tensors(op(*args, **kwargs))):
            if kept.is_floating_point():
                kept.copy_(recomputed)
        return result


def _packed(x: Tensor) -> Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def _gapped(x: Tensor) -> Tensor:
    """With a gap after every element, which no vector loop takes."""
    return x.new_empty([*x.shape, 2])[..., 0].copy_(x) if x.dim() else x


class Overflow(Watch):
    """Notes whether any result holds an infinity or a NaN."""

    seen = False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        self.seen |= op.overloadpacket not in _UNINITIALISED and not _finite(result)
        return result


class Lockstep(Watch):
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
