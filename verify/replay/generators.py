"""Where a run's random numbers come from. The process has one generator, and other threads may be drawing from it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, fx

from fxproof.verify.replay._torch import OpOverload, tree_leaves
from fxproof.verify.replay._torch_modes import is_control_flow

_OWN_OPS = ("aten", "prims", "inductor", "mkl", "mkldnn", "onednn")
_OWN_FUNCTIONS = ("builtins", "_operator", "math", "torch", "torch.functional", "torch.nn.functional")


@contextmanager
def seeded(seed: int, devices: Iterable[torch.device] = ()) -> Iterator[Callable[[], tuple[Tensor, ...]]]:
    """Seeds the generators of the CPU and of `devices`, and puts them back. Yields a reader of their states."""
    others = [(torch.get_device_module(d), d) for d in dict.fromkeys(devices) if d.type not in ("cpu", "meta")]

    def states() -> tuple[Tensor, ...]:
        return torch.get_rng_state(), *(module.get_rng_state(device) for module, device in others)

    saved = states()
    try:
        torch.default_generator.manual_seed(seed)
        for module, device in others:
            module.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
        yield states
    finally:
        torch.set_rng_state(saved[0])
        for (module, device), state in zip(others, saved[1:], strict=True):
            module.set_rng_state(state, device)


def is_transparent(side: Any) -> bool:
    """Whether a dispatch mode sees all that the side draws, so that it can be given a generator of its own.

    Python code may seed the process's generator, and what a custom op or an accelerator does is hidden.
    """
    if not isinstance(side, fx.GraphModule):
        return False
    graphs = (module.graph for module in side.modules() if isinstance(module, fx.GraphModule))
    return all(_is_transparent(node) for graph in graphs for node in graph.nodes)


def _is_transparent(node: fx.Node) -> bool:
    values = tree_leaves([node.meta.get("val"), node.meta.get("example_value")])
    if not all(x.is_cpu for x in values if isinstance(x, Tensor)):
        return False
    if isinstance(node.target, OpOverload):
        return node.target.namespace in _OWN_OPS
    if node.op != "call_function" or is_control_flow(node.target):
        return node.op != "call_module"
    module = getattr(node.target, "__module__", None) or ""
    return module in _OWN_FUNCTIONS or module.startswith("torch._C._")


def own_generator(transparent: bool) -> torch.Generator | None:
    """It draws the numbers that the process's generator would draw under `seeded(0)`."""
    return torch.Generator().manual_seed(0) if transparent else None
