"""Guard mode: a foreign pass runs as ever, and then each of its rewrites that is not proved is undone."""

import functools
import logging
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from torch.fx import Graph
from torch.fx.passes.infra.pass_base import PassBase, PassResult

from fxproof.harness import _torch
from fxproof.harness.hooks.findings import Ruling
from fxproof.harness.hooks.hunks import Change, Hunk
from fxproof.harness.hooks.judge import judge
from fxproof.harness.hooks.named import name_of
from fxproof.harness.hooks.recording import Recording, subject_in
from fxproof.harness.hooks.rewrites import Rewrite, shape_env_in
from fxproof.harness.hooks.spans import watch
from fxproof.harness.hooks.watcher import unwatched
from fxproof.verify import Contract

log = logging.getLogger("fxproof.guard")


def _proved_part(change: Change, stands: Callable[[Recording], bool]) -> list[Hunk]:
    """Bisects a change that does not stand as a whole."""
    kept: list[Hunk] = []

    def split(hunks: list[Hunk]) -> None:
        for half in (hunks[: len(hunks) // 2], hunks[len(hunks) // 2 :]) if len(hunks) > 1 else ():
            if stands(change.partly(kept + half)):
                kept.extend(half)
            else:
                split(half)

    split(change.hunks())
    return kept


def _as_returned(result: Any, before: Recording, modified: bool) -> Any:
    """The guarded graph, in the form in which the pass returned its own."""
    if isinstance(result, PassResult):
        return PassResult(before.subject, modified)  # type: ignore[arg-type]
    if isinstance(result, Graph):
        return before.graph
    return before.subject if subject_in(result) else result


def guarded(
    fx_pass: Callable[..., Any], *, contract: Contract | str = Contract.VALUE, accept_rounding: bool = False
) -> Callable[..., Any]:
    """The same pass, of which only proved rewrites take effect. With `accept_rounding`, rounding-only ones do too.

    A pass that raises or asks for a guard has no effect. What was undone is logged to `fxproof.guard` at INFO level.
    """
    name, promised = name_of(fx_pass), Contract(contract)
    accepted = (Ruling.PROVED, Ruling.ROUNDING) if accept_rounding else (Ruling.PROVED,)

    def run(before: Recording, call: Callable[[], Any]) -> Any:
        def stands(after: Recording) -> bool:
            rewrite = Rewrite(name, before, after, contract=promised, guarded=True)
            finding = judge(rewrite, proof_only=not accept_rounding)
            if finding.ruling not in accepted:
                log.info("undone: %s", finding)
            return finding.ruling in accepted

        env = shape_env_in(before)
        with _torch.guards_refused(env) if env else nullcontext():
            result = call()
        subject = subject_in(result) or before.subject
        if subject is before.subject and before.is_current():
            return result
        after = Recording(subject)
        if stands(after):
            return result
        change = Change(before, after)
        kept = _proved_part(change, stands) if after.graph is before.graph else []
        (change.partly(kept) if kept else before).restore()
        return _as_returned(result, before, bool(kept))

    def run_or_undo(graph: Any, call: Callable[[], Any]) -> Any:
        subject = subject_in(graph)
        if subject is None:
            raise TypeError(f"a guarded pass takes a Graph or a GraphModule first, not {type(graph).__name__}")
        before = Recording(subject)
        try:
            return run(before, call)
        except Exception:
            log.info("undone: %s raised", name, exc_info=True)
            before.restore()
            return PassResult(graph, False) if isinstance(fx_pass, PassBase) else graph

    @functools.wraps(fx_pass)
    def guarded_pass(graph: Any, *args: Any, **kwargs: Any) -> Any:
        call = functools.partial(fx_pass, graph, *args, **kwargs)
        return watch(f"guarded.{name}", graph, lambda: unwatched(run_or_undo, graph, call))

    return guarded_pass
