"""The private torch names that tracing and replay use."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import sympy
import torch
from torch import Tensor, fx
from torch._dispatch.python import no_python_dispatcher
from torch._dynamo.source import ConstantSource
from torch._guards import tracing
from torch._ops import HigherOrderOperator, OpOverload
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx._lazy_graph_module import _LazyGraphModule as LazyGraphModule
from torch.fx.experimental.proxy_tensor import get_proxy_mode, make_fx
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_leaves, tree_map, tree_unflatten

from fxproof.verify._torch import schema_of, storage_id

__all__ = [
    "FakeTensor",
    "HigherOrderOperator",
    "LazyGraphModule",
    "OpOverload",
    "keystr",
    "schema_of",
    "storage_id",
    "tree_flatten_with_path",
    "tree_leaves",
    "tree_map",
    "tree_unflatten",
]

# Where make_fx can, it skips noting which torch function made each node.
_QUICKER: dict[str, Any] = dict.fromkeys(
    {"_disable_torch_fn_metadata_mode"} & inspect.signature(make_fx).parameters.keys(), True
)


def generator_id(generator: Any) -> int:
    return generator._cdata


def version_of(x: Tensor) -> int:
    return 0 if x.is_inference() else x._version


def name_of(op: Any) -> str:
    """`add` for every overload of `aten.add` and of `aten.add_`, and nothing for what is not an op."""
    return op._opname.removesuffix("_") if isinstance(op, OpOverload) else ""


def is_lowering_pattern(target: Any) -> bool:
    """Such a node takes Inductor's own values, so it cannot be run."""
    return hasattr(target, "_inductor_lowering_function")


def nesting_of(gm: fx.GraphModule) -> tuple[Any, Any]:
    """How its arguments and its results are nested, when the graph itself takes and returns them flat."""
    info = getattr(gm.graph._codegen, "pytree_info", None)
    return (info.in_spec, info.out_spec) if info else (None, None)


def packer_of(gm: fx.GraphModule) -> Callable[[Any], tuple[Any, ...]]:
    """From the values of the placeholders to the arguments of `gm`, which an exported graph takes nested."""
    info = getattr(gm.graph._codegen, "pytree_info", None)
    if info is None:
        return tuple

    def pack(leaves: Any) -> tuple[Any, ...]:
        packed = tree_unflatten(leaves, info.in_spec)
        split = len(packed) == 2 and isinstance(packed[0], tuple) and isinstance(packed[1], dict)
        return (*packed[0], *packed[1].values()) if split else tuple(packed)

    return pack


def held_tensors(module: torch.nn.Module) -> Iterator[tuple[dict[str, Any], str]]:
    """Each place where a module or its children keep a tensor."""
    for child in module.modules():
        for table in (child._parameters, child._buffers, vars(child)):
            yield from ((table, name) for name, value in table.items() if isinstance(value, Tensor))


@contextmanager
def outside_compile() -> Iterator[None]:
    """Steps out of the fake mode and the tracing context of a compile that is under way."""
    with _disable_current_modes(), tracing(None), no_python_dispatcher(), fx.traceback.preserve_node_meta(False):
        yield


class _NamingEnv(ShapeEnv):
    """Names each symbol as its source is named, so that separate environments agree on names."""

    def _generate_unique_id(self, source_name: str) -> int:
        return int(source_name[1:])


def new_fake_mode() -> FakeTensorMode:
    with torch._functorch.config.patch(fake_tensor_allow_unsafe_data_ptr_access=False):
        env = _NamingEnv(duck_shape=False)
        return FakeTensorMode(shape_env=env, allow_non_fake_inputs=True, allow_fallback_kernels=False)


def new_symint(env: ShapeEnv, name: str, hint: int, least: int | None) -> torch.SymInt:
    source, is_size = ConstantSource(name), least == 2
    expr = env.create_symbol(
        hint, source, DimDynamic.DYNAMIC, positive=is_size or None, do_not_specialize_zero_one=not is_size
    )
    if least == 0:
        env.constrain_symbol_range(expr, 0, env.var_to_range[expr].upper)
    return env.create_symintnode(expr, hint=hint, source=source)  # type: ignore[return-value]


def watch_symbolic_arithmetic(see: Callable[[Any, tuple[Any, ...]], None]) -> None:
    """Shows each operation on SymInts in the running trace to `see`, also those that leave no node."""
    mode: Any = get_proxy_mode()
    dispatch = mode.__sym_dispatch__

    def watched(func: Any, types: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
        see(func, args)
        return dispatch(func, types, args, kwargs)

    mode.__sym_dispatch__ = watched


def expr_of(x: torch.SymInt) -> sympy.Expr:
    """As it was made, before any replacement that the ShapeEnv learnt later."""
    return x.node._expr


def trace_symbolic(fn: Callable[..., Any], mode: FakeTensorMode, fakes: list[Any]) -> fx.GraphModule:
    # make_fx would make each fake again, and guard on its storage offset in doing so.
    convert = mode.from_tensor
    vars(mode)["from_tensor"] = lambda x, **options: x if mode.is_our_fake(x) else convert(x, **options)
    # The fake mode would really compute `held + 1`, and really write `held.add_(1)`.
    dispatch = mode.dispatch

    def on_fakes(func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func not in mode.lift_fns and not all(isinstance(x, FakeTensor) for x in args if isinstance(x, Tensor)):
            args = tuple(mode.from_tensor(x, static_shapes=True) if isinstance(x, Tensor) else x for x in args)
        return dispatch(func, types, args, kwargs)

    vars(mode)["dispatch"] = on_fakes
    with mode:
        return make_fx(fn, tracing_mode="symbolic", **_QUICKER)(*fakes)


def trace_real(fn: Callable[..., Any], args: list[Any]) -> fx.GraphModule:
    """Follows the branches that these very values take."""
    return make_fx(fn, _error_on_data_dependent_ops=False)(*args)


def rename(node: fx.Node, candidate: str) -> str:
    node._rename(candidate)
    return node.name


@contextmanager
def passes_infer_in(mode: FakeTensorMode) -> Iterator[None]:
    """A pass finds its fake mode through the tracing context, or through Inductor's `V` once that is loaded."""
    virtualized = sys.modules.get("torch._inductor.virtualized")
    with outside_compile(), virtualized.V.set_fake_mode(mode) if virtualized else nullcontext():
        yield


def float_hint(x: Any) -> float | None:
    """The value that a float had when it was traced, unless it depends on a tensor's data."""
    if isinstance(x, torch.SymFloat):
        return float(x.node.hint) if x.node.has_hint() else None
    return x if isinstance(x, float) else None


def is_composite(target: Any) -> bool:
    """Tracing replaces such an op by others. Export keeps it whole."""
    return isinstance(target, OpOverload) and target._can_decompose()
