import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import claim_families
import pytest
import z3
from hypothesis import assume, given, settings
from random_claims import allowed, assumptions, conditions, evaluate

from fxproof.verify import Cause, Part, prove

CASES = [
    json.loads(line) for line in Path(claim_families.__file__).with_name("index_claims.jsonl").read_text().splitlines()
]


def check_counterexample(verdict, claim, premises):
    point = verdict.counterexample.symbols
    assert all(evaluate(x, point) for x in premises)
    assert evaluate(claim, point) is False


def stock_z3(script):
    context = z3.Context()
    return z3.Z3_eval_smtlib2_string(context.ref(), script).split()


def test_every_known_claim_is_decided():
    for case in CASES:
        verdict = prove(case["claim"], case["assume"])
        assert verdict.status == ("proved" if case["holds"] else "refuted"), case["name"]
        if not case["holds"]:
            check_counterexample(verdict, case["claim"], case["assume"])


def test_generated_families_are_decided():
    tally = Counter()
    for claim in claim_families.claims(250, seed=11):
        verdict = prove(claim.text, claim.assume)
        tally[verdict.status] += 1
        if verdict.status == "refuted":
            assert claim.mutated
            check_counterexample(verdict, claim.text, claim.assume)
    assert tally["unknown"] <= 1
    assert tally["refuted"] > 30


@settings(max_examples=150)
@given(conditions, assumptions)
def test_verdicts_agree_with_brute_force(claim, premises):
    points = allowed(premises)
    assume(points)
    verdict, outcomes = prove(claim, premises), {evaluate(claim, point) for point in points}
    if verdict.proved:
        assert outcomes == {True}
    elif verdict.status == "refuted":
        check_counterexample(verdict, claim, premises)
    else:
        assert False not in outcomes


@pytest.mark.parametrize(
    ("claim", "premises"),
    [
        ("a//b*b + a%b == a", ["b != 0"]),
        ("b < a%b <= 0", ["b < 0"]),
        ("a//b == -a//-b", ["b != 0"]),
        ("b == 0 or a%b < abs(b)", []),
        ("(a//b if b > 0 else 0) <= a", ["a >= 0"]),
        ("0 < b <= b + a%b", ["b > 0"]),
        ("a//b//c == a//(b*c)", ["b != 0", "c > 0"]),
        ("a%4 == 0", ["a%8 == 0"]),
        ("a*b%c == 0", ["a%c == 0"]),
        ("(a + b)%c == 0", ["a%c == 0", "b%c == 0"]),
        ("a%c == 0", ["a%b == 0", "b%c == 0"]),
        ("n//(n//t) == t", ["n >= 1", "t >= 1", "n%t == 0"]),
        ("i%(a*b)//b < a", ["a >= 0", "b >= 0", "c >= 0", "0 <= i < a*b*c"]),
        ("(i%c*b + i//c%b)*a + i//(b*c) < a*b*c", ["a >= 0", "b >= 0", "c >= 0", "0 <= i < a*b*c"]),
        ("a*(a + 1)%2 == 0", []),
        ("(a - b)**2 >= 0", []),
        ("(a < b) + (a >= b) == 1", []),
        ("(a or 5) != 0", []),
        ("a*b <= 2**31", ["0 < a <= 65536", "0 < b <= 32768"]),
        ("Eq(ModularIndexing(i, a, b), Mod(i, a*b)//a)", ["i >= 0", "a >= 1", "b >= 1"]),
        ("  a == a\n", "a > 0"),
    ],
)
def test_proved(claim, premises):
    assert prove(claim, premises).proved


@pytest.mark.parametrize(
    ("claim", "premises", "point"),
    [
        ("a//2 == -(-a//2)", ["a >= 0"], {"a": 1}),
        ("a%b >= 0", ["-2 <= b <= 9", "b != 0", "a >= 0"], {"a": 1, "b": -2}),
        ("a%1000003 != 77777", ["a >= 0"], {"a": 77777}),
        ("a*b < 2**31", ["0 < a <= 65536", "0 < b <= 32768"], {"a": 65536, "b": 32768}),
        ("a + 0*b > 0", ["a >= 0", "c == 7"], {"a": 0, "b": 0, "c": 7}),
        ("a//b == 7", ["0 <= b <= 1", "a >= 0"], {"a": 0, "b": 1}),
        ("1 == 2", [], {}),
    ],
)
def test_counterexamples_are_small_and_name_every_symbol(claim, premises, point):
    assert prove(claim, premises).counterexample.symbols == point


@pytest.mark.parametrize("claim", ["a//b*b + a%b == a", "0*(a//b) == 0", "a%b == a%b", "a//b >= a//b or b == 0"])
def test_a_possible_zero_divisor_blocks_the_proof(claim):
    verdict = prove(claim)
    assert (verdict.status, verdict.part) == ("unknown", Part.DEFINED)
    assert "b != 0" in verdict.reason


@pytest.mark.parametrize(
    "premises", [["a > 1", "a < 1"], ["False"], ["2*z == 1"], ["z%4 == 1", "z%2 == 0"], ["z//0 > 1"]]
)
def test_contradictory_premises_prove_nothing(premises):
    verdict = prove("a == a", premises)
    assert (verdict.status, verdict.cause) == ("unknown", Cause.CONTRADICTION)


def test_only_premises_that_touch_the_claim_are_shown():
    assert prove("a >= 0", ["a >= b", "b >= 1", "z >= 5"]).assumed == ("b <= a", "b >= 1")


def test_blow_up_ends_as_unknown():
    s = "(a + b + c + d + e + f + g + h)"
    assert prove(f"{s}**30 == {s}**29*({s} + 1) - {s}**29").cause is Cause.BUDGET
    assert prove(f"{s}**30 == {s}**29*({s} + 1)").status == "refuted"
    assert prove("a**3 + b**3 != c**3", ["a > 0", "b > 0", "c > 0"]).cause is Cause.BUDGET
    assert prove("a" + "%b//c" * 30 + " <= a", ["a >= 0", "b > 0", "c > 0"]).status != "refuted"


def test_a_stock_z3_checks_the_exported_proofs():
    claims = [(case["claim"], case["assume"]) for case in CASES[::4] if case["holds"]]
    for claim, premises in [*claims, ("a*a + b*b >= 2*a*b", []), ("größe%2 < 2", [])]:
        script = prove(claim, premises).obligation.smtlib()
        assert stock_z3(script) == ["unsat"] * script.count("(check-sat)")


def test_the_export_proves_the_lemmas_that_it_uses():
    script = prove("n*h//(n//t) == t*h", ["n >= 1", "t >= 1", "n%t == 0"]).obligation.smtlib()
    assert stock_z3(script) == ["unsat"] * 3
    assert stock_z3(prove("a//2*2 == a").obligation.smtlib()) == ["sat"]


def test_verdicts_are_the_same_in_threads():
    def outcome(case):
        verdict = prove(case["claim"], case["assume"])
        return verdict.status, verdict.counterexample

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(outcome, CASES[:30])) == [*map(outcome, reversed(CASES[:30]))][::-1]


def test_text_needs_neither_torch_nor_sympy_and_ignores_the_hash_seed():
    program = (
        "import sys; from fxproof.verify import prove, simplify\n"
        "A = ['A >= 1', 'B >= 1', 'i >= 0']\n"
        "print(prove('i%(A*B)//A == i//A%B', A).obligation.smtlib(), prove('i%A%B == i%B', A))\n"
        "print(simplify('i//A//B', A))\n"
        "assert not {'torch', 'sympy'} & set(sys.modules)"
    )
    outputs = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1
