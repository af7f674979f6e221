import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import torch
from compiling import REPEAT, gradient, watching
from torch._inductor.custom_graph_pass import CustomGraphPass

from fxproof.passes import inductor
from fxproof.passes.inductor import ProvedPasses

pytestmark = pytest.mark.no_verify_rewrites  # that flag turns the caches off


@pytest.fixture
def cold_cache():
    """Empty graph caches that keep the C++ already built."""
    with torch.compiler.config.patch(cache_key_tag=uuid.uuid4().hex), torch._inductor.config.patch(fx_graph_cache=True):
        yield


class FitsInTwelve(torch.autograd.Function):
    """Of four elements at an offset, those before position 12 get a gradient: all, up to an offset of 8."""

    @staticmethod
    def forward(ctx, x, offset):
        ctx.offset = offset
        return x + 1

    @staticmethod
    def backward(ctx, grad):
        return torch.where(torch.arange(4) + ctx.offset < 12, grad, 0.0), None


def checking(limit):
    def model(x, lengths):
        offset = lengths.sum().item()
        torch._check(offset >= 2)
        torch._check(offset <= limit)
        return FitsInTwelve.apply(x, offset)

    return model


def gradients_under_two_limits():
    for limit, lengths in ((8, [2, 3]), (100, [4, 6])):
        with watching() as seen, torch._dynamo.config.patch(capture_scalar_outputs=True):
            model = torch.compile(checking(limit), backend="fxproof", fullgraph=True)
            yield gradient(model, torch.ones(4), torch.tensor(lengths)).tolist(), seen


def test_a_key_without_the_premises_gives_a_wrong_gradient(cold_cache, monkeypatch):
    monkeypatch.setattr(inductor, "live_premises", list)
    assert [grad for grad, _ in gradients_under_two_limits()] == [[1, 1, 1, 1], [1, 1, 1, 1]]


def test_a_backward_folded_under_one_check_is_not_reused_under_a_wider_one(cold_cache):
    (narrow, folded), (wide, _) = gradients_under_two_limits()
    assert folded.applied["fold_masks"]
    assert (narrow, wide) == ([1, 1, 1, 1], [1, 1, 0, 0])


def test_the_users_pass_beside_ours_is_in_the_key_or_keeps_the_graph_out_of_the_cache(cold_cache):
    class Users(CustomGraphPass):
        def __init__(self, key):
            self.key = key

        def __call__(self, graph):
            pass

        def uuid(self):
            return self.key

    def is_compiled(users):
        with watching() as seen, torch._inductor.config.patch(post_grad_custom_post_pass=users):
            torch.compile(lambda x: x.t(), backend="fxproof")(torch.ones(2, 3))
        return bool(seen.graphs)

    hooks = [Users("a"), Users("a"), Users("b"), Users(None), Users(None), *[lambda graph: None] * 2]
    assert [*map(is_compiled, hooks)] == [True, False, True, True, True, True, True]


STEP = """
import sys, torch
from compiling import gradient, repeats, watching
from torch._dynamo.utils import counters

with watching() as seen:
    gradient(torch.compile(repeats, backend="fxproof", dynamic=True), torch.ones(int(sys.argv[1]), 5))
print(len(seen.graphs), counters["aot_autograd"]["autograd_cache_hit"], counters["inductor"]["fxgraph_cache_hit"])
"""


def test_a_new_process_hits_the_cache_at_another_size_and_calls_no_pass():
    env, cases = {**os.environ, "TORCH_COMPILE_CACHE_KEY_TAG": uuid.uuid4().hex}, Path(__file__).parents[1] / "cases"
    for rows, graphs_and_hits in (("6", "2 0 0"), ("9", "0 1 2")):
        env["PYTHONHASHSEED"] = rows
        run = subprocess.run([sys.executable, "-c", STEP, rows], env=env, cwd=cases, capture_output=True, text=True)
        assert run.stdout.strip() == graphs_and_hits, run.stderr


def test_the_key_follows_the_contract_the_passes_and_both_switches(monkeypatch):
    assert ProvedPasses().uuid() == ProvedPasses().uuid()
    keys = [ProvedPasses().uuid(), ProvedPasses(contract="fast").uuid(), ProvedPasses([REPEAT]).uuid()]
    for switch, value in (("SHUT_DOWN_FX_PASS_LIST", REPEAT), ("NPU_INDUCTOR_DYNAMIC_FX_PASS", "off")):
        monkeypatch.setenv(switch, value)
        keys.append(ProvedPasses().uuid())
    assert len(set(keys)) == len(keys)


def key_when_compiling(fn, x):
    def backend(gm, _):
        keys.append(ProvedPasses().uuid())
        return gm

    keys = []
    torch.compiler.reset()
    torch.compile(fn, backend=backend, dynamic=True)(x)
    return keys[0]


@pytest.mark.parametrize(
    "guard", [lambda a, b: a < 50, lambda a, b: a < b, lambda a, b: a % 2 == 0, lambda a, b: b == 2 * a]
)
def test_the_key_follows_the_guards_and_not_the_traced_sizes(guard):
    def guarded(x):
        return x + 1 if guard(*x.shape) else x

    small, large = torch.ones(4, 8), torch.ones(6, 12)
    assert key_when_compiling(guarded, small) == key_when_compiling(guarded, large)
    assert key_when_compiling(guarded, small) != key_when_compiling(lambda x: x + 1, small)


def test_a_key_that_cannot_be_made_keeps_the_graph_out_of_the_cache(monkeypatch, caplog):
    monkeypatch.setattr(inductor, "live_premises", lambda: 1 / 0)
    assert ProvedPasses().uuid() is None
    assert "ZeroDivisionError" in caplog.text
