"""Tells which pass made which change. Passes nest, so each is held only to the changes between those of others."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from fxproof.harness.hooks.findings import Finding, Ruling
from fxproof.harness.hooks.recording import Recording, Subject, subject_in
from fxproof.harness.hooks.rewrites import Rewrite, Stage, guards_of
from fxproof.harness.hooks.watcher import Watcher, active, paused
from fxproof.verify import Cause

T = TypeVar("T")


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.blamed: BaseException | None = None  # the exception that an inner pass has already answered for


_thread = _ThreadState()


def current_stage(subject: Subject) -> Stage | None:
    parent = _enclosing(subject)
    return parent.stage if parent else None


def _enclosing(subject: Subject) -> Span | None:
    return next((span for span in reversed(_thread.spans) if subject in span.latest), None)


@dataclass(eq=False)
class Span:
    """One run of one pass."""

    watcher: Watcher
    name: str
    stage: Stage | None
    parent: Span | None
    first: Recording
    latest: dict[Subject, Recording]  # the pass may also work on modules that other passes return to it
    guards: tuple[Any, ...]  # the ShapeEnv's, as of `latest`
    own: list[Rewrite] = field(default_factory=list)

    @classmethod
    def open(cls, watcher: Watcher, name: str, subject: Subject, stage: Stage | None = None) -> Span:
        parent = _enclosing(subject)
        first = parent.catch_up(subject, subject) if parent else Recording(subject)
        if parent and not parent.parent:  # not for each of a pass's patterns, which would cost too much
            first.refresh_meta()
        watcher.saw(first.graph)
        stage = stage or (parent.stage if parent else None)
        span = cls(watcher, name, stage, parent, first, {subject: first}, guards_of(first))
        _thread.spans.append(span)
        return span

    def catch_up(self, old: Subject, new: Subject) -> Recording:
        """Puts whatever changed since the last look down to this pass."""
        before = self.latest[old]
        if new is old and before.is_current():
            return before
        after = self.latest[new] = Recording(new)
        guards = guards_of(before)
        self.own.append(Rewrite(self.name, before, after, self.stage, guards[len(self.guards) :]))
        self.guards = guards
        return after

    def close(self, result: Any = None) -> list[Rewrite]:
        """The pass's own rewrites, given what it returned."""
        subject = self.first.subject
        final = subject_in(result) or subject
        last = self.catch_up(final if final in self.latest else subject, final)
        self.leave(last)
        return self.own

    def leave(self, last: Recording | None = None) -> None:
        while _thread.spans.pop() is not self:
            pass  # spans that an exception left open
        if self.parent:
            subject = self.first.subject
            self.parent.latest[subject] = last if last and last.subject is subject else Recording(subject)
            self.parent.guards = guards_of(self.first)
            if last:
                self.parent.latest[last.subject] = last

    def judged(self, rewrites: list[Rewrite]) -> list[Finding]:
        if not rewrites:
            return []
        from fxproof.harness.hooks.judge import judge  # Z3 is loaded by the first rewrite

        with paused():
            findings = [judge(rewrite, self.watcher.reproducers) for rewrite in rewrites]
            if len(rewrites) > 1 and any(finding.ruling == Ruling.REFUTED for finding in findings):
                # A pass may call another while its own work is half done, so a part cannot convict it alone.
                whole = judge(replace(rewrites[-1], before=rewrites[0].before), self.watcher.reproducers)
                if whole.ruling != Ruling.REFUTED:
                    return [whole]
        return findings


def watch(name: str, graph: Any, run: Callable[[], T], stage: Stage | None = None) -> T:
    """Runs a pass over `graph` exactly as it would have run, and reports on what it changed."""
    watcher = active()
    subject = subject_in(graph) if watcher else None
    if watcher is None or subject is None:
        return run()
    if (parent := _enclosing(subject)) and parent.name == name and parent.stage:
        return run()  # one of Inductor's passes whose patterns have no names of their own is one rewrite
    span = Span.open(watcher, name, subject, stage)
    try:
        result = run()
    except BaseException as error:
        span.leave()
        if isinstance(error, Exception) and error is not _thread.blamed:
            watcher.report(Finding(name, Ruling.UNKNOWN, f"the pass raised {error!r:.200}", Cause.MALFORMED.value))
        _thread.blamed = error if _thread.spans else None
        raise
    watcher.report(*span.judged(span.close(result)))
    return result
