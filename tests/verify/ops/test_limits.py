"""Where a meaning must stop: calls that it may not cover, kernels that round by layout, and ops that are not pure."""

import math
import operator
from unittest import mock

import pytest
import torch
from op_mistakes import TELLING, compare

from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.terms import BOOL, subterms, symbol
from fxproof.verify.elements import floats, folds, values
from fxproof.verify.graphs.forms import Forms, Operand, leaves
from fxproof.verify.ops import effects, views
from fxproof.verify.ops.interpreter import interpreted
from fxproof.verify.ops.table import MEANINGS, Meaning
from fxproof.verify.ops.views import strided
from fxproof.verify.scope import Scope, fresh_index
from fxproof.verify.tensors.layout import Layout, contiguous_strides
from fxproof.verify.tensors.tensor import Tensor
from fxproof.verify.verdict import Contract

aten, prims = torch.ops.aten, torch.ops.prims
f16, f64, i64, i32, u8, b8 = torch.half, torch.double, torch.long, torch.int, torch.uint8, torch.bool
CPU, OTHER = torch.device("cpu"), torch.device("cuda", 0)  # only named: nothing runs there
n, p, z = symbol("n"), symbol("p", BOOL), symbol("z", "float64")


def T(*sizes, dtype=torch.float32, device=CPU, strides=None, offset=0):
    return Operand(Layout(sizes, strides or contiguous_strides(sizes), dtype, device, offset))


def D(*sizes, **options):
    return T(*sizes, device=OTHER, **options)


def op_named(name):
    in_torch = operator.attrgetter(name)(torch.ops) if "." in name else None
    return in_torch or next(getattr(x, name) for x in (views, operator, math, torch) if hasattr(x, name))


def form_of(op, *args, contract=Contract.VALUE, nan_bits=False):
    """The call's form, and the names in the term for an element of its first result. A last dict has its keywords."""
    args, kwargs = (args[:-1], args[-1]) if isinstance(args[-1], dict) else (args, {})
    with Scope(Premises([n >= 0]), contract, nan_bits=nan_bits).entered():
        form, _ = Forms().of(op, args, kwargs)
        if not form.meaning or not form.layouts:
            return form, ""
        tensors = [Tensor(x, lambda i, x=x: values.unknown("read", x.dtype, *i)) for x in form.layouts]
        first = leaves(form.run(tensors)[0])[0]
        return form, " ".join(x.name for x in subterms(first[fresh_index(first.sizes)]))


def convolution(x, weight, dilation=(1,), output_padding=(0,)):
    return aten.convolution.default, x, weight, None, (1,), (0,), dilation, False, output_padding, 1


def norm_gradient(g=None, mean=None, weight=None, mask=(True, False, False)):
    x, statistic = T(2, 3), T(2, 1)
    return aten.native_layer_norm_backward.default, g or x, x, (3,), mean or statistic, statistic, weight, None, mask


EIGHT_BITS = torch.float8_e5m2
COMPLEX, POSITIONS = T(3, 3, dtype=torch.complex64), T(3, dtype=i64)
ELSEWHERE = [
    *((aten.div.Tensor, D(3), x) for x in (3, 2.0**-101, 2.0**101)),
    (aten.floor_divide.default, D(3), 2),
    (aten.add.Tensor, D(3, dtype=f16), 0.1),
    (aten.add.Tensor, D(3), T(3)),
    (aten.add.Tensor, D(), T(3)),
    (aten.addcdiv.default, D(3), D(3), D(3)),
    (aten.fill.Tensor, T(3), D()),
    (aten.type_as.default, T(3), D(3)),
    (aten._to_copy.default, T(3), {"device": OTHER}),
    (aten.copy_.default, T(3), D(3)),
    (aten.copy.default, T(3), D(3)),
    (aten.cat.default, (T(3), D(3))),
    (aten.roll.default, D(3, 3, strides=(1, 3)), (1,), (0,)),
    (aten.zeros.default, (3,), {"device": torch.device("cuda")}),
    (aten.index_select.default, T(3), 0, D(3, dtype=i64)),
    (aten.mm.default, T(3, 3), D(3, 3)),
    (aten.mm.default, D(3, 3, dtype=i64), D(3, 3, dtype=i64)),
    (aten.addmm.default, D(3), T(3, 3), T(3, 3)),
    (aten._softmax_backward_data.default, T(3), D(3), 0, torch.float32),
    (aten.sort.default, D(3)),
    (aten.scatter.src, D(3), 0, D(2, dtype=i64), D(2)),
    (aten.scatter.src, T(3), 0, POSITIONS, D(3)),
    (aten.scatter_add.default, D(3), 0, D(3, dtype=i64), D(3)),
    (aten.index_put.default, T(3), (D(3, dtype=b8),), T()),
    (aten.embedding_dense_backward.default, T(3, 2), D(3, dtype=i64), 4, -1, False),
    (aten.native_layer_norm.default, D(3, dtype=f16), (3,), None, None, 1e-5),
    convolution(D(1, 1, 3), D(1, 1, 3)),
]
DTYPES = [
    (aten.add.Tensor, T(3, dtype=b8), T(3, dtype=b8), {"alpha": 2}),
    (aten.sub.Tensor, T(3, dtype=u8), T(3, dtype=u8), {"alpha": 0}),
    (aten.add.Tensor, T(3, dtype=u8), T(3, dtype=u8), {"alpha": 300}),
    (aten.sub.Tensor, T(3, dtype=torch.int8), T(3, dtype=torch.int8), {"alpha": -128}),
    (aten.mul.Tensor, T(3, dtype=f16), T(n, dtype=torch.int16)),
    (aten.remainder.Scalar, T(3, dtype=f16), 0.1),
    (aten.pow.Tensor_Tensor, T(3, dtype=f16), T(dtype=f64)),
    (aten.pow.Tensor_Scalar, T(3, dtype=f16), 0.1),
    (aten.pow.Tensor_Scalar, T(3, dtype=i64), 9),
    (aten.masked_fill.Scalar, T(3), T(3, dtype=u8), 0),
    (aten.hardtanh.default, T(3, dtype=b8), False, True),
    (aten.threshold.default, T(3, dtype=f16), 0.1, 0),
    (aten.gather.default, T(3), 0, T(3, dtype=i32)),
    (aten.index.Tensor, T(3, 3), (POSITIONS, T(3, dtype=i32))),
    (aten.addmm.default, *[T(3, 3, dtype=i64)] * 3, {"alpha": 1.5}),
    (aten.full.default, (3,), n, {"dtype": f16}),
    (aten.full.default, (3,), z, {"dtype": torch.float32}),
    (aten.mean.default, T(3), {"dtype": f16}),
    (aten.sum.default, T(3), {"dtype": torch.complex64}),
    (aten.scatter_add.default, T(3, dtype=f16), 0, POSITIONS, T(3, dtype=f16)),
    (aten.scatter_reduce.two, T(3, dtype=b8), 0, POSITIONS, T(3, dtype=b8), "amax"),
    (aten.embedding_dense_backward.default, T(3, 2), T(3, dtype=i32), 4, -1, False),
    (aten.view.dtype, T(3, dtype=u8), b8),
    (aten.mm.default, *[T(3, 3, dtype=EIGHT_BITS)] * 2),
    *((op, COMPLEX) for op in (aten.neg.default, aten.sum.default, aten.amax.default)),
    *((op, COMPLEX, 0) for op in (aten.cumsum.default, aten.mul.Tensor)),
    (aten.var.correction, T(3, dtype=EIGHT_BITS)),
    convolution(T(1, 1, 3, dtype=i32), T(1, 1, 3, dtype=i32)),
    convolution(T(1, 1, 5, 5, dtype=i64), T(1, 1, 2, 2, dtype=i64), dilation=(1, 2)),
]
ARGUMENTS = [
    (aten.div.Tensor_mode, POSITIONS, 2, {"rounding_mode": "up"}),
    (aten.pow.Scalar, 1, T(3)),
    (aten.pow.Tensor_Scalar, T(3), True),
    (aten.pow.Tensor_Scalar, T(3, 3, strides=(6, 1)), 1),
    (aten.clamp.default, T(3), 0, math.nan),
    (aten.unflatten.int, T(1), 0, ()),
    (prims.broadcast_in_dim.default, T(3, 3), (3, 3), (1, 0)),
    (aten.select_backward.default, T(), (3, 3), 0, 0),
    *((aten.copy.default, T(2, 2, strides=strides), T(2, 2)) for strides in ((0, 1), (1, 1))),
    (aten.as_strided_scatter.default, T(4, offset=1), T(2), (2,), (1,)),
    (aten.cat.default, (T(0), T(0)), 1),
    (aten.roll.default, T(3), (1, 1)),
    *((aten.roll.default, T(*[2] * rank, strides=(1, 2, 4, 8, 16)[:rank]), (1,), (0,)) for rank in (4, 5)),
    *((aten.constant_pad_nd.default, T(3), pad) for pad in ((-3, 1), (1, -3), (-1, -2))),
    *((aten.arange.start_step, *bounds) for bounds in ((2**52, 2**52 + 3, 1.0), (-(2**52), 3 - 2**52, 1.0))),
    *((aten.arange.start_step, *bounds) for bounds in ((0, 1, 0.1), (-0.0, 3, 1), (0, z, 1))),
    (prims.iota.default, n - 1, {"start": 0, "step": 1, "dtype": i64, "device": CPU, "requires_grad": False}),
    *((aten.elu.default, T(3, dtype=f16), alpha) for alpha in (math.nan, 1e5)),
    (aten.elu.default, T(3), 2**24 + 1),
    (aten.gelu.default, T(3), {"approximate": "sine"}),
    (aten.gelu_backward.default, T(3), T(3), {"approximate": "sine"}),
    (aten.gelu_backward.default, T(1), T(3)),
    *((aten.addmm.default, *[T(3, 3)] * 3, {"alpha": alpha}) for alpha in (0, True)),
    (aten.addmv.default, T(3), T(3, 0), T(0)),
    (aten.count_nonzero.dim_IntList, T(3), ()),
    (aten.max.dim, T(3, dtype=b8), 0),
    (aten.trace.default, T(3, 3, 3, dtype=i64)),
    (aten._safe_softmax.default, T(3, 3, strides=(1, 3)), 0),
    (aten.sort.default, T(3, strides=(0,))),
    *((aten.sym_stride.int, x, 0) for x in (T(1, 3), T(3, 0))),
    *((op, *args) for op in (operator.add, operator.and_) for args in ((p, z), (p, n))),
    (operator.and_, z, z),
    (operator.add, n, 1, {"unknown": 1}),
    (torch.sym_sum, (n, z)),
    *((torch.sym_ite, *args) for args in ((n, 1, 2), (p, n, p))),
    (aten.index_put.default, T(3, 3), (T(2, 2, dtype=i64),), T(2, 2, 3)),
    (aten.index_put.default, T(3), (T(3, dtype=b8),), T(), True),
    (aten.linalg_vector_norm.default, T(3), math.nan),
    (aten.native_layer_norm.default, T(n), (n,), None, None, 1e-5),
    norm_gradient(g=T(2, 3, dtype=f64)),
    norm_gradient(g=T(2, 4)),
    norm_gradient(mean=T(2)),
    norm_gradient(mean=T(2, 1, strides=(2, 1))),
    norm_gradient(mask=(True, True, False)),
    norm_gradient(mask=(True, False, True)),
    (aten.zeros.default, (3,), {"pin_memory": True}),
    (aten.zeros.default, (3,), {"layout": torch.sparse_coo}),
    (aten.view.default, T(n, 3), (3, n - 1)),
    (aten.view.default, T(6), (-2, -3)),
    (aten.split.Tensor, T(0), 0),
    *((strided, T(9), *window, 4) for window in (((0,), (1,)), ((2,), (-1,)))),
    convolution(T(1, 1, 5, 5), T(1, 1, 2, 2), output_padding=(0, 1)),
    (aten.arange.start_step, 0.5, 1.0, 2**-9),
    (aten.where.self, T(3, dtype=b8), T(3), T(3, dtype=EIGHT_BITS)),
    (aten._softmax_backward_data.default, *[T(3, dtype=EIGHT_BITS)] * 2, 0, EIGHT_BITS),
    (aten.native_layer_norm.default, T(3, dtype=EIGHT_BITS), (3,), None, None, 1e-5),
    (aten.max_pool2d_with_indices.default, T(1, 3, 3, dtype=EIGHT_BITS), (2,)),
    (prims.broadcast_in_dim.default, T(3), (3, 3), (0, 1)),
    (aten.index_put.default, T(3, 3), (T(2, 2, dtype=i64),), T(1, 2, 3)),
    (aten.copy.default, T(2, 2, 2, strides=(1, 2, 3)), T(2, 2, 2)),
]


@pytest.mark.parametrize("call", [*ELSEWHERE, *DTYPES, *ARGUMENTS], ids=lambda call: call[0].__name__)
def test_a_call_beyond_a_meanings_limits_has_none(call):
    assert form_of(*call)[0].meaning is None


@pytest.mark.parametrize(
    "call",
    [
        *((op, T(2)) for op in (aten.sum.default, aten.amax.default)),
        *((op, T(3, 3), T(3, 3)) for op in (aten.maximum.default, aten.clamp_min.Tensor, aten.mm.default)),
        (aten.relu.default, D(3)),
        (prims.fma.default, T(3), T(3), T(3)),
        (aten.arange.default, 2**23 + 2**22, {"dtype": torch.float32}),
        (aten.scatter_reduce.two, T(3), 0, POSITIONS, T(3), "amax"),
        (aten.max_pool2d_with_indices.default, T(1, 3, 3), (2,)),
    ],
    ids=lambda call: call[0].__name__,
)
def test_under_exact_a_kernel_that_may_round_by_layout_is_not_looked_into(call):
    form, _ = form_of(*call, contract=Contract.EXACT)
    assert form.meaning and not form.transparent


@pytest.mark.parametrize(
    ("call", "name"),
    [
        *(((aten.pow.Tensor_Scalar, x, k), "aten.pow") for x, k in ((D(3), 3), (D(3), 0.5), (T(3, dtype=f16), 3))),
        ((aten.div.Tensor_mode, T(3, dtype=f16), 2, {"rounding_mode": "trunc"}), "aten.div"),
        ((aten.div.Tensor_mode, T(3, dtype=i32), T(3, dtype=i32), {"rounding_mode": "trunc"}), "wrap"),
        ((prims.fma.default, T(3), T(3), T(3)), "fma"),
        ((aten.mean.default, D(3)), "mean"),
        ((aten.cumsum.default, T(3), 0), "running sum"),
        ((aten.cumsum.default, D(1), 0), "running sum"),
        ((aten._softmax_backward_data.default, T(3), T(3), 0, torch.float32), "softmax gradient"),
        *(((aten.linalg_vector_norm.default, x, k), "norm") for x, k in ((T(3), 1), (T(3), 2), (T(1), 0), (D(1), 2))),
        (convolution(T(1, 1, 3), T(1, 1, 3)), "convolution"),
        ((aten.bitwise_left_shift.Tensor_Scalar, T(3, dtype=u8), 8), "shift left"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_kernel_whose_arithmetic_is_not_known_stays_a_function_of_its_own(call, name):
    assert name in form_of(*call)[1]


def test_symmetries_and_widening_are_only_those_seen_on_the_cpu():
    assert "abs" in form_of(aten.cos.default, T(3))[1]
    assert "abs" not in form_of(aten.cos.default, D(3))[1] + form_of(aten.cos.default, T(3), nan_bits=True)[1]
    assert "convert" not in form_of(aten.sin.default, T(3, dtype=f16))[1]
    assert "NaN as" in form_of(aten.flip.default, T(3, dtype=torch.bfloat16), (0,), nan_bits=True)[1]


def test_results_keep_their_device_and_numbers_their_range():
    calls = (aten.new_zeros.default, T(3), (3,), {"device": OTHER}), (aten.neg.default, D(3))
    assert all(form_of(*call)[0].results.device == OTHER for call in calls)
    calls = (aten.full.default, (3,), n), (aten.arange.start, n, n + 1), (operator.truediv, n, n)
    assert all(form_of(*call)[0].conditions for call in calls)
    assert [form_of(op, z, z)[0].results.sort for op in (operator.lt, operator.add)] == [BOOL, "float64"]


@pytest.mark.parametrize(("args", "kwargs"), [((T(3),), {}), ((T(3), T(3)), {"beta": 2})])
def test_arguments_that_fit_no_schema(args, kwargs):
    with pytest.raises(TypeError):
        form_of(aten.add.Tensor, *args, kwargs)


def test_what_an_op_without_a_meaning_may_do():
    def effect(op):
        return effects.effect_of(op, (), has_meaning=False).name

    unknown = aten.lgamma_.default, aten.narrow.default, aten.to.dtype, aten.rrelu.default, aten.positive.default
    assert all(effect(op) in ("UNKNOWN", "VIEW") for op in (*unknown, aten.dropout.default, aten.kthvalue.default))
    assert effect(aten.t.default) == "VIEW"
    assert effects.written_arguments(print) is effects.written_arguments(aten.native_batch_norm.default) is None
    assert not effects.is_assertion(aten.neg.default)
    gm = torch.fx.symbolic_trace(lambda x: aten.view.dtype(x, i32))
    assert effects.sees_nan_bits(gm)


@pytest.mark.parametrize("name", TELLING)
def test_the_samples_at_a_meanings_edges_agree_with_torch(name):
    for seed in TELLING[name]:
        torch.manual_seed(0)
        compare(op_named(name), seed)


def test_layouts_that_the_samples_miss():
    x, picks = T(2, 3, 4, 5), T(6, dtype=i64)
    assert form_of(aten.index.Tensor, x, (None, picks, None, picks))[0].results.sizes == (6, 2, 4)
    assert form_of(aten.pow.Tensor_Scalar, POSITIONS, -2.0)[0].results.dtype is torch.float32
    assert form_of(strided, T(9), (2,), (0,), 4)[0].meaning


@pytest.mark.parametrize("dtype", [i32, i64])
def test_the_least_integer_over_minus_one_is_not_known_to_run(dtype):
    with Scope(Premises(()), Contract.VALUE).entered():
        form, _ = Forms().of(aten.div.Tensor_mode, (T(dtype=dtype), -1), {"rounding_mode": "trunc"})
        (need,) = form.run([Tensor(*form.layouts, lambda _: torch.iinfo(dtype).min)])[1].everywhere
        assert need.holds(()) is not True


def test_a_product_of_one_term_may_lose_the_sign_of_its_zero():
    names = form_of(aten.mm.default, T(3, 1), T(1, 3))[1].split()
    assert {"=0x0.0p+0", "=-0x0.0p+0"} <= set(names)
    scaled, plain = (form_of(aten.addmm.default, *[T(3, 3)] * 3, {"beta": 0, "alpha": k})[1] for k in (2, 1))
    assert scaled != plain and "=0x1.0000000000000p+1" in scaled


def test_an_op_is_pure_by_its_tag_only_if_it_is_torchs_own_and_plain():
    with torch.library._scoped_library("limits", "DEF") as library:
        library.define("tagged(Tensor x) -> Tensor", tags=[torch.Tag.pointwise])
        assert effects.effect_of(torch.ops.limits.tagged.default, (), has_meaning=False) is effects.Effect.UNKNOWN
    assert effects.written_arguments(torch.ops._c10d_functional.wait_tensor.default) is None
    attention = aten._scaled_dot_product_flash_attention_for_cpu.default
    assert form_of(attention, *[T(1, 1, 2, 2)] * 3, 1.0)[0].effect is effects.Effect.RANDOM
    assert effects.effect_of(aten.square.default, (), has_meaning=False) is effects.Effect.UNKNOWN


@pytest.mark.parametrize("function", [lambda x: x.t().contiguous().t().neg(), lambda x: x.copysign(-x)])
def test_a_given_meaning_with_other_strides_or_the_sign_of_a_nan_is_not_used(function):
    with torch.library._scoped_library("limits_given", "DEF") as library, mock.patch.dict(MEANINGS):
        library.define("negated(Tensor x) -> Tensor")
        library.impl("negated", lambda x: -x, "Meta")
        op = torch.ops.limits_given.negated.default
        MEANINGS[op] = Meaning(lambda *args: interpreted(op, function, args), given=True)
        form, _ = form_of(op, T(2, 2))
    assert form.meaning is None and form.effect is effects.Effect.UNKNOWN


def test_which_checks_of_positions_may_be_assumed():
    def checks(op, *args):
        with Scope(Premises(()), Contract.VALUE).entered():
            form, _ = Forms().of(op, args, {})
            needs = form.run([Tensor(x, lambda _: 9) for x in form.layouts])[1].everywhere
            return [need.enforced for need in needs if need.holds((0,)) is False]

    assert checks(aten.embedding.default, T(3, 0), POSITIONS) == [False]
    assert checks(aten.embedding_dense_backward.default, T(3, 2), POSITIONS, 4, -1, False) == [False]


def test_what_a_kernels_result_may_depend_on():
    def element(op, *args, source=lambda x: x):
        form, _ = Forms().of(op, args, {})
        tensors = [Tensor(x, lambda i, x=x: source(values.unknown("read", x.dtype, *i))) for x in form.layouts]
        return leaves(form.run(tensors)[0])[-1][(0,) * len(form.layouts[0].sizes)]

    with Scope(Premises(()), Contract.VALUE).entered():
        assert element(aten.cos.default, T(3), source=floats.neg) is element(aten.cos.default, T(3))
        assert folds.parse(element(aten.cumsum.default, D(3), 0)).extents == (3,)
        assert 15 in folds.parse(element(aten.sort.default, T(5, 3))).extras


def test_limits_that_depend_on_one_size_or_one_device():
    assert form_of(aten.addmv.default, T(3), T(3, n), T(n))[0].meaning is None
    assert len(form_of(aten.arange.start, n, n + 1)[0].conditions) >= 3
    expanded = D(2, 3, dtype=i64, strides=(0, 1))
    assert form_of(aten.add.Tensor, expanded, D(2, 3, strides=(1, 2)))[0].results.strides == (1, 2)
