import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[3]


def test_the_list_of_ops_is_current():
    script = runpy.run_path(str(ROOT / "ci" / "list_ops.py"))
    assert script["PAGE"].read_text() == script["page"](), "run `python ci/list_ops.py`"


def test_the_examples_of_meanings_are_real():
    custom, built_in = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "meanings.md").read_text(), re.DOTALL)
    exec(custom, {})
    assert built_in in (ROOT / "verify" / "ops" / "copies.py").read_text()
