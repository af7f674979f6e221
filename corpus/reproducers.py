"""A finding as a test file, and back. A folder of these is the campaign's example database."""

import ast
import dataclasses
import os
import sys
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from fxproof.corpus.differential import check
from fxproof.corpus.outcomes import Finding, Setup, Unusable
from fxproof.corpus.programs.program import Input, Program
from fxproof.corpus.sandbox import Sandbox
from fxproof.corpus.subjects import Case, SampleModel

__all__ = ["Input", "Program", "SampleModel", "Setup", "assert_no_finding"]

SAVED = Path(__file__).with_name("saved")  # what campaigns have found in fxproof itself

_TEMPLATE = """{comment}

{imports}from fxproof.corpus.reproducers import {names}

CASE = {case}


def test_{name}() -> None:
    assert_no_finding(CASE, {setup}{isolation})
"""


def assert_no_finding(case: Case, setup: Setup, *, timeout: float | None = None) -> None:
    """Fails while the bug is there. With a `timeout` it runs in a child, which may crash or hang."""
    if (here := os.getcwd()) not in sys.path:  # where the campaign looked for --pass and --import
        sys.path.append(here)
    if timeout is None:
        outcome = check(case, setup)
    else:
        with Sandbox(setup, timeout) as sandbox:
            outcome = sandbox.check(case)
    if outcome.findings or outcome.skipped:
        raise AssertionError(outcome.skipped or "\n\n".join(f"{found}\n{found.evidence}" for found in outcome.findings))


def as_test(finding: Finding, case: Case, setup: Setup, notes: Mapping[str, str], timeout: float) -> str:
    headline = textwrap.fill(str(finding), 118)
    comment = "\n\n".join([headline, finding.evidence, "\n".join(f"{key}: {note}" for key, note in notes.items())])
    printable = ("".join(c if c.isprintable() else "?" for c in line) for line in comment.splitlines())
    literal = _literal(case) if isinstance(case, SampleModel) else _program_literal(case)
    uses_torch = isinstance(case, Program) and any(given.dtype for given in case.inputs)
    names = [name for name in __all__ if f"{name}(" in literal or name in ("Setup", "assert_no_finding")]
    return _TEMPLATE.format(
        comment="\n".join(f"# {line[:118]}".rstrip() for line in printable),
        imports="import torch\n\n" if uses_torch else "",
        names=", ".join(names),
        case=literal,
        name=finding.name,
        setup=_literal(setup),
        isolation=f", timeout={timeout:g}" if finding.kind in ("crash", "hang") else "",
    )


def _changed(record: Any) -> dict[str, Any]:
    fields = [field for field in dataclasses.fields(record) if field.compare]
    return {field.name: value for field in fields if (value := getattr(record, field.name)) != field.default}


def _literal(record: Any) -> str:
    return f"{type(record).__name__}({', '.join(f'{name}={value!r}' for name, value in _changed(record).items())})"


def _program_literal(program: Program) -> str:
    fields = {name: repr(value) for name, value in _changed(program).items()}
    for name, items in dict(inputs=map(_literal, program.inputs), steps=map(repr, program.steps)).items():
        fields[name] = "(\n" + "".join(f"        {item},\n" for item in items) + "    )"
    return "Program(\n" + "".join(f"    {name}={text},\n" for name, text in fields.items()) + ")"


def case_in(source: str | bytes, file_name: str) -> Case:
    """The CASE that a test file assigns."""
    try:
        for statement in ast.parse(source).body:
            match statement:
                case ast.Assign(targets=[ast.Name(id="CASE")], value=value):
                    names = dict(Program=Program, Input=Input, SampleModel=SampleModel, torch=torch)
                    if isinstance(case := eval(ast.unparse(value), names), Case):
                        return case
    except (SyntaxError, NameError, TypeError, AttributeError, ValueError) as error:
        raise Unusable(f"{file_name} cannot be read as a saved finding: {error}") from error
    raise Unusable(f"{file_name} is not a saved finding: it assigns no CASE")
