"""Each encoding must allow what really happens: with the inputs pinned, the true value is possible and facts hold."""

import math
import random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from term_values import Open, Values, nearest

from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.terms import and_, apply, eq, ite, not_, subterms
from fxproof.verify.elements import floats, integers, values
from fxproof.verify.elements.axioms import READ
from fxproof.verify.elements.encoding import BitPrecise, Encoding
from fxproof.verify.elements.ordinals import Ordinals
from fxproof.verify.scope import Scope
from fxproof.verify.verdict import Contract

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
NUMBERS = (0.0, -0.0, 1.0, -1.0, 2.5, -0.5, 0.1, -3.0, 65504.0, 3e38, 1e-40, -6e-8, math.inf, -math.inf, math.nan)


class Expressions:
    def __init__(self, seed):
        self.random, self.tensors, self.pins = random.Random(seed), [], []

    def number(self, dtype):
        if dtype.is_floating_point:
            return nearest(self.random.choice(NUMBERS), values.name_of(dtype))
        info = torch.iinfo(dtype)
        return self.random.choice([n for n in (0, 1, 2, 3, 7, 8, 100, -1, -5, info.min, info.max) if n >= info.min])

    def leaf(self, dtype):
        number = self.number(dtype)
        constant = values.from_scalar(number, dtype)
        if self.random.random() < 0.25:
            return constant
        x = values.unknown(f"{READ}{len(self.tensors)}", dtype)
        self.tensors.append(torch.tensor(number, dtype=dtype))
        self.pins.append(eq(x, constant))
        return x

    def term(self, dtype, depth):
        if not depth:
            return self.leaf(dtype)
        a, b, name = self.term(dtype, depth - 1), self.term(dtype, self.random.randrange(depth)), values.name_of(dtype)
        source = self.random.choice(FLOATS + INTEGERS)
        options = [
            *(lambda op=op: op(a, b, dtype) for op in (values.add, values.sub, values.mul)),
            lambda: values.neg(a, dtype),
            lambda: values.cast(self.term(source, depth - 1), source, dtype),
            lambda: ite(self.random.choice((values.less, values.equal))(a, b, dtype), a, self.leaf(dtype)),
        ]
        if dtype.is_floating_point:
            options += [lambda: floats.absolute(a), lambda: values.in_compute_dtype(floats.div, dtype, a, b)]
            options += [lambda: apply(self.random.choice(("floor", "ceil", "trunc", "round")), a.sort, a)] * 2
            return self.random.choice(options)()
        options += [lambda op=op: integers.bitwise(op, a, b, name) for op in ("and", "or", "xor")]
        options += [lambda op=op: integers.ranged(op, name, a, b) for op in ("shift left", "shift right")]
        divisor = ite(eq(b, 0), 3, b)
        options += [lambda: integers.wrap(a // divisor, name), lambda: a % divisor]
        options += [lambda: integers.wrap(integers.truncated_quotient(a, divisor), name)]
        return self.random.choice([*options, lambda: values.extreme("", a, b, dtype, greatest=a is b)])()


def _truth(expressions, roots):
    """Each element under the roots equals its value, as far as a constant can say so."""
    evaluate, said = Values({}, expressions.tensors), []
    for x in subterms(*roots):
        value = evaluate(x)
        if isinstance(value, float):
            said.append(eq(x, floats.constant(value, x.sort)) if value == value else floats.is_nan(x))
        else:
            said.append(eq(x, value) if not isinstance(value, bool) else x if value else not_(x))
    return and_(*said)


@pytest.mark.parametrize("dtypes", [FLOATS, INTEGERS], ids=["floats", "integers"])
@settings(max_examples=settings().max_examples // 2)
@given(st.integers())
def test_the_encodings_agree_with_evaluation(dtypes, seed):
    premises = Premises(())
    for nan_bits, kinds in ((False, (Encoding, Ordinals, lambda: BitPrecise(frozenset()))), (True, (Ordinals,))):
        with Scope(premises, Contract.VALUE, nan_bits=nan_bits).entered():
            expressions = Expressions(seed)
            dtype = expressions.random.choice(dtypes)
            roots = [expressions.term(dtype, depth) for depth in (1, 1, 2)]
            try:
                truth = _truth(expressions, roots)
            except Open:
                continue
            for encode in (kind() for kind in kinds):
                claim, pins = encode(truth), [*map(encode, expressions.pins)]
                assert not premises.entails(not_(claim), [*pins, *encode.facts]).proved, type(encode)
                if isinstance(encode, BitPrecise) and dtypes is FLOATS and not _leaves_ieee(roots):
                    assert premises.entails(claim, [*pins, *encode.facts]).proved


def _leaves_ieee(roots):
    return any(x.sort == "Int" for x in subterms(*roots))


@given(st.integers())
def test_the_place_of_a_float_gives_its_bits(seed):
    premises = Premises(())
    with Scope(premises, Contract.VALUE, nan_bits=True).entered():
        expressions = Expressions(seed)
        x = expressions.leaf(torch.float32)
        bits = values.reinterpret(floats.neg(x), torch.float32, torch.int32)
        back = values.reinterpret(integers.bitwise("and", bits, 2**31 - 1, "int32"), torch.int32, torch.float32)
        if (value := Values({}, expressions.tensors)(x)) == value:
            encode = Ordinals()
            claim = encode(_truth(expressions, [back, floats.sign_bit(x)]))
            assert premises.entails(claim, [*map(encode, expressions.pins), *encode.facts]).proved
