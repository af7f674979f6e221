"""The record as text. Whatever comes from the user's code is `Text`, which rich never reads as markup."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import groupby, zip_longest

from rich.console import Console
from rich.text import Text

from fxproof.harness.audit.baseline import Stopped
from fxproof.harness.audit.record import FALSE_AS_TRACED, Graph, Record
from fxproof.harness.audit.rows import Row, by_pass, by_unlock, counted, gain, size

FIRST_ROWS = 6
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def show(lines: Iterable[Text | str]) -> None:
    """Long lines are left to the terminal, so that they can be pasted and searched."""
    console = Console(soft_wrap=True)
    for line in lines:
        text = Text.assemble(line)
        text.plain = _CONTROL.sub("?", text.plain).encode(console.encoding, "backslashreplace").decode(console.encoding)
        console.print(text)


def _heading(text: str) -> Iterator[Text | str]:
    yield from ("", Text(text, "bold"))


def totals(record: Record, rows: list[Row]) -> Text:
    applied = size(row for row in rows if row.is_applied)
    before, after = (sum(getattr(graph, name) for graph in record.graphs) for name in ("nodes_before", "nodes_after"))
    return Text.assemble(
        (record.target and f"{record.target}: ", "bold"),
        (f"{counted(applied, 'fold')} applied", "bold green"),
        ", ",
        (f"{size(row for row in rows if row.is_skip):,} skipped", "bold yellow"),
        f"; {before:,} nodes down to {after:,} in {counted(len(record.graphs), 'graph')}",
    )


def pass_table(rows: list[Row]) -> Iterator[Text | str]:
    """In two columns, when it is long."""
    passes = by_pass(rows)
    half = (len(passes) + 1) // 2 if len(passes) > 4 else len(passes)
    columns = []
    for part in filter(None, (passes[:half], passes[half:])):
        width = max(len("pass"), *(len(name) for name, _, _ in part))
        cells = (Text(f"{name:{width}} {hits or '-':>7} {skips or '-':>7}") for name, hits, skips in part)
        columns.append([Text(f"{'pass':{width}} applied skipped", "bold"), *cells])
    yield from [""] * bool(passes)
    yield from (Text("   ").join(filter(None, line)) for line in zip_longest(*columns))


def title(row: Row) -> Text:
    count = len(row.entries)
    where = "  ".join(filter(None, (row.node.source, row.module and f"in {row.module}")))
    return Text.assemble(
        (row.remark.pass_name, "cyan"),
        " at ",
        (row.node.name, "bold"),
        f" (x{count})" * (count > 1),
        f"  {where}".rstrip(),
    )


def answer(row: Row) -> Text:
    remark = row.remark
    style = "bold red" if row.is_fault else "yellow" if row.is_skip else "green" if row.is_applied else "dim"
    part, witness = remark.part and f" [{remark.part}]", remark.witness and f", at {remark.witness}"
    return Text.assemble((remark.outcome, style), part, remark.reason and f": {remark.reason}", witness)


def _indented(depth: int, *parts: Text | str | tuple[str, str]) -> Text:
    return Text.assemble(" " * depth, *parts)


def _unlock(row: Row) -> Text:
    return Text.assemble((row.remark.unlock, "bold magenta"), "  ", (f"# {row.remark.unlock_at}", "dim"))


def _listed(rows: list[Row]) -> Iterator[Text]:
    for _, (first, *others) in groupby(rows, key=lambda row: answer(row).plain):
        yield _indented(2, answer(first))
        yield from (_indented(4, title(row)) for row in (first, *others))


def overview(record: Record, rows: list[Row], command: str, *, everything: bool, whole: bool) -> Iterator[Text | str]:
    """One screen. `whole` lists every row but those false at the traced sizes, and `everything` those too."""
    whole |= everything
    yield totals(record, rows)
    yield from pass_table(rows)
    unlocks = by_unlock(rows)
    faults = [row for row in rows if row.is_fault]
    others = [row for row in rows if row.is_skip and not row.remark.unlock and not row.is_fault]
    shown: list[Row] = []

    def first(some: list[Row], most: int) -> list[Row]:
        chosen = some if whole else some[: min(most, FIRST_ROWS - len(shown))]
        shown.extend(chosen)
        return chosen

    if chosen := first(faults, 2):
        yield from (*_heading("Faults"), *_listed(chosen))
    for group in unlocks if whole else unlocks[:3]:
        if chosen := first(group, 2):
            lead = Text(f"This unlocks {counted(gain(group), 'fold')}: ", "bold")
            yield ""
            yield from (lead + _unlock(group[0]), *_listed(chosen))
    if chosen := first(others, FIRST_ROWS):
        yield from (*_heading("Other skips" if unlocks else "Skipped"), *_listed(chosen))
    false = [row for row in rows if row.remark.outcome == FALSE_AS_TRACED and not row.is_skip]
    if whole and (applied := [row for row in rows if row.is_applied]):
        yield from (*_heading("Applied"), *(_indented(2, title(row)) for row in applied))
    if everything:
        if false:
            yield from (*_heading("False even at the traced sizes"), *_listed(false))
        return
    yield ""
    more = size(row for row in rows if row.is_skip or row.is_fault) - size(shown)
    hidden = [f"{counted(more, 'more skip')}"] * bool(more)
    hidden += [f"{counted(size(false), 'proposal')} false at the traced sizes"] * bool(false)
    if hidden:
        yield Text(f"--all also lists {' and '.join(hidden)}.", "dim")
    if example := next((row.node.name for row in (*shown, *rows)), None):
        yield Text(f"Ask about a node or a FILE:LINE: {command.format(f'--why {example}')}", "dim")


def details(record: Record, row: Row, *, obligation: bool) -> Iterator[Text | str]:
    graph, node, remark = row.entries[0]
    yield from ("", title(row))
    fields: dict[str, list[Text] | list[str]] = {
        "code": [record.code(node)],
        "graph": [graph.name + (graph.test and f" of {graph.test}")] * (len(record.graphs) > 1),
        "before": [str(x) for x in remark.before if x.op],
        "after": [str(x) for x in remark.after if x.op] or [x.name for x in remark.after],
        "answer": [answer(row)],
        "holds if": [remark.condition] * (not remark.unlock),
        "unlock": [_unlock(row)] if remark.unlock else [],
        "also at": [
            ", ".join(dict.fromkeys(entry.node.name for entry in row.entries[1:9])) + ", ..." * (size([row]) > 9)
        ],
    }
    for label, lines in fields.items():
        for k, line in enumerate(filter(None, lines)):
            yield _indented(2, (f"{'' if k else label:9}", "dim"), line)  # type: ignore[arg-type]
    if obligation:
        asked = "Nothing was put to Z3." if remark.obligation is None else graph.obligations[remark.obligation].text
        yield from ("", *(f"  {line}".rstrip() for line in asked.splitlines()))


def commented(lines: Iterable[Text | str]) -> Iterator[str]:
    """So that SMT-LIB among them can be piped to `z3 -in`."""
    return (f"; {part}".rstrip() for line in lines for part in str(line).split("\n"))


def smtlib(row: Row) -> str:
    graph, _, remark = row.entries[0]
    if remark.obligation is None:
        return "; Nothing was put to Z3."
    return f"{graph.obligations[remark.obligation].smtlib.rstrip()}\n(reset)"


def facts(graph: Graph, wanted: set[int] | None) -> Iterator[Text | str]:
    """`wanted` has the ids of the nodes to list; None lists all that are left."""
    yield from _heading(f"Facts of {graph.name}")
    for x in graph.symbols:
        limits = " <= ".join(str(part) for part in (x.lowest, x.name, x.highest) if part is not None)
        traced, bound = f", traced at {x.traced}" * (x.traced is not None), x.bound_by and f", read from {x.bound_by}"
        yield f"  {x.name} is {x.means}: {limits}{traced}{bound}"
    yield from (f"  assume {premise}" for premise in graph.premises)
    for node in graph.nodes:
        if not node.removed if wanted is None else id(node) in wanted:
            yield _indented(2, str(node), ("  # " * bool(node.facts) + ", ".join(node.facts), "dim"))


def regressions(found: list[Stopped], baseline: str) -> Iterator[Text | str]:
    if not found:
        yield from ("", Text(f"Every fold of {baseline} still fires.", "green"))
        return
    yield from ("", Text(f"{counted(size(x.was for x in found), 'fold')} of {baseline} stopped:", "bold red"))
    for was, now, why in found:
        yield _indented(2, title(now or was))
        yield _indented(4, answer(now) if now else why)
        if now and now.remark.unlock:
            yield _indented(4, "unlock: ", _unlock(now))
