"""Memory over a thousand compiles in one process.

Each compile is of a new function with dynamic sizes, which has folds to prove and one to refuse. `aot_eager` is the
same back end without the passes. The figures are the process's resident memory and its live Python objects.
"""

import gc
import multiprocessing
import resource

import torch
from _table import print_table

CHECKPOINTS = (250, 500, 1000)


def row(backend: str) -> list[str]:
    cells, x = [f"`{backend}`"], torch.ones(5, 7)
    for k in range(1, CHECKPOINTS[-1] + 1):
        torch.compiler.reset()
        function = eval(f"lambda x: (x.clone().t().t() * {k}).double().float()[:, 0::1].exp()")
        torch.compile(function, backend=backend, dynamic=True, fullgraph=True)(x)
        if k in CHECKPOINTS:
            gc.collect()
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            cells.append(f"{peak / 1024:.0f} MB, {len(gc.get_objects()) // 1000}k objects")
    return cells


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        header = ["back end", *(f"after {k}" for k in CHECKPOINTS)]
        print_table(header, pool.imap(row, ("fxproof_eager", "aot_eager")))
