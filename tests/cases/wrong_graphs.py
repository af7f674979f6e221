"""Builds the graphs of small wrong rewrites, and shows by running them that they are wrong."""

import torch
from pair import differ
from torch import fx
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.fx.passes.fake_tensor_prop import FakeTensorProp
from torch.utils._pytree import tree_leaves


@torch.library.custom_op("wrong_graphs::behind", mutates_args=())
def _behind(x: torch.Tensor) -> torch.Tensor:
    """The last element of the storage, and the tensor's place in it."""
    return x.as_strided((), (), x.untyped_storage().nbytes() // x.element_size() - 1) + x.storage_offset()


@torch.library.custom_op("wrong_graphs::bump", mutates_args=("x",))
def _bump(x: torch.Tensor) -> torch.Tensor:
    return x.add_(1) * 2


@torch.library.custom_op("wrong_graphs::first_stride", mutates_args=())
def _first_stride(x: torch.Tensor) -> torch.Tensor:
    return x.new_full((), x.stride(0))


@torch.library.custom_op("wrong_graphs::inverse", mutates_args=())
def _inverse(x: torch.Tensor) -> torch.Tensor:
    return 1 / x


_first_stride.register_fake(lambda x: x.new_empty(()))
_inverse.register_fake(torch.empty_like)
_behind.register_fake(lambda x: x.new_empty(()))
_bump.register_fake(torch.empty_like)
behind, bump = torch.ops.wrong_graphs.behind.default, torch.ops.wrong_graphs.bump.default
first_stride, inverse = torch.ops.wrong_graphs.first_stride.default, torch.ops.wrong_graphs.inverse.default


def last(*values):
    return values[-1]


def on(make, use):
    return lambda *args: use(make(*args))


def counting(*sizes, dtype=torch.float32):
    return torch.arange(1, torch.Size(sizes).numel() + 1).view(sizes).to(dtype)


def traced(fn, args):
    """With every size above 1 symbolic."""
    return make_fx(lambda *a: fn(*a), tracing_mode="symbolic")(*map(_twin, args))


def written(fn, args, *, runs=True):
    """Node for node as `fn` is written, at the sizes of `args`. One that never `runs` gets no metadata."""
    graph = fx.Graph()
    tracer = fx.proxy.GraphAppendingTracer(graph)
    inputs = [fx.Proxy(graph.placeholder(f"arg{k}"), tracer) for k in range(len(args))]
    graph.output(tracer.create_arg(fn(*inputs)))
    gm = fx.GraphModule({}, graph)
    if runs:
        FakeTensorProp(gm, FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True)).propagate(*map(_twin, args))
    return gm


def unguarded(fn, args):
    """As written, on symbolic inputs. Nothing is traced, so there is no guard."""
    gm, inputs = written(fn, args, runs=False), traced(lambda *a: a, args)
    for node, source in zip(gm.graph.find_nodes(op="placeholder"), inputs.graph.nodes):
        node.meta["val"] = source.meta["val"]
    return gm


def _twin(x):
    """With the same strides, and a storage of its own."""
    if not isinstance(x, torch.Tensor) or x.layout is not torch.strided:
        return x
    return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype)


def tell_apart(before, after, args):
    """As `differ`, and also by where the results lie in their storages and which of them are one object."""

    def placed(fn):
        def run(*args):
            results = tree_leaves(fn(*args))
            tensors = [x for x in (*args, *results) if isinstance(x, torch.Tensor)]
            return *results, *(x.storage_offset() for x in tensors), *(x is y for x in tensors for y in tensors)

        return run

    return differ(placed(before), placed(after), args)
