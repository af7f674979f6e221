"""The table of patterns. A pattern writes the steps that a pass looks for, or a near miss of them."""

from collections.abc import Callable
from dataclasses import dataclass

from fxproof.corpus.programs.builder import Builder, Value

Write = Callable[[Builder], Value]


@dataclass(frozen=True)
class Pattern:
    write: Write
    passes: tuple[str, ...]


PATTERNS: list[Pattern] = []


def pattern(first_pass: str, *other_passes: str, weight: int = 1) -> Callable[[Write], Write]:
    """Adds a function to the patterns that programs are drawn from, aimed at the named passes.

    A pattern of many variants deserves a greater `weight`, which is how many times as often it is drawn.
    """

    def register(write: Write) -> Write:
        PATTERNS.extend([Pattern(write, (first_pass, *other_passes))] * weight)
        return write

    return register
