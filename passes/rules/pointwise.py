"""Views around pointwise ops."""

from itertools import dropwhile
from typing import Any

from torch import Tag
from torch.fx import Node

from fxproof.passes.matching import (
    CASTS,
    PERMUTES,
    RESHAPES,
    SQUEEZES,
    VIEWS,
    Expr,
    Proposal,
    Proposals,
    aten,
    expand,
    is_pointwise,
    is_tensor,
    operand,
    permute,
    rank,
    rebuilt,
    reshape,
    sizes,
    swapped,
    traced_sizes,
)
from fxproof.passes.registry import rule
from fxproof.passes.rules.windows import order_of

_LARGEST_REGION = 24


def _is_elementwise(x: Node) -> bool:
    return is_pointwise(x.target) or x.target in CASTS


def _region(last: Node) -> list[Node]:
    """The pointwise nodes of one shape that nothing but `last` depends on, in order."""
    region, shape = {last: None}, traced_sizes(last)
    waiting = list(last.all_input_nodes)
    while waiting and len(region) < _LARGEST_REGION:
        x = waiting.pop()
        is_inside = x not in region and _is_elementwise(x) and all(user in region for user in x.users)
        if is_inside and traced_sizes(x) == shape:
            region[x] = None
            waiting += x.all_input_nodes
    return sorted(region)


def _ahead_of_views(last: Node, views: Any, moved: Any) -> Expr | None:
    """The region that ends in `last`, computed on operands that have each been `moved`."""
    if not _is_elementwise(last) or len(last.users) > 1:
        return None
    region = _region(last)
    inputs = [x for node in region for x in node.all_input_nodes if x not in region and is_tensor(x) and rank(x)]
    if not any(operand(x, views) for x in inputs):
        return None
    done: dict[Node, Any] = {x: moved(x) for x in dict.fromkeys(inputs)}
    if None in done.values():
        return None
    for node in region:
        done[node] = rebuilt(node, lambda x: done.get(x, x))
    return done[last]


@rule(*VIEWS, *SQUEEZES, name="fold_sink_view", also=["fold_index_maps"])
def reshaped_around(x: Node, *, node: Node) -> Proposal:
    """reshape(f(reshape(a))) is reshape(f(a)), or f(a)."""
    if len(x.users) > 1 or not _is_elementwise(x):
        return None
    old, new = traced_sizes(x), traced_sizes(node)

    def moved(y: Node) -> Expr | None:
        shape, source = traced_sizes(y), operand(y, RESHAPES)
        if shape == old:
            return reshape(source, sizes(node)) if source else None
        kept = list(dropwhile(lambda n: n == 1, shape))[::-1]  # a bias, along dims that the reshape leaves alone
        return y if len(shape) <= len(new) and new[::-1][: len(kept)] == old[::-1][: len(kept)] == kept else None

    return _ahead_of_views(x, RESHAPES, moved)


@rule(*PERMUTES, name="fold_index_maps", also=["fold_sink_view"])
def permuted_around(x: Node, *, node: Node) -> Proposal:
    """permute(f(permute(a))) is f(permute(a)), or f(a)."""

    def moved(y: Node) -> Expr | None:
        source = operand(y, PERMUTES) if rank(y) == rank(x) else None
        return source and permute(source, [order_of(y)[d] for d in order_of(node)])

    return _ahead_of_views(x, PERMUTES, moved)


@rule(Tag.pointwise, *CASTS, name="fold_sink_view", fed_by=[aten.expand.default])
def expanded_operand(*, node: Node) -> Proposals:
    """f(expand(x)) is expand(f(x)), which computes each element once."""
    for x in node.all_input_nodes:
        if x.target is aten.expand.default and _is_elementwise(node):
            yield expand(swapped(node, x, x.all_input_nodes[0]), sizes(node))


@rule(aten.embedding.default, name="fold_sink_view")
def expanded_ids(_: Node, ids: Node, *, node: Node) -> Proposal:
    """Likewise for a lookup."""
    return (source := operand(ids, [aten.expand.default])) and expand(swapped(node, ids, source), sizes(node))


@rule(Tag.pointwise, name="fold_index_maps", fed_by=RESHAPES, last=True)
def broadcast_anyway(*, node: Node) -> Proposals:
    """A pointwise op adds leading dims to its operands by itself."""
    for x in node.all_input_nodes:
        if x.target in RESHAPES and sizes(x)[:1] == (1,) and is_pointwise(node.target):
            extra = rank(x) - rank(source := operand(x, RESHAPES))
            if 0 < extra < rank(x) and sizes(x) == (*[1] * extra, *sizes(source)):
                yield swapped(node, x, source)
