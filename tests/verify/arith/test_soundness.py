"""The search is not trusted: however it lies, no false claim is proved."""

import random
from unittest import mock

import claim_families
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fxproof.verify import prove
from fxproof.verify.arith import lemmas, query
from fxproof.verify.arith.claims import read_problem
from fxproof.verify.arith.polynomials import constant, variable
from fxproof.verify.arith.search import Search
from fxproof.verify.arith.solver import Run
from fxproof.verify.arith.terms import INT

FALSE = [
    ("i%(A*B)%A == i%B", ["A >= 1", "B >= 1", "i >= 0"]),
    ("i//A == 0", ["A >= 1", "i >= 0"]),
    ("i%A == i", ["A >= 1", "0 <= i <= A"]),
    ("min(a, b) == a", []),
    ("(a//b if a < b else 0) == 0", ["b >= 1"]),
    ("(a%b if a < b else a%b + 0*a) == a", ["a >= 0", "b >= 1"]),
    ("a >= b or a//b == 0", ["b >= 1"]),
    ("a >= b", ["a//b >= 0", "b >= 1"]),
    ("n//t*t == n", ["n%2 == 0", "t >= 1"]),
    ("a%b >= 0", ["b != 0"]),
    *((c.text, c.assume) for c in claim_families.claims(60, seed=5) if c.mutated),
]


def sabotaged(rng):
    """A search whose every proposal may be replaced by a plausible lie."""

    def junk(search, *near):
        atoms = [variable(node.number) for node in search.nodes if node.sort == INT]
        return rng.choice([constant(0), constant(1), *atoms, *near]) + rng.choice([0, 0, 1, -1])

    def false_proof(search, p):
        return None if p.constant else ((rng.choice(list(lemmas.LEMMAS)), junk(search, p), junk(search, p)),)

    def lying(name, lie):
        honest = getattr(Search, name)
        return lambda self, *args: lie(self, *args) if rng.random() < 0.25 else honest(self, *args)

    return mock.patch.multiple(
        Search,
        quotient=lying("quotient", lambda self, x, d: (junk(self, x), rng.random() < 0.8)),
        truth=lying("truth", lambda self, formula: rng.random() < 0.8),
        extreme=lying("extreme", lambda self, value, a, b, a_wins: rng.choice([a, b])),
        rewritten=lying("rewritten", lambda self, p: junk(self, p) if rng.random() < 0.3 else p),
        nonneg=lying("nonneg", false_proof),
        case_split=lying("case_split", lambda self, goal, depth: self.nodes.nonneg(junk(self)) if depth > 4 else None),
    )


@settings(max_examples=200)
@given(st.sampled_from(FALSE), st.integers(0, 2**32))
def test_a_sabotaged_search_proves_no_false_claim(case, seed):
    if prove(*case).status != "refuted":
        return  # a mutant that happens to hold
    parsed, premises, _ = read_problem(*case)
    assert premises.satisfiable()
    # With no sampling to stop it early, the claim goes through every stage.
    with sabotaged(random.Random(seed)), mock.patch.object(query.Query, "_sampled", return_value=False):
        assert not premises.entails(parsed.term, effort=0.05).proved


@pytest.mark.parametrize("name", lemmas.LEMMAS)
def test_z3_proves_each_lemma(name):
    assert Run(lemmas.proof_script(name).removesuffix("(check-sat)"), 10**6, False, True).satisfiable is False


def test_nothing_is_proved_without_z3():
    with (
        mock.patch.object(query, "quickly_satisfiable", return_value=None),
        mock.patch.object(query, "Run", return_value=mock.Mock(satisfiable=None)),
    ):
        assert prove("a + b == b + a").status == "unknown"
