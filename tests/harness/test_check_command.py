import runpy

import pytest
import torch
from torch._dynamo.utils import counters
from typer.testing import CliRunner

from fxproof.harness.cli import app

pytestmark = pytest.mark.no_verify_rewrites

ALPHA = """
import torch
torch.compiler.reset()
torch.compile(lambda a, b, c: torch.add(a @ b, c, alpha=2))(*(torch.ones(4, 4) for _ in range(3)))
"""
RIGHT = """
import sys
from beside import drop
from watching import trace
drop(trace(lambda x: x.clone().sin(), (3,)).graph)
print(__name__, sys.argv[1:])
"""


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "beside.py").write_text("from watching import *\ndef drop(graph): bypass(graph, aten.clone.default)")

    def check_script(source, *args, options=()):
        (tmp_path / "script.py").write_text(source)
        return CliRunner().invoke(app, ["check", *options, "script.py", *args])

    return check_script


@pytest.fixture
def caches_on():
    """A `config.patch` in an earlier, watched test restores the value that it saw, which was off."""
    with torch._inductor.config.patch(fx_graph_cache=True), torch._functorch.config.patch(enable_autograd_cache=True):
        yield


def test_it_names_the_guilty_pass_even_with_a_warm_cache(check, caches_on, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "warm.py").write_text(ALPHA)
    runpy.run_path("warm.py")
    hits = counters["inductor"]["fxgraph_cache_hit"]
    runpy.run_path("warm.py")
    assert counters["inductor"]["fxgraph_cache_hit"] == hits + 1

    result = check(ALPHA)
    assert result.exit_code == 1
    assert "post_grad.addmm: refuted" in result.output and "source: script.py:4" in result.output

    (tmp_path / "known-rewrites.txt").write_text("addmm\nfold_cat\n")
    result = check(ALPHA)
    assert result.exit_code == 0
    assert result.output.count("stale") == 1 and "stale known finding: fold_cat" in result.output
    torch.compiler.reset()


def test_the_script_runs_as_main_with_its_own_arguments(check):
    result = check(RIGHT, "--help", "-v", "a b", options=["--pass", "beside:drop"])
    assert result.exit_code == 0
    assert "__main__ ['--help', '-v', 'a b']" in result.output and "1 proved" in result.output


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("pass", [], "nothing was verified"),
        ("raise KeyError('mine')", [], "script.py raised KeyError"),
        ("import sys; sys.exit(3)", [], "script.py exited with 3"),
        ("def (", [], "SyntaxError"),
        ("pass", ["--pass", "beside:nothing"], "cannot watch"),
        ("pass", ["--known", "missing.txt"], "cannot read"),
    ],
)
def test_bad_input_exits_with_2(check, source, options, words):
    result = check(source, options=options)
    assert result.exit_code == 2 and words in result.output
