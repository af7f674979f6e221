"""The form of a call's arguments: their ranks, dtypes and layouts, with a formula for each size."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, fx

from fxproof.verify.arith.terms import Bool, Expr, Int, Term, le, ne, symbol, symbols
from fxproof.verify.replay._torch import keystr, rename, tree_flatten_with_path, tree_unflatten
from fxproof.verify.shapes.shape_env import Untranslatable, term_of


@dataclass(frozen=True)
class TensorForm:
    sizes: tuple[Int, ...]
    strides: tuple[Int, ...]
    offset: Int
    dtype: torch.dtype
    device: torch.device
    requires_grad: bool = False
    is_leaf: bool = True
    value: float | None = None  # of every element, when the premises fix it


@dataclass(frozen=True)
class Form:
    """`leaves` are the flattened arguments: a `TensorForm`, a `Term` for a symbolic int, or a value that is fixed."""

    leaves: tuple[Any, ...]
    names: tuple[str, ...]
    hints: Mapping[str, int]
    conditions: tuple[Bool, ...] = ()  # what makes other sizes a case of the same form
    labels: Mapping[str, str] = field(default_factory=dict)  # each symbol in the user's terms
    pack: Callable[[Sequence[Any]], tuple[Any, ...]] = tuple  # from leaves back to arguments
    takes_fixed: bool = False  # a graph that we did not trace has a placeholder for each fixed value too

    @cached_property
    def varying(self) -> list[int]:
        """The positions of the leaves that a traced graph takes as inputs."""
        return [k for k, leaf in enumerate(self.leaves) if self.takes_fixed or isinstance(leaf, TensorForm | Term)]

    @cached_property
    def tensors(self) -> dict[int, TensorForm]:
        return {k: leaf for k, leaf in enumerate(self.leaves) if isinstance(leaf, TensorForm)}

    @cached_property
    def terms(self) -> list[Expr]:
        layouts = [x for t in self.tensors.values() for x in (*t.sizes, *t.strides, t.offset)]
        return layouts + [leaf for leaf in self.leaves if isinstance(leaf, Term)]

    @cached_property
    def symbols(self) -> list[str]:
        return sorted(x.name for x in symbols(*self.terms))

    def settles(self, condition: Bool) -> bool:
        """Whether the arguments' sizes decide the condition, without a run."""
        return all(x.name in self.symbols or not is_data_dependent(x.name) for x in symbols(condition))

    @cached_property
    def size_symbols(self) -> set[str]:
        return {x.name for t in self.tensors.values() for x in symbols(*t.sizes)}

    @cached_property
    def offsets(self) -> set[str]:
        """The symbols that only storage offsets mention."""
        strides = {x.name for t in self.tensors.values() for x in symbols(*t.strides)}
        return self.incidental - strides

    @cached_property
    def incidental(self) -> set[str]:
        """The symbols that only strides and offsets mention."""
        integers = symbols(*(leaf for leaf in self.leaves if isinstance(leaf, Term)))
        return set(self.symbols) - self.size_symbols - {x.name for x in integers}

    def arguments(self, varying: Sequence[Any]) -> tuple[Any, ...]:
        """The arguments of a callable, from those of its traced graph."""
        given = dict(zip(self.varying, varying, strict=True))
        return self.pack([given.get(k, leaf) for k, leaf in enumerate(self.leaves)])

    def name_inputs(self, gm: fx.GraphModule) -> fx.GraphModule:
        for node, k in zip(gm.graph.find_nodes(op="placeholder"), self.varying, strict=True):
            node.target = rename(node, self.names[k])
        gm.recompile()
        return gm


def form_of_example(fn: Callable[..., Any], args: Sequence[Any]) -> Form:
    """Each size above 1 and each int above 1 becomes a symbol of its own. Names come from the parameters of `fn`."""
    flat, spec = tree_flatten_with_path(tuple(args))
    parameters = _parameter_names(fn, len(args))
    names = tuple(parameters[path[0].idx] + keystr(path[1:]) for path, _ in flat)  # type: ignore[attr-defined]
    builder = _Symbols()
    leaves = tuple(builder.leaf(name, value) for name, (_, value) in zip(names, flat))
    return Form(
        leaves, names, builder.hints, tuple(builder.conditions), builder.labels, lambda xs: tree_unflatten(xs, spec)
    )


def _parameter_names(fn: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(fn.forward if isinstance(fn, torch.nn.Module) else fn).parameters.values()
    except (TypeError, ValueError):  # torch's builtins have no signature
        return [f"arg{k}" for k in range(count)]
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [named[k] if k < len(named) else f"arg{k}" for k in range(count)]


class _Symbols:
    def __init__(self) -> None:
        self.hints: dict[str, int] = {}
        self.labels: dict[str, str] = {}
        self.conditions: list[Bool] = []

    def new(self, label: str, hint: int, least: int = 2) -> Term:
        x = symbol(f"s{len(self.hints)}")
        self.hints[x.name], self.labels[x.name] = hint, label
        self.conditions.append(le(least, x))
        return x

    def leaf(self, name: str, value: Any) -> Any:
        if type(value) is int and value > 1:
            return self.new(name, value)
        if not isinstance(value, Tensor):
            return value
        if value.layout != torch.strided or value.is_nested or value.is_quantized or value.is_meta:
            raise ValueError(f"{name} is not a dense tensor with data, and only those can be validated")
        sizes = tuple(self.new(f"{name}.size({d})", n) if n > 1 else n for d, n in enumerate(value.shape))
        strides = self.strides(name, value, sizes)
        offset = self.new(f"{name}.storage_offset()", int(value.storage_offset()), least=0)
        return TensorForm(sizes, strides, offset, value.dtype, value.device, value.requires_grad, value.is_leaf)

    def strides(self, name: str, x: Tensor, sizes: Sequence[Int]) -> tuple[Int, ...]:
        """A stride that continues the dim inside it is a product. Any other is a symbol that keeps its gap."""
        strides: list[Int] = list(x.stride())
        known: dict[int, Int] = {0: 0, 1: 1}
        inner = None
        for d in sorted(range(x.dim()), key=lambda d: (x.shape[d] == 1, x.stride(d), -d)):
            size, stride = x.size(d), x.stride(d)
            if stride in known:
                strides[d] = known[stride]
            elif size > 1:
                strides[d] = known[stride] = own = self.new(f"{name}.stride({d})", stride)
                if inner is not None:
                    last, last_hint = strides[inner] * (sizes[inner] - 1), x.stride(inner) * (x.size(inner) - 1)
                    self.conditions += [ne(own, last + strides[inner]), own > strides[inner]]
                    self.conditions.append(own > last if stride > last_hint else le(own, last))
            if size > 1 and stride:
                known[size * stride], inner = sizes[d] * strides[d], d
        return tuple(strides)


def is_data_dependent(name: str) -> bool:
    """Torch names unbacked symbols u0, u1 and so on. Having a hint does not tell them from backed ones."""
    return name[0] == "u" and name[1:].isdigit()


def value_of(node: fx.Node) -> Any:
    """What tracing recorded for a node: make_fx calls it `val`, and Dynamo `example_value`."""
    return node.meta.get("val", node.meta.get("example_value"))


def form_of_graph(gm: fx.GraphModule, hints: Mapping[str, int]) -> Form:
    """The form that the placeholders' metadata gives."""
    placeholders = gm.graph.find_nodes(op="placeholder")
    leaves = tuple(_recorded(value_of(node)) for node in placeholders)
    return Form(leaves, tuple(node.name for node in placeholders), hints, takes_fixed=True)


def with_unknown_offsets(form: Form) -> Form:
    """A graph records the offsets that it was traced with, and nothing holds a caller to them."""
    fixed = {k: t for k, t in form.tensors.items() if isinstance(t.offset, int)}
    offsets = {k: symbol(f"{form.names[k]}.storage_offset()") for k in fixed}
    return replace(
        form,
        leaves=tuple(replace(x, offset=offsets[k]) if k in fixed else x for k, x in enumerate(form.leaves)),
        hints={**form.hints, **{offsets[k].name: t.offset for k, t in fixed.items()}},  # type: ignore[misc]
        conditions=(*form.conditions, *(le(0, offset) for offset in offsets.values())),
    )


def _recorded(value: Any) -> Any:
    if isinstance(value, Tensor):
        if value.layout != torch.strided or value.is_nested:
            raise Untranslatable("an input is not a dense tensor")
        sizes, strides = (tuple(map(term_of, extents)) for extents in (value.shape, value.stride()))
        offset = term_of(value.storage_offset())
        return TensorForm(sizes, strides, offset, value.dtype, value.device, value.requires_grad, value.is_leaf)
    if isinstance(value, torch.SymFloat):
        raise Untranslatable("an input is a symbolic float")
    return term_of(value) if isinstance(value, torch.SymInt | torch.SymBool) else value


def fixed_arguments(form: Form) -> list[str]:
    """The scalar arguments that tracing bakes in, as conditions."""
    scalars = bool | int | float | complex | str | torch.dtype
    return [f"{name} == {leaf!r}" for name, leaf in zip(form.names, form.leaves) if isinstance(leaf, scalars)]
