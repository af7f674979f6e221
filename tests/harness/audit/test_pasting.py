"""An unlock is pasted where the audit says, and the function is compiled again."""

import ast
import inspect
import linecache
import re
import runpy
import textwrap
from collections import Counter
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from fxproof.corpus import models
from fxproof.harness import auditing
from fxproof.harness.audit.rows import entries_of

pytestmark = pytest.mark.no_verify_rewrites

PRELUDE = """\
import functools, torch
compiled = functools.partial(torch.compile, backend="eager", dynamic=True)
def mask(t):
    return torch.where(torch.arange(t.size(0)) < 512, t, 0).sin()
def decorated(f):
    def wrapper(*args, **kwargs):
        return f(*args, **kwargs)
    return wrapper
@torch.compiler.disable
def opaque(t):
    return t
"""


def audited(run, contract="value"):
    torch.compiler.reset()
    linecache.checkcache()
    with auditing(contract=contract) as record, torch.no_grad():
        run()
    return record


def pasted(source, remark):
    """On the line of a neighbouring statement where it can be, so that the line numbers stay."""
    lines = source.splitlines()
    line = int(re.search(r":(\d+)\)?(, and export again)?$", remark.unlock_at)[1])
    if remark.unlock_at.startswith("after"):
        lines[line - 1] += f"; {remark.unlock}"
    else:
        first = next(x for x in ast.walk(ast.parse(source)) if getattr(x, "name", 0) and x.lineno == line).body[0]
        lines.insert(first.lineno - 1, " " * first.col_offset + remark.unlock)
    return "\n".join(lines)


def mask_skip(record):
    (remark,) = (x.remark for x in entries_of(record) if x.remark.pass_name == "fold_masks" and x.remark.condition)
    return remark


def has_mask(record):
    return any(node.op == "lt" and not node.removed for graph in record.graphs for node in graph.nodes)


@pytest.fixture
def script(tmp_path):
    def run(source, prelude=PRELUDE):
        run.source = prelude + textwrap.dedent(source)
        (path := tmp_path / "script.py").write_text(run.source)
        linecache.clearcache()
        return audited(lambda: runpy.run_path(str(path)))

    return run


CASES = {
    "größe.size(0)": "def f(größe):\n  return mask(größe + 1)\ncompiled(f)(torch.ones(5))",
    "b['ids'][1].size(0)": "def f(b):\n  return mask(b['ids'][1])\ncompiled(f)({'ids': [0, torch.ones(5)]})",
    "n": "def f(n):\n  return mask(torch.rand(n))\ncompiled(f)(5)",
    "args[1].size(0)": "def f(*args):\n  return mask(args[1])\ncompiled(f)(0, torch.ones(5))",
    "second.size(0)": """
        class M(torch.nn.Module):
            @decorated
            @decorated
            def forward(self, first, second):
                return mask(second), first + 1
        compiled(M())(torch.ones(3), torch.ones(5))""",
    "named.size(0)": "@decorated\ndef f(*, named):\n  return mask(named)\ncompiled(f)(named=torch.ones(5))",
    "resumed.size(0)": "def f(x):\n  resumed = opaque(x[1:])\n  return mask(resumed)\ncompiled(f)(torch.ones(5))",
    "kept.size(0)": """
        def f(x):
            kept = x[x > 0]
            return mask(kept)
        compiled(f, fullgraph=True)(torch.ones(5))""",
}


@pytest.mark.parametrize("size", CASES)
def test_the_line_uses_the_names_that_the_user_has_there(script, size):
    remark = mask_skip(record := script(CASES[size]))
    assert has_mask(record)
    assert (remark.unlock, remark.witness) == (f"torch._check({size} <= 512)", f"{size} = 513")
    assert not has_mask(script(pasted(script.source, remark), prelude=""))


def test_a_size_with_no_name_gets_a_condition_but_no_line(script):
    remark = mask_skip(script("def f(x):\n  return mask(opaque(x[1:]) + 1)\ncompiled(f)(torch.ones(5))"))
    assert (remark.unlock, remark.condition) == ("", "(a value of line 13).size(0) <= 512")


def test_a_declared_range_is_narrowed_where_it_is_declared(script):
    source = "def f(x):\n  return mask(x)\nx = torch.ones(5)\n{}\ncompiled(f)(x)"
    remark = mask_skip(script(source.format("torch._dynamo.mark_dynamic(x, 0, min=3, max=4096)")))
    assert remark.unlock == "torch._dynamo.mark_dynamic(x, 0, min=3, max=512)"
    assert not has_mask(script(source.format(remark.unlock)))


def test_an_exported_program_is_exported_again(script, tmp_path):
    source = f"""
        class M(torch.nn.Module):
            def forward(self, tokens):
                return mask(tokens)
        program = torch.export.export(M(), (torch.ones(5),), dynamic_shapes=[[torch.export.Dim.DYNAMIC]])
        torch.export.save(program, {str(tmp_path / "m.pt2")!r})
        from fxproof.passes import optimize
        optimize(torch.export.load({str(tmp_path / "m.pt2")!r}))"""
    remark = mask_skip(record := script(source))
    assert has_mask(record)
    assert remark.unlock == "torch._check(tokens.size(0) <= 512)"
    assert re.fullmatch(r"at the start of forward \(.*script.py:14\), and export again", remark.unlock_at)
    assert not has_mask(script(pasted(script.source, remark), prelude=""))


def edit_forward(monkeypatch, model, remark, copy):
    forward = inspect.unwrap(type(model).forward)
    assert forward.__code__.co_filename.endswith(re.search(r"\((.+):\d+\)", remark.unlock_at)[1])
    copy.write_text(pasted(Path(forward.__code__.co_filename).read_text(), remark))
    waiting = [compile(copy.read_text(), str(copy), "exec")]
    for code in waiting:
        waiting += filter(inspect.iscode, code.co_consts)
    monkeypatch.setattr(forward, "__code__", next(x for x in waiting if x.co_qualname == forward.__qualname__))


def check_model(build, monkeypatch, tmp_path):
    def kind(record, node):
        return node.op, record.code(node), node.value.partition("[")[0]

    def left(record):
        return Counter(kind(record, x) for graph in record.graphs for x in graph.nodes if not x.removed)

    model, inputs = build(1)
    run = lambda: torch.compile(model, backend="eager", dynamic=True)(**inputs(3, 17))
    record, tried = audited(run), {}
    for _, node, remark in (x for x in entries_of(record) if x.remark.unlock):
        if remark.unlock not in tried:
            with monkeypatch.context() as patch:
                if contract := re.fullmatch(r'contract="(\w+)"', remark.unlock):
                    tried[remark.unlock] = audited(run, contract[1])
                else:
                    edit_forward(patch, model, remark, tmp_path / f"edited_{len(tried)}.py")
                    tried[remark.unlock] = audited(run)
        assert left(tried[remark.unlock])[kind(record, node)] < left(record)[kind(record, node)], remark
    return list(tried)


def test_every_unlock_of_the_built_in_model_makes_its_fold_fire(monkeypatch, tmp_path):
    assert "torch._check(input_ids.size(1) <= 512)" in check_model(models.builtin, monkeypatch, tmp_path)


@pytest.mark.parametrize("name", models.MODELS)
def test_every_unlock_of_a_sample_model_makes_its_fold_fire(name, monkeypatch, tmp_path):
    if settings.default != settings.get_profile("thorough"):
        pytest.skip("takes minutes; runs with --hypothesis-profile=thorough")
    print(name, check_model(models.MODELS[name], monkeypatch, tmp_path))
