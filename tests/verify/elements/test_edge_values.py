"""Constructors and encodings against plain arithmetic, at every pair of edge values."""

import functools
import itertools
import math
import operator

import pytest
import torch
from term_values import Open, Values, identical, nearest

from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.sampling import Evaluator
from fxproof.verify.arith.terms import BOOL, Term, and_, apply, eq, ite, maximum, minimum, not_, symbol
from fxproof.verify.elements import floats, integers, values
from fxproof.verify.elements.axioms import READ
from fxproof.verify.elements.encoding import BitPrecise, Encoding
from fxproof.verify.elements.ordinals import Ordinals
from fxproof.verify.scope import NoMeaning, Scope
from fxproof.verify.verdict import Contract

HALF, ROUNDINGS = "float16", ("floor", "ceil", "trunc", "round")
SIZES = (0.0, 2.0**-24, 0.5, 1.0, 2.0, 2.5, 65504.0, math.inf)
EDGES = [sign * size for size in SIZES for sign in (1, -1)] + [math.nan]
X, Y = symbol("x", HALF), symbol("y", HALF)


def scope(contract=Contract.EXACT, **options):
    return Scope(Premises(()), contract, **options).entered()


def plain(name, *operands, sort=None):
    return apply(name, sort or operands[0].sort, *operands)


def place(value, sort, nan_bits):
    """Where the float stands in the order of all floats."""
    integer = getattr(torch, f"int{sum(floats.FORMATS[sort])}")
    size = torch.tensor(math.inf if value != value else abs(value), dtype=getattr(torch, sort)).view(integer).item()
    size += value != value
    return -1 - size if math.copysign(1, value) < 0 and (value == value or nan_bits) else size


@functools.cache
def at_place(n, sort):
    integer = getattr(torch, f"int{sum(floats.FORMATS[sort])}")
    return math.copysign(torch.tensor(max(n, -1 - n), dtype=integer).view(getattr(torch, sort)).item(), n)


@functools.cache
def computed(name, source, sort, places):
    point = {str(k): at_place(n, source) for k, n in enumerate(places)}
    return place(Values(point)(apply(name, sort, *(symbol(k, source) for k in point))), sort, False)


class Places(Evaluator):
    """Gives the functions that stay uninterpreted their real meaning."""

    def value(self, x):
        if not isinstance(x, Term) or x.op != "apply":
            return super().value(x)
        name, sort, args = x.name.removeprefix("size of ").split()[0], x.name.split()[-1], [*map(self.value, x.args)]
        if name == "from_int":
            return place(nearest(args[0], sort), sort, False)
        if name.startswith("="):
            return place(float.fromhex(name[1:]), sort, True)
        source = next((other for other in floats.FORMATS if other in x.name and other != sort), sort)
        return computed(name, source, sort, tuple(args))


def twice(name, constant):
    return [plain(name, x, floats.constant(constant, HALF)) for x in (X, Y)]


ENCODED = {
    **{name: [plain(name, X, Y)] for name in ("add", "mul", "div")},
    **{name: [plain(name, X, Y, sort=BOOL)] for name in ("less", "equal")},
    **{name: [plain(name, X), plain(name, Y)] for name in ("neg", "abs", *ROUNDINGS)},
    "constants added": [*twice("add", 1), plain("add", X, floats.constant(-2.5, HALF))],
    "constant factors": [*twice("mul", 2.5), *twice("mul", -2.5), *twice("mul", -0.0)],
    "constant divisors": [*twice("div", 2.5), *(plain("div", floats.constant(2.5, HALF), x) for x in (X, Y))],
    "widened": [plain("convert", x, sort="float32") for x in (X, Y)],
    "narrowed": [plain("convert", x, sort="bfloat16") for x in (X, Y)],
    "overflowing": [
        plain("convert", plain("mul", *[plain("convert", x, sort="float32")] * 2), sort=HALF) for x in (X, Y)
    ],
    "from an integer": [plain("from_int", ite(plain("less", X, Y, sort=BOOL), k, 0), sort=HALF) for k in (-1, 1)],
    "a NaN": [floats.constant(math.nan, HALF)],
}


@pytest.mark.parametrize("nan_bits", [False, True])
@pytest.mark.parametrize("name", ENCODED)
def test_every_fact_about_the_order_of_floats_is_true(name, nan_bits):
    with scope(nan_bits=nan_bits):
        encode = Ordinals()
        encoded = [*map(encode, ENCODED[name])]
    for x, y in itertools.product(EDGES, repeat=2):
        places = Places({"x": place(x, HALF, nan_bits), "y": place(y, HALF, nan_bits)})
        assert all(map(places.value, encode.facts)), (x, y)
        for term, result in zip(ENCODED[name], map(places.value, encoded)):
            value = Values({"x": x, "y": y})(term)
            assert identical(value, result if term.sort == BOOL else at_place(result, term.sort)), (x, y)


@pytest.mark.parametrize("nan_bits", [False, True])
def test_every_float_has_a_place(nan_bits):
    with scope(nan_bits=nan_bits):
        encode = Ordinals()
        negated = encode(plain("neg", X))
    for n in (-(2**15), 2**15 - 1) if nan_bits else (-1 - 0x7C00, 0x7C01):
        assert all(map(Evaluator({"x": n}).value, encode.facts))
        assert Evaluator({"x": n}).value(negated) == (-1 - n if nan_bits or n < 0 else n)


def test_a_kernel_that_keeps_zeros_may_keep_their_sign():
    with scope():
        encode = Ordinals()
        results = [encode(plain("sin" + floats.KEEPS_ZEROS, floats.constant(zero, HALF))) for zero in (0.0, -0.0)]
        others = [encode(plain("cos" + floats.LOSES_ZEROS, floats.constant(n, HALF))) for n in (0.0, 2.0**-24)]
    assert not any(Premises(()).entails(eq(*pair), encode.facts).proved for pair in (results, others))


def converted(x, *sorts, convert):
    return functools.reduce(convert, sorts, x)


def plainly_converted(x, sort):
    if x.sort == "float64" and sort in floats.HALVES:
        x = plain("convert", x, sort="float32")
    return x if x.sort == sort else plain("convert", x, sort=sort)


@pytest.mark.parametrize("name", ["add", "mul", "div"])
@pytest.mark.parametrize("constant", [0.0, -0.0, 1, -1, 2, 3, 0.5, 2.0**-24, 2.0**15, math.inf])
def test_an_operator_with_a_constant(name, constant):
    with scope():
        for x, order in itertools.product((X, plain("neg", X)), (1, -1)):
            operands = (x, floats.constant(constant, HALF))[::order]
            built = getattr(floats, name)(*operands)
            for value in (*EDGES, 5.0, 2.0**-14):
                assert identical(Values({"x": value})(built), Values({"x": value})(plain(name, *operands)))


def test_conversions_are_merged_only_where_nothing_is_rounded_twice():
    x, wide = symbol("x", "float64"), (1 + 2**-11 + 2**-30, 1 + 2**-8 + 2**-12, 1e-7, 1e5, 0.1, -1e300)
    with scope():
        for sorts in itertools.product(floats.FORMATS, repeat=3):
            built, expected = (converted(x, *sorts, convert=how) for how in (floats.convert, plainly_converted))
            assert built is expected or all(
                identical(Values({"x": n})(built), Values({"x": n})(expected)) for n in wide
            )
        single = floats.convert(floats.convert(x, "float32"), "float64")
        for name, other in itertools.product(("add", "mul", "div"), (x, floats.constant(0.1, "float64"))):
            for operands in ((single, other), (other, single)):
                assert floats.convert(plain(name, *operands), "float32").name == "convert"
        choice = floats.convert(ite(symbol("x", BOOL), *(floats.constant(n, HALF) for n in (1, 3))), "float32")
        assert [Values({"x": pick})(choice) for pick in (True, False)] == [1, 3]


def test_no_law_is_used_where_the_bits_of_a_nan_are_seen():
    minus, wide = plain("neg", X), plain("convert", X, sort="float32")
    with scope(nan_bits=True):
        for name in ("add", "sub", "mul", "div", "product"):
            for other in (Y, *(floats.constant(n, HALF) for n in (-0.0, 1, 2))):
                for operands in ((minus, other), (other, minus)):
                    assert getattr(floats, name)(*operands) is plain(name, *operands)
        assert floats.convert(wide, HALF) is not X and floats.convert(minus, "float32").name == "convert"
        assert floats.constant(-math.nan, HALF) is not floats.constant(math.nan, HALF)
        assert floats.bits_of(floats.from_bits(0x7E01, HALF), "int16") == 0x7E01
        assert isinstance(floats.bits_of(floats.constant(math.nan, HALF), "int16"), Term)
        assert floats.extreme("max", X, Y, greatest=True).op == "apply"
        encode = Encoding()
        assert not Premises(()).entails(encode(eq(plain("add", X, Y), plain("add", Y, X))), encode.facts).proved


def test_one_nan_stands_for_both_signs_only_where_they_are_not_seen():
    with scope():
        for term in (floats.sign_bit(X), floats.bits_of(X, "int16") < 0):
            encode = Ordinals()
            claim, given = encode(not_(term)), encode(floats.is_nan(X))
            assert not Premises(()).entails(claim, [given, *encode.facts]).proved


def test_reals_are_encoded_as_themselves():
    with scope(Contract.FAST):
        x, encode = symbol("x", floats.REAL), Encoding()
        number = lambda n: floats.constant(n, floats.REAL)
        for n in (-4, 0.25):
            terms = {abs(n): floats.absolute(x), 1 / n: floats.div(number(1), x), n * n: floats.mul(x, x)}
            terms |= {n - 3: floats.sub(x, number(3)), -n: floats.neg(x)} if n > 0 else {}
            claim = and_(*(eq(term, number(value)) for value, term in terms.items()))
            claim, pin = (
                encode(and_(claim, floats.less(x, number(1)), not_(floats.less(x, number(n))))),
                encode(eq(x, number(n))),
            )
            assert not Premises(()).entails(not_(claim), [pin, *encode.facts]).proved
        zero = encode(floats.div(number(1), x)), encode(eq(x, number(0)))
        assert not Premises(()).entails(False, [zero[1], *encode.facts]).proved


def integer_terms(a, b, dtype):
    """Each with the same computation in torch."""
    name, info, wide = values.name_of(dtype), torch.iinfo(dtype), torch.int16
    divisor = ite(eq(b, 0), 3, b)
    nonzero = lambda y: y.where(y != 0, 3)
    yield values.mul(values.add(a, b, dtype), b, dtype), lambda x, y: (x + y) * y
    yield values.cast(values.sub(a, b, dtype), dtype, wide), lambda x, y: (x - y).to(wide)
    yield values.add(values.cast(values.mul(a, b, dtype), dtype, wide), 1, wide), lambda x, y: (x * y).to(wide) + 1
    yield values.neg(ite(a < b, values.add(a, b, dtype), b), dtype), lambda x, y: -(x + y).where(x < y, y)
    yield integers.wrap(ite(a < b, 300, b), name), lambda x, y: y.where(x >= y, 44)
    yield integers.wrap(ite(a < b, b, 300), name), lambda x, y: y.where(x < y, 44)
    for other in (torch.int8, torch.uint8):
        yield values.cast(a, dtype, other), lambda x, y, other=other: x.to(other)
    yield a + b + a + b + a, lambda x, y: 3 * x.long() + 2 * y.long()
    yield a * b, lambda x, y: x.long() * y.long()
    yield a // divisor, lambda x, y: x.long() // nonzero(y).long()
    yield a % divisor, lambda x, y: x % nonzero(y)
    yield integers.truncated_quotient(a, divisor), lambda x, y: x.long().div(nonzero(y).long(), rounding_mode="trunc")
    yield maximum(a, b) - minimum(a, b), lambda x, y: (x.long() - y.long()).abs()
    yield integers.ranged("shift right", name, a, 1), lambda x, y: x >> 1
    yield integers.ranged("shift left", name, a, 1), lambda x, y: x << 1
    for op in ("and", "or", "xor"):
        compute = getattr(torch, f"bitwise_{op}")
        yield integers.bitwise(op, a, b, name), compute
        for mask in (0, 1, 2, 3, 5, 6, 7, info.min, info.max, *[-1] * dtype.is_signed):
            yield integers.bitwise(op, mask, a, name), lambda x, y, mask=mask, compute=compute: compute(x, mask)


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8])
def test_integers_wrap_as_torchs_do_in_terms_and_in_bit_vectors(dtype):
    info = torch.iinfo(dtype)
    edges = sorted({n for n in (info.min, -5, -1, 0, 1, 6, info.max) if n >= info.min})
    with scope():
        a, b = (values.unknown(f"{READ}{k}", dtype) for k in (0, 1))
        terms = list(integer_terms(a, b, dtype))
        for k, pair in enumerate(itertools.product(edges, repeat=2)):
            tensors = [torch.tensor(n, dtype=dtype) for n in pair]
            expected = [(term, compute(*tensors).item()) for term, compute in terms]
            assert [(term, Values({}, tensors)(term)) for term, _ in expected] == expected
            for encode in (BitPrecise(frozenset()), Encoding()) if k % 4 == 0 or pair == (info.min, -1) else ():
                true = and_(
                    *(
                        and_(eq(term, n), term <= n, not_(term <= n - 1))
                        for term, n in expected
                        if not isinstance(term, int)
                    )
                )
                claim, pins = encode(not_(true)), [encode(eq(x, n)) for x, n in zip((a, b), pair)]
                assert not Premises(()).entails(claim, [*pins, *encode.facts]).proved, pair


def test_a_cast_has_a_value_only_where_torchs_is_defined():
    with scope():
        for number in (300.0, math.inf):
            with pytest.raises(Open):
                Values({})(values.cast(floats.constant(number, HALF), torch.float16, torch.int8))
        for pair in ((torch.complex64, torch.float32), (torch.float32, torch.float8_e5m2)):
            with pytest.raises(NoMeaning):
                values.cast(values.unknown("x", pair[0]), *pair)
        assert values.reinterpret(-1, torch.int8, torch.uint8) == 255
        choice = values.reinterpret(ite(symbol("x", BOOL), 0x3C00, 0x4000), torch.int16, torch.float16)
        assert [Values({"x": pick})(choice) for pick in (True, False)] == [1, 2]
        for a, b, greatest in itertools.product((False, True), repeat=3):
            assert values.extreme("", a, b, torch.bool, greatest=greatest) == (max if greatest else min)(a, b)


def test_constants_are_folded_only_as_torch_would_compute_them():
    with scope(nan_bits=True):
        assert floats.rounded(65520, HALF) == math.inf
        assert floats.convert(floats.constant(1 + 2**-11 + 2**-30, "float64"), HALF) is floats.constant(1, HALF)
        assert floats.value_of(floats.add(*(floats.constant(n, HALF) for n in (math.inf, -math.inf)))) is None
        assert floats.value_of(floats.convert(floats.constant(math.nan, HALF), "float32")) is None
        assert floats.value_of(floats.add(*(floats.constant(n, floats.REAL) for n in (0.1, 0.2)))) is None
        assert [floats.is_zero(floats.constant(n, HALF)) for n in (-0.0, 1)] == [True, False]
        assert [integers.bitwise(op, 6, 3, "int8") for op in ("and", "or", "xor")] == [2, 7, 5]
        assert integers.fits(-128, "int8") and not integers.fits(-129, "int8")
        for a, b in itertools.product((False, True), repeat=2):
            results = [op(a, b, torch.bool) for op in (values.add, values.mul, values.less)]
            assert all(map(operator.is_, results, (a or b, a and b, a < b)))
        p, q = symbol("p", BOOL), symbol("q", BOOL)
        assert values.less(p, q, torch.bool) is and_(not_(p), q)
        assert values.extreme("", p, q, torch.bool, greatest=False) is and_(p, q)
        assert values.add(*[symbol("x", "float64")] * 2, torch.float64).name == "add"


def test_roundings_and_bit_casts_that_only_look_removable():
    with scope():
        assert floats.div(symbol("x", "float64"), floats.constant(3, "float64")).name == "div"
        narrowed = plain("convert", symbol("x", "float32"), sort=HALF)
        assert floats.convert(plain("add", narrowed, narrowed), "float32").name == "convert"
        assert floats.from_bits(floats.bits_of(X, "int16"), "bfloat16") is not X
        assert floats.from_bits(integers.ranged("truncate", "int16", X), HALF) is not X


def test_what_no_element_can_hold_has_no_meaning():
    with scope(Contract.FAST):
        for scalar in (1j, 2**63):
            with pytest.raises(NoMeaning):
                values.from_scalar(scalar, torch.int64)
        with pytest.raises(NoMeaning):
            values.reinterpret(symbol("x", floats.REAL), torch.float32, torch.int32)


def test_bits_give_the_place_of_a_float():
    with scope(nan_bits=True):
        encoded = Ordinals()(floats.from_bits(symbol("n"), HALF))
    for value in EDGES[:-1]:
        bits = torch.tensor(value, dtype=torch.float16).view(torch.int16).item()
        assert Evaluator({"n": bits}).value(encoded) == place(value, HALF, True)


def test_bit_vectors_hold_the_greatest_quotient_and_leave_a_read_open():
    with scope():
        a, b = (values.unknown(f"{READ}{k}", torch.int8) for k in (0, 1))
        element = values.unknown(f"{READ}2", torch.float16, 0)
        for claim in (ite(eq(b, -1), a // b <= 127, True), eq(element, floats.constant(0, HALF))):
            encode = BitPrecise(frozenset())
            assert not Premises(()).entails(encode(claim), encode.facts).proved
