"""What a trace leaves out or takes for granted, and so where a graph's own record cannot be believed."""

from __future__ import annotations

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import torch
from torch import fx

from fxproof.verify._torch import OpOverload, call_bound, outside_modes, schema_of
from fxproof.verify.arith.sampling import Evaluator
from fxproof.verify.arith.terms import Term, subterms, symbols
from fxproof.verify.elements.values import unknown
from fxproof.verify.graphs.forms import Foreign, Form, leaves, mapped
from fxproof.verify.ops.effects import RIGHT_FAKE_STRIDES, Effect, changes_metadata, is_composite, written_arguments
from fxproof.verify.ops.table import ZeroSign, means, signature
from fxproof.verify.ops.views import alias
from fxproof.verify.scope import known, scope
from fxproof.verify.tensors.layout import Layout, is_contiguous
from fxproof.verify.tensors.tensor import Tensor

# Other higher-order ops run their bodies under autocast, or on slices with other strides than the body records.
_PLAIN_CALLERS = ("cond", "while_loop")
_SWITCHES = ("_enter_autocast", "_set_grad_enabled", "_enter_inference_mode")
UNCHECKED_STRIDES = "fxproof_unchecked_strides"  # in the `meta` of an input that may have others than it records
TRACKED_DETACH = "a detach under autograd"


class Doubtful(Foreign):
    """A tensor whose recorded sizes may be wrong. So may those of whatever is computed from it."""


def is_plain_body(attribute: fx.Node) -> bool:
    """Whether the graph that this node holds runs just as it is written."""
    return all(getattr(user.target, "__name__", "") in _PLAIN_CALLERS for user in attribute.users)


def tracks_gradients(gm: fx.GraphModule) -> bool:
    """Whether the graph has yet to meet autograd, which sees a `detach`."""
    inputs = gm.graph.find_nodes(op="placeholder")
    records = [node.meta.get(key) for node in inputs for key in ("val", "tensor_meta")]
    records += [attrgetter(str(node.target))(gm) for node in gm.graph.find_nodes(op="get_attr")]
    return torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) is True for x in records)


@means(TRACKED_DETACH, zero_sign=ZeroSign.KEPT)
def _tracked_detach(x: Tensor) -> Tensor:
    """Its floats are marked, so that they equal only other floats that are cut off from their gradients."""
    result = alias(x)
    if x.dtype.is_floating_point or x.dtype.is_complex:
        result.element = lambda index: unknown("detached", x.dtype, x[index])
    return result


def hidden_mode(node: fx.Node, form: Form) -> str | None:
    """Autocast, grad mode and the default dtype change what ops do, and are no argument of theirs."""
    if (name := getattr(node.target, "__name__", "")) in _SWITCHES:
        return f"a graph that calls {name}"
    recorded = node.meta.get("val")
    if type(form.results) is Layout and isinstance(recorded, torch.Tensor) and recorded.dtype is not form.results.dtype:
        return f"{node.name}, which was traced as {recorded.dtype} and would now be {form.results.dtype}"
    return None


def changes_only_itself(node: fx.Node) -> bool:
    """Whether the tensor object that `t_` or its like changes is one that no later node reaches by another name."""
    changed = node.all_input_nodes[0]
    others = [user for user in changed.users if user is not node]
    if changed.op != "call_function" or any(user > node for user in others):
        return False
    while changes_metadata(changed.target):
        changed = changed.all_input_nodes[0]
    return not any(map(_may_return_an_operand, (changed, *others)))


def _may_return_an_operand(node: fx.Node) -> bool:
    op = node.target
    return not isinstance(op, OpOverload) or is_composite(op) or written_arguments(op) != frozenset()


def has_doubtful_strides(form: Form) -> bool:
    """But for those of the listed ops, torch's fake kernels are reliable only on contiguous operands."""
    if getattr(form.op, "namespace", "") != "aten" or form.may_write or form.effect is Effect.VIEW:
        return False
    is_listed = schema_of(form.op).name in RIGHT_FAKE_STRIDES
    return not is_listed and not all(known(is_contiguous(x)) for x in form.layouts)


def symbols_in(values: Any) -> list[Term]:
    return symbols(*(n for x in leaves(values) for n in (x.sizes if type(x) is Layout else (x,)) if type(n) is Term))


def holds_for_small_sizes(form: Form, results: Any) -> bool:
    """Torch works sizes out as if each were at least 2, which an exported program does not check. So try 0 and 1."""
    hints = scope().premises.hints
    loose = [x.name for x in symbols_in(form.args) if x.name in hints and not known(x >= 2)]
    if not loose or not any(type(x) is Layout for x in leaves(results)):
        return True
    if not isinstance(form.op, OpOverload):
        return False
    corners = [dict.fromkeys(names, n) for n in (0, 1) for names in (loose, *([name] for name in loose))]
    return all(_agrees(form, results, {**hints, **corner}) for corner in corners)


def _agrees(form: Form, results: Any, point: Mapping[str, int]) -> bool:
    value = Evaluator(point).attempt

    def concrete(x: Any) -> Any:
        if type(x) is Layout:
            return torch.empty([*map(value, x.sizes)], dtype=x.dtype, device="meta")
        return value(x) if type(x) is Term else x

    try:
        with outside_modes():
            pairs = zip(signature(form.op), mapped(form.args, concrete), strict=True)
            found = call_bound(form.op, [torch.device("meta") if name == "device" else x for name, x in pairs])
    except Exception:  # it does not run at these sizes, or its sizes depend on data
        operands = [n for x in form.layouts for n in x.sizes if type(n) is Term]
        return not any(y.op in ("min", "max", "ite") for y in subterms(*operands))
    expected = [[*map(value, x.sizes)] for x in leaves(results) if type(x) is Layout]
    return expected == [list(x.shape) for x in leaves(found) if isinstance(x, torch.Tensor)]
