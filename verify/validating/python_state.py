"""What a side can change beside the elements of tensors: containers, attributes, variables, a tensor's `grad`.

A graph records none of this. So a side that changes any of it has no trace, and each change is undone.
"""

from __future__ import annotations

import functools
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from torch import Tensor, fx, nn

_UNBOUND = object()
_LIBRARIES = sys.stdlib_module_names | {"torch", "fxproof", "sympy", "numpy"}


class _Global:
    def __init__(self, namespace: dict[str, Any], name: str) -> None:
        self.namespace, self.name = namespace, name


class PythonState:
    """All that can be reached from some named objects, as it is now. It stops at classes and imported modules."""

    def __init__(self, roots: Iterable[tuple[str, Any]]) -> None:
        self.saved: list[tuple[str, Any, list[Any]]] = []
        seen: dict[int, Any] = {}
        queue = deque(roots)
        while queue:
            name, x = queue.popleft()
            if id(x) not in seen:
                seen[id(x)] = x
                if (contents := _contents(x)) is not None:
                    self.saved.append((name, x, contents))
                queue += _parts(name, x)

    def restore(self) -> list[str]:
        """Returns the names of the variables through which something had changed."""
        changed = [(name, x, old) for name, x, old in self.saved if not _same(old, _contents(x))]
        for _, x, old in changed:
            _refill(x, old)
        return [name for name, _, _ in changed]

    def restoring(self, side: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            try:
                return side(*args)
            finally:
                self.restore()

        return call


def _is_users(x: Any) -> bool:
    return (getattr(x, "__module__", None) or "builtins").partition(".")[0] not in _LIBRARIES


def _parts(name: str, x: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(x, dict):
        yield from ((name, y) for y in x.values())
    if isinstance(x, list | tuple | deque):
        yield from ((name, y) for y in x)
    elif isinstance(x, CellType | _Global):
        yield from ((name, y) for y in _contents(x) or ())
    elif isinstance(x, MethodType | functools.partial):
        held = (x.__self__, x.__func__) if isinstance(x, MethodType) else (x.func, *x.args, *x.keywords.values())
        yield from ((name, y) for y in held)
    elif isinstance(x, FunctionType):
        yield from zip(x.__code__.co_freevars, x.__closure__ or ()) if _is_users(x) else ()
        yield from ((name, y) for y in (x.__defaults__, x.__kwdefaults__, getattr(x, "__wrapped__", None)))
        yield from ((used, _Global(x.__globals__, used)) for used in _names(x.__code__) if _is_users(x))
    elif isinstance(x, fx.GraphModule):  # it fills in its own code lazily
        yield from ((name, child) for child in x.children())
    elif isinstance(x, nn.Module | SimpleNamespace) or (_is_users(type(x)) and not isinstance(x, type | ModuleType)):
        yield name, getattr(x, "__dict__", None)
        yield from ((name, getattr(type(x), method, None)) for method in ("forward", "__call__"))


def _names(code: CodeType) -> list[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return sorted(set(code.co_names).union(*inner))


def _contents(x: Any) -> list[Any] | None:
    """None for what cannot change."""
    if isinstance(x, dict):
        return [part for item in x.items() for part in item]
    if isinstance(x, list | set | deque):
        return list(x)
    if isinstance(x, Tensor):
        return [x.requires_grad, x.grad] if x.is_leaf else None
    if isinstance(x, _Global):
        return [x.namespace.get(x.name, _UNBOUND)]
    if isinstance(x, CellType):
        return [] if x == CellType() else [x.cell_contents]
    return None


def _same(old: list[Any], new: list[Any] | None) -> bool:
    def same(a: Any, b: Any) -> bool:
        return a is b or (type(a) is type(b) and type(a) in (int, str) and a == b)

    # A tensor stops being a leaf by a write, which the graph records.
    return new is None or (len(old) == len(new) and all(map(same, old, new)))


def _refill(x: Any, contents: list[Any]) -> None:
    if isinstance(x, Tensor):
        x.requires_grad, x.grad = contents
    elif isinstance(x, _Global):
        x.namespace[x.name] = contents[0]
        if contents[0] is _UNBOUND:
            del x.namespace[x.name]
    elif isinstance(x, CellType):
        x.cell_contents = contents[0] if contents else None
    else:
        x.clear()
        if isinstance(x, dict):
            for key, value in zip(contents[::2], contents[1::2]):
                x[key] = value
        else:
            (x.update if isinstance(x, set) else x.extend)(contents)
