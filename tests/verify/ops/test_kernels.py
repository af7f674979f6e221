"""What the meanings claim across ops: that two of them run one kernel, and that some kernels have symmetries."""

import pytest
import torch
from op_checks import same_bits

from fxproof.verify.ops import functions

HALVES = (torch.float16, torch.bfloat16)


def many(dtype):
    """Every value of a half type. Of a wider one, random bits and ordinary numbers."""
    if dtype in HALVES:
        return torch.arange(-(2**15), 2**15).short().view(dtype)
    bits = torch.randint(256, [2**14 * dtype.itemsize], dtype=torch.uint8).view(dtype)
    return torch.cat([bits, torch.randn(2**14 + 3, dtype=dtype) * 3, many(torch.bfloat16).to(dtype)])


@pytest.mark.parametrize("op", functions.WIDENING, ids=str)
def test_half_precision_is_the_float32_kernel_rounded(op):
    for x in map(many, HALVES):
        assert same_bits(op(x), op(x.float()).to(x.dtype))


@pytest.mark.parametrize("dtype", [*HALVES, torch.float32, torch.float64], ids=str)
def test_symmetries_and_shared_kernels(dtype):
    x = many(dtype)
    for op in functions.EVEN:
        assert same_bits(op(-x), op(x)), op
    for op in functions.ODD:
        assert same_bits(op(-x), -op(x)), op
    for op in functions.NEVER_NEGATIVE:
        assert same_bits(op(x).abs(), op(x)), op
    y = x.flip(0)
    assert same_bits(x.sub(y, alpha=0.3), x.add(y, alpha=-0.3))
    assert same_bits(torch.floor_divide(x, y), x.div(y, rounding_mode="floor"))
    assert same_bits(x.remainder(0.3), x.remainder(torch.full_like(x, 0.3)))
    assert same_bits(x.fmod(0.3), x.fmod(torch.full_like(x, 0.3)))
    assert same_bits(torch.linalg.vector_norm(x[:, None], 3, 1), x.abs())
    assert same_bits(torch.linalg.vector_norm(x[:, None], 2, 1), x.abs())
    assert same_bits(x[:, None].softmax(1), (x - x + 1)[:, None])
    assert same_bits(x[:, None].log_softmax(1), (x - x)[:, None])
    if dtype not in HALVES:
        assert same_bits(x**0.5, x.sqrt())
        assert same_bits(x**-0.5, x.rsqrt())


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64], ids=str)
def test_a_cast_out_of_range_depends_only_on_the_value(dtype):
    for x in map(many, (*HALVES, torch.float32, torch.float64)):
        assert torch.equal(x.to(dtype), torch.stack([x, x], 1)[:, 0].to(dtype))
