"""Recorded sizes and strides that a run does not bear out."""

import pytest
import torch
import torch.nn.functional as F
from pair import differ
from torch.fx.experimental.proxy_tensor import make_fx

from fxproof.passes import optimize
from fxproof.verify import Facts, validate_pass

aten, R = torch.ops.aten, torch.rand
CHANNELS_LAST = R(2, 4, 4, 4).contiguous(memory_format=torch.channels_last)


def traced(fn, *args):
    return make_fx(fn, tracing_mode="symbolic")(*args)


def flattened(x):
    return x.clone(memory_format=torch.contiguous_format).view(-1).sin()


@torch.library.custom_op("fxproof_tests::positives", mutates_args=())
def positives(x: torch.Tensor) -> torch.Tensor:
    return x[x > 0]


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x[x > 0][:3] * 2,
        lambda x: torch.zeros_like(x[x > 0]) + 3,
        lambda x: x.long().bincount()[:4] * 2,
        lambda x: x.nonzero()[:3] * 2,
        lambda x: positives(x)[:3] * 2,
        lambda x: torch.cond(x.sum() > 0, lambda y: y[y > 0] * 1, lambda y: y[y > 1] * 2, (x,))[:3] * 2,
    ],
)
def test_a_trace_on_real_tensors_records_sizes_that_depend_on_data(fn):
    gm = make_fx(fn)(torch.tensor([1.0, 0, 2, 3]))
    assert optimize(gm).errors == []
    assert differ(fn, gm, (torch.tensor([9.0, 8, 7, 6]),)) is None


def test_other_sizes_of_such_a_trace_are_believed():
    gm = make_fx(lambda x: (x.nonzero(), torch.linalg.inv(x)))(torch.eye(3))
    (positions, inverse), facts = gm.graph.output_node().args[0], Facts(gm)
    assert facts.is_static(positions).status == "unknown"
    assert facts.is_static(inverse).value == (3, 3)


@pytest.mark.parametrize(
    ("op", "args"),
    [
        (lambda x, _: x.roll(1, 1), (CHANNELS_LAST, R(2))),
        (lambda g, m: aten.native_dropout_backward(g, m, 2.0), (R(4, 5).t(), R(4, 5).t() > 0.5)),
        (aten.logit_backward.default, (R(4, 5).t(), R(5, 4))),
        (torch.xlogy, (R(5, 5, 10).transpose(1, 2), R(10, 5))),
    ],
)
def test_only_listed_fake_kernels_are_believed_about_strides(op, args):
    def fn(a, b):
        return flattened(op(a, b))

    optimize(gm := traced(fn, *args))
    assert differ(fn, gm, args) is None


def test_a_saved_tensor_may_have_other_strides_than_the_backward_graph_records():
    def fn(x):
        return flattened(F.channel_shuffle(x, 2))

    def gradient(run):
        x = CHANNELS_LAST.clone().requires_grad_()
        return torch.autograd.grad(run(x).sum(), x)[0]

    assert torch.equal(gradient(torch.compile(fn, backend="fxproof_eager")), gradient(fn))


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
def test_no_size_is_read_from_a_tensor_after_it_served_as_out():
    def fn(x, out):
        ones = torch.ones_like(out)
        torch.cat([x, x], out=out)
        return ones * 2 + 1

    optimize(gm := traced(fn, torch.ones(3), torch.empty(4)))
    assert gm(torch.ones(3), torch.empty(4)).shape == (4,)


@pytest.mark.parametrize(("second", "is_right"), [(torch.ones(3), False), (torch.ones(3).int(), True)])
def test_bodies_with_the_same_code_are_proved_apart(second, is_right):
    def fn(p, *xs):
        return [torch.cond(p.sum() * 3 == 23334, lambda x: x * 0, lambda x: x * 3, (x,)) for x in xs]

    def times_zero(gm):
        for body in gm.children():
            for node in body.graph.find_nodes(op="call_function", target=aten.mul.Tensor):
                if node.args[1] == 0:
                    node.target, node.args = aten.zeros_like.default, node.args[:1]
            body.recompile()

    gm = traced(fn, torch.tensor([1, 2]), torch.tensor([1, 2, 3]), second)
    assert validate_pass(times_zero, gm).proved is is_right


@pytest.mark.parametrize("repacked", [lambda d: {"b": d["a"], "a": d["b"]}, lambda d: {"a": (d["a"],), "b": d["b"]}])
def test_results_keep_their_nesting_and_their_names(repacked):
    def fn(x):
        for _ in range(100):  # too long to be run first
            x = x.sin()
        return x, x * 2

    def repack(graph):
        graph.output_node().args = (repacked(graph.output_node().args[0]),)

    gm = traced(fn, torch.ones(3))
    gm.graph.set_codegen(torch.fx.CodeGen())
    gm.graph.output_node().args = (dict(zip("ab", gm.graph.output_node().args[0])),)
    gm.recompile()
    assert not validate_pass(repack, gm).proved


def test_a_view_cannot_be_detached_in_place():
    def in_place(graph):
        for node in graph.find_nodes(op="call_function", target=aten.detach.default):
            node.target = aten.detach_.default

    assert not validate_pass(in_place, traced(lambda x: x.sin().t().detach() * 3, R(3, 4)), effort=0).proved
