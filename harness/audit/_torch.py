"""The private names of torch that the audit uses."""

from torch import _TorchCompileAOTInductorWrapper as AheadOfTimeWrapper
from torch import _TorchCompileWrapper as BackendWrapper
from torch._guards import CompileContext, TracingContext

__all__ = ["AheadOfTimeWrapper", "BackendWrapper"]


def compile_name() -> str:
    """Such as `forward [0/1] backward`: the function, the frame and its recompile as torch's logs number them."""
    context = TracingContext.try_get()
    if context is None:
        return "graph"
    function = context.traced_code[0].co_name if context.traced_code else "graph"
    compile_id, kind = CompileContext.current_compile_id(), "".join(context.aot_graph_name or ()).partition("_")[2]
    return " ".join(filter(None, (function, f"[{compile_id}]" if compile_id else "", kind)))
