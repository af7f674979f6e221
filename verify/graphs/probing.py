"""Tries a goal on a few concrete elements. One that fails there is not worth a bit-precise proof, which is slow.

Nothing here is trusted: a wrong guess only gives up on a proof.
"""

from __future__ import annotations

import math
import operator
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from fxproof.verify.arith.terms import BOOL, BUILDERS, INT, Bool, Expr, Term
from fxproof.verify.elements import floats, folds, integers
from fxproof.verify.elements.axioms import READ

_ORDINARY = (0.3, 1.7, -2.9, 41.3, -0.011, 5.0, 7.0)
_TRIALS = (_ORDINARY, _ORDINARY[::-1], (-0.0,), (math.nan,), (math.inf,), (-math.inf, 0.0, -0.0, 3e38, math.nan, 1.0))
_OPERATORS: dict[str, Any] = {
    "add": operator.add,
    "mul": operator.mul,
    "product": operator.mul,
    "neg": operator.neg,
    "abs": abs,
    "convert": float,
}
_OPERATORS |= {"from_int": int, "less": operator.lt, "equal": operator.eq}
_OPERATORS["div"] = lambda a, b: a / b if b else a * math.copysign(math.inf, b)


class _Unsure(Exception):
    pass


def fails_somewhere(formula: Bool, given: Sequence[Bool], hints: Mapping[str, int]) -> bool:
    for pool in _TRIALS:
        with suppress(_Unsure, OverflowError):
            value = _Probe(pool, hints).value
            if not value(formula) and all(map(value, given)):
                return True
    return False


class _Probe:
    """Sizes are as traced, indices are 0, and each unknown function picks from a pool of values."""

    def __init__(self, pool: Sequence[float], hints: Mapping[str, int]) -> None:
        self.pool, self.hints = pool, hints
        self._values: dict[Term, Any] = {}

    def value(self, x: Expr) -> Any:
        if not isinstance(x, Term):
            return x
        if x not in self._values:
            result = self._computed(x)
            if isinstance(result, Term):  # a division by zero
                raise _Unsure
            self._values[x] = floats.rounded(result, x.sort) if x.sort in floats.FORMATS else result
        return self._values[x]

    def _computed(self, x: Term) -> Any:
        if x.op == "symbol":
            return self.hints.get(x.name, 0) if x.sort == INT else self._picked(x, ())
        args = [self.value(y) for y in x.args]
        if x.op == "eq":
            return repr(args[0]) == repr(args[1])
        if x.op == "ite":
            return args[1] if args[0] else args[2]
        if x.op in BUILDERS:
            return BUILDERS[x.op](*args)
        name, dtype = integers.name_and_dtype(x)
        if (constant := floats.value_of(x)) is not None:
            return constant
        if name == "wrap":
            return integers.wrapped(args[0], dtype)
        if name in ("and", "or", "xor"):
            return integers.bitwise(name, *args, dtype)  # type: ignore[call-arg]
        if x.name in _OPERATORS:
            return _OPERATORS[x.name](*args)
        fold = folds.parse(x)
        if (
            name.startswith(("shift", "truncate", "bits"))
            or x.name in ("floor", "ceil", "trunc", "round", "sign_bit", "from bits")
            or (fold and fold.sort in (INT, BOOL))
        ):
            raise _Unsure
        return self._picked(x, [a or 0 for a in args])  # most kernels are blind to the sign of a zero

    def _picked(self, x: Term, args: Any) -> Any:
        digest = zlib.crc32(f"{x.name} {args}".encode())
        value = self.pool[digest % len(self.pool)] if x.name.startswith(READ) else digest % 1021 / 64
        if x.sort in (INT, BOOL):
            dtype = integers.name_and_dtype(x)[1]
            whole = int(value) if math.isfinite(value) else -1
            return whole % 2 == 0 if x.sort == BOOL else integers.wrapped(whole, dtype or "int64")
        return value
