"""The identities that the float constructors apply, against Z3 and against torch."""

import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from term_values import Values, identical, nearest

from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.terms import BOOL, apply, eq, ite, symbol
from fxproof.verify.elements import floats
from fxproof.verify.elements.encoding import BitPrecise
from fxproof.verify.scope import Scope
from fxproof.verify.verdict import Contract

# The same relations of range and precision as the real formats have, in few enough bits for a divider.
SMALL = {"float16": (2, 3), "float32": (3, 3), "float64": (5, 8)}


@pytest.fixture(autouse=True)
def _scope():
    with Scope(Premises(()), Contract.EXACT).entered():
        yield


class Plain:
    """The constructors, without their identities."""

    neg, absolute = (lambda x, name=name: apply(name, x.sort, x) for name in ("neg", "abs"))
    add, mul, div = (lambda a, b, name=name: apply(name, a.sort, a, b) for name in ("add", "mul", "div"))
    sub = staticmethod(lambda a, b: Plain.add(a, Plain.neg(b)))
    convert = staticmethod(lambda x, sort: x if x.sort == sort else apply("convert", sort, x))


def c(value, like):
    return floats.constant(value, like.sort)


def in_double(name):
    return lambda f, x, y: f.convert(getattr(f, name)(f.convert(x, "float64"), f.neg(f.convert(y, "float64"))), x.sort)


IDENTITIES = {
    "two negations": lambda f, x, y: f.neg(f.neg(x)),
    "abs of a negation": lambda f, x, y: f.absolute(f.neg(x)),
    "abs twice": lambda f, x, y: f.absolute(f.absolute(x)),
    "add minus zero": lambda f, x, y: f.add(x, c(-0.0, x)),
    "sub zero": lambda f, x, y: f.sub(x, c(0.0, x)),
    "add commutes": lambda f, x, y: f.add(*sorted((x, y), key=lambda t: -t.order)),
    "mul commutes": lambda f, x, y: f.mul(*sorted((x, y), key=lambda t: -t.order)),
    "mul by one": lambda f, x, y: f.mul(c(1, x), x),
    "mul by minus two": lambda f, x, y: f.mul(x, c(-2, x)),
    "mul by a negation": lambda f, x, y: f.mul(f.neg(x), y),
    "div by a power of two": lambda f, x, y: f.div(x, c(-4, x)),
    "div of negations": lambda f, x, y: f.div(f.neg(x), f.neg(y)),
    "div by a negation": lambda f, x, y: f.div(x, f.neg(y)),
    "minus in a choice": lambda f, x, y: f.mul(ite(symbol("pick", BOOL), f.neg(x), y), y),
    "widen and narrow": lambda f, x, y: f.convert(f.convert(x, "float64"), "float32"),
    "convert a negation": lambda f, x, y: f.convert(f.neg(x), "float32" if x.sort == "float64" else "float64"),
    "narrow a negation": lambda f, x, y: f.convert(f.neg(f.convert(x, "float32")), "float16"),
    "add in double": in_double("add"),
    "mul in double": in_double("mul"),
    "div in double": in_double("div"),
}


@pytest.mark.parametrize("name", IDENTITIES)
def test_z3_proves_the_identity(name, monkeypatch):
    for sort, widths in SMALL.items():
        monkeypatch.setitem(floats.FORMATS, sort, widths)
    x, y = symbol("x", "float32"), symbol("y", "float32")
    built, plain = (IDENTITIES[name](f, x, y) for f in (floats, Plain))
    assert built is not plain, "no identity applied"
    assert Premises(()).entails(BitPrecise(frozenset())(eq(built, plain))).proved


def test_z3_does_not_prove_a_false_identity():
    x = symbol("x", "float16")
    assert not Premises(()).entails(BitPrecise(frozenset())(eq(Plain.add(x, c(0.0, x)), x))).proved


def _bits(draw, sort):
    width = sum(floats.FORMATS[sort])
    edges = [0, 1, 2, 3, 2 ** (width - 1) - 1, -(2 ** (width - 1)), floats.bits_of(floats.constant(math.inf, sort), "")]
    bits = draw(st.integers(-(2 ** (width - 1)), 2 ** (width - 1) - 1) | st.sampled_from([*edges, edges[-1] - 1]))
    return torch.tensor(bits, dtype=getattr(torch, f"int{width}")).view(getattr(torch, sort)).item()


@given(st.data())
def test_the_identities_hold_in_torchs_formats(data):
    for sort in floats.FORMATS:
        point = {"x": _bits(data.draw, sort), "y": _bits(data.draw, sort), "pick": data.draw(st.booleans())}
        symbols = symbol("x", sort), symbol("y", sort)
        constants = floats.constant(point["x"], sort), floats.constant(point["y"], sort)
        for (name, build), operands in itertools.product(IDENTITIES.items(), (symbols, constants)):
            assert identical(Values(point)(build(floats, *operands)), Values(point)(build(Plain, *symbols))), name


@given(st.floats() | st.floats(-1e-37, 1e-37) | st.floats(-7e4, 7e4) | st.integers(-(2**63), 2**63 - 1))
def test_rounding_and_bits_are_torchs(number):
    single = torch.tensor(number, dtype=torch.float64 if isinstance(number, float) else torch.int64).float().item()
    assert identical(floats.rounded(number, "float32"), single)
    for sort in floats.FORMATS if single == single else ():
        value, integer = nearest(single, sort), getattr(torch, f"int{sum(floats.FORMATS[sort])}")
        assert identical(floats.rounded(single, sort), value)
        bits = torch.tensor(value, dtype=getattr(torch, sort)).view(integer).item()
        assert floats.bits_of(floats.constant(value, sort), "") == bits
        assert floats.from_bits(bits, sort) is floats.constant(value, sort)
