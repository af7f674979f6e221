"""False claims that a single step of the prover stands in the way of. No sampling refutes them first."""

import itertools
from unittest import mock

import pytest

from fxproof.verify import prove
from fxproof.verify.arith import premises as premises_module
from fxproof.verify.arith import query
from fxproof.verify.arith.claims import read_problem
from fxproof.verify.arith.nodes import Nodes
from fxproof.verify.arith.parsing import parse
from fxproof.verify.arith.polynomials import constant, variable
from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.sampling import Evaluator
from fxproof.verify.arith.search import Search
from fxproof.verify.arith.terms import INT, and_, symbol

# Enough division for the premises to be tried in parts.
LONG = [f"(a + {k})//3 + (b + {k})//5 + a%7 >= 0" for k in range(6)]


def is_proved(claim, *assume):
    parsed, premises, _ = read_problem(claim, assume)
    assert premises.satisfiable() and premises.falsify(parsed.term)
    with mock.patch.multiple(query.Query, _sampled=lambda *_: False, _at_hints=lambda _: None):
        return premises.entails(parsed.term).proved


@pytest.mark.parametrize(
    "text",
    [
        "+a - -b",
        "a%1 + a%2",
        "(a and b) + 2*(a or b)",
        "(a > 0 and b) + (b > 0 or a)",
        "(a > 0 if b else 5) + 1",
    ],
)
def test_text_means_what_python_computes(text):
    for a, b in itertools.product(range(-2, 4), repeat=2):
        assert Evaluator(point := {"a": a, "b": b}).value(parse(text).term) == eval(text, point)


def test_torchs_functions_have_a_value_only_where_every_reading_agrees():
    for a, b in itertools.product(range(-5, 6), (-2, 1, 2, 3)):
        value = Evaluator({"a": a, "b": b}).attempt
        assert value(parse("CeilDiv(a, b)").term) == (-(-a // b) if b > 0 else None)
        assert value(parse("Mod(a, b)").term) == (a % b if (a >= 0 and b > 0) or a % b == 0 else None)


def test_density_goes_by_the_order_of_strides():
    term = parse("IsNonOverlappingAndDenseIndicator(a, b, 1, 1)").term
    assert [Evaluator({"a": a, "b": b}).value(term) for a, b in ((2, 2), (1, 2), (2, 1))] == [0, 1, 1]
    assert Evaluator({"a": 2, "b": 3}).value(parse("IsNonOverlappingAndDenseIndicator(a, b, 1, 2)").term) == 1


@pytest.mark.parametrize(
    ("claim", "assume"),
    [
        ("a%b == 0", ["a >= 0", "a < b or a < -b", "b != 0"]),
        ("a%b == a", ["b*b == 4", "a == 3"]),
        ("2*a == 3*b or a != 3*b", []),
        ("min(a%b, b) <= 0", ["b != 0"]),
        ("a%b == a + b*(a//b)", ["b != 0"]),
        ("min(a, a + 1) == a + 1", []),
        ("min(a + 1, a) == a + 1", []),
        ("a//3 == b", ["a >= 0", "b >= 0", *LONG]),
    ],
)
def test_a_false_claim_is_not_proved(claim, assume):
    assert not is_proved(claim, *assume)


def test_a_counterexample_at_any_stage_is_no_proof():
    assert not prove("a//3 > b", ["a >= 0", "b >= 0", *LONG]).proved
    late = lambda self, tries: tries > query.FEW_SAMPLES
    with mock.patch.object(query.Query, "_sampled", late):
        assert not prove("a*a >= a*b").proved


@pytest.mark.parametrize(
    ("proposal", "lie", "claim"),
    [
        ("quotient", lambda self, x, d: (constant(0), True), "a//b == 0"),
        ("truth", lambda self, formula: True, "a >= b"),
        ("extreme", lambda self, value, a, b, a_wins: a, "min(a, b) == max(a, b)"),
        ("rewritten", lambda self, p: p * 0, "a == b"),
    ],
)
def test_each_proposal_of_the_search_is_checked(proposal, lie, claim):
    parsed, premises, _ = read_problem(claim, ["b >= 1"])
    assert premises.satisfiable()
    with mock.patch.object(Search, proposal, lie), mock.patch.object(query.Query, "_sampled", return_value=False):
        assert not premises.entails(parsed.term).proved


def test_a_constant_condition_is_folded():
    nodes = Nodes()
    p = nodes.nonneg(variable(nodes.node("symbol", INT, (), "a").number))
    assert nodes.implies(False, p) is True and nodes.implies(p, False) is nodes.negation(p)
    assert [nodes.ite(condition, INT, constant(1), constant(2)).constant for condition in (True, False)] == [1, 2]


def test_premises_that_may_contradict_each_other_prove_nothing():
    a, b = symbol("a"), symbol("b")
    premises_module._witness_of.cache_clear()
    hard = and_(a * a * a <= 2 * a * a - 77, a >= 0)
    with mock.patch.object(query.Query, "_falsifiable", return_value=None):
        assert Premises([hard, b >= 7]).satisfiable() is None
        assert Premises([a >= 7, b * b * b <= 2 * b * b - 77, b >= 0]).satisfiable() is None
    premises_module._witness_of.cache_clear()


def test_a_point_where_a_premise_divides_by_zero_does_not_meet_it():
    a, b = symbol("a"), symbol("b")
    assert Evaluator({"a": 1, "b": 0}).attempt(and_(a >= 1, a // b >= 1)) is None
