import json
from pathlib import Path
from unittest import mock

import pytest
import random_claims
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from random_claims import allowed, assumptions, conditions, evaluate, numbers

from fxproof.verify import prove, simplify
from fxproof.verify.arith import simplifier
from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.terms import eq, symbol

PREMISES = ["A >= 1", "B >= 1", "C >= 1", "i >= 0", "j >= 0", "f >= 0"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("i//A//B", "i//(A*B)"),
        ("i%(A*B)%A", "i%A"),
        ("i*A*B*C//(A*B)", "i*C"),
        ("A*B*C%(A*B)", "0"),
        ("f%(A*B)//A*A + f%A", "f%(A*B)"),
        ("(i//A*A*B + i%(A*B*C))%(A*B)", "i%(A*B)"),
        ("(i%(A*B) + j%(A*B))%A", "(i + j)%A"),
        ("i%(A*B)//A", "i//A%B"),
        ("i - i//A*A", "i%A"),
        ("i//4%8*4 + i%4", "i%32"),
        ("(i*A + j%A)//A", "i"),
        ("A*i + A*j", "(i + j)*A"),
        ("i if i < j else j", "min(i, j)"),
        ("min(i, i + A) + max(A, 1)", "i + A"),
        ("i%A < A", "True"),
        ("x*y//y", "x*y//y"),
        ("y != 0 and x//y > 0", "y != 0 and x//y > 0"),
    ],
)
def test_simplified(before, after):
    result = simplify(before, PREMISES)
    assert str(result) == after
    assert result.verdict.proved


def test_the_longest_known_index():
    case = json.loads(Path(random_claims.__file__).with_name("index_claims.jsonl").read_text().splitlines()[0])
    left, right = case["claim"].split(" == ")
    result = str(simplify(left, case["assume"]))
    assert len(result) <= len(right)
    assert prove(f"{result} == {right}", case["assume"]).proved


@settings(max_examples=100)
@given(st.one_of(numbers, conditions), assumptions)
def test_the_value_is_kept(text, premises):
    points = allowed(premises)
    assume(points)
    before, after = (compile(str(x), "", "eval") for x in (text, simplify(text, premises)))
    for point in points:
        assert evaluate(before, point) in (None, evaluate(after, point))


def test_a_wrong_proposal_is_not_returned():
    i, n = symbol("i"), symbol("n")
    with mock.patch.object(simplifier, "cheapest", return_value=i):
        assert str(simplify("i%n", ["n >= 1"])) == "i%n"
        assert simplifier.simplify_term(i % n, Premises([n >= 1])) is i % n


def test_terms_use_divisibility():
    n = symbol("n")
    assert simplifier.simplify_term(n // 8 * 8, Premises([eq(n % 8, 0)])) is n


def test_contradictory_premises_are_an_error():
    with pytest.raises(ValueError, match="contradict"):
        simplify("a%3", ["a > 1", "a < 1"])
