"""What the benchmarks share."""

import argparse
import gc
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

CASES = Path(__file__).parents[2] / "tests" / "cases"
sys.path.append(str(CASES))  # for the benchmarks that import the tests' cases


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row at a time as each is measured."""
    print(_line(header) + "\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print(_line(row), flush=True)


def _line(row: Sequence[object]) -> str:
    return "| " + " | ".join(map(str, row)) + " |"


def headline(measure: str, ours: str, peer: str, theirs: str) -> None:
    """A row of the summary that `run` ends with."""
    if summary := os.environ.get("BENCH_SUMMARY"):
        with open(summary, "a", encoding="utf-8") as file:
            print(_line([measure, ours, peer, theirs]), file=file)


def cpu_seconds(run: Callable[..., object], *args: object) -> float:
    gc.collect()
    gc.freeze()  # or the run is billed for sweeping what was made before it
    start = time.process_time()
    run(*args)
    return time.process_time() - start


def chosen(names: Iterable[str], description: str | None) -> list[str]:
    """The models named on the command line, or all of them."""
    names = list(names)
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"any of {', '.join(names)}; all by default")
    models = parser.parse_args().models
    if unknown := set(models) - set(names):
        parser.error(f"unknown model {min(unknown)!r}; the models are {', '.join(names)}")
    return models or names
