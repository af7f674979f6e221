"""The normal form of sums keeps their value, and the axioms about folds are true, by brute force."""

import itertools
import math
import random
from contextlib import suppress

import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from term_values import Open, Values

from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.terms import BOOL, INT, and_, eq, ite, substitute, symbol, symbols
from fxproof.verify.elements import floats, folds, sums, values
from fxproof.verify.elements.axioms import READ, Everywhere, Point, axioms
from fxproof.verify.scope import Scope, fresh_index, within
from fxproof.verify.verdict import Contract

n, m, i = symbol("n"), symbol("m"), symbol("i")
PREMISES = Premises([n >= 1, m >= 1])


class Anywhere(Values):
    """Tensors without bounds, since a rewritten sum may read elements that cancel."""

    def __init__(self, point, seed, pool=(-2, -1, 0, 1, 2, 3)):
        super().__init__(point)
        self.seed, self.pool = seed, pool

    def _applied(self, x, args):
        if not x.name.startswith(READ):
            return super()._applied(x, args)
        value = random.Random(f"{self.seed} {x.name} {args}").choice(self.pool)
        return value if x.sort != INT else int(value) if math.isfinite(value) else 0


def place(rng, variables):
    k, other = rng.choice(variables), rng.choice(variables)
    forms = [k, k, k, k + rng.choice((1, m, i, -1)), n - 1 - k, (k - m) % n, k % n, k // m, k * m + other, 2 * k]
    return rng.choice(forms)


def body(rng, variables, dtype, depth):
    def read():
        return values.unknown(f"{READ}{rng.randrange(2)}", dtype, place(rng, variables))

    def inner():
        return body(rng, variables, dtype, depth - 1)

    def test():
        a, b = place(rng, variables), rng.choice((0, 2, m, i, n - 1, rng.choice(variables)))
        data = values.less(read(), values.from_scalar(1, dtype), dtype)
        return rng.choice((a < b, a >= b, a <= b, eq(a, b), within([a], [m]), data))

    add, mul = (floats.add, floats.mul) if dtype.is_floating_point else (lambda a, b: a + b, lambda a, b: a * b)
    options = [read, read, lambda: values.from_scalar(rng.choice((0, 1, -3, m, rng.choice(variables))), dtype)]
    deeper = [
        lambda: add(inner(), inner()),
        lambda: mul(inner(), inner()),
        *[lambda: ite(test(), inner(), inner())] * 3,
    ]
    deeper.append(lambda: summed(rng, variables, dtype, depth - 1))
    return rng.choice(deeper if depth else options)()


def summed(rng, outer, dtype, depth, kind=folds.EXACT_SUM):
    sizes = (n, n, m, n * m, n + m, i + 1, n - m, 3, 1, *(k + 1 for k in outer))
    extents = [rng.choice(sizes) for _ in range(rng.choice((1, 1, 2)))]

    def row(index):
        return body(rng, [*outer, *symbols(*index)] or [i], dtype, depth)

    return folds.fold(kind, values.sort_of(dtype), extents, row)


@settings(max_examples=6 * settings().max_examples)
@given(st.integers())
def test_normalising_keeps_the_value(seed):
    rng = random.Random(seed)
    scope = Scope(PREMISES, Contract.FAST)
    with scope.entered():
        dtype, is_product = rng.choice((torch.int64, torch.int64, torch.float64)), rng.random() < 0.1
        kind, dtype = (folds.EXACT_PRODUCT, torch.int64) if is_product else (folds.EXACT_SUM, dtype)
        term = summed(rng, [], dtype, rng.randint(0, 2), kind)
        normal = sums.normalised(term, within([i], [n]))
    for size, other in ((1, 2), (2, 2), (3, 1), (3, 2)):
        evaluate = Anywhere({"n": size, "m": other, "i": rng.randrange(size)}, seed)
        assert evaluate(normal) == evaluate(term)


def _related_folds(rng):
    """Two folds that are often equal, or one element apart."""
    dtype = rng.choice((torch.int64, torch.float32))
    kinds = [folds.MAX, folds.MIN, folds.ANY, "count", folds.POSITION + folds.MAX, folds.POSITION + folds.MIN]
    kind = rng.choice(
        [*kinds, *(["rounded sum"] if dtype.is_floating_point else [folds.EXACT_SUM, folds.EXACT_PRODUCT])]
    )
    k = symbol("k")
    element = values.unknown(f"{READ}0", dtype, k)
    if kind in (folds.ANY, "count"):
        element = values.less(element, values.from_scalar(1, dtype), dtype)
    sort = BOOL if kind == folds.ANY else INT if kind == "count" or "position" in kind else values.sort_of(dtype)
    kind, element = (folds.EXACT_SUM, ite(element, 1, 0)) if kind == "count" else (kind, element)
    rows = [
        ([n], lambda a: a[0]),
        ([n + 1], lambda a: a[0]),
        ([m], lambda a: n - 1 - a[0]),
        ([n * m], lambda a: a[0]),
        ([n, m], lambda a: a[0] * m + a[1]),
        ([m, n], lambda a: a[1] * m + a[0]),
    ]
    chosen = [rng.choice(rows[: rng.choice((2, 6))]) for _ in range(2)]
    return [folds.fold(kind, sort, sizes, lambda a, at=at: substitute(element, {k: at(a)})) for sizes, at in chosen]


def _satisfiable(facts, point, seed, pool):
    """Whether some values of the witnesses, which are the symbols that no fold binds, make every fact true."""
    facts = [
        (fact, [x for x in folds.outside_bodies(fact) if x.op == "symbol" and x.name not in point]) for fact in facts
    ]

    def holds(fact):
        with suppress(Open):  # the extreme of nothing
            return Anywhere(point, seed, pool)(fact)
        return True

    if not all(holds(fact) for fact, free in facts if not free):
        return False
    rest = [(fact, free) for fact, free in facts if free]
    if not rest:
        return True
    free = min((free for _, free in rest), key=len)
    options = (dict(zip([x.name for x in free], p)) for p in itertools.product(range(6), repeat=len(free)))
    linked, others = _linked(rest, free)
    return any(_satisfiable(linked, point | o, seed, pool) for o in options) and _satisfiable(others, point, seed, pool)


def _linked(facts, free):
    reached = set(free)
    for _ in facts:
        reached |= {x for _, own in facts if reached & set(own) for x in own}
    return ([fact for fact, own in facts if bool(reached & set(own)) is side] for side in (True, False))


@settings(max_examples=3 * settings().max_examples)
@given(st.integers())
def test_some_witnesses_make_every_axiom_true(seed):
    rng = random.Random(seed)
    with Scope(PREMISES, Contract.VALUE).entered():
        x, y = _related_folds(rng)
        (k,) = fresh_index([n])
        true_everywhere = Everywhere((k,), (n,), and_(k < n, values.unknown(f"{READ}0", torch.int64, k) < 9))
        facts = axioms(eq(x, y), [true_everywhere], [Point((i,), (m,))])
    assert facts
    pool = rng.choice(((0.0, 1.0), (-1.0, 0.0, -0.0, 2.0), (1.0, math.nan, -math.inf, 3.0)))
    assert _satisfiable(facts, {"n": rng.randint(1, 3), "m": rng.randint(1, 2), "i": rng.randrange(2)}, seed, pool)
