"""Keeps the present contents of a tensor that a side holds out of its trace, which must stand for any contents.

Left alone, `make_fx` takes `w.item()`, `w.tolist()` or `if w > 0` of a real tensor for a constant.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from fxproof.verify.replay._torch import tree_map
from fxproof.verify.replay._torch_modes import TorchDispatchMode


def _traced(x: Any) -> Any:
    """For a real tensor, a fake view that the graph computes from it."""
    if isinstance(x, slice):
        return slice(*map(_traced, (x.start, x.stop, x.step)))
    return torch.ops.aten.alias.default(x) if type(x) in (Tensor, torch.nn.Parameter) else x


class _Calls(TorchFunctionMode):
    """Many reads never reach the dispatcher: `tolist`, `numpy`, a tensor given where a number is expected."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_dynamo_compiling():  # a branch of `torch.cond`, which gets each tensor as an operand
            return func(*args, **kwargs or {})
        name = getattr(func, "__name__", "").partition(".")[0]
        # An attribute or an in-place op belongs to the tensor itself, not to a view of it.
        itself = name in ("__get__", "__set__") or (name.endswith("_") and not name.endswith("__"))
        rest, kwargs = tree_map(_traced, (args[itself:], kwargs or {}))
        return func(*args[:itself], *rest, **kwargs)


class _Ops(TorchDispatchMode):
    """TorchScript and C++ code skip `__torch_function__`."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Or Dynamo would give up for good on the branches of a `torch.cond`."""
        return True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        reads = torch.Tag.data_dependent_output in getattr(func, "tags", ())
        return func(*(map(_traced, args) if reads else args), **kwargs or {})


@contextmanager
def contents_hidden() -> Iterator[None]:
    with _Calls(), _Ops():
        yield
