import itertools

import pytest
import torch
from torch import Tensor

from fxproof.verify import meaning, validate
from fxproof.verify.ops import custom

_names = itertools.count()


def new_op(kernel, **options):
    op = torch.library.custom_op(f"meanings_test::op{next(_names)}", kernel, **{"mutates_args": ()} | options)
    op.register_fake(kernel)
    return op


def scaled_sum(x: Tensor, y: Tensor, *, scale: int = 2) -> Tensor:
    return (x + y) * scale


def test_a_proof_names_the_meaning_that_it_relied_on():
    op, args = new_op(scaled_sum), (torch.randn(3, 4), torch.randn(3, 4))

    def check(scale):
        return validate(lambda x, y: (y + x) * 3, lambda x, y: op(x, y, scale=scale), args)

    assert check(3).status == "unknown"
    meaning(op)(scaled_sum)
    assert check(3).status == "proved"
    assert check(3).relied_on == (str(op._opoverload),)
    assert check(2).status == "refuted"


def test_lists_symbolic_integers_and_temporaries_written_in_place():
    def halves(xs: list[Tensor], n: int) -> tuple[Tensor, Tensor]:
        both = torch.cat(xs)
        both += n
        return both, both.flip(0)

    op = new_op(halves)
    meaning(op)(halves)
    args = (torch.arange(3), torch.arange(5), 4)
    verdict = validate(lambda a, b, n: op([a, b], n)[1], lambda a, b, n: torch.cat([b.flip(0), a.flip(0)]) + n, args)
    assert verdict.status == "proved"


def test_a_branch_on_a_size_is_not_baked_in():
    def kernel(x: Tensor) -> Tensor:
        return x * 2 if x.size(0) < 100_000_000 else x * 3

    op = new_op(kernel)
    op.register_fake(torch.empty_like)
    meaning(op)(kernel)
    assert validate(lambda x: op(x), lambda x: x * 2, (torch.randn(4),)).status != "proved"
    bounded = validate(lambda x: torch._check(x.size(0) < 50) or op(x), lambda x: x * 2, (torch.randn(4),))
    assert bounded.status == "proved"


def test_the_result_is_new_even_if_the_meaning_returns_its_argument():
    def copy(x: Tensor) -> Tensor:
        return x.clone()

    op = new_op(copy)
    meaning(op)(lambda x: x)
    assert validate(lambda x: op(x), lambda x: x.clone(), (torch.randn(4),)).status == "proved"
    assert validate(lambda x: op(x), lambda x: x, (torch.randn(4),)).status == "refuted"


@pytest.mark.parametrize(
    "function", [lambda x: x.mul_(1), lambda x: x + torch.rand_like(x) * 0, lambda x: x.t().contiguous().t(), None]
)
def test_a_meaning_that_writes_draws_raises_or_has_other_strides_is_not_used(function):
    def copy(x: Tensor) -> Tensor:
        return x.clone()

    op = new_op(copy)
    meaning(op)(function or (lambda x: 1 / 0))
    assert validate(lambda x: op(x).neg(), lambda x: op(op(x)).neg(), (torch.randn(4, 3),)).status == "unknown"


def test_ops_that_cannot_be_pure_are_refused():
    def writer(x: Tensor) -> None:
        x.add_(1)

    library = torch.library.Library("meanings_test", "FRAGMENT")
    library.define("viewer(Tensor(a) x) -> Tensor(a)")
    refused = {
        "torch's own": torch.ops.aten.add.Tensor,
        "overloads": torch.ops.aten.add,
        "writes": new_op(writer, mutates_args=["x"]),
        "view": torch.ops.meanings_test.viewer,
        "random": new_op(scaled_sum, tags=[torch.Tag.nondeterministic_seeded]),
    }
    for cause, op in refused.items():
        with pytest.raises(ValueError, match=cause):
            meaning(op)
    with pytest.raises(TypeError, match="takes an op"):
        meaning(scaled_sum)


def test_the_fingerprint_follows_the_meanings():
    def scaling(n):
        return lambda x, y, scale: (x + y) * n

    op, prints = new_op(scaled_sum), [custom.fingerprint()]
    for function in (scaled_sum, scaling(2), scaling(3), scaling(3)):
        meaning(op)(function)
        prints.append(custom.fingerprint())
    assert len(set(prints)) == 4
    assert prints[-1] == prints[-2]
