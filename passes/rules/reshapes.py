"""Chains of views that keep the order of the elements."""

from torch.fx import Node

from fxproof.passes.matching import (
    REGROUPS,
    RESHAPES,
    SQUEEZES,
    VIEWS,
    Call,
    Proposals,
    arguments,
    aten,
    chain,
    rank,
    reshape,
    sizes,
    traced_sizes,
)
from fxproof.passes.registry import rule


def _shortened(node: Node) -> Proposals:
    _, *sources = chain(node, RESHAPES)
    same = [x for x in sources if traced_sizes(x) == traced_sizes(node)]
    yield from same[::-1] or sources[:1] * (len(sources) == 1 and rank(sources[0]) == rank(node))
    for x in dict.fromkeys([*sources[1:][-1:], *sources[1:2]]):
        if node.target in VIEWS:
            stays_a_view = node.target is aten.view.default and aten.reshape.default not in (y.target for y in sources)
            yield Call(aten.view.default if stays_a_view else aten.reshape.default, x, arguments(node)[1])
        elif x not in same:
            yield reshape(x, sizes(node))


@rule(*VIEWS, *REGROUPS, also=["fold_redundant_ops", "fold_squeeze"])
def view_fold_pass(*, node: Node) -> Proposals:
    """A chain of view, reshape, squeeze and unsqueeze is one reshape, or none."""
    return _shortened(node)


@rule(*SQUEEZES, also=["fold_redundant_ops", "view_fold_pass"])
def fold_squeeze(*, node: Node) -> Proposals:
    """So is one that ends in a squeeze or an unsqueeze."""
    return _shortened(node)
