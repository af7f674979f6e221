"""What may refute, what may not, and what a replay must never do to the process."""

import subprocess
import sys

import hidden_faults
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from near_misses import R, V
from pair import differ
from torch.fx.experimental.proxy_tensor import make_fx

from fxproof.verify import Part, validate
from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.terms import eq, symbol
from fxproof.verify.replay.form import form_of_example
from fxproof.verify.replay.safety import Fatal, Guarded, TooLarge, in_child
from fxproof.verify.replay.sizes import Sizes

aten = torch.ops.aten
# An older torch's fake kernel guards on the very branch that hides the fault. The verdict must then show that premise.
PREMISE_BEFORE_TORCH = {"diagonal_as_step": "2.13", "pool_rounds_down": "2.13"}


@pytest.mark.parametrize("pair", hidden_faults.PAIRS, ids=lambda pair: pair.name)
def test_a_fault_that_the_example_hides_is_found(pair):
    assert differ(pair.before, pair.after, pair.example()) is None
    assert differ(pair.before, pair.after, pair.witness())
    verdict = validate(pair.before, pair.after, pair.example())
    if torch.__version__ < PREMISE_BEFORE_TORCH.get(pair.name, "0") and verdict.status != "refuted":
        assert not all(eval(premise, {"x": pair.witness()[0]}) for premise in verdict.assumed), verdict
        return
    assert verdict.status == "refuted", verdict
    assert differ(pair.before, pair.after, verdict.counterexample.inputs)


def stacked(x):
    return torch.stack([x, -x]).transpose(0, 1)


POSITION = {
    "sum": (lambda x: x.t().contiguous().sum(1), lambda x: x.t().sum(1)),
    "whole sum": (lambda x: x.t().contiguous().sum(), lambda x: x.sum()),
    "sigmoid": (lambda x: x.sigmoid()[:, 0] * 1, lambda x: x[:, 0].sigmoid()),
    "softmax": (lambda x: x.t().softmax(0).t().contiguous(), lambda x: x.softmax(1)),
    "linear": (lambda x: F.linear(stacked(x).contiguous(), x, x[:, 0]), lambda x: F.linear(stacked(x), x, x[:, 0])),
    "matmul": (lambda x: (x @ x.t())[0] * 1, lambda x: x @ x[0]),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", POSITION)
def test_rounding_by_position_refutes_only_under_exact(name, dtype):
    args = (R(40, 67, dtype=dtype),)
    assert validate(*POSITION[name], args).status != "refuted"
    if differ(*POSITION[name], args):  # whether the bits differ depends on the processor
        verdict = validate(*POSITION[name], args, "exact")
        assert verdict.status == "refuted" and verdict.rounding_only


@pytest.mark.parametrize(
    ("before", "after", "refuted"),
    [
        (lambda x: x / 3, lambda x: x * (1 / 3), False),
        (lambda x: (x + 1e8) - 1e8, lambda x: x * 1, False),
        (lambda x: (x / 49 * 49).floor(), lambda x: x.floor(), False),
        (lambda x: x * 0, torch.zeros_like, False),
        (lambda x: x / 3, lambda x: x * 0.33, True),
        (lambda x: (x >= 1) * x.exp(), lambda x: (x > 1) * x.exp(), True),
    ],
)
def test_fast_refutes_only_what_differs_on_real_numbers(before, after, refuted):
    verdict = validate(before, after, (R(5),), "fast")
    assert (verdict.status == "refuted") == refuted, verdict


def test_gross_searches_on_past_rounding():
    sides = (lambda x: x.relu() / 3, lambda x: torch.where(x > 0, x * (1 / 3), 0), (R(50),))
    assert validate(*sides).rounding_only
    verdict = validate(*sides, gross=True)
    assert not verdict.rounding_only and verdict.counterexample.inputs[0].isnan().any()
    assert validate(lambda x: x.sum(), lambda x: x.sum(0).sum(0), (R(5, 7),), gross=True).rounding_only


def test_rounding_is_told_apart_beside_random_ops():
    def side(divide):
        return lambda x: divide(kept := F.dropout(x, 0.5) * torch.rand_like(x)) * 3 - kept

    assert validate(side(lambda x: x / 3), side(lambda x: x * (1 / 3)), (R(50),), gross=True).rounding_only
    twice, once = (lambda x: torch.rand_like(x) < torch.rand_like(x)), (lambda x: torch.rand_like(x) < 0.5)
    assert not validate(twice, once, (R(50),), gross=True).rounding_only


def test_a_small_difference_that_float64_keeps_is_not_rounding():
    verdict = validate(F.gelu, lambda x: F.gelu(x, approximate="tanh"), (V(1, 1),))
    assert verdict.status == "refuted" and not verdict.rounding_only


def test_uninitialised_memory_never_refutes():
    assert validate(torch.ones_like, torch.empty_like, (R(5),)).status == "unknown"
    assert (
        validate(lambda x: torch.empty_like(x) > 5, lambda x: x != x + 0 * x, (V(1, 2, dtype=torch.int8),)).status
        == "unknown"
    )
    assert validate(lambda x: torch.empty_like(x).copy_(x), torch.neg, (R(5),)).status == "refuted"


def test_a_side_with_state_of_its_own_is_not_refuted_by_it():
    calls = iter(range(10**6))
    side = lambda x: x + next(calls)
    assert validate(side, side, (R(5),)).status == "unknown"


def test_a_branch_is_searched_and_dynamo_still_traces_it_afterwards():
    def branching(scale):
        return lambda x: torch.cond(x.sum() > 0, lambda x: x * scale, lambda x: x.cos(), (x,))

    assert validate(branching(2), branching(3), (-R(4).abs(),)).status == "refuted"
    assert "cond" in make_fx(branching(4), tracing_mode="symbolic")(R(4)).code


def test_a_fatal_division_is_tried_in_a_child():
    def wide(x, y):
        return x.long().div(y.long(), rounding_mode="trunc").int()

    ints = (R(5, dtype=torch.int32),) * 2
    verdict = validate(wide, lambda x, y: x.div(y, rounding_mode="trunc"), ints)
    try:
        in_child(lambda: torch.tensor(-(2**31), dtype=torch.int32).div(-1, rounding_mode="trunc"))
    except Fatal:
        assert verdict.part is Part.DEFINED and "SIGFPE" in verdict.reason
        assert "div" in verdict.counterexample.parting
    else:  # only x86 traps
        assert verdict.status != "refuted"


def test_unchecked_indices_and_wild_views_do_not_reach_this_process():
    x, wild = torch.ones(1, 2, 2), torch.full((1, 1, 1), 2**40)
    with Guarded():
        with pytest.raises(Fatal):
            aten.max_pool2d_with_indices_backward(torch.ones(1, 1, 1), x, [2], [2], [0], [1], False, wild)
        with pytest.raises(RuntimeError, match="keys and values"):
            F.scaled_dot_product_attention(x[None], torch.ones(1, 1, 9, 2), x[None])
        with pytest.raises(RuntimeError, match="past the end"):
            aten._reshape_alias(x, [4], [2**30])


@pytest.mark.parametrize(
    "greedy",
    [
        lambda x: x[:, None] * x,
        lambda x: x.repeat(2**20),
        lambda x: torch.zeros(2**40),
        lambda x: x.long().mul(2**30).bincount(),
    ],
)
def test_a_run_stops_at_the_memory_limit(greedy):
    x = torch.ones(2**17)
    with Guarded(), pytest.raises(TooLarge):
        greedy(x)


def test_a_difference_too_large_to_run_is_unknown_and_shows_its_sizes():
    verdict = validate(lambda x: x * 2, lambda x: x[: 2**40] * 2, (R(5),))
    assert verdict.status == "unknown" and "suggests x.size(0) = 1" in verdict.reason


def test_validating_leaves_the_generator_and_the_example_alone():
    x, state = R(5), torch.get_rng_state()
    assert validate(lambda x: x.add_(torch.rand_like(x)), lambda x: x.add_(1), (x,)).status == "refuted"
    assert torch.equal(torch.get_rng_state(), state) and torch.equal(x, R(5))


@given(st.integers(2, 9), st.integers(2, 40), st.integers(0, 3))
def test_chosen_sizes_meet_the_premises(factor, least, gap):
    form = form_of_example(lambda x, y: None, (torch.ones(3, 4 + gap)[:, :4], torch.ones(5)))
    rows, columns, length = (symbol(name) for name in sorted(form.size_symbols))
    premises = Premises((*form.conditions, eq(columns % factor, 0), rows >= least, eq(length, rows + columns)))
    sizes = Sizes(form, premises)
    points = [point for point in (sizes.small(), sizes.of_volume(500), sizes.stretched(rows.name, 100)) if point]
    assert len(points) >= 2
    for point in points:
        assert point[columns.name] % factor == 0 and point[rows.name] >= least
        assert point[length.name] == point[rows.name] + point[columns.name]


def test_a_counterexample_is_small_and_reads_like_a_debugger():
    verdict = validate(
        lambda x, y: x.relu() + y, lambda x, y: x.fmax(x * 0 - 1).clamp(min=0).nan_to_num() + y, (R(30), R(30))
    )
    text = str(verdict.counterexample)
    assert verdict.counterexample.symbols == {"x.size(0)": 2, "y.size(0)": 2}
    assert "y: float32[2], all ones" in text and "x: float32[2] = [" in text
    assert "output at [" in text and "nan_to_num" in text.splitlines()[-1]


def test_the_same_question_gets_the_same_counterexample():
    first, second = (str(validate(lambda x: x.sum(), lambda x: x.flip(0).sum(), (torch.ones(3),))) for _ in range(2))
    assert first == second and first.startswith("refuted")


def test_saved_reproducers_need_only_torch_and_fail_until_the_rewrite_is_mended(tmp_path):
    held, pairs = R(4), {pair.name: pair for pair in hidden_faults.PAIRS}
    named = (
        "only_at_seventy_seven",
        "check_in_after",
        "read_before_write",
        "not_less",
        "python_division",
        "regrouped_sum",
    )
    questions = [(pairs[name].before, pairs[name].after, pairs[name].example()) for name in named]
    questions += [
        (lambda x: x * held, lambda x: x + held + torch.tensor([1.0, 2, 3, 4]), (R(4),)),
        (lambda d: d["a"].t() + 1, lambda d: (d["a"].t() + 1).contiguous(), ({"a": R(3, 4)},)),
        (lambda x: x + 0, lambda x: x.clone(), (R(3),), "exact"),
        (lambda x: x * x, lambda x: x * x.detach(), (R(3).requires_grad_(),)),
    ]
    for k, question in enumerate(questions):
        source = validate(*question).counterexample.save(tmp_path / f"test_wrong_{k}.py").read_text()
        (tmp_path / f"test_mended_{k}.py").write_text(source + "\nafter = before\n")
    script = "import sys, pytest; sys.modules['fxproof'] = None; pytest.main(['-q', '-rA', '--tb=line'])"
    environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    for k in range(len(questions)):
        assert f"FAILED test_wrong_{k}.py" in run.stdout and f"PASSED test_mended_{k}.py" in run.stdout, run.stdout
    assert "NameError" not in run.stdout
