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

from fxproof.verify.ops.effects import written_arguments
from fxproof.verify.replay._torch import FakeTensor, tree_map
from fxproof.verify.replay._torch_modes import TorchDispatchMode


def _traced(x: Any) -> Any:
    """For a real tensor, a fake view that the graph computes from it."""
    if isinstance(x, slice):
        return slice(*map(_traced, (x.start, x.stop, x.step)))
    return torch.ops.aten.alias.default(x) if isinstance(x, Tensor) and not isinstance(x, FakeTensor) else x


class _Calls(TorchFunctionMode):
    """Many reads never reach the dispatcher: `tolist`, `numpy`, a tensor given where a number is expected."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_dynamo_compiling():  # a branch of `torch.cond`, which gets each tensor as an operand
            return func(*args, **kwargs or {})
        name = getattr(func, "__name__", "").partition(".")[0]
        if name == "__set__" and func.__self__.__name__ == "data":
            raise NotImplementedError("a graph cannot record an assignment to `.data`")
        if name.startswith("register_") and name.endswith("_hook"):
            raise NotImplementedError("a graph cannot record a hook on a gradient")
        # An attribute or an in-place op belongs to the tensor itself, not to a view of it.
        itself = name in ("__get__", "__set__") or (name.endswith("_") and not name.endswith("__"))
        rest, kwargs = tree_map(_traced, (args[itself:], kwargs or {}))
        return func(*args[:itself], *rest, **kwargs)


class _Ops(TorchDispatchMode):
    """TorchScript and C++ code skip `__torch_function__`."""

    supports_higher_order_operators = True

    def __init__(self, fake_mode: Any) -> None:
        super().__init__()
        self.fake_mode = fake_mode

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Or Dynamo would give up for good on the branches of a `torch.cond`."""
        return True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if written_arguments(func) != frozenset():
            # A fake tensor remembers its `item()` and `nonzero()` for an epoch, but another input may overlap it.
            self.fake_mode.epoch += 1
        reads = torch.Tag.data_dependent_output in getattr(func, "tags", ())
        return func(*(map(_traced, args) if reads else args), **kwargs or {})


@contextmanager
def contents_hidden(fake_mode: Any) -> Iterator[None]:
    with _Calls(), _Ops(fake_mode):
        yield
