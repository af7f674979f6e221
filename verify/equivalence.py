"""Proves that a caller cannot tell two whole graphs apart. It runs nothing, so it never refutes."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import fx

from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.terms import Bool, eq, symbols
from fxproof.verify.changes import identical
from fxproof.verify.graphs.claims import Claim, Value, cut, opened
from fxproof.verify.graphs.execution import Execution
from fxproof.verify.graphs.flow import SeenSigns, feeding_assertions
from fxproof.verify.graphs.forms import Foreign, agreement, leaves, mapped
from fxproof.verify.graphs.goals import at_corners, once_run
from fxproof.verify.graphs.heap import Ref
from fxproof.verify.graphs.judge import GraphObligation, Judge, unknown
from fxproof.verify.graphs.matching import Matching, Unmatched
from fxproof.verify.graphs.metadata import Metadata, is_expressible
from fxproof.verify.graphs.tracing_gaps import is_plain_body, tracks_gradients
from fxproof.verify.ops.effects import is_assertion, sees_nan_bits
from fxproof.verify.scope import NoMeaning, Scope
from fxproof.verify.shapes.shape_env import premises_of
from fxproof.verify.tensors.layout import Layout, same_strides
from fxproof.verify.verdict import Candidate, Cause, Contract, Obligation, Part, Status, Verdict


def prove_equivalent(
    before: fx.GraphModule,
    after: fx.GraphModule,
    premises: Premises,
    contract: Contract | str = Contract.VALUE,
    *,
    final_outputs: bool = True,
    output_strides: bool = True,
    overlap: bool = True,
) -> Verdict:
    """Placeholders match by position, and attributes by name. Only the metadata of `before` is read.

    Without `final_outputs` the results feed more computation, which sees the sign of a zero. Without `output_strides`
    the caller restores the strides of new tensors. Without `overlap` a written input overlaps no other.
    """
    if premises.satisfiable() is False:
        return unknown(None, "the premises contradict each other", Cause.CONTRADICTION)
    question = before, after, premises, Contract(contract), final_outputs, output_strides, overlap
    verdict = (whole := _Comparison(*question)).settled()
    if verdict.part is Part.VALUE and verdict.cause is Cause.NOT_REPLAYED and whole.matching.is_small:
        stepwise = _Comparison(*question)  # which also knows where the sign of a zero is lost on the way
        stepwise.matching.call_by_call = True
        return stepwise.settled() or verdict
    return verdict


def conditions_to_run(gm: fx.GraphModule, premises: Premises) -> tuple[Bool, ...]:
    """What holds of the input sizes whenever the graph runs. A trace's guards do not always say as much."""
    comparison = _Comparison(gm, gm, premises, Contract.VALUE, True, True, True)
    with comparison.judge.scope.entered(), suppress(NoMeaning):
        facts = comparison.run_old()
        if comparison.judge.scope.confirmed():
            return tuple(c for c in facts if is_expressible(c) and not _is_data_dependent(c))
    return ()


def _asserted(gm: fx.GraphModule, premises: Premises) -> dict[Bool, None]:
    """The premises that hold only because the graph's runtime assertions pass."""
    late: set[Bool] = set()
    if any(is_assertion(node.target) for node in gm.graph.nodes):
        late = set(premises_of(gm).conditions) - set(premises_of(gm, data_dependent=False).conditions)
    return dict.fromkeys(c for c in premises.conditions if c in late or _is_data_dependent(c))


def _is_data_dependent(condition: Bool) -> bool:
    return any(x.name.startswith(("u", "zuf")) for x in symbols(condition))


@dataclass
class _Obligations:
    parts: list[Obligation]

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.parts))

    def smtlib(self) -> str:
        return "\n(reset)\n".join(part.smtlib() for part in self.parts)


class _Comparison:
    def __init__(
        self,
        before: fx.GraphModule,
        after: fx.GraphModule,
        premises: Premises,
        contract: Contract,
        final: bool,
        strides: bool,
        overlap: bool,
    ) -> None:
        asserted = _asserted(before, premises)
        early = Premises((c for c in premises.conditions if c not in asserted), premises.hints)
        scope = Scope(early, contract, nan_bits=sees_nan_bits(before) or sees_nan_bits(after))
        judge = Judge(scope, scope.premises.extended(asserted))
        self.before, self.after, self.judge = before, after, judge
        self.final_outputs, self.output_strides = final, strides
        self.metadata = Metadata(before)
        self.matching = Matching(judge, self.metadata)
        self.old, self.new = (
            Execution(self.matching, overlap=overlap, tracks_gradients=tracks_gradients(before)) for _ in range(2)
        )
        self.inputs: list[Any] = []
        self.attributes: dict[Any, Any] = {}
        self.bodies: list[tuple[Any, fx.GraphModule, Foreign]] = []

    def run_old(self) -> tuple[Bool, ...]:
        """What is true of sizes if the old graph runs, less what the premises plainly say."""
        placeholders = self.before.graph.find_nodes(op="placeholder")
        self.inputs = [self._leaves(node.meta.get("val", Foreign()), node) for node in placeholders]
        self.old.run(self.before.graph, self.inputs, self._attribute)
        facts = [*self.old.conditions, *(fact for form in self.old.forms for fact in once_run(form))]
        for _, value in self.matching.old_checks if self.matching.is_small else ():
            facts += at_corners(cut([], [], [value], opened([], [], [value], 0, 0))[0])
        return tuple(c for c in dict.fromkeys(facts) if self.judge.scope.premises.plainly(c) is not True)

    def settled(self) -> Verdict:
        with self.judge.scope.entered():
            try:
                return self._verdict()
            except Unmatched as stop:
                return self.explained(stop.verdict)
            except NoMeaning as gap:
                return unknown(Part.VALUE, f"no meaning for {gap}", Cause.NO_MEANING)

    def _verdict(self) -> Verdict:
        matching, scope = self.matching, self.judge.scope
        placeholders = [gm.graph.find_nodes(op="placeholder") for gm in (self.before, self.after)]
        if len(placeholders[0]) != len(placeholders[1]):
            return unknown(Part.SHAPE, "the graphs take different numbers of arguments", Cause.MALFORMED)
        matching.given = self.run_old()
        old_outputs = self._final(self.old)
        if scope.premises.extended(filter(is_expressible, matching.given)).satisfiable() is False:
            return unknown(Part.DEFINED, "the old graph raises at every size", Cause.CONTRADICTION)
        matching.is_old, matching.feeds_assertion = False, feeding_assertions(self.after.graph)
        if scope.contract is Contract.VALUE:
            seen = SeenSigns(self.after.graph, final_outputs=self.final_outputs).nodes
            matching.ignores_sign = lambda node: (
                not (self.new.heap.was_written or seen.intersection(node.all_input_nodes))
            )
        self.new.run(self.after.graph, self.inputs, self._attribute)
        for doubt in self._doubts(old_outputs, self._final(self.new)):
            return self.explained(doubt)
        relied_on = {name for proof in matching.proofs for name in proof.relied_on}
        relied_on |= {x.form.name for x in matching.new_values if x.form and x.form.meaning and x.form.meaning.given}
        obligations = _Obligations([proof.obligation for proof in matching.proofs if proof.obligation])
        reason = "no caller can tell the two apart, at any size that the premises allow"
        return Verdict(Status.PROVED, reason, relied_on=tuple(sorted(relied_on)), obligation=obligations)

    def _leaves(self, value: Any, node: fx.Node) -> Any:
        described = value if isinstance(value, Foreign) else self.metadata.of_input(value)
        return mapped(described, lambda x: self.matching.leaf(x, node.name) if type(x) is Layout else x)

    def _attribute(self, node: fx.Node) -> Any:
        held = operator.attrgetter(str(node.target))(self.before if self.matching.is_old else self.after)
        if isinstance(held, fx.GraphModule):
            return self._body(node, held)
        key = node.target if isinstance(held, torch.Tensor) else id(held)
        if key not in self.attributes:
            self.attributes[key] = self._leaves(held, node)
        return self.attributes[key]

    def _body(self, node: fx.Node, body: fx.GraphModule) -> Foreign:
        """The bodies of `cond` and of loops are compared as graphs of their own. Others must be the same graph."""
        scope, is_old = self.judge.scope, self.matching.is_old
        may_differ = not is_old and is_plain_body(node) and not scope.nan_bits
        for _, old, token in sorted(self.bodies, key=lambda known: known[0] != node.target):
            # A proof about one body holds for its twin only if they get the same kinds of inputs.
            if identical(old, body) and (not is_old or self._inputs_of(old) == self._inputs_of(body)):
                return token
            if may_differ and (
                same := prove_equivalent(old, body, scope.premises, scope.contract, final_outputs=False)
            ):
                self.matching.proofs.append(same)
                return token
        token = Foreign()
        self.bodies += [(node.target, body, token)] * is_old
        return token

    def _inputs_of(self, body: fx.GraphModule) -> Any:
        return self.metadata.of_input([x.meta.get("val") for x in body.graph.find_nodes(op="placeholder")])

    @staticmethod
    def _final(run: Execution) -> list[tuple[Any, Value | None]]:
        """The outputs with their elements."""
        return [(x, run.heap.read(x) if isinstance(x, Ref) else None) for x in leaves(run.outputs)]

    def _doubts(self, olds: list[tuple[Any, Any]], news: list[tuple[Any, Any]]) -> Iterator[Verdict]:
        """The parts of the obligation that are not proved, in a fixed order."""
        matching, old, new = self.matching, self.old, self.new
        if len(olds) != len(news):
            yield unknown(Part.SHAPE, "the graphs return different numbers of values")
        if len({repr(mapped(run.outputs, lambda _: 0)) for run in (old, new)}) > 1:
            yield unknown(Part.SHAPE, "the graphs nest or name their results differently")
        shapes = agreement(*(tuple(_shape(x) for x, _ in side) for side in (olds, news)))
        if shapes is None:
            yield unknown(Part.SHAPE, "an output's rank, size, dtype or device differs")
        yield from self._unproved(Part.SHAPE, shapes or [])
        yield from self._unproved(Part.DEFINED, [c for c in new.conditions if c not in old.conditions])
        for assertion, name in [*old.assertions.items(), *new.assertions.items()]:
            if assertion not in old.assertions or assertion not in new.assertions:
                yield from self._assertion(assertion, name)
        yield from self._element_checks()
        ignores_sign = self.final_outputs and self.judge.scope.contract is Contract.VALUE
        for (_, a), (_, b) in zip(olds, news, strict=True):
            if a is not None and not matching.equal(a, b, ignores_sign=ignores_sign):
                yield matching.doubt_about(a, b)
        refs = [
            (a, b) for (a, _), (b, _) in zip(olds, news, strict=True) if isinstance(a, Ref) and 0 not in a.layout.sizes
        ]
        yield from self._layouts_and_aliases(refs)
        if old.order is not new.order:
            yield unknown(
                Part.ALIAS, "the random ops, or the ops with unknown effects, are not the same in the same order"
            )
        if old.heap.memory is not new.heap.memory:
            yield unknown(Part.ALIAS, "the inputs may end up different")
        for a, b in zip(old.arguments, new.arguments, strict=True) if not old.overlap else ():
            if not matching.equal(old.heap.read(a), new.heap.read(b), ignores_sign=False):
                yield unknown(Part.ALIAS, "an input may end up different")

    def _unproved(self, part: Part, conditions: list[Bool], *, uses_assertions: bool = True) -> Iterator[Verdict]:
        claim = Claim(tuple((part, c) for c in conditions), self.matching.given, uses_assertions=uses_assertions)
        if not self.matching.settled(self.judge.verdict(claim), {}, "output"):
            yield self.matching.doubts[-1][0]

    def _assertion(self, call: Value, name: str) -> Iterator[Verdict]:
        """An assertion that only one side makes must be one that cannot fail."""
        condition = self.old.asserted.get(call, self.new.asserted.get(call, False))
        is_lost = call in self.old.assertions
        others = self.new if is_lost else self.old
        claim = Claim(((Part.DEFINED, condition),), tuple(others.asserted.values()), uses_assertions=not is_lost)
        if (
            condition is False
            or (is_lost and condition is True)
            or not self.matching.settled(self.judge.verdict(claim), {}, name)
        ):
            yield unknown(
                Part.DEFINED, f"the runtime assertion {name} is {'lost' if is_lost else 'new'}", nodes=(name,)
            )

    def _element_checks(self) -> Iterator[Verdict]:
        matching = self.matching
        checks = sorted(matching.old_checks, key=lambda check: check[0].matched)
        for value in matching.new_values:
            if value.form and value.form.checks_elements:
                outcome = matching.decided([], [value], [x for _, x in checks[:16]], Claim(given=matching.given))
                if not matching.settled(*outcome, value.name):
                    yield matching.doubts[-1][0]

    def _layouts_and_aliases(self, refs: list[tuple[Ref, Ref]]) -> Iterator[Verdict]:
        firsts: tuple[dict[Any, int], dict[Any, int]] = ({}, {})
        strides: list[Bool] = []
        offsets: list[Bool] = []
        for k, pair in enumerate(refs):
            first, other = (seen.setdefault(x.storage, k) for seen, x in zip(firsts, pair, strict=True))
            a, b = pair
            if a.storage.label != b.storage.label or first != other:
                yield unknown(Part.ALIAS, f"output {k} shares storage with other tensors than before")
            if a.storage.label is not None:
                offsets.append(eq(a.layout.offset, b.layout.offset))
            elif first != k:
                offsets.append(
                    eq(a.layout.offset - refs[first][0].layout.offset, b.layout.offset - refs[first][1].layout.offset)
                )
                strides.append(same_strides(refs[first][0].layout.sizes, *(x.layout.strides for x in refs[first])))
            if self.output_strides or a.storage.label is not None or first != k:
                strides.append(same_strides(a.layout.sizes, a.layout.strides, b.layout.strides))
        yield from self._unproved(Part.LAYOUT, strides)
        yield from self._unproved(Part.ALIAS, offsets)

    def explained(self, verdict: Verdict) -> Verdict:
        """With the places where Z3 suspects a difference, from the goals that failed on the way."""
        doubts = sorted(self.matching.doubts, key=lambda doubt: doubt[0].obligation is not verdict.obligation)
        candidates = [
            Candidate(found.symbols, tuple(self._in_inputs(found, numbers)))
            for doubt, numbers in doubts[:2]
            if isinstance(doubt.obligation, GraphObligation)
            for found in doubt.obligation.candidates()
        ]
        nodes = dict.fromkeys(
            [*verdict.nodes, *(name for doubt, _ in self.matching.doubts[:1] for name in doubt.nodes)]
        )
        return replace(verdict, candidates=tuple(candidates), nodes=tuple(name for name in nodes if name != "output"))

    def _in_inputs(self, candidate: Candidate, numbers: dict[Value, int]) -> Iterator[Any]:
        positions = {numbers[x]: k for k, x in enumerate(self.inputs) if isinstance(x, Value) and x in numbers}
        return ((positions[step], index, value) for step, index, value in candidate.elements if step in positions)


def _shape(x: Any) -> Any:
    return (x.layout.sizes, x.layout.dtype, x.layout.device) if isinstance(x, Ref) else x
