"""Guesses at what a tensor holds, for rules to choose their proposals by."""

from __future__ import annotations

from typing import Any, NamedTuple

from torch.fx import Node

from fxproof.passes.matching import (
    CASTS,
    LOOK_BACK,
    arguments,
    aten,
    chain,
    is_tensor,
    number,
    prims,
    sizes,
    traced,
)
from fxproof.passes.rules.windows import ALL_VIEWS, Window, window_of
from fxproof.verify.arith.terms import Int
from fxproof.verify.ops.table import signature

_FILLED: dict[Any, int] = {
    **dict.fromkeys((aten.zeros.default, aten.zeros_like.default, aten.new_zeros.default, aten.zero.default), 0),
    **dict.fromkeys((aten.ones.default, aten.ones_like.default, aten.new_ones.default), 1),
}
_FILLED_FROM_ARGUMENT: dict[Any, int] = {
    aten.scalar_tensor.default: 0,
    aten.full.default: 1,
    aten.full_like.default: 1,
    aten.fill.Scalar: 1,
    aten.new_full.default: 2,
}
ARANGES = (aten.arange.default, aten.arange.start, aten.arange.start_step)
RANGES = (prims.iota.default, *ARANGES)
FACTORIES = frozenset((*_FILLED, *_FILLED_FROM_ARGUMENT, *RANGES))
MOVES = ALL_VIEWS | {aten.repeat.default, aten.clone.default, aten.alias.default}
_KEEP_A_FILL = MOVES.union(CASTS, [aten.detach.default])
FILLS = _KEEP_A_FILL | FACTORIES  # the ops whose result may be a constant
ADDS, SUBS = (aten.add.Tensor, aten.add.Scalar), (aten.sub.Tensor, aten.sub.Scalar)
MULS = (aten.mul.Tensor, aten.mul.Scalar)
_KEEP_A_RAMP = ALL_VIEWS.union(RANGES, CASTS, ADDS, SUBS, MULS)


def fill(x: Any) -> Any:
    """The number in every element of `x`, or `x` itself when it is a number, or else None."""
    if not isinstance(x, Node):
        return x
    source = chain(x, _KEEP_A_FILL)[-1]
    if source.target in _FILLED_FROM_ARGUMENT:
        value = arguments(source)[_FILLED_FROM_ARGUMENT[source.target]]
        return None if isinstance(value, Node) else value
    return _FILLED.get(source.target)


class Ramp(NamedTuple):
    """Integers that go `start + step * i` along one dim, and are the same along the others."""

    dim: int | None  # None when there is only `start`
    length: Int
    start: Int
    step: int

    def ends(self) -> list[int]:
        """The least and the greatest, at the traced sizes."""
        return sorted([traced(self.start), traced(self.start) + self.step * (traced(self.length) - 1)])


def ramp(x: Any, depth: int = LOOK_BACK) -> Ramp | None:
    """`dim` counts from the end, so that it holds after broadcasting."""
    if not depth or not (args := arguments(x, _KEEP_A_RAMP)):
        return None
    if x.target in RANGES:
        named = dict(zip(signature(x.target), args))
        return Ramp(-1, sizes(x)[0], number(named.get("start", 0)), traced(named.get("step", 1)))
    if not (inner := ramp(args[0], depth - 1)) or x.target in CASTS:
        return inner
    if x.target in ALL_VIEWS:
        return _seen_through(inner, window_of([x, args[0]]))
    other = fill(args[1]) if is_tensor(args[1]) else args[1]
    if x.target in MULS:
        return inner._replace(start=inner.start * number(other), step=inner.step * traced(other))
    return inner._replace(start=inner.start + number(other) * (1 if x.target in ADDS else -1))


def _seen_through(inner: Ramp, window: Window | None) -> Ramp | None:
    if not window or inner.dim is None:
        return inner if window else None
    d = inner.dim % len(window.starts)
    start = inner.start + inner.step * window.starts[d]
    if d not in window.dims:
        return Ramp(None, 1, start, 0)
    place = window.dims.index(d)
    return Ramp(place - len(window.dims), window.sizes[place], start, inner.step * window.steps[d])


def bounds(x: Any) -> list[Any] | None:
    """The least and the greatest element at the traced sizes, when the sizes alone decide them."""
    if counted := ramp(x):
        return counted.ends()
    if isinstance(x, Node) and not is_tensor(x):
        return [traced(x)] * 2
    return None if (value := fill(x)) is None else [value] * 2
