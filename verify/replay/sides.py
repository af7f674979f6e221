"""Decides whether two sides differ on given arguments in a way that the contract forbids."""

from __future__ import annotations

import dataclasses
import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fxproof.verify.replay._torch import tree_leaves, tree_map
from fxproof.verify.replay.generators import own_generator
from fxproof.verify.replay.observation import (
    Difference,
    Observation,
    compare,
    compare_values,
    describe_error,
    observe,
    rounding_error,
)
from fxproof.verify.replay.rounding import ContiguousLinear, Positionless, Widened, positionless_kernel, widen
from fxproof.verify.replay.safety import Endless, Fatal, Guarded, TooLarge
from fxproof.verify.verdict import Contract

_FILLERS = (1, -1, 1e4, math.nan)
_NUDGED = 1e-11  # well above what `Widened` adds to each result
_FROM_VALUES = ("value", "mutation", "shape", "raises")  # the kinds of difference that rounding can cause


class Rejected(Exception):
    """The arguments say nothing: `before` does not accept them, or a side cannot be run here."""

    def __init__(self, reason: str, error: Exception | None = None) -> None:
        super().__init__(reason)
        self.error = error  # what `before` raised, when other values might fare better


@dataclass
class Sides:
    before: Callable[..., Any]
    after: Callable[..., Any]
    contract: Contract
    state: Sequence[Tensor] = ()
    final_outputs: bool = True
    output_strides: bool = True
    admits: Callable[[Sequence[Any]], bool] = lambda args: True  # the premises that only a run can check
    transparent: bool = False  # both sides are: see `is_transparent`
    work: int = 0  # of every run so far
    runs: int = 0  # how often both sides ran
    ops: set[Any] = dataclasses.field(default_factory=set)

    def difference(
        self, args: Sequence[Any], wanted: Callable[[Difference], bool] = lambda found: True
    ) -> Difference | None:
        """A wanted difference that a plain run of each side shows again, and that the contract does not excuse."""
        guard = Guarded()
        before, after = self._observe(args, guard)
        self.runs += 1
        if (found := self._compare(before, after)) is None or not wanted(found) or not self.admits(args):
            return None
        if guard.filled and any(self._rerun(args, Guarded(filler)) != str(found) for filler in _FILLERS):
            return None
        if self.contract is Contract.VALUE and self._from_position(args, found, guard):
            return None
        if self.contract is Contract.FAST and not (_all_finite(args) and self._between_reals(args, found)):
            return None
        if guard.intervened or guard.filled:
            return found
        # Composite ops take other routes under a dispatch mode, and a side may keep state of its own.
        again = self._observe(args)
        repeatable = self._compare(again[0], self._run(self.before, args, ())) is None
        return self._compare(*again) if repeatable else None

    @property
    def is_random(self) -> bool:
        return any(torch.Tag.nondeterministic_seeded in op.tags and "attention" not in str(op) for op in self.ops)

    def only_rounding(self, args: Sequence[Any], found: Difference) -> bool:
        """Whether the difference goes away when both sides compute in float64, or failing that test, is as small."""
        if found.kind == "raises":  # float64 would also hide the error of operands whose dtypes do not match
            return False
        real = None if found.faint else self._between_reals(args, found)
        return found.rounding if real is None else not real

    def _observe(self, args: Sequence[Any], *modes: Any) -> tuple[Observation, Observation]:
        before = self._run(self.before, args, modes)
        if before.error:
            hopeless = _cannot_run(before.error) and not isinstance(before.error, Endless)
            raise Rejected(f"before raises {describe_error(before.error)}", None if hopeless else before.error)
        after = self._run(self.after, args, modes)
        if after.error and _cannot_run(after.error):
            raise Rejected(f"after cannot be run: {describe_error(after.error)}")
        return before, after

    def _run(self, fn: Callable[..., Any], args: Sequence[Any], modes: Sequence[Any]) -> Observation:
        def call(*copies: Any) -> Any:
            with ExitStack() as stack:
                stack.enter_context(warnings.catch_warnings(action="ignore"))
                for mode in modes:
                    stack.enter_context(mode)
                return fn(*copies)

        own = own_generator(self.transparent)
        if modes:
            modes[0].own = own
        run = observe(call, args, state=self.state, own=own)
        if modes:
            self.work += modes[0].work * (4 if modes[1:] else 1)
            self.ops |= modes[0].ops if len(modes) == 1 else set()  # the other modes run ops of their own
            modes[0].work = 0
        return run

    def _compare(self, before: Observation, after: Observation) -> Difference | None:
        found = compare(
            before, after, self.contract, final_outputs=self.final_outputs, output_strides=self.output_strides
        )
        # Showing a fatal input means running it again, so any other difference is the better one to report.
        return dataclasses.replace(found, faint=True) if found and isinstance(after.error, Fatal) else found

    def _rerun(self, args: Sequence[Any], *modes: Any) -> str | None:
        try:
            found = self._compare(*self._observe(args, *modes))
        except Rejected:
            return None
        return None if found is None else str(found)

    def _from_position(self, args: Sequence[Any], found: Difference, guard: Guarded) -> bool:
        if found.kind not in _FROM_VALUES or not any(map(positionless_kernel, guard.ops)):
            return False
        mode = Positionless()
        if self._rerun(args, Guarded(), mode, ContiguousLinear()) is None:
            return True
        return mode.merged_dims and self._rerun(args, Guarded(), Positionless(sort=True)) is None

    def _between_reals(self, args: Sequence[Any], found: Difference) -> bool | None:
        """Whether the sides would also differ on real numbers. None when float64 cannot stand in for them."""
        floats = [x.dtype for x in tree_leaves(args) if isinstance(x, Tensor) and x.is_floating_point()]
        if found.kind not in _FROM_VALUES:
            return True
        coarsest = max(floats or [torch.float32], key=lambda dtype: torch.finfo(dtype).eps)
        # A constant may have been rounded to the inputs' type. Only a large difference must stay large.
        tolerance = 16 * max(torch.finfo(coarsest).eps, _NUDGED) if found.rounding else rounding_error(coarsest)
        modes = [Widened(nudge) for nudge in (0, 1, -1)]
        try:
            runs = [self._observe(tree_map(widen, args), Guarded(), mode) for mode in modes]
        except Rejected:
            return None
        if modes[0].read_bits or (self.contract is Contract.FAST and modes[0].left_the_reals):
            return None
        if not all(map(torch.equal, *(run.generators for run in runs[0]))) and not runs[0][1].error:
            return True
        if found.kind != "raises" and runs[0][1].error:
            return None
        steady = not any(_apart(runs[0][side], run[side], tolerance) for run in runs[1:] for side in (0, 1))
        return steady and _apart(*runs[0], tolerance)


def _apart(a: Observation, b: Observation, tolerance: float) -> bool:
    if a.error or b.error:
        return not (a.error and b.error)
    pairs = zip((*a.inputs, *a.outputs.values()), (*b.inputs, *b.outputs.values()))
    differences = (compare_values("", x, y, signed_zeros=False, tolerance=tolerance) for x, y in pairs)
    return any(found and not found.rounding for found in differences)


def _all_finite(args: Sequence[Any]) -> bool:
    return all(x.isfinite().all() for x in tree_leaves(args) if isinstance(x, Tensor))


def _cannot_run(error: Exception) -> bool:
    """The machine's fault, not the rewrite's: no memory, or no kernel for this device."""
    signs = ("can't allocate memory", "out of memory", "Could not run '", "no kernel", "no fallback function")
    return isinstance(error, TooLarge | MemoryError | RecursionError) or any(sign in str(error) for sign in signs)
