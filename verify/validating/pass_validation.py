"""`validate_pass`: runs a pass on a copy of a graph, and decides whether what it did is right."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.passes.infra.pass_base import PassBase

from fxproof.verify.arith.printing import show
from fxproof.verify.arith.terms import and_
from fxproof.verify.replay import _torch
from fxproof.verify.replay.form import form_of_graph
from fxproof.verify.replay.observation import describe_error
from fxproof.verify.replay.search import Plan, Search
from fxproof.verify.replay.sides import Sides
from fxproof.verify.replay.witness import witness
from fxproof.verify.shapes.fork import Fork
from fxproof.verify.shapes.shape_env import Untranslatable, premises_of
from fxproof.verify.snapshots import snapshot
from fxproof.verify.validating.graph_validation import require_recorded_inputs, validate_graphs
from fxproof.verify.validating.held import state_of
from fxproof.verify.validating.settling import RewriteVerdict, errors_as_unknown, refuted, unknown
from fxproof.verify.verdict import Candidate, Cause, Contract, Part, Status

_MODULE_PARAMETERS = ("gm", "graph_module", "module", "mod", "model", "fx_module")


def validate_pass(
    fx_pass: Callable[..., Any], gm: fx.GraphModule, contract: Contract | str = Contract.VALUE, **options: Any
) -> RewriteVerdict:
    """Calls `fx_pass(graph)` on a copy, so that `gm`, its tensors and its ShapeEnv stay as they are.

    A `PassBase`, or a function whose parameter is a `GraphModule`, gets the module. `options` go to `validate_graphs`.
    """
    contract = Contract(contract)
    if not isinstance(gm, fx.GraphModule):
        raise TypeError(f"gm must be a torch.fx.GraphModule, not {type(gm).__name__}")
    if not callable(fx_pass):
        raise TypeError(f"fx_pass must be a function or a PassBase, not {type(fx_pass).__name__}")
    inspect.signature(validate_graphs).bind(gm, gm, contract, **options)
    require_recorded_inputs(gm)
    name = _name_of(fx_pass)
    verdict = _validate_pass(fx_pass, gm, contract, options)
    nodes = ", ".join(verdict.nodes[:6]) + ", ..." * (len(verdict.nodes) > 6)
    place = (f" on {nodes}" if nodes else "") + (f" ({verdict.source})" if verdict.source else "")
    return replace(verdict, reason=f"{name}{place}: {verdict.reason}", pass_name=name)


def _name_of(fx_pass: Any) -> str:
    while isinstance(fx_pass, functools.partial):
        fx_pass = fx_pass.func
    return getattr(fx_pass, "__name__", type(fx_pass).__name__)


@errors_as_unknown
def _validate_pass(
    fx_pass: Callable[..., Any], gm: fx.GraphModule, contract: Contract, options: dict[str, Any]
) -> RewriteVerdict:
    fork = Fork(gm)
    work, originals = _working_copy(gm, fork)
    try:
        with _torch.passes_infer_in(fork.mode):
            after = _apply(fx_pass, work)
    except Exception as error:
        return unknown(f"the pass raises {describe_error(error)}", Cause.MALFORMED)
    _give_back_unchanged(after, originals)
    try:
        after.graph.lint()
    except Exception as error:
        return _refuted_if_it_raises(unknown(f"the new graph is malformed: {error}", Cause.MALFORMED), gm, after)
    premises = premises_of(gm)
    guards = [guard for guard in fork.new_guards() if not premises.entails(guard).proved]
    if guards and (point := premises.falsify(and_(*guards))):
        options = options | {"candidates": (*options.get("candidates", ()), Candidate(point))}
    verdict = validate_graphs(gm, after, contract, **options)
    if verdict.cause is Cause.MALFORMED:
        return _refuted_if_it_raises(verdict, gm, after)
    if not guards:
        return verdict
    added = f"the pass adds the guard {show(and_(*guards))}"
    if verdict.status is Status.REFUTED:
        return replace(verdict, reason=f"{added}, and {verdict.reason}")
    reason = f"{added}, which the graph's own premises do not imply"
    return replace(verdict, status=Status.UNKNOWN, reason=reason, part=Part.BOUND, cause=Cause.MALFORMED)


def _working_copy(gm: fx.GraphModule, fork: Fork) -> tuple[fx.GraphModule, dict[int, tuple[Tensor, Tensor]]]:
    """A copy that shares nothing a pass could change. Also gives each of its tensors with the one it was made from."""
    work = snapshot(gm)
    originals: dict[int, tuple[Tensor, Tensor]] = {}
    twins: dict[int, Any] = {}
    with _torch.outside_compile():
        for table, key in _torch.held_tensors(work):
            if id(x := table[key]) not in twins:
                twin = fork.rebound(x) if isinstance(x, _torch.FakeTensor) else x.detach().clone()
                twin = torch.nn.Parameter(twin, x.requires_grad) if isinstance(x, torch.nn.Parameter) else twin
                twins[id(x)], originals[id(twin)] = twin, (twin, x)
        _own_attributes(work, twins, fork)
    return work, originals


def _own_attributes(module: torch.nn.Module, twins: dict[int, Any], fork: Fork) -> None:
    for name, child in list(module.named_children()):
        if isinstance(child, fx.GraphModule):
            _own_attributes(child, twins, fork)
        else:
            setattr(module, name, copy.deepcopy(child, twins))
    for table, key in _torch.held_tensors(module):
        table[key] = twins.get(id(table[key]), table[key])
    for node in module.graph.nodes:  # type: ignore[union-attr]
        for key in {"val", "example_value"} & node.meta.keys():
            node.meta[key] = _torch.tree_map(fork.rebound, node.meta[key])


def _give_back_unchanged(after: fx.GraphModule, originals: dict[int, tuple[Tensor, Tensor]]) -> None:
    """A held tensor is known by its identity, so each copy that the pass left alone turns back into the original."""
    with _torch.outside_compile():
        for table, key in _torch.held_tensors(after):
            twin, original = originals.get(id(table[key]), (None, table[key]))
            if twin is not None and (isinstance(twin, _torch.FakeTensor) or _unchanged(twin, original)):
                table[key] = original


def _unchanged(twin: Tensor, original: Tensor) -> bool:
    same_form = all(getattr(twin, key) == getattr(original, key) for key in ("dtype", "shape", "device"))
    bits = (x.detach().contiguous().view(-1).view(torch.uint8) for x in (twin, original))
    return same_form and twin.stride() == torch.empty_like(original).stride() and torch.equal(*bits)


def _apply(fx_pass: Callable[..., Any], gm: fx.GraphModule) -> fx.GraphModule:
    """A pass edits in place, or returns a Graph, a GraphModule or a PassResult."""
    result = fx_pass(gm if _takes_module(fx_pass) else gm.graph)
    result = getattr(result, "graph_module", result)
    if isinstance(result, fx.Graph) and result is not gm.graph:
        gm.graph = result
    return result if isinstance(result, fx.GraphModule) else gm


def _takes_module(fx_pass: Callable[..., Any]) -> bool:
    if isinstance(fx_pass, PassBase):
        return True
    with suppress(TypeError, ValueError, StopIteration):
        first = next(iter(inspect.signature(fx_pass).parameters.values()))
        if first.annotation is not first.empty and "Graph" in str(first.annotation):
            return "GraphModule" in str(first.annotation)
        return first.name in _MODULE_PARAMETERS
    return False


def _refuted_if_it_raises(verdict: RewriteVerdict, before: fx.GraphModule, after: fx.GraphModule) -> RewriteVerdict:
    """A broken graph is refuted like any other, when a run shows that it fails where the old one works."""

    def run_after(*args: Any) -> Any:
        after.recompile()
        return after(*args)

    premises, old = premises_of(before), snapshot(before)
    with suppress(Untranslatable), _torch.outside_compile(), torch.no_grad():
        form = form_of_graph(old, premises.hints)
        search = Search(Sides(old, run_after, Contract.VALUE, state_of([old])), form, premises, [old])
        search.run([Plan(search.sizes.repaired({}) or search.sizes.hints, "weights")])
        if search.best and search.best.difference.kind == "raises":
            found = witness(search, search.best, simplify=False)
            shown = refuted(
                replace(found, inputs=_torch.packer_of(before)(found.inputs)), search.sides.runs, verdict.nodes
            )
            reason = f"{verdict.reason}; {shown.reason}"
            return replace(shown, reason=reason, part=verdict.part or shown.part, source=verdict.source)
    return verdict
