"""Steps through two graphs on the same inputs, to find where they part."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import Tensor, fx

from fxproof.verify.replay._torch import tree_leaves, tree_map
from fxproof.verify.replay.generators import is_transparent, own_generator
from fxproof.verify.replay.observation import Difference, compare_values, observe
from fxproof.verify.replay.safety import Guarded


class Stepper(fx.Interpreter):
    """Keeps each node's value as it was when the node ran. `failed` is the node that raised, if one did."""

    def __init__(self, gm: fx.GraphModule, args: Sequence[Any], state: Sequence[Tensor] = ()) -> None:
        super().__init__(gm)
        self.values: dict[fx.Node, Any] = {}
        self.failed: fx.Node | None = None
        self.own = own_generator(is_transparent(gm))
        observe(lambda *copies: self.run(*copies, enable_io_processing=False), args, state=state, own=self.own)

    def run_node(self, n: fx.Node) -> Any:
        self.failed = n
        with Guarded(own=self.own):
            value = super().run_node(n)
        self.failed = None
        self.values[n] = tree_map(lambda x: x.detach().clone() if isinstance(x, Tensor) else x, value)
        return value


def parting(
    before: fx.GraphModule, after: fx.GraphModule, args: Sequence[Any], found: Difference, state: Sequence[Tensor]
) -> str:
    old, new = Stepper(before, args, state), Stepper(after, args, state)
    if new.failed:
        return f"after stops at {_describe(new.failed)}"
    if found.kind not in ("value", "shape", "dtype", "mutation"):
        return ""
    firsts = (("before", _first_stray(old, new)), ("after", _first_stray(new, old)))
    places = [f"{side} at {_describe(node)}" for side, node in firsts if node]
    return f"the sides part: {', '.join(places)}" if places else ""


def _first_stray(side: Stepper, other: Stepper) -> fx.Node | None:
    """Walks back from the results through the values that the other side never has, and takes the earliest."""
    theirs: dict[Any, list[Tensor]] = {}
    for x in tree_leaves(list(other.values.values())):
        if isinstance(x, Tensor):
            theirs.setdefault((x.dtype, x.shape), []).append(x)

    def is_stray(x: Any) -> bool:
        return isinstance(x, Tensor) and all(
            compare_values("", x, y, signed_zeros=True) for y in theirs.get((x.dtype, x.shape), ())
        )

    strays: set[fx.Node] = set()
    for node in reversed(side.values):
        reached = not node.users or any(user in strays or user.op == "output" for user in node.users)
        if node.op.startswith("call") and reached and any(map(is_stray, tree_leaves(side.values[node]))):
            strays.add(node)
    return next((node for node in side.values if node in strays), None)


def _describe(node: fx.Node) -> str:
    target = node.target if isinstance(node.target, str) or hasattr(node.target, "tags") else node.target.__name__
    operands = [*map(repr, node.args), *(f"{name}={x!r}" for name, x in node.kwargs.items())]
    return f"`{node.name} = {target}({', '.join(operands)})`"
