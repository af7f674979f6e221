"""Right rewrites of every family that the verifier should prove, most with a wrong twin that it must not."""

from math import inf
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from near_misses import R

f16, bf16, f32, f64 = torch.float16, torch.bfloat16, torch.float32, torch.float64
u8, i8, i16, i32, i64, b8 = torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.bool
cat, stack, where, arange = torch.cat, torch.stack, torch.where, torch.arange


class Identity(NamedTuple):
    name: str
    args: tuple
    before: Any
    right: Any
    wrong: Any = None
    contract: str = "value"


def I(*shape):  # noqa: E743
    return R(*shape, dtype=i64)


def B(*shape):
    return R(*shape, dtype=b8)


def K(*shape):
    """Positions that are in range for any size above 1."""
    return R(*shape, dtype=i64) % 2


def put(x, key, value):
    y = x.clone()
    y[key] = value
    return y


# fmt: off
_ROWS = [
    # Slices
    ("slice_of_slice", (R(9), 2, 3), lambda x, a, b: x[a:][b:] * 2, lambda x, a, b: x[a + b:] * 2, lambda x, a, b: x[a * b:] * 2),
    ("slice_ends", (R(9), 7, 5), lambda x, a, b: x[:a][:b] * 2, lambda x, a, b: x[:torch.sym_min(a, b)] * 2),
    ("slice_steps", (R(13),), lambda x: x[::2][::3], lambda x: x[::6], lambda x: x[::5]),
    ("slice_step_offset", (R(13),), lambda x: x[1::2][1:] * 2, lambda x: x[3::2] * 2, lambda x: x[2::2] * 2),
    ("slice_of_flip", (R(9), 3), lambda x, n: x.flip(0)[:n].clone(), lambda x, n: x[-n:].flip(0), lambda x, n: x[:n].flip(0)),
    ("slice_of_cat", (R(4, 3), R(5, 3)), lambda x, y: cat([x, y])[x.size(0):].clone(), lambda x, y: y.clone(), lambda x, y: y),
    ("slice_of_pad", (R(5), 3), lambda x, n: F.pad(x, (n, n))[n:-n].clone(), lambda x, n: x.clone(), lambda x, n: x.flip(0)),
    ("last_row", (R(4, 5),), lambda x: x[-1], lambda x: x[x.size(0) - 1:].squeeze(0), lambda x: x[3]),
    ("chunk_halves", (R(3, 8),), lambda x: x.chunk(2, 1)[0], lambda x: x[:, :(x.size(1) + 1) // 2], lambda x: x[:, :x.size(1) // 2]),
    ("negative_pad", (R(3, 8),), lambda x: F.pad(x, (-1, 1)), lambda x: cat([x[:, 1:], x.new_zeros(x.size(0), 1)], 1), lambda x: x.roll(-1, 1)),
    # Index maps
    ("roll_twice", (R(7), 2, 3), lambda x, a, b: x.roll(a).roll(b), lambda x, a, b: x.roll(a + b), lambda x, a, b: x.roll(a - b)),
    ("roll_by_remainder", (R(7), 3), lambda x, n: x.roll(n), lambda x, n: cat([x[x.size(0) - n % x.size(0):], x[:x.size(0) - n % x.size(0)]])),
    ("flip_roll", (R(7), 3), lambda x, n: x.roll(n).flip(0), lambda x, n: x.flip(0).roll(-n), lambda x, n: x.flip(0).roll(n)),
    ("flip_cat", (R(3), R(5)), lambda x, y: cat([x, y]).flip(0), lambda x, y: cat([y.flip(0), x.flip(0)]), lambda x, y: cat([x.flip(0), y.flip(0)])),
    ("flip_flat", (R(3, 5),), lambda x: x.flip(0, 1).flatten(), lambda x: x.flatten().flip(0), lambda x: x.flip(1).flatten()),
    ("repeat_interleave", (R(5), 3), lambda x, n: x.repeat_interleave(n), lambda x, n: x[arange(x.size(0) * n) // n], lambda x, n: x.repeat(n)),
    ("repeat_kv", (R(2, 3, 4, 5), 3), lambda x, n: x.repeat_interleave(n, 1), lambda x, n: x[:, :, None].expand(-1, -1, n, -1, -1).flatten(1, 2), lambda x, n: x.repeat(1, n, 1, 1)),
    ("repeat_twice", (R(5), 2, 3), lambda x, a, b: x.repeat(a).repeat(b), lambda x, a, b: x.repeat(a * b), lambda x, a, b: x.repeat(a + b)),
    ("repeat_as_cat", (R(3, 4),), lambda x: x.repeat(1, 2), lambda x: cat([x, x], 1), lambda x: stack([x, x], 2).flatten(1)),
    ("diagonal_as_step", (R(4, 6),), lambda x: x.diagonal().clone(), lambda x: x[(arange(torch.sym_min(*x.shape)),) * 2]),
    ("diagonal_of_transpose", (R(4, 6),), lambda x: x.t().diagonal(1), lambda x: x.diagonal(-1), lambda x: x.diagonal(1)),
    ("unfold_as_strided", (R(9),), lambda x: x.unfold(0, 2, 1), lambda x: x.as_strided((x.size(0) - 1, 2), (1, 1)), lambda x: x.as_strided((x.size(0) - 1, 2), (1, 1), 0)),
    ("unfold_as_stack", (R(9),), lambda x: x.unfold(0, 2, 1).contiguous() * 2, lambda x: stack([x[:-1], x[1:]], 1) * 2),
    ("interleave", (R(3, 4), R(3, 4)), lambda x, y: stack([x, y], -1).flatten(1)[:, ::2].clone(), lambda x, y: x.clone(), lambda x, y: y.clone()),
    ("reflect_pad", (R(2, 5),), lambda x: F.pad(x, (1, 1), "reflect"), lambda x: cat([x[:, 1:2], x, x[:, -2:-1]], 1), lambda x: F.pad(x, (1, 1), "replicate")),
    ("circular_pad", (R(2, 3, 5),), lambda x: F.pad(x, (1, 1), "circular"), lambda x: cat([x[..., -1:], x, x[..., :1]], 2)),
    ("pad_twice", (R(5), 2, 3), lambda x, a, b: F.pad(F.pad(x, (a, 0)), (b, 0)), lambda x, a, b: F.pad(x, (a + b, 0)), lambda x, a, b: F.pad(x, (a, b))),
    ("rot90_twice", (R(3, 5),), lambda x: x.rot90().rot90().contiguous(), lambda x: x.flip(0, 1), lambda x: x.flip(0)),
    # Reshape and permute chains
    ("pixel_shuffle", (R(2, 8, 3, 5),), lambda x: F.pixel_shuffle(x, 2), lambda x: x.unflatten(1, (-1, 2, 2)).permute(0, 1, 4, 2, 5, 3).flatten(4).flatten(2, 3)),
    ("channel_shuffle", (R(2, 6, 5), 2), lambda x, g: x.unflatten(1, (g, -1)).transpose(1, 2).flatten(1, 2), lambda x, g: x[:, arange(x.size(1)) % g * (x.size(1) // g) + arange(x.size(1)) // g]),
    ("window_round_trip", (R(6, 9, 2), 3), lambda x, w: x.view(-1, w, x.size(1) // w, w, x.size(2)).transpose(1, 2).contiguous().transpose(1, 2).reshape(x.shape) * 2, lambda x, w: x * 2),
    ("stack_transposed", (R(3, 4), R(3, 4)), lambda x, y: stack([x, y]).transpose(0, 1).contiguous(), lambda x, y: cat([x, y], 1).unflatten(1, (2, -1)), lambda x, y: cat([x, y]).view(-1, 2, x.size(1))),
    ("unbind_stack", (R(3, 4),), lambda x: stack(x.unbind(0), 1), lambda x: x.t().contiguous(), lambda x: x.view(x.size(1), -1).clone()),
    # Division and remainder
    ("nested_floor", (R(5, dtype=i32),), lambda x: x // 3 // 5, lambda x: x // 15, lambda x: x.div(15, rounding_mode="trunc")),
    ("nested_trunc", (R(5, dtype=i32),), lambda x: x.div(3, rounding_mode="trunc").div(5, rounding_mode="trunc"), lambda x: x.div(15, rounding_mode="trunc")),
    ("remainder_by_mask", (I(5),), lambda x: x % 8, lambda x: x & 7, lambda x: x.fmod(8)),
    ("divide_and_restore", (R(5, dtype=i32), R(5, dtype=i32)), lambda x, y: x // y * y + x % y, lambda x, y: x + 0 * y, lambda x, y: x // y * y + x.fmod(y)),
    ("remainder_from_quotient", (I(5), I(5)), lambda x, y: x - x // y * y, lambda x, y: x % y, lambda x, y: x.fmod(y)),
    ("remainder_twice", (I(5), 3), lambda x, n: x % n % n, lambda x, n: x % n, lambda x, n: x.fmod(n)),
    ("remainder_from_fmod", (R(5, dtype=i16),), lambda x: x % 7, lambda x: (x.fmod(7) + 7).fmod(7), lambda x: x.fmod(7).abs()),
    ("ceiling_division", (R(5, dtype=i32),), lambda x: -(-x.long() // 4), lambda x: (x.long() + 3) // 4, lambda x: ((x + 3) // 4).long()),
    ("round_down_by_mask", (R(5, dtype=i32),), lambda x: x // 8 * 8, lambda x: x & -8, lambda x: x - x.fmod(8)),
    ("divide_by_magic", (R(5, dtype=u8),), lambda x: x // 3, lambda x: (x.int() * 171 >> 9).to(u8), lambda x: (x.int() * 85 >> 8).to(u8)),
    ("divide_through_double", (R(5, dtype=i8),), lambda x: x.div(4, rounding_mode="trunc"), lambda x: (x.float() / 4).to(i8), lambda x: x // 4),
    ("float_floor_half", (R(5),), lambda x: torch.div(x, 2, rounding_mode="trunc"), lambda x: (x / 2).trunc(), lambda x: (x / 2).floor()),
    # Integer wrap
    ("average", (R(5, dtype=i32), R(5, dtype=i32)), lambda x, y: ((x.long() + y) >> 1).int(), lambda x, y: (x & y) + ((x ^ y) >> 1), lambda x, y: (x + y) >> 1),
    ("distribute", (I(5), I(5), I(5)), lambda x, y, z: (x + y) * z, lambda x, y, z: x * z + y * z, lambda x, y, z: x * z + y),
    ("difference_of_squares", (R(5, dtype=i32), R(5, dtype=i32)), lambda x, y: x**2 - y**2, lambda x, y: (x + y) * (x - y), lambda x, y: (x - y) ** 2),
    ("shift_as_product", (R(5, dtype=i16),), lambda x: x * 10, lambda x: (x << 3) + (x << 1), lambda x: (x << 3) | (x << 1)),
    ("complement", (R(5, dtype=u8),), lambda x: 255 - x, lambda x: x ^ 255, lambda x: -x),
    ("xor_twice", (I(5), I(5)), lambda x, y: x ^ y ^ y, lambda x, y: x + 0 * y, lambda x, y: x | y),
    ("de_morgan", (I(5), I(5)), lambda x, y: ~(x & y), lambda x, y: ~x | ~y, lambda x, y: ~x & ~y),
    ("extremes_add_up", (R(5, dtype=i8), R(5, dtype=i8)), lambda x, y: x.maximum(y) + x.minimum(y), lambda x, y: x + y),
    ("branchless_abs", (R(5, dtype=i32),), lambda x: x.abs(), lambda x: (x ^ (x >> 31)) - (x >> 31), lambda x: x ^ (x >> 31)),
    ("sign_times_abs", (R(5, dtype=i32),), lambda x: x.sign() * x.abs(), lambda x: x.clone()),
    ("saturating_subtract", (R(5, dtype=u8), R(5, dtype=u8)), lambda x, y: (x.int() - y.int()).clamp(min=0).to(u8), lambda x, y: x - x.minimum(y), lambda x, y: (x - y).clamp(min=0)),
    ("range_check", (R(5, dtype=i8),), lambda x: (x >= 3) & (x < 10), lambda x: (x - 3).to(u8) < 7, lambda x: x - 3 < 7),
    # Promotion and casts
    ("true_divide_ints", (I(5), I(5)), lambda x, y: x / y, lambda x, y: x.float() / y.float(), lambda x, y: (x.double() / y).float()),
    ("mask_by_product", (I(5), B(5)), lambda x, m: x * m, lambda x, m: where(m, x, 0), lambda x, m: where(m, x, 1)),
    ("bool_add", (B(5), B(5)), lambda x, y: x + y, lambda x, y: x | y, lambda x, y: x ^ y),
    ("int_through_float", (R(5, dtype=i16),), lambda x: x.float().short(), lambda x: x.clone(), lambda x: x.half().short()),
    ("int_through_double", (R(5, dtype=i32),), lambda x: x.double().int(), lambda x: x.clone(), lambda x: x.float().int()),
    ("widen_before_float", (R(5, dtype=i32),), lambda x: x.long().float(), lambda x: x.float(), lambda x: x.short().float()),
    ("compare_in_double", (R(5, dtype=i32), R(5, dtype=i32)), lambda x, y: x.double() < y.double(), lambda x, y: x < y, lambda x, y: x.float() < y.float()),
    ("compare_with_half", (R(5, dtype=i32),), lambda x: x > 2.5, lambda x: x >= 3, lambda x: x >= 2),
    ("add_in_double", (R(5), R(5)), lambda x, y: (x.double() + y.double()).float(), lambda x, y: x + y),
    ("multiply_in_double", (R(5), R(5)), lambda x, y: (x.double() * y.double()).float(), lambda x, y: x * y),
    ("divide_in_double", (R(5), R(5)), lambda x, y: (x.double() / y.double()).float(), lambda x, y: x / y, lambda x, y: x * y.reciprocal()),
    ("half_add_in_double", (R(5, dtype=f16), R(5, dtype=f16)), lambda x, y: (x.double() + y.double()).half(), lambda x, y: x + y),
    ("cast_after_where", (B(5), R(5), R(5)), lambda m, x, y: where(m, x, y).half(), lambda m, x, y: where(m, x.half(), y.half())),
    ("cast_after_relu", (R(5),), lambda x: x.relu().half(), lambda x: x.half().relu(), lambda x: x.half().abs()),
    ("cast_after_maximum", (R(5), R(5)), lambda x, y: x.maximum(y).bfloat16(), lambda x, y: x.bfloat16().maximum(y.bfloat16())),
    ("bool_through_float", (I(5),), lambda x: x.float().bool(), lambda x: x != 0, lambda x: x.int().bool()),
    ("truncate_then_cast", (R(5),), lambda x: x.trunc().long(), lambda x: x.long(), lambda x: x.floor().long()),
    ("floor_of_integer", (R(5, dtype=i32),), lambda x: x.float().floor(), lambda x: x.float()),
    ("int_add_in_float", (R(5, dtype=i8), R(5, dtype=i8)), lambda x, y: x.float() + y.float(), lambda x, y: (x.int() + y.int()).float(), lambda x, y: (x + y).float()),
    ("half_exp", (R(5, dtype=f16),), lambda x: x.exp(), lambda x: x.float().exp().half()),
    ("abs_by_mask", (R(5),), lambda x: (x.view(i32) & 0x7FFFFFFF).view(f32), lambda x: x.abs(), lambda x: -x),
    ("sign_by_bits", (R(5),), lambda x: x.view(i32) < 0, lambda x: x.signbit(), lambda x: x < 0),
    # NaN, infinity and signed zero
    ("negated_less", (R(5), R(5)), lambda x, y: ~(x < y), lambda x, y: (x >= y) | x.isnan() | y.isnan(), lambda x, y: x >= y),
    ("maximum_commutes", (R(5), R(5), R(5)), lambda x, y, z: x.maximum(y) * z, lambda x, y, z: y.maximum(x) * z, lambda x, y, z: where(x > y, x, y) * z),
    ("minimum_by_negation", (R(5), R(5)), lambda x, y: x.minimum(y), lambda x, y: -(-x).maximum(-y)),
    ("maximum_associates", (R(5), R(5), R(5)), lambda x, y, z: x.maximum(y).maximum(z), lambda x, y, z: x.maximum(y.maximum(z))),
    ("clamp_twice", (R(5),), lambda x: x.relu().clamp(max=6), lambda x: F.relu6(x), lambda x: where(x < 6, x.relu(), 6)),
    ("abs_as_maximum", (R(5),), lambda x: x.abs(), lambda x: x.maximum(-x)),
    ("abs_of_product", (R(5), R(5)), lambda x, y: (x * y).abs(), lambda x, y: x.abs() * y.abs(), lambda x, y: x.abs() * y),
    ("abs_of_difference", (R(5), R(5)), lambda x, y: (x - y).abs(), lambda x, y: (y - x).abs()),
    ("negated_difference", (R(5), R(5), R(5)), lambda x, y, z: -(x - y) * z, lambda x, y, z: (y - x) * z, lambda x, y, z: z / (y - x)),
    ("square_of_abs", (R(5),), lambda x: x.abs() ** 2, lambda x: x * x),
    ("finite_by_difference", (R(5),), lambda x: x.isfinite(), lambda x: x - x == 0, lambda x: x == x),
    ("nan_to_zero", (R(5),), lambda x: x.nan_to_num(0, inf, -inf), lambda x: where(x != x, 0, x), lambda x: x.nan_to_num()),
    ("leaky_relu", (R(5),), lambda x: F.leaky_relu(x, 0.25), lambda x: x.maximum(x * 0.25), lambda x: x.relu() + x * 0.25),
    ("relu_of_exp", (R(5),), lambda x: x.exp().relu(), lambda x: x.exp()),
    ("abs_of_sigmoid", (R(5),), lambda x: x.sigmoid().abs(), lambda x: x.sigmoid()),
    ("cos_is_even", (R(5),), lambda x: (-x).cos(), lambda x: x.cos(), lambda x: -x.cos()),
    ("tanh_is_odd", (R(5),), lambda x: (-x).tanh(), lambda x: -x.tanh(), lambda x: x.tanh()),
    ("exp_after_where", (B(5), R(5), R(5)), lambda m, x, y: where(m, x.exp(), y.exp()), lambda m, x, y: where(m, x, y).exp()),
    ("exp_of_zero_sum", (R(5),), lambda x: (x + 0).exp(), lambda x: x.exp()),
    ("ceil_by_floor", (R(5),), lambda x: x.ceil(), lambda x: -(-x).floor(), lambda x: x.floor() + 1),
    ("copysign_of_itself", (R(5),), lambda x: x.abs().copysign(x), lambda x: x.clone(), lambda x: x.abs()),
    ("scale_twice", (R(5),), lambda x: x * 2 * 4, lambda x: x * 8, lambda x: x * 16 * 0.5),
    ("triple", (R(5),), lambda x: x + x + x, lambda x: x * 3),
    ("reverse_divide", (R(5),), lambda x: 4 / x, lambda x: x.reciprocal() * 4, lambda x: torch.full_like(x, 4) / x),
    ("root_as_power", (R(5),), lambda x: x**-1, lambda x: 1 / x),
    ("power_minus_two", (R(5),), lambda x: x**-2, lambda x: 1 / (x * x), lambda x: x.reciprocal() ** 2),
    ("sub_with_alpha", (R(5), R(5)), lambda x, y: x.sub(y, alpha=3), lambda x, y: x.add(-y, alpha=3), lambda x, y: x - 3 * y),
    ("lerp_moves", (R(3, 5), R(3, 5)), lambda x, y: x.lerp(y, 0.25)[0].clone(), lambda x, y: x[0].lerp(y[0], 0.25)),
    # Reductions and scans
    ("sum_over_cat", (I(3, 4), I(5, 4)), lambda x, y: cat([x, y]).sum(0), lambda x, y: x.sum(0) + y.sum(0), lambda x, y: x.sum(0)),
    ("sum_in_two_steps", (I(3, 4, 5),), lambda x: x.sum(2).sum(0), lambda x: x.sum((0, 2)), lambda x: x.sum(0).sum(0)),
    ("sum_of_flat", (I(3, 4),), lambda x: x.flatten().sum(), lambda x: x.t().sum()),
    ("sum_of_halves", (I(9), 4), lambda x, n: x[:n].sum() + x[n:].sum(), lambda x, n: x.sum(), lambda x, n: x[1:].sum()),
    ("sum_of_even_and_odd", (I(9),), lambda x: x[::2].sum() + x[1::2].sum(), lambda x: x.sum()),
    ("sum_of_blocks", (I(12), 3), lambda x, n: x.view(-1, n).sum(0).sum(), lambda x, n: x.sum()),
    ("sum_of_roll", (I(7), 3), lambda x, n: x.roll(n).sum(), lambda x, n: x.sum()),
    ("sum_of_repeat", (I(5), 3), lambda x, n: x.repeat(n).sum(), lambda x, n: x.sum() * n, lambda x, n: x.sum() * 3),
    ("sum_of_expand", (I(5), 3), lambda x, n: x.expand(n, -1).sum(0), lambda x, n: x * n),
    ("sum_of_pad", (I(5), 3), lambda x, n: F.pad(x, (n, n)).sum(), lambda x, n: x.sum(), lambda x, n: F.pad(x, (n, n), value=1).sum()),
    ("sum_of_stack", (I(5), I(5)), lambda x, y: stack([x, y]).sum(0), lambda x, y: x + y),
    ("float_sum_of_stack", (R(5), R(5)), lambda x, y: stack([x, y]).sum(0), lambda x, y: x + y),
    ("sum_of_shift", (I(3, 5),), lambda x: (x + 2).sum(1), lambda x: x.sum(1) + 2 * x.size(1), lambda x: x.sum(1) + 2),
    ("count_false", (B(3, 5),), lambda m: (~m).sum(1), lambda m: m.size(1) - m.sum(1), lambda m: 5 - m.sum(1)),
    ("count_nonzero", (R(3, 5),), lambda x: x.count_nonzero(1), lambda x: (x != 0).sum(1), lambda x: (x.abs() > 0).sum(1)),
    ("any_by_count", (B(3, 5),), lambda m: m.sum(1) > 0, lambda m: m.any(1), lambda m: m.sum(1, dtype=u8) > 0),
    ("all_by_count", (B(3, 5),), lambda m: m.sum(1) == m.size(1), lambda m: m.all(1), lambda m: m.any(1)),
    ("any_over_cat", (B(3), B(5)), lambda x, y: cat([x, y]).any(), lambda x, y: x.any() | y.any(), lambda x, y: x.any() & y.any()),
    ("all_in_two_steps", (B(3, 5),), lambda m: m.all(0).all(), lambda m: ~(~m).any(), lambda m: m.any(0).all()),
    ("any_of_or", (B(5), B(5)), lambda x, y: (x | y).any(), lambda x, y: x.any() | y.any()),
    ("any_above", (I(3, 5),), lambda x: (x > 3).any(1), lambda x: x.amax(1) > 3, lambda x: x.amin(1) > 3),
    ("amax_in_two_steps", (R(3, 4, 5),), lambda x: x.amax(2).amax(0), lambda x: x.amax((0, 2))),
    ("amax_of_flat", (R(3, 4),), lambda x: x.t().flatten().amax(), lambda x: x.amax()),
    ("amax_of_flip", (R(3, 4),), lambda x: x.flip(1).amax(1), lambda x: x.amax(1)),
    ("amax_of_roll", (I(7), 3), lambda x, n: x.roll(n).amax(), lambda x, n: x.amax()),
    ("amax_of_repeat", (R(5), 3), lambda x, n: x.repeat(n).amax(), lambda x, n: x.amax()),
    ("amax_of_pad", (R(5),), lambda x: F.pad(x, (1, 2), value=-inf).amax(), lambda x: x.amax(), lambda x: F.pad(x, (1, 2)).amax()),
    ("amin_by_negation", (R(3, 4),), lambda x: x.amin(1), lambda x: -(-x).amax(1)),
    ("amin_by_complement", (R(3, 4, dtype=i8),), lambda x: x.amin(1), lambda x: ~(~x).amax(1), lambda x: -(-x).amax(1)),
    ("relu_after_amax", (R(3, 4),), lambda x: x.relu().amax(1), lambda x: x.amax(1).relu(), lambda x: x.abs().amax(1)),
    ("cast_after_amax", (R(3, 4),), lambda x: x.half().amax(1), lambda x: x.amax(1).half()),
    ("shift_after_amax", (R(3, 4),), lambda x: (x + 1).amax(1), lambda x: x.amax(1) + 1),
    ("max_by_gather", (I(3, 4),), lambda x: x.gather(1, x.argmax(1, keepdim=True)), lambda x: x.amax(1, keepdim=True)),
    ("argmax_of_wider", (R(3, 4),), lambda x: x.double().argmax(1), lambda x: x.argmax(1), lambda x: x.half().argmax(1)),
    ("argmin_by_complement", (I(3, 4),), lambda x: (~x).argmax(1), lambda x: x.argmin(1), lambda x: (-x).argmax(1)),
    ("prod_over_cat", (I(3), I(5)), lambda x, y: cat([x, y]).prod(), lambda x, y: x.prod() * y.prod(), lambda x, y: x.prod()),
    ("last_of_cumsum", (I(3, 5),), lambda x: x.cumsum(1)[:, -1].clone(), lambda x: x.sum(1)),
    ("prefix_of_cumsum", (I(9), 4), lambda x, n: x.cumsum(0)[:n].clone(), lambda x, n: x[:n].cumsum(0)),
    ("exclusive_cumsum", (I(9),), lambda x: x.cumsum(0) - x, lambda x: F.pad(x, (1, -1)).cumsum(0), lambda x: x.roll(1).cumsum(0)),
    ("reverse_cumsum", (I(9),), lambda x: x.flip(0).cumsum(0).flip(0), lambda x: x.sum() - x.cumsum(0) + x, lambda x: x.sum() - x.cumsum(0)),
    ("difference_of_cumsum", (I(9),), lambda x: x.cumsum(0).diff(), lambda x: x[1:].clone()),
    ("cumsum_by_triangle", (I(5),), lambda x: x.cumsum(0), lambda x: x.new_ones(x.size(0), x.size(0)).tril() @ x, lambda x: x.new_ones(x.size(0), x.size(0)).triu() @ x),
    ("mean_by_sum", (R(3, 5),), lambda x: x.mean(1), lambda x: x.sum(1) / x.size(1), lambda x: x.sum(1) / 5),
    ("variance_keywords", (R(3, 5),), lambda x: x.var(1, unbiased=False), lambda x: x.var(-1, correction=0, keepdim=True).squeeze(1), lambda x: x.var(1)),
    ("trace", (I(4, 6),), lambda x: x.trace(), lambda x: x.diagonal().sum(), lambda x: x.sum()),
    ("aminmax", (R(3, 4),), lambda x: x.aminmax(dim=1).max, lambda x: x.amax(1)),
    # Products, softmax and indexing
    ("transposed_product", (I(3, 4), I(4, 5)), lambda x, y: (x @ y).t().contiguous(), lambda x, y: y.t() @ x.t()),
    ("split_inner_dim", (I(3, 6), I(6, 5), 2), lambda x, y, n: x @ y, lambda x, y, n: x[:, :n] @ y[:n] + x[:, n:] @ y[n:]),
    ("merge_weights", (I(3, 4), I(4, 5), I(4, 6)), lambda x, a, b: cat([x @ a, x @ b], 1), lambda x, a, b: x @ cat([a, b], 1), lambda x, a, b: x @ cat([b, a], 1)),
    ("factor_product", (I(3, 4), I(4, 5), I(4, 5)), lambda x, a, b: x @ a + x @ b, lambda x, a, b: x @ (a + b)),
    ("times_identity", (I(3, 4),), lambda x: x @ torch.eye(x.size(1), dtype=i64), lambda x: x.clone(), lambda x: x),
    ("times_diagonal", (I(3, 4), I(4)), lambda x, v: x @ v.diag(), lambda x, v: x * v),
    ("sum_of_product", (I(3, 4), I(4, 5)), lambda x, y: (x @ y).sum(1), lambda x, y: x @ y.sum(1)),
    ("fold_batch", (I(2, 3, 4), I(4, 5)), lambda x, y: x @ y, lambda x, y: x.bmm(y.expand(x.size(0), -1, -1))),
    ("padded_product", (I(3, 4), I(4, 5)), lambda x, y: x @ y, lambda x, y: F.pad(x, (0, 3)) @ F.pad(y, (0, 0, 0, 3))),
    ("one_hot_product", (K(6), I(4, 5)), lambda k, w: F.embedding(k, w), lambda k, w: (k[:, None] == arange(w.size(0))).long() @ w),
    ("outer_product", (R(3, 1), R(1, 5)), lambda x, y: x @ y, lambda x, y: x * y),
    ("negated_operands", (R(3, 4), R(4, 5)), lambda x, y: (-x) @ y, lambda x, y: x @ (-y), lambda x, y: x @ y),
    ("negated_product", (R(3, 4), R(4, 5)), lambda x, y: (-x) @ y, lambda x, y: -(x @ y)),
    ("negated_sum", (R(3, 4),), lambda x: (-x).sum(1), lambda x: -x.sum(1)),
    ("softmax_of_view", (R(2, 3, 5),), lambda x: x.softmax(2), lambda x: x.flatten(0, 1).softmax(1).view(x.shape), lambda x: x.flatten(1).softmax(1).view(x.shape)),
    ("softmax_shifted", (R(3, 5),), lambda x: (x + 0).softmax(1), lambda x: x.softmax(1)),
    ("layer_norm_of_view", (R(2, 3, 5), R(5)), lambda x, w: F.layer_norm(x, w.shape, w), lambda x, w: F.layer_norm(x.flatten(0, 1), w.shape, w).view(x.shape), lambda x, w: F.layer_norm(x, w.shape, w, eps=1e-6)),
    ("embedding_as_select", (K(2, 3), R(4, 5)), lambda k, w: F.embedding(k, w), lambda k, w: w[k], lambda k, w: w[k - 1]),
    ("index_as_embedding", (K(2, 3), R(4, 5)), lambda k, w: w[k], lambda k, w: F.embedding(k % w.size(0), w), lambda k, w: F.embedding(k, w)),
    ("index_of_index", (R(5), K(4), K(3)), lambda x, a, b: x[a][b], lambda x, a, b: x[a[b]]),
    ("gather_as_index", (R(3, 5), K(3, 4)), lambda x, k: torch._check(x.size(0) == k.size(0)) or x.gather(1, k), lambda x, k: x[arange(x.size(0))[:, None], k]),
    ("gather_from_flat", (R(3, 5), K(4), K(4)), lambda x, a, b: x[a, b], lambda x, a, b: x.flatten()[a % x.size(0) * x.size(1) + b % x.size(1)], lambda x, a, b: x.flatten()[a * x.size(1) + b]),
    ("exp_after_gather", (R(5), K(4)), lambda x, k: x.exp()[k], lambda x, k: x[k].exp()),
    ("select_by_reversed_iota", (R(3, 5),), lambda x: x.index_select(1, arange(x.size(1) - 1, -1, -1)), lambda x: x.flip(1), lambda x: x.flip(0)),
    ("scatter_by_iota", (R(5), R(5)), lambda x, y: torch._check(x.size(0) == y.size(0)) or x.scatter(0, arange(x.size(0)), y), lambda x, y: y.clone(), lambda x, y: x.clone()),
    ("index_add_as_scatter", (I(5), K(4), I(4)), lambda x, k, y: x.index_add(0, k, y), lambda x, k, y: x.scatter_add(0, k, y), lambda x, k, y: x.scatter(0, k, y)),
    ("index_add_as_put", (I(5), K(4), I(4)), lambda x, k, y: x.index_add(0, k, y), lambda x, k, y: x.index_put([k], y, True), lambda x, k, y: x.index_put([k], y)),
    ("masked_assignment", (R(3, 5), B(3, 5)), lambda x, m: put(x, m, 2.0), lambda x, m: x.masked_fill(m, 2.0), lambda x, m: x.masked_fill(~m, 2.0)),
    ("slice_assignment", (R(9), 3), lambda x, n: put(x, slice(n), 0), lambda x, n: where(arange(x.size(0)) < n, 0, x), lambda x, n: where(arange(x.size(0)) <= n, 0, x)),
    ("top_one", (R(3, 5),), lambda x: x.topk(1).values, lambda x: x.amax(1, keepdim=True), lambda x: x.amin(1, keepdim=True)),
    ("sorted_of_view", (I(3, 5),), lambda x: x.sort(1).values, lambda x: x.t().contiguous().sort(0).values.t().contiguous(), lambda x: x.sort(1, descending=True).values),
    # Iotas and masks
    ("triangles_add_up", (I(4, 6),), lambda x: x.tril() + x.triu(1), lambda x: x.clone(), lambda x: x.tril() + x.triu()),
    ("triangle_of_transpose", (R(4, 6), 2), lambda x, n: x.t().tril(n), lambda x, n: x.triu(-n).t().contiguous(), lambda x, n: x.triu(n).t().contiguous()),
    ("mask_by_full", (4,), lambda n: torch.full((n, n), -inf).triu(1), lambda n: where(arange(n) > arange(n)[:, None], -inf, 0.0), lambda n: (arange(n) > arange(n)[:, None]) * -inf),
    ("iota_grid", (3, 4), lambda a, b: arange(a * b).view(a, b), lambda a, b: arange(a)[:, None] * b + arange(b), lambda a, b: arange(a)[:, None] * a + arange(b)),
    ("iota_with_step", (9,), lambda n: arange(n)[1::2].clone(), lambda n: arange(1, n, 2), lambda n: arange(0, n, 2) + 1),
    ("positions_by_cumsum", (R(3, 5),), lambda x: torch.ones_like(x, dtype=i64).cumsum(1) - 1, lambda x: arange(x.size(1)).repeat(x.size(0), 1)),
    ("length_from_mask", (K(3), 6), lambda k, n: (arange(n) < k[:, None]).sum(1), lambda k, n: k.clamp(0, n), lambda k, n: k.clone()),
    ("sum_of_iota", (6,), lambda n: arange(n).sum() * 2, lambda n: torch.full((), n) * (n - 1)),
    # Writes, random numbers and data-dependent sizes
    ("write_halves", (R(8), 3), lambda x, n: (x[:n].mul_(2), x[n:].mul_(2), x.neg())[2], lambda x, n: x.mul_(2).neg(), lambda x, n: (x * 2).neg()),
    ("fill_an_empty", (R(3), R(5)), lambda x, y: cat([x, y]), lambda x, y: put(put(x.new_empty(x.size(0) + y.size(0)), slice(x.size(0)), x), slice(x.size(0), None), y)),
    ("dead_store", (R(5), R(5)), lambda x, y: x.clone().zero_().copy_(y), lambda x, y: x.clone().copy_(y), lambda x, y: x.clone().zero_()),
    ("fill_diagonal", (R(4, 4),), lambda x: (y := x.clone(), y.diagonal().zero_())[0], lambda x: x.masked_fill(torch.eye(*x.shape, dtype=b8), 0), lambda x: x * (1 - torch.eye(*x.shape))),
    ("rand_like_as_rand", (R(3, 5),), lambda x: torch.rand_like(x) + x, lambda x: x + torch.rand(x.shape), lambda x: x + torch.randn(x.shape)),
    ("dropout_scale", (R(5),), lambda x: (torch.rand_like(x) > 0.5) * x / 0.5, lambda x: (torch.rand_like(x) > 0.5) * x * 2),
    ("select_then_scale", (R(5), B(5)), lambda x, m: x[m] * 2, lambda x, m: (x * 2)[m]),
    ("masked_select", (R(5),), lambda x: x[x > 0], lambda x: x.masked_select(x > 0), lambda x: x[x >= 0]),
    # Real numbers
    ("real_softmax", (R(3, 5),), lambda x: x.softmax(1), lambda x: (e := (x - x.amax(1, keepdim=True)).exp()) / e.sum(1, keepdim=True), lambda x: x.exp(), "fast"),
    ("real_layer_norm", (R(3, 5),), lambda x: F.layer_norm(x, x.shape[1:]), lambda x: (x - x.mean(1, True)) * (x.var(1, False, True) + 1e-5).rsqrt(), lambda x: x - x.mean(1, True), "fast"),
    ("real_variance", (R(3, 5),), lambda x: x.var(1, False), lambda x: (x * x).mean(1) - x.mean(1) ** 2, lambda x: x.var(1), "fast"),
    ("real_silu", (R(5),), lambda x: F.silu(x), lambda x: x * x.sigmoid(), lambda x: x.sigmoid(), "fast"),
    ("real_norm", (R(3, 5),), lambda x: x.norm(dim=1), lambda x: x.square().sum(1).sqrt(), lambda x: x.abs().sum(1), "fast"),
    ("real_regrouping", (R(3, 4), R(4, 5), R(5, 6)), lambda a, b, c: a @ b @ c, lambda a, b, c: a @ (b @ c), None, "fast"),
]
# fmt: on
IDENTITIES = [Identity(*row) for row in _ROWS]

# Right, and not yet proved.
OPEN = {
    "circular_pad",
    "masked_select",
    "rand_like_as_rand",
    "select_then_scale",
    "sum_of_even_and_odd",
}
