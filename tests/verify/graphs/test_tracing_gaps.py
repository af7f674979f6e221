"""Graphs whose own record leaves something out. Each of these was once folded or proved wrongly."""

import operator

import pytest
import torch
import torch.nn.functional as F
from exporting import exported
from pair import differ
from torch._higher_order_ops.map import map as mapped
from torch.export import Dim, export
from torch.fx.experimental.proxy_tensor import make_fx

from fxproof.passes import optimize
from fxproof.verify import validate, validate_pass

aten, R = torch.ops.aten, torch.randn
BATCH = {0: Dim("batch")}


def traced(fn, *args):
    return make_fx(fn, tracing_mode="symbolic")(*args)


def optimized(program):
    optimize(program)
    return program.module() if isinstance(program, torch.export.ExportedProgram) else program


def under_autocast(x):
    y = torch.mm(x, x)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        return torch.mm(x, x).float() + y


def test_autocast_changes_what_ops_mean():
    x = R(4, 4)
    assert differ(under_autocast, optimized(exported(under_autocast, x)), (x,)) is None
    inline = make_fx(under_autocast, pre_dispatch=True, tracing_mode="fake")(x)
    assert differ(under_autocast, optimized(inline), (x,)) is None


def test_so_does_the_default_dtype():
    torch.set_default_dtype(torch.float64)
    try:
        gm = traced(lambda i: (i / 3).float() * 2, torch.tensor([3, 4]))
    finally:
        torch.set_default_dtype(torch.float32)
    assert not optimize(gm).applied


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x.sum(1, keepdim=True).squeeze().reshape(-1) * 2,
        lambda x: F.linear(x[:2], torch.ones(4, 4)).expand(2, 4) * 2,
    ],
)
def test_an_exported_program_stays_right_at_size_one(fn):
    assert differ(fn, optimized(exported(fn, R(3, 4), dims=(BATCH,))), (R(1, 4),)) is None


@pytest.mark.parametrize("copy", [lambda x: x.clone(memory_format=torch.contiguous_format), lambda x: x * 1])
def test_an_exported_program_takes_inputs_with_other_strides(copy):
    def fn(x):
        return copy(x).view(-1) * 2

    assert differ(fn, optimized(exported(fn, R(3, 4))), (R(3, 8)[:, :4],)) is None


def test_the_body_of_a_map_gets_slices_with_other_strides_than_it_records():
    def fn(xs):
        return mapped(lambda x: x.clone(memory_format=torch.contiguous_format).view(-1) * 2, xs[:, :, :2])

    xs = R(3, 4, 5)
    assert torch.equal(optimized(exported(fn, xs))(xs), xs[:, :, :2].flatten(1) * 2)


def test_a_detach_stays_in_a_graph_that_has_yet_to_meet_autograd():
    def dropping(graph):
        for node in graph.find_nodes(op="call_function", target=aten.detach.default):
            node.replace_all_uses_with(node.args[0])

    x = R(3, requires_grad=True)
    assert not validate_pass(dropping, traced(lambda x: x * x.detach(), x)).proved
    assert torch.equal(torch.autograd.grad(optimized(traced(lambda x: x * x.detach(), x))(x).sum(), x)[0], x)


def test_an_assertion_on_an_input_size_does_not_prove_itself():
    def dropping(graph):
        for node in graph.find_nodes(op="call_function", target=aten._assert_scalar.default):
            graph.erase_node(node)

    def fn(x):
        torch._check(x.size(0) % 4 == 0)
        return x * 2

    program = exported(fn, R(8), dims=({0: Dim.AUTO},), prefer_deferred_runtime_asserts_over_guards=True)
    assert not validate_pass(dropping, program.graph_module).proved


def test_no_size_is_read_from_a_tensor_after_its_metadata_changed():
    def fn(x):
        return torch.ones_like(x.nonzero().t_()) * 3 + 1

    assert differ(fn, optimized(traced(fn, R(3, 4))), (R(3, 4),)) is None


def test_two_data_dependent_sizes_differ_across_a_write():
    def fn(x, y):
        first = x.nonzero()
        y.zero_()
        return torch.ones_like(first) * 2, torch.ones_like(x.nonzero()) * 2 + 1

    x = torch.tensor([3, 4])
    assert differ(fn, optimized(traced(fn, x.clone(), x.clone())), (x, x)) is None


def test_a_list_of_indices_is_not_a_tuple():
    def as_tuple(graph):
        for node in graph.find_nodes(op="call_function", target=operator.getitem):
            node.args = (node.args[0], tuple(node.args[1]))

    graphs = []
    torch.compile(lambda x: x[[0, 1]] * 2, backend=lambda gm, _: graphs.append(gm) or gm.forward)(R(3, 3))
    assert validate_pass(as_tuple, graphs[0]).status == "refuted"


def test_graphs_that_unpack_their_arguments_differently_are_not_compared_flat():
    before = traced(lambda d: d["p"] - d["q"], {"p": R(3), "q": R(3)})
    after = traced(lambda d: d["q"] - d["p"], {"q": R(3), "p": R(3)})
    with pytest.raises(ValueError, match="order their arguments differently"):
        validate(before, after)


def test_a_squeeze_of_a_data_dependent_size_has_no_fixed_rank():
    def fn(x):
        return x.nonzero().squeeze().reshape(-1) * 2

    assert differ(fn, optimized(traced(fn, R(3))), (torch.tensor([0.0, 1.0, 0.0]),)) is None


def test_equal_calls_under_different_grad_modes_stay_apart():
    def fn(x):
        with torch.no_grad():
            frozen = x * 3
        return frozen * (x * 3)

    x = R(3, requires_grad=True)
    assert optimized(make_fx(fn, pre_dispatch=True, tracing_mode="fake")(x))(x).requires_grad


def test_an_output_that_updates_a_buffer_sees_the_sign_of_zero():
    class Remembers(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("last", torch.ones(2))

        def forward(self, x):
            inverse = 1 / self.last
            self.last.copy_(x * 2 + 0)
            return inverse

    x = torch.tensor([-0.0, 1.0])
    module = optimized(export(Remembers(), (x,)).run_decompositions())
    module(x)
    assert module(x)[0] == torch.inf


@pytest.mark.parametrize("fn", [lambda x: (x * 2).view(2, 6).clone(), lambda x: (x * 2).t() * 1])
def test_a_compiled_result_can_still_be_changed_in_place(fn):
    x = R(3, 4, requires_grad=True)
    results = (run(x).relu_().sum() for run in (fn, torch.compile(fn, backend="fxproof_eager")))
    assert torch.equal(*(torch.autograd.grad(result, x)[0] for result in results))


def written_through_reshape(x):
    y = x.clone(memory_format=torch.contiguous_format) * 2
    y.reshape(-1).add_(1)
    return y.sum(0)


def unsqueezed_under_another_name(x):
    y = x * 2
    F.dropout(y, 0.5, False).unsqueeze_(0)
    return y.reshape(5, 4) + 1


@pytest.mark.parametrize(
    ("fn", "other"),
    [
        (written_through_reshape, R(4, 5).t()),
        (unsqueezed_under_another_name, R(5, 4)),
        (lambda x: x[:2][:, x[0] > -9].expand(2, -1) * 2, R(1, 4)),
    ],
)
def test_an_exported_program_does_as_before_on_other_inputs(fn, other):
    assert differ(fn, optimized(exported(fn, R(5, 4), dims=({0: Dim.AUTO},))), (other,)) is None


def test_a_conditional_size_leaves_no_node_without_metadata():
    def fn(x):
        y = x.repeat(1, 1)
        z = y[:2][:-1]
        return torch.cat([z[:1], z[1:]]) * torch.ones_like(y), x + 2

    program = exported(fn, torch.arange(20).view(5, 4), dims=({0: Dim.AUTO},))
    assert not optimize(program).errors
    program.validate()


def test_a_detach_stays_for_a_closed_over_tensor():
    w, x = R(3, requires_grad=True), R(3)
    gm = optimized(make_fx(lambda x: (x * w) * (x * w).detach())(x))
    torch.testing.assert_close(torch.autograd.grad(gm(x).sum(), w)[0], x * x * w)


def test_under_exact_an_input_may_be_unaligned():
    def copying(x, w):
        return torch.dot(x.clone(), w)

    assert not optimize(traced(copying, R(67), R(67)), contract="exact").applied
    assert not validate(copying, torch.dot, (R(67), R(67)), contract="exact").proved


def test_a_rare_op_is_not_believed_about_strides():
    def fn(x):
        return F.channel_shuffle(x, 2).clone(memory_format=torch.contiguous_format).view(-1) * 2

    x = R(2, 4, 6, 6).contiguous(memory_format=torch.channels_last)
    assert differ(fn, optimized(traced(fn, x)), (x,)) is None


def test_whether_contiguous_copies_can_depend_on_data():
    def side(copy):
        def fn(x):
            rows = x[x[:, 0] * 3 + x[:, 1] == 23335]
            copy(rows.t()).add_(1)
            return rows

        return fn

    sides = side(torch.Tensor.contiguous), side(lambda x: x.clone(memory_format=torch.contiguous_format))
    assert not validate(*sides, (torch.tensor([[7778, 1]] * 3),)).proved


@pytest.mark.parametrize(
    "op",
    [
        lambda x, row: torch.poisson(x),
        lambda x, row: aten._native_batch_norm_legit_no_training(x, row, row, row, row, 0.1, 1e-5)[0],
    ],
)
def test_a_copy_stays_where_only_the_fake_kernel_keeps_the_operands_strides(op):
    def fn(x, row):
        return op(x.transpose(1, 2), row).transpose(1, 2).clone(memory_format=torch.contiguous_format).view(-1)

    args = torch.rand(2, 4, 3), torch.rand(3)
    assert differ(fn, optimized(traced(fn, *args)), args) is None
