import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import z3
from typer.testing import CliRunner

from fxproof.harness import auditing
from fxproof.harness.audit.record import Record
from fxproof.harness.cli import app
from fxproof.passes import registry

pytestmark = pytest.mark.no_verify_rewrites

SCRIPT = """\
import sys, torch
class Block(torch.nn.Module):
    def forward(self, h):
        h = torch.where(torch.arange(h.size(1)) < 512, h, 0).sin()  # [bold]größe[/] <script>
        return h[0 : h.size(0)].cos()[1:] * 1
model = torch.nn.Sequential()
model.layers = torch.nn.Sequential(Block(), Block())
@torch.compile(backend="eager", dynamic=True)
def f(tokens):
    return model(tokens).exp()
print("arguments", sys.argv[1:])
f(torch.ones(7, 5))
"""


def audit(*args):
    torch.compiler.reset()
    return CliRunner().invoke(app, ["audit", *map(str, args)], catch_exceptions=False)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    (folder / "model.py").write_text(SCRIPT, encoding="utf-8")
    run = audit(folder / "model.py", "--size", "3", "--json", folder / "a.json", "--", "--html", "x")
    return run, folder / "a.json"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_script_runs_unedited_and_its_skips_are_explained(first):
    run, _ = first
    assert run.exit_code == 0
    assert "arguments ['--size', '3', '--html', 'x']" in run.stdout
    assert "torch._check(tokens.size(1) <= 512)  # at the start of f (model.py:9)" in run.stdout
    assert "false for some size [value]: an element may differ, at tokens.size(1) = 513" in run.stdout
    assert re.search(r"fold_masks at \w+  model.py:4  in model.layers.0", run.stdout)
    assert not re.search(r"\x1b|\bs\d+\b|false at the traced sizes \[", run.stdout)
    assert len(run.stdout.splitlines()) <= 30


def test_the_record_reads_back_the_same_without_torch(first):
    run, file = first
    code = "import sys; from fxproof.harness.cli import app; app(sys.argv[1:], standalone_mode=False); "
    again = subprocess.run(
        [sys.executable, "-c", code + "assert not {'torch', 'z3'} & set(sys.modules)", "audit", file],
        capture_output=True,
        text=True,
        check=True,
    )
    assert again.stdout == run.stdout.partition("\n")[2]


def test_layers_are_one_row_and_all_shows_what_is_hidden(first):
    listed = audit(first[1], "--all").stdout
    assert re.search(r"fold_four_op_pass at \w+ \(x2\)  model.py:5  in model.layers.\*", listed)
    assert "false at the traced sizes [shape]" in listed
    assert "fold_slice" not in audit(first[1], "--pass", "fold_masks").stdout


def test_why_explains_a_line_a_node_and_a_node_that_no_rule_matched(first):
    line = audit(first[1], "--why", "model.py:4", "--obligation").stdout
    assert "# [bold]größe[/] <script>" in line
    assert "for    i in range(tokens.size(1))" in line
    assert "show   (i < 512) == True   [value]" in line
    assert audit(first[1], "--why", "exp").stdout == "exp (exp, model.py:10) is still there: no rule matched it\n"


@pytest.mark.parametrize(("name", "answer"), [("fold_slice", "unsat"), ("fold_masks", "sat")])
def test_the_smtlib_can_be_piped_to_z3(first, name, answer):
    context, script = z3.Context(), audit(first[1], "--pass", name, "--smtlib").stdout
    assert set(z3.Z3_eval_smtlib2_string(context.ref(), script).split()) == {answer}


def test_facts(first):
    facts = audit(first[1], "--facts").stdout
    assert re.search(r"(s\d+) is tokens.size\(1\): 2 <= \1, traced at 5, read from ", facts)
    assert "= exp(" in facts
    assert "# contiguous, not always 32-byte aligned rows" in facts


def test_a_baseline_survives_renumbering_and_names_the_fold_that_stopped(first, folder):
    moved = SCRIPT.replace("        h = torch", "        h = h[1:].cos() * 2\n        h = torch")
    Path("model.py").write_text("\n" + moved, encoding="utf-8")
    assert audit("model.py", "--baseline", first[1]).exit_code == 0

    Path("model.py").write_text(SCRIPT.replace("h[0 : h.size(0)]", "h[0 : h.size(0) - 1]"), encoding="utf-8")
    Path("base.json").write_bytes(first[1].read_bytes())
    run = audit("model.py", "--baseline", "base.json", "--json", "base.json")
    assert run.exit_code == 1
    assert re.search(r"2 folds of base.json stopped:\n  fold_slice at .*model.py:5.*\n    false at", run.stdout)
    assert Path("base.json").read_bytes() == first[1].read_bytes()


def test_a_baseline_says_when_a_pass_is_switched_off(first, monkeypatch):
    monkeypatch.setenv("SHUT_DOWN_FX_PASS_LIST", "all")
    run = audit(first[1].with_name("model.py"), "--baseline", first[1])
    assert run.exit_code == 1
    assert "switched off: SHUT_DOWN_FX_PASS_LIST turns this pass off" in run.stdout.partition("stopped:")[2]


def test_a_script_that_raises_still_leaves_its_record(folder):
    Path("s.py").write_text(
        "import os, torch\ntorch.compile(lambda x: (x * 1).sin(), backend='eager')(torch.ones(2))\n"
        "os.chdir('..')\nraise KeyError('mine')"
    )
    run = audit("s.py", "--json", "a.json", "--html", "a.html")
    assert run.exit_code == 2
    assert "line 4, in <module>" in run.stderr
    assert run.stderr.endswith("KeyError: 'mine'\nerror: s.py raised KeyError\n")
    assert "1 fold applied" in run.stdout
    assert Record.load(folder / "a.json").graphs[0].remarks
    assert (folder / "a.html").exists()


def test_an_exported_program(folder):
    class Model(torch.nn.Module):
        def forward(self, x):
            return torch.where(torch.arange(x.size(0)) < 64, x * 1, 0).sin()

    shapes = [[torch.export.Dim("n")]]
    torch.export.save(torch.export.export(Model(), (torch.ones(5),), dynamic_shapes=shapes), "m.pt2")
    assert "torch._check(x.size(0) <= 64)" in audit("m.pt2").stdout


@pytest.mark.parametrize(
    ("args", "content", "cause"),
    [
        (["missing.json"], None, "there is no such file"),
        (["x.json"], lambda text: text[:500], "cut short"),
        (["x.json"], lambda text: text.replace('"version":1', '"version":2'), "format version 2"),
        (["x.json"], lambda text: "[1]", "not an fxproof audit"),
        (["x.json"], lambda text: text.replace('"line":4', '"line":"4"'), r"nodes\[\d+\].line is missing or has the"),
        (["x.json"], lambda text: text.replace('"node":"', '"node":"no'), "names a node or an obligation"),
        (["x.pt2"], lambda text: "PK", "cut short"),
        (["x.py"], lambda text: "", "nothing was audited"),
        (["x.json", "--why", "exq"], str, "did you mean exp"),
        (["x.json", "--why", "model.py:1"], str, "the nearest lines with nodes are 4, 5"),
        (["x.json", "--why", "other.py:4"], str, "they come from model.py"),
        (["x.json", "--pass", "fold"], str, "the passes are .*fold_slice"),
        (["x.json", "--wyh"], str, "--wyh is not an option"),
        (["x.json", "--baseline", "none.json"], str, "cannot read none.json"),
        (["x.json", "--json", "no/a.json"], str, "cannot write no/a.json"),
        (["x.py", "--json", "x.py"], lambda text: "1", "will not overwrite x.py"),
        (["x.py", "--html", "x.py"], lambda text: "1", "would overwrite x.py"),
    ],
)
def test_bad_input_gets_one_line(first, folder, args, content, cause):
    if content:
        Path(args[0]).write_text(content(first[1].read_text()))
    run = audit(*args)
    assert run.exit_code == 2
    assert re.fullmatch(f"error: .*{cause}.*\n", run.stderr)


def test_a_failed_write_leaves_the_old_record(first, folder, monkeypatch):
    def full(self, text, **_):
        self.write_bytes(b"{")
        raise OSError("No space left on device")

    Path("a.json").write_bytes(first[1].read_bytes())
    monkeypatch.setattr(Path, "write_text", full)
    assert audit(first[1], "--json", "a.json").exit_code == 2
    assert [(x.name, x.read_bytes()) for x in folder.iterdir()] == [("a.json", first[1].read_bytes())]


def test_a_record_of_format_version_1_opens(folder):
    sample = Path(__file__).with_name("version_1.json")
    run = audit(sample, "--all", "--baseline", sample, "--json", "again.json", "--html", "a.html")
    assert run.exit_code == 0
    assert "torch._check(tokens.size(1) <= 512)  # at the start of f (model.py:9)" in run.stdout
    assert json.loads(Path("again.json").read_text()) == json.loads(sample.read_text())


def test_the_context_manager_sees_a_backward_graph_and_leaves_a_custom_back_end_in_charge(folder):
    seen = []
    f, x = lambda x: (x * 1).sin(), torch.ones(3, requires_grad=True)
    torch.compiler.reset()
    with auditing("a.json") as record:
        torch.compile(f, backend="aot_eager")(x).sum().backward()
        torch.compile(f, backend=lambda gm, _: seen.append(gm.code) or gm)(x.detach())
    torch.compile(f, backend="aot_eager")(torch.ones(2, 2))
    assert [graph.name.split()[-1] for graph in record.graphs] == ["forward", "backward", "inference"]
    assert "* 1" in seen[0]
    assert Record.load("a.json") == record


def test_an_error_in_a_rule_comes_first(folder, monkeypatch):
    monkeypatch.setattr(registry, "_rules", {**(registry.pass_names() and registry._rules)})
    Path("s.py").write_text(
        "import torch\nfrom fxproof.passes import rule\n@rule(torch.ops.aten.sin.default)\ndef mine(x): 1 / 0\n"
        "torch.compile(lambda x: x.sin(), backend='fxproof_eager')(torch.ones(2))"
    )
    assert re.search("Faults\n  error: ZeroDivisionError.*\n    mine at sin", audit("s.py").stdout)


def test_the_environment_variable_and_the_plugin_write_the_same_record(pytester):
    pytester.makepyfile(
        test_it="""
        import torch
        from torch.fx.experimental.proxy_tensor import make_fx
        from fxproof.passes import optimize
        from fxproof.harness import watched
        def test_one():
            optimize(make_fx(lambda x: (x * 1).sin())(torch.ones(2)))
        @watched
        def wrong(graph):
            list(graph.nodes)[1].target = torch.ops.aten.cos.default
        def test_two():
            wrong(make_fx(lambda x: x.sin())(torch.ones(2)).graph)
        """
    )
    command = [sys.executable, "-m", "pytest", "--audit-json", "plugin.json", "--verify-rewrites", "-n1"]
    subprocess.run(command, env=os.environ | {"FXPROOF_AUDIT": "env.json"}, capture_output=True)
    (ours,), (theirs, other) = (Record.load(name).graphs for name in ("env.json", "plugin.json"))
    assert theirs.test == "test_it.py::test_one"
    assert ours.remarks == theirs.remarks
    assert [x.outcome for x in ours.remarks] == ["applied"]
    assert [(x.pass_name.split(".")[-1], x.outcome) for x in other.remarks] == [("wrong", "applied, refuted")]
