"""What the benchmarks share."""

import argparse
from collections.abc import Iterable, Sequence


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row at a time as each is measured."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def chosen(names: Iterable[str], description: str | None) -> list[str]:
    """The models named on the command line, or all of them."""
    names = list(names)
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"any of {', '.join(names)}; all by default")
    models = parser.parse_args().models
    if unknown := set(models) - set(names):
        parser.error(f"unknown model {min(unknown)!r}; the models are {', '.join(names)}")
    return models or names
