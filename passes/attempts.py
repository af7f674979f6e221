"""One rule at one node: its proposals are weighed and put to the verifier. Nothing here changes the graph."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from types import GeneratorType
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from fxproof.passes import matching
from fxproof.passes.costs import weigh
from fxproof.passes.matching import Call, NothingKnown, aten, is_tensor
from fxproof.passes.registry import DYNAMIC, SHUT_DOWN, Rule, folds_symbolic_sizes
from fxproof.passes.remarks import Change, Cost, Outcome, Remark
from fxproof.verify import Cause, Part, Status, Verdict
from fxproof.verify.rewriting import Plan, Rewriter
from fxproof.verify.tensors.layout import contiguous_strides

CanEmit = Callable[[Any, bool], bool]  # of an op, and whether the call would be a kernel

_MOST_PROPOSALS = 32  # from one rule at one node
_MOST_USERS = 32  # that are rewritten together to free their operand
_NOTHING = Cost()
_NO_GAIN = Verdict(Status.UNKNOWN, "it would not lower the graph's cost")
_ONLY_STATIC = Verdict(Status.UNKNOWN, f"{DYNAMIC} is off, and it involves a symbolic size")
_SHUT_DOWN = Verdict(Status.UNKNOWN, f"{SHUT_DOWN} turns this pass off")
_NEARNESS = {Outcome.APPLIED: 0, Outcome.ERROR: 0, None: 1, Outcome.SWITCHED_OFF: 2, Outcome.NOT_WORTHWHILE: 3}


class Limits(NamedTuple):
    """What the back end needs of the graph, beside its meaning."""

    can_emit: CanEmit | None
    pinned: frozenset[Node]


class Attempt(NamedTuple):
    rule: Rule
    node: Node
    plan: Plan | None


def nearness(remark: Remark) -> int:
    """Lower for a skip that came nearer to being applied."""
    return _NEARNESS.get(remark.ruling, len(_NEARNESS))


def error_verdict(error: Exception) -> Verdict:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    reason = f"{type(error).__name__}: {error} ({frame.filename}:{frame.lineno})"
    return Verdict(Status.UNKNOWN, reason, cause=Cause.ERROR)


def remark_on(
    attempt: Attempt, verdict: Verdict, ruling: Outcome | None = None, change: Change | None = None
) -> Remark:
    rule, node, _ = attempt
    return Remark(rule.name, node.name, verdict, node.target, change or Change(), ruling, attempt=attempt)


class Attempts:
    """Use it in a `with` block, inside the rewriter's."""

    def __init__(self, rewriter: Rewriter, limits: Limits) -> None:
        self.rewriter, (self.can_emit, self.pinned) = rewriter, limits
        self.context = matching.Context(rewriter, {}, {})
        self.folds_symbolic = folds_symbolic_sizes()
        self._tried_together: set[tuple[Any, ...]] = set()

    def __enter__(self) -> Attempts:
        self._token = matching.current.set(self.context)
        return self

    def __exit__(self, *_: object) -> None:
        matching.current.reset(self._token)

    def best(self, rule: Rule, node: Node, *, is_shut_down: bool = False) -> Remark | None:
        """The first proposal that is fit to apply, whose ruling is APPLIED, or else the nearest miss."""
        nearest = None
        try:
            for proposal in _proposals(rule, node):
                for remark in self._variants(rule, node, proposal, is_shut_down):
                    if remark.ruling is Outcome.APPLIED:
                        return remark
                    if nearest is None or nearness(remark) < nearness(nearest):
                        nearest = remark
        except NothingKnown:
            pass
        except Exception as error:
            return remark_on(Attempt(rule, node, None), error_verdict(error), Outcome.ERROR)
        return nearest

    def _variants(self, rule: Rule, node: Node, proposal: dict[Node, Any], is_shut_down: bool) -> Iterator[Remark]:
        """The proposal, and then what might mend its fault."""
        yield (remark := self._judged(rule, node, proposal, is_shut_down))
        if remark.verdict is _NO_GAIN:
            for joint in self._with_other_users(rule, node, remark.attempt.plan):
                yield self._judged(rule, node, joint, is_shut_down)
        elif remark.verdict.part in (Part.ALIAS, Part.LAYOUT) and len(proposal) == 1 and is_tensor(proposal.get(node)):
            old = matching.layout(node)
            is_contiguous = old.strides == contiguous_strides(old.sizes)
            options = {"memory_format": torch.contiguous_format} if is_contiguous else {}
            yield self._judged(rule, node, {node: Call(aten.clone.default, proposal[node], **options)}, is_shut_down)

    def _with_other_users(self, rule: Rule, node: Node, plan: Plan) -> Iterator[dict[Node, Any]]:
        """Going round a shared operand gains nothing until all its users do."""
        for shared in node.all_input_nodes:
            if shared in plan.used or not 1 < len(shared.users) <= _MOST_USERS:
                continue
            if (key := (rule.name, shared, *shared.users)) in self._tried_together:
                continue
            self._tried_together.add(key)
            joint = dict(plan.replacements)
            for user in shared.users:
                if user not in joint and rule.matches(user.target) and user.op == "call_function":
                    joint = next(iter(_proposals(rule, user)), {}) | joint
                if user not in joint:
                    break
            else:
                yield joint

    def _judged(self, rule: Rule, node: Node, proposal: dict[Node, Any], is_shut_down: bool) -> Remark:
        attempt = Attempt(rule, node, plan := self.rewriter.plan(proposal))
        if plan.mismatch is not None:
            return remark_on(attempt, plan.mismatch, None if plan.mismatch.cause else Outcome.FALSE_AS_TRACED)
        change = weigh(plan, self.rewriter)
        if change.saves <= _NOTHING and plan.unbound is None:
            return remark_on(attempt, _NO_GAIN, Outcome.NOT_WORTHWHILE, change)
        if is_shut_down or (plan.is_symbolic and not self.folds_symbolic):
            return remark_on(attempt, _SHUT_DOWN if is_shut_down else _ONLY_STATIC, Outcome.SWITCHED_OFF, change)
        if objection := self._objection(plan):
            return remark_on(attempt, Verdict(Status.UNKNOWN, objection), Outcome.NOT_WORTHWHILE, change)
        if not (verdict := self.rewriter.prove(plan)):
            return remark_on(attempt, verdict, None, change)
        if plan.new_copies:
            change = weigh(plan, self.rewriter)
            if change.saves <= _NOTHING or (plan.new_copies > 0 and not self._emits(aten.reshape.default, True)):
                moved = Verdict(Status.UNKNOWN, "a later reshape would make the copy instead")
                return remark_on(attempt, moved, Outcome.NOT_WORTHWHILE, change)
        return remark_on(attempt, verdict, Outcome.APPLIED, change)

    def _emits(self, op: Any, is_kernel: bool) -> bool:
        return self.can_emit is None or self.can_emit(op, is_kernel)

    def _objection(self, plan: Plan) -> str | None:
        for call in plan.added if self.can_emit else ():
            if not self._emits(call.target, self.rewriter.is_kernel(call)):
                return f"the back end cannot compile {call.target}"
        for x in (*plan.used, *(y for node in plan.removed for y in node.all_input_nodes)) if self.pinned else ():
            if x in self.pinned:
                return f"the back end may keep {x.name} in an input's storage, so its users must stay"
        for old, new in plan.replacements.items() if self.rewriter.is_exported else ():
            has_own_name = isinstance(new, Call) or (isinstance(new, Node) and new.op == "call_function")
            if is_returned(old) and (not has_own_name or (isinstance(new, Node) and is_returned(new))):
                return f"the exported program's signature names {old.name}"
        return None


def is_returned(node: Node) -> bool:
    return any(user.op == "output" for user in node.users)


def _proposals(rule: Rule, node: Node) -> Iterable[dict[Node, Any]]:
    count, takes_node = rule.takes
    args = node.args[:count] if count is not None and count <= len(node.args) else matching.arguments(node)[:count]
    result = rule.propose(*args, node=node) if takes_node else rule.propose(*args)
    if result is None:
        return ()
    offered = islice(result, _MOST_PROPOSALS) if isinstance(result, GeneratorType) else (result,)
    return (x if isinstance(x, dict) else {node: x} for x in offered if x is not None)
