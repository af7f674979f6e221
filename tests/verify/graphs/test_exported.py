"""An exported program checks less than its trace took for granted, and a loaded one records less."""

import io

import pytest
import torch
from exporting import exported
from pair import differ
from torch.export import Dim

from fxproof.passes import optimize
from fxproof.verify import Facts

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def reloaded(program):
    torch.export.save(program, saved := io.BytesIO())
    return torch.export.load(saved)


def copy(x):
    return x.clone(memory_format=torch.contiguous_format)


def seen_on_a_transposed_input(run):
    x = torch.arange(12.0).view(4, 3).t()
    torch.manual_seed(0)
    result = run(x)
    return result.tolist(), x.tolist(), result.untyped_storage().data_ptr() == x.data_ptr()


OTHER_STRIDES = {
    "view": lambda x: copy(x).view(-1) * 2,
    "reshapes, then a view": lambda x: x.reshape(-1).reshape(3, 4).relu().view(-1),
    "reshapes, then a write": lambda x: x.reshape(-1).reshape(3, 4).add_(1) * 2,
    "reshapes, returned": lambda x: x.reshape(-1).reshape(3, 4)[1:],
    "flatten": lambda x: x.flatten().unflatten(0, (3, 4)).neg().view(-1),
    "a reshape that stays": lambda x: (flat := x.reshape(-1)).view(3, 4).relu().view(-1) + flat,
    "strides that were passed on": lambda x: torch.rand_like(torch.where(x > 0, x, x)),
    "random": lambda x: torch.rand_like(copy(x)),
    "body": lambda x: torch.cond(x.sum() > 0, lambda y: copy(y).view(-1) * 2, lambda y: copy(y).view(-1) * 3, (x,)),
}


@pytest.mark.parametrize("fn", OTHER_STRIDES.values(), ids=OTHER_STRIDES)
def test_inputs_may_have_other_strides(fn):
    program = exported(fn, torch.ones(3, 4))
    assert optimize(program).errors == []
    assert seen_on_a_transposed_input(program.module()) == seen_on_a_transposed_input(fn)


def test_the_module_of_a_loaded_program_is_known_to_be_exported():
    program = reloaded(exported(fn := OTHER_STRIDES["view"], torch.ones(3, 4)))
    optimize(program.graph_module)
    assert seen_on_a_transposed_input(program.module()) == seen_on_a_transposed_input(fn)


def test_a_fact_about_strides_says_what_it_assumes():
    gm = exported(torch.neg, torch.ones(3, 4)).graph_module
    fact = Facts(gm).is_contiguous(next(iter(gm.graph.nodes)))
    assert fact.proved and fact.assumed == ("the inputs have the example's strides",)


@pytest.mark.parametrize("dim", [Dim.AUTO, 2 * Dim("n"), Dim("n") + 1], ids=["auto", "doubled", "plus one"])
def test_a_loaded_program_with_compound_sizes_is_folded(dim):
    def fn(x):
        return (x[1:] * 1).exp()

    program = reloaded(exported(fn, torch.ones(6), dims=({0: dim},)))
    audit = optimize(program)
    assert audit.applied and not audit.errors
    assert differ(fn, program.module(), (torch.randn(8),)) is None


def test_the_root_of_a_loaded_derived_dim_may_be_below_2():
    gm = reloaded(exported(torch.neg, torch.ones(6), dims=({0: 2 * Dim("n")},))).graph_module
    facts = Facts(gm)
    (size,) = facts.sizes(next(iter(gm.graph.nodes)))
    assert facts.less(2, size).status == "refuted"


def test_facts_of_a_slice_by_a_data_dependent_bound():
    gm = exported(
        lambda x, i: x[: i.item()] * 2, torch.ones(6), torch.tensor(3), dims=({0: Dim.AUTO}, None)
    ).graph_module
    facts, (result,) = Facts(gm), gm.graph.output_node().args[0]
    assert facts.less_equal(*facts.sizes(result), *facts.sizes(next(iter(gm.graph.nodes))))


def test_an_empty_vector_differs_from_another_vector():
    gm = exported(lambda a, b: torch.cat([a, b]), torch.ones(0), torch.ones(5)).graph_module
    assert Facts(gm).cat_dim(gm.graph.find_nodes(op="placeholder")).value == 0
