"""What each node of a graph computes, inferred afresh from the inputs and kept in step with the graph."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

from torch import fx

from fxproof.verify.arith.sampling import Evaluator
from fxproof.verify.arith.terms import symbols
from fxproof.verify.graphs.claims import Value
from fxproof.verify.graphs.forms import Foreign, Form, Forms, leaves, mapped
from fxproof.verify.graphs.metadata import Metadata
from fxproof.verify.graphs.tracing_gaps import (
    TRACKED_DETACH,
    UNCHECKED_STRIDES,
    changes_only_itself,
    hidden_mode,
    tracks_gradients,
)
from fxproof.verify.ops.effects import Effect, changes_metadata, sees_nan_bits
from fxproof.verify.ops.table import aten
from fxproof.verify.scope import Scope
from fxproof.verify.shapes.shape_env import premises_of
from fxproof.verify.tensors.layout import Layout, unknown_strides
from fxproof.verify.verdict import Contract


class Call:
    """A node that is only proposed. Its arguments may be nodes, other calls, size terms and Python values."""

    __slots__ = ("args", "kwargs", "target")

    def __init__(self, target: Any, /, *args: Any, **kwargs: Any) -> None:
        self.target, self.args, self.kwargs = target, args, kwargs

    def __repr__(self) -> str:
        arguments = [*map(repr, self.args), *(f"{name}={x!r}" for name, x in self.kwargs.items())]
        return f"{getattr(self.target, '__name__', self.target)}({', '.join(arguments)})"


class Held(Value):
    """A tensor in the graph. `order` is the node that makes it."""

    __slots__ = ("base", "is_external")
    base: Held | None  # the tensor whose storage it shows
    is_external: bool  # its storage came from outside, or from an op that may alias anything

    @property
    def owner(self) -> Held:
        held = self
        while held.base:
            held = held.base
        return held


class Model:
    def __init__(self, gm: fx.GraphModule, contract: Contract, *, asserted: bool = True) -> None:
        self.gm, self.forms, self.metadata = gm, Forms(), Metadata(gm)
        early = premises_of(gm, data_dependent=False)
        late = [c for c in premises_of(gm).conditions if c not in early.conditions] if asserted else []
        # Meanings may use what is asserted of data-dependent sizes alone, which says nothing of the inputs' sizes.
        own = (c for c in late if not any(map(self.metadata.is_backed, symbols(c))))
        self.scope = Scope(early.extended(own), contract, nan_bits=sees_nan_bits(gm))
        self.asserted = self.scope.premises.extended(late) if late else self.scope.premises
        self.at_hints = Evaluator(self.scope.premises.hints)
        self.values: dict[fx.Node | Call, Any] = {}
        self.calls: dict[fx.Node | Call, tuple[Form, list[Held]]] = {}
        self.proposed: list[Call] = []  # forgotten when the graph changes
        self.writers: list[fx.Node] = []
        self.refusal: str | None = None  # why nothing in this graph can be proved
        self.reshaped: dict[fx.Node, fx.Node] = {}  # tensors whose metadata an op changes, with that op
        self._tracks_gradients = tracks_gradients(gm)
        with self.scope.entered():
            for node in gm.graph.nodes:
                self.values[node] = self._of_node(node)

    def _of_node(self, node: fx.Node) -> Any:
        if node.op == "output":
            return None
        if node.op not in ("placeholder", "get_attr"):
            return self.evaluate(node)
        value = (
            node.meta.get("val", Foreign())
            if node.op == "placeholder"
            else operator.attrgetter(str(node.target))(self.gm)
        )
        described = self.metadata.of_input(value)
        if node.meta.get(UNCHECKED_STRIDES) and type(described) is Layout:
            described = described._replace(strides=unknown_strides(node.name, len(described.sizes)))
        return self._leaves(described, node, is_external=True)

    def _leaves(
        self, layouts: Any, node: fx.Node, *, is_external: bool, form: Form | None = None, operands: Any = ()
    ) -> Any:
        picks = iter(range(len(leaves(layouts))))

        def held(x: Any) -> Any:
            pick = next(picks)
            if type(x) is not Layout:
                return x
            value = Held(x, node.name, node, form, operands, pick)
            value.base, value.is_external = None, is_external
            return value

        return mapped(layouts, held)

    def argument(self, x: Any) -> Any:
        kind = type(x)
        if kind is fx.Node:
            if x not in self.values:
                raise ValueError(f"{x} is used before it is computed; sort the graph first")
            return self.values[x]
        if kind is Call:
            if x not in self.values:
                self.values[x] = self.evaluate(x)
                self.proposed.append(x)
            return self.values[x]
        return x

    def evaluate(self, x: fx.Node | Call) -> Any:
        args = mapped(x.args, self.argument)
        if x.target is operator.getitem and type(args[0]) is tuple and type(args[1]) is int:
            return args[0][args[1]]
        op = x.target if isinstance(x, Call) or x.op == "call_function" else f"{x.op} {x.target}"
        if op is aten.detach.default and self._tracks_gradients:
            op = TRACKED_DETACH
        form, operands = self.calls[x] = self.forms.of(op, args, mapped(x.kwargs, self.argument) if x.kwargs else {})
        if isinstance(x, Call):
            return self._results(form, operands, None) if form.meaning and form.is_movable else Foreign()
        self.refusal = self.refusal or ((mode := hidden_mode(x, form)) and f"no meaning for {mode}")
        if form.may_write:
            self.writers.append(x)
            self._check_metadata_change(x)
        if form.meaning:
            return self._results(form, operands, x)
        described = self.metadata.of_opaque(x, form)
        is_external = form.effect in (Effect.VIEW, Effect.UNKNOWN)
        return self._leaves(
            described, x, is_external=is_external, form=form if self.is_movable(x) else None, operands=operands
        )

    def _results(self, form: Form, operands: list[Held], node: fx.Node | None) -> Any:
        def held(layout: Any, pick: int) -> Any:
            if type(layout) is not Layout:
                return layout
            shown = None if form.in_place else form
            value = Held(layout, node.name if node else "", node, shown, operands, pick, runs=node is not None)
            viewed = form.viewed[pick]
            value.base, value.is_external = None if viewed is None else operands[viewed], False
            return value

        if type(form.results) is tuple:
            return tuple(held(layout, pick) for pick, layout in enumerate(form.results))
        return held(form.results, 0)

    def _check_metadata_change(self, node: fx.Node) -> None:
        for x in leaves(node.kwargs):  # `out=` resizes
            if isinstance(x, fx.Node):
                self.reshaped.setdefault(x, node)
        if changes_metadata(node.target):
            self.reshaped[node.all_input_nodes[0]] = node
            if not changes_only_itself(node):
                self.refusal = f"{node.name} changes the sizes, strides or storage of a tensor that is used elsewhere"

    def is_movable(self, node: fx.Node) -> bool:
        """Whether the node may be merged with an equal one, or removed when nothing uses it."""
        if node.op != "call_function" or node.meta.get("unbacked_bindings"):
            return False
        call = self.calls.get(node)
        return call[0].is_movable if call else True

    def is_shared(self, owner: Held) -> bool:
        """Whether tensors that are not its views may overlap it."""
        return owner.is_external or any(
            self.calls[user][0].effect in (Effect.VIEW, Effect.UNKNOWN) for user in self._users_of_storage(owner)
        )

    def _users_of_storage(self, owner: Held) -> Iterator[fx.Node]:
        waiting = [owner.order] if owner.runs else []
        while waiting:
            for user in waiting.pop().users:
                if user in self.calls:
                    yield user
                if any(isinstance(x, Held) and x.owner is owner for x in leaves(self.values[user])):
                    waiting.append(user)

    def forget(self, x: fx.Node | Call) -> None:
        self.values.pop(x, None)
        self.calls.pop(x, None)
