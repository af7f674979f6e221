"""A premise says no more than what is declared or enforced."""

from types import SimpleNamespace

import pytest
import sympy
import torch
from torch.utils._sympy import functions as F
from torch.utils._sympy.value_ranges import ValueRanges
from wrong_graphs import counting, traced

from fxproof.verify import prove
from fxproof.verify.arith.terms import and_, eq, ne
from fxproof.verify.shapes.fork import Fork
from fxproof.verify.shapes.shape_env import Untranslatable, premises_of, shape_env_of, term_of

a, b = sympy.symbols("a b", integer=True)
KINDS = ["positive", "negative", "zero", "nonnegative", "nonpositive", "nonzero", "even", "odd"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_sympy_assumption_rules_out_just_what_it_says(kind):
    x = sympy.Symbol("x", integer=True, **{kind: True})
    for n in range(-3, 4):
        allowed = getattr(sympy.Integer(n), f"is_{kind}")
        assert prove(sympy.Ne(x, n, evaluate=False)).status == ("refuted" if allowed else "proved")


@pytest.mark.parametrize(
    "expr",
    [
        sympy.Piecewise((1, a > b), (0, a > 0)),
        sympy.Piecewise((1, a > b), (2, a > 0), (0, b > 0)),
        sympy.Pow(a, -1, evaluate=False),
        F.FloorToInt(F.FloatTrueDiv(F.ToFloat(a), 2.5)),
        F.FloorToInt(F.ToFloat(a) + 0.5),
        F.FloorToInt(1.5 * F.ToFloat(a) * F.ToFloat(b)),
        F.FloorToInt(F.ToFloat(a) * F.ToFloat(b)),
    ],
    ids=str,
)
def test_what_has_no_exact_integer_meaning_is_not_translated(expr):
    with pytest.raises(Untranslatable):
        term_of(expr)


def test_a_rounded_quotient_needs_a_divisor_and_a_numerator_that_a_double_holds():
    quotient = F.FloorToInt(F.IntTrueDiv(a, b))
    assert not prove(sympy.Eq(quotient, quotient, evaluate=False), [b >= 0, b <= 0]).proved
    assert not prove(sympy.Eq(quotient, a), [sympy.Eq(b, 1), sympy.Eq(a, 2**53 + 1)]).proved


def sized(fn=torch.neg):
    gm = traced(fn, [counting(4, 5)])
    return gm, shape_env_of(gm), *gm.graph.find_nodes(op="placeholder")[0].meta["val"].shape


def allows(premises, size, value):
    return not premises.entails(ne(term_of(size), value)).proved


def _by_attribute(gm, env):
    gm.range_constraints = {}


def _by_record(gm, env):
    gm.meta["inline_constraints"] = {}


def _by_setting(gm, env):
    env.settings = SimpleNamespace(trace_asserts=True)


def _by_loading(gm, env):
    env.var_to_sources.clear()


@pytest.mark.parametrize("export", [_by_attribute, _by_record, _by_setting, _by_loading])
def test_an_exported_program_enforces_neither_its_guards_nor_a_least_size_of_2(export):
    gm, env, rows, columns = sized(lambda x: x.neg() if x.size(0) % 2 == 0 else x)
    assert not allows(premises_of(gm), rows, 3) and not allows(premises_of(gm), columns, 1)
    export(gm, env)
    assert allows(premises_of(gm), rows, 3) and allows(premises_of(gm), columns, 1)


def test_a_range_that_was_worked_out_from_a_least_size_of_2_is_no_premise():
    gm, env, rows, columns = sized()
    env.replacements[columns.node._expr] = rows.node.expr + 1
    env.var_to_range[columns.node._expr] = ValueRanges(3, 99)
    gm.range_constraints = {}
    assert allows(premises_of(gm), rows, 0)


def test_the_sympy_assumptions_of_an_exported_size_are_no_premises():
    _, env, rows, _ = sized()
    env.var_to_sources.clear()
    assert not prove(f"{rows} >= 1", [rows <= 9]).proved


def test_an_integer_argument_is_no_size():
    gm = traced(lambda x, n: x + n, [counting(4), -5])
    (_, n) = (node.meta["val"] for node in gm.graph.find_nodes(op="placeholder"))
    assert allows(premises_of(gm), n, -9)


@pytest.mark.parametrize("branch", [None, torch.ops.higher_order.cond, torch.ops.higher_order.while_loop])
def test_an_assertion_narrows_nothing_where_it_may_not_have_run(branch):
    gm, env, rows, _ = sized(lambda x: x.nonzero())
    n, count = rows.node.expr, gm.graph.output_node().args[0].meta["val"].shape[0].node.expr
    env.deferred_runtime_asserts[None] = [SimpleNamespace(expr=x) for x in (n >= 4, n <= 6)]
    env.var_to_range[n] = ValueRanges(4, 6)
    env.replacements[count] = n
    assert not any(allows(premises_of(gm), rows, value) for value in (2, 7))
    if branch:
        with gm.graph.inserting_before(gm.graph.output_node()):
            gm.graph.call_function(branch)
    premises = premises_of(gm, data_dependent=branch is not None)
    assert all(allows(premises, rows, value) for value in (2, 7)) and allows(premises, count, 0)


def test_a_fork_reports_all_that_it_assumed_and_keeps_it_to_itself():
    gm, env, rows, _ = sized()
    env.deferred_runtime_asserts[None] = []
    n, fork = rows.node.expr, Fork(gm)
    fork.shape_env.deferred_runtime_asserts[None].append(SimpleNamespace(expr=sympy.Ne(n, 7)))
    fork.shape_env.guards.append(SimpleNamespace(expr=F.PowByNatural(2, n) > 9))
    fork.shape_env.var_to_range[n] = ValueRanges(3, 9)
    guards = fork.new_guards()
    assert env.deferred_runtime_asserts[None] == []
    assert not any(allows(premises_of(gm).extended(guards), rows, value) for value in (2, 7, 10))
    assert not premises_of(gm).extended([eq(term_of(rows), 3)]).entails(and_(*guards)).proved
