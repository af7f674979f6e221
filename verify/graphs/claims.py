"""Cuts the part that a comparison needs out of a graph, as a claim that names no node."""

from __future__ import annotations

from bisect import insort
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch

from fxproof.verify.arith.terms import Bool
from fxproof.verify.graphs.forms import Form, Operand
from fxproof.verify.scope import Index
from fxproof.verify.tensors.layout import Layout
from fxproof.verify.verdict import Part

_OLD, _NEW, _BOTH = 1, 2, 3
_LONGEST_CONSTANT = 48


class Value(Operand):
    """The elements of a tensor: result `pick` of a call, or unknown when there is no `form`."""

    __slots__ = ("constant_cost", "form", "name", "operands", "order", "pick", "runs")

    def __init__(
        self,
        layout: Layout,
        name: str,
        order: Any,
        form: Form | None = None,
        operands: Sequence[Value] = (),
        pick: int = 0,
        *,
        runs: bool = True,
    ) -> None:
        self.layout, self.name, self.form, self.operands, self.pick = layout, name, form, operands, pick
        self.order = order  # later than that of any operand
        self.runs = runs  # it is part of the old graph, so its requirements hold
        self.constant_cost = 0  # how many calls make it from sizes alone; 0 when it depends on an input
        if form and form.meaning and form.transparent:
            costs = () if form.meaning.factory else [x.constant_cost for x in operands]
            self.constant_cost = cost if all(costs) and (cost := 1 + sum(costs)) <= _LONGEST_CONSTANT else 0

    @property
    def read(self) -> Sequence[Value]:
        """The operands whose elements matter."""
        return () if self.form and self.form.meaning and self.form.meaning.factory else self.operands


class Step(NamedTuple):
    """A call on earlier steps, or with no form, a tensor of which only the sizes and dtype are known."""

    sizes: Index
    dtype: torch.dtype
    form: Form | None = None
    operands: tuple[int, ...] = ()
    pick: int = 0


class Claim(NamedTuple):
    """If the `assumed` steps run and `given` holds, the `demanded` steps run and the rest holds."""

    conditions: tuple[tuple[Part, Bool], ...] = ()
    given: tuple[Bool, ...] = ()
    steps: tuple[Step, ...] = ()
    equal: tuple[tuple[int, int], ...] = ()
    assumed: tuple[int, ...] = ()
    demanded: tuple[int, ...] = ()
    ignores_zero_sign: bool = False
    uses_assertions: bool = True  # whether what runtime assertions say of data-dependent sizes is a premise

    def together_with(self, other: Claim) -> Claim:
        """These steps, with the conditions and settings of the other claim."""
        return other._replace(steps=self.steps, equal=self.equal, assumed=self.assumed, demanded=self.demanded)


def opened(olds: Iterable[Value], news: Iterable[Value], forced: Iterable[Value], limit: int, deep: int) -> set[Value]:
    """The values to look inside: those between the roots and where the two sides meet, and `deep` more beyond.

    Any choice is sound, since a value that stays closed is arbitrary.
    """
    chosen = set(forced)
    sides: dict[Value, int] = {}
    waiting: list[Value] = []

    def reach(x: Value, side: int) -> None:
        if x not in sides and x not in chosen:
            insort(waiting, x, key=lambda y: y.order)
        was = sides.get(x, 0)
        sides[x] = was | side
        if x in chosen and was | side != was:
            for operand in x.read:
                reach(operand, side)

    roots = [*((x, _OLD) for x in olds), *((x, _NEW) for x in news)]
    for x, side in [*roots, *((x, _OLD if x.runs else _NEW) for x in chosen)]:
        reach(x, side)
    searched: list[Value] = []
    while waiting:
        x = waiting.pop()
        side = sides[x]
        if x.form is None:
            continue
        if side != _BOTH and (x.constant_cost or (x, side) in roots):
            chosen.add(x)
        elif side != _BOTH and len(searched) < limit and any(sides[y] != side for y in waiting):
            searched.append(x)
        elif deep > 0 and x.form.transparent:
            deep -= not x.constant_cost
            chosen.add(x)
        else:
            continue
        for operand in x.read:
            reach(operand, side)
    leads_on: set[Value] = set()
    for x in reversed(searched):
        if deep or any(y in leads_on or y in chosen or sides[y] == _BOTH for y in x.read):
            leads_on.add(x)
    return chosen | leads_on


def cut(
    pairs: Sequence[tuple[Value, Value]], demanded: Sequence[Value], assumed: Sequence[Value], inside: set[Value]
) -> tuple[Claim, dict[Value, int]]:
    """The claim, and the step that stands for each value in it."""
    steps: list[Step] = []
    numbers: dict[Value, int] = {}
    calls: dict[Any, int] = {}
    runs: dict[int, None] = {}

    def number(x: Value) -> int:
        if x not in numbers:
            step = Step(x.layout.sizes, x.layout.dtype)
            key: Any = x
            if x in inside:
                assert x.form is not None
                step = Step(step.sizes, step.dtype, x.form, tuple(map(number, x.read)), x.pick)
                key = x.form.identity, step.operands, x.pick
            if (found := calls.setdefault(key, len(steps))) == len(steps):
                steps.append(step)
            numbers[x] = found
            if x.runs and step.form:
                runs[found], steps[found] = None, step  # only the old call's requirements may be assumed
        return numbers[x]

    equal = [(number(a), number(b)) for a, b in pairs]
    for x in assumed:
        number(x)
    needed = [number(x) for x in demanded]
    equal, needed = [(a, b) for a, b in equal if a != b], [k for k in needed if k not in runs]
    if not equal and not needed and (pairs or demanded):
        return Claim(), numbers
    return Claim((), (), tuple(steps), tuple(equal), tuple(runs), tuple(needed)), numbers
