import subprocess
import sys

import pytest
import torch
from compiling import REPEAT, UNCACHED, compiled, repeats, watching
from torch._inductor import config
from torch.testing import assert_close

from fxproof.harness._torch_compile import hook_value
from fxproof.harness.backends import POST_GRAD
from fxproof.passes import ProvedPasses
from fxproof.passes.inductor import inductor_can_compile
from fxproof.verify.shapes.shape_env import shape_env_of

aten = torch.ops.aten


def with_hooks(fn, *hooks):
    return compiled(fn, "inductor", post_grad_custom_post_pass=hook_value(POST_GRAD, [*hooks]))


def test_it_folds_as_a_global_option_of_stock_inductor():
    x = torch.randn(4, 5)
    with watching() as seen, config.patch(post_grad_custom_post_pass=ProvedPasses(), **UNCACHED):
        assert_close(torch.compile(repeats, dynamic=True)(x), repeats(x))
    assert seen.applied[REPEAT] == 1


def test_equal_settings_do_not_recompile():
    with watching() as seen:
        for _ in range(2):
            with_hooks(repeats, ProvedPasses([REPEAT]))(torch.randn(4, 5))
    assert len(seen.graphs) == 1


@pytest.mark.parametrize(("options", "listed"), [({"passes": ["nope"]}, REPEAT), ({"contract": "nope"}, "exact")])
def test_an_unknown_name_is_refused_at_once(options, listed):
    with pytest.raises(ValueError, match=f"(?s)nope.*{listed}"):
        ProvedPasses(**options)


def test_an_unsupported_torch_gets_one_message():
    code = "import torch; torch.__version__ = '2.9.1'; from fxproof.passes import ProvedPasses"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stderr.splitlines()[-1] == "ImportError: fxproof works with torch 2.10 to 2.13, and this is torch 2.9.1"


def test_no_guard_is_added_and_later_ones_are_not_lost():
    """`a` and `b` are equal as traced, so proposals to swap one for the other get as far as the verifier."""

    def fn(x, y):
        a, b = x.shape[0], y.shape[0]
        return torch.cat([x, y])[:a].repeat(1, 1) @ torch.cat([y, x])[:b].t()

    def hook(graph):
        env = shape_env_of(graph.owning_module)
        before = list(env.guards), dict(env.var_to_range), dict(env.replacements)
        ProvedPasses()(graph)
        assert (env.guards, env.var_to_range, env.replacements) == before
        x, y = (node.meta["val"] for node in graph.find_nodes(op="placeholder") if torch.is_tensor(node.meta["val"]))
        with x.fake_mode:
            aten.expand.default(x, y.shape)
        assert len(env.guards) > len(before[0])

    x, y = torch.randn(4, 5), torch.randn(4, 5)
    with watching() as seen, torch.fx.experimental._config.patch(use_duck_shape=False):
        assert_close(with_hooks(fn, hook)(x, y), fn(x, y))
    assert seen.applied


@pytest.mark.no_verify_rewrites
def test_a_graph_left_unsorted_and_without_metadata_is_folded():
    def careless(graph):
        (repeat,) = graph.find_nodes(op="call_function", target=aten.repeat.default)
        with graph.inserting_before(graph.output_node()):
            late = graph.call_function(aten.neg.default, (repeat.args[0],))
        repeat.update_arg(0, late)

    x = torch.randn(4, 5)
    with watching() as seen:
        assert_close(with_hooks(repeats, careless, ProvedPasses())(x), repeats(-x))
    assert seen.applied[REPEAT] == 1
    assert not seen.errors


def test_a_lowering_patterns_node_is_left_as_it_is():
    def fn(x, scale):
        return torch.cat(x.split([2, 4], 1), 1) * scale.repeat(1, 6)

    def lowered(graph):
        found.append([(n, n.meta["val"]) for n in graph.nodes if hasattr(n.target, "_inductor_lowering_function")])

    found, args = [], (torch.randn(4, 6), torch.randn(4, 1))
    with watching() as seen:
        fast = compiled(
            fn, "inductor", False, post_grad_custom_post_pass=hook_value(POST_GRAD, [lowered, ProvedPasses(), lowered])
        )
        assert_close(fast(*args), fn(*args))
    ((node, val),), ((same_node, same_val),) = found
    assert node is same_node and val is same_val
    assert seen.applied[REPEAT] == 1


def test_new_nodes_inherit_provenance_and_nothing_else():
    def mark(graph):
        graph.find_nodes(op="call_function", target=aten.repeat.default)[0].meta["private"] = True

    def find(graph):
        found.extend(node.meta for node in graph.find_nodes(op="call_function", target=aten.expand.default))

    found = []
    with watching():
        with_hooks(repeats, mark, ProvedPasses(), find)(torch.randn(4, 5))
    (meta,) = found
    assert ".repeat(1, 3)" in meta["stack_trace"]
    assert "private" not in meta


def read_through_an_expand(a, b, rows):
    x = a @ b
    old = x[1:2].repeat(3, 1)
    new = x.index_put((rows,), torch.tensor(7.0))
    return new, new * old


def read_through_a_copying_reshape(a, b, rows):
    x = a @ b
    old = x.t().reshape(-1)
    new = x.index_put((rows,), torch.tensor(7.0))
    return new, old * new.sum()


def merged_then_written(a, b, rows):
    return [(a @ b).index_put((rows,), torch.tensor(fill)) for fill in (7.0, 8.0)]


@pytest.mark.parametrize(
    ("fn", "fold"),
    [(read_through_an_expand, REPEAT), (read_through_a_copying_reshape, None), (merged_then_written, "cse")],
)
def test_reinplacing_overwrites_nothing_that_is_still_read(fn, fold):
    args = torch.randn(3, 4), torch.randn(4, 5), torch.tensor([1])
    with watching() as seen:
        assert_close(compiled(fn, dynamic=False)(*args), fn(*args))
    assert fold is None or seen.applied[fold]


def test_outputs_keep_eagers_strides():
    def fn(x):
        return x.t().contiguous(), x[:, :1].repeat(1, 3), x.t().unsqueeze(0).sum(0), x.t().clone()

    x = torch.randn(4, 5)
    with watching():
        assert_close(compiled(fn)(x), fn(x), check_stride=True)


def test_no_op_is_emitted_that_inductor_cannot_lower():
    def rolls(x):
        return torch.cat([x[1:], x[:1]])

    x = torch.randn(4, 5)
    with watching():
        assert_close(compiled(rolls)(x), rolls(x))


def test_which_new_nodes_inductor_can_compile():
    assert inductor_can_compile(aten.clone.default, is_kernel=True)
    assert inductor_can_compile(aten.reshape.default, is_kernel=False)
    assert not inductor_can_compile(aten.reshape.default, is_kernel=True)
    assert not inductor_can_compile(aten.roll.default, is_kernel=True)
