"""Hooks into Inductor's pre-grad, joint and post-grad passes. They do nothing while no watcher is active."""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from torch.fx import Graph, Node

from fxproof.harness import _torch
from fxproof.harness.hooks.intercept import intercept
from fxproof.harness.hooks.named import name_of
from fxproof.harness.hooks.recording import Lowered, NodeState, in_order, lowered, subject_in
from fxproof.harness.hooks.rewrites import Stage
from fxproof.harness.hooks.spans import current_stage, watch
from fxproof.harness.hooks.watcher import active, unwatched

# Each stage's driver answers for whatever changes outside the passes named here and those that it announces.
_DRIVERS = {
    "pre_grad": (Stage.PRE_GRAD, "pre_grad_passes"),
    "joint_graph": (Stage.JOINT, "joint_graph_passes"),
    "freezing_patterns": (Stage.FREEZING, "freezing_passes"),
    "post_grad": (Stage.POST_GRAD, "post_grad_passes"),
}
_UNANNOUNCED = {
    "pre_grad": (
        "sink_cat_after_pointwise",
        "linear_permute_fusion",
        "permute_linear_fusion",
        "permute_matmul_fusion",
        "remove_identity",
        "fuse_conv_bn",
    ),
    "joint_graph": ("canonicalize_aten_ir_passes", "remove_no_ops", "remove_redundant_views"),
    "replace_random": ("fuse_seed_creation_pass", "fuse_offset_creation_pass"),
    "quantization": ("quant_lift_up", "concat_linear_woq_int4"),
    "mkldnn_fusion": ("grouped_gemm_pass",),
    "micro_pipeline_tp": ("micro_pipeline_tp_pass",),
    "auto_chunker": ("chunk",),
}


def _watch_in_stage(name: str, graph: Any, run: Callable[[], Any]) -> Any:
    subject = subject_in(graph) if active() else None
    stage = current_stage(subject) if subject else None
    return watch(f"{stage}.{name}" if stage else name, graph, run)


def _announced_pass(apply: Callable[..., Any], observer: Any, pass_fn: Callable[..., Any]) -> Any:
    name = observer.passname
    if "custom" in name:
        function = name_of(pass_fn)
        is_inductors = function.startswith("torch._inductor.")  # batch fusions are announced as a custom pass
        name = function.rpartition(".")[2] if is_inductors else f"{name}.{function}"
    return _watch_in_stage(name, observer.gm, lambda: apply(observer, pass_fn))


def _unannounced_pass(fx_pass: Callable[..., Any], graph: Any, *args: Any, **kwargs: Any) -> Any:
    return _watch_in_stage(fx_pass.__name__, graph, lambda: fx_pass(graph, *args, **kwargs))


def _driver(stage: Stage, driver: Callable[..., Any], graph: Any, *args: Any, **kwargs: Any) -> Any:
    return watch(f"{stage}.{driver.__name__}", graph, lambda: driver(graph, *args, **kwargs), stage)


def _batch_fusion(apply: Callable[..., Any], graph: Graph, rule: Any) -> Any:
    return _watch_in_stage(type(rule).__name__, graph, lambda: apply(graph, rule))


def _pattern_name(entry: Any) -> str:
    if handler := getattr(entry, "handler", None):
        scopes = getattr(handler, "__qualname__", name_of(handler)).split(".")  # many are called `_` or `fn`
        return ".".join(scope for scope in scopes if scope.strip("_") and scope[0] != "<") or "pattern"
    # A replacement keeps its search function only in the closure of its check.
    check = inspect.getclosurevars(entry.extra_check).nonlocals if inspect.isfunction(entry.extra_check) else {}
    return entry.pattern_name or getattr(check.get("search_fn"), "__name__", "replacement_pattern")


def _pattern(apply: Callable[..., Any], entry: Any, match: Any, graph: Graph, node: Node) -> Any:
    if not active():
        return apply(entry, match, graph, node)
    return _watch_in_stage(_pattern_name(entry), graph, lambda: apply(entry, match, graph, node))


def _lowering_pattern(apply: Callable[..., Any], entry: Any, match: Any, graph: Graph, node: Node) -> None:
    if not active():
        return apply(entry, match, graph, node)

    def run() -> None:
        matched, old = in_order(map(NodeState.of, dict.fromkeys(match.nodes))), set(graph.nodes)
        apply(entry, match, graph, node)
        (call,) = set(graph.nodes) - old
        lowered[call] = Lowered(matched, _torch.tree_leaves((call.args, call.kwargs)))

    return _watch_in_stage(_pattern_name(entry), graph, run)


def hook_pattern_matcher(module: ModuleType) -> None:
    intercept(module.GraphTransformObserver.apply_graph_pass, _announced_pass)
    intercept(module.GraphTransformObserver.apply_gm_pass, _announced_pass)
    intercept(module.GraphPatternEntry.apply, _pattern)
    intercept(module.ReplacementPatternEntry.apply, _pattern)
    intercept(module.LoweringPatternEntry.apply, _lowering_pattern)
    for tracer in (module.fwd_only, module.joint_fwd_bwd):  # they tidy the graphs of the patterns themselves
        intercept(inspect.unwrap(tracer), unwatched)


def hook_passes(module: ModuleType) -> None:
    short_name = module.__name__.rpartition(".")[2]
    for name in vars(module).keys() & _UNANNOUNCED.get(short_name, ()):  # an older torch lacks some
        intercept(inspect.unwrap(getattr(module, name)), _unannounced_pass)
    if short_name in _DRIVERS:
        stage, name = _DRIVERS[short_name]
        intercept(inspect.unwrap(getattr(module, name)), functools.partial(_driver, stage))
    if short_name == "group_batch_fusion":
        intercept(module.apply_group_batch_fusion, _batch_fusion)
