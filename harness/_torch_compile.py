"""The private names of torch that the back ends use. Apart from `_torch`, since watching must not load Inductor."""

from collections.abc import Sequence
from typing import Any

from torch import _TorchCompileInductorWrapper as InductorWrapper
from torch._dynamo.backends.debugging import aot_eager, boxed_nop
from torch._inductor import config as inductor_config
from torch._inductor import custom_graph_pass
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch.fx import Graph
from torch.fx.passes.graph_transform_observer import GraphTransformObserver

__all__ = ["CustomGraphPass", "InductorWrapper", "aot_eager", "boxed_nop", "inductor_config"]


class _Chain(CustomGraphPass):
    """Several passes as one, for an Inductor whose hooks take no list."""

    def __init__(self, hook: str, passes: Sequence[Any]) -> None:
        self.hook, self.passes = hook, tuple(passes)

    def __call__(self, graph: Graph) -> None:
        assert graph.owning_module is not None
        for fx_pass in self.passes:  # each is announced, so that a finding names it
            GraphTransformObserver(graph.owning_module, self.hook).apply_graph_pass(fx_pass)

    def uuid(self) -> tuple[Any, ...] | None:
        keys = tuple(isinstance(fx_pass, CustomGraphPass) and fx_pass.uuid() for fx_pass in self.passes)
        return keys if all(keys) else None


def hook_value(hook: str, passes: list[Any]) -> Any:
    """The value of one of Inductor's hooks that runs these passes in order."""
    if len(passes) < 2:
        return passes[0] if passes else None
    return passes if hasattr(custom_graph_pass, "get_custom_graph_passes") else _Chain(hook, passes)


def get_custom_graph_passes(value: Any) -> tuple[Any, ...]:
    """The passes that a hook with this value runs."""
    if isinstance(value, _Chain):
        return value.passes
    return tuple(value) if isinstance(value, list | tuple) else () if value is None else (value,)
