"""Getting between a function and its callers, whoever holds it and whenever its module is imported."""

import functools
import sys
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

Around = Callable[..., Any]  # called as around(original, *args, **kwargs)

_purposes: WeakKeyDictionary[FunctionType, set[object]] = WeakKeyDictionary()


def intercept(function: FunctionType, around: Around, purpose: object = None) -> None:
    """Sends every call of `function` through `around`, once for each purpose.

    The function's code is swapped rather than its name rebound, because passes are held by registries, by
    `from ... import` and by configs.
    """
    if purpose in _purposes.setdefault(function, set()):
        return
    _purposes[function].add(purpose)
    code = function.__code__
    original = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    original.__kwdefaults__ = function.__kwdefaults__
    functools.update_wrapper(original, function).__dict__.pop("__wrapped__")
    vars(function).setdefault("__wrapped__", original)  # for inspect's signature and source

    # New code must have as many free variables as the old; the callee rides along as a constant.
    cells = "".join(f"cell{k}, " for k in range(len(code.co_freevars)))
    source = f"lambda {cells}: lambda *args, **kwargs: ('callee'.__call__(*args, **kwargs), {cells})[0]"
    template = eval(compile(source, __file__, "eval"))(*code.co_freevars).__code__
    callee = functools.partial(around, original)
    constants = tuple(callee if constant == "callee" else constant for constant in template.co_consts)
    function.__code__ = template.replace(co_consts=constants, co_name=code.co_name)


class _NotifyingLoader:
    def __init__(self, loader: Any, callbacks: list[Callable[[ModuleType], None]]) -> None:
        self.loader, self.callbacks = loader, callbacks

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        module.__spec__.loader = module.__loader__ = self.loader
        self.loader.exec_module(module)
        for callback in self.callbacks:
            callback(module)


class _ImportWatch:
    def __init__(self) -> None:
        self.wanted: list[tuple[str, Callable[[ModuleType], None]]] = []

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        callbacks = [callback for pattern, callback in self.wanted if fnmatchcase(name, pattern)]
        if not callbacks:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            spec.loader = _NotifyingLoader(spec.loader, callbacks)  # type: ignore[assignment]
        return spec


_import_watch = _ImportWatch()


def when_imported(pattern: str, callback: Callable[[ModuleType], None]) -> None:
    """Calls back with each module whose name matches, now or right after its import. Imports nothing."""
    _import_watch.wanted.append((pattern, callback))
    if _import_watch not in sys.meta_path:
        sys.meta_path.insert(0, _import_watch)
    for name, module in list(sys.modules.items()):
        if module is not None and fnmatchcase(name, pattern):
            callback(module)
