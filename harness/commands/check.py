"""`fxproof check`."""

from pathlib import Path
from typing import Annotated

import typer

from fxproof.harness.hooks.findings import NO_GRAPH, REPRODUCERS, summary

# Everything after the script's name is the script's.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}


def check(
    script: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The Python script to run.")],
    args: Annotated[list[str] | None, typer.Argument(help="The script's own arguments.")] = None,
    passes: Annotated[
        list[str] | None, typer.Option("--pass", metavar="MODULE:NAME", help="One more pass to watch.")
    ] = None,
    known: Annotated[
        Path | None, typer.Option(help="The list of accepted findings.", show_default="known-rewrites.txt, if there")
    ] = None,
    fail_on_unknown: Annotated[
        bool, typer.Option("--fail-on-unknown", help="Also fail if a rewrite is neither proved nor refuted.")
    ] = False,
    reproducers: Annotated[Path, typer.Option(file_okay=False, help="Where to save reproducers.")] = Path(REPRODUCERS),
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="List every unknown rewrite.")] = False,
) -> None:
    """Run a script, and prove or refute every rewrite that Inductor's, torch_npu's and the named passes make."""
    from fxproof.harness.hooks import session
    from fxproof.harness.hooks.known import accept, read_known, stale
    from fxproof.harness.hooks.watcher import Watcher
    from fxproof.harness.scripts import as_main, run_script

    watcher = Watcher(reproducers)
    with as_main(script, args or []), session.watching(watcher):
        try:
            entries = read_known(known, Path.cwd())
            for path in passes or []:
                session.watch_now(path)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from error
        failure = run_script(script)

    tally = watcher.take()
    for finding in tally.findings:
        finding.test = script.as_posix()
    accept(tally.findings, entries, fail_on_unknown)
    faults = tally.faults(fail_on_unknown)
    for finding in faults:
        typer.echo(f"\n{finding}")
    typer.echo("\n".join(["", *summary(tally, verbose)]))
    for entry in stale(entries, tally.findings):
        if entry.covers_test(script.as_posix()):
            typer.echo(f"stale known finding: {entry}: it no longer fires")
    if problem := failure or (not tally.graphs and NO_GRAPH):
        typer.echo(f"Error: {problem}", err=True)
    raise typer.Exit(1 if faults else 2 if problem else 0)
