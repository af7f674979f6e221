import random
from pathlib import Path

import pytest
import reported
import torch
import torch.nn.functional as F
from torch._inductor import config
from watching import aten, bypass, rulings, run_inductors_passes, seen

pytestmark = pytest.mark.no_verify_rewrites  # each test has a watcher of its own


def faults(folder, fn, *args, **options):
    with seen(folder) as tally:
        run_inductors_passes(fn, *args, **options)
    assert tally.graphs
    found = tally.faults(unknown_fails=False)
    assert all(finding.counterexample and Path(finding.reproducer).is_file() for finding in found)
    return [finding.pass_name for finding in found]


def test_the_dropped_alpha_is_put_down_to_its_pattern_and_source_line(tmp_path):
    def fn(a, b, c):
        return torch.add(a @ b, c, alpha=2)

    with seen(tmp_path) as tally:
        run_inductors_passes(fn, *torch.randn(3, 4, 4).clone().unbind(), dynamic=True)
    (fault,) = tally.faults(unknown_fails=False)
    assert fault.pass_name == "post_grad.addmm"
    assert fault.source == f"{__file__}:{fn.__code__.co_firstlineno + 1}"


@pytest.mark.parametrize(
    ("name", "guilty"),
    [
        ("add-zeros-sign", "joint_graph.remove_no_ops"),
        ("reinplace-then-overwrite", "post_grad.reinplace_inplaceable_ops"),
        ("shift-without-clone", "post_grad.reinplace_inplaceable_ops"),
    ],
)
def test_reported_faults_are_put_down_to_their_passes(name, guilty, tmp_path):
    (pair,) = (pair for pair in reported.PAIRS if pair.name == name)
    assert faults(tmp_path, pair.before, *pair.example()) == [guilty]


def test_a_pre_grad_pass_that_announces_nothing_is_named(tmp_path):
    args = torch.ones(2, dtype=torch.half), torch.ones(2, dtype=torch.int64)
    assert faults(tmp_path, lambda x, y: torch.cat([x, y]).tanh(), *args) == ["pre_grad.sink_cat_after_pointwise"]


def drop_negation(graph):
    bypass(graph, aten.neg.default, torch.neg)


@pytest.mark.parametrize(
    ("hook", "stage"),
    [
        ("pre_grad_custom_pass", "pre_grad"),
        ("joint_custom_post_pass", "joint_graph"),
        ("post_grad_custom_pre_pass", "post_grad"),
    ],
)
def test_a_custom_pass_is_named_with_its_hook(hook, stage, tmp_path):
    with config.patch({hook: drop_negation}):
        guilty = faults(tmp_path, lambda x: torch.neg(x).sin(), torch.randn(3))
    assert guilty == [f"{stage}.{hook}.{__name__}.drop_negation"]


def test_a_wrong_pass_is_refuted_beside_a_lowering_pattern(tmp_path):
    def fn(x):
        return torch.cat(x.split([1, 3], 1), 1).neg().sin()

    with config.patch(post_grad_custom_post_pass=drop_negation), seen(tmp_path) as tally:
        run_inductors_passes(fn, torch.randn(2, 4))
    assert {("splitwithsizes_cat_replace", "unknown"), ("drop_negation", "refuted")} <= {*rulings(tally)}


def test_a_fusion_that_rounds_otherwise_is_rounding_only(tmp_path):
    with seen(tmp_path) as tally:
        run_inductors_passes(lambda a, b, c: a @ b + c, *(torch.randn(4, 4, dtype=torch.bfloat16) for _ in range(3)))
    assert rulings(tally) == [("addmm", "rounding-only")]


def step(weights, gradients):
    torch._foreach_add_(weights, gradients, alpha=-0.1)


def transposed_result(graph):
    output = graph.output_node()
    with graph.inserting_before(output):
        copy = graph.call_function(aten.clone.default, output.args[0], {"memory_format": torch.contiguous_format})
    copy.meta["val"] = output.args[0][0].meta["val"].contiguous()
    output.args = ((copy,),)


def test_what_inductor_hides_from_the_user_is_no_fault(tmp_path):
    assert not faults(tmp_path, lambda x: F.dropout(x) + torch.rand_like(x), torch.randn(4, requires_grad=True))
    assert not faults(tmp_path, step, [torch.randn(3)], [torch.randn(3)])
    with config.patch(post_grad_custom_post_pass=transposed_result):
        assert not faults(tmp_path, lambda x: x.t().sin(), torch.randn(3, 4))


def test_merging_two_random_draws_is_a_fault(tmp_path):
    def merge(graph):
        first, second = graph.find_nodes(op="call_function", target=aten.rand.default)
        second.replace_all_uses_with(first)
        graph.erase_node(second)

    with config.patch(joint_custom_pre_pass=merge):
        assert len(faults(tmp_path, lambda x: x + torch.rand(3) - torch.rand(3), torch.randn(3))) == 1


def test_watching_changes_nothing_in_the_compile(tmp_path):
    def fn(a, b, c):
        joined = torch.cat([a.clone(), a]).relu()
        return (joined @ b + c[0]).view(-1)[:] * torch.ones(())

    def compile_once():
        left = []

        def look(graph):
            env = graph.find_nodes(op="placeholder")[-1].meta["val"].fake_mode.shape_env
            left.extend([str(graph), [(n.name, sorted(n.meta), repr(n.meta.get("val"))) for n in graph.nodes]])
            left.extend([[str(guard.expr) for guard in env.guards], str(env.var_to_range), str(env.replacements)])

        torch.manual_seed(0)
        random.seed(0)
        with config.patch(post_grad_custom_post_pass=look, force_disable_caches=True):
            run_inductors_passes(fn, torch.ones(3, 4), torch.ones(4, 5), torch.ones(2, 5), dynamic=True)
        return [*left, torch.rand(()).item(), random.random()]

    with seen(tmp_path) as tally:
        watched = compile_once()
    assert {"sink_cat_after_pointwise", "remove_noop_ops", "addmm"} <= {name for name, _ in rulings(tally)}
    assert watched == compile_once()


def test_the_caches_are_off_whatever_the_config_says(tmp_path):
    from torch._functorch import config as functorch

    with seen(tmp_path), config.patch(fx_graph_cache=True), functorch.patch(enable_autograd_cache=True):
        assert not config.fx_graph_cache and not functorch.enable_autograd_cache
