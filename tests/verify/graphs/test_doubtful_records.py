"""What a graph records about an input, a call or a body is believed only as far as it is sure to hold."""

import pytest
import torch
import torch.nn.functional as F
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx
from wrong_graphs import counting, first_stride, last, on, tell_apart, traced, written

from fxproof.verify._torch import call_bound, wraps_numbers
from fxproof.verify.arith.terms import symbols
from fxproof.verify.equivalence import prove_equivalent
from fxproof.verify.graphs.metadata import is_expressible
from fxproof.verify.rewriting import Call, Rewriter
from fxproof.verify.shapes.shape_env import premises_of
from fxproof.verify.snapshots import snapshot

aten = torch.ops.aten
neg, clone = aten.neg.default, aten.clone.default
V, S = counting(4), counting(3, 3)


class Shifted(torch.Tensor):
    """A subclass whose ops do something else."""


def is_proved(before, after, **options):
    return prove_equivalent(before, after, premises_of(before), **options).proved


def calls(gm, op):
    return gm.graph.find_nodes(op="call_function", target=op)


def may_replace(gm, node, replacement):
    with Rewriter(gm, "value") as rewriter:
        return rewriter.prove(rewriter.plan({node: replacement})).proved


def exported(fn, *args):
    """Torch has worked its sizes out as if each were at least 2, and the program checks none of that."""
    gm = traced(fn, args)
    gm.range_constraints = {}
    return gm


@pytest.mark.parametrize(
    "make",
    [
        lambda: V.as_subclass(Shifted),
        V.to_sparse,
        V.to_mkldnn,
        lambda: torch.nested.nested_tensor([V, V[:2]]),
        lambda: torch.quantize_per_tensor(V, 1.0, 0, torch.qint8),
        lambda: (V * 1j).conj(),
        lambda: (V * 1j).conj().imag,
    ],
    ids=["subclass", "sparse", "mkldnn", "nested", "quantized", "conjugate", "negated"],
)
@pytest.mark.filterwarnings("ignore")
def test_only_a_plain_input_is_modelled(make):
    before, after = (written(fn, [V], runs=False) for fn in (on(clone, clone), clone))
    (x,) = before.graph.find_nodes(op="placeholder")
    x.meta["val"] = V
    assert is_proved(before, after)
    x.meta["val"] = make()
    assert not is_proved(before, after)


def test_the_strides_of_a_kernel_are_inferred_afresh():
    def fn(x):
        return F.avg_pool2d(x, 1).contiguous().view(-1).neg()

    gm = traced(fn, [counting(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)])
    (copy,) = calls(gm, clone)
    copy.args[0].meta["val"] = copy.meta["val"]
    assert not may_replace(gm, copy, copy.args[0])


def test_a_rare_op_is_not_believed_if_any_operand_has_other_strides():
    gm = traced(
        lambda x, y: torch.linalg.cross(x, y).clone(memory_format=torch.contiguous_format).view(-1).neg(), [S, S.t()]
    )
    (copy,) = calls(gm, clone)
    copy.args[0].meta["val"] = copy.meta["val"]
    assert not may_replace(gm, copy, copy.args[0])


def pooled(x):
    return F.avg_pool2d(x[None], 1)[0]


@pytest.mark.parametrize(
    ("fn", "example"),
    [
        (lambda x: pooled(x[:2]), counting(5, 3)),
        (lambda x: pooled(x.t()[:, :2]).t(), counting(5, 3)),
        (lambda x: torch.kthvalue(x[:2], 1).values[:, None], counting(5, 3)),
        (lambda x: first_stride(x) + x.squeeze().neg(), counting(5, 3)),
    ],
)
def test_the_sizes_of_an_op_with_no_meaning_are_tried_at_1(fn, example):
    gm = exported(on(fn, lambda y: y.expand(*y.shape).neg()), example)
    (expand,) = calls(gm, aten.expand.default)
    assert not may_replace(gm, expand, expand.args[0])


def test_equal_calls_across_a_write_have_sizes_of_their_own():
    def fn(x, y):
        first = x.nonzero()
        other = y.nonzero()
        y.zero_()
        return torch.ones_like(first), other, torch.ones_like(x.nonzero()).neg()

    gm = traced(fn, [V, V])
    first, second = calls(gm, aten.ones_like.default)
    assert not may_replace(gm, second, first)


def test_a_call_that_binds_a_size_is_not_removed():
    gm = traced(lambda x: last(x.nonzero(), x.neg()), [V])
    assert not may_replace(gm, *calls(gm, aten.nonzero.default), None)


def test_a_mode_that_the_graph_does_not_state_stops_a_proof():
    def under_autocast(end):
        def fn(x):
            with torch.autocast("cpu", dtype=torch.bfloat16):
                return end(torch.mm(x, x))

        return make_fx(fn, pre_dispatch=True, tracing_mode="fake")(S)

    before, after = under_autocast(lambda y: y.to(torch.float32)), under_autocast(lambda y: y)
    assert tell_apart(before, after, [S]) and not is_proved(before, after)


def holding(fn, op="get_attr", **held):
    """`fn` takes the input and then a node for each thing held."""
    gm = written(lambda x: x, [V])
    (x,), output = gm.graph.find_nodes(op="placeholder"), gm.graph.output_node()
    with gm.graph.inserting_before(output):
        for name, value in held.items():
            setattr(gm, name, value)
        tracer = fx.proxy.GraphAppendingTracer(gm.graph)

        def get(name):
            return fx.Proxy(gm.graph.create_node(op, name, (x,) if op == "call_module" else ()), tracer)

        output.args = (tracer.create_arg(fn(fx.Proxy(x, tracer), get)),)
    gm.recompile()
    return gm


@pytest.mark.filterwarnings("ignore")
def test_a_number_or_a_module_is_not_known_by_its_name():
    before, after = (holding(lambda x, get: aten.mul.Tensor(x, get("scale")), scale=k) for k in (2, 3))
    assert tell_apart(before, after, [V]) and not is_proved(before, after)
    before, after = (holding(lambda x, get: get("f"), "call_module", f=f) for f in (torch.nn.Tanh(), torch.nn.ELU()))
    assert tell_apart(before, after, [V]) and not is_proved(before, after)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("overlap", [True, False])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda x, get: last(get("a").add_(1), neg(get("b"))), lambda x, get: (neg(get("b")), get("a").add_(1))[0]),
        (lambda x, get: last(get("a").add_(1), neg(x)), lambda x, get: (neg(x), get("a").add_(1))[0]),
        (lambda x, get: aten.copy_.default(x, aten.add.Tensor(x, get("a"))), lambda x, get: x.add_(get("a"))),
        (lambda x, get: aten.copy_.default(a := get("a"), aten.add.Tensor(a, x)), lambda x, get: get("a").add_(x)),
        (lambda x, get: last(get("a"), get("b")), lambda x, get: last(get("b"), get("a"))),
        (lambda x, get: aten.zero_.default(get("a")), lambda x, get: aten.zero_.default(get("b"))),
    ],
)
def test_held_tensors_are_apart_by_name_and_may_overlap(before, after, overlap):
    before, after = (holding(fn, a=V, b=V) for fn in (before, after))
    for node in (*before.graph.nodes, *after.graph.nodes):
        if node.op == "call_method":
            node.op, node.target = "call_function", aten.add_.Tensor
    assert not is_proved(before, after, overlap=overlap)


def running(caller, body, *, then=lambda y: y):
    def fn(x, get):
        tracer = x.tracer
        return then(tracer.create_proxy("call_function", caller, (get("body"), x), {}))

    gm = holding(fn, body=written(body, [V]))
    calls(gm, caller)[0].meta["val"] = V
    return gm


def cond(body, x):
    return body(x)


def on_other_strides(body, x):
    return body(x.view(2, 2).t()[0].repeat(4)[::2])


def test_only_the_body_of_a_branch_or_a_loop_is_proved_on_its_own():
    bodies = (
        on(clone, lambda y: neg(aten.as_strided.default(y, [2], [1]))),
        lambda x: neg(aten.slice.Tensor(x, 0, 0, 2)),
    )
    assert is_proved(*(running(cond, body) for body in bodies))
    assert not is_proved(*(running(on_other_strides, body) for body in bodies))


def test_a_body_is_not_proved_on_its_own_where_the_sign_of_a_nan_is_seen():
    before, after = (running(cond, body, then=aten.signbit.default) for body in (neg, lambda x: aten.mul.Tensor(x, -1)))
    assert tell_apart(before, after, [V * torch.nan]) and not is_proved(before, after)


def test_a_snapshot_has_bodies_of_its_own_and_stays_exported():
    gm = running(cond, neg)
    gm.range_constraints = {}
    copy = snapshot(gm)
    calls(copy.body, neg)[0].target = aten.abs.default
    assert calls(gm.body, neg) and hasattr(copy, "range_constraints")


def test_a_detach_stays_on_complex_numbers():
    before, after = (written(fn, [V * 1j]) for fn in (on(aten.detach.default, clone), clone))
    before.graph.find_nodes(op="placeholder")[0].meta["val"] = (V * 1j).requires_grad_()
    assert not is_proved(before, after)


@torch.library.custom_op("doubtful::mul", mutates_args=())
def odd_at(x: torch.Tensor, size: int, odd: int) -> tuple[torch.Tensor, bool]:
    """Two elements, but one where the size is `odd`."""
    return x.new_zeros(1 if size == odd else 2), True


odd_at.register_fake(lambda x, size, odd: (x.new_empty(1 if x.size(0) == odd and size == odd else 2), True))


@pytest.mark.parametrize(("odd", "proved"), [(0, False), (1, False), (-1, True)])
def test_a_size_that_differs_at_just_0_or_just_1(odd, proved):
    gm = exported(lambda x: odd_at(x, x.size(0), odd)[0].expand(2).sum(), V)
    (expand,) = calls(gm, aten.expand.default)
    assert may_replace(gm, expand, expand.args[0]) is proved


def test_the_sizes_of_python_code_cannot_be_tried():
    gm = exported(lambda x: x.new_zeros(2).expand(2).sum(), V)
    (zeros,), (expand,) = calls(gm, aten.new_zeros.default), calls(gm, aten.expand.default)
    zeros.target, zeros.args, zeros.kwargs = lambda x: x[:2], zeros.args[:1], {}
    assert not may_replace(gm, expand, zeros)


def test_torch_is_asked_about_the_very_call():
    assert call_bound(aten.add.Tensor, (V, V, 3)).tolist() == (V * 4).tolist()
    assert call_bound(aten.add.Tensor, (1, 2, 3), lambda *call: call) == (aten.add.Tensor, [1, 2], {"alpha": 3})
    assert not wraps_numbers(torch.ops.doubtful.mul.default)


def layout_of(gm, op):
    with Rewriter(gm, "value") as rewriter:
        return rewriter.layout(calls(gm, op)[-1])


def test_strides_that_follow_from_unknown_ones_are_unknown():
    gm = exported(lambda x, y: torch.special.xlog1py(x.t() + y, y), counting(3, 4), counting(4, 3))
    assert not is_expressible(layout_of(gm, aten.special_xlog1py.default))


def test_the_strides_of_a_reshape_that_may_copy_are_unknown():
    gm = exported(lambda x: x.t().reshape(-1), counting(3, 4))
    (copy,), (flat,) = calls(gm, clone), calls(gm, aten._unsafe_view.default)
    flat.target, flat.args = aten.reshape.default, (copy.args[0], [-1])
    assert not is_expressible(layout_of(gm, aten.reshape.default))


def test_a_size_from_data_is_not_the_size_that_it_is_later_asserted_to_be():
    def fn(x):
        torch._check(x.nonzero().size(0) == x.size(0))
        return x.neg()

    assert str(symbols(*layout_of(traced(fn, [V]), aten.nonzero.default).sizes)) == "[u0]"


def test_sizes_from_data_that_torch_remembers_stay_apart():
    gm = traced(
        lambda x, y: last(x.nonzero(), y.nonzero(), [torch.ones_like(z.nonzero()).sum() for z in (x, y)]), [V, V]
    )
    first, second = calls(gm, aten.ones_like.default)
    assert not may_replace(gm, second, first)


def test_a_squeeze_of_a_size_from_data_has_no_known_rank():
    gm = traced(lambda x: x.nonzero().squeeze().sum(), [V])
    assert layout_of(gm, aten.squeeze.default) is None


def test_an_op_on_what_is_not_modelled_may_do_anything():
    gm = written(lambda x: last(aten.add.Tensor(x, 1), 1), [V])
    gm.graph.find_nodes(op="placeholder")[0].meta["val"] = V.as_subclass(Shifted)
    assert not may_replace(gm, *calls(gm, aten.add.Tensor), None)


def test_keywords_count_by_their_values():
    gm = written(lambda x: aten.add.Tensor(x, x, alpha=2), [V.long()])
    x, total, _ = gm.graph.nodes
    with Rewriter(gm, "value") as rewriter:
        plans = (rewriter.plan({total: Call(aten.add.Tensor, x, x, alpha=k)}) for k in (2, 3, 4, 5))
        assert [rewriter.prove(plan).proved for plan in plans] == [True, False, False, False]


def test_a_body_with_two_callers_is_plain_only_if_both_are():
    def both(body):
        return running(
            cond,
            body,
            then=lambda y: y.tracer.create_proxy(
                "call_function", on_other_strides, tuple(map(y.tracer.proxy, y.node.args)), {}
            ),
        )

    bodies = (
        on(clone, lambda y: neg(aten.as_strided.default(y, [2], [1]))),
        lambda x: neg(aten.slice.Tensor(x, 0, 0, 2)),
    )
    assert not is_proved(*map(both, bodies))


def test_only_a_maximum_with_1_is_dropped_from_a_stride():
    gm = exported(torch.neg, S)
    (x,) = gm.graph.find_nodes(op="placeholder")
    size = x.meta["val"].size(0) - 1
    with x.meta["val"].fake_mode:
        x.meta["val"] = torch.empty_strided((size, size), (torch.sym_max(2, size), 1))
    assert Rewriter(gm, "value").layout(x).strides[0].op == "max"
