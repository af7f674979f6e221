"""The private names of torch that `passes` uses."""

import fxproof.verify.torch_support  # noqa: F401

# isort: split
import sys

from torch._guards import TracingContext
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._ops import OpOverload
from torch.fx.experimental.symbolic_shapes import ShapeEnv

__all__ = ["CustomGraphPass", "OpOverload"]


def compiling_shape_env() -> ShapeEnv | None:
    """The ShapeEnv of the compile in progress, found as Inductor's caches find it."""
    context = TracingContext.try_get()
    return context.fake_mode.shape_env if context and context.fake_mode else None


def inductor_lowers(op: OpOverload) -> bool:
    from torch._inductor.lowering import lowerings

    return op in lowerings


def start_torch_npu() -> None:
    """Runs torch_npu's lazy set-up of Inductor now, if it is installed and has not run it yet."""
    dynamo = sys.modules.get("torch_npu.utils._dynamo")
    if not dynamo or dynamo.is_inductor_npu_initialized():
        return
    if hasattr(dynamo, "_NpuBackendScope"):
        with dynamo._NpuBackendScope(dynamo._resolve_npu_backend()):
            pass
    else:  # torch_npu 2.10.0
        dynamo.register_inductor_npu()
