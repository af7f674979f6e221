"""Cuts the changed parts out of a large graph. A difference there shows where to look, and refutes nothing."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from fxproof.verify.changes import changed_nodes
from fxproof.verify.replay._torch import tree_leaves
from fxproof.verify.replay.form import value_of


def regions(
    before: fx.GraphModule, after: fx.GraphModule, suspects: Collection[str]
) -> Iterator[tuple[fx.GraphModule, fx.GraphModule]]:
    """A pair of graphs for each connected change: those with a suspect node first, and like ones only once."""
    old, new = ({node.name: node for node in gm.graph.nodes} for gm in (before, after))
    removed, added = ([node for node in nodes if node.op != "output"] for nodes in changed_nodes(before, after))
    changed = {node.name for node in (*removed, *added)}
    returned = zip(*(tree_leaves(gm.graph.output_node().args) for gm in (before, after)))
    results = [(a.name, b.name) for a, b in returned if isinstance(a, fx.Node) and isinstance(b, fx.Node)]
    used_outside = (a.name for a in removed if a.name in new and any(u.name not in changed for u in a.users))
    results += [(name, name) for name in used_outside]
    groups = {name: {name} for name in changed}
    for a, b in [*results, *((node.name, x.name) for node in (*removed, *added) for x in node.all_input_nodes)]:
        if a in changed and b in changed and groups[a] is not groups[b]:
            groups[a] |= groups[b]
            groups.update(dict.fromkeys(groups[b], groups[a]))
    distinct = {id(groups[node.name]): groups[node.name] for node in (*removed, *added)}
    seen = set()
    for group in sorted(distinct.values(), key=lambda group: group.isdisjoint(suspects)):
        outline = tuple(_outline(node) for node in (*removed, *added) if node.name in group)
        outputs = [pair for pair in dict.fromkeys(results) if not group.isdisjoint(pair)]
        if outputs and outline not in seen:
            seen.add(outline)
            members, inputs = _closed(group, outputs, old, new, changed)
            yield (
                _extract(before, members, inputs, [a for a, _ in outputs]),
                _extract(after, members, inputs, [b for _, b in outputs]),
            )


def _outline(node: fx.Node) -> str:
    return f"{node.target}{fx.map_arg((node.args, node.kwargs), lambda x: getattr(value_of(x), 'shape', None))}"


def _closed(
    group: set[str], outputs: Sequence[tuple[str, str]], old: dict[str, Any], new: dict[str, Any], changed: set[str]
) -> tuple[set[str], list[fx.Node]]:
    """Takes in the constants, views and tuples that feed the group. What else feeds it becomes an input."""
    members, inputs = set(group), {}
    feeding = (
        x.name for nodes in (old, new) for name in sorted(group & nodes.keys()) for x in nodes[name].all_input_nodes
    )
    stack = [*feeding, *(name for pair in outputs for name in pair)]
    while stack:
        if (name := stack.pop()) in members or name in inputs:
            continue
        if name not in changed and _belongs_inside(old[name]):
            members.add(name)
            stack += [x.name for x in old[name].all_input_nodes]
        else:
            inputs[name] = old.get(name) or new[name]
    return members, list(inputs.values())


def _belongs_inside(node: fx.Node) -> bool:
    if node.op == "placeholder" or isinstance(value := value_of(node), torch.SymInt):
        return False
    constant = all(isinstance(value_of(x), torch.SymInt) for x in node.all_input_nodes)
    return constant or not isinstance(value, Tensor) or getattr(node.target, "is_view", False)


def _extract(gm: fx.GraphModule, members: set[str], inputs: list[fx.Node], outputs: list[str]) -> fx.GraphModule:
    graph = fx.Graph()
    twins = {}
    for node in inputs:
        twins[node.name] = graph.placeholder(node.name)
        twins[node.name].meta["val"] = value_of(node)
    for node in gm.graph.nodes:
        if node.name in members:
            twins[node.name] = graph.node_copy(node, lambda x: twins[x.name])
    graph.output([twins[name] for name in outputs])
    return fx.GraphModule(gm, graph)
