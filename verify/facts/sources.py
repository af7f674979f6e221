"""Where a graph's symbols come from, and whether its stored metadata agrees with that."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from torch import fx

from fxproof.verify.arith.printing import show
from fxproof.verify.arith.terms import Bool, Expr, Term, and_, eq, symbols
from fxproof.verify.facts.base import Fact, GraphFacts, Size, listed, question
from fxproof.verify.graphs.forms import Foreign, agreement, leaves
from fxproof.verify.graphs.metadata import is_expressible
from fxproof.verify.rewriting.bindings import Binding, Bindings, Unbound
from fxproof.verify.rewriting.model import Call, Held
from fxproof.verify.tensors.layout import Layout, same_strides
from fxproof.verify.verdict import Part, Status


class Stale(NamedTuple):
    node: fx.Node
    stored: str
    inferred: str
    verdict: Fact  # refuted, with sizes at which they differ, or unknown


class SourceFacts(GraphFacts):
    @cached_property
    def _bindings(self) -> Bindings:
        for node in self._model.gm.graph.nodes:
            self._value(node)
        return Bindings(self._model)

    def bindings(self) -> dict[str, Binding | None]:
        """For each symbol in a size or an integer, the node and dim that supply it; None if nothing does."""
        values = leaves([self._value(node) for node in self._model.gm.graph.nodes])
        sizes = [size for x in values for size in (x.layout.sizes if type(x) is Held else (x,)) if type(size) is Term]
        derived: set[Any] = {node for node, (form, _) in self._model.calls.items() if form.meaning}
        return {x.name: self._bindings.of(x, avoiding=derived | self._erased()) for x in symbols(*sizes)}

    def _erased(self) -> set[Any]:
        return self._model.values.keys() - set(self._model.gm.graph.nodes)

    @question
    def is_bound(self, size: Size, before: fx.Node | None = None) -> Fact:
        """Whether the size can be computed from what comes before a node, by default the output."""
        return self._supplied(self._term(size), before or self._model.gm.graph.output_node())[0]

    @question
    def build(self, size: Size, before: fx.Node) -> Fact:
        """The value is an int, or a node that computes the size. The graph changes only if that is proved."""
        verdict, source = self._supplied(self._term(size), before)
        if not verdict:
            return verdict
        with before.graph.inserting_before(before):
            return replace(verdict, value=self._built(source))

    def _supplied(self, size: Expr, before: fx.Node) -> tuple[Fact, Any]:
        self._value(before)
        try:
            source = self._bindings.supply(size, before, self._erased())
        except Unbound as missing:
            return Fact(Status.UNKNOWN, f"nothing before {before} supplies {missing}", part=Part.BOUND), None
        model = self._model
        computed = self._term(model.argument(source))
        runs = [condition for call in model.proposed for condition in model.calls[call][0].conditions]
        while model.proposed:
            model.forget(model.proposed.pop())
        return self._decide(and_(eq(computed, size), *runs), f"{show(size)} can be computed before {before}"), source

    def _built(self, source: Any) -> Any:
        if not isinstance(source, Call):
            return source
        node = self._model.gm.graph.call_function(source.target, tuple(map(self._built, source.args)))
        node.meta["val"] = self._model.metadata.torch_value(self._value(node))
        self._bindings.note(node)
        return node

    @question
    def metadata_is_fresh(self) -> Fact:
        """Whether each stored `meta["val"]` is what the inputs imply. If not, the value lists each `Stale` entry."""
        verdicts: dict[Bool, Fact] = {}
        stale = []
        for node in self._model.gm.graph.nodes:
            if node.op.startswith("call") and node.meta.get("val") is not None:
                stored, inferred = self._stored_and_inferred(node)
                claim = _agree(stored, inferred)
                if claim not in verdicts:
                    verdicts[claim] = self._decide(claim, "the stored metadata is right")
                if not verdicts[claim]:
                    stale.append(Stale(node, _described(stored), _described(inferred), verdicts[claim]))
        if not stale:
            return self._decide(True, "all stored metadata is right", ())
        first = min(stale, key=lambda entry: entry.verdict.status is not Status.REFUTED)
        reason = f"{first.node} has stored {first.stored}, but computes {first.inferred}"
        others = f"; {len(stale) - 1} more may be stale" if stale[1:] else ""
        return replace(first.verdict, reason=reason + others, value=tuple(stale))


def _agree(stored: Any, inferred: Any) -> Bool:
    """What is not modelled is not compared."""
    if isinstance(inferred, Foreign) or isinstance(stored, Foreign):
        return True
    if type(stored) is Layout and type(inferred) is Layout:
        same = agreement(*((x.sizes, x.dtype, x.device) for x in (stored, inferred)))
        if same is not None and is_expressible(inferred):
            same.append(same_strides(inferred.sizes, stored.strides, inferred.strides))
        return same is not None and and_(*same)
    if type(stored) is tuple and type(inferred) is tuple:
        return len(stored) == len(inferred) and and_(*map(_agree, stored, inferred))
    if isinstance(inferred, Term) and not is_expressible(inferred):
        return True
    same = agreement(stored, inferred)
    return same is not None and and_(*same)


def _described(x: Any) -> str:
    if type(x) is Layout:
        return f"{str(x.dtype).removeprefix('torch.')}{listed(x.sizes)} with strides {listed(x.strides)} on {x.device}"
    if type(x) is tuple:
        return f"({', '.join(map(_described, x))})"
    return show(x) if isinstance(x, Term) else str(x)
