import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from typer.testing import CliRunner

from fxproof.harness import commands
from fxproof.harness.cli import app


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_help_lists_every_command_without_importing_torch_or_z3():
    run = python(
        "import sys; from fxproof.harness.cli import app\n"
        "app(['--help'], standalone_mode=False); sys.exit(str({'torch', 'z3', 'sympy'} & set(sys.modules)))"
    )
    names = [file.stem for file in Path(commands.__file__).parent.glob("[!_]*.py")]
    assert names
    assert all(name in run.stdout for name in names)
    assert run.stderr.strip() == "set()"


def test_version():
    assert CliRunner().invoke(app, ["--version"]).output == f"fxproof {version('fxproof')}\n"


def test_an_unknown_command_is_bad_usage():
    assert CliRunner().invoke(app, ["proof"]).exit_code == 2
