"""A tensor as a meaning sees it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from fxproof.verify.arith.terms import Bool, Int, and_, ite
from fxproof.verify.scope import Index, NoMeaning
from fxproof.verify.tensors.indices import broadcast_index
from fxproof.verify.tensors.layout import Layout, contiguous_strides

Element = Any  # a bool, an int or a term, as `elements.values` builds them
Locator = Callable[[Index], tuple[Bool, Index]]


@dataclass(eq=False)
class Tensor:
    layout: Layout
    element: Callable[[Index], Element]  # means nothing outside the sizes
    base: Tensor | None = None  # the tensor that this is a view of
    locate: Locator | None = None  # for an index into `base`: whether this view shows that element, and where

    def __post_init__(self) -> None:
        self.element = cache(self.element)
        self.sizes, self.strides, self.dtype, self.device, self.offset = self.layout
        self.rank = len(self.sizes)

    def __getitem__(self, index: Sequence[Int]) -> Element:
        return self.element(tuple(index))

    def broadcast(self, index: Index, sizes: Index) -> Element:
        """The element at this index once the tensor is broadcast to `sizes`."""
        return self.element(broadcast_index(index, self.sizes, sizes))


def fresh(
    like: Tensor,
    element: Callable[[Index], Element],
    sizes: Sequence[Int] | None = None,
    strides: Index | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """A tensor with storage of its own: contiguous, and otherwise as `like`, unless told."""
    sizes = like.sizes if sizes is None else tuple(sizes)
    strides = contiguous_strides(sizes) if strides is None else strides
    return Tensor(Layout(sizes, strides, dtype or like.dtype, like.device), element)


def view(
    base: Tensor,
    sizes: Sequence[Int],
    strides: Sequence[Int],
    to_base: Callable[[Index], Sequence[Int]],
    locate: Locator | None,
    shift: Int = 0,
) -> Tensor:
    """A view. One that may show an element twice has no `locate`."""
    layout = Layout(tuple(sizes), tuple(strides), base.dtype, base.device, base.offset + shift)
    return Tensor(layout, lambda index: base[to_base(index)], base, locate)


def overwritten(base: Tensor, window: Tensor, source: Callable[[Index], Element]) -> Callable[[Index], Element]:
    """The elements of `base` once `source` is written through `window`, which is a view of it."""
    locators: list[Locator] = []
    while window is not base:
        if window.base is None or window.locate is None:
            raise NoMeaning("a write through a view that may repeat elements")
        locators.insert(0, window.locate)
        window = window.base

    def element(index: Index) -> Element:
        inside: Bool = True
        place = index
        for locate in locators:
            shown, place = locate(place)
            inside = and_(inside, shown)
        return source(place) if inside is True else ite(inside, source(place), base[index])

    return element
