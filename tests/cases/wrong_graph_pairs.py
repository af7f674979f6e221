"""Wrong rewrites of whole graphs, each of which a single check of the verifier stands in the way of."""

import operator
from math import inf, nan

import pytest
import torch
from wrong_graphs import behind, bump, counting, first_stride, inverse, last, on, traced, unguarded, written

aten = torch.ops.aten
add, add_, mul, neg = aten.add.Tensor, aten.add_.Tensor, aten.mul.Tensor, aten.neg.default
clone, copy_, t, view = aten.clone.default, aten.copy_.default, aten.t.default, aten.view.default
part, zeros_like, strided = aten.slice.Tensor, aten.zeros_like.default, aten.as_strided.default
same = aten.atleast_1d.default  # it returns its operand, and has no meaning
V, S, M, BUFFER = counting(4), counting(3, 3), counting(3, 4), counting(12)
MINUS_ZERO, NAN = torch.full((4,), -0.0), torch.full((4,), nan)
FAR = torch.tensor([0, 9])


def case(name, before, after, *example, at=None, build=written, **options):
    """`at` are the arguments on which the two differ, if not the example."""
    return pytest.param(before, after, example, at or example, build, options, id=name)


def sized(*row, **options):
    return case(*row, build=traced, **options)


def length(x):
    return aten.sym_size.int(x, 0)


def zeros_and(use):
    return on(zeros_like, use)


def read_first(read, write):
    """The two orders of a read and a write."""
    return lambda *a: (read(*a), write(*a))[0], lambda *a: (write(*a), read(*a))[1]


def asserting(condition, result=lambda x: x * 2):
    return lambda x: last(aten._assert_scalar.default(condition(x), "failed"), result(x))


# fmt: off
RESULTS = [
    case("place of a second view, moved back", *(zeros_and(lambda z, k=k: (part(z, 0, k, k + 1), part(z, 0, 3 - k, 4 - k))) for k in (1, 0)), V),
    case("another constant", *(lambda x, k=k: aten.full_like.default(x, k) for k in (1, 2)), V.long()),
    case("a flag for a number", lambda x: length(x) // length(x), lambda x: True, V, build=unguarded),
    case("the count of nothing", lambda x: aten.sum.default(aten.ones_like.default(part(x, 0, 2))), lambda x: aten.new_full.default(x, [], torch.sym_max(length(x) - 2, 1)), V.long(), at=[V.long()[:2]], build=unguarded),
    case("a row for the matrix", clone, lambda x: aten.repeat.default(part(x, 0, 0, 1), [2, 1]), M[:2].long()),
    sized("size of zeros", zeros_like, lambda x: x.new_zeros(x.size(0) // 2 * 2), V, at=[counting(5)]),
    case("strides beside a size of 1", lambda x: zeros_like(x), lambda x: aten.transpose.int(zeros_like(x), 1, 2), S[None]),
    case("place of a second view, moved twice", *(zeros_and(lambda z, k=k: (part(z, 0, k, k + 1), part(z, 0, 3 - k, 4 - k))) for k in (0, 1)), V),
    case("place of a first view", *(zeros_and(lambda z, k=k: (part(z, 0, k, k + 1), part(z, 0, 2, 3))) for k in (0, 1)), V),
    case("two elements swapped", clone, lambda x: aten.flip.default(x, [0]), V[:2]),
    case("one fewer", lambda x: (neg(x), neg(x)), lambda x: (neg(x),), V),
    case("dtype", lambda x: zeros_like(x, dtype=torch.int32), lambda x: zeros_like(x, dtype=torch.int64), V),
    case("number", lambda x: (neg(x), 1), lambda x: (neg(x), 2), V),
    sized("size as a number", lambda x: x.size(0), lambda x: x.size(0) // 2 * 2, V, at=[counting(5)]),
    case("strides", zeros_like, on(zeros_like, t), S),
    case("one storage for two", lambda x: (neg(x), neg(x)), on(neg, lambda y: (y, view(y, [4]))), V),
    case("two storages for one", on(neg, lambda y: (y, view(y, [4]))), lambda x: (neg(x), neg(x)), V),
    case("the other input", lambda x, y: last(copy_(y, x), x), lambda x, y: last(copy_(y, x), y), V, V + 1, overlap=False),
    case("place in an input", *(lambda x, k=k: aten.select.int(aten.zero_.default(x), 0, k) for k in (0, 1)), M, overlap=False),
    case("place beside another", *(zeros_and(lambda z, k=k: (part(z, 0, 0, 2), part(z, 0, k, k + 2))) for k in (1, 2)), V),
    case("place mirrored", *(zeros_and(lambda z, k=k: (part(z, 0, k, k + 1), part(z, 0, 2 - k, 3 - k))) for k in (0, 2)), V),
    case("free strides of an input", aten.zero_.default, on(aten.zero_.default, t), S, output_strides=False, overlap=False),
    case("free strides of a second view", zeros_and(lambda z: (z, view(z, [3, 3]))), zeros_and(lambda z: (z, t(z))), S, output_strides=False),
    case("free strides of a first view", zeros_and(lambda z: (view(z, [3, 3]), z)), zeros_and(lambda z: (t(z), z)), S, output_strides=False),
    case("strides beside an empty result", lambda x: (part(x, 0, 0, 0), zeros_like(x)), lambda x: (part(x, 0, 0, 0), t(zeros_like(x))), S),
]
RAISING = [
    case("unchecked range", *(lambda x, k=k: last(aten.index.Tensor(part(x, 1, 0, 0), [aten.arange.default(n := aten.sym_size.int(x, 1))]), k and aten.select.int(x, 0, n - 1), neg(x)) for k in (0, 1)), M, build=unguarded),
    case("select from what may be empty", lambda x: neg(part(x, 0, 2)), lambda x: last(aten.select.int(y := neg(part(x, 0, 2)), 0, 0), y), V, at=[V[:2]], build=unguarded),
    case("select from a size that may be 0", *(lambda x, k=k: last(y := aten.new_zeros.default(x, [length(x) - 2]), k and aten.select.int(y, 0, 0), neg(x)) for k in (0, 1)), V, at=[V[:2]], build=unguarded),
    case("a size that may be negative", neg, lambda x: last(aten.new_zeros.default(x, [length(x) - 3]), neg(x)), V, at=[V[:2]], build=unguarded),
    case("an empty size that may be negative", neg, lambda x: last(aten.new_empty.default(x, [length(x) - 3]), neg(x)), V, at=[V[:2]], build=unguarded),
    sized("dead negative size", lambda x: x * 2, lambda x: last(x.new_zeros(x.size(0) - 3), x * 2), V, at=[V[:2]]),
    case("unchecked positions", lambda x, i: last(aten.index.Tensor(part(x, 1, 0, 0), [i]), neg(x)), lambda x, i: last(aten.index.Tensor(x, [i]), neg(x)), M, FAR),
    sized("dead select", lambda x: x * 2, lambda x: last(x[2], x * 2), V, at=[counting(2)]),
    sized("dead empty", lambda x: x * 2, lambda x: last(torch.empty(x.size(0) - 3, 2), x * 2), V, at=[counting(2)]),
    sized("dead empty of -1", lambda x: x * 2, lambda x: last(torch.empty(x.size(0) - 3), x * 2), V, at=[counting(2)]),
    case("dead gather", lambda x, i: neg(x), lambda x, i: last(aten.gather.default(x, 0, i), neg(x)), V, FAR),
    case("dead gather that rounds", lambda x, i: neg(x), lambda x, i: last(aten.index_add.default(x, 0, i, part(x, 0, 0, 2)), neg(x)), V, FAR, contract="exact"),
    sized("new assertion", lambda x: x * 2, asserting(lambda x: x.size(0) > 2), V, at=[counting(2)]),
    sized("other assertion", asserting(lambda x: x.size(0) > 2), asserting(lambda x: x.size(0) > 3), V, at=[counting(3)]),
    case("cast in place", lambda i, x: aten._to_copy.default(add(i, x), dtype=torch.int64), lambda i, x: add_(clone(i), x), V.long(), V),
    case("wider in place", lambda x, y: neg(x), lambda x, y: last(add_(clone(x), y), neg(x)), V[:1], V),
    case("higher rank in place", lambda x, y: neg(x), lambda x, y: last(add_(clone(x), y), neg(x)), V, V[None]),
]
SCHEMAS = [
    case("number for dims", lambda x: aten.flip.default(x, [0]), lambda x: aten.flip.default(x, 0), V),
    case("float late among sizes", lambda x: aten.expand.default(x, [3, 4]), lambda x: aten.expand.default(x, [3, -1.0]), M),
    case("keywords swapped beside a number", lambda x, a, b: aten.addcdiv.default(x, tensor1=a, tensor2=b, value=2), lambda x, a, b: aten.addcdiv.default(x, tensor2=a, tensor1=b, value=2), V, V, V + 1),
    case("float late in a list", lambda x: aten.flip.default(x, [0, 1]), lambda x: aten.flip.default(x, [0, 1.0]), M),
    case("float for a size", lambda x: aten.roll.default(x, [4], [0]), lambda x: aten.roll.default(x, [4.0], [0]), V),
    case("float for an end", lambda x: part(x, 0, 1), lambda x: part(x, 0, 1, 9.0), V),
    case("number for a repeat", lambda x: aten.repeat.default(x, [2]), lambda x: aten.repeat.default(x, 2), V),
    case("text for a number", lambda x: neg(x), lambda x: last(aten.full_like.default(x, "one"), neg(x)), V),
    case("list for an index", *(lambda x, key=key: neg(x[key]) for key in ([0, 1], (0, 1))), S),
    case("one keyword of two a tensor", lambda x, y: add(x, other=y, alpha=2), lambda x, y: add(x, alpha=2, other=x), V, V + 1),
    case("other keyword", *(lambda x, k=k: add(x, x, alpha=k) for k in (2, 3)), V.long()),
    case("positional alpha", lambda x: add(x, x), lambda x: add(x, x, 1), V),
    case("number for a list", lambda x: view(x, [12]), lambda x: view(x, 12), M),
    case("float in a list", lambda x: view(x, [12]), lambda x: view(x, [12.0]), M),
    case("list in a list", neg, lambda x: last(aten.roll.default(x, [[1]], [0]), neg(x)), V),
    case("end beyond int64", lambda x: part(x, 0, 1), lambda x: part(x, 0, 1, 2**63), V),
    case("start beyond int64", lambda x: part(x, 0, 0, 2), lambda x: part(x, 0, -(2**63) - 1, 2), V),
    case("number for a tensor", lambda x: aten.lt.Scalar(x, 2), lambda x: aten.lt.Tensor(x, 2), V),
    case("tensor for a number", lambda x, y: aten.lt.Tensor(x, y), lambda x, y: aten.lt.Scalar(x, y), V, V + 1),
    case("text for a flag", lambda x: aten.sum.dim_IntList(x, [0], True), lambda x: aten.sum.dim_IntList(x, [0], "yes"), M.long()),
    case("keywords swapped", lambda x, a, b: aten.clamp.Tensor(x, min=a, max=b), lambda x, a, b: aten.clamp.Tensor(x, max=a, min=b), V, V - 1, V + 1),
    case("other bounds of a slice", lambda x: x[:2] * 2, lambda x: x[2:] * 2, V),
]
WRITES = [
    case("multiplies another input", lambda x, y: aten.addmm_.default(x, y, y), lambda x, y: copy_(x, aten.addmm.default(x, y, y)), S, S, at=[S, S]),
    case("viewed after a transpose in place", *(on(neg, lambda y, end=end: last(aten.t_.default(y), neg(view(end(y), [9])))) for end in (lambda y: clone(y, memory_format=torch.contiguous_format), lambda y: y)), S),
    case("a method of another name", lambda x: x.neg(), lambda x: x.abs(), V),
    case("reads another input of its layout", lambda x, y: copy_(x, add(x, y)), add_, V, V, at=[BUFFER[:4], BUFFER[1:5]]),
    case("scatters another input", lambda x, y, i: copy_(x, aten.scatter.src(x, 0, i, y)), lambda x, y, i: aten.scatter_.src(x, 0, i, y), V, V, V.long() % 4, at=[V, V, V.long() % 4]),
    case("through an unknown view of new storage", *(on(neg, lambda y, side=side: side(y, same(y))) for side in read_first(lambda y, z: neg(z), lambda y, z: add_(y, 1))), V),
    case("to an unknown view of new storage", *(on(neg, lambda y, side=side: side(y, same(y))) for side in read_first(lambda y, z: neg(y), lambda y, z: add_(z, 1))), V),
    case("to either of two storages that escaped", *(lambda x, k=k: last(ys := (neg(x), neg(x)), zs := [same(y) for y in ys], add_(ys[k], 1), neg(zs[0])) for k in (0, 1)), V),
    case("to either of two inputs, read through a third", *(lambda x, y, z, k=k: last(aten.zero_.default((x, y)[k]), neg(z)) for k in (0, 1)), V, V + 1, V),
    case("an input read between two writes to another", lambda x, y: last(add_(y, 1), add_(x, 1), aten.zero_.default(y), aten.zero_.default(x)), lambda x, y: last(add_(y, 1), aten.zero_.default(x)), V, V + 1),
    case("a write with no meaning to a copy", lambda x: (y := clone(x), aten.polygamma_.default(y, 1))[::-1], lambda x: (y := clone(x), aten.polygamma_.default(clone(y), 1))[::-1], V),
    case("transposed in place after another user", on(neg, lambda y: last(aten.t_.default(y), neg(y))), on(neg, lambda y: last(t(y), neg(y))), S),
    case("transposed in place between two users", on(neg, lambda y: last(neg(y), aten.t_.default(y), neg(y))), on(neg, lambda y: last(t(y), neg(y))), S),
    case("transposed in place twice", on(neg, lambda y: last(aten.t_.default(aten.t_.default(aten.t_.default(same(y)))), neg(y))), on(neg, lambda y: last(t(same(y)), neg(y))), S),
    case("transposed after a method", on(neg, lambda y: last(aten.t_.default(operator.pos(y)), neg(y))), on(neg, lambda y: last(t(operator.pos(y)), neg(y))), S),
    case("reads its transpose", on(neg, lambda y: add(y, t(y))), on(neg, lambda y: add_(y, t(y))), S),
    *(
        case(
            f"reads its neighbour {a} {b}",
            on(neg, lambda y, a=a, b=b: last(copy_(part(y, 0, *a), add(part(y, 0, *a), part(y, 0, *b))), y)),
            on(neg, lambda y, a=a, b=b: last(add_(part(y, 0, *a), part(y, 0, *b)), y)),
            BUFFER,
        )
        for a, b in [((0, 3), (2, 5)), ((2, 5), (0, 3)), ((4, 7), (6, 9)), ((6, 9), (4, 7))]
    ),
    case("scatters itself", lambda x, i: aten.scatter.src(x, 0, i, x), lambda x, i: aten.scatter_.src(y := clone(x), 0, i, y), V, V.long() % 4),
    case("reads another input", lambda x, y: copy_(x, add(x, y)), add_, V, V, at=[BUFFER[1:5], BUFFER[:4]]),
    case("reads a strided input", add_, lambda x, y: copy_(x, add(x, y)), V, BUFFER[:8:2], at=[BUFFER[2:6], BUFFER[:8:2]]),
    case("writes with a stride", lambda x, y: add_(part(x, 0, 0, 8, 2), y), lambda x, y: copy_(z := part(x, 0, 0, 8, 2), add(z, y)), counting(8), V, at=[BUFFER[1:9], BUFFER[:4]]),
    case("overlaps itself", lambda x: add_(x, 1), lambda x: copy_(x, add(x, 1)), V.unfold(0, 2, 1)),
    case("two inputs swapped", lambda x, y: (add_(x, 1), aten.mul_.Tensor(y, 2)), lambda x, y: (aten.mul_.Tensor(y, 2), add_(x, 1))[::-1], V, V),
    case("first of two inputs", lambda x, y: last(add_(x, 1), aten.zero_.default(y)), lambda x, y: aten.zero_.default(y), V, V + 1),
    case("undone, but seen between", lambda x, y: (aten.neg_.default(x), neg(y), aten.neg_.default(x))[1], lambda x, y: neg(y), V, V),
    case("across an unknown write", *read_first(neg, bump), V),
    case("across an unknown write to a copy", *(on(clone, side) for side in read_first(neg, bump)), V),
    case("result of an unknown write", lambda x: neg(bump(x)), lambda x: last(bump(x), neg(x)), V),
    case("through an unknown view", *(lambda x, side=side: side(x, strided(x, [2], [1], 0)) for side in read_first(lambda x, y: neg(y), lambda x, y: add_(x, 1))), V, overlap=False),
    case("through a view", *(on(neg, lambda y, side=side: side(y, t(y))) for side in read_first(lambda y, z: neg(z), lambda y, z: add_(y, 1))), M),
    case("another piece", *(on(neg, lambda y, k=k: last(add_(aten.split.Tensor(y, 2)[k], 1), y)) for k in (0, 1)), V),
    case("transposed in place", on(neg, lambda y: last(aten.t_.default(y), neg(y))), on(neg, lambda y: last(aten.t_.default(clone(y)), neg(y))), S),
    case("input transposed in place", lambda x: neg(aten.t_.default(x)), lambda x: neg(t(x)), S),
    case("transposed under another name", on(neg, lambda y: last(aten.t_.default(aten.contiguous.default(y)), neg(y))), on(neg, lambda y: last(t(aten.contiguous.default(y)), neg(y))), S),
    case("transposed after a write", on(neg, lambda y: last(aten.t_.default(add_(y, 1)), neg(y))), on(neg, lambda y: last(t(add_(y, 1)), neg(y))), S),
    case("transposed under an earlier name", on(neg, lambda y: last(z := add_(y, 1), aten.t_.default(y), neg(z))), on(neg, lambda y: neg(add_(y, 1))), S),
]
STORAGE = [
    case("place of what a scatter copies", *(lambda x, k=k: behind(aten.slice_scatter.default(part(zeros_like(x), 0, k, k + 2), part(x, 0, 0, 2))) for k in (0, 1)), V),
    case("order of an equal tensor", *(lambda x, end=end: neg(strided(neg(end(t(x))), [2], [1], 0)) for end in (clone, lambda y: clone(y, memory_format=torch.contiguous_format))), S.long()),
    case("what an unknown op reads", *(lambda x, k=k: behind(add(x, k)) for k in (1, 2)), V),
    case("which unknown op", lambda x: neg(same(x)), lambda x: neg(aten.atleast_2d.default(x)), V),
    case("strides seen", *(lambda x, turn=turn: first_stride(turn(zeros_like(x))) for turn in (t, aten.alias.default)), S),
    case("strides of a size of 2", *(lambda x, turn=turn: aten.sum.dim_IntList(aten.rand_like.default(turn(zeros_like(x))), [0]) for turn in (t, aten.alias.default)), counting(2, 2)),
    case("offset within a copy of an input", *(lambda x, k=k: neg(strided(aten.slice_scatter.default(x, x), [2], [1], k)) for k in (0, None)), V, at=[BUFFER[4:8]]),
    case("a view of a view", lambda x: neg(strided(part(part(neg(x), 0, 1), 0, 1), [2], [1], 0)), lambda x: neg(part(neg(x), 0, 2)), V),
    case("one draw for two", lambda x: add(aten.rand_like.default(x), aten.rand_like.default(x)), lambda x: last(y := aten.rand_like.default(x), aten.rand_like.default(x), add(y, y)), V),
    sized("size that agrees as traced", lambda x: torch.rand(x.size(0)).sum(), lambda x: torch.rand(4).sum(), V, at=[V[:2]]),
    case("offset of an input", lambda x: neg(strided(x, [2], [1], 0)), lambda x: neg(part(x, 0, 0, 2)), V, at=[BUFFER[4:8]]),
    case("offset of a view", *(on(neg, lambda y, k=k: neg(strided(part(y, 0, k), [2], [1]))) for k in (0, 1)), V),
    case("offset given", *(on(neg, lambda y, k=k: neg(strided(y, [2], [1], k))) for k in (0, 1)), V),
    case("offset of a scatter", *(lambda x, end=end: neg(end(aten.slice_scatter.default(part(x, 0, 2), part(x, 0, 0, 1), 0, 0, 1))) for end in (lambda y: strided(y, [2], [1], 0), clone)), V),
    case("place seen", *(zeros_and(lambda z, k=k: behind(part(z, 0, k, k + 2))) for k in (0, 1)), V),
    case("rest of the storage seen", *(lambda x, top=top: behind(part(aten.cat.default([x, top(x)]), 0, 0, 4)) for top in (neg, clone)), V),
    case("rest of a scatter seen", *(lambda x, top=top: behind(aten.slice_scatter.default(part(aten.cat.default([x, top(x)]), 0, 0, 4), x)) for top in (neg, clone)), V),
    case("copy of an input seen", behind, on(clone, behind), V, at=[BUFFER[4:8]]),
    case("strides of a random op", lambda x: clone(aten.rand_like.default(t(x)), memory_format=torch.contiguous_format), lambda x: aten.rand_like.default(clone(t(x), memory_format=torch.contiguous_format)), M),
]
SELECTIONS = [
    case("rows that a broadcast mask selects", aten.masked_select.default, lambda x, m: aten.masked_select.default(aten.repeat.default(part(x, 0, 0, 1), [3, 1]), m), S, torch.tensor([[True, False, True]])),
    case("mask of another size", lambda x, m: aten.index.Tensor(part(x, 0, 0, 2), [m]), lambda x, m: aten.index.Tensor(x, [m]), V, torch.tensor([True, True])),
    case("zeros for twos", aten.nonzero.default, lambda x: aten.nonzero.default(aten.masked_fill.Scalar(x, aten.eq.Scalar(x, 0), 2)), V.long() - 1),
    sized("broadcast mask of equal rank", lambda x, m: x.masked_select(m), lambda x, m: x[m.t().expand(3, 3)], S, torch.tensor([[True, False, True]])),
    sized("zeros for ones", lambda x: x.nonzero(), lambda x: x.ne(1).nonzero(), V),
    sized("broadcast mask", lambda x, m: x.masked_select(m), lambda x, m: x[m], S, torch.tensor([True, False, True])),
    sized("positions for a mask", lambda x, i: x[i], lambda x, i: x[i != 0], V, V.long() % 4),
    sized("second mask", lambda x, m, i: x[m, i], lambda x, m, i: x[m], S, torch.tensor([True, False, True]), torch.tensor([1])),
    sized("nonzero of negatives", lambda x: x.nonzero(), lambda x: (x > 0).nonzero(), -V),
    sized("nonzero of ones", lambda x: x.nonzero(), lambda x: x.eq(0).logical_or(x.ne(1)).nonzero(), V),
]
ZEROS = [
    case("into a kernel on new storage", lambda x: aten.sin.default(add(neg(x), 0)), on(neg, aten.sin.default), -MINUS_ZERO, contract="exact", then=torch.reciprocal),
    case("into a complex number", *(lambda x, make=make: aten.log.default(aten.to.dtype(make(x), torch.complex64)) for make in (lambda x: add(x, 0), clone)), MINUS_ZERO),
    case("one added", lambda x: add(x, 1), clone, V),
    case("inside a function that sees it", lambda x: aten.atan2.default(add(x, 0), aten.full_like.default(x, -1)), lambda x: aten.atan2.default(x, aten.full_like.default(x, -1)), MINUS_ZERO),
    case("into an unknown op", lambda x: inverse(add(x, 0)), lambda x: inverse(clone(x)), MINUS_ZERO),
    case("into a kernel under exact", lambda x: aten.sin.default(add(x, 0)), aten.sin.default, MINUS_ZERO, contract="exact", then=torch.reciprocal),
    case("read back after a write", lambda x: last(y := clone(x), v := t(y), add_(y, 0), aten.reciprocal.default(v)), aten.reciprocal.default, MINUS_ZERO),
    case("beside the sign of a NaN", lambda x: aten.signbit.default(add(x, 0)), aten.signbit.default, MINUS_ZERO),
    case("divisor", lambda x: aten.div.Tensor(aten.ones_like.default(x), add(x, 0)), lambda x: aten.div.Tensor(aten.ones_like.default(x), x), MINUS_ZERO),
    case("literal", *(lambda x, zero=zero: aten.reciprocal.default(mul(x, zero)) for zero in (0.0, -0.0)), V),
    case("added under exact", lambda x: add(x, 0), clone, MINUS_ZERO, contract="exact", then=torch.reciprocal),
    case("before more computation", lambda x: add(x, 0), clone, MINUS_ZERO, final_outputs=False, then=torch.reciprocal),
    case("written to an input", lambda x: add_(x, 0), lambda x: x, MINUS_ZERO, overlap=False, then=torch.reciprocal),
    case("written to an input that may overlap", lambda x: add_(x, 0), lambda x: copy_(x, clone(x)), MINUS_ZERO, then=torch.reciprocal),
    case("inside a sine", lambda x: aten.reciprocal.default(aten.sin.default(add(x, 0))), lambda x: aten.reciprocal.default(aten.sin.default(x)), MINUS_ZERO),
    case("product with zero", lambda x: mul(x, 0), clone, V),
    case("zero times infinity", lambda x: mul(x, 0), zeros_like, V * inf),
    case("sign of a NaN, seen only after", lambda x: aten.ones_like.default(x, dtype=torch.bool), lambda x: aten.eq.Tensor(aten.signbit.default(mul(x, -1)), aten.signbit.default(neg(x))), NAN),
    case("sign of a NaN, seen only before", lambda x: aten.eq.Tensor(aten.signbit.default(mul(x, -1)), aten.signbit.default(neg(x))), lambda x: aten.ones_like.default(x, dtype=torch.bool), NAN),
]
# fmt: on

WRONG_PAIRS = [*RESULTS, *RAISING, *SCHEMAS, *WRITES, *STORAGE, *SELECTIONS, *ZEROS]
