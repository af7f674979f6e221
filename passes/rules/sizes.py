"""Arithmetic on sizes."""

import operator

import torch
from torch.fx import Node

from fxproof.passes.matching import Proposal, aten, current, number, rewriter
from fxproof.passes.registry import rule
from fxproof.passes.rules.sharing import merged
from fxproof.verify.arith.premises import SHORT, Premises
from fxproof.verify.arith.simplifier import cheapest
from fxproof.verify.arith.terms import Int, Term, rebuild

_LONGEST = 64  # operators and symbols
_ARITHMETIC = (
    *(operator.add, operator.sub, operator.mul, operator.neg, operator.floordiv, operator.mod, operator.pow),
    *(torch.sym_max, torch.sym_min, torch.sym_sum, aten.sym_size.int, aten.sym_numel.default),
)


def simplest(size: Int) -> Int:
    """The search's proposal. A product of symbols, which most sizes are, is left as it is."""
    if not isinstance(size, Term) or not size.args or (size.op == "mul" and size.size <= len(size.args) + 1):
        return size
    known = current.get().notes.setdefault(simplest, {})
    if Premises not in known:  # a model's long guards would slow the search a thousandfold
        conditions = rewriter().model.scope.premises.conditions
        known[Premises] = Premises(x for x in conditions if isinstance(x, Term) and x.size <= SHORT)
    if size not in known:
        tidier = rebuild(size, [known.get(x, x) for x in size.args])
        known[size] = cheapest(tidier, known[Premises]) if getattr(tidier, "size", 0) <= _LONGEST else tidier
    return known[size]


def _value(node: Node) -> Int:
    return simplest(number(node))


@rule(*_ARITHMETIC)
def simplify_sizes(*, node: Node) -> Proposal:
    """A size is its simplest form."""
    return _value(node)


@rule(*_ARITHMETIC, name="cse")
def equal_sizes(*, node: Node) -> Proposal:
    """Sizes with the same simplest form are one."""
    return merged(node, _value)
