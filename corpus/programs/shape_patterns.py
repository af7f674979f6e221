"""Patterns of views and copies."""

import torch

from fxproof.corpus.programs import surroundings as ops
from fxproof.corpus.programs.builder import Builder, Value, listed
from fxproof.corpus.programs.patterns import pattern

_INT64_MAX = 2**63 - 1


def with_unit_dim(b: Builder) -> tuple[Value, int]:
    """A value and a dim of it that mostly has size 1."""
    x = b.tensor() if b.values else b.input(b.dtype(), b.shuffled([1, *b.shape(1)[:2]]))
    if 1 not in x.shape and not b.one_in(6):
        dim = b.dim(x)
        x = b.emit(f"{x}.unsqueeze({dim})") if b.one_in(2) else b.slice(x, dim, 0, 1)
    return x, b.pick(*([dim for dim, size in enumerate(x.shape) if size == 1] or range(x.rank)))


@pattern("fold_clone", "fold_detach")
def copy_or_alias(b: Builder) -> Value:
    x = b.tensor(least_rank=0)
    kept = f"{x}.clone(memory_format=torch.preserve_format)"
    return b.emit(f"{x}.clone()", f"{x}.clone()", kept, f"{x}.detach()", f"aten.detach({x})", f"aten.alias({x})")


@pattern("fold_layout_copies", "fold_clone", weight=2)
def layout_copy(b: Builder) -> Value:
    x = b.tensor(least_rank=2)
    if not b.one_in(4):
        x = b.emit(f"{x}.transpose(0, -1)", f"{x}.transpose(-1, -2)", f"{x}[..., ::2]", f"{x}.expand(2, *{x}.shape)")
    layout = "channels_last" if x.rank == 4 and b.one_in(2) else "contiguous_format"
    y = b.emit(f"{x}.contiguous()", f"{x}.clone(memory_format=torch.{layout})")
    return b.pick(
        ops.reduction, ops.unary, ops.binary, ops.cast, ops.layer, ops.lookup, ops.movement, ops.sees_strides
    )(b, y)


@pattern("fold_expand")
def expand(b: Builder) -> Value:
    x = b.tensor()
    sizes = [b.pick(size, "-1") for size in x.sizes]
    if b.one_in(4):
        wider = [b.pick("3", x.size(0)) if size == 1 else "-1" for size in x.shape]
        sizes = b.pick(wider, ["1", *sizes], [x.size(0), *sizes])
    return b.emit(f"{x}.expand({listed(sizes)})")


@pattern("fold_reduce")
def reduction_of_one(b: Builder) -> Value:
    x, dim = with_unit_dim(b)
    name = b.pick("sum", "sum", "sum", "sum", "mean", "amax", "amin", "prod", "any", "all", "argmax", "logsumexp")
    axis = b.axis(x, dim)
    dims = b.pick([axis], [axis], [axis], [], sorted({dim, b.dim(x)})) if name in ("sum", "amax", "any") else axis
    dtype = f", dtype={b.dtype()}" if name in ("sum", "mean", "prod") and b.one_in(4) else ""
    return b.emit(f"{x}.{name}({dims}{b.pick('', ', keepdim=True')}{dtype})")


def _whole_or_nearly(b: Builder, x: Value, dim: int) -> tuple[object, object, int]:
    size = x.size(dim)
    start = b.pick(0, 0, 0, 0, None, f"-{size}", f"-{size} - 1", 1, -8, f"1 - {size}")
    end = b.pick(size, size, size, None, _INT64_MAX, f"{size} + 1", f"2 * {size}", -1, 8, 40, x.size(b.dim(x)))
    return start, end, 2 if b.one_in(8) else 1


@pattern("fold_slice", weight=2)
def whole_slice(b: Builder) -> Value:
    x = b.tensor()
    dim = b.dim(x)
    if b.one_in(5):
        b.do(f"torch._check({x.size(dim)} <= {b.pick(40, 41)})")
    return b.slice(x, dim, *_whole_or_nearly(b, x, dim))


@pattern("fold_slice")
def whole_slice_scatter(b: Builder) -> Value:
    x = b.tensor()
    dim = b.dim(x)
    start, end, step = _whole_or_nearly(b, x, dim)
    source = b.like(x, b.dtype() if b.one_in(4) else x.dtype, exactly=True)
    bounds = f"{dim}, {start}, {end}, {step}"
    if b.one_in(2):
        source = b.emit(f"aten.slice({source}, {bounds})")
    return b.emit(f"torch.slice_scatter({x}, {source}, {bounds})")


@pattern("view_fold_pass", "fold_squeeze", "fold_redundant_ops")
def view_chain(b: Builder) -> Value:
    x = y = b.tensor()
    for _ in range(b.pick(1, 2, 2, 3)):
        y = ops.reshaping(b, y)
    return ops.reshaped(b, y, x.sizes) if b.one_in(2) else y


@pattern("fold_squeeze", "fold_redundant_ops", "view_fold_pass")
def squeeze_chain(b: Builder) -> Value:
    x = b.tensor() if b.one_in(2) else with_unit_dim(b)[0]
    dim = b.pick(*range(x.rank + 1))
    sizes = listed([*x.sizes[:dim], 1, *x.sizes[dim:]])
    y = b.emit(f"{x}.unsqueeze({dim})", f"{x}.view({sizes})", f"{x}.unsqueeze({dim})", f"{x}.squeeze()")
    again = b.pick(dim, dim, dim, dim - y.rank, 0, -1)
    return b.emit(*[f"{y}.squeeze({again})"] * 3, f"{y}.squeeze()", f"{y}.squeeze([{again}])", f"{y}.unsqueeze(0)")


@pattern("fold_sink_view", "fold_index_maps")
def pointwise_after_view(b: Builder) -> Value:
    x = b.tensor(least_rank=2)
    if b.one_in(2):
        x = ops.reshaping(b, x)
    y = ops.reshaped(b, x, b.pick(["-1"], x.sizes[::-1], ["-1", *x.sizes[-1:]], ["1", *x.sizes]))
    other = b.input(y.dtype, y.shape[-1:]) if b.one_in(3) else 2
    activations = [f"{y}.relu()", f"{y}.sigmoid()", f"F.silu({y})", f"F.gelu({y}, approximate='tanh')"]
    arithmetic = [f"{y} * {other}", f"{y} - {other}", f"torch.add({y}, {other}, alpha=3)"]
    y = b.attempt(lambda: b.emit(*activations, *arithmetic)) or ops.unary(b, y)
    return ops.reshaped(b, y, x.sizes) if b.one_in(2) else y


@pattern("fold_cat")
def nested_cat(b: Builder) -> Value:
    x = b.tensor()
    dim = b.dim(x)

    def part() -> Value:
        if None in x.shape or b.one_in(4):
            return x
        shape = [*x.shape[:dim], b.pick(x.shape[dim], "k", 1, 0), *x.shape[dim + 1 :]]
        return b.input(b.dtype() if b.one_in(3) else x.dtype, shape)

    inner = b.emit(f"torch.cat({[x, part()]}, {b.axis(x, dim)})")
    if b.one_in(5):
        return b.emit(f"torch.cat({[inner, inner]}, {b.dim(x)})", f"torch.cat([{inner}], {dim})")
    return b.emit(f"torch.cat({b.shuffled([inner, part()])}, {b.axis(x, dim)})")


def _rejoined(b: Builder, x: Value, dim: int, cuts: list[object]) -> Value:
    size = x.size(dim)
    starts, ends = [b.pick(0, 0, 0, None), *cuts], [*cuts, b.pick(size, size, size, None, _INT64_MAX)]
    if b.one_in(5):  # a gap, an overlap, or an end that is right at some sizes only
        ends[b.pick(0, -1)] = ops.bound(b, x, dim)
    parts = [b.slice(x, dim, start, end, 2 if b.one_in(16) else 1) for start, end in zip(starts, ends)]
    parts = b.pick(parts, parts, parts, parts[1:] + parts[:1], parts[::-1])
    axis = b.axis(x, dim)
    return b.emit(f"torch.cat({parts}, dim={axis})")


@pattern("cat_to_view_pass")
def cat_of_slices(b: Builder) -> Value:
    x = b.tensor()
    dim = b.dim(x)
    cuts: list[list[object]] = [[1], [2], [1, 2], [f"{x.size(dim)} // 2"], [-1], [3], [x.size(b.dim(x))]]
    return _rejoined(b, x, dim, b.pick(*cuts))


@pattern("cat_slice_cat_fold_pass", "cat_to_view_pass", "fold_index_maps")
def cat_slice_cat(b: Builder) -> Value:
    x = b.tensor(least_rank=2)
    dim = b.pick(x.rank - 1, b.dim(x))
    joined = b.emit(f"torch.cat({[x, b.like(x, exactly=True)]}, dim={dim})")
    cut = b.pick(x.size(dim), x.size(dim), 1, f"{x.size(dim)} + 1")
    y = b.slice(joined, dim, 0, cut) if b.one_in(5) else _rejoined(b, joined, dim, [cut])
    if b.one_in(5):
        ops.write(b, joined)
    return y


@pattern("pad_slice_fold", "fold_index_maps")
def pad_then_slice(b: Builder) -> Value:
    x = b.tensor(least_rank=b.pick(2, 1))
    back = b.pick(0, 0, 1) if x.rank > 1 else 0
    dim, left = x.rank - 1 - back, b.pick(0, 0, 0, 1, -1)
    size = x.size(dim)
    pads = listed([*[0, 0] * back, left, b.pick(2, 1, size)])
    padded = b.emit(*[f"F.pad({x}, {pads})"] * 3, f"F.pad({x}, {pads}, value=1)", f"F.pad({x}, {pads}, 'replicate')")
    inside = [(left, f"{size} + {left}"), (None, size), (None, 2), (1, 2)]
    start, end = b.pick(*inside, *inside, (-3, -1), (0, -2), (0, f"{size} + 1"), (0, 4), (-2, size))
    return b.slice(padded, dim, start, end, b.pick(1, 1, 1, 2))


@pattern("repeat_to_expand_pass")
def repeat(b: Builder) -> Value:
    x, dim = with_unit_dim(b)
    counts: list[object] = [1] * x.rank
    counts[dim] = b.pick(4, 3, x.size(b.dim(x)), b.tensor().size(0), 1)
    y = b.emit(f"{x}.repeat({listed([2, *counts] if b.one_in(6) else counts)})")
    if b.one_in(4):
        b.attempt(lambda: ops.write(b, x))
    return b.emit(f"{y} * {y}") if b.one_in(3) else ops.binary(b, y)


@pattern("fold_index_maps")
def movement_chain(b: Builder) -> Value:
    x = b.tensor(least_rank=2)
    for _ in range(b.pick(2, 3, 2)):
        x = b.pick(ops.movement, ops.movement, ops.reshaping)(b, x)
    return x


@pattern("fold_index_maps")
def there_and_back(b: Builder) -> Value:
    x = b.input(b.dtype(), ["n"] * b.pick(2, 3)) if b.one_in(4) else b.tensor(least_rank=2)
    order, dim = b.shuffled(range(x.rank)), b.dim(x)
    inverse = b.shuffled(order) if b.one_in(4) else torch.tensor(order).argsort().tolist()
    there, back = b.pick(
        (f"permute({order})", f"permute({inverse})"),
        ("transpose(0, -1)", "transpose(-1, 0)"),
        (f"permute({order})", f"permute({inverse})"),
        (f"unsqueeze({dim})", f"select({dim}, 0)"),
        (f"expand(2, *{x}.shape)", f"select(0, {b.pick(0, 1)})"),
        (f"flip({dim})", f"flip({b.dim(x)})"),
        (f"roll(1, {dim})", f"roll({b.pick(-1, 1)}, {dim})"),
        (f"narrow({dim}, 1, {x.size(dim)} - 1)", f"narrow({dim}, {b.pick(0, 1)}, 1)"),
    )
    y = b.emit(f"{x}.{there}")
    if b.one_in(2):
        y = b.pick(ops.unary, ops.binary, ops.cast)(b, y)
    return b.emit(f"{y}.{back}")


@pattern("simplify_sizes", "cse")
def size_arithmetic(b: Builder) -> Value:
    x = b.tensor(least_rank=2)
    p, q = x.size(0), b.int_input() if b.one_in(3) else x.size(-1)
    size = b.let(
        f"{p} * {q} // {q}",
        f"{p} // {q} * {q} + {p} % {q}",
        f"({p} + {q}) - {q}",
        f"({p} * {q} + 1) // {q}",
        f"({p} * {q} + 2) // {q}",
        f"{p} // 2 + ({p} + 1) // 2",
        f"{p} // 2 * 2",
        f"({p} * {q} + {p}) % {q}",
        f"torch.sym_min({p}, {p} * {q})",
        f"torch.sym_max({p} - {q}, 0) + torch.sym_min({p}, {q})",
        f"torch.sym_max({p}, {b.pick(2, 3)})",
        f"-(-{p} // {q}) * {q} // {q}",
        f"({p} - {q}) // 2 + {q}",
        f"{p} * 4 // 2 // {q}",
    )
    if b.one_in(3):
        return b.slice(x, 0, 0, size)
    return b.iota(size) if b.one_in(3) else b.emit(f"{x} * {size}", f"{x}.new_ones([{size}])", f"{x}.roll({size}, 0)")
