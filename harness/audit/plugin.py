"""`pytest --audit-json`: each process that runs tests records them, and the main one writes the file."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import nullcontext
from typing import Any

import pytest

from fxproof.harness.audit.record import APPLIED, BadInput, Graph, Node, Record, Remark, check_writable
from fxproof.harness.audit.session import recording
from fxproof.harness.hooks.findings import Finding, Ruling

_PAYLOAD = "fxproof_audit"  # on a test's last report, which xdist sends to the main process


class Auditing:
    def __init__(self, config: pytest.Config, file: str) -> None:
        self.config, self.path = config, config.invocation_params.dir / file
        self.of_test, self.whole = Record(), Record("pytest")
        try:
            check_writable(self.path, as_record=True)
        except BadInput as error:
            raise pytest.UsageError(str(error)) from error

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        self.of_test = Record()
        with nullcontext() if item.get_closest_marker("no_verify_rewrites") else recording(self.of_test.add):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        if call.when == "teardown" and self.of_test.graphs:
            setattr(report, _PAYLOAD, self.of_test.to_json())
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (data := getattr(report, _PAYLOAD, None)) and not hasattr(self.config, "workerinput"):
            part = Record.from_json(data)
            for graph in part.graphs:
                graph.test = report.nodeid
            self.whole.add(part)

    def pytest_sessionfinish(self) -> None:
        if hasattr(self.config, "workerinput") or self.config.getoption("collectonly"):
            return
        summing = self.config.pluginmanager.getplugin("fxproof-summing")
        findings = summing.tally.findings if summing else []
        self.whole.graphs += [_graph_of(x) for x in findings if not x.pass_name.startswith("fxproof.")]
        self.whole.graphs.sort(key=lambda graph: graph.test)  # the same record from any number of workers
        self.whole.save(self.path)


def _graph_of(finding: Finding) -> Graph:
    """Another's pass has applied its rewrite, whatever `--verify-rewrites` found."""
    file, _, line = (finding.source or "").rpartition(":")
    node = Node(next(iter(finding.nodes), "graph"), "", file=file, line=int(line or 0))
    outcome = APPLIED if finding.ruling == Ruling.PROVED else f"applied, {finding.ruling}"
    remark = Remark(finding.pass_name, node.name, outcome, finding.reason, witness=finding.counterexample or "")
    return Graph(finding.pass_name, test=finding.test, nodes=[node], remarks=[remark])
