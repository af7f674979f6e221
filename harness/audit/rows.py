"""Sorts and groups a record's remarks, for the terminal and the page alike."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from fxproof.harness.audit.record import APPLIED, FALSE_AS_TRACED, Graph, Node, Record, Remark

# Faults, then near misses. An outcome that is not listed comes after these.
_ORDER = (
    "error",
    "applied, refuted",
    "false for some size",
    "out of budget",
    "no meaning for this op",
    "not proved",
    "switched off",
    "not worthwhile",
    APPLIED,
    FALSE_AS_TRACED,
)


class Entry(NamedTuple):
    graph: Graph
    node: Node
    remark: Remark


@dataclass
class Row:
    """The same remark, on each layer and graph that repeats it."""

    entries: list[Entry]

    @property
    def remark(self) -> Remark:
        return self.entries[0].remark

    @property
    def node(self) -> Node:
        return self.entries[0].node

    @property
    def module(self) -> str:
        modules = dict.fromkeys(entry.node.module for entry in self.entries)
        if len(modules) > 1:
            modules = dict.fromkeys(re.sub(r"(?<![^.])\d+(?![^.])", "*", module) for module in modules)
        first, *others = modules
        return f"{first} and {len(others)} more" if others else first

    @property
    def is_skip(self) -> bool:
        return not self.is_applied and (self.remark.outcome != FALSE_AS_TRACED or bool(self.remark.unlock))

    @property
    def is_applied(self) -> bool:
        """Another's pass, under the pytest plugin, may have applied what is not proved: `applied, refuted`."""
        return self.remark.outcome.startswith(APPLIED)

    @property
    def is_fault(self) -> bool:
        return self.remark.outcome in ("error", "applied, refuted")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(rows: Iterable[Row]) -> int:
    return sum(len(row.entries) for row in rows)


def entries_of(record: Record) -> list[Entry]:
    return [Entry(graph, graph.named[remark.node], remark) for graph in record.graphs for remark in graph.remarks]


def grouped(entries: Iterable[Entry], key: Callable[[Entry], Hashable]) -> dict[Hashable, list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return groups


def _sameness(entry: Entry) -> Hashable:
    _, node, remark = entry
    reason = re.sub(r"_\d+\b", "", remark.reason)  # it may name a node of the layer
    return remark.pass_name, remark.outcome, remark.part, reason, remark.unlock, remark.unlock_at, node.source, node.op


def rows_of(entries: Iterable[Entry]) -> list[Row]:
    def nearness(row: Row) -> tuple[int, ...]:
        outcome = row.remark.outcome
        rank = _ORDER.index(outcome) if outcome in _ORDER else len(_ORDER)
        return not row.is_fault, not row.remark.unlock, rank, -len(row.entries)

    return sorted(map(Row, grouped(entries, _sameness).values()), key=nearness)


def gain(rows: Iterable[Row]) -> int:
    """Two passes that would remove the same node make one fold."""
    return len({id(entry.node) for row in rows for entry in row.entries})


def by_unlock(rows: Iterable[Row]) -> list[list[Row]]:
    """Most gain first."""
    groups = defaultdict(list)
    for row in rows:
        if row.remark.unlock:
            groups[row.remark.unlock, row.remark.unlock_at].append(row)
    return sorted(groups.values(), key=gain, reverse=True)


def by_pass(rows: Iterable[Row]) -> list[tuple[str, int, int]]:
    """Each pass with its hits and skips, the busiest first."""
    hits, skips = Counter[str](), Counter[str]()
    for row in rows:
        if row.is_skip or row.is_applied:
            (skips if row.is_skip else hits)[row.remark.pass_name] += len(row.entries)
    return sorted(((name, hits[name], skips[name]) for name in hits | skips), key=lambda x: (-x[1], -x[2], x[0]))
