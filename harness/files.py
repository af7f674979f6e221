"""Writing a file that someone may be reading."""

import os
from pathlib import Path


def write_whole(path: Path, text: str) -> None:
    """A reader, or a kill, finds the old file or the new one."""
    if path.exists() and not path.is_file():  # a pipe or a device must stay what it is
        path.write_text(text, encoding="utf-8")
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
