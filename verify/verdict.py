"""What the verifier answers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NoReturn, Protocol


class Status(StrEnum):
    PROVED = "proved"
    REFUTED = "refuted"
    UNKNOWN = "unknown"


class Contract(StrEnum):
    """When two floats count as equal."""

    EXACT = "exact"
    VALUE = "value"
    FAST = "fast"

    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        raise ValueError(f"unknown contract {value!r}; the contracts are {', '.join(cls)}")


class Part(StrEnum):
    """The parts of a rewrite's obligation."""

    SHAPE = "shape"
    VALUE = "value"
    DEFINED = "defined"
    LAYOUT = "layout"
    ALIAS = "alias"
    BOUND = "bound"


class Cause(StrEnum):
    """Why a verdict is unknown."""

    NO_MEANING = "no meaning"
    BUDGET = "out of budget"
    NOT_REPLAYED = "not replayed"  # the proof failed, and no run has shown a difference
    CONTRADICTION = "contradictory premises"
    MALFORMED = "malformed"  # a side cannot be traced, or a pass raised or left a broken graph
    ERROR = "internal error"


class Obligation(Protocol):
    """What was put to Z3. `str()` gives it as readable mathematics."""

    def smtlib(self) -> str:
        """A script that a stock `z3` answers `unsat`, at every check, when the verdict is proved."""


@dataclass(frozen=True)
class Counterexample:
    """Values at which a run showed a difference."""

    symbols: Mapping[str, int]
    inputs: tuple[Any, ...] | None = None

    def __str__(self) -> str:
        return ", ".join(f"{name} = {value}" for name, value in self.symbols.items())


@dataclass(frozen=True)
class Candidate:
    """Where Z3 suspects a difference. It refutes nothing until it is run."""

    symbols: Mapping[str, int]
    # (position of the input, index or None for every element, value)
    elements: tuple[tuple[int, tuple[int, ...] | None, bool | int | float], ...] = ()


@dataclass(frozen=True)
class Verdict:
    status: Status
    reason: str
    assumed: tuple[str, ...] = ()
    counterexample: Counterexample | None = None
    part: Part | None = None  # the part of the obligation that failed
    cause: Cause | None = None  # set when unknown
    candidates: tuple[Candidate, ...] = ()
    nodes: tuple[str, ...] = ()  # the names of the graph nodes that the verdict is about
    relied_on: tuple[str, ...] = ()  # the custom ops whose given meanings the proof used
    obligation: Obligation | None = field(default=None, repr=False, compare=False)

    @property
    def proved(self) -> bool:
        return self.status is Status.PROVED

    def __bool__(self) -> bool:
        """True only when proved, so that `if prove(...)` is safe."""
        return self.proved

    def __str__(self) -> str:
        assuming = f"\nassuming {' and '.join(self.assumed)}" if self.assumed else ""
        witness = f"\n{self.counterexample}" if self.counterexample else ""
        return f"{self.status}: {self.reason}{assuming}{witness}"
