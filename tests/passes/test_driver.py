"""The driver: what it refuses, what it survives, and the kinds of graph that it takes."""

import io
import os
import signal
import subprocess
import sys

import pytest
import torch
from folding import aten, count, folded, iota, tensors, trace
from hypothesis import given
from hypothesis import strategies as st
from pair import differ
from torch.export import Dim, export

from fxproof.passes import Call, Outcome, driver, optimize, registry, rule
from fxproof.passes.observers import observing
from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.query import Answer
from fxproof.verify.rewriting import Rewriter
from fxproof.verify.shapes.shape_env import shape_env_of

pytestmark = pytest.mark.no_verify_rewrites


@pytest.fixture
def own_rules(monkeypatch):
    registry.pass_names()
    monkeypatch.setattr(registry, "_rules", dict(registry._rules))


def state(gm):
    env = shape_env_of(gm)
    nodes = [(n, n.name, n.target, n.args, {k: id(x) for k, x in n.meta.items()}) for n in gm.graph.nodes]
    return nodes, gm.code, list(env.guards), dict(env.var_to_range), dict(env.replacements)


def foldable(x):
    return (x[0 : x.shape[0]].clone().view(-1).view(x.shape) * 1).exp() + x.exp()


def test_wrong_rules_are_never_applied(own_rules):
    @rule(aten.slice.Tensor)
    def every_slice_is_full(x, *bounds):
        return x

    @rule(aten.mul.Tensor)
    def times_zero(x):
        return Call(aten.zeros_like.default, x)

    gm = trace(lambda x: (x[:-1] + 1, x * 0), "f:n,m")
    before = state(gm)
    audit = optimize(gm, ["every_slice_is_full", "times_zero"])
    assert [(r.pass_name, r.verdict.part) for r in audit.skipped] == [
        ("every_slice_is_full", "shape"),
        ("times_zero", "value"),
    ]
    assert state(gm) == before


def test_nothing_changes_when_z3_answers_unknown(monkeypatch):
    gm = trace(foldable, "f:n,m")
    before = state(gm)
    unknown = lambda self, goal, given=(), effort=1: Answer(self._query(goal, given, 1), proved=False, exhausted=True)
    monkeypatch.setattr(Premises, "entails", unknown)
    audit = optimize(gm)
    assert audit.applied == []
    assert Outcome.OUT_OF_BUDGET in [remark.outcome for remark in audit.skipped]
    assert state(gm) == before


def test_a_proposal_that_holds_only_as_traced_leaves_everything_as_it_was():
    gm = trace(lambda m: m & (iota(m.shape[1]) < 100), "b:n,m")
    before = state(gm)
    audit = optimize(gm, ["fold_masks"])
    assert [remark.outcome for remark in audit.skipped] == [Outcome.FALSE_FOR_SOME_SIZE]
    assert state(gm) == before


def test_a_rule_that_raises_costs_one_fold(own_rules):
    @rule(aten.exp)
    def broken(x):
        raise KeyError("oops")

    gm = trace(foldable, "f:n,m")
    audit = optimize(gm)
    assert {(r.pass_name, r.outcome) for r in audit.errors} == {("broken", Outcome.ERROR)}
    assert "KeyError: 'oops'" in audit.errors[0].verdict.reason
    assert count(gm, aten.clone) == 0


def test_a_verifier_that_raises_costs_one_fold(monkeypatch):
    prove = Rewriter.prove

    def failing(self, plan):
        return 1 / 0 if any(node.target is aten.clone.default for node in plan.replacements) else prove(self, plan)

    monkeypatch.setattr(Rewriter, "prove", failing)
    gm = trace(foldable, "f:n,m")
    assert [remark.pass_name for remark in optimize(gm, ["fold_clone", "fold_slice"]).errors] == ["fold_clone"]
    assert (count(gm, aten.clone), count(gm, aten.slice)) == (1, 0)


def test_bad_arguments_name_the_valid_ones():
    gm = trace(foldable, "f:n,m")
    with pytest.raises(ValueError, match=r"unknown pass 'fold_slices'.*fold_slice, "):
        optimize(gm, ["fold_slices"])
    with pytest.raises(ValueError, match="exact, value, fast"):
        optimize(gm, contract="loose")
    with pytest.raises(TypeError, match="GraphModule or an ExportedProgram"):
        optimize(foldable)
    with pytest.raises(TypeError, match="takes the ops to match"):
        rule(foldable)


@pytest.mark.parametrize(("listed", "slices", "clones"), [("fold_slice, npu_only", 1, 0), ("all", 1, 1), ("", 0, 0)])
def test_shut_down_list(monkeypatch, listed, slices, clones):
    monkeypatch.setenv("SHUT_DOWN_FX_PASS_LIST", listed)
    gm, audit = folded(lambda x: x[0 : x.shape[0]].exp() + x.clone(), "f:n,m")
    assert (count(gm, aten.slice), count(gm, aten.clone)) == (slices, clones)
    if "fold_slice" in listed:
        assert [r.pass_name for r in audit.skipped if r.outcome is Outcome.SWITCHED_OFF] == ["fold_slice"]


@pytest.mark.parametrize("value", ["0", "false", "OFF"])
def test_dynamic_switch_leaves_symbolic_sizes_alone(monkeypatch, value):
    monkeypatch.setenv("NPU_INDUCTOR_DYNAMIC_FX_PASS", value)
    symbolic, static = (trace(foldable, "f:n,m", mode) for mode in ("symbolic", "fake"))
    audit = optimize(symbolic)
    assert audit.applied == []
    assert Outcome.SWITCHED_OFF in [remark.outcome for remark in audit.skipped]
    assert optimize(static).applied


def test_fingerprint_follows_rules_and_switches(own_rules, monkeypatch):
    prints = [registry.fingerprint(), registry.fingerprint(["cse"])]
    rule(aten.neg, name="mine")(lambda x: x)
    prints.append(registry.fingerprint())
    for switch, value in [("SHUT_DOWN_FX_PASS_LIST", "cse"), ("NPU_INDUCTOR_DYNAMIC_FX_PASS", "0")]:
        monkeypatch.setenv(switch, value)
        prints.append(registry.fingerprint())
    assert len(set(prints)) == len(prints)


def test_a_back_end_can_refuse_an_op():
    turned = lambda x: torch.cat([x[1:], x[:1]])
    gm, audit = folded(turned, "f:n,m", ["cat_to_view_pass"], can_emit=lambda op, _: op is not aten.roll.default)
    assert count(gm, aten.roll) == 0
    assert "cannot compile aten.roll" in audit.skipped[0].verdict.reason


def test_outputs_that_are_not_final_see_the_sign_of_zero():
    left = [count(folded(lambda x: x + 0, "f:n,m", final_outputs=final)[0], aten.add) for final in (True, False)]
    assert left == [0, 1]


def test_an_unsorted_graph_is_sorted_first():
    gm = trace(foldable, "f:n,m")
    (clone,) = gm.graph.find_nodes(op="call_function", target=aten.clone.default)
    gm.graph.output_node().prepend(clone)
    assert optimize(gm).errors == []
    assert count(gm, aten.clone) == 0
    assert differ(foldable, gm, tensors("f:n,m")) is None


def test_observers_see_the_graph_before_and_after():
    seen = []

    class Observer:
        def started(self, gm):
            seen.append(count(gm, aten.clone))

        def attempted(self, remark, rewriter):
            seen.append(remark.outcome)

        def finished(self, gm, audit):
            seen.append(count(gm, aten.clone))

    with observing(Observer()):
        folded(foldable, "f:n,m", ["fold_clone"])
    assert seen == [1, Outcome.APPLIED, 0]


def test_past_the_budget_the_rest_is_left_and_the_audit_says_so(monkeypatch):
    monkeypatch.setattr(driver, "VISITS_PER_NODE", 0.5)
    gm, audit = folded(lambda x: x.clone().exp().clone().exp().clone().exp().clone().exp(), "f:n,m")
    assert 0 < count(gm, aten.clone) < 4
    assert [remark.outcome for remark in audit.skipped] == [Outcome.OUT_OF_BUDGET]
    assert "left unfolded" in audit.skipped[0].verdict.reason


@pytest.mark.parametrize("during", ["prove", "apply"])
def test_ctrl_c_leaves_the_graph_whole(monkeypatch, during):
    step, calls = getattr(Rewriter, during), []

    def interrupted(self, plan):
        calls.append(plan)
        if len(calls) == 2:
            signal.raise_signal(signal.SIGINT)
        return step(self, plan)

    monkeypatch.setattr(Rewriter, during, interrupted)
    gm = trace(foldable, "f:n,m")
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            optimize(gm)
    finally:
        signal.signal(signal.SIGINT, handler)
    gm.graph.lint()
    assert (count(gm, aten.slice), count(gm, aten.clone)) == (0, during == "prove")
    assert "slice" not in gm.code
    assert differ(foldable, gm, tensors("f:n,m")) is None


def test_data_dependent_sizes():
    def picked(x):
        rows = x[(x[:, 0] > 0).nonzero()[:, 0]]
        return rows[0 : rows.shape[0]].clone().expand(rows.shape).exp()

    gm, _ = folded(picked, "f:n,m")
    assert (count(gm, aten.nonzero), count(gm, aten.clone), count(gm, aten.expand)) == (1, 0, 0)


class Module(torch.nn.Module):
    def __init__(self, fn):
        super().__init__()
        self.fn = fn

    def forward(self, x):
        return self.fn(x)


def exported(fn, **limits):
    return export(Module(fn), tensors("f:n,m"), dynamic_shapes=({0: Dim("rows", **limits)},))


@pytest.mark.parametrize("whole", [True, False])
def test_an_exported_program_stays_valid_and_can_be_saved(whole):
    def fn(x):
        return foldable(x), x.cos().clone(), x.unsqueeze(0).unsqueeze(0), x.shape[0] * 1

    program = exported(fn)
    audit = optimize(program if whole else program.graph_module)
    assert audit.errors == []
    assert count(program.graph_module, aten.clone) == 0
    program.validate()
    torch.export.save(program, saved := io.BytesIO())
    assert differ(fn, torch.export.load(saved).module(), tensors("f:n,m", n=9)) is None


def test_an_exported_where_may_have_a_number_for_a_branch():
    program = exported(lambda x: torch.where(torch.arange(x.shape[1]) >= 0, x, 0).exp())
    optimize(program)
    assert count(program.graph_module, aten.where) == 0


def test_an_exported_detach_still_stops_the_gradient():
    program = exported(lambda x: x.detach() * x)
    optimize(program)
    x = torch.ones(5, 7, requires_grad=True)
    program.module()(x).sum().backward()
    assert x.grad.eq(1).all()


@pytest.mark.parametrize(("limits", "narrowed"), [({}, False), ({"max": 1024}, True)])
def test_narrowing_uses_an_exported_range(limits, narrowed):
    program = exported(lambda x: torch.arange(x.shape[0]).unsqueeze(1) * 3 < x, **limits)
    optimize(program)
    assert ("int32" in program.graph_module.code) is narrowed


@pytest.mark.parametrize("subgraphs", [True, False])
def test_cond_bodies_are_folded_and_their_outputs_are_not_final(subgraphs):
    def fn(x):
        return torch.cond(x.sum() > 0, lambda y: y.clone().neg() + 0, lambda y: y.exp(), (x,)).reciprocal()

    program = exported(fn)
    assert optimize(program, subgraphs=subgraphs).errors == []
    body = program.graph_module.true_graph_0
    assert (count(body, aten.clone), count(body, aten.add)) == (not subgraphs, 1)
    assert differ(fn, program.module(), (torch.tensor([[0.0] + [1.0] * 6] * 3),)) is None


@pytest.mark.parametrize("ops", [(aten.clone.default,), (aten.t.default, aten.neg.default)])
def test_a_chain_5000_deep(ops):
    gm = trace(lambda x: x.exp(), "f:n,m")
    (last,) = gm.graph.find_nodes(op="call_function", target=aten.exp.default)
    with gm.graph.inserting_before(last):
        for k in range(5000):
            last.args = (gm.graph.call_function(ops[k % len(ops)], last.args),)
    audit = optimize(gm)
    assert [remark for remark in audit.skipped if remark.pass_name == "optimize"] == audit.errors == []
    assert count(gm, ops[0].overloadpacket) < 10


STEPS = [
    lambda x, y: x.clone(),
    lambda x, y: x.t().contiguous().t(),
    lambda x, y: x.t().neg().t(),
    lambda x, y: x.reshape(-1).abs().view(x.shape),
    lambda x, y: x.unsqueeze(1).sum(1),
    lambda x, y: torch.cat([x[:1], x[1:]]),
    lambda x, y: torch.cat([x, y])[: x.shape[0]],
    lambda x, y: x * 1 + torch.zeros_like(y),
    lambda x, y: x + y,
    lambda x, y: x.add_(1),
    lambda x, y: x.int().long(),
    lambda x, y: x[torch.arange(x.shape[0])],
]


@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(1, 3), st.integers(1, 3)), min_size=1, max_size=6))
def test_any_program_keeps_its_meaning_and_reaches_a_fixed_point(steps):
    def program(x):
        values = [x] * 3
        for step, a, b in steps:
            values.append(step(values[-a], values[-b]))
        return values[-1], values[-2]

    gm = trace(program, "i:n,m", "fake")
    audit = optimize(gm)
    assert audit.errors == []
    assert all(remark.verdict.proved and remark.change.saves > (0, 0, 0, 0) for remark in audit.applied)
    assert differ(program, gm, tensors("i:n,m")) is None
    assert optimize(gm).applied == []


def test_the_result_does_not_depend_on_hash_order(request):
    script = """if True:
        import torch
        from folding import folded
        def fn(x, y):
            z = torch.cat([x * y, y * x], 1)
            return z[:, : x.shape[1]].t().t().unsqueeze(0).unsqueeze(0) + x.clone(), torch.cat([z, x], 1)
        gm, audit = folded(fn, "f:n,m f:n,m")
        print(gm.code, [(remark.pass_name, remark.node) for remark in audit.applied + audit.skipped])
    """
    cases = request.config.rootpath / "tests" / "cases"
    runs = [
        subprocess.run(
            [sys.executable, "-c", script],
            env=os.environ | {"PYTHONHASHSEED": seed},
            cwd=cases,
            capture_output=True,
            check=True,
        ).stdout
        for seed in "12"
    ]
    assert runs[0] == runs[1]
