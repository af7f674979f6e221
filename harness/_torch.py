"""The private names of torch that watching and auditing passes need."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import _TorchCompileAOTInductorWrapper as AheadOfTimeWrapper
from torch import _TorchCompileWrapper as BackendWrapper
from torch._guards import CompileContext, TracingContext
from torch.fx import Graph, GraphModule, Node
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

without_modes = _disable_current_modes

__all__ = ["AheadOfTimeWrapper", "BackendWrapper", "tree_leaves", "without_modes"]


def is_compiling() -> bool:
    """Whether this thread is inside `torch.compile`, which enforces the guards that a pass adds."""
    return TracingContext.try_get() is not None


def compile_name() -> str:
    """Such as `forward [0/1] backward`: the function, the frame and its recompile as torch's logs number them."""
    context = TracingContext.try_get()
    if context is None:
        return "graph"
    function = context.traced_code[0].co_name if context.traced_code else "graph"
    compile_id, kind = CompileContext.current_compile_id(), "".join(context.aot_graph_name or ()).partition("_")[2]
    return " ".join(filter(None, (function, f"[{compile_id}]" if compile_id else "", kind)))


@contextmanager
def guards_refused(env: ShapeEnv) -> Iterator[None]:
    """Asking for a guard or a runtime assertion raises. Torch 2.10 has no `error_on_new_guards`."""

    def refuse(condition: Any, outcome: Any) -> None:
        raise RuntimeError(f"a new guard is refused here: {condition} == {outcome}")

    outer = vars(env).setdefault("_check_frozen", refuse)
    try:
        yield
    finally:
        if outer is refuse:
            del vars(env)["_check_frozen"]


def lazy_module(attributes: dict[str, Any], graph: Graph) -> GraphModule:
    """A module that generates its Python only if it is run."""
    return _LazyGraphModule(attributes, graph)


def set_arguments(node: Node, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    node._update_args_kwargs(args, kwargs)


def relink(graph: Graph, nodes: list[Node]) -> None:
    """Makes these the graph's nodes, in this order, reviving erased ones. Their arguments must be in place."""
    for node in list(graph.nodes):
        node._remove_from_list()
        node._erased = True
    graph._find_nodes_lookup_table = type(graph._find_nodes_lookup_table)()
    for node in nodes:
        node._prev = node._next = node
        node._erased = False
        graph._root.prepend(node)
        graph._find_nodes_lookup_table.insert(node)
    graph._len = len(nodes)
