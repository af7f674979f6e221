"""`validate`: decides whether one callable can replace another."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import fx

from fxproof.verify.arith.premises import Premises
from fxproof.verify.equivalence import prove_equivalent
from fxproof.verify.replay._torch import nesting_of, outside_compile, storage_id, tree_leaves
from fxproof.verify.replay.form import Form, fixed_arguments, form_of_example
from fxproof.verify.replay.gradients import gradient_witness
from fxproof.verify.replay.observation import describe_error, leaves_by_path
from fxproof.verify.replay.safety import Endless
from fxproof.verify.replay.search import Search
from fxproof.verify.replay.sides import Rejected, Sides
from fxproof.verify.replay.trials import Trial
from fxproof.verify.validating.branches import Branches
from fxproof.verify.validating.held import state_of
from fxproof.verify.validating.python_state import PythonState
from fxproof.verify.validating.settling import BadInput, RewriteVerdict, conclude, errors_as_unknown, refuted, unknown
from fxproof.verify.validating.tracing import Trace, Untraceable, trace
from fxproof.verify.verdict import Cause, Contract, Verdict


def validate(
    before: Callable[..., Any],
    after: Callable[..., Any],
    args: Sequence[Any] | None = None,
    contract: Contract | str = Contract.VALUE,
    *,
    gross: bool = False,
) -> RewriteVerdict:
    """Proves that `after` can replace `before` on all arguments of the form of `args`, or finds some where it cannot.

    Two GraphModules need no `args`. With `gross`, a difference that rounding explains does not end the search.
    """
    contract = Contract(contract)
    for name, side in (("before", before), ("after", after)):
        if not callable(side):
            raise TypeError(f"{name} must be a function, a module or a GraphModule, not {type(side).__name__}")
    if args is None:
        if not (isinstance(before, fx.GraphModule) and isinstance(after, fx.GraphModule)):
            raise TypeError("validate needs example args, unless both sides are GraphModules")
        from fxproof.verify.validating.graph_validation import validate_graphs

        counts = [len(gm.graph.find_nodes(op="placeholder")) for gm in (before, after)]
        if counts[0] != counts[1]:
            raise BadInput(f"before takes {counts[0]} arguments and after takes {counts[1]}")
        for what, old, new in zip(("arguments", "results"), nesting_of(before), nesting_of(after)):
            if None not in (old, new) and old != new:
                raise BadInput(f"the graphs nest or order their {what} differently; give validate example args")
        return validate_graphs(before, after, contract, gross=gross)
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple of example arguments, not {type(args).__name__}; write (x,) for one")
    for name, side in (("before", before), ("after", after)):
        _check_arity(name, side, args)
    with outside_compile():
        return _validate(before, after, tuple(args), form_of_example(before, args), contract, gross)


def _check_arity(name: str, side: Callable[..., Any], args: Sequence[Any]) -> None:
    try:
        signature = inspect.signature(side.forward if isinstance(side, torch.nn.Module) else side)
    except (TypeError, ValueError):  # torch's builtins have no signature
        return
    try:
        signature.bind(*args)
    except TypeError as error:
        raise BadInput(f"{name} cannot be called with the {len(args)} example arguments: {error}") from None


@errors_as_unknown
def _validate(
    before: Callable[..., Any],
    after: Callable[..., Any],
    args: tuple[Any, ...],
    form: Form,
    contract: Contract,
    gross: bool,
) -> RewriteVerdict:
    pair = TracedPair(before, after, form, Premises(form.conditions, form.hints))
    sides = Sides(*pair.runnable, contract, pair.state)
    search = Search(sides, form, pair.premises, pair.graphs, gross=gross)
    storages = [storage_id(x) for x in tree_leaves(args) if isinstance(x, torch.Tensor)]
    try:
        search.attempt(Trial(form.hints, tree_leaves(args), shared=len(set(storages)) < len(storages)))
    except Rejected as rejection:
        if rejection.error is not None and not isinstance(rejection.error, Endless):
            raise BadInput(f"before raises {describe_error(rejection.error)} on the example") from None
    search.quick()
    verdict = None if search.refuted else pair.gradient_verdict(search)
    if verdict is None:
        proof = None if search.refuted else pair.prove(search, functools.partial(prove_equivalent, contract=contract))
        if proof is not None and proof.proved:
            proof = pair.unless_unfaithful(proof, args)
        if search.best or not proof:
            search.replay(() if proof is None else proof.candidates)
            search.thorough()
        verdict = conclude(search, proof)
    return replace(verdict, assumed=(*fixed_arguments(form), *pair.assumed))


@dataclass
class TracedPair:
    """Two callables with their traces. Where one cannot be traced there is no proof, but runs may still refute."""

    before: Callable[..., Any]
    after: Callable[..., Any]
    form: Form
    given: Premises
    narrows: bool = True  # the guards of `before` are premises. Otherwise its other branches are proved too

    def __post_init__(self) -> None:
        self.traces: list[Trace] = []
        self.failure = ""
        try:
            for side in (self.before, self.after):
                self.traces.append(trace(side, self.form, self.form.hints))
        except Untraceable as error:
            self.failure = f"{'after' if self.traces else 'before'} cannot be traced: {error}"
        again = None if self.narrows else self.before
        self.branches = Branches(self.form, self.given, self.traces[0], self.after, again) if self.traces else None
        self.premises = self.branches.premises if self.branches else self.given
        self.graphs = [traced.gm for traced in self.traces]
        self.state = state_of(self.graphs, (self.before, self.after)[len(self.traces) :])

    @functools.cached_property
    def runnable(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """The sides, each of which leaves the user's objects as it found them."""
        state = PythonState(("", x) for x in (self.before, self.after, *self.form.leaves))
        return state.restoring(self.before), state.restoring(self.after)

    @property
    def assumed(self) -> tuple[str, ...]:
        return self.branches.assumed if self.branches else ()

    def prove(self, search: Search, prover: Callable[..., Verdict]) -> Verdict:
        if self.failure or self.branches is None:
            return unknown(self.failure, Cause.MALFORMED if self.narrows else Cause.NO_MEANING)
        try:
            return self.branches.prove(self.traces[1], prover, lambda candidate: search.replay([candidate]))
        except Exception as error:  # the runs can still refute
            return unknown(f"fxproof itself failed with {describe_error(error)}", Cause.ERROR)

    def gradient_verdict(self, search: Search) -> RewriteVerdict | None:
        flows = [traced.gradient_flow for traced in self.traces]
        asked = any(t.requires_grad for t in self.form.tensors.values()) or flows[:1] != flows[1:]
        if asked and flows and any(flows[0][0]) and (found := gradient_witness(search)):
            return refuted(found, search.sides.runs)
        return None

    def unless_unfaithful(self, proof: Verdict, args: Sequence[Any]) -> Verdict:
        """Python can tell symbolic arguments from real ones, so each trace must do what its side does."""
        for name, side, traced in zip(("before", "after"), self.runnable, self.traces):

            def run_side(*args: Any, side: Any = side, traced: Trace = traced) -> list[Any]:
                return [x for path, x in leaves_by_path(side(*args)).items() if traced.results.get(path, ...) is ...]

            def run_trace(*args: Any, traced: Trace = traced) -> Any:
                leaves = tree_leaves(args)
                return traced.gm(*(leaves[k] for k in self.form.varying))

            with suppress(Rejected):
                if found := Sides(run_side, run_trace, Contract.FAST, self.state).difference(args):
                    reason = f"{name} acts differently when it is traced (the {found.kind} of {found.where})"
                    return unknown(reason, Cause.MALFORMED)
        return proof
