"""The record of what the driver tried."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from fxproof.verify import Cause, Contract, Verdict


class Outcome(StrEnum):
    APPLIED = "applied"
    FALSE_AS_TRACED = "false at the traced sizes"
    FALSE_FOR_SOME_SIZE = "false for some size"
    NOT_PROVED = "not proved"
    NO_MEANING = "no meaning for this op"
    OUT_OF_BUDGET = "out of budget"
    NOT_WORTHWHILE = "not worthwhile"
    SWITCHED_OFF = "switched off"
    ERROR = "error"


class Cost(NamedTuple):
    """What some nodes cost when run op by op, in order of importance."""

    kernels: int = 0
    bytes: int = 0  # read and written, at the traced sizes
    computations: int = 0  # the kernels that do more than copy one tensor
    nodes: int = 0


class Change(NamedTuple):
    """What a proposal does to the graph."""

    removed: tuple[tuple[str, Any], ...] = ()  # each node's name and op
    added: tuple[Any, ...] = ()  # ops
    saves: Cost = Cost()


@dataclass
class Remark:
    """One attempt by one pass at one node."""

    pass_name: str
    node: str
    verdict: Verdict
    op: Any = None  # the node's
    change: Change = field(default_factory=Change)  # empty when the proposal was dismissed before it was weighed
    ruling: Outcome | None = None  # the driver's; None when it was the proof that failed
    attempt: Any = field(default=None, repr=False, compare=False)  # an attempts.Attempt
    adviser: Any = field(default=None, repr=False, compare=False)  # gives the graph's unlock.Adviser, for a skip

    @property
    def source(self) -> str | None:
        """`file:line` in the user's code."""
        from fxproof.verify.provenance import source_line  # which loads torch

        return source_line([self.attempt.node]) or None

    @property
    def unlock(self) -> str | None:
        """A line to add to the user's code, or another contract, with which this skipped fold is proved.

        It is worked out when first asked for, so ask before the graph is changed again.
        """
        return self.adviser and self.adviser().advice(self).line

    @cached_property
    def outcome(self) -> Outcome:
        """Telling why a proof failed takes one more query, which waits until someone asks."""
        if ruled := self.ruling or _BY_CAUSE.get(self.verdict.cause):
            return ruled
        holds_as_traced = getattr(self.verdict.obligation, "holds_as_traced", None)
        if holds_as_traced is None:  # it failed on the graph's structure, whatever the sizes
            return Outcome.FALSE_AS_TRACED
        return Outcome.FALSE_FOR_SOME_SIZE if holds_as_traced else Outcome.NOT_PROVED


_BY_CAUSE: dict[Cause | None, Outcome] = {
    Cause.NO_MEANING: Outcome.NO_MEANING,
    Cause.BUDGET: Outcome.OUT_OF_BUDGET,
    Cause.ERROR: Outcome.ERROR,
}


@dataclass
class Audit:
    contract: Contract
    applied: list[Remark] = field(default_factory=list)
    skipped: list[Remark] = field(default_factory=list)

    @property
    def errors(self) -> list[Remark]:
        """The attempts in which a pass or the verifier raised."""
        return [remark for remark in self.skipped if remark.verdict.cause is Cause.ERROR]
