"""Whatever is proved about a random graph and a random edit of it, eager torch agrees."""

import random

import torch
from hypothesis import given
from hypothesis import strategies as st
from tangled import Tangle, arguments
from torch import fx

from fxproof.verify._torch import storage_id
from fxproof.verify.equivalence import prove_equivalent
from fxproof.verify.rewriting import Call, Rewriter
from fxproof.verify.shapes.shape_env import premises_of, shape_env_of
from fxproof.verify.snapshots import snapshot

aten = torch.ops.aten
IN_PLACE = {aten.add.Tensor: aten.add_.Tensor, aten.mul.Tensor: aten.mul_.Tensor, aten.neg.default: aten.neg_.default}
TWINS = {**IN_PLACE, **{b: a for a, b in IN_PLACE.items()}, aten.reshape.default: aten.view.default}
seeds = st.integers(0, 2**32).map(random.Random)


def tensors(gm):
    return [node for node in gm.graph.nodes if isinstance(node.meta.get("val"), torch.Tensor) and node.op != "output"]


class Elements(fx.Interpreter):
    """The distinct elements of each node when it is made. Few proposals hold between nodes that differ in those."""

    def run_node(self, node):
        result = super().run_node(node)
        if isinstance(result, torch.Tensor):
            node.meta["elements"] = set(result.nan_to_num().flatten().tolist())
        return result


def proposals(gm, rewriter, rng):
    nodes = [node for node in gm.graph.nodes if "elements" in node.meta]
    pairs = [(a, b) for a in nodes for b in nodes if b < a and a.op == "call_function"]
    pairs = [(a, b) for a, b in pairs if a.meta["elements"] == b.meta["elements"]]
    rng.shuffle(pairs)
    for node, earlier in pairs:
        sizes = list(rewriter.layout(node).sizes)
        calls = [Call(aten.reshape.default, earlier, sizes), Call(aten.expand.default, earlier, sizes)]
        yield node, rng.choice([earlier, earlier, earlier, Call(aten.clone.default, earlier), *calls])


def rewrite_at_random(gm, rng, example):
    applied = 0
    Elements(gm).run(*(x.clone() for x in example))
    with Rewriter(gm, "value") as rewriter:
        for _ in range(3):
            for node, replacement in proposals(gm, rewriter, rng):
                plan = rewriter.plan({node: replacement})
                if rewriter.prove(plan):
                    rewriter.apply(plan)
                    applied += 1
                    break
    gm.recompile()
    return applied


def check_rewrites(rng):
    tangle = Tangle(rng)
    before = tangle.trace()
    premises, guards, after = premises_of(before), len(shape_env_of(before).guards), snapshot(before)
    applied = rewrite_at_random(after, rng, arguments(3, 4, tangle.transposed))
    after.graph.lint()
    assert len(shape_env_of(before).guards) == guards
    assert tangle.difference(before, after, premises) is None
    assert_metadata_is_fresh(after, tangle)
    return applied


def assert_metadata_is_fresh(gm, tangle):
    run = fx.Interpreter(gm, garbage_collect_values=False)
    run.run(*(x.clone() for x in arguments(3, 4, tangle.transposed)))
    sharing = set()
    for node in tensors(gm):
        real, fake = run.env[node], node.meta["val"]
        sizes, strides = (
            [x.node.hint if isinstance(x, torch.SymInt) else x for x in y] for y in (fake.shape, fake.stride())
        )
        assert sizes == list(real.shape)
        if real.numel():
            assert all(n == 1 or a == b for n, a, b in zip(sizes, strides, real.stride(), strict=True)), gm.code
            sharing.add((storage_id(real), storage_id(fake)))
    assert len(sharing) == len({a for a, _ in sharing}) == len({b for _, b in sharing}), gm.code


def edit_at_random(gm, rng):
    nodes = tensors(gm)
    node = rng.choice([node for node in nodes if node.op == "call_function"] or nodes)
    kind = rng.choice(["bypass", "bypass", "merge", "clone", "twin", "move", "drop"])
    if kind == "twin" and node.target in TWINS:
        node.target = TWINS[node.target]
    elif kind == "clone":
        with gm.graph.inserting_after(nodes[1] if node.op == "placeholder" else node):
            copy = gm.graph.call_function(aten.clone.default, (node,))
        node.replace_all_uses_with(copy, lambda user: user is not copy)
    elif kind == "move" and node.op == "call_function":
        max([nodes[1], *node.all_input_nodes]).append(node)
    elif node.op == "call_function":
        sources = [x for x in nodes if x < node and (kind == "merge" or x in node.all_input_nodes)]
        node.replace_all_uses_with(rng.choice(sources or nodes[:1]))
        if kind != "merge":
            gm.graph.erase_node(node)
    gm.recompile()


def check_equivalence(rng):
    tangle = Tangle(rng)
    original, proved = tangle.trace(), 0
    premises = premises_of(original)
    assert prove_equivalent(original, snapshot(original), premises).proved
    for _ in range(6):
        edited = snapshot(original)
        edit_at_random(edited, rng)
        if prove_equivalent(original, edited, premises).proved:
            assert tangle.difference(original, edited, premises) is None
            proved += edited.code != original.code
    return proved


@given(seeds)
def test_a_proved_rewrite_changes_nothing_and_leaves_fresh_metadata(rng):
    check_rewrites(rng)


@given(seeds)
def test_graphs_that_are_proved_equivalent_run_alike(rng):
    check_equivalence(rng)


def test_the_random_edits_are_often_proved():
    assert sum(check_rewrites(random.Random(seed)) for seed in range(8)) >= 8
    assert sum(check_equivalence(random.Random(seed)) for seed in range(8)) >= 8
