"""The private names of torch that the verifier uses."""

import fxproof.verify.torch_support  # noqa: F401

# isort: split
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._ops import HigherOrderOperator, OpOverload, OpOverloadPacket
from torch._subclasses.fake_tensor import (
    FakeTensor,
    FakeTensorMode,
    in_kernel_invocation_manager,
    unset_fake_temporarily,
)
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._ordered_set import OrderedSet
from torch.utils._python_dispatch import _disable_current_modes as outside_modes
from torch.utils._sympy import functions as sympy_functions

__all__ = [
    "FakeTensor",
    "FakeTensorMode",
    "HigherOrderOperator",
    "OpOverload",
    "OpOverloadPacket",
    "OrderedSet",
    "enable_python_dispatcher",
    "in_kernel_invocation_manager",
    "outside_modes",
    "sympy_functions",
    "unset_fake_temporarily",
]


def schema_of(op: OpOverload) -> torch.FunctionSchema:
    return op._schema


def call_bound(op: OpOverload, args: Sequence[Any], call: Callable[..., Any] | None = None) -> Any:
    """Calls the op, or `call(op, args, kwargs)`, with every argument given in the schema's order."""
    pairs = list(zip(op._schema.arguments, args, strict=True))
    positional, named = [x for a, x in pairs if not a.kwarg_only], {a.name: x for a, x in pairs if a.kwarg_only}
    return call(op, positional, named) if call else op(*positional, **named)


def wraps_numbers(op: OpOverload) -> bool:
    """Whether a Python number may be passed for a tensor."""
    namespace, _, name = op._schema.name.partition("::")
    return namespace == "prims" or (namespace == "aten" and torch._C._should_allow_numbers_as_tensors(name))


def inductor_fma() -> OpOverload:
    """Inductor defines this prim. Loading Inductor is slow, and reading sympy expressions must not wait for it."""
    from torch._inductor.inductor_prims import fma

    return fma


def storage_id(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def backed_hints(env: ShapeEnv) -> dict[Any, Any]:
    """The traced value of each symbol that comes from an input. Torch 2.10 calls the table `var_to_val`."""
    return env.backed_var_to_val if hasattr(env, "backed_var_to_val") else env.var_to_val


def expression_as_traced(value: torch.SymInt | torch.SymBool | torch.SymFloat) -> Any:
    """Before the ShapeEnv's replacements, some of which only a later assertion makes true."""
    return value.node._expr


def fake_tensor(
    mode: FakeTensorMode, storage: torch.Tensor | tuple[Any, torch.dtype], device: torch.device, *layout: Any
) -> FakeTensor:
    """Sizes, strides and offset over the storage of a fake tensor, or over a new one of some length and dtype.

    No fake op runs, so no guard is added and nothing is cached.
    """
    no_guards = mode.shape_env.suppress_guards() if mode.shape_env else nullcontext()
    with in_kernel_invocation_manager(mode), no_guards, torch._C._AutoDispatchBelowADInplaceOrView():
        if isinstance(storage, tuple):
            storage = torch.empty(storage[:1], dtype=storage[1], device="meta")
        tensor = storage.as_strided(*layout)
    return FakeTensor(mode, tensor, device)
