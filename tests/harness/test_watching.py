"""Which pass is held to which change, for passes that are named by a decorator."""

import functools
import inspect
import runpy
from contextlib import nullcontext

import pytest
import torch
from torch import fx
from torch.fx.passes.infra.pass_base import PassBase, PassResult
from watching import aten, bypass, rulings, seen, trace

from fxproof.harness import watched
from fxproof.passes import optimize, registry, rule
from fxproof.verify import validate_pass


@watched
def drop_clones(graph):
    bypass(graph, aten.clone.default)


@watched
def drop_slices(graph):
    bypass(graph, aten.slice.Tensor)


def cloned_slice(x):
    return x.clone()[:, :-1].sin()


def test_a_wrong_rewrite_has_a_reproducer_that_fails(tmp_path):
    with seen(tmp_path) as tally:
        drop_slices(trace(cloned_slice, (3, 4)).graph)
    (finding,) = tally.findings
    assert (finding.ruling, tally.graphs) == ("refuted", 1)
    assert "shape" in finding.counterexample and "slice_1" in finding.nodes
    with pytest.raises(AssertionError):
        runpy.run_path(finding.reproducer)["test_rewrite"]()


def test_a_rewrite_that_is_right_only_at_the_traced_size_is_refuted(tmp_path):
    @watched
    def trust_hints(graph):
        for node in graph.find_nodes(op="call_function", target=aten.sym_size.int):
            node.replace_all_uses_with(node.meta["val"].node.hint)

    with seen(tmp_path) as tally:
        trust_hints(trace(lambda x: x + x.shape[0], (3, 4)).graph)
    assert rulings(tally) == [("trust_hints", "refuted")]


def test_a_pass_that_changes_nothing_is_no_rewrite(tmp_path):
    with seen(tmp_path) as tally:
        drop_slices(trace(torch.sin, (3,)).graph)
    assert (tally.graphs, tally.findings) == (1, [])


def test_each_of_several_nested_passes_answers_for_its_own_change(tmp_path):
    @watched
    def pipeline(graph):
        drop_clones(graph)
        drop_slices(graph)
        bypass(graph, aten.alias.default)

    with seen(tmp_path) as tally:
        pipeline(trace(lambda x: aten.alias(cloned_slice(x)).cos(), (3, 4)).graph)
    assert rulings(tally) == [("drop_clones", "proved"), ("drop_slices", "refuted"), ("pipeline", "proved")]


def test_a_pass_may_call_another_while_its_work_is_half_done(tmp_path):
    @watched
    def there_and_back(graph):
        (node,) = graph.find_nodes(op="call_function", target=aten.sin.default)
        node.target = aten.cos.default
        drop_clones(graph)
        node.target = aten.sin.default

    with seen(tmp_path) as tally:
        there_and_back(trace(lambda x: x.clone().sin(), (3,)).graph)
    assert rulings(tally) == [("drop_clones", "proved"), ("there_and_back", "proved")]


def test_pass_classes_instances_and_partials_are_watched_and_their_siblings_are_not(tmp_path):
    class Copying(PassBase):
        def call(self, gm):
            copy = fx.GraphModule(gm, graph := fx.Graph())
            graph.output(graph.graph_copy(gm.graph, {}))
            bypass(graph, aten.neg.default)
            return PassResult(copy, True)

    @watched
    class Named(Copying):
        pass

    class Callable:
        def __call__(self, gm):
            bypass(gm.graph, aten.neg.default)

    def with_target(target, *, graph):
        bypass(graph, target)

    one, partial = watched(Callable()), watched(functools.partial(with_target, aten.neg.default))
    with seen(tmp_path) as tally:
        for fx_pass in (Named(), Copying(), one, Callable(), lambda gm: partial(graph=gm.graph)):
            fx_pass(trace(lambda x: x.neg().sin(), (3,)))
    assert rulings(tally) == [("Named", "refuted"), ("Callable", "refuted"), ("with_target", "refuted")]


def test_a_watched_function_keeps_its_identity_signature_and_closure():
    scale = 3

    def fx_pass(graph, offset=1, *, sign=-1):
        return sign * (scale + offset)

    assert watched(fx_pass) is fx_pass
    assert (fx_pass(None), fx_pass(None, 2, sign=1)) == (-4, 5)
    assert str(inspect.signature(fx_pass)) == "(graph, offset=1, *, sign=-1)"
    with pytest.raises(TypeError, match="not a pass"):
        watched(3)


def test_a_write_to_a_held_tensor_is_a_rewrite(tmp_path):
    @watched
    def rescale(gm):
        gm._tensor_constant0.data.mul_(2)

    held = torch.tensor([1.0, 2.0, 3.0])
    gm = fx.experimental.proxy_tensor.make_fx(lambda x: x * held)(torch.ones(3))
    with seen(tmp_path) as tally:
        rescale(gm)
    assert rulings(tally) == [("rescale", "refuted")]


def unsort(graph):
    graph.output_node().prepend(graph.find_nodes(op="call_function", target=aten.neg.default)[0])


def specialise(graph):
    if graph.find_nodes(op="placeholder")[0].meta["val"].shape[0] < 8:
        bypass(graph, aten.clone.default)


def crash(graph):
    raise KeyError("val")


@pytest.mark.parametrize(
    ("fx_pass", "words"),
    [(unsort, "not computed before it"), (specialise, "adds the guard"), (crash, "raised KeyError")],
)
def test_a_misbehaving_pass_is_reported_as_that(fx_pass, words, tmp_path):
    gm = trace(lambda x: x.neg().clone().sin(), (3,))
    with seen(tmp_path) as tally, pytest.raises(KeyError) if fx_pass is crash else nullcontext():
        watched(fx_pass)(gm.graph)
    (finding,) = tally.findings
    assert (finding.ruling, finding.cause) == ("unknown", "malformed")
    assert words in finding.reason


def test_a_pass_under_validate_pass_is_left_to_its_caller(tmp_path):
    with seen(tmp_path) as tally:
        assert validate_pass(drop_slices, trace(cloned_slice, (3, 4))).status == "refuted"
    assert tally.findings == []


def test_reordering_a_sum_is_rounding_only(tmp_path):
    @watched
    def reassociate(graph):
        inner, outer = graph.find_nodes(op="call_function", target=aten.add.Tensor)
        (a, b), c = inner.args, outer.args[1]
        inner.args, outer.args = (b, c), (a, inner)

    with seen(tmp_path) as tally:
        reassociate(trace(lambda a, b, c: a + b + c, (3,), (3,), (3,)).graph)
    assert rulings(tally) == [("reassociate", "rounding-only")]
    assert tally.faults(unknown_fails=True) == []


def test_our_own_result_is_proved_again(tmp_path):
    with seen(tmp_path) as tally:
        optimize(trace(lambda x: x.clone().sin(), (3,)))
    assert rulings(tally) == [("passes", "proved")]


def test_a_wrong_result_of_ours_is_caught_by_running_even_if_the_prover_agrees(tmp_path, monkeypatch):
    from fxproof.passes.observers import observing
    from fxproof.verify import Status, Verdict
    from fxproof.verify.validating import graph_validation

    class Saboteur:
        def started(self, gm):
            bypass(gm.graph, aten.neg.default)

        def __getattr__(self, name):
            return lambda *args: None

    monkeypatch.setattr(graph_validation, "prove_equivalent", lambda *args, **options: Verdict(Status.PROVED, ""))
    with seen(tmp_path) as tally, observing(Saboteur()):
        optimize(trace(lambda x: x.neg().clone().sin(), (3,)))
    assert rulings(tally) == [("passes", "refuted")]


def test_an_exception_in_one_of_our_passes_is_a_fault(tmp_path, monkeypatch):
    registry.pass_names()
    monkeypatch.setattr(registry, "_rules", dict(registry._rules))

    @rule(aten.erfinv.default)
    def crashing_rule(x):
        raise ZeroDivisionError

    with seen(tmp_path) as tally:
        optimize(trace(torch.erfinv, (3,)), passes=["crashing_rule"])
    assert rulings(tally) == [("crashing_rule", "error")]
    assert "ZeroDivisionError" in tally.faults(unknown_fails=False)[0].reason
