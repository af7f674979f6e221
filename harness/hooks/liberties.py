"""What Inductor's passes may change because a later step hides it from the user."""

import inspect
import operator
import re
from typing import Any

import torch
from torch.fx import GraphModule, Node

from fxproof.harness.hooks import _torch_aot
from fxproof.harness.hooks.recording import NodeState, Recording, lowered
from fxproof.harness.hooks.rewrites import AFTER_AOT, Rewrite, Stage
from fxproof.verify.validating.settling import RewriteVerdict

aten = torch.ops.aten

_OWN_GENERATOR = "Inductor draws random numbers in its own way and order, so the two sides cannot be compared"


def options(rewrite: Rewrite) -> dict[str, Any]:
    """For `validate_graphs`."""
    return {
        # Inductor restores the strides that a user sees after the post-grad passes. Freezing is asked to pick layouts.
        "output_strides": rewrite.stage not in (Stage.FREEZING, Stage.POST_GRAD),
        # AOTAutograd merges inputs that overlap, if one of them is written to.
        "overlap": rewrite.stage not in AFTER_AOT,
    }


def make_eager(gm: GraphModule, stage: Stage | None) -> None:
    """Edits a copy of one of Inductor's graphs so that running it shows what the compiled code would show."""
    if stage is Stage.PRE_GRAD:
        _functions_as_attributes(gm)
    if stage is Stage.POST_GRAD:
        _without_ordering(gm)
        _foreach_results(gm)
        for node, plan in _torch_aot.reinplacing_plans(gm.graph).items():
            node.target, node.args = _torch_aot.planned_call(node.target), (*node.args, plan)
    if stage in AFTER_AOT:
        output = gm.graph.output_node()
        hidden = _torch_aot.regenerated_outputs(output)
        if stage is Stage.JOINT:  # autograd promises nothing of a gradient's strides or storage
            hidden |= {k for k, role in enumerate(output.meta.get("desc") or ()) if role and role.is_grad()}
        if hidden:
            with gm.graph.inserting_before(output):
                values = enumerate(output.args[0])  # type: ignore[arg-type]
                output.args = ([_dense_copy(x, k) if k in hidden and x is not None else x for k, x in values],)


def _functions_as_attributes(gm: GraphModule) -> None:
    """AOTAutograd interprets the graph, so a node may take a function, which generated code could not name."""
    for node in list(gm.graph.nodes):
        for k, x in enumerate(node.args):
            if inspect.isroutine(x):
                setattr(gm, name := f"{node.name}_function_{k}", x)
                with gm.graph.inserting_before(node):
                    node.update_arg(k, gm.graph.create_node("get_attr", name))


def _without_ordering(gm: GraphModule) -> None:
    """`control_deps` wraps a call to tell the scheduler what must run before it, as the graph's order does here."""
    for node in [node for node in gm.graph.nodes if str(node.target) == "control_deps" and not node.kwargs]:
        operands: list[Any] = list(node.args[1:])
        holder = operands.pop(0)
        body = operator.attrgetter(holder.target)(gm).graph
        inputs = body.find_nodes(op="placeholder")
        if len(inputs) == len(operands) and isinstance(body.output_node().args[0], Node):
            with gm.graph.inserting_before(node):
                node.replace_all_uses_with(gm.graph.graph_copy(body, dict(zip(inputs, operands, strict=True))))
            gm.graph.erase_node(node)
            if not holder.users:
                gm.graph.erase_node(holder)


def _foreach_results(gm: GraphModule) -> None:
    """Inductor's in-place foreach ops return their first argument. Eager ones return nothing."""
    for item in gm.graph.find_nodes(op="call_function", target=operator.getitem):
        call, index = item.args
        if isinstance(call, Node) and re.fullmatch(r"aten\._foreach_\w+_\.\w+", str(call.target)):
            item.replace_all_uses_with(call.args[0][index])  # type: ignore[index]
            gm.graph.erase_node(item)


def _dense_copy(node: Any, position: int) -> Node:
    dense = {"memory_format": torch.contiguous_format}
    return node.graph.create_node("call_function", aten.clone.default, (node,), dense, f"output_{position}")


def views_to_reshapes(*graphs: GraphModule) -> bool:
    """As Inductor does after the joint passes. Returns whether there were any."""
    views = [node for gm in graphs for node in gm.graph.find_nodes(op="call_function", target=aten.view.default)]
    for node in views:
        node.target = aten.reshape.default
    return bool(views)


def _is_inductors_random(state: NodeState) -> bool:
    return str(state.target).startswith(("prims.inductor_rand", "prims.inductor_seed", "prims.inductor_lookup_seed"))


def beyond_eager(rewrite: Rewrite) -> str | None:
    """Why the new graph means something only to Inductor's code generator, if it does."""
    old = {state.node for state in rewrite.before.states}
    added = [state for state in rewrite.after.states if state.node not in old]
    if rewrite.after.graph is not rewrite.before.graph:
        return None
    if any(state.node in lowered for state in added):
        return "a lowering pattern replaces nodes by Inductor's IR, which can be neither read nor run"
    return _OWN_GENERATOR if any(map(_is_inductors_random, added)) else None


def _draws(recording: Recording) -> tuple[list[NodeState], int]:
    """The nodes that draw random numbers, and how many of them give numbers that are used."""

    def is_random(state: NodeState) -> bool:
        if state.op == "call_function" and isinstance(tags := getattr(state.target, "tags", None), list):
            return torch.Tag.nondeterministic_seeded in tags or _is_inductors_random(state)
        name = getattr(state.target, "__name__", str(state.target))  # in Dynamo's graphs
        return state.op.startswith("call") and any(word in name for word in ("rand", "dropout", "exponential"))

    used: set[Node] = {node for state in recording.states for node in state.inputs()}
    draws = list(filter(is_random, recording.states))
    return draws, sum(state.node in used for state in draws)


def excuse(rewrite: Rewrite, verdict: RewriteVerdict) -> str | None:
    """Why a difference between eager runs says nothing about the compiled code, if it does not."""
    assert verdict.counterexample is not None
    kind = verdict.counterexample.difference.kind
    if kind in ("raises", "dtype") and any("_allow_mixed_dtype_folding" in s.meta for s in rewrite.after.states):
        return "freezing folds weights in float32 and restores their dtype later, so the graph cannot be run until then"
    if rewrite.stage and kind in ("value", "mutation", "generator"):
        (old, old_used), (new, new_used) = _draws(rewrite.before), _draws(rewrite.after)
        same_ops = [state.target for state in old] == [state.target for state in new]
        kept = {state.node for state in old} & {state.node for state in new}
        same_order = [s.node for s in old if s.node in kept] == [s.node for s in new if s.node in kept]
        if old_used == new_used and not (same_ops and same_order):  # merging two draws is a fault
            return _OWN_GENERATOR
    return None
