"""`fxproof audit`."""

from pathlib import Path
from typing import Annotated

import typer

from fxproof.verify.verdict import Contract

# What is not one of our options is the script's, and so is everything after `--`.
CONTEXT_SETTINGS = {"ignore_unknown_options": True}


def audit(
    target: Annotated[
        Path | None,
        typer.Argument(
            metavar="[SCRIPT | MODEL.pt2 | AUDIT.json]",
            help="A script or an exported program, which is code and is run; or a record written by --json.",
            show_default="a built-in model",
        ),
    ] = None,
    args: Annotated[
        list[str] | None, typer.Argument(help="The script's own arguments. Put -- before any that look like ours.")
    ] = None,
    why: Annotated[
        str | None, typer.Option(metavar="NODE|FILE:LINE", help="Explain one node, or the nodes of one line.")
    ] = None,
    passes: Annotated[list[str] | None, typer.Option("--pass", metavar="NAME", help="Show only this pass.")] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="List every remark, also those false even at the traced sizes.")
    ] = False,
    obligation: Annotated[bool, typer.Option("--obligation", help="Show what Z3 was asked, as mathematics.")] = False,
    smtlib: Annotated[bool, typer.Option("--smtlib", help="Show what Z3 was asked, as SMT-LIB.")] = False,
    facts: Annotated[
        bool, typer.Option("--facts", help="Show symbols, ranges, and each node's contiguity and alignment.")
    ] = False,
    contract: Annotated[
        Contract | None, typer.Option(help="For the compiles that name none.", show_default="value")
    ] = None,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the record here.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a self-contained page here.")] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Exit with 1 if a fold of this record no longer fires.")
    ] = None,
) -> None:
    """Show what folded, what did not and why, and what would unlock it."""
    from fxproof.harness.audit.report import Outputs, View, run
    from fxproof.harness.commands._claims import reporting_bad_input

    view = View(why, passes or [], everything, obligation, smtlib, facts)
    with reporting_bad_input():
        status = run(target, args or [], contract, view, Outputs(json, html), baseline)
    raise typer.Exit(status)
