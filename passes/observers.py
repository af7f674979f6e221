"""Lets the audit and the pytest plugin see every graph that the driver works on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from torch.fx import GraphModule

from fxproof.passes.remarks import Audit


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
