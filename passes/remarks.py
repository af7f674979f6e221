"""The record of what the driver tried."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from fxproof.verify import Contract, Verdict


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


@dataclass
class Remark:
    """One attempt by one pass at one node."""

    pass_name: str
    node: str
    source: str | None  # "file:line" in the user's code
    outcome: Outcome
    verdict: Verdict
    unlock: str | None = None


@dataclass
class Audit:
    contract: Contract
    applied: list[Remark] = field(default_factory=list)
    skipped: list[Remark] = field(default_factory=list)

    @property
    def errors(self) -> list[Remark]:
        """The attempts in which a pass or the verifier raised."""
        return [remark for remark in self.skipped if remark.outcome is Outcome.ERROR]
