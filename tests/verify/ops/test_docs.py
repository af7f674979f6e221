import runpy
from pathlib import Path

ROOT = Path(__file__).parents[3]


def test_the_list_of_ops_is_current():
    script = runpy.run_path(str(ROOT / "ci" / "list_ops.py"))
    assert script["PAGE"].read_text() == script["page"](), "run `python ci/list_ops.py`"
