"""Runs of pytest on small suites. Most stay in this process, by `pytest.main`, so that torch is imported once."""

import subprocess
import sys
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fxproof.harness.hooks.known import Known, read_known

pytestmark = pytest.mark.no_verify_rewrites

HEAD = """
import pytest
import torch
from watching import aten, bypass, trace

def drop(graph, op):
    bypass(graph, op)

def right():
    drop(trace(lambda x: x.clone().sin(), (3,)).graph, aten.clone.default)

def wrong():
    drop(trace(lambda x: x.neg().sin(), (3,)).graph, aten.neg.default)

def doubtful():
    drop(torch.fx.symbolic_trace(lambda x: torch.neg(x)).graph, torch.neg)
"""
WATCHED = "from fxproof.harness import watched\nwatched(drop)\n"
CASES = Path(__file__).parents[1] / "cases"


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    """Writes a suite, and returns its exit status and output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "pytest.ini").write_text("[pytest]")

    def run_suite(body, *options, head=HEAD + WATCHED):
        sys.modules.pop("test_suite", None)
        (tmp_path / "test_suite.py").write_text(head + textwrap.dedent(body))
        status = pytest.main(["--verify-rewrites", "-p", "no:cacheprovider", "--assert=plain", "-rA", *options])
        return status, capsys.readouterr().out

    return run_suite


def test_only_the_test_that_made_a_wrong_rewrite_fails(run, tmp_path):
    status, out = run("""
        def test_right(): right()
        def test_wrong(): wrong()
        def test_doubtful(): doubtful()
    """)
    assert status == 1
    assert "FAILED test_suite.py::test_wrong" in out and "1 failed, 2 passed" in out
    (reproducer,) = (tmp_path / "fxproof-reproducers").glob("repro_*.py")
    assert "counterexample:" in out and str(reproducer) in out
    assert ["test_suite.drop", "3", "1", "0", "1", "1"] in [line.split() for line in out.splitlines()]
    assert "unknown, malformed: 1" in out


def test_an_unknown_fails_only_when_asked(run):
    suite = "def test_doubtful(): doubtful()"
    assert run(suite)[0] == 0
    assert run(suite, "--fail-on-unknown")[0] == 1


def test_fixtures_skips_failures_and_collection_hide_no_wrong_rewrite(run):
    status, out = run("""
        wrong()
        @pytest.fixture
        def before(): wrong()
        @pytest.fixture
        def after():
            yield
            wrong()
        def test_before(before): pass
        def test_after(after): pass
        def test_skips():
            wrong()
            pytest.skip()
        def test_fails():
            wrong()
            pytest.fail("its own reason")
    """)
    assert status == 1 and "3 failed, 1 passed, 2 errors" in out
    assert "while the tests were being collected" in out
    assert "its own reason" in out and "Captured fxproof call" in out
    assert "5 refuted" in out


def test_a_run_that_saw_no_graph_fails(run):
    status, out = run("def test_nothing(): pass", "--junitxml=report.xml")
    assert status == 1 and "nothing was verified" in out
    assert "nothing was verified" in ElementTree.parse("report.xml").find(".//error").text
    assert run("def test_nothing(): pass", "--collect-only")[0] == 0


def test_markers_accept_findings_or_opt_out(run):
    status, out = run("""
        @pytest.mark.known_rewrites("drop")
        def test_known(): wrong()
        @pytest.mark.known_rewrites("another_pass")
        def test_not_known(): wrong()
        @pytest.mark.known_rewrites
        def test_fixed(): right()
        @pytest.mark.no_verify_rewrites
        def test_unwatched(): wrong()
    """)
    assert status == 1 and "FAILED test_suite.py::test_not_known" in out and "1 failed, 3 passed" in out
    assert "2 refuted, 0 unknown (1 accepted as known)" in out
    stale = [line for line in out.splitlines() if line.startswith("stale")]
    assert len(stale) == 2 and "test_not_known" in stale[0] and "test_fixed" in stale[1]


def test_the_checked_in_list_accepts_findings_and_its_stale_entries_are_reported(run, tmp_path):
    entries = "\ufeff# why\r\ndrop  test_suite.py::test_wrong  # a comment\r\ndrop *::test_right\r\nother gone.py\r\n"
    (tmp_path / "known-rewrites.txt").write_bytes(entries.encode())
    status, out = run("""
        @pytest.mark.parametrize("k", ["a b"])
        def test_wrong(k): wrong()
        def test_right(): right()
    """)
    assert status == 0
    assert [line for line in out.splitlines() if line.startswith("stale")] == [
        "stale known finding: drop (known-rewrites.txt:3): it no longer fires",
        "stale known finding: other (known-rewrites.txt:4): no test that it names ran",
    ]
    assert run("", "--known-rewrites=missing.txt")[0] == pytest.ExitCode.USAGE_ERROR


@given(st.text(st.characters(categories=["L", "N", "P"], exclude_characters="*#"), min_size=1))
def test_an_entry_covers_its_own_test_and_no_longer_name(parameter):
    entry = Known("drop", f"t.py::test[{parameter}]", "")
    assert entry.covers_test(f"t.py::test[{parameter}]")
    assert not entry.covers_test(f"t.py::test[x{parameter}]")
    assert Known("drop", "t.py::test", "").covers_test(f"t.py::test[{parameter}]")
    assert not Known("drop", "t.py::test", "").covers_test(f"t.py::test_{parameter}")


def test_a_list_that_is_not_utf8_is_refused(tmp_path):
    (tmp_path / "list").write_text("drop", encoding="utf-16")
    with pytest.raises(ValueError, match="UTF-8"):
        read_known(tmp_path / "list", tmp_path)


def test_the_ini_option_names_a_pass(run):
    suite = "def test_wrong(): wrong()"
    status, out = run(suite, "-o", "verify_passes=test_suite:drop", head=HEAD)
    assert status == 1 and "test_suite.drop: refuted" in out
    status, out = run("def test_right(): right()", "-o", "verify_passes=test_suite:dorp")
    assert status == 1 and "cannot watch the pass 'test_suite:dorp'" in out


def in_child(folder, *options):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-o", f"pythonpath={CASES}", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("options", [[], ["--verify-rewrites"]])
def test_the_plugin_leaves_importing_torch_and_z3_to_the_tests(options, tmp_path):
    (tmp_path / "test_light.py").write_text(
        "import sys\ndef test_light(request):\n"
        "    assert request.config.pluginmanager.has_plugin('fxproof')\n"
        "    assert not {'torch', 'z3'} & sys.modules.keys()\n"
    )
    assert "1 passed" in in_child(tmp_path, *options).stdout


def test_xdist_gives_one_summary_and_junit_holds_the_finding(tmp_path):
    """The conftest loads torch_npu's passes before the hooks exist, and leaves none of them in sys.modules."""
    (tmp_path / "conftest.py").write_text(
        "import os\nif 'PYTEST_XDIST_WORKER' in os.environ:\n"
        "    from fxproof.corpus import torch_npu\n    torch_npu.passes()\n"
    )
    (tmp_path / "test_suite.py").write_text(
        HEAD + "from fxproof.corpus import torch_npu\n"
        "@pytest.mark.parametrize('fn', [torch.abs, torch.reciprocal])\n"
        "def test_fold(fn): torch_npu.passes()['fold_four_op_pass'](trace(lambda x: fn(x + 0), (3,)).graph)\n"
    )
    child = in_child(tmp_path, "--verify-rewrites", "-n", "2", "--junitxml=report.xml")
    assert child.returncode == 1, child.stdout
    assert child.stdout.count("2 rewrites in 2 graphs: 1 proved, 0 rounding-only, 1 refuted") == 1
    cases = {case.get("name"): case for case in ElementTree.parse(tmp_path / "report.xml").iter("testcase")}
    assert "torch_npu.fold_four_op_pass: refuted" in cases["test_fold[reciprocal]"].find("failure").text
    assert cases["test_fold[abs]"].find(".//property").attrib == {"name": "rewrites proved", "value": "1"}
