"""Runs a user's script in this process, as `python SCRIPT ARGS` would."""

import runpy
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def as_main(script: Path, args: Sequence[str]) -> Iterator[None]:
    """The `sys.argv` and `sys.path` that the script expects."""
    argv, path = sys.argv, sys.path[:]
    sys.argv = [str(script), *args]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        yield
    finally:
        sys.argv, sys.path[:] = argv, path


def run_script(script: Path) -> str | None:
    """Returns None if the script succeeds, or else how it ended. Its traceback goes to stderr."""
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        return None if stop.code in (None, 0) else f"{script} exited with {stop.code!r}"
    except (Exception, KeyboardInterrupt) as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != str(script):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return f"{script} raised {type(error).__name__}"
    return None
