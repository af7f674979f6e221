"""The rewriter on wrong proposals. A run shows that each one in the table is wrong."""

import pytest
import torch
from torch import fx
from wrong_graphs import counting, on, tell_apart, unguarded, written
from wrong_plans import WRONG_PLANS, M, V, clone, exported, neg, packed, t, view

from fxproof.verify.rewriting import Call, Rewriter, downstream, input_strides
from fxproof.verify.snapshots import snapshot

aten = torch.ops.aten


def cache_by_identity(fn):
    results = {}
    return lambda x: results[id(x)] if id(x) in results else results.setdefault(id(x), fn(x))


def resolved(step, gm):
    """A step maps names of nodes to replacements, in which a name stands for its node. `...` is the first operand."""
    nodes = {node.name.replace("_default", "").replace("_tensor", ""): node for node in gm.graph.nodes}
    nodes |= {f"arg{k}": node for k, node in enumerate(gm.graph.find_nodes(op="placeholder"))}

    @cache_by_identity
    def read(x):
        if isinstance(x, Call):
            return Call(x.target, *map(read, x.args), **x.kwargs)
        if isinstance(x, list):
            return [*map(read, x)]
        return nodes[x] if isinstance(x, str) else x

    return {nodes[name]: nodes[name].args[0] if new is ... else read(new) for name, new in step.items()}


def forced(step, gm):
    """A copy with the step carried out, right or not."""
    gm = snapshot(gm)

    @cache_by_identity
    def built(x):
        if isinstance(x, list):
            return [*map(built, x)]
        return gm.graph.call_function(x.target, tuple(map(built, x.args)), x.kwargs) if isinstance(x, Call) else x

    replacements = resolved(step, gm)
    for old, new in replacements.items():
        with gm.graph.inserting_before(old):
            new = built(new)
        for user in list(old.users):
            user.args, user.kwargs = fx.map_arg(
                (user.args, user.kwargs), lambda x, old=old, new=new: new if x is old else x
            )
    for old in replacements:
        old.target, old.args, old.kwargs = int, (), {}
    gm.recompile()
    return gm


@pytest.mark.parametrize(
    ("fn", "steps", "example", "at", "build"),
    WRONG_PLANS,
)
def test_a_wrong_plan_is_not_proved(fn, steps, example, at, build):
    gm = build(fn, example)
    original = snapshot(gm)
    with Rewriter(gm, "value") as rewriter:
        for step in steps[:-1]:
            plan = rewriter.plan(resolved(step, gm))
            assert rewriter.prove(plan).proved
            rewriter.apply(plan)
        assert not rewriter.prove(rewriter.plan(resolved(steps[-1], gm))).proved
    gm.recompile()
    assert not tell_apart(original, gm, at)
    assert tell_apart(gm, forced(steps[-1], gm), at)


def test_a_search_that_is_cut_short_assumes_the_worst(monkeypatch):
    monkeypatch.setattr(input_strides, "_FURTHEST", 1)
    monkeypatch.setattr(downstream, "MOST_AFFECTED", 1)
    for build, make in ((exported, packed), (written, on(t, packed))):
        gm = build(on(make, lambda y: neg(view(neg(neg(neg(y))), [12]))), [M])
        with Rewriter(gm, "value") as rewriter:
            assert not rewriter.prove(rewriter.plan(resolved({"clone": ...}, gm))).proved


def test_a_plan_is_stale_after_every_edit():
    gm = written(lambda x: neg(clone(clone(clone(x)))), [V])
    with Rewriter(gm, "value") as rewriter:
        for name in ("clone", "clone_1"):
            stale, plan = (rewriter.plan(resolved({x: ...}, gm)) for x in ("clone_2", name))
            assert rewriter.prove(stale).proved and rewriter.prove(plan).proved
            rewriter.apply(plan)
        with pytest.raises(ValueError, match="as it stands"):
            rewriter.apply(stale)


@pytest.mark.parametrize("start", [lambda n: -n, lambda n: -(n // 2) - (n - n // 2)])
def test_a_size_is_built_as_it_was_proved(start):
    gm = unguarded(on(clone, neg), [V])
    with Rewriter(gm, "value") as rewriter:
        x, copy, *_ = gm.graph.nodes
        (n,) = rewriter.layout(x).sizes
        plan = rewriter.plan({copy: Call(aten.slice.Tensor, Call(aten.cat.default, [x, x]), 0, start(n))})
        assert rewriter.prove(plan).proved
        rewriter.apply(plan)
    gm.recompile()
    assert not tell_apart(neg, gm, [counting(9)])


def test_under_exact_a_kernel_may_not_come_to_read_an_input():
    gm = written(on(clone, aten.sum.default), [V])
    with Rewriter(gm, "exact") as rewriter:
        assert not rewriter.prove(rewriter.plan(resolved({"clone": ...}, gm))).proved


def test_a_write_to_what_is_not_modelled_may_reach_any_input():
    gm = written(lambda x, s: (y := clone(x), aten.neg_.default(s), neg(y))[2], [V, V])
    gm.graph.find_nodes(op="placeholder")[1].meta["val"] = V.to_sparse()
    with Rewriter(gm, "value") as rewriter:
        assert not rewriter.prove(rewriter.plan(resolved({"clone": ...}, gm))).proved
