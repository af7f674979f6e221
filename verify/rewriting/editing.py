"""Carries a proved plan out: the graph's nodes, the model of them, and at the end their fake values."""

from __future__ import annotations

from itertools import zip_longest
from typing import Any

import torch
from torch import fx

from fxproof.verify.arith.terms import Term
from fxproof.verify.graphs.forms import leaves, mapped
from fxproof.verify.graphs.metadata import torch_can_hold
from fxproof.verify.rewriting.bindings import Bindings
from fxproof.verify.rewriting.model import Call, Held, Model
from fxproof.verify.rewriting.plans import Plan

_PROVENANCE = ("stack_trace", "from_node", "nn_module_stack", "source_fn_stack", "torch_fn")


class Editor:
    def __init__(self, model: Model, bindings: Bindings) -> None:
        self.model, self.bindings = model, bindings
        self._stale: set[Held] = set()  # tensors whose fake value has another layout or storage
        self._fakes: dict[
            Held | None, torch.Tensor
        ] = {}  # fake values that a new tensor takes over from the one it replaced
        self._built: set[fx.Node] = set()
        self._adopted: set[Held] = set()  # by the plan being carried out
        self._remade: set[Held | None] = set()

    def carry_out(self, plan: Plan) -> tuple[list[fx.Node], dict[fx.Node, fx.Node], list[fx.Node]]:
        """The new nodes, the node that stands for each replaced one, and those that are new or have new operands."""
        model, graph = self.model, self.model.gm.graph
        nodes: dict[Call, fx.Node] = {}
        self._adopted.clear()

        def built(x: Any) -> Any:
            x = plan.supplied[x] if isinstance(x, Term) else x
            return nodes[x] if isinstance(x, Call) else x

        for call in plan.added:
            root = plan.places[call]
            args, kwargs = fx.node.map_aggregate((call.args, call.kwargs), built)
            with graph.inserting_before(root):
                node = nodes[call] = graph.call_function(call.target, args, kwargs)
            node.meta = {key: root.meta[key] for key in _PROVENANCE if key in root.meta}
            self._adopt(call, node)
        replacements = {root: built(new) for root, new in plan.replacements.items()}
        users = [user for root in replacements for user in root.users]
        for root, new in replacements.items():
            self._replace(root, new, plan)
        for node in plan.removed:
            graph.erase_node(node)
            model.forget(node)
        for node, form in plan.downstream.forms.items():
            self._relay(node, form, plan)
        self._stale.update(plan.downstream.moved)
        self._built.update(nodes.values())
        while model.proposed:
            model.forget(model.proposed.pop())
        touched = [node for node in dict.fromkeys([*nodes.values(), *users]) if node in model.values]
        return (
            list(nodes.values()),
            {old: new for old, new in replacements.items() if isinstance(new, fx.Node)},
            touched,
        )

    def _adopt(self, call: Call, node: fx.Node) -> None:
        model = self.model
        model.values[node] = model.values[call]
        if call in model.calls:
            model.calls[node] = model.calls[call]
            for x in leaves(model.values[node]):
                if type(x) is Held:
                    x.name, x.order, x.runs = node.name, node, True
                    self._stale.add(x)
                    self._adopted.add(x)
        self.bindings.note(node)

    def _replace(self, root: fx.Node, new: Any, plan: Plan) -> None:
        model = self.model
        swaps = {
            a: b
            for a, b in zip(leaves(model.values[root]), leaves(model.argument(new)), strict=True)
            if type(a) is Held
        }
        for (old, held), fake in zip_longest(swaps.items(), _tensors(root.meta.get("val"))[: len(swaps)]):
            if held in self._adopted and old not in plan.downstream.moved and old not in self._stale:
                self._stale.discard(held)  # the same layout and storage, so the same fake value
                self._fakes[held] = self._fakes.get(old, fake)
        users = list(root.users)
        if isinstance(new, fx.Node):
            root.replace_all_uses_with(new)
        else:
            for user in users:
                user.args, user.kwargs = fx.map_arg((user.args, user.kwargs), lambda x: new if x is root else x)
        for user in users:  # grows as it goes
            if user in model.calls:
                operands = model.calls[user][1]  # the user's results hold this same list
                operands[:] = [swaps.get(x, x) for x in operands]
                for x in leaves(model.values[user]):
                    if type(x) is Held and x.base in swaps:
                        x.base = swaps[x.base]
            elif user.op != "output" and swaps:  # a getitem
                model.values[user] = mapped(model.values[user], lambda x: swaps.get(x, x) if type(x) is Held else x)
                users += user.users

    def _relay(self, node: fx.Node, form: Any, plan: Plan) -> None:
        model = self.model
        _, operands = model.calls[node]
        model.calls[node] = form, operands
        for x in leaves(model.values[node]):
            if type(x) is Held:
                x.form = x.form and form
                if x in plan.downstream.moved:
                    x.layout = plan.downstream.moved[x][0]
                if form.meaning:
                    viewed = form.viewed[x.pick]
                    x.base = None if viewed is None else operands[viewed]

    def refresh_metadata(self) -> None:
        """Later passes trust the fake values' strides and storages."""
        if not self._stale and not self._built:
            return
        model, fakes = self.model, self._fakes
        for node in model.gm.graph.nodes:
            value, recorded = model.values[node], node.meta.get("val")
            if type(value) is Held:  # by far the commonest
                held, olds = [value], [recorded]
            else:
                held, olds = [x for x in leaves(value) if type(x) is Held], _tensors(recorded)
            for x, old in zip_longest(held, olds[: len(held)]):
                if x.order is node:
                    fakes[x] = self._fake(x, fakes.get(x, old))
            is_new = node in self._built
            if is_new or any(fakes[x] is not old for x, old in zip(held, olds, strict=False)):
                kept = iter([] if is_new else leaves(recorded))
                node.meta["val"] = mapped(value, lambda x, kept=kept: self._value(x, next(kept, None)))  # type: ignore[misc]
                node.meta.pop("tensor_meta", None)

    def _value(self, x: Any, recorded: Any) -> Any:
        if type(x) is Held:
            return self._fakes[x]
        return self.model.metadata.torch_value(x) if recorded is None else recorded

    def _fake(self, x: Held, old: Any) -> Any:
        """The old fake value if it is still right. A view is wrong once its base has another storage."""
        metadata, base = self.model.metadata, self._fakes.get(x.base)
        if x not in self._stale and x.base not in self._remade:
            return old
        self._remade.add(x)
        if x.base is not None and (base is None or x.form is None):  # an in-place op returns its operand
            return old if base is None else base
        layout = x.layout if torch_can_hold(x.layout) else metadata.of_input(old)
        return metadata.torch_value(layout, None if x.base is None else self._fakes[x.owner])


def _tensors(value: Any) -> list[torch.Tensor]:
    return [x for x in leaves(value) if isinstance(x, torch.Tensor)]
