"""Float terms. Each operator is an uninterpreted function until `encoding` gives it its IEEE or real meaning.

A float's sort is the name of its dtype, or Real under the `fast` contract. The constructors fold constants and apply a
few identities, so that most equal floats are one term. The test suite has Z3 prove each of them.
"""

import functools
import math
import operator
import struct
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeVar, cast

from fxproof.verify.arith.terms import BOOL, Bool, Int, Term, and_, apply, eq, ite, not_, or_
from fxproof.verify.elements import integers
from fxproof.verify.scope import scope

# Bits of exponent and of significand.
FORMATS = {"float16": (5, 11), "bfloat16": (8, 8), "float32": (8, 24), "float64": (11, 53)}
F = TypeVar("F", bound=Callable[..., Any])
_LARGEST_CHOICE = 400
HALVES = ("float16", "bfloat16")
REAL = "Real"
# These end the names of kernels in which the sign of a zero reaches at most that of a zero result, or nothing.
KEEPS_ZEROS, LOSES_ZEROS = " # keeps zeros", " # loses zeros"
_PACKED = {"float16": "e", "bfloat16": "f", "float32": "f", "float64": "d"}  # a bfloat16 is the top of a float32


def rounded(value: float | int, sort: str) -> float:
    """To nearest, ties to even."""
    if sort == REAL or not value or not math.isfinite(value):
        return float(value)
    exponent_bits, precision = FORMATS[sort]
    top = 2 ** (exponent_bits - 1)
    exponent = value.bit_length() if isinstance(value, int) else math.frexp(value)[1]
    unit = Fraction(2) ** (max(exponent, 3 - top) - precision)
    nearest = abs(round(Fraction(value) / unit) * unit)
    return math.copysign(math.inf if nearest >= 2**top else nearest, value)


def constant(value: float | int, sort: str) -> Term:
    value = rounded(value, sort)
    return apply("=-nan" if math.isnan(value) and math.copysign(1, value) < 0 else f"={value.hex()}", sort)


def value_of(x: Term) -> float | None:
    return float.fromhex(x.name[1:]) if x.name.startswith("=") else None


def _is(x: Term, name: str) -> bool:
    return x.op == "apply" and x.name == name


def _operand(x: Term) -> Term:
    return x.args[0]  # type: ignore[return-value]


def _folded(compute: Callable[[float, float], float], a: Term, b: Term) -> Term | None:
    """Rounding to a double first is harmless: it has more than twice the bits of any narrower format."""
    x, y = value_of(a), value_of(b)
    if x is None or y is None or a.sort == REAL or (compute is operator.truediv and not y):
        return None
    return None if math.isnan(result := compute(x, y)) else constant(result, a.sort)


def commuting(name: str, a: Term, b: Term) -> Term:
    """Which NaN comes out depends on the order, so the order stays when that can be seen."""
    return apply(name, a.sort, *((a, b) if scope().nan_bits or a.order <= b.order else (b, a)))


def _hides_minus(x: Any, depth: int = 4) -> bool:
    """Whether `x` is a choice, as at the seam of a cat, with a negation in one of its branches."""
    if x.op != "ite" or not depth or x.args[0].op in ("apply", "or"):
        return False
    return any(_is(y, "neg") or _hides_minus(y, depth - 1) for y in x.args[1:])


def through_choices(build: F) -> F:
    """An operator that moves a minus sign outwards must find one inside a choice too."""

    @functools.wraps(build)
    def built(*args: Any) -> Any:
        for k, x in enumerate(args):
            if not isinstance(x, str) and _hides_minus(x) and x.size < _LARGEST_CHOICE:
                return ite(x.args[0], *(built(*args[:k], y, *args[k + 1 :]) for y in x.args[1:]))
        return build(*args)

    return cast(F, built)


@through_choices
def neg(x: Term) -> Term:
    if (value := value_of(x)) is not None:
        return constant(-value, x.sort)
    return _operand(x) if _is(x, "neg") else apply("neg", x.sort, x)


@through_choices
def absolute(x: Term) -> Term:
    if (value := value_of(x)) is not None:
        return constant(abs(value), x.sort)
    return absolute(_operand(x)) if _is(x, "neg") or _is(x, "abs") else apply("abs", x.sort, x)


def magnitude(x: Term) -> Term | None:
    """`-x`, when `x` is written with a minus sign."""
    value = value_of(x)
    return neg(x) if _is(x, "neg") or (value is not None and value < 0) else None


def add(a: Term, b: Term) -> Term:
    if (folded := _folded(operator.add, a, b)) is not None:
        return folded
    if not scope().nan_bits and (nothing := constant(-0.0, a.sort)) in (a, b):
        return b if a is nothing else a
    return commuting("add", a, b)


def sub(a: Term, b: Term) -> Term:
    return apply("sub", a.sort, a, b) if scope().nan_bits else add(a, neg(b))


@through_choices
def mul(a: Term, b: Term) -> Term:
    if (folded := _folded(operator.mul, a, b)) is not None:
        return folded
    for x, y in () if scope().nan_bits else ((a, b), (b, a)):
        if (size := magnitude(y)) is not None:
            return neg(mul(x, size))
        if value_of(y) in (1, 2):
            return x if value_of(y) == 1 else add(x, x)
    return commuting("mul", a, b)


@through_choices
def div(a: Term, b: Term) -> Term:
    if (folded := _folded(operator.truediv, a, b)) is not None:
        return folded
    if a.sort == REAL:
        return mul(a, apply("inverse", REAL, b))
    if not scope().nan_bits:
        if (value := value_of(b)) and abs(math.frexp(value)[0]) == 0.5 and rounded(1 / value, b.sort) * value == 1:
            return mul(a, constant(1 / value, b.sort))
        if (size := magnitude(a)) is not None:
            return neg(div(size, b))
        if (size := magnitude(b)) is not None:
            return neg(div(a, size))
    return apply("div", a.sort, a, b)


@through_choices
def product(a: Term, b: Term) -> Term:
    """A product that is not rounded, as in a dot product."""
    for x, y in () if scope().nan_bits else ((a, b), (b, a)):
        if (size := magnitude(y)) is not None:
            return neg(product(x, size))
    return commuting("product", a, b)


def holds_all(wide: str, narrow: str) -> bool:
    return all(map(operator.ge, FORMATS[wide], FORMATS[narrow]))


def _as_single(x: Any) -> Term | None:
    """The float32 with the same value as this double, if there plainly is one."""
    source = _operand(x) if _is(x, "neg") else x
    is_widened = _is(source, "convert") and holds_all("float32", _operand(source).sort)
    is_short = (value := value_of(x)) is not None and rounded(value, "float32") == value
    return convert(x, "float32") if is_widened or is_short else None


@through_choices
def convert(x: Term, sort: str) -> Term:
    if x.sort == sort:
        return x
    if x.sort == "float64" and sort in HALVES:  # torch's half types are built from a float
        return convert(convert(x, "float32"), sort)
    if (value := value_of(x)) is not None and not math.isnan(value):
        return constant(value, sort)
    if x.op == "ite" and all(isinstance(y, Term) and value_of(y) is not None for y in x.args[1:]):
        return ite(x.args[0], *(convert(y, sort) for y in x.args[1:]))  # type: ignore[arg-type]
    if not scope().nan_bits:
        if _is(x, "convert") and holds_all(x.sort, _operand(x).sort):
            return convert(_operand(x), sort)
        if _is(x, "neg"):
            return neg(convert(_operand(x), sort))
        if sort == "float32" and x.sort == "float64" and x.name in ("add", "mul", "div"):
            # A double has more than twice the bits, so rounding to it first changes nothing.
            a, b = (_as_single(y) for y in x.args)
            if a is not None and b is not None:
                return {"add": add, "mul": mul, "div": div}[x.name](a, b)
    return apply("convert", sort, x)


def _test(name: str, compare: Callable[[float, float], bool], a: Term, b: Term) -> Bool:
    x, y = value_of(a), value_of(b)
    return apply(name, BOOL, a, b) if x is None or y is None else compare(x, y)


def less(a: Term, b: Term) -> Bool:
    return _test("less", operator.lt, a, b)


def equal(a: Term, b: Term) -> Bool:
    """IEEE equality: NaN equals nothing, and the zeros are equal."""
    return _test("equal", operator.eq, *sorted((a, b), key=lambda x: x.order))


def is_nan(x: Term) -> Bool:
    return x.sort != REAL and not_(equal(x, x))


def is_zero(x: Term) -> Bool:
    return equal(x, constant(0, x.sort))


def same_but_for_zero_sign(a: Term, b: Term) -> Bool:
    return or_(eq(a, b), equal(a, b))


def sign_bit(x: Term) -> Bool:
    value = value_of(x)
    return apply("sign_bit", BOOL, x) if value is None else math.copysign(1, value) < 0


def bits_of(x: Term, integer: str) -> Int:
    """The signed integer with the same bits."""
    if (value := value_of(x)) is not None and not math.isnan(value):
        packed = struct.pack(f">{_PACKED[x.sort]}", value)
        return int.from_bytes(packed[: sum(FORMATS[x.sort]) // 8], signed=True)
    return x.args[0] if _is(x, "from bits") else integers.ranged("bits", integer, x)


def from_bits(bits: Int, sort: str) -> Term:
    if isinstance(bits, int):
        code = f">{_PACKED[sort]}"
        packed = bits.to_bytes(sum(FORMATS[sort]) // 8, signed=True).ljust(struct.calcsize(code), b"\0")
        if not math.isnan(value := struct.unpack(code, packed)[0]):
            return constant(value, sort)
    elif integers.name_and_dtype(bits)[0] == "bits" and _operand(bits).sort == sort:
        return _operand(bits)
    return apply("from bits", sort, bits)


def extreme(name: str, a: Term, b: Term, *, greatest: bool) -> Term:
    """Passes NaN on. Kernels differ in which of two zeros they pick, so that is left open, for each `name`."""
    if scope().nan_bits:
        return apply(f"{name} of floats", a.sort, a, b)
    a_wins, b_wins = (less(b, a), less(a, b)) if greatest else (less(a, b), less(b, a))
    tie = and_(not_(b_wins), not_(is_nan(b)), apply(f"{name} picks the first", BOOL, a, b))
    return ite(or_(is_nan(a), a_wins, tie), a, b)
