"""Runs what is left of torch_npu's passes once ours have taken the place of those with the same name."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest import mock

from torch.fx import Graph

from fxproof.corpus.npu_meanings import give_meanings
from fxproof.corpus.torch_npu import PASS_PACKAGE
from fxproof.harness._torch_compile import CustomGraphPass
from fxproof.passes.cache_key import source_digest
from fxproof.passes.registry import pass_names
from fxproof.verify import Contract

# torch_npu 2.10 has a plain function for the first.
RUNNERS = ("AscendCustomPrePass", "run_register_pre_custom_passes", "AscendCustomPostPass")
# The hooks of its other code generators that call whichever hook they found in place.
COMPOSERS = ("DvmMlirPostGradPass", "_composed")


def _name(hook: Any) -> str:
    return getattr(hook, "__name__", type(hook).__name__)


def is_torch_npus(hook: Any) -> bool:
    return str(getattr(hook, "__module__", "")).partition(".")[0] == "torch_npu"


def composes(hook: Any) -> bool:
    return is_torch_npus(hook) and _name(hook) in COMPOSERS


def without_replaced(hook: Any, contract: Contract) -> Any:
    return _Remaining(hook, contract) if _name(hook) in RUNNERS else hook


def _remaining() -> Iterator[tuple[dict[Any, list[Any]], dict[Any, list[Callable[..., Any]]]]]:
    """For each stage, torch_npu's table of passes by level, and that table without the names that we have."""
    ours = set(pass_names())
    for levels in sys.modules[PASS_PACKAGE].ASCEND_CUSTOME_PASS_REGISTER.values():
        yield levels, {level: [p for p in passes if p.__name__ not in ours] for level, passes in levels.items()}


class _Remaining(CustomGraphPass):
    """One of torch_npu's two runners, over its remaining passes, each of them guarded."""

    def __init__(self, runner: Callable[[Graph], None], contract: Contract) -> None:
        self.runner, self.contract = runner, contract
        give_meanings()  # now, not at the first proof: they are in the cache key

    def __call__(self, graph: Graph) -> None:
        from fxproof.harness.hooks.guard import guarded  # slow to import, and needed only beside torch_npu

        guard = partial(guarded, contract=self.contract, accept_rounding=self.contract is not Contract.EXACT)
        # The runner reads a global table. Dynamo's lock keeps other compiles out while it is patched.
        with ExitStack() as stack:
            for levels, left in _remaining():
                stack.enter_context(mock.patch.dict(levels, {k: [*map(guard, passes)] for k, passes in left.items()}))
            self.runner(graph)

    def uuid(self) -> Any:
        """The contract and the premises are in the key already, from the `ProvedPasses` beside it."""
        if not isinstance(self.runner, CustomGraphPass):
            return None
        names = [p.__name__ for _, left in _remaining() for passes in left.values() for p in passes]
        return self.runner.uuid(), source_digest("fxproof.harness"), tuple(names)
