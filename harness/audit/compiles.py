"""Brings the proved passes into every `torch.compile`, whatever back end it names."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Sequence
from typing import Any

from torch.fx import GraphModule

from fxproof.harness import _torch_compile as private
from fxproof.harness import backends
from fxproof.harness._torch import AheadOfTimeWrapper, BackendWrapper
from fxproof.harness.hooks.intercept import intercept
from fxproof.passes.inductor import ProvedPasses

_OP_BY_OP = ("eager", "aot_eager")


class _Thread(threading.local):
    is_inside = False


def redirect(contract: Callable[[], str | None]) -> None:
    """`contract` gives None while no audit is under way."""
    thread = _Thread()

    def around(choose: Callable[..., Any]) -> Callable[..., Any]:
        def call(original: Any, wrapper: Any, gm: GraphModule, inputs: Sequence[Any], **more: Any) -> Any:
            if thread.is_inside or more or (chosen := contract()) is None:
                return original(wrapper, gm, inputs, **more)
            thread.is_inside = True
            try:
                return choose(original, wrapper, gm, inputs, {"contract": chosen})
            finally:
                thread.is_inside = False

        return call

    intercept(private.InductorWrapper.__call__, around(_stock), __name__)  # type: ignore[arg-type]
    intercept(BackendWrapper.__call__, around(_named), __name__)  # type: ignore[arg-type]


def _stock(original: Any, wrapper: Any, gm: GraphModule, inputs: Sequence[Any], options: dict[str, str]) -> Any:
    hook = wrapper.config.get(backends.POST_GRAD) or getattr(private.inductor_config, backends.POST_GRAD)
    has_ours = any(isinstance(x, ProvedPasses) for x in private.get_custom_graph_passes(hook))
    if has_ours or isinstance(wrapper, AheadOfTimeWrapper):
        return original(wrapper, gm, inputs)
    return backends.inductor(gm, inputs, options=wrapper.config | options)


def _named(original: Any, wrapper: Any, gm: GraphModule, inputs: Sequence[Any], options: dict[str, str]) -> Any:
    if wrapper.compiler_fn in (backends.inductor, backends.eager):
        given = options | wrapper.kwargs.get("options", {})
        return wrapper.compiler_fn(gm, inputs, **wrapper.kwargs | {"options": given})
    if wrapper.compiler_name in _OP_BY_OP:
        return backends.eager(gm, inputs, options=options)
    # Someone else's back end still compiles the function. We audit a copy that is never run.
    twin = copy.copy(gm)
    twin.graph = copy.deepcopy(gm.graph)
    backends.eager(twin, inputs, options=options)
    return original(wrapper, gm, inputs)
