"""The table of calls that two graphs share. A new call takes an old one's results when Z3 proves their operands equal.

That keeps each proof as small as the region that changed. Which old calls are tried is guesswork, and not trusted.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import fx

from fxproof.verify.arith.terms import Bool
from fxproof.verify.graphs.claims import Claim, Value, cut, opened
from fxproof.verify.graphs.forms import Form, Forms, agreement, leaves, mapped
from fxproof.verify.graphs.heap import NOTHING
from fxproof.verify.graphs.judge import Judge, unknown
from fxproof.verify.graphs.metadata import Metadata
from fxproof.verify.ops.effects import Effect
from fxproof.verify.tensors.layout import Layout
from fxproof.verify.verdict import Cause, Part, Verdict

_REGION, _RIVALS, _FAILURES = 160, 3, 24
SMALL_GRAPH = 24  # calls; no more than this are compared in one piece


class Unmatched(Exception):
    """The new graph has a call with no meaning, and no equal in the old graph."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


@dataclass(eq=False)
class Call:
    name: str
    identity: Any
    operands: Sequence[Value]
    results: Any
    matched: bool = False


class Matching:
    def __init__(self, judge: Judge, metadata: Metadata) -> None:
        self.judge, self.metadata, self.forms = judge, metadata, Forms()
        self.is_old = True
        self.given: tuple[Bool, ...] = ()  # what the old graph requires of sizes
        self.ignores_sign: Callable[[fx.Node], bool] = lambda node: False
        self.feeds_assertion: set[fx.Node] = set()
        self.new_values: list[Value] = []
        self.old_checks: list[tuple[Call, Value]] = []  # the old calls that check their operands' elements
        self.proofs: list[Verdict] = []
        self.doubts: list[tuple[Verdict, dict[Value, int]]] = []
        self._order = itertools.count()
        self.start = self.leaf(NOTHING, "start")
        self._calls: dict[Any, Call] = {}
        self._rivals: dict[Any, list[Call]] = defaultdict(list)
        self._compared: dict[Any, tuple[Verdict, dict[Value, int]]] = {}

    def leaf(self, layout: Layout, name: str) -> Value:
        return Value(layout, name, next(self._order))

    def described(self, node: fx.Node, form: Form) -> Any:
        if self.is_old:
            return form.results if form.meaning else self.metadata.of_opaque(node, form)
        if form.effect is Effect.ASSERTION:
            return None
        reason = f"no meaning for {form.explained}, and {node.name} is not known to equal a call in the old graph"
        raise Unmatched(unknown(Part.VALUE, reason, Cause.NO_MEANING, nodes=(node.name,)))

    def transparent(self, node: fx.Node, form: Form, operands: Sequence[Value]) -> Any:
        assert form.meaning is not None
        if not any(type(x) is Layout for x in leaves(form.results)):
            return form.results
        read = () if form.meaning.factory else tuple(operands)
        sweeps = not form.transparent or len(self._calls) > SMALL_GRAPH + len(self.new_values)
        if call := self._found(node, form.identity, read, sweeps=sweeps and bool(read)):
            return call.results
        picks = itertools.count()

        def value(x: Any) -> Any:
            pick = next(picks)
            return (
                Value(x, node.name, next(self._order), form, read, pick, runs=self.is_old) if type(x) is Layout else x
            )

        call = self._recorded(node, form.identity, read, mapped(form.results, value))
        first = next(x for x in leaves(call.results) if isinstance(x, Value))
        if not self.is_old:
            self.new_values.append(first)
        elif form.checks_elements:
            self.old_checks.append((call, first))
        return call.results

    def opaque(self, node: fx.Node, identity: Any, operands: Sequence[Value], results: Callable[[], Any]) -> Any:
        if isinstance(identity[0], Form):
            identity = (*identity[0].identity, *identity[1:])
        if call := self._found(node, identity, tuple(operands), sweeps=True):
            return call.results
        values = mapped(results(), lambda x: self.leaf(x, node.name) if type(x) is Layout else x)
        return self._recorded(node, identity, tuple(operands), values).results

    def _recorded(self, node: fx.Node, identity: Any, operands: tuple[Value, ...], results: Any) -> Call:
        call = self._calls[identity, operands] = Call(node.name, identity, operands, results)
        if self.is_old:
            self._rivals[identity[0]].append(call)
        return call

    def _found(self, node: fx.Node, identity: Any, operands: tuple[Value, ...], *, sweeps: bool) -> Call | None:
        call = self._calls.get((identity, operands))
        if call is None and sweeps and not self.is_old:
            call = self._proved_equal(node, identity, operands)
        if call and not self.is_old:
            call.matched = True
        return call

    def _proved_equal(self, node: fx.Node, identity: Any, operands: tuple[Value, ...]) -> Call | None:
        rivals = []
        for call in sorted(self._rivals[identity[0]], key=lambda call: call.matched):
            conditions = agreement(call.identity, identity) if len(call.operands) == len(operands) else None
            if conditions is not None:
                shared = sum(a is b for a, b in zip(call.operands, operands, strict=True))
                rivals.append(((-shared, call.matched, call.name != node.name, len(rivals)), call, conditions))
        for _, call, conditions in sorted(rivals, key=lambda rival: rival[0])[:_RIVALS]:
            if len(self.doubts) > _FAILURES:
                break
            early = node in self.feeds_assertion
            shapes = Claim(
                tuple((Part.LAYOUT, x) for x in conditions if x is not True), self.given, uses_assertions=not early
            )
            if shapes.conditions and not self.settled(self.judge.verdict(shapes), {}, node.name):
                continue
            pairs = zip(call.operands, operands, strict=True)
            if all(self.equal(a, b, ignores_sign=self.ignores_sign(node), early=early) for a, b in pairs):
                return call
        return None

    def equal(self, old: Value, new: Value, *, ignores_sign: bool, early: bool = False) -> bool:
        if old is new:
            return True
        a, b = old.layout, new.layout
        conditions = agreement((a.sizes, a.dtype, a.device), (b.sizes, b.dtype, b.device))
        if conditions is None:
            return False
        if (old, new, ignores_sign, early) not in self._compared:
            extra = Claim(
                tuple((Part.SHAPE, x) for x in conditions),
                self.given,
                ignores_zero_sign=ignores_sign,
                uses_assertions=not early,
            )
            outcome = self._compared[old, new, ignores_sign, early] = self.decided([(old, new)], [], [], extra)
            self.settled(*outcome, new.name)
        return self._compared[old, new, ignores_sign, early][0].proved

    def doubt_about(self, old: Value, new: Value) -> Verdict:
        verdicts = (verdict for key, (verdict, _) in self._compared.items() if key[:2] == (old, new))
        return replace(next(verdicts), nodes=(new.name,))

    def decided(
        self, pairs: list[tuple[Value, Value]], demanded: list[Value], assumed: list[Value], extra: Claim
    ) -> tuple[Verdict, dict[Value, int]]:
        """Tries the region between the two sides first, and then all that leads up to it."""
        tried: list[set[Value]] = []
        for deep in (0, _REGION):
            inside = opened((a for a, _ in pairs), (b for _, b in pairs), [*demanded, *assumed], _REGION, deep)
            if inside in tried:
                break
            tried.append(inside)
            claim, numbers = cut(pairs, demanded, assumed, inside)
            verdict = self.judge.verdict(claim.together_with(extra))
            if verdict.proved or verdict.part is Part.SHAPE or verdict.cause is Cause.BUDGET:
                break
            if len(self._calls) > 4 * _REGION and self.doubts:
                break
        return verdict, numbers

    def settled(self, verdict: Verdict, numbers: dict[Value, int], name: str) -> bool:
        if verdict.proved:
            self.proofs.append(verdict)
        else:
            self.doubts.append((replace(verdict, nodes=(name,)), numbers))
        return verdict.proved
