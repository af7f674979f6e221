"""Torch's rules for the operands of pointwise ops: type promotion, devices, broadcasting and Python numbers."""

import math
from collections.abc import Callable
from functools import reduce

import torch

from fxproof.verify.arith.terms import INT, Term, sort_of
from fxproof.verify.elements import floats, integers
from fxproof.verify.elements.values import MODELLED, Element, Scalar, cast, from_scalar, is_half, name_of, scalar_dtype
from fxproof.verify.scope import Index, covers, require, surely
from fxproof.verify.tensors.indices import broadcast_sizes
from fxproof.verify.tensors.layout import Layout, pointwise_strides, strides_like
from fxproof.verify.tensors.tensor import Tensor

Operand = Tensor | Scalar
CPU = torch.device("cpu")


def _category(dtype: torch.dtype) -> int:
    return 2 if dtype.is_floating_point else 0 if dtype is torch.bool else 1


def default_dtype(x: Scalar) -> torch.dtype:
    return torch.get_default_dtype() if scalar_dtype(x).is_floating_point else scalar_dtype(x)


def result_dtype(*operands: Operand) -> torch.dtype:
    """Tensors with dims outrank 0-dim ones, which outrank numbers; a lower rank only raises the category."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    covers(all(x.dtype in MODELLED for x in tensors), "this dtype")
    ranks = (
        [x.dtype for x in tensors if x.rank],
        [x.dtype for x in tensors if not x.rank],
        [default_dtype(x) for x in operands if not isinstance(x, Tensor)],
    )
    return max((reduce(torch.promote_types, dtypes) for dtypes in ranks if dtypes), key=_category)


def float_dtype(*operands: Operand) -> torch.dtype:
    dtype = result_dtype(*operands)
    return dtype if dtype.is_floating_point else torch.get_default_dtype()


def common_device(*tensors: Tensor) -> torch.device:
    devices = {x.device for x in tensors if x.rank or x.device != CPU}
    covers(len(devices) <= 1, "operands on different devices")
    return devices.pop() if devices else CPU


def checked_scalar(x: Scalar, dtype: torch.dtype) -> Element:
    """A number that the op converts with a range check, as `full` does, where arithmetic would wrap it."""
    name = name_of(dtype)
    if dtype is torch.int64 and isinstance(x, Term) and x.sort == INT:
        require(integers.fits(x, name))
    elif name in integers.RANGES and scalar_dtype(x) is not torch.bool:
        covers(not isinstance(x, Term) or x.sort == INT, "a symbolic float")
        covers(surely(integers.fits(x, name)), "a number that may not fit")  # type: ignore[arg-type]
    elif name in floats.FORMATS and isinstance(x, Term):
        covers(
            dtype is torch.float64 or (sort_of(x) == INT and dtype is not torch.float16), "a number that may not fit"
        )
    elif name in floats.FORMATS and isinstance(x, int | float):
        covers(abs(x) <= torch.finfo(dtype).max or not math.isfinite(x), "a number that does not fit")
    return from_scalar(x, dtype)


def as_tensor(x: Operand) -> Tensor:
    """A number as the 0-dim tensor that torch wraps it in."""
    if isinstance(x, Tensor):
        return x
    dtype = scalar_dtype(x)
    element = checked_scalar(x, dtype)
    return Tensor(Layout((), (), dtype, CPU), lambda _: element)


def is_exactly(x: Operand, dtype: torch.dtype) -> bool:
    """Whether a cast to this float type plainly loses nothing."""
    if isinstance(x, Tensor):
        return x.dtype in (dtype, torch.bool, torch.int8, torch.uint8)
    return isinstance(x, int | float) and (math.isnan(x) or floats.rounded(x, name_of(dtype)) == x)


def pointwise(
    compute: Callable[..., Element],
    *operands: Operand,
    dtype: torch.dtype,
    result: torch.dtype | None = None,
    uncast: tuple[int, ...] = (),
) -> Tensor:
    """`compute` gets each operand's element as `dtype`, but for the positions in `uncast`."""
    tensors = [as_tensor(x) for x in operands]
    device, sizes = common_device(*tensors), broadcast_sizes(*(x.sizes for x in tensors))
    targets = [x.dtype if k in uncast else dtype for k, x in enumerate(tensors)]
    covers(all(x.dtype in MODELLED for x in tensors), "this dtype")
    if device != CPU and is_half(dtype):  # devices differ in whether they round such operands first
        covers(all(is_exactly(x, dtype) for x in operands), "a wider operand in half precision on this device")

    def element(i: Index) -> Element:
        return compute(*(cast(x.broadcast(i, sizes), x.dtype, to) for x, to in zip(tensors, targets, strict=True)))

    # The CPU casts an operand by copying it first.
    copied = [device == CPU and x.dtype is not to for x, to in zip(tensors, targets, strict=True)]
    read = [
        x.layout._replace(strides=strides_like(x.layout)) if c else x.layout
        for x, c in zip(tensors, copied, strict=True)
    ]
    return Tensor(Layout(sizes, pointwise_strides(sizes, read), result or dtype, device), element)
