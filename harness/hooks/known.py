"""Findings that a team has accepted: a pass, and optionally the tests in which it may be at fault."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from fxproof.harness.hooks.findings import Finding

DEFAULT_LIST = "known-rewrites.txt"


def _as_regex(pattern: str) -> str:
    """Only `*` is special, because test ids hold brackets."""
    return ".*".join(map(re.escape, pattern.split("*")))


@dataclass(frozen=True)
class Known:
    pass_name: str
    tests: str
    origin: str  # where it is written

    def covers_test(self, test: str) -> bool:
        """A folder, file, class or function stands for every test in it."""
        return bool(re.fullmatch(_as_regex(self.tests.rstrip("/")) + r"((/|::|\[).*)?", test, re.DOTALL))

    def covers(self, finding: Finding) -> bool:
        """A name matches whole dotted parts: `torch_npu` and `fold_cat` both match `torch_npu.fold_cat`."""
        names_pass = re.fullmatch(rf"(.*\.)?{_as_regex(self.pass_name)}(\..*)?", finding.pass_name)
        return bool(names_pass) and self.covers_test(finding.test)

    def __str__(self) -> str:
        return f"{self.pass_name} ({self.origin})"


def read_known(given: Path | None, folder: Path) -> list[Known]:
    """Reads lines of `PASS [TESTS]  # comment` from the given file, or from the folder's list if it has one."""
    path = given or folder / DEFAULT_LIST
    if given is None and not path.exists():
        return []
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise ValueError(f"cannot read the known findings in {path} as UTF-8 text: {error}") from error
    entries = []
    for number, line in enumerate(lines, 1):
        if words := re.sub(r"(^|\s)#.*", "", line).strip().split(maxsplit=1):
            entries.append(Known(words[0], words[1] if words[1:] else "*", f"{path.name}:{number}"))
    return entries


def accept(findings: Iterable[Finding], entries: list[Known], unknown_fails: bool) -> None:
    for finding in findings:
        finding.accepted = finding.is_fault(unknown_fails) and any(entry.covers(finding) for entry in entries)


def stale(entries: Iterable[Known], findings: list[Finding]) -> list[Known]:
    """The entries that no fault needs. One that covers an unknown is kept, for runs in which unknowns fail."""
    faults = [finding for finding in findings if finding.is_fault(unknown_fails=True)]
    return [entry for entry in entries if not any(map(entry.covers, faults))]
