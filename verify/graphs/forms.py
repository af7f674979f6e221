"""A call with its tensors reduced to their layouts. A model's layers repeat, so each form is worked out once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import torch

from fxproof.verify.arith.terms import Bool, Term, eq
from fxproof.verify.elements.values import cast
from fxproof.verify.graphs.schemas import bind_call, fits_schema
from fxproof.verify.ops.effects import SEE_STORAGE, Effect, effect_of, out_of_place, written_arguments
from fxproof.verify.ops.table import MEANINGS, call_meaning
from fxproof.verify.ops.views import strided
from fxproof.verify.scope import Index, NoMeaning, Requirements, Undecided, covers, require, scope
from fxproof.verify.tensors.layout import Layout, suggests_channels_last
from fxproof.verify.tensors.tensor import Element, Tensor
from fxproof.verify.verdict import Contract

_NESTS = (tuple, list, dict, slice)
_OWN_KEYS = {int, Term, type(None), str, torch.dtype, torch.device, torch.layout, torch.memory_format}


class Operand:
    """A tensor among a call's arguments."""

    __slots__ = ("layout",)

    def __init__(self, layout: Layout) -> None:
        self.layout = layout


class Foreign:
    """A value that is not modelled, such as a sparse tensor or a subgraph. It equals only itself."""


def mapped(x: Any, leaf: Callable[[Any], Any]) -> Any:
    """The same nest of sequences and dicts, as tuples and dicts."""
    if not isinstance(x, _NESTS) or type(x) is Layout:
        return leaf(x)
    if isinstance(x, dict):
        return {name: mapped(y, leaf) for name, y in x.items()}
    if isinstance(x, slice):
        return {slice: mapped((x.start, x.stop, x.step), leaf)}
    return tuple([mapped(y, leaf) if isinstance(y, _NESTS) else leaf(y) for y in x])


def leaves(x: Any) -> list[Any]:
    if not isinstance(x, _NESTS) or type(x) is Layout:
        return [x]
    found = []
    for y in x.values() if isinstance(x, dict) else (x.start, x.stop, x.step) if type(x) is slice else x:
        if isinstance(y, _NESTS):
            found += leaves(y)
        else:
            found.append(y)
    return found


def _key(x: Any, tensor: Callable[[Any], Any]) -> Any:
    """Hashable, and different for arguments that an op can tell apart: `1`, `1.0`, `True`, and the two zeros."""
    kind = type(x)
    if kind in _OWN_KEYS:
        return x
    if kind is Layout or isinstance(x, Operand):
        return tensor(x)
    if kind is tuple:
        return tuple([y if type(y) in _OWN_KEYS else _key(y, tensor) for y in x])
    if kind is dict:
        return dict, *((name, _key(y, tensor)) for name, y in x.items())
    if kind in (bool, float, complex):
        return kind, repr((x, math.copysign(1, x.real)))
    return kind, f"object {id(x)}"


def tidy(x: Any) -> Any:
    """A layout or a scalar, with the short forms of its sizes."""
    short = scope().tidy
    if type(x) is not Layout:
        return short(x)
    return x._replace(sizes=tuple(map(short, x.sizes)), strides=tuple(map(short, x.strides)), offset=short(x.offset))


def _never_read(_: Index) -> Element:
    raise AssertionError("an element was read while working out a layout")


class Form:
    def __init__(self, op: Any, args: tuple[Any, ...]) -> None:
        self.op, self.args = op, mapped(args, lambda x: x.layout if isinstance(x, Operand) else x)
        self.layouts = [x for x in leaves(self.args) if type(x) is Layout]
        self.is_foreign = any(isinstance(x, Foreign) for x in leaves(self.args))
        written = written_arguments(op)
        owners = [k for k, x in enumerate(self.args) for y in leaves(x) if type(y) is Layout]
        self.written = [n for n, k in enumerate(owners) if written is None or k in written]
        self.may_write = written is None or bool(written)
        self.in_place = written == frozenset({0})
        self.computed = out_of_place(op) if self.in_place and op not in MEANINGS else op
        self.meaning = MEANINGS.get(self.computed)
        self.gap: NoMeaning | None = None  # why there is no meaning
        self.results: Any = None  # layouts and scalars
        self.viewed: list[int | None] = []  # for each result, the operand that it is a view of
        self.conditions: tuple[Bool, ...] = ()
        self.checks_elements = self.transparent = self.rounds_by_layout = False
        try:
            self._work_out()
        except NoMeaning as gap:
            self.meaning, self.gap = None, gap.with_traceback(None)
        self.effect = Effect.UNKNOWN if self.is_foreign else effect_of(op, self.args, has_meaning=bool(self.meaning))

    def _work_out(self) -> None:
        covers(self.meaning is not None and not self.is_foreign, "")
        covers(fits_schema(self.op, self.args), "arguments that its schema does not take")
        operands = [Tensor(layout, _never_read) for layout in self.layouts]
        results, needs = self.run(operands)
        self.results = mapped(results, lambda x: tidy(x.layout if isinstance(x, Tensor) else x))
        self.viewed = [next((operands.index(y) for y in _bases(x) if y in operands), None) for x in leaves(results)]
        self.conditions, self.checks_elements = (
            tuple(dict.fromkeys(map(tidy, needs.conditions))),
            bool(needs.everywhere),
        )
        self.rounds_by_layout = needs.rounds_by_layout
        self.transparent = not (needs.rounds_by_layout and scope().contract is Contract.EXACT)

    def run(self, operands: Sequence[Tensor]) -> tuple[Any, Requirements]:
        assert self.meaning is not None
        remaining, here = iter(operands), scope()
        args = mapped(self.args, lambda x: next(remaining) if type(x) is Layout else x)
        outer, here.requirements = here.requirements, Requirements()
        try:
            result = call_meaning(self.computed, self.meaning, args)
            return _stored(args[0], result) if self.in_place else result, here.requirements
        finally:
            here.requirements = outer

    @property
    def name(self) -> str:
        return str(self.op) if hasattr(self.op, "namespace") else getattr(self.op, "__name__", str(self.op))

    @property
    def explained(self) -> str:
        """The op, and what about this call its meaning does not cover."""
        if isinstance(self.gap, Undecided):
            return f"{self.name}, whose layout depends on which sizes are 0 or 1"
        return f"{self.name} with {self.gap}" if type(self.gap) is NoMeaning and str(self.gap) else self.name

    @property
    def is_movable(self) -> bool:
        """Whether the call is a function of its operands, and does nothing else."""
        return self.effect is Effect.PURE and not self.may_write

    @cached_property
    def sees_storage(self) -> bool:
        name = getattr(self.op, "name", str)()
        return self.effect in (Effect.VIEW, Effect.UNKNOWN) or name in SEE_STORAGE or self.op is strided

    @cached_property
    def identity(self) -> Any:
        """Calls with equal identities and equal operands give equal elements."""
        if self.effect in (Effect.VIEW, Effect.UNKNOWN) or self.op is strided:
            return self.op, _key(self.args, lambda x: x)
        is_blind = self.transparent and not (self.meaning and self.meaning.given)
        return self.op, _key(self.args, (lambda x: (x.sizes, x.dtype, x.device)) if is_blind else _visible)


def _visible(x: Layout) -> Any:
    """What a kernel sees. The strides of size-1 dims reach it only through the memory format that they suggest."""
    offset = x.offset if scope().contract is Contract.EXACT else None  # alignment can choose the kernel
    with suppress(Undecided):
        strides = tuple(0 if size == 1 else stride for size, stride in zip(x.sizes, x.strides, strict=True))
        return x.sizes, x.dtype, x.device, strides, offset, str(suggests_channels_last(x))
    return x.sizes, x.dtype, x.device, x.strides, offset, "undecided"


def _bases(x: Any) -> Iterator[Tensor]:
    while isinstance(x, Tensor):
        yield x
        x = x.base


def _stored(target: Tensor, result: Tensor) -> Tensor:
    """What an in-place op leaves in its first argument."""
    covers(isinstance(result, Tensor) and result.base is None, "a change of metadata")
    require(result.rank == target.rank, torch.can_cast(result.dtype, target.dtype))
    require(*map(eq, result.sizes, target.sizes))
    return Tensor(target.layout, lambda i: cast(result[i], result.dtype, target.dtype), target)


class Forms:
    def __init__(self) -> None:
        self._known: dict[Any, Form] = {}

    def of(self, op: Any, args: Any, kwargs: Any = None) -> tuple[Form, list[Any]]:
        """The form of a call, and its tensor operands in the schema's order. Without `kwargs`, it is bound already."""
        operands: list[Operand] = []

        def tensor(x: Operand) -> Layout:
            operands.append(x)
            return x.layout

        if kwargs and any(isinstance(x, Operand) for x in leaves(kwargs)):
            args, kwargs = bind_call(op, args, kwargs), None
        written = op, kwargs is None, _key(args, tensor), _key(kwargs or None, tensor)
        if (form := self._known.get(written)) is None:
            bound = args if kwargs is None else bind_call(op, args, kwargs)
            key = op, _key(bound, lambda x: x.layout)
            form = self._known[written] = self._known[key] = self._known.get(key) or Form(op, bound)
        return form, operands

    def relaid(self, form: Form, layouts: Sequence[Layout]) -> Form:
        """The same call on operands that are laid out in another way."""
        key = form, *layouts
        if key not in self._known:
            remaining = iter(layouts)
            args = mapped(form.args, lambda x: Operand(next(remaining)) if type(x) is Layout else x)
            self._known[key] = self.of(form.op, args)[0]
        return self._known[key]


def agreement(a: Any, b: Any) -> list[Bool] | None:
    """What it takes for two identities or scalars to be equal; None when they cannot be."""
    if a is b:
        return []
    if isinstance(a, tuple) and isinstance(b, tuple):
        parts = [agreement(x, y) for x, y in zip(a, b, strict=True)] if len(a) == len(b) else [None]
        return None if None in parts else [condition for part in parts for condition in part or ()]
    if isinstance(a, Term) or isinstance(b, Term):
        sorts = {x.sort if isinstance(x, Term) else {int: "Int", bool: "Bool"}.get(type(x)) for x in (a, b)}
        return [eq(a, b)] if len(sorts) == 1 else None
    return [] if _key(a, id) == _key(b, id) else None
