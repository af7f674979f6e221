"""Watches the driver, and writes what it does to each graph into a record."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from torch import fx

from fxproof.harness._torch import compile_name
from fxproof.harness.audit.describing import Describer
from fxproof.harness.audit.graph_facts import add_facts
from fxproof.harness.audit.mathematics import witness, written
from fxproof.harness.audit.record import Graph, Node, Obligation, Record, Remark
from fxproof.passes import remarks
from fxproof.passes.unlock.names import names_of
from fxproof.verify import Cause
from fxproof.verify.graphs.judge import GraphObligation
from fxproof.verify.rewriting import Rewriter

log = logging.getLogger("fxproof")


@contextmanager
def _never_raising() -> Iterator[None]:
    try:
        yield
    except Exception:
        log.warning("fxproof could not record part of the audit; the compile goes on", exc_info=True)


class Recorder:
    """An observer of the driver. `done` gets a record of each graph and its bodies."""

    def __init__(self, done: Callable[[Record], None]) -> None:
        self.done = done
        self._open: dict[fx.GraphModule, _Recording] = {}

    def started(self, gm: fx.GraphModule) -> None:
        with _never_raising():
            name = compile_name()
            for path, module in gm.named_modules():
                if isinstance(module, fx.GraphModule):
                    self._open[module] = _Recording(module, f"{name} {path}".rstrip())

    def attempted(self, remark: remarks.Remark, rewriter: Rewriter) -> None:
        with _never_raising():
            self._open[rewriter.gm].attempted(remark, rewriter)

    def finished(self, gm: fx.GraphModule, audit: remarks.Audit) -> None:
        with _never_raising():
            record = Record()
            for module in gm.modules():
                recording = self._open.pop(module, None)  # type: ignore[call-overload]
                if recording and (module is gm or recording.sides):
                    record.add(recording.finish(audit))
            self.done(record)


class _Recording:
    def __init__(self, gm: fx.GraphModule, name: str) -> None:
        self.gm, self.record = gm, Record()
        self.names = {symbol: names[0].text for symbol, names in names_of(gm).items()}
        self.describer = Describer(self.names, self.record.sources)
        self.nodes = {node: self.describer.node(node) for node in gm.graph.nodes}
        self.graph = Graph(name, nodes_before=len(self.nodes))
        self.sides: dict[int, tuple[remarks.Remark, list[Node], list[Node]]] = {}  # the remark keeps its id in use
        self.obligations: dict[int, int] = {}
        self.witnesses: dict[int, str] = {}

    def attempted(self, remark: remarks.Remark, rewriter: Rewriter) -> None:
        plan = remark.attempt.plan
        if plan is not None:
            self.sides[id(remark)] = remark, *self.describer.sides(plan, rewriter)
            self.nodes.update((x, self.describer.node(x)) for x in plan.removed if x not in self.nodes)

    def finish(self, audit: remarks.Audit) -> Record:
        graph, left = self.graph, {node: self.describer.node(node) for node in self.gm.graph.nodes}
        for node, described in self.nodes.items():
            described.removed = node not in left
        self.nodes = {node: described for node, described in self.nodes.items() if described.removed} | left
        # An exported program's output keeps its name when its node is replaced.
        names = {node.name for node in left}
        for described in self.nodes.values():
            described.name += " (old)" * (described.removed and described.name in names)
        graph.contract, graph.nodes_after, graph.nodes = audit.contract.value, len(left), list(self.nodes.values())
        for remark in (*audit.applied, *audit.skipped):
            if remark.attempt.node in self.nodes:
                graph.remarks.append(self._remark(remark))
        with _never_raising():
            add_facts(graph, self.gm, self.names)
        self.record.graphs.append(graph)
        return self.record

    def _remark(self, remark: remarks.Remark) -> Remark:
        verdict = remark.verdict
        made = Remark(remark.pass_name, self.nodes[remark.attempt.node].name, remark.outcome.value)
        made.reason, made.part = self.describer.spelt(verdict.reason), verdict.part.value if verdict.part else ""
        _, made.before, made.after = self.sides.get(id(remark), (None, [], []))
        with _never_raising():
            if isinstance(verdict.obligation, GraphObligation):
                made.obligation = self._obligation(verdict.obligation)
                if not verdict.proved and verdict.cause is not Cause.BUDGET:
                    made.witness = self._witness(verdict.obligation)
            if remark.adviser:
                line, made.unlock_at, made.condition = remark.adviser().advice(remark)
                made.unlock = line or ""
        return made

    def _obligation(self, obligation: GraphObligation) -> int:
        if id(obligation) not in self.obligations:
            script = obligation.smtlib()
            legend = "".join(f"; {symbol} is {name!a}\n" for symbol, name in self.names.items() if symbol in script)
            self.graph.obligations.append(Obligation(written(obligation, self.names), legend + script))
            self.obligations[id(obligation)] = len(self.graph.obligations) - 1
        return self.obligations[id(obligation)]

    def _witness(self, obligation: GraphObligation) -> str:
        if id(obligation) not in self.witnesses:
            self.witnesses[id(obligation)] = witness(obligation, self.names)
        return self.witnesses[id(obligation)]
