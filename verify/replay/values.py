"""The values that fill a trial's tensors. Each recipe is aimed at one way in which rewrites go wrong."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

_TAME = 1e10  # a product of a few such values still fits in float64
_CORE = (math.nan, math.inf, -math.inf, -0.0, 0.0, 1.0, -1.0)
# Ties, the limits of exp and of narrower types, and values that round differently in two steps than in one.
_FLOATS = (
    *(math.nan, 0.1, 1 / 3, 0.5, 1.5, 2, 2.5, 3, 5, 7, 12, 20, 89, 104, 128, 256, 300, 710, 2049, 65504, 65520, 1e5),
    *(2**23 + 1, 2**24 + 1, 2**31, 3e9, 2**53, 2**63, 1e20, 1e39, 1e-3, 1e-5, 1e-8, 1e-20, 1e-40, 1e-46),
    *(1 + 2**-11 + 2**-30, 1 + 2**-8 + 2**-30, 1 + 2**-8 + 2**-13, 1 + 2**-11 + 2**-23),
)
_INTEGERS = (
    *(0, 1, 2, 3, 7, 8, 31, 32, 63, 64, 100, 200, 2**60 + 2**36 + 1, 2**24 + 2**16 + 1, 2**30 + 2**22 + 1),
    *(2**k + step for k in (7, 8, 11, 15, 16, 24, 31, 32, 53, 62) for step in (-1, 0, 1)),
)

ORDINARY = ("ordinary", "ramp", "positive")
RECIPES: tuple[str, ...] = (
    *ORDINARY,
    "ordinary",
    "ties",
    "pool",
    "pool",
    "core",
    "sparse",
    "sparse",
    "few",
    "few",
    "few",
)
RECIPES += ("constant", "bits", "scaled", "scaled", "negative", "sweep", "extreme")


def _wrapped(values: Iterable[int]) -> np.ndarray:
    return np.array([x % 2**64 for x in values], dtype=np.uint64).view(np.int64)


@functools.cache
def _specials(dtype: torch.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The few values that break most identities, the ends of the range, and a longer list."""
    if dtype.is_floating_point:
        info = torch.finfo(dtype)
        ends = np.array([info.max, info.max / 1.5, info.max**0.5 * 1.5, info.tiny, info.tiny * info.eps * 3])
        ends = np.concatenate([ends, [info.tiny * info.eps, info.tiny**0.5 / 3]])
        near_one = [info.eps, info.eps / 2, 1 + info.eps, 1 - info.eps / 2, 0.5 - info.eps / 4, 1 / info.eps + 1]
        core, rest = np.array(_CORE), np.array([*_FLOATS, *near_one])
        return core, np.concatenate([ends, -ends]), np.concatenate([core, core, ends, -ends, rest, -rest])
    limits = torch.iinfo(dtype)
    core = _wrapped([0, 1, -1, limits.min, limits.max])
    ends = _wrapped([limits.min, limits.min + 1, limits.max, limits.max - 1, limits.max // 2 + 1])
    return core, ends, np.concatenate([core, core, ends, _wrapped(_INTEGERS), -_wrapped(_INTEGERS)])


class Palette:
    """Draws tensors. `constants` come from the graphs. A `tame` palette has no huge or tiny finite float."""

    def __init__(self, constants: Iterable[float], tame: bool = False) -> None:
        self.constants: list[float] = []
        self.tame = tame
        self.rng = np.random.default_rng(0)
        self._near: dict[torch.dtype, np.ndarray] = {}
        self._few: dict[torch.dtype, np.ndarray] = {}
        self.add_constants(constants)

    def add_constants(self, constants: Iterable[float]) -> None:
        self.constants = list(dict.fromkeys([*(c for c in constants if math.isfinite(c)), *self.constants]))[:64]
        self._near.clear()

    def next_trial(self) -> None:
        """Within a trial, the recipe `few` uses the same few values for every tensor, so that they meet."""
        self._few.clear()

    def draw(self, recipe: str, dtype: torch.dtype, count: int) -> Tensor:
        if dtype.is_complex:
            return torch.view_as_complex(self.draw(recipe, dtype.to_real(), 2 * count).view(-1, 2)).clone()
        if dtype == torch.bool:
            odds = 0.5 if recipe in (*ORDINARY, "pool", "bits") else self.rng.choice([0, 0.1, 0.5, 0.9, 1])
            return torch.from_numpy(self.rng.random(count) < odds)
        if recipe == "bits" and not self.tame:
            return torch.from_numpy(self.rng.integers(0, 256, count * dtype.itemsize, dtype=np.uint8)).view(dtype)
        with np.errstate(all="ignore"):
            values = self._values("scaled" if recipe == "bits" else recipe, dtype, count)
            if self.tame and dtype.is_floating_point:
                size = np.abs(values)
                values = np.where(np.isfinite(size) & (size > 0), np.sign(values) * size.clip(1 / _TAME, _TAME), values)
        return torch.from_numpy(values).to(dtype)

    def indices(self, bound: int, count: int, dtype: torch.dtype, plain: bool) -> Tensor:
        """Values that can index a dim of size `bound`: sometimes from its end, sometimes all different."""
        style = 0 if plain else self.rng.integers(4)
        if style == 1 and count <= bound:
            return torch.from_numpy(self.rng.permutation(bound)[:count]).to(dtype)
        return torch.from_numpy(self.rng.integers(-bound if style == 2 else 0, bound, count)).to(dtype)

    def _values(self, recipe: str, dtype: torch.dtype, count: int) -> np.ndarray:
        rng, floating = self.rng, dtype.is_floating_point
        core, ends, _ = _specials(dtype)

        def pick(pool: np.ndarray, n: int = count) -> np.ndarray:
            return pool[rng.integers(len(pool), size=n)]

        def ordinary() -> np.ndarray:
            return rng.standard_normal(count) if floating else rng.integers(-9 if dtype.is_signed else 0, 100, count)

        def sparse() -> np.ndarray:
            values, spots = ordinary(), 1 + int(rng.integers(2))
            values[rng.integers(count, size=spots)] = pick(core if rng.random() < 0.6 else self._pool(dtype), spots)
            return values

        def few() -> np.ndarray:
            if dtype not in self._few:
                self._few[dtype] = np.concatenate([pick(core, 1), pick(self._pool(dtype), int(rng.integers(1, 3)))])
                self._few[dtype] = np.concatenate([self._few[dtype], -self._few[dtype][rng.integers(3) :]])
            return pick(self._few[dtype])

        def scaled() -> np.ndarray:
            if not floating:
                return rng.integers(-(2**63), 2**63, count) >> (64 - int(rng.integers(3, 8 * dtype.itemsize + 1)))
            reach = math.log2(torch.finfo(dtype).max) if rng.random() < 0.4 else 12
            return ordinary() * 2 ** rng.uniform(-reach, reach, count if rng.random() < 0.4 else 1)

        recipes: dict[str, Callable[[], Any]] = {
            "ordinary": ordinary,
            "plain": lambda: np.ones(count),
            "weights": lambda: ordinary() / 16 if floating else rng.integers(2, size=count),
            "ramp": lambda: np.arange(1, count + 1) + rng.integers(7),
            "positive": lambda: rng.uniform(0.1, 0.9, count) if floating else rng.integers(1, 10, count),
            "negative": lambda: -abs(ordinary()),
            "ties": lambda: rng.integers(-5, 6, count) / 2 if floating else rng.integers(-2, 3, count),
            "sweep": lambda: rng.permutation(count) - count // 2,
            "pool": lambda: pick(self._pool(dtype)),
            "core": lambda: pick(core),
            "extreme": lambda: pick(ends),
            "constant": lambda: np.repeat(pick(core if rng.random() < 0.5 else self._pool(dtype), 1), count),
            "sparse": sparse,
            "few": few,
            "scaled": scaled,
        }
        return recipes[recipe]()

    def _pool(self, dtype: torch.dtype) -> np.ndarray:
        """The special values, and the neighbours of each constant."""
        if dtype not in self._near:
            near: np.ndarray
            if dtype.is_floating_point:
                eps, c = torch.finfo(dtype).eps, np.array(self.constants, dtype=np.float64)
                near = np.concatenate([c, c, -c, c * (1 + eps), c * (1 - eps), c + 1, c - 1, 1 / c[c != 0]])
            else:
                whole = [int(c) for c in self.constants]
                near = _wrapped(x for c in whole for x in (c, c, c - 1, c + 1, -c, -c - 1, 2 * c))
            self._near[dtype] = np.concatenate([_specials(dtype)[2], near])
        return self._near[dtype]
