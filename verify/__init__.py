"""The trusted base: the integer prover, the meanings of ops, and the obligations built from them."""

from importlib import import_module
from typing import Any

from fxproof.verify.verdict import Cause, Contract, Counterexample, Part, Status, Verdict

# Loaded on first use, so that the integer prover starts without torch.
_HOMES = {
    "prove": "arith.claims",
    "simplify": "arith.simplifier",
    "validate": "validating.validation",
    "validate_graphs": "validating.graph_validation",
    "validate_pass": "validating.pass_validation",
    "Facts": "facts",
    "meaning": "ops.custom",
}

__all__ = ["Cause", "Contract", "Counterexample", "Part", "Status", "Verdict", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not _HOMES[name].startswith("arith."):
        import_module(f"{__name__}.torch_support")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
