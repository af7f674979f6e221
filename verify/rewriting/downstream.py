"""The layout and alias parts of a rewrite's obligation: what the rest of the graph can see beside elements."""

from __future__ import annotations

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import Any

from torch import fx

from fxproof.verify.arith.terms import Bool, and_, eq
from fxproof.verify.graphs.forms import Form, agreement, leaves
from fxproof.verify.graphs.judge import unknown
from fxproof.verify.graphs.metadata import torch_can_hold
from fxproof.verify.rewriting.model import Held, Model
from fxproof.verify.rewriting.plans import Downstream, Plan
from fxproof.verify.scope import surely
from fxproof.verify.tensors.layout import Layout, same_strides
from fxproof.verify.verdict import Cause, Contract, Part

MOST_AFFECTED = 400


class Visible(Exception):
    """The rewrite may show, at every size."""

    def __init__(self, part: Part, reason: str, cause: Cause = Cause.NOT_REPLAYED) -> None:
        self.verdict = unknown(part, reason, cause)


class Consequences:
    """Follows a change of strides or storage through its users until it dies out. `conditions` are left for Z3."""

    def __init__(self, plan: Plan, model: Model) -> None:
        self.plan, self.model, self.found = plan, model, Downstream()
        self.conditions: list[tuple[Part, Bool]] = []
        self._waiting: list[fx.Node] = []
        self._queued: set[fx.Node] = set(plan.removed)

    def follow(self) -> Downstream:
        plan, model = self.plan, self.model
        for root, replacement in plan.replacements.items():
            self._check_returned_once(root, replacement)
            for old, new in zip(leaves(model.values[root]), leaves(model.argument(replacement)), strict=True):
                if type(old) is Held:
                    # New storage in place of new storage is no change. The sizes are proved equal apart from this.
                    takes_over = _is_all_of_its_storage(old) and _is_all_of_its_storage(new) and not new.runs
                    takes_over &= len(plan.replacements) == 1
                    self._move(root, old, new.layout._replace(sizes=old.layout.sizes), old if takes_over else new.owner)
        last = None
        while self._waiting:
            if len(self._queued) > MOST_AFFECTED + len(plan.removed):
                raise Visible(Part.LAYOUT, f"the change of layout reaches over {MOST_AFFECTED} nodes", Cause.BUDGET)
            self._visit(last := heapq.heappop(self._waiting))
        if any(x in self.found.moved for node in plan.used for x in leaves(model.values[node]) if type(x) is Held):
            raise Visible(Part.LAYOUT, "one replacement would change the layout of what another one reads")
        if last is not None and model.writers:
            owners = [owner for old, (_, new) in self.found.moved.items() for owner in (old.owner, new)]
            check_unwritten(model, owners, min(plan.replacements), last)
        return self.found

    def _check_returned_once(self, root: fx.Node, replacement: Any) -> None:
        """Autograd and the caller tell one tensor from a view of it."""
        if type(replacement) is fx.Node and _is_returned(root) and type(self.model.values[root]) is Held:
            others = [x for x, new in self.plan.replacements.items() if new is replacement and _is_returned(x)]
            held = self.model.values[replacement]
            if _is_returned(replacement) or (held.form is None and (held.is_external or held.base)) or len(others) > 1:
                raise Visible(Part.ALIAS, f"the graph would return {replacement.name} itself, not a tensor of its own")

    def _alike(self, a: Layout, b: Layout) -> bool:
        if a == b:
            return True
        same = and_(*map(eq, (*a.strides, a.offset), (*b.strides, b.offset)))
        return self.model.at_hints.attempt(same) is not False and surely(same)

    def _move(self, node: fx.Node, old: Held, layout: Layout, owner: Held) -> None:
        if self._alike(old.layout, layout):
            if owner is old.owner:
                return
            layout = old.layout
        elif not torch_can_hold(layout):
            raise Visible(Part.LAYOUT, f"the strides of {node.name} would depend on which sizes are 0 or 1")
        self.found.moved[old] = layout, owner
        self._queue(node.users)

    def _queue(self, users: Iterable[fx.Node]) -> None:
        for user in users:
            if user not in self._queued and user not in self.plan.replacements:
                self._queued.add(user)
                heapq.heappush(self._waiting, user)

    def _place(self, x: Held) -> tuple[Layout, Held]:
        return self.found.moved.get(x) or (x.layout, x.owner)

    def _visit(self, node: fx.Node) -> None:
        model, moved = self.model, self.found.moved
        if node.op == "output":
            self._check_outputs([x for y in node.all_input_nodes for x in leaves(model.values[y]) if type(x) is Held])
            return
        if node not in model.calls:  # a getitem
            self._queue(node.users if any(x in moved for x in leaves(model.values[node]) if type(x) is Held) else ())
            return
        form, operands = model.calls[node]
        layouts = [moved[x][0] if x in moved else layout for x, layout in zip(operands, form.layouts, strict=True)]
        relaid = any(x in moved and moved[x][0] != x.layout for x in operands)
        if form.sees_storage or any(operands[k] in moved for k in form.written):
            action = "writes to" if form.may_write and form.meaning else "can see the strides and storage of"
            raise Visible(Part.LAYOUT if relaid else Part.ALIAS, f"{node.name} ({form.name}) {action} the result")
        rehomed = [(x.owner, moved[x][1]) for x in operands if x in moved and moved[x][1] is not x.owner]
        if (
            model.scope.contract is Contract.EXACT
            and not form.transparent
            and any(x.is_external for pair in rehomed for x in pair)
        ):
            raise Visible(Part.LAYOUT, f"{node.name} ({form.name}) may round by alignment, and an input's is unknown")
        new = self._relaid(node, form, layouts) if relaid else form
        for old, pick in ((x, x.pick) for x in leaves(model.values[node]) if type(x) is Held and new.meaning):
            viewed = new.viewed[pick]
            self.found.new_copies += (viewed is None) - (form.viewed[pick] is None)
            layout = leaves(new.results)[pick] if relaid else old.layout
            self._move(node, old, layout, old if viewed is None else self._place(operands[viewed])[1])

    def _relaid(self, node: fx.Node, form: Form, layouts: list[Layout]) -> Form:
        new = self.found.forms[node] = self.model.forms.relaid(form, layouts)
        same = agreement(form.identity, new.identity) if bool(form.meaning) == bool(new.meaning) else None
        scalars = [[x for x in leaves(y.results) if type(x) is not Layout] for y in (form, new)]
        if same is None or (equal := agreement(tuple(scalars[0]), tuple(scalars[1]))) is None:
            raise Visible(Part.LAYOUT, f"{node.name} ({form.name}) can see the strides, which would change")
        needed = [*same, *equal, *(c for c in new.conditions if c not in form.conditions)]
        self.conditions += [(Part.LAYOUT, c) for c in needed if c is not True]
        return new

    def _check_outputs(self, outputs: list[Held]) -> None:
        moved = self.found.moved
        changed = [x for x in outputs if x in moved]
        for x in changed:
            layout = moved[x][0]
            same = and_(
                same_strides(layout.sizes, x.layout.strides, layout.strides), eq(x.layout.offset, layout.offset)
            )
            self.conditions += [(Part.LAYOUT, same)] * (same is not True)
        rehomed = [x for x in changed if moved[x][1] is not x.owner]
        if any(self.model.is_shared(owner) for x in rehomed for owner in (x.owner, moved[x][1])):
            raise Visible(Part.ALIAS, "an output would share storage with an input, or stop sharing it")
        if rehomed:
            pairs = {(x.owner, self._place(x)[1]) for x in outputs}
            if not len(pairs) == len({old for old, _ in pairs}) == len({new for _, new in pairs}):
                raise Visible(Part.ALIAS, "the outputs would share storage with each other in another way")


def _is_all_of_its_storage(x: Held) -> bool:
    return x.base is None and x.form is not None and not x.form.sees_storage


def _is_returned(node: fx.Node) -> bool:
    return any(user.op == "output" for user in node.users)


def check_unwritten(model: Model, owners: Iterable[Held], first: fx.Node, last: fx.Node) -> None:
    """Nothing from `first` to `last` may write to these storages, or to one that may overlap them."""
    writers = model.writers[bisect_left(model.writers, first) : bisect_right(model.writers, last)]
    owners = set(owners) if writers else set()
    any_shared = any(map(model.is_shared, owners))
    for writer in writers:
        form, operands = model.calls[writer]
        written = [operands[k].owner for k in form.written]
        if owners.intersection(written) or (any_shared and (form.is_foreign or any(map(model.is_shared, written)))):
            raise Visible(Part.ALIAS, f"the write in {writer.name} ({form.name}) could show through")
