import re
import runpy
from pathlib import Path

import pytest

from fxproof.passes import registry

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.no_verify_rewrites
def test_the_rule_in_the_manual_runs(tmp_path, monkeypatch):
    before = registry.fingerprint()
    monkeypatch.setattr(registry, "_rules", dict(registry._rules))
    script = tmp_path / "my_rules.py"
    script.write_text(re.search(r"```python\n(.*?)```", (DOCS / "rules.md").read_text(), re.DOTALL)[1])
    assert "aten.sub" in runpy.run_path(str(script))["gm"].code
    assert registry.fingerprint() != before


def test_the_manual_lists_every_pass():
    built_in = [r for r in registry.selected() if r.propose.__module__.startswith("fxproof.")]
    page = (DOCS / "passes.md").read_text()
    assert [name for r in built_in for name in (r.name, *r.also) if f"`{name}`" not in page] == []
