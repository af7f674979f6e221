"""One worker's part of a campaign: saved cases, then new programs and sample models, and shrinking what fails."""

import importlib.util
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Protocol

from fxproof.corpus import devices, reproducers, targets
from fxproof.corpus.models import MODELS
from fxproof.corpus.outcomes import Finding, Outcome, Setup
from fxproof.corpus.programs import schema_patterns, strategies
from fxproof.corpus.programs.arguments import dtypes_on
from fxproof.corpus.programs.patterns import PATTERNS
from fxproof.corpus.programs.program import Program
from fxproof.corpus.programs.shrinking import shrunk
from fxproof.corpus.sandbox import Description, Sandbox
from fxproof.corpus.subjects import Case, SampleModel

_MODELS_SHARE = 0.1  # of the CPU time, after its first minute
_SHRINK_SECONDS = 60
_STAGES = 6 * ["aten"] + 3 * ["inductor"] + ["export", "dynamo"]  # the last two are slow to trace


class Listener(Protocol):
    def checked(self, case: Case, saved_as: str | None, outcome: Outcome) -> None:
        """Hears of every case, once its findings have been dealt with."""

    def found(self, finding: Finding, case: Case, saved_as: str | None, test_source: str) -> None:
        """Hears of a new finding at once, and again each time that it shrinks."""


class Hunt:
    def __init__(self, setup: Setup, timeout: float, listener: Listener) -> None:
        self.setup, self.timeout, self.listener = setup, timeout, listener
        self.known: set[str] = set()
        self.hangers: set[tuple[str, ...]] = set()  # culprits that have hung, and are not waited for so long again
        self.cpu_seconds = 0.0  # of the sandboxes
        self.sandbox = Sandbox(setup, timeout)
        self.description = self.sandbox.start()

    def run(self, saved: Mapping[str, Case], models: Sequence[SampleModel], seed: str, seconds: float) -> None:
        started, waiting, on_models = time.monotonic(), list(models), 0.0
        with self.sandbox:
            targets.import_all(self.setup.imports)  # for their patterns and ops
            programs = aimed_programs(self.setup, self.description, seed)
            for file_name, case in saved.items():
                self._examine(case, self.setup, file_name)
            while time.monotonic() - started < seconds:
                if waiting and on_models < _MODELS_SHARE * ((spent := self.cpu_seconds) - 60):
                    self._examine(waiting.pop(0), self.setup)
                    on_models += self.cpu_seconds - spent
                else:
                    program = next(programs)
                    self._examine(program, self._passes_for(program))

    def _check(self, sandbox: Sandbox, case: Case, setup: Setup, *, patiently: bool = False) -> Outcome:
        outcome = sandbox.check(case, setup, () if patiently else self.hangers)
        self.cpu_seconds += outcome.cpu_seconds
        return outcome

    def _passes_for(self, program: Program) -> Setup:
        """Every fourth program meets its rule alone, since another rule often gets to the pattern first."""
        spec, *_ = self.description.passes.get(program.aim or "", [None])
        is_rule = program.aim is not None and spec == program.aim
        return replace(self.setup, passes=(str(spec),)) if is_rule and program.seed % 4 == 3 else self.setup

    def _examine(self, case: Case, setup: Setup, saved_as: str | None = None) -> None:
        outcome = self._check(self.sandbox, case, setup)
        for finding in outcome.findings:
            if finding.name in self.known:
                continue
            narrowed, alone = self._narrowed(finding, case) or (finding, setup)
            if narrowed.name not in self.known:
                self._pursue(narrowed, case, saved_as, alone)
            self.known |= {finding.name, narrowed.name}
        self.listener.checked(case, saved_as, outcome)

    def _narrowed(self, finding: Finding, case: Case) -> tuple[Finding, Setup] | None:
        """The finding with one pass alone, if one is enough."""
        for name in finding.culprits:
            if name in self.description.passes and finding.kind not in ("crash", "hang"):
                alone = replace(self.setup, passes=(self.description.passes[name][0],))
                if seen := finding.recurs_in(self._check(self.sandbox, case, alone)):
                    return seen, alone
        return None

    def _pursue(self, finding: Finding, case: Case, saved_as: str | None, setup: Setup) -> None:
        notes, sandbox = dict(self.description.device.versions), self.sandbox

        def report(seen: Finding, small: Case) -> None:
            named = replace(seen, culprits=finding.culprits)
            self.listener.found(named, small, saved_as, reproducers.as_test(named, small, setup, notes, self.timeout))

        report(finding, case)
        with ExitStack() as stack:
            if blocking := devices.KINDS[setup.device].launch_blocking:
                sandbox = stack.enter_context(Sandbox(setup, self.timeout, {blocking: "1"}))
                again = finding.recurs_in(self._check(sandbox, case, setup))
                notes[f"seen again with {blocking}=1"] = "yes" if again else "no"
                report(again or finding, case)
                if not again:
                    return
            if finding.kind == "hang":
                if finding.culprits == (setup.backend,):  # only the whole time-out tells a hang from a compilation
                    return
                self.hangers.add(finding.culprits)
            if isinstance(case, Program):
                self._shrink(finding, case, setup, sandbox, report)

    def _shrink(
        self, finding: Finding, case: Program, setup: Setup, sandbox: Sandbox, report: Callable[[Finding, Case], None]
    ) -> None:
        """Reports each smaller program. A hang is tried briefly, so only the last is reported, once it is confirmed."""
        deadline, is_hang = time.monotonic() + _SHRINK_SECONDS, finding.kind == "hang"

        def fails(candidate: Program) -> bool:
            if time.monotonic() > deadline:
                return False
            if (seen := finding.recurs_in(self._check(sandbox, candidate, setup))) and not is_hang:
                report(seen, candidate)
            return seen is not None

        needs_confirming = (small := shrunk(case, fails)) != case and is_hang
        if needs_confirming and (seen := finding.recurs_in(self._check(sandbox, small, setup, patiently=True))):
            report(seen, small)


def aimed_programs(setup: Setup, description: Description, seed: str) -> Iterator[Program]:
    """Programs aimed at the target's passes. One that no pattern names may fire on anything."""
    aims = [pattern for pattern in PATTERNS if not description.passes.keys().isdisjoint(pattern.passes)]
    named = {name for pattern in PATTERNS for name in pattern.passes}
    others = {name: ops for name, (_, _, ops) in description.passes.items() if name not in named}
    for name, ops in others.items():
        aims += [schema_patterns.calling(ops, name)] * 2 if ops else []
    if not aims or not all(others.values()):
        aims += [pattern for pattern in PATTERNS if pattern not in aims]
    wanted = {stage for _, stages, _ in description.passes.values() for stage in stages} or {"aten"}
    stages = [stage for stage in _STAGES if stage in wanted]
    return strategies.stream(seed, aims, stages=stages, dtypes=dtypes_on(setup.device))


def sample_models() -> Iterator[SampleModel]:
    names = list(MODELS) if importlib.util.find_spec("transformers") else ["Recommender"]
    graphs: tuple[Any, ...] = ("inference", "backward", "forward")
    return (SampleModel(name, graph) for graph in graphs for name in names)
