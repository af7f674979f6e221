"""What `prove` and `simplify` share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from fxproof.verify.verdict import Verdict

Assumptions = Annotated[
    list[str] | None, typer.Option("--assume", metavar="CONDITION", help="A premise. Give it once for each.")
]
ProofFile = Annotated[
    Path | None, typer.Option("--smtlib", dir_okay=False, help="Write the proof here, as a script for a stock z3.")
]


@contextmanager
def reporting_bad_input() -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None


def write_proof(verdict: Verdict, file: Path | None) -> None:
    if file is None:
        return
    if verdict.proved and verdict.obligation is not None:
        file.write_text(verdict.obligation.smtlib(), encoding="utf-8")
    else:
        typer.echo(f"There is no proof, so {file} was not written.", err=True)
