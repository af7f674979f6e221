"""Rewrites of frozen models, and the mixed dtypes that they pass through."""

import pytest
import torch
from torch import nn
from torch._inductor import config
from watching import aten, rulings, run_inductors_passes, seen, trace

from fxproof.harness import watched

pytestmark = pytest.mark.no_verify_rewrites


def frozen(tmp_path, model, x):
    with seen(tmp_path) as tally, torch.no_grad(), config.patch(freezing=True):
        run_inductors_passes(model.eval(), x)
    return tally.findings


def test_packed_weights_cause_no_internal_error(tmp_path):
    model = nn.Sequential(nn.BatchNorm2d(2), nn.Conv2d(2, 2, 1))
    findings = frozen(tmp_path, model, torch.ones(1, 2, 2, 2))
    assert any("weight_pack" in x.pass_name for x in findings) and not {"internal error", "malformed"} & {
        x.cause for x in findings
    }


def test_a_node_that_takes_a_function_is_run(tmp_path):
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)).eval()
    with seen(tmp_path) as tally, torch.no_grad():
        run_inductors_passes(model, torch.ones(2, 3), options={"efficient_conv_bn_eval_fx_passes": True})
    (finding,) = (x for x in tally.findings if "conv_bn" in x.pass_name)
    assert finding.ruling in ("refuted", "rounding-only") and "SyntaxError" not in finding.reason


def test_an_error_from_mixed_dtypes_is_no_rounding(tmp_path):
    @watched
    def halve_one_operand(graph):
        (product,) = graph.find_nodes(op="call_function", target=aten.mm.default)
        with graph.inserting_before(product):
            product.update_arg(1, graph.call_function(aten._to_copy.default, product.args[1:], {"dtype": torch.half}))

    with seen(tmp_path) as tally:
        halve_one_operand(trace(lambda a, b: a @ b, (2, 3), (3, 4)).graph)
    assert rulings(tally) == [("halve_one_operand", "refuted")]
