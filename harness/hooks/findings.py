"""The record of the rewrites seen, and its text. Plain data, so that it travels between processes without torch."""

from __future__ import annotations

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

REPRODUCERS = "fxproof-reproducers"


class Ruling(StrEnum):
    PROVED = "proved"
    ROUNDING = "rounding-only"
    REFUTED = "refuted"
    UNKNOWN = "unknown"
    ERROR = "error"  # one of fxproof's own passes raised, or the verifier did under it


@dataclass
class Finding:
    """What one run of one pass did to one graph."""

    pass_name: str
    ruling: str  # a Ruling's value
    reason: str
    cause: str | None = None  # why it is unknown
    nodes: list[str] = field(default_factory=list)
    source: str | None = None  # "file:line" in the user's code
    assumed: list[str] = field(default_factory=list)
    guards: list[str] = field(default_factory=list)  # those that the pass added
    counterexample: str | None = None
    reproducer: str | None = None
    test: str = ""
    accepted: bool = False  # by a marker or by the list of known findings

    def is_fault(self, unknown_fails: bool) -> bool:
        return self.ruling in (Ruling.REFUTED, Ruling.ERROR) or (unknown_fails and self.ruling == Ruling.UNKNOWN)

    def __str__(self) -> str:
        details = {
            "nodes": ", ".join(self.nodes[:8]) + (f" and {len(self.nodes) - 8} more" if len(self.nodes) > 8 else ""),
            "source": self.source,
            "assuming": " and ".join(self.assumed),
            "guards added": " and ".join(self.guards),
            "counterexample": self.counterexample,
            "reproducer": self.reproducer,
        }
        lines = "".join(f"\n{label}:{_block(text)}" for label, text in details.items() if text)
        return f"{self.pass_name}: {self.ruling}: {self.reason}{textwrap.indent(lines, '    ')}"


def _block(text: str) -> str:
    return f"\n{textwrap.indent(text, '    ')}" if "\n" in text else f" {text}"


@dataclass
class Tally:
    graphs: int = 0
    findings: list[Finding] = field(default_factory=list)

    def add(self, other: Tally) -> None:
        self.graphs += other.graphs
        self.findings += other.findings

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Tally:
        return cls(record["graphs"], [Finding(**finding) for finding in record["findings"]])

    def counts(self) -> Counter[str]:
        return Counter(finding.ruling for finding in self.findings)

    def faults(self, unknown_fails: bool) -> list[Finding]:
        """The findings that fail a run."""
        return [finding for finding in self.findings if finding.is_fault(unknown_fails) and not finding.accepted]


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _grouped(findings: Iterable[Finding], key: str) -> list[tuple[str, list[Finding]]]:
    groups = defaultdict(list)
    for finding in findings:
        groups[getattr(finding, key)].append(finding)
    return sorted(groups.items())


def _table(tally: Tally, rulings: list[Ruling]) -> Iterator[str]:
    passes = _grouped(tally.findings, "pass_name")
    width = max(len("pass"), *(len(name) for name, _ in passes))
    headings = ["seen", *rulings]
    yield "  ".join(["pass".ljust(width), *headings])
    for name, findings in passes:
        counts = Counter(finding.ruling for finding in findings) + Counter(seen=len(findings))
        yield "  ".join([name.ljust(width), *(f"{counts[heading]:{len(heading)}}" for heading in headings)])


def summary(tally: Tally, verbose: bool = False) -> Iterator[str]:
    """The lines that end a run: a row for each pass, the unknowns by cause, and the totals."""
    counts = tally.counts()
    rulings = [ruling for ruling in Ruling if ruling is not Ruling.ERROR or counts[ruling]]
    if tally.findings:
        yield from _table(tally, rulings)
    unknown = (finding for finding in tally.findings if finding.ruling == Ruling.UNKNOWN)
    for cause, findings in _grouped(unknown, "cause"):
        yield f"unknown, {cause}: {len(findings)}"
        for finding in findings if verbose else findings[:1]:
            where = f" ({finding.test})" if finding.test else ""
            yield f"    {'' if verbose else 'such as '}{finding.pass_name}{where}: {finding.reason}"
    for name, findings in _grouped((finding for finding in tally.findings if finding.guards), "pass_name"):
        yield f"{name} added a guard in {_plural(len(findings), 'rewrite')}, such as {findings[0].guards[0]}"
    totals = ", ".join(f"{counts[ruling]} {ruling}" for ruling in rulings)
    accepted = sum(finding.accepted for finding in tally.findings)
    known = f" ({accepted} accepted as known)" if accepted else ""
    yield f"{_plural(len(tally.findings), 'rewrite')} in {_plural(tally.graphs, 'graph')}: {totals}{known}"


NO_GRAPH = (
    "no FX pass ran on any graph, so nothing was verified. Compile with Inductor or an fxproof back end, "
    "or name your own passes to fxproof"
)
