"""Wrong rewrites caught, and right ones proved, by `validate` and by differential testing.

The pairs are tests/cases/near_misses.py and reported.py. A differential test runs both sides and compares the results,
and the arguments afterwards, with `torch.testing.assert_close`. It can catch a wrong pair, and never prove a right one.
Random trials keep the example's ranks, dtypes and layouts. Those on which `before` raises are drawn again. `strict`
ones also hold NaN, infinities, zeros and large integers, and are compared with no tolerance and with their strides.

A right pair is right under the guards of `before`, which `validate` lists. Random sizes may break those, so an alarm on
a right pair is not held against the peer in the summary.
"""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from math import inf, nan
from typing import Any

import torch
from _table import headline, print_table
from near_misses import PAIRS as NEAR_MISSES
from pair import Pair, _observe
from reported import PAIRS as REPORTED

from fxproof.verify import validate

PAIRS = NEAR_MISSES + REPORTED
WRONG = sum(bool(pair.witness) for pair in PAIRS)
TRIALS, MOST_DRAWS, LARGEST_SIZE = 100, 1000, 32


def ours(pair: Pair) -> str:
    contract = "exact" if pair.witness and pair.name.startswith("kernel_") else "value"  # which differ only in rounding
    return validate(pair.before, pair.after, pair.example(), contract).status


def elements(x: torch.Tensor, shape: list[int], rng: random.Random, special: bool) -> torch.Tensor:
    if x.dtype == torch.bool:
        return torch.rand(shape) < 0.5
    if x.is_floating_point() or x.is_complex():
        ordinary, unusual = torch.randn(shape), [nan, inf, -inf, 0.0, -0.0]
    else:  # they may be indices, so half the time they stay within the example's range
        low, high = (int(x.min()), int(x.max())) if x.numel() and rng.random() < 0.5 else (-100, 100)
        ordinary, unusual = torch.randint(low, high + 1, shape), [0, torch.iinfo(x.dtype).max]
    chosen = torch.tensor(unusual)[torch.randint(len(unusual), shape)]
    return torch.where(torch.rand(shape) < 0.2 * special, chosen, ordinary).to(x.dtype)


def laid_out(values: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """With the order of dims, the gaps and the broadcasts of `x`."""
    strides, span, old_span = [0] * x.dim(), 1, 1
    for d in sorted(range(x.dim()), key=lambda d: (x.stride(d), -d)):
        if x.stride(d):
            strides[d] = span + (x.stride(d) > old_span)
            span, old_span = strides[d] * max(values.size(d), 1), x.stride(d) * max(x.size(d), 1)
    stored = [size if stride else 1 for size, stride in zip(values.shape, strides)]
    first = values[tuple(map(slice, stored))]
    return torch.empty_strided(stored, strides, dtype=x.dtype).copy_(first).expand(values.shape)


def random_arguments(pair: Pair, strict: bool) -> Iterator[tuple[Any, ...]]:
    """Sizes and ints that are equal in the example change together, and each keeps its value half the time."""
    rng, example, sizes = random.Random(0), pair.example(), dict[int, int]()

    def size(n: int) -> int:
        return n if n < 2 else sizes.setdefault(n, rng.choice([n, rng.randint(2, LARGEST_SIZE)]))

    def argument(x: Any, special: bool) -> Any:
        if isinstance(x, torch.Tensor):
            return laid_out(elements(x, [*map(size, x.shape)], rng, special), x)
        return size(x) if type(x) is int else x

    yield example
    for k in range(MOST_DRAWS):
        sizes.clear()
        torch.manual_seed(k)
        yield tuple(argument(x, strict and k % 2 == 1) for x in example)


def runs(pair: Pair, arguments: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, Any]]:
    for args in arguments:
        try:
            yield args, _observe(pair.before, args)
        except Exception:
            continue


def differential(trials: int, strict: bool = False) -> Callable[[Pair], str]:
    tolerance = dict(rtol=0, atol=0, check_stride=True) if strict else {}

    def test(pair: Pair) -> str:
        for args, expected in islice(runs(pair, random_arguments(pair, strict)), 1 + trials):
            try:
                torch.testing.assert_close(_observe(pair.after, args), expected, equal_nan=True, **tolerance)
            except Exception:
                return "refuted"
        return "unknown"

    return test


def measure(check: Callable[[Pair], str]) -> list[Any]:
    start = time.process_time()
    tally = Counter((bool(pair.witness), str(check(pair))) for pair in PAIRS)
    caught, proved = f"{tally[True, 'refuted']} of {WRONG}", f"{tally[False, 'proved']} of {len(PAIRS) - WRONG}"
    return [caught, tally[False, "refuted"], proved, tally[True, "proved"], f"{time.process_time() - start:.1f}"]


def in_short(figures: list[Any]) -> str:
    return f"{figures[0]} in {figures[-1]} s"


if __name__ == "__main__":
    peers = {
        "differential testing on the example": differential(0),
        f"differential testing on {TRIALS} random inputs and sizes": differential(TRIALS),
        "the same with special values, no tolerance, and strides": differential(TRIALS, strict=True),
    }
    ours(PAIRS[0])  # so that it is not billed for its imports
    scores = {name: measure(check) for name, check in {"fxproof": ours, **peers}.items()}
    header = ["check", "wrong: caught", "right: alarms", "right: proved", "wrong: proved", "CPU seconds"]
    print_table(header, ([name, *figures] for name, figures in scores.items()))
    for name in peers:
        headline("Wrong rewrites caught", in_short(scores["fxproof"]), name, in_short(scores[name]))
    headline("Right rewrites proved", scores["fxproof"][2], "differential testing", "cannot prove")
