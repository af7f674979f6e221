"""Checks cases in a child process, so that a kernel that crashes or hangs costs one case and not the campaign.

The child is spawned, never forked: a device's runtime does not survive a fork. The parent never touches the device.
"""

from __future__ import annotations

import faulthandler
import functools
import gc
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Mapping, Sequence
from multiprocessing.connection import Connection, Pipe
from typing import TYPE_CHECKING, Any, NamedTuple

from fxproof.corpus import devices
from fxproof.corpus.outcomes import TRACING, Blame, Finding, Outcome, Setup, Unusable

if TYPE_CHECKING:
    from fxproof.corpus.subjects import Case

_START_SECONDS = 600
_GRACE_SECONDS = 5
_OUTPUT_LINES = 30
_SUSPECTS_SHARE = 0.05  # of the time-out
_NEARLY = 0.8  # the child's watchdog starts a little before its message is read


class Description(NamedTuple):
    device: devices.Device
    passes: dict[str, tuple[str, tuple[str, ...], tuple[str, ...]]]  # each a targets.Listing


class _Patience(NamedTuple):
    seconds: float
    suspects: Collection[tuple[str, ...]]

    def with_(self, culprits: Sequence[str]) -> float:
        return max(self.seconds * _SUSPECTS_SHARE, 1) if tuple(culprits) in self.suspects else self.seconds


class Sandbox:
    def __init__(self, setup: Setup, timeout: float = 120, environment: Mapping[str, str] = {}) -> None:
        self._setup, self.timeout, self._environment = setup, timeout, environment
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> Description:
        """Opens the device and loads the passes in a new child, or raises Unusable."""
        self._pipe, theirs = Pipe()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the child)
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-c", f"from {__name__} import serve; serve({theirs.fileno()})"],
                env={
                    "OMP_NUM_THREADS": "1",
                    **os.environ,
                    "PYTHONPATH": os.pathsep.join(sys.path),
                    **self._environment,
                },
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                process_group=0,  # Ctrl-C is for the campaign, and must not pass for a crash
            )
        self._pipe.send(self._setup)
        answer = self._receive(_START_SECONDS)
        if isinstance(answer, Description):
            return answer
        output = self.stop()
        raise answer or Unusable(f"the process that runs programs died while starting:\n{output}")

    def check(self, case: Case, setup: Setup | None = None, suspects: Collection[tuple[str, ...]] = ()) -> Outcome:
        """`setup` may name other passes than the sandbox's own. Culprits that are `suspects` get less time."""
        if self._child and self._child.poll() is not None:
            self.stop()
        if not self._child:
            self.start()
        child, started, patience = self._child, time.monotonic(), _Patience(self.timeout, suspects)
        assert child
        self._pipe.send((case, setup or self._setup, patience))
        blame, culprits = Blame.KERNEL, [TRACING]
        while isinstance(answer := self._receive(patience.with_(culprits) + _GRACE_SECONDS), tuple):
            (blame, culprits), started = answer, time.monotonic()
        if isinstance(answer, Outcome):
            if answer.unsettled and self._setup.device != "cpu":
                self.stop()
            return answer
        hung = time.monotonic() - started >= _NEARLY * patience.with_(culprits)
        output = self.stop(wait=0 if hung else _GRACE_SECONDS)
        if hung and culprits == [TRACING]:
            return Outcome(skipped="torch took longer than the time-out to trace it")
        if hung:
            kind, summary = "hang", f"no answer in {patience.with_(culprits):g} seconds"
        else:
            signals = {-number: number.name for number in signal.Signals}
            kind, summary = "crash", f"the process ended with {signals.get(child.returncode, child.returncode)}"
        return Outcome([Finding(blame, tuple(culprits), kind, summary, output)])

    def stop(self, wait: float = 0) -> str:
        """Ends the child, and returns the last of what it printed."""
        if not self._child:
            return ""
        try:
            self._child.wait(wait)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
        self._child = None
        with self._pipe, self._output:
            self._output.seek(0)
            lines = self._output.read().decode(errors="replace").splitlines()
        return "\n".join(line[:200] for line in lines[-_OUTPUT_LINES:])

    def _receive(self, seconds: float) -> Any:
        """The child's next message, or None if it has died or stays silent."""
        try:
            return self._pipe.recv() if self._pipe.poll(seconds) else None
        except (EOFError, ConnectionError):
            return None


def _announce(pipe: Connection, patience: _Patience, blame: Blame, culprits: Sequence[str]) -> None:
    """Each stage has the whole time-out, so that a slow trace is not held against the pass that follows it."""
    pipe.send((blame, culprits))
    faulthandler.dump_traceback_later(patience.with_(culprits), exit=True)


def serve(descriptor: int) -> None:
    """The child. It ends when its parent does, or by the watchdog if it is stuck then."""
    faulthandler.enable(all_threads=False)
    pipe = Connection(descriptor)
    setup = pipe.recv()
    from fxproof.corpus import differential, targets

    try:
        targets.import_all(setup.imports)
        device = devices.opened(setup.device)
        differential.require_backend(setup.backend)
        passes: dict[str, Any] = {name: tuple(listing) for name, listing in targets.target_of(setup).passes.items()}
    except Unusable as error:
        pipe.send(error)
        return
    pipe.send(Description(device, passes))
    gc.freeze()  # otherwise every full collection walks all of torch and sympy
    spent = 0.0
    while True:
        case, setup, patience = pipe.recv()
        os.ftruncate(sys.stderr.fileno(), os.lseek(sys.stderr.fileno(), 0, os.SEEK_SET))
        outcome = differential.check(case, setup, functools.partial(_announce, pipe, patience))
        faulthandler.cancel_dump_traceback_later()
        outcome.cpu_seconds, spent = time.process_time() - spent, time.process_time()
        pipe.send(outcome)
