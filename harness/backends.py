"""The `torch.compile` back ends `fxproof` and `fxproof_eager`, which torch finds by entry point."""

import fxproof.verify.torch_support  # noqa: F401

# isort: split
import functools
from collections import UserDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from torch.fx import GraphModule

from fxproof.harness import _torch_compile as private
from fxproof.harness import op_by_op
from fxproof.harness.beside_torch_npu import composes, is_torch_npus, without_replaced
from fxproof.passes.inductor import ProvedPasses, Settings

OUR_OPTIONS = ("passes", "contract")
PRE_GRAD, POST_GRAD = HOOKS = "pre_grad_custom_pass", "post_grad_custom_post_pass"


def inductor(
    gm: GraphModule, example_inputs: Sequence[Any], *, mode: str | None = None, options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """Inductor with the proved passes. `options` takes `passes`, `contract`, `mode` and Inductor's own."""
    theirs = dict(options or {})
    settings = Settings(**{name: theirs.pop(name) for name in OUR_OPTIONS if name in theirs})
    # Not `compile_fx`: torch_npu sets itself up inside this wrapper.
    wrapper = private.InductorWrapper(theirs.pop("mode", mode), theirs, dynamic=None)
    wrapper.config = _InductorOptions(wrapper.config, settings)
    return wrapper(gm, example_inputs)


def eager(
    gm: GraphModule, example_inputs: Sequence[Any], *, mode: str | None = None, options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """The proved passes, then op by op. `options` takes `passes` and `contract`."""
    given = {**(options or {}), **({"mode": mode} if mode else {})}
    if unknown := [name for name in given if name not in OUR_OPTIONS]:
        raise ValueError(f"fxproof_eager has no option {unknown[0]!r}; its options are {', '.join(OUR_OPTIONS)}")
    return op_by_op.compiled(gm, example_inputs, Settings(**given))


def _configured(hook: str) -> tuple[Any, ...]:
    return private.get_custom_graph_passes(getattr(private.inductor_config, hook))


class _InductorOptions(UserDict[str, Any], dict[str, Any]):  # type: ignore[misc]
    """The options of one compile, which Inductor also applies to its bodies and its lazy backward.

    The two hooks are worked out when they are first read, which is after torch_npu has overwritten the global ones.
    It is a `dict` because torch 2.10 gives it to `config.patch` as it is.
    """

    def __init__(self, options: Mapping[str, Any], settings: Settings) -> None:
        super().__init__({**options, **dict.fromkeys(HOOKS)})
        self._settings = settings
        self._hook = functools.cache(self._worked_out)
        self._given = {hook: private.get_custom_graph_passes(options[hook]) for hook in HOOKS if hook in options}
        self._users = {hook: [p for p in _configured(hook) if not is_torch_npus(p)] for hook in HOOKS}

    def __getitem__(self, name: str) -> Any:
        return self._hook(name) if name in HOOKS else super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        for hook in HOOKS:  # before `config.patch` notes the global values, which it later puts back
            self._hook(hook)
        return super().__iter__()

    def _worked_out(self, name: str) -> Any:
        self._restore_users(name)
        configured = _configured(name)
        users = self._given.get(name, [p for p in configured if not is_torch_npus(p)])
        ours = [ProvedPasses(self._settings.passes, self._settings.contract)] if name == POST_GRAD else []
        # The user's passes see the graph that they were written for. NPU kernels come last: they hide ops from us.
        passes = [
            *(p for p in users if not isinstance(p, ProvedPasses)),
            *ours,
            *(without_replaced(p, self._settings.contract) for p in configured if is_torch_npus(p)),
        ]
        return private.hook_value(name, passes)

    def _restore_users(self, hook: str) -> None:
        configured = _configured(hook)
        lost = [p for p in self._users[hook] if p not in configured]
        if lost and not any(map(composes, configured)):
            setattr(private.inductor_config, hook, private.hook_value(hook, [*lost, *configured]))
