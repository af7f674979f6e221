"""Run time of inference with the proved passes, as a ratio to the same back end without them.

Two-layer models, compiled once with dynamic sizes. The two sides take turns, and each ratio is the median over the
turns. `noise` is the same ratio between two timings of the side without the passes.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from _table import chosen, print_table

from fxproof.corpus.models import MODELS

SIZES = ((2, 16), (32, 256))  # (batch, length)
BACKENDS = {"op by op": ("aot_eager", "fxproof_eager"), "Inductor": ("inductor", "fxproof")}
SECONDS, MIN_TURNS = 2.0, 9


def seconds(model: Callable[..., Any], kwargs: dict[str, torch.Tensor]) -> float:
    start = time.perf_counter()
    model(**kwargs)
    return time.perf_counter() - start


def race(stock: Callable[..., Any], ours: Callable[..., Any], kwargs: dict[str, torch.Tensor]) -> list[str]:
    torch.testing.assert_close(ours(**kwargs), stock(**kwargs), rtol=1e-4, atol=1e-4)
    sides, turns = (stock, ours, stock), list[list[float]]()
    end = time.perf_counter() + SECONDS
    while len(turns) < MIN_TURNS or time.perf_counter() < end:
        turns.append(turn := [0.0] * 3)
        for k in range(3):
            side = (k + len(turns)) % 3
            seconds(sides[side], kwargs)  # so that neither is billed for the other's use of the caches
            turn[side] = seconds(sides[side], kwargs)
    ratio, noise = (statistics.median(turn[side] / turn[0] for turn in turns) for side in (1, 2))
    return [f"{1000 * statistics.median(turn[0] for turn in turns):.2f}", f"{ratio:.2f}", f"{noise:.2f}"]


def rows(name: str) -> Iterator[list[str]]:
    model, inputs = MODELS[name]()
    for label, backends in BACKENDS.items():
        torch.compiler.reset()
        stock, ours = (torch.compile(model, backend=backend, dynamic=True, fullgraph=True) for backend in backends)
        for fast in (stock, ours):
            fast(**inputs(5, 11))
        for batch, length in SIZES:
            yield [name, label, f"{batch} x {length}", *race(stock, ours, inputs(batch, length))]


if __name__ == "__main__":
    names = chosen(MODELS, __doc__)
    with torch.no_grad():
        header = ["model", "run", "batch x length", "without, ms", "with / without", "noise"]
        print_table(header, (row for name in names for row in rows(name)))
