"""Index claims decided by fxproof, by plain Z3, and by torch's statically_known_true and translation_validation.

A peer gets one second a claim. statically_known_true can only prove, so it decides no false claim.
"""

import argparse
import json
import multiprocessing
import statistics
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple
from unittest import mock

import sympy
import torch
import z3
from _table import CASES, headline, print_table
from claim_families import claims
from torch.fx.experimental import validator
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import ShapeEnv, statically_known_true
from torch.utils._sympy.value_ranges import ValueRanges

from fxproof.verify import prove
from fxproof.verify.arith.parsing import parse
from fxproof.verify.arith.terms import Term, subterms
from fxproof.verify.shapes.sympy_terms import to_sympy

TIMEOUT_MS = 1000


def ours(claim: str, assume: list[str]) -> bool | None:
    return {"proved": True, "refuted": False}.get(prove(claim, assume).status)


def _floor(x: Any, d: Any) -> Any:
    return z3.If(d > 0, x / d, -x / -d)


Z3_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": z3.Sum,
    "mul": z3.Product,
    "floordiv": _floor,
    "mod": lambda x, d: z3.If(d > 0, x % d, -(-x % -d)),
    "min": lambda a, b: z3.If(a < b, a, b),
    "max": lambda a, b: z3.If(a > b, a, b),
    "ite": z3.If,
    "le": lambda a, b: a <= b,
    "eq": lambda a, b: a == b,
    "not": z3.Not,
    "and": z3.And,
    "or": z3.Or,
}


def _to_z3(text: str) -> Any:
    root, done = parse(text).term, dict[Any, Any]()
    for term in subterms(root):
        args = [done[x] if isinstance(x, Term) else z3.IntVal(x) for x in term.args]
        done[term] = Z3_OPERATORS[term.op](*args) if args else z3.Int(term.name)
    return done.get(root, root)


def plain_z3(claim: str, assume: list[str]) -> bool | None:
    solver = z3.Solver()
    solver.set(timeout=TIMEOUT_MS)
    solver.add(*map(_to_z3, assume), z3.Not(_to_z3(claim)))
    return {"unsat": True, "sat": False}.get(str(solver.check()))


def torch_alone(claim: str, assume: list[str]) -> bool | None:
    """Symbols get the assumptions and ranges that sizes and indices have in a compile; the rest are `torch._check`s."""
    env, known = ShapeEnv(), {}
    for name in dict.fromkeys(name for text in (claim, *assume) for name in parse(text).names):
        lower = (
            1
            if f"{name} >= 1" in assume
            else 0
            if any(x.startswith((f"{name} >= 0", f"0 <= {name} ")) for x in assume)
            else None
        )
        signs = {"positive": True} if lower == 1 else {"nonnegative": True} if lower == 0 else {}
        known[name] = sympy.Symbol(f"u{len(known)}", integer=True, **signs)
        env.var_to_range[known[name]] = ValueRanges.unknown_int()
        if lower is not None:
            env.var_to_range[known[name]] = ValueRanges(lower, ValueRanges.unknown_int().upper)

    def condition(text: str) -> Any:
        return torch.SymBool(SymNode(to_sympy(parse(text).term, known), env, bool, None))

    for text in assume:
        for part in sympy.And.make_args(condition(text).node.expr):
            env.axioms.update(dict(env.get_implications(part)) if part is not sympy.true else {})
    return statically_known_true(condition(claim)) or None


def _validated(claim: str, assume: list[str]) -> bool | None:
    """Torch asks whether its guards, the target, imply the conditions that were traced, the source.

    The claim goes through sympy and SympyToZ3, so it has the help of torch's simplifications.
    """
    checker, known = validator.TranslationValidator(), {}
    for name in dict.fromkeys(name for text in (claim, *assume) for name in parse(text).names):
        known[name] = sympy.Symbol(name, integer=True, positive=f"{name} >= 1" in assume or None)
        checker.add_var(known[name], int)
    for text in assume:
        checker.add_target_expr(to_sympy(parse(text).term, known))
    checker.add_source_expr(checker.to_z3_boolean_expr(to_sympy(parse(claim).term, known)))
    with mock.patch.object(validator.log, "warning") as gave_up:  # the only sign that Z3 answered "unknown"
        try:
            checker.validate()
        except validator.ValidationException:
            return False
    return None if gave_up.called else True


def translation_validation(claim: str, assume: list[str]) -> bool | None:
    """In a child, because the solver that it asks for often runs on past its time-out."""
    with multiprocessing.get_context("fork").Pool(1) as child, suppress(multiprocessing.TimeoutError):
        return child.apply_async(_validated, (claim, assume)).get(TIMEOUT_MS / 1000)
    return None


class Score(NamedTuple):
    decided: str
    wrong: int
    median_ms: str
    total_s: str

    def __str__(self) -> str:
        return f"{self.decided} in {self.total_s} s" + f"; {self.wrong} wrong" * bool(self.wrong)


def measure(decider: Callable[[str, list[str]], bool | None], cases: list[dict[str, Any]]) -> Score:
    tally, times = Counter[str](), []
    for case in cases:
        start = time.perf_counter()
        answer = decider(case["claim"], case["assume"])
        times.append(time.perf_counter() - start)
        tally["unknown" if answer is None else "wrong" if case["holds"] not in (answer, None) else "decided"] += 1
    return Score(
        f"{tally['decided']} of {len(cases)}",
        tally["wrong"],
        f"{1000 * statistics.median(times):.1f}",
        f"{sum(times):.2f}",
    )


def generated(count: int) -> list[dict[str, Any]]:
    return [
        {"claim": c.text, "assume": c.assume, "holds": None if c.mutated else True} for c in claims(count, seed=2027)
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generated", type=int, default=2000, help="how many generated claims fxproof alone gets")
    count = parser.parse_args().generated
    listed = [json.loads(line) for line in (CASES / "index_claims.jsonl").read_text().splitlines()]
    peers = {
        "plain Z3": plain_z3,
        "torch's `statically_known_true`": torch_alone,
        "torch's `translation_validation`": translation_validation,
    }
    _validated("n > 0", ["n >= 2"])  # so that no child is billed for its imports
    scores = {name: measure(decider, listed) for name, decider in {"fxproof": ours, **peers}.items()}
    rows = [["listed", name, *score] for name, score in scores.items()]
    rows += [["generated", "fxproof", *measure(ours, generated(count))]] if count else []
    print_table(["claims", "prover", "decided", "wrong", "median ms", "total s"], rows)
    for name in peers:
        headline("Index claims decided", str(scores["fxproof"]), name, str(scores[name]))
