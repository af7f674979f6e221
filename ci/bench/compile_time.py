"""The passes' share of a cold Inductor compile.

Two-layer models in inference with dynamic sizes, each in a new process with an empty cache folder. The passes'
time is what Inductor spends in `ProvedPasses`, its cache key included. Importing fxproof and Z3 is shown apart.
"""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from _table import chosen, print_table

from fxproof.corpus.models import MODELS


def measure(name: str) -> list[str]:
    model, inputs = MODELS[name]()
    import torch._inductor.compile_fx  # torch's own imports are not ours to pay for

    start = time.perf_counter()
    from fxproof.harness.backends import ProvedPasses

    importing, spent = time.perf_counter() - start, list[float]()

    def timed(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            start = time.perf_counter()
            result = method(*args)
            spent.append(time.perf_counter() - start)
            return result

        return call

    for method in ("__call__", "uuid"):
        setattr(ProvedPasses, method, timed(getattr(ProvedPasses, method)))
    start = time.perf_counter()
    with torch.no_grad():
        torch.compile(model, backend="fxproof", dynamic=True, fullgraph=True)(**inputs(5, 11))
    total = time.perf_counter() - start
    return [name, f"{total:.1f}", f"{sum(spent):.2f}", f"{sum(spent) / total:.1%}", f"{importing:.2f}"]


def cold(name: str) -> list[str]:
    # Inductor keeps its precompiled headers under the temporary folder, whatever its cache folder is.
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(TORCHINDUCTOR_CACHE_DIR=folder, TMPDIR=folder)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(measure, name).result()


if __name__ == "__main__":
    print_table(["model", "compile, s", "passes, s", "share", "import, s"], map(cold, chosen(MODELS, __doc__)))
