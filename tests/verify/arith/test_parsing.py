import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_claims import POINTS, conditions, evaluate, numbers

from fxproof.verify import prove
from fxproof.verify.arith.parsing import ParseError, parse
from fxproof.verify.arith.printing import show
from fxproof.verify.arith.sampling import Evaluator
from fxproof.verify.arith.terms import apply, symbol


@settings(max_examples=100)
@given(st.one_of(numbers, conditions))
def test_parsing_and_printing_follow_python(text):
    parsed = parse(text)
    printed = show(parsed.term)
    for point in POINTS[::13]:
        want, evaluator = evaluate(text, point), Evaluator(point)
        assert (evaluator.attempt(parsed.defined) is True) == (want is not None)
        if want is not None:
            assert evaluator.attempt(parsed.term) == want
            assert evaluate(printed, point) in (want, None)  # None: `and` and `or` may be reordered


@pytest.mark.parametrize(
    "text", ["i//(A*B)", "i//A%B*C", "-(i//A) - 1", "a - 2*b", "a if a < 3 else min(b, 2)", "a != 0"]
)
def test_plain_text_prints_as_written(text):
    assert show(parse(text).term) == text


def test_names_can_be_replaced():
    assert show(apply("x", "T", symbol("s0") - 1), {"s0": "n", "x": "input"}) == "input(n - 1)"


@pytest.mark.parametrize(
    ("text", "problem", "column"),
    [
        ("a ==", "syntax error", 5),
        ("a == b/2", "integer division is //", 6),
        ("é + 1.5 == 2", "only integer constants", 5),
        ("1 + (a << 2) > 0", "operator <<", 6),
        ("2**a > 0", "a power must be a constant", 4),
        ("a**-1 > 0", "a power must be a constant", 4),
        ("9**999**9 > a", "a power must be a constant", 4),
        ("(2**1000)**1000 > a", "more than 1024 bits", 1),
        ("(a**9)**9 > 0", "degree above 64", 1),
        ("a.b > 0", "attribute syntax", 1),
        ("a in (1, 2)", "is and in", 1),
        ("0 < min(a)", "two or more arguments", 5),
        ("0 < max", "cannot name a symbol", 5),
        ("0 < pow(a, 2)", "call of pow", 5),
        (f"max({'a, ' * 33}) > 0", "more than 32 arguments", 1),
        ("-" * 200 + "a > 0", "more than 150 deep", 151),
        ("-" * 9000 + "a > 0", "more than 150 deep", 1),
    ],
    ids=lambda x: str(x)[:20],
)
def test_errors_say_what_and_where(text, problem, column):
    with pytest.raises(ParseError, match=f"{problem}.*column {column}\n"):
        prove(text)


def test_long_text_is_refused_but_a_long_sum_is_not_deep():
    with pytest.raises(ParseError, match="limit is 100000"):
        prove("a + " * 30_000 + "a > 0")
    assert prove("a + " * 499 + "a == 500*a").proved


def test_a_number_is_not_a_claim():
    with pytest.raises(ValueError, match="not a condition"):
        prove("a > 0", ["a + 1"])


def test_text_is_never_run(tmp_path):
    with pytest.raises(ParseError):
        prove(f"open({str(tmp_path / 'ran')!r}, 'w') == 0")
    assert not list(tmp_path.iterdir())
