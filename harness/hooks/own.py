"""Has the whole result of fxproof's own passes checked against the original, once more."""

from dataclasses import replace
from types import ModuleType

from torch.fx import GraphModule

from fxproof.harness.hooks.findings import Finding, Ruling
from fxproof.harness.hooks.spans import Span
from fxproof.harness.hooks.watcher import active
from fxproof.passes.remarks import Audit


class _Recheck:
    def __init__(self) -> None:
        self.spans: dict[GraphModule, Span] = {}

    def started(self, gm: GraphModule) -> None:
        if watcher := active():
            self.spans[gm] = Span.open(watcher, "fxproof.passes", gm)

    def finished(self, gm: GraphModule, audit: Audit) -> None:
        if span := self.spans.pop(gm, None):
            rewrites = [replace(rewrite, contract=audit.contract, own=True) for rewrite in span.close()]
            span.watcher.report(*span.judged(rewrites))
            for remark in audit.errors:
                name, reason = f"fxproof.{remark.pass_name}", remark.verdict.reason
                span.watcher.report(Finding(name, Ruling.ERROR, reason, nodes=[remark.node], source=remark.source))


def hook_observers(module: ModuleType) -> None:
    module.observers.append(_Recheck())
