"""A graph as it stood at one moment: cheap to take and to compare, and built into a module only when it changed."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import nn
from torch.fx import Graph, GraphModule, Node, map_arg
from torch.fx.passes.infra.pass_base import PassResult

from fxproof.harness import _torch
from fxproof.harness.hooks._torch_aot import reinplacing_plans
from fxproof.verify.ordering import inputs_first

Subject = GraphModule | Graph

# Constants are copied, in case a pass writes to them, until a graph's copies would exceed this many bytes.
COPY_LIMIT = 64 << 20


class NodeState(NamedTuple):
    node: Node
    op: str
    target: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    meta: dict[str, Any]

    @classmethod
    def of(cls, node: Node) -> NodeState:
        return cls(node, node.op, node.target, node.args, node.kwargs, node.meta.copy())

    def inputs(self) -> list[Node]:
        found: list[Node] = []
        map_arg((self.args, self.kwargs), found.append)
        return found

    def computes_as(self, other: NodeState | Node) -> bool:
        if self.op != other.op or not (self.target is other.target or self.target == other.target):
            return False
        return same_argument(self.args, other.args) and same_argument(self.kwargs, other.kwargs)


def same_argument(a: Any, b: Any) -> bool:
    """Tells 1 from 1.0 and 0.0 from -0.0, and never compares SymInts, which would add a guard."""
    if a is b:
        return True
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(same_argument, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same_argument(a[key], b[key]) for key in a)
    return type(a) is type(b) and isinstance(a, int | float | str | slice | torch.device) and repr(a) == repr(b)


class Lowered(NamedTuple):
    """The nodes that a lowering pattern matched, and the arguments that its handler was given."""

    states: list[NodeState]
    arguments: list[Any]


# A lowering pattern's node cannot be run, so a recording shows the nodes that it replaced instead.
lowered: WeakKeyDictionary[Node, Lowered] = WeakKeyDictionary()


def graph_of(subject: Subject) -> Graph:
    return subject.graph if isinstance(subject, GraphModule) else subject


def subject_in(value: Any) -> Subject | None:
    """The graph in a pass's argument or result, by its module where it has one."""
    if isinstance(value, Graph):
        owner = value.owning_module
        return owner if isinstance(owner, GraphModule) and owner.graph is value else value
    if isinstance(value, torch.export.ExportedProgram | PassResult):
        value = value.graph_module
    return value if isinstance(value, GraphModule) else None


def _tensors(value: Any) -> list[torch.Tensor]:
    held = [*value.parameters(), *value.buffers()] if isinstance(value, nn.Module) else [value]
    return [tensor for tensor in held if type(tensor) in (torch.Tensor, nn.Parameter) and not tensor.is_meta]


def _settings(value: Any) -> list[Any]:
    """What a module's behaviour depends on, besides its tensors."""
    modules = value.modules() if isinstance(value, nn.Module) else ()
    plain = (int, float, str, tuple, type(None))
    return [[type(m), {k: v for k, v in vars(m).items() if isinstance(v, plain) and k[0] != "_"}] for m in modules]


def _same_bits(a: torch.Tensor, b: torch.Tensor) -> bool:
    if (a.dtype, a.shape, a.device, a.layout) != (b.dtype, b.shape, b.device, b.layout):
        return False
    if a.layout != torch.strided or a.is_quantized:
        return True  # not compared
    return torch.equal(*(t.detach().resolve_conj().flatten().contiguous().view(torch.uint8) for t in (a, b)))


class Constant(NamedTuple):
    """What a `get_attr` or `call_module` node refers to."""

    live: Any
    saved: Any  # a copy, a subgraph's Recording, or `live` itself where no copy was taken

    def as_recorded(self) -> Any:
        if self.intact():
            return self.live
        return modules(self.saved, self.saved, sort=True)[0] if isinstance(self.saved, Recording) else self.saved

    def intact(self) -> bool:
        if self.saved is self.live:
            return True
        if isinstance(self.saved, Recording):
            return self.saved.is_current()
        with _torch.without_modes():
            now, then = _tensors(self.live), _tensors(self.saved)
            same_tensors = len(now) == len(then) and all(map(_same_bits, now, then))
        return same_tensors and same_argument(_settings(self.live), _settings(self.saved))


def _constants(owner: nn.Module | None, states: list[NodeState]) -> dict[str, Constant]:
    constants, room = {}, COPY_LIMIT
    for target in dict.fromkeys(state.target for state in states if state.op in ("get_attr", "call_module")):
        saved = live = _lookup(owner, target)
        if live is None:
            continue  # the graph is malformed, which judging it will say
        size = sum(tensor.numel() * tensor.element_size() for tensor in _tensors(live))
        if isinstance(live, GraphModule):
            saved = Recording(live)
        elif size <= room and (size or isinstance(live, nn.Module)):
            room -= size
            with _torch.without_modes(), suppress(Exception):  # a module that cannot be copied is shared
                saved = copy.deepcopy(live) if isinstance(live, nn.Module) else live.detach().clone()
        constants[target] = Constant(live, saved)
    return constants


def in_order(states: Iterable[NodeState]) -> list[NodeState]:
    """By the inputs that were recorded. Inductor sorts its graphs only now and then."""
    by_node = {state.node: state for state in states}
    return [by_node[node] for node in inputs_first({node: state.inputs() for node, state in by_node.items()})]


class Recording:
    def __init__(self, subject: Subject) -> None:
        self.subject, self.graph = subject, graph_of(subject)
        self.states = list(map(NodeState.of, self.graph.nodes))
        self.constants = _constants(self.graph.owning_module, self.states)
        self.plans = reinplacing_plans(self.graph)

    def with_states(self, states: list[NodeState], constants: dict[str, Constant]) -> Recording:
        variant = copy.copy(self)
        variant.states, variant.constants = states, constants
        return variant

    def is_current(self) -> bool:
        """Whether the graph still computes as recorded. Names do not count, nor does other metadata than the plans."""
        graph = graph_of(self.subject)
        if len(graph.nodes) != len(self.states) or reinplacing_plans(graph) != self.plans:
            return False
        for state, node in zip(self.states, graph.nodes, strict=True):
            untouched = state.args is node.args and state.kwargs is node.kwargs and state.target is node.target
            if state.node is not node or not (untouched or state.computes_as(node)):
                return False
        return all(
            constant.live is _lookup(graph.owning_module, target) and constant.intact()
            for target, constant in self.constants.items()
        )

    def refresh_meta(self) -> None:
        """Takes up the metadata of an unchanged graph, which Inductor repairs between passes."""
        self.states = [state._replace(meta=state.node.meta.copy()) for state in self.states]

    def module(self, *, sort: bool, constants: Mapping[str, tuple[str, Any]]) -> GraphModule:
        """A module of its own. `constants` gives each recorded target's name and value there."""
        graph, copies = Graph(), dict[Node, Node]()

        def add(state: NodeState, known: dict[Node, Node]) -> Node:
            def copied(node: Node) -> Node:
                if node not in known:
                    raise ValueError(f"{state.node.name} uses {node.name}, which is not computed before it")
                return known[node]

            refers = state.op in ("get_attr", "call_module")
            if refers and state.target not in constants:
                raise ValueError(f"{state.node.name} refers to {state.target}, which the module does not have")
            target = constants[state.target][0] if refers else state.target
            args, kwargs = map_arg((state.args, state.kwargs), copied)
            node = known[state.node] = graph.create_node(state.op, target, args, kwargs, state.node.name)
            node.meta = state.meta.copy()
            return node

        for state in in_order(self.states) if sort else self.states:
            if match := lowered.get(state.node):
                given = zip(match.arguments, _torch.tree_leaves((state.args, state.kwargs)), strict=True)
                inputs = {then: copies[now] for then, now in given if isinstance(then, Node)}
                copies[state.node] = [add(matched, inputs) for matched in match.states][-1]
            else:
                add(state, copies)
        module = _torch.lazy_module(dict(constants.values()), graph)
        if hasattr(self.subject, "range_constraints"):  # an exported program's premises
            module.range_constraints = self.subject.range_constraints
        module.meta = dict(getattr(self.subject, "meta", {}))
        return module

    def restore(self) -> None:
        """Puts the live graph back as recorded, with the same node objects."""
        for node in self.graph.nodes:
            _torch.set_arguments(node, (), {})
        for node, op, target, args, kwargs, meta in self.states:
            node.op, node.target, node.meta = op, target, meta.copy()
            _torch.set_arguments(node, args, kwargs)
        _torch.relink(self.graph, [state.node for state in self.states])
        if isinstance(self.subject, GraphModule):
            for target, constant in self.constants.items():
                _put_back(self.subject, target, constant)
            self.subject.graph = self.graph


def _lookup(owner: nn.Module | None, target: str) -> Any:
    try:
        return operator.attrgetter(target)(owner)
    except AttributeError:
        return None


def _put_back(owner: nn.Module, target: str, constant: Constant) -> None:
    value = constant.live
    if isinstance(constant.saved, Recording):
        constant.saved.restore()
    elif not constant.intact():
        with _torch.without_modes():
            # In place where possible: the user's model and optimizer hold the same tensors.
            for tensor, saved in zip(_tensors(constant.live), _tensors(constant.saved), strict=False):
                tensor.data = saved.detach().clone()
        value = constant.as_recorded()
    *path, name = target.split(".")
    for part in path:
        if not hasattr(owner, part):
            owner.add_module(part, nn.Module())
        owner = getattr(owner, part)
    setattr(owner, name, value)


def modules(before: Recording, after: Recording, *, sort: bool) -> tuple[GraphModule, GraphModule]:
    """Both sides as modules, in which a constant has the same name only if it has the same contents."""
    old, new = ({t: (t, c.as_recorded()) for t, c in r.constants.items()} for r in (before, after))
    for target, (_, value) in new.items():
        if target in old and old[target][1] is not value:
            new[target] = (f"{target.replace('.', '_')}_rewritten", value)
    return before.module(sort=True, constants=old), after.module(sort=sort, constants=new)
