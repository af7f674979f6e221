"""The private torch names by which AOTAutograd and Inductor say what a graph means beyond its nodes."""

from collections.abc import Callable
from typing import Any

import torch
from torch._guards import TracingContext
from torch.fx import Graph, Node

_CLONES = "only_clone_these_tensors"


def regenerated_outputs(output: Node) -> set[int]:
    """The positions of the results that AOTAutograd throws away, to return an input or a view of one instead."""
    metadata = getattr(TracingContext.try_get(), "fw_metadata", None)
    positions = [k for k, role in enumerate(output.meta.get("desc") or ()) if _is_users(role)]
    if metadata is None or len(positions) != len(metadata.output_info):
        return set()
    kinds = (info.output_type.name for info in metadata.output_info)
    return {k for k, kind in zip(positions, kinds, strict=True) if kind in ("is_input", "alias_of_input")}


def _is_users(role: Any) -> bool:
    name = type(role).__name__
    return _is_users(role.base) if name.startswith("Subclass") else name == "PlainAOTOutput"


def reinplacing_plans(graph: Graph) -> dict[Node, tuple[Any, ...]]:
    """For each functionalised call of an op that writes, the arguments that are still to be copied first.

    Reinplacing notes them in the node's metadata, and a later pass acts on the note.
    """
    wrappers = (getattr(torch.ops.higher_order, name) for name in ("auto_functionalized", "auto_functionalized_v2"))
    calls = (node for wrapper in wrappers for node in graph.find_nodes(op="call_function", target=wrapper))
    return {node: tuple(node.meta[_CLONES]) for node in calls if node.meta.get(_CLONES) is not None}


def planned_call(wrapper: Any) -> Callable[..., Any]:
    """It takes the op, the plan and the wrapper's keyword arguments."""
    return getattr(torch._higher_order_ops.auto_functionalize, f"{wrapper.name()}_dense")
