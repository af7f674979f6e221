"""Several kernels that do the work of fewer."""

from functools import reduce
from typing import Any

from torch.fx import Node

from fxproof.passes.matching import (
    VIEWS,
    Call,
    Expr,
    Proposal,
    arguments,
    aten,
    axis,
    cast,
    chain,
    dtype,
    operand,
    rank,
    reshape,
    sizes,
    swapped,
    traced,
)
from fxproof.passes.registry import rule
from fxproof.passes.rules.values import SUBS
from fxproof.passes.rules.windows import Window, shown, window_of

_SLICE = [aten.slice.Tensor]
_SUMS = (aten.sum.default, aten.sum.dim_IntList)
_BAG_REDUCTIONS = (aten.sum.dim_IntList, aten.mean.dim, aten.amax.default, aten.amin.default, aten.prod.dim_int)


@rule(*_SUMS)
def sign_diff_hamming_fuse_pass(x: Node, *, node: Node) -> Proposal:
    """sum(abs(relu(sign(a)) - relu(sign(b)))) counts (a > 0) != (b > 0)."""
    steps = arguments(operand(x, [aten.abs.default]), SUBS)[:2]
    sources = [operand(operand(step, [aten.relu.default]), [aten.sign.default]) for step in steps]
    if not sources or None in sources:
        return None
    differs = Call(aten.ne.Tensor, *(Call(aten.gt.Scalar, source, 0) for source in sources))
    return Call(node.target, differs, *node.args[1:], **{**node.kwargs, "dtype": dtype(node)})


def _stacked(x: Node, d: int) -> list[Expr]:
    """The tensors of which `x` is a stack along dim `d`, however the stack was decomposed."""
    shape = sizes(x)[:d] + sizes(x)[d + 1 :]
    if stack := arguments(x, [aten.stack.default]):
        return list(stack[0]) if axis(stack[1], x) == d else []
    joined = arguments(operand(x, VIEWS) or x, [aten.cat.default])
    if not joined or axis(joined[1], joined[0][0]) != d or len(joined[0]) != traced(sizes(x)[d]):
        return []
    return [reshape(operand(piece, [aten.unsqueeze.default]) or piece, shape) for piece in joined[0]]


@rule(aten.sum.dim_IntList)
def stack_sum_to_add_chain_pass(x: Node, dims: list[int] | None, *, node: Node) -> Proposal:
    """sum(stack(xs)) is a chain of adds."""
    addends = _stacked(x, axis(dims[0], x)) if dims and len(dims) == 1 and rank(x) else []
    if len(addends) < 2:
        return None
    total = reduce(lambda a, b: Call(aten.add.Tensor, a, b), addends[1:], cast(addends[0], dtype(node)))
    return reshape(total, sizes(node))


def _bag(node: Node) -> tuple[Any, Window] | None:
    """What a reduced embedding of a slice shares with its neighbours, and the slice."""
    lookup = arguments(operand(node, _BAG_REDUCTIONS), [aten.embedding.default])
    if not lookup or not (cut := arguments(lookup[1], _SLICE)):
        return None
    d, (_, dims, *options) = axis(cut[1], cut[0]), arguments(node)
    if [axis(dim, node.args[0]) for dim in (dims if isinstance(dims, list) else [dims or 0])] != [d]:  # type: ignore[arg-type]
        return None
    window = window_of(chain(lookup[1], _SLICE))
    return window and ((node.target, *options, lookup[0], d, window.steps, traced(window.length(d))), window)


@rule(*_BAG_REDUCTIONS)
def batch_embedding_fusion_pass(lookup: Node, dims: Any, *, node: Node) -> Proposal:
    """Embeddings of consecutive slices of one id tensor, each reduced, are one lookup and one reduction."""
    if not (own := _bag(node)):
        return None
    kind, window = own
    d, width = kind[-3], kind[-1] * window.steps[kind[-3]]
    cuts = [window.source]
    for cut in cuts:  # grows as it goes
        cuts += [x for x in cut.users if operand(x, _SLICE) is cut]
    peers = (x for cut in cuts for found in cut.users for x in found.users)
    bags = {traced(bag[1].starts[d]): (x, bag[1]) for x in peers if (bag := _bag(x)) and bag[0] == kind}
    run, start = [], traced(window.starts[d])
    while width and start - width in bags:
        start -= width
    while width and start in bags:
        run.append(bags[start])
        start += width
    members = [x for x, _ in run]
    if len(run) < 2 or node not in (min(members), max(members)):  # one try for the run, and one after other folds
        return None
    before, length, after = window.sizes[:d], window.sizes[d], window.sizes[d + 1 :]
    ids = shown(run[0][1]._replace(sizes=(*before, len(run) * length, *after)))
    found = swapped(lookup, arguments(lookup)[1], reshape(ids, (*before, len(run), length, *after)))
    options = {name: x for name, x in node.kwargs.items() if name != "dim"}
    reduced = Call(node.target, found, [d + 1] if isinstance(dims, list) else d + 1, *node.args[2:], **options)
    return {x: Call(aten.select.int, reduced, d, k) for k, x in enumerate(members)}
