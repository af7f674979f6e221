"""What a campaign is asked to do, and what checking one case finds. Free of torch, for the campaign's controller."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import StrEnum

TRACING = "tracing"  # the culprit while torch is still making the graph


class Unusable(Exception):
    """The device, a pass or a module that was asked for is not there."""


@dataclass(frozen=True)
class Setup:
    device: str = "cpu"
    passes: tuple[str, ...] = ()  # as given to --pass; none means every registered rule
    contract: str = "value"
    backend: str = "eager"  # "eager" runs a graph op by op; any other is a torch.compile back end
    imports: tuple[str, ...] = ()

    @property
    def is_reference(self) -> bool:
        """Whether graphs run as those of any other setup are judged: op by op on the CPU."""
        return (self.device, self.backend) == ("cpu", "eager")


class Blame(StrEnum):
    PASS = "pass"  # a foreign pass changed the result on the CPU too, or a pass raised
    MEANING = "meaning"  # a proved rewrite differs on the CPU: an op's meaning or the obligation is wrong
    KERNEL = "kernel"  # the device or the back end disagrees with the CPU


@dataclass(frozen=True)
class Finding:
    blame: Blame
    culprits: tuple[str, ...]  # passes, or the op whose kernel is at fault
    kind: str  # as Difference.kind, or sign, rounding, guard, error, crash or hang
    summary: str
    evidence: str = ""

    @property
    def name(self) -> str:
        """Findings of one name count as one bug."""
        return re.sub(r"\W+", "_", "_".join([self.blame, *self.culprits[:3], self.kind]))

    def recurs_in(self, outcome: Outcome) -> Finding | None:
        """The same bug among another case's findings, where fewer passes may have a hand in it."""
        alike = (other for other in outcome.findings if (other.blame, other.kind) == (self.blame, self.kind))
        return next((other for other in alike if set(other.culprits) <= set(self.culprits)), None)

    def __str__(self) -> str:
        return f"{self.blame} ({', '.join(self.culprits)}): {self.summary}"


@dataclass
class Outcome:
    findings: list[Finding] = field(default_factory=list)
    fired: set[str] = field(default_factory=set)
    ops: set[str] = field(default_factory=set)
    rewritten: set[str] = field(default_factory=set)  # the ops that a pass removed or replaced
    runs: int = 0
    skipped: str | None = None  # why the case could not be checked
    unsettled: bool = False  # an error arose that may outlive this case on a device
    cpu_seconds: float = 0.0
