import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.export import Dim, export
from torch.fx.experimental.proxy_tensor import make_fx

from fxproof.verify import Cause, Facts, Part, Verdict
from fxproof.verify.arith.printing import show
from fxproof.verify.arith.sampling import Evaluator
from fxproof.verify.arith.terms import symbol
from fxproof.verify.shapes.shape_env import shape_env_of

aten = torch.ops.aten


@pytest.fixture(autouse=True)
def _no_question_adds_a_guard():
    yield
    while TRACED:
        env, guards = TRACED.pop()
        assert len(env.guards) == guards


TRACED = []


def traced(fn, *args, mode="symbolic"):
    """The facts, and the nodes of the inputs and then of the outputs."""
    gm = make_fx(fn, tracing_mode=mode)(*(torch.randn(x) if isinstance(x, tuple) else x for x in args))
    TRACED.append((shape_env_of(gm), len(shape_env_of(gm).guards)))
    outputs = gm.graph.output_node().args[0]
    return (
        Facts(gm),
        *gm.graph.find_nodes(op="placeholder"),
        *(outputs if isinstance(outputs, list | tuple) else [outputs]),
    )


def test_sizes_as_ints_symints_and_nodes():
    facts, x, flat, count = traced(lambda x: (x.flatten(), x.numel()), (3, 5))
    rows, columns = x.meta["val"].shape
    assert isinstance(facts.equal(count, rows * columns), Verdict)
    assert facts.equal(facts.sizes(flat)[0], count).proved
    assert facts.less(rows, count).proved
    assert facts.less_equal(4, count).proved
    assert facts.less(4, count).counterexample.symbols == {str(rows): 2, str(columns): 2}
    assert facts.less(rows, columns).status == "refuted"  # true only of the traced sizes
    assert facts.is_one(rows // rows).proved
    assert facts.is_one(rows).status == "refuted"
    assert facts.holds(rows * columns % rows == 0).proved


def test_shapes_and_staticness():
    facts, x, y, doubled, turned = traced(lambda x, y: (x * 2, (y @ torch.ones(7, 7)).t()), (3, 5), (3, 7))
    assert facts.same_shape(x, doubled).proved
    assert facts.same_shape(turned, [7, y.meta["val"].shape[0]]).proved
    assert not facts.same_shape(x, y)
    assert not facts.same_shape(x, [3])
    assert facts.is_static(y.meta["val"].shape[1]).value == 7
    assert facts.is_static(y).status == "refuted"
    facts, x, _ = traced(torch.neg, (3, 5), mode="fake")
    assert facts.is_static(x).value == (3, 5)


def test_ranges_and_int32():
    def fn(x):
        torch._check(x.shape[0] <= 1000)
        torch._check(x.shape[1] <= 2**21)
        return x[:, ::2], x.expand(2, -1, -1)

    facts, x, strided, twice = traced(fn, (3, 5))
    rows, _ = facts.sizes(x)
    assert facts.value_range(rows).value == (2, 1000)
    assert facts.value_range(rows * rows - 5).value == (-1, 10**6 - 5)
    assert facts.value_range(rows % 8 * 2).value == (0, 14)
    assert facts.value_range(7).value == (7, 7)
    assert facts.value_range(symbol("free")).value == (None, None)
    assert facts.fits_int32(x).proved
    assert facts.fits_int32(strided).proved
    assert facts.fits_int32(twice).status == "refuted"
    assert facts.fits_int32(-(2**31)).proved
    assert not facts.fits_int32(2**31)


def test_a_small_view_of_a_large_tensor_does_not_fit_int32():
    def fn(x):
        torch._check(x.shape[0] <= 8)
        return x[:, 0]

    facts, _, column = traced(fn, (3, 5))
    assert facts.fits_int32(facts.sizes(column)[0]).proved
    assert facts.fits_int32(column).status == "refuted"


def test_contiguity_and_dense_strides():
    facts, x, turned, lifted = traced(lambda x: (x.t(), x.unsqueeze(0).transpose(0, 1)), (3, 5))
    rows, columns = facts.sizes(x)
    assert facts.is_contiguous(x).proved
    assert facts.is_contiguous(lifted).proved
    assert facts.is_contiguous(turned).status == "refuted"
    assert facts.dense_strides(lifted).value == (columns, 0, 1)
    assert facts.dense_strides([4, 1, 3]).value == (3, 0, 1)
    strides = facts.dense_strides([2, rows - 1]).value
    assert [Evaluator({rows.name: n}).value(strides[1]) for n in (2, 3)] == [0, 1]


@given(st.lists(st.sampled_from(["kept", "broadcast", "one"]), min_size=1, max_size=5))
def test_broadcast_dims(kinds):
    small = tuple(3 + d if kind == "kept" else 1 for d, kind in enumerate(kinds))
    large = tuple(1 if kind == "one" else 3 + d for d, kind in enumerate(kinds))
    facts, x, y, expanded = traced(lambda x, y: x.expand(y.shape), small, large)
    pattern = "".join(kind[0] for kind in kinds if kind != "one").strip("k")
    for args in ((expanded,), (x, y)):
        assert facts.broadcast_dims(*args).value == tuple(d for d, kind in enumerate(kinds) if kind == "broadcast")
        assert facts.broadcast_is_adjacent(*args).proved == (set(pattern) == {"b"})
        assert facts.broadcast_is_interleaved(*args).proved == ("k" in pattern)


def test_broadcasting_adds_leading_dims_or_fails():
    facts, x, y, _ = traced(lambda x, y: x + 1, (5,), (3, 5))
    assert facts.broadcast_dims(x, to=y).value == (0,)
    assert facts.broadcast_dims(y, to=x).status == "refuted"


def test_last_dim_bytes():
    facts, x, heads, half = traced(lambda x: (v := x.view(-1, 8), v.half()), (48,))
    assert facts.last_dim_bytes_multiple_of(x).proved  # by the guard that the view left
    assert not facts.last_dim_bytes_multiple_of(x, 64)
    assert not facts.last_dim_bytes_multiple_of(half)
    assert facts.last_dim_bytes_below(half).proved
    assert not facts.last_dim_bytes_below(heads)
    assert facts.last_dim_bytes_below(heads, 33).proved


@pytest.mark.parametrize(
    ("fn", "dims"),
    [
        (lambda x: x.sum(-1), (2,)),
        (lambda x: x.amax((0, 2), keepdim=True), (0, 2)),
        (lambda x: x.sum(), (0, 1, 2)),
        (lambda x: x.sum([]), (0, 1, 2)),
        (lambda x: x.var(2), (2,)),
        (lambda x: x.softmax(-1), (2,)),
        (lambda x: x.any([]), None),
        (lambda x: x.mean(1), None),
        (lambda x: x.neg(), None),
    ],
)
def test_reductions(fn, dims):
    facts, _, result = traced(fn, (3, 4, 5))
    assert facts.reduces_last_dim(result).value == dims
    assert facts.reduces_last_dim(result, only=True).proved == (dims == (2,))


def test_cat_dim():
    facts, x, y, z, joined = traced(lambda x, y, z: torch.cat([x, y], -1), (3, 5), (3, 7), (4, 6))
    assert facts.cat_dim(joined).value == 1
    assert facts.cat_dim([x, x]).proved
    assert facts.cat_dim([x, x]).value is None
    assert facts.cat_dim([y, z]).status == "refuted"


def test_tiles_cover_a_dim():
    facts, x, _ = traced(torch.neg, (3, 5))
    n, t = facts.sizes(x)
    for size, tile in ((n, t), (n * t, 128), (n + 1, 2 * t), (10, 4), (n * t, t)):
        tiling = facts.tiles(size, tile).value
        for point in ({n.name: a, t.name: b} for a in (2, 7, 300) for b in (2, 5)):
            at = Evaluator(point).value
            chunks = [len(chunk) for chunk in torch.arange(at(size)).split(at(tile))]
            assert at(tiling.tiles) == len(chunks)
            extent = tiling.extent(symbol("k"))
            assert [Evaluator(point | {"k": k}).value(extent) for k in range(len(chunks) + 1)] == [*chunks, 0]
    assert facts.tiles(n * t, t).value.extent(1) is t
    assert facts.tiles(n, t - 2).status == "refuted"


def test_bindings_skip_static_and_repeated_dims():
    def fn(x, y, n):
        return x + 1, y.nonzero(), torch.zeros(n, x.shape[3])

    facts, x, y, n, _, found, _ = traced(fn, (1, 4, 4, 6), (4, 9), 11)
    names = [show(size) for size in (*facts.sizes(x)[2:], facts.sizes(y)[1], facts.sizes(found)[0])]
    assert facts.bindings() == dict(
        zip([*names, str(n.meta["val"])], [(x, 1), (x, 3), (y, 1), (found, 0), (n, None)], strict=True)
    )


def test_building_the_length_of_an_arange():
    facts, x, result = traced(lambda x: x.sum(), (1, 3, 5))
    graph, (_, batch, length) = result.graph, x.meta["val"].shape
    count = facts.build(batch * length - torch.sym_min(batch, 4) // 2, before=graph.output_node()).value
    with graph.inserting_before(graph.output_node()):
        positions = graph.call_function(aten.arange.default, (count,))
    graph.output_node().args = (positions,)
    graph.owning_module.recompile()
    assert graph.owning_module(torch.ones(1, 6, 7)).shape == (40,)
    assert facts.equal(facts.sizes(positions)[0], count).proved
    assert facts.build(12, before=result).value == 12
    assert facts.metadata_is_fresh().proved
    graph.output_node().args = (x,)
    graph.eliminate_dead_code()
    assert facts.build(length, before=graph.output_node()).value in graph.nodes


def test_what_cannot_be_built_leaves_the_graph_alone():
    facts, x, first, found = traced(lambda x: (x + 1, x.nonzero()), (3,))
    count, before = facts.sizes(found)[0], len(x.graph.nodes)
    missing = facts.build(count * 2, before=first)
    assert (missing.status, missing.part) == ("unknown", Part.BOUND)
    assert show(count) in missing.reason
    assert facts.is_bound(count * 2).proved
    assert not facts.build(facts.sizes(x)[0] // count, before=x.graph.output_node())  # it may divide by zero
    assert len(x.graph.nodes) == before


def test_stale_metadata_is_reported_and_not_believed():
    facts, x, result = traced(lambda x: x.t().contiguous().neg(), (3, 5))
    assert facts.metadata_is_fresh().proved
    copy = result.args[0]
    result.args = (copy.args[0],)  # now it negates the transposed view, and has other strides
    facts = Facts(x.graph)
    fresh = facts.metadata_is_fresh()
    assert fresh.status == "refuted"
    assert [entry.node for entry in fresh.value] == [result]
    assert not facts.is_contiguous(result)
    result.args = (x,)
    assert "neg has stored float32" in Facts(x.graph).metadata_is_fresh().reason


def test_an_exported_dim_may_be_0_or_1():
    class Head(torch.nn.Module):
        def forward(self, x):
            return x.t()

    gm = export(Head(), (torch.randn(4, 5),), dynamic_shapes=({0: Dim("b", max=64)},)).graph_module
    facts, (x,) = Facts(gm), gm.graph.find_nodes(op="placeholder")
    assert facts.value_range(facts.sizes(x)[0]).value == (0, 64)
    assert facts.broadcast_dims(x).value == ()


def test_bad_arguments():
    facts, x, _ = traced(torch.neg, (3, 5))
    _, other, _ = traced(torch.neg, (3, 5))
    with pytest.raises(ValueError, match="another graph"):
        facts.is_contiguous(other)
    with pytest.raises(ValueError, match="another ShapeEnv"):
        facts.is_one(other.meta["val"].shape[0])
    with pytest.raises(TypeError, match="not an integer"):
        facts.is_one(x)
    bare = torch.fx.symbolic_trace(lambda x: x + 1)
    assert Facts(bare).is_contiguous(next(iter(bare.graph.nodes))).cause is Cause.NO_MEANING
