"""Reads the arguments of a question, and puts its claim to the prover."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import torch
from torch import fx

from fxproof.verify.arith.claims import decide
from fxproof.verify.arith.printing import show
from fxproof.verify.arith.terms import BOOL, INT, Bool, Term, sort_of
from fxproof.verify.graphs.forms import Foreign, agreement, leaves, mapped
from fxproof.verify.graphs.metadata import is_expressible
from fxproof.verify.rewriting.model import Held, Model
from fxproof.verify.scope import Index, NoMeaning
from fxproof.verify.shapes.shape_env import EXAMPLE_STRIDES, Untranslatable, is_exported, term_of
from fxproof.verify.tensors.layout import Layout
from fxproof.verify.verdict import Cause, Contract, Status, Verdict

Size = int | torch.SymInt | fx.Node | Term
Shape = fx.Node | Sequence[Size]

P = ParamSpec("P")
Owner = TypeVar("Owner", bound="GraphFacts")


@dataclass(frozen=True)
class Fact(Verdict):
    """A verdict, with what was found when the question asks for more than yes or no."""

    value: Any = None


class NotModelled(NoMeaning, ValueError):
    """A node is no plain strided tensor or integer, or has no metadata to infer from."""


def question(method: Callable[Concatenate[Owner, P], Fact]) -> Callable[Concatenate[Owner, P], Fact]:
    """What the meanings do not cover is an unknown answer, not an error."""

    @wraps(method)
    def ask(self: Owner, /, *args: P.args, **kwargs: P.kwargs) -> Fact:
        try:
            with self._model.scope.entered():
                return method(self, *args, **kwargs)
        except (NoMeaning, Untranslatable) as gap:
            return Fact(Status.UNKNOWN, str(gap), cause=Cause.NO_MEANING)

    return ask


def listed(items: Sequence[Any]) -> str:
    return f"[{', '.join(map(show, items))}]"


class GraphFacts:
    def __init__(self, gm: fx.GraphModule | fx.Graph) -> None:
        module = gm.owning_module if isinstance(gm, fx.Graph) else gm
        if not isinstance(module, fx.GraphModule):
            raise TypeError("Facts takes a GraphModule, or the graph of one; of an exported program, its graph_module")
        self._model = Model(module, Contract.VALUE)
        asserted = self._model.asserted
        with self._model.scope.entered():
            required = dict.fromkeys(self._requirements())
        more = [x for x in required if is_expressible(x) and asserted.plainly(x) is not True]
        self._premises = asserted.extended(more) if more else asserted
        self._verdict = cache(partial(decide, self._premises))  # a model's layers ask the same

    def _requirements(self) -> Iterator[Bool]:
        """What holds because the graph runs."""
        for node, (form, _) in self._model.calls.items():
            yield from form.conditions if form.meaning else ()
            if form.meaning and isinstance(node, fx.Node) and node.meta.get("unbacked_bindings") and "val" in node.meta:
                # Torch gave a new symbol to a size that the meaning can spell out.
                sides = (mapped(x, lambda y: getattr(y, "sizes", y)) for x in self._stored_and_inferred(node))
                yield from agreement(*sides) or ()

    def _stored_and_inferred(self, node: fx.Node) -> tuple[Any, Any]:
        inferred = mapped(self._value(node), lambda x: x.layout if type(x) is Held else x)
        return self._model.metadata.of_input(node.meta["val"]), inferred

    def _value(self, node: fx.Node) -> Any:
        model = self._model
        if node.graph is not model.gm.graph:
            raise ValueError(f"{node.name} belongs to another graph")
        if model.refusal:
            raise NotModelled(model.refusal)
        if node not in model.values:
            if not node.op.startswith("call"):
                raise ValueError(f"the graph has gained the {node.op} {node.name}; make a new Facts")
            for operand in node.all_input_nodes:
                self._value(operand)
            with model.scope.entered():
                model.values[node] = model.evaluate(node)
        return model.values[node]

    def _layout(self, node: fx.Node) -> Layout:
        if not isinstance(node, fx.Node):
            raise TypeError(f"expected the node of a tensor, not {type(node).__name__}")
        if isinstance(value := self._value(node), Foreign):
            raise NotModelled(f"{node.name} is not a plain strided tensor with metadata")
        if type(value) is not Held:
            raise TypeError(f"{node.name} is not one tensor")
        return value.layout

    def _is_tensor(self, x: Any) -> bool:
        return isinstance(x, fx.Node) and type(self._value(x)) is Held

    def _term(self, x: Any, sort: str = INT) -> Any:
        if isinstance(x, torch.SymInt | torch.SymBool):
            if x.node.shape_env is not self._model.metadata.shape_env:
                raise ValueError(f"{x} belongs to another ShapeEnv than the graph's")
            value = term_of(x)
        else:
            value = self._value(x) if isinstance(x, fx.Node) else x
        if any(isinstance(y, Foreign) for y in leaves(value)):
            raise NotModelled(f"{x} has no metadata to infer its value from")
        if not isinstance(value, int | Term) or sort_of(value) != sort:
            raise TypeError(f"{x!r} is not {'a condition' if sort == BOOL else 'an integer'}")
        return value

    def sizes(self, x: Shape) -> Index:
        """Of a tensor's node, inferred afresh from the inputs. Each is an int or a term, which questions accept."""
        with self._model.scope.entered():
            return self._layout(x).sizes if isinstance(x, fx.Node) else tuple(map(self._term, x))

    def strides(self, x: fx.Node) -> Index:
        """As `sizes`. Those of size-1 dims and of empty tensors reach no element, and may differ from torch's."""
        return self._layout(x).strides

    @question
    def holds(self, condition: bool | torch.SymBool | fx.Node | Term) -> Fact:
        term = self._term(condition, BOOL)
        return self._decide(term, show(term))

    def _decide(self, claim: Bool, statement: str, value: Any = None, given: Sequence[Bool] = ()) -> Fact:
        """`value` is handed over only with a proof."""
        verdict = self._verdict(claim, tuple(given))
        if not self._model.scope.confirmed():
            return Fact(Status.UNKNOWN, "Z3 did not confirm the inferred sizes", cause=Cause.BUDGET)
        reason = {
            Status.PROVED: statement,
            Status.REFUTED: f"it is {'not always true' if verdict.assumed else 'false'} that {statement}",
            Status.UNKNOWN: f"whether {statement} is open: {verdict.reason}",
        }[verdict.status]
        return replace(Fact(**vars(verdict)), reason=reason, value=value if verdict.proved else None)

    def _of_strides(self, fact: Fact) -> Fact:
        """An exported program does not check them."""
        return replace(fact, assumed=(*fact.assumed, EXAMPLE_STRIDES)) if is_exported(self._model.gm) else fact

    def _surely(self, claim: Bool, given: Sequence[Bool] = ()) -> bool:
        """For choosing what to claim. The claim itself goes through `_decide`."""
        return claim if isinstance(claim, bool) else self._premises.entails(claim, given, effort=0.2).proved
