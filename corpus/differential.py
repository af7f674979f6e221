"""Runs a case with the passes on and off, and says who is to blame for a difference."""

import functools
import textwrap
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch.fx import GraphModule

from fxproof.corpus import _torch as private
from fxproof.corpus import devices
from fxproof.corpus.kernels import Lockstep, Overflow, Variant, under, variants
from fxproof.corpus.outcomes import TRACING, Blame, Finding, Outcome, Setup, Unusable
from fxproof.corpus.programs.arguments import dtypes_on
from fxproof.corpus.programs.program import Program
from fxproof.corpus.subjects import CPU, Case, Run, Subject, for_cpu, moved, shape_env_of, subject_of
from fxproof.corpus.targets import Rewriter, target_of
from fxproof.verify.replay.observation import Difference, Observation, compare, describe_error, observe
from fxproof.verify.replay.rounding import Positionless, Widened, widen
from fxproof.verify.snapshots import snapshot

# Told what is about to run and whose fault a crash or a hang there would be.
Announce = Callable[[Blame, Sequence[str]], None]


def check(case: Case, setup: Setup, announce: Announce = lambda blame, culprits: None) -> Outcome:
    """Traces the case once, applies the passes, and compares the graphs at several sizes and on several values."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return _Check(setup, announce).of(case)
        except Unusable:
            raise
        except Exception as error:  # outside the pass and both graphs, so neither is to blame
            return Outcome(skipped=f"setting it up or comparing failed: {describe_error(error)}", unsettled=True)
        finally:
            if setup.backend != "eager":
                private.reset_dynamo()


def require_backend(name: str) -> None:
    if name != "eager" and name not in (known := torch.compiler.list_backends(exclude_tags=())):
        raise Unusable(f"unknown back end {name!r}; torch.compile has {', '.join(known)}")


class _Version:
    """The graph as one rewriter left it."""

    def __init__(self, gm: GraphModule, blame: Blame, authors: Sequence[str], setup: Setup) -> None:
        self.gm = snapshot(gm)
        self.blame, self.authors, self._setup = blame, tuple(authors), setup

    @functools.cached_property
    def on_cpu(self) -> GraphModule:
        if self._setup.device == "cpu":
            return self.gm
        gm = snapshot(self.gm)
        for node in gm.graph.nodes:
            node.args, node.kwargs = for_cpu((node.args, node.kwargs))
        gm.recompile()
        return gm.cpu()

    @functools.cached_property
    def on_backend(self) -> Callable[..., Any]:
        return self.gm if self._setup.backend == "eager" else private.compiled(self.gm, self._setup.backend)


class _Check:
    def __init__(self, setup: Setup, announce: Announce) -> None:
        self.setup, self.announce, self.outcome = setup, announce, Outcome()
        self.hardware = devices.opened(setup.device)
        self.device = torch.device(setup.device)
        self.synchronize = torch.get_device_module(setup.device).synchronize
        self.rewriters = target_of(setup).rewriters
        self.is_reference = setup.is_reference
        self.finite_only = setup.contract == "fast" or self.hardware.saturates
        self.final_outputs = True

    def of(self, case: Case) -> Outcome:
        if isinstance(case, Program) and not devices.KINDS[self.setup.device].has_float64 and "float64" in repr(case):
            return Outcome(skipped="the device computes float64 as float32")
        self.announce(Blame.KERNEL, [TRACING])
        try:
            subject = subject_of(case, self.device)
        except Exception as error:
            return Outcome(skipped=f"torch cannot trace it: {type(error).__name__}")
        self.final_outputs = subject.final_outputs
        self.outcome.ops = set(_ops(subject.gm).values())
        versions = [_Version(subject.gm, Blame.KERNEL, (), self.setup), *self._rewritten(subject)]
        if len(versions) > 1 or not self.is_reference:
            others = variants(dtypes_on(self.setup.device), subject.seed)
            with torch.no_grad():
                for run in subject.runs(self.finite_only):
                    self._compare(versions, run, next(others) if run.values in ("ordinary", "ties") else None)
        gross = {found.culprits for found in self.outcome.findings if found.kind in ("value", "mutation")}
        self.outcome.findings = [f for f in self.outcome.findings if f.kind != "rounding" or f.culprits not in gross]
        return self.outcome

    def _rewritten(self, subject: Subject) -> Iterator[_Version]:
        gm, seen = subject.gm, _outline(subject.gm)
        for rewriter in self.rewriters:
            if subject.stage not in rewriter.stages:
                continue
            self.announce(Blame.PASS, [rewriter.name])
            ops = _ops(gm)
            try:
                fired = self._apply(rewriter, subject)
                if (outline := _outline(gm)) == seen:
                    continue
                version = _Version(gm, Blame.MEANING if rewriter.proved else Blame.PASS, fired, self.setup)
            except Exception as error:
                summary = f"the pass raises {describe_error(error)}"
                self._found(Finding(Blame.PASS, (rewriter.name,), "error", summary, traceback.format_exc(limit=-6)))
                return
            seen = outline
            self.outcome.fired.update(fired)
            self.outcome.rewritten.update(op for _, op in ops.items() - _ops(gm).items())
            yield version

    def _apply(self, rewriter: Rewriter, subject: Subject) -> Sequence[str]:
        env = shape_env_of(subject.gm) if rewriter.proved else None
        guards = len(env.guards) if env else 0
        with torch.no_grad():
            fired, errors = rewriter.apply(subject)
        for name, reason in errors:
            self._found(Finding(Blame.PASS, (name,), "error", reason))
        if env and len(env.guards) > guards:
            summary = f"the ShapeEnv gained the guard {env.guards[guards].expr}"
            self._found(Finding(Blame.MEANING, tuple(fired) or (rewriter.name,), "guard", summary))
        return fired

    def _compare(self, versions: list[_Version], run: Run, variant: Variant | None) -> None:
        self.announce(Blame.KERNEL, ["cpu"])
        overflow, original = Overflow(), versions[0]
        reference = observe(under(overflow, original.on_cpu) if self.finite_only else original.on_cpu, run.arguments)
        device_only = isinstance(reference.error, NotImplementedError) and not self.is_reference
        if overflow.seen or (reference.error and not device_only):
            return  # nothing is promised, and a failed assertion could take the device down
        self.outcome.runs += 1
        if self.is_reference:
            observed = [reference, *(self._observe(version, run) for version in versions[1:])]
        else:
            if (on_device := self._observe_all(versions, run, variant)) is None:
                return
            observed = on_device
            if observed[0].error and not device_only:
                summary = f"the original graph runs on the CPU, and here raises {describe_error(observed[0].error)}"
                self._blame_kernel([original], run, "raises", summary)
        for (old, before), (new, after) in pairwise(zip(versions, observed)):
            if not before.error and (difference := self._differs(old, new, before, after, run)):
                self._blame(old, new, run, difference)

    def _observe_all(self, versions: list[_Version], run: Run, variant: Variant | None) -> list[Observation] | None:
        """None if a kernel is at fault, which would make any comparison of the graphs moot."""
        observed = []
        if self.device != CPU:
            for version in versions:
                if (observation := self._in_lockstep(version, run, folds=variant is not None, variant=variant)) is None:
                    return None
                observed.append(observation)
        return observed if self.setup.backend == "eager" else [self._observe(version, run) for version in versions]

    def _observe(self, version: _Version, run: Run) -> Observation:
        if self.is_reference:  # the original has just run here
            self.announce(version.blame, version.authors)
        else:
            self.announce(Blame.KERNEL, [self._runner])
        return self._on_device(version.on_backend, run)

    def _on_device(self, fn: Callable[..., Any], run: Run) -> Observation:
        def synchronised(*arguments: Any) -> Any:
            outputs = fn(*arguments)
            self.synchronize()
            return outputs

        observation = observe(synchronised, moved(run.arguments, self.device))
        self.outcome.unsettled |= observation.error is not None
        return observation

    def _announce_kernel(self, op: str) -> None:
        self.announce(Blame.KERNEL, [op])

    @property
    def _runner(self) -> str:
        return self.setup.device if self.setup.backend == "eager" else self.setup.backend

    def _differs(
        self, old: _Version, new: _Version, before: Observation, after: Observation, run: Run
    ) -> Difference | None:
        if self.setup.backend == "eager":
            return self._beyond_layout(old.gm, new.gm, before, after, moved(run.arguments, self.device))
        tolerant = self.setup.contract != "exact"  # a compiler picks its own layouts and orders of summation
        return compare(before, after, self.setup.contract, tolerant=tolerant, final_outputs=self.final_outputs)

    def _beyond_layout(
        self, old: GraphModule, new: GraphModule, before: Observation, after: Observation, arguments: Sequence[Any]
    ) -> Difference | None:
        """Rounding that follows layout is allowed, and a later comparison or cast can blow it up past any tolerance.

        So there is no tolerance: a difference counts if it is still there with kernels that ignore layout.
        `fast` allows any rounding, so there it must still show in float64.
        """
        difference = compare(before, after, self.setup.contract, final_outputs=self.final_outputs)
        if not difference or difference.kind not in ("value", "mutation", "shape") or self.setup.contract == "exact":
            return difference
        mode: Any = Positionless()
        if self.setup.contract == "fast":
            wide = {id(x): widen(x) for x in arguments}
            mode, arguments = Widened(nudge=0), [wide[id(x)] for x in arguments]
        before, after = (observe(under(mode, gm), arguments) for gm in (old, new))
        if self.setup.contract == "fast" and mode.read_bits:
            return None
        blind = compare(before, after, self.setup.contract, final_outputs=self.final_outputs)
        return difference if blind or before.error else None

    def _blame(self, old: _Version, new: _Version, run: Run, difference: Difference) -> None:
        if not self.is_reference:
            self.announce(new.blame, new.authors)
            before, after = (observe(version.on_cpu, run.arguments) for version in (old, new))
            on_cpu = self._beyond_layout(old.on_cpu, new.on_cpu, before, after, run.arguments)
            if not on_cpu:
                summary = f"after {', '.join(new.authors)}, though not on the CPU, {difference}"
                self._blame_kernel([old, new], run, _kind(difference), summary)
                return
        self._found(Finding(new.blame, new.authors, _kind(difference), str(difference), _evidence(run, old, new)))

    def _blame_kernel(self, versions: list[_Version], run: Run, kind: str, summary: str) -> None:
        if self.device == CPU or all(self._in_lockstep(version, run, folds=True, variant=None) for version in versions):
            self._found(Finding(Blame.KERNEL, (self._runner,), kind, summary, _evidence(run, *versions)))

    def _in_lockstep(self, version: _Version, run: Run, *, folds: bool, variant: Variant | None) -> Observation | None:
        """None if a kernel disagrees with the CPU's."""
        lockstep = Lockstep(self.device, self._announce_kernel, folds=folds, variant=variant)
        observation = self._on_device(under(lockstep, version.gm), run)
        if fault := lockstep.fault:
            self._found(Finding(Blame.KERNEL, (fault.op,), fault.kind, fault.summary, _evidence(run, version)))
        return None if fault else observation

    def _found(self, finding: Finding) -> None:
        if all(finding.name != known.name for known in self.outcome.findings):
            self.outcome.findings.append(finding)


def _kind(difference: Difference) -> str:
    if difference.rounding:
        return "sign" if difference.faint else "rounding"
    return difference.kind


def _ops(gm: GraphModule) -> dict[str, str]:
    calls = (node for node in gm.graph.nodes if node.op.startswith("call"))
    return {node.name: _op_name(node.target) for node in calls}


def _op_name(target: Any) -> str:
    if isinstance(target, private.OpOverload):
        return str(target.overloadpacket)
    return str(getattr(target, "__name__", target))


def _outline(gm: GraphModule) -> list[tuple[Any, ...]]:
    return [(node.name, node.target, repr(node.args), repr(node.kwargs)) for node in gm.graph.nodes]


def _evidence(run: Run, *versions: _Version) -> str:
    def shown(x: Any) -> Any:
        if not isinstance(x, torch.Tensor):
            return x
        if x.numel() > 60:
            return f"{x.numel()} {run.values} values of shape {list(x.shape)}"
        return textwrap.fill(str(x.tolist()), 110, subsequent_indent="    ")

    lines = [f"At {run.label or 'fixed sizes'}, with the arguments"]
    lines += [f"  {shown(x)}" for x in run.arguments[:8]]
    for title, version in zip(("The graph", "The graph after the rewrite"), versions):
        code = [line.partition(";  ")[0].replace("torch.ops.", "") for line in version.gm.code.strip().splitlines()]
        lines += ["", title, *(f"  {line}" for line in code[:60] if line.strip())]
    return "\n".join(lines)
