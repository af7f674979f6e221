import copy

import near_misses
import pytest
import reported
import torch
from near_misses import R
from pair import differ
from torch.fx.experimental.proxy_tensor import make_fx

from fxproof.verify import Cause, Part, validate
from fxproof.verify.validating import validation

PAIRS = near_misses.PAIRS + reported.PAIRS


def symbolic(fn, *args):
    return make_fx(fn, tracing_mode="symbolic", _allow_non_fake_inputs=True)(*args)


@pytest.mark.parametrize("pair", [pair for pair in PAIRS if pair.witness], ids=lambda pair: pair.name)
def test_a_wrong_rewrite_is_refuted_by_inputs_that_run(pair):
    verdict = validate(pair.before, pair.after, pair.example(), "exact" if pair.name.startswith("kernel_") else "value")
    assert verdict.status == "refuted", verdict
    assert differ(pair.before, pair.after, verdict.counterexample.inputs)


def test_right_rewrites_are_proved_and_none_is_refuted():
    verdicts = {pair.name: validate(pair.before, pair.after, pair.example()) for pair in PAIRS if not pair.witness}
    unproved = {name: str(verdict) for name, verdict in verdicts.items() if not verdict.proved}
    assert all(verdicts[name].status == "unknown" for name in unproved), unproved
    assert len(unproved) <= 0.08 * len(verdicts), unproved


class TestGuards:
    def test_those_of_before_are_shown_in_the_users_terms(self):
        verdict = validate(lambda rows: rows[:8] * 2, lambda x: x * 2, (R(4),))
        assert verdict.proved and verdict.assumed in (("rows.size(0) <= 8",), ("rows.size(0) < 8",))

    def test_a_claim_for_every_size_assumes_nothing(self):
        verdict = validate(lambda x: x * 2, lambda x: x + x, (R(4, 3),))
        assert verdict.proved and verdict.assumed == ()

    def test_after_cannot_specialise_a_size(self):
        verdict = validate(lambda x: x * x.size(0), lambda x: x * int(x.size(0) == 4) * 4, (R(4),))
        assert verdict.status == "refuted"

    def test_each_branch_of_a_right_rewrite_is_proved(self):
        after = lambda x: x + x if x.size(0) < 10 else 2 * x if x.size(0) % 2 else x * 2
        verdict = validate(lambda x: x * 2, after, (R(4),))
        assert verdict.proved and "3 branches" in verdict.reason

    def test_a_wrong_branch_too_far_out_to_run_is_not_proved(self):
        verdict = validate(lambda x: x * 2, lambda x: x + x if x.size(0) < 2**50 else x * 3, (R(4),))
        assert verdict.status == "unknown"

    def test_branches_without_end_do_not_cover_every_size(self):
        verdict = validate(lambda x: x * 2, lambda x: (int(x.size(0)), x * 2)[1], (R(4),))
        assert verdict.cause is Cause.BUDGET

    def test_a_guard_on_floats_is_not_dropped(self):
        verdict = validate(lambda x: x * 2, lambda x: x * 2 if x.size(0) ** 0.5 < 1e7 else x, (R(4),))
        assert verdict.status == "unknown"

    def test_a_layout_with_gaps_keeps_them(self):
        copied = lambda x: x.clone(memory_format=torch.contiguous_format)
        assert validate(copied, lambda x: x.contiguous(), (R(4, 6)[:, :3],)).proved
        assert validate(copied, lambda x: x.contiguous(), (R(4, 3),)).part is Part.ALIAS


class TestDataDependentSizes:
    @staticmethod
    def checked(counted, limit):
        def side(x, y):
            rows, *_ = (z.nonzero() for z in counted(x, y))
            torch._check(rows.size(0) <= limit)
            return rows.size(0) * 0 + x

        return side

    def test_an_assertion_that_before_makes_too_is_proved(self):
        side = lambda limit: self.checked(lambda x, y: [x], limit)
        assert validate(side(2**40), side(2**41), (R(4), R(5))).proved
        assert validate(side(2**41), side(2**40), (R(4), R(5))).status == "unknown"

    def test_equal_names_do_not_make_equal_sizes(self):
        before = self.checked(lambda x, y: [x, y], 2**40)
        after = self.checked(lambda x, y: [y, x], 2**40)
        assert validate(before, after, (R(4), R(5))).status == "unknown"


class TestWhatTracingBakesIn:
    def test_fixed_scalars_are_shown(self):
        verdict = validate(lambda x, k, flag: x * k if flag else x, lambda x, k, flag: x + x, (R(4), 2.0, True))
        assert verdict.proved and verdict.assumed == ("k == 2.0", "flag == True")

    def test_one_tensor_passed_twice_stands_for_two(self):
        x = R(4)
        assert validate(lambda x, y: x + y, lambda x, y: x * 2, (x, x)).status == "refuted"

    def test_a_side_that_asks_for_identity(self):
        assert validate(lambda x, y: x - y, lambda x, y: x * 1 if x is y else x - y, (R(4), R(4))).status == "refuted"

    def test_the_contents_of_a_held_tensor_are_unknown(self):
        a, b = torch.ones(4), torch.ones(4)
        assert validate(lambda x: x * a, lambda x: a * x, (R(4),)).proved
        assert validate(lambda x: x * a, lambda x: x * b, (R(4),)).status == "unknown"
        assert validate(lambda x: x * a, lambda x: x * 1, (R(4),)).status == "unknown"
        assert validate(lambda x: (x * a) - (x * b), lambda x: -(x * b) + (x * a), (R(4),)).proved
        assert validate(lambda x: (x * a) - (x * b), lambda x: (x * b) - (x * a), (R(4),)).status == "unknown"

    def test_the_contents_of_a_literal_are_known(self):
        assert validate(lambda x: x * torch.tensor(2), lambda x: x + x, (R(3, dtype=torch.int64),)).proved
        assert validate(lambda x: x + torch.tensor([0, 1, 2]), lambda x: x + torch.arange(3), (R(3),)).proved

    def test_a_modules_buffers_are_watched_and_put_back(self):
        norm = torch.nn.BatchNorm1d(3)
        frozen = lambda x: torch.nn.functional.batch_norm(x, None, None, norm.weight, norm.bias, training=True)
        state = copy.deepcopy(norm.state_dict())
        assert validate(norm, frozen, (R(4, 3),)).part is Part.ALIAS
        assert all(torch.equal(state[name], x) for name, x in norm.state_dict().items())

    def test_a_side_that_can_tell_it_is_traced_is_not_proved(self):
        side = lambda scale: lambda x: x * (scale if isinstance(x.size(0), int) else 1)
        assert validate(side(2), side(2), (R(4),)).cause is Cause.MALFORMED

    def test_seeding_is_not_lost_in_the_trace(self):
        reseeding = lambda x: (torch.manual_seed(0), torch.rand_like(x))[1]
        assert validate(reseeding, torch.rand_like, (R(4),)).cause is Cause.MALFORMED

    def test_a_generator_that_a_side_holds_is_put_back(self):
        generator = torch.Generator().manual_seed(1)
        state, noise = generator.get_state(), lambda x: torch.rand(x.shape, generator=generator)
        assert validate(lambda x: x + noise(x), lambda x: x - noise(x), (R(4),)).status == "refuted"
        assert torch.equal(generator.get_state(), state)

    def test_results_of_different_structure(self):
        assert validate(lambda x: {"a": x, "b": -x}, lambda x: {"b": -x, "a": x}, (R(4),)).proved
        assert validate(lambda x: (x, None, "a"), lambda x: [x, None, "a"], (R(4),)).proved
        assert validate(lambda x: {"a": x}, lambda x: {"b": x}, (R(4),)).status == "refuted"
        assert validate(lambda x: (x, "a"), lambda x: (x, "b"), (R(4),)).status == "refuted"

    def test_gradients_must_flow(self):
        x = R(4).requires_grad_()
        assert validate(lambda x: x * 2, lambda x: x + x, (x,)).proved
        verdict = validate(lambda x: x * x, lambda x: x * x.detach(), (x,))
        assert verdict.status == "refuted" and "gradient of x" in verdict.reason
        with torch.no_grad():
            assert validate(lambda x: x * x, lambda x: x * x.detach(), (x,)).proved


class TestGraphModules:
    def test_need_no_arguments(self):
        before = symbolic(lambda x: x * 2, R(4, 5))
        assert validate(before, symbolic(lambda x: x + x, R(7, 7))).proved
        verdict = validate(before, symbolic(lambda x: x[:, :64] * 2, R(4, 5)))
        assert verdict.status == "refuted" and verdict.counterexample.inputs[0].shape == (2, 65)

    def test_constants_of_one_name_are_told_apart(self):
        a, b = torch.ones(4), torch.ones(4)
        assert validate(symbolic(lambda x: x * a, R(4)), symbolic(lambda x: x * b, R(4))).status == "unknown"

    def test_without_metadata_they_need_arguments(self):
        before, after = torch.fx.symbolic_trace(lambda x: x * 2), torch.fx.symbolic_trace(lambda x: x + x)
        with pytest.raises(ValueError, match="no recorded value"):
            validate(before, after)
        assert validate(before, after, (R(4),)).proved


class TestBadInput:
    @pytest.mark.parametrize(
        ("question", "error", "message"),
        [
            ((lambda x: x, lambda x, y: x, (R(4),)), ValueError, "after cannot be called with the 1 example"),
            ((lambda x: x.view(3), lambda x: x, (R(4),)), ValueError, "before raises RuntimeError .* on the example"),
            ((lambda x: x, lambda x: x), TypeError, "needs example args"),
            ((lambda x: x, lambda x: x, R(4)), TypeError, r"write \(x,\)"),
            ((lambda x: x, None, (R(4),)), TypeError, "after must be a function"),
            ((lambda x: x, lambda x: x, (R(4),), "loose"), ValueError, "unknown contract"),
            ((lambda x: x, lambda x: x, (R(4).to_sparse(),)), ValueError, "x is not a dense tensor"),
        ],
    )
    def test_is_a_clear_error(self, question, error, message):
        with pytest.raises(error, match=message):
            validate(*question)

    def test_a_side_that_cannot_be_traced_is_unknown_unless_a_run_refutes_it(self, capfd):
        verdict = validate(lambda x: x * 2, lambda x: x * 2 if x.sum() > 0 else x + x, (R(4),))
        assert verdict.cause is Cause.MALFORMED and "after cannot be traced" in verdict.reason
        assert validate(lambda x: x * 2 if x.sum() > 0 else x, lambda x: x * 2, (R(4).abs(),)).status == "refuted"
        assert not capfd.readouterr().err

    def test_a_fault_of_ours_is_unknown(self, monkeypatch):
        monkeypatch.setattr(validation, "prove_equivalent", lambda *args, **options: 1 / 0)
        verdict = validate(lambda x: x * 2, lambda x: x + x, (R(4),))
        assert verdict.cause is Cause.ERROR and "ZeroDivisionError" in verdict.reason
