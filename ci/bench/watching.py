"""What `--verify-rewrites` decides on the sample models, and what it adds to a cold compile.

Each two-layer model is compiled for inference with dynamic sizes, by Inductor with torch_npu's passes as its custom
passes, in a new process with an empty cache. Times are CPU seconds, the C++ compiler's included. `added` is the time
spent in the hooks, imports included, as a share of the rest: on Inductor's passes alone, then on all of them.
"""

import multiprocessing
import os
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from _table import chosen, print_table

from fxproof.corpus import torch_npu
from fxproof.corpus.models import MODELS
from fxproof.harness.hooks.session import watching
from fxproof.harness.hooks.spans import Span
from fxproof.harness.hooks.watcher import Watcher

spent: Counter[bool] = Counter()  # by whether the pass is torch_npu's


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def timed(step: Callable[..., Any], name_in: Callable[..., str]) -> Callable[..., Any]:
    def timed_step(*args: Any) -> Any:
        start = cpu_seconds()
        try:
            return step(*args)
        finally:
            spent["torch_npu" in name_in(*args)] += cpu_seconds() - start

    return timed_step


def row(name: str) -> list[str]:
    Span.open = timed(Span.open, lambda watcher, pass_name, *_: pass_name)  # type: ignore[method-assign]
    for step in ("close", "judged"):
        setattr(Span, step, timed(getattr(Span, step), lambda span, *_: span.name))
    model, inputs = MODELS[name]()
    torch_npu.passes()
    options = {"pre_grad_custom_pass": torch_npu.run_pre, "post_grad_custom_post_pass": torch_npu.run_post}
    with tempfile.TemporaryDirectory() as folder, torch.no_grad(), watching(watcher := Watcher(Path(folder))):
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
        start = cpu_seconds()
        torch.compile(model, dynamic=True, fullgraph=True, options=options)(**inputs(5, 11))
        rest = cpu_seconds() - start - spent.total()
    tally = watcher.take()
    counts = [len(tally.findings), *(tally.counts()[ruling] for ruling in RULINGS)]
    return [name, *map(str, counts), f"{rest:.1f}", f"{spent[False] / rest:.0%}", f"{spent.total() / rest:.0%}"]


RULINGS = ("proved", "rounding-only", "refuted", "unknown")

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        headings = ["model", "rewrites", *RULINGS, "compile, s", "added, Inductor's", "added, all"]
        print_table(headings, pool.imap(row, chosen(MODELS, __doc__)))
