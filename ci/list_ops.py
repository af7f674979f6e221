"""Writes docs/ops.md from the table of meanings."""

import textwrap
from collections import defaultdict
from pathlib import Path

from fxproof.verify._torch import OpOverload
from fxproof.verify.ops import effects
from fxproof.verify.ops.table import MEANINGS

PAGE = Path(__file__).parents[1] / "docs" / "ops.md"
FAMILIES = {
    "views": "Views",
    "copies": "Copies",
    "composites": "Ops defined by other ops",
    "factories": "Factories",
    "arithmetic": "Arithmetic",
    "functions": "Functions of floats",
    "logic": "Comparisons and bits",
    "choices": "Choices",
    "indexing": "Indexing",
    "scatters": "Scatters",
    "reductions": "Reductions",
    "statistics": "Variances and norms",
    "rows": "Scans, softmax and sorting",
    "products": "Matrix products",
    "windows": "Convolution and pooling",
    "scalars": "Sizes and Python numbers",
}
INTRODUCTION = """\
# Ops with a meaning

<!-- Written by `python ci/list_ops.py`. -->

The verifier can look inside these ops and their in-place forms. A name stands for the overloads in brackets, or for
its default one. A meaning may leave out some arguments, such as a complex dtype. Such a call is opaque: it equals only
the same call on equal operands. To add an op, see [meanings.md](meanings.md).
"""
WITHOUT = """\
## Ops without a meaning

These ops are known to be pure, as are ATen's other pointwise ops and attention without dropout. Two calls are equal
when their operands have equal elements and strides, and torch infers the layout of the result.

{pure}

Any other op may do anything to its operands. A rewrite must keep those calls, in their order.
"""


def _paragraph(names: list[str]) -> str:
    return textwrap.fill(", ".join(names), 120, break_on_hyphens=False)


def page() -> str:
    families: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for op, meaning in MEANINGS.items():
        package, _, family = meaning.compute.__module__.rpartition(".")
        if not meaning.given and package == effects.__package__:
            name, _, overload = str(op).rpartition(".") if isinstance(op, OpOverload) else (op.__name__, "", "default")
            families[family][name.removeprefix("aten.").replace("strided", "as_strided", name == "strided")] += [
                overload
            ]
    sections = [INTRODUCTION]
    for family in sorted(families, key=list(FAMILIES).index):
        names = sorted(families[family].items())
        entries = [f"`{name}`" + f" ({', '.join(sorted(own))})" * (own != ["default"]) for name, own in names]
        sections.append(f"## {FAMILIES[family]}\n\n{_paragraph(entries)}\n")
    pure = sorted(f"`{name.removeprefix('aten::')}`" for name in effects.PURE_KERNELS)
    return "\n".join([*sections, WITHOUT.format(pure=_paragraph(pure))])


if __name__ == "__main__":
    PAGE.write_text(page())
