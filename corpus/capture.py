"""The graphs that `torch.compile(model, dynamic=True)` hands to our passes, without generating code.

Capturing resets Dynamo.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.fx import Graph, GraphModule

from fxproof.corpus import _torch_capture as private


class Captured(NamedTuple):
    """`gm(*inputs)` runs the graph op by op. The inputs are sizes, weights and data, flat."""

    gm: GraphModule
    inputs: list[Any]


class _Stop(BaseException):
    """Not an Exception, so that the compiler neither wraps it nor falls back."""


def loss_of(outputs: Any) -> Tensor:
    """A scalar that depends on every differentiable output, each element with a weight of its own."""
    tensors = [leaf for leaf in private.tree_leaves(outputs) if isinstance(leaf, Tensor) and leaf.requires_grad]
    return torch.stack([(t.flatten() * torch.arange(t.numel()).cos()).mean() for t in tensors]).sum()


def post_grad_graph(model: nn.Module, kwargs: Mapping[str, Any]) -> Captured:
    """The inference graph as Inductor's `post_grad_custom_post_pass` gets it."""
    captured: list[Captured] = []
    graphs: list[Any] = []

    def hook(graph: Graph) -> None:
        graphs.append(graph.owning_module)
        raise _Stop

    def record(*args: Any) -> None:
        captured.append(_reopened(graphs[0], args))
        raise _Stop

    def stop_at_hook(*args: Any, **options: Any) -> Any:
        with suppress(_Stop):
            private.compile_fx_inner(*args, **options)
        return private.make_boxed_func(record)

    with (
        torch.no_grad(),
        private.inductor_config.patch(post_grad_custom_post_pass=hook, fx_graph_cache=False),
        private.functorch_config.patch(enable_autograd_cache=False),
        suppress(_Stop),
    ):
        _compiled(model, lambda gm, inputs: private.compile_fx(gm, inputs, inner_compile=stop_at_hook))(**kwargs)
    return captured[0]


def training_graphs(model: nn.Module, kwargs: Mapping[str, Any]) -> tuple[Captured, Captured]:
    """The forward and the backward graph of `loss_of(model(**kwargs))`, as `fxproof_eager` gets them."""
    captured: list[Captured] = []

    def compiler(gm: GraphModule, _: Any) -> Any:
        def record(*args: Any) -> Any:
            captured.append(_reopened(gm, args))
            return gm(*args)

        return private.make_boxed_func(record)

    outputs = _compiled(model, lambda gm, inputs: private.aot_eager(gm, inputs, compiler, compiler))(**kwargs)
    torch.autograd.grad(loss_of(outputs), list(model.parameters()), allow_unused=True)
    forward, backward = captured
    return forward, backward


def _compiled(model: nn.Module, backend: Callable[..., Any]) -> Callable[..., Any]:
    private.reset_dynamo()
    return torch.compile(model, backend=backend, dynamic=True, fullgraph=True)


def _reopened(gm: GraphModule, args: tuple[Any, ...]) -> Captured:
    """Dynamo freezes the ShapeEnv on its way out; a pass meets it open."""
    for node in gm.graph.find_nodes(op="placeholder"):
        if mode := getattr(node.meta.get("val"), "fake_mode", None):
            mode.shape_env.frozen = False
    gm.recompile()
    return Captured(gm, [arg.detach() if isinstance(arg, Tensor) else arg for arg in args])
