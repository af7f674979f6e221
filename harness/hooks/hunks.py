"""Splits what a pass did into parts that can be kept or undone one by one.

Nothing here is trusted: whichever parts are chosen, the graph that they make is judged against the original.
"""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from torch.fx import Node, map_arg

from fxproof.harness.hooks.recording import NodeState, Recording, in_order, same_argument


class Edit(NamedTuple):
    """A node is added, removed or changed; with a position, only that one of its inputs changes."""

    node: Node
    position: int | None = None


Hunk = list[Edit]


def _only_inputs_differ(a: NodeState, b: NodeState) -> bool:
    blank_a, blank_b = (map_arg((state.args, state.kwargs), lambda _: a.node) for state in (a, b))
    return a.op == b.op and a.target == b.target and same_argument(blank_a, blank_b)


class Change:
    def __init__(self, before: Recording, after: Recording) -> None:
        self.before, self.after = before, after
        self.old = {state.node: state for state in before.states}
        self.new = {state.node: state for state in after.states}

    def _ties(self) -> Iterable[tuple[Edit, list[Hashable]]]:
        """Each edit, with what binds it to others: the nodes that it adds and the values that it replaces."""
        for node, new in self.new.items():
            old = self.old.get(node)
            if old and _only_inputs_differ(old, new):
                for position, (was, now) in enumerate(zip(old.inputs(), new.inputs(), strict=True)):
                    if was is not now:
                        yield Edit(node, position), [(was, now), *({was} - self.new.keys()), *({now} - self.old.keys())]
            else:
                yield Edit(node), [node, *(used for used in new.inputs() if used not in self.old)]
        for node in self.old:
            if node not in self.new and node.is_impure():
                yield Edit(node), [node]

    def hunks(self) -> list[Hunk]:
        leaders: dict[Hashable, Hashable] = {}

        def leader(key: Hashable) -> Hashable:
            while (above := leaders.setdefault(key, key)) != key:
                leaders[key], key = leaders[above], above
            return key

        ties = list(self._ties())
        for _, keys in ties:
            for key in keys[1:]:
                leaders[leader(key)] = leader(keys[0])
        groups: dict[Hashable, Hunk] = {}
        for edit, keys in ties:
            groups.setdefault(leader(keys[0]), []).append(edit)
        return list(groups.values())

    def partly(self, hunks: Iterable[Hunk]) -> Recording:
        """The graph with only these hunks made."""
        states = dict(self.old)
        edits = [edit for hunk in hunks for edit in hunk]
        for node, position in edits:
            if position is not None:
                inputs = states[node].inputs()
                inputs[position] = self.new[node].inputs()[position]
                args, kwargs = map_arg((states[node].args, states[node].kwargs), lambda _, rest=inputs: rest.pop(0))  # type: ignore[misc]
                states[node] = states[node]._replace(args=args, kwargs=kwargs)
            elif node in self.new:
                states[node] = self.new[node]
            else:
                del states[node]

        used, kept = set[Node](), []
        for state in reversed(in_order(states[node] for node in self._merged_order() if node in states)):
            if state.node in used or state.node in self.new or state.node.is_impure():
                used.update(state.inputs())
                kept.append(state)
        return self.before.with_states(kept[::-1], self.after.constants | self.before.constants)

    def _merged_order(self) -> list[Node]:
        """The old order, with each added node just ahead of the old one that follows it in the new graph."""
        ahead_of: dict[Node, list[Node]] = {}
        run: list[Node] = []
        for node in self.new:
            if node in self.old:
                ahead_of[node], run = run, []
            else:
                run.append(node)
        return [*(each for node in self.old for each in (*ahead_of.get(node, ()), node)), *run]
