"""A program is a few lines of Python over described inputs. Its `repr` is how it is saved."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, get_args

import torch

# Whose graph the passes see: make_fx's, the same made functional and decomposed as by Inductor, export's or Dynamo's.
Stage = Literal["aten", "inductor", "export", "dynamo"]
Layout = Literal["contiguous", "transposed", "channels_last", "strided", "offset", "expanded"]
LAYOUTS: tuple[Layout, ...] = get_args(Layout)
Sizes = Mapping[str, int]

_VARIABLE = re.compile(r"\b[xv]\d+\b")
_NUMBER = re.compile(r"(?<![\w.])-?\d+(\.\d+)?(e-?\d+)?")


@dataclass(frozen=True)
class Input:
    """A tensor, or with no dtype an int argument equal to `shape[0]`. A size is a number or a symbol's name."""

    name: str
    dtype: torch.dtype | None
    shape: tuple[int | str, ...]
    layout: Layout = "contiguous"
    below: int | str | None = None  # the elements are indices into a dim of this size


@dataclass(frozen=True)
class Program:
    inputs: tuple[Input, ...]
    steps: tuple[str, ...]
    outputs: tuple[str, ...]
    sizes: Sizes = field(default_factory=dict)  # the symbols' values when it is traced
    stage: Stage = "aten"
    static: bool = False  # traced with every size fixed
    shared_symbols: bool = True  # False: each size gets its own symbol, and guards tie them together
    final_outputs: bool = True  # False: something follows that can see the sign of a zero
    seed: int = 0  # picks the sizes and elements of its runs
    aim: str | None = field(default=None, compare=False, repr=False)  # the pass that it was drawn for

    @property
    def source(self) -> str:
        header = f"def program({', '.join(given.name for given in self.inputs)}):"
        return "\n    ".join([header, *self.steps, f"return {', '.join(self.outputs)},"])

    @cached_property
    def numbers(self) -> list[int | float]:
        """Those written in the steps, where a rewrite's truth is likely to turn."""
        return sorted({ast.literal_eval(found[0]) for step in self.steps for found in _NUMBER.finditer(step)})

    def function(self, device: torch.device) -> Callable[..., Any]:
        names = namespace(device)
        exec(compile(self.source, "<program>", "exec"), names)
        function: Callable[..., Any] = names["program"]
        return function

    def without_unused_inputs(self) -> Program:
        used = set(variables(" ".join([*self.steps, *self.outputs])))
        inputs = tuple(given for given in self.inputs if given.name in used)
        symbols = {size for given in inputs for size in (*given.shape, given.below)}
        return replace(self, inputs=inputs, sizes={name: n for name, n in self.sizes.items() if name in symbols})


def namespace(device: torch.device) -> dict[str, Any]:
    """What a step may name, besides variables."""
    modules = dict(torch=torch, aten=torch.ops.aten, prims=torch.ops.prims, F=torch.nn.functional)
    return dict(modules, inf=math.inf, nan=math.nan, device=device, __name__="program")


def variables(code: str) -> list[str]:
    return _VARIABLE.findall(code)


def renamed(code: str, names: Mapping[str, str]) -> str:
    return _VARIABLE.sub(lambda found: names.get(found[0], found[0]), code)


def split(step: str) -> tuple[str | None, str]:
    """The variable that a step assigns, if any, and its expression."""
    name, assigns, expression = step.partition(" = ")
    return (name, expression) if assigns else (None, step)
