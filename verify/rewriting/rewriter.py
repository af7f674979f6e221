"""Decides proposed rewrites of one graph, and carries out those that are proved."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any

from torch import fx

from fxproof.verify.arith.terms import Term
from fxproof.verify.graphs.claims import Claim, cut, opened
from fxproof.verify.graphs.flow import SeenSigns, feeding_assertions
from fxproof.verify.graphs.forms import Foreign, agreement, leaves, mapped
from fxproof.verify.graphs.judge import GraphObligation, Judge, unknown
from fxproof.verify.graphs.metadata import torch_can_hold
from fxproof.verify.graphs.tracing_gaps import symbols_in
from fxproof.verify.rewriting.bindings import Bindings
from fxproof.verify.rewriting.downstream import Consequences, Visible, check_unwritten
from fxproof.verify.rewriting.editing import Editor
from fxproof.verify.rewriting.input_strides import exposes_strides
from fxproof.verify.rewriting.model import Call, Held, Model
from fxproof.verify.rewriting.plans import Plan, spell_out
from fxproof.verify.scope import Raises
from fxproof.verify.shapes.shape_env import is_exported
from fxproof.verify.tensors.layout import Layout
from fxproof.verify.verdict import Cause, Contract, Counterexample, Part, Status, Verdict

_REGION, _FURTHER = 32, 6  # calls looked into between the two sides, and beyond where they meet


class Rewriter:
    """Use it in a `with` block, on a sorted graph. Leaving the block brings the graph's metadata up to date.

    Without `final_outputs` the results feed more computation, which sees the sign of a zero. Without `asserted`,
    runtime assertions are no premises, as in a branch that may not run. `exported` is for the bodies of an exported
    program, which do not show it themselves.
    """

    def __init__(
        self,
        gm: fx.GraphModule,
        contract: Contract | str,
        *,
        final_outputs: bool = True,
        asserted: bool = True,
        exported: bool = False,
    ) -> None:
        self.gm, self.final_outputs = gm, final_outputs
        self.model = Model(gm, Contract(contract), asserted=asserted)
        self.judge = Judge(self.model.scope, self.model.asserted)
        self.bindings = Bindings(self.model)
        self._editor = Editor(self.model, self.bindings)
        self._feeds_assertion = feeding_assertions(gm.graph)
        self.is_exported = exported or is_exported(gm)
        self._revision = 0
        self._mismatches: dict[Any, Verdict | None] = {}
        self._alike_forms: dict[Any, Any] = {}
        self._exit = ExitStack()

    def __enter__(self) -> Rewriter:
        self._exit.enter_context(self.model.scope.entered())
        self._exit.callback(self._editor.refresh_metadata)
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    def value(self, x: Any) -> Any:
        """A tensor's `Held`, a scalar's term, or a tuple of those; `Foreign` for what is not modelled."""
        return self.model.argument(x)

    def layout(self, x: Any) -> Layout | None:
        value = self.model.argument(x)
        return value.layout if type(value) is Held else None

    def hint(self, x: Any) -> Any:
        """A term's value at the traced sizes, or None. It proves nothing."""
        return self.model.at_hints.attempt(x) if type(x) is Term else x

    def is_movable(self, node: fx.Node) -> bool:
        return self.model.is_movable(node)

    def is_kernel(self, x: fx.Node | Call) -> bool:
        """Whether it fills new storage, or writes to old."""
        value, call = self.model.argument(x), self.model.calls.get(x)
        if call is None:
            return False
        return call[0].may_write or any(type(y) is Held and y.base is None for y in leaves(value))

    def cse_key(self, node: fx.Node) -> Any:
        """Equal for two nodes that are worth proposing as equal. None for a node that cannot be merged."""
        value = self.model.values[node]
        if not self.is_movable(node) or isinstance(value, Foreign):
            return None
        if node not in self.model.calls:
            return node.target, *node.args
        form, operands = self.model.calls[node]
        if not operands or (form.meaning and form.meaning.factory):
            if type(value) in (Term, int, bool):
                return type(value), value
            operands = []
        return self._at_hints(form), *operands

    def _at_hints(self, form: Any) -> Any:
        if form not in self._alike_forms:
            hinted = mapped(form.identity, lambda x: x if (hint := self.hint(x)) is None else hint)
            self._alike_forms[form] = self._alike_forms.setdefault(hinted, form)
        return self._alike_forms[form]

    def plan(self, replacements: Mapping[fx.Node, Any]) -> Plan:
        """Spells a proposal out, without touching the graph.

        Each replacement is a node, a `Call` or a scalar; None removes a node that nothing uses.
        """
        unused = [root for root, new in replacements.items() if new is None and not root.users]
        plan = Plan({root: new for root, new in replacements.items() if root not in unused}, self._revision, unused)
        for root, replacement in plan.replacements.items():
            if plan.mismatch is None:
                plan.mismatch = self._mismatch(self.model.values[root], replacement)
        if plan.mismatch is None:
            spell_out(plan, self.model, self.bindings)
        return plan

    def _mismatch(self, old: Any, replacement: Any) -> Verdict | None:
        new = self.model.argument(replacement)
        if isinstance(new, Foreign) or isinstance(old, Foreign):
            return self._without_meaning(replacement)
        key = _shape(old), _shape(new), type(old), type(new)
        if key not in self._mismatches:
            same = agreement(*key[:2])
            self._mismatches[key] = None
            if same is None or any(self.hint(condition) is False for condition in same):
                at = Counterexample(self.model.scope.premises.hints)
                was, would_be = (_shown(mapped(shape, self.hint)) for shape in key[:2])
                reason = f"{would_be} is not {was} at the traced sizes"
                self._mismatches[key] = Verdict(Status.REFUTED, reason, counterexample=at, part=Part.SHAPE)
        return self._mismatches[key]

    def _without_meaning(self, replacement: Any) -> Verdict:
        waiting = [replacement]
        for x in waiting:  # grows as it goes
            call = self.model.calls.get(x) if isinstance(x, Call) else None
            waiting += leaves((x.args, x.kwargs)) if isinstance(x, Call) else ()
            if call and not call[0].is_foreign and not (call[0].meaning and call[0].is_movable):
                if isinstance(call[0].gap, Raises):
                    return unknown(Part.DEFINED, f"{call[0].name} would raise")
                return unknown(Part.VALUE, f"no meaning for {call[0].explained}", Cause.NO_MEANING)
        return unknown(Part.VALUE, "an operand is not a plain strided tensor with metadata", Cause.NO_MEANING)

    def prove(self, plan: Plan) -> Verdict:
        assert plan.revision == self._revision, "the graph has changed since the plan was made"
        try:
            plan.verdict = self._verdict(plan)
        except Visible as visible:
            plan.verdict = visible.verdict
        return plan.verdict

    def _verdict(self, plan: Plan) -> Verdict:
        if plan.mismatch is not None:
            return plan.mismatch
        self._check_allowed(plan)
        settings = Claim(uses_assertions=self._feeds_assertion.isdisjoint(plan.replacements))
        verdict = self._elements(plan, settings)
        if verdict.proved and self.is_exported:
            self._check_input_strides(plan)
        if verdict.proved:
            rest = self._consequences(plan, settings)
            return verdict if rest is None else rest
        if isinstance(verdict.obligation, GraphObligation) and verdict.cause is Cause.NOT_REPLAYED:
            plan.also_fails = self._consequences(plan, settings)
            if verdict.part is Part.SHAPE and (symbols := verdict.obligation.witness) is not None:
                refutation = Counterexample(symbols)
                return replace(
                    verdict, status=Status.REFUTED, reason="the sizes differ", cause=None, counterexample=refutation
                )
        return verdict

    def _check_allowed(self, plan: Plan) -> None:
        model = self.model
        if model.refusal:
            raise Visible(Part.ALIAS, model.refusal, Cause.NO_MEANING)
        if plan.unbound is not None:
            raise Visible(Part.BOUND, f"nothing earlier in the graph supplies {plan.unbound}")
        for root in (*plan.replacements, *plan.unused):
            if not model.is_movable(root):
                raise Visible(Part.ALIAS, f"{root.name} ({root.target}) is not known to be pure", Cause.NO_MEANING)
            if root in self._feeds_assertion and (
                type(model.values[root]) is not Held or self._is_data_dependent(plan)
            ):
                raise Visible(
                    Part.DEFINED, f"a runtime assertion or a data-dependent size is computed from {root.name}"
                )
        for call in plan.added:
            if not all(torch_can_hold(x.layout if type(x) is Held else x) for x in leaves(model.values[call])):
                raise Visible(Part.LAYOUT, f"the sizes or strides of {call!r} depend on which sizes are 0 or 1")

    def _is_data_dependent(self, plan: Plan) -> bool:
        involved: list[fx.Node | Call] = [*plan.removed, *plan.used, *plan.added]
        calls = map(self.model.calls.get, involved)
        sizes = symbols_in([(call[0].args, call[0].results) for call in calls if call])
        return not all(map(self.model.metadata.is_backed, sizes))

    def _check_input_strides(self, plan: Plan) -> None:
        for root, new in plan.replacements.items():
            old, held = self.model.values[root], self.model.argument(new)
            if type(old) is not Held or (
                type(new) is fx.Node and self.model.calls.get(new) == self.model.calls.get(root)
            ):
                continue
            if exposes_strides(root, plan, self.model, same_storage=old.owner is held.owner):
                raise Visible(
                    Part.LAYOUT, "the result would rest on input strides, which an exported program does not check"
                )

    def _elements(self, plan: Plan, settings: Claim) -> Verdict:
        """The shape, value and defined parts."""
        model = self.model
        sides = [(model.values[root], model.argument(new)) for root, new in plan.replacements.items()]
        same = agreement(*(tuple(_shape(side[k]) for side in sides) for k in (0, 1)))
        conditions = [(Part.SHAPE, c) for c in ([False] if same is None else same)]
        conditions += [(Part.DEFINED, c) for x in plan.added if x in model.calls for c in model.calls[x][0].conditions]
        pairs = [(a, b) for old, new in sides for a, b in zip(leaves(old), leaves(new), strict=True) if type(a) is Held]
        added = list(
            dict.fromkeys(
                x for call in plan.added for x in leaves(model.values[call]) if type(x) is Held and not x.runs
            )
        )
        ignores_sign = (
            model.scope.contract is Contract.VALUE
            and any(a.layout.dtype.is_floating_point for a, _ in pairs)
            and self._seen_signs.nodes.isdisjoint(plan.replacements)
        )
        settings = settings._replace(
            conditions=tuple(c for c in conditions if c[1] is not True), ignores_zero_sign=ignores_sign
        )
        tried: set[Any] = set()
        for further in (0, _FURTHER):
            inside = opened((a for a, _ in pairs), (b for _, b in pairs), added, _REGION, further)
            if further:  # what a float sum or product holds is slow to reason about, and seldom helps
                inside = {x for x in inside if x in tried or not (x.form and x.form.rounds_by_layout)}
                if inside == tried:
                    break
            claim, numbers = cut(pairs, added, (), tried := inside)
            verdict = self.judge.verdict(claim.together_with(settings))
            if verdict.proved and model.writers and plan.replacements:
                first = min([*plan.replacements, *(x.order for x in inside if x.runs)])
                check_unwritten(model, (x.owner for x in numbers), first, max(plan.replacements))  # type: ignore[attr-defined]
            if verdict.proved or verdict.part is Part.SHAPE or verdict.cause is not Cause.NOT_REPLAYED:
                break
        return verdict

    def _consequences(self, plan: Plan, settings: Claim) -> Verdict | None:
        """The layout and alias parts. None when they hold."""
        consequences = Consequences(plan, self.model)
        try:
            plan.downstream = consequences.follow()
        except Visible as visible:
            return visible.verdict
        if not consequences.conditions and self.model.scope.confirmed():
            return None
        verdict = self.judge.verdict(settings._replace(conditions=tuple(consequences.conditions)))
        return None if verdict.proved else verdict

    @cached_property
    def _seen_signs(self) -> SeenSigns:
        return SeenSigns(self.gm.graph, final_outputs=self.final_outputs)

    def apply(self, plan: Plan) -> list[fx.Node]:
        """Builds a proved rewrite. Returns the nodes that are new or have new operands."""
        if plan.verdict is None or not plan.verdict.proved or plan.revision != self._revision:
            raise ValueError("only a plan that was proved for the graph as it stands can be applied")
        self._revision += 1
        built, replaced, touched = self._editor.carry_out(plan)
        if "_seen_signs" in vars(self):
            self._seen_signs.note(built, (new for old, new in replaced.items() if old in self._seen_signs.nodes))
        waiting = [new for old, new in replaced.items() if old in self._feeds_assertion]
        for node in waiting:  # grows as it goes
            if node not in self._feeds_assertion:
                self._feeds_assertion.add(node)
                waiting += node.all_input_nodes
        return touched


def _shape(x: Any) -> Any:
    if type(x) is Held:
        return x.layout.sizes, x.layout.dtype, x.layout.device
    return tuple(map(_shape, x)) if type(x) is tuple else x


def _shown(shape: Any) -> str:
    is_tensor = type(shape) is tuple and len(shape) == 3 and type(shape[0]) is tuple
    return f"{str(shape[1]).removeprefix('torch.')}{list(shape[0])}" if is_tensor else str(shape)
