import math

import pytest

from fxproof.verify.arith.parsing import parse
from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.terms import BOOL, INT, and_, apply, builtin, eq, implies, ite, maximum, minimum, ne, symbol

A, B, C, i, j = map(symbol, "ABCij")
SIZES = Premises([A >= 2, B >= 2, C >= 2], {"A": 3, "B": 4, "C": 5})
IN_RANGE = [i >= 0, i < A * B, j >= 0, j < C]
FLOAT, BYTE = "(_ FloatingPoint 8 24)", "(_ BitVec 8)"


def x(*index):
    return apply("any |text| (at all)\n", "float32 element", *index)


def wrapped(n):
    return (n + 2**63) % 2**64 - 2**63


def real(text, sort=FLOAT):
    return builtin(f"((_ to_fp 8 24) RNE {text})", sort)


@pytest.mark.parametrize(
    "goal",
    [
        eq(x(i // B * B + i % B), x(i)),
        eq(x((i * C + j) // (B * C), (i * C + j) // C % B), x(i // B, i % B)),
        eq(ite(i < B, x(i % B), x(i)), x(i)),
        eq(x((j + 1) % C), ite(j < C - 1, x(j + 1), x(0))),
        eq(x(maximum(0, minimum(j, C - 1))), x(j)),
        eq(wrapped(wrapped(apply("n", INT, i) + 1) - 1), wrapped(apply("n", INT, i))),
        implies(and_(symbol("k") >= 0, symbol("k") < B), eq(x((j * B + symbol("k")) // B), x(j))),
        implies(eq(i, j), eq(apply("mask", BOOL, i), apply("mask", BOOL, j))),
        eq(builtin("bvand", BYTE, symbol("b", BYTE), builtin("#xff", BYTE)), symbol("b", BYTE)),
        eq(builtin("fp.mul RNE", FLOAT, apply("f", FLOAT, j % C), real("1.0")), apply("f", FLOAT, j)),
    ],
    ids=str,
)
def test_entailed(goal):
    assert SIZES.entails(goal, IN_RANGE).proved


@pytest.mark.parametrize(
    "goal",
    [
        eq(x(i // B), x(i % B)),
        eq(ite(i <= B, x(i % B), x(i)), x(i)),
        eq(ite(i < B, x(i), x(i % B)), x(i)),
        eq(apply("f", INT, i), apply("g", INT, i)),
        eq(apply("f", INT, i), apply("f", INT, i, 0)),
        eq(symbol("f"), apply("f", INT)),
        eq(i % (A - 2), i - i // (A - 2) * (A - 2)),  # nothing is known about a zero divisor
    ],
    ids=str,
)
def test_not_entailed(goal):
    answer = SIZES.entails(goal, IN_RANGE)
    assert not answer.proved
    assert not answer.exhausted


def test_hints_prove_nothing():
    assert not SIZES.entails(eq(A, 3)).proved
    assert SIZES.falsify(eq(A, 3))["A"] == 2


def test_hints_are_completed_and_corrected():
    hints = Premises([A >= 2, i > A, j >= 9], {"A": 30, "j": 3}).hints
    assert hints["A"] == 30
    assert hints["i"] > 30
    assert hints["j"] >= 9


def test_contradictory_premises_entail_nothing_even_about_other_symbols():
    premises = SIZES.extended([i < 0, i > 0])
    assert premises.satisfiable() is False
    assert not premises.entails(A >= 2).proved
    assert not premises.entails(True).proved


def test_a_model_gives_values_of_every_sort():
    f, b, r = apply("f", FLOAT, i // B), symbol("b", BYTE), symbol("r", "Real")
    facts = [eq(b, builtin("#xfe", BYTE)), eq(r, builtin("(/ 1.0 4.0)", "Real"))]
    answer = SIZES.entails(eq(builtin("fp.add RNE", FLOAT, f, real("0.0")), f), IN_RANGE + facts)
    assert math.copysign(1, answer.value(f)) == -1
    assert (answer.value(f), answer.value(b), answer.value(r)) == (0, 254, 0.25)
    assert answer.value(builtin("fp.add RNE", FLOAT, f, real("2.5"))) == 2.5
    assert answer.value(i // B) == answer.value(i) // answer.value(B)
    assert answer.value(i < A * B) is True


def test_falsify_checks_by_evaluation():
    point = SIZES.falsify(i < B, IN_RANGE)
    assert point["B"] <= point["i"] < point["A"] * point["B"]
    assert SIZES.falsify(i // B < A, IN_RANGE) is None
    assert SIZES.falsify(eq(x(i), x(j)), IN_RANGE) is None  # that depends on what x is


def test_plainly():
    assert [SIZES.plainly(c) for c in (A * B >= 4, eq(A, 1), A <= B, ne(A * B // B, A))] == [True, False, None, False]


def test_long_guards_are_tried_last():
    guards = [parse(f"((A + {k})//4*(B//4) + C%{k + 2})//(B//2) != -{k}").term for k in range(1, 60)]
    premises = Premises([*SIZES.conditions, *guards, parse("(A*B + C)//2 + A%2 + B%2 <= 90").term], SIZES.hints)
    assert len(premises.touching(A)) == 63
    assert premises.touching(i) == ()
    assert premises.entails(eq(A * B // B, A)).obligation.used == (A >= 2, B >= 2)
    assert premises.entails(C <= 200).proved


def test_a_term_too_deep_is_out_of_budget():
    deep = x(i)
    for _ in range(2000):
        deep = apply("exp", deep.sort, deep)
    assert SIZES.entails(eq(deep, x(j))).exhausted
