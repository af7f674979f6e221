"""Builds a program one step at a time. Each step runs at two sizes as it is added, so every program is valid."""

from __future__ import annotations

import random
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from fxproof.corpus.programs.arguments import DTYPES, FLOATS, filled
from fxproof.corpus.programs.program import Input, Layout, Sizes, Stage, namespace, split

T = TypeVar("T")
Size = int | str | None  # a number, a symbol's name, or None for any other expression

SYMBOLS = ("n", "m", "k")
_GROWTH = {"n": 4, "m": 6, "k": 3}  # from the traced sizes to the second ones
_MOST_ELEMENTS = 40_000
_ODD_LAYOUTS: tuple[Layout, ...] = ("transposed", "transposed", "channels_last", "strided", "offset", "expanded")


class Misfit(Exception):
    """The step does not run on these operands."""


@dataclass(frozen=True)
class Value:
    """A tensor of the program. It formats as its variable."""

    name: str
    dtype: torch.dtype
    shape: tuple[Size, ...]

    def __repr__(self) -> str:
        return self.name

    @property
    def rank(self) -> int:
        return len(self.shape)

    def size(self, dim: int) -> str:
        return f"{self}.shape[{dim}]"

    @property
    def sizes(self) -> list[str]:
        return [self.size(dim) for dim in range(self.rank)]


def listed(items: Iterable[object]) -> str:
    return f"[{', '.join(map(str, items))}]"


class Sketch:
    """Runs steps on sample arguments, to learn their dtypes and shapes."""

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = [sizes, {name: size + _GROWTH.get(name, 2) for name, size in sizes.items()}]
        self._scopes = [namespace(torch.device("cpu")) for _ in self._sizes]
        self._symbols = {(size, self._sizes[1][name]): name for name, size in sizes.items()}
        self._rng = random.Random(0)

    def bind(self, given: Input) -> None:
        for scope, sizes in zip(self._scopes, self._sizes):
            scope[given.name] = filled(given, sizes, "ordinary", self._rng)
        if given.dtype == torch.bool:  # so that the size of what a mask selects passes for no number and no symbol
            _, second = (scope[given.name].fill_(True) for scope in self._scopes)
            second.as_strided([min(second.numel(), 1)], [1]).fill_(False)

    def run(self, step: str) -> None:
        name, expression = split(step)
        code = compile(expression, "<step>", "eval")
        for scope in self._scopes:
            try:
                with warnings.catch_warnings(action="ignore"):
                    result = eval(code, scope)
            except Exception as error:  # shrinking may put anything in an operand's place
                raise Misfit(step) from error
            if isinstance(result, torch.Tensor) and result.numel() > _MOST_ELEMENTS:
                raise Misfit(step)
            if name:
                scope[name] = result

    def value(self, name: str) -> Value:
        first, second = (scope[name] for scope in self._scopes)
        if not isinstance(first, torch.Tensor) or first.dim() != second.dim():
            raise Misfit(name)
        shape = tuple(a if a == b else self._symbols.get((a, b)) for a, b in zip(first.shape, second.shape))
        return Value(name, first.dtype, shape)


class Builder:
    """What a pattern writes its steps with. Earlier options of every choice are the simpler ones."""

    def __init__(self, draw: Callable[[int], int], sizes: Sizes, stage: Stage, dtypes: Sequence[torch.dtype]) -> None:
        self._draw, self._sketch = draw, Sketch(sizes)
        self.stage, self.dtypes = stage, dtypes
        self.inputs: list[Input] = []
        self.steps: list[str] = []
        self.values: list[Value] = []

    def pick(self, *options: T) -> T:
        if not options:
            raise Misfit("nothing to pick from")
        return options[self._draw(len(options))] if len(options) > 1 else options[0]

    def one_in(self, count: int) -> bool:
        return self._draw(count) == count - 1

    def shuffled(self, items: Iterable[T]) -> list[T]:
        left = list(items)
        return [left.pop(self.pick(*range(len(left)))) for _ in range(len(left))]

    def dtype(self, among: Sequence[torch.dtype] = DTYPES) -> torch.dtype:
        common = [dtype for dtype in (torch.float32, torch.float32, torch.int64) if dtype in among]
        return self.pick(*common, *(dtype for dtype in among if dtype in self.dtypes))

    def dim(self, value: Value) -> int:
        return self.pick(*range(value.rank))

    def axis(self, value: Value, dim: int) -> int:
        """`dim`, counted from either end."""
        return dim - value.rank if self.one_in(4) else dim

    def scalar(self, dtype: torch.dtype) -> str:
        whole = ["2", "1", "0", "-1", "3", "300", "True", str(2**29)]
        real = ["0.5", "1.0", "0.0", "-0.0", "0.1", "1e-8", "1e5", "inf", "nan"]
        return self.pick(*whole, *(real if dtype in FLOATS or self.one_in(4) else []))

    def attempt(self, write: Callable[[], T]) -> T | None:
        """Calls `write`, and takes its steps back if one of them does not fit."""
        counts = len(self.inputs), len(self.steps), len(self.values)
        try:
            return write()
        except Misfit:
            del self.inputs[counts[0] :], self.steps[counts[1] :], self.values[counts[2] :]
            return None

    def let(self, *spellings: str) -> str:
        """Adds one of these expressions, whose result is not a tensor, and returns its variable."""
        name = f"v{len(self.steps)}"
        self.do(f"{name} = {self.pick(*spellings)}")
        return name

    def emit(self, *spellings: str) -> Value:
        """Adds one of these expressions as a step."""
        return self.adopt(self.let(*spellings))

    def adopt(self, name: str) -> Value:
        """Makes the tensor in a variable available to later steps."""
        self.values.append(self._sketch.value(name))
        return self.values[-1]

    def do(self, step: str) -> None:
        self._sketch.run(step)
        self.steps.append(step)

    def size(self, *options: int | str) -> int | str:
        return self.pick(*options)

    def shape(self, least_rank: int = 0) -> list[int | str]:
        rank = self.pick(*(rank for rank in (2, 2, 2, 1, 1, 3, 3, 2, 1, 3, 4, 0) if rank >= least_rank))
        return [self.size(SYMBOLS[dim % 3], SYMBOLS[dim % 3], *SYMBOLS, 1, 4, 2) for dim in range(rank)]

    def input(self, dtype: torch.dtype, shape: Sequence[Size], below: Size = None) -> Value:
        """A new input. A size that no input can have becomes 1, which broadcasts."""
        layout = self.pick(*_ODD_LAYOUTS) if shape and self.one_in(4) else "contiguous"
        sizes = tuple(1 if size is None else size for size in shape)
        return self.adopt(self._add(dtype, sizes, layout, below))

    def int_input(self) -> str:
        return self._add(None, (self.pick(*SYMBOLS),))

    def _add(self, *description: Any) -> str:
        self.inputs.append(Input(f"x{len(self.inputs)}", *description))
        self._sketch.bind(self.inputs[-1])
        return self.inputs[-1].name

    def tensor(self, among: Sequence[torch.dtype] = DTYPES, least_rank: int = 1) -> Value:
        """A recent value that fits, or else a new input."""
        fitting = [value for value in reversed(self.values) if value.dtype in among and value.rank >= least_rank]
        if fitting and not self.one_in(5):
            return self.pick(fitting[0], fitting[0], *fitting[:4])
        return self.input(self.dtype(among), self.shape(least_rank))

    def like(self, value: Value, dtype: torch.dtype | None = None, *, exactly: bool = False) -> Value:
        """Another operand for `value`. Unless `exactly`, it sometimes broadcasts or has another dtype."""
        shape = list(value.shape)
        if dtype is None:
            dtype = self.dtype() if not exactly and self.one_in(6) else value.dtype
        if not exactly and self.one_in(4):
            shape = self.pick(shape[1:], [self.pick(size, 1) for size in shape], [], ["k", *shape][-4:])
        if exactly and None in shape:
            return self.cast(self.emit(f"{value}.flip(0)"), dtype)
        same = [old for old in self.values if old != value and (old.dtype, list(old.shape)) == (dtype, shape)]
        return self.pick(*same) if same and None not in shape and self.one_in(3) else self.input(dtype, shape)

    def mask(self, value: Value) -> Value:
        if self.one_in(3):
            return self.emit(f"{value} {self.pick('>', '<=', '!=')} {self.pick('0', '1')}")
        return self.like(value, torch.bool)

    def cast(self, value: Value, dtype: torch.dtype) -> Value:
        if self.stage == "dynamo":
            return self.emit(f"{value}.to({dtype})", f"{value}.to(dtype={dtype})")
        convert = f"prims.convert_element_type({value}, {dtype})"
        return self.emit(convert, convert, f"{value}.to({dtype})", f"aten._to_copy({value}, dtype={dtype})")

    def slice(self, value: Value, dim: int, start: object, end: object, step: int = 1) -> Value:
        bounds = ":".join("" if bound is None else str(bound) for bound in [start, end, step][: 2 + (step != 1)])
        indexed = f"{value}[{':, ' * dim}{bounds}{'' if dim else ','}]"
        if self.stage == "dynamo":
            return self.emit(indexed)
        called = f"aten.slice({value}, {self.axis(value, dim)}, {start}, {end}{f', {step}' if step != 1 else ''})"
        return self.emit(called, called, indexed)

    def constant(self, value: Value, fill: object) -> Value:
        """A tensor of `fill`s that broadcasts with `value`, and mostly has its dtype."""
        dtype = self.dtype() if self.one_in(5) else value.dtype
        shape = self.pick(f"{value}.shape", "[]", f"{value}.shape", "[1]", f"[2, *{value}.shape]")
        options = f"dtype={dtype}, device=device"
        spellings = [f"torch.full({shape}, {fill}, {options})", f"torch.full_like({value}, {fill})"]
        if name := {"0": "zeros", "1": "ones"}.get(str(fill)):
            spellings += [f"torch.{name}_like({value})", f"torch.{name}({shape}, {options})"] * 2
        return self.emit(*spellings, f"aten.scalar_tensor({fill}, {options})")

    def iota(self, length: object, start: object = 0, step: int = 1) -> Value:
        options = "dtype=torch.int64, device=device"
        bounds = length if (start, step) == (0, 1) else f"{start}, {start} + {step} * ({length}), {step}"
        arange = f"torch.arange({bounds}, {options})"
        if self.stage == "dynamo":
            return self.emit(arange)
        iota = f"prims.iota({length}, start={start}, step={step}, {options}, requires_grad=False)"
        return self.emit(iota, arange, iota)
