"""Does what a reader of the manual does: runs its code in an interpreter, and its commands in new processes.

Each process is forked from one that has imported torch and done nothing else, which saves it several seconds.
"""

import multiprocessing
import os
import runpy
import shlex
import subprocess
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import pytest
import typer

from fxproof.harness.cli import app

_PRELOADED = ["pytest", "torch._inductor.compile_fx", "fxproof.passes.driver", "fxproof.verify.validating.validation"]


def process(folder):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    return ProcessPoolExecutor(1, context, _enter, (folder,))


def _enter(folder):
    os.chdir(folder)
    sys.path.insert(0, str(folder))
    os.environ["COLUMNS"] = "120"
    os.environ.pop("PYTEST_ADDOPTS", None)


def outcome(action, *args):
    """The exit status, and all that was printed."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as printed:
        for descriptor in (1, 2):
            os.dup2(printed.fileno(), descriptor)
        try:
            status = action(*args)
        except SystemExit as stop:
            status = stop.code
        except Exception:
            traceback.print_exc()
            status = "an exception"
        sys.stdout.flush()
        sys.stderr.flush()
        printed.seek(0)
        return status or 0, printed.read()


@cache
def _names():
    return runpy.run_path("given.py", run_name="__main__")


def execute(block):
    """Tracebacks and source lines point into the page."""
    exec(compile("\n" * block.line + block.text, block.page, "exec"), _names())


def run(command):
    program, *args = sys.argv = shlex.split(command, comments=True)
    if program == "fxproof":
        return app(args, prog_name=program)
    if program == "pytest":
        return pytest.main(args)
    if program == "python":
        sys.argv = args
        runpy.run_path(args[0], run_name="__main__")
        return 0
    return subprocess.run([Path(sys.executable).with_name(program), *args]).returncode


def parse(command, root):
    """For a command that is not run: the real parser takes it, or it names a script of the project."""
    program, *args = shlex.split(command, comments=True)
    if program == "fxproof":
        typer.main.get_command(app).commands[args[0]].make_context(args[0], args[1:])
    elif program == "pytest":
        return pytest.main([*args, "--markers", "--hypothesis-profile=default"])  # only our own tests have others
    elif Path(program).name == "python":
        (root / args[0]).resolve(strict=True)
    else:
        (root / program).resolve(strict=True)
    return 0
