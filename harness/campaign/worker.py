"""The pytest plugin on each worker. It needs no file of the controller's: its orders arrive through xdist."""

from __future__ import annotations

import os
import sys
import tempfile
import time
from collections import Counter
from typing import TYPE_CHECKING, Any

import pytest

from fxproof.corpus.outcomes import Finding, Outcome, Setup, Unusable

if TYPE_CHECKING:
    from fxproof.corpus.subjects import Case

MOST_REPLACEMENTS = 50
_REPORT_SECONDS = 0.5


def pytest_ignore_collect() -> bool:
    return True


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, config: Any, items: list[pytest.Item]) -> None:
    """xdist hands a worker, or its replacement, two items to begin with. The first lasts for the whole campaign."""
    count = 2 * (config.workerinput["workercount"] + MOST_REPLACEMENTS + 1)
    items[:] = [Shift.from_parent(session, name=f"shift{k}") for k in range(count)]


class Shift(pytest.Item):
    def runtest(self) -> None:
        given = self.config.workerinput  # type: ignore[attr-defined]
        if orders := given.pop("fxproof", None):
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = scratch  # not the user's folder
                    self._hunt(workers=given["workercount"], **orders)
            except Unusable as error:
                self._tell("unusable", reason=str(error))

    def _hunt(
        self,
        setup: dict[str, Any],
        saved: dict[str, bytes],
        position: int,
        workers: int,
        seed: int,
        seconds: float,
        timeout: float,
    ) -> None:
        started = self._reported = time.monotonic()
        sys.path.insert(0, os.getcwd())  # as `python -m` does, for --import
        from fxproof.corpus import hunt, reproducers

        self._counts: Counter[tuple[str, str]] = Counter()
        self._counts_saved = position == 0  # every worker replays them, to know which findings are new
        shipped = {str(file): file.read_bytes() for file in sorted(reproducers.SAVED.glob("test_*.py"))}
        cases = {name: reproducers.case_in(source, name) for name, source in (saved | shipped).items()}
        self._hunter = hunt.Hunt(Setup(**setup), timeout, self)
        self._tell("ready", passes=list(self._hunter.description.passes))
        models = list(hunt.sample_models())[position % workers :: workers]
        self._hunter.run(cases, models, f"{seed}/{position}", seconds - (time.monotonic() - started))
        self._tell_counts()

    def checked(self, case: Case, saved_as: str | None, outcome: Outcome) -> None:
        if not saved_as or self._counts_saved:
            self._count("saved" if saved_as else "programs" if hasattr(case, "steps") else "models", outcome)
        if outcome.findings or time.monotonic() - self._reported > _REPORT_SECONDS:
            self._tell_counts()

    def found(self, finding: Finding, case: Case, saved_as: str | None, test_source: str) -> None:
        about = dict(name=finding.name, blame=str(finding.blame), culprits=finding.culprits, summary=finding.summary)
        self._tell("found", saved_as=saved_as, source=test_source, steps=len(getattr(case, "steps", ())), **about)

    def _count(self, kind: str, outcome: Outcome) -> None:
        if outcome.skipped:
            self._counts["skipped", outcome.skipped] += 1
            return
        totals = {kind: 1, "runs": outcome.runs, "rewritten": int(bool(outcome.fired))}
        self._counts.update({("total", name): count for name, count in totals.items()})
        for group, names in dict(fired=outcome.fired, present=outcome.ops, rewritten=outcome.rewritten).items():
            self._counts.update((group, name) for name in names)

    def _tell_counts(self) -> None:
        self._reported = time.monotonic()
        self._tell("counts", counts=dict(self._counts), cpu_seconds=time.process_time() + self._hunter.cpu_seconds)

    def _tell(self, event: str, **details: Any) -> None:
        """Sends a report in the middle of the test, as subtests do, so that nothing dies with this worker."""
        properties: list[tuple[str, object]] = [(event, details)]
        report = pytest.TestReport(self.nodeid, self.location, {}, "passed", None, "call", user_properties=properties)
        self.ihook.pytest_runtest_logreport(report=report)
