"""Patterns of arithmetic, casts, masks and reductions."""

from itertools import pairwise

import torch

from fxproof.corpus.programs import surroundings as ops
from fxproof.corpus.programs.arguments import DTYPES, FLOATS, INTEGERS, NUMBERS
from fxproof.corpus.programs.builder import Builder, Size, Value, listed
from fxproof.corpus.programs.patterns import pattern
from fxproof.corpus.programs.program import split


@pattern("fold_four_op_pass", weight=2)
def neutral_operand(b: Builder) -> Value:
    x = b.tensor(least_rank=0)
    name, sign, neutral = b.pick(("add", "+", "0"), ("mul", "*", "1"), ("sub", "-", "0"), ("div", "/", "1"))
    close = ["-0.0", "1e-50", "256", "1", "False"] if neutral == "0" else ["1.0001", "257", "0", "-1", "True"]
    fill = b.pick(*[neutral] * 4, f"{neutral}.0", b.pick(*close))
    other = b.constant(x, fill) if b.one_in(2) else fill
    left, right = (other, x) if b.one_in(3) else (x, other)
    if b.one_in(4):
        option = {"mul": "", "div": f", rounding_mode={b.pick('floor', 'trunc', None)!r}"}
        if isinstance(left, Value) and (name != "div" or (left is x and fill != "-1")):
            return b.emit(f"torch.{name}({left}, {right}{option.get(name, f', alpha={b.pick(3, -1, 1, 0)}')})")
    if not isinstance(other, Value) and b.one_in(5):
        return b.emit(f"aten.{name}.Scalar({x}, {other})")
    return b.emit(f"{left} {sign} {right}")


@pattern("fold_four_op_pass", "fold_reduce", "masked_add_compose_pass")
def zero_whose_sign_is_seen(b: Builder) -> Value:
    """Each of these turns -0 into +0, and so does not fold when something further on can tell."""
    x = b.tensor(FLOATS)
    if b.one_in(4):
        mask = b.mask(x)
        y = b.emit(f"torch.where({mask}, {x}, 0) + torch.where(~{mask}, {b.like(x)}, 0)")
    else:
        y = b.emit(f"{x} + 0", f"0.0 + {x}", f"{x} - -0.0", f"{x}.unsqueeze(0).sum(0)", f"{x} + torch.zeros_like({x})")
    if b.one_in(2):
        y = b.pick(ops.unary, ops.binary, ops.movement, ops.reduction, ops.selection, ops.write)(b, y)
    return ops.sees_sign_of_zero(b, y)


@pattern("fold_cast", "fold_to_copy")
def cast_to_own_dtype(b: Builder) -> Value:
    x = b.tensor(least_rank=0)
    dtype = b.dtype() if b.one_in(6) else x.dtype
    options = b.pick("", "", ", device=device", ", memory_format=torch.contiguous_format", ", layout=torch.strided")
    convert, copy = f"prims.convert_element_type({x}, {dtype})", f"aten._to_copy({x}, dtype={dtype}{options})"
    return b.emit(convert, copy, convert, copy, f"{x}.to({dtype}, copy=True)", f"aten._to_copy({x})")


@pattern("fold_cast_chains", weight=2)
def cast_chain(b: Builder) -> Value:
    x = b.tensor(least_rank=0)
    wider = [dtype for dtype in NUMBERS if dtype.itemsize > x.dtype.itemsize and dtype in b.dtypes]
    kindred = [dtype for dtype in (FLOATS if x.dtype in FLOATS else INTEGERS) if dtype != x.dtype]
    y = b.cast(x, b.dtype(b.pick(wider or kindred, kindred, DTYPES)))
    if y.rank and b.one_in(5):
        y = ops.movement(b, y)
    return b.cast(y, b.pick(x.dtype, b.dtype()))


@pattern("fold_where")
def equal_branches(b: Builder) -> Value:
    x = b.tensor(least_rank=0)
    mask, choice = b.mask(x), b.pick("same", "constants", "same", "recomputed")
    if choice == "constants":
        fill = b.pick("0", "1")
        return b.emit(f"torch.where({mask}, {b.constant(x, fill)}, {b.constant(x, b.pick(fill, fill, '-0.0'))})")
    if choice == "recomputed":
        first, second = b.emit(f"{x} * 2"), b.emit(f"{x} * 2", f"{x} * 2.0", f"{x} + {x}", f"{x} * 3")
        return b.emit(f"torch.where({mask}, {first}, {second})")
    return b.emit(f"torch.where({mask}, {x}, {x})")


def _positions(b: Builder, x: Value, dim: int) -> Value:
    length = b.pick(x.size(dim), x.size(dim), x.shape[dim] if isinstance(x.shape[dim], int) else 8)
    return b.iota(length, b.pick(0, 0, 0, 1, -2, 2**31 - 4), b.pick(1, 1, 1, 2, -1))


@pattern("fold_iota_arithmetic_pass", "dtype_optimal_pass")
def iota_arithmetic(b: Builder) -> Value:
    x = b.tensor()
    if b.one_in(2):
        b.do(f"torch._check({x.size(-1)} <= {b.pick(64, 2**20, 2**31)})")
    y = _positions(b, x, -1)
    for _ in range(b.pick(1, 0, 2)):
        number = b.pick(2, 1, 2**29, 2**26, 2**31 - 3, 3)
        y = b.emit(f"{y} * {number}", f"{y} + {number}", f"{y} - {number}", f"{y} * {y}", f"{y} // 2", f"{y}[None]")
    if b.one_in(3):
        return b.cast(y, b.dtype())
    other = b.pick(2, 0, 2**31, 2**32 + 1, x.size(0)) if b.one_in(2) else b.input(b.dtype(INTEGERS), ["k", 1])
    return b.emit(f"{y} {b.pick(*ops.COMPARISONS, '+')} {other}")


@pattern("dtype_optimal_pass", "fold_cast_chains")
def widening_to_int64(b: Builder) -> Value:
    y = b.cast(b.tensor((torch.float32, torch.int32, torch.bool, torch.int8)), torch.int64)
    y = b.emit(f"{y} * {b.pick(2, 2**29)}", f"{y} + {y}") if b.one_in(2) else y
    return b.cast(y, b.dtype()) if b.one_in(2) else b.emit(f"{y} > 2")


@pattern("fold_iota_arithmetic_pass")
def compared_difference(b: Builder) -> Value:
    x = b.tensor(NUMBERS)
    if b.one_in(2):
        left, right = b.emit(f"{_positions(b, x, 0)}.unsqueeze(1)"), str(_positions(b, x, -1))
    else:
        left, right = x, b.scalar(x.dtype) if b.one_in(4) else str(b.like(x))
    y = b.emit(*[f"{left} - {right}"] * 5, f"torch.sub({left}, {right}, alpha=2)")
    return b.emit(f"{y} {b.pick(*ops.COMPARISONS)} {b.pick(0, 0, 0, 0.0, 1)}")


@pattern("fold_iota_arithmetic_pass", "cse")
def equal_constants(b: Builder) -> Value:
    x = b.tensor()
    if b.one_in(3):
        twins = [_positions(b, x, -1) for _ in range(2)]
    else:
        shape = b.pick("[]", f"{x}.shape")
        fills = b.pick(("1", "1"), ("1", "1.0"), ("0.0", "-0.0"), ("2.5", "2.5"), ("1", "True"), ("nan", "nan"))
        twins = [b.emit(f"torch.full({shape}, {fill}, device=device)") for fill in fills]
    b.emit(f"{x} * {twins[0]}", f"{x} / {twins[0]}")
    return b.emit(f"{x} * {twins[1]}", f"{x} / {twins[1]}")


@pattern("cse", weight=2)
def repeated_step(b: Builder) -> Value:
    x = b.tensor()
    if b.one_in(2):
        first = ops.any_op(b, x)
        again = next(expression for name, expression in map(split, b.steps) if name == first.name)
    else:
        y, p, q = b.like(x), x.size(0), x.size(-1)
        once, again = b.pick(
            (f"{x} + {y}", f"{y} + {x}"),
            (f"{x} * {y}", f"{y} * {x}"),
            (f"{x} + 1", f"{x} + 1.0"),
            (f"{x} * 0.0", f"{x} * -0.0"),
            (f"{x} + {y}", f"torch.add({x}, {y}, alpha=2)"),
            (f"{x} * ({p} * {q})", f"{x} * ({q} * {p})"),
            (f"{x}.sum(-1)", f"{x}.sum({x.rank - 1})"),
            (f"torch.rand_like({x})",) * 2,
            (f"F.dropout({x}, 0.5)",) * 2,
            (f"torch.randint(9, {x}.shape, device=device)",) * 2,
        )
        first = b.emit(once)
    if b.one_in(4):
        b.attempt(lambda: ops.write(b, b.pick(x, first)))
    second = b.emit(again)
    return second if b.one_in(4) else b.emit(f"{first} * {second}", f"torch.stack({[first, second]})")


@pattern("broadcast_const_mask_compress")
def mask_of_constants(b: Builder) -> Value:
    x = b.tensor()
    mask, fills = b.mask(x), b.pick((1, 0), (0, 1), (1, 0), (1.0, 0.0), (2, 0), (1.0, -0.0), (True, False))
    shape = b.pick("[]", f"{x}.shape")
    if b.one_in(4):
        y = b.emit(f"torch.where({mask}, {fills[0]}, {fills[1]})")
    else:
        yes, no = (b.emit(f"torch.full({shape}, {fill}, device=device)") for fill in fills)
        y = b.emit(f"torch.where({mask}, {yes}, {no})")
    return y if b.one_in(4) else b.cast(y, b.dtype())


@pattern("masked_add_compose_pass")
def masked_add(b: Builder) -> Value:
    x = b.tensor(NUMBERS)
    mask = b.mask(x)
    opposite = b.pick(mask, b.mask(x)) if b.one_in(8) else b.emit(f"~{mask}", f"{mask}.logical_not()")
    terms = []
    for condition, kept in b.shuffled([(mask, x), (opposite, b.like(x))]):
        zero = b.pick("0", "0", "1", "-0.0") if b.one_in(5) else b.constant(kept, "0")
        terms.append(b.emit(f"torch.where({condition}, {kept}, {zero})"))
    return b.emit(*[f"{terms[0]} + {terms[1]}"] * 6, f"torch.add({terms[0]}, {terms[1]}, alpha=2)")


@pattern("bool_cast_mul_to_where_pass")
def mask_as_factor(b: Builder) -> Value:
    x = b.tensor(b.pick(INTEGERS, NUMBERS))
    mask = b.like(x, torch.uint8) if b.one_in(8) else b.mask(x)
    factor = b.cast(mask, b.dtype() if b.one_in(6) else x.dtype)
    if b.one_in(4):
        factor = b.emit(f"{factor}.unsqueeze(0)", f"{factor}.expand_as({x})")
    return b.emit(f"{factor} * {x}", f"{x} * {factor}")


@pattern("sign_diff_hamming_fuse_pass")
def hamming_distance(b: Builder) -> Value:
    x = b.tensor(b.pick(NUMBERS, (torch.uint8, torch.int8)))
    signs = [b.emit(f"{side}.sign()") for side in (x, b.like(x))]
    bits = [b.emit(*[f"{sign}.relu()"] * 9, f"{sign}.abs()") for sign in signs]
    difference = b.emit(*[f"{bits[0]} - {bits[1]}"] * 7, f"torch.sub({bits[0]}, {bits[1]}, alpha=2)")
    y = b.emit(f"{difference}.abs()")
    return b.emit(f"{y}.sum({b.axis(y, b.dim(y))}{b.pick('', '', ', keepdim=True', f', dtype={b.dtype(NUMBERS)}')})")


@pattern("batch_embedding_fusion_pass")
def embedding_bags(b: Builder) -> Value:
    count, width = b.pick(2, 2, 3), b.pick(2, 4, 1)
    shapes: list[tuple[Size, Size]] = [(10, 4), (10, 4), ("k", "m")]
    rows, columns = b.pick(*shapes)
    table = b.input(b.dtype(b.pick(INTEGERS, NUMBERS)), [rows, columns])
    symbolic = b.one_in(4)
    ids = b.input(torch.int64, ["n", "m" if symbolic else count * width], below=rows)
    if symbolic and b.one_in(2):
        ids = b.emit(f"{ids}.repeat(1, {count})")
    cuts = [f"{ids.size(1)} // {count} * {k}" if symbolic and k else k * width for k in range(count + 1)]
    step, name = b.pick(1, 1, 1, 2), b.pick("sum", "sum", "sum", "mean", "amax")
    dtype = f", dtype={b.dtype(NUMBERS)}" if name == "sum" and b.one_in(4) else ""
    bags = []
    for start, end in pairwise(cuts):
        part = b.slice(ids, 1, start, end, step)
        found = b.emit(f"F.embedding({part}, {b.like(table, exactly=True) if b.one_in(12) else table})")
        bags.append(b.emit(f"{found}.{name}([1]{dtype})"))
    return b.emit(f"torch.cat({bags}, 1)", f"torch.cat({bags}, -1)", f"torch.stack({bags[::-1]}, 1)")


@pattern("stack_sum_to_add_chain_pass")
def sum_of_stack(b: Builder) -> Value:
    x = b.tensor(b.pick(INTEGERS, FLOATS, DTYPES))
    terms = [x, *(b.like(x, b.dtype() if b.one_in(8) else None, exactly=True) for _ in range(b.pick(1, 2, 2, 4)))]
    dim = b.pick(0, *range(x.rank + 1))
    if b.one_in(3):
        rows = [b.emit(f"{term}.unsqueeze({dim})") for term in terms]
        y = b.emit(f"torch.cat({rows}, {dim})")
    else:
        y = b.emit(f"torch.stack({terms}, {dim})")
    options = b.pick("", "", "", ", keepdim=True", f", dtype={b.dtype(NUMBERS)}")
    return b.emit(f"{y}.sum({b.dim(y) if b.one_in(6) else b.axis(y, dim)}{options})")


@pattern("fold_masks", weight=3)
def decided_mask(b: Builder) -> Value:
    x = b.tensor()
    if b.one_in(5):
        mask = b.emit(f"torch.full({b.pick('[]', f'{x}.shape')}, {b.pick(True, False)}, device=device)")
    else:
        # Near either end of the positions a comparison is decided, or just misses it.
        length = x.size(-1)
        limit = b.pick(0, 0, 0, length, f"{length} - 1", -1, b.pick(8, 16), x.size(0))
        mask = b.emit(f"{b.iota(length, b.pick(0, 0, 1, -1))} {b.pick('>=', '<', '>', '<=')} {limit}")
    if b.one_in(3):
        left, right = b.shuffled([mask, b.mask(x)])
        return b.emit(f"{left} & {right}", f"{left} & {right}", f"{left} | {right}", f"{left}.logical_and({right})")
    return b.emit(f"{x}.masked_fill({mask}, 0)") if b.one_in(3) else b.emit(f"torch.where({mask}, {x}, {b.like(x)})")


@pattern("fold_masks")
def gather_by_iota(b: Builder) -> Value:
    x = b.tensor(least_rank=2)

    def index(dim: int) -> Value:
        size = x.size(dim)
        whole = (size, 0, 1)
        shifted = [(f"{size} - 1", 1, 1), (size, -1, 1), (size, f"{size} - 1", -1), (f"{size} // 2", 0, 2), (4, 0, 1)]
        return b.iota(*b.pick(whole, whole, (2, 0, 1), b.pick(*shifted)))

    rows = index(0)
    if b.one_in(2):
        column = b.emit(f"{rows}.unsqueeze(1)") if not b.one_in(6) else rows
        return b.emit(f"{x}[{column}, {index(1)}]")
    spread = f"{rows}.view({listed([-1] + [1] * (x.rank - 1))}).expand(-1, *{x}.shape[1:])"
    return b.emit(
        f"{x}[{rows}]", f"{x}.index_select(0, {rows})", f"F.embedding({rows}, {x})", f"{x}.gather(0, {spread})"
    )


@pattern("fold_scalars")
def scalar_tensor(b: Builder) -> Value:
    x, wide = b.tensor(b.pick(FLOATS, NUMBERS), b.pick(1, 1, 0)), b.dtype(b.pick(FLOATS[::3], NUMBERS))
    if b.one_in(2):  # as a Python float arrives under dynamic=True
        scalar = b.input(wide, [])
    else:
        fill, options = b.scalar(wide), f"dtype={wide}, device=device"
        scalar = b.emit(f"torch.full([], {fill}, {options})", f"aten.scalar_tensor({fill}, {options})")
    for _ in range(b.pick(1, 0, 1, 2)):
        scalar = b.cast(scalar, b.pick(x.dtype, torch.float32, b.dtype(NUMBERS)))
    left, right = (scalar, x) if b.one_in(4) else (x, scalar)
    return b.emit(f"{left} {b.pick('*', '+', '*', '/', '-', '<')} {right}")
