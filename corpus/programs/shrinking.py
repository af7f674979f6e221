"""Makes a failing program smaller, step by step.

It edits the program and not the choices that drew it, as Hypothesis would: each try costs a trace, and this takes
tens of tries where that takes hundreds. It also works on a saved program, whatever the strategies have become.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count

import torch

from fxproof.corpus.programs.builder import Misfit, Sketch
from fxproof.corpus.programs.program import Input, Program, renamed, split, variables


def shrunk(program: Program, fails: Callable[[Program], bool]) -> Program:
    """A program that still `fails`, and that no single edit makes simpler."""
    tried = {repr(program)}

    def is_new_failure(candidate: Program) -> bool:
        if repr(candidate) in tried:
            return False
        tried.add(repr(candidate))
        return _sketched(candidate) is not None and fails(candidate)

    while simpler := next(filter(is_new_failure, map(Program.without_unused_inputs, _edits(program))), None):
        program = simpler
    tidy = _renumbered(program)
    return tidy if is_new_failure(tidy) else program


def _sketched(program: Program) -> Sketch | None:
    sketch, defined = Sketch(program.sizes), {given.name for given in program.inputs}
    try:
        for given in program.inputs:
            sketch.bind(given)
        for step in program.steps:
            name, expression = split(step)
            if not defined.issuperset(variables(expression)):
                return None
            sketch.run(step)
            defined.add(name or "")
    except Misfit:
        return None
    return sketch if program.outputs and defined.issuperset(program.outputs) else None


def _edits(program: Program) -> Iterator[Program]:
    """The boldest first. Each has fewer steps, outputs or oddities than `program`."""
    results = [name for name, _ in map(split, program.steps) if name]
    for name in results:
        candidate = _needed_for(replace(program, outputs=(name,)))
        if len(candidate.steps) < len(program.steps):
            yield candidate
    for position in reversed(range(len(program.steps))):
        yield from _without_step(program, position)
    for position in range(len(program.outputs)):
        yield replace(program, outputs=program.outputs[:position] + program.outputs[position + 1 :])
    for position, given in enumerate(program.inputs):
        for plainer in _plainer(given):
            yield replace(program, inputs=(*program.inputs[:position], plainer, *program.inputs[position + 1 :]))
    yield replace(program, final_outputs=True)
    yield replace(program, shared_symbols=True)
    yield replace(program, static=False)
    if program.stage in ("inductor", "export"):
        yield replace(program, stage="aten")


def _needed_for(program: Program) -> Program:
    """Without the steps that no output is computed from. That drops writes too, so it may no longer fail."""
    needed, kept = set(program.outputs), []
    for step in reversed(program.steps):
        if split(step)[0] in needed:
            needed.update(variables(step))
            kept.append(step)
    return replace(program, steps=tuple(reversed(kept)))


def _without_step(program: Program, position: int) -> Iterator[Program]:
    """The step's users get a new input in its place, or one of its operands."""
    name, expression = split(program.steps[position])
    rest = replace(program, steps=program.steps[:position] + program.steps[position + 1 :])
    yield replace(rest, outputs=tuple(output for output in rest.outputs if output != name))
    if name is None:
        return
    for operand in dict.fromkeys(variables(expression)):
        yield _with_names(rest, {name: operand})
    try:
        value = sketch.value(name) if (sketch := _sketched(program)) else None
    except Misfit:
        return
    if value:
        taken = {given.name for given in program.inputs}
        fresh = next(f"x{k}" for k in count() if f"x{k}" not in taken)
        unknown = next(iter(program.sizes), 4)
        given = Input(fresh, value.dtype, tuple(unknown if size is None else size for size in value.shape))
        yield _with_names(replace(rest, inputs=(*rest.inputs, given)), {name: fresh})


def _plainer(given: Input) -> Iterator[Input]:
    yield replace(given, layout="contiguous")
    if given.dtype is not None and given.below is None:
        yield replace(given, dtype=torch.float32)
    if len(given.shape) > 1:
        yield replace(given, shape=given.shape[1:])


def _with_names(program: Program, names: dict[str, str]) -> Program:
    return replace(
        program,
        inputs=tuple(replace(given, name=renamed(given.name, names)) for given in program.inputs),
        steps=tuple(renamed(step, names) for step in program.steps),
        outputs=tuple(renamed(output, names) for output in program.outputs),
    )


def _renumbered(program: Program) -> Program:
    results = [name for name, _ in map(split, program.steps) if name]
    names = {given.name: f"x{k}" for k, given in enumerate(program.inputs)}
    return _with_names(program, names | {name: f"v{k}" for k, name in enumerate(results)})
