"""The pytest plugin on each worker. It needs no file of the controller's: its orders arrive through xdist."""

import os
import sys
import time
from collections import Counter
from typing import Any

import pytest

from fxproof.corpus.outcomes import Finding, Outcome, Setup, Unusable

MOST_REPLACEMENTS = 50
_REPORT_SECONDS = 0.5


def pytest_ignore_collect() -> bool:
    return True


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, config: Any, items: list[pytest.Item]) -> None:
    """xdist hands a worker, or its replacement, two items to begin with. The first lasts for the whole campaign."""
    tickets = 2 * (config.workerinput["workercount"] + MOST_REPLACEMENTS) + 2
    items[:] = [Shift.from_parent(session, name=f"shift{k}") for k in range(tickets)]


_STARTED = pytest.StashKey[bool]()


class Shift(pytest.Item):
    def runtest(self) -> None:
        if self.config.stash.get(_STARTED, False):
            return
        self.config.stash[_STARTED] = True
        try:
            self._hunt(**self.config.workerinput["fxproof"])  # type: ignore[attr-defined]
        except Unusable as error:
            self._tell("unusable", reason=str(error))

    def _hunt(
        self,
        setup: dict[str, Any],
        saved: dict[str, bytes],
        share: tuple[int, int],
        seed: str,
        seconds: float,
        timeout: float,
    ) -> None:
        started = time.monotonic()
        sys.path.insert(0, os.getcwd())  # as `python -m` does, for --import
        from fxproof.corpus import hunt, reproducers

        self._counts: Counter[tuple[str, str]] = Counter()
        self._reported = started
        cases = [reproducers.case_in(source, name) for name, source in saved.items()]
        cases += [reproducers.case_in(file.read_bytes(), file.name) for file in sorted(reproducers.SAVED.glob("*.py"))]
        self._saved = cases[share[0] :: share[1]]
        self._hunter = hunt.Hunt(Setup(**setup), timeout, self._checked, self._found)
        self._tell("ready", passes=list(self._hunter.description.passes))
        models = list(hunt.sample_models())[share[0] :: share[1]]
        self._hunter.run(self._saved, models, seed, seconds - (time.monotonic() - started))
        self._tell_counts()

    def _checked(self, case: Any, outcome: Outcome) -> None:
        if outcome.skipped:
            self._counts["skipped", outcome.skipped] += 1
        else:
            kind = "saved" if case in self._saved else "programs" if hasattr(case, "steps") else "models"
            self._counts.update({("total", kind): 1, ("total", "runs"): outcome.runs})
            self._counts["total", "rewritten"] += bool(outcome.fired)
        for group, names in dict(fired=outcome.fired, present=outcome.ops, rewritten=outcome.rewritten).items():
            self._counts.update((group, name) for name in names)
        if time.monotonic() - self._reported > _REPORT_SECONDS:
            self._tell_counts()

    def _tell_counts(self) -> None:
        self._reported = time.monotonic()
        self._tell("counts", counts=dict(self._counts), cpu_seconds=time.process_time() + self._hunter.cpu_seconds)

    def _found(self, finding: Finding, case: Any, source: str) -> None:
        about = dict(blame=str(finding.blame), culprits=finding.culprits, summary=finding.summary)
        self._tell("found", name=finding.name, steps=len(getattr(case, "steps", ())), source=source, **about)

    def _tell(self, event: str, **details: Any) -> None:
        """Sends a report in the middle of the test, as subtests do, so that nothing dies with this worker."""
        report = pytest.TestReport(
            self.nodeid, self.location, {}, "passed", None, "call", user_properties=[(event, details)]
        )
        self.ihook.pytest_runtest_logreport(report=report)
