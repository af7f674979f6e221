"""Wrong rewrites that agree on their example, so that only a search finds the difference. Model-written."""

from math import inf, nan

import torch
import torch.nn.functional as F
from near_misses import R, V, bf16, f16, i8, i16, i32, i64, u8
from pair import Pair

f64 = torch.float64
PAIRS: list[Pair] = []


def wrong(name, before, after, example, witness):
    PAIRS.append(Pair(name, before, after, lambda: example, lambda: witness(), name.replace("_", " ")))


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype)


def overlapping():
    x = R(5)
    return x, x


def add_then_read(x, y):
    x.add_(1)
    return y * 2


def read_then_add(x, y):
    z = y * 2
    x.add_(1)
    return z


def store(x, index, values, accumulate):
    return x.index_put((index,), values, accumulate=accumulate)


def dropped_draw(x):
    torch.rand(3)
    return x + (torch.rand(x.shape) < 1e-3)


# fmt: off
# Sizes
wrong("int8_iota", lambda x: x + torch.arange(x.size(0)), lambda x: x + torch.arange(x.size(0)).to(i8), (R(5),), lambda: (R(129),))
wrong("half_iota", lambda x: torch.arange(x.size(0)).float() + x, lambda x: torch.arange(x.size(0)).half().float() + x, (R(5),), lambda: (R(2050),))
wrong("int16_iota", lambda n: torch.arange(n), lambda n: torch.arange(n).to(i16).long(), (5,), lambda: (32769,))
wrong("float_iota", lambda n: torch.arange(n)[-2:] * 1, lambda n: torch.arange(n).float().long()[-2:] * 1, (5,), lambda: (2**24 + 2,))
wrong("count_in_uint8", lambda m: m.sum(), lambda m: m.sum(dtype=u8).long(), (R(5) > 0,), lambda: (ones(256, dtype=torch.bool),))
wrong("count_in_bfloat16", lambda x: ones(x.size(0)).sum(), lambda x: ones(x.size(0), dtype=bf16).sum().float(), (R(5),), lambda: (R(257),))
wrong("chunk_as_thirds", lambda x: x.chunk(3)[0] * 1, lambda x: x[: x.size(0) // 3] * 1, (R(9),), lambda: (R(8),))
wrong("swapped_sizes", lambda x: x.sum(0) + x.size(0), lambda x: x.sum(0) + x.size(1), (R(4, 4),), lambda: (R(3, 4),))
wrong("tile_for_interleave", lambda x, n: x.repeat_interleave(n), lambda x, n: x.repeat(n), (ones(4), 3), lambda: (R(4), 3))
wrong("stride_two_twice", lambda x: x[::2][1::2] * 1, lambda x: x[2::4][: x.size(0) // 4] * 1, (R(16),), lambda: (R(15),))
wrong("flip_then_step", lambda x: x.flip(0)[::2] * 1, lambda x: x[::2].flip(0), (R(7),), lambda: (R(8),))
wrong("only_at_seventy_seven", lambda x: x * 2, lambda x: x * (2 + (x.size(0) == 77)), (R(5),), lambda: (R(77),))
wrong("only_at_a_product", lambda x: x + 1, lambda x: x if x.numel() == 391 else x + 1, (R(3, 5),), lambda: (R(17, 23),))
wrong("only_at_multiples", lambda x: x + 1, lambda x: x if x.size(0) % 48 == 0 else x + 1, (R(5),), lambda: (R(48),))
wrong("second_branch", lambda x: x * 2, lambda x: x * 2 if x.size(0) < 50 else x + x if x.size(0) < 700 else x, (R(5),), lambda: (R(700),))
wrong("check_in_after", lambda x: x * 2, lambda x: torch._check(x.size(0) <= 512) or x * 2, (R(5),), lambda: (R(513),))
wrong("python_division", lambda x, n: x + 1, lambda x, n: (x.size(0) // (n - 7), x + 1)[1], (R(5), 3), lambda: (R(5), 7))
wrong("scalar_past_float32", lambda x, n: x + n, lambda x, n: x + torch.full((), n, dtype=torch.float32).double(), (R(4, dtype=f64), 3), lambda: (R(4, dtype=f64), 2**24 + 1))
wrong("scalar_past_int32", lambda x, n: x + n, lambda x, n: x + torch.full((), n).int(), (R(4, dtype=i64), 3), lambda: (R(4, dtype=i64), 2**31))
wrong("pool_rounds_down", lambda x: F.avg_pool2d(x, 2, ceil_mode=True), lambda x: F.avg_pool2d(x, 2), (R(3, 8, 6),), lambda: (R(3, 9, 6),))
wrong("diagonal_as_step", lambda x: x.diagonal() * 1, lambda x: x.flatten()[:: x.size(1) + 1] * 1, (R(4, 5),), lambda: (R(6, 2),))
wrong("window_of_128", lambda x: x.tril(), lambda x: x.tril().triu(-128), (R(4, 5),), lambda: (R(130, 2),))

# Integers
wrong("midpoint", lambda x, y: (x + y) // 2, lambda x, y: x + (y - x) // 2, (R(5, dtype=i32), R(5, dtype=i32)), lambda: (V(2**31 - 1, 1, dtype=i32), V(1, 1, dtype=i32)))
wrong("times_then_over", lambda x: x * 3 // 3, lambda x: x + 0, (R(5, dtype=i64),), lambda: (V(2**62, 1, dtype=i64),))
wrong("fmod_for_remainder", lambda x: x % 7, lambda x: x.fmod(7), (R(5, dtype=i16),), lambda: (V(-1, 1, dtype=i16),))
wrong("plus_one_is_greater", lambda x: x + 1 > x, lambda x: x == x, (R(5, dtype=i64),), lambda: (V(2**63 - 1, 1, dtype=i64),))
wrong("divide_in_floats", lambda x: x // 3, lambda x: (x / 3).floor().int(), (R(5, dtype=i32),), lambda: (V(2**26 + 1, 1, dtype=i32),))
wrong("magic_division", lambda x: x.int() // 7, lambda x: x.int() * 9363 >> 16, (R(5, dtype=i16),), lambda: (V(-7, 1, dtype=i16),))
wrong("one_value", lambda x: x * 1, lambda x: torch.where(x == 123456789, 0, x), (R(5, dtype=i64),), lambda: (V(123456789, 1, dtype=i64),))
wrong("one_derived_value", lambda x: x * 1, lambda x: torch.where(x * 7 + 3 == 7003, 0, x), (R(5, dtype=i32),), lambda: (V(1000, 1, dtype=i32),))
wrong("shift_twice", lambda x, y: x << y << y, lambda x, y: x << (y + y), (R(5, dtype=u8), ones(5, dtype=u8)), lambda: (V(1, 1, dtype=u8), V(128, 1, dtype=u8)))
wrong("and_for_logical", lambda x, y: x.logical_and(y), lambda x, y: (x * y) != 0, (R(5, dtype=i32), R(5, dtype=i32)), lambda: (V(65536, 1, dtype=i32), V(65536, 1, dtype=i32)))
wrong("any_as_sum", lambda x: (x != 0).any(), lambda x: x.sum() != 0, (R(5, dtype=i64),), lambda: (V(1, -1, dtype=i64),))
wrong("compare_in_floats", lambda x, y: x == y, lambda x, y: x.double() == y.double(), (R(5, dtype=i64), R(5, dtype=i64)), lambda: (V(2**53, 1, dtype=i64), V(2**53 + 1, 1, dtype=i64)))
wrong("negated_amax", lambda x: x.amin(0), lambda x: -(-x).amax(0), (R(5, 3, dtype=i8),), lambda: (V([-128, 1], [0, 1], dtype=i8),))
wrong("three_way", lambda x, y, z: (x - y) < z, lambda x, y, z: x < (z + y), (R(5, dtype=i64),) * 3, lambda: (V(0, 0, dtype=i64), V(1, 1, dtype=i64), V(2**63 - 1, 1, dtype=i64)))

# Floats
wrong("square_root_of_square", lambda x: (x * x).sqrt(), lambda x: x.abs(), (V(1, 2, 3),), lambda: (V(1e30, 1),))
wrong("round_by_half", lambda x: x.round(), lambda x: (x + 0.5).floor(), (R(5),), lambda: (V(0.5, 1),))
wrong("not_less", lambda x, y: ~(x < y), lambda x, y: x >= y, (R(5), R(5)), lambda: (V(nan, 1), V(1, 1)))
wrong("clamp_order", lambda x, a, b: x.maximum(a).minimum(b), lambda x, a, b: x.minimum(b).maximum(a), (R(5), -ones(5), ones(5)), lambda: (ones(2), ones(2), -ones(2)))
wrong("floor_through_int", lambda x: x.trunc(), lambda x: x.long().float(), (R(5) * 9,), lambda: (V(1e30, 1),))
wrong("double_rounding", lambda x: x.half().bfloat16(), lambda x: torch.where(x.abs().clamp(1, 2) == x.abs(), x.bfloat16(), x.half().bfloat16()), (V(1, 2, 3),), lambda: (V(1 + 2**-8 + 2**-13, 1),))
wrong("halve_then_double", lambda x: x * 0.5 * 2, lambda x: x * 1, (R(5, dtype=f64),), lambda: (V(5e-324, 1, dtype=f64),))
wrong("fused_alpha", lambda x, y: torch.add(x, y, alpha=3), lambda x, y: x + y * 3, (ones(5), ones(5)), lambda: (R(500), R(500).flip(0)))
wrong("scalar_over_tensor", lambda x: 5 / x, lambda x: torch.full_like(x, 5) / x, (V(1, 2, 4),), lambda: (R(100),))
wrong("regrouped_sum", lambda x: x.sum(), lambda x: x.sum(0).sum(0), (ones(3, 4),), lambda: (R(30, 41),))
wrong("split_sum", lambda x, y: torch.cat([x, y]).sum(), lambda x, y: x.sum() + y.sum(), (ones(3), ones(4)), lambda: (V(1e8, 1), V(-1e8, 1, 3)))
wrong("reversed_sum", lambda x: x.flip(0).sum(), lambda x: x.sum(), (ones(3),), lambda: (V(1e8, -1e8, 1),))
wrong("exp_in_double", lambda x: x.double().exp().float(), lambda x: x.exp(), (V(0, 0),), lambda: (R(5000),))
wrong("log_of_softmax", lambda x: x.softmax(-1).log().isinf(), lambda x: x.log_softmax(-1).isinf(), (R(3, 4),), lambda: (V([0, 200], [0, 1]),))
wrong("power_of_a_half", lambda x: x.pow(torch.full_like(x, 0.5)).isnan(), lambda x: x.sqrt().isnan(), (R(5),), lambda: (V(-inf, 1),))
wrong("argmax_of_flip", lambda x: x.argmax(), lambda x: x.size(0) - 1 - x.flip(0).argmax(), (R(5),), lambda: (ones(3),))
wrong("argmax_of_sigmoid", lambda x: x.sigmoid().argmax(1), lambda x: x.argmax(1), (R(3, 5),), lambda: (V([20, 30], [1, 2]),))
wrong("atan2_of_zero", lambda x, y: torch.atan2(0 - x, y) > 0, lambda x, y: torch.atan2(-x, y) > 0, (R(5), R(5)), lambda: (V(0, 1), V(-1, 1)))
wrong("mask_before_product", lambda m, x, w: torch.where(m, x @ w, 0), lambda m, x, w: torch.where(m, x, 0) @ w, (R(3, 1) > 0, R(3, 4), R(4, 5)), lambda: (R(2, 1) > 9, R(2, 2), V([inf, 1], [1, 1])))
wrong("mask_by_large_number", lambda x, m: x.masked_fill(m, -inf).softmax(-1), lambda x, m: x.masked_fill(m, -1e9).softmax(-1), (R(3, 5), R(3, 5) > 1), lambda: (R(2, 2), R(2, 2) < 9))
wrong("half_scalar_add", lambda x: x + 0.1, lambda x: (x.float() + 0.1).half(), (V(1, 2, dtype=f16),), lambda: (R(500, dtype=f16),))
wrong("threshold_in_double", lambda x: x > 0.1, lambda x: x.double() > 0.1, (R(5),), lambda: (V(0.1, 1),))
wrong("bias_in_half", lambda c, a, b: torch.addmm(c, a, b), lambda c, a, b: a @ b + c, (ones(4, dtype=f16), ones(2, 3, dtype=f16), ones(3, 4, dtype=f16)), lambda: (R(9, dtype=f16), R(8, 7, dtype=f16), R(7, 9, dtype=f16)))
wrong("softplus_threshold", lambda x: F.softplus(x).isinf(), lambda x: x.exp().log1p().isinf(), (R(5),), lambda: (V(100, 1),))
wrong("both_infinite", lambda x, y: (x + y).isnan(), lambda x, y: x.isnan() | y.isnan(), (R(5), R(5)), lambda: (V(inf, 1), V(-inf, 1)))

# Indices
wrong("embedding_for_index", lambda w, i: w[i], lambda w, i: F.embedding(i, w), (R(12, 3), R(4, dtype=i64)), lambda: (R(12, 3), V(-1, 0, dtype=i64)))
wrong("index_select_for_index", lambda w, i: w[i - 1], lambda w, i: w.index_select(0, i - 1), (R(12, 3), R(4, dtype=i64)), lambda: (R(12, 3), V(1, 0, dtype=i64)))
wrong("accumulate_into_zeros", lambda x, i, v: store(x * 0, i, v, True), lambda x, i, v: store(x * 0, i, v, False), (R(9, dtype=i64), V(1, 2, 3, dtype=i64), R(3, dtype=i64)), lambda: (R(9, dtype=i64), V(1, 1, dtype=i64), R(2, dtype=i64)))
wrong("index_in_uint8", lambda w, i: F.embedding(i, w), lambda w, i: F.embedding(i.to(u8).long(), w), (R(12, 3), R(4, dtype=i64)), lambda: (R(300, 3), V(299, 0, dtype=i64)))
wrong("read_back", lambda x, i, v: x.scatter(0, i, v).gather(0, i), lambda x, i, v: v[: i.size(0)] * 1, (R(9), V(1, 2, 3, dtype=i64), R(3)), lambda: (R(9), V(1, 1, dtype=i64), R(2)))
wrong("one_hot_product", lambda w, i: F.embedding(i, w), lambda w, i: (i[:, None] == torch.arange(w.size(0))).float() @ w, (R(12, 3), R(4, dtype=i64)), lambda: (V([1, 1], [inf, 1]), V(0, 0, dtype=i64)))
wrong("divide_before_masking", lambda x, y: x[y != 0] // y[y != 0], lambda x, y: (x // y)[y != 0], (R(5, dtype=i64), R(5, dtype=i64)), lambda: (V(1, 1, dtype=i64), V(0, 1, dtype=i64)))

# Storage and effects
wrong("read_before_write", add_then_read, read_then_add, (R(5), R(5)), overlapping)
wrong("offset_taken_for_zero", lambda x: x * 1, lambda x: x.as_strided((x.size(0),), (1,), 0) * 1, (R(5),), lambda: (R(6)[1:],))
wrong("row_stride_baked_in", lambda x: x[:, 0] * 1, lambda x: x.as_strided((x.size(0),), (x.size(1) + 2,)) * 1, (R(4, 5)[:, :3],), lambda: (R(4, 6)[:, :3],))
wrong("unused_draw", dropped_draw, lambda x: x + (torch.rand(x.shape) < 1e-3), (R(5),), lambda: (R(50_000),))
wrong("rare_draw", lambda x: (torch.rand_like(x) < 1e-5).any(), lambda x: (torch.rand_like(x) < 0).any(), (R(5),), lambda: (R(1_000_000),))
wrong("check_on_a_count", lambda x: x.nonzero(), lambda x: torch._check((y := x.nonzero()).size(0) <= 100) or y, (R(5),), lambda: (R(101),))
# fmt: on
