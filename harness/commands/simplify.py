from typing import Annotated

import typer

from fxproof.harness.commands._claims import Assumptions, ProofFile, reporting_bad_input, write_proof

CONTEXT_SETTINGS = {"ignore_unknown_options": True}  # an expression may start with a minus sign


def simplify(
    expression: Annotated[str, typer.Argument(help='In Python\'s integer syntax, such as "i%(A*B)//A*A + i%A".')],
    assume: Assumptions = None,
    smtlib: ProofFile = None,
) -> None:
    """Print the cheapest form found of an index expression, proved equal to it."""
    from fxproof.verify.arith import simplifier

    with reporting_bad_input():
        result = simplifier.simplify(expression, assume or ())
        typer.echo(str(result))
        write_proof(result.verdict, smtlib)
