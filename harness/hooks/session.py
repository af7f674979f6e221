"""Turns every hook on for a stretch of the program.

Each hook waits for its module's import. So torch still loads when the user's code loads it, and reads the environment
variables that this code sets first.
"""

import functools
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType

from fxproof.harness.hooks.caches import caches_off
from fxproof.harness.hooks.intercept import intercept, when_imported
from fxproof.harness.hooks.watcher import Watcher, activated, unwatched

_HOOKS = {
    "torch._inductor.pattern_matcher": "inductor:hook_pattern_matcher",
    "torch._inductor.fx_passes.*": "inductor:hook_passes",
    "*ascend_custom_passes*": "torch_npu:hook_module",
    "fxproof.passes.driver": "own:hook_driver",
}


def _call(hook: str, *args: object) -> None:
    pkgutil.resolve_name(f"{__package__}.{hook}")(*args)


def _leave_validation_alone(module: ModuleType) -> None:
    """A pass that `validate_pass` tries on a copy miscompiles nothing, and its caller has the verdict."""
    intercept(module.validate_pass, unwatched)


@functools.cache
def _install() -> None:
    for pattern, hook in _HOOKS.items():
        when_imported(pattern, functools.partial(_call, hook))
    when_imported("fxproof.verify.validating.pass_validation", _leave_validation_alone)
    if "torch._inductor.pattern_matcher" in sys.modules:  # which torch_npu's passes import
        _call("torch_npu:hook_unlisted_modules")


def watch_now(path: str) -> None:
    """Imports the pass `package.module:name` and watches it."""
    try:
        _call("named:watched", pkgutil.resolve_name(path))
    except Exception as error:
        raise ValueError(f"cannot watch the pass {path!r}: {type(error).__name__}: {error}") from error


def watch_once_imported(path: str) -> None:
    """Watches the pass from the moment that something else imports its module. `watch_now` reports a bad name."""

    def hook(_: ModuleType) -> None:
        with suppress(ValueError):
            watch_now(path)

    when_imported(path.partition(":")[0], hook)


@contextmanager
def watching(watcher: Watcher | None) -> Iterator[None]:
    """With None, nothing is watched and the caches are as the user set them."""
    _install()
    with activated(watcher), caches_off(watcher is not None):
        yield
