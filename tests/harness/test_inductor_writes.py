"""Inductor's handling of writes is judged by what the caller of the compiled function can see."""

import pytest
import torch
from watching import rulings, run_inductors_passes, seen

pytestmark = pytest.mark.no_verify_rewrites

REINPLACE, DECOMPOSE = "reinplace_inplaceable_ops", "decompose_auto_functionalized"


@torch.library.custom_op("fxproof_writes::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


def compiled(tmp_path, fn, *args, **options):
    with seen(tmp_path) as tally:
        run_inductors_passes(fn, *args, options=options)
    return rulings(tally)


@pytest.mark.parametrize("returned", [lambda cache: cache, lambda cache: cache[1:].t()], ids=["itself", "view"])
def test_returning_a_written_input_is_no_new_alias(returned, tmp_path):
    def store(cache, rows, values):
        cache[rows] = values
        return values.sin(), returned(cache)

    assert (REINPLACE, "proved") in compiled(tmp_path, store, torch.ones(5, 3), torch.tensor([1]), torch.ones(1, 3))


def test_a_copy_that_turns_into_the_input_is_still_refuted(tmp_path):
    def store(cache, rows, values):
        result = cache.index_put((rows,), values)
        cache.copy_(result)
        return result

    assert (REINPLACE, "refuted") in compiled(tmp_path, store, torch.ones(5, 3), torch.tensor([1]), torch.ones(1, 3))


@pytest.mark.parametrize("v2", [False, True])
def test_a_custom_op_that_writes_is_followed_through_reinplacing(v2, tmp_path):
    def twice(x, y):
        double_(x)
        double_(y)
        return x, x + y

    found = compiled(tmp_path, twice, torch.ones(3), torch.ones(3), enable_auto_functionalized_v2=v2)
    assert "refuted" not in dict(found).values()
    assert [ruling for name, ruling in found if name == DECOMPOSE] == ["proved"]


def test_a_plan_that_leaves_out_a_needed_copy_is_refuted(tmp_path, monkeypatch):
    def copy_nothing(*args):
        for node in args[-1].find_nodes(op="call_function", target=torch.ops.higher_order.auto_functionalized_v2):
            node.meta["only_clone_these_tensors"] = []

    def doubled_copy(x):
        double_(y := x.clone())
        return x + y

    monkeypatch.setattr("torch._inductor.fx_passes.post_grad.reinplace_inplaceable_ops", copy_nothing)
    assert (REINPLACE, "refuted") in compiled(tmp_path, doubled_copy, torch.ones(3))


def test_folding_a_literal_is_proved(tmp_path):
    found = compiled(tmp_path, lambda x: torch.where(x > 0, x, torch.tensor(0.5)), torch.ones(3))
    assert ("constant_fold_uniform_value", "proved") in found


def test_pinning_the_order_of_random_ops_is_proved(tmp_path):
    found = compiled(tmp_path, lambda x: torch.rand_like(x) * torch.randn_like(x), torch.ones(3), fallback_random=True)
    assert dict(found).get("chain_random_ops_ordering", "proved") == "proved"  # older torch has no such pass
