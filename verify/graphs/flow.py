"""What lies downstream of a node: whether the sign of its zeros can be seen, and whether an assertion rests on it."""

import operator
from collections.abc import Iterable

import torch
from torch import fx

from fxproof.verify.ops.effects import is_assertion, written_arguments
from fxproof.verify.ops.table import MEANINGS, ZeroSign


class SeenSigns:
    """The nodes in which a zero must keep its sign. Under rewriting the set only grows, which is safe."""

    def __init__(self, graph: fx.Graph, *, final_outputs: bool) -> None:
        self.nodes: set[fx.Node] = set()
        self.final_outputs = final_outputs
        self._sights: dict[fx.Node, ZeroSign] = {}
        self.note(graph.nodes)

    def note(self, users: Iterable[fx.Node], seen: Iterable[fx.Node] = ()) -> None:
        """Takes in what these nodes can see, and that the nodes in `seen` are seen."""
        waiting = [*seen, *(x for user in users for x in self._visible_to(user, is_seen=False))]
        while waiting:
            node = waiting.pop()
            if node not in self.nodes:
                self.nodes.add(node)
                waiting += self._visible_to(node, is_seen=True)

    def _visible_to(self, user: fx.Node, *, is_seen: bool) -> list[fx.Node]:
        if user.op == "output":
            return [] if self.final_outputs else user.all_input_nodes
        if (sign := self._sights.get(user)) is None:
            sign = self._sights[user] = _sight(user)
        if sign is ZeroSign.SEEN or (is_seen and sign is not ZeroSign.LOST):
            return user.all_input_nodes
        others: list[fx.Node] = []
        if sign is ZeroSign.KEPT_IN_FIRST:
            fx.map_arg((user.args[1:], user.kwargs), others.append)
        return others


def _sight(node: fx.Node) -> ZeroSign:
    meaning = MEANINGS.get(node.target)
    if meaning is None and node.target is not operator.getitem:
        return ZeroSign.SEEN
    for x in (getattr(node.meta.get("val"), "dtype", None), node.kwargs.get("dtype"), *node.args[1:]):
        if type(x) is torch.dtype and x.is_complex:  # the sign of a zero chooses the side of a branch cut
            return ZeroSign.SEEN
    return meaning.zero_sign if meaning else ZeroSign.KEPT


def feeding_assertions(graph: fx.Graph) -> set[fx.Node]:
    """The nodes that a runtime assertion's outcome may depend on. A proof about them must not assume that outcome."""
    calls = [node for node in graph.nodes if node.op == "call_function"]
    waiting = [node for node in calls if is_assertion(node.target) or node.meta.get("unbacked_bindings")]
    if waiting:  # a write reaches later reads by no edge of the graph
        last = waiting[-1]
        writers = (node for node in calls if node.target is not operator.getitem and node < last)
        waiting += [node for node in writers if written_arguments(node.target) != frozenset()]
    found: set[fx.Node] = set()
    while waiting:
        node = waiting.pop()
        if node not in found:
            found.add(node)
            waiting += node.all_input_nodes
    return found
