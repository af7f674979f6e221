import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pair import differ
from torch import fx
from torch.fx.passes.infra.pass_base import PassBase, PassResult
from watching import aten, bypass, trace

from fxproof.harness import guarded

RIGHT = {aten.clone.default: torch.clone, aten.alias.default: aten.alias}
WRONG = {aten.neg.default: torch.neg, aten.relu.default: torch.relu}


def drop_all(graph):
    bypass(graph, *RIGHT, *WRONG)


def targets(gm):
    return [node.target for node in gm.graph.nodes if node.op == "call_function"]


def state(gm):
    return [(node, node.name, node.target, node.args, set(node.users), dict(node.meta)) for node in gm.graph.nodes]


@given(st.lists(st.sampled_from([*RIGHT, *WRONG]), min_size=1, max_size=5))
def test_the_proved_rewrites_of_a_pass_stay_and_the_others_are_undone(ops):
    def fn(x):
        return [(RIGHT | WRONG)[op](x + k).sin() for k, op in enumerate(ops, 1)]

    gm = trace(fn, (3,))
    guarded(drop_all)(gm.graph)
    gm.graph.lint()
    assert [op for op in targets(gm) if op in RIGHT | WRONG] == [op for op in ops if op in WRONG]
    gm.recompile()
    assert differ(fn, gm, (torch.linspace(-9, 9, 7),)) is None


def test_new_nodes_stay_only_with_the_rewrite_that_needs_them():
    def as_clone(graph):
        for node in graph.find_nodes(op="call_function", target=aten.repeat.default):
            with graph.inserting_before(node):
                node.replace_all_uses_with(graph.call_function(aten.clone.default, node.args[:1]))
            graph.erase_node(node)

    gm = trace(lambda x: (x.repeat(1), x.repeat(2)), (3,))
    guarded(as_clone)(gm.graph)
    assert [node.target for node in gm.graph.output_node().all_input_nodes] == [aten.clone.default, aten.repeat.default]
    assert len(targets(gm)) == 2


def raising(graph):
    drop_all(graph)
    raise RuntimeError


def specialising(graph):
    bypass(graph, aten.clone.default)
    int(graph.find_nodes(op="placeholder")[0].meta["val"].shape[0])


def scribbling(graph):
    for node in graph.nodes:
        node.meta.clear()
    bypass(graph, aten.neg.default)


@pytest.mark.parametrize("fx_pass", [raising, specialising, scribbling])
def test_a_refused_pass_leaves_nodes_metadata_and_guards_as_they_were(fx_pass):
    gm = trace(lambda x: x.neg().sin().clone().exp(), (3,))
    env = gm.graph.find_nodes(op="placeholder")[0].meta["val"].fake_mode.shape_env
    before, guards = state(gm), list(env.guards)
    guarded(fx_pass)(gm.graph)
    gm.graph.lint()
    assert (state(gm), env.guards, env.replacements, env.frozen) == (before, guards, {}, False)
    assert len(gm.graph.find_nodes(op="call_function", target=aten.neg.default)) == 1


@pytest.mark.parametrize("accept_rounding", [False, True])
def test_rounding_is_let_through_only_when_asked_and_a_lost_nan_or_sign_never(accept_rounding):
    def reassociate(graph):
        inner, outer = graph.find_nodes(op="call_function", target=aten.add.Tensor)
        inner.args, outer.args = (inner.args[1], outer.args[1]), (inner.args[0], inner)

    def times_zero(graph):
        (node,) = graph.find_nodes(op="call_function", target=aten.mul.Tensor)
        node.target, node.args = aten.zeros_like.default, node.args[:1]

    def changed(fx_pass, fn, count):
        gm = trace(fn, *[(3,)] * count)
        before = state(gm)
        guarded(fx_pass, accept_rounding=accept_rounding)(gm.graph)
        return state(gm) != before

    assert changed(reassociate, lambda a, b, c: a + b + c, 3) == accept_rounding
    assert not changed(times_zero, lambda x: x * 0, 1)
    assert not changed(lambda graph: bypass(graph, aten.add.Tensor), lambda x: x.sin() + 0, 1)


@pytest.mark.parametrize(("op", "kept"), [(aten.clone.default, True), (aten.neg.default, False)])
def test_a_pass_that_returns_a_new_module_gives_back_the_old_one_if_refused(op, kept):
    class Copying(PassBase):
        def call(self, gm):
            graph = fx.Graph()
            graph.output(graph.graph_copy(gm.graph, {}))
            bypass(graph, op)
            return PassResult(fx.GraphModule(gm, graph), True)

    gm = trace(lambda x: x.neg().clone().sin(), (3,))
    result = guarded(Copying())(gm)
    assert (result.modified, result.graph_module is not gm, op not in targets(result.graph_module)) == (kept,) * 3


def test_a_held_tensor_that_a_refused_pass_wrote_to_is_put_back():
    held = torch.tensor([1.0, 2.0, 3.0])
    gm = fx.experimental.proxy_tensor.make_fx(lambda x: x * held)(torch.ones(3))
    guarded(lambda gm: gm._tensor_constant0.mul_(2))(gm)
    assert gm(torch.ones(3)).tolist() == held.tolist() == [1, 2, 3]
