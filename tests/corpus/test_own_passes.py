"""The fuzzer against fxproof's own passes and verifier."""

import runpy
from dataclasses import replace
from itertools import islice

import pytest
import torch
from hypothesis import given

from fxproof.corpus import devices, hunt, reproducers, targets
from fxproof.corpus.differential import check
from fxproof.corpus.outcomes import Blame, Setup
from fxproof.corpus.programs.patterns import PATTERNS
from fxproof.corpus.programs.program import Input, Program
from fxproof.corpus.programs.strategies import programs
from fxproof.corpus.sandbox import Description
from fxproof.passes import pass_names, registry, rule
from fxproof.verify.ops.table import MEANINGS

pytestmark = pytest.mark.no_verify_rewrites

aten = torch.ops.aten


@pytest.mark.parametrize("file", sorted(reproducers.SAVED.glob("test_*.py")), ids=lambda file: file.stem)
def test_saved_case(file):
    (test,) = (value for name, value in runpy.run_path(str(file)).items() if name.startswith("test_"))
    test()


@given(programs())
def test_no_run_tells_a_proved_rewrite_from_its_original(program):
    assert not check(program, Setup()).findings


def test_every_pass_has_a_pattern():
    assert set(pass_names()) <= {name for pattern in PATTERNS for name in pattern.passes}


@pytest.mark.parametrize("name", ["fold_slice", "mutants"])
def test_a_wrong_meaning_is_blamed(name, monkeypatch):
    steps = "v0 = aten.slice(x0, 0, 0, None)", "v1 = aten.slice(v0, 0, 1, None)", "v2 = v1.clone()"
    case = Program((Input("x0", torch.int32, (4,)),), steps, ("v2",))
    outcome = check(case, Setup(passes=(name,)))
    assert (outcome.fired, outcome.findings) == ({name}, [])
    right = MEANINGS[aten.slice.Tensor]
    monkeypatch.setitem(MEANINGS, aten.slice.Tensor, replace(right, compute=lambda x, dim, start: right.compute(x)))
    assert [found.blame for found in check(case, Setup(passes=(name,))).findings] == [Blame.MEANING]


def test_programs_are_aimed_at_a_users_rule(monkeypatch):
    pass_names()  # so that ours are not registered in the copy only
    monkeypatch.setattr(registry, "_rules", dict(registry._rules))

    @rule(aten.neg.default)
    def fold_double_neg(x):
        return x.args[0] if x.target is aten.neg.default else None

    setup = Setup(passes=("fold_double_neg",))
    description = Description(devices.opened("cpu"), targets.target_of(setup).passes)
    drawn = islice(hunt.aimed_programs(setup, description, "0"), 30)
    assert any(check(program, setup).fired for program in drawn if program.stage == "aten")
