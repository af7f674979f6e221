import random
from dataclasses import replace
from itertools import islice

import pytest
import torch
from hypothesis import assume, given, settings

from fxproof.corpus.programs import schema_patterns
from fxproof.corpus.programs.arguments import DTYPES, filled
from fxproof.corpus.programs.patterns import PATTERNS
from fxproof.corpus.programs.program import Input, Program
from fxproof.corpus.programs.shrinking import shrunk
from fxproof.corpus.programs.strategies import programs, stream
from fxproof.corpus.subjects import subject_of

CPU = torch.device("cpu")


def runs_of(*steps, inputs=None, **options):
    inputs = inputs or (Input("x0", torch.float32, ("n", "m")),)
    return list(subject_of(Program(inputs, steps, ("v0",), dict(n=5, m=3), **options), CPU).runs(False))


@pytest.mark.parametrize("aim", dict.fromkeys(PATTERNS), ids=lambda aim: aim.write.__name__)
def test_every_pattern_gives_programs_that_run(aim):
    @settings(max_examples=max(settings().max_examples // 3, 1))
    @given(programs([aim]))
    def runs(program):
        assume("_assert_scalar" not in program.source and "clamp(min=0)" not in program.source)  # need luck with data
        arguments = [filled(given, program.sizes, "ordinary", random.Random(0)) for given in program.inputs]
        assert len(program.function(CPU)(*arguments)) == len(program.outputs)

    runs()


def test_a_seed_fixes_the_programs_and_another_seed_changes_them():
    first, again, other = ([p.source for p in islice(stream(seed), 10)] for seed in ("0/0", "0/0", "0/1"))
    assert first == again
    assert len(set(first) & set(other)) <= 1


def test_programs_cover_the_dtypes_and_layouts_and_leave_out_what_a_device_lacks():
    without_float64 = [dtype for dtype in DTYPES if dtype != torch.float64]
    drawn = list(islice(stream("0", dtypes=without_float64), 120))
    inputs = [given for program in drawn for given in program.inputs]
    assert {given.dtype for given in inputs} - {None} == set(without_float64)
    assert len({given.layout for given in inputs}) == 6
    assert any("_(" in program.source for program in drawn)


def test_an_op_without_a_pattern_is_called_through_its_schema():
    aim = schema_patterns.calling(["aten.hardtanh.default", "aten.topk.default"], "mine")
    sources = "".join(program.source for program in islice(stream("0", [aim]), 15))
    assert "aten.hardtanh.default(" in sources
    assert "aten.topk.default(" in sources


def test_runs_reach_the_edges_of_the_guards_and_stay_inside():
    rows = {len(run.arguments[0]) for run in runs_of("torch._check(x0.shape[0] <= 9)", "v0 = x0 * 2")}
    assert (min(rows), max(rows)) == (2, 9)
    rows = {len(run.arguments[0]) for run in runs_of("torch._check(x0.shape[0] > x0.shape[1])", "v0 = x0 * 2")}
    assert min(rows) == 4


def test_an_exported_program_runs_at_sizes_0_and_1_too():
    assert {0, 1, 2} <= {len(run.arguments[0]) for run in runs_of("v0 = x0 * 2", stage="export")}


def test_fixed_sizes_stay_fixed():
    assert {run.arguments[0].shape for run in runs_of("v0 = x0 * 2", static=True)} == {(5, 3)}
    runs = runs_of("v0 = x0 * 2", inputs=(Input("x0", torch.float32, ("n", 4)),))
    assert {run.arguments[0].shape[1] for run in runs} == {4}


def test_runs_hold_special_values_and_overlapping_inputs():
    twins = Input("x0", torch.float16, ("n", "m"), "transposed"), Input("x1", torch.float16, ("n", "m"), "transposed")
    runs = runs_of("v0 = x0 + x1", inputs=twins)
    elements = torch.cat([run.arguments[0].flatten() for run in runs])
    assert elements.isnan().any()
    assert elements.isinf().any()
    assert ((elements == 0) & elements.signbit()).any()
    assert all(run.arguments[0].stride(0) == 1 for run in runs)
    assert any(run.arguments[0] is run.arguments[1] for run in runs)


def test_shrinking_keeps_only_what_the_failure_needs():
    inputs = Input("x0", torch.int8, ("n", "m"), "strided"), Input("x1", torch.int8, ("m",))
    steps = "v0 = x0 + x1", "v1 = v0.t()", "v2 = v1.clone()", "v3 = x1.mul_(2)", "v4 = v2.abs()", "v5 = v4.sum(0)"
    program = Program(inputs, steps, ("v3", "v5"), dict(n=3, m=5), static=True)
    small = shrunk(program, lambda p: ".clone()" in p.source and ".sum(0)" in p.source)
    assert small.steps == ("v0 = x0.clone()", "v1 = v0.sum(0)")
    assert [replace(given, shape=()) for given in small.inputs] == [Input("x0", torch.float32, ())]
    assert not small.static


def test_runs_meet_the_numbers_in_the_program():
    runs = runs_of("v0 = (x0 > 0.375) * torch.sym_min(x0.shape[0], 40)")
    assert {40, 41} <= {len(run.arguments[0]) for run in runs}
    assert any((run.arguments[0] == 0.375).any() for run in runs)


def test_shrinking_passes_over_an_edit_that_puts_a_size_in_a_tensors_place():
    steps = "v0 = x0.shape[0]", "v1 = torch.ones(v0)", "v2 = v1.zero_()"
    program = Program((Input("x0", torch.float32, ("n",)),), steps, ("v2",), dict(n=3))
    assert len(shrunk(program, lambda p: "ones(v0)" in p.source and "zero_" in p.source).steps) == 3
