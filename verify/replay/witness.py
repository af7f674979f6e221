"""A counterexample for a rewrite of graphs, which reads like a debugger's view of the run."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import fx

from fxproof.verify.replay._torch import trace_real
from fxproof.verify.replay.form import Form
from fxproof.verify.replay.generators import own_generator
from fxproof.verify.replay.observation import Difference, Observation, compare, copy_arguments, leaves_by_path, observe
from fxproof.verify.replay.parting import parting
from fxproof.verify.replay.reproducer import reproducer
from fxproof.verify.replay.safety import Guarded
from fxproof.verify.replay.search import Finding, Search
from fxproof.verify.replay.shrinking import Shrinker
from fxproof.verify.replay.sides import Sides
from fxproof.verify.verdict import Counterexample

_SHOWN = 8  # inputs


@dataclass(frozen=True, kw_only=True, eq=False)
class Witness(Counterexample):
    """`inputs` are arguments for `before`. What is shown and saved comes from a copy of them."""

    difference: Difference
    rounding_only: bool  # as small as rounding, or gone when both sides compute in float64
    leaves: Sequence[Any] = field(repr=False)
    idle: frozenset[int] = field(repr=False)
    form: Form = field(repr=False)
    sides: Sides = field(repr=False)
    graphs: Sequence[fx.GraphModule] = field(repr=False)

    def __str__(self) -> str:
        shown = sorted(self.form.tensors, key=lambda k: k in self.idle)
        lines = [super().__str__(), *map(self._input, shown[:_SHOWN])]
        lines += [f"and {len(shown) - _SHOWN} more inputs"] * (len(shown) > _SHOWN)
        return "\n".join(filter(None, [*lines, str(self.difference), self.parting]))

    def _input(self, k: int) -> str:
        x, name = self.leaves[k].detach(), self.form.names[k]
        notes = [f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}"]
        notes += [f"strides {x.stride()}"] * (not x.is_contiguous())
        storage = x.untyped_storage()
        sharers = [
            self.form.names[j] for j in self.form.tensors if j < k and self.leaves[j].untyped_storage() is storage
        ]
        notes += [f"in the storage of {other}" for other in sharers[:1]]
        if k in self.idle:
            return f"{name}: {', '.join(notes)}, all ones"
        values = x.tolist() if x.numel() <= 24 else f"[{', '.join(f'{v:.4g}' for v in x.flatten()[:6].tolist())}, ...]"
        return f"{name}: {', '.join(notes)} = {values}"

    @cached_property
    def parting(self) -> str:
        """The first node of each side whose value the other side never computes."""
        return parting(*self._faithful_graphs, self._varying, self.difference, self.sides.state)

    def source(self) -> str:
        """A pytest file that needs only torch, and fails while the two sides differ."""
        names = [self.form.names[k] for k in self.form.varying]
        return reproducer(*self._faithful_graphs, self._varying, names, self.difference)

    def save(self, path: str | os.PathLike[str]) -> Path:
        source, path = self.source(), Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source, encoding="utf-8")
        return path

    @property
    def _varying(self) -> list[Any]:
        return [self.leaves[k] for k in self.form.varying]

    @cached_property
    def _faithful_graphs(self) -> tuple[fx.GraphModule, fx.GraphModule]:
        graphs = self.graphs if len(self.graphs) == 2 else (None, None)
        return self._faithful(self.sides.before, graphs[0]), self._faithful(self.sides.after, graphs[1])

    def _faithful(self, side: Callable[..., Any], gm: fx.GraphModule | None) -> fx.GraphModule:
        """A graph that does what the side does on these inputs, which may take another branch than the example."""

        def flat(*varying: Any) -> list[Any]:
            return list(leaves_by_path(side(*self.form.arguments(varying))).values())

        def run(fn: Callable[..., Any]) -> Observation:
            own = own_generator(self.sides.transparent)

            def guarded(*varying: Any) -> list[Any]:
                with Guarded(own=own):
                    return list(leaves_by_path(fn(*varying)).values())

            return observe(guarded, self._varying, state=self.sides.state, own=own)

        real = run(flat)
        if gm is not None and (gm is side or compare(real, run(gm), "exact") is None):
            return gm
        if real.error is None:
            traced = observe(lambda *varying: trace_real(flat, [*varying]), self._varying, state=self.sides.state)
            if traced.error is None:
                return self.form.name_inputs(traced.outputs[()])
        graph = fx.Graph()
        for k in self.form.varying:
            graph.placeholder(re.sub(r"\W+", "_", self.form.names[k]))
        graph.output(graph.call_function(torch._assert, (False, str(real.error or "this side cannot be traced"))))
        return fx.GraphModule({}, graph)


def witness(search: Search, found: Finding, rounding_only: bool | None = None, simplify: bool = True) -> Witness:
    """Shrinks the finding and dresses it. `rounding_only` overrides what the whole run suggests."""
    shrinker = Shrinker(search, found)
    found, form = shrinker.shrink(simplify), search.form
    leaves, point = found.trial.leaves, found.trial.point
    if rounding_only is None:
        rounding_only = found.only_rounding
    if rounding_only is None:
        rounding_only = search.sides.only_rounding(form.pack(leaves), found.difference)

    def name(match: re.Match[str]) -> str:
        return form.names[k] if (k := int(match[1])) < len(form.names) else "a tensor that a side holds"

    where = re.sub(r"\binput (\d+)", name, found.difference.where)
    return Witness(
        {form.labels.get(x, x): point[x] for x in form.symbols if point[x] or x not in form.offsets},
        form.pack(copy_arguments(leaves)),
        difference=dataclasses.replace(found.difference, where=where),
        rounding_only=rounding_only,
        leaves=copy_arguments(leaves),
        idle=frozenset(shrinker.idle),
        form=form,
        sides=search.sides,
        graphs=search.graphs,
    )
