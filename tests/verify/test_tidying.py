from hypothesis import given
from hypothesis import strategies as st

from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.terms import eq, substitute, symbol
from fxproof.verify.shapes import tidying
from fxproof.verify.shapes.tidying import Tidier, tidied

side, batch = symbol("side"), symbol("batch")
PREMISES = Premises([side >= 5, batch >= 2], {"side": 8, "batch": 3})
PADDED = side + (4 - side % 4) % 4
WINDOWS = PADDED // 4


def test_a_window_size_comes_out_as_a_number():
    tidy = Tidier(PREMISES)
    assert tidy(PADDED // WINDOWS) == 4
    assert tidy(side * side * batch // side) is side * batch
    assert tidy(PADDED * PADDED * batch // (WINDOWS * WINDOWS * batch)) == 16


def test_a_guess_that_holds_only_at_the_points_tried_is_not_used():
    rare = (side // 10**9) * side + side
    assert Tidier(PREMISES)(rare) is rare


def test_a_wrong_guess_is_never_used(monkeypatch):
    monkeypatch.setattr(tidying.Tidier, "_guess", lambda self, x: side)
    assert Tidier(PREMISES)(WINDOWS) is WINDOWS


def test_long_premises_are_shortened_or_dropped():
    long = PREMISES.extended([eq(PADDED // WINDOWS, 4), eq(PADDED // WINDOWS * batch, 12)])
    assert set(tidied(long)[0].conditions) == {*PREMISES.conditions, eq(4 * batch, 12)}


sizes = st.recursive(
    st.sampled_from([side, batch, 2, 4, PADDED]),
    lambda parts: st.builds(
        lambda build, a, b: build(a, b),
        st.sampled_from([lambda a, b: a + b, lambda a, b: a * b, lambda a, b: a // b + 1, lambda a, b: a % b + 1]),
        parts,
        parts,
    ),
    max_leaves=5,
)


@given(sizes, st.integers(5, 60), st.integers(2, 9))
def test_tidying_keeps_the_value(size, a, b):
    assert substitute(Tidier(PREMISES)(size), {side: a, batch: b}) == substitute(size, {side: a, batch: b})
