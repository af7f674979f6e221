"""`pytest --verify-rewrites`: each process that runs tests watches them, and the main one sums up."""

import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from fxproof.harness.hooks import session
from fxproof.harness.hooks.findings import NO_GRAPH, REPRODUCERS, Finding, Tally, summary
from fxproof.harness.hooks.known import Known, accept, read_known, stale
from fxproof.harness.hooks.watcher import Watcher

# Travels on a test's last report, which xdist sends to the main process with all its attributes.
_PAYLOAD = "fxproof"
# pytest captures torch's structured trace, whose hundreds of empty records would bury a finding.
_TRACE_LOG = re.compile(r"^.*\btorch\.__trace\b.*\n?", re.MULTILINE)


def register(config: pytest.Config) -> None:
    given = config.getoption("known_rewrites")
    try:
        known = read_known(given and config.invocation_params.dir / given, config.rootpath)
    except ValueError as error:
        raise pytest.UsageError(str(error)) from error
    config.pluginmanager.register(Watching(config, known), "fxproof-watching")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Summing(config, known), "fxproof-summing")


def _text(findings: list[Finding]) -> str:
    return "\n\n".join(map(str, findings))


def _marked(item: pytest.Item) -> list[Known]:
    """The findings that the test's markers accept, each with the test, class or module that carries the marker."""
    marks = item.iter_markers_with_node("known_rewrites")
    return [Known(name, "*", f"marker on {node.nodeid}") for node, mark in marks for name in mark.args or ["*"]]


class Watching:
    """Fails the test that made a wrong rewrite."""

    def __init__(self, config: pytest.Config, known: list[Known]) -> None:
        self.config, self.known = config, known
        self.unknown_fails = config.getoption("fail_on_unknown")
        given = config.getoption("reproducers")
        self.watcher = Watcher(config.invocation_params.dir / given if given else config.rootpath / REPRODUCERS)
        self.outside_tests = Tally()
        self.of_test = Tally()
        self.problems: list[str] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, Any, Any]:
        if self.config.pluginmanager.has_plugin("dsession"):  # xdist's main process runs no test
            return (yield)
        for path in self.config.getini("verify_passes"):
            session.watch_once_imported(path)
        with session.watching(self.watcher):
            result = yield
        self.outside_tests = self.watcher.take()
        accept(self.outside_tests.findings, self.known, self.unknown_fails)
        # Only now, since collection may put the passes' folder on sys.path.
        for path in self.config.getini("verify_passes"):
            try:
                session.watch_now(path)
            except ValueError as error:
                self.problems.append(f"verify_passes: {error}")
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        self.of_test = Tally()
        with session.watching(None if item.get_closest_marker("no_verify_rewrites") else self.watcher):
            return (yield)

    def _new_faults(self, item: pytest.Item) -> list[Finding]:
        tally = self.watcher.take()
        for finding in tally.findings:
            finding.test = item.nodeid
        accept(tally.findings, [*self.known, *_marked(item)], self.unknown_fails)
        self.of_test.add(tally)
        return tally.faults(self.unknown_fails)

    @contextmanager
    def _failing_on_faults(self, item: pytest.Item, when: str) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if faults := self._new_faults(item):
                if isinstance(error, pytest.skip.Exception):
                    raise pytest.fail.Exception(_text(faults), pytrace=False) from None
                item.add_report_section(when, "fxproof", _text(faults))
            raise
        if faults := self._new_faults(item):
            pytest.fail(_text(faults), pytrace=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, Any]:
        """Also answers for what the test's fixtures compiled."""
        with self._failing_on_faults(item, "call"):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, Any, Any]:
        with self._failing_on_faults(item, "teardown"):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        if report.failed and self.of_test.faults(self.unknown_fails):
            report.sections = [(title, kept) for title, text in report.sections if (kept := _TRACE_LOG.sub("", text))]
        if call.when == "teardown":
            markers = [vars(entry) for entry in _marked(item)]
            setattr(report, _PAYLOAD, {"tally": self.of_test.to_json(), "markers": markers})
            report.user_properties += [(f"rewrites {ruling}", n) for ruling, n in sorted(self.of_test.counts().items())]
        return report

    def leftovers(self) -> dict[str, Any]:
        return {"tally": self.outside_tests.to_json(), "problems": self.problems}

    def pytest_sessionfinish(self) -> None:
        if hasattr(self.config, "workeroutput"):
            self.config.workeroutput[_PAYLOAD] = self.leftovers()


class Summing:
    """Merges what the tests saw, in this process or in xdist's workers."""

    def __init__(self, config: pytest.Config, known: list[Known]) -> None:
        self.config, self.known = config, known
        self.unknown_fails = config.getoption("fail_on_unknown")
        self.tally = Tally()
        self.markers: dict[Known, bool] = {}  # whether it was needed
        self.tests: list[str] = []
        self.leftovers: dict[str, Any] | None = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if payload := getattr(report, _PAYLOAD, None):
            tally = Tally.from_json(payload["tally"])
            self.tally.add(tally)
            self.tests.append(report.nodeid)
            for entry in (Known(**fields) for fields in payload["markers"]):
                self.markers[entry] = self.markers.get(entry) or not stale([entry], tally.findings)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Every worker collects the same modules, so one of them speaks for collection."""
        self.leftovers = self.leftovers or getattr(node, "workeroutput", {}).get(_PAYLOAD)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, Any, Any]:
        result = yield
        leftovers = self.leftovers or self.config.pluginmanager.getplugin("fxproof-watching").leftovers()
        outside = Tally.from_json(leftovers["tally"])
        self.tally.add(outside)
        problems = list(leftovers["problems"])
        if faults := outside.faults(self.unknown_fails):
            problems.append(f"while the tests were being collected:\n\n{_text(faults)}")
        if self.tests and not self.tally.graphs:
            problems.append(NO_GRAPH)
        if problems:  # as a failed collector, which the terminal, the exit status and JUnit XML all show
            report = pytest.CollectReport("--verify-rewrites", "failed", "\n\n".join(problems), [])
            self.config.hook.pytest_collectreport(report=report)
        return result

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.config.getoption("collectonly"):
            return
        terminalreporter.write_sep("=", "fxproof: rewrites verified")
        for line in summary(self.tally, verbose=self.config.get_verbosity() > 0):
            terminalreporter.write_line(line)
        for entry in stale(self.known, self.tally.findings):
            ran = any(map(entry.covers_test, self.tests))
            why = "it no longer fires" if ran else "no test that it names ran"
            terminalreporter.write_line(f"stale known finding: {entry}: {why}", yellow=True)
        for entry, needed in self.markers.items():
            if not needed:
                terminalreporter.write_line(f"stale known finding: {entry}: it no longer fires", yellow=True)
