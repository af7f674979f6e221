"""What it takes to trace a graph of Python-level calls, such as Dynamo's, down to ATen."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, fx

from fxproof.verify.replay import _torch
from fxproof.verify.replay.form import Form, value_of

_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.truediv)


def is_from_dynamo(node: fx.Node) -> bool:
    return node.op.startswith("call") and "example_value" in node.meta and "val" not in node.meta


def is_python_level(node: fx.Node) -> bool:
    """A call that only tracing can turn into ATen ops."""
    if node.op != "call_function":
        return node.op in ("call_method", "call_module")
    target: Any = node.target
    if isinstance(target, _torch.OpOverload | _torch.HigherOrderOperator) or _torch.is_lowering_pattern(target):
        return False
    from_torch = (getattr(target, "__module__", None) or "").startswith("torch") and not target.__name__.startswith(
        "sym"
    )
    return from_torch or any(isinstance(value_of(x), Tensor) for x in node.all_input_nodes)


def pin_floats(before: fx.GraphModule, after: fx.GraphModule, form: Form) -> tuple[Form, list[str]]:
    """Fixes each float argument that the compiler will fix too, and says at what value.

    Dynamo passes a float as a 0-dim tensor. Only plain arithmetic can use it so: any other use specialises it.
    """
    leaves, assumed = list(form.leaves), []
    for k, inputs in enumerate(zip(*(gm.graph.find_nodes(op="placeholder") for gm in (before, after)))):
        reads = [user for node in inputs for user in node.users if user.target == "item"]
        values = [hint for node in reads if (hint := _torch.float_hint(value_of(node))) is not None]
        if values and any(map(_is_specialised, reads)):
            leaves[k] = replace(leaves[k], value=values[0])
            assumed.append(f"{inputs[0].name}.item() == {values[0]!r}")
            for node in reads:
                for user in list(node.users):
                    user.args, user.kwargs = _with_constant(user, node, values[0])
                node.graph.erase_node(node)
    for gm in (before, after):
        gm.recompile()
    return replace(form, leaves=tuple(leaves)), assumed


def _with_constant(user: fx.Node, node: fx.Node, value: float) -> Any:
    return fx.map_arg((user.args, user.kwargs), lambda x: value if x is node else x)


def _is_specialised(number: fx.Node) -> bool:
    return any(
        user.target not in _ARITHMETIC or (isinstance(value_of(user), torch.SymFloat) and _is_specialised(user))
        for user in number.users
    )
