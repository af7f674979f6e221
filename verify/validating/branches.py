"""Proves two callables equal from their traces. A trace holds only under its guards, so `after` may need several."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import sympy
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.printing import show
from fxproof.verify.arith.sampling import conjuncts
from fxproof.verify.arith.terms import BOOL, INT, Bool, Term, and_, apply, or_
from fxproof.verify.equivalence import conditions_to_run
from fxproof.verify.ops.effects import written_arguments
from fxproof.verify.replay.form import Form, value_of
from fxproof.verify.shapes.shape_env import MAX_SIZE, Untranslatable, term_of
from fxproof.verify.snapshots import snapshot
from fxproof.verify.validating.held import align, spell_out_literals
from fxproof.verify.validating.tracing import Trace, Untraceable, trace
from fxproof.verify.verdict import Candidate, Cause, Part, Status, Verdict

MAX_BRANCHES = 16

Prover = Callable[[fx.GraphModule, fx.GraphModule, Premises], Verdict]


def _term(condition: sympy.Basic) -> Any:
    """A condition with no translation stays as an unknown truth, which only the same condition implies."""
    try:
        return term_of(condition)
    except Untranslatable:
        return apply(str(condition), BOOL)


def narrowing(conditions: Iterable[Bool], known: Premises, labels: Mapping[str, str] = {}) -> tuple[str, ...]:
    """The conditions as Python, less those that plainly follow from what is known or already shown."""
    shown = []
    for condition in conditions:
        if condition not in known.conditions and known.plainly(condition) is not True:
            known = known.extended([condition])
            text = show(condition, labels)
            shown.append(f"({text})" if getattr(condition, "op", "") in ("or", "ite") else text)
    return tuple(shown)


def equations_first(conditions: Iterable[Bool]) -> list[Bool]:
    """An equation says its bounds too, so they need not be shown."""
    return sorted(conditions, key=lambda condition: getattr(condition, "op", "") != "eq")


def _unknown(reason: str, part: Part, cause: Cause = Cause.NOT_REPLAYED, **more: Any) -> Verdict:
    return Verdict(Status.UNKNOWN, reason, part=part, cause=cause, **more)


@dataclass
class Branches:
    form: Form
    given: Premises  # what holds of the arguments, whichever side takes them
    before: Trace
    after: Callable[..., Any]
    retraced: Callable[..., Any] | None = None  # `before` itself, when its guards may not narrow the claim

    @cached_property
    def premises(self) -> Premises:
        sizes = [size for t in self.form.tensors.values() for size in t.sizes]
        sizes += [leaf for leaf in self.form.leaves if isinstance(leaf, Term) and leaf.sort == INT]
        guards = () if self.retraced else self.before.conditions
        return self.given.extended([*map(_term, guards), *(size <= MAX_SIZE for size in sizes)])

    @cached_property
    def assumed(self) -> tuple[str, ...]:
        labels = dict(self.form.labels)
        for name, node, dim in _bindings(self.before.gm):
            labels[name] = f"{node.args[0]}.item()" if dim is None else f"{node.name}.size({dim})"
        return narrowing(map(_term, self.before.conditions), self.given, labels)

    def show(self, guards: Bool) -> str:
        return " and ".join(narrowing(equations_first(conjuncts(guards)), self.given, self.form.labels))

    def prove(self, first: Trace, prover: Prover, refutes: Callable[[Candidate], bool]) -> Verdict:
        """Proves one branch of `after` at a time, until Z3 agrees that they cover the premises.

        `refutes` is offered each point that the branches so far miss, before more is spent on proofs.
        """
        before, after, point, premises = self.before, first, self.form.hints, self.premises
        if self._open_guards([after], premises) and not self._open_guards([before], premises):
            # Sizes at which `before` raises need no branch.
            premises = premises.extended(conditions_to_run(self.before.gm, premises))
        covered: list[Bool] = []
        relied_on: dict[str, None] = {}
        while True:
            guards = self._open_guards([before, after], premises)
            covered.append(and_(*guards))
            complete = not guards or premises.entails(or_(*covered)).proved
            missed = None if complete else premises.falsify(or_(*covered))
            candidates: tuple[Candidate, ...] = (Candidate(missed),) if missed else ()
            if len(covered) == 1:
                unproved = f"the traced branch holds only when {self.show(covered[0])}"
            if any(map(refutes, candidates)):
                return _unknown(unproved, Part.BOUND, candidates=candidates)
            verdict = self._prove_branch(before, after, Premises((*premises.conditions, *guards), point), prover)
            relied_on |= dict.fromkeys(verdict.relied_on)
            if not verdict.proved:
                where = f"when {self.show(covered[-1])}: " if len(covered) > 1 else ""
                candidates = (*verdict.candidates, *candidates, *[Candidate(point)] * bool(where))
                return replace(verdict, reason=where + verdict.reason, candidates=candidates)
            if complete:
                split = f", in each of {len(covered)} branches" if len(covered) > 1 else ""
                return replace(verdict, reason=verdict.reason + split, relied_on=tuple(relied_on))
            if missed is None or len(covered) == MAX_BRANCHES:
                reason = f"{unproved}, and {len(covered)} branches, all right, do not provably cover every size"
                return _unknown(reason, Part.BOUND, Cause.BUDGET, candidates=candidates)
            point = {**self.form.hints, **missed}
            try:
                before = trace(self.retraced, self.form, point) if self.retraced else before
                after = trace(self.after, self.form, point)
            except Untraceable as error:
                return _unknown(f"{unproved}, and elsewhere {error}", Part.DEFINED, candidates=candidates)

    def _open_guards(self, traces: list[Trace], premises: Premises) -> list[Bool]:
        """The guards that the premises do not give."""
        guards = dict.fromkeys(_term(x) for traced in traces for x in traced.conditions if not self._on_data(x))
        return [guard for guard in guards if guard not in premises.conditions and not premises.entails(guard).proved]

    def _on_data(self, condition: sympy.Basic) -> set[str]:
        """The symbols in the condition that the sizes of the inputs do not settle."""
        return {str(x) for x in condition.free_symbols}.difference(self.form.symbols)

    def _prove_branch(self, before: Trace, after: Trace, premises: Premises, prover: Prover) -> Verdict:
        if list(before.results.items()) != list(after.results.items()):
            return _unknown("the two sides return results of different structure", Part.SHAPE)
        old, new = snapshot(before.gm), snapshot(after.gm)
        for gm in (old, new):
            spell_out_literals(gm)
        align(old, new)
        if any(map(_hides_a_choice_to_copy, (old, new))):
            reason = (
                "whether `contiguous` or `reshape` copies depends on a size that depends on data, and that could show"
            )
            return _unknown(reason, Part.ALIAS, Cause.NO_MEANING)
        premises = premises.extended(_term(condition) for condition in before.conditions if self._on_data(condition))
        assertions = [condition for condition in after.conditions if self._on_data(condition)]
        for assertion in assertions:
            if not premises.entails(_term(assertion)).proved:
                return _unknown(f"after asserts {assertion}, which does not follow from before", Part.DEFINED)
        # Each trace numbers its data-dependent sizes itself. An assertion carries over once they are proved equal.
        for name in sorted({name for assertion in assertions for name in self._on_data(assertion)}):
            if not (_also_return(old, name) and _also_return(new, name)):
                return _unknown(f"after makes an assertion about {name}, a size that before lacks", Part.DEFINED)
        verdict = prover(old, new, premises)
        if verdict.proved and before.gradient_flow != after.gradient_flow:
            return _unknown("the values are equal, but the two sides stop gradients in different places", Part.VALUE)
        return verdict


def _hides_a_choice_to_copy(gm: fx.GraphModule) -> bool:
    """Where a size is unknown, tracing takes the copy and adds no guard."""
    clones = gm.graph.find_nodes(op="call_function", target=torch.ops.aten.clone.default)
    if not any(x.kwargs.get("memory_format") and free_unbacked_symbols(value_of(x)) for x in clones):
        return False
    writes = any(written_arguments(node.target) for node in gm.graph.nodes if node.op == "call_function")
    return writes or len(gm.graph.output_node().all_input_nodes) > 1


def _bindings(gm: fx.GraphModule) -> Iterator[tuple[str, fx.Node, int | None]]:
    """Each data-dependent symbol, with the node that is it (None) or has it as the size of a dim."""
    for node in gm.graph.nodes:
        for bound, path in node.meta.get("unbacked_bindings", {}).items():
            if not path or (len(path) == 2 and str(path[0]) == ".size()"):
                yield bound.name, node, path[1].idx if path else None


def _also_return(gm: fx.GraphModule, name: str) -> bool:
    """Adds the data-dependent size called `name` to the outputs."""
    for bound, size, dim in _bindings(gm):
        if bound == name:
            output = gm.graph.output_node()
            if dim is not None:
                with gm.graph.inserting_before(output):
                    node, size = size, gm.graph.call_function(torch.ops.aten.sym_size.int, (size, dim))
                size.meta["val"] = value_of(node).shape[dim]
            output.args = ((*output.args[0], size),)  # type: ignore[misc]
            gm.recompile()
            return True
    return False
