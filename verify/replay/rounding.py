"""Two other ways to run a side, which tell what a difference between floats comes from."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from fxproof.verify.replay._torch import OpOverload, name_of, schema_of, tree_leaves, tree_map
from fxproof.verify.replay._torch_modes import ReplayMode

_VECTOR = 256  # a multiple of every kernel's step, so that no element falls in a scalar tail
_SAME_EVERYWHERE = re.compile(r"neg|clone|where|masked_fill|copysign|eq|ne|[lg][te]|logical_.*|bitwise_.*")
_FOLDS = re.compile(r"sum|nansum|mean|prod|amax|amin")
_SOFTMAX = re.compile(r"_(log_|safe_)?softmax")
_PRODUCTS = re.compile(r"b?mm|mv|v?dot")
_OTHER_KERNELS = re.compile(
    r"(add|badd|addb)mm|addmv|var.*|std.*|logsumexp|trace|max|min|aminmax"
    r"|.*(softmax|norm|convolution|attention|avg_pool|upsample|grid_sampler|loss|dist|fft|linalg|lu|softplus|mish"
    r"|log_sigmoid).*"
)


def _is_float(x: Any) -> bool:
    return isinstance(x, Tensor) and x.is_floating_point()


def _is_inexact(x: Any) -> bool:
    return isinstance(x, Tensor) and (x.is_floating_point() or x.is_complex())


def _bind(func: OpOverload, args: Any, kwargs: Any) -> dict[str, Any]:
    return dict(zip((argument.name for argument in schema_of(func).arguments), args)) | kwargs


class Positionless(ReplayMode):
    """Gives each kernel's result as a function of its operands' values, whatever their layout or position.

    Plain arithmetic rounds as ever, so `x / 3` still differs from `x * (1 / 3)`, and a sum from its regrouping.
    """

    def __init__(self, sort: bool = False) -> None:
        super().__init__()
        self.sort = sort  # fold in order of value, not of index
        self.merged_dims = False  # a fold ran over several dims, whose order is a matter of layout

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not isinstance(func, OpOverload):
            return self.with_bodies(func, args, kwargs)
        values = None
        if (kernel := positionless_kernel(func)) and "out" not in kwargs:
            values = kernel(self, func, args, kwargs)  # first, since the op may write to an operand
        result = func(*args, **kwargs)
        for target, value in zip(tree_leaves(result), tree_leaves(values)):
            if _is_inexact(target) and value is not None and value.numel() == target.numel():
                target.copy_(value.reshape(target.shape))
        return result

    def pointwise(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        shape = torch.broadcast_shapes(*(x.shape for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)))
        if not (count := shape.numel()):
            return None

        def padded(x: Any) -> Any:
            if not isinstance(x, Tensor) or (shape and not x.dim()):  # beside others, a 0-dim tensor acts as a scalar
                return x
            flat = x.expand(shape).flatten()
            return torch.cat([flat, flat[:1].expand(-count % _VECTOR)])

        return tree_map(lambda x: x[:count], func(*tree_map(padded, args), **tree_map(padded, kwargs)))

    def fold(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        bound = _bind(func, args, kwargs)
        x, dims = args[0], bound.get("dim", bound.get("dims"))
        if not x.numel() or not x.dim():
            return None
        dims = sorted(d % x.dim() for d in ([dims] if isinstance(dims, int) else dims or range(x.dim())))
        self.merged_dims |= sum(x.size(d) > 1 for d in dims) > 1
        rows = x.movedim(dims, list(range(-len(dims), 0))).flatten(-len(dims)).contiguous()
        dtype = {"dtype": bound["dtype"]} if bound.get("dtype") else {}
        return getattr(torch, name_of(func))(rows.sort().values if self.sort else rows, -1, **dtype)

    def softmax(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        x, dim, *rest = args
        return func(x.movedim(dim, -1).contiguous(), -1, *rest, **kwargs).movedim(-1, dim)

    def product(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        a, b = args[:2]
        if not _is_float(a) or not a.numel():
            return None
        a, b = a.double(), b.double()
        if b.dim() == 1:
            return (a * b).contiguous().sum(-1)
        blocks = a.split(1 + 2**20 // (b.numel() or 1), -2)
        return torch.cat([(rows.unsqueeze(-2) * b.mT.unsqueeze(-3)).contiguous().sum(-1) for rows in blocks], -2)

    def widened(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        """For any other kernel: float64 on contiguous operands, less the last bits, which still depend on position."""

        def wide(x: Any) -> Any:
            return x.to(torch.float64, copy=True).contiguous() if _is_float(x) else _wide_dtype(x)

        def trimmed(x: Any) -> Any:
            if not _is_float(x):
                return None
            mantissa, exponent = x.frexp()
            return torch.where(x.abs() < 1e300, mantissa.float().double().ldexp(exponent.double()), x)

        if not any(map(_is_float, tree_leaves(args))):
            return None
        return tree_map(trimmed, func(*tree_map(wide, args), **tree_map(wide, kwargs)))


class ContiguousLinear(TorchFunctionMode):
    """Above the dispatcher, `linear` adds its bias inside the product or after it, by the layout of its input."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.linear and args:
            args = (args[0].contiguous(), *args[1:])
        return func(*args, **(kwargs or {}))


@functools.cache
def positionless_kernel(func: Any) -> Callable[[Positionless, OpOverload, Any, Any], Any] | None:
    """How to compute `func` regardless of position, or None when it does so anyway."""
    if not isinstance(func, OpOverload) or func.namespace not in ("aten", "prims"):
        return None
    name = name_of(func)
    if torch.Tag.nondeterministic_seeded in func.tags and "attention" not in name:
        return None
    if torch.Tag.pointwise in func.tags or (func.namespace == "prims" and hasattr(torch.special, name)):
        return None if _SAME_EVERYWHERE.fullmatch(name) else Positionless.pointwise
    for pattern, kernel in (
        (_FOLDS, Positionless.fold),
        (_SOFTMAX, Positionless.softmax),
        (_PRODUCTS, Positionless.product),
    ):
        if pattern.fullmatch(name):
            return kernel
    return Positionless.widened if _OTHER_KERNELS.fullmatch(name) else None


def _wide_dtype(x: Any) -> Any:
    return torch.float64 if isinstance(x, torch.dtype) and x.is_floating_point else x


def widen(x: Any) -> Any:
    return x.double() if _is_float(x) else x


def _without_default_dtype(func: OpOverload, args: Any, kwargs: Any) -> Any:
    """Uses float64 where a factory, or an op on integers, would use the default dtype, which all threads share."""
    result = func(*args, **kwargs)
    if not _is_float(result) or result.dtype == torch.float64 or torch.Tag.nondeterministic_seeded in func.tags:
        return result
    if any(argument.name == "dtype" and argument.kwarg_only for argument in schema_of(func).arguments):
        return func(*args, **kwargs | {"dtype": torch.float64})
    if torch.Tag.pointwise in func.tags and not schema_of(func).is_mutable and name_of(func) != "where":
        return func(*tree_map(lambda x: x.double() if isinstance(x, Tensor) else x, args), **kwargs)
    return result


class Widened(ReplayMode):
    """Computes every float in float64, and nudges each inexact result in the direction of `nudge`.

    What stays put under opposite nudges is what arithmetic on real numbers would give.
    """

    def __init__(self, nudge: int) -> None:
        super().__init__()
        self.nudge = nudge
        self.noise = torch.Generator().manual_seed(0)
        self.left_the_reals = False  # finite operands gave a NaN or an infinity
        self.read_bits = False  # then widening changes the meaning

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not isinstance(func, OpOverload):
            return self.with_bodies(func, args, kwargs)
        if func.is_view:
            self.read_bits |= func is torch.ops.aten.view.dtype
            return func(*args, **kwargs)
        self.read_bits |= name_of(func) == "nextafter"
        if re.fullmatch(r"randn?(_like)?", name_of(func)):  # float64 would draw other numbers
            return widen(func(*args, **kwargs | {"dtype": torch.float32}))
        args, kwargs = tree_map(lambda x: _wide_dtype(widen(x)), (args, kwargs))
        operands = [x for x in tree_leaves((args, kwargs)) if _is_float(x) or isinstance(x, float)]
        floats = torch.cat([torch.zeros(0), *(torch.as_tensor(x).detach().flatten().cpu() for x in operands)])
        pointwise = torch.Tag.pointwise in func.tags
        computes = pointwise or positionless_kernel(func) or "cum" in name_of(func)
        adds = name_of(func) in ("add", "sub", "rsub") if pointwise else computes
        # A term too small for float64 to keep vanishes from a sum, whose result then only looks exact.
        sizes = floats[floats.isfinite() & (floats != 0)].abs()
        exact = not (adds and len(sizes) and sizes.max() > 2**26 * sizes.min())
        if not exact and not schema_of(func).is_mutable:
            args = tree_map(lambda x: self._nudged(x) if _is_float(x) else x, args)
        result = tree_map(widen, _without_default_dtype(func, args, kwargs))
        for x in filter(_is_float, tree_leaves(result) if computes else ()):
            self.left_the_reals |= bool(floats.isfinite().all() and not x.isfinite().all())
            x.copy_(torch.where((x == x.float()) & exact, x, self._nudged(x)))
        return result

    def _nudged(self, x: Tensor) -> Tensor:
        noise = 1 + torch.rand(x.shape, generator=self.noise, dtype=torch.float64).to(x.device)
        return x * (1 + self.nudge * 1e-14 * noise)
