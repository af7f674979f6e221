import pytest
import torch
from pair import differ
from torch.fx.experimental.proxy_tensor import make_fx

from fxproof.verify import Cause, Part
from fxproof.verify.arith.terms import symbol
from fxproof.verify.rewriting import Call, Rewriter
from fxproof.verify.shapes.shape_env import shape_env_of

aten = torch.ops.aten
X = torch.arange(24.0).view(6, 4) - 7


@torch.library.custom_op("fxproof_tests::peek", mutates_args=())
def peek(x: torch.Tensor) -> torch.Tensor:
    return x + x.stride(0)


peek.register_fake(torch.empty_like)


def operand(node, rewriter):
    return node.args[0]


def attempt(fn, op, propose=operand, args=(X,), contract="value", **options):
    """Proposes a replacement for the last call of `op`, and checks against eager torch whatever is applied."""
    gm = make_fx(lambda *a: fn(*a), tracing_mode="symbolic")(*(x.clone() for x in args))
    code, guards = gm.code, len(shape_env_of(gm).guards)
    with Rewriter(gm, contract, **options) as rewriter:
        node = gm.graph.find_nodes(op="call_function", target=op)[-1]
        plan = rewriter.plan({node: propose(node, rewriter)})
        if verdict := rewriter.prove(plan):
            rewriter.apply(plan)
    gm.recompile()
    assert (gm.code != code) == verdict.proved and len(shape_env_of(gm).guards) == guards
    assert differ(fn, gm, args) is None
    return verdict


def written_after_copy(x):
    y = x.clone()
    x.add_(1)
    return y * x


def written_after_last_use(x):
    y = x.clone() * 2
    x.add_(1)
    return y


def other_input_written(x, z):
    y = x.clone()
    z.add_(1)
    return y * 2


def twins(x):
    y = x.exp()
    return y, y.clone()


@pytest.mark.parametrize(
    ("fn", "failed"),
    [
        (lambda x: x.clone().t().relu(), None),
        (lambda x: x.t().contiguous().relu().sum(0), None),
        (lambda x: x.exp().clone(), None),
        (written_after_last_use, None),
        (lambda x: x.clone(), Part.ALIAS),
        (lambda x: x.clone().t(), Part.ALIAS),
        (twins, Part.ALIAS),
        (written_after_copy, Part.ALIAS),
        (lambda x: x.clone().add_(1) * 2, Part.ALIAS),
        (lambda x: x.t().contiguous().relu(), Part.LAYOUT),
        (lambda x: x.t().contiguous().view(-1).sum(), Part.LAYOUT),
        (lambda x: torch.rand_like(x.t().contiguous()).sum(0), Part.LAYOUT),
        (lambda x: peek(x.t().contiguous()).sum(0), Part.LAYOUT),
        (lambda x: x[1:].clone().as_strided((2,), (1,), 0) * 2, Part.LAYOUT),
    ],
)
def test_a_copy_goes_only_when_nothing_can_tell(fn, failed):
    assert attempt(fn, aten.clone.default).part is failed


def test_inputs_may_overlap():
    assert attempt(other_input_written, aten.clone.default, args=(X, X + 1)).part is Part.ALIAS


def test_under_exact_a_float_sum_sees_strides():
    def fn(x):
        return x.t().contiguous().sum(0)

    assert attempt(fn, aten.clone.default).proved
    assert attempt(fn, aten.clone.default, contract="exact").part is Part.LAYOUT


@pytest.mark.parametrize(
    ("fn", "options", "proved"),
    [
        (lambda x: (x + 0) * 2, {}, True),
        (lambda x: (x + 0) / x, {}, True),
        (lambda x: (x + 0).exp(), {"final_outputs": False}, True),
        (lambda x: (x + 0) * 2, {"final_outputs": False}, False),
        (lambda x: (x + 0) * 2, {"contract": "exact"}, False),
        (lambda x: x / ((x + 0) * 2), {}, False),
        (lambda x: (x + 0).to(torch.complex64).sqrt(), {}, False),
        (lambda x: peek((x + 0) * 2), {}, False),
        (lambda x: x.copy_((x + 0) * 2), {}, False),
    ],
)
def test_a_zero_may_change_sign_only_where_that_is_not_seen(fn, options, proved):
    assert attempt(fn, aten.add.Tensor, **options).proved is proved


def test_no_law_of_floats_is_used_where_the_sign_of_a_nan_is_seen():
    def negated(node, rewriter):
        return Call(aten.neg.default, node.args[0])

    assert attempt(lambda x: (x * -1).exp(), aten.mul.Tensor, negated).proved
    assert attempt(lambda x: x.copysign(x * -1), aten.mul.Tensor, negated).part is Part.VALUE


def test_equal_calls_with_a_write_between_them_stay_apart():
    def earlier(node, rewriter):
        return node.graph.find_nodes(op="call_function", target=aten.neg.default)[0]

    assert attempt(lambda x: -x * -x, aten.neg.default, earlier).proved
    assert attempt(lambda x: -x * -x.add_(1), aten.neg.default, earlier).part is not None
    assert attempt(lambda x: (-x).add_(1) * -x, aten.neg.default, earlier).part is Part.ALIAS


def test_a_shape_that_differs_at_some_size_is_refuted_there():
    verdict = attempt(lambda x: aten.slice(x, 0, 0, x.size(0) - 1) * 2, aten.slice.Tensor)
    assert (verdict.status, verdict.part) == ("refuted", Part.SHAPE)
    verdict = attempt(lambda x: aten.slice(x, 0, 0, x.size(0) // 2 * 2) * 2, aten.slice.Tensor)
    assert verdict.status == "refuted" and any(n % 2 for n in verdict.counterexample.symbols.values())


def test_a_failed_obligation_says_what_would_mend_it():
    verdict = attempt(
        lambda x: torch.where(torch.arange(x.size(1)) < 9, x, 0) * 2, aten.where.self, lambda n, _: n.args[1]
    )
    assert verdict.part is Part.VALUE and verdict.obligation.holds_as_traced
    (width,) = (symbol(name) for name, hint in verdict.obligation.premises.hints.items() if hint == 4)
    judge, claim = verdict.obligation.judge, verdict.obligation.claim
    assert judge.assuming([width <= 9]).verdict(claim).proved
    assert not judge.assuming([width <= 10]).verdict(claim).proved


def test_sizes_are_built_from_the_inputs_and_unbound_ones_are_named():
    def in_one_step(node, rewriter):
        return Call(aten.view.default, node.args[0].args[0], list(rewriter.layout(node).sizes))

    def with_a_stranger(node, rewriter):
        return Call(aten.roll.default, node.args[0], [symbol("s999")], [0])

    assert attempt(lambda x: x.view(-1).view(x.size(1), -1) * 2, aten.view.default, in_one_step).proved
    verdict = attempt(lambda x: x.clone() * 2, aten.clone.default, with_a_stranger)
    assert verdict.part is Part.BOUND and "s999" in verdict.reason


def test_a_new_call_that_may_raise_is_not_applied():
    def guarded(node, rewriter):
        quotient = Call(aten.floor_divide.default, node.args[0], node.args[0])
        return Call(aten.add.Tensor, node.args[0], Call(aten.mul.Tensor, quotient, 0))

    assert attempt(lambda x: x.clone() * 2, aten.clone.default, guarded, args=(X.long(),)).part is Part.DEFINED


def test_ops_that_are_not_known_to_be_pure_stay():
    def earlier(node, rewriter):
        return node.graph.find_nodes(op="call_function", target=node.target)[0]

    for fn, op in [(torch.rand_like, aten.rand_like.default), (peek, torch.ops.fxproof_tests.peek.default)]:
        assert attempt(lambda x, fn=fn: fn(x) - fn(x), op, earlier).cause is Cause.NO_MEANING


@pytest.mark.parametrize("op", [aten.clamp_max.default, aten.slice.Tensor], ids=str)
def test_an_assertion_is_a_premise_but_not_for_what_it_is_computed_from(op):
    def checked(x):
        rows = x.nonzero()
        torch._check(rows.size(0) <= 30)
        return (op(rows, 0, 0, 30) if op is aten.slice.Tensor else op(torch.arange(rows.size(0)), 30)) * 2

    # Torch 2.10 gives the slice a data-dependent size of its own, and a node that binds one stays.
    binds = any(
        node.meta.get("unbacked_bindings")
        for node in make_fx(checked, tracing_mode="symbolic")(torch.randn(3, 4)).graph.find_nodes(
            op="call_function", target=op
        )
    )
    assert attempt(checked, op).proved != binds
    assert not attempt(checked, op, asserted=False).proved


def test_a_detach_stays_while_gradients_flow():
    x = X.clone().requires_grad_()
    gm = torch.export.export(
        type("M", (torch.nn.Module,), {"forward": lambda _, x: x.detach() * x})(), (x,)
    ).graph_module
    (node,) = gm.graph.find_nodes(op="call_function", target=aten.detach.default)
    for grad in (True, False):
        with torch.set_grad_enabled(grad), Rewriter(gm, "value") as rewriter:
            assert rewriter.prove(rewriter.plan({node: node.args[0]})).proved is not grad


def test_only_a_proved_plan_for_the_present_graph_can_be_applied():
    gm = make_fx(lambda x: x.clone().clone().neg() * 2, tracing_mode="symbolic")(X)
    first, second, negation = list(gm.graph.nodes)[1:4]
    with Rewriter(gm, "value") as rewriter:
        wrong, early, late = (rewriter.plan({node: node.args[0]}) for node in (negation, first, second))
        assert [rewriter.prove(plan).proved for plan in (wrong, early, late)] == [False, True, True]
        with pytest.raises(ValueError, match="proved"):
            rewriter.apply(wrong)
        rewriter.apply(early)
        with pytest.raises(ValueError, match="as it stands"):
            rewriter.apply(late)


def test_stale_metadata_is_not_believed():
    gm = make_fx(lambda x: x.t().relu().contiguous().view(-1) * 2, tracing_mode="symbolic")(X)
    _, transposed, relu, clone = list(gm.graph.nodes)[:4]
    transposed.meta["val"] = relu.meta["val"] = clone.meta["val"]
    with Rewriter(gm, "value") as rewriter:
        assert rewriter.prove(rewriter.plan({clone: relu})).part is Part.LAYOUT
