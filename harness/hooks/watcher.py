"""Who is watching now, and what they have seen."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakSet

from fxproof.harness.hooks.findings import Finding, Tally

T = TypeVar("T")


class Watcher:
    """Collects the findings made while it is the active one, and saves their reproducers in a folder."""

    def __init__(self, reproducers: Path) -> None:
        self.reproducers = reproducers.absolute()
        self._tally = Tally()
        self._graphs: WeakSet[Any] = WeakSet()

    def saw(self, graph: object) -> None:
        if graph not in self._graphs:
            self._graphs.add(graph)
            self._tally.graphs += 1

    def report(self, *findings: Finding) -> None:
        self._tally.findings += findings

    def take(self) -> Tally:
        """What was seen since the last call."""
        tally, self._tally = self._tally, Tally()
        return tally


# One stack for the process: backward graphs may compile on autograd's own threads.
_watchers: list[Watcher | None] = [None]


class _ThreadState(threading.local):
    paused = False


_thread = _ThreadState()


@contextmanager
def activated(watcher: Watcher | None) -> Iterator[None]:
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.pop()


@contextmanager
def paused() -> Iterator[None]:
    """For passes that this thread runs on graphs which nobody will execute."""
    was, _thread.paused = _thread.paused, True
    try:
        yield
    finally:
        _thread.paused = was


def unwatched(call: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    with paused():
        return call(*args, **kwargs)


def active() -> Watcher | None:
    return None if _thread.paused else _watchers[-1]
