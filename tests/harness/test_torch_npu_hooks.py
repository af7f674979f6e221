import math
import sys

import pytest
import torch
import torch.nn.functional as F
from torch.fx.experimental.proxy_tensor import make_fx
from vendor_cases import CASES, SOUND
from watching import aten, rulings, seen

from fxproof.corpus import torch_npu

npu = torch.ops.npu


def graph_at(stage, fn, args):
    with torch.no_grad():
        if stage == "post":
            return make_fx(lambda *a: fn(*a), tracing_mode="symbolic")(*args)
        torch.compiler.reset()
        return torch._dynamo.export(fn, assume_static_by_default=False)(*args).graph_module


@pytest.mark.parametrize(
    ("case", "ruling"),
    [pytest.param(case, "refuted", id=case[0]) for case in CASES]
    + [pytest.param(case, "proved", id=case[0]) for case in SOUND],
)
def test_a_pass_that_is_called_directly(case, ruling, tmp_path):
    _, name, stage, fn, args = case
    fx_pass, gm = torch_npu.passes()[name], graph_at(stage, fn, args())
    with seen(tmp_path) as tally:
        fx_pass(gm.graph)
    assert [(f.pass_name, f.ruling) for f in tally.findings] == [(f"torch_npu.{name}", ruling)]


def test_the_runner_is_seen_pass_by_pass(tmp_path):
    gm = graph_at("post", lambda x: F.gelu(x.clone().view(-1), approximate="tanh"), [torch.randn(3, 5)])
    with seen(tmp_path) as tally, torch.no_grad():
        torch_npu.run_post(gm.graph)
    assert rulings(tally) == [("fold_clone", "proved"), ("fold_sink_view", "refuted")]


def halves(*shape):
    return torch.randn(shape, dtype=torch.half)


def bands(x):
    return torch.cat([aten.slice(x, 1, k, k + 2) for k in range(0, 48, 3)], 1)


@pytest.mark.parametrize(
    ("name", "fn", "args"),
    [
        (
            "fused_matmul_relu_pass",
            lambda b, x, w: torch.addmm(b, x, w).relu(),
            [halves(5), halves(3, 4), halves(4, 5)],
        ),
        (
            "grouped_matmul_fusion_pass",
            lambda x, *ws: torch.cat([x @ w for w in ws], 1),
            [halves(3, 4), *(halves(4, 5) for _ in range(8))],
        ),
        ("multi_slice_concat_pass", bands, [halves(3, 48)]),
    ],
)
def test_a_pass_that_emits_an_npu_kernel_is_proved_through_its_meaning(name, fn, args, tmp_path):
    fx_pass, gm = torch_npu.passes(every_pass=True)[name], make_fx(fn, tracing_mode="fake")(*args)
    with seen(tmp_path) as tally:
        fx_pass(gm.graph)
    assert rulings(tally) == [(name, "proved")]
    assert "given the meaning of npu" in tally.findings[0].reason


@pytest.mark.parametrize(("result", "ruling"), [(0, "proved"), (6, "refuted")])
def test_the_attention_upgrade_is_right_unless_the_seventh_result_is_used(result, ruling, tmp_path):
    upgrade = torch_npu.passes()["fusion_attention_v3_pass"]
    gm = make_fx(lambda q: npu.npu_fusion_attention(q, q, q, 3, "BNSD")[0], tracing_mode="fake")(torch.ones(2, 3, 4, 5))
    gm.graph.eliminate_dead_code()
    gm.graph.output_node().args[0].update_arg(1, result)
    with seen(tmp_path) as tally:
        upgrade(gm.graph)
    assert rulings(tally) == [("fusion_attention_v3_pass", ruling)]


def test_another_loader_may_define_the_same_ops_again():
    torch_npu.passes()
    torch.library.define("npu::_npu_dtype_cast", "(Tensor self, ScalarType dtype) -> Tensor")
    assert len(torch_npu.passes(every_pass=True)) == len(torch_npu.passes()) + 4
    assert "torch_npu" not in sys.modules


@pytest.mark.parametrize(
    ("layout", "arranged"),
    [
        ("BNSD", lambda x: x),
        ("BSND", lambda x: x.transpose(1, 2)),
        ("BSH", lambda x: x.transpose(1, 2).flatten(2)),
        ("SBH", lambda x: x.permute(2, 0, 1, 3).flatten(2)),
    ],
)
def test_the_meaning_of_attention_is_torchs_attention(layout, arranged):
    torch_npu.passes()
    q, k, v, hidden = torch.randn(2, 4, 3, 8), torch.randn(2, 2, 5, 8), torch.randn(2, 2, 5, 8), torch.eye(3, 5).bool()
    want = F.scaled_dot_product_attention(q, k, v, ~hidden, enable_gqa=True)
    got = npu.npu_fusion_attention(*map(arranged, (q, k, v)), 4, layout, atten_mask=hidden, scale=1 / math.sqrt(8))
    torch.testing.assert_close(got[0], arranged(want))
    with pytest.raises(NotImplementedError, match="dropout"):
        npu.npu_fusion_attention(q, k, v, 4, "BNSD", keep_prob=0.5)


def test_a_folder_that_is_no_unpacked_wheel_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_NPU_DIR", str(tmp_path))
    with pytest.raises(torch_npu.Unavailable, match="TORCH_NPU_DIR"):
        torch_npu.unpacked_wheel()
