"""Collects the record inside a program. Nothing here loads torch before the program does."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from fxproof.harness.audit.record import Record, check_writable
from fxproof.harness.hooks.caches import caches_off
from fxproof.harness.hooks.intercept import intercept, when_imported
from fxproof.passes.observers import observing
from fxproof.verify import Contract

_contracts: list[str] = []  # of the audits under way
_until_exit = ExitStack()


class _Observer:
    def __init__(self, done: Callable[[Record], None]) -> None:
        self.done = done

    @cached_property
    def _recorder(self) -> Any:
        from fxproof.harness.audit.recorder import Recorder

        return Recorder(self.done)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._recorder, name)


@contextmanager
def recording(done: Callable[[Record], None]) -> Iterator[None]:
    """Hands over each graph that the proved passes work on. A warm cache would call no pass."""
    with observing(_Observer(done)), caches_off():
        yield


@cache
def _redirect_compiles() -> None:
    """Our back ends are imported at the first compile, when torch has finished importing itself."""

    def around(compile_frame: Any, *args: Any, **kwargs: Any) -> Any:
        from fxproof.harness.audit.compiles import redirect

        redirect(lambda: _contracts[-1] if _contracts else None)
        return compile_frame(*args, **kwargs)

    when_imported("torch._dynamo.output_graph", lambda m: intercept(m.OutputGraph.call_user_compiler, around, __name__))


@contextmanager
def auditing(json: str | Path | None = None, *, contract: str = "value") -> Iterator[Record]:
    """Audits each `torch.compile` that compiles, and each `optimize` that runs, inside the block.

    The record fills as they do, and is written to `json` however the block ends. `contract` is for the compiles that
    name none.
    """
    record, path = Record(Path(sys.argv[0]).name), json and Path(json).absolute()
    if path:
        check_writable(path, as_record=True)
    _redirect_compiles()
    _contracts.append(Contract(contract))
    try:
        with recording(record.add):
            yield record
    finally:
        _contracts.pop()
        if path:
            record.save(path)


def record_process(file: str) -> None:
    """For `FXPROOF_AUDIT`. The file is written after each graph, since a training run may end in a kill."""
    record, path = Record(Path(sys.argv[0]).name), Path(file).absolute()
    if (rank := os.environ.get("RANK", "0")) != "0":
        path = path.with_suffix(f".rank{rank}{path.suffix}")
    check_writable(path, as_record=True)

    def done(part: Record) -> None:
        record.add(part)
        record.save(path)

    _until_exit.enter_context(recording(done))
