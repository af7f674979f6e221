"""Turns a case into a graph and the arguments to run it on."""

import bisect
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import sympy
import torch
from torch.fx import GraphModule
from torch.fx.node import map_aggregate

from fxproof.corpus import _torch as private
from fxproof.corpus.programs.arguments import Values, blank, filled
from fxproof.corpus.programs.program import Program, Sizes, Stage
from fxproof.verify.replay.observation import copy_arguments

CPU = torch.device("cpu")

_LARGEST_SIZE = 70  # past two AVX-512 vectors of half floats, and past every bound that a pattern checks but 2**k
_MOST_ELEMENTS = 100_000


@dataclass(frozen=True)
class SampleModel:
    """One graph of a one-layer model in `corpus.models`."""

    name: str
    graph: Literal["inference", "forward", "backward"] = "inference"


Case = Program | SampleModel


class Run(NamedTuple):
    arguments: Sequence[Any]  # on the CPU
    values: Values
    label: str


class Subject(NamedTuple):
    gm: GraphModule
    stage: Stage
    final_outputs: bool
    example: Sequence[Any]  # ordinary arguments at the traced sizes, on the CPU; none for a model, too large to edit
    runs: Callable[[bool], Iterator[Run]]  # call it after the passes; its argument keeps floats small and exact
    seed: int = 0


def subject_of(case: Case, device: torch.device) -> Subject:
    return _program(case, device) if isinstance(case, Program) else _model(case, device)


def moved(arguments: Sequence[Any], device: torch.device) -> list[Any]:
    """The arguments on `device`, with their strides and offsets. A tensor given twice stays one tensor."""

    def move(x: torch.Tensor) -> torch.Tensor:
        storage = x.as_strided([x.untyped_storage().nbytes() // x.element_size()], [1], 0)
        return storage.to(device).as_strided(x.shape, x.stride(), x.storage_offset()).detach()

    twins = {id(x): move(x) for x in arguments if isinstance(x, torch.Tensor) and x.device.type != device.type}
    return [twins.get(id(x), x) for x in arguments]


def for_cpu(arguments: Any) -> Any:
    """A call's arguments, with the CPU in place of each device that they name."""
    return map_aggregate(arguments, lambda x: CPU if isinstance(x, torch.device) else x)


def _model(case: SampleModel, device: torch.device) -> Subject:
    from fxproof.corpus import capture, models

    model, inputs = models.MODELS[case.name](1)
    on_device = model.to(device), {name: x.to(device) for name, x in inputs(3, 7).items()}
    if case.graph == "inference":
        gm, arguments = capture.post_grad_graph(*on_device)
    else:
        gm, arguments = capture.training_graphs(*on_device)[case.graph == "backward"]
    run = Run(copy_arguments(moved(arguments, CPU)), "ordinary", "batch = 3, length = 7")
    return Subject(gm, "inductor", case.graph == "inference", (), lambda exact: iter([run]))


def _program(program: Program, device: torch.device) -> Subject:
    fn = program.function(device)
    examples = moved([blank(given, program.sizes) for given in program.inputs], device)
    symbolic = [
        [dim for dim, size in enumerate(given.shape) if isinstance(size, str) and not program.static]
        for given in program.inputs
    ]
    with torch.no_grad():
        if program.stage == "dynamo":
            gm = private.trace_dynamo(fn, examples, symbolic)
        elif program.stage == "export":
            gm = _exported(fn, examples, symbolic)
        else:
            as_inductor = program.stage == "inductor"
            gm = private.trace_aten(fn, examples, symbolic, as_inductor=as_inductor, duck=program.shared_symbols)
    # A pass may drop or repair metadata, so the inputs' is read now.
    placeholders = gm.graph.find_nodes(op="placeholder")
    traced = [node.meta.get("example_value", node.meta.get("val", x)) for node, x in zip(placeholders, examples)]
    runs = partial(_runs, program, traced, shape_env_of(gm))
    return Subject(gm, program.stage, program.final_outputs, next(runs(False)).arguments, runs, program.seed)


def _exported(fn: Callable[..., Any], examples: Sequence[Any], symbolic: Sequence[Sequence[int]]) -> GraphModule:
    class Wrapper(torch.nn.Module):
        def forward(self, *arguments: Any) -> Any:
            return fn(*arguments)

    auto = torch.export.Dim.AUTO
    shapes = tuple(
        dict.fromkeys(dims, auto) if isinstance(x, torch.Tensor) else auto if dims else None
        for x, dims in zip(examples, symbolic)
    )
    return torch.export.export(Wrapper(), tuple(examples), dynamic_shapes=dict(arguments=shapes)).graph_module


def shape_env_of(gm: GraphModule) -> Any:
    """Read here and not by the verifier, whose reading of the premises is among the things under test."""
    values = (node.meta.get("example_value", node.meta.get("val")) for node in gm.graph.nodes)
    return next((x.fake_mode.shape_env for x in values if hasattr(x, "fake_mode")), None)


def _runs(program: Program, traced: Sequence[Any], env: Any, exact: bool) -> Iterator[Run]:
    def run(sizes: Sizes, values: Values, draw: int) -> Run:
        arguments = []
        for given in program.inputs:
            rng = random.Random(f"{program.seed}/{draw}/{given.name}")
            tame = exact and given.dtype is not None and given.dtype.is_floating_point
            arguments.append(filled(given, sizes, "ties" if tame else values, rng, program.numbers))
        return Run(arguments, values, ", ".join(f"{name} = {size}" for name, size in sizes.items()))

    yield (first := run(program.sizes, "ordinary", 0))
    plan: list[tuple[Sizes, Values]] = []
    for sizes in _allowed_sizes(program, lambda sizes: _admits(program, traced, env, sizes)):
        plan += [(sizes, "ordinary" if sizes != program.sizes else "ties"), (sizes, "special")]
    plan += [(program.sizes, "special")] * 3
    if program.numbers:
        plan.append((program.sizes, "written"))
    for draw, (sizes, values) in enumerate(plan, 1):
        yield run(sizes, values, draw)
    kinds = [replace(given, name="") for given in program.inputs]
    if len(set(kinds)) < len(kinds) and program.stage == "aten":  # the other stages guard against overlap
        shared = [first.arguments[kinds.index(kind)] for kind in kinds]
        yield Run(shared, "ordinary", f"{first.label}, and inputs of one description are one tensor")


def _allowed_sizes(program: Program, admits: Callable[[Sizes], bool]) -> list[Sizes]:
    """The traced sizes, each symbol's least and greatest value, and some where symbols meet each other or a number."""
    traced, rng = dict(program.sizes), random.Random(program.seed)
    if program.static:
        return [traced]
    tried = [dict.fromkeys(traced, size) for size in (2, rng.randint(3, 9))]
    tried.append({name: rng.randint(2, 13) for name in traced})
    for name, size in traced.items():
        least = next((low for low in range(2, size) if admits(traced | {name: low})), size)
        above = range(size + 1, _LARGEST_SIZE + 1)
        room = bisect.bisect(above, False, key=lambda high, name=name: not admits(traced | {name: high}))  # type: ignore[misc]
        tried += [traced | {name: least}, traced | {name: size + room}]
        if program.stage == "export":
            tried += [traced | {name: 0}, traced | {name: 1}]
    for number in [abs(n) for n in program.numbers if isinstance(n, int) and 3 < abs(n) < _LARGEST_SIZE][:2]:
        tried += [dict.fromkeys(traced, size) for size in (number, number + 1)]
    return list({tuple(sizes.values()): sizes for sizes in [traced, *filter(admits, tried)]}.values())


def _admits(program: Program, traced: Sequence[Any], env: Any, sizes: Sizes) -> bool:
    """Whether the guards of a compiled graph would let these sizes through."""
    shapes = ([sizes[size] if isinstance(size, str) else size for size in given.shape] for given in program.inputs)
    if any(math.prod(shape) > _MOST_ELEMENTS for shape in shapes):
        return False
    pairs: list[tuple[Any, int]] = []
    for fake, given in zip(traced, program.inputs):
        real = blank(given, sizes, device="meta")
        # Strides are as traced whenever no size is 0 or 1, and mean little otherwise.
        count = len(given.shape) if min(sizes.values(), default=2) < 2 else None
        pairs += zip(_dimensions(fake)[:count], _dimensions(real))
    bound: dict[sympy.Symbol, sympy.Integer] = {}
    equations = [(private.original_expression(size), value) for size, value in pairs]
    for size, value in equations:
        if isinstance(size, sympy.Symbol):
            bound.setdefault(size, sympy.Integer(value))
    if any((size if isinstance(size, int) else size.xreplace(bound)) != value for size, value in equations):
        return False
    if not bound:
        return True
    # An exported program lets 0 and 1 through wherever it lets 2.
    if any(max(value, 2) not in env.var_to_range[s] and value not in env.var_to_range[s] for s, value in bound.items()):
        return False
    try:
        return all(guard.expr.xreplace(bound) is sympy.true for guard in env.guards)
    except (ZeroDivisionError, AssertionError):  # torch's Mod asserts that its operands are not negative
        return False


def _dimensions(x: Any) -> list[Any]:
    if not isinstance(x, torch.Tensor):
        return [x]
    steps = [stride for size, stride in zip(x.shape, x.stride()) if not isinstance(size, int) or size > 1]
    return [*x.shape, *steps, x.storage_offset()]
