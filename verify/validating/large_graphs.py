"""Refutes a rewrite of a whole model, where a blind search would be slow.

The changed regions are searched on their own, which is cheap. What they show is then tried on the whole graph, since
the values that a region needs may never reach it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from torch import Tensor, fx

from fxproof.verify.replay._torch import tree_map
from fxproof.verify.replay.form import Form, form_of_graph
from fxproof.verify.replay.regions import regions
from fxproof.verify.replay.search import STAGE_WORK, Finding, Plan, Search
from fxproof.verify.replay.shrinking import Shrinker
from fxproof.verify.replay.sides import Sides
from fxproof.verify.shapes.shape_env import Untranslatable
from fxproof.verify.validating.held import state_of
from fxproof.verify.validating.settling import RewriteVerdict, conclude
from fxproof.verify.verdict import Candidate, Verdict

MAX_REGIONS = 4


class RegionSearch:
    """`whole` is the search over the two whole graphs."""

    def __init__(self, whole: Search, before: fx.GraphModule, after: fx.GraphModule, effort: float) -> None:
        self.whole, self.before, self.after, self.effort = whole, before, after, effort
        self.local: list[tuple[Form, Finding]] = []

    @property
    def gross(self) -> list[tuple[Form, Finding]]:
        return [(form, finding) for form, finding in self.local if not finding.only_rounding]

    def quick(self) -> bool:
        """Whether a few trials refute the rewrite. They cost far less than a proof that fails."""
        self._search_regions((), persist=False)
        return self.whole.best is not None

    def after_proof(self, proof: Verdict, candidates: Sequence[Candidate]) -> None:
        whole = self.whole
        if not proof.proved and not self.local:
            self._search_regions(proof.nodes, persist=True)
        points = ((whole.sizes.repaired(c.symbols), c.elements) for c in (*candidates, *proof.candidates))
        self._run(chain([Plan(whole.sizes.repaired({}), "weights")], (Plan(p, "weights", xs) for p, xs in points)))

    def conclude(self, proof: Verdict | None) -> RewriteVerdict:
        best, rounding_only = self.whole.best, None
        if self.local and best and best.difference.kind in ("value", "mutation"):
            # The layers after a region amplify or dilute its error, so the region says what kind of error it is.
            by_finite_values = any(not _odd_values(finding) for _, finding in self.gross)
            rounding_only = not self.gross or (not by_finite_values and best.difference.rounding)
        verdict = conclude(self.whole, proof, rounding_only)
        if verdict.proved or not self.local:
            return verdict
        how = self.gross[0][1].difference.kind if self.gross else "rounding"
        though = f", though the changed nodes on their own differ in {how}" if not best else ""
        return replace(verdict, reason=verdict.reason + though, local=how)

    def _run(self, plans: Iterable[Plan]) -> None:
        self.whole.run(plans, 20 * self.effort * STAGE_WORK)

    def _search_regions(self, suspects: Sequence[str], persist: bool) -> None:
        whole = self.whole
        cuts = () if whole.closed else islice(regions(self.before, self.after, suspects), MAX_REGIONS)
        self.local = [found for old, new in cuts if (found := self._search_region(old, new, persist))]
        if self.local:
            whole.gross, whole.by_size = whole.gross and bool(self.gross), True
            carried = (plan for form, found in self.gross or self.local for plan in _carried_over(form, found, whole))
            recipes = ((100, "weights"), (100, "ordinary"), (10, "sparse"), (10, "ties"))
            others = (Plan(whole.sizes.of_volume(volume), recipe) for volume, recipe in recipes)
            self._run(chain(carried, others))

    def _search_region(self, old: fx.GraphModule, new: fx.GraphModule, persist: bool) -> tuple[Form, Finding] | None:
        premises, contract = self.whole.premises, self.whole.sides.contract
        try:
            form = form_of_graph(old, premises.hints)
        except Untranslatable:
            return None
        # Only the whole graph can tell whether a region's strides and aliasing are seen.
        sides = Sides(_copying(old), _copying(new), contract, state_of([old, new]), output_strides=False)
        sides.transparent = self.whole.sides.transparent
        search = Search(sides, form, premises, [old, new], gross=True, overlap=False)
        if not search.quick(trials=4) and (persist or search.best):
            search.thorough(self.effort / 4)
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
