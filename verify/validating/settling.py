"""Joins a proof and a search for a counterexample into one verdict."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ParamSpec

from fxproof.verify.replay.observation import describe_error
from fxproof.verify.replay.search import Search
from fxproof.verify.replay.witness import Witness, witness
from fxproof.verify.verdict import Cause, Status, Verdict

P = ParamSpec("P")


class BadInput(ValueError):
    """The question cannot be asked as it stands."""


@dataclass(frozen=True)
class RewriteVerdict(Verdict):
    counterexample: Witness | None = None
    runs: int = 0  # how often both sides ran. Unless the verdict is refuted, they agreed each time
    local: str = ""  # how a large graph's changed nodes differ on their own: "rounding", or a kind of difference
    pass_name: str = ""
    source: str = ""  # file:line of the user's code behind the changed nodes

    @property
    def rounding_only(self) -> bool:
        """Refuted, but by no more than rounding explains."""
        return self.counterexample is not None and self.counterexample.rounding_only


def rewrite_verdict(verdict: Verdict, **changes: Any) -> RewriteVerdict:
    return RewriteVerdict(**{f.name: getattr(verdict, f.name) for f in dataclasses.fields(verdict)} | changes)


def unknown(reason: str, cause: Cause, **more: Any) -> RewriteVerdict:
    return RewriteVerdict(Status.UNKNOWN, reason, cause=cause, **more)


def errors_as_unknown(decide: Callable[P, RewriteVerdict]) -> Callable[P, RewriteVerdict]:
    """A fault of ours is no answer, and no reason to stop the caller."""

    @functools.wraps(decide)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> RewriteVerdict:
        try:
            return decide(*args, **kwargs)
        except BadInput:
            raise
        except Exception as error:
            return unknown(f"fxproof itself failed with {describe_error(error)}", Cause.ERROR)

    return guarded


def refuted(found: Witness, runs: int, nodes: tuple[str, ...] = ()) -> RewriteVerdict:
    rounding = ", which rounding or overflow explains" if found.rounding_only and not found.difference.faint else ""
    reason = f"{found.difference}{rounding}"
    return RewriteVerdict(Status.REFUTED, reason, (), found, found.difference.part, nodes=nodes, runs=runs)


def conclude(search: Search, proof: Verdict | None, rounding_only: bool | None = None) -> RewriteVerdict:
    """What a run showed outranks what the proof said."""
    runs = search.sides.runs
    if search.best:
        return refuted(witness(search, search.best, rounding_only), runs, proof.nodes if proof is not None else ())
    assert proof is not None
    if proof.proved:
        return rewrite_verdict(proof, runs=runs)
    tried = f"{runs} runs showed no difference" if runs else f"it could not be run: {search.obstacle}"
    sizes = next((c.symbols for c in proof.candidates if c.symbols), {})
    labels, form = search.form.labels, search.form
    at = ", ".join(f"{labels.get(x, x)} = {sizes[x]}" for x in form.symbols if x in sizes and x not in form.offsets)
    reason = proof.reason.rstrip(".") + (f" (the solver suggests {at})" if at else "")
    return rewrite_verdict(replace(proof, reason=f"{reason}; {tried}"), runs=runs)
