"""The proof alone, on wrong rewrites of whole graphs. A run shows that each one in the table is wrong."""

from contextlib import suppress

import pytest
import torch
from wrong_graph_pairs import WRONG_PAIRS, V, neg, part
from wrong_graphs import last, on, tell_apart, traced, written

from fxproof.verify import Cause
from fxproof.verify.arith import query
from fxproof.verify.equivalence import prove_equivalent
from fxproof.verify.shapes.shape_env import premises_of

aten = torch.ops.aten


@pytest.mark.parametrize(
    ("before", "after", "example", "at", "build", "options"),
    WRONG_PAIRS,
)
def test_a_wrong_graph_is_not_proved(before, after, example, at, build, options, monkeypatch):
    monkeypatch.setattr(query, "FLOAT_STEPS", 100_000)  # Z3 is slow to give up on floats
    old = build(before, example)
    new = written(after, example, runs=False) if build is written else build(after, example)
    options = dict(options)
    then = options.pop("then", lambda x: x)
    assert tell_apart(on(old, then), on(new, then), at)
    with suppress(TypeError):  # for a call that fits no schema
        assert not prove_equivalent(old, new, premises_of(old), **options).proved


def test_the_graphs_must_take_the_same_arguments():
    before, after = written(lambda x, y: neg(x), [V, V]), written(neg, [V])
    assert not prove_equivalent(before, after, premises_of(before)).proved


def test_a_graph_that_never_runs_proves_nothing():
    before, after = (traced(neg, [V]) for _ in range(2))
    (x,) = before.graph.find_nodes(op="placeholder")
    with before.graph.inserting_after(x):
        before.graph.call_function(aten.view.default, (x, [1]))
    assert prove_equivalent(before, after, premises_of(before)).cause is Cause.CONTRADICTION


def test_two_empty_tensors_hold_different_numbers():
    empty = aten.empty_like.default
    before = written(lambda x: last(y := empty(x), empty(x), aten.sub.Tensor(y, y)), [V.long()])
    after = written(lambda x: aten.sub.Tensor(empty(x), empty(x)), [V.long()])
    assert not prove_equivalent(before, after, premises_of(before)).proved


def test_under_exact_a_kernel_sees_its_operands_offset():
    before, after = (
        written(lambda x, k=k: aten.sum.default(part(aten.cat.default([x, x]), 0, k, k + 3)), [V[:3]]) for k in (0, 3)
    )
    assert prove_equivalent(before, after, premises_of(before)).proved
    assert not prove_equivalent(before, after, premises_of(before), "exact").proved
