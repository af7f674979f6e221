"""Any other pass, named by a decorator or by its import path."""

import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from fxproof.harness.hooks.intercept import intercept
from fxproof.harness.hooks.recording import subject_in
from fxproof.harness.hooks.spans import watch
from fxproof.harness.hooks.watcher import active

T = TypeVar("T", bound=Callable[..., Any])


def name_of(fx_pass: Any) -> str:
    while isinstance(fx_pass, functools.partial):
        fx_pass = fx_pass.func
    named = fx_pass if hasattr(fx_pass, "__qualname__") else type(fx_pass)
    return f"{named.__module__}.{named.__qualname__.rpartition('<locals>.')[2]}"


def watch_function(function: FunctionType, name: str, owner: Any = None) -> None:
    """Watches calls of `function`; as a method, only those on `owner` or on its instances."""

    def around(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        mine = owner is None or args[0] is owner or (isinstance(owner, type) and isinstance(args[0], owner))
        graph = next(filter(subject_in, (*args, *kwargs.values())), None) if mine and active() else None
        return watch(name, graph, lambda: original(*args, **kwargs))

    intercept(function, around, purpose=id(owner))


def watched(fx_pass: T) -> T:
    """Has a pass checked under `pytest --verify-rewrites` and `fxproof check`. Elsewhere it runs as it did.

    It takes a function, a method, a pass class or an instance. The pass is given a Graph or a GraphModule, and edits
    it in place or returns the new one, bare or in a PassResult.
    """
    function: Any = fx_pass
    while isinstance(function, functools.partial | staticmethod | classmethod):
        function = function.func if isinstance(function, functools.partial) else function.__func__
    name, owner = name_of(function), None
    if inspect.ismethod(function):
        owner, function = function.__self__, function.__func__
    elif not inspect.isfunction(function):
        owner, kind = function, function if isinstance(function, type) else type(function)
        methods = (inspect.getattr_static(kind, method, None) for method in ("forward", "call", "__call__"))
        function = next(filter(inspect.isfunction, methods), None)
    if function is None:
        raise TypeError(f"{fx_pass!r} is not a pass: give a Python function, or a class with `call` or `__call__`")
    watch_function(function, name, owner)
    return fx_pass
