"""The rules by pass name, and the switches that turn them off."""

from __future__ import annotations

import hashlib
import inspect
import marshal
import os
import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib import import_module
from typing import Any, TypeVar

from torch import Tag

F = TypeVar("F", bound=Callable[..., Any])

SHUT_DOWN = "SHUT_DOWN_FX_PASS_LIST"
DYNAMIC = "NPU_INDUCTOR_DYNAMIC_FX_PASS"

# At each node the rules are tried in this order, then those of any other file in rules/, then users' own.
_FAMILIES = "sharing sizes no_ops arithmetic constants masks reshapes joins index_maps pointwise fusions narrowing"


@dataclass(frozen=True)
class Rule:
    name: str
    ops: tuple[Any, ...]  # with no tags either, it matches every op
    propose: Callable[..., Any]
    also: tuple[str, ...] = ()
    last: bool = False
    tags: tuple[Tag, ...] = ()
    fed_by: frozenset[Any] = frozenset()

    def matches(self, op: Any) -> bool:
        named = op in self.ops or getattr(op, "overloadpacket", None) in self.ops
        return named or any(tag in self.tags for tag in getattr(op, "tags", ())) or not (self.ops or self.tags)

    @cached_property
    def takes(self) -> tuple[int | None, bool]:
        """How many of the op's arguments the function takes (None for all), and whether it takes the node."""
        spec = inspect.getfullargspec(self.propose)
        return None if spec.varargs else len(spec.args), "node" in spec.kwonlyargs


_rules: dict[tuple[str, str, str], Rule] = {}


def rule(
    *ops: Any, name: str | None = None, also: Iterable[str] = (), fed_by: Iterable[Any] = (), last: bool = False
) -> Callable[[F], F]:
    """Registers a function that says what a call of one of these ops (overloads, packets or tags) might equal.

    It gets the call's arguments in the schema's order, as many as it takes, and the call itself if it has a
    keyword-only parameter `node`. It returns a node, a `Call`, a dict of replacements by node, or None, or it yields
    several of those to be tried in turn. It need not be right: only what Z3 proves is applied.

    `name` is its pass, the function's name by default. `also` names other passes that include it. With `fed_by`, it is
    tried only where an operand is a call of one of those overloads. With `last`, it waits until the other rules have
    nothing left to do.
    """
    tags, ops = (tuple(op for op in ops if isinstance(op, Tag) is wanted) for wanted in (True, False))
    for op in ops:
        if not callable(op) or (inspect.isfunction(op) and not op.__module__.startswith("torch")):
            raise TypeError(f"rule() takes the ops to match, as in @rule(aten.slice.Tensor), and got {op!r}")

    def register(propose: F) -> F:
        made = Rule(name or propose.__name__, ops, propose, tuple(also), last, tags, frozenset(fed_by))
        _rules[propose.__module__, propose.__qualname__, made.name] = made
        return propose

    return register


@cache
def load_built_in_rules() -> list[str]:
    files = (found.name for found in pkgutil.iter_modules(import_module("fxproof.passes.rules").__path__))
    return [import_module(f"fxproof.passes.rules.{x}").__name__ for x in dict.fromkeys([*_FAMILIES.split(), *files])]


def _registered() -> list[Rule]:
    rank = {module: k for k, module in enumerate(load_built_in_rules())}
    return sorted(_rules.values(), key=lambda r: rank.get(r.propose.__module__, len(rank)))


def pass_names() -> list[str]:
    return sorted({name for r in _registered() for name in (r.name, *r.also)})


def selected(passes: Iterable[str] | None = None) -> tuple[Rule, ...]:
    """The rules of these passes, or of all, less those that are shut down. Each has the name it was chosen by."""
    return split_by_switch(passes)[0]


def split_by_switch(passes: Iterable[str] | None) -> tuple[tuple[Rule, ...], tuple[Rule, ...]]:
    """The rules of these passes that are on, and those that are shut down."""
    known = pass_names()
    wanted = known if passes is None else [passes] if isinstance(passes, str) else list(passes)
    for name in wanted:
        if name not in known:
            raise ValueError(f"unknown pass {name!r}; the passes are {', '.join(known)}")
    # The variable is shared with torch_npu, so it may name passes that we do not have.
    off = {name.strip() for name in os.environ.get(SHUT_DOWN, "").split(",")}
    running: list[Rule] = []
    shut_down: list[Rule] = []
    for r in _registered():
        if name := next((name for name in (r.name, *r.also) if name in wanted), ""):
            (shut_down if off & {name, "all"} else running).append(r if name == r.name else replace(r, name=name))
    return tuple(running), tuple(shut_down)


def folds_symbolic_sizes() -> bool:
    return os.environ.get(DYNAMIC, "1").strip().lower() not in ("0", "false", "off")


def fingerprint(passes: Iterable[str] | None = None) -> str:
    """A digest of the rules that would run, of their source and of the switches."""
    rules = [(r.name, sorted(map(_stable_name, r.ops + r.tags)), _source_digest(r.propose)) for r in selected(passes)]
    return hashlib.sha256(repr((rules, folds_symbolic_sizes())).encode()).hexdigest()


def _stable_name(op: Any) -> str:
    """A function's `str` has its address, which differs between processes."""
    return op.__qualname__ if inspect.isfunction(op) else str(op)


@cache
def _source_digest(function: Callable[..., Any]) -> str:
    """Of the whole module, which has the function's helpers too; of its bytecode when there is no file."""
    try:
        source = inspect.getsource(inspect.getmodule(function) or function).encode()
    except (OSError, TypeError):
        source = marshal.dumps(function.__code__)
    return hashlib.sha256(function.__qualname__.encode() + source).hexdigest()
