"""For each pass, programs on which it fires and near misses on which it must not."""

import operator

import torch
import torch.nn.functional as F
from folding import aten, cast, iota, prims
from vendor_cases import bags, cat_slice_cat, hamming, write_after_clone, write_after_repeat

cut = aten.slice.Tensor
f32, f64 = torch.float32, torch.float64


def bounded(x):
    torch._check(x.shape[0] <= 4096)
    return x.shape[0]


def written_after(make):
    def fn(x):
        y = make(x)
        x.add_(1)
        return y * 2

    return fn


def masked_add(m, n, a, b):
    return torch.where(m, a, torch.zeros_like(a)) + torch.where(n, b, torch.zeros_like(b))


def nested_where(m, a, b):
    return torch.where(m, a, torch.where(~m, b, a * 2))


def shared_inner_cat(x, y):
    inner = torch.cat([x, y], 1)
    return cut(inner, 1, 0, x.shape[1]) + 1, cut(inner, 1, x.shape[1]) * 2


def windows_and_back(x):
    tiles = x.unsqueeze(0).permute(0, 2, 1, 3).contiguous().view(-1, x.shape[2])
    return tiles.view(x.shape[1], x.shape[0], x.shape[2]).permute(1, 0, 2).sum(2)


def bag_sums(table, ids, **options):
    return bags(table, ids.abs() % 10, **options)


def bags_of_any_width(table, ids, one_bag):
    width = one_bag.shape[0]
    torch._check(ids.shape[1] == 2 * width)
    return [F.embedding(ids[:, k * width : (k + 1) * width], table).sum(1) + 1 for k in (0, 1)]


def returned_bags(table, ids):
    torch._check(ids.shape[1] == 4)
    return [F.embedding(ids[:, k : k + 2], table).sum(1) for k in (0, 2)]


def asserted_size(x):
    aten._assert_scalar((2 * x.shape[0] + 1) // 2 <= 100, "too long")
    return x + 1


def constant(value, dtype=f32):
    return torch.full([], value, dtype=dtype)


def positions(x, scale):
    return x + cast(iota(bounded(x)).unsqueeze(1) * scale, f32)


# fmt: off
# (pass, function, arguments, an op, how many of it are left)
FIRES = [
    ("fold_four_op_pass", lambda x: (0 + x - 0).neg(), "i:n,m", aten.add, 0),
    ("fold_four_op_pass", lambda x: (torch.ones_like(x) * x / 1).exp(), "f:n,m", aten.mul, 0),
    ("fold_four_op_pass", lambda x, y: (x * torch.ones_like(y)).sum(0), "i:m f:n,m", aten.mul, 0),
    ("fold_cast", lambda x: cast(x, f32).sin(), "f:n,m", prims.convert_element_type, 0),
    ("fold_to_copy", lambda x: x.to(f32, copy=True).sin(), "f:n,m", aten._to_copy, 0),
    ("fold_to_copy", lambda x, y: aten.copy(x + 1, y).sin(), "f:n,m f:n,m", aten.copy, 0),
    ("fold_clone", lambda x: x.clone() * x, "f:n,m", aten.clone, 0),
    ("fold_detach", lambda x: aten.alias(x.detach()).cos(), "f:n,m", aten.alias, 0),
    ("fold_expand", lambda x: x.expand(-1, x.shape[1]) + 1, "f:n,m", aten.expand, 0),
    ("fold_reduce", lambda x: x.sum(1) * 2, "c:n,1,m", aten.sum, 0),
    ("fold_reduce", lambda x: x.amax(1).exp(), "f:n,1,m", aten.amax, 0),
    ("fold_slice", lambda x: cut(x, 1, None, None) + 1, "f:n,m", aten.slice, 0),
    ("fold_slice", lambda x, y: torch.slice_scatter(x, y, 1, 0, x.shape[1]) + 1, "f:n,m f:n,m", aten.slice_scatter, 0),
    ("view_fold_pass", lambda x: x.view(-1).view(x.shape[1], -1) + 1, "f:n,m", aten.view, 1),
    ("fold_squeeze", lambda x: x.unsqueeze(0).unsqueeze(2).squeeze(0).squeeze(1) + 1, "f:n,m", aten.unsqueeze, 0),
    ("fold_redundant_ops", lambda x: x.view(x.shape[0], 1, -1).squeeze(1) + 1, "f:n,m", aten.view, 0),
    ("fold_redundant_ops", lambda x: (x.exp().sin(), x + 1)[1], "f:n,m", aten.exp, 0),
    ("fold_sink_view", lambda x: F.gelu(x.view(-1), approximate="tanh").view(x.shape), "f:n,m", aten.view, 0),
    ("fold_sink_view", lambda x, y: x.expand(y.shape).neg() * y, "f:m f:n,m", aten.expand, 0),
    ("fold_cat", lambda x, y: torch.cat([torch.cat([x, y], 1), x], -1), "f:n,m f:n,m+1", aten.cat, 1),
    ("cat_slice_cat_fold_pass", cat_slice_cat, "f:n,m f:n,m+1", aten.cat, 1),
    ("cat_to_view_pass", lambda x: torch.cat([cut(x, 1, 1), cut(x, 1, 0, 1)], 1), "f:n,m", aten.roll, 1),
    ("cat_to_view_pass", lambda x: torch.cat(x.split([1, x.shape[1] - 1], 1), 1) + 1, "f:n,m", aten.cat, 0),
    ("cat_to_view_pass", lambda x: torch.cat(x.unbind(1), 1) + 1, "f:n,2,m", aten.cat, 0),
    ("pad_slice_fold", lambda x: F.pad(x, (1, 2))[:, 1:-2] + 1, "f:n,m", aten.constant_pad_nd, 0),
    ("fold_where", lambda m, x: torch.where(m, x, x) + 1, "b:n,m f:n,m", aten.where, 0),
    ("repeat_to_expand_pass", lambda x, y: x.repeat(y.shape[0], 1) * y, "f:1,m f:n,m", aten.repeat, 0),
    ("fold_iota_arithmetic_pass", lambda x: iota(x.shape[0]).unsqueeze(1) - iota(x.shape[1]) >= 0, "f:n,m", aten.sub, 0),
    ("fold_iota_arithmetic_pass", lambda x: x + (iota(bounded(x)) + 2), "i:n", aten.add, 1),
    ("fold_iota_arithmetic_pass", lambda x: (x * iota(x.shape[1]), x - iota(x.shape[1])), "i:n,m", prims.iota, 1),
    ("dtype_optimal_pass", lambda x: torch.arange(bounded(x)) < x, "i:n", aten.arange, 1),
    ("broadcast_const_mask_compress", lambda m: torch.where(m, constant(0.0), constant(1.0)), "b:n,m", aten.where, 0),
    ("broadcast_const_mask_compress", lambda m, x: torch.where(m, torch.ones_like(x), torch.zeros_like(x)) * x, "b:n,1 f:n,m", aten.where, 0),
    ("masked_add_compose_pass", lambda m, a, b: masked_add(m, ~m, a, b), "b:n,m i:n,m i:n,m", aten.add, 0),
    ("bool_cast_mul_to_where_pass", lambda m, x: cast(m, torch.int64).unsqueeze(1) * x, "b:n i:n,m", aten.mul, 0),
    ("sign_diff_hamming_fuse_pass", hamming, "i:n,m i:n,m", aten.sign, 0),
    ("sign_diff_hamming_fuse_pass", hamming, "f:n,m f:n,m", aten.sign, 0),
    ("batch_embedding_fusion_pass", bag_sums, "f:10,4 i:n,8", aten.embedding, 1),
    ("batch_embedding_fusion_pass", bags_of_any_width, "f:n,3 p:2,2*m f:m", aten.embedding, 1),
    ("stack_sum_to_add_chain_pass", lambda *xs: torch.stack(xs).sum(0), "i:n,m i:n,m i:n,m", aten.stack, 0),
    ("stack_sum_to_add_chain_pass", lambda x, y: torch.cat([x, y]).view(2, *x.shape).sum(0), "i:n,m i:n,m", aten.cat, 0),
    ("cse", lambda x, y: (x + y).exp() * (y + x).exp(), "f:n,m f:n,m", aten.exp, 1),
    ("cse", lambda x: x.view(x.shape[0] * x.shape[1]).cos() + x.view(x.shape[1] * x.shape[0]).cos(), "f:n,m", aten.cos, 1),
    ("cse", lambda x: x.view(-1, 1).cos() + x.unsqueeze(1).cos(), "f:n", aten.cos, 1),
    ("cse", lambda x: x.t()[1:].sum(1) + x.permute(1, 0)[1 : x.shape[1]].sum(-1), "f:n,m", aten.sum, 1),
    ("fold_reduce", lambda x: x.max(1).values + 1, "f:n,1", aten.max, 0),
    ("fold_where", lambda m, x: torch.where(m, x, x), "b:n,m f:m", aten.where, 0),
    ("fold_index_maps", lambda x, y: torch.stack([x, y])[1] + 1, "f:n,m f:n,m", aten.stack, 0),
    ("fold_index_maps", lambda x: x.sum(0, keepdim=True).view(-1), "f:n,m", aten.view, 0),
    ("fold_index_maps", lambda x: x.t().t() + 1, "f:n,m", aten.t, 0),
    ("fold_index_maps", lambda x: x.permute(2, 0, 1).transpose(0, 1)[1:][:, 1].t() + 1, "f:n,m,4", aten.permute, 0),
    ("fold_index_maps", lambda x: x[1:][1:] + 1, "f:n,m", aten.slice, 1),
    ("fold_index_maps", lambda x: (x.t().exp() + 1).t(), "f:n,m", aten.t, 0),
    ("fold_index_maps", shared_inner_cat, "f:n,m f:n,m+1", aten.cat, 0),
    ("fold_index_maps", lambda x: torch.cat([x[:, :1], x[:, 1:2], x * 2], 1), "f:n,m", aten.slice, 1),
    ("fold_index_maps", lambda x: F.pad(F.pad(x, (1, 0)), (0, 2, 1, 1)), "f:n,m", aten.constant_pad_nd, 1),
    ("fold_index_maps", windows_and_back, "i:n,m,4", aten.clone, 0),
    ("fold_masks", lambda m: m & (iota(m.shape[1]) >= 0), "b:n,m", aten.bitwise_and, 0),
    ("fold_masks", lambda m: ~m[iota(m.shape[0]).unsqueeze(1), iota(m.shape[1])], "b:n,m", aten.index, 0),
    ("fold_masks", lambda x: torch.where(torch.arange(x.shape[1]) < x.shape[1], x, -x) + 1, "f:n,m", aten.where, 0),
    ("fold_masks", lambda x: x.gather(1, iota(x.shape[1] - 1, 1).expand(x.shape[0], -1)) + 1, "f:n,m", aten.gather, 0),
    ("fold_masks", lambda x: x.index_select(0, torch.arange(1, x.shape[0])) + 1, "f:n,m", aten.index_select, 0),
    ("fold_masks", lambda x: x[(iota(x.shape[0]) + 1) % x.shape[0]], "f:n,m", aten.roll, 1),
    ("fold_masks", nested_where, "b:n,m f:n,m f:n,m", aten.where, 1),
    ("fold_scalars", lambda x, eps: x + cast(eps, f32), "f:n,m d:", prims.convert_element_type, 0),
    ("fold_scalars", lambda x: x * (constant(2.0) + constant(1.0)), "f:n,m", aten.full, 0),
    ("fold_scalars", lambda x: torch.minimum(x, torch.full_like(x, 3)), "i:n,m", aten.full_like, 0),
    ("fold_layout_copies", lambda x: x.t().contiguous().amax(0), "f:n,m", aten.clone, 0),
    ("fold_cast_chains", lambda x: cast(cast(x, f64), f32).sin(), "f:n,m", prims.convert_element_type, 0),
    ("fold_cast_chains", lambda i, x: cast(i, f32).unsqueeze(1) * x, "i:n f:n,m", prims.convert_element_type, 0),
    ("simplify_sizes", lambda x: x.new_ones((x.shape[0] * x.shape[1] + 1) // x.shape[1]), "f:n,m", operator.floordiv, 0),
]

# (pass, function, arguments, the part of the obligation that fails)
NEAR_MISSES = [
    ("fold_four_op_pass", lambda x: 1 / (x + 0), "f:n,m", "value"),
    ("fold_four_op_pass", lambda x: torch.add(torch.zeros_like(x), x, alpha=3).neg(), "i:n,m", "value"),
    ("fold_cast", lambda x: cast(x, f64), "f:n,m", "shape"),
    ("fold_to_copy", written_after(lambda x: x.to(f32, copy=True)), "f:n,m", "alias"),
    ("fold_clone", write_after_clone, "f:n,m", "alias"),
    ("fold_detach", lambda x: aten.alias(x), "f:n,m", "alias"),
    ("fold_expand", lambda x: x.expand(3, -1) + 1, "f:1,m", "shape"),
    ("fold_reduce", lambda x: x.sum(1).reciprocal(), "f:n,1", "value"),
    ("fold_slice", lambda x: cut(x, 0, 0, -1) + 1, "f:n,m", "shape"),
    ("view_fold_pass", lambda x: x.view(x.shape[1], x.shape[0]) + 1, "f:n,m", "shape"),
    ("fold_squeeze", lambda x: x.unsqueeze(0).squeeze(0), "f:n,m", "alias"),
    ("fold_redundant_ops", lambda x: x.view(x.shape[0], 1, -1).squeeze(1), "f:n,m", "alias"),
    ("fold_sink_view", lambda x, y: x.expand(y.shape).neg(), "f:m f:n,m", "layout"),
    ("fold_cat", written_after(lambda x: torch.cat([torch.cat([x, x]), x.mul_(2)])), "f:n,m", "alias"),
    ("cat_slice_cat_fold_pass", lambda x: torch.cat([(y := torch.cat([x, x * 2]))[:1], y[:-1]]), "f:n,m", "value"),
    ("cat_to_view_pass", lambda x: torch.cat([x[:, :1], x[:, :-1]], 1), "f:n,m", "value"),
    ("pad_slice_fold", lambda x: F.pad(x, (0, 2))[:, : x.shape[1]].add_(1), "f:n,m", "layout"),
    ("fold_where", lambda m, x: torch.where(m, constant(0.0), constant(-0.0)).reciprocal(), "b:n,m f:n,m", "value"),
    ("repeat_to_expand_pass", write_after_repeat, "f:1,m f:4,m", "alias"),
    ("fold_iota_arithmetic_pass", lambda a, b: a - b >= 0, "f:n,m f:n,m", "value"),
    ("fold_iota_arithmetic_pass", lambda x: positions(x, 2**29), "f:n,m", "value"),
    ("dtype_optimal_pass", lambda x: torch.arange(x.shape[0]) < x, "i:n", "value"),
    ("broadcast_const_mask_compress", lambda m: torch.where(m, constant(1.0), constant(-0.0)).reciprocal(), "b:n,m", "value"),
    ("masked_add_compose_pass", masked_add, "b:n,m b:n,m i:n,m i:n,m", "value"),
    ("bool_cast_mul_to_where_pass", lambda m, x: cast(m, f32) * x, "b:n,m f:n,m", "value"),
    ("sign_diff_hamming_fuse_pass", hamming, "u:n,m u:n,m", "value"),
    ("batch_embedding_fusion_pass", returned_bags, "f:n,3 p:n,4", "alias"),
    ("stack_sum_to_add_chain_pass", lambda *xs: torch.stack(xs).sum(0), "f:n,m f:n,m f:n,m", "value"),
    ("cse", lambda x: (x.t(), x.t()), "f:n,m", "alias"),
    ("fold_index_maps", lambda x: (x.t().t(), x.sum()), "f:n,m", "alias"),
    ("fold_masks", lambda m: m & (iota(m.shape[1]) < 100), "b:n,m", "value"),
    ("fold_scalars", lambda x, eps: x + cast(eps, torch.float16), "f:n,m d:", "value"),
    ("fold_layout_copies", lambda x: x.t().contiguous() + 1, "f:n,m", "layout"),
    ("fold_cast_chains", lambda x: cast(cast(x, f32), f64).sin(), "d:n,m", "value"),
    ("simplify_sizes", asserted_size, "f:n", "defined"),
]
# fmt: on
