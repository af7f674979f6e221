"""The private names of torch that fuzzing needs."""

import functools
import operator
from collections.abc import Callable, Collection, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.source import ConstantSource
from torch._ops import OpOverload, OpOverloadPacket
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, StatelessSymbolicContext
from torch.utils._python_dispatch import TorchDispatchMode

__all__ = ["OpOverload", "TorchDispatchMode"]


class Parameter(NamedTuple):
    name: str
    kind: str  # "Tensor", "List[int]", "number", ...
    has_default: bool


def op_names(target: object) -> list[str]:
    """Names such as "aten.add.Tensor", for an op or for each of its overloads that writes to no `out`."""
    if isinstance(target, OpOverloadPacket):
        return [name for overload in target.overloads() for name in op_names(getattr(target, overload))]
    is_op = isinstance(target, OpOverload) and not any(argument.is_out for argument in target._schema.arguments)
    return [str(target)] if is_op else []


@functools.cache
def parameters(op_name: str) -> list[Parameter]:
    def kind(of: Any) -> str:
        return kind(of.getElementType()) if isinstance(of, torch.OptionalType) else str(of).replace("SymInt", "int")

    arguments = operator.attrgetter(op_name)(torch.ops)._schema.arguments
    return [Parameter(given.name, kind(given.real_type), given.has_default_value()) for given in arguments]


def writes(op: object) -> bool:
    return isinstance(op, OpOverload) and op._schema.is_mutable


def trace_aten(
    fn: Callable[..., Any], args: Sequence[Any], symbolic: Sequence[Collection[int]], *, as_inductor: bool, duck: bool
) -> GraphModule:
    """make_fx's graph, in which only the `symbolic` dims of each argument are symbols. `duck` shares equal ones."""
    env = ShapeEnv(duck_shape=duck)
    mode = FakeTensorMode(shape_env=env, allow_non_fake_inputs=True)
    dynamic = DimDynamic.DUCK if duck else DimDynamic.DYNAMIC

    def fake(position: int, arg: Any, dims: Collection[int]) -> Any:
        source = ConstantSource(f"x{position}")
        if not isinstance(arg, torch.Tensor):
            return env.create_symintnode(env.create_symbol(arg, source, dynamic), hint=arg) if dims else arg
        if not dims:
            return mode.from_tensor(arg, static_shapes=True)
        kinds = [dynamic if dim in dims else DimDynamic.STATIC for dim in range(arg.dim())]
        return mode.from_tensor(arg, source=source, symbolic_context=StatelessSymbolicContext(kinds))

    fakes = [fake(position, arg, dims) for position, (arg, dims) in enumerate(zip(args, symbolic))]
    mode.cache_enabled = False  # filling it is a third of the time of so short a trace
    with mode, enable_python_dispatcher():
        gm = make_fx(fn, decomposition_table=_inductor_decompositions() if as_inductor else None)(*fakes)
        if as_inductor and any(writes(node.target) for node in gm.graph.nodes):
            gm = make_fx(_functional(fn), decomposition_table=_inductor_decompositions())(*fakes)
    mode.cache_enabled = True
    return gm


def _functional(fn: Callable[..., Any]) -> Callable[..., Any]:
    functional = torch.func.functionalize(fn)
    return lambda *args: functional(*args)


@functools.cache
def _inductor_decompositions() -> dict[Any, Any]:
    from torch._inductor.decomposition import select_decomp_table

    return select_decomp_table()


def trace_dynamo(fn: Callable[..., Any], args: Sequence[Any], symbolic: Sequence[Collection[int]]) -> GraphModule:
    for arg, dims in zip(args, symbolic):
        if isinstance(arg, torch.Tensor):
            torch._dynamo.mark_static(arg, [dim for dim in range(arg.dim()) if dim not in dims])
    # Torch 2.10 inlines the function, and would try to import the module that its globals name.
    fn = FunctionType(fn.__code__, {name: x for name, x in fn.__globals__.items() if name != "__name__"})
    gm: GraphModule = torch._dynamo.export(fn, assume_static_by_default=False)(*args).graph_module
    return gm


def reset_dynamo() -> None:
    torch._dynamo.reset()


def compiled(gm: GraphModule, backend: str) -> Callable[..., Any]:
    """Inductor is told to round after every op, as eager does: otherwise what it fuses decides the result."""
    options: dict[str, Any] | None = {"emulate_precision_casts": True} if backend == "inductor" else None
    return torch.compile(gm, backend=backend, dynamic=True, options=options)


def original_expression(size: int | torch.SymInt) -> Any:
    """The size as it was first written, before the ShapeEnv replaced any symbol in it."""
    return size.node._expr if isinstance(size, torch.SymInt) else size
