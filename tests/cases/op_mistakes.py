"""Samples of ops with one argument spoiled, which try the edges of what a meaning covers and requires."""

import op_samples  # noqa: F401
import torch
from op_checks import Check, tensors_in
from op_draws import DTYPES, Draw
from op_sampling import arguments

from fxproof.verify.ops.table import bind
from fxproof.verify.verdict import Contract

SCOPES = [{}, {}, {"least": 2}, {}, {"least": 0}, {}, {"contract": Contract.FAST}, {"nan_bits": True}]


def spoiled(draw, x):
    if isinstance(x, torch.Tensor):
        sizes = list(x.shape)
        if sizes and draw.flag():
            sizes[draw.randrange(len(sizes))] = draw.choice((0, 1, 2, 3))
        else:
            sizes = draw.choice((sizes[1:], [1, *sizes], [*sizes, 2], [], None))
        return x.to(draw.choice(DTYPES)) if sizes is None else x.new_ones(sizes)
    if isinstance(x, list | tuple) and x:
        k = draw.randrange(len(x))
        return draw.choice((x[1:], [*x, x[k]], *[[*x[:k], spoiled(draw, x[k]), *x[k + 1 :]]] * 3))
    if isinstance(x, torch.dtype):
        return draw.choice(DTYPES)
    if isinstance(x, bool):
        return not x
    return draw.choice((x + 1, x - 1, -x - 1, 0, 1, -1, 2)) if type(x) is int and abs(x) < 2**62 else x


def name_of(op):
    return str(op) if hasattr(op, "_schema") else op.__name__


def compare(op, seed):
    """Odd seeds spoil the sample."""
    draw, scope = Draw(f"{name_of(op)} edge {seed}"), SCOPES[seed // 2 % len(SCOPES)]
    draw.finite = "contract" in scope
    args = list(bind(op, *arguments(draw, op)))
    if seed % 2:
        k = draw.choice([k for k, x in enumerate(args) if x is not None])
        args[k] = spoiled(draw, args[k])
    if getattr(op, "_schema", None) and op._schema.is_mutable and 0 in tensors_in(args)[0].stride():
        return  # the verifier models no write to a tensor that overlaps itself
    Check(op, args, {}, draw, **scope)


# For each op, the samples that told a mutant of its meaning from the real one.
TELLING = {
    "aten._log_softmax.default": [12],
    "aten._safe_softmax.default": [20, 26, 34],
    "aten._softmax.default": [2, 7],
    "aten._softmax_backward_data.default": [15],
    "aten._unsafe_index.Tensor": [0, 55, 80],
    "aten.add_.Tensor": [9, 24],
    "aten.addcmul.default": [4, 8],
    "aten.addmm.default": [5, 33, 55],
    "aten.addmm_.default": [2],
    "aten.addmv.default": [5, 26, 38, 78],
    "aten.arange.default": [16, 84],
    "aten.arange.start": [24],
    "aten.arange.start_step": [1, 6, 20, 27, 57],
    "aten.as_strided_scatter.default": [0, 4, 10, 16],
    "aten.bitwise_not.default": [13],
    "aten.cat.default": [0, 7, 12, 24],
    "aten.clamp_max_.default": [27, 56],
    "aten.constant_pad_nd.default": [1, 13, 16, 22, 42],
    "aten.contiguous.default": [14, 17],
    "aten.convolution.default": [1, 4, 5, 14, 21, 26, 30, 35, 38, 39, 58, 63, 76, 80],
    "aten.cummin.default": [22],
    "aten.cumprod.default": [3],
    "aten.cumprod_.default": [12, 53],
    "aten.cumsum_.default": [86],
    "aten.diagonal.default": [0, 2],
    "aten.diagonal_scatter.default": [3],
    "aten.dropout.default": [8],
    "aten.embedding.default": [19],
    "aten.embedding_dense_backward.default": [1, 4, 58],
    "aten.expand.default": [20, 26, 91],
    "aten.eye.m": [7],
    "aten.fill_.Tensor": [9],
    "aten.flatten.using_ints": [0, 2, 3, 4, 10, 20],
    "aten.full_like.default": [46],
    "aten.gelu_backward.default": [31, 32, 37, 66],
    "aten.index_add.default": [31],
    "aten.index_add_.default": [11, 45, 87],
    "aten.index_copy_.default": [3],
    "aten.index_fill.int_Tensor": [6],
    "aten.index_fill_.int_Scalar": [81],
    "aten.index_put.default": [0, 1, 73],
    "aten.index_put_.default": [5, 12, 23, 42],
    "aten.index_select.default": [1, 22],
    "aten.leaky_relu_backward.default": [20],
    "aten.linalg_vector_norm.default": [3, 11, 12, 25, 28, 44, 79],
    "aten.logcumsumexp.default": [28],
    "aten.logsumexp.default": [1, 14],
    "aten.max_pool2d_with_indices.default": [1, 12, 17, 28, 34, 61],
    "aten.mean.default": [16],
    "aten.mul.Scalar": [8],
    "aten.mul_.Tensor": [26],
    "aten.nan_to_num_.default": [9],
    "aten.nansum.default": [74],
    "aten.narrow_copy.default": [15],
    "aten.native_layer_norm.default": [1, 2, 10, 16, 64],
    "aten.neg_.default": [0],
    "aten.permute.default": [13],
    "aten.pixel_shuffle.default": [2, 12, 31, 60],
    "aten.pixel_unshuffle.default": [1, 7, 10, 15, 36, 43, 49],
    "aten.pow.Tensor_Scalar": [22, 64],
    "aten.pow_.Scalar": [19, 32, 33],
    "aten.prod.default": [9, 12, 55],
    "aten.repeat.default": [69],
    "aten.replication_pad2d.default": [0, 3, 13, 19, 61],
    "aten.roll.default": [2, 5],
    "aten.rot90.default": [0, 60],
    "aten.slice_copy.Tensor": [7, 20, 32],
    "aten.split_copy.Tensor": [53],
    "aten.split_with_sizes_copy.default": [21],
    "aten.stack.default": [3, 30, 58],
    "aten.std.correction": [12],
    "aten.take.default": [4],
    "aten.threshold_.default": [17, 69],
    "aten.threshold_backward.default": [0],
    "aten.topk.default": [6, 7, 26, 52, 88],
    "aten.tril_.default": [0, 9],
    "aten.true_divide_.Tensor": [33],
    "aten.trunc_.default": [36],
    "aten.unfold_copy.default": [39, 40],
    "aten.var_mean.correction": [71],
    "aten.where.Scalar": [81],
    "aten.where.ScalarSelf": [18],
    "floordiv": [8, 34],
    "prims.broadcast_in_dim.default": [5, 8, 27],
    "prims.fma.default": [21],
    "prims.iota.default": [89],
    "strided": [2, 4, 6, 15],
}
