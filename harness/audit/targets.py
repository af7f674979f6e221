"""The things that `fxproof audit` can be pointed at."""

from __future__ import annotations

import logging
import zipfile
from collections.abc import Sequence
from pathlib import Path

from fxproof.harness.audit.record import BadInput, Record
from fxproof.harness.audit.session import auditing
from fxproof.harness.scripts import as_main, run_script


def record_of(target: Path | None, args: Sequence[str], contract: str | None) -> Record:
    if target is not None and not target.is_file():
        raise BadInput(f"cannot read {target}: {'it is a folder' if target.is_dir() else 'there is no such file'}")
    kind = _kind(target) if target else "model"
    if args and kind != "script":
        raise BadInput(f"{args[0]} is not an option of fxproof audit, and only a script takes arguments")
    if target and kind == "record":
        if contract:
            raise BadInput(f"{target} is a finished record, so --contract cannot change it")
        return Record.load(target)
    with auditing(contract=contract or "value") as record:
        record.target = str(target or "built-in model")
        if target is None:
            _builtin()
        elif kind == "script":
            with as_main(target, args):
                record.failure = run_script(target) or ""
        else:
            _exported(target, contract or "value")
    return record


def _kind(target: Path) -> str:
    suffix = target.suffix.lower()
    if suffix in (".py", ".json", ".pt2"):
        return {".py": "script", ".json": "record", ".pt2": "exported"}[suffix]
    with target.open("rb") as file:
        return "record" if b"fxproof-audit" in file.read(200) else "exported" if zipfile.is_zipfile(file) else "script"


def _builtin() -> None:
    import torch

    from fxproof.corpus.models import builtin

    model, inputs = builtin()
    with torch.no_grad():
        torch.compile(model, backend="aot_eager", dynamic=True)(**inputs(4, 24))


def _exported(path: Path, contract: str) -> None:
    import torch

    from fxproof.passes import optimize

    if not zipfile.is_zipfile(path):
        raise BadInput(f"cannot read {path}: it is cut short or is not an exported program")
    logging.getLogger("torch.export").setLevel(logging.ERROR)  # it logs a traceback before it raises
    try:
        program = torch.export.load(path)
    except Exception as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise BadInput(f"cannot read {path} as an exported program: {cause}") from error
    optimize(program, contract=contract)
