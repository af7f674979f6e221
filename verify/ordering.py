"""Sorts a graph's nodes, disturbing them as little as possible."""

from collections.abc import Mapping, Sequence

from torch.fx import Node


def inputs_first(inputs: Mapping[Node, Sequence[Node]]) -> list[Node]:
    """The keys in their order, except that each waits for those of its inputs that are keys too. Outputs go last."""
    pending = set(inputs)
    waiting: dict[Node, list[Node]] = {}
    ordered, stack = [], [*inputs][::-1]
    while stack:
        node = stack.pop()
        if blocker := next((x for x in inputs[node] if x in pending), None):
            waiting.setdefault(blocker, []).append(node)
        else:
            ordered.append(node)
            pending.remove(node)
            stack += reversed(waiting.pop(node, ()))
    if waiting:
        raise ValueError(f"the graph has a cycle: the node {next(iter(waiting)).name} depends on itself")
    return sorted(ordered, key=lambda node: node.op == "output")
