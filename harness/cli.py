"""The `fxproof` command. Each module of `commands` holds one subcommand, a function of the module's name."""

import functools
import pkgutil
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any

import typer

from fxproof.harness import commands

WITHOUT_TORCH = ("prove", "simplify")

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"fxproof {version('fxproof')}")
        raise typer.Exit


@app.callback(epilog="Exit status: 0 fine, 1 something refuted or a mismatch found, 2 bad usage or input.")
def main(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Prove torch.fx rewrites correct for every size that a graph allows."""


def _needing_torch(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def checked(**arguments: Any) -> None:
        try:
            import_module("fxproof.verify.torch_support")
        except ImportError as error:
            typer.echo(f"error: {error}", err=True)
            raise typer.Exit(2) from None
        command(**arguments)

    return checked


for name in (found.name for found in pkgutil.iter_modules(commands.__path__)):
    if not name.startswith("_"):
        module = import_module(f"{commands.__name__}.{name}")
        command = getattr(module, name) if name in WITHOUT_TORCH else _needing_torch(getattr(module, name))
        app.command(context_settings=getattr(module, "CONTEXT_SETTINGS", None))(command)
