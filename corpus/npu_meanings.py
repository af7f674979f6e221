"""What the NPU kernels that torch_npu's passes emit compute, as its documentation states it.

No kernel was run to confirm these. A call outside the cases written here has no meaning, and stays opaque.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from fxproof.verify import meaning
from fxproof.verify.ops import table

_WHOLE_WINDOW = 2**31 - 1


def _require(condition: bool, what: str) -> None:
    if not condition:
        raise NotImplementedError(f"no meaning is given to {what}")


def dtype_cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.to(dtype, copy=True)


def _affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    _require(x.dim() == weight.dim() == 2 and x.dtype.is_floating_point, "batched or quantised operands")
    return torch.mm(x, weight) if bias is None else torch.addmm(bias, x, weight)


def fused_matmul(
    x1: Tensor, x2: Tensor, bias: Tensor | None = None, x3: Tensor | None = None, fused_op_type: str = ""
) -> Tensor:
    _require(x3 is None and fused_op_type in ("", "relu"), f"fused_op_type={fused_op_type!r} with these operands")
    product = _affine(x1, x2, bias)
    return product.relu() if fused_op_type else product


def grouped_matmul(x: Sequence[Tensor], weight: Sequence[Tensor], **options: Any) -> list[Tensor]:
    """Independent products, each with an output of its own."""
    bias = options.pop("bias", None) or [None] * len(x)
    separate = options.pop("split_item", 0) in (0, 1) and options.pop("group_type", None) in (None, -1)
    plain = all(value is None or (isinstance(value, int) and value == 0) for value in options.values())
    _require(separate and plain and options.get("output_dtype") is None, "split, quantised or activated groups")
    return [_affine(*group) for group in zip(x, weight, bias, strict=True)]


def multi_slice_concat(
    srcs: Sequence[Tensor],
    masks: Sequence[Tensor],
    src_idx: Sequence[int],
    offsets: Sequence[int],
    widths: Sequence[int],
    mask_idx: Sequence[int],
) -> Tensor:
    """Bands of columns side by side. A band with a mask is zero in the rows that the mask selects."""
    bands = []
    for source, offset, width, mask in zip(src_idx, offsets, widths, mask_idx, strict=True):
        _require(srcs[source].dim() == 2 and offset >= 0 and width > 0, "this band")
        band = srcs[source].narrow(1, offset, width)
        bands.append(band if mask < 0 else torch.where(masks[mask], torch.zeros_like(band), band))
    return torch.cat(bands, 1)


def _attention(
    query: Tensor, key: Tensor, value: Tensor, head_num: int, input_layout: str, **options: Any
) -> tuple[Tensor, ...]:
    """`softmax(mask(scale * (pse + query @ key.T))) @ value`, then each row's maximum and sum, and a reserved slot."""
    _require(input_layout in ("BNSD", "BSND", "BSH", "SBH"), f"the layout {input_layout}")
    unread = ("padding_mask", "prefix", "actual_seq_qlen", "actual_seq_kvlen", "sink", "dropout_mask")
    _require(all(options.get(name) is None for name in unread), "padding, prefixes, varying lengths or sinks")
    _require(options.get("keep_prob", 1) == 1 and not options.get("inner_precise"), "dropout or inner_precise")
    mask, mode = options.get("atten_mask"), options.get("sparse_mode", 0)
    whole = all(options.get(name, _WHOLE_WINDOW) >= _WHOLE_WINDOW for name in ("pre_tockens", "next_tockens"))
    _require(mask is None or mode == 1 or (mode == 0 and whole), "a sparse mask")

    order = {"BNSD": (0, 1, 2, 3), "BSND": (0, 2, 1, 3), "BSH": (0, 2, 1, 3), "SBH": (1, 2, 0, 3)}[input_layout]
    if packed := "H" in input_layout:
        key_heads = key.shape[2] // (query.shape[2] // head_num)
        query = query.unflatten(2, (head_num, -1))
        key, value = (x.unflatten(2, (key_heads, -1)) for x in (key, value))
    q, k, v = (x.permute(order).float() for x in (query, key, value))
    k, v = (x.repeat_interleave(head_num // x.shape[1], 1) for x in (k, v))
    scores = q @ k.mT
    scores = (scores if options.get("pse") is None else scores + options["pse"]) * options.get("scale", 1.0)
    scores = scores if mask is None else scores.masked_fill(mask.bool(), -math.inf)
    peak = scores.amax(-1, keepdim=True)
    weights = (scores - peak).exp()
    total = weights.sum(-1, keepdim=True)
    out = (weights / total @ v).to(query.dtype).permute([order.index(dim) for dim in range(4)]).contiguous()
    return out.flatten(2) if packed else out, peak.repeat(1, 1, 1, 8), total.repeat(1, 1, 1, 8), query.new_zeros(0)


def fusion_attention(*args: Any, **options: Any) -> tuple[Any, ...]:
    """Without dropout, the generator's seed, offset and length mean nothing, and are taken as zero."""
    return *_attention(*args, **options), 0, 0, 0


def fusion_attention_v3(*args: Any, **options: Any) -> tuple[Tensor, ...]:
    results = _attention(*args, **options)
    return *results, *(results[0].new_zeros(1, dtype=torch.int64) for _ in ("seed", "offset"))


MEANINGS: dict[str, Callable[..., Any]] = {
    "npu::_npu_dtype_cast": dtype_cast,
    "npu::npu_fused_matmul": fused_matmul,
    "npu::npu_grouped_matmul": grouped_matmul,
    "npu::npu_fusion_attention": fusion_attention,
    "npu::npu_fusion_attention_v3": fusion_attention_v3,
    "npu_ext::multi_slice_concat": multi_slice_concat,
}


def find_op(qualname: str) -> Any:
    """The op's default overload, or None while nothing defines it."""
    namespace, _, name = qualname.partition("::")
    return getattr(getattr(getattr(torch.ops, namespace), name, None), "default", None)


def as_kernel(qualname: str) -> Callable[..., Any]:
    """The meaning, taking arguments as the op does. Those with a default reach it by name."""
    defaults = table.signature(find_op(qualname))

    def kernel(*args: Any, **kwargs: Any) -> Any:
        named = dict(zip(defaults, args)) | kwargs
        required = [named.pop(name) for name, default in defaults.items() if default is table.REQUIRED]
        return MEANINGS[qualname](*required, **named)

    return kernel


def give_meanings() -> None:
    """To each of these ops that is defined by now and has none."""
    for qualname in MEANINGS:
        if (op := find_op(qualname)) is not None and op not in table.MEANINGS:
            meaning(op)(as_kernel(qualname))
