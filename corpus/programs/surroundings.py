"""The ops around a pattern. Many are here because they can see what a rewrite may change by mistake."""

from collections.abc import Callable

import torch

from fxproof.corpus.programs.arguments import FLOATS, INTEGERS
from fxproof.corpus.programs.builder import Builder, Misfit, Value, listed

COMPARISONS = (">=", ">", "<=", "<", "==", "!=")


def unary(b: Builder, x: Value) -> Value:
    if x.dtype == torch.bool:
        return b.emit(f"~{x}", f"{x}.logical_not()", f"{x} * 2")
    spellings = [f"-{x}", f"{x}.relu()", f"{x}.abs()", f"{x}.sign()", f"{x}.clamp(min=0)", f"{x}.clamp(-1, 2)"]
    if x.dtype in INTEGERS:
        return b.emit(*spellings, f"~{x}", f"{x} ** 2", f"{x}.sigmoid()")
    rounded = [f"{x}.{name}()" for name in ("sigmoid", "exp", "tanh", "sin", "sqrt", "rsqrt", "log", "floor", "isnan")]
    activations = [f"F.gelu({x})", f"F.gelu({x}, approximate='tanh')", f"F.silu({x})", f"F.leaky_relu({x}, 0.2)"]
    return b.emit(*spellings, *rounded, *activations, f"{x} ** 2")


def binary(b: Builder, x: Value) -> Value:
    other = b.scalar(x.dtype) if b.one_in(3) else b.like(x)
    left, right = (other, x) if b.one_in(3) else (x, other)
    spellings = [f"{left} {sign} {right}" for sign in ("+", "*", "-", "/", "+", "*", b.pick(*COMPARISONS))]
    spellings.append(f"torch.{b.pick('add', 'sub')}({x}, {other}, alpha={b.pick(2, -1, 3)})")
    if isinstance(other, Value):
        spellings.append(f"torch.{b.pick('maximum', 'minimum', 'logical_and', 'logical_or')}({left}, {right})")
    if x.dtype not in FLOATS:
        spellings.append(f"{left} {b.pick('&', '|', '^')} {right}")
    return b.emit(*spellings)


def division(b: Builder, x: Value) -> Value:
    """Never by -1: dividing the smallest integer by it kills the process."""
    divisor = b.emit(f"{b.like(x, x.dtype)}.clamp(min={b.pick(1, 0)})") if b.one_in(3) else b.pick(2, 3, -2, 4, 1)
    truncated = f"{x}.div({divisor}, rounding_mode='trunc')"
    return b.emit(f"{x} // {divisor}", f"{x} % {divisor}", truncated, f"{x}.fmod({divisor})")


def selection(b: Builder, x: Value) -> Value:
    mask, fill = b.mask(x), b.scalar(x.dtype)
    if b.one_in(2):
        return b.emit(f"{x}.masked_fill({mask}, {fill})", f"torch.where({mask}, {x}, {fill})")
    return b.emit(f"torch.where({mask}, {x}, {b.like(x)})")


def cast(b: Builder, x: Value) -> Value:
    return b.cast(x, b.dtype())


def reshaping(b: Builder, x: Value) -> Value:
    """One op that keeps the elements in their order."""
    choice = b.pick("resize", "unsqueeze", "resize", "squeeze")
    if choice == "unsqueeze" or not x.rank:
        return b.emit(f"{x}.unsqueeze({b.pick(*range(x.rank + 1), -1)})")
    if choice == "squeeze" and (1 in x.shape or b.one_in(3)):
        dim = b.axis(x, x.shape.index(1) if 1 in x.shape else b.dim(x))
        return b.emit(f"{x}.squeeze({dim})", f"{x}.squeeze({dim})", f"{x}.squeeze()", f"{x}.squeeze([{dim}])")
    sizes, dim = x.sizes, b.dim(x)
    merged = [*sizes[:dim], " * ".join(sizes[dim : dim + 2]), *sizes[dim + 2 :]]
    halved = [*sizes[:dim], "2", f"{sizes[dim]} // 2", *sizes[dim + 1 :]] if x.shape[dim] in (2, 4) else merged
    target = b.pick(["-1"], sizes, merged, sizes[::-1], [*sizes[:dim], "1", *sizes[dim:]], halved)
    return reshaped(b, x, target)


def reshaped(b: Builder, x: Value, sizes: list[str]) -> Value:
    if sizes and "-1" not in sizes and b.one_in(3):
        free = b.pick(*range(len(sizes)))
        sizes = [*sizes[:free], "-1", *sizes[free + 1 :]]
    shape = listed(sizes)
    spellings = [f"{x}.view({shape})"] * 3 + [f"aten._unsafe_view({x}, {shape})", f"aten.reshape({x}, {shape})"]
    return b.attempt(lambda: b.emit(*spellings)) or b.emit(f"{x}.reshape({shape})")


def bound(b: Builder, x: Value, dim: int) -> object:
    size = x.size(dim)
    other = b.tensor().size(0) if b.one_in(6) else size
    return b.pick(1, 2, -1, f"{size} // 2", f"{size} - 1", other, None, 0, 4, 8, -2, f"-{size}")


def movement(b: Builder, x: Value) -> Value:
    """One op that moves, drops or repeats elements."""
    dim, choice = b.dim(x), b.pick("permute", "slice", "permute", "other", "other", "join")
    axis = b.axis(x, dim)
    if choice == "permute":
        return b.emit(f"{x}.permute({b.shuffled(range(x.rank))})", f"{x}.transpose({axis}, {b.dim(x)})")
    if choice == "slice":
        start, end = b.pick(0, bound(b, x, dim)), bound(b, x, dim)
        return b.slice(x, dim, start, end, b.pick(1, 1, 1, 2))
    if choice == "join":
        parts = b.shuffled([x, b.like(x, exactly=True)])
        return b.emit(f"torch.cat({parts}, {axis})", f"torch.cat({parts}, {axis})", f"torch.stack({parts}, {axis})")
    wider = [b.pick("3", x.size(0)) if size == 1 else "-1" for size in x.shape]
    return b.emit(
        f"{x}.select({axis}, {b.pick(0, -1, 1)})",
        f"{x}.expand({listed(b.pick(wider, ['2', *wider]))})",
        f"F.pad({x}, {b.pick([0, 1], [1, 0], [1, 2], [0, -1])}, value={b.pick(0, 1)})",
        f"{x}.flip({axis})",
        f"{x}.roll({b.pick(1, -2, x.size(dim))}, {axis})",
        f"{x}.repeat({[b.pick(1, 2) for _ in x.shape]})",
        f"{x}.chunk(2, {axis})[{b.pick(0, -1)}]",
        f"{x}.split([1, {x.size(dim)} - 1], {axis})[{b.pick(0, 1)}]",
        f"{x}.{b.pick('tril(1)', 'triu()', 'diagonal()', 'unfold(0, 2, 1)')}",
    )


def reduction(b: Builder, x: Value) -> Value:
    axis = b.axis(x, b.dim(x))
    name = b.pick("sum", "amax", "sum", "amin", "any", "all", "argmax", "prod", "mean")
    along = [f"{x}.cumsum({axis})", *([f"{x}.softmax({axis})"] if x.dtype in FLOATS else [])]
    return b.emit(*[f"{x}.{name}({axis}{b.pick('', ', keepdim=True')})"] * 4, f"{x}.sum()", *along)


def layer(b: Builder, x: Value) -> Value:
    """What a model spends its time in."""
    if x.dtype not in FLOATS or not x.rank or x.shape[-1] is None:
        raise Misfit("a layer takes floats of a known width")
    weight = b.input(x.dtype, [b.size("k", 4), x.shape[-1]])
    attention = f"F.scaled_dot_product_attention({x}, {x}, {x})"
    return b.emit(f"F.linear({x}, {weight})", f"{x} @ {weight}.t()", f"F.layer_norm({x}, {x}.shape[-1:])", attention)


def lookup(b: Builder, x: Value) -> Value:
    if not x.rank or not x.shape[0]:
        raise Misfit("an index needs a known size")
    ids = b.input(torch.int64, [b.size("k", "m", 1)], below=x.shape[0])
    return b.emit(f"{x}[{ids}]", f"{x}.index_select(0, {ids})", f"F.embedding({ids}, {x})")


def data_dependent(b: Builder, x: Value) -> Value:
    """A tensor whose first size is known only at run time, sometimes with an assertion about it."""
    if b.stage == "dynamo":
        raise Misfit("Dynamo breaks the graph here")
    kept = b.emit(f"{x}.nonzero()") if b.one_in(2) else b.emit(f"{x}[{b.input(torch.bool, x.shape[:1])}]")
    if b.one_in(2):
        b.do(f"aten._assert_scalar({kept.size(0)} {b.pick('>= 1', '<= 64', '!= 1')}, 'size')")
    return kept


def sees_sign_of_zero(b: Builder, x: Value) -> Value:
    bits = {2: torch.int16, 4: torch.int32, 8: torch.int64}.get(x.dtype.itemsize, torch.uint8)
    if x.dtype in FLOATS and b.one_in(3):  # a NaN's bits are free, so they are kept out of sight
        finite = b.emit(f"torch.where({x}.isnan(), 1, {x})")
        return b.emit(f"{finite}.view({bits})", f"{finite}.signbit()", f"torch.ones_like({x}).copysign({finite})")
    return b.emit(f"{x}.reciprocal()", f"1 / {x}", f"torch.atan2({x}, {x} - 1)")


def sees_strides(b: Builder, x: Value) -> Value:
    return b.emit(
        f"{x}.view(-1)",
        f"{x}.reshape(-1)",
        f"{x}.as_strided([2], [1])",
        f"{x}.as_strided([2], [1], {b.pick(0, 1)})",
        f"{x}.contiguous()",
        f"torch.rand_like({x})",
    )


def write(b: Builder, x: Value) -> Value:
    if x.rank and b.one_in(4):
        x = b.slice(x, 0, 0, 1)
    if b.one_in(3):
        other = b.like(x, exactly=True)
        return b.emit(f"{x}.copy_({other})", f"{x}.mul_({other})")
    changes = [f"{x}.logical_not_()"] if x.dtype == torch.bool else [f"{x}.mul_(2)", f"{x}.add_(1)", f"{x}.neg_()"]
    return b.emit(*changes, *changes, f"{x}.zero_()", f"{x}.fill_(1)")


def gradient(b: Builder, x: Value) -> Value:
    """The ops of a backward graph."""
    forward = b.pick("t.t()[1:]", "t.unsqueeze(0).expand(2, *t.shape)", "t.sum(0, True)", "t[:].relu()", "t[0] * 1")
    if b.stage != "aten" or x.dtype not in FLOATS:
        raise Misfit("only floats have gradients")
    return b.emit(f"torch.func.grad(lambda t: ({forward}).square().sum())({x})")


Op = Callable[[Builder, Value], Value]
_COMMON: tuple[Op, ...] = (unary, binary, binary, unary, reshaping, movement, cast, selection, reduction)
_RARE: tuple[Op, ...] = (division, layer, lookup, data_dependent, gradient)


def any_op(b: Builder, x: Value) -> Value:
    return b.attempt(lambda: b.pick(*_COMMON, *_COMMON, *_RARE)(b, x)) or b.emit(f"{x} * 2")


def consumer(b: Builder, x: Value) -> Value:
    """An op for a pattern's result."""
    op = b.pick(any_op, unary, binary, any_op, sees_sign_of_zero, sees_strides, write)
    return b.attempt(lambda: op(b, x)) or b.emit(f"{x} * 2")
