import sys

import pytest
import torch
from torch.testing import assert_close

from fxproof.corpus.capture import loss_of, post_grad_graph, training_graphs
from fxproof.corpus.models import MODELS, builtin
from fxproof.verify._torch import backed_hints
from fxproof.verify.shapes.shape_env import shape_env_of


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_the_same_each_time_and_leaves_the_random_generator_alone(name):
    state = torch.get_rng_state()
    (first, inputs), (second, _) = MODELS[name](), MODELS[name]()
    assert_close(first(**inputs(3, 7)), second(**inputs(3, 7)), rtol=0, atol=0)
    assert torch.equal(state, torch.get_rng_state())


def test_without_transformers_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    model, inputs = builtin()
    assert model(**inputs(3, 7)).shape == (3, 2)
    with pytest.raises(ModuleNotFoundError, match="`models` extra"):
        MODELS["BERT"]()


def test_the_post_grad_graph_is_symbolic_and_computes_the_model():
    model, inputs = builtin(layers=1)
    gm, flat = post_grad_graph(model, inputs(5, 11))
    assert {5, 11} <= set(backed_hints(shape_env_of(gm)).values())
    assert not shape_env_of(gm).frozen
    assert_close(gm(*flat)[0], model(**inputs(5, 11)))


def test_the_training_graphs_compute_the_model_and_its_gradients():
    model, inputs = builtin(layers=1)
    forward, backward = training_graphs(model, inputs(5, 11))
    logits = model(**inputs(5, 11))
    assert_close(forward.gm(*forward.inputs)[0], logits)
    found = [grad for grad in backward.gm(*backward.inputs) if grad is not None]
    assert_close(found, list(torch.autograd.grad(loss_of(logits), list(model.parameters()))))
