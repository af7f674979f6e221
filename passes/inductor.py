"""The proved passes inside `torch.compile`."""

import hashlib
import logging
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from fxproof.passes import _torch
from fxproof.passes.cache_key import live_premises, source_digest
from fxproof.passes.driver import optimize
from fxproof.passes.observers import heed_environment
from fxproof.passes.registry import fingerprint, selected
from fxproof.verify import Contract
from fxproof.verify.ops import custom

log = logging.getLogger("fxproof")

_DONE_IN_PLACE = ("scatter", "index_put", "copy", "foreach")


class Settings:
    """A checked choice of passes and contract, to be run on the graphs of one compile."""

    def __init__(self, passes: Iterable[str] | None = None, contract: str = "value") -> None:
        self.passes = None if passes is None else (passes,) if isinstance(passes, str) else tuple(passes)
        self.contract = Contract(contract)
        selected(self.passes)
        heed_environment()  # before the caches are looked in

    def __repr__(self) -> str:
        return f"{type(self).__name__}(passes={self.passes!r}, contract={self.contract.value!r})"

    # Dynamo recompiles when a back end's options compare unequal.
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((self.passes, self.contract))

    def run(self, gm: GraphModule, **options: Any) -> None:
        """Never raises: the driver leaves a whole graph behind, with only proved rewrites in it."""
        try:
            # An output may be saved for backward or feed the code after a graph break, and nothing here says which.
            optimize(gm, self.passes, self.contract, final_outputs=False, **options)
        except Exception:
            log.warning("fxproof stopped optimising a graph; the compile goes on", exc_info=True)


class ProvedPasses(Settings, _torch.CustomGraphPass):
    """The proved passes as a value for Inductor's `post_grad_custom_post_pass`."""

    def __init__(self, passes: Iterable[str] | None = None, contract: str = "value") -> None:
        super().__init__(passes, contract)
        _torch.start_torch_npu()  # or its first compile would overwrite the option that this is about to be put in

    def __call__(self, graph: Graph) -> None:
        assert graph.owning_module is not None
        # Inductor calls the hook on each cond and loop body by itself.
        self.run(graph.owning_module, subgraphs=False, can_emit=inductor_can_compile, pinned=reinplaceable(graph))

    def uuid(self) -> str | None:
        """Our share of Inductor's cache keys. None keeps the graph out of the caches."""
        try:
            sources = source_digest("fxproof.verify"), source_digest("fxproof.passes"), custom.fingerprint()
            key = sources, fingerprint(self.passes), self.contract.value, live_premises()
        except Exception:
            log.warning("fxproof cannot make a cache key; this graph is compiled afresh", exc_info=True)
            return None
        return hashlib.sha256(repr(key).encode()).hexdigest()


def inductor_can_compile(op: Any, is_kernel: bool) -> bool:
    """Whether a new node is fit for the steps that follow the post-grad hook."""
    if op is torch.ops.aten.reshape.default:
        # It is lowered as a lazy view even where it has to copy, and reinplacing may then overwrite what it reads.
        return not is_kernel
    # Decompositions have already run, so an op that depends on one is an error from here on.
    return not isinstance(op, _torch.OpOverload) or _torch.inductor_lowers(op)


def reinplaceable(graph: Graph) -> set[Node]:
    """What Inductor may compute in the storage of an input that the graph overwrites.

    It does so even when the result is returned, so a copy that keeps the two apart has to stay.
    """
    copies = graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
    found = {x for copy in copies for x in copy.all_input_nodes[:1] if x.op != "call_function"}
    waiting = list(found)
    while waiting:
        more = [user for user in waiting.pop().users if user not in found and _may_keep_storage(user.target)]
        found.update(more)
        waiting += more
    return found


def _may_keep_storage(op: Any) -> bool:
    if not isinstance(op, _torch.OpOverload) or op.namespace not in ("aten", "prims"):
        return True
    return op.is_view or any(word in op.name() for word in _DONE_IN_PLACE)
