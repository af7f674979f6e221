"""No proof rests on a guess that Z3 has not confirmed, or on the assertion that the rewrite would disarm."""

import operator
from types import SimpleNamespace

import pytest
import torch
from wrong_graphs import counting, last, tell_apart, traced, unguarded

from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.terms import eq, symbol
from fxproof.verify.equivalence import conditions_to_run, prove_equivalent
from fxproof.verify.rewriting import Call, Rewriter
from fxproof.verify.scope import Scope, known, larger, rounds_by_layout, smaller, surely
from fxproof.verify.shapes.shape_env import premises_of, shape_env_of
from fxproof.verify.shapes.tidying import Tidier
from fxproof.verify.snapshots import snapshot
from fxproof.verify.verdict import Contract

aten = torch.ops.aten
SHORT, LONG = counting(4), counting(9)


def calls(gm, op):
    return gm.graph.find_nodes(op="call_function", target=op)


def bypassed(gm, op):
    after = snapshot(gm)
    for node in calls(after, op):
        node.replace_all_uses_with(node.args[0])
        after.graph.erase_node(node)
    after.recompile()
    return after


def is_proved(gm, node, replacement):
    with Rewriter(gm, "value") as rewriter:
        return rewriter.prove(rewriter.plan({node: replacement})).proved


def test_an_opinion_about_sizes_counts_only_once_z3_agrees(monkeypatch):
    gm = traced(lambda x: x.neg() * 2, [SHORT])
    (neg,) = calls(gm, aten.neg.default)
    head = Call(aten.slice.Tensor, neg, 0, 0, 5)
    after = snapshot(gm)
    (product,) = calls(after, aten.mul.Tensor)
    with after.graph.inserting_before(product):
        product.update_arg(0, after.graph.call_function(head.target, (product.args[0], *head.args[1:])))
        after.graph.call_function(aten.select.int, (product.args[0], 0, 2))
    after.recompile()
    assert tell_apart(gm, after, [LONG])
    premises = premises_of(gm)

    def as_traced(self, condition):
        return self.extended(()).entails(condition, [symbol(name) <= 4 for name in self.hints]).proved or None

    monkeypatch.setattr(Premises, "plainly", as_traced)
    assert not prove_equivalent(gm, bypassed(after, aten.select.int), premises).proved
    assert not is_proved(gm, *calls(gm, aten.mul.Tensor), Call(aten.mul.Tensor, head, 2))
    assert conditions_to_run(after, premises) == ()


def test_a_short_form_of_a_size_counts_only_once_z3_agrees(monkeypatch):
    n = symbol("n")
    monkeypatch.setattr(Tidier, "_guess", lambda self, x: n)
    tidy = Tidier(Premises([n >= 2], {"n": 4}))
    assert tidy(n * 2 // 2) is n
    assert tidy(n // 2 * 2 + 1) is n // 2 * 2 + 1


def is_short(x):
    return torch.arange(x.size(0)) < 5


def checked_through_a_write(x):
    flags = torch.zeros_like(x, dtype=torch.bool)
    aten.copy_.default(flags[:], is_short(x))
    return flags.all()


def asserting(check, before=lambda x: None):
    """The graph's assertion holds up to size 5, and its ShapeEnv says so."""
    gm = traced(lambda x: last(before(x), torch._assert_async(check(x)), is_short(x) * x), [SHORT])
    (size,) = gm.graph.find_nodes(op="placeholder")[0].meta["val"].shape
    shape_env_of(gm).deferred_runtime_asserts[None] = [SimpleNamespace(expr=size.node.expr <= 5)]
    with pytest.raises(RuntimeError):
        gm(LONG)
    return gm


def all_true(node):
    return Call(aten.ones_like.default, node.args[0], dtype=torch.bool)


@pytest.mark.parametrize("check", [lambda x: is_short(x).all(), checked_through_a_write])
def test_an_assertion_is_a_premise_only_for_what_it_is_not_computed_from(check):
    gm = asserting(check)
    for position, expected in enumerate((False, True)):
        node = calls(gm, aten.lt.Scalar)[position]
        assert is_proved(gm, node, all_true(node)) is expected
        after = snapshot(gm)
        node = calls(after, aten.lt.Scalar)[position]
        node.target, node.args, node.kwargs = aten.ones_like.default, node.args[:1], {"dtype": torch.bool}
        assert prove_equivalent(gm, after, premises_of(gm)).proved is expected


def test_a_meaning_does_not_use_an_assertion_about_an_input():
    gm = asserting(lambda x: is_short(x).all(), before=lambda x: torch._assert_async(x.clone().sum() > 0))
    (copy,) = calls(gm, aten.clone.default)
    assert not is_proved(gm, copy, Call(aten.slice.Tensor, copy.args[0], 0, 0, 5))


def test_a_node_that_comes_to_feed_an_assertion_loses_it_as_a_premise():
    gm = asserting(lambda x: is_short(x).all(), before=lambda x: is_short(x).all())
    with Rewriter(gm, "value") as rewriter:
        early, late = calls(gm, aten.all.default)
        plan = rewriter.plan({late: early})
        assert rewriter.prove(plan).proved
        rewriter.apply(plan)
        assert not rewriter.prove(rewriter.plan({early.args[0]: all_true(early.args[0])})).proved


def with_scalar_assertion():
    """Tracing the assertion would add a guard, so it is put in afterwards."""
    gm = asserting(lambda x: is_short(x).all())
    (size,) = calls(gm, aten.sym_size.int)
    with gm.graph.inserting_before(gm.graph.output_node()):
        condition = gm.graph.call_function(operator.le, (size, 5))
        gm.graph.call_function(aten._assert_scalar.default, (condition, "too long"))
    return gm, condition


def test_the_condition_of_a_scalar_assertion_is_not_replaced():
    assert not is_proved(*with_scalar_assertion(), True)


def test_a_scalar_assertion_is_not_lost():
    gm, _ = with_scalar_assertion()
    assert not prove_equivalent(gm, bypassed(gm, aten._assert_scalar.default), premises_of(gm)).proved
    calls(gm, aten._assert_scalar.default)[0].update_arg(0, True)
    assert not prove_equivalent(gm, bypassed(gm, aten._assert_scalar.default), premises_of(gm)).proved


def test_an_assertion_about_a_size_from_data_is_no_premise_for_its_own_operands():
    def fn(x):
        rows = x.nonzero()
        torch._check(rows.size(0) <= 5)
        torch._assert_async(is_short(rows).all())
        return x * 2

    gm = traced(fn, [LONG])
    after = snapshot(gm)
    (node,) = calls(after, aten.lt.Scalar)
    node.target, node.args, node.kwargs = aten.ones_like.default, node.args[:1], {"dtype": torch.bool}
    assert not prove_equivalent(gm, after, premises_of(gm)).proved
    (node,) = calls(gm, aten.lt.Scalar)
    assert not is_proved(gm, node, all_true(node))


def counted(x):
    rows = x.nonzero()
    torch._assert_async(is_short(rows).all())
    return x * 2


@pytest.mark.parametrize("premise", [lambda count, size: count <= 5, lambda count, size: count + size <= 7])
def test_any_premise_about_a_size_from_data_may_rest_on_an_assertion(premise):
    gm = traced(counted, [SHORT])
    after = snapshot(gm)
    (node,) = calls(after, aten.lt.Scalar)
    node.target, node.args, node.kwargs = aten.ones_like.default, node.args[:1], {"dtype": torch.bool}
    size = symbol(str(gm.graph.find_nodes(op="placeholder")[0].meta["val"].shape[0]))
    assert not prove_equivalent(gm, after, premises_of(gm).extended([premise(symbol("u0"), size)])).proved


def test_a_size_from_data_beside_an_inputs_size():
    gm = traced(counted, [SHORT])
    (x,), (node,) = gm.graph.find_nodes(op="placeholder"), calls(gm, aten.lt.Scalar)
    (size,), (count, _) = x.meta["val"].shape, calls(gm, aten.nonzero.default)[0].meta["val"].shape
    exprs = count.node.expr <= 5, count.node.expr + size.node.expr <= 9
    shape_env_of(gm).deferred_runtime_asserts[None] = [SimpleNamespace(expr=expr) for expr in exprs]
    assert not is_proved(gm, node, Call(aten.new_ones.default, x, [symbol("u0")], dtype=torch.bool))
    assert not Rewriter(gm, "value").model.scope.premises.entails(symbol(str(size)) <= 9).proved


def test_what_a_size_from_data_is_computed_from_has_no_assertion_as_a_premise():
    gm = traced(lambda x: is_short(x).nonzero(), [SHORT])
    (size,), (node,) = gm.graph.find_nodes(op="placeholder")[0].meta["val"].shape, calls(gm, aten.lt.Scalar)
    shape_env_of(gm).deferred_runtime_asserts[None] = [SimpleNamespace(expr=size.node.expr <= 5)]
    assert not is_proved(gm, node, all_true(node))


def test_an_opinion_about_strides_counts_only_once_z3_agrees(monkeypatch):
    gm = unguarded(
        lambda x: aten.slice.Tensor(aten.new_zeros.default(x, [2, aten.sym_size.int(x, 0)]), 1, 0, 2), [SHORT]
    )
    x, *_, head, _ = gm.graph.nodes
    with Rewriter(gm, "value") as rewriter:
        plan = rewriter.plan({head: Call(aten.slice.Tensor, Call(aten.new_zeros.default, x, [2, 4]), 1, 0, 2)})
        (size,), honest = rewriter.layout(x).sizes, Premises.plainly
        monkeypatch.setattr(Premises, "plainly", lambda self, c: c is eq(size, 4) or honest(self, c))
        assert not rewriter.prove(plan).proved


def test_what_a_meaning_is_told_about_sizes():
    n, m = symbol("n"), symbol("m")
    with (scope := Scope(Premises([n >= 2]), Contract.EXACT)).entered():
        for ask in (known, surely):
            assert [ask(n >= 1), ask(n >= 3), ask(n <= 1)] == [True, False, False]
        assert larger(n, m) not in (n, m) and smaller(n, m) not in (n, m)
        rounds_by_layout()
        rounds_by_layout(False)
        assert scope.requirements.rounds_by_layout


def test_the_sizes_of_a_call_that_feeds_an_assertion_do_not_rest_on_it():
    gm = asserting(lambda x: torch.randperm(x.size(0)).max() < 5)
    after = snapshot(gm)
    (draw,) = calls(after, aten.randperm.default)
    with after.graph.inserting_before(draw):
        draw.update_arg(0, after.graph.call_function(torch.sym_min, (draw.args[0], 5)))
    assert not prove_equivalent(gm, after, premises_of(gm)).proved
