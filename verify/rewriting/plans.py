"""A proposed rewrite, spelled out: the calls that it adds and the nodes that it removes. Nothing here is proved."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import fx

from fxproof.verify.arith.terms import Term
from fxproof.verify.graphs.forms import Form, leaves
from fxproof.verify.rewriting.bindings import Bindings, Unbound
from fxproof.verify.rewriting.model import Call, Held, Model
from fxproof.verify.tensors.layout import Layout
from fxproof.verify.verdict import Verdict


@dataclass(eq=False)
class Downstream:
    """What a rewrite changes in the nodes after it."""

    moved: dict[Held, tuple[Layout, Held]] = field(default_factory=dict)  # each tensor's new layout and owner
    forms: dict[fx.Node, Form] = field(default_factory=dict)
    new_copies: int = 0


@dataclass(eq=False)
class Plan:
    replacements: dict[fx.Node, Any]
    revision: int  # of the graph that it was made for
    unused: list[fx.Node]
    added: list[Call] = field(default_factory=list)  # operands first
    removed: list[fx.Node] = field(default_factory=list)  # users first
    places: dict[Call, fx.Node] = field(default_factory=dict)  # the replaced node that each call goes before
    supplied: dict[Term, Any] = field(default_factory=dict)
    used: dict[fx.Node, None] = field(default_factory=dict)
    is_symbolic: bool = False
    mismatch: Verdict | None = None  # set when it is plainly false at the traced sizes
    unbound: str | None = None
    downstream: Downstream = field(default_factory=Downstream)
    verdict: Verdict | None = None
    also_fails: Verdict | None = None  # what would still fail if the first failed part were mended

    @property
    def new_copies(self) -> int:
        """How many more of the users' reshapes copy than before. Known once the plan is proved."""
        return self.downstream.new_copies


def spell_out(plan: Plan, model: Model, bindings: Bindings) -> None:
    def visit(x: Any, root: fx.Node) -> None:
        if isinstance(x, Term):
            if x not in plan.supplied:
                plan.supplied[x] = bindings.supply(x, root, plan.replacements)
                visit(plan.supplied[x], root)
        elif isinstance(x, fx.Node):
            if x in plan.replacements or not x < root or (x in model.reshaped and model.reshaped[x] < root):
                raise Unbound(x.name)
            plan.used[x] = None
        elif isinstance(x, Call) and x not in plan.places:
            for argument in leaves((x.args, x.kwargs)):
                visit(argument, root)
            model.argument(x)
            plan.places[x] = root
            plan.added.append(x)

    try:
        for root in sorted(plan.replacements):
            visit(plan.replacements[root], root)
    except Unbound as missing:
        plan.unbound = str(missing)
    plan.removed = _dying(dict.fromkeys([*plan.replacements, *plan.unused]), plan.used, model)
    involved = leaves([*map(model.argument, (*plan.removed, *plan.used, *plan.added))])
    plan.is_symbolic = any(type(n) is Term for x in involved for n in (x.layout.sizes if type(x) is Held else (x,)))


def _dying(roots: Mapping[fx.Node, Any], used: Mapping[fx.Node, None], model: Model) -> list[fx.Node]:
    dead = list(roots)
    users_left: dict[fx.Node, int] = {}
    for node in dead:  # grows as it goes
        for operand in node.all_input_nodes:
            users_left[operand] = left = users_left.get(operand, len(operand.users)) - 1
            if not left and operand not in used and operand not in roots and model.is_movable(operand):
                dead.append(operand)
    return dead
