"""What a proposal saves. A proof makes a rewrite right; this says whether it is worth making."""

from __future__ import annotations

from math import prod
from typing import Any

from torch.fx import Node

from fxproof.passes.matching import CASTS, Call, aten
from fxproof.passes.remarks import Change, Cost
from fxproof.verify.graphs.claims import Value
from fxproof.verify.graphs.forms import leaves
from fxproof.verify.rewriting import Plan, Rewriter

_COPIES = (aten.clone.default, aten.reshape.default, aten.roll.default, aten.repeat.default, *CASTS)


def weigh(plan: Plan, rewriter: Rewriter) -> Change:
    before = [_cost(node, node.target, rewriter) for node in plan.removed]
    after = [_cost(call, call.target, rewriter) for call in plan.added]
    if plan.new_copies:
        moved = 2 * sum(_bytes(rewriter.value(node), rewriter) for node in plan.replacements)
        after.append(Cost(plan.new_copies, plan.new_copies * moved, 0, plan.new_copies))
    saves = Cost(*(sum(x[k] for x in before) - sum(x[k] for x in after) for k in range(len(Cost._fields))))
    return Change(tuple((node.name, node.target) for node in plan.removed), tuple(x.target for x in plan.added), saves)


def _cost(x: Node | Call, op: Any, rewriter: Rewriter) -> Cost:
    if not rewriter.is_kernel(x):
        return Cost(nodes=1)
    results = [y for y in leaves(rewriter.value(x)) if isinstance(y, Value)]
    moved = _bytes((*results, *results[0].read), rewriter) if results else 0
    # A reshape that copies is a clone and a view under one name.
    return Cost(1, moved, op not in _COPIES, 2 if op is aten.reshape.default else 1)


def _bytes(values: Any, rewriter: Rewriter) -> int:
    """An element that is broadcast counts once."""
    layouts = [x.layout for x in leaves(values) if isinstance(x, Value)]
    counts = (prod(rewriter.hint(n) or 1 for n, stride in zip(x.sizes, x.strides) if stride != 0) for x in layouts)
    return sum(x.dtype.itemsize * count for x, count in zip(layouts, counts))
