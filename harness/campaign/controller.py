"""Starts the workers, and writes down what they find as they find it."""

import contextlib
import dataclasses
import io
import itertools
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from fxproof.corpus.devices import kind_of
from fxproof.corpus.outcomes import Setup, Unusable
from fxproof.corpus.sandbox import Sandbox
from fxproof.harness.campaign.worker import MOST_REPLACEMENTS
from fxproof.harness.files import write_whole

_TOO_MANY_SKIPS = 10


class Found(NamedTuple):
    path: Path
    blame: str
    culprits: Sequence[str]
    summary: str
    steps: int  # 0 for a sample model
    is_saved_case: bool
    worker: str
    seconds: float  # into the campaign, when it was first seen


@dataclass
class Campaign:
    setup: Setup
    out: Path
    seconds: float
    seed: int = 0
    timeout: float = 120
    stop_at_first: bool = False

    findings: dict[str, Found] = field(default_factory=dict, init=False)
    passes: list[str] = field(default_factory=list, init=False)
    lost_workers: list[str] = field(default_factory=list, init=False)
    problem: str | None = field(default=None, init=False)  # why the campaign could not go on
    interrupted: bool = field(default=False, init=False)
    started: float = field(default_factory=time.monotonic, init=False)
    by_worker: dict[str, tuple[dict[tuple[str, str], int], float]] = field(default_factory=dict, init=False)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def cpu_seconds(self) -> float:
        return sum(seconds for _, seconds in self.by_worker.values())

    def counts(self, group: str) -> Counter[str]:
        """Of total, skipped, fired (by pass), present or rewritten (by op)."""
        total: Counter[str] = Counter()
        for counts, _ in self.by_worker.values():
            total.update({name: count for (kind, name), count in counts.items() if kind == group})
        return total

    def run(self, gateways: Sequence[str], on_change: Callable[[], None] = lambda: None) -> None:
        """`gateways` are xdist's `--tx` specifications."""
        try:
            self.out.mkdir(parents=True, exist_ok=True)
            if not os.access(self.out, os.W_OK):
                raise PermissionError(f"no permission to write to {self.out}")
            saved = {file.name: file.read_bytes() for file in sorted(self.out.glob("test_*.py"))}
        except OSError as error:
            raise Unusable(f"--out must be a folder for findings: {error}") from error
        options = ["-p", "xdist.plugin", "-p", f"{__package__}.worker", "--disable-plugin-autoload", "--noconftest"]
        options += ["-p", "no:cacheprovider", f"--config-file={os.devnull}", "--rootdir=.", "--capture=no"]
        options += ["--dist=load", "--maxschedchunk=1", f"--max-worker-restart={MOST_REPLACEMENTS}", "--assert=plain"]
        options += ["--disable-warnings", *(f"--tx={gateway}" for gateway in gateways)]
        os.environ.pop("PYTEST_ADDOPTS", None)  # those are for the user's own tests
        controller = _Controller(self, saved, on_change)
        with contextlib.redirect_stdout(io.StringIO()) as log, contextlib.redirect_stderr(log):
            status = pytest.main(options, [controller])
        if status not in (pytest.ExitCode.OK, pytest.ExitCode.INTERRUPTED, pytest.ExitCode.TESTS_FAILED):
            reason = log.getvalue().strip().splitlines()[-1].removeprefix("INTERNALERROR> ")
            self.problem = self.problem or controller.error or f"the workers could not be started: {reason}"
        elif self.counts("skipped").total() > max(self.counts("total")["programs"], _TOO_MANY_SKIPS):
            self.problem = self.problem or "most programs were skipped, so this campaign shows little"


def local_gateways(setup: Setup, workers: int | None) -> list[str]:
    """A worker for each core, or for each device, pinned to it."""
    variable = kind_of(setup.device).visible_devices
    if variable is None:
        return ["popen"] * (workers or os.cpu_count() or 1)
    with Sandbox(setup) as probe:
        count = probe.start().device.count
    visible = os.environ[variable].split(",") if os.environ.get(variable) else list(map(str, range(count)))
    return [f"popen//env:{variable}={visible[k % count].strip()}" for k in range(workers or count)]


class _Controller:
    """The pytest plugin in this process."""

    def __init__(self, campaign: Campaign, saved: dict[str, bytes], on_change: Callable[[], None]) -> None:
        self.campaign, self.saved, self.on_change = campaign, saved, on_change
        self.error: str | None = None
        self.nodes: list[Any] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """xdist reconnects to the gateway of a worker that died, and ends the session if nothing answers there.

        No hook comes between the two, and `--max-worker-restart=0` would leave a dead worker's device idle for good.
        """
        distributor: Any = session.config.pluginmanager.getplugin("dsession")
        clone = distributor._clone_node

        def clone_if_reachable(node: Any) -> None:
            try:
                clone(node)
            except (OSError, EOFError):
                distributor.sched.numnodes -= 1  # or it might wait for that worker's collection
                if distributor.sched.collection_is_completed:
                    distributor.sched.schedule()

        distributor._clone_node = clone_if_reachable

    def pytest_configure_node(self, node: Any) -> None:
        campaign = self.campaign
        node.workerinput["fxproof"] = dict(
            setup=dataclasses.asdict(campaign.setup),
            saved=self.saved,
            position=len(self.nodes),
            seed=campaign.seed,
            seconds=campaign.seconds - campaign.elapsed,
            timeout=campaign.timeout,
        )
        self.nodes.append(node)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        """A worker that is still at it stops at its next report, which now fails."""
        for node in self.nodes:
            with contextlib.suppress(OSError):
                node.channel.close()

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error:
            self.campaign.lost_workers.append(node.gateway.id)
            self.error = f"every worker was lost; the last, {node.gateway.id}, with: {str(error).strip()}"

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.campaign.interrupted = not excinfo.errisinstance(pytest.exit.Exception)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed and report.when == "call":
            self._unusable(report.node.gateway.id, f"the fuzzer itself failed:\n{report.longreprtext}")
        for event, details in report.user_properties:
            getattr(self, f"_{event}")(report.node.gateway.id, **details)
            self.on_change()

    def _unusable(self, worker: str, reason: str) -> None:
        self.campaign.problem = reason
        pytest.exit(reason)

    def _ready(self, worker: str, passes: list[str]) -> None:
        self.campaign.passes = passes

    def _counts(self, worker: str, counts: dict[tuple[str, str], int], cpu_seconds: float) -> None:
        self.campaign.by_worker[worker] = counts, cpu_seconds
        if self.campaign.stop_at_first and any(found.worker == worker for found in self.campaign.findings.values()):
            pytest.exit("a finding")  # counts follow a finding only once it has been shrunk

    def _found(self, worker: str, name: str, saved_as: str | None, source: str, steps: int, **about: Any) -> None:
        earlier = self.campaign.findings.get(name)
        is_smaller = earlier is not None and 0 < steps < (earlier.steps or sys.maxsize)
        if earlier and earlier.worker != worker and not is_smaller:
            return
        # A saved case that passes now is a regression test, and keeps its file.
        file_names = (f"test_{name}{f'_{k}' if k > 1 else ''}.py" for k in itertools.count(1))
        free = next(file_name for file_name in file_names if file_name == saved_as or file_name not in self.saved)
        path = earlier.path if earlier else self.campaign.out / free
        if path.name not in self.saved or is_smaller:
            write_whole(path, source)
        origin: dict[str, Any] = dict(is_saved_case=saved_as is not None, worker=worker)
        seconds = earlier.seconds if earlier else self.campaign.elapsed
        self.campaign.findings[name] = Found(path, **about, **origin, steps=steps, seconds=seconds)
