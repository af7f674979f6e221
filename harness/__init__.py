"""The command line, the pytest plugin, the `torch.compile` back ends and the hooks into other people's passes."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that the plugin and the command start without torch.
_HOMES = {"watched": "hooks.named", "guarded": "hooks.guard", "auditing": "audit.session"}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import_module("fxproof.verify.torch_support")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
