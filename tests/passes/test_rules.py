"""Each pass fires on symbolic sizes, and holds back from a near miss for the right reason."""

import pytest
import torch
from folding import aten, cast, count, folded, iota, prims
from folds import FOLDS
from pair import differ
from pass_cases import FIRES, NEAR_MISSES, f32, positions
from torch.fx.experimental.proxy_tensor import make_fx
from vendor_cases import CASES, SOUND

from fxproof.passes import optimize, registry


def ids(rows):
    return [row[0] for row in rows]


@pytest.mark.parametrize(("name", "fn", "spec", "op", "left"), FIRES, ids=ids(FIRES))
def test_fires(name, fn, spec, op, left):
    gm, audit = folded(fn, spec, [name])
    assert {remark.pass_name for remark in audit.applied} == {name}, audit.skipped
    assert count(gm, op) == left, gm.code


@pytest.mark.parametrize(("name", "fn", "spec", "part"), NEAR_MISSES, ids=ids(NEAR_MISSES))
def test_holds_back(name, fn, spec, part):
    _, audit = folded(fn, spec, [name])
    assert part in [remark.verdict.part for remark in audit.skipped if remark.pass_name == name], audit


def test_every_pass_has_both_tests():
    built_in = {r.name for r in registry.selected() if r.propose.__module__.startswith("fxproof.")}
    assert built_in <= set(ids(FIRES)) == set(ids(NEAR_MISSES))


@pytest.mark.parametrize(("name", "fn", "shape", "op", "left"), FOLDS, ids=ids(FOLDS))
@pytest.mark.parametrize("mode", ["symbolic", "fake"])
def test_folds(name, fn, shape, op, left, mode):
    gm = make_fx(fn, tracing_mode=mode)(torch.randn(shape))
    optimize(gm, [name])
    assert count(gm, op) == left
    assert differ(fn, gm, (torch.randn([n + 3 * (n > 1 and mode == "symbolic") for n in shape]),)) is None


@pytest.mark.parametrize(("fn", "args"), [row[3:] for row in CASES + SOUND], ids=ids(CASES + SOUND))
def test_all_passes_keep_the_programs_that_torch_npu_folds(fn, args):
    gm = make_fx(lambda *a: fn(*a), tracing_mode="symbolic")(*args())
    assert optimize(gm).errors == []
    assert differ(fn, gm, args()) is None


@pytest.mark.parametrize(
    ("name", "fn", "spec", "op"),
    [
        ("stack_sum_to_add_chain_pass", lambda *xs: torch.stack(xs).sum(0), "f:n,m f:n,m f:n,m", aten.stack),
        ("bool_cast_mul_to_where_pass", lambda m, x: cast(m, f32) * x, "b:n,m f:n,m", aten.mul),
    ],
)
def test_real_arithmetic_allows_more(name, fn, spec, op):
    assert count(folded(fn, spec, [name], contract="fast")[0], op) == 0


@pytest.mark.parametrize(("scale", "dtype"), [(1000, torch.int32), (2**20, torch.int64)])
def test_narrowing_needs_every_intermediate_to_fit(scale, dtype):
    gm, _ = folded(lambda x: positions(x, scale), "f:n,m", ["fold_iota_arithmetic_pass"])
    assert {node.meta["val"].dtype for node in gm.graph.nodes if node.target is prims.iota.default} == {dtype}


def test_narrowing_waits_for_a_bound():
    gm, audit = folded(lambda x: iota(x.shape[0]) < x, "i:n", ["fold_iota_arithmetic_pass"])
    assert [remark.outcome for remark in audit.skipped] == ["false for some size"]
    assert "int32" not in gm.code


def test_a_fold_that_would_alias_becomes_a_clone():
    gm, _ = folded(lambda x: x * 1, "f:n,m")
    assert (count(gm, aten.mul), count(gm, aten.clone)) == (0, 1)
