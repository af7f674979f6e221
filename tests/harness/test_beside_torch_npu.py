"""Against a mock of how torch_npu 2.13 sets Inductor up: torch_npu/utils/_dynamo.py and _inductor/fx_passes."""

import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from compiling import REPEAT, UNCACHED, compiled, repeats, watching
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch.testing import assert_close

from fxproof.corpus.torch_npu import PASS_PACKAGE
from fxproof.harness.beside_torch_npu import without_replaced
from fxproof.passes.inductor import ProvedPasses

pytestmark = pytest.mark.no_verify_rewrites


class MockTorchNpu:
    def __init__(self):
        self.calls, self.started = [], False
        self.registry = {
            "pre": {1: [self.recorder("pad_slice_fold"), self.recorder("fusion_attention_v3_pass")]},
            "post": {1: [self.recorder(REPEAT)], 2: [self.recorder("fused_matmul_relu_pass")]},
        }

    def recorder(self, name):
        def fx_pass(graph):
            self.calls.append(name)

        fx_pass.__name__ = name
        return fx_pass

    def runner(self, name, stage):
        def run(_, graph):
            for passes in self.registry[stage].values():
                for fx_pass in passes:
                    fx_pass(graph)

        members = {"__call__": run, "uuid": lambda _: name, "__module__": "torch_npu._inductor.fx_passes"}
        return type(name, (CustomGraphPass,), members)()

    def install(self):
        config.pre_grad_custom_pass = self.runner("AscendCustomPrePass", "pre")
        config.post_grad_custom_post_pass = self.runner("AscendCustomPostPass", "post")

    @contextmanager
    def scope(self, backend):
        if not self.started:
            self.install()
            self.started = True
        yield


@pytest.fixture
def npu(monkeypatch):
    def call(wrapper, gm, inputs):
        with npu.scope(wrapper.config.get("npu_backend")):
            return stock_call(wrapper, gm, inputs)

    npu, stock_call = MockTorchNpu(), torch._TorchCompileInductorWrapper.__call__
    dynamo = SimpleNamespace(
        is_inductor_npu_initialized=lambda: npu.started, _NpuBackendScope=npu.scope, _resolve_npu_backend=str
    )
    monkeypatch.setattr(torch._TorchCompileInductorWrapper, "__call__", call)
    monkeypatch.setitem(sys.modules, "torch_npu.utils._dynamo", dynamo)
    monkeypatch.setitem(sys.modules, PASS_PACKAGE, SimpleNamespace(ASCEND_CUSTOME_PASS_REGISTER=npu.registry))
    with config.patch(pre_grad_custom_pass=None, post_grad_custom_post_pass=None, **UNCACHED):
        yield npu


def test_ours_replace_its_passes_of_the_same_name_and_the_rest_stay(npu):
    config.post_grad_custom_post_pass = npu.recorder("the user's")
    x = torch.randn(4, 5)
    for _ in ("the compile in which it starts", "a later one"):
        npu.calls.clear()
        with watching() as seen:
            assert_close(compiled(repeats)(x), repeats(x))
        assert npu.calls == ["fusion_attention_v3_pass", "the user's", "fused_matmul_relu_pass"]
        assert seen.applied[REPEAT] == 1


def test_leaving_one_of_ours_out_does_not_bring_its_namesake_back(npu):
    with watching():
        compiled(lambda x: x.t(), passes=["cse"])(torch.randn(4, 5))
    assert npu.calls == ["fusion_attention_v3_pass", "fused_matmul_relu_pass"]


def test_stock_inductor_still_gets_all_its_passes_afterwards(npu):
    with watching():
        compiled(lambda x: x.t())(torch.randn(4, 5))
        npu.calls.clear()
        compiled(lambda x: x.t(), "inductor")(torch.randn(4, 5))
    assert npu.calls == ["pad_slice_fold", "fusion_attention_v3_pass", REPEAT, "fused_matmul_relu_pass"]


def test_a_wrong_rewrite_by_one_of_its_remaining_passes_is_dropped(npu):
    def grouped_matmul_fusion_pass(graph):
        for node in graph.find_nodes(op="call_function", target=torch.ops.aten.cos.default):
            node.target = torch.ops.aten.sin.default

    npu.registry["post"][2].append(grouped_matmul_fusion_pass)
    x = torch.randn(4, 5)
    with watching():
        assert_close(compiled(repeats)(x), repeats(x))


@pytest.mark.parametrize(("contract", "stays"), [("value", True), ("exact", False)])
def test_a_rewrite_that_changes_only_rounding_stays_unless_the_contract_is_exact(npu, contract, stays):
    def grouped_matmul_fusion_pass(graph):
        first, second = graph.find_nodes(op="call_function", target=torch.ops.aten.add.Tensor)
        (a, b), (_, c) = first.args, second.args
        first.args, second.args = (b, c), (first, a)

    npu.registry["post"][2].append(grouped_matmul_fusion_pass)
    args = [torch.full((2,), value) for value in (1.0, 1e8, -1e8)]
    with watching():
        total = compiled(lambda a, b, c: a + b + c, dynamic=False, contract=contract)(*args)
    assert total.tolist() == [float(stays)] * 2


def test_a_users_pass_that_it_wraps_runs_once(npu):
    def install():
        def _composed(graph):
            previous(graph)

        previous, _composed.__module__ = config.post_grad_custom_post_pass, "torch_npu._inductor.triton_experimental"
        config.post_grad_custom_post_pass = _composed

    npu.install = install
    config.post_grad_custom_post_pass = npu.recorder("the user's")
    with watching() as seen:
        compiled(lambda x: x.t())(torch.randn(4, 5))
    assert npu.calls == ["the user's"]
    assert len(seen.graphs) == 1


def test_its_first_compile_does_not_overwrite_a_global_proved_passes(npu):
    config.post_grad_custom_post_pass = ProvedPasses()
    with watching() as seen:
        torch.compile(repeats, dynamic=True)(torch.randn(4, 5))
    assert seen.applied[REPEAT] == 1


def test_its_pre_grad_hook_may_be_a_plain_function(npu):
    """As in torch_npu 2.10.0.post7."""

    def run_register_pre_custom_passes(graph):
        npu.runner("AscendCustomPrePass", "pre")(graph)

    run_register_pre_custom_passes.__module__ = PASS_PACKAGE
    npu.install = lambda: setattr(config, "pre_grad_custom_pass", run_register_pre_custom_passes)
    with watching():
        compiled(lambda x: x.t())(torch.randn(4, 5))
    assert npu.calls == ["fusion_attention_v3_pass"]


def test_a_torch_npu_with_no_backend_scope_is_started_too(monkeypatch):
    """As torch_npu 2.10.0."""
    started = []
    dynamo = SimpleNamespace(
        is_inductor_npu_initialized=lambda: started, register_inductor_npu=lambda: started.append(1)
    )
    monkeypatch.setitem(sys.modules, "torch_npu.utils._dynamo", dynamo)
    ProvedPasses(), ProvedPasses()
    assert started == [1]


def test_the_cache_key_follows_which_of_its_passes_remain(npu):
    remaining = without_replaced(npu.runner("AscendCustomPostPass", "post"), "value")
    before = remaining.uuid()
    npu.registry["post"][2].clear()
    assert remaining.uuid() != before
