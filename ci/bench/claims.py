"""Index claims decided by fxproof, by plain Z3 and by torch's statically_known_true.

A peer gets one second a claim. Torch can only prove, so it decides no false claim.
"""

import argparse
import json
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sympy
import torch
import z3
from _table import print_table
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import ShapeEnv, statically_known_true
from torch.utils._sympy.value_ranges import ValueRanges

from fxproof.verify import prove
from fxproof.verify.arith.parsing import parse
from fxproof.verify.arith.terms import Term, subterms
from fxproof.verify.shapes.sympy_terms import to_sympy

CASES = Path(__file__).parents[2] / "tests" / "cases"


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
    solver.set(timeout=1000)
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


def measure(decider: Callable[[str, list[str]], bool | None], cases: list[dict[str, Any]]) -> tuple[str, ...]:
    tally, times = Counter[str](), []
    for case in cases:
        start = time.perf_counter()
        answer = decider(case["claim"], case["assume"])
        times.append(time.perf_counter() - start)
        tally["unknown" if answer is None else "wrong" if case["holds"] not in (answer, None) else "decided"] += 1
    figures = (
        f"{tally['decided']} of {len(cases)}",
        tally["wrong"],
        f"{1000 * statistics.median(times):.1f}",
        f"{sum(times):.2f}",
    )
    return tuple(map(str, figures))


def generated(count: int) -> list[dict[str, Any]]:
    sys.path.insert(0, str(CASES))
    from claim_families import claims

    return [
        {"claim": c.text, "assume": c.assume, "holds": None if c.mutated else True} for c in claims(count, seed=2027)
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generated", type=int, default=2000, help="how many generated claims fxproof alone gets")
    count = parser.parse_args().generated
    listed = [json.loads(line) for line in (CASES / "index_claims.jsonl").read_text().splitlines()]
    runs = [
        ("listed", "fxproof", ours, listed),
        ("listed", "plain Z3", plain_z3, listed),
        ("listed", "torch", torch_alone, listed),
    ]
    runs += [("generated", "fxproof", ours, generated(count))] if count else []
    print_table(
        ["claims", "prover", "decided", "wrong", "median ms", "total s"],
        ((kind, name, *measure(decider, cases)) for kind, name, decider, cases in runs),
    )
