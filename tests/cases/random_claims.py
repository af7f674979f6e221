"""Hypothesis strategies for integer expressions as text, and brute force to judge them."""

import itertools

from hypothesis import strategies as st

NAMES = "abc"
POINTS = [dict(zip(NAMES, values, strict=True)) for values in itertools.product(range(-3, 5), repeat=len(NAMES))]
COMPARISONS = ["==", "!=", "<", "<=", ">", ">="]
FORMS = [
    *["({} + {})", "({} - {})", "({} * {})"],
    *["({} // {})", "({} % {})"] * 2,
    *["min({}, {})", "max({}, {})", "abs({} - {})", "({0} if {0} < {1} else {1} + 1)", "({} or {})"],
]

numbers = st.recursive(
    st.sampled_from([*NAMES, *NAMES, "(-2)", "(-1)", "0", "1", "2", "3", "4"]),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner),
    max_leaves=6,
)
comparisons = st.builds("{} {} {}".format, numbers, st.sampled_from(COMPARISONS), numbers)
conditions = st.one_of(
    comparisons, st.builds("{} {} {}".format, comparisons, st.sampled_from(["and", "or", "or not"]), comparisons)
)
assumptions = st.lists(
    st.sampled_from(["a >= 0", "b >= 1", "c >= 1", "b != 0", "c < 0", "a < b*c", "a%b == 0", "a <= c", "b*c == a"]),
    max_size=4,
    unique=True,
)


def evaluate(text, point):
    """None where it divides by zero."""
    try:
        return eval(text, {}, dict(point))
    except ZeroDivisionError:
        return None


def allowed(assume):
    test = compile(" and ".join(f"({x})" for x in assume) or "True", "assumptions", "eval")
    return [point for point in POINTS if evaluate(test, point)]
