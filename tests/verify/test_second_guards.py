"""Checks that stand behind another one, or that no op of torch's reaches today. Each is tried by itself."""

import copy
import functools
from unittest import mock

import pytest
import torch
from torch.export import Dim, export
from torch.fx.experimental.proxy_tensor import make_fx

from fxproof.passes import optimize
from fxproof.verify import Contract, Facts, equivalence, meaning, validate
from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.terms import BOOL, symbol, symbols
from fxproof.verify.graphs import forms, metadata
from fxproof.verify.graphs.flow import SeenSigns
from fxproof.verify.graphs.tracing_gaps import Doubtful
from fxproof.verify.ops import custom
from fxproof.verify.ops.effects import Effect, effect_of
from fxproof.verify.ops.interpreter import interpreted
from fxproof.verify.ops.promotion import pointwise
from fxproof.verify.ops.table import MEANINGS, Meaning
from fxproof.verify.rewriting.model import Model
from fxproof.verify.scope import NoMeaning, Scope
from fxproof.verify.shapes.shape_env import premises_of, shape_env_of
from fxproof.verify.tensors.layout import Layout
from fxproof.verify.tensors.tensor import Tensor
from fxproof.verify.validating import branches

aten, X = torch.ops.aten, torch.ones(3, 4)


def traced(fn, *args):
    return make_fx(fn, tracing_mode="symbolic")(*args)


def is_proved(before, after, *args):
    old = traced(before, *args)
    return equivalence.prove_equivalent(old, traced(after, *args), premises_of(old)).proved


def vector(dtype):
    return Layout((3,), (1,), dtype, torch.device("cpu"))


@pytest.fixture
def library():
    with torch.library._scoped_library("second_guards", "DEF") as made, mock.patch.dict(MEANINGS):
        yield made


@pytest.mark.parametrize(("step", "ignores"), [("neg", True), ("neg_", False), ("uniform_", False)])
def test_after_a_write_no_call_is_matched_up_to_the_sign_of_zero(step, ignores):
    gm = traced(lambda x: getattr(x.clone(), step)().abs(), X)
    comparison = equivalence._Comparison(gm, gm, premises_of(gm), Contract.VALUE, True, True, True)
    assert comparison.settled().proved
    assert comparison.matching.ignores_sign(gm.graph.output_node()) is ignores


def test_a_mask_that_is_broadcast_selects_more_than_its_own_positions():
    def by_positions(x, mask):
        return x[mask.nonzero(as_tuple=True)]

    assert is_proved(lambda x, mask: x.masked_select(mask), by_positions, X[:, 0].clone(), X[:, 0] > 0)
    assert not is_proved(lambda x, mask: x.masked_select(mask), by_positions, X, X[:1] > 0)


def test_a_resize_is_no_view():
    def static(resize):
        return make_fx(lambda x: resize(x.clone(), [2]), tracing_mode="fake")(X)

    before, after = map(static, (aten.resize_, aten.resize))
    assert not equivalence.prove_equivalent(before, after, premises_of(before)).proved


def test_a_cast_to_complex_sees_the_sign_of_zero_even_without_metadata():
    graph = torch.fx.Graph()
    x = graph.placeholder("x")
    graph.output(graph.call_function(torch.ops.prims.convert_element_type.default, (x, torch.complex64)))
    assert SeenSigns(graph, final_outputs=True).nodes == {x}


def test_arguments_agree_by_their_contents_and_their_kinds():
    first, second = {"k": 1}, {"k": 1}
    assert forms.agreement(first, second) == []
    assert forms.agreement(first, {"k": True}) is None
    assert forms.agreement(symbol("n"), True) is None


def test_each_recorded_size_of_one_form_is_tried_by_itself():
    gm = traced(lambda x: (x.nonzero(), x.neg().nonzero()), X)
    with mock.patch.object(metadata, "holds_for_small_sizes", side_effect=[True, False]):
        values = Model(gm, Contract.VALUE).values
    assert [isinstance(values[x], Doubtful) for x in gm.graph.output_node().args[0]] == [False, True]


def test_a_squeeze_of_a_size_that_may_be_1_has_no_known_rank():
    class Squeeze(torch.nn.Module):
        def forward(self, x):
            return x.squeeze(0)

    gm = export(Squeeze(), (X,), dynamic_shapes=({0: Dim("n")},)).graph_module
    with mock.patch.object(metadata, "holds_for_small_sizes", return_value=True):
        assert isinstance(Model(gm, Contract.VALUE).values[gm.graph.output_node().args[0][0]], Doubtful)


def test_a_later_assertion_does_not_rewrite_a_size_that_partly_depends_on_data():
    gm = traced(lambda x: x.neg(), X)
    count = shape_env_of(gm).create_unbacked_symint()
    size = next(iter(gm.graph.nodes)).meta["val"].size(0) + count
    torch._check(count == 3)
    assert len(size.node.expr.free_symbols) == 1
    assert len(symbols(metadata.Metadata(gm)._as_traced(size))) == 2


def test_one_aliased_argument_makes_a_view(library):
    library.define("first(Tensor(a) x, Tensor y) -> (Tensor(a), Tensor)")
    op = torch.ops.second_guards.first.default
    with pytest.raises(ValueError, match="view"):
        meaning(op)(lambda x, y: (x, y))
    MEANINGS[op] = Meaning(lambda x, y: (x, y))
    assert effect_of(op, (), has_meaning=False) is Effect.VIEW


def test_the_digest_of_a_meaning_follows_numbers_and_no_addresses(library):
    library.define("scaled(Tensor x) -> Tensor")

    def digest(function):
        meaning(torch.ops.second_guards.scaled.default)(function)
        return custom.fingerprint()

    def scaling(factor, held):
        return lambda x: x * factor * len([held])

    held = object(), object()
    with mock.patch.dict(MEANINGS):
        assert digest(scaling(2, held[0])) == digest(scaling(2, held[1])) != digest(scaling(3, held[0]))
        assert digest(functools.partial(torch.mul, other=2)) != digest(functools.partial(torch.mul, other=3))


@pytest.mark.parametrize(
    ("name", "schema", "tags", "effect"),
    [
        ("plain", "(Tensor x) -> Tensor", [], Effect.PURE),
        ("noisy", "(Tensor x) -> Tensor", [torch.Tag.nondeterministic_seeded], Effect.UNKNOWN),
        ("aliasing", "(Tensor(a) x) -> (Tensor(a), Tensor)", [], Effect.UNKNOWN),
    ],
)
def test_the_pointwise_tag_does_not_make_a_random_or_aliasing_op_pure(name, schema, tags, effect):
    with torch.library._scoped_library("aten", "FRAGMENT") as library:
        library.define(f"fxproof_{name}{schema}", tags=[torch.Tag.pointwise, *tags])
        assert effect_of(getattr(aten, f"fxproof_{name}").default, (), has_meaning=False) is effect


def test_the_out_variant_of_a_pure_kernel_is_not_pure():
    assert effect_of(aten.nonzero.out, (), has_meaning=False) is Effect.UNKNOWN


@pytest.mark.parametrize("key", ["Meta", "CompositeImplicitAutograd"])
def test_a_given_meaning_makes_new_storage_unless_the_op_may_return_its_operand(library, key):
    library.define(f"negated_{key}(Tensor x) -> Tensor")
    library.impl(f"negated_{key}", lambda x: -x, key)
    op = getattr(torch.ops.second_guards, f"negated_{key}").default
    MEANINGS[op] = Meaning(lambda *args: interpreted(op, torch.neg, args), given=True)
    with Scope(Premises(()), Contract.VALUE).entered():
        form, _ = forms.Forms().of(op, (forms.Operand(vector(torch.float32)),), {})
    assert form.results.offset == 0 if key == "Meta" else form.meaning is None


def test_one_dtype_that_is_not_modelled_leaves_a_pointwise_op_without_meaning():
    operands = [Tensor(vector(dtype), lambda _: 0) for dtype in (torch.float32, torch.complex64)]
    with Scope(Premises(()), Contract.VALUE).entered(), pytest.raises(NoMeaning):
        pointwise(lambda a, b: a, *operands, dtype=torch.float32)


def test_a_size_with_only_negative_terms_is_built():
    gm = traced(lambda x: x.neg(), X)
    facts = Facts(gm)
    rows, columns = facts.sizes(next(iter(gm.graph.nodes)))
    assert int(facts.build(-rows - columns, gm.graph.output_node()).value.meta["val"]) == -7


def test_what_a_user_requires_of_new_strides_must_be_proved():
    relaid = forms.Forms.relaid

    def demanding(*args):
        form = copy.copy(relaid(*args))
        form.conditions += (symbol("it can take these strides", BOOL),)
        return form

    def folds():
        return optimize(traced(lambda x: x.t().contiguous().amax(0), X), ["fold_clone"]).applied

    assert folds()
    with mock.patch.object(forms.Forms, "relaid", demanding):
        assert not folds()


@pytest.mark.parametrize("hides", [(True, False), (False, True)])
def test_a_hidden_choice_to_copy_on_either_side_stops_the_proof(hides):
    with mock.patch.object(branches, "_hides_a_choice_to_copy", side_effect=hides):
        assert validate(lambda x: x * 2, lambda x: x + x, (X.long(),)).status == "unknown"
