import runpy
from dataclasses import replace

import faulty_passes
import pytest
import torch

from fxproof.corpus import reproducers, targets
from fxproof.corpus.differential import check
from fxproof.corpus.outcomes import Blame, Finding, Setup, Unusable
from fxproof.corpus.programs.program import Input, Program
from fxproof.corpus.sandbox import Sandbox

pytestmark = pytest.mark.no_verify_rewrites


def program(*steps, dtype=torch.float32, layout="contiguous", **options):
    result = steps[-1].partition(" = ")[0]
    return Program((Input("x0", dtype, ("n", "m"), layout),), steps, (result,), dict(n=5, m=3), **options)


def with_pass(name, **options):
    return Setup(passes=(f"faulty_passes:{name}",), **options)


def kinds(case, setup):
    outcome = check(case, setup)
    assert outcome.fired
    assert outcome.runs
    return {finding.kind for finding in outcome.findings}


WRITE_AFTER_CLONE = program("v0 = x0.clone()", "v1 = x0.add_(1)", "v2 = v0 * 2")


@pytest.mark.parametrize(
    ("name", "case", "kind"),
    [
        ("drop_clone", WRITE_AFTER_CLONE, "value"),
        ("drop_clone", program("v0 = x0.clone()", "v1 = v0.add_(1)", "v2 = v1 * 2"), "mutation"),
        ("drop_clone", program("v0 = x0.clone()"), "alias"),
        ("drop_clone", program("v0 = x0.contiguous()", "v1 = v0 * 2", layout="transposed"), "stride"),
        ("drop_clone", program("v0 = x0.contiguous()", "v1 = v0.view(-1) * 2", layout="transposed"), "raises"),
        ("drop_cast", program("v0 = x0.half()", "v1 = v0 * 2"), "dtype"),
        ("drop_add", program("v0 = x0 + 0", "v1 = 1 / v0"), "value"),
        ("drop_add", program("v0 = x0 + 0", "v1 = v0 * 2", final_outputs=False), "sign"),
        ("drop_slice", program("v0 = aten.slice(x0, 0, 0, torch.sym_min(x0.shape[0], 8))", "v1 = v0 * 2"), "shape"),
        ("drop_random", program("v0 = torch.rand_like(x0)", "v1 = x0 * 2"), "generator"),
        ("multiply_by_reciprocal", program("v0 = x0 / 3"), "rounding"),
    ],
)
def test_each_kind_of_difference_is_seen(name, case, kind):
    assert kind in kinds(case, with_pass(name))


def test_the_contract_decides_about_zeros_and_rounding():
    plus_zero, third = program("v0 = x0 + 0", "v1 = v0 * 2"), program("v0 = x0 * 5", "v1 = v0 / 3")
    assert not kinds(plus_zero, with_pass("drop_add"))
    assert kinds(plus_zero, with_pass("drop_add", contract="exact")) == {"sign"}
    assert not kinds(third, with_pass("multiply_by_reciprocal", contract="fast"))


def test_rounding_that_follows_layout_is_allowed_even_when_it_is_blown_up():
    steps = "v0 = x0.contiguous()", "v1 = v0.sum(1)", "v2 = v1.view(torch.int32)", "v3 = v1.isnan() | (v2 % 2 == 0)"
    case = program(*steps, layout="transposed")
    assert kinds(case, with_pass("drop_clone", contract="exact")) == {"value"}
    assert not kinds(case, with_pass("drop_clone"))


def test_a_foreign_pass_is_blamed_and_counted():
    outcome = check(WRITE_AFTER_CLONE, Setup(passes=("faulty_passes:harmless", "faulty_passes:drop_clone")))
    assert [(found.blame, found.culprits) for found in outcome.findings] == [(Blame.PASS, ("drop_clone",))]
    assert (outcome.fired, outcome.rewritten) == ({"drop_clone"}, {"aten.clone"})
    (error,) = check(WRITE_AFTER_CLONE, with_pass("raises")).findings
    assert (error.kind, "no such node" in error.summary) == ("error", True)


def test_both_sides_go_through_the_back_end():
    fixed = replace(WRITE_AFTER_CLONE, static=True)
    (finding,) = check(fixed, with_pass("drop_clone", backend="aot_eager")).findings
    assert (finding.blame, finding.kind) == (Blame.PASS, "value")


def test_torch_npus_pre_grad_passes_get_dynamos_graph():
    case = program("v0 = F.pad(x0, [0, 2])", "v1 = v0[:, -3:-1]", "v2 = v1 * 2", stage="dynamo")
    assert "value" in kinds(case, Setup(passes=("torch_npu:pad_slice_fold",)))


def test_inductors_stage_is_functional_and_decomposed():
    case = program("v0 = torch.arange(x0.shape[1])", "v1 = x0.add_(v0.float())", "v2 = v1 * 2", stage="inductor")
    ops = check(case, with_pass("harmless")).ops
    assert {"prims.iota", "prims.convert_element_type", "aten.copy_"} <= ops
    assert "aten.add_" not in ops


@pytest.mark.parametrize("spec", ["no_such_module:f", "faulty_passes:missing", "math:pi", "torch_npu:no_such_pass"])
def test_a_bad_pass_is_named(spec):
    with pytest.raises(Unusable, match=spec.partition(":")[2]):
        targets.target_of(Setup(passes=(spec,)))


def test_a_reproducer_fails_while_the_bug_is_there(tmp_path, monkeypatch):
    setup = with_pass("drop_clone")
    (finding,) = check(WRITE_AFTER_CLONE, setup).findings
    awkward = replace(finding, evidence='"""\rraise SystemExit\0\x0c\N{LINE SEPARATOR} é')
    source = reproducers.as_test(awkward, WRITE_AFTER_CLONE, setup, {"torch": "2.13"}, 120)
    assert reproducers.case_in(source, "test_x.py") == WRITE_AFTER_CLONE
    as_windows_saves_it = source.replace("\n", "\r\n").encode("utf-8-sig")
    assert reproducers.case_in(as_windows_saves_it, "test_x.py") == WRITE_AFTER_CLONE
    (tmp_path / "test_x.py").write_text(source, encoding="utf-8")
    test = runpy.run_path(str(tmp_path / "test_x.py"))["test_pass_drop_clone_value"]
    with pytest.raises(AssertionError, match="drop_clone"):
        test()
    monkeypatch.setattr(faulty_passes, "_bypass", lambda graph, op: None)
    test()


@pytest.mark.parametrize("source", ["def test_mine(): pass", "CASE = Program(", "CASE = 3"])
def test_another_file_among_the_findings_is_named(source):
    with pytest.raises(Unusable, match=r"test_mine\.py"):
        reproducers.case_in(source, "test_mine.py")


def test_a_crash_and_a_hang_are_findings():
    with Sandbox(with_pass("dies_or_hangs")) as sandbox:
        (crash,) = sandbox.check(program("v0 = x0.sin()")).findings
        assert not sandbox.check(program("v0 = x0.neg()")).findings
        sandbox.timeout = 3
        (hang,) = sandbox.check(program("v0 = x0.cos()", static=True)).findings
    assert crash == Finding(Blame.PASS, ("dies_or_hangs",), "crash", "the process ended with SIGSEGV", crash.evidence)
    assert "dies_or_hangs" in crash.evidence
    assert (hang.kind, hang.culprits) == ("hang", ("dies_or_hangs",))
