"""The Hypothesis strategy for programs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import hypothesis
import torch
from hypothesis import strategies as st

from fxproof.corpus.programs import shape_patterns, surroundings, value_patterns  # noqa: F401 (they fill PATTERNS)
from fxproof.corpus.programs.arguments import DTYPES
from fxproof.corpus.programs.builder import SYMBOLS, Builder, Value
from fxproof.corpus.programs.patterns import PATTERNS, Pattern
from fxproof.corpus.programs.program import Program, Stage, split, variables

_TRACED_SIZES = ((3, 5, 7), (6, 5, 3), (5, 8, 3), (9, 3, 6), (7, 12, 5))
# The passes of torch_npu that work on Dynamo's graphs.
_PRE_GRAD = {"cat_slice_cat_fold_pass", "pad_slice_fold", "dtype_optimal_pass"}
_BATCH = 100


@st.composite
def programs(
    draw: st.DrawFn,
    aims: Sequence[Pattern] = PATTERNS,
    stages: Sequence[Stage] = ("aten", "aten", "inductor"),
    dtypes: Sequence[torch.dtype] = DTYPES,
    evenly: bool = False,
) -> Program:
    """One of `aims` and at times a second pattern, in random surroundings. Repeat a stage to draw it more often.

    Hypothesis favours first options and near copies of earlier examples, and can shrink what it so chose. `evenly`
    gives that up, for a search in which running a program costs far more than drawing it.
    """
    rng = draw(st.randoms(use_true_random=evenly))
    aim, stage = rng.choice(aims), rng.choice(stages)
    if stage == "dynamo":
        aim = rng.choice([p for p in aims if _PRE_GRAD.intersection(p.passes)] or aims)
    sizes = dict(zip(SYMBOLS, rng.choice(_TRACED_SIZES)))
    b = Builder(rng.randrange, sizes, stage, dtypes)
    if b.one_in(3):
        b.attempt(lambda: surroundings.any_op(b, b.tensor()))
    result = _in_surroundings(b, aim)
    hypothesis.assume(result)
    if b.one_in(4):
        _in_surroundings(b, b.pick(*PATTERNS))
    options: dict[str, Any] = dict(static=b.one_in(5), shared_symbols=not b.one_in(4), final_outputs=not b.one_in(4))
    program = Program(tuple(b.inputs), tuple(b.steps), _outputs(b), sizes, stage, seed=rng.randrange(1000), **options)
    return replace(program.without_unused_inputs(), aim=aim.passes[program.seed // 4 % len(aim.passes)])


def _in_surroundings(b: Builder, aim: Pattern) -> Value | None:
    for _ in range(4):
        if result := b.attempt(lambda: aim.write(b)):
            break
    else:
        return None
    if b.one_in(5):
        earlier = [value for value in b.values if value != result] or [result]
        b.attempt(lambda: surroundings.write(b, b.pick(*earlier)))
    for _ in range(b.pick(1, 1, 0, 1, 2)):
        result = surroundings.consumer(b, result)
    return result


def _outputs(b: Builder) -> tuple[str, ...]:
    """The last result, most others that nothing reads, and at times one that something does."""
    read = {name for step in b.steps for name in variables(split(step)[1])}
    results = [value.name for value in b.values if value.name.startswith("v")]
    kept = [name for name in results[:-1] if name not in read and not b.one_in(8)]
    return (*kept, results[-1], *([b.pick(*results)] if b.one_in(8) else []))


def stream(seed: str, aims: Sequence[Pattern] = PATTERNS, **options: Any) -> Iterator[Program]:
    """Programs without end, each new; the same ones for the same seed. The options are those of `programs`."""
    seen: set[int] = set()
    for batch in count():
        drawn: list[Program] = []

        @hypothesis.seed(f"{seed}/{batch}")
        @hypothesis.settings(
            max_examples=_BATCH,
            phases=[hypothesis.Phase.generate],
            database=None,
            deadline=None,
            derandomize=False,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(st.just(drawn), programs(aims, evenly=True, **options))
        def collect(into: list[Program], program: Program) -> None:
            into.append(program)

        collect()
        for program in drawn:
            if (key := hash((program.inputs, program.source))) not in seen:
                seen.add(key)
                yield program
