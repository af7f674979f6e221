"""What a folded graph depends on, beyond what Inductor's caches know about."""

import hashlib
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path

import sympy

from fxproof.passes._torch import compiling_shape_env

_spelled = lru_cache(maxsize=4096)(sympy.srepr)


@cache
def source_digest(package: str) -> str:
    digest = hashlib.sha256()
    (folder,) = import_module(package).__path__
    for file in sorted(Path(folder).rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def live_premises() -> list[str]:
    """All that a proof may assume in the compile in progress, and no size hint.

    Inductor stores with a cached graph only the guards on its own backed inputs. A backward graph that was
    folded because the forward checks `u0 <= 8` would be handed to a model whose forward checks `u0 <= 100`.
    """
    env = compiling_shape_env()
    if env is None:  # Inductor caches nothing then
        return []
    conditions = {guard.expr for guard in env.guards}
    conditions |= {check.expr for checks in env.deferred_runtime_asserts.values() for check in checks}
    return sorted(
        [
            *map(_spelled, conditions),
            *(f"{symbol} in {bounds.lower}..{bounds.upper}" for symbol, bounds in env.var_to_range.items()),
            *(f"{symbol} is {_spelled(value)}" for symbol, value in env.replacements.items()),
            *(f"0 is {_spelled(remainder)}" for remainder in env.divisible),
        ]
    )
