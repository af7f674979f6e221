"""Has the whole result of fxproof's own passes checked against the original, once more."""

from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

from torch.fx import GraphModule

from fxproof.harness import _torch
from fxproof.harness.hooks.findings import Finding, Ruling
from fxproof.harness.hooks.intercept import intercept
from fxproof.harness.hooks.spans import Span
from fxproof.harness.hooks.watcher import active
from fxproof.passes.remarks import Audit

_NAME = "fxproof.passes"


class _Recheck:
    def __init__(self) -> None:
        self.spans: dict[GraphModule, Span] = {}

    def started(self, gm: GraphModule) -> None:
        if watcher := active():
            self.spans[gm] = Span.open(watcher, _NAME, gm)

    def finished(self, gm: GraphModule, audit: Audit) -> None:
        if span := self.spans.pop(gm, None):
            rewrites = [replace(rewrite, contract=audit.contract, own=True) for rewrite in span.close()]
            span.watcher.report(*span.judged(rewrites))
            for remark in audit.errors:
                name, reason = f"fxproof.{remark.pass_name}", remark.verdict.reason
                span.watcher.report(Finding(name, Ruling.ERROR, reason, nodes=[remark.node], source=remark.source))


def _reporting_errors(optimize: Callable[..., Audit], /, *args: Any, **kwargs: Any) -> Audit:
    """Inside a compile, what the driver or an observer raises is only logged, so that the compile goes on."""
    try:
        return optimize(*args, **kwargs)
    except Exception as error:
        if (watcher := active()) and _torch.is_compiling():
            watcher.report(Finding(_NAME, Ruling.ERROR, f"the driver stopped with {error!r:.200}"))
        raise


def hook_driver(module: ModuleType) -> None:
    module.observers.append(_Recheck())
    intercept(module.optimize, _reporting_errors)
