"""Finds the folds of an earlier record that no longer fire."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

from fxproof.harness.audit.record import APPLIED, Node, Record
from fxproof.harness.audit.rows import Entry, Row, entries_of, grouped, rows_of

Key = Callable[[Record, Entry], Hashable]


class Stopped(NamedTuple):
    was: Row
    now: Row | None  # the skip that took its place
    why: str


def _line(record: Record, node: Node) -> Hashable:
    """By its text, so that it may move."""
    return node.op, node.file, record.code(node) or node.line


# From the surest sign that two remarks are about one fold to the weakest. None uses a node's name.
_KEYS: tuple[Key, ...] = (
    lambda record, e: (e.remark.pass_name, _line(record, e.node), e.node.module, e.node.value),
    lambda record, e: (e.remark.pass_name, _line(record, e.node), e.node.module),
    lambda record, e: (e.remark.pass_name, _line(record, e.node)),
    lambda _, e: (e.remark.pass_name, e.node.op, e.node.source),  # the line was edited
)
_EDITED_AND_MOVED: Key = lambda _, e: (e.remark.pass_name, e.node.op, e.node.module)  # noqa: E731


def _pair(key: Key, old: Record, olds: list[Entry], new: Record, news: list[Entry]) -> list[tuple[Entry, Entry]]:
    """Takes those with equal keys out of both lists."""
    waiting = grouped(reversed(news), lambda entry: key(new, entry))
    pairs = [(entry, found.pop()) for entry in olds if (found := waiting.get(key(old, entry)))]
    taken = {id(entry) for pair in pairs for entry in pair}
    for entries in (olds, news):
        entries[:] = [entry for entry in entries if id(entry) not in taken]
    return pairs


def stopped(old: Record, new: Record) -> list[Stopped]:
    folds, still = ([entry for entry in entries_of(r) if entry.remark.outcome == APPLIED] for r in (old, new))
    were_skips, skips = ([entry for entry in entries_of(r) if entry.remark.outcome != APPLIED] for r in (old, new))
    lost: list[tuple[Entry, Entry]] = []
    for key in (*_KEYS, _EDITED_AND_MOVED):
        _pair(key, old, folds, new, still)
        _pair(key, old, were_skips, new, skips)
        lost += _pair(key, old, folds, new, skips)
    return [*_now_skipped(lost), *_unmatched(old, folds, new)]


def _now_skipped(lost: list[tuple[Entry, Entry]]) -> Iterator[Stopped]:
    was = {id(now): before for before, now in lost}
    for row in rows_of(now for _, now in lost):
        yield Stopped(Row([was[id(entry)] for entry in row.entries]), row, "")


def _unmatched(old: Record, folds: list[Entry], new: Record) -> Iterator[Stopped]:
    """A fold counts as made while as many nodes of its op and line are removed as before, by whichever pass."""

    def nodes(record: Record) -> dict[Hashable, list[Node]]:
        lines: dict[Hashable, list[Node]] = {}
        for node in (node for graph in record.graphs for node in graph.nodes):
            lines.setdefault(_line(record, node), []).append(node)
        return lines

    before, after = nodes(old), nodes(new)
    for row in rows_of(folds):
        then, now = (lines.get(_line(old, row.node), []) for lines in (before, after))
        kept_then, kept_now = (sum(not node.removed for node in side) for side in (then, now))
        if kept_now > kept_then:
            yield Stopped(row, None, "the node is still there, and the pass proposed nothing for it")
        elif (fewer := sum(n.removed for n in then) - sum(n.removed for n in now)) > 0:
            why = "no graph has this node any more; if the code was meant to change, write the baseline again"
            yield Stopped(replace(row, entries=row.entries[:fewer]), None, why)
