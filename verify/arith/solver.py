"""The only module that calls Z3. Trusted."""

from __future__ import annotations

import math
import threading
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import z3

# Budgets count Z3's own steps, so they do not depend on the machine. The clock only stops what they miss.
QUICK_STEPS = 40_000
SECONDS, FLOAT_SECONDS = 10.0, 60.0  # of CPU time
QUERIES_PER_CONTEXT = 2000

_local = threading.local()


def _solver(steps: float, floats: bool, algebraic: bool, seconds: float = SECONDS) -> z3.Solver:
    """`algebraic` allows the complete method for polynomials, whose single steps can take minutes."""
    context = z3.Context()
    solver = z3.Tactic("qffp", context).solver() if floats else z3.SimpleSolver(ctx=context)
    solver.set(rlimit=max(1, min(int(steps), 2**31)), timeout=int(1000 * seconds), ctrl_c=False)
    if not floats:
        solver.set("arith.nl.nra", algebraic)
    return solver


def _check(solver: z3.Solver, script: str) -> bool | None:
    context = solver.ctx.ref()
    assertions = z3.parse_smt2_string(script, ctx=solver.ctx)
    for k in range(len(assertions)):
        z3.Z3_solver_assert(context, solver.solver, z3.Z3_ast_vector_get(context, assertions.vector, k))
    result = z3.Z3_solver_check(context, solver.solver)
    return None if result == z3.Z3_L_UNDEF else result == z3.Z3_L_TRUE


def _interruptibly(solver: z3.Solver, script: str) -> tuple[bool | None, float]:
    """The answer, and its CPU time. Z3 works in a thread of its own, so that Python's signal handlers still run.

    Z3's own handler of Ctrl-C is no substitute: it reports the interrupt as it does a spent budget.
    """
    answer: Future[tuple[bool | None, float]] = Future()

    def work() -> None:
        try:
            answer.set_result((_check(solver, script), time.thread_time()))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=work, name="fxproof-z3", daemon=True).start()
    try:
        return answer.result()
    finally:
        while not answer.done():  # an interrupt before the check has begun is not heard
            solver.ctx.interrupt()
            wait([answer], timeout=0.05)


def cpu_seconds() -> float:
    """Of this thread, with the checks that it has waited for."""
    return time.thread_time() + getattr(_local, "delegated", 0.0)


def quickly_satisfiable(script: str) -> bool | None:
    """A short try in this thread's own solver, which saves setting one up. None decides nothing: try a `Run`."""
    solver, left = getattr(_local, "state", None) or (_solver(QUICK_STEPS, False, False), QUERIES_PER_CONTEXT)
    _local.state = None  # an error or an interrupt leaves no half-used solver behind
    solver.push()
    result = _check(solver, script)
    solver.pop()
    _local.state = (solver, left - 1) if left and result is not None else None
    return result


@dataclass(frozen=True)
class Run:
    """One check in a context of its own, so that nothing earlier can change its answer or its model."""

    script: str
    steps: float
    floats: bool
    algebraic: bool

    def _solved(self) -> tuple[z3.Solver, bool | None]:
        """A context takes megabytes, so each thread keeps only its latest. An earlier one is solved again."""
        if getattr(_local, "run", None) != self:
            _local.run = _local.solved = None
            _local.solved, _local.run = self._undisturbed(), self
        return _local.solved

    def _undisturbed(self) -> tuple[z3.Solver, bool | None]:
        """Z3's time-out is by the wall clock, so a check that other processes have starved starts again."""
        seconds = limit = FLOAT_SECONDS if self.floats else SECONDS
        while True:
            solver, start = _solver(self.steps, self.floats, self.algebraic, seconds), time.monotonic()
            result, worked = _interruptibly(solver, self.script)
            _local.delegated = getattr(_local, "delegated", 0.0) + worked
            if result is not None or time.monotonic() - start < seconds or worked > 0.9 * limit:
                return solver, result
            seconds *= limit / max(worked, limit / 10)

    @cached_property
    def satisfiable(self) -> bool | None:
        return self._solved()[1]

    def value(self, declarations: str, expression: str) -> int | bool | float | None:
        solver, satisfiable = self._solved()
        if not satisfiable:
            return None
        probe = z3.parse_smt2_string(f"{declarations}\n(assert (= {expression} {expression}))", ctx=solver.ctx)
        return _python_value(solver.model().eval(probe[len(probe) - 1].arg(0), model_completion=True))


def _python_value(x: Any) -> int | bool | float | None:
    if z3.is_true(x) or z3.is_false(x):
        return z3.is_true(x)
    if z3.is_int_value(x) or z3.is_bv_value(x):
        return x.as_long()
    if z3.is_algebraic_value(x):
        x = x.approx(20)
    if z3.is_fp_value(x):
        if x.isNaN():
            return math.nan
        if x.isInf() or x.isZero():
            return math.copysign(math.inf if x.isInf() else 0.0, -1 if x.isNegative() else 1)
        x = z3.simplify(z3.fpToReal(x, x.ctx))
    if z3.is_rational_value(x):
        exact: Fraction = x.as_fraction()
        return float(exact) if abs(exact) < 2**1024 - 2**970 else math.inf if exact > 0 else -math.inf
    return None
