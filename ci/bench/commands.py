"""CPU time of `fxproof audit`, `fxproof check` and the pytest plugin, beside the same work without fxproof.

The script compiles the built-in model, small and large, with Inductor. Its kernels are compiled beforehand, and the
graph caches, which these commands turn off, are off for every row. The tests do nothing, so they show the plugin alone.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from _table import print_table

from fxproof.harness.hooks.findings import NO_GRAPH

LAYERS, TESTS = (1, 8), (1, 2000)
UNCACHED = dict(TORCHINDUCTOR_FX_GRAPH_CACHE="0", TORCHINDUCTOR_AUTOGRAD_CACHE="0")
SCRIPT = """
import torch
from fxproof.corpus.models import builtin

model, inputs = builtin({})
with torch.no_grad():
    torch.compile(model, dynamic=True)(**inputs(5, 11))
"""
SUITE = """
import pytest

@pytest.mark.parametrize("k", range({}))
def test_nothing(k): ...
"""
ON_SCRIPT = (
    "python model.py",
    "fxproof check model.py",
    "fxproof audit model.py --json audit.json --html audit.html",
    "fxproof audit audit.json",
    "fxproof audit audit.json --html audit.html",
)
ON_SUITE = ("pytest -p no:fxproof", "pytest", "pytest --verify-rewrites")


def seconds(command: str) -> float:
    program, *args = shlex.split(command)
    start = sum(os.times()[2:4])
    run = subprocess.run([Path(sys.executable).with_name(program), *args], capture_output=True, text=True)
    if run.returncode and NO_GRAPH not in run.stdout:  # which is how tests that compile nothing end
        raise SystemExit(f"{command} failed:\n{run.stdout}{run.stderr}")
    return sum(os.times()[2:4]) - start


def race(commands: tuple[str, ...], size: str) -> Iterator[list[str]]:
    """The first command is the peer."""
    times: list[float] = []
    for command in commands:
        times.append(seconds(command))
        yield [f"`{command}`", size, f"{times[-1]:.2f}", f"{times[-1] / times[0]:.2f}"]


def rows() -> Iterator[list[str]]:
    for layers in LAYERS:
        Path("model.py").write_text(SCRIPT.format(layers))
        for command in ("python model.py", "fxproof audit model.py"):  # the passes change the kernels
            seconds(command)
        yield from race(ON_SCRIPT, f"{layers}-layer model")
    for tests in TESTS:
        Path("test_nothing.py").write_text(SUITE.format(tests))
        yield from race(ON_SUITE, f"{tests}-test suite")


if __name__ == "__main__":
    os.environ.update(UNCACHED)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print_table(["command", "input", "seconds", "to the first of its group"], rows())
