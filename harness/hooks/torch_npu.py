"""Hooks into torch_npu's passes one by one, however its package was loaded and whoever calls them."""

import gc
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from fxproof.harness.hooks.intercept import intercept
from fxproof.harness.hooks.named import watch_function

_REGISTER = "ASCEND_CUSTOME_PASS_REGISTER"


def _watch(fx_pass: Any) -> Any:
    if inspect.isfunction(fx_pass):
        watch_function(fx_pass, f"torch_npu.{fx_pass.__name__}")
    return fx_pass


def _watch_register(register: dict[Any, dict[Any, list[Any]]]) -> None:
    for levels in register.values():
        for passes in levels.values():
            for fx_pass in passes:
                _watch(fx_pass)


def _watch_namespace(names: dict[str, Any]) -> None:
    for value in list(names.values()):
        if inspect.isfunction(value) and hasattr(value, "ignore_inference_check"):  # a pass, even if switched off
            _watch(value)
    if _REGISTER not in names:
        return
    _watch_register(names[_REGISTER])

    def run_all(runner: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        _watch_register(names[_REGISTER])  # users add passes of their own
        return runner(*args, **kwargs)

    def register(make_decorator: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        decorator = make_decorator(*args, **kwargs)
        return lambda fx_pass: decorator(_watch(fx_pass))

    for name in names.keys() & {"run_register_pre_custom_passes", "run_register_post_custom_passes"}:
        intercept(names[name], run_all)
    if inspect.isfunction(names.get("register_custom_pass")):
        intercept(names["register_custom_pass"], register)


def hook_module(module: ModuleType) -> None:
    _watch_namespace(vars(module))


def hook_unlisted_modules() -> None:
    """Finds passes that were loaded earlier. A loader for machines with no NPU drops them from `sys.modules`."""
    for names in gc.get_objects():
        if type(names) is dict and "__spec__" in names and "ascend_custom_passes" in str(names.get("__name__")):
            _watch_namespace(names)
