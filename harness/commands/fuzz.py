import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from fxproof.verify import Contract

_PASS_HELP = (
    "A pass's name, guesses, mutants, torch_npu, torch_npu:NAME or MODULE:FUNCTION. Repeatable. "
    "Default: every rule, and on the CPU guesses."
)
_IMPORT_HELP = "A module to import first, for its rules, meanings or patterns. Repeatable."
_TX_HELP = "A pytest-xdist gateway, such as ssh=HOST, in place of local workers. Repeatable."


def fuzz(
    device: Annotated[str, typer.Option(help="cpu, cuda or npu.")] = "cpu",
    minutes: Annotated[float, typer.Option(min=0, max=1e6, help="0 only replays the saved cases.")] = 1,
    seed: Annotated[int, typer.Option(help="The same seed draws the same programs.")] = 0,
    out: Annotated[Path, typer.Option(help="Where findings are written, and replayed from.")] = Path("findings"),
    passes: Annotated[list[str] | None, typer.Option("--pass", help=_PASS_HELP)] = None,
    imports: Annotated[list[str] | None, typer.Option("--import", help=_IMPORT_HELP)] = None,
    contract: Annotated[Contract, typer.Option(help="When two floats count as equal.")] = Contract.VALUE,
    backend: Annotated[str, typer.Option(help="eager, or a torch.compile back end for both sides.")] = "eager",
    workers: Annotated[int | None, typer.Option(min=1, help="Default: one a core, or one a device.")] = None,
    tx: Annotated[list[str] | None, typer.Option(help=_TX_HELP)] = None,
    timeout: Annotated[
        float, typer.Option(min=1, max=1e6, help="Seconds after which a pass or a run is a hang.")
    ] = 120,
    exitfirst: Annotated[bool, typer.Option("--exitfirst", "-x", help="Stop at the first finding.")] = False,
) -> None:
    """Run random programs with the passes on and off, and save each difference as a test."""
    from rich.console import Console

    from fxproof.corpus.outcomes import Setup, Unusable
    from fxproof.harness.campaign.controller import Campaign, local_gateways
    from fxproof.harness.campaign.summary import print_summary, progress_bar

    if math.isnan(minutes + timeout):
        raise typer.BadParameter("--minutes and --timeout take numbers")
    if tx and workers:
        raise typer.BadParameter("give --workers or --tx, not both; --tx 4*popen is four local workers")
    setup = Setup(device, tuple(passes or ()), contract.value, backend, tuple(imports or ()))
    campaign, console = Campaign(setup, out, minutes * 60, seed, timeout, exitfirst), Console(file=sys.stdout)
    try:
        gateways = tx or local_gateways(setup, workers)
        with progress_bar(campaign, console) as update:
            campaign.run(gateways, update)
    except Unusable as error:
        campaign.problem = str(error)
    if campaign.by_worker or campaign.findings:
        print_summary(campaign, console)
    if campaign.problem:
        typer.echo(f"fxproof fuzz: {campaign.problem}", err=True)
    raise typer.Exit(1 if campaign.findings else 2 if campaign.problem else 130 if campaign.interrupted else 0)
