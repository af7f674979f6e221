import io
import itertools

import pytest
import sympy
import torch
from torch.export import Dim, export
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP, eval_is_non_overlapping_and_dense
from torch.utils._sympy import functions as F
from torch.utils._sympy.printers import PythonPrinter

from fxproof.verify import Cause, prove, simplify
from fxproof.verify.arith.sampling import Evaluator
from fxproof.verify.arith.terms import eq, symbol
from fxproof.verify.shapes.fork import Fork
from fxproof.verify.shapes.shape_env import MAX_SIZE, Untranslatable, premises_of, shape_env_of, sympy_of, term_of

a, b = sympy.symbols("a b", integer=True)
m, n = sympy.symbols("m n", integer=True, positive=True)


GUARD_NAMES = SYMPY_INTERP | {
    "Where": lambda test, x, y: x if test else y,
    # Torch 2.10's own entry does not take the flat arguments that its printer writes.
    "IsNonOverlappingAndDenseIndicator": lambda *xs: eval_is_non_overlapping_and_dense(
        xs[: len(xs) // 2], xs[len(xs) // 2 :]
    ),
}


def traced(fn, *shapes):
    gm = make_fx(fn, tracing_mode="symbolic")(*map(torch.randn, shapes))
    return gm, *(node.meta["val"] for node in gm.graph.find_nodes(op="placeholder"))


@pytest.mark.parametrize(
    "expr",
    [
        F.FloorDiv(a, b),
        F.CleanDiv(a, b),
        F.CeilDiv(a, b),
        F.Mod(a, b),
        F.PythonMod(a, b),
        F.Max(a, b, 1) - F.Min(a, b) + sympy.Abs(a) ** 3,
        F.Where(a < b, a, 2 * b),
        sympy.Piecewise((1, a > b), (0, True)),
        F.TruncToInt(F.IntTrueDiv(a, b)),
        F.FloorToInt(F.IntTrueDiv(a, b)),
        F.CeilToInt(F.FloatTrueDiv(F.ToFloat(a), 2.0)),
        F.TruncToInt(1.5 * F.ToFloat(a)),
        sympy.floor(a / 2 + b / 3),
        F.RShift(a, 2) + F.LShift(b, 3),
        F.IsNonOverlappingAndDenseIndicator(a, b),
        F.IsNonOverlappingAndDenseIndicator(a, 2, b, 1),
        F.IsNonOverlappingAndDenseIndicator(a, b, b, 2, 1, a),
        sympy.Or(sympy.Ne(a, 1), sympy.And(b >= 0, a <= b)),
    ],
    ids=str,
)
def test_terms_mean_what_a_guard_would_compute(expr):
    term, code = term_of(expr), compile(PythonPrinter().doprint(expr), "guard", "eval")
    for x, y in itertools.product(range(-5, 6), repeat=2):
        if y:
            point = {"a": x, "b": y}
            assert Evaluator(point).value(term) == eval(code, dict(GUARD_NAMES), point), point


@pytest.mark.parametrize("value", [a / 2, F.PowByNatural(2, a), F.IntTrueDiv(a, b), sympy.Symbol("z", real=True), 1.0])
def test_untranslatable(value):
    with pytest.raises(Untranslatable):
        term_of(value)


def test_float_division_is_exact_only_for_small_numbers():
    claim = sympy.Eq(F.FloorToInt(F.IntTrueDiv(m, 3)), F.FloorDiv(m, 3))
    assert prove(claim, [m < 2**40]).proved
    assert prove(claim).status == "unknown"


def test_sympy_assumptions_are_premises():
    verdict = prove(sympy.Eq(F.ModularIndexing(m, n, 4), F.FloorDiv(F.Mod(m, 4 * n), n)))
    assert verdict.proved
    assert set(verdict.assumed) == {"m >= 1", "n >= 1"}
    assert prove(F.PythonMod(a, b) < b, ["b >= 1"]).proved
    assert prove(F.FloorDiv(a, 2) <= a, [a >= -2]).counterexample.symbols == {"a": -2}
    assert str(simplify(F.FloorDiv(a, n) * n + F.PythonMod(a, n))) == "a"


def test_kernel_functions_have_no_meaning_where_floor_and_truncation_differ():
    for expr in (F.Mod(a, 4), F.ModularIndexing(a, 1, 4)):
        claim = sympy.Eq(expr, F.PythonMod(a, 4), evaluate=False)
        assert prove(claim).cause is Cause.NO_MEANING
        assert prove(claim, [a >= 0]).proved


def test_symbols_that_only_share_a_name_are_refused():
    with pytest.raises(ValueError, match="both named m"):
        prove(sympy.Eq(m, sympy.Symbol("m", integer=True)))
    (_, x), (_, y) = traced(torch.neg, (3,)), traced(torch.neg, (4,))
    with pytest.raises(ValueError, match="different ShapeEnvs"):
        prove(x.shape[0] >= 4, [y.shape[0] >= 4])


def test_a_symbool_brings_its_premises_and_gains_no_guard():
    gm, x = traced(lambda x: x.view(-1, 4), (8,))
    size, guards = x.shape[0], len(shape_env_of(gm).guards)
    assert prove(size // 2 * 2 == size).proved
    assert prove(size == 8).counterexample.symbols[str(size)] % 4 == 0
    assert len(shape_env_of(gm).guards) == guards


def test_premises_are_ranges_and_guards_but_not_hints():
    gm, x, y = traced(lambda x, y: (x[:8], x + y), (4, 5), (5,))
    premises, (rows, columns) = premises_of(gm), map(term_of, x.shape)
    for fact in (rows >= 2, rows <= 8, columns <= MAX_SIZE, eq(term_of(y.shape[0]), columns)):
        assert premises.entails(fact).proved
    assert not premises.entails(eq(rows, 4)).proved
    assert premises.hints[rows.name] == 4
    assert sympy_of(rows * columns // 2, shape_env_of(gm)) == F.FloorDiv(x.numel().node.expr, 2)


def test_static_graphs_have_no_premises():
    for mode in ("real", "fake"):
        assert premises_of(make_fx(lambda x: x + 1, tracing_mode=mode)(torch.ones(3))).conditions == ()


def test_runtime_assertions_count_only_when_asked_for():
    def fn(x):
        count = x.nonzero().shape[0]
        torch._check(count <= 8)
        torch._check(count >= 5)
        return torch.zeros(count)

    gm, _ = traced(fn, (40,))
    u0 = symbol("u0")
    assert premises_of(gm).entails(u0 <= 8).proved
    assert 5 <= premises_of(gm).hints["u0"] <= 8
    assert not premises_of(gm, data_dependent=False).entails(u0 <= 8).proved


def test_an_exported_program_allows_sizes_0_and_1():
    class Doubling(torch.nn.Module):
        def forward(self, x):
            return x * 2

    program = export(Doubling(), (torch.randn(4, 5),), dynamic_shapes=({0: Dim("b"), 1: Dim("c", min=3, max=9)},))
    assert program.module()(torch.randn(0, 3)).shape == (0, 3)
    torch.export.save(program, file := io.BytesIO())
    for gm in (program.graph_module, program.module(), torch.export.load(io.BytesIO(file.getvalue())).graph_module):
        batch, width = map(term_of, gm.graph.find_nodes(op="placeholder")[0].meta["val"].shape)
        premises = premises_of(gm)
        assert premises.falsify(batch >= 1)[batch.name] == 0
        assert all(premises.entails(fact).proved for fact in (batch >= 0, width >= 3, width <= 9))


def test_a_fork_takes_the_guards_and_leaves_the_cache_clean():
    gm, x = traced(torch.neg, (4, 5))
    env, fork, rows = shape_env_of(gm), Fork(gm), term_of(x.shape[0])
    before = len(env.guards), dict(env.var_to_range), dict(env.fake_tensor_cache)
    fork.infer(torch.ops.aten.slice.Tensor, (x, 0, 0, 7))
    assert (len(env.guards), env.var_to_range, env.fake_tensor_cache) == before
    assert premises_of(gm).extended(fork.new_guards()).entails(rows <= 7).proved
    with x.fake_mode:  # after `suppress_guards`, the cached result would add no guard here
        torch.ops.aten.slice.Tensor(x, 0, 0, 7)
    assert premises_of(gm).entails(rows <= 7).proved


def test_a_fork_keeps_layouts_and_shared_storage():
    gm, x = traced(lambda x: x[1:].t(), (4, 5))
    fork, view = Fork(gm), gm.graph.output_node().args[0].meta["val"]
    base, twin = fork.rebound(x), fork.rebound(view)
    assert twin.untyped_storage()._cdata == base.untyped_storage()._cdata != x.untyped_storage()._cdata
    assert str((twin.shape, twin.stride(), twin.storage_offset())) == str(
        (view.shape, view.stride(), view.storage_offset())
    )
    assert fork.infer(torch.ops.aten.neg.default, (twin,)).fake_mode is fork.mode
