"""A campaign on the terminal: the bar while it runs, the tables afterwards."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.columns import Columns
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.text import Text

from fxproof.harness.campaign.controller import Campaign


@contextmanager
def progress_bar(campaign: Campaign, console: Console) -> Iterator[Callable[[], None]]:
    """Yields the function that brings it up to date. Each finding is named above it as soon as it is on disk."""
    columns = BarColumn(), TextColumn("{task.description}")
    shown: set[str] = set()
    quiet = not console.is_terminal
    with Progress(*columns, console=console, transient=True, refresh_per_second=2, disable=quiet) as progress:
        task = progress.add_task("starting the workers", total=campaign.seconds)

        def update() -> None:
            for name in campaign.findings.keys() - shown:
                shown.add(name)
                console.print(Text(f"{_clock(campaign.elapsed)} found {campaign.findings[name].path}"), soft_wrap=True)
            left, programs = max(campaign.seconds - campaign.elapsed, 0), campaign.counts("total")["programs"]
            text = f"{_clock(left)} left, {_count(programs, 'program')}, {_count(len(shown), 'finding')}"
            progress.update(task, completed=campaign.elapsed, description=text)

        yield update


def print_summary(campaign: Campaign, console: Console) -> None:
    def line(text: str, style: str = "") -> None:
        console.print(Text(text, style), soft_wrap=True)

    total, fired, rewritten = (campaign.counts(group) for group in ("total", "fired", "rewritten"))
    line("\nCases in which each pass fired", "bold")
    console.print(Columns(Text(f"{name} {fired[name]}", "" if fired[name] else "yellow") for name in campaign.passes))
    line("\nCases in which each op was rewritten, of those that hold it", "bold")
    present = sorted(campaign.counts("present").items())
    console.print(
        Columns(Text(f"{op} {rewritten[op]}/{count}", "" if rewritten[op] else "dim") for op, count in present)
    )
    line("")
    for _, found in sorted(campaign.findings.items()):
        size = _count(found.steps, "step") if found.steps else "a sample model"
        line(f"{found.path} ({size})", "bold red")
        line(f"  blame: {found.blame} ({', '.join(found.culprits)}); {found.summary}")
    if silent := [name for name in campaign.passes if not fired[name]]:
        line(f"Never fired: {', '.join(silent)}", "yellow")
    for reason, count in campaign.counts("skipped").most_common():
        line(f"Skipped {count}: {reason}")
    if campaign.lost_workers and not campaign.interrupted:
        line(f"Workers lost on the way: {', '.join(campaign.lost_workers)}", "yellow")
    setup = campaign.setup
    line(
        f"{_count(total['programs'], 'program')}, {_count(total['saved'], 'saved case')} and "
        f"{_count(total['models'], 'model graph')} on {setup.device} ({setup.backend}, contract {setup.contract}, "
        f"seed {campaign.seed}); {total['rewritten']:,} rewritten, {_count(total['runs'], 'run')} compared"
    )
    ending = "Interrupted after" if campaign.interrupted else "In"
    workers = _count(len(campaign.by_worker), "worker")
    spent = f"{_clock(campaign.elapsed)} ({_clock(campaign.cpu_seconds)} of CPU on {workers})"
    line(f"{ending} {spent}: {_count(len(campaign.findings), 'finding')}", "bold")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))
