from typing import Annotated

import typer

from fxproof.harness.commands._claims import Assumptions, ProofFile, reporting_bad_input, write_proof
from fxproof.verify.verdict import Cause

CONTEXT_SETTINGS = {"ignore_unknown_options": True}  # a claim may start with a minus sign


def prove(
    claim: Annotated[str, typer.Argument(help='In Python\'s integer syntax, such as "i//A//B == i//(A*B)".')],
    assume: Assumptions = None,
    smtlib: ProofFile = None,
) -> None:
    """Prove a claim for all integers, or find a counterexample. Exits with 0 only when it is proved."""
    from fxproof.verify.arith import claims

    with reporting_bad_input():
        verdict = claims.prove(claim, assume or ())
        typer.echo(str(verdict))
        write_proof(verdict, smtlib)
    raise typer.Exit(0 if verdict.proved else 2 if verdict.cause is Cause.CONTRADICTION else 1)
