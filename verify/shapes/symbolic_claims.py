"""Claims given as sympy expressions or SymBools, and the premises that come with their symbols. Trusted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sympy
import torch

from fxproof.verify.arith.parsing import Parsed
from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.terms import Bool, Term, and_, eq, ne, symbol
from fxproof.verify.shapes.shape_env import premises_of_env
from fxproof.verify.shapes.sympy_terms import Reader


def read_symbolic(values: Sequence[Any]) -> tuple[list[Parsed], Premises]:
    """A SymInt's symbols get what its ShapeEnv enforces; any other symbol gets its sympy assumptions."""
    parsed, envs, seen = [], {}, dict[str, sympy.Symbol]()
    for value in values:
        from_torch = isinstance(value, torch.SymInt | torch.SymBool)
        expr = sympy.sympify(getattr(value.node, "expr", None)) if from_torch else value
        if not isinstance(expr, sympy.Basic):
            raise TypeError(f"expected text, a sympy expression, a SymInt or a SymBool, not {type(value).__name__}")
        if from_torch:
            envs[id(value.node.shape_env)] = value.node.shape_env
        free = sorted(expr.free_symbols, key=str)
        reader = Reader(in_python=from_torch)
        parsed.append(Parsed(reader.read(expr), and_(*reader.needs), tuple(x.name for x in free)))
        for x in free:
            if seen.setdefault(x.name, x) != x:
                raise ValueError(f"two different symbols are both named {x.name}")
    if len(envs) > 1:
        raise ValueError("the values come from different ShapeEnvs, whose symbols have nothing to do with each other")
    env = next(iter(envs.values()), None)
    known = premises_of_env(env) if env else Premises(())
    declared = [x for x in seen.values() if not (env and x in env.var_to_range)]
    return parsed, known.extended(_assumptions(x, symbol(x.name)) for x in declared)


def _assumptions(x: sympy.Symbol, term: Term) -> Bool:
    signs = [(x.is_positive, term >= 1), (x.is_negative, term <= -1), (x.is_zero, eq(term, 0))]
    signs += [(x.is_nonnegative, term >= 0), (x.is_nonpositive, term <= 0), (x.is_nonzero, ne(term, 0))]
    parities = [(x.is_even, eq(term % 2, 0)), (x.is_odd, eq(term % 2, 1))]
    return and_(*(next((fact for holds, fact in facts if holds), True) for facts in (signs, parities)))
