"""Makes a counterexample smaller and plainer, keeping a difference at least as plain."""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import torch

from fxproof.verify.replay.observation import copy_arguments
from fxproof.verify.replay.search import STAGE_WORK, Finding, Plan, Search
from fxproof.verify.replay.sides import Rejected
from fxproof.verify.replay.trials import Trial, write

_ATTEMPTS = 48
_FEW_ELEMENTS = 6  # in a tensor this small, each is simplified on its own


class Shrinker:
    def __init__(self, search: Search, finding: Finding) -> None:
        self.search, self.form, self.best = search, search.form, finding
        self.attempts, self.limit = _ATTEMPTS, search.sides.work + STAGE_WORK
        self.idle: set[int] = set()  # the inputs that can be all ones

    def shrink(self, simplify: bool) -> Finding:
        sizes = self.search.sizes
        least = sizes.repaired({})
        if not (least and (least == self.best.trial.point or self._move_to(least))):
            for name in sorted(self.form.symbols, key=lambda name: -self.best.trial.point[name]):
                self._lower(name)
        for k, t in self.form.tensors.items():
            if simplify and t.value is None:
                self._simplify(k)
        return self.best

    def _accepts(self, trial: Trial) -> bool:
        if self.attempts <= 0 or self.search.sides.work > self.limit:
            return False
        self.attempts -= 1
        with suppress(Rejected):
            if found := self.search.judge(trial, self.best, operator.ge):
                self.best = found
                return True
        return False

    def _lower(self, name: str) -> None:
        """Tries the least values, then one less than the present, then bisects."""
        small = sorted(self.search.sizes.small_values[name])[:3]
        if any(value >= self.best.trial.point[name] or self._set(name, value) for value in small):
            return
        if not any(self._set(name, self.best.trial.point[name] - step) for step in (1, 2)):
            return
        low = small[-1] + 1
        while self.attempts > _ATTEMPTS // 4 and low < (now := self.best.trial.point[name]):
            if not self._set(name, middle := (low + now) // 2):
                low = middle + 1

    def _set(self, name: str, value: int) -> bool:
        sizes, now = self.search.sizes, self.best.trial.point
        point = sizes.repaired({x: now[x] for x in (*sizes.free, *self.form.offsets)} | {name: value}, keep=name)
        return point is not None and all(point[x] <= now[x] for x in sizes.free) and self._move_to(point)

    def _move_to(self, point: Mapping[str, int]) -> bool:
        with suppress(Rejected):
            return any(map(self._accepts, self._cropped(point)))
        return False

    def _cropped(self, point: Mapping[str, int]) -> Iterator[Trial]:
        """The present values at smaller sizes: those around the element that differs, the first, the last."""
        old, index = self.best.trial, self.best.difference.index or ()
        tried = []
        for anchor in (index, (), (sys.maxsize,) * 8):
            trial = self.search.build(Plan(point, "ramp", shared=old.shared))
            starts = []
            for k in self.form.tensors:
                source, target = old.leaves[k], trial.leaves[k]
                for d in range(-source.dim(), 0):
                    length = min(source.size(d), target.size(d))
                    starts.append(min(anchor[d] if -d <= len(anchor) else 0, source.size(d) - length))
                    source, target = source.narrow(d, starts[-1], length), target.narrow(d, 0, length)
                write(target, source)
            if starts not in tried:
                tried.append(starts)
                yield trial

    def _simplify(self, k: int) -> None:
        tensor = self.best.trial.leaves[k]
        if self._accepts(self._with_one(k, ())):
            self.idle.add(k)
        elif 1 < tensor.numel() <= _FEW_ELEMENTS:
            for index in (tensor != 1).nonzero().tolist():
                self._accepts(self._with_one(k, tuple(index)))

    def _with_one(self, k: int, index: tuple[int, ...]) -> Trial:
        leaves = copy_arguments(self.best.trial.leaves)
        write(leaves[k].detach()[index], torch.ones(()))
        return replace(self.best.trial, leaves=leaves)
