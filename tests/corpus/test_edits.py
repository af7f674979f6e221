"""Blind edits, and the two passes that put them to the verifier."""

from dataclasses import replace

import pytest
import torch

from fxproof.corpus.differential import check
from fxproof.corpus.edits import Kind, edits_of
from fxproof.corpus.outcomes import Blame, Setup
from fxproof.corpus.programs.program import Input, Program
from fxproof.corpus.subjects import CPU, subject_of
from fxproof.verify.ops.table import MEANINGS, ZeroSign

pytestmark = pytest.mark.no_verify_rewrites

aten = torch.ops.aten


def program(*steps, dtype=torch.float32):
    return Program((Input("x0", dtype, ("n", "m")),), steps, (f"v{len(steps) - 1}",), dict(n=5, m=3))


def kinds(case):
    subject = subject_of(case, CPU)
    return {repr(edit.replacement): edit.kind for edit in edits_of(subject.gm, subject.example, 0)}


def test_an_edit_that_ordinary_values_cannot_tell_is_plausible():
    found = kinds(program("v0 = x0 > 0"))
    assert (found["ge.Scalar(x0_1, 0)"], found["ne.Scalar(x0_1, 0)"]) == (Kind.PLAUSIBLE, Kind.WILD)


def test_an_edit_that_only_a_write_makes_false_is_plausible():
    assert kinds(program("v0 = x0 * 2", "v1 = v0.add_(1)", "v2 = x0 * 2"))["mul"] is Kind.PLAUSIBLE


def test_no_edit_divides_the_smallest_integer_by_minus_one():
    steps = "v0 = torch.full_like(x0, -2**31)", "v1 = v0.div(-2, rounding_mode='trunc')"
    assert (
        kinds(program(*steps, dtype=torch.int32))["div.Tensor_mode(full_like, -1, rounding_mode='trunc')"] is Kind.WILD
    )


BLIND_TO_SIGNS = replace(MEANINGS[aten.reciprocal.default], zero_sign=ZeroSign.KEPT)


@pytest.mark.parametrize(
    ("passes", "op", "wrong", "steps"),
    [
        ((), aten.le.Scalar, MEANINGS[aten.lt.Scalar], ["v0 = x0 <= 0.375"]),
        (("mutants",), aten.le.Scalar, MEANINGS[aten.lt.Scalar], ["v0 = x0 <= 0.375"]),
        ((), aten.reciprocal.default, BLIND_TO_SIGNS, ["v0 = x0 * 3", "v1 = v0.reciprocal()"]),
    ],
    ids=["at a number in the program", "in whole graphs", "at the sign of a zero"],
)
def test_a_wrong_meaning_is_found_where_no_rule_fires(passes, op, wrong, steps, monkeypatch):
    assert not check(program(*steps), Setup(passes=passes)).findings
    monkeypatch.setitem(MEANINGS, op, wrong)
    assert {found.blame for found in check(program(*steps), Setup(passes=passes)).findings} == {Blame.MEANING}
