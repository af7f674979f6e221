"""The proof alone, with no run to catch a wrong "proved"."""

import near_misses
import pytest
import reported
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from fxproof.verify import Cause, Part
from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.terms import symbol
from fxproof.verify.equivalence import conditions_to_run, prove_equivalent
from fxproof.verify.replay.form import form_of_example
from fxproof.verify.shapes.shape_env import premises_of
from fxproof.verify.snapshots import snapshot
from fxproof.verify.validating.branches import Branches
from fxproof.verify.validating.tracing import trace

aten = torch.ops.aten
X = torch.arange(12.0).view(3, 4)
WRONG = [pair for pair in (*near_misses.PAIRS, *reported.PAIRS) if pair.witness]


def proof(before, after, *args, contract="value", **options):
    form = form_of_example(before, args)
    old, new = (trace(side, form, form.hints) for side in (before, after))
    branches = Branches(form, Premises(form.conditions, form.hints), old, after)
    return branches.prove(new, lambda *graphs: prove_equivalent(*graphs, contract, **options), lambda _: False)


@pytest.mark.parametrize("pair", WRONG, ids=lambda pair: pair.name)
def test_no_wrong_rewrite_is_proved(pair):
    contract = "exact" if pair.name.startswith("kernel_") else "value"
    try:
        verdict = proof(pair.before, pair.after, *pair.example(), contract=contract)
    except Exception as error:
        assert type(error).__name__ == "Untraceable"
    else:
        assert not verdict.proved


def written_through_a_view(x):
    y = x.clone()
    y.t()[1].mul_(2)
    return y


def test_a_write_through_a_view_reaches_just_those_elements():
    assert proof(written_through_a_view, lambda x: x.select_scatter(x[:, 1] * 2, 1, 1), X).proved
    assert proof(written_through_a_view, lambda x: x.select_scatter(x[:, 0] * 2, 1, 1), X).part is Part.VALUE


def test_a_read_may_not_cross_a_write_to_an_input_that_may_overlap():
    def before(x, y):
        return x.add_(1), y * 2

    def after(x, y):
        doubled = y * 2
        return x.add_(1), doubled

    assert not proof(before, after, X, X + 1).proved
    assert proof(before, after, X, X + 1, overlap=False).proved


def test_inputs_must_end_up_the_same():
    for options in ({}, {"overlap": False}):
        assert proof(lambda x: x.neg_() * 1, lambda x: x.mul_(-1).clone(), X, **options).proved
        assert proof(lambda x: x.neg_() * 1, lambda x: x.neg(), X, **options).part is Part.ALIAS


def test_random_ops_keep_their_order():
    def swapped(x):
        second = torch.randn_like(x)
        return torch.rand_like(x) + second

    assert not proof(lambda x: torch.rand_like(x) + torch.randn_like(x), swapped, X).proved
    assert proof(lambda x: (torch.rand_like(x), x * 2)[1], lambda x: x * 2, X).part is Part.ALIAS


def test_an_assertion_may_not_be_lost_or_gained():
    def checked(x):
        torch._assert_async(x.sum() > 0)
        return x * 2

    assert proof(checked, lambda x: checked(x * 1), X).proved
    assert "lost" in proof(checked, lambda x: x * 2, X).reason
    assert "new" in proof(lambda x: x * 2, checked, X).reason


def test_an_op_without_a_meaning_needs_equal_operands_and_is_named():
    square = torch.eye(3)
    assert proof(lambda x: torch.linalg.matrix_exp(x * 2), lambda x: torch.linalg.matrix_exp(x + x), square).proved
    verdict = proof(lambda x: torch.linalg.matrix_exp(x * 2), lambda x: torch.linalg.matrix_exp(x * 3), square)
    assert verdict.cause is Cause.NO_MEANING and "matrix_exp" in verdict.reason


def test_bodies_are_compared_as_graphs_whose_outputs_see_signs():
    def branching(then):
        return make_fx(lambda x: torch.cond(x.sum() > 0, then, torch.neg, (x,)), tracing_mode="symbolic")(X)

    before = branching(lambda x: x * 2)
    assert prove_equivalent(before, branching(lambda x: x + x), premises_of(before)).proved
    assert not prove_equivalent(before, branching(lambda x: x * 2 + 0), premises_of(before)).proved


def test_a_deep_graph_is_proved_region_by_region():
    def layers(x, w):
        for _ in range(40):
            x = (x.clone() @ w).tanh().view(-1).view(x.shape)
        return x

    before = make_fx(layers, tracing_mode="symbolic")(X, torch.eye(4))
    after = snapshot(before)
    for node in after.graph.find_nodes(op="call_function", target=aten.clone.default):
        node.replace_all_uses_with(node.args[0])
    assert prove_equivalent(before, after, premises_of(before)).proved
    after.graph.find_nodes(op="call_function", target=aten.tanh.default)[20].target = aten.sin.default
    verdict = prove_equivalent(before, after, premises_of(before))
    assert not verdict.proved and any(name.endswith(("_20", "_40")) for name in verdict.nodes)


def test_a_mask_selects_the_same_positions_before_and_after_a_pointwise_op():
    assert proof(lambda x: x[x > 3] * 2, lambda x: (x * 2)[x > 3], X).proved
    assert proof(lambda x: x[x > 3], lambda x: x.masked_select(x > 3), X).proved
    assert proof(lambda x: x[x[:, 0] > 3].neg(), lambda x: x.neg()[x[:, 0] > 3], X).proved
    assert not proof(lambda x: x[x > 3] * 2, lambda x: (x * 2)[x * 2 > 3], X).proved
    assert not proof(lambda x: x[x > 3] * 2, lambda x: (x * 3)[x > 3], X).proved


def test_the_sign_of_a_zero_may_change_before_a_function_that_does_not_see_it():
    assert proof(lambda x: (x + 0).cos(), torch.cos, X, final_outputs=False).proved
    assert proof(lambda x: (x + 0).sin(), torch.sin, X).proved
    assert not proof(lambda x: (x + 0).sin(), torch.sin, X, final_outputs=False).proved


def test_contradictory_premises_prove_nothing():
    gm = make_fx(lambda x: x * 2, tracing_mode="symbolic")(X)
    impossible = premises_of(gm).extended([symbol("n") < 0, symbol("n") > 0])
    assert prove_equivalent(gm, snapshot(gm), impossible).cause is Cause.CONTRADICTION


def test_what_a_graph_needs_to_run_includes_its_element_checks():
    gm = make_fx(lambda x: x[torch.arange(x.size(1))], tracing_mode="symbolic")(X.t())
    rows, columns = (symbol(str(size)) for size in next(iter(gm.graph.nodes)).meta["val"].shape)
    premises = premises_of(gm)
    assert not premises.entails(columns <= rows).proved
    assert premises.extended(conditions_to_run(gm, premises)).entails(columns <= rows).proved
