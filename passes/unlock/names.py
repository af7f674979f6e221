"""A graph's symbols as the user's code spells them, and the place in that code where the spelling is valid."""

from __future__ import annotations

import ast
import inspect
import linecache
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import fx

from fxproof.verify.provenance import frames, modules, short_path
from fxproof.verify.shapes.shape_env import shape_env_of

Function = ast.FunctionDef | ast.Lambda

_RESUMED = re.compile(r"torch_dynamo_resume_in_.*_at_(\d+)")
_VARIABLE = re.compile(r"[LG]\['(\w+)'\]((?:\.\w+|\[-?\d+\]|\['[^']*'\]|\.size\(\d+\))*)")
_MEMBER = re.compile(r"\._(?:modules|parameters|buffers)\['(\w+)'\]")
_DATA_DEPENDENT = {"item", "nonzero", "argwhere", "masked_select", "unique"}


class Place(NamedTuple):
    """Where a line goes: at the start of the function on `line`, or after the statement that ends there."""

    file: str
    line: int
    function: str = ""

    def __str__(self) -> str:
        source = f"{short_path(self.file)}:{self.line}"
        if not self.function:
            return f"after {source}"
        return f"at the start of {self.function}" + (f" ({source})" if self.file else "")


class Name(NamedTuple):
    text: str
    place: Place | None  # None when the text only describes the symbol
    declared: Any = None  # the constraint that `mark_dynamic` or an export's `Dim` put on it


@lru_cache(maxsize=32)
def _parsed(source: str) -> list[ast.AST]:
    with suppress(SyntaxError, ValueError):
        return [x for x in ast.walk(ast.parse(source)) if isinstance(x, ast.stmt | ast.Lambda)]
    return []


def _around(file: str, line: int, kind: Any) -> Any:
    """The innermost statement or function of this kind that spans the line."""
    found = None
    for x in _parsed("".join(linecache.getlines(file))):
        if (
            isinstance(x, kind)
            and min(y.lineno for y in (x, *getattr(x, "decorator_list", ()))) <= line <= x.end_lineno
        ):
            found = x
    return found


def function_around(file: str, line: int) -> ast.FunctionDef | None:
    return _around(file, line, ast.FunctionDef)


def _function_named(file: str, line: int, name: str) -> Function | None:
    return _around(file, line, ast.Lambda if name == "<lambda>" else ast.FunctionDef)


def _positional(function: Function) -> list[str]:
    return [x.arg for x in (*function.args.posonlyargs, *function.args.args)]


def _parameters(function: Function) -> list[str]:
    return [*_positional(function), *(x.arg for x in function.args.kwonlyargs)]


def _start_of(file: str, function: Function) -> Place:
    return Place(file, function.lineno, getattr(function, "name", "the lambda"))


def _assigned(statement: Any) -> str | None:
    targets = getattr(statement, "targets", [getattr(statement, "target", None)])
    is_plain = isinstance(statement, ast.Assign | ast.AnnAssign) and isinstance(targets[0], ast.Name)
    return targets[0].id if is_plain else None


def names_of(gm: fx.GraphModule) -> dict[str, list[Name]]:
    """Each symbol's names, the best first."""
    env = shape_env_of(gm)
    if env is None:
        return {}
    code: dict[str, Any] = env.co_fields
    by_dynamo = bool(code) and not env.settings.trace_asserts
    found = [*(_from_sources(gm, env) if by_dynamo else _from_placeholders(gm, env)), *_from_data(gm)]
    names: dict[str, list[Name]] = {}
    for symbol, name in sorted(found, key=lambda x: x[1].place is None):
        names.setdefault(symbol, []).append(name)
    return names


def _sizes(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """The symbols that a tensor or an integer of this name supplies."""
    is_tensor = isinstance(value, torch.Tensor) and not value.is_nested
    for dim, size in enumerate(value.shape if is_tensor else (value,)):
        if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
            yield size.node.expr.name, f"{name}.size({dim})" if is_tensor else name


def _declared(env: Any) -> dict[str, Any]:
    return {
        str(size): constraint
        for tracked in env.tracked_fakes or ()
        for size, constraint in zip(
            getattr(tracked.fake, "shape", ()), getattr(tracked.symbolic_context, "constraint_sizes", None) or ()
        )
        if constraint is not None and not constraint.warn_only
    }


def _from_placeholders(gm: fx.GraphModule, env: Any) -> Iterator[tuple[str, Name]]:
    """Export names its inputs after the parameters, and `make_fx` adds `_1`."""
    outermost = next((stack[0] for node in gm.graph.nodes if (stack := frames(node))), ("", 0))
    function = function_around(*outermost)
    place = _start_of(outermost[0], function) if function else Place("", 0, "the traced function")
    for node in gm.graph.find_nodes(op="placeholder"):
        name = str(node.target)
        name = name if function and name in _parameters(function) else name.removesuffix("_1")
        is_valid = not function or name in _parameters(function)
        for symbol, text in _sizes(name, node.meta.get("val")):
            yield symbol, Name(text, place if is_valid else None)


def _from_sources(gm: fx.GraphModule, env: Any) -> Iterator[tuple[str, Name]]:
    file, line, name = (env.co_fields[key] for key in ("co_filename", "co_firstlineno", "co_name"))
    declared = _declared(env)
    for symbol, sources in env.var_to_sources.items():
        for source in sources:
            text = _MEMBER.sub(lambda m: f"[{m[1]}]" if m[1].isdigit() else f".{m[1]}", source.name)
            text = re.sub(r"\.size\(\)\[(\d+)\]$", r".size(\1)", text)
            spelt = _VARIABLE.fullmatch(text)
            if spelt is None or ".__" in text:
                found = Name(re.sub(r"[LG]\['(\w+)'\]", r"\1", text), None)
            elif resumed := _RESUMED.fullmatch(name):
                found = _after_break(file, int(resumed[1]), spelt[1], spelt[2])
            elif function := _function_named(file, line, name):
                found = _through_wrappers(gm, file, function, spelt[1] + spelt[2])
            else:
                found = Name(spelt[1] + spelt[2], Place("", 0, name))
            yield str(symbol), found._replace(declared=declared.get(str(symbol)))


def _after_break(file: str, line: int, variable: str, rest: str) -> Name:
    """The graph starts in the middle of a statement, with what was computed so far on Python's stack."""
    statement = _around(file, line, ast.stmt)
    unnamed = f"(a value of line {line})" if variable.startswith("___stack") else variable
    if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.Expr):
        return Name(unnamed + rest, None)
    parts, place = list(ast.walk(statement)), Place(file, statement.end_lineno or line)
    if variable.startswith("___stack"):
        is_result = [x for x in parts if isinstance(x, ast.Call)] == [statement.value]
        name = _assigned(statement) if is_result else None
        return Name(name + rest, place) if name else Name(unnamed + rest, None)
    is_rebound = any(isinstance(x, ast.Name) and x.id == variable and isinstance(x.ctx, ast.Store) for x in parts)
    return Name(variable + rest, None if is_rebound else place)


def _through_wrappers(gm: fx.GraphModule, file: str, function: Function, text: str) -> Name:
    """Follows `args[0]` or `kwargs['x']` through decorators, to the function that has a name for it."""
    found = Name(text, _start_of(file, function))
    for callee_file, callee, shift in _callees(gm, file):
        star, stars = (x.arg if x else "" for x in (function.args.vararg, function.args.kwarg))
        if by_position := re.match(rf"{star}\[(\d+)\]", text):
            position, rest = int(by_position[1]) + shift, text[by_position.end() :]
            if position < len(named := _positional(callee)):
                return Name(named[position] + rest, _start_of(callee_file, callee))
            if callee.args.vararg is None:
                break
            text = f"{callee.args.vararg.arg}[{position - len(named)}]{rest}"
        elif by_name := re.match(rf"{stars}\['(\w+)'\]", text):
            if by_name[1] in _parameters(callee):
                return Name(by_name[1] + text[by_name.end() :], _start_of(callee_file, callee))
            if callee.args.kwarg is None:
                break
            text = callee.args.kwarg.arg + text[len(stars) :]
        else:
            break
        function = callee
    return Name(found.text, None) if _is_dynamos(file) else found


def _is_dynamos(file: str) -> bool:
    return Path(file).is_relative_to(Path(torch.__file__).parent / "_dynamo")


def _callees(gm: fx.GraphModule, file: str) -> Iterator[tuple[str, Function, int]]:
    """Each function that is handed `*args, **kwargs` in turn, and how many parameters come before `args[0]`."""
    if _is_dynamos(file):  # which wraps torch's own modules, and hides their frames
        for path, kind in _root_modules(gm.graph.nodes):
            code = inspect.unwrap(kind.forward).__code__
            if path == "L['fn']" and (forward := function_around(code.co_filename, code.co_firstlineno)):
                yield code.co_filename, forward, 1
            return
    stack = max(map(frames, gm.graph.nodes), key=len)
    for caller, (callee_file, line) in pairwise(stack):
        calls = [x for x in ast.walk(_around(*caller, ast.stmt) or ast.Pass()) if _forwards(x)]
        if len(calls) != 1 or not (callee := function_around(callee_file, line)):
            return
        call: Any = calls[0]
        is_decorated = isinstance(call.func, ast.Name) and callee.decorator_list
        is_bound = _positional(callee)[:1] == ["self"] and not is_decorated
        yield callee_file, callee, len(call.args) - 1 + is_bound


def _forwards(x: ast.AST) -> bool:
    return (
        isinstance(x, ast.Call)
        and any(isinstance(y, ast.Starred) and isinstance(y.value, ast.Name) for y in x.args[-1:])
        and any(keyword.arg is None for keyword in x.keywords)
    )


def _root_modules(nodes: Iterable[fx.Node]) -> Iterator[tuple[str, Any]]:
    return (entry for node in nodes for entry in list(modules(node).values())[:1])


def _from_data(gm: fx.GraphModule) -> Iterator[tuple[str, Name]]:
    """`n = x.item()` and `kept = x[mask]` give names to data-dependent sizes."""
    makers = [node for node in gm.graph.nodes if node.meta.get("unbacked_bindings") and frames(node)]
    for node in makers:
        file, line = frames(node)[-1]
        statement = _around(file, line, ast.stmt)
        value = getattr(statement, "value", None)
        function = getattr(getattr(value, "func", None), "attr", None)
        is_whole = (function in _DATA_DEPENDENT and not value.keywords) or (  # type: ignore[union-attr]
            isinstance(value, ast.Subscript) and isinstance(value.value, ast.Name)
        )
        is_alone = sum(frames(other)[-1] == (file, line) for other in makers) == 1
        name = _assigned(statement) if is_whole and is_alone else None
        for symbol, text in _sizes(name or f"(a value of line {line})", node.meta.get("val")):
            if symbol.startswith("u"):
                made = [*map(str, node.meta["unbacked_bindings"])]  # each retrace has its own symbol for the size
                for alias in dict.fromkeys([symbol, *made * (len(made) == 1)]):
                    yield alias, Name(text, Place(file, statement.end_lineno) if name else None)
