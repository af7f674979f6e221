"""The table of calls that two graphs share. A new call takes an old one's results when Z3 proves their operands equal.

That keeps each proof as small as the region that changed. Which old calls are tried is guesswork, and not trusted.
"""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import fx

from fxproof.verify.arith.sampling import Evaluator
from fxproof.verify.arith.terms import Bool, and_
from fxproof.verify.graphs.claims import Claim, Value, cut, opened
from fxproof.verify.graphs.forms import Form, Forms, agreement, leaves, mapped
from fxproof.verify.graphs.heap import NOTHING
from fxproof.verify.graphs.judge import Judge, unknown
from fxproof.verify.graphs.metadata import Metadata
from fxproof.verify.ops.effects import Effect
from fxproof.verify.scope import surely
from fxproof.verify.tensors.layout import Layout
from fxproof.verify.verdict import Cause, Part, Verdict

_SMALL_GRAPH = 32  # calls; a graph with no more is compared in one piece
_REGION, _FURTHER = 64, 6  # in a larger one, the calls looked into between the two sides, and beyond where they meet
_RIVALS, _MISSES = 3, 12  # old calls tried for each new one; new ones in a row that match none, before giving up


class Unmatched(Exception):
    """The new graph has a call with no meaning, and no equal in the old graph."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


@dataclass(eq=False)
class Call:
    name: str
    order: int
    operands: Sequence[Value]
    results: Any
    matched: bool = False


class Matching:
    def __init__(self, judge: Judge, metadata: Metadata) -> None:
        self.judge, self.metadata, self.forms = judge, metadata, Forms()
        self.is_old = True
        self.call_by_call = False  # also in a small graph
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
        self._places: dict[Any, Value] = {}
        self._identities: dict[Any, dict[Any, list[Call]]] = defaultdict(dict)  # the old calls, by op
        self._agreeing: dict[Any, list[tuple[Any, list[Bool]]]] = {}
        self._at_hints = Evaluator(judge.scope.premises.hints)
        self._old_calls = self._misses = 0
        self._reached = 0  # the order of the old call that was last matched by proof
        self._compared: dict[Any, tuple[Verdict, dict[Value, int]]] = {}

    @property
    def is_small(self) -> bool:
        return self._old_calls <= _SMALL_GRAPH

    def leaf(self, layout: Layout, name: str) -> Value:
        return Value(layout, name, next(self._order))

    def place(self, where: Any) -> Value:
        return self._places.setdefault(where, self.leaf(NOTHING, "place"))

    def described(self, node: fx.Node, form: Form) -> Any:
        if self.is_old:
            return form.results if form.meaning else self.metadata.of_opaque(node, form)
        if form.effect is Effect.ASSERTION:
            return None
        if form.effect is Effect.UNINITIALISED:
            layout = self.metadata.inferred(form)
            if type(layout) is Layout and surely(and_(*(size >= 0 for size in layout.sizes))):
                return layout
        reason = f"no meaning for {form.explained}, and {node.name} is not known to equal a call in the old graph"
        raise Unmatched(unknown(Part.VALUE, reason, Cause.NO_MEANING, nodes=(node.name,)))

    def transparent(self, node: fx.Node, form: Form, operands: Sequence[Value]) -> Any:
        assert form.meaning is not None
        if not any(type(x) is Layout for x in leaves(form.results)):
            return form.results
        read = () if form.meaning.factory else tuple(operands)
        sweeps = not form.transparent or not self.is_small or self.call_by_call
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
        call = self._calls[identity, operands] = Call(node.name, len(self._calls), operands, results)
        if self.is_old:
            self._old_calls += 1
            self._identities[identity[0]].setdefault(identity, []).append(call)
        return call

    def _found(self, node: fx.Node, identity: Any, operands: tuple[Value, ...], *, sweeps: bool) -> Call | None:
        call = self._calls.get((identity, operands))
        if call is None and sweeps and not self.is_old:
            call = self._proved_equal(node, identity, operands)
        if call and not self.is_old:
            call.matched = True
        return call

    def _proved_equal(self, node: fx.Node, identity: Any, operands: tuple[Value, ...]) -> Call | None:
        early, ignores_sign, doubts = node in self.feeds_assertion, self.ignores_sign(node), len(self.doubts)
        for call, conditions in self._likeliest(node, identity, operands) if self._misses < _MISSES else ():
            claim = Claim(tuple((Part.LAYOUT, x) for x in conditions), self.given, uses_assertions=not early)
            if conditions and not self.settled(self.judge.verdict(claim), {}, node.name):
                continue
            pairs = zip(call.operands, operands, strict=True)
            if all(self.equal(a, b, ignores_sign=ignores_sign, early=early) for a, b in pairs):
                del self.doubts[doubts:]
                self._misses, self._reached = 0, call.order
                return call
        self._misses += len(self.doubts) > doubts
        return None

    def _likeliest(self, node: fx.Node, identity: Any, operands: tuple[Value, ...]) -> list[tuple[Call, list[Bool]]]:
        """Old calls that agree with this one at the traced sizes, with what it takes to agree at every size."""
        if identity not in self._agreeing:
            rivals = [(x, agreement(x, identity)) for x in self._identities[identity[0]]]
            self._agreeing[identity] = [
                (x, [c for c in conditions if c is not True])
                for x, conditions in rivals
                if conditions is not None and all(self._at_hints.attempt(c) is not False for c in conditions)
            ]

        def unlikeliness(rival: tuple[Call, list[Bool]]) -> Any:
            call = rival[0]
            shared = sum(a is b for a, b in zip(call.operands, operands, strict=True))
            return -shared, call.matched, call.name != node.name, call.order < self._reached, call.order

        calls = [(call, needs) for x, needs in self._agreeing[identity] for call in self._identities[identity[0]][x]]
        return heapq.nsmallest(_RIVALS, (x for x in calls if len(x[0].operands) == len(operands)), key=unlikeliness)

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
        tried: set[Value] | None = None
        verdict = unknown(Part.VALUE, f"the changed region has over {_REGION} nodes", Cause.BUDGET)
        numbers: dict[Value, int] = {}
        for further in (0, _REGION if self.is_small else _FURTHER):
            inside = opened((a for a, _ in pairs), (b for _, b in pairs), [*demanded, *assumed], 2 * _REGION, further)
            if inside == tried or (not self.is_small and sum(not x.constant_cost for x in inside) > _REGION):
                break
            claim, numbers = cut(pairs, demanded, assumed, tried := inside)
            verdict = self.judge.verdict(claim.together_with(extra))
            if verdict.proved or verdict.part is Part.SHAPE or verdict.cause is Cause.BUDGET:
                break
        return verdict, numbers

    def settled(self, verdict: Verdict, numbers: dict[Value, int], name: str) -> bool:
        if verdict.proved:
            self.proofs.append(verdict)
        else:
            self.doubts.append((replace(verdict, nodes=(name,)), numbers))
        return verdict.proved
