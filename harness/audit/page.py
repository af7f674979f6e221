"""The record as one self-contained HTML page. Its script builds the page from JSON, and only ever inserts text."""

from __future__ import annotations

from typing import Any

from jinja2 import Environment, PackageLoader

from fxproof.harness.audit.record import Record
from fxproof.harness.audit.rows import Row, by_pass, by_unlock, gain


def _tone(row: Row) -> str:
    return "fault" if row.is_fault else "skipped" if row.is_skip else "applied" if row.is_applied else "false"


def page(record: Record, rows: list[Row]) -> str:
    graphs = {id(graph): k for k, graph in enumerate(record.graphs)}
    positions = {id(row): k for k, row in enumerate(rows)}
    remarks = {id(remark): k for graph in record.graphs for k, remark in enumerate(graph.remarks)}
    data: dict[str, Any] = {
        "record": record.to_json(),
        "rows": [
            {
                "module": row.module,
                "tone": _tone(row),
                "entries": [(graphs[id(x.graph)], remarks[id(x.remark)]) for x in row.entries],
            }
            for row in rows
        ],
        "unlocks": [{"gain": gain(group), "rows": [positions[id(row)] for row in group]} for group in by_unlock(rows)],
        "passes": by_pass(rows),
    }
    templates = Environment(loader=PackageLoader(__package__), autoescape=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates.get_template("page.html").render(title=record.target, data=data)
