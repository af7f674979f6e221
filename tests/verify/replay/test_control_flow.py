"""Branches and loop bodies are replayed with the same care as the graph around them."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from fxproof.verify import validate
from fxproof.verify.replay.safety import Endless, Fatal, Guarded

cond, while_loop = torch.ops.higher_order.cond, torch.ops.higher_order.while_loop


def counting_down(step):
    def count_down(n, x):
        return while_loop(lambda n, x: n != 0, lambda n, x: (n - 1, step(x)), (n, x), ())

    return make_fx(count_down, tracing_mode="fake")(torch.tensor(3), torch.ones(4))


def test_a_loop_that_does_not_end_is_stopped():
    with pytest.raises(Endless), Guarded():
        counting_down(torch.sin)(torch.tensor(-1), torch.ones(4))


def test_a_wrong_body_is_refuted_though_most_counts_never_end():
    assert validate(counting_down(torch.sin), counting_down(torch.cos)).status == "refuted"


def test_rounding_in_a_body_is_told_from_a_fault():
    verdict = validate(counting_down(lambda x: x / 3), counting_down(lambda x: x * (1 / 3)))
    assert verdict.rounding_only


def test_a_fatal_division_in_a_branch_is_caught():
    operands = torch.tensor([-(2**63)]), torch.tensor([-1])
    with pytest.raises(Fatal), Guarded():
        cond(True, lambda a, b: (a.div(b, rounding_mode="trunc"),), lambda a, b: (a + b,), operands)
