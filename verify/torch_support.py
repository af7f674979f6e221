"""Importing this refuses a torch whose private names and kernels we have not checked. It does not load torch."""

import re
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path

OLDEST, NEWEST = (2, 10), (2, 13)  # as in pyproject.toml, which `pip install --no-deps` does not enforce


def _version() -> str | None:
    if loaded := getattr(sys.modules.get("torch"), "__version__", None):
        return str(loaded)
    spec = find_spec("torch")
    if not (spec and spec.origin):
        return None
    return runpy.run_path(str(Path(spec.origin).with_name("version.py")))["__version__"]


_found = _version()
RELEASE = tuple(map(int, re.findall(r"\d+", _found or "")[:2]))

if not OLDEST <= RELEASE <= NEWEST:
    _wanted = "{}.{} to {}.{}".format(*OLDEST, *NEWEST)
    _here = f"this is torch {_found}" if _found else "torch is not installed"
    raise ImportError(f"fxproof works with torch {_wanted}, and {_here}")
