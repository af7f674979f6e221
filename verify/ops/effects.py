"""What an op may do beside returning its result. Purity is a list: whatever is not on it may do anything."""

from __future__ import annotations

from enum import Enum, auto
from functools import cache
from typing import Any

import torch

from fxproof.verify._torch import OpOverload, schema_of
from fxproof.verify.ops.table import MEANINGS, aten, signature


class Effect(Enum):
    PURE = auto()  # the results are a function of the operands' elements and strides
    VIEW = auto()  # as PURE, but they may alias an operand, and reach any part of its storage
    UNINITIALISED = auto()  # a new tensor with arbitrary elements
    RANDOM = auto()  # as PURE, but it reads and advances the generator
    ASSERTION = auto()
    UNKNOWN = auto()  # it sees everything about its operands, and its results may alias them


def _ops(names: str) -> frozenset[str]:
    return frozenset(f"aten::{name}" for name in names.split())


# Kernels with no meaning of their own, whose results always have new storage.
PURE_KERNELS = _ops("""
    convolution convolution_backward native_group_norm native_group_norm_backward _native_batch_norm_legit_no_training
    _native_batch_norm_legit_functional median nonzero masked_select _unique2 _local_scalar_dense _embedding_bag
    _embedding_bag_forward_only _unsafe_index _unsafe_index_put scatter masked_scatter searchsorted bucketize
    repeat_interleave max_pool2d_with_indices max_pool2d_with_indices_backward avg_pool2d avg_pool2d_backward
    _adaptive_avg_pool2d upsample_bilinear2d nll_loss_forward nll_loss_backward mse_loss glu linspace
    im2col col2im
""")
_ATTENTION = _ops("""
    _scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_flash_attention_for_cpu_backward
    _scaled_dot_product_flash_attention _scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention
""")
_VIEWS = _ops("as_strided view _reshape_alias view_as_real view_as_complex")
_UNINITIALISED = _ops("empty empty_like empty_strided empty_permuted new_empty new_empty_strided")
_RANDOM = _ops("""
    rand randn randint randperm rand_like randn_like randint_like bernoulli normal uniform poisson multinomial
    exponential native_dropout
""")
_ASSERTIONS = _ops("""
    _assert_scalar _assert_async _assert_tensor_metadata sym_constrain_range sym_constrain_range_for_size
""")
# These write to operands that their schemas do not mark.
_UNMARKED_WRITERS = _ops("""
    native_batch_norm batch_norm _batch_norm_impl_index cudnn_batch_norm miopen_batch_norm instance_norm
    batch_norm_update_stats batch_norm_gather_stats batch_norm_gather_stats_with_counts rrelu_with_noise
    fused_moving_avg_obs_fake_quant
""")
# On an operand that is not contiguous, the fake kernels of these give other strides than the real ones.
# Torch 2.13 has mended the last two.
WRONG_FAKE_STRIDES = _ops("""
    _native_batch_norm_legit_no_training _native_batch_norm_legit_functional native_group_norm_backward normal poisson
    randint_like uniform
""")
RIGHT_FAKE_STRIDES = (PURE_KERNELS | _ATTENTION | _RANDOM | _UNINITIALISED) - WRONG_FAKE_STRIDES
_BIT_CASTS = (aten.view.dtype, aten.view_copy.dtype)
_SIGN_READERS = ("copysign", "copysign_", "signbit", "hash_tensor", "view_of_dtype")
# These copy their operand's whole storage.
SEE_STORAGE = _ops("copy slice_scatter select_scatter diagonal_scatter as_strided_scatter")


def effect_of(op: Any, args: tuple[Any, ...], *, has_meaning: bool) -> Effect:
    if has_meaning:
        return Effect.PURE
    if not isinstance(op, OpOverload) or schema_of(op).is_mutable:
        return Effect.UNKNOWN
    name = schema_of(op).name
    if name in _ATTENTION:
        dropout = dict(zip(signature(op), args, strict=True))["dropout_p"]
        return Effect.PURE if dropout == 0 else Effect.RANDOM
    listed = {Effect.PURE: PURE_KERNELS, Effect.VIEW: _VIEWS, Effect.UNINITIALISED: _UNINITIALISED}
    listed |= {Effect.RANDOM: _RANDOM, Effect.ASSERTION: _ASSERTIONS}
    for effect, names in listed.items():
        if name in names and not (effect is Effect.PURE and is_composite(op)):
            return effect
    if op in MEANINGS and not MEANINGS[op].given:
        aliases = any(result.alias_info for result in schema_of(op).returns) or "unsafe" in name
        if aliases or name in SEE_STORAGE:
            return Effect.VIEW
        return Effect.UNKNOWN if is_composite(op) else Effect.PURE
    is_pointwise = name.startswith("aten::") and torch.Tag.pointwise in op.tags and not is_composite(op)
    is_plain = torch.Tag.nondeterministic_seeded not in op.tags and not any(r.alias_info for r in schema_of(op).returns)
    return Effect.PURE if is_pointwise and is_plain else Effect.UNKNOWN


def is_composite(op: OpOverload) -> bool:
    """Such an op may return its operand, whatever its schema says."""
    return op.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd)


@cache
def written_arguments(op: Any) -> frozenset[int] | None:
    """The positions of the arguments that the op may write to. None means all of them."""
    if not isinstance(op, OpOverload):
        return frozenset() if op in MEANINGS else None
    schema = schema_of(op)
    if schema.name in _UNMARKED_WRITERS or "c10d" in op.namespace:
        return None
    return frozenset(k for k, a in enumerate(schema.arguments) if a.alias_info and a.alias_info.is_write)


def changes_metadata(op: Any) -> bool:
    return isinstance(op, OpOverload) and torch.Tag.inplace_view in op.tags


@cache
def out_of_place(op: Any) -> OpOverload | None:
    """The op that computes what this in-place op stores in its first argument."""
    if not isinstance(op, OpOverload) or op.namespace != "aten":
        return None
    name = schema_of(op).name.removeprefix("aten::")
    plain = "__" + name[3:] if name.startswith("__i") else name[:-1] if name.endswith("_") else ""
    packet = getattr(aten, plain, None) if plain else None
    wanted = [(a.name, str(a.type)) for a in schema_of(op).arguments]
    for overload in [getattr(packet, overload) for overload in packet.overloads()] if packet else ():
        if [(a.name, str(a.type)) for a in schema_of(overload).arguments] == wanted:
            return overload if not schema_of(overload).is_mutable else None
    return None


def sees_nan_bits(gm: torch.nn.Module) -> bool:
    """Whether an op in the graph or its bodies can tell one NaN from another."""
    graphs = [module.graph for module in gm.modules() if isinstance(module, torch.fx.GraphModule)]
    ops = {node.target for graph in graphs for node in graph.nodes if isinstance(node.target, OpOverload)}
    return any(op in _BIT_CASTS or schema_of(op).name.partition("::")[2] in _SIGN_READERS for op in ops)


def is_assertion(op: Any) -> bool:
    return isinstance(op, OpOverload) and schema_of(op).name in _ASSERTIONS
