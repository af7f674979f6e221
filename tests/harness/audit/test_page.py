"""The page, in headless Chromium. A script added to a copy of it plays the reader and reports in the title."""

import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from fxproof.harness.audit.page import page
from fxproof.harness.audit.record import Record
from fxproof.harness.audit.rows import entries_of, rows_of

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
MARKUP = "</script><script>document.body.remove()</script><img src=x onerror=alert(1)><!-- größe {{ 7*7 }}"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


def sample():
    return Record.load(Path(__file__).with_name("version_1.json"))


def browse(record, folder, actions):
    reader = f"""<script>
        const all = (selector) => [...document.querySelectorAll(selector)], text = (id) => $(id).textContent;
        const tab = (name) => all(`[data-tab=${{name}}]`)[0].click();
        const set = (id, value) => (($(id).value = value), $(id).dispatchEvent(typed));
        const typed = new Event("input", {{ bubbles: true }});
        const seen = {{}};
        {actions}
        document.title = JSON.stringify(seen);
    </script></body>"""
    file = folder / "audit.html"
    file.write_text(page(record, rows_of(entries_of(record))).replace("</body>", reader), encoding="utf-8")
    flags = [*FLAGS.split(), "disable-sync", f"user-data-dir={folder / 'profile'}", "dump-dom"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    run = subprocess.run([CHROMIUM, *(f"--{x}" for x in flags), file.as_uri()], capture_output=True, timeout=120)
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", run.stdout.decode(), re.DOTALL)[1]))


def test_a_reader_can_filter_choose_and_read_and_markup_stays_text(tmp_path):
    record = sample()
    record.target = record.sources["model.py"]["4"] = MARKUP
    for graph in record.graphs:
        for remark in graph.remarks:
            remark.reason += MARKUP
            remark.before[-1].args = MARKUP
    seen = browse(
        record,
        tmp_path,
        """
        seen.totals = text("totals");
        seen.outcomes = all("#view .badge").map((x) => x.textContent);
        set("outcome", "*");
        seen.everything = all("#view tbody tr").length;
        set("search", "layers.0 FOLD_MASKS");
        seen.filtered = all("#view tbody tr").length;
        all("#view tbody tr")[0].click();
        seen.detail = text("detail");
        seen.boxes = all("#detail svg").map((x) => x.querySelectorAll("rect").length);
        tab("source");
        seen.annotated = all(".line.marked, .note").map((x) => x.textContent);
        tab("passes");
        seen.passes = all("#view tbody tr")[0].textContent;
        tab("facts");
        seen.facts = text("view");
        seen.foreign = all("img, link, [src]").length + performance.getEntriesByType("resource").length;
        """,
    )
    assert seen["totals"] == "7applied2skipped24 → 16nodes1graph"
    assert seen["outcomes"] == ["false for some size"] * 2 + ["applied"] * 5
    assert (seen["everything"], seen["filtered"], seen["foreign"]) == (9, 1, 0)
    for part in (MARKUP, "tokens.size(1) = 513", "torch._check(tokens.size(1) <= 512)", "(i < 512) == True"):
        assert part in seen["detail"]
    assert len(seen["boxes"]) == 2
    assert all(seen["boxes"])
    assert seen["annotated"][0] == f"4{MARKUP}"
    assert "fold_masks at lt" in seen["annotated"][1]
    assert seen["passes"] == "cse30"
    assert "tokens.size(1)" in seen["facts"]


def test_ten_thousand_remarks_are_built_only_as_they_are_needed(tmp_path):
    record = sample()
    (graph,) = record.graphs
    remark = graph.remarks[0]
    graph.nodes = [replace(graph.named[remark.node], name=f"n{k}x", line=k + 1) for k in range(10_000)]
    graph.remarks = [replace(remark, node=node.name) for node in graph.nodes]
    del graph.named
    record.sources["model.py"] = {str(k + 1): f"x = step{k}(x)" for k in range(10_000)}
    seen = browse(
        record,
        tmp_path,
        """
        seen.count = text("count");
        seen.rows = [all("#view tbody tr").length];
        all(".more")[0].click();
        seen.rows.push(all("#view tbody tr").length);
        tab("source");
        seen.elements = all("*").length;
        set("search", "n9999x");
        seen.found = all("#detail h2")[0].textContent;
        seen.line = all(".line.marked").map((x) => x.textContent);
        """,
    )
    assert (seen["count"], seen["rows"]) == ("10,000 remarks", [200, 400])
    assert seen["elements"] < 2000
    assert "n9999x" in seen["found"]
    assert seen["line"] == ["10000x = step9999(x)"]
