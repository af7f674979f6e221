from math import inf, nan

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fxproof.verify import Part
from fxproof.verify.replay.observation import compare, copy_arguments, observe


def difference(before, after, *args, contract="value", **options):
    return compare(observe(before, args), observe(after, args), contract, **options)


@given(st.integers(0, 3), st.integers(1, 3), st.booleans())
def test_a_copy_keeps_layout_and_sharing_and_nothing_else(start, step, transposed):
    base = torch.arange(48.0).view(6, 8)
    views = (base[start:, ::step], {"row": (base.t() if transposed else base)[start].expand(2, -1)})
    first, nested = copy_arguments(views)
    for copy, view in ((first, views[0]), (nested["row"], views[1]["row"])):
        assert (copy.stride(), copy.storage_offset()) == (view.stride(), view.storage_offset())
        assert torch.equal(copy, view)
    assert first.untyped_storage().data_ptr() == nested["row"].untyped_storage().data_ptr()
    first.fill_(-1)
    assert base.min() == 0


def test_a_run_leaves_arguments_state_generator_and_grad_mode_alone():
    x, held, generator = torch.ones(3), torch.zeros(3), torch.get_rng_state()

    def busy(x):
        torch.set_grad_enabled(False)
        return held.add_(x.mul_(torch.rand(3)))

    first, second = (observe(busy, (x,), state=[held]) for _ in range(2))
    assert compare(first, second, "exact") is None
    assert first.outputs[()].all()
    assert x.tolist() == [1, 1, 1] and held.tolist() == [0, 0, 0]
    assert torch.equal(torch.get_rng_state(), generator) and torch.is_grad_enabled()


@pytest.mark.parametrize(
    ("after", "kind", "part"),
    [
        (lambda x: x.view(7), "raises", Part.DEFINED),
        (lambda x: (x + 0, x + 0), "arity", Part.SHAPE),
        (lambda x: {"y": x + 0}, "arity", Part.SHAPE),
        (lambda x: x.double(), "dtype", Part.SHAPE),
        (lambda x: x.to("meta"), "device", Part.SHAPE),
        (lambda x: x.flatten() + 0, "shape", Part.SHAPE),
        (lambda x: x + 1, "value", Part.VALUE),
        (lambda x: x.add_(1) - 1, "mutation", Part.ALIAS),
        (lambda x: x, "alias", Part.ALIAS),
        (lambda x: x.t().contiguous().t(), "stride", Part.LAYOUT),
        (lambda x: x + 0 * torch.rand(()), "generator", Part.ALIAS),
    ],
)
def test_each_thing_that_a_caller_can_see(after, kind, part):
    found = difference(lambda x: x + 0, after, torch.ones(2, 3))
    assert (found.kind, found.part) == (kind, part)


def test_a_difference_names_its_place_and_both_values():
    found = difference(lambda x: (x, x * 2), lambda x: (x, x * x), torch.tensor([[2.0, 2], [2, 3]]))
    assert str(found) == "output[1] at [1, 1] is 6.0 before and 9.0 after"


def test_lists_and_named_tuples_are_one_kind_of_sequence():
    assert difference(lambda x: x.max(0), lambda x: [x.amax(0), x.argmax(0)], torch.randn(3, 4)) is None


def test_who_sees_the_sign_of_a_zero():
    sides = (lambda x: x + 0, lambda x: x.clone(), torch.tensor([-0.0]))
    assert difference(*sides) is None
    assert difference(*sides, contract="exact").faint
    assert difference(*sides, final_outputs=False).faint
    assert difference(lambda x: x.add_(0).sum(), lambda x: x.sum(), torch.tensor([-0.0])).kind == "mutation"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("special", [nan, inf, -inf])
def test_tolerance_passes_rounding_and_never_a_lost_special_value(dtype, special):
    x = torch.tensor([special, 1, 2], dtype=dtype)
    nudged = lambda x: x * (1 + torch.finfo(dtype).eps)
    assert difference(torch.clone, nudged, x).rounding
    assert difference(torch.clone, nudged, x, tolerant=True) is None
    assert difference(torch.clone, torch.nan_to_num, x, tolerant=True).index == (0,)
    assert difference(torch.clone, torch.nan_to_num, x, contract="fast") is None
