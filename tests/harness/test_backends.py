import pytest
import torch
from compiling import REPEAT, UNCACHED, compiled, gradient, repeats, repeats_in_backward, watching
from torch._dynamo.exc import BackendCompilerFailed
from torch._dynamo.utils import counters
from torch._inductor import config
from torch.testing import assert_close

from fxproof.corpus.capture import loss_of
from fxproof.corpus.models import MODELS
from fxproof.passes import inductor
from fxproof.passes.inductor import ProvedPasses

both_backends = pytest.mark.parametrize("backend", ["fxproof", "fxproof_eager"])


@both_backends
def test_one_compile_folds_and_serves_every_size(backend):
    counters.clear()
    with watching() as seen:
        fast = compiled(repeats, backend)
        for x in (torch.randn(4, 5), torch.randn(9, 2), torch.randn(70, 70)):
            assert_close(fast(x), repeats(x))
    assert seen.applied[REPEAT] == 1
    assert counters["stats"]["unique_graphs"] == 1


@both_backends
@pytest.mark.parametrize(("passes", "folds"), [([REPEAT], 1), (["cse"], 0)])
def test_options_reach_a_backward_that_compiles_lazily(backend, passes, folds):
    x = torch.randn(4, 3, requires_grad=True)
    with watching() as seen:
        out = compiled(repeats_in_backward, backend, dynamic=False, passes=passes, contract="fast")(x)
        assert len(seen.graphs) == 1
        out.backward(torch.ones_like(out))
    assert [audit.contract for audit in seen.audits] == ["fast", "fast"]
    assert seen.applied.total() == seen.applied[REPEAT] == folds
    assert_close(x.grad, gradient(repeats_in_backward, x))


def branch(x):
    return torch.cond(x.sum() > 0, repeats, lambda x: repeats(-2 * x), (x,))


def loop(x):
    return torch.while_loop(lambda i, x: i < 2, lambda i, x: (i + 1, repeats(x)), (torch.tensor(0), x))[1]


@both_backends
@pytest.mark.parametrize(("fn", "folds"), [(branch, 2), (loop, 1)])
def test_each_body_is_folded_once_with_the_passes_given(backend, fn, folds):
    x = torch.rand(4, 3)
    with watching() as seen, torch.no_grad():
        fast = compiled(fn, backend, dynamic=False, passes=[REPEAT])
        results = fast(x), fast(-x)
    assert seen.applied == {REPEAT: folds}
    assert len(seen.graphs) == len(set(map(id, seen.graphs)))
    assert_close(results, (repeats(x), repeats(2 * x)) if fn is branch else (repeats(repeats(x)), repeats(repeats(-x))))


def test_a_zero_keeps_its_sign_across_a_graph_break():
    def fn(x):
        y = x.neg() + 0.0
        torch._dynamo.graph_break()
        return 1 / y

    with watching():
        assert torch.compile(fn, backend="fxproof_eager")(torch.zeros(1)).item() == float("inf")


def test_outputs_alias_inputs_and_each_other_as_in_eager():
    def fn(x):
        return x.clone(), x[:], x.sin(), x.sin()

    x = torch.randn(4)
    with watching():
        copy, view, first, second = (t.data_ptr() for t in compiled(fn, "fxproof_eager")(x))
    assert view == x.data_ptr()
    assert len({copy, view, first, second}) == 4


def test_inductors_options_and_modes_still_apply():
    def peek(graph):
        found.append((config.max_autotune, config.size_asserts))

    found, x = [], torch.randn(4, 5)
    with watching(), config.patch(post_grad_custom_post_pass=peek):
        torch.compile(lambda x: x.t(), backend="fxproof", mode="max-autotune-no-cudagraphs")(x)
        compiled(lambda x: x.t(), mode="max-autotune-no-cudagraphs", size_asserts=False, contract="exact")(x)
        compiled(lambda x: x.t())(x)
    assert found == [(True, True), (True, False), (False, True)]


@pytest.mark.parametrize("per_compile", [False, True])
def test_the_users_own_pass_runs_first_and_stays(per_compile):
    def users(graph):
        found.append(len(graph.find_nodes(op="call_function", target=torch.ops.aten.repeat.default)))

    found, setting = [], {"post_grad_custom_post_pass": users}
    with watching() as seen, config.patch({} if per_compile else setting):
        compiled(repeats, **setting if per_compile else {})(torch.randn(4, 5))
        assert config.post_grad_custom_post_pass is (None if per_compile else users)
    assert found == [1]
    assert seen.applied[REPEAT] == 1


def test_the_back_ends_contract_wins_over_a_global_proved_passes():
    with watching() as seen, config.patch(post_grad_custom_post_pass=ProvedPasses(contract="fast"), **UNCACHED):
        compiled(lambda x: x.t(), contract="exact")(torch.randn(4, 5))
    assert [audit.contract for audit in seen.audits] == ["exact"]


@both_backends
@pytest.mark.parametrize(
    ("options", "listed"),
    [
        ({"passes": ["fold_slices"]}, REPEAT),
        ({"contract": "loose"}, "exact, value, fast"),
        ({"pases": []}, "options are"),
    ],
)
def test_a_bad_option_is_an_error_that_lists_the_good_ones(backend, options, listed):
    with watching(), pytest.raises(BackendCompilerFailed, match=listed):
        compiled(repeats, backend, **options)(torch.randn(4, 5))


@both_backends
@pytest.mark.no_verify_rewrites
def test_an_exception_in_the_driver_does_not_break_the_compile(backend, monkeypatch, caplog):
    monkeypatch.setattr(inductor, "optimize", lambda *args, **kwargs: 1 / 0)
    x = torch.randn(4, 5)
    with watching():
        assert_close(compiled(lambda x: x @ x.t(), backend)(x), x @ x.t())
    assert "ZeroDivisionError" in caplog.text


@both_backends
@pytest.mark.parametrize("name", ["Recommender", "Llama"])
def test_a_training_step_gives_eagers_loss_and_gradients(backend, name):
    def step(forward, size):
        loss = loss_of(forward(**inputs(*size)))
        return loss, torch.autograd.grad(loss, list(model.parameters()))

    model, inputs = MODELS[name](layers=1)
    with watching() as seen:
        fast = compiled(model.train(), backend)
        for size in ((5, 11), (3, 17)):
            assert_close(step(fast, size), step(model, size), rtol=1e-4, atol=1e-6)
    assert [bool(audit.applied) for audit in seen.audits] == [True, True]
    assert not seen.errors
