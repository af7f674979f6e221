"""Answers `--why`: finds the nodes that it means, and says what became of each."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator
from pathlib import PurePath

from fxproof.harness.audit.record import APPLIED, BadInput, Graph, Node, Record


def _is_same_file(asked: str, recorded: str) -> bool:
    a, b = (PurePath(path).parts for path in (asked, recorded))
    return bool(a and b) and (a[-len(b) :] == b or b[-len(a) :] == a)


def nodes_asked(record: Record, question: str) -> list[tuple[Graph, Node]]:
    nodes = [(graph, node) for graph in record.graphs for node in graph.nodes]
    if place := re.fullmatch(r"(.+):(\d{1,9})", question):
        file, line = place[1], int(place[2])
        files = {name for name in {node.file for _, node in nodes} if _is_same_file(file, name)}
        if found := [(graph, node) for graph, node in nodes if node.file in files and node.line == line]:
            return found
        if not files:
            known = ", ".join(sorted({node.file for _, node in nodes} - {""})) or "no file"
            raise BadInput(f"no node comes from {file}; they come from {known}")
        lines = sorted({node.line for _, node in nodes if node.file in files}, key=lambda k: abs(k - line))
        nearest = ", ".join(map(str, sorted(lines[:3])))
        raise BadInput(f"no node comes from {question}; the nearest lines with nodes are {nearest}")
    name = question.removeprefix("%")
    if found := [(graph, node) for graph, node in nodes if node.name == name]:
        return found
    close = difflib.get_close_matches(name, {node.name for _, node in nodes})
    hint = f"did you mean {' or '.join(close)}?" if close else "--facts lists the nodes"
    raise BadInput(f"no graph has a node named {name!r}; {hint}")


def without_remarks(asked: list[tuple[Graph, Node]], *, name_graphs: bool) -> Iterator[str]:
    """What became of the nodes that no pass proposed anything for, once for each op and fate."""
    fates: dict[tuple[str, str], list[str]] = {}
    for graph, node in asked:
        if any(remark.node == node.name for remark in graph.remarks):
            continue
        fate = "is still there: no rule matched it"
        if node.removed:
            folds = (
                x for x in graph.remarks if x.outcome == APPLIED and any(y.name == node.name and y.op for y in x.before)
            )
            fate = next(
                (f"was removed by {x.pass_name} at {x.node}" for x in folds), "was removed, since nothing used it"
            )
        where = " ".join(filter(None, (node.source, f"in {graph.name}" * name_graphs)))
        fates.setdefault((f"({node.op}{where and ', '}{where})", fate), []).append(node.name)
    for (what, fate), (first, *others) in fates.items():
        yield f"{first} {what} {fate}" + (f"; the same for {len(others)} more" if others else "")
