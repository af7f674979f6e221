"""Ctrl-C while a graph is being optimised: it is never lost, and never leaves half a rewrite behind."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Interrupts:
    """Use it in a `with` block. The process's own handler still decides what a Ctrl-C does."""

    def __init__(self) -> None:
        handler = signal.getsignal(signal.SIGINT)
        is_main = threading.current_thread() is threading.main_thread()
        self._handler = handler if is_main and callable(handler) else None
        self._is_held = False
        self._waiting: tuple[Any, ...] = ()
        self._raised: BaseException | None = None

    def __enter__(self) -> Interrupts:
        if self._handler:
            signal.signal(signal.SIGINT, self._caught)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._handler:
            signal.signal(signal.SIGINT, self._handler)
        if error is None:
            self.heed()

    @contextmanager
    def held(self) -> Iterator[None]:
        self._is_held = True
        try:
            yield
        finally:
            self._is_held = False
        self.heed()

    def heed(self) -> None:
        """Python drops what a handler raises inside a finaliser, and ctypes wraps it, so it is raised again here."""
        if self._waiting and self._handler:
            arguments, self._waiting = self._waiting, ()
            try:
                self._handler(*arguments)
            except BaseException as error:
                self._raised = error
        if self._raised:
            raise self._raised

    def _caught(self, *arguments: Any) -> None:
        self._waiting = arguments
        if not self._is_held:
            self.heed()
