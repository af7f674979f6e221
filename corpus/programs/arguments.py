"""Real arguments for a program's inputs."""

import functools
import math
import random
from collections.abc import Sequence
from typing import Any, Literal

import torch

from fxproof.corpus.devices import KINDS
from fxproof.corpus.programs.program import Input, Layout, Sizes

# ordinary: what models hold. ties: few distinct values, whose sums and products are exact. special: the edges.
# written: the numbers in the program, and their neighbours.
Values = Literal["ordinary", "ties", "special", "written"]

FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
INTEGERS = (torch.int64, torch.int32, torch.uint8, torch.int8, torch.int16)
NUMBERS = FLOATS + INTEGERS
DTYPES = (*NUMBERS, torch.bool)


def dtypes_on(device: str) -> list[torch.dtype]:
    return [dtype for dtype in DTYPES if dtype != torch.float64 or KINDS[device].has_float64]


def blank(given: Input, sizes: Sizes, device: str = "cpu") -> Any:
    """The argument, with its layout but without its elements."""
    shape = [_size(size, sizes) for size in given.shape]
    return shape[0] if given.dtype is None else zeros(shape, given.dtype, given.layout, device)


def zeros(shape: Sequence[int], dtype: torch.dtype, layout: Layout, device: str = "cpu") -> torch.Tensor:
    order = list(range(len(shape)))
    if layout == "transposed":
        order.reverse()
    elif layout == "channels_last":
        order = order[:1] + order[2:] + order[1:2]
    strides, extent = [0] * len(shape), 2 if layout == "strided" else 1
    for dim in reversed(order[1:] if layout == "expanded" else order):
        strides[dim], extent = extent, extent * max(shape[dim], 1)
    offset = 3 if layout == "offset" else 0
    return torch.zeros(offset + extent, dtype=dtype, device=device).as_strided(shape, strides, offset).detach()


def filled(given: Input, sizes: Sizes, values: Values, rng: random.Random, written: Sequence[float] = ()) -> Any:
    """The argument, on the CPU. The gaps in its storage are filled too, since `as_strided` can read them."""
    argument = blank(given, sizes)
    if given.dtype is not None:
        storage = torch.empty(0, dtype=given.dtype).set_(argument.untyped_storage())
        below = None if given.below is None else max(_size(given.below, sizes), 1)
        generator = torch.Generator().manual_seed(rng.getrandbits(32))
        storage.copy_(_elements(given.dtype, len(storage), below, values, written, generator))
    return argument


def _size(size: int | str, sizes: Sizes) -> int:
    return sizes[size] if isinstance(size, str) else size


def _elements(
    dtype: torch.dtype, count: int, below: int | None, values: Values, written: Sequence[float], rng: torch.Generator
) -> torch.Tensor:
    def between(low: int, high: int) -> torch.Tensor:
        return torch.randint(low, high, (count,), generator=rng)

    if below is not None:  # indexing wraps a negative index, and embedding rejects it
        return between(-below if values == "special" and between(0, 3)[0] == 0 else 0, below)
    if dtype == torch.bool:
        return between(0, 2)
    if values == "ties":
        return between(-2 if dtype.is_signed else 0, 3)
    if values == "special":
        edges = _edges(dtype)
        # Half the time a few edges only, so that two inputs often hold the same one at an index.
        return edges[between(0, len(edges) if between(0, 2)[0] else 5)]
    if values == "written":
        numbers = torch.tensor(written, dtype=torch.float64)[between(0, len(written))]
        return (numbers if dtype.is_floating_point else numbers.long()) + between(-1, 2)
    if dtype.is_floating_point:
        return torch.randn(count, generator=rng, dtype=torch.float64)
    return between(1, 10) * (between(0, 2) * 2 - 1 if dtype.is_signed else 1)


@functools.cache
def _edges(dtype: torch.dtype) -> torch.Tensor:
    if dtype.is_floating_point:
        real = torch.finfo(dtype)
        first = [-0.0, math.inf, -math.inf, math.nan, 0.0]
        tiny = [real.smallest_normal, -real.smallest_normal * real.eps, 1 + real.eps, 1e-3]
        return torch.tensor([*first, *tiny, real.max, real.min, 1, -1, 2.5, 1 / 3, 257, 1e5, 3e9], dtype=dtype)
    whole = torch.iinfo(dtype)
    near = [128, 255, 256, 257, 2049, 2**15, 2**24 + 1, 2**31, -(2**31) - 1, 2**53 + 1, 2**60 + 2**36 + 1]
    edges = [0, whole.max, whole.min, 1, -1, 2, -3, 44, whole.max - 1, whole.min + 1, *near]
    return torch.tensor([edge for edge in edges if whole.min <= edge <= whole.max], dtype=dtype)
