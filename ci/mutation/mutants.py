"""The mutants of one source file, and a version of it with probes that tell which tests could notice each."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import libcst as cst
import libcst.matchers as m
from libcst.metadata import MetadataWrapper, PositionProvider
from mutmut.mutation.mutators import mutation_operators

PROBE = "_mutation_probe"
# The other operators of mutmut change text, or put None where it raises at once.
KINDS = {"number", "name", "assignment.augmented", "operator.unary", "keyword", "operator"}
OPERATORS = [(node_type, operator) for node_type, kind, operator in mutation_operators if kind in KINDS]


@dataclass(frozen=True)
class Mutant:
    name: str
    file: str
    function: str
    line: int
    span: tuple[int, int]
    old: str
    new: str
    probes: tuple[str, ...]
    """A test that sets off none of these cannot notice the mutant."""

    def applied_to(self, source: str) -> str:
        return source[: self.span[0]] + self.new + source[self.span[1] :]


def _is_condition(node: cst.CSTNode, parent: cst.CSTNode) -> bool:
    if isinstance(parent, cst.BooleanOperation):
        return node is parent.left or node is parent.right
    return isinstance(parent, cst.If | cst.IfExp | cst.CompIf | cst.While) and node is parent.test


def _neutral(node: cst.CSTNode) -> set[bool]:
    """The values that take a condition out of this node."""
    return {isinstance(node.operator, cst.And)} if isinstance(node, cst.BooleanOperation) else {False, True}


def _has_probe(node: cst.CSTNode, parent: cst.CSTNode) -> bool:
    holders = (cst.Lambda, "body"), (cst.For, "iter"), (cst.WithItem, "item"), (cst.Match, "subject")
    held = any(isinstance(parent, holder) and getattr(parent, field) is node for holder, field in holders)
    return held or _is_condition(node, parent) or isinstance(node, cst.SimpleStatementLine)


class _Reader(cst.CSTTransformer):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, file: str, module: cst.Module, source: str) -> None:
        self.file, self.module, self.source = file, module, source
        self.line_starts = [0, *(i + 1 for i, character in enumerate(source) if character == "\n")]
        self.path: list[cst.CSTNode] = []
        self.probes: dict[cst.CSTNode, str] = {}
        self.mutants: list[Mutant] = []

    def on_visit(self, node: cst.CSTNode) -> bool:
        parent = self.path[-1] if self.path else node
        self.path.append(node)
        if isinstance(node, cst.Annotation | cst.FormattedString | cst.MatchPattern | cst.Raise):
            return False
        in_function = any(isinstance(x, cst.FunctionDef | cst.Lambda) for x in self.path)
        if in_function and _has_probe(node, parent):
            self.probes[node] = f"{self.file}:{len(self.probes)}"
        if isinstance(node, cst.BaseExpression | cst.ComparisonTarget | cst.BaseSmallStatement | cst.BaseCompOp):
            for new, outcomes in self._changes(node, parent):
                self._add(node, new, outcomes)
        return True

    def _changes(self, node: Any, parent: cst.CSTNode) -> Iterator[tuple[str, str]]:
        """Each replacement, and the outcomes of the nearest probe (+ true, - false) at which it can matter."""
        code = self.module.code_for_node
        if not self._negates_a_condition(node, parent):
            for node_type, operator in OPERATORS:
                yield from ((code(new), "+-") for new in (operator(node) if isinstance(node, node_type) else ()))
        # A lost check is the likeliest way to a false proof, and mutmut has no operator for it.
        if _is_condition(node, parent):
            for value in sorted(
                _neutral(parent) - (_neutral(node) if isinstance(node, cst.BooleanOperation) else set())
            ):
                yield (f"(({code(node)}) or True)", "-") if value else (f"(({code(node)}) and False)", "+")
        if m.matches(node, m.Expr(m.Call() | m.Yield())):
            yield f"False and ({code(node)})", "+-"
        if m.matches(node, m.Call(m.Name("all") | m.Name("any"))):
            yield code(node.with_changes(func=cst.Name("any" if node.func.value == "all" else "all"))), "+-"

    def _negates_a_condition(self, node: cst.CSTNode, parent: cst.CSTNode) -> bool:
        """Whether mutmut would turn a condition round. A test that sees it forced either way sees that too."""
        if m.matches(node, m.ComparisonTarget(m.Equal() | m.NotEqual())):
            return _is_condition(parent, self.path[-3])
        if isinstance(node, cst.BaseCompOp):
            return _is_condition(self.path[-3], self.path[-4])
        return isinstance(node, cst.BooleanOperation) or (
            m.matches(node, m.UnaryOperation(m.Not())) and _is_condition(node, parent)
        )

    def _add(self, node: cst.CSTNode, new: str, outcomes: str) -> None:
        where = self.get_metadata(PositionProvider, node)
        start, end = (self.line_starts[at.line - 1] + at.column for at in (where.start, where.end))
        probe = next((self.probes[x] for x in reversed(self.path) if x in self.probes), None)
        self.mutants.append(
            Mutant(
                name=f"{self.file}#{len(self.mutants)}",
                file=self.file,
                function=".".join(x.name.value for x in self.path if isinstance(x, cst.FunctionDef | cst.ClassDef)),
                line=where.start.line,
                span=(start, end),
                old=self.source[start:end],
                new=f" {new} " if isinstance(node, cst.ComparisonTarget | cst.BaseCompOp) else new,
                probes=tuple(probe + outcome for outcome in outcomes) if probe else (),
            )
        )

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        self.path.pop()
        if (probe := self.probes.get(original_node)) is None:
            return updated_node
        if isinstance(updated_node, cst.SimpleStatementLine):
            call = cst.Expr(cst.parse_expression(f"{PROBE}({probe!r}, True)"))
            return updated_node.with_changes(body=[call, *updated_node.body])
        return cst.parse_expression(f"{PROBE}({probe!r}, ({self.module.code_for_node(updated_node)}))")


def read(package: Path, file: str) -> tuple[list[Mutant], str]:
    """The file's mutants, and its source with probes."""
    source = (package / file).read_text()
    wrapper = MetadataWrapper(cst.parse_module(source))
    reader = _Reader(file, wrapper.module, source)
    probed = wrapper.visit(reader).code
    return reader.mutants, probed
