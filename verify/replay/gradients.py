"""Checks by a run that gradients flow through `after` as they do through `before`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fxproof.verify.replay._torch import tree_leaves, tree_map
from fxproof.verify.replay.form import Form
from fxproof.verify.replay.observation import leaves_by_path, output_name
from fxproof.verify.replay.search import Plan, Search
from fxproof.verify.replay.sides import Sides
from fxproof.verify.replay.witness import Witness, witness
from fxproof.verify.verdict import Contract


def gradient_witness(forward: Search) -> Witness | None:
    """Gradients are compared as real numbers, at ordinary values, where the sides are differentiable."""
    form, sides = forward.form, forward.sides
    backward = Sides(
        _with_gradients(sides.before, form),
        _with_gradients(sides.after, form),
        Contract.FAST,
        sides.state,
        output_strides=False,
        transparent=sides.transparent,
    )
    search = Search(backward, form, forward.premises, forward.graphs)
    search.closed = forward.closed
    point = search.sizes.small() or search.sizes.hints
    search.run([Plan(point, "weights"), Plan(point, "ordinary"), Plan(point, "positive")])
    if search.best is None:
        return None
    found = witness(search, search.best, simplify=False)
    where = found.difference.where.removeprefix("output['").removesuffix("']")
    for k, x in enumerate(tree_leaves(found.inputs)):
        if k in form.tensors:
            x.requires_grad_(form.tensors[k].requires_grad)
    return dataclasses.replace(found, difference=dataclasses.replace(found.difference, where=where), graphs=())


def _with_gradients(side: Callable[..., Any], form: Form) -> Callable[..., dict[str, Any]]:
    def run(*args: Any) -> dict[str, Any]:
        leaves = tree_leaves(args)
        sources = {k: leaves[k].detach().requires_grad_() for k, t in form.tensors.items() if t.requires_grad}
        with torch.enable_grad():
            given = {k: x if form.tensors[k].is_leaf else x.clone() for k, x in sources.items()}
            results = leaves_by_path(side(*form.pack([given.get(k, x) for k, x in enumerate(leaves)])))
            flowing = {path: x for path, x in results.items() if isinstance(x, Tensor) and x.requires_grad}
            gradients: Any = [None] * len(sources)
            if flowing and sources:
                weights = [_weights(x) for x in flowing.values()]
                gradients = torch.autograd.grad([*flowing.values()], [*sources.values()], weights, allow_unused=True)
        report: dict[str, Any] = {f"requires_grad of {output_name(path)}": path in flowing for path in results}
        report |= {f"the gradient of {form.names[k]}": gradient for k, gradient in zip(sources, gradients)}
        return tree_map(lambda x: x.clone() if isinstance(x, Tensor) else x, report)

    return run


def _weights(x: Tensor) -> Tensor:
    return (torch.arange(x.numel(), device=x.device) % 5 + 1).to(x.dtype).view(x.shape)
