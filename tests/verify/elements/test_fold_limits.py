"""Sums and other folds that lie just outside a law, so that the law must not be applied."""

import itertools

import pytest
import torch
from term_values import Values

from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.terms import INT, add, eq, ite, maximum, mul, ne, symbol
from fxproof.verify.elements import floats, folds, sums, values
from fxproof.verify.elements.axioms import READ, Everywhere, axioms
from fxproof.verify.elements.ordinals import Ordinals
from fxproof.verify.elements.uninterpreted import Encoding
from fxproof.verify.scope import Scope
from fxproof.verify.verdict import Contract

n, m, i = symbol("n"), symbol("m"), symbol("i")
PREMISES = Premises([n >= 0, m >= 0, m <= 1])


class Endless(Values):
    """Tensors without bounds, since a rewritten sum may read elements that cancel."""

    def _applied(self, x, args):
        return (7 * args[0] + sum(x.name.encode())) % 11 - 4 if x.name.startswith(READ) else super()._applied(x, args)


def read(place, k=0, dtype=torch.int64):
    return values.unknown(f"{READ}{k}", dtype, place)


def real(place):
    return read(place, dtype=torch.float32)


def over(kind, sort=INT, *extras):
    return lambda extents, body: folds.fold(kind, sort, extents, lambda index: body(*index), *extras)


total, product = over(folds.EXACT_SUM), over(folds.EXACT_PRODUCT)
SUMS = {
    "an extent that may be negative": lambda: total([1 - n], lambda k: 3),
    "only a negative divisor": lambda: total([2 * n], lambda k: read(k % -2)),
    "a moving divisor in a test": lambda: total([n], lambda k: ite(1 // (k + 1) >= 1, read(k), 1)),
    "a quotient that rises": lambda: total([n], lambda k: ite(k // 2 >= 1, read(k), 1)),
    "a start that moves": lambda: total([n, n], lambda a, b: read(a + maximum(b, 1))),
    "an equation in steps of two": lambda: total([n], lambda k: ite(eq(2 * k, n), read(k), ite(eq(-2 * k, -n), 5, 1))),
    "an extent of 0 or 1": lambda: total([m], lambda k: 3),
    "a product of sums": lambda: product([n], lambda k: total([n], lambda j: read(j + k))),
    "a sum of products": lambda: total([n], lambda k: product([n], lambda j: read(j + k))),
    "a triangle of products": lambda: product([n], lambda k: product([k, n], lambda j, h: read(j + h))),
    "a triangle of sums": lambda: total([n], lambda k: total([k, n], lambda j, h: read(j + h + k))),
    "a divisor that moves": lambda: total([n], lambda k: read(k % (k + 2))),
    "a negative divisor": lambda: total([2 * n], lambda k: read(k % -2) + read(k // -2, 1)),
    "a remainder of a flipped index": lambda: total([2 * n], lambda k: read((k + 1) // 2)),
    "factors tied in a chain": lambda: total([n, n, n], lambda a, b, c: read(a) * read(b, 1) * read(a + b + c)),
    "two tied groups": lambda: total([n, n, n], lambda a, b, c: read(a + 1) * read(b, 1) * read(c + 2) * read(a + b)),
    "a read that starts at another index": lambda: total([n, n], lambda a, b: read(a + b + 1) * read(b, 1)),
    "a step that is a size": lambda: total([n], lambda k: ite(mul(-1, k, n) + 3 <= 0, read(k), 1)),
    "a square": lambda: total([n], lambda k: ite(k * k <= 2, read(k), 1)),
    "a quotient in a test": lambda: total([n], lambda k: ite(k // 2 <= 0, read(k), 1)),
    "many products": lambda: total([n], lambda k: mul(*(read(k + j) + 1 for j in range(6)))),
    "just too many products": lambda: total([n], lambda k: add(*(read(k + j % 30, j // 30) for j in range(32)))),
}


@pytest.mark.parametrize("name", SUMS)
def test_normalising_keeps_the_value(name):
    with Scope(PREMISES, Contract.FAST).entered():
        term = SUMS[name]()
        normal = sums.normalised(term)
    for point in itertools.product((0, 2, 3), (0, 1)):
        evaluate = Endless(dict(zip("nm", point)))
        assert evaluate(normal) == evaluate(term), point


def are_opposite(a, b):
    return floats.same_but_for_zero_sign(a, floats.neg(b))


def negated(k):
    return floats.neg(real(k))


def floats_over(kind, *extras):
    return over(kind, "float32", *extras)


FALSE = {
    "a read that looks like a count": lambda: total([n], lambda k: values.unknown(READ, torch.int64, k, 1, 0)) <= n,
    "two kinds": lambda: eq(over(folds.MAX)([n], read), over("median")([n], read)),
    "two extras": lambda: eq(*(over("norm", INT, order)([n], read) for order in (1, 2))),
    "a negated variance": lambda: are_opposite(*(floats_over("variance")([n], body) for body in (real, negated))),
    "a negated product with a bias": lambda: are_opposite(*(floats_over("dot", 1)([n], f) for f in (real, negated))),
    "another order": lambda: eq(
        floats_over("rounded sum")([n, 2], lambda a, b: real(2 * a + b)),
        floats_over("rounded sum")([2, n], lambda b, a: real(2 * a + b)),
    ),
    "an empty sum": lambda: ite(eq(n, 0), ne(total([n], read), 0), True),
    "an empty product": lambda: ite(eq(n, 0), ne(product([n], read), 1), True),
    "the greatest of nothing": lambda: ite(n >= 1, True, eq(over(folds.MAX)([n], read), 5)),
    "a count of twos": lambda: total([n], lambda k: ite(read(k) > 0, 2, 0)) <= n,
    "a median as a position": lambda: ite(n >= 1, over("median")([n], read) >= 0, True),
}


def is_proved(claim, encoding=Ordinals):
    encode = encoding()
    goal, facts = encode(claim), [*map(encode, axioms(claim, [], []))]
    return PREMISES.entails(goal, [*facts, *encode.facts], effort=0.1).proved


@pytest.mark.parametrize("name", FALSE)
def test_the_axioms_prove_no_false_claim(name):
    with Scope(PREMISES, Contract.VALUE).entered():
        assert not is_proved(FALSE[name]())


@pytest.mark.parametrize(("kind", "empty"), [(folds.EXACT_SUM, 0), (folds.EXACT_PRODUCT, 1)])
def test_an_empty_fold_of_reals(kind, empty):
    with Scope(PREMISES, Contract.FAST).entered():
        x = over(kind, floats.REAL)([n], real)
        assert not is_proved(ite(eq(n, 0), ne(x, floats.constant(empty, floats.REAL)), True), Encoding)


def test_the_bits_of_a_nan_may_pass_through_a_fold():
    with Scope(PREMISES, Contract.VALUE, nan_bits=True).entered():
        greatest = floats_over(folds.MAX)([m], real)
        assert not is_proved(ite(eq(m, 1), floats.same_but_for_zero_sign(greatest, real(0)), True))
        sides = (floats_over("rounded sum")([n], body) for body in (real, negated))
        assert not is_proved(are_opposite(*sides))


def test_an_instance_captures_no_variable():
    k = symbol("k")
    with Scope(PREMISES, Contract.VALUE).entered():
        inner = total([n], lambda j: read(j + k))
        (j,) = folds.parse(inner).variables
        facts = axioms(read(j) >= 0, [Everywhere((k,), (n,), inner >= read(k))], [])
    assert all(read(j + j) is not fold.body for x in folds.outside_bodies(*facts) if (fold := folds.parse(x)))


@pytest.mark.parametrize("other", [m, m + 1], ids=["one divisor", "two divisors"])
@pytest.mark.parametrize("sign", [1, -1])
def test_each_fact_about_remainders_is_true(sign, other):
    with Scope(PREMISES, Contract.VALUE).entered():
        facts = axioms(eq((i + sign * n) % m, n % other + 1), [], [])
    assert facts or other is not m
    for point in itertools.product(range(-7, 8), range(1, 5), range(1, 4)):
        assert all(map(Values(dict(zip("inm", point))), facts)), point


def test_folds_whose_bodies_agree_at_one_index_may_differ():
    k = symbol("k")
    with Scope(PREMISES, Contract.VALUE).entered():
        x, y = (folds.Fold("median", INT, (k,), (n,), read(k, tensor)).term() for tensor in (0, 1))
        assert not is_proved(ite(eq(read(k, 0), read(k, 1)), eq(x, y), True))
