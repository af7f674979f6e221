"""Looks for arguments on which two sides differ. The same question always gets the same trials."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import torch
from torch import Tensor, fx

from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.sampling import Evaluator
from fxproof.verify.replay._torch import name_of
from fxproof.verify.replay.form import Form
from fxproof.verify.replay.observation import Difference
from fxproof.verify.replay.sides import Rejected, Sides
from fxproof.verify.replay.sizes import Sizes, integers_in, thresholds
from fxproof.verify.replay.trials import Trial, build, constants_in, index_inputs, write
from fxproof.verify.replay.values import ORDINARY, RECIPES, Palette
from fxproof.verify.verdict import Candidate

STAGE_WORK = 12_000_000  # for each stage of a search, in elements computed; each op also costs 2,000
MAX_INPUTS = 2**26  # elements, in all the inputs of a trial
_BLIND = 2**21  # the same, where nothing suggests that the size matters
_QUICK = 2**18  # the same, before a proof is tried
_COUNTS_IN_FLOATS = ("arange", "iota", "linspace")


@dataclass(frozen=True)
class Plan:
    """A trial that is not built yet."""

    point: Mapping[str, int] | None
    recipe: str | None = None  # None: one for each tensor
    elements: Sequence[tuple[int, tuple[int, ...] | None, Any]] = ()
    shared: bool = False
    limit: int = MAX_INPUTS


@dataclass(frozen=True)
class Finding:
    trial: Trial
    difference: Difference
    only_rounding: bool | None = None  # None: not looked into yet


class Search:
    """`best` is the plainest difference so far. With `gross`, one that rounding explains does not end the search."""

    def __init__(
        self,
        sides: Sides,
        form: Form,
        premises: Premises,
        graphs: Sequence[fx.GraphModule],
        *,
        gross: bool = False,
        overlap: bool = True,
    ) -> None:
        self.sides, self.form, self.premises, self.graphs = sides, form, premises, graphs
        self.gross, self.overlap = gross, overlap
        self.best: Finding | None = None
        self.obstacle = ""  # why the last trial that could not be run could not
        self.closed = False
        self.by_size = False  # tell rounding by its size alone, without more runs

    def close(self, reason: str) -> None:
        """No more trials are run."""
        self.closed, self.obstacle = True, reason

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes(self.form, self.premises)

    @cached_property
    def palette(self) -> Palette:
        return Palette(constants_in(self.graphs), tame=self.gross)

    @cached_property
    def indices(self) -> set[int]:
        return index_inputs(self.form, self.graphs)

    @property
    def done(self) -> bool:
        return self.best is not None and self._rank(self.best) == (True, True)

    @property
    def refuted(self) -> bool:
        """A run has shown a difference that `==` sees, so no proof is worth trying."""
        return self.best is not None and not self.best.difference.faint

    def _rank(self, finding: Finding) -> tuple[bool, bool]:
        return not (self.gross and finding.only_rounding), not finding.difference.faint

    def judge(self, trial: Trial, beside: Finding | None, plainer: Callable[[Any, Any], bool]) -> Finding | None:
        """What this trial shows, if its rank is `plainer` than that of the finding `beside` it. Raises `Rejected`."""

        def wanted(finding: Finding) -> bool:
            return beside is None or plainer(self._rank(finding), self._rank(beside))

        args = self.form.pack(trial.leaves)
        found = self.sides.difference(args, lambda first: wanted(Finding(trial, first, first.rounding)))
        if found is None:
            return None
        finding = Finding(trial, found)
        if self.gross:
            finding = Finding(trial, found, found.rounding if self.by_size else self.sides.only_rounding(args, found))
        return finding if wanted(finding) else None

    def attempt(self, trial: Trial) -> None:
        self.best = self.judge(trial, self.best, operator.gt) or self.best

    def run(self, plans: Iterable[Plan], work: float = STAGE_WORK) -> bool:
        """Tries the plans until one shows a plain difference or the work is spent."""
        limit = self.sides.work + work
        for plan in () if self.done or self.closed else plans:
            if plan.point is not None:
                self._try(plan)
            if self.done or self.sides.work > limit:
                break
        return self.done

    def _try(self, plan: Plan) -> None:
        for tamed in (False, True):
            try:
                trial = self.build(plan, tamed)
                self.sides.work += 4 * sum(trial.leaves[k].numel() for k in self.form.tensors)
                return self.attempt(trial)
            except Rejected as rejection:
                self.obstacle = str(rejection)
                if rejection.error is None or all(t.dtype.is_floating_point for t in self.form.tensors.values()):
                    break
        return None

    def build(self, plan: Plan, tamed: bool = False) -> Trial:
        """`tamed` keeps integers to what divisions and indexing accept, after `before` refused wilder ones."""
        palette, point = self.palette, plan.point or {}
        palette.next_trial()

        def fill(k: int, dtype: torch.dtype, count: int) -> Tensor:
            recipe = plan.recipe or self.sizes.rng.choice(RECIPES)
            if (
                k in self.indices
                and recipe != "weights"
                and (tamed or recipe in ORDINARY or palette.rng.random() < 0.7)
            ):
                return palette.indices(self._index_bound(point, k, tamed), count, dtype, plain=tamed)
            if recipe == "weights" and dtype.is_floating_point and len(self.form.tensors[k].sizes) < 2:
                recipe = "positive"  # it may be a variance or an epsilon
            values = palette.draw(recipe, dtype, count)
            if tamed and not (dtype.is_floating_point or dtype.is_complex or dtype == torch.bool):
                return torch.where(values == 0, 1, values) if self.sizes.rng.random() < 0.6 else values % 2
            return values

        trial = build(self.form, point, fill, plan.shared, plan.limit)
        for position, index, value in plan.elements:
            with suppress(IndexError, RuntimeError, OverflowError, TypeError):  # Z3 may name an element out of range
                target = trial.leaves[self.form.varying[position]]
                exact = (
                    value
                    if isinstance(value, Tensor)
                    else torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else torch.int64)
                )
                write(target if index is None else target[index], exact)
        for k, t in self.form.tensors.items():
            if t.value is not None:
                trial.leaves[k].fill_(t.value)
        return trial

    def _index_bound(self, point: Mapping[str, int], k: int, least: bool) -> int:
        value = Evaluator(point).value
        others = (t for j, t in self.form.tensors.items() if j != k)
        sizes = [value(n) for t in others for n in t.sizes] + [point[name] for name in self.sizes.free]
        sizes = [n for n in sizes if n > 1] or [2]
        return min(sizes) if least else self.sizes.rng.choice(sizes)

    def quick(self, trials: int = 24) -> bool:
        """A few trials that catch most wrong rewrites, for less than a proof costs."""
        plans = (replace(plan, limit=_QUICK) for plan in islice(self._first_plans(), trials))
        return self.run(plans, STAGE_WORK / 10)

    def _first_plans(self) -> Iterator[Plan]:
        sizes = self.sizes
        yield Plan(sizes.of_volume(200) or sizes.hints, "ordinary")
        yield Plan(medium := sizes.of_volume(1500) or sizes.hints, "pool")
        yield from islice(self._one_odd_element(), 2)
        yield Plan(small := sizes.small() or sizes.hints, "ordinary")
        yield Plan(medium, "bits")
        yield Plan(small, "core")
        if self.overlap and len(self.form.tensors) > 1:
            yield Plan(sizes.repaired(dict.fromkeys(sizes.free, 3)), "ordinary", shared=True)
        yield from self._mixed(16)

    def _one_odd_element(self) -> Iterator[Plan]:
        """A NaN in every input would hide that one of them loses it."""
        point = self.sizes.repaired({}) or self.sizes.hints
        floats = [(k, t) for k, t in self.form.tensors.items() if t.dtype.is_floating_point][:6]
        for value in (math.nan, math.inf, -math.inf, -0.0, 0.0):
            for k, t in floats:
                yield Plan(point, "ordinary", [(self.form.varying.index(k), (0,) * len(t.sizes), value)], limit=_BLIND)

    def replay(self, candidates: Sequence[Candidate]) -> bool:
        """The solver's models as they are, then the same sizes and the same values in other company."""
        return self.run(plan for candidate in candidates for plan in self._near(candidate))

    def _near(self, candidate: Candidate) -> Iterator[Plan]:
        point, elements = self.sizes.repaired(candidate.symbols), candidate.elements
        everywhere = [(position, None, value) for position, _, value in elements]
        yield Plan(point, "ordinary", elements)
        if elements:
            yield Plan(point, "plain", elements)
            yield Plan(point, "ordinary", everywhere)
            yield Plan(self.sizes.small(), "ordinary", everywhere)
            yield Plan(self.sizes.of_volume(300), "pool", everywhere[:1])
            self.palette.add_constants(value for _, _, value in elements)
        yield from (Plan(point, recipe) for recipe in ("ramp", "pool", "bits"))

    def thorough(self, effort: float = 1) -> bool:
        """Below an effort of 1, no trial is large."""
        stages = [self._mixed(60), self._stretched(0, 5000), self._mixed(round(340 * effort))]
        stages += [self._large(), self._stretched(5000), self._huge()] if effort >= 1 else []
        return self.run(self._one_odd_element()) or any(self.run(plans, effort * STAGE_WORK) for plans in stages)

    def _mixed(self, count: int) -> Iterator[Plan]:
        sizes, rng = self.sizes, self.sizes.rng
        for k in range(count):
            odd = self.overlap and k % 8 == 7
            if odd or k % 2 == 0:  # sizes cost more to choose than values
                point = sizes.of_volume(rng.choice((60, 400, 3000))) if k % 6 == 4 else sizes.small(offsets=odd)
            recipe = rng.choice(RECIPES) if rng.random() < 0.6 else None
            yield Plan(point or sizes.hints, recipe, shared=odd and rng.random() < 0.7)

    def _stretched(self, above: int, up_to: float = math.inf) -> Iterator[Plan]:
        constants = [*self.palette.constants, *integers_in(self.sizes.conditions)]
        for value in thresholds(constants):
            for name in islice(self.sizes.free, 8) if above < value <= up_to else ():
                yield Plan(point := self.sizes.stretched(name, value), "ordinary", limit=_BLIND)
                if value <= 300:
                    yield Plan(point, self.sizes.rng.choice(("positive", "constant", "extreme", "ramp")), limit=_BLIND)

    def _large(self) -> Iterator[Plan]:
        """Rare values, and the rounding of long sums."""
        for recipe in ("ordinary", "bits", "sweep", "pool", "scaled", "positive", "bits"):
            yield Plan(self.sizes.of_volume(2**16), recipe, limit=_BLIND)
        if self.sides.is_random:
            yield Plan(self.sizes.of_volume(2**20), "positive")

    def _huge(self) -> Iterator[Plan]:
        """Past the integers that float32 and int32 can hold. Where the symbol is a size, most are refused at once."""
        integers = [name for name in self.sizes.free if name not in self.form.size_symbols]
        for name in integers:
            yield from (Plan(self.sizes.stretched(name, n), "pool") for n in (2**31 + 1, 2**32 + 1, 2**53 + 1))
        if not self.gross and any(name_of(op) in _COUNTS_IN_FLOATS for op in self.sides.ops):
            counted = self.sizes.free[:1] if all(rank <= 1 for _, rank in self.sizes.extents) else []
            yield from (Plan(self.sizes.stretched(name, 2**24 + 3), "plain") for name in counted)
        else:
            yield from (Plan(self.sizes.stretched(name, 2**24 + 1), "pool") for name in integers)
