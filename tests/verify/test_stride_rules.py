"""The rules for strides and indices against torch, on small layouts with gaps, ties and broadcast dims."""

import itertools
import math
import random

import pytest
import torch

from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.sampling import Evaluator
from fxproof.verify.arith.terms import subterms, symbol
from fxproof.verify.scope import Raises, Scope, Undecided
from fxproof.verify.tensors import indices
from fxproof.verify.tensors import layout as rules
from fxproof.verify.tensors.tensor import Tensor, overwritten, view
from fxproof.verify.verdict import Contract

CPU, STORAGE = torch.device("cpu"), torch.zeros(4096)
n, m, k = map(symbol, "nmk")


def layout(x):
    return rules.Layout(tuple(x.shape), x.stride(), x.dtype, x.device)


def drawn(rng, sizes):
    order = rng.choice([range(len(sizes))[::-1], rng.sample(range(len(sizes)), len(sizes))])
    order = rules.channels_last_order(len(sizes)) if len(sizes) >= 4 and rng.random() < 0.5 else order
    strides = list(rules.strides_in_order(sizes, order))
    for dim in rng.sample(range(len(sizes)), rng.choice((0, 0, 1, min(2, len(sizes))))):
        strides[dim] = rng.choice((0, 1, 2 * strides[dim], *strides))
    return STORAGE.as_strided(sizes, strides)


def samples(count):
    rng = random.Random(0)
    for _ in range(count):
        sizes = [rng.choice((1, 1, 2, 3)) for _ in range(rng.randint(1, 5))]
        yield rng, sizes, drawn(rng, sizes)


def test_the_strides_of_new_tensors():
    for rng, sizes, x in samples(600):
        assert rules.strides_like(layout(x)) == torch.empty_like(x).stride(), layout(x)
        assert rules.is_contiguous(layout(x)) == x.is_contiguous()
        assert rules.suggested_strides(tuple(sizes), layout(x)) == torch.cat([x]).stride(), layout(x)
        y = drawn(
            rng, rng.choice([sizes, sizes, [rng.choice((1, size)) for size in sizes][rng.randrange(len(sizes)) :]])
        )
        for operands in ((x, y), (y, x), (x, x)):
            assert rules.pointwise_strides(tuple(sizes), [*map(layout, operands)]) == torch.mul(*operands).stride()


def test_which_shapes_are_views():
    for rng, sizes, x in samples(600):
        factors = [*(size for size in sizes if size > 1), *[1] * rng.randint(1, 2)]
        factors = rng.choice([factors, rng.sample(factors, len(factors))])
        cut = rng.randrange(len(factors))
        target = (*factors[:cut], math.prod(factors[cut : cut + 2]), *factors[cut + 2 :])
        try:
            expected = x.view(target).stride()
        except RuntimeError:
            expected = None
        assert rules.view_strides(layout(x), target) == expected, (layout(x), target)
        assert rules.reach(layout(x)) == torch.arange(4096).as_strided(sizes, x.stride()).max()


@pytest.mark.parametrize("sizes", [(n, 1, m), (1, n, m), (n, m, 1), (n, m), (m, n), (n * m,)], ids=str)
@pytest.mark.parametrize("transposed", [False, True])
def test_a_view_of_sizes_that_may_be_1(sizes, transposed):
    x = rules.Layout((n, m, 1), (1, n, 7) if transposed else (m, 1, 7), torch.float32, CPU)
    with Scope(Premises([n >= 1, m >= 1]), Contract.VALUE).entered():
        try:
            strides = rules.view_strides(x, sizes)
        except Undecided:
            assert transposed and sizes in ((m, n), (n * m,))
            return
    for point in itertools.product((1, 2, 3), repeat=2):
        at = lambda terms, point=point: [*map(Evaluator(dict(zip("nm", point))).value, terms)]
        expected = STORAGE.as_strided(at(x.sizes), at(x.strides)).view(at(sizes)).stride()
        assert rules.same_strides(at(sizes), tuple(at(strides)), expected), point
        assert transposed or sizes[-1] != 1 or min(point) == 1 or at(strides)[-1] == expected[-1]


def test_strides_that_are_not_known_decide_nothing():
    unknown = rules.Layout((2, 2, 2, 2), rules.unknown_strides("rule", 4, (n,)), torch.float32, CPU)
    assert len({*unknown.strides, *rules.unknown_strides("rule", 4, (m,))}) == 8
    with Scope(Premises(()), Contract.VALUE).entered():
        results = rules.strides_like(unknown), rules.suggested_strides(unknown.sizes, unknown)
        assert all(any(x.op == "apply" for x in subterms(*strides)) for strides in results)


def test_dims_in_and_out_of_range():
    with Scope(Premises(()), Contract.VALUE).entered():
        assert [indices.axis(dim, rank) for dim, rank in ((-1, 0), (0, 0), (-2, 2), (1, 2))] == [0, 0, 0, 1]
        for dims, rank in (([1], 0), ([-2], 1), ([2], 2), ([-3], 2), ([0, -2], 2)):
            with pytest.raises(Raises):
                indices.axes(dims, rank)
        with pytest.raises(Raises):
            rules.strides_like(layout(STORAGE), torch.channels_last)


@pytest.mark.parametrize(
    "given",
    [[], [n >= 2], [m >= 2], [n <= m, m <= n], [n <= 0], [n <= -1], [n >= -1], [n >= 0], [n <= 1], [m <= 1]],
    ids=str,
)
def test_arithmetic_on_sizes_that_the_premises_leave_open(given):
    with (scope := Scope(Premises(given), Contract.VALUE)).entered():
        (size,) = indices.broadcast_sizes((n,), (m,))
        (index,), position = indices.broadcast_index((5,), (n,), (m,)), indices.from_front(n, 9)
        quotients = {(a, b): indices.quotient(a, b) for a in (6 * n * m, 5 * n, n * n) for b in (2 * n, 4, m * n, n)}
    for a, b in itertools.product(range(-2, 4), repeat=2):
        value = Evaluator({"n": a, "m": b}).attempt
        if all(map(value, given)):
            assert value(position) == (a + 9 if a < 0 else a) and value(index) == (0 if a == 1 else 5)
            assert all(value(x) == value(top // bottom) for (top, bottom), x in quotients.items() if value(bottom))
            assert all(map(value, scope.requirements.conditions)) == (a == b or 1 in (a, b))
            assert value(size) == (b if a == 1 else a) or not (a == b or 1 in (a, b))


@pytest.mark.parametrize("strides", [(2, 2, 2, 2), (4, 1, 2, 2), (4, 2, 2, 2), (4, 1, 1, 1), (2, 1, 1, 1)], ids=str)
@pytest.mark.parametrize("sizes", [(2, 1, 1, 1), (2, 2, 1, 1), (2, 1, 2, 1)], ids=str)
def test_the_memory_format_that_ambiguous_strides_suggest(sizes, strides):
    x, last = STORAGE.as_strided(sizes, strides), torch.zeros(sizes).to(memory_format=torch.channels_last)
    for operands in ([x, x], [x, last]):
        expected = torch.cat(operands, 1)
        assert rules.suggested_strides(tuple(expected.shape), *map(layout, operands)) == expected.stride()


def test_sizes_that_are_equal_or_1_only_by_the_premises():
    with (scope := Scope(Premises([n >= 2, n <= m, m <= n, k <= 1, k >= 1]), Contract.VALUE)).entered():
        assert rules.expanded_strides(rules.Layout((n, 1), (3, 5), torch.float32, CPU), (m, k)) == (3, 5)
        indices.broadcast_sizes((2,), (n,))
        assert scope.requirements.conditions


def test_digits_of_different_numbers_do_not_give_one_back():
    assert Evaluator({"n": 7, "m": 0}).value(indices.flatten((m, n % 3), (4, 3))) == 1


def test_a_write_through_a_view_of_a_view():
    base = Tensor(layout(STORAGE[:8]), lambda index: -1)
    tail = view(base, (7,), (1,), lambda i: (i[0] + 1,), lambda i: (i[0] >= 1, (i[0] - 1,)))
    evens = view(tail, (4,), (2,), lambda i: (2 * i[0],), lambda i: (i[0] % 2 == 0, (i[0] // 2,)))
    element = overwritten(base, evens, lambda index: index[0])
    assert [element((place,)) for place in range(8)] == [-1, 0, -1, 1, -1, 2, -1, 3]
