import random
from collections import Counter
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx

from fxproof.corpus.programs.arguments import filled
from fxproof.corpus.programs.patterns import PATTERNS
from fxproof.corpus.programs.strategies import programs
from fxproof.passes import Outcome, optimize
from fxproof.passes.unlock import adviser
from fxproof.passes.unlock.search import farthest, smallest_failure

ON_POSITIONS = [aim for aim in PATTERNS if {"fold_masks", "dtype_optimal_pass"} & set(aim.passes)]


def traced(body, *sizes, first="pass"):
    names = {"torch": torch}
    exec(f"def f({', '.join('xy'[: len(sizes)])}):\n    {first}\n    return {body}", names)
    return make_fx(names["f"], tracing_mode="symbolic")(*map(torch.ones, sizes))


def masked(condition):
    return f"torch.where(torch.arange(x.size(0)) {condition}, x, 0).sin()"


@pytest.mark.parametrize(
    ("name", "body", "sizes", "line", "witness"),
    [
        ("fold_masks", masked("< 512"), [5], "x.size(0) <= 512", [513]),
        ("fold_masks", masked("< y.size(0)"), [5, 9], "x.size(0) <= y.size(0)", [2, 3]),
        ("fold_masks", masked("< x.size(0) // 4 * 4"), [8], "x.size(0) % 4 == 0", [2]),
        ("fold_masks", "torch.where(torch.arange(6) < x.size(0), y, 0).sin()", [9, 6], "x.size(0) >= 6", [2]),
        ("fold_slice", "x[: x.size(0) // 2 * 2].sin()", [8], "x.size(0) % 2 == 0", [3]),
        ("dtype_optimal_pass", masked("< 3"), [5], "x.size(0) <= 2147483648", [2**31 + 1]),
    ],
)
def test_the_weakest_condition_is_offered_and_makes_the_fold_fire(name, body, sizes, line, witness):
    audit = optimize(traced(body, *sizes), [name])
    (remark,) = (x for x in audit.skipped if x.unlock)
    assert (remark.outcome, remark.unlock) == (Outcome.FALSE_FOR_SOME_SIZE, f"torch._check({line})")
    assert sorted(smallest_failure(remark.verdict.obligation).values()) == witness
    assert len(optimize(traced(body, *sizes, first=remark.unlock), [name]).applied) > len(audit.applied)


def test_sizes_are_kept_modest_where_their_sum_could_overflow():
    (remark,) = optimize(traced(masked("+ y.size(0) >= 6"), 5, 9), ["fold_masks"]).skipped
    assert remark.unlock.startswith("torch._check(y.size(0) >= 6); ")
    assert optimize(traced(masked("+ y.size(0) >= 6"), 5, 9, first=remark.unlock), ["fold_masks"]).applied


def test_two_bounds_are_one_line():
    (remark,) = optimize(traced(masked("< y.size(0)"), 5, 9), ["dtype_optimal_pass"]).skipped
    assert set(remark.unlock.split("; ")) == {
        "torch._check(x.size(0) <= 2147483648)",
        "torch._check(y.size(0) <= 2147483647)",
    }


@pytest.mark.parametrize(
    ("body", "contract", "offered"), [("x.sin() + 0", "exact", "value"), ("1 / (x + 0)", "value", "fast")]
)
def test_the_nearest_contract_that_allows_the_fold_is_named(body, contract, offered):
    (remark,) = optimize(traced(body, 5), ["fold_four_op_pass"], contract).skipped
    assert remark.unlock == f'contract="{offered}"'
    assert "add" in [x.node for x in optimize(traced(body, 5), ["fold_four_op_pass"], offered).applied]


def test_nothing_is_offered_when_the_fold_would_still_fail():
    def f(x):
        part = x[: x.size(0) // 2 * 2]
        return torch.as_strided(part.clone(), [2], [2]), x[1:].sin(), part

    audit = optimize(make_fx(f, tracing_mode="symbolic")(torch.ones(8)), ["fold_slice"])
    assert Outcome.FALSE_FOR_SOME_SIZE in [x.outcome for x in audit.skipped]
    assert [x.unlock for x in audit.skipped] == [None] * len(audit.skipped)


def test_it_costs_nothing_until_asked_and_then_changes_nothing(monkeypatch):
    searches = []
    monkeypatch.setattr(adviser, "Search", lambda *args, made=adviser.Search: searches.append(args) or made(*args))
    gm = traced("[t[: x.size(0) // 2 * 2].cos() for t in (x.sin(), x.exp(), x.tanh())]", 8)
    skipped = optimize(gm, ["fold_slice"]).skipped
    env = next(iter(gm.graph.nodes)).meta["val"].fake_mode.shape_env
    before = str(gm.graph), list(env.guards)
    assert not searches
    assert [x.unlock for x in skipped] == ["torch._check(x.size(0) % 2 == 0)"] * 3
    assert len(searches) == 1
    assert (str(gm.graph), list(env.guards)) == before


@given(st.integers(0, 2**63 - 1), st.integers(0, 2**63 - 1), st.lists(st.integers(0, 2**63), max_size=3))
def test_bisection_finds_the_boundary_from_either_side(a, b, guesses):
    low, high = sorted((a, b))
    assert farthest(lambda k: k <= high, low, 2**63 - 1, guesses) == high
    assert farthest(lambda k: k >= low, high, 0, guesses) == low


def optimized(program, contract="value"):
    arguments = [filled(given, program.sizes, "ordinary", random.Random(0)) for given in program.inputs]
    gm = make_fx(program.function(torch.device("cpu")), tracing_mode="symbolic")(*arguments)
    return gm, optimize(gm, contract=contract, final_outputs=program.final_outputs)


def unlocks_that_fire(program):
    def kind(node):
        return node.target, getattr(node.meta.get("val"), "dtype", None)

    try:
        gm, audit = optimized(program)
    except RuntimeError:  # make_fx cannot trace every program
        return []
    offered = [x for x in audit.skipped if x.unlock]
    for remark in offered:
        if remark.unlock.startswith("contract"):
            after, again = optimized(program, remark.unlock.split('"')[1])
        else:
            after, again = optimized(replace(program, steps=(remark.unlock, *program.steps)))
        fired, left = (Counter((x.pass_name, x.op) for x in again.applied), Counter(map(kind, after.graph.nodes)))
        fired.subtract((x.pass_name, x.op) for x in audit.applied)
        left.subtract(map(kind, gm.graph.nodes))
        # With the line, another pass or torch itself may get there first.
        is_gone = any(left[kind(node)] < 0 for node in remark.attempt.plan.removed)
        assert fired[remark.pass_name, remark.op] > 0 or is_gone, (program.source, remark, remark.unlock)
    return [remark.unlock for remark in offered]


def test_every_unlock_of_a_generated_program_makes_its_fold_fire():
    offered = []

    @settings(max_examples=3 * settings().max_examples)
    @given(programs(ON_POSITIONS, ["aten"]) | programs(stages=["aten"]))
    def check(program):
        offered.extend(unlocks_that_fire(program))

    check()
    assert any(line.startswith("torch._check") for line in offered)
