import copy
import operator

import pytest
import torch
import torch.nn.functional as F
from near_misses import R
from pair import differ
from torch import fx
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.infra.pass_base import PassBase, PassResult

from fxproof.verify import Cause, Part, Status, Verdict, validate_pass
from fxproof.verify.shapes.shape_env import shape_env_of
from fxproof.verify.snapshots import snapshot
from fxproof.verify.validating import graph_validation
from fxproof.verify.validating.graph_validation import validate_graphs

aten = torch.ops.aten


def symbolic(fn, *args, **options):
    return make_fx(fn, tracing_mode="symbolic", **options)(*args)


def from_dynamo(fn, *args):
    graphs = []
    torch._dynamo.reset()
    torch.compile(fn, backend=lambda gm, _: graphs.append(gm) or gm, dynamic=True, fullgraph=True)(*args)
    return graphs[0]


def calls(graph, target):
    return [node for node in graph.nodes if node.target == target]


def dropping(target):
    def drop(graph):
        for node in calls(graph, target):
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)

    return drop


def retargeting(old, new):
    def retarget(graph):
        for node in calls(graph, old):
            node.target = new

    return retarget


def test_a_right_pass_is_proved_and_a_wrong_one_is_named_with_its_nodes_and_line():
    def forward(x):
        return x.clone().relu() * 2

    gm = from_dynamo(forward, R(3, 4))
    code = gm.code
    assert validate_pass(dropping("clone"), gm).proved
    verdict = validate_pass(dropping("relu"), gm)
    assert verdict.status == "refuted" and verdict.pass_name == "drop" and "relu" in verdict.nodes
    assert verdict.source == f"{__file__}:{forward.__code__.co_firstlineno + 1}"
    assert verdict.reason.startswith("drop on relu") and verdict.source in verdict.reason
    gm(*verdict.counterexample.inputs)
    gm.recompile()
    assert gm.code == code


def test_each_way_to_write_a_pass():
    class Edits(PassBase):
        def call(self, graph_module):
            dropping(aten.relu.default)(graph_module.graph)
            return PassResult(graph_module, True)

    def annotated(target: fx.GraphModule):
        dropping(aten.relu.default)(target.graph)

    def returns_graph(graph):
        dropping(aten.relu.default)(graph := copy.deepcopy(graph))
        return graph

    gm = make_fx(lambda x: x.relu() * 2, tracing_mode="fake")(R(3))
    for fx_pass in (Edits(), annotated, lambda gm: annotated(gm), returns_graph):
        assert validate_pass(fx_pass, gm).status == "refuted"
    assert validate_pass(lambda graph: None, gm).proved


def test_a_pass_that_adds_a_guard_is_reported_and_the_shape_env_is_untouched():
    def guarding(act):
        def fx_pass(graph):
            if graph.find_nodes(op="placeholder")[0].meta["val"].size(0) < 100:
                act(graph)

        return fx_pass

    gm = symbolic(lambda x: x.clone().clamp(max=x.size(0) % 100 - x.size(0) + 2**40), R(3, dtype=torch.int64) * 0)
    env = shape_env_of(gm)
    state = (list(env.guards), dict(env.var_to_range), dict(env.replacements))
    verdict = validate_pass(guarding(dropping(aten.clone.default)), gm)
    assert (verdict.status, verdict.part) == ("unknown", Part.BOUND) and "adds the guard" in verdict.reason
    verdict = validate_pass(guarding(retargeting(operator.mod, min)), gm)
    assert verdict.status == "refuted" and "adds the guard" in verdict.reason
    assert (env.guards, env.var_to_range, env.replacements) == state


def test_a_pass_that_raises():
    verdict = validate_pass(lambda graph: graph.no_such_thing, symbolic(lambda x: x * 2, R(3)))
    assert verdict.cause is Cause.MALFORMED and "raises AttributeError" in verdict.reason


def test_a_pass_that_leaves_a_use_before_its_definition():
    def swap(graph):
        calls(graph, aten.neg.default)[0].prepend(calls(graph, aten.mul.Tensor)[0])

    verdict = validate_pass(swap, symbolic(lambda x: -x * 2, R(3)))
    assert verdict.status == "refuted" and "malformed" in verdict.reason


def test_a_pass_that_leaves_a_symbol_unbound():
    def bake(graph):
        (node,) = calls(graph, aten.view.default)
        node.args = (node.args[0], list(node.meta["val"].shape))

    verdict = validate_pass(bake, symbolic(lambda x: x.view(-1), R(3, 4)))
    assert (verdict.status, verdict.part) == ("refuted", Part.BOUND) and "unbound" in verdict.reason


def test_a_pass_cannot_reach_the_tensors_that_the_graph_holds():
    weight = torch.ones(3)
    gm = symbolic(lambda x: x.clone() * weight, R(3), _allow_non_fake_inputs=True)
    assert validate_pass(dropping(aten.clone.default), gm).proved
    assert validate_pass(lambda gm: gm._tensor_constant0.mul_(2), gm).status == "refuted"
    assert weight.tolist() == [1, 1, 1]


def test_a_pre_grad_pass_must_keep_gradients_flowing():
    gm = from_dynamo(lambda x, y: x.clone() * y.detach(), R(3).requires_grad_(), R(3).requires_grad_() * 2)
    assert validate_pass(dropping("clone"), gm).proved
    for fx_pass in (retargeting("clone", "detach"), dropping("detach")):
        verdict = validate_pass(fx_pass, gm)
        assert verdict.status == "refuted" and "grad" in verdict.reason


def test_a_float_argument_is_fixed_only_where_the_compiler_will_fix_it():
    gm = from_dynamo(lambda x, p, k: F.dropout(x.clone(), p, False) * k, R(3), 0.25, 1.0)
    verdict = validate_pass(dropping("clone"), gm)
    assert verdict.proved and [condition.partition(" == ")[2] for condition in verdict.assumed] == ["0.25"]
    assert validate_pass(dropping(operator.mul), gm).status == "refuted"


def test_lowering_may_not_narrow_the_claim():
    def first_eight(graph):
        calls(graph, aten.alias.default)[0].target = lambda x: x[:8]

    gm = symbolic(lambda x: aten.alias(x) * 2, R(4))
    sliced = snapshot(gm)
    first_eight(sliced.graph)
    assert validate_graphs(sliced, gm).counterexample.inputs[0].shape == (9,)


def test_a_pass_gets_its_own_submodules():
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.LeakyReLU(0.5))
    gm = fx.symbolic_trace(model)
    gm.graph.find_nodes(op="placeholder")[0].meta["val"] = FakeTensorMode().from_tensor(R(2, 3))
    assert "did not change" in validate_pass(lambda graph: None, gm).reason
    verdict = validate_pass(lambda gm: setattr(gm.get_submodule("1"), "negative_slope", 0.25), gm)
    assert verdict.status == "refuted" and model[1].negative_slope == 0.5


def test_an_assertion_that_only_the_shape_env_knows_limits_the_search():
    def forward(x):
        rows = x.nonzero()
        torch._check(rows.size(0) <= 3)
        return aten.slice(rows, 0, 0, 3) * 2

    assert (
        validate_pass(dropping(aten.slice.Tensor), symbolic(forward, torch.eye(3)[0]), recheck=True).status != "refuted"
    )


def test_an_exported_program_is_tried_at_sizes_0_and_1():
    class Squeezes(torch.nn.Module):
        def forward(self, x):
            return x.amax(0) + aten.slice(x, 0, 0, 2).sum(0)

    def second_row(graph):
        (node,) = calls(graph, aten.amax.default)
        with graph.inserting_before(node):
            graph.call_function(aten.select.int, (node.args[0], 0, 1))

    program = torch.export.export(Squeezes(), (R(4, 3),), dynamic_shapes=({0: torch.export.Dim.AUTO},))
    verdict = validate_pass(second_row, program.graph_module)
    assert verdict.status == "refuted" and verdict.counterexample.inputs[0].size(0) == 1


class TestWholeModels:
    @staticmethod
    def model(ids, table, weight):
        x = F.embedding(ids, table)
        for _ in range(12):
            x = F.gelu(x.clone() @ weight, approximate="tanh") / 3 + x.softmax(-1).tanh()
        return x

    @pytest.fixture(scope="class")
    @classmethod
    def gm(cls):
        return symbolic(lambda *args: cls.model(*args), R(3, 5, dtype=torch.int64), R(11, 4), R(4, 4))

    def edited(self, gm, target, edit):
        after = snapshot(gm)
        edit(calls(after.graph, target)[-1])
        after.recompile()
        return after

    def test_a_right_change_is_proved_without_a_run(self, gm):
        verdict = validate_pass(dropping(aten.clone.default), gm)
        assert verdict.proved and verdict.runs == 0
        assert validate_pass(dropping(aten.clone.default), gm, recheck=True).runs > 0

    def test_a_wrong_change_is_refuted_with_arguments_for_the_whole_graph(self, gm):
        after = self.edited(gm, aten.gelu.default, lambda node: node.update_kwarg("approximate", "none"))
        verdict = validate_graphs(gm, after, gross=True)
        assert verdict.status == "refuted" and not verdict.rounding_only and "gelu_11" in verdict.nodes
        assert differ(gm, after, verdict.counterexample.inputs)
        assert "gelu_11" in verdict.counterexample.parting

    def test_rounding_is_a_class_of_its_own(self, gm):
        def by_reciprocal(node):
            node.target, node.args = aten.mul.Tensor, (node.args[0], 1 / 3)

        assert validate_graphs(gm, self.edited(gm, aten.div.Tensor, by_reciprocal), gross=True).rounding_only

    def test_a_difference_that_no_input_reaches_refutes_nothing(self, gm, monkeypatch):
        def of_absolute(node):  # what softmax gives is never negative
            with node.graph.inserting_before(node):
                node.args = (node.graph.call_function(aten.abs.default, node.args),)

        undecided = Verdict(Status.UNKNOWN, "not tried", cause=Cause.BUDGET)
        monkeypatch.setattr(graph_validation, "prove_equivalent", lambda *args, **options: undecided)
        verdict = validate_graphs(gm, self.edited(gm, aten.tanh.default, of_absolute))
        assert verdict.status == "unknown" and "on their own differ" in verdict.reason


def test_options_for_passes_inside_a_compile():
    before, after = symbolic(lambda x: x.t() * 2, R(3, 4)), symbolic(lambda x: (x.t() * 2).contiguous(), R(3, 4))
    assert validate_graphs(before, after).part is Part.LAYOUT
    assert validate_graphs(before, after, output_strides=False).proved
    before, after = symbolic(lambda x: x + 0, R(3)), symbolic(lambda x: x.clone(), R(3))
    assert validate_graphs(before, after).proved
    assert validate_graphs(before, after, final_outputs=False).status == "refuted"
    before = symbolic(lambda x, y: (x.add_(1), y * 2)[1], R(3), R(3))
    after = symbolic(lambda x, y: (y * 2, x.add_(1))[0], R(3), R(3))
    assert validate_graphs(before, after).status == "refuted"
    assert validate_graphs(before, after, overlap=False).status != "refuted"


def test_a_node_that_only_inductor_can_run_is_unknown():
    def lowering(x):
        raise AssertionError("takes Inductor's values")

    lowering._inductor_lowering_function = True
    verdict = validate_pass(retargeting(aten.neg.default, lowering), symbolic(lambda x: -x, R(3)))
    assert verdict.status == "unknown" and verdict.runs == 0


def test_a_snapshot_is_sorted_and_keeps_names_and_metadata():
    gm = symbolic(lambda x: -x * 2 + x.sin(), R(3))
    names = [node.name for node in gm.graph.nodes]
    calls(gm.graph, aten.neg.default)[0].prepend(calls(gm.graph, aten.mul.Tensor)[0])
    copy = snapshot(gm)
    assert [node.name for node in copy.graph.nodes] == names and shape_env_of(copy) is shape_env_of(gm)
    assert torch.equal(copy(R(5)), -R(5) * 2 + R(5).sin())
