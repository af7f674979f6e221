"""Wrong proposals to the rewriter, each of which a single check stands in the way of."""

import operator

import pytest
import torch
from wrong_graphs import behind, bump, counting, last, on, traced, unguarded, written

from fxproof.verify.rewriting import Call

aten = torch.ops.aten
add, add_, mul, neg = aten.add.Tensor, aten.add_.Tensor, aten.mul.Tensor, aten.neg.default
clone, t, view, part = aten.clone.default, aten.t.default, aten.view.default, aten.slice.Tensor
reshape, split, reciprocal = aten.reshape.default, aten.split.Tensor, aten.reciprocal.default
V, S, M, BUFFER = counting(4), counting(3, 3), counting(3, 4), counting(24)
MINUS_ZERO = torch.full((4,), -0.0)


def packed(x):
    return clone(x, memory_format=torch.contiguous_format)


def exported(fn, example):
    gm = written(fn, example)
    gm.range_constraints = {}
    return gm


def case(name, fn, *steps, example=(V,), at=None, build=written):
    """The last step is wrong on the arguments `at`. Any before it are right."""
    return pytest.param(fn, steps, example, at or example, build, id=name)


# fmt: off
PLANS = [
    case("a view that is replaced too", lambda x: neg(view(view(x, [4]), [4])), {"view": ..., "view_1": ...}),
    case("a negative size", lambda x: add(x, aten.new_zeros.default(x, [1])), {"new_zeros": Call(aten.new_zeros.default, Call(aten.new_zeros.default, "arg0", [Call(operator.sub, Call(aten.sym_size.int, "arg0", 0), 3)]), [1])}, at=[V[:2]], build=unguarded),
    case("another keyword", lambda x: neg(add(x, x)), {"add": Call(add, "arg0", "arg0", alpha=2)}),
    case("a node that nothing uses, for one that raises", lambda x, i: last(neg(x), neg(x)), {"neg": Call(aten.gather.default, "arg0", 0, "arg1")}, example=[V, V.long() + 9]),
    case("a node that is replaced too", on(clone, on(clone, neg)), {"clone": ..., "clone_1": ...}),
    case("a draw for an equal one", lambda x: add(aten.rand_like.default(x), aten.rand_like.default(x)), {"rand_like_1": "rand_like"}),
    case("a draw for its copy", lambda x: neg(clone(aten.rand_like.default(x))), {"clone": Call(aten.rand_like.default, "arg0")}),
    case("the operand of a draw's twin", lambda x: (aten.rand_like.default(x), neg(clone(aten.rand_like.default(x)))), {"clone": "rand_like"}),
    case("an old value for a write's result", on(neg, lambda y: last(z := add(y, 1), mul(clone(add_(add_(y, 1), 1)), z))), {"clone": "add"}),
    case("a later node", lambda x: (neg(neg(x)), neg(neg(x))), {"neg": "neg_2"}),
    case("a node that is used", on(neg, neg), {"neg": None}),
    case("a write for a sum", on(neg, lambda y: mul(add(y, 1), y)), {"add": Call(add_, "neg", 1)}),
    case("a write that nothing uses", lambda x: last(add_(x, 1), neg(x)), {"add_": None}),
    case("a random op that nothing uses", lambda x: last(aten.rand_like.default(x), aten.rand_like.default(x)), {"rand_like": None}),
    case("one right, one of another size", lambda x: add(clone(x), aten.sum.default(part(x, 0, 2))), {"slice": ..., "clone": ...}),
    case("one of another dtype, one right", lambda x: (neg(clone(x)), neg(aten.zeros_like.default(x))), {"zeros_like": Call(aten.zeros_like.default, "arg0", dtype=torch.float64), "clone": ...}),
    case("other pieces", lambda x: neg(split(x, 2)[0]), {"split": Call(split, Call(aten.flip.default, "arg0", [0]), 2)}),
    case("a select beyond some sizes", lambda x: x.new_zeros(()) + x, {"new_zeros": Call(aten.zeros_like.default, Call(aten.select.int, "arg0", 0, 2))}, at=[V[:2]], build=traced),
    case("a size for its value", lambda x: x * x.size(0), {"sym_size_int": 4}, at=[V[:2]], build=traced),
]
OUTPUTS = [
    case("one new call for two", lambda x: (t(neg(x)), t(neg(x))), dict.fromkeys(("neg", "neg_1"), Call(mul, "arg0", -1))),
    case("strides of the first of two", on(on(neg, on(t, packed)), lambda y: (neg(y), part(part(y, 0, 0, 1), 1, 0, 1))), {"clone": ...}, example=[M]),
    case("one of two users returns it", lambda x: (neg(y := view(x, [4])), y), {"view": ...}),
    case("new storage for a view of it", on(neg, lambda y: (y, view(y, [2, 2]))), {"view": Call(aten.view_copy.default, "neg", [2, 2])}),
    case("a new view for new storage", on(neg, lambda y: (y, clone(y))), {"clone": Call(view, "neg", [4])}),
    case("a view of a view of the input", lambda x: t(t(clone(t(t(x))))), {"clone": ...}, example=[S]),
    case("two results of which one moves", lambda x: (neg(y := packed(t(x))), aten.sum.default(y), neg(x)), {"clone": ...}, example=[M]),
    case("an unknown view of a view", on(neg, lambda y: (aten.atleast_1d.default(t(t(y))), t(clone(y)))), {"clone": ...}),
    case("the result of an unknown op", lambda x: t(clone(aten.atleast_1d.default(x))), {"clone": ...}),
    case("one object twice", on(neg, lambda y: (view(y, [4]), view(y, [4]))), {"view": ..., "view_1": ...}),
    case("an object that is returned too", on(neg, lambda y: (view(y, [4]), y)), {"view": ...}),
    case("the input itself", lambda x: view(x, [4]), {"view": ...}),
    case("the input after a write", lambda x: view(add_(x, 1), [4]), {"view": ...}),
    case("one storage for two", lambda x: (neg(x), t(neg(x))), {"neg_1": "neg"}),
    case("two storages for one", on(neg, lambda y: (view(y, [4]), y)), {"view": Call(clone, "neg")}),
    case("a copy for a view of the input", lambda x: view(x, [4]), {"view": Call(clone, "arg0")}),
    case("a view of new storage at an offset", lambda x: neg(part(x, 0, 2)), {"neg": Call(part, Call(neg, "arg0"), 0, 2)}),
    case("a piece of the input", lambda x: split(clone(x), 2)[1], {"clone": ...}),
    case("strides of a piece", lambda x: neg(split(packed(t(x)), 2)[1]), {"clone": ...}, example=[M]),
    case("one of two results", lambda x, y: (neg(y), clone(x), t(clone(x))), {"clone_1": ...}, example=[V, V]),
    case("storage that an unknown view shows", on(neg, lambda y: (aten.as_strided.default(part(y, 0, 1), [2], [1], 0), t(clone(y)))), {"clone": ...}),
    case("storage that an unknown op returns", on(neg, lambda y: (aten.atleast_1d.default(t(y)), t(clone(y)))), {"clone": ...}),
]
STRIDES = [
    case("a stride before a sum", on(on(t, packed), lambda y: (aten.sym_stride.int(y, 0), aten.sum.default(y))), {"clone": ...}, example=[M], build=unguarded),
    case("the second of two operands", lambda x, y: neg(view(add(packed(t(x)), y), [12])), {"clone": ...}, example=[M, M.t().contiguous()]),
    case("two users of which one views", lambda x: (neg(view(y := packed(t(x)), [12])), aten.sum.default(y)), {"clone": ...}, example=[M]),
    case("a view of a view with an offset", lambda x: neg(aten.as_strided.default(t(clone(part(neg(x), 0, 2))), [2], [1], 0)), {"clone": ...}),
    case("a write to the copy", lambda x: (aten.sum.default(add_(clone(y := neg(x)), 1)), y), {"clone": ...}),
    case("a stride as a number", lambda x: mul(aten.sum.default(x), aten.sym_stride.int(packed(t(x)), 0)), {"clone": ...}, example=[M]),
    case("a view after a sum", lambda x: neg(view(neg(packed(t(x))), [12])), {"clone": ...}, example=[M]),
    case("an offset that is seen", lambda x: behind(clone(part(neg(x), 0, 2))), {"clone": ...}),
    case("a storage that is seen", lambda x: behind(clone(part(neg(x), 0, 0, 2))), {"clone": ...}),
    case("a storage that a scatter copies", lambda x: behind(aten.slice_scatter.default(clone(part(x, 0, 0, 2)), part(x, 0, 0, 2))), {"clone": ...}),
    case("a scatter for a copy", lambda x: behind(clone(part(x, 0, 0, 2))), {"clone": Call(aten.slice_scatter.default, "slice", "slice")}),
    case("a reshape that stops copying", lambda x: last(add_(reshape(y := clone(t(x)), [12]), 1), aten.sum.default(y)), {"clone": Call(clone, "t", memory_format=torch.contiguous_format)}, example=[M]),
    case("what another replacement reads", lambda x: neg(clone(view(packed(t(x)), [12]))), {"clone": ..., "clone_1": ...}, example=[M]),
    case("what another replacement views", lambda x: neg(reshape(neg(packed(t(x))), [12])), {"clone": ..., "reshape": Call(view, "neg", [12])}, example=[M]),
]
WRITES = [
    case("to one of two arguments", lambda x, y: (z := clone(x), aten._foreach_add_.Scalar([neg(y), y], 1), neg(z))[2], {"clone": ...}, example=[V, V]),
    case("by Python code", lambda x: (z := clone(x), x.add_(1), neg(z))[2], {"clone": ...}),
    case("to a view of a view", on(neg, lambda y: (z := clone(y), add_(t(t(y)), 1), neg(z))[2]), {"clone": ...}),
    case("to a view of the source", on(neg, lambda y: (z := clone(y), add_(t(y), 1), neg(z))[2]), {"clone": ...}),
    case("by the last user", on(neg, lambda y: add_(y, clone(t(y)))), {"clone": ...}, example=[S]),
    case("by an unknown op", on(neg, lambda y: (z := clone(y), bump(y), neg(z))[2]), {"clone": ...}),
    case("through an unknown view", on(neg, lambda y: (w := aten.atleast_1d.default(y), z := clone(y), add_(w, 1), neg(z))[3]), {"clone": ...}),
    case("to what an unknown view shows", on(neg, lambda y: (w := aten.atleast_1d.default(y), z := clone(w), add_(y, 1), neg(z))[3]), {"clone": ...}),
    case("between a call and its inverse", on(clone, lambda y: (z := neg(y), add_(y, 1), mul(neg(z), 2))[2]), {"neg_1": "clone"}),
    case("to the middle of a chain", lambda x: (z := neg(x), add_(z, 1), mul(neg(z), 2))[2], {"neg_1": "arg0"}),
    case("before a piece is used", on(neg, lambda y: (z := split(clone(y), 2)[0], add_(y, 1), neg(z))[2]), {"clone": ...}),
    case("before the second of two", on(clone, lambda y: (a := neg(neg(y)), z := neg(y), add_(y, 1), mul(neg(z), 2), mul(a, 2))[3:]), {"neg_1": Call(clone, "clone"), "neg_3": Call(clone, "clone")}),
    case("of metadata, before", on(neg, lambda y: (z := clone(y), aten.t_.default(y), neg(z))[2]), {"neg_1": Call(neg, "neg")}, example=[S]),
    case("of metadata, with a later user", on(neg, lambda y: (z := clone(y), aten.t_.default(y), add(neg(y), neg(z)))[2]), {"neg_2": "neg_1"}, example=[S]),
]
EXPORTED = [
    case(name, fn, step, example=[M], at=[BUFFER.view(4, 6).t()[:3]], build=exported)
    for name, fn, step in [
        ("a view after one of two users", on(packed, lambda y: (aten.sum.default(neg(y)), neg(view(neg(neg(y)), [12])))[::-1]), {"clone": ...}),
        ("a view of the input's product", lambda x: neg(view(packed(add(x, aten.sum.default(neg(x)))), [12])), {"clone": ...}),
        ("a new view of the same storage", lambda x: neg(reshape(t(t(x)), [12])), {"reshape": Call(view, "arg0", [12])}),
        ("a view after a number", lambda x: last(mul(x, aten.sym_size.int(x, 0)), neg(view(packed(x), [12]))), {"sym_size_int": 3, "clone": ...}),
        ("a view for a reshape", lambda x: neg(reshape(x, [12])), {"reshape": Call(view, "arg0", [12])}),
        ("a view far after", lambda x: neg(view(neg(neg(packed(x))), [12])), {"clone": ...}),
        ("a view of a new call", lambda x: neg(view(packed(neg(x)), [12])), {"clone": Call(neg, "arg0")}),
        ("a view of an old call", lambda x: neg(view(packed(neg(x)), [12])), {"clone": ...}),
        ("a strided view", lambda x: neg(aten.as_strided.default(neg(packed(x)), [2], [1])), {"clone": ...}),
        ("a view after an equal copy", lambda x: last(clone(x), neg(view(packed(x), [12]))), {"clone_1": "clone"}),
        ("a write to a reshape", on(on(packed, neg), lambda y: last(add_(reshape(y, [12]), 1), aten.sum.default(y))), {"clone": ...}),
    ]
]
LATER_STEPS = [
    case("strides that changed further on", lambda x: neg(view(packed(neg(neg(packed(t(x))))), [12])), {"clone": ...}, {"clone_1": ...}, example=[M]),
    case("a new node that is returned", lambda x: (y := neg(x), t(clone(y))), {"neg": Call(mul, "arg0", -1)}, {"clone": ...}),
    case("a size written in", lambda x: add(aten.full_like.default(x, aten.sym_size.int(x, 0)), x, alpha=aten.sym_size.int(x, 0)), {"sym_size_int_1": 4}, {"add": "full_like"}),
    case("view of a replaced node", on(neg, lambda y: (y, t(clone(t(clone(y)))))), {"clone": ...}, {"clone_1": ...}),
    case("piece of a replaced call", on(neg, lambda y: (y, t(clone(split(clone(y), 4)[0])))), {"split": Call(split, "neg", 4)}, {"clone_1": ...}),
    case("user of a replaced piece", on(neg, lambda y: (y, t(clone(t(split(clone(y), 4)[0]))))), {"split": Call(split, "neg", 4)}, {"clone_1": ...}),
    case("strides that changed", lambda x: neg(view(packed(neg(packed(t(x)))), [12])), {"clone": ...}, {"clone_1": ...}, example=[M]),
    case("a copy that became a view", on(neg, lambda y: (y, t(clone(reshape(t(packed(t(y))), [12]))))), {"clone": ...}, {"clone_1": ...}, example=[M]),
    case("a zero that a replacement shows", lambda x: (mul(add(x, 0), 1), reciprocal(clone(add(x, 0))))[::-1], {"clone": "add"}, {"add": Call(clone, "arg0")}, example=[MINUS_ZERO]),
    case("a zero that a new call shows", lambda x: (mul(add(x, 0), 1), reciprocal(add(x, 0)))[::-1], {"reciprocal": Call(reciprocal, "add")}, {"add": Call(clone, "arg0")}, example=[MINUS_ZERO]),
]
ZEROS = [
    case(name, on(lambda x: add(x, 0), fn), {"add": Call(clone, "arg0")}, example=[MINUS_ZERO])
    for name, fn in [
        ("in the first of two operands", lambda y: reciprocal(mul(neg(y), aten.ones_like.default(y)))),
        ("in the second of two operands", lambda y: reciprocal(mul(neg(aten.ones_like.default(y)), neg(y)))),
        ("in a piece", lambda y: reciprocal(split(y, 2)[0])),
        ("as a keyword", lambda y: aten.div.Tensor(aten.ones_like.default(y), other=y)),
        ("as a complex number", lambda y: aten.log.default(aten._to_copy.default(y, dtype=torch.complex64))),
    ]
]
# fmt: on

WRONG_PLANS = [*PLANS, *OUTPUTS, *STRIDES, *WRITES, *EXPORTED, *LATER_STEPS, *ZEROS]
