"""Two passes that try blind edits, and keep those that the verifier proves. Each says whether it kept any.

Real passes propose what is nearly always right, so they leave most ways to a false proof untried.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any
from unittest import mock

from torch.fx import Graph, Node
from torch.fx.node import map_aggregate

from fxproof.corpus import _torch as private
from fxproof.corpus.edits import Edit, Kind, edits_of
from fxproof.corpus.subjects import Subject
from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.query import Answer
from fxproof.verify.equivalence import prove_equivalent
from fxproof.verify.rewriting import Call, Plan, Rewriter
from fxproof.verify.shapes.shape_env import premises_of
from fxproof.verify.snapshots import snapshot

_GUESSES = {Kind.WILD: 2, Kind.PLAUSIBLE: 2, Kind.IDENTITY: 1, Kind.COPY: 3}  # for each graph, in this order
_MOST_MUTANTS, _MOST_NODES = 48, 480  # for each graph; the second counts the nodes of all its mutants
_EFFORT = 0.02


def _hastily(
    premises: Premises, *claim: Any, effort: float = 1, entails: Callable[..., Answer] = Premises.entails
) -> Answer:
    """The prover can spend seconds on a false edit, and a proof that rests on a mistake is seldom a hard one."""
    return entails(premises, *claim, effort=min(effort, _EFFORT))


_impatient = mock.patch.object(Premises, "entails", _hastily)


@_impatient
def guess(subject: Subject, contract: str) -> bool:
    """Proposes edits as a rule would."""
    edits: list[Edit] = []
    kept = False
    with Rewriter(subject.gm, contract, final_outputs=subject.final_outputs) as rewriter:
        for kind, count in _GUESSES.items():
            edits = edits or edits_of(subject.gm, subject.example, subject.seed)
            for plan in islice(_plans(rewriter, [edit for edit in edits if edit.kind is kind]), count):
                if _is_proved(rewriter, plan):
                    rewriter.apply(plan)
                    edits, kept = [], True  # the next kind needs those of the graph as it now is
    return kept


def _plans(rewriter: Rewriter, edits: list[Edit]) -> Iterator[Plan]:
    """Those that need a proof."""
    for edit in edits:
        with suppress(Exception):  # many edits are no call at all, or name a node that has gone
            plan = rewriter.plan({edit.node: edit.replacement})
            if plan.mismatch is None and rewriter.is_movable(edit.node):
                yield plan


def _is_proved(rewriter: Rewriter, plan: Plan) -> bool:
    with suppress(Exception):  # an error proves nothing
        return rewriter.prove(plan).proved
    return False


@_impatient
def mutate(subject: Subject, contract: str) -> bool:
    """Compares whole graphs, as the validation of a foreign pass does."""
    gm = kept = subject.gm
    premises = premises_of(gm)
    edited: set[Node] = set()
    edits = edits_of(gm, subject.example, subject.seed)[: min(_MOST_MUTANTS, _MOST_NODES // len(gm.graph.nodes))]
    changes = [(node, partial(_hoist, node)) for node in gm.graph.nodes if _may_hoist(node)]
    changes += [(edit.node, partial(_make, edit)) for edit in sorted(edits, key=lambda edit: edit.kind.value)]
    for node, change in changes:
        if node in edited:  # a second edit would undo the first, which is the likelier to be false
            continue
        candidate = snapshot(kept)
        with suppress(Exception):  # many edits leave no graph at all, and an error proves nothing
            change(candidate.graph)
            candidate.graph.lint()
            if prove_equivalent(gm, candidate, premises, contract, final_outputs=subject.final_outputs):
                kept = candidate
                edited.add(node)
    if kept is not gm:
        gm.graph = kept.graph
    return kept is not gm


def _twin(node: Node, graph: Graph) -> Node:
    return next(twin for twin in graph.nodes if twin.name == node.name)


def _may_hoist(node: Node) -> bool:
    return private.writes(node.target) and node.prev.op == "call_function" and node.prev not in node.all_input_nodes


def _hoist(write: Node, graph: Graph) -> None:
    twin = _twin(write, graph)
    twin.prev.prepend(twin)


def _make(edit: Edit, graph: Graph) -> None:
    def built(x: Any) -> Any:
        if isinstance(x, Call):
            return graph.call_function(x.target, *map_aggregate((x.args, x.kwargs), built))
        return _twin(x, graph) if isinstance(x, Node) else x

    node, new = _twin(edit.node, graph), edit.replacement
    if isinstance(new, Call):  # in place, so that later edits find it by its name
        with graph.inserting_before(node):
            node.target, (node.args, node.kwargs) = new.target, map_aggregate((new.args, new.kwargs), built)
        return
    if new:
        node.replace_all_uses_with(built(new))
    graph.erase_node(node)
