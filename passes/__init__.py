"""Rules, the driver that applies the proved ones, and its record."""

from importlib import import_module
from typing import Any

from fxproof.passes.remarks import Audit, Outcome, Remark

# Loaded on first use: the record needs no torch, and only ProvedPasses needs Inductor.
_HOMES = {
    "optimize": "driver",
    "rule": "registry",
    "pass_names": "registry",
    "Call": "matching",
    "ProvedPasses": "inductor",
}

__all__ = ["Audit", "Outcome", "Remark", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import_module("fxproof.verify.torch_support")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
