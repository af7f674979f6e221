"""`validate_graphs`: decides whether one graph can replace another, for whole models as for small ones."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, fx

from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.sampling import Evaluator
from fxproof.verify.arith.terms import Bool, Term, le, symbol
from fxproof.verify.changes import changed_nodes, identical, unbound_symbol
from fxproof.verify.equivalence import prove_equivalent
from fxproof.verify.provenance import source_line
from fxproof.verify.replay import _torch
from fxproof.verify.replay.form import Form, form_of_graph, value_of, with_unknown_offsets
from fxproof.verify.replay.generators import is_transparent
from fxproof.verify.replay.observation import describe_error
from fxproof.verify.replay.parting import Stepper
from fxproof.verify.replay.search import Search
from fxproof.verify.replay.sides import Sides
from fxproof.verify.replay.trials import nodes_of
from fxproof.verify.shapes.shape_env import EXAMPLE_STRIDES, MAX_SIZE, Untranslatable, is_exported, premises_of, term_of
from fxproof.verify.snapshots import snapshot
from fxproof.verify.validating.branches import Prover, equations_first, narrowing
from fxproof.verify.validating.held import align, spell_out_literals, state_of
from fxproof.verify.validating.large_graphs import RegionSearch
from fxproof.verify.validating.lowering import is_from_dynamo, is_python_level, pin_floats
from fxproof.verify.validating.settling import (
    BadInput,
    RewriteVerdict,
    conclude,
    errors_as_unknown,
    rewrite_verdict,
    unknown,
)
from fxproof.verify.validating.validation import TracedPair
from fxproof.verify.verdict import Candidate, Cause, Contract, Part, Status, Verdict

SMALL_GRAPH = 80  # nodes. A larger graph is searched through its changed regions


@errors_as_unknown
def validate_graphs(
    before: fx.GraphModule,
    after: fx.GraphModule,
    contract: Contract | str = Contract.VALUE,
    *,
    final_outputs: bool = True,
    output_strides: bool = True,
    overlap: bool = True,
    gross: bool = False,
    recheck: bool = False,
    effort: float = 1,
    candidates: Sequence[Candidate] = (),
) -> RewriteVerdict:
    """Neither graph is changed. The form of the inputs and the premises come from the metadata of `before`.

    final_outputs   False when the outputs may feed more computation, which sees the sign of a zero
    output_strides  False when whoever runs the graph restores the strides of its outputs
    overlap         False when the inputs lie as traced: in separate storages, at the recorded offsets
    gross           search on past a difference that rounding explains; see `verdict.rounding_only`
    recheck         run both graphs even when the rewrite is proved
    effort          scales the search for a counterexample; 0 runs nothing
    candidates      more sizes to try
    """
    require_recorded_inputs(before)
    try:
        contract = Contract(contract)
    except ValueError as error:
        raise BadInput(str(error)) from None
    old = snapshot(before)
    try:
        new = snapshot(after)
    except (ValueError, AttributeError) as error:
        return unknown(f"the new graph is malformed: {error}", Cause.MALFORMED)
    removed, added = changed_nodes(old, new)
    where: dict[str, Any] = {
        "nodes": tuple(dict.fromkeys(node.name for node in (*removed, *added) if node.op != "output")),
        "source": source_line((*removed, *added)),
    }
    if identical(old, new):
        return RewriteVerdict(Status.PROVED, "the graph did not change")
    if (flaw := _flaw(old, new)) is not None:
        return replace(flaw, source=where["source"], nodes=flaw.nodes or where["nodes"])
    options = {"final_outputs": final_outputs, "output_strides": output_strides, "overlap": overlap}
    with _torch.outside_compile():
        question = _Question(old, new, _torch.packer_of(before), contract, options, gross, effort)
        lower = any(map(is_python_level, (*removed, *added))) or any(map(is_from_dynamo, old.graph.nodes))
        verdict = question.settle(lower, recheck, candidates)
    if not lower and (named := [node for node in (*removed, *added) if node.name in verdict.nodes]):
        where = {"nodes": verdict.nodes, "source": source_line(named) or where["source"]}
    if is_exported(before) and any(getattr(value_of(x), "ndim", 0) for x in old.graph.find_nodes(op="placeholder")):
        where["assumed"] = (*verdict.assumed, EXAMPLE_STRIDES)
    return replace(verdict, **where)


def require_recorded_inputs(before: fx.GraphModule) -> None:
    if missing := [
        node for node in before.graph.find_nodes(op="placeholder") if not {"val", "example_value"} & {*node.meta}
    ]:
        raise BadInput(
            f"the input {missing[0].name} of the graph has no recorded value: trace it with make_fx, torch.export or "
            "Dynamo, or give validate example args"
        )


def _flaw(before: fx.GraphModule, after: fx.GraphModule) -> RewriteVerdict | None:
    counts = [len(gm.graph.find_nodes(op="placeholder")) for gm in (before, after)]
    if counts[0] != counts[1]:
        return unknown(f"the new graph is malformed: it has {counts[1]} inputs, not {counts[0]}", Cause.MALFORMED)
    if len(after.graph.find_nodes(op="output")) != 1:
        return unknown("the new graph is malformed: it does not have exactly one output node", Cause.MALFORMED)
    if (found := unbound_symbol(after)) and not unbound_symbol(before):
        reason = f"{found[0].name} takes the size {found[1]}, whose symbols are unbound: no node computes it"
        return unknown(reason, Cause.MALFORMED, part=Part.BOUND, nodes=(found[0].name,))
    return None


@dataclass
class _Question:
    before: fx.GraphModule
    after: fx.GraphModule
    pack: Callable[[Any], tuple[Any, ...]]  # from the values of the placeholders to the arguments of the user's graph
    contract: Contract
    options: dict[str, Any]
    gross: bool
    effort: float

    def __post_init__(self) -> None:
        self.premises = premises_of(self.before)
        self.prover: Prover = functools.partial(prove_equivalent, contract=self.contract, **self.options)
        self.grad_enabled = torch.is_grad_enabled()  # the caller's: the runs go without
        self.small = len(self.before.graph.nodes) <= SMALL_GRAPH

    def settle(self, lower: bool, recheck: bool, candidates: Sequence[Candidate]) -> RewriteVerdict:
        training = lower and any(getattr(value_of(node), "grad_fn", None) for node in self.before.graph.nodes)
        with torch.set_grad_enabled(training):
            try:
                form = self._form()
            except Untranslatable as error:
                if lower:
                    return unknown(f"the graphs cannot be lowered: {error}", Cause.MALFORMED)
                return rewrite_verdict(self._prove_directly(), assumed=_guards(self.premises.conditions))
            form, pinned = pin_floats(self.before, self.after, form) if lower else (form, [])
            pair = self._lowered(form) if lower else None
            search = self._search(pair.form if pair else form, pair)
            verdict = self._decide(search, pair, recheck, candidates)
        if found := verdict.counterexample:
            verdict = replace(verdict, counterexample=replace(found, inputs=self.pack(found.inputs)))
        return replace(verdict, assumed=(*_guards(self.premises.conditions), *pinned))

    def _form(self) -> Form:
        form = form_of_graph(self.before, self.premises.hints)
        bounds = (le(n, symbol(name)) for name in form.symbols for n in (2, 0))
        return replace(form, conditions=tuple(bound for bound in bounds if bound in self.premises.conditions))

    def _lowered(self, form: Form) -> TracedPair:
        """The traces number their data-dependent sizes anew, so what the ShapeEnv says of its own does not apply."""
        given = Premises(filter(form.settles, self.premises.conditions), self.premises.hints)
        return TracedPair(self.before, self.after, replace(form, takes_fixed=False), given, narrows=False)

    def _prove(self, search: Search, pair: TracedPair | None) -> Verdict:
        if pair:
            return pair.prove(search, self.prover)
        proof = self._prove_directly()
        unread = (node for node in self.after.graph.nodes if node.name in proof.nodes)
        if proof.cause is Cause.NO_MEANING and any(_torch.is_composite(node.target) for node in unread):
            lowered = self._lowered(self._form()).prove(search, self.prover)
            return lowered if lowered.proved else proof
        return proof

    def _search(self, form: Form, pair: TracedPair | None) -> Search:
        graphs = pair.graphs if pair else [self.before, self.after]
        form = with_unknown_offsets(form) if self.options["overlap"] else form
        sides = Sides(
            self.before,
            self.after,
            self.contract,
            pair.state if pair else state_of(graphs),
            self.options["final_outputs"],
            self.options["output_strides"],
            functools.partial(self._meets_assertions, form),
            transparent=is_transparent(self.before) and is_transparent(self.after),
        )
        return Search(sides, form, self.premises, graphs, gross=self.gross, overlap=self.options["overlap"])

    def _prove_directly(self) -> Verdict:
        before, after = self.before, self.after
        if any(node.op == "get_attr" for gm in (before, after) for node in gm.graph.nodes):
            for gm in (before, after):
                spell_out_literals(gm)
            align(before, after)
        try:
            with torch.set_grad_enabled(self.grad_enabled):
                return self.prover(before, after, self.premises)
        except Exception as error:  # the runs can still refute
            return unknown(f"fxproof itself failed with {describe_error(error)}", Cause.ERROR)

    def _decide(
        self, search: Search, pair: TracedPair | None, recheck: bool, candidates: Sequence[Candidate]
    ) -> RewriteVerdict:
        unrunnable = [
            node for gm in (self.before, self.after) for node in nodes_of(gm) if _torch.is_lowering_pattern(node.target)
        ]
        if unrunnable or not self.effort:
            search.close(f"{unrunnable[0].name} exists only inside Inductor" if unrunnable else "no run was asked for")
        large = None if self.small else RegionSearch(search, self.before, self.after, self.effort)
        if large.quick() if large else search.quick(trials=4):
            return large.conclude(None) if large else conclude(search, None)
        if search.refuted:
            search.thorough(self.effort)
            return conclude(search, None)
        if pair and (verdict := pair.gradient_verdict(search)) is not None:
            return verdict
        proof = self._prove(search, pair)
        if proof.proved and not (recheck or candidates or search.best):
            return conclude(search, proof)
        if large:
            large.after_proof(proof, candidates)
            return large.conclude(proof)
        if not (search.replay((*candidates, *proof.candidates, Candidate({}))) or proof.proved):
            search.thorough(self.effort)
        return conclude(search, proof)

    def _meets_assertions(self, form: Form, args: Sequence[Any]) -> bool:
        """The ShapeEnv may know of assertions on data-dependent sizes for which the graph has no node."""
        pending = [condition for condition in self.premises.conditions if not form.settles(condition)]
        if not pending:
            return True
        point = {}
        for node, real in Stepper(self.before, args).values.items():
            for fake, x in zip(_torch.tree_leaves(value_of(node)), _torch.tree_leaves(real)):
                for size, n in zip(fake.shape, x.shape) if isinstance(fake, Tensor) else [(fake, x)]:
                    if isinstance(size, torch.SymInt) and (term := _symbol_of(size)) is not None:
                        point[term.name] = n
        return all(Evaluator(point).attempt(condition) is not False for condition in pending)


@functools.lru_cache(maxsize=16)
def _guards(conditions: tuple[Bool, ...]) -> tuple[str, ...]:
    """The premises, less the bounds that every size has."""

    def is_usual(condition: Bool) -> bool:
        return any(condition in (le(2, x), le(0, x), le(x, MAX_SIZE)) for x in getattr(condition, "args", ()))

    narrow = equations_first(condition for condition in conditions if not is_usual(condition))
    return narrowing(narrow, Premises(filter(is_usual, conditions)))


def _symbol_of(size: torch.SymInt) -> Term | None:
    term = term_of(expr) if (expr := _torch.expr_of(size)).is_Symbol else None
    return term if isinstance(term, Term) else None
