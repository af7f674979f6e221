"""Rules on one rewrite by what a user could see of it, in the setting where it was made."""

import functools
import hashlib
import re
import sys
import threading
import warnings
from contextlib import redirect_stderr
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

from torch.fx import GraphModule

from fxproof.corpus.npu_meanings import give_meanings
from fxproof.harness import _torch
from fxproof.harness.hooks import liberties
from fxproof.harness.hooks.findings import Finding, Ruling
from fxproof.harness.hooks.recording import modules
from fxproof.harness.hooks.rewrites import AFTER_AOT, Rewrite
from fxproof.verify import Cause, Contract, Part, Status
from fxproof.verify.replay._torch import outside_compile
from fxproof.verify.replay._torch_modes import compile_lock
from fxproof.verify.replay.observation import describe_error
from fxproof.verify.replay.witness import Witness
from fxproof.verify.validating.graph_validation import validate_graphs
from fxproof.verify.validating.settling import RewriteVerdict, unknown

Ruled = tuple[Ruling, RewriteVerdict]


class _Muted:
    """Drops what the thread that made it writes, and passes on what others do."""

    def __init__(self, stream: TextIO) -> None:
        self.stream, self.thread = stream, threading.get_ident()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self.thread else self.stream.write(text)


def judge(rewrite: Rewrite, reproducers: Path | None = None, *, proof_only: bool = False) -> Finding:
    """Never raises, and leaves the graph, its ShapeEnv and the random generator as they were."""
    guards = [str(guard) for guard in rewrite.guards]
    # A GraphModule prints its code when it raises, as a wrong one may in many trials.
    with compile_lock, warnings.catch_warnings(action="ignore"), redirect_stderr(_Muted(sys.stderr)):
        try:
            ruling, verdict = _rule(rewrite, proof_only)
        except ValueError as error:  # a graph that is broken, or that does not say what its inputs are
            ruling, verdict = Ruling.UNKNOWN, unknown(str(error), Cause.MALFORMED)
        except Exception as error:
            ruling, verdict = (
                Ruling.UNKNOWN,
                unknown(f"fxproof itself failed with {describe_error(error)}", Cause.ERROR),
            )
        if guards and ruling is not Ruling.REFUTED and not _torch.is_compiling():
            reason = f"the pass adds the guard {' and '.join(guards)}, which nothing enforces outside torch.compile"
            ruling, verdict = Ruling.UNKNOWN, replace(verdict, reason=reason, cause=Cause.MALFORMED)
        if rewrite.own and verdict.cause is Cause.ERROR:
            ruling = Ruling.ERROR
        resting = f" (given the meaning of {', '.join(verdict.relied_on)})" if verdict.relied_on else ""
        finding = Finding(rewrite.pass_name, ruling.value, verdict.reason + resting, guards=guards)
        finding.nodes, finding.source, finding.assumed = [*verdict.nodes], verdict.source or None, [*verdict.assumed]
        if ruling is Ruling.UNKNOWN:
            finding.cause = (verdict.cause or Cause.NOT_REPLAYED).value
        if ruling is Ruling.REFUTED and verdict.counterexample and reproducers:
            with outside_compile():
                _document(finding, verdict.counterexample, reproducers)
    return finding


def _rule(rewrite: Rewrite, proof_only: bool) -> Ruled:
    if reason := liberties.beyond_eager(rewrite):
        return Ruling.UNKNOWN, unknown(reason, Cause.NO_MEANING)
    give_meanings()
    # Inductor sorts its graphs later; anywhere else a node that comes before its input is a fault.
    before, after = modules(rewrite.before, rewrite.after, sort=rewrite.stage is not None)
    for gm in (before, after):
        liberties.make_eager(gm, rewrite.stage)
    if rewrite.own:
        verdict = validate_graphs(before, after, rewrite.contract, recheck=True, **liberties.options(rewrite))
        return Ruling(verdict.status), verdict
    ruling, verdict = _foreign(rewrite, before, after, proof_only)
    may_raise = verdict.part in (Part.DEFINED, Part.LAYOUT) and verdict.cause is not Cause.BUDGET
    may_raise &= rewrite.stage in AFTER_AOT
    if may_raise and liberties.views_to_reshapes(before, after):
        ruling, verdict = _foreign(rewrite, before, after, proof_only)
    if ruling is Ruling.REFUTED and (reason := liberties.excuse(rewrite, verdict)):
        return Ruling.UNKNOWN, replace(verdict, reason=reason, cause=Cause.NO_MEANING)
    return ruling, verdict


def _foreign(rewrite: Rewrite, before: GraphModule, after: GraphModule, proof_only: bool) -> Ruled:
    validate = functools.partial(validate_graphs, before, after, gross=True, **liberties.options(rewrite))
    # Inside a compile an output may be saved for backward, or feed the code after a graph break.
    sign_is_seen = rewrite.guarded or _torch.is_compiling()
    verdict = validate(contract=rewrite.contract, final_outputs=not sign_is_seen, effort=0 if proof_only else 1)
    if verdict.counterexample and verdict.rounding_only:
        # The code that follows can turn a zero's sign into any difference, so a guard does not let that through.
        return (
            Ruling.REFUTED if rewrite.guarded and verdict.counterexample.difference.faint else Ruling.ROUNDING,
            verdict,
        )
    # `fast` says nothing of NaN and infinity, so it counts only beside runs that found no such difference.
    agreed = verdict.status is Status.UNKNOWN and verdict.runs and verdict.local in ("", "rounding")
    if agreed and verdict.part is Part.VALUE and (fast := validate(contract=Contract.FAST, effort=0)).proved:
        return Ruling.ROUNDING, replace(fast, reason=f"proved for real numbers, and {verdict.runs} runs agreed")
    return Ruling(verdict.status), verdict


def _document(finding: Finding, witness: Witness, folder: Path) -> None:
    """The file's name does not start with `test_`, or the next run would collect it."""
    try:
        finding.counterexample = str(witness)
        digest = hashlib.sha256(witness.source().encode()).hexdigest()[:8]
        name = re.sub(r"\W+", "_", finding.pass_name)[-80:]
        finding.reproducer = str(witness.save(folder / f"repro_{name}_{digest}.py"))
    except Exception as error:
        finding.reproducer = f"not saved: {describe_error(error)}"
