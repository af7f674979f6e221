"""The private names of torch that the verifier uses."""

import fxproof.verify.torch_support  # noqa: F401

# isort: split
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch._ops import HigherOrderOperator, OpOverload, OpOverloadPacket
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, in_kernel_invocation_manager
from torch.utils._python_dispatch import _disable_current_modes

__all__ = ["FakeTensor", "FakeTensorMode", "HigherOrderOperator", "OpOverload", "OpOverloadPacket"]

outside_modes = _disable_current_modes


def schema_of(op: OpOverload) -> torch.FunctionSchema:
    return op._schema


def wraps_numbers(op: OpOverload) -> bool:
    """Whether a Python number may be passed for a tensor."""
    namespace, _, name = op._schema.name.partition("::")
    return namespace == "prims" or (namespace == "aten" and torch._C._should_allow_numbers_as_tensors(name))


def storage_id(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def expression_as_traced(value: torch.SymInt | torch.SymBool | torch.SymFloat) -> Any:
    """Before the ShapeEnv's replacements, some of which only a later assertion makes true."""
    return value.node._expr


def fake_tensor(
    mode: FakeTensorMode,
    sizes: Sequence[Any],
    strides: Sequence[Any],
    dtype: torch.dtype,
    device: torch.device,
    shares: tuple[torch.Tensor, Any] | None,
) -> FakeTensor:
    """Built as the fake cache builds its results: no op runs, so no guard is added and nothing is cached."""
    no_guards = mode.shape_env.suppress_guards() if mode.shape_env else nullcontext()
    with outside_modes(), in_kernel_invocation_manager(mode), no_guards:
        tensor = torch.empty_strided(sizes, strides, dtype=dtype, device="meta")
        if shares:
            tensor.set_(shares[0].untyped_storage(), shares[1], sizes, strides)
    return FakeTensor(mode, tensor, device)
