"""Each way in, with a torch that has a version and nothing else, so that any other use of it would show."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from fxproof.verify import torch_support

SUPPORTED = "{}.{} to {}.{}".format(*torch_support.OLDEST, *torch_support.NEWEST)
MESSAGE = f"fxproof works with torch {SUPPORTED}, and this is torch 2.9.1+cpu"
FXPROOF = ("-c", "from fxproof.harness.cli import app; app()")
PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


@pytest.fixture
def python(tmp_path):
    def run(*args, version="2.9.1+cpu"):
        (tmp_path / "torch" / "version.py").write_text(f"__version__ = {version!r}")
        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        return subprocess.run([sys.executable, *args], cwd=tmp_path, env=env, capture_output=True, text=True)

    (tmp_path / "torch").mkdir()
    (tmp_path / "torch" / "__init__.py").write_text("from torch.version import __version__")
    (tmp_path / "test_user.py").write_text("def test(): pass")
    return run


@pytest.mark.parametrize("first", ["", "import torch"])
def test_each_public_name_that_needs_torch(python, first):
    names = ["verify:validate", "verify:validate_graphs", "verify:validate_pass", "verify:Facts", "verify:meaning"]
    names += ["passes:optimize", "passes:ProvedPasses", "passes:rule", "harness:watched", "harness:guarded"]
    names = [f"fxproof.{name}" for name in (*names, "harness:auditing")]
    names += PROJECT["entry-points"]["torch_dynamo_backends"].values()
    load = "from importlib.metadata import EntryPoint\nfor name in __import__('sys').argv[1:]:\n"
    load += "    try: EntryPoint('', name, '').load()\n    except ImportError as error: print(error)"
    assert python("-c", f"{first}\n{load}", *names).stdout.splitlines() == [MESSAGE] * len(names)


@pytest.mark.parametrize("command", [["audit"], ["audit", "test_user.py"], ["check", "test_user.py"], ["fuzz"]])
def test_a_command_says_one_line(python, command):
    run = python(*FXPROOF, *command)
    assert (run.returncode, run.stdout, run.stderr) == (2, "", f"error: {MESSAGE}\n")


@pytest.mark.parametrize("command", [["prove", "i + 0 == i"], ["simplify", "i + 0"], ["audit", "--help"]])
def test_what_needs_no_torch_still_works(python, command):
    assert python(*FXPROOF, *command).returncode == 0


@pytest.mark.parametrize("flag", ["--verify-rewrites", "--audit-json=audit.json"])
def test_the_plugin_says_one_line(python, flag):
    run = python("-m", "pytest", flag, "test_user.py")
    assert (run.returncode, run.stderr.strip()) == (pytest.ExitCode.USAGE_ERROR, f"ERROR: {MESSAGE}")


def test_pytest_without_the_flags_still_works(python):
    assert python("-m", "pytest", "test_user.py").returncode == 0


def test_the_bounds_are_those_of_pyproject(python):
    (requirement,) = (x for x in PROJECT["dependencies"] if x.startswith("torch"))
    oldest, past = map(int, re.fullmatch(r"torch>=2\.(\d+),<2\.(\d+)", requirement).groups())
    versions = [f"2.{oldest - 1}.1", f"2.{oldest}.0+cu128", f"2.{past - 1}.0a0+git1234", f"2.{past}.0", "3.10.0"]
    runs = [python("-B", "-c", "import fxproof.verify.torch_support", version=version) for version in versions]
    assert [run.returncode for run in runs] == [1, 0, 0, 1, 1]
