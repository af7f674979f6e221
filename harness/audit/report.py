"""One run of `fxproof audit`: collects or reads the record, writes the files, and prints what was asked for."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rich.text import Text

from fxproof.harness.audit import terminal
from fxproof.harness.audit.baseline import stopped
from fxproof.harness.audit.page import page
from fxproof.harness.audit.questions import nodes_asked, without_remarks
from fxproof.harness.audit.record import BadInput, Record, check_writable
from fxproof.harness.audit.rows import entries_of, rows_of
from fxproof.harness.audit.targets import record_of
from fxproof.harness.files import write_whole

NO_GRAPH = "nothing was audited: no function was compiled with torch.compile, and optimize was not called"


class View(NamedTuple):
    why: str | None
    passes: list[str]
    everything: bool
    obligation: bool
    smtlib: bool
    facts: bool


class Outputs(NamedTuple):
    json: Path | None
    html: Path | None


def run(
    target: Path | None, args: Sequence[str], contract: str | None, view: View, files: Outputs, baseline: Path | None
) -> int:
    """Returns the exit status."""
    for path in filter(None, files):
        check_writable(path, as_record=path is files.json)
    if files.html and files.html.resolve() in (x.resolve() for x in (target, baseline, files.json) if x):
        raise BadInput(f"the page would overwrite {files.html}")
    old = Record.load(baseline) if baseline else None
    json, html = (path and path.absolute() for path in files)  # the script may change the working folder

    record = record_of(target, args, contract)
    rows = rows_of(entries_of(record))
    lost = stopped(old, record) if old else []
    if json and not (lost and baseline and json.exists() and json.samefile(baseline)):
        record.save(json)
    if html:
        write_whole(html, page(record, rows))

    source = [files.json] if json and not lost else [target, *["--"] * bool(args), *args] if target else []
    command = " ".join(
        ["fxproof audit {}", *(shlex.quote(str(x)).replace("{", "{{").replace("}", "}}") for x in source)]
    )
    if record.graphs:
        terminal.show(_lines(record, view, command))
    if baseline:
        terminal.show(terminal.regressions(lost, str(baseline)))
    if problem := record.failure or (not record.graphs and NO_GRAPH):
        raise BadInput(problem)
    return 1 if lost else 0


def _lines(record: Record, view: View, command: str) -> Iterator[Text | str]:
    entries = entries_of(record)
    _check_passes(view.passes, {entry.remark.pass_name for entry in entries})
    asked = nodes_asked(record, view.why) if view.why else None
    wanted = None if asked is None else {id(node) for _, node in asked}
    rows = rows_of(
        entry
        for entry in entries
        if (wanted is None or id(entry.node) in wanted) and (not view.passes or entry.remark.pass_name in view.passes)
    )
    if asked or view.obligation or view.smtlib:
        near = [row for row in rows if row.is_skip or row.is_applied]
        is_one_node = len({node.name for _, node in asked or ()}) == 1
        shown = rows if view.everything or is_one_node or not near else near
        prose = terminal.commented if view.smtlib else iter
        for row in shown:
            yield from prose(terminal.details(record, row, obligation=view.obligation))
            yield from [terminal.smtlib(row)] * view.smtlib
        rest = [*without_remarks(asked or [], name_graphs=len(record.graphs) > 1)]
        rest += [f"--all also shows {len(rows) - len(shown)} false at the traced sizes"] * (shown != rows)
        rest = rest or [f"{' and '.join(view.passes) or 'the passes'} proposed nothing here"] * (not rows)
        yield from prose([""] * bool(rest and shown) + rest)
    elif not view.facts:
        yield from terminal.overview(record, rows, command, everything=view.everything, whole=bool(view.passes))
    for graph in record.graphs if view.facts else ():
        if asked is None or any(graph is x for x, _ in asked):
            yield from terminal.facts(graph, wanted)


def _check_passes(passes: list[str], recorded: set[str]) -> None:
    """A record may hold passes that are not ours, or not loaded."""
    if unknown := [name for name in passes if name not in recorded]:
        from fxproof.passes.registry import selected

        selected(unknown)
