"""Lets the audit and the pytest plugin see every graph that the driver works on."""

from __future__ import annotations

import os
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Protocol

from fxproof.passes.remarks import Audit

if TYPE_CHECKING:
    from torch.fx import GraphModule


class Observer(Protocol):
    """It may also have `attempted(remark, rewriter)`, which is called for each skip and just before each rewrite."""

    def started(self, gm: GraphModule) -> None:
        """Called before the first rewrite."""

    def finished(self, gm: GraphModule, audit: Audit) -> None:
        """Called after the last one."""


# One list for the process: backward graphs may compile on autograd's own threads.
observers: list[Observer] = []


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    observers.append(observer)
    try:
        yield
    finally:
        observers.remove(observer)


@cache
def heed_environment() -> None:
    """Starts the record that `FXPROOF_AUDIT` asks for. The harness writes it, and is loaded only then."""
    if file := os.environ.get("FXPROOF_AUDIT"):
        pkgutil.resolve_name("fxproof.harness.audit.session:record_process")(file)
