"""Turns the FX graph and AOTAutograd caches off, since a warm cache calls no pass.

`config.patch` would not do: it holds for one thread, and yields to the environment and to later patches.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from fxproof.harness.hooks.intercept import when_imported

_SWITCHES = {
    "torch._inductor.config": ("fx_graph_cache", "fx_graph_remote_cache"),
    "torch._functorch.config": ("enable_autograd_cache", "enable_remote_autograd_cache"),
}


class _Off(int):
    """False, with the user's setting inside: `config.patch` reads an option, and writes that back when it ends."""

    hidden: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return bool, (False,)


class _Switches:
    def __init__(self) -> None:
        self.off = False
        self.options: list[tuple[Any, str, Any]] = []  # each with the value that the environment forces on it
        for name in _SWITCHES:
            when_imported(name, self.add)

    def add(self, config: ModuleType) -> None:
        self.options += [(config, name, config._config[name].env_value_force) for name in _SWITCHES[config.__name__]]
        self.turn(self.off)

    def turn(self, off: bool) -> None:
        self.off = off
        for config, name, forced in self.options:
            entry = config._config[name]
            entry.env_value_force = forced
            if isinstance(setting := getattr(config, name), _Off):
                setattr(config, name, setting := setting.hidden)
            if off:
                entry.env_value_force = _Off()
                entry.env_value_force.hidden = setting


_switches = functools.cache(_Switches)


@contextmanager
def caches_off(off: bool = True) -> Iterator[None]:
    """Imports nothing, so a script can still set torch's environment variables first."""
    was = _switches().off
    _switches().turn(off)
    try:
        yield
    finally:
        _switches().turn(was)
