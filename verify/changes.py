"""What a pass changed in a graph, as it is written. Nothing here knows what an op means."""

from typing import Any

import torch
from torch import fx

from fxproof.verify.replay._torch import tree_leaves
from fxproof.verify.snapshots import attribute


def _key(x: Any) -> Any:
    """1, 1.0 and True get different keys, and so do the two zeros, and a list and a tuple."""
    if isinstance(x, fx.Node):
        return "node", x.name
    if isinstance(x, list | tuple):
        return isinstance(x, list), [_key(part) for part in x]
    if isinstance(x, dict):
        return {name: _key(part) for name, part in x.items()}
    if isinstance(x, torch.nn.Module):
        return type(x), _key(vars(x))
    if isinstance(x, set):
        return sorted(map(repr, x))
    if isinstance(x, slice):
        return "slice", _key((x.start, x.stop, x.step))
    plain = int | float | complex | str | torch.dtype | torch.device | torch.layout | torch.memory_format
    return repr(x) if isinstance(x, plain) else id(x)


def _same(before: fx.GraphModule, a: fx.Node, after: fx.GraphModule, b: fx.Node) -> bool:
    if (a.op, a.target) != (b.op, b.target) or _key((a.args, a.kwargs)) != _key((b.args, b.kwargs)):
        return False
    if a.op not in ("get_attr", "call_module"):
        return True
    old, new = attribute(before, a), attribute(after, b)
    if isinstance(old, fx.GraphModule) and isinstance(new, fx.GraphModule):
        return identical(old, new)
    return old is new or _key(old) == _key(new)


def changed_nodes(before: fx.GraphModule, after: fx.GraphModule) -> tuple[list[fx.Node], list[fx.Node]]:
    """The nodes of each graph that the other lacks under the same name, with the same target and arguments."""
    new = {node.name: node for node in after.graph.nodes}
    kept = {a.name for a in before.graph.nodes if a.name in new and _same(before, a, after, new[a.name])}
    removed, added = ([node for node in gm.graph.nodes if node.name not in kept] for gm in (before, after))
    return removed, added


def identical(before: fx.GraphModule, after: fx.GraphModule) -> bool:
    old, new = list(before.graph.nodes), list(after.graph.nodes)
    return len(old) == len(new) and all(a.name == b.name and _same(before, a, after, b) for a, b in zip(old, new))


def unbound_symbol(gm: fx.GraphModule) -> tuple[fx.Node, Any] | None:
    """A symbolic size written into a node's arguments, where a node that computes it should stand."""
    for node in gm.graph.nodes:
        for x in tree_leaves((node.args, node.kwargs)):
            if isinstance(x, torch.SymInt | torch.SymBool | torch.SymFloat) and x.node.expr.free_symbols:
                return node, x
    return None
