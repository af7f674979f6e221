"""Refutes a rewrite of a whole model, where a blind search would be slow.

The changed regions are searched on their own, which is cheap. What they show is then tried on the whole graph, since
the values that a region needs may never reach it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from torch import Tensor, fx

from fxproof.verify.held import state_of
from fxproof.verify.replay._torch import tree_map
from fxproof.verify.replay.form import Form, form_of_graph
from fxproof.verify.replay.regions import regions
from fxproof.verify.replay.search import STAGE_WORK, Finding, Plan, Search
from fxproof.verify.replay.shrinking import Shrinker
from fxproof.verify.replay.sides import Sides
from fxproof.verify.settling import RewriteVerdict, conclude
from fxproof.verify.shape_env import Untranslatable
from fxproof.verify.verdict import Candidate, Status, Verdict

MAX_REGIONS = 4


def search_by_regions(
    whole: Search,
    before: fx.GraphModule,
    after: fx.GraphModule,
    proof: Verdict,
    candidates: Sequence[Candidate],
    effort: float,
) -> RewriteVerdict:
    cuts = () if proof.proved or whole.closed else islice(regions(before, after, proof.nodes), MAX_REGIONS)
    local = [found for old, new in cuts if (found := _search_region(old, new, whole, effort))]
    gross = [(form, finding) for form, finding in local if not finding.only_rounding]
    whole.gross &= bool(gross) or not local
    whole.by_size = bool(local)
    least = whole.sizes.repaired({}) or whole.sizes.hints
    plans = chain(
        (plan for form, finding in gross or local for plan in _carried_over(form, finding, whole)),
        [Plan(least, "weights")],
        (Plan(whole.sizes.repaired(c.symbols), "weights", c.elements) for c in (*candidates, *proof.candidates)),
        (Plan(whole.sizes.small(), recipe) for recipe in ("weights", "ordinary", "sparse", "ties") if local),
    )
    whole.run(plans, 20 * effort * STAGE_WORK)
    rounding_only = None
    if local and whole.best and whole.best.difference.kind in ("value", "mutation"):
        # The layers after a region amplify or dilute its error, so the region says what kind of error it is.
        by_finite_values = any(not _odd_values(finding) for _, finding in gross)
        rounding_only = not gross or (not by_finite_values and whole.best.difference.rounding)
    how = gross[0][1].difference.kind if gross else "rounding" if local else ""
    verdict = replace(conclude(whole, proof, rounding_only), local=how)
    if verdict.status is Status.UNKNOWN and local:
        return replace(verdict, reason=f"{verdict.reason}, though the changed nodes on their own differ in {how}")
    return verdict


def _search_region(
    old: fx.GraphModule, new: fx.GraphModule, whole: Search, effort: float
) -> tuple[Form, Finding] | None:
    try:
        form = form_of_graph(old, whole.premises.hints)
    except Untranslatable:
        return None
    # Only the whole graph can tell whether a region's strides and aliasing are seen.
    sides = Sides(_copying(old), _copying(new), whole.sides.contract, state_of([old, new]), output_strides=False)
    search = Search(sides, form, whole.premises, [old, new], gross=True, overlap=False)
    if not search.quick():
        search.thorough(effort / 4)
    return (form, Shrinker(search, search.best).shrink(simplify=False)) if search.best else None


def _copying(gm: fx.GraphModule) -> Callable[..., Any]:
    return lambda *args: tree_map(lambda x: x.clone() if isinstance(x, Tensor) else x, gm(*args))


def _odd_values(finding: Finding) -> list[float]:
    tensors = (x for x in finding.trial.leaves if isinstance(x, Tensor) and x.is_floating_point())
    return [value for x in tensors for value in x[~x.isfinite()][:1].tolist()]


def _carried_over(region: Form, finding: Finding, whole: Search) -> Iterator[Plan]:
    """The region's sizes, with its values for the inputs that it shares with the whole graph."""
    form, point = whole.form, whole.sizes.repaired(finding.trial.point)
    positions = {form.names[k]: position for position, k in enumerate(form.varying)}
    given = zip(region.names, finding.trial.leaves)
    shared = [(positions[name], None, x) for name, x in given if name in positions and isinstance(x, Tensor)]
    yield Plan(point, "weights", shared)
    # A NaN or an infinity that the region needs may reach it from an input further up.
    floats = [k for k, t in form.tensors.items() if t.dtype.is_floating_point]
    for value in _odd_values(finding)[:1]:
        for k in floats[:: max(1, len(floats) // 8)]:
            yield Plan(point, "weights", [(form.varying.index(k), (0,) * len(form.tensors[k].sizes), value)])
    yield Plan(point, "positive", shared)
