"""Wrong rewrites of functions and by passes, with no run to catch what the proof misses."""

import operator
from types import SimpleNamespace

import pytest
import sympy
import torch
from torch import fx
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.value_ranges import ValueRanges
from wrong_graphs import counting, last, tell_apart, traced, unguarded, written

from fxproof.verify import validate, validate_pass
from fxproof.verify.arith.premises import Premises
from fxproof.verify.equivalence import prove_equivalent
from fxproof.verify.replay.form import form_of_example
from fxproof.verify.shapes.shape_env import shape_env_of
from fxproof.verify.snapshots import snapshot
from fxproof.verify.validating.graph_validation import validate_graphs
from fxproof.verify.validating.held import align
from fxproof.verify.validating.tracing import conditions_of
from fxproof.verify.validating.validation import TracedPair

aten = torch.ops.aten
V, M = counting(4), counting(3, 4)
ONES, TWOS, CHANGED = torch.ones(4), torch.full((4,), 2.0), torch.ones(4)


def is_proved(before, after, *example, **options):
    form = form_of_example(before, example)
    pair = TracedPair(before, after, form, Premises(form.conditions, form.hints), **options)
    return pair.prove(SimpleNamespace(replay=lambda _: False), prove_equivalent).proved


def is_even(x):
    return x.size(0) % 2 == 0


def in_order(order):
    """Asserts something of the size that the trace numbers first."""

    def fn(x, y):
        a, _ = (t.nonzero() for t in order(x, y))
        torch._check(a.size(0) <= 2)
        return x * 2

    return fn


def bounded(size):
    def fn(x, y):
        torch._check(size(x, y) <= 2)
        return x * 2

    return fn


def copying(copy):
    def fn(x):
        rows = x[x[:, 0] > 5]
        return copy(rows.t()), rows

    return fn


def packed(x):
    return x.clone(memory_format=torch.contiguous_format)


WRONG = {
    "copy that only one side may skip": (
        copying(torch.Tensor.contiguous),
        copying(lambda y: torch.stack(y.unbind())),
        [M],
        [M[2:]],
    ),
    "first branch": (lambda x: x * 2, lambda x: x * 3 if is_even(x) else x * 2, [V], [V]),
    "plain result": (lambda x: (x * 2, "a"), lambda x: (x * 2, "b"), [V], None),
    "keys": (lambda x: {"a": x * 2}, lambda x: {"b": x * 2}, [V], None),
    "objects that compare equal": (lambda x: (x * 2, range(0)), lambda x: (x * 2, range(1, 1)), [V], None),
    "held tensors": (lambda x: x[:1] * ONES, lambda x: x[:1] * TWOS, [V], [V]),
    "keyword": (lambda x: torch.add(x, x, alpha=2), lambda x: torch.add(x, x, alpha=3), [V], [V]),
    "division by a size": (lambda x, n: x * 2, lambda x, n: last(5 // (x.size(0) - n), x * 2), [V, 2], [V, 4]),
    "division by a size that may be 1": (lambda x, n: x * 2, lambda x, n: last(5 % (n - 2), x * 2), [V, 4], [V, 2]),
    "new assertion": (lambda x, y: last(x.nonzero(), x * 2), bounded(lambda x, y: x.nonzero().size(0)), [V, V], [V, V]),
    "assertion on another size": (in_order(lambda x, y: (x, y)), in_order(lambda x, y: (y, x)), [V, V], [V * 0, V]),
    "assertion on a second size": (
        bounded(lambda x, y: (x.nonzero(), x[1:].nonzero(), y.nonzero())[1].size(0)),
        bounded(lambda x, y: (x.nonzero(), y.nonzero(), x[1:].nonzero())[1].size(0)),
        [V, V],
        [V * 0, V],
    ),
    "assertion on a size in a pair": (
        bounded(lambda x, y: (x.unique(return_counts=True), y.unique(return_counts=True))[0][0].size(0)),
        bounded(lambda x, y: (y.unique(return_counts=True), x.unique(return_counts=True))[0][0].size(0)),
        [V, V],
        [V * 0, V],
    ),
    "assertion on another item": (
        bounded(lambda x, y: (x[0].item(), y[0].item())[0]),
        bounded(lambda x, y: (y[0].item(), x[0].item())[0]),
        [V.long(), V.long()],
        [V.long(), V.long() + 9],
    ),
    "copy that depends on data": (copying(torch.Tensor.contiguous), copying(packed), [M], [M]),
    "copy that depends on data, beside another": (
        copying(lambda y: last(y.clone(), y.contiguous())),
        copying(lambda y: last(y.clone(), packed(y))),
        [M],
        [M],
    ),
}


@pytest.mark.parametrize(("before", "after", "example", "at"), WRONG.values(), ids=WRONG)
def test_a_wrong_function_is_not_proved(before, after, example, at):
    assert at is None or tell_apart(before, after, at)
    assert not is_proved(before, after, *example)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda x: x * 2 if is_even(x) else x * 3, lambda x: x * 2),
        (
            lambda x: last(x.view(2, -1), x * 2) if x.size(0) < 5 else x * 3,
            lambda x: x * (4 if not is_even(x) else 2 if x.size(0) < 5 else 3),
        ),
        (
            lambda x: last(x[3], x * 2) if is_even(x) else x * 3,
            lambda x: x * 2 if is_even(x) or x.size(0) > 3 else x * 3,
        ),
        (lambda x: last(x.view(2, -1), x * 2) if x.size(0) < 5 else x * 3, lambda x: x * 2 if is_even(x) else x * 3),
    ],
)
def test_each_branch_of_a_lowered_graph_counts(before, after):
    assert tell_apart(before, after, [counting(5)]) or tell_apart(before, after, [counting(6)])
    assert not is_proved(before, after, V, narrows=False)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda x: x * x.data, lambda x: x * x),
        (lambda x: (x * frozen(x), x > 0), lambda x: (x * (x * 1), x > 0)),
        (lambda x: x * frozen(x) * frozen(x), lambda x: x * (x * 1) * frozen(x)),
        (lambda x: (x * x.data, x > 0), lambda x: (x * x, x > 0)),
        (lambda x: x * x.data * x.data, lambda x: x * x.data * x),
        (lambda x: x * frozen(x), lambda x: x * (x * 1)),
    ],
)
def test_equal_values_with_other_gradients_are_not_proved(before, after):
    x = V.clone().requires_grad_()
    gradients = [torch.autograd.grad(tree_leaves(fn(x))[0].sum(), x)[0] for fn in (before, after)]
    assert not torch.equal(*gradients)
    assert not is_proved(before, after, x)


def frozen(x):
    with torch.no_grad():
        return x * 1


def test_a_range_or_a_replacement_is_a_condition_of_the_trace():
    gm = traced(torch.neg, [M])
    env = shape_env_of(gm)
    rows, columns = (size.node.expr for size in gm.graph.output_node().args[0].meta["val"].shape)
    env.var_to_range[rows] = ValueRanges(3, env.var_to_range[rows].upper)
    env.replacements[columns] = rows + 1
    holds = sympy.And(*conditions_of(env))
    assert [bool(holds.subs({rows: a, columns: b})) for a, b in ((3, 4), (2, 3), (3, 5))] == [True, False, False]


def test_a_side_that_acts_otherwise_when_traced_is_not_proved():
    def side(k):
        return lambda x: x * 2 if type(x) is not torch.Tensor else x * (3 if x.size(0) < 10**6 else k)

    assert not validate(side(3), side(4), (V,)).proved


def holding(fn, **held):
    module = torch.nn.Module()
    for name, x in held.items():
        module.register_buffer(name, x)
    gm = traced(lambda x: x.neg(), [V])
    output = gm.graph.output_node()
    tracer = fx.proxy.GraphAppendingTracer(gm.graph)
    with gm.graph.inserting_before(output):
        nodes = {name: fx.Proxy(gm.graph.create_node("get_attr", name), tracer) for name in held}
        output.args = (tracer.create_arg(fn(**nodes)),)
    return fx.GraphModule(module, gm.graph)


def literal(x):
    return aten.lift_fresh_copy.default(x)


@pytest.mark.parametrize(
    ("fn", "before", "after"),
    [
        (lambda w: (literal(w), aten.alias.default(w)), dict(w=ONES), dict(w=CHANGED)),
        (lambda v, w: aten.sub.Tensor(v, w), dict(v=ONES, w=TWOS), dict(v=TWOS, w=ONES)),
    ],
)
def test_a_held_tensor_is_known_by_identity(fn, before, after):
    assert not validate_graphs(holding(fn, **before), holding(fn, **after), effort=0).proved


def test_two_new_held_tensors_get_two_names():
    before = holding(lambda v, w, a: aten.sub.Tensor(v, w), v=V, w=V, a=ONES)
    after = holding(lambda a, v: aten.sub.Tensor(a, v), a=V + 1, v=V + 2)
    align(before, after)
    assert len({node.target for node in after.graph.find_nodes(op="get_attr")}) == 2


def test_only_a_contiguous_literal_is_spelled_out():
    assert not is_proved(lambda x: x[:1] * ONES, lambda x: x[:1] * CHANGED, V)
    turned, plain = M.t(), M.t().contiguous()
    assert not is_proved(lambda x: literal(turned) + x[0], lambda x: literal(plain) + x[0], V)


@pytest.mark.parametrize(
    "change", [lambda w: w.view(torch.int32), lambda w: w.view(-1), lambda w: w.t().contiguous().t()]
)
def test_a_held_tensor_that_a_pass_changes_is_another_tensor(change):
    def changing(gm):
        gm.w.data = change(gm.w.data)

    assert not validate_pass(changing, holding(lambda w: aten.clone.default(w), w=M.clone()), effort=0).proved


def test_the_graph_that_a_pass_returns_is_the_one_checked():
    assert not validate_pass(lambda gm: traced(torch.abs, [V]), traced(torch.neg, [V]), effort=0).proved


def test_a_pass_must_leave_the_nodes_in_order():
    def reordering(graph):
        first, second = graph.find_nodes(op="call_function", target=aten.neg.default)
        second.append(first)

    assert not validate_pass(reordering, traced(lambda x: x.neg().neg(), [V]), effort=0).proved


def test_a_graph_has_one_output_and_no_cycle():
    before = traced(torch.neg, [V])
    early, cyclic = snapshot(before), snapshot(before)
    (x,) = early.graph.find_nodes(op="placeholder")
    with early.graph.inserting_after(x):
        early.graph.output(x)
    early.graph.output(early.graph.find_nodes(op="call_function", target=aten.neg.default)[0])
    with cyclic.graph.inserting_before(cyclic.graph.output_node()):
        loop = cyclic.graph.call_function(operator.neg, (0,))
    loop.args = (loop,)
    assert not any(validate_graphs(before, after, effort=0).proved for after in (early, cyclic))


def test_arguments_in_another_order_are_a_change():
    before = written(lambda x, y: aten.sub.Tensor(x, y), [V, V])
    after = snapshot(before)
    x, y = after.graph.find_nodes(op="placeholder")
    x.prepend(y)
    x.target, y.target = y.target, x.target
    assert not validate_graphs(before, after, effort=0).proved


def test_lowering_covers_every_size():
    before, after = unguarded(lambda x: x[:5].neg(), [V]), unguarded(lambda x: x.neg(), [V])
    assert tell_apart(before, after, [counting(6)])
    assert not validate_graphs(before, after, effort=0).proved


def test_a_guard_that_a_pass_adds_by_way_of_a_body_is_seen():
    gm = traced(torch.neg, [V])
    gm.body, (x,) = written(aten.neg.default, [V]), gm.graph.find_nodes(op="placeholder")
    gm.body.graph.find_nodes(op="placeholder")[0].meta["val"] = x.meta["val"]
    with gm.graph.inserting_after(x):
        gm.graph.get_attr("body")

    def peeking(gm):
        assert gm.body.graph.find_nodes(op="placeholder")[0].meta["val"].size(0) < 7

    assert "adds the guard" in validate_pass(peeking, gm, effort=0).reason
