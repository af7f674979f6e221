"""The private torch names that let a replay work beside other threads."""

import functools
import threading
from collections.abc import Callable
from typing import Any, Self

import torch
from torch._dynamo import eval_frame
from torch._dynamo.convert_frame import compile_lock
from torch._ops import HigherOrderOperator
from torch.utils._python_dispatch import TorchDispatchMode, _pop_mode, _push_mode

__all__ = ["ReplayMode", "TorchDispatchMode", "compile_lock", "is_control_flow"]

_CPU = torch.DispatchKeySet(torch.DispatchKey.CPU)
_stance_lock = threading.Lock()
_CONTROL_FLOW = ("cond", "while_loop", "while_loop_stack_output", "map_impl", "scan", "associative_scan")


def is_control_flow(target: Any) -> bool:
    return isinstance(target, HigherOrderOperator) and target.name() in _CONTROL_FLOW


class _EagerInReplays:
    """Stands in for Dynamo's stance, of which the process has only one. Other threads see the user's."""

    def __init__(self, users: Any) -> None:
        self.users = users
        self.threads: list[int] = []

    def __getattr__(self, name: str) -> Any:
        replaying = name == "stance" and threading.get_ident() in self.threads
        return "force_eager" if replaying else getattr(self.users, name)


class ReplayMode(TorchDispatchMode):
    """Dynamo gives up for good on code that it meets under a dispatch mode, so it is kept out while one is on.

    The mode is only pushed on this thread's stack. Entering it as others are entered would set a flag of the whole
    process, and in torch 2.10 that flag makes Dynamo give up in every thread.
    """

    supports_higher_order_operators = True

    def __enter__(self) -> Self:
        with _stance_lock:
            stance: Any = eval_frame._stance
            self._stance = stance if isinstance(stance, _EagerInReplays) else _EagerInReplays(stance)
            self._stance.threads.append(threading.get_ident())
            eval_frame._stance = self._stance  # type: ignore[assignment]
        _push_mode(self)
        return self

    def __exit__(self, *exception: Any) -> None:
        with _stance_lock:
            self._stance.threads.remove(threading.get_ident())
            if not self._stance.threads and eval_frame._stance is self._stance:  # type: ignore[comparison-overlap]
                eval_frame._stance = self._stance.users
        _pop_mode()

    def step_into(self, func: Any, args: Any, kwargs: Any) -> Any:
        """From `__torch_dispatch__`: runs an op's CPU kernel so that this mode sees the ops that the kernel calls."""
        return self._again(func.redispatch, _CPU, *args, **kwargs)

    def with_bodies(self, func: Any, args: Any, kwargs: Any) -> Any:
        """From `__torch_dispatch__`: runs a higher-order op, and its branches or loop bodies under this mode."""
        if is_control_flow(func):
            args = [functools.partial(self.run_body, x) if callable(x) else x for x in args]
        return func(*args, **kwargs)

    def run_body(self, body: Callable[..., Any], *args: Any) -> Any:
        return self._again(body, *args)

    def _again(self, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        _push_mode(self)
        try:
            return call(*args, **kwargs)
        finally:
            _pop_mode()
