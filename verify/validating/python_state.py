"""What a side can change beside the elements of tensors: containers, attributes, variables, caches, a tensor's `grad`.

A graph records none of this. So a side that changes any of it has no trace, and each change is undone.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from torch import Tensor, fx, nn

_UNBOUND = object()
_LIBRARIES = sys.stdlib_module_names | {"torch", "fxproof", "sympy", "numpy"}
_Cached: Any = type(functools.cache(id))


class _Global(NamedTuple):
    module: dict[str, Any]
    name: str


class PythonState:
    """All that can be reached from some named objects, as it is now. It does not enter torch or Python's library."""

    def __init__(self, roots: Iterable[tuple[str, Any]]) -> None:
        found = list(_reachable(roots))
        self.saved = [(name, x, contents) for name, x, contents in found if contents is not None]
        self.caches = [(name, x, x.cache_info().misses) for name, x, _ in found if type(x) is _Cached]

    def restore(self) -> list[str]:
        """Returns the names of the variables through which something had changed."""
        changed = [(name, x, old) for name, x, old in self.saved if not _same(old, _contents(x) or {})]
        for _, x, old in changed:
            _refill(x, old)
        return [name for name, _, _ in changed]

    def clear_filled_caches(self) -> list[str]:
        """After a trace, such a cache may hold a fake tensor. Returns their names."""
        filled = [(name, cache) for name, cache, misses in self.caches if cache.cache_info().misses != misses]
        for _, cache in filled:
            cache.cache_clear()
        return [name for name, _ in filled]

    def restoring(self, side: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            try:
                return side(*args)
            finally:
                self.restore()

        return call


def _reachable(roots: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any, dict[Any, Any] | None]]:
    """Each object with its variable's name and its contents. A class is entered only by the names that code uses."""
    seen: dict[Any, Any] = {}
    named, unnamed = {"forward", "__call__"}, defaultdict[str, list[Any]](list)
    queue = deque(roots)
    while queue:
        name, x = queue.popleft()
        if (key := (id(x.module), x.name) if isinstance(x, _Global) else id(x)) in seen:
            continue
        seen[key], contents = x, _contents(x)
        yield name, x, contents
        queue += ((name, y) for y in _parts(x))
        if isinstance(x, FunctionType) and _is_users(x.__module__):
            named.update(names := _names(x.__code__))
            queue += _variables(x, names)
            queue += ((used, y) for used in names for y in unnamed.pop(used, ()))
        elif isinstance(x, type) and contents is not None:
            for attribute, y in vars(x).items():
                if attribute in named:
                    queue.append((name, y))
                else:
                    unnamed[attribute].append(y)
        elif contents:
            queue += ((name, y) for y in contents.values())


def _is_users(module: str | None) -> bool:
    return (module or "builtins").partition(".")[0] not in _LIBRARIES


def _is_users_object(x: Any) -> bool:
    return _is_users(type(x).__module__) and not isinstance(x, type | ModuleType)


def _variables(fn: FunctionType, names: list[str]) -> Iterator[tuple[str, Any]]:
    """Those of its closure, and these names in its module and in the modules that it names."""
    yield from zip(fn.__code__.co_freevars, fn.__closure__ or ())
    yield from ((name, _Global(fn.__globals__, name)) for name in names)
    for module in map(fn.__globals__.get, names):
        if isinstance(module, ModuleType) and _is_users(module.__name__):
            yield from ((name, _Global(vars(module), name)) for name in names if name in vars(module))


def _names(code: CodeType) -> list[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return sorted(set(code.co_names).union(*inner))


def _parts(x: Any) -> Iterable[Any]:
    """What leads further, and is not among the contents."""
    if isinstance(x, MethodType | staticmethod | classmethod):
        return getattr(x, "__self__", None), x.__func__
    if isinstance(x, functools.partial):
        return x.func, x.args, x.keywords
    if isinstance(x, FunctionType | _Cached):
        return [getattr(x, name, None) for name in ("__defaults__", "__kwdefaults__", "__wrapped__")]
    if isinstance(x, fx.GraphModule):  # it fills in its own code lazily
        return x.children()
    if isinstance(x, tuple):
        return () if isinstance(x, _Global) else x
    if isinstance(x, type):
        return x.__bases__ if _is_users(x.__module__) else ()
    if isinstance(x, nn.Module | SimpleNamespace) or (_is_users_object(x) and not isinstance(x, Tensor)):
        return getattr(x, "__dict__", None), type(x)
    return ()


def _contents(x: Any) -> dict[Any, Any] | None:
    """By key, position or attribute. None for what cannot change."""
    if isinstance(x, _Global):
        return {x.name: x.module.get(x.name, _UNBOUND)}
    if isinstance(x, dict):
        return dict(x.items())
    if isinstance(x, list | set | deque):
        return dict(enumerate(x))
    if isinstance(x, CellType):
        return {} if x == CellType() else {"cell_contents": x.cell_contents}
    if isinstance(x, Tensor):
        own = {name: value for name, value in vars(x).items() if not name.startswith("_")}
        # A write can make a tensor require a gradient, but then it is no leaf, and the graph has the write.
        return own | {"requires_grad": x.is_leaf and x.requires_grad, "grad": x.grad if x.is_leaf else None}
    if isinstance(x, type):
        users = _is_users(x.__module__)
        return {name: value for name, value in vars(x).items() if not name.startswith("__")} if users else None
    if _is_users_object(x) and hasattr(type(x), "__slots__"):
        members = inspect.getmembers_static(type(x), lambda member: isinstance(member, MemberDescriptorType))
        return {name: getattr(x, name) for name, _ in members if not name.startswith("__") and hasattr(x, name)}
    return None


def _same(old: dict[Any, Any], new: dict[Any, Any]) -> bool:
    def same(a: Any, b: Any) -> bool:
        return a is b or (type(a) is type(b) and type(a) in (int, str) and a == b)

    return len(old) == len(new) and all(map(same, (*old, *old.values()), (*new, *new.values())))


def _refill(x: Any, contents: dict[Any, Any]) -> None:
    if isinstance(x, _Global):
        x.module.update(contents)
        if contents[x.name] is _UNBOUND:
            del x.module[x.name]
    elif isinstance(x, dict):
        x.clear()
        for key, value in contents.items():
            x[key] = value
    elif isinstance(x, list | set | deque):
        x.clear()
        (x.update if isinstance(x, set) else x.extend)(contents.values())
    else:
        now = _contents(x) or {}
        for name in now.keys() - contents.keys():
            delattr(x, name)
        for name, value in contents.items():
            if now.get(name, _UNBOUND) is not value:
                setattr(x, name, value)
