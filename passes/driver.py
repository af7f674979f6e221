"""`optimize`: tries the rules on a graph until none gains anything, and applies what is proved."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

from torch.export import ExportedProgram
from torch.fx import GraphModule, Node, map_arg

from fxproof.passes.attempts import Attempt, Attempts, CanEmit, Limits, error_verdict, is_returned, nearness, remark_on
from fxproof.passes.interrupts import Interrupts
from fxproof.passes.observers import heed_environment, observers
from fxproof.passes.registry import Rule, load_built_in_rules, split_by_switch
from fxproof.passes.remarks import Audit, Outcome, Remark
from fxproof.verify import Cause, Contract, Status, Verdict
from fxproof.verify.arith.solver import cpu_seconds
from fxproof.verify.graphs.tracing_gaps import is_plain_body
from fxproof.verify.rewriting import Plan, Rewriter
from fxproof.verify.shapes.shape_env import is_exported
from fxproof.verify.snapshots import attribute, in_order

# One graph's budget. The counts give the same result on any machine; the clock is a backstop.
VISITS_PER_NODE = 50
MOST_EXHAUSTED_PROOFS = 20
SECONDS, SECONDS_PER_NODE = 60.0, 0.01  # of this thread's CPU time

_FEW_USERS = 4

load_built_in_rules()  # now, and not in the middle of a compile


def optimize(
    gm: GraphModule | ExportedProgram,
    passes: Iterable[str] | None = None,
    contract: Contract | str = Contract.VALUE,
    *,
    final_outputs: bool = True,
    subgraphs: bool = True,
    can_emit: CanEmit | None = None,
    pinned: Iterable[Node] = (),
) -> Audit:
    """Rewrites an ATen graph in place with these passes, or with all of them, and says what it did.

    Without `final_outputs` the results feed more computation, which sees the sign of a zero. Without `subgraphs`, the
    bodies of `cond` and of loops are left alone. `can_emit(op, is_kernel)` lets a back end refuse a new call, and
    `pinned` nodes keep the users that they have.
    """
    module = gm.graph_module if isinstance(gm, ExportedProgram) else gm
    if not isinstance(module, GraphModule):
        raise TypeError(f"optimize takes a GraphModule or an ExportedProgram, not a {type(gm).__name__}")
    audit, (rules, shut_down) = Audit(Contract(contract)), split_by_switch(passes)
    exported = module is not gm or is_exported(module)
    if exported:  # only its signature tells a result from an update to a buffer
        specs = gm.graph_signature.output_specs if isinstance(gm, ExportedProgram) else None
        final_outputs &= specs is not None and all(spec.kind.name == "USER_OUTPUT" for spec in specs)
    heed_environment()
    watching, limits = list(observers), Limits(can_emit, frozenset(pinned))
    _sort(module)
    for observer in watching:
        observer.started(module)
    for graph in [*(_bodies(module) if subgraphs else ()), module] if rules or watching else ():
        is_root = graph is module
        run = _Run(graph, audit, [observer for observer in watching if hasattr(observer, "attempted")])
        with run.interrupts:
            run.go(
                rules, shut_down, limits, exported=exported, final_outputs=final_outputs and is_root, asserted=is_root
            )
    for observer in watching:
        observer.finished(module, audit)
    return audit


def _bodies(gm: GraphModule) -> list[GraphModule]:
    """The graphs that its nodes hand to `cond` and `while_loop`, innermost first."""
    found = [gm]
    for outer in found:  # grows as it goes
        held = [attribute(outer, node) for node in outer.graph.find_nodes(op="get_attr") if is_plain_body(node)]
        found += [x for x in dict.fromkeys(x for x in held if isinstance(x, GraphModule)) if x not in found]
    for body in found[1:]:
        _sort(body)
    return found[:0:-1]


def _sort(gm: GraphModule) -> None:
    seen: set[Node] = set()
    for node in gm.graph.nodes:
        if not seen.issuperset(node.all_input_nodes):
            *nodes, last = in_order(gm.graph)
            for x in nodes:
                last.prepend(x)
            gm.recompile()
            return
        seen.add(node)


class _Run:
    """The work on one graph."""

    def __init__(self, gm: GraphModule, audit: Audit, watching: Sequence[Any]) -> None:
        self.gm, self.audit, self.watching = gm, audit, watching
        self.skips: dict[Node, list[Remark]] = {}  # from each node's last visit
        self.errors: dict[tuple[str, Node], Remark] = {}
        self.exhausted: set[int] = set()
        self.visits_left = VISITS_PER_NODE * len(gm.graph.nodes)
        self.deadline = cpu_seconds() + SECONDS + SECONDS_PER_NODE * len(gm.graph.nodes)
        self.gone: set[Node] = set()
        self.interrupts = Interrupts()

    def go(
        self,
        rules: Sequence[Rule],
        shut_down: Sequence[Rule],
        limits: Limits,
        **setting: bool,
    ) -> None:
        stack = ExitStack()
        self.adviser = cache(partial(_adviser, self.gm, self.audit.contract, limits, setting))
        try:
            self.rewriter = stack.enter_context(Rewriter(self.gm, self.audit.contract, **setting))
            self.attempts = stack.enter_context(Attempts(self.rewriter, limits))
            self._sweep([rule for rule in rules if not rule.last], rules_after=())
            self._sweep([rule for rule in rules if rule.last], rules_after=rules)
            self._sweep(shut_down, rules_after=(), is_shut_down=True)
        except _OutOfBudget as stop:
            self._give_up(stop.node, Verdict(Status.UNKNOWN, str(stop), cause=Cause.BUDGET))
        except Exception as error:
            self._give_up(None, error_verdict(error))
        finally:
            with self.interrupts.held():
                self._finish(stack)

    def _finish(self, stack: ExitStack) -> None:
        try:
            stack.close()
        except Exception as error:
            self._give_up(None, error_verdict(error))
        if self.gone:
            self.gm.recompile()
        for remark in (remark for node in self.gm.graph.nodes for remark in self.skips.get(node, ())):
            remark.adviser = self.adviser
            self.audit.skipped.append(remark)
        self.audit.skipped += self.errors.values()

    def _give_up(self, node: Node | None, verdict: Verdict) -> None:
        node = node or self.gm.graph.output_node()
        remark = remark_on(Attempt(Rule("optimize", (), optimize), node, None), verdict)
        self.errors[verdict.reason, node] = remark

    def _sweep(self, rules: Sequence[Rule], rules_after: Sequence[Rule], *, is_shut_down: bool = False) -> None:
        """Tries the rules at every node, earliest first, and again where a rewrite has changed the surroundings."""
        first, again = _chooser(rules), _chooser(rules_after or rules)
        ahead = [node for node in reversed(self.gm.graph.nodes) if node.op == "call_function"] if rules else []
        waiting: list[Node] = []  # a heap
        queued: set[Node] = set() if rules_after else set(ahead)
        while waiting or ahead:
            is_again = bool(waiting) and (not ahead or waiting[0] < ahead[-1])
            node = heapq.heappop(waiting) if is_again else ahead.pop()
            queued.discard(node)
            if node in self.gone or not (chosen := (again if is_again else first)(node)):
                continue
            for x in self._visit(node, chosen, is_shut_down):
                if x not in queued and x.op == "call_function":
                    queued.add(x)
                    heapq.heappush(waiting, x)

    def _visit(self, node: Node, rules: Sequence[Rule], is_shut_down: bool) -> list[Node]:
        """Applies the first rule that is fit, and returns the nodes to look at again."""
        self.interrupts.heed()
        self.visits_left -= 1
        if self.visits_left < 0 or len(self.exhausted) >= MOST_EXHAUSTED_PROOFS or cpu_seconds() > self.deadline:
            raise _OutOfBudget(node)
        skips: dict[str, Remark] = {}
        for rule in rules:
            if (remark := self.attempts.best(rule, node, is_shut_down=is_shut_down)) is None:
                continue
            if is_shut_down and remark.ruling is not Outcome.SWITCHED_OFF:
                continue
            for observer in self.watching:
                observer.attempted(remark, self.rewriter)
            plan = remark.attempt.plan
            if remark.ruling is not None:  # only a failed proof is looked into later, and plans are most of the memory
                remark.attempt = remark.attempt._replace(plan=None)
            if remark.ruling is Outcome.APPLIED:
                return self._apply(remark, plan)
            if remark.verdict.cause is Cause.BUDGET and remark.verdict.obligation:
                self.exhausted.add(id(remark.verdict))  # a repeat is remembered, and costs nothing
            if remark.ruling is Outcome.ERROR:
                self.errors[rule.name, node] = remark
            elif rule.name not in skips or nearness(remark) < nearness(skips[rule.name]):
                skips[rule.name] = remark
        if skips or node in self.skips:
            kept = [x for x in self.skips.get(node, ()) if x.attempt.rule not in rules and x.pass_name not in skips]
            self.skips[node] = [*kept, *skips.values()]
        return []

    def _apply(self, remark: Remark, plan: Plan) -> list[Node]:
        operands = dict.fromkeys(x for node in plan.removed for x in node.all_input_nodes)
        output = self.gm.graph.output_node() if self.rewriter.is_exported else None
        returned = _leaves(output) if any(map(is_returned, plan.replacements)) else []
        with self.interrupts.held():
            touched = self.rewriter.apply(plan)
            self.gone.update(plan.removed)
            self.audit.applied.append(remark)
            for old, new in zip(returned, _leaves(output)):
                new.name = old.name  # by which the program's signature knows it
        # An operand that has lost a user may now be folded into those that are left.
        freed = [y for x in operands if x not in self.gone and len(x.users) <= _FEW_USERS for y in (x, *x.users)]
        nearby = [y for x in touched if len(x.users) <= _FEW_USERS for y in x.users]
        return [*touched, *nearby, *freed, *[remark.attempt.node] * (remark.attempt.node not in self.gone)]


def _adviser(*setting: Any) -> Any:
    from fxproof.passes.unlock.adviser import Adviser  # only when someone asks why

    return Adviser(*setting)


def _chooser(rules: Sequence[Rule]) -> Callable[[Node], list[Rule]]:
    """Gives the rules that are worth trying at a node."""
    matching = cache(lambda op: [rule for rule in rules if rule.matches(op)])

    def chosen(node: Node) -> list[Rule]:
        if not (candidates := matching(node.target)):
            return candidates
        feeding = {x.target for x in node.all_input_nodes if x.op == "call_function"}
        return [rule for rule in candidates if not rule.fed_by or not rule.fed_by.isdisjoint(feeding)]

    return chosen


def _leaves(output: Node | None) -> list[Node]:
    found: list[Node] = []
    map_arg(output.args if output else (), found.append)
    return found


class _OutOfBudget(Exception):
    def __init__(self, node: Node) -> None:
        super().__init__(f"the graph's budget ran out at {node.name}, and the rest of it is left unfolded")
        self.node = node
